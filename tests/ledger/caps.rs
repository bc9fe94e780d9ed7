//! One cap holds, however calls are spread over runs, replicas and restarts.

use std::fs;

use rustix::process::Signal;
use serde_json::json;
use tollgate_standin::oidc::{self, Oidc};

use super::site::{Answer, Site, THREE_CALLS, burst};
use crate::support::wait_until;

fn assert_three_passed(site: &Site, answers: &[Answer], code: &str, reason: &str) {
    let (passed, refused): (Vec<_>, Vec<_>) = answers.iter().partition(|answer| answer.status == 200);
    refused.iter().for_each(|answer| answer.assert_out_of_budget(code, reason));
    assert_eq!((passed.len(), site.provider.bill().calls), (3, 3));
    assert!(site.provider.bill().credits() <= THREE_CALLS);
}

fn a_burst_of_fifty_gets_the_three_calls_that_are_funded(site: &Site) {
    let replicas = site.replicas();
    let runs = [replicas[0].start_run(THREE_CALLS)];
    assert_three_passed(site, &burst(&replicas, &runs, 50), "out_of_credits", "this run");
    for replica in &replicas {
        assert_eq!(replica.settled(&runs[0]), (3, site.provider.bill().nanos));
    }
}

#[test]
fn a_burst_of_fifty_on_sqlite_gets_the_three_calls_that_are_funded() {
    a_burst_of_fifty_gets_the_three_calls_that_are_funded(&Site::on_sqlite());
}

#[test]
#[ignore = "needs valkey-server"]
fn a_burst_of_fifty_over_two_replicas_gets_the_three_calls_that_are_funded() {
    a_burst_of_fifty_gets_the_three_calls_that_are_funded(&Site::on_valkey());
}

#[test]
#[ignore = "needs valkey-server"]
fn jobs_on_two_replicas_share_their_repositorys_daily_cap_until_a_top_up_and_obey_a_freeze() {
    let issuer = Oidc::start(oidc::Config::default()).unwrap();
    let site = Site::on_valkey().policy(&format!(
        "[[login]]\nissuer = '{}'\naudience = 'tollgate'\nclaims = {{ repository_owner_id = '4711' }}\n\
         budget = {{ daily-ai-credits = {THREE_CALLS} }}",
        issuer.issuer()
    ));
    let site = Site { tollgate: site.tollgate.origin(issuer.origin()), ..site };
    let replicas = site.replicas();
    let log_in =
        |job: u8| replicas[0].log_in(&issuer.id_token("tollgate", &json!({ "run_id": job.to_string() })), &json!({}));
    let runs: Vec<_> = (1..=5).map(log_in).collect();
    assert_three_passed(&site, &burst(&replicas, &runs, 50), "out_of_daily_credits", "daily cap");

    site.runs(&replicas[0], &["top-up", "acme/widgets", "100"]);
    assert_eq!(replicas[1].call(&runs[0], "hello").status, 200);
    site.runs(&replicas[0], &["freeze", "acme/widgets"]);
    replicas[1].call(&runs[0], "hello").assert_out_of_budget("frozen", "frozen");
    site.runs(&replicas[0], &["unfreeze", "acme/widgets"]);
    site.runs(&replicas[0], &["revoke", &runs[0].id]);
    assert_eq!([0, 1].map(|run| replicas[1].call(&runs[run], "hello").status), [401, 200]);
}

#[test]
fn an_overall_cap_from_a_reloaded_policy_binds_runs_under_way_and_idle_ones() {
    let site = Site::on_sqlite();
    let server = site.replica();
    let (busy, idle) = (server.start_run(100.0), server.start_run(100.0));
    assert_eq!(server.call(&busy, "hello").status, 200);
    let site = site.policy("server.budget.monthly-ai-credits = 0.6");
    fs::copy(site.tollgate.policy_file(), &server.policy).unwrap();
    let cap = || server.get("/v1/scopes").json()["scopes"][0]["this_month"]["max_ai_credits"].as_f64();
    wait_until("the cap is in force", || cap() == Some(0.6));
    for run in [busy, idle] {
        server.call(&run, "hello").assert_out_of_budget("out_of_overall_monthly_credits", "monthly cap");
    }
}

fn what_was_spent_stays_spent(site: &Site) {
    let first = site.replica();
    let run = first.start_run(THREE_CALLS);
    assert_eq!([0; 2].map(|_| first.call(&run, "hello").status), [200; 2]);
    first.process.signal(Signal::TERM);
    first.process.wait().succeeded();
    let second = site.replica();
    assert_eq!(second.used(&run), (2, site.provider.bill().nanos, 0));
    assert_eq!([0; 2].map(|_| second.call(&run, "hello").status), [200, 402]);
}

#[test]
fn what_was_spent_stays_spent_after_a_restart() {
    what_was_spent_stays_spent(&Site::on_sqlite());
}

#[test]
#[ignore = "needs valkey-server"]
fn what_was_spent_stays_spent_on_another_replica() {
    what_was_spent_stays_spent(&Site::on_valkey());
}
