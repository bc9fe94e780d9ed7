//! One conformance suite for every store, then what is particular to SQLite and to Valkey.

mod activity;
mod conformance;
mod failover;
mod interleavings;
mod organisation;
mod sqlite;
mod valkey;

use std::sync::Arc;
use std::time::{Duration, Instant};

use jiff::Timestamp;
use parking_lot::Mutex;
use tempfile::TempDir;
use tollgate_policy::money::{Nanos, Rate};
use tollgate_policy::prices::Quote;
use tollgate_policy::reservation::{Demand, Exhausted, Output};
use tollgate_standin::valkey::Valkey;

use super::*;

macro_rules! on_every_store {
    ($($module:ident :: $test:ident,)*) => {
        on_every_store!(@ on_memory, Memory, [], $($module::$test,)*);
        on_every_store!(@ on_sqlite, Sqlite, [], $($module::$test,)*);
        on_every_store!(@ on_valkey, Valkey, [ignore = "needs valkey-server"], $($module::$test,)*);
    };
    (@ $name:ident, $kind:ident, $attributes:tt, $($module:ident :: $test:ident,)*) => {
        mod $name {
            $(on_every_store!(@test $kind, $attributes, $module::$test);)*
        }
    };
    (@test $kind:ident, [$($attribute:meta)?], $module:ident :: $test:ident) => {
        #[tokio::test]
        $(#[$attribute])?
        async fn $test() {
            super::$module::$test(super::Site::new(super::Kind::$kind).await).await;
        }
    };
}

on_every_store! {
    conformance::a_token_works_until_it_expires_or_its_run_is_revoked,
    conformance::a_key_finds_the_same_spend_and_only_tightens_limits,
    conformance::revocation_reaches_accounts_on_other_replicas,
    conformance::a_first_burst_of_fifty_gets_only_the_calls_that_are_funded,
    conformance::runs_share_their_scopes_cap_and_the_overall_one,
    conformance::caps_turn_over_at_midnight_and_a_hold_settles_in_its_own_period,
    conformance::a_cap_set_later_counts_earlier_spend_and_binds_open_accounts,
    conformance::a_call_waits_for_holds_on_another_replica,
    conformance::hosted_tool_calls_run_one_at_a_time_across_replicas,
    conformance::an_abandoned_reservation_is_released,
    conformance::a_frozen_scope_is_refused_until_it_thaws,
    conformance::top_ups_raise_a_runs_cap_or_a_scopes_current_periods,
    conformance::runs_are_listed_newest_first_by_page_scope_and_liveness,
    conformance::pruning_removes_old_runs_and_keeps_their_totals,
    conformance::any_text_and_any_limit_can_be_stored,
    organisation::a_teams_cap_freeze_and_top_up_hold_for_all_its_repositories,
    organisation::a_login_under_another_rule_ends_the_runs_earlier_tokens,
    organisation::a_rules_cap_counts_its_own_runs_and_those_of_a_rule_that_is_gone,
    organisation::a_run_that_changes_its_team_leaves_no_hold_behind,
    organisation::a_top_up_adds_turns_can_be_taken_back_and_never_passes_for_nothing,
    organisation::history_and_details_add_up_over_replicas,
    activity::a_reader_learns_of_every_change_to_a_run_once,
    activity::tallies_add_up_over_replicas_by_topic_and_day,
    interleavings::every_interleaving_agrees_with_a_plain_model,
}

#[derive(Clone, Copy, PartialEq)]
enum Kind {
    Memory,
    Sqlite,
    Valkey,
}

/// A store with a clock that the test sets.
struct Site {
    /// Two replicas, or the same ledger twice.
    replicas: [Ledger; 2],
    now: Arc<Mutex<Timestamp>>,
    options: Options,
    url: String,
    folder: TempDir,
    valkey: Option<Valkey>,
}

impl Site {
    async fn new(kind: Kind) -> Self {
        let folder = TempDir::new().unwrap();
        let valkey = (kind == Kind::Valkey).then(|| Valkey::start(folder.path(), &[]).unwrap());
        let url = match &valkey {
            Some(valkey) => valkey.url(),
            None if kind == Kind::Sqlite => format!("sqlite:{}", folder.path().join("ledger.db").display()),
            None => "memory".into(),
        };
        let now = Arc::new(Mutex::new(time("2030-01-30T12:00:00Z")));
        let shown = now.clone();
        let options = Options { clock: Arc::new(move || *shown.lock()), ..Options::default() };
        let open = async || Ledger::open_with(&url, None, options.clone()).await.unwrap();
        let first = open().await;
        let second = if valkey.is_some() { open().await } else { first.clone() };
        Self { replicas: [first, second], now, options, url, folder, valkey }
    }

    async fn open(&self, url: &str) -> Result<Ledger, Error> {
        Ledger::open_with(url, None, self.options.clone()).await
    }

    fn set_time(&self, text: &str) {
        *self.now.lock() = time(text);
    }

    /// Starts a run, and opens its account on each replica.
    async fn start(&self, run: NewRun) -> (RunRecord, [Arc<Account>; 2]) {
        let record = self.replicas[0].start_run(run).await.unwrap();
        let accounts = self.replicas.each_ref().map(|ledger| ledger.account(&record));
        (record, accounts)
    }

    /// Waits until the store has each replica's settlements, which go ahead of any question.
    async fn sync(&self) {
        for ledger in &self.replicas {
            ledger.run("").await.unwrap();
        }
    }

    /// A run's turns, spent credits and reserved credits.
    async fn used(&self, run: &RunRecord) -> (u64, f64, f64) {
        self.sync().await;
        used(&self.replicas[0], run).await
    }

    async fn scope(&self, id: &str) -> ScopeRecord {
        self.sync().await;
        self.replicas[1].scopes().await.unwrap().into_iter().find(|scope| scope.id == id).unwrap()
    }
}

async fn used(ledger: &Ledger, run: &RunRecord) -> (u64, f64, f64) {
    let balance = ledger.run(&run.id).await.unwrap().unwrap().balance;
    (balance.turns, balance.spent.credits(), balance.reserved.credits())
}

fn time(text: &str) -> Timestamp {
    text.parse().unwrap()
}

fn credits(credits: u64) -> Nanos {
    Nanos::whole_credits(credits)
}

fn caps(daily: u64, monthly: u64) -> PeriodCaps {
    PeriodCaps { daily: Some(credits(daily)), monthly: Some(credits(monthly)) }
}

/// A run of the workflow `triage` in the repository `acme/REPOSITORY`, whose scope is `id:REPOSITORY`.
fn new_run(repository: &str, max_credits: u64) -> NewRun {
    NewRun {
        scope: Some(format!("id:{repository}")),
        labels: [("repository".into(), format!("acme/{repository}")), ("workflow".into(), "triage".into())].into(),
        max_credits: Some(credits(max_credits)),
        token_hash: std::array::from_fn(|_| fastrand::u8(..)),
        expires_at: time("2030-06-01T00:00:00Z"),
        ..NewRun::default()
    }
}

fn costing(cost: u64) -> Demand {
    let quote = Quote { input: credits(cost), output: Rate(0) };
    Demand { turn: true, unbounded: false, quote, output: Output::Fixed(0), choices: 1, refined: false }
}

/// Reserves as a provider call does: roughly first.
async fn reserve(account: &Arc<Account>, demand: Demand) -> Outcome {
    match account.reserve(&demand).await {
        Outcome::Refine => account.reserve(&Demand { refined: true, ..demand }).await,
        outcome => outcome,
    }
}

async fn hold(account: &Arc<Account>, cost: u64) -> Reservation {
    match reserve(account, costing(cost)).await {
        Outcome::Reserved(reservation) => reservation,
        other => panic!("{other:?}"),
    }
}

async fn spend(account: &Arc<Account>, cost: u64) {
    hold(account, cost).await.settle(credits(cost));
}

async fn refusal(account: &Arc<Account>, cost: u64) -> Exhausted {
    match reserve(account, costing(cost)).await {
        Outcome::Refused(limit) => limit,
        other => panic!("{other:?}"),
    }
}

async fn eventually(what: &str, mut condition: impl AsyncFnMut() -> bool) {
    let started = Instant::now();
    while !condition().await {
        assert!(started.elapsed() < Duration::from_secs(60), "gave up waiting until {what}");
        tokio::time::sleep(Duration::from_millis(10)).await;
    }
}

/// What both stored fixtures of version 1 hold: an open hold of 7 credits included, which now counts as spent.
async fn assert_holds_the_fixture(ledger: &Ledger) {
    let run = ledger.run("fixturerun000001").await.unwrap().unwrap();
    eventually("the hold is charged", async || used(ledger, &run).await == (3, 37.0, 0.0)).await;
    let found = ledger.find_token(&[1; 32]).await.unwrap().unwrap();
    assert_eq!((found.id.as_str(), found.number, found.login.as_deref()), ("fixturerun000001", 1, Some("acme")));
    assert_eq!((found.scope.as_deref(), &found.labels), (Some("id:web"), &new_run("web", 0).labels));
    assert_eq!((found.started_at, found.expires_at), (time("2030-01-30T12:00:00Z"), time("2030-06-01T00:00:00Z")));
    assert_eq!((found.balance.max_turns, found.balance.max_credits), (Some(50), Some(credits(105))));
    assert_eq!((found.scope_caps, found.overall_caps), (caps(200, 2000), caps(900, 9000)));

    let listed = async |live| ledger.list_runs(&RunFilter { scope: None, live }, Page::default()).await.unwrap().runs;
    let flags: Vec<_> = listed(false).await.iter().map(|run| (run.number, run.revoked, run.frozen)).collect();
    assert_eq!((flags, listed(true).await.len()), (vec![(2, true, true), (1, false, false)], 1));
    assert_eq!(ledger.find_token(&[2; 32]).await, Ok(None));

    let scopes = ledger.scopes().await.unwrap();
    let left: Vec<_> = scopes.iter().map(|scope| (&*scope.name, scope.today.left(), scope.this_month.left())).collect();
    let [all, web] = [(859, 8959), (174, 1974)].map(|(day, month)| (Some(credits(day)), Some(credits(month))));
    assert_eq!(left, [("*", all.0, all.1), ("acme/api", None, None), ("acme/web", web.0, web.1)]);
    let rows = ledger.spend_in(jiff::civil::date(2030, 1, 1)).await.unwrap();
    let rows: Vec<_> = rows.iter().map(|row| (&*row.name, &*row.workflow, row.turns, row.spent)).collect();
    assert_eq!(rows, [("acme/api", "triage", 1, credits(4)), ("acme/web", "triage", 3, credits(37))]);

    let again = ledger.start_run(NewRun { key: Some("job".into()), ..new_run("web", 100) }).await.unwrap();
    assert_eq!((again.id, ledger.start_run(new_run("web", 1)).await.unwrap().number > 2), (found.id, true));
}

#[tokio::test]
async fn an_unknown_kind_of_store_is_refused_without_repeating_the_url() {
    for url in ["postgres://user:hunter2@db/x", "redis://user:hunter2@[/", "sqlite:", "tollgate.db", ""] {
        let Err(Error::Unusable(message)) = Ledger::open(url, None).await else { panic!("{url} was opened") };
        assert!(message.contains("ledger") && !message.contains("hunter2"), "{message}");
    }
}
