//! Charges by provider, model, team, repository and workflow. Clients choose most of these names, so their number is
//! bounded, and what finds no room is still counted.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use jiff::Timestamp;
use parking_lot::Mutex;
use prometheus::{Histogram, IntCounter};
use tollgate_policy::money::Nanos;
use tollgate_proxy::host::Charge;

use super::families::{Counters, Families, Histograms, OTHERS, label};

/// For each repository that the setting allows, there is room for this many workflows, and for this many models of those.
pub(super) const USUAL_WORKFLOWS: usize = 5;
pub(super) const USUAL_LINES: usize = 15;
/// One repository cannot take the room of the others.
pub(super) const MAX_WORKFLOWS: usize = 40;
/// Of one workflow.
pub(super) const MAX_MODELS: usize = 16;

const TOKEN_KINDS: [&str; 4] = ["input", "cache_read", "cache_write", "output"];
pub(crate) const SECONDS: [f64; 14] = [0.05, 0.1, 0.25, 0.5, 1.0, 2.0, 4.0, 8.0, 15.0, 30.0, 60.0, 120.0, 300.0, 600.0];

pub(crate) struct Spend {
    owners: Mutex<Owners>,
    lines: AtomicUsize,
    tokens: Counters<3>,
    estimated: Counters<1>,
    duration: Histograms<1>,
    pub(super) first_byte: Histograms<1>,
}

#[derive(Default)]
struct Owners {
    by_repository: HashMap<String, Vec<Arc<Workflow>>>,
    count: usize,
}

pub(super) struct Workflow {
    pub(super) team: String,
    pub(super) repository: String,
    /// The models of all workflows together from which this one gets no more.
    max_lines: usize,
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
            tokens: families.counter("tokens_total", "Billed tokens.", ["provider", "model", "kind"]),
            estimated: families.counter("estimated_calls_total", "Calls whose usage never came.", ["provider"]),
            duration: seconds("upstream_duration_seconds", "From sending a billed call to the end of its reply."),
            first_byte: seconds("upstream_first_byte_seconds", "From sending a billed call to its body's first byte."),
        }
    }

    /// Teams are the operator's, so a team keeps its name whatever else finds no room.
    pub(super) fn owner(&self, [team, repository, workflow]: [&str; 3], max_repositories: usize) -> Arc<Workflow> {
        let Owners { by_repository, count } = &mut *self.owners.lock();
        let has_room = by_repository.len() < max_repositories || by_repository.contains_key(repository);
        let [repository, mut workflow] = if has_room { [repository, workflow] } else { [OTHERS; 2] };
        let known = by_repository.entry(repository.to_owned()).or_default();
        let find = |workflow| known.iter().find(|owner| owner.team == team && owner.workflow == workflow);
        if find(workflow).is_none() && (known.len() >= MAX_WORKFLOWS || *count >= max_repositories * USUAL_WORKFLOWS) {
            workflow = OTHERS;
        }
        if let Some(owner) = find(workflow) {
            return owner.clone();
        }
        let [team, repository, workflow] = [team, repository, workflow].map(str::to_owned);
        let max_lines = max_repositories * USUAL_LINES;
        let owner = Arc::new(Workflow { team, repository, workflow, max_lines, lines: Mutex::default() });
        known.push(owner.clone());
        *count += 1;
        owner
    }

    pub(super) fn add(&self, owner: &Workflow, charge: &Charge<'_>) {
        let mut lines = owner.lines.lock();
        let find = |model| lines.iter().position(|line| line.model == model && line.provider == charge.provider);
        let mut model = label(charge.model);
        let mut place = find(model);
        if place.is_none() && (lines.len() >= MAX_MODELS || self.lines.load(Relaxed) >= owner.max_lines) {
            (model, place) = (OTHERS, find(OTHERS));
        }
        let place = place.unwrap_or_else(|| {
            lines.push(self.new_series(charge.provider, model));
            lines.len() - 1
        });
        lines[place].add(charge);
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

    /// Money is added up as an integer, and becomes a fraction only here.
    pub(super) fn export(&self, families: &Families, started_at: Timestamp) {
        let names = ["provider", "model", "team", "repository", "workflow"];
        let credits = families.sum("ai_credits_total", "AI credits spent. One is USD 0.01.", names);
        let turns = families.counter("turns_total", "Billed inference calls.", names);
        // `increase` misses a series' first charge, and a restart after which the series has caught up.
        let unreset = families.sum(
            "process_ai_credits_total",
            "AI credits spent, in series that never reset, since each process has its own.",
            ["provider", "model", "team", "repository", "workflow", "started"],
        );
        let started = started_at.to_string();
        self.each_line(|owner, line| {
            let names =
                [&line.provider, &line.model, &owner.team, &owner.repository, &owner.workflow].map(String::as_str);
            let [provider, model, team, repository, workflow] = names;
            credits.with(names).inc_by(line.spent.credits());
            turns.with(names).inc_by(line.turns);
            unreset.with([provider, model, team, repository, workflow, &started]).inc_by(line.spent.credits());
        });
    }

    fn each_line(&self, mut visit: impl FnMut(&Workflow, &ModelSeries)) {
        let owners = Vec::from_iter(self.owners.lock().by_repository.values().flatten().cloned());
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
