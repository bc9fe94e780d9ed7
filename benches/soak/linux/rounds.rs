//! Ten rounds of calls. After each, the ledger is set against the provider's own bill.

use std::collections::BTreeMap;
use std::sync::Mutex;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::thread;
use std::time::Instant;

use serde_json::{Value, json};
use tollgate_standin::provider::Provider;

use super::caller::Caller;
use super::mix::{self, Billed, Call, DIALECTS, Habit, TIME_OUT};
use super::replica::Replica;
use crate::scene::{ADMIN, Run, project};
use crate::support::wait_until;

const ROUNDS: usize = 10;
/// The later rounds leave the processes alive, so that their memory can be watched.
const ROUNDS_WITH_A_KILL: usize = 4;
const CALLERS: usize = 32;
/// Each run has a cap that stops it before this.
const CALLS_PER_RUN: usize = 100;
const EXPECTED: [&str; 8] = [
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
    /// What the provider bills for a call in each dialect, in nano-dollars.
    prices: [u64; DIALECTS],
    /// Run 0 only finds the prices.
    runs: Vec<Run>,
    outcomes: Mutex<BTreeMap<String, usize>>,
}

pub(super) fn soak(ledger: &str, replicas: u16, calls: usize) {
    let (started, mut soak) = (Instant::now(), Soak::start(ledger, replicas));
    let idle_descriptors = soak.replicas[0].descriptors();
    soak.find_prices();
    let (mut memory, mut charged) = (Vec::new(), soak.check_run(0));
    for round in 0..ROUNDS {
        let first_run = soak.runs.len();
        soak.play(round * (calls / ROUNDS), calls / ROUNDS, round < ROUNDS_WITH_A_KILL);
        charged += (first_run..soak.runs.len()).map(|run| soak.check_run(run)).sum::<u64>();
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

    for (settled, last) in memory[ROUNDS_WITH_A_KILL].iter().zip(&memory[ROUNDS - 1]) {
        assert!(*last <= settled * 1.25 + 16.0, "memory grew from {settled} to {last} MiB");
    }
    let (bill, outcomes) = (soak.provider.bill(), soak.outcomes.lock().unwrap());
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
    fn start(ledger: &str, replicas: u16) -> Self {
        let billed = Billed::default();
        let provider = mix::provider(billed.clone());
        let time_out = format!("'{}s'", TIME_OUT.as_secs());
        let policy = format!(
            "server = {{ ledger = {ledger:?}, client-timeout = {time_out} }}
             providers = {{ anthropic.timeout = {time_out}, openai.timeout = {time_out}, gemini.timeout = {time_out} }}"
        );
        let replicas = (0..replicas).map(|index| Replica::start(project(&provider).policy(&policy), 3128 + index));
        let replicas = replicas.collect();
        Self { provider, billed, replicas, prices: [0; DIALECTS], runs: Vec::new(), outcomes: Mutex::default() }
    }

    fn find_prices(&mut self) {
        let server = &self.replicas[0].server;
        self.runs.push(server.run());
        self.prices = std::array::from_fn(|dialect| {
            let before = self.provider.bill().nanos;
            let call = Call { run: 0, dialect, streams: false, order: "answer", habit: Habit::Reads };
            assert_eq!(Caller::to(server.address).make(&call, &self.runs[0].token), "status 200");
            self.provider.bill().nanos - before
        });
    }

    fn play(&mut self, first_call: usize, calls: usize, with_a_kill: bool) {
        let first_run = self.runs.len();
        for run in 0..calls.div_ceil(CALLS_PER_RUN) {
            let wish = if run % 2 == 0 { json!({ "max_turns": 80 }) } else { json!({ "max_ai_credits": 20 }) };
            self.runs.push(self.replicas[0].server.run_as(ADMIN, &wish));
        }
        let addresses = Vec::from_iter(self.replicas.iter().map(|replica| replica.server.address));
        let (next, runs, outcomes) = (AtomicUsize::new(0), &self.runs, &self.outcomes);
        let call_until_done = |mut caller: Caller| {
            while let Some(index) = Some(next.fetch_add(1, Ordering::Relaxed)).filter(|index| *index < calls) {
                let call = Call::numbered(first_call + index, first_run + index / CALLS_PER_RUN);
                let outcome = caller.make(&call, &runs[call.run].token);
                *outcomes.lock().unwrap().entry(outcome).or_default() += 1;
            }
        };
        thread::scope(|scope| {
            for address in addresses.iter().cycle().take(CALLERS) {
                scope.spawn(|| call_until_done(Caller::to(*address)));
            }
            for quarter in 1..4 {
                let is_due = || next.load(Ordering::Relaxed) >= calls * quarter / 4;
                wait_until("the calls go on", is_due);
                if with_a_kill && quarter == 2 {
                    let victim = self.replicas.pop().unwrap();
                    self.replicas.push(victim.killed_and_restarted());
                } else {
                    self.replicas.iter().for_each(Replica::reload);
                }
            }
        });
    }

    /// The calls and the nano-dollars that the provider has billed to a run.
    fn bill_of(&self, run: usize) -> (u64, u64) {
        let calls = self.billed.lock().unwrap().get(&run).copied().unwrap_or_default();
        (calls.iter().sum(), calls.iter().zip(self.prices).map(|(calls, price)| calls * price).sum())
    }

    /// Returns what the ledger has charged it.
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
