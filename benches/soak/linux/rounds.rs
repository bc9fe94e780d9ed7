//! Ten rounds of calls. After each, the ledger is set against the provider's own bill.

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::thread;
use std::time::Instant;

use futures_util::future::join_all;
use serde_json::{Value, json};
use tollgate_standin::provider::Provider;
use tollgate_standin::valkey::Replicated;

use super::caller::Caller;
use super::mix::{self, Billed, Call, DIALECTS, Habit, TIME_OUT};
use super::replica::Replica;
use crate::common::{api::Api, http::block_on};
use crate::scene::{ADMIN, Run, project};
use crate::support::wait_until;

const ROUNDS: usize = 10;
/// The later rounds leave the processes alive, so that their memory can be watched. Valkey fails over in those.
const ROUNDS_WITH_A_KILL: usize = 4;
/// Enough to keep the cores busy, though half of the runs wait for a time-out.
const RUNS_AT_ONCE: usize = 128;
const CALLERS_PER_RUN: usize = 4;
/// Each run has a cap that stops it before this.
const CALLS_PER_RUN: usize = 100;
/// In credits. A tenth of the runs are in the team that has it.
const TIGHT_TEAM_CAP: f64 = 50.0;
const EXPECTED: [&str; 9] = [
    "out_of_team_monthly_credits",
    "status 200",
    "status 500",
    "out_of_turns",
    "out_of_credits",
    "upstream_reset",
    "upstream_timeout",
    "hung up",
    "broken",
];

struct Soak {
    provider: Provider,
    billed: Billed,
    replicas: Vec<Replica>,
    valkey: Option<Replicated>,
    /// What the provider bills for a call in each dialect, in nano-dollars.
    prices: [u64; DIALECTS],
    /// Run 0 only finds the prices.
    runs: Vec<Run>,
    outcomes: BTreeMap<String, usize>,
}

pub(super) fn soak(ledger: &str, valkey: Option<Replicated>, calls: usize) {
    let (started, mut soak) = (Instant::now(), Soak::start(ledger, valkey));
    let idle_descriptors = soak.replicas[0].descriptors();
    soak.find_prices();
    let mut memory = Vec::new();
    for round in 0..ROUNDS {
        let first_run = soak.runs.len();
        soak.play(calls.div_ceil(ROUNDS * CALLS_PER_RUN), round < ROUNDS_WITH_A_KILL);
        soak.check_runs(first_run);
        for replica in &mut soak.replicas {
            replica.assert_alive();
            replica.empty_logs();
            // That closes the idle connections to the provider.
            replica.reload();
            wait_until("no descriptor is left open", || replica.descriptors() <= idle_descriptors);
        }
        memory.push(Vec::from_iter(soak.replicas.iter().map(Replica::resident_mib)));
        println!("  round {round}: {idle_descriptors} descriptors or fewer, {:.1?} MiB", memory[round]);
    }

    for replica in 0..soak.replicas.len() {
        let most = |rounds: &[Vec<f64>]| rounds.iter().map(|round| round[replica]).fold(0.0, f64::max);
        let (earlier, later) = memory[ROUNDS_WITH_A_KILL..].split_at((ROUNDS - ROUNDS_WITH_A_KILL) / 2);
        let (earlier, later) = (most(earlier), most(later));
        assert!(later <= earlier * 1.1 + 8.0, "memory grew from {earlier} to {later} MiB");
    }
    // Once more, in case a call reached the provider after its round was checked.
    let (charged, bill, outcomes) = (soak.check_runs(0), soak.provider.bill(), &soak.outcomes);
    let scopes = soak.replicas[0].server.api("GET /v1/scopes", ADMIN, &Value::Null).with_status(200).json();
    assert_eq!(scopes["scopes"][0]["this_month"]["reserved_ai_credits"], 0.0, "a reservation is left: {scopes}");
    let [tight, wide] = [1, 2].map(|index| scopes["scopes"][index]["this_month"]["ai_credits"].as_f64().unwrap());
    assert!(tight <= TIGHT_TEAM_CAP && ((tight + wide) * 1e7).round() as u64 == charged, "{charged} in runs: {scopes}");
    assert_eq!((0..soak.runs.len()).map(|run| soak.bill_of(run).1).sum::<u64>(), bill.nanos);
    assert!(soak.replicas.iter().all(|replica| replica.server.process.stderr().contains("log lines were lost")));
    assert!(EXPECTED.iter().all(|outcome| outcomes.contains_key(*outcome)), "{outcomes:?}");
    assert!(outcomes["status 200"] > calls / 3, "{outcomes:?}");
    println!("  {} calls in {:.0?}: {outcomes:?}", outcomes.values().sum::<usize>(), started.elapsed());
    println!(
        "  {} runs within their caps; {:.1} credits in the ledger for a bill of {:.1}",
        soak.runs.len(),
        charged as f64 / 1e7,
        bill.credits()
    );
}

impl Soak {
    fn start(ledger: &str, valkey: Option<Replicated>) -> Self {
        let billed = Billed::default();
        let provider = mix::provider(billed.clone());
        let time_out = format!("'{}s'", TIME_OUT.as_secs());
        let teams = format!(
            "teams.wide.budget.monthly-ai-credits = 1e7\nteams.tight.budget.monthly-ai-credits = {TIGHT_TEAM_CAP}"
        );
        let policy = format!("server = {{ ledger = {ledger:?}, client-timeout = {time_out} }}\n{teams}");
        let project = || {
            let limits = Api::ALL.map(|api| format!("providers.{}.timeout = {time_out}", api.provider().name));
            limits.iter().fold(project(&provider).policy(&policy), |project, limit| project.policy(limit))
        };
        let replicas =
            (0..1 + u16::from(valkey.is_some())).map(|index| Replica::start(project(), 3128 + index)).collect();
        Self { provider, billed, replicas, valkey, prices: [0; DIALECTS], runs: Vec::new(), outcomes: BTreeMap::new() }
    }

    fn find_prices(&mut self) {
        let server = &self.replicas[0].server;
        self.runs.push(server.run_as(ADMIN, &json!({ "team": "wide" })));
        self.prices = std::array::from_fn(|dialect| {
            let before = self.provider.bill().nanos;
            let call = Call { run: 0, dialect, streams: false, order: "answer", habit: Habit::Reads };
            assert_eq!(block_on(Caller::to(server.address.port()).make(&call, &self.runs[0].token)), "status 200");
            self.provider.bill().nanos - before
        });
    }

    fn play(&mut self, runs: usize, with_a_kill: bool) {
        let first_run = self.runs.len();
        for run in 0..runs {
            let mut wish = if run % 2 == 0 { json!({ "max_turns": 80 }) } else { json!({ "max_ai_credits": 20 }) };
            wish["team"] = json!(if self.runs.len() % 10 == 5 { "tight" } else { "wide" });
            self.runs.push(self.replicas[0].server.run_as(ADMIN, &wish));
        }
        let ports = Vec::from_iter(self.replicas.iter().map(|replica| replica.server.address.port()));
        let (made, mut failing) = (AtomicUsize::new(0), self.valkey.as_mut().filter(|_| !with_a_kill));
        wait_until("Sentinel could fail over", || failing.as_ref().is_none_or(|valkey| valkey.is_ready()));
        thread::scope(|scope| {
            scope.spawn(|| make_calls(&self.runs, first_run, &ports, &made, &mut self.outcomes));
            for quarter in 1..4 {
                wait_until("the calls go on", || made.load(Ordering::Relaxed) >= runs * CALLS_PER_RUN * quarter / 4);
                if with_a_kill && quarter == 2 {
                    let victim = self.replicas.pop().unwrap();
                    self.replicas.push(victim.killed_and_restarted());
                } else if let Some(valkey) = failing.as_mut().filter(|_| quarter == 1) {
                    let before = made.load(Ordering::Relaxed);
                    valkey.fall_behind().unwrap();
                    wait_until("some calls are on the primary alone", || made.load(Ordering::Relaxed) >= before + 20);
                    valkey.kill_primary();
                } else {
                    self.replicas.iter().for_each(Replica::reload);
                }
            }
        });
        if let Some(valkey) = failing {
            let serves =
                |replica: &Replica| replica.server.api("GET /v1/runs?limit=1", ADMIN, &Value::Null).status == 200;
            wait_until("the fail-over has healed", || self.replicas.iter().all(serves));
            valkey.rejoin().unwrap();
        }
    }

    /// The calls and the nano-dollars that the provider has billed to a run.
    fn bill_of(&self, run: usize) -> (u64, u64) {
        let calls = self.billed.lock().unwrap().get(&run).copied().unwrap_or_default();
        (calls.iter().sum(), calls.iter().zip(self.prices).map(|(calls, price)| calls * price).sum())
    }

    /// Returns what the ledger has charged them.
    fn check_runs(&self, first: usize) -> u64 {
        (first..self.runs.len()).map(|run| self.check_run(run)).sum()
    }

    fn check_run(&self, run: usize) -> u64 {
        let mut status = Value::Null;
        let nanos = |credits: &Value| (credits.as_f64().unwrap() * 1e7).round() as u64;
        let mut bill = (0, 0);
        wait_until("no reservation is left", || {
            // Read first: a call whose client has left may still be on its way, and is reserved before it is billed.
            bill = self.bill_of(run);
            status = self.replicas[0].server.status_of(&self.runs[run].id);
            nanos(&status["reserved_ai_credits"]) == 0
        });
        let [turns, max_turns] = ["turns", "max_turns"].map(|name| status[name].as_u64().unwrap());
        let [spent, cap] = ["ai_credits", "max_ai_credits"].map(|name| nanos(&status[name]));
        assert!(turns <= max_turns && spent <= cap, "a cap was passed: {status}");
        assert!(bill.0 <= turns && bill.1 <= spent, "the ledger is below the bill of {bill:?}: {status}");
        spent
    }
}

/// All calls of the runs from `first_run` on. A run's callers are spread over the ports.
fn make_calls(
    runs: &[Run],
    first_run: usize,
    ports: &[u16],
    made: &AtomicUsize,
    outcomes: &mut BTreeMap<String, usize>,
) {
    let take = |counter: &Cell<usize>, end| Some(counter.replace(counter.get() + 1)).filter(|number| *number < end);
    let (next_run, outcomes) = (Cell::new(first_run), RefCell::new(outcomes));
    let team = async |_| {
        let mut callers = Vec::from_iter(ports.iter().copied().cycle().take(CALLERS_PER_RUN).map(Caller::to));
        while let Some(run) = take(&next_run, runs.len()) {
            let next_call = Cell::new(run * CALLS_PER_RUN);
            let call_until_done = async |caller: &mut Caller| {
                while let Some(number) = take(&next_call, (run + 1) * CALLS_PER_RUN) {
                    let outcome = caller.make(&Call::numbered(number, run), &runs[run].token).await;
                    *outcomes.borrow_mut().entry(outcome).or_default() += 1;
                    made.fetch_add(1, Ordering::Relaxed);
                }
            };
            join_all(callers.iter_mut().map(call_until_done)).await;
        }
    };
    block_on(join_all((0..RUNS_AT_ONCE).map(team)));
}
