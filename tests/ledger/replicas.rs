//! Limits and records that are one, however many replicas there are.

use serde_json::json;
use tollgate_standin::provider::Seen;

use super::site::{ADMIN, Site, THREE_CALLS, burst};
use crate::support::wait_until;

#[test]
#[ignore = "needs valkey-server"]
fn a_teams_cap_holds_against_a_burst_from_five_repositories_on_two_replicas() {
    let site = Site::on_valkey().policy(&format!("teams.payments.budget.daily-ai-credits = {THREE_CALLS}"));
    let replicas = site.replicas();
    let start = |index: usize| {
        replicas[index % 2]
            .log_in(ADMIN, &json!({ "team": "payments", "labels": { "repository": format!("acme/{index}") } }))
    };
    let answers = burst(&replicas, &[0, 1, 2, 3, 4].map(start), 50);
    answers
        .iter()
        .filter(|answer| answer.status != 200)
        .for_each(|answer| answer.assert_out_of_budget("out_of_team_daily_credits", "this team"));
    assert_eq!(site.provider.bill().calls, 3);
    assert_eq!(replicas[0].call(&replicas[0].start_run(9.0), "hello").status, 200);
}

/// The statuses of calls that go to each replica in turn, each once the one before is settled.
fn alternate(site: &Site, prompts: &[&str]) -> Vec<u16> {
    let replicas = site.replicas();
    let run = replicas[0].start_run(100.0);
    let call = |(turn, prompt): (usize, &&str)| {
        (replicas[turn % 2].call(&run, prompt).status, replicas[turn % 2].settled(&run)).0
    };
    prompts.iter().enumerate().map(call).collect()
}

#[test]
#[ignore = "needs valkey-server"]
fn the_rate_and_the_cache_miss_limit_are_not_multiplied_by_the_replicas() {
    assert_eq!(alternate(&Site::on_valkey().policy("budget.requests-per-minute = 2"), &["a"; 4]), [200, 200, 429, 429]);
    let site = Site::on_valkey().policy("budget.max-turn-cache-misses = 2");
    assert_eq!(alternate(&site, &["a", "cached", "a", "a", "a", "a"]), [200, 200, 200, 200, 402, 402]);
}

#[test]
#[ignore = "needs valkey-server"]
fn each_soft_landing_notice_is_given_once_whichever_replica_takes_the_call() {
    let site = Site::on_valkey().policy("budget = { max-turns = 20, soft-landing = true }");
    assert_eq!(alternate(&site, &["a"; 20]), [200; 20]);
    let has_notice = |(turn, seen): (usize, &Seen)| seen.json.to_string().contains("[Tollgate]").then_some(turn + 1);
    let seen = site.provider.seen();
    assert_eq!(Vec::from_iter(seen.iter().enumerate().filter_map(has_notice)), [16, 18, 19]);
}

#[test]
#[ignore = "needs valkey-server"]
fn a_runs_models_and_its_end_are_the_same_on_every_replica_and_after_a_restart() {
    let site = Site::on_valkey().policy("budget.max-turns = 2");
    let mut replicas = site.replicas();
    let run = replicas[0].start_run(100.0);
    assert_eq!([0, 1, 1].map(|replica| replicas[replica].call(&run, "hello").status), [200, 200, 402]);
    site.runs(&replicas[0], &["revoke", &run.id]);
    replicas.push(site.replica());
    for replica in &replicas {
        let show = || replica.get(&format!("/v1/runs/{}", run.id)).json();
        wait_until("both calls are there", || {
            show()["models"]["claude-haiku-4-5"]["calls"] == 2 && show()["calls_refused"]["out_of_turns"]["count"] == 1
        });
        let run = show();
        assert_eq!([&run["stop_reason"], &run["started_by"], &run["revoked_by"]], ["out_of_turns", "admin", "admin"]);
        assert_eq!(run["models"]["claude-haiku-4-5"]["ai_credits"], run["ai_credits"]);
    }
}

#[test]
#[ignore = "needs valkey-server"]
fn a_replica_with_an_older_policy_cannot_leave_its_higher_cap_behind() {
    let site = Site::on_valkey().policy("teams.payments.budget.daily-ai-credits = 900");
    let old = site.replica();
    let site = site.policy("teams.payments.budget.daily-ai-credits = 0");
    let new = site.replica();
    let run = new.log_in(ADMIN, &json!({ "team": "payments" }));
    assert_eq!(new.call(&run, "hello").status, 402);
    old.call(&run, "hello");
    drop(old);

    wait_until("the lower cap is back", || {
        new.get("/v1/scopes").json()["scopes"][1]["today"]["max_ai_credits"] == 0.0
            && new.call(&run, "hello").status == 402
    });
    assert!(site.provider.bill().calls < 10);
}
