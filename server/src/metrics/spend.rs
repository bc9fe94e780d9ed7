//! Charges by provider, model, repository and workflow. Clients choose most of these names, so their number is
//! bounded, and what finds no room is still counted.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU64, AtomicUsize};

use jiff::Timestamp;
use parking_lot::Mutex;
use prometheus::{Histogram, IntCounter};
use tollgate_policy::money::Nanos;
use tollgate_proxy::host::Charge;

use super::families::{Counters, Families, Histograms, OTHERS, label, repository_and_workflow};

/// Pairs of a repository and a workflow.
pub(super) const MAX_OWNERS: usize = 500;
/// One repository cannot take the room of the others.
pub(super) const MAX_WORKFLOWS: usize = 40;
/// Of one workflow.
pub(super) const MAX_MODELS: usize = 16;
/// Models of all workflows together.
pub(super) const MAX_LINES: usize = 2000;

const TOKEN_KINDS: [&str; 4] = ["input", "cache_read", "cache_write", "output"];
const SECONDS: [f64; 14] = [0.05, 0.1, 0.25, 0.5, 1.0, 2.0, 4.0, 8.0, 15.0, 30.0, 60.0, 120.0, 300.0, 600.0];

pub(crate) struct Spend {
    owners: Mutex<Vec<Arc<Workflow>>>,
    lines: AtomicUsize,
    total: AtomicU64,
    tokens: Counters<3>,
    estimated: Counters<1>,
    duration: Histograms<1>,
    first_byte: Histograms<1>,
}

pub(super) struct Workflow {
    pub(super) repository: String,
    workflow: String,
    lines: Mutex<Vec<ModelSeries>>,
}

/// It keeps its series at hand, so that a charge looks nothing up by hash.
struct ModelSeries {
    provider: String,
    model: String,
    spent: Nanos,
    turns: u64,
    tokens: [IntCounter; 4],
    estimated: IntCounter,
    duration: Histogram,
    first_byte: Histogram,
}

impl Spend {
    pub(super) fn new(families: &Families) -> Self {
        let seconds = |name, help| families.histogram(name, help, ["provider"], &SECONDS);
        Self {
            owners: Mutex::default(),
            lines: AtomicUsize::new(0),
            total: AtomicU64::new(0),
            tokens: families.counter("tokens_total", "Billed tokens.", ["provider", "model", "kind"]),
            estimated: families.counter("estimated_calls_total", "Calls whose usage never came.", ["provider"]),
            duration: seconds("upstream_duration_seconds", "From sending a billed call to the end of its reply."),
            first_byte: seconds("upstream_first_byte_seconds", "From sending a billed call to its body's first byte."),
        }
    }

    pub(super) fn owner(&self, labels: &BTreeMap<String, String>) -> Arc<Workflow> {
        let [repository, workflow] = repository_and_workflow(labels);
        let mut owners = self.owners.lock();
        let find = |names: [&str; 2]| owners.iter().find(|owner| [&owner.repository, &owner.workflow] == names);
        let workflows = owners.iter().filter(|owner| owner.repository == repository).count();
        let mut names = [repository, workflow];
        if find(names).is_none() && workflows >= MAX_WORKFLOWS {
            names = [repository, OTHERS];
        }
        if find(names).is_none() && owners.len() >= MAX_OWNERS {
            names = [OTHERS, OTHERS];
        }
        if let Some(owner) = find(names) {
            return owner.clone();
        }
        let [repository, workflow] = names.map(str::to_owned);
        let owner = Arc::new(Workflow { repository, workflow, lines: Mutex::default() });
        owners.push(owner.clone());
        owner
    }

    pub(super) fn add(&self, owner: &Workflow, charge: &Charge<'_>) {
        let mut lines = owner.lines.lock();
        let find = |model| lines.iter().position(|line| line.model == model && line.provider == charge.provider);
        let mut model = label(charge.model);
        let mut place = find(model);
        if place.is_none() && (lines.len() >= MAX_MODELS || self.lines.load(Relaxed) >= MAX_LINES) {
            (model, place) = (OTHERS, find(OTHERS));
        }
        let place = place.unwrap_or_else(|| {
            lines.push(self.new_series(charge.provider, model));
            lines.len() - 1
        });
        lines[place].add(charge);
        self.total.fetch_add(charge.cost.0, Relaxed);
    }

    fn new_series(&self, provider: &str, model: &str) -> ModelSeries {
        self.lines.fetch_add(1, Relaxed);
        ModelSeries {
            provider: provider.to_owned(),
            model: model.to_owned(),
            spent: Nanos::ZERO,
            turns: 0,
            tokens: TOKEN_KINDS.map(|kind| self.tokens.with([provider, model, kind])),
            estimated: self.estimated.with([provider]),
            duration: self.duration.with([provider]),
            first_byte: self.first_byte.with([provider]),
        }
    }

    pub(super) fn total(&self) -> Nanos {
        Nanos(self.total.load(Relaxed))
    }

    /// The dearest first.
    pub(crate) fn by_model(&self) -> Vec<(String, Nanos)> {
        let mut models = BTreeMap::<String, Nanos>::new();
        self.each_line(|_, line| *models.entry(line.model.clone()).or_default() += line.spent);
        let mut models = Vec::from_iter(models);
        models.sort_by_key(|(_, spent)| Reverse(*spent));
        models
    }

    /// Money is added up as an integer, and becomes a fraction only here.
    pub(super) fn export(&self, families: &Families, started_at: Timestamp) {
        let names = ["provider", "model", "repository", "workflow"];
        let credits = families.sum("ai_credits_total", "AI credits spent. One is USD 0.01.", names);
        let turns = families.counter("turns_total", "Billed inference calls.", names);
        // `increase` misses a series' first charge, and a restart after which the series has caught up.
        let unreset = families.sum(
            "process_ai_credits_total",
            "AI credits spent, in series that never reset, since each process has its own.",
            ["provider", "model", "repository", "workflow", "started"],
        );
        let started = started_at.to_string();
        self.each_line(|owner, line| {
            let names = [&line.provider, &line.model, &owner.repository, &owner.workflow].map(String::as_str);
            let [provider, model, repository, workflow] = names;
            credits.add(names, line.spent.credits());
            turns.with(names).inc_by(line.turns);
            unreset.add([provider, model, repository, workflow, &started], line.spent.credits());
        });
    }

    fn each_line(&self, mut visit: impl FnMut(&Workflow, &ModelSeries)) {
        let owners = self.owners.lock().clone();
        for owner in owners {
            owner.lines.lock().iter().for_each(|line| visit(&owner, line));
        }
    }
}

impl ModelSeries {
    fn add(&mut self, charge: &Charge<'_>) {
        self.spent += charge.cost;
        self.turns += u64::from(charge.turn);
        let tokens = &charge.tokens;
        let counts = [tokens.input, tokens.cache_read, tokens.cache_write, tokens.output];
        self.tokens.iter().zip(counts).for_each(|(counter, count)| counter.inc_by(count));
        if charge.estimated {
            self.estimated.inc();
        }
        self.duration.observe(charge.duration.as_secs_f64());
        if let Some(wait) = charge.first_byte {
            self.first_byte.observe(wait.as_secs_f64());
        }
    }
}
