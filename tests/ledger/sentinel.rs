//! Fail-overs by a real Sentinel, to a replica that lacks the latest writes.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::thread;
use std::time::{Duration, Instant};

use serde_json::json;
use tollgate_standin::valkey::{Replicated, Valkey};

use super::site::{ADMIN, Replica, Run, Site};
use crate::support::{PATIENCE, wait_until};

const FAIL_OVERS: usize = 20;
/// In credits, for about forty calls.
const CAP: f64 = 20.5;
/// An operator can acknowledge a loss this long after a promotion, so a replica that is cut off must have stopped.
const STOPS_WITHIN: Duration = Duration::from_secs(10);

/// Calls until the run is out of budget. Returns the longest that it went without an answer from the ledger.
fn spend_it_all(replica: &Replica, run: &Run, passed: &AtomicUsize) -> Duration {
    let (mut served, mut longest) = (Instant::now(), Duration::ZERO);
    loop {
        let answer = replica.call(run, "hello");
        longest = longest.max(served.elapsed());
        match answer.verdict() {
            (200, _) => (served, _) = (Instant::now(), passed.fetch_add(1, Ordering::SeqCst)),
            (402, "out_of_credits") => return longest,
            (503, "ledger_unavailable") if served.elapsed() < PATIENCE => {}
            _ => panic!("{answer:?}"),
        }
        thread::sleep(Duration::from_millis(20));
    }
}

#[test]
#[ignore = "needs valkey-server"]
fn twenty_fail_overs_under_load_heal_by_themselves_and_pass_no_cap() {
    let site = Site::on_sqlite();
    let mut store = Replicated::start(site.tollgate.root()).unwrap();
    let site = site.with_ledger(&store.url()).policy("teams.payments.budget.daily-ai-credits = 9999");
    let (replicas, mut outages) = ([site.replica(), site.replica()], Vec::new());

    for round in 0..FAIL_OVERS {
        wait_until("Sentinel could fail over", || store.is_ready());
        store.fall_behind().unwrap();
        let labels = |name: &str| json!({ "repository": format!("acme/{name}-{round}") });
        let run =
            replicas[0].log_in(ADMIN, &json!({ "max_ai_credits": CAP, "team": "payments", "labels": labels("busy") }));
        let frozen = replicas[1].log_in(ADMIN, &json!({ "labels": labels("frozen") }));
        site.runs(&replicas[0], &["freeze", &format!("acme/frozen-{round}")]);
        let (billed, passed) = (site.provider.bill(), AtomicUsize::new(0));
        outages.extend(thread::scope(|scope| {
            let callers = [0, 1, 0, 1]
                .map(|replica| (&replicas[replica], &run, &passed))
                .map(|(replica, run, passed)| scope.spawn(|| spend_it_all(replica, run, passed)));
            wait_until("some calls are on the primary alone", || passed.load(Ordering::SeqCst) >= 8);
            store.kill_primary();
            callers.map(|caller| caller.join().unwrap()).into_iter().max()
        }));

        wait_until("both serve", || replicas.iter().all(|replica| replica.get("/v1/runs").status == 200));
        let (calls, nanos) = (site.provider.bill().calls - billed.calls, site.provider.bill().nanos - billed.nanos);
        assert!(calls >= 36 && nanos as f64 <= CAP * 1e7, "round {round}: {calls} calls for {nanos}");
        assert_eq!(replicas[1].settled(&run), (calls, nanos), "round {round}");
        assert_eq!(replicas[1].call(&frozen, "hello").verdict(), (402, "frozen"));
        store.rejoin().unwrap();
    }
    let rows = replicas[0].get("/v1/spend?from=2026-01-01&by=team&format=json").json();
    assert_eq!(rows["rows"][0]["turns"], site.provider.bill().calls);
    outages.sort();
    eprintln!(
        "from the primary's death to the next answer: median {:?}, most {:?}",
        outages[FAIL_OVERS / 2],
        outages[FAIL_OVERS - 1]
    );
}

#[test]
#[ignore = "needs valkey-server"]
fn a_replica_that_reaches_the_primary_but_only_a_minority_of_the_sentinels_stops_spending() {
    let site = Site::on_sqlite();
    let store = Replicated::start(site.tollgate.root()).unwrap();
    let mut others = ["second", "third"].map(|name| sentinel(&site, &store, &format!("{name}-sentinel")));
    let url = store.url().replace("/ledger", &format!(",{},{}/ledger", others[0].address(), others[1].address()));
    let site = site.with_ledger(&url);
    let replica = site.replica();
    let run = replica.log_in(ADMIN, &json!({}));
    let status = || replica.call(&run, "hello").status;

    others[0].kill();
    thread::sleep(STOPS_WITHIN);
    assert_eq!(status(), 200);
    others[1].kill();
    thread::sleep(STOPS_WITHIN);
    let billed = site.provider.bill().calls;
    assert_eq!(
        (replica.call(&run, "hello").verdict(), site.provider.bill().calls),
        ((503, "ledger_unavailable"), billed)
    );
    others[0].restart().unwrap();
    wait_until("calls pass again", || status() == 200);
}

/// A Sentinel's settings go in the file `name`.
fn sentinel(site: &Site, store: &Replicated, name: &str) -> Valkey {
    store.another_sentinel(&site.tollgate.root().join(name)).unwrap()
}

fn wait_until_it_knows(sentinel: &Valkey, others: usize) {
    let state = || sentinel.text(&["SENTINEL", "MASTER", "ledger"]).unwrap();
    wait_until("the Sentinels have met", || state().contains(&format!("num-other-sentinels\n{others}\n")));
}

#[test]
#[ignore = "needs valkey-server"]
fn sentinels_that_the_url_leaves_out_count_and_one_that_it_repeats_counts_once() {
    let site = Site::on_sqlite();
    let store = Replicated::start(site.tollgate.root()).unwrap();
    let [named, mut third, mut fourth] = ["named", "third", "fourth"].map(|name| sentinel(&site, &store, name));
    wait_until_it_knows(&named, 3);
    // With this default it is slow to flag its peers as down, and the replica must not wait for that.
    named.command(&["SENTINEL", "SET", "ledger", "down-after-milliseconds", "30000"]).unwrap();
    let site = site.with_ledger(&format!(
        "redis+sentinel://{0},localhost:{1}/ledger",
        named.address(),
        named.address().port()
    ));
    let replica = site.replica();
    let run = replica.log_in(ADMIN, &json!({}));

    third.kill();
    thread::sleep(STOPS_WITHIN);
    assert_eq!(replica.call(&run, "hello").status, 200);
    fourth.kill();
    thread::sleep(STOPS_WITHIN);
    assert_eq!((replica.call(&run, "hello").verdict(), site.provider.bill().calls), ((503, "ledger_unavailable"), 1));
    let newcomer = site.tollgate.cli(["serve", "--policy", replica.policy.to_str().unwrap()]).exited(125);
    assert!(newcomer.stderr.contains("2 of the 4 Sentinels"), "{newcomer}");
    assert!(newcomer.stderr.contains("SENTINEL RESET ledger"), "{newcomer}");

    named.command(&["SENTINEL", "RESET", "ledger"]).unwrap();
    wait_until_it_knows(&named, 1);
    wait_until("calls pass again", || replica.call(&run, "hello").status == 200);
}

#[test]
#[ignore = "needs valkey-server"]
fn sentinels_that_were_replaced_do_not_count_though_an_older_one_remembers_them() {
    let site = Site::on_sqlite();
    let store = Replicated::start(site.tollgate.root()).unwrap();
    let older = sentinel(&site, &store, "older");
    let replaced = ["a", "b", "c"].map(|name| sentinel(&site, &store, name));
    wait_until_it_knows(&older, 4);
    drop(replaced);
    let newest = sentinel(&site, &store, "newest");
    wait_until_it_knows(&older, 5);
    wait_until_it_knows(&newest, 2);
    let site = site.with_ledger(&format!("redis+sentinel://{},{}/ledger", older.address(), newest.address()));
    let replica = site.replica();
    thread::sleep(STOPS_WITHIN);
    assert_eq!(replica.call(&replica.log_in(ADMIN, &json!({})), "hello").status, 200);
}
