//! After mixed traffic, every place that shows spend shows the same, to the nano-dollar.

use serde_json::Value;

use super::site::{Replica, Site, burst, nanos};
use crate::support::wait_until;

/// The sum of a family's series.
fn metric(replica: &Replica, name: &str) -> f64 {
    let (page, start) = (replica.get_from_admin("/metrics").body, format!("tollgate_{name}{{"));
    let series = page.lines().filter(|line| line.starts_with(&start));
    series.map(|line| line.rsplit(' ').next().unwrap().parse::<f64>().unwrap()).sum()
}

fn every_account_of_the_spend_agrees(site: &Site) {
    let replicas = site.replicas();
    let runs = [replicas[0].start_run(9.0)];
    let run = &runs[0];
    for replica in &replicas {
        let statuses = ["hello", "cached", "fail", "cut"].map(|prompt| replica.call(run, prompt).status);
        assert_eq!(statuses, [200, 200, 500, 200]);
        // The client hangs up in mid-stream.
        drop(replica.stalled(run));
    }
    site.gate.open();
    let refused = burst(&replicas, &runs, 30).iter().filter(|answer| answer.status == 402).count();
    let ((turns, spent), bill) = (replicas[0].settled(run), site.provider.bill());
    assert!(refused > 0 && turns == bill.calls && (bill.nanos..=90_000_000).contains(&spent), "{spent} {bill:?}");

    let logged = || replicas.iter().flat_map(Replica::logged).collect::<Vec<_>>();
    wait_until("every call is logged", || logged().len() as u64 >= turns);
    assert_eq!((logged().len() as u64, logged().iter().sum()), (turns, spent));
    let counted = |name| replicas.iter().map(|replica| metric(replica, name)).sum::<f64>();
    assert_eq!((counted("turns_total") as u64, nanos(&counted("ai_credits_total").into())), (turns, spent));
    for replica in &replicas {
        wait_until("the gauge is read afresh", || nanos(&metric(replica, "month_ai_credits").into()) == spent);
        assert_eq!(replica.used(run), (turns, spent, 0));
        for scope in replica.get("/v1/scopes").json()["scopes"].as_array().unwrap() {
            assert_eq!(nanos(&scope["this_month"]["ai_credits"]), spent);
        }
        let listed: Value = site.runs(replica, &["list", "--json"]).stdout_json();
        assert_eq!(nanos(&listed["runs"][0]["ai_credits"]), spent);
        let exported = site.runs(replica, &["export"]).stdout;
        assert!(exported.contains(&format!(",triage,{turns},{},0.{spent:09}", spent as f64 / 1e7)), "{exported}");
    }
}

#[test]
fn ledger_api_logs_and_metrics_agree_on_sqlite() {
    every_account_of_the_spend_agrees(&Site::on_sqlite());
}

#[test]
#[ignore = "needs valkey-server"]
fn ledger_api_logs_and_metrics_agree_over_two_replicas() {
    every_account_of_the_spend_agrees(&Site::on_valkey());
}
