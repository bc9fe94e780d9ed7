//! The record of a run. Everything that happens is told here once, and goes to the summary, the log files and
//! a shared proxy's metrics.
//!
//! No prompt, reply, header or query string is ever recorded.

mod collector;
mod files;
mod flood;
mod otlp;
mod records;
mod spans;
mod summary;

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Instant;

use jiff::Timestamp;
use parking_lot::{Mutex, RwLock};
use serde_json::{Value, json};
use tollgate_ledger::Raise;
use tollgate_policy::money::Nanos;
use tollgate_policy::reservation::{Balance, Exhausted};

pub(crate) use collector::Collector;
use files::Log;
pub use files::{AUDIT_LOG, EVENT_LOG, Logs, SUMMARY_FILE, USAGE_LOG};
use flood::{Flood, Verdict};
pub use records::{Access, AccessRecord, Charge, UsageRecord};
pub use summary::{ModelSpend, Rejection, Summary};

use crate::refusal::Refusal;

/// Is told what a run does, as it happens. A shared proxy counts its metrics this way.
pub trait Observer: Send + Sync {
    /// A provider took a paid call.
    fn answered(&self, provider: &str, status: u16);
    fn access(&self, record: &AccessRecord<'_>);
    fn charge(&self, charge: &Charge<'_>);
    fn event(&self, kind: &'static str);
}

pub static LOST_LINES: Lost = Lost(AtomicU64::new(0));
pub static LOST_SPANS: Lost = Lost(AtomicU64::new(0));

/// Counts records that this process could not deliver.
pub struct Lost(pub AtomicU64);

impl Lost {
    pub fn add(&self, count: usize) {
        self.0.fetch_add(count as u64, Ordering::Relaxed);
    }
}

/// Whose run it is. Every record of a shared proxy says so.
#[derive(Default)]
struct Attribution {
    fields: Vec<(&'static str, String)>,
    /// The same as the end of a JSON object, from the comma on.
    json: String,
}

#[derive(Default)]
pub struct Journal {
    attribution: RwLock<Attribution>,
    pub(crate) collector: Option<Arc<Collector>>,
    run: String,
    summary: Mutex<Summary>,
    logs: Option<Arc<Logs>>,
    flood: Mutex<Flood>,
    metrics: Option<Box<dyn Observer>>,
}

impl Journal {
    pub fn new(run: &str, logs: Option<Arc<Logs>>) -> Self {
        Self { run: run.to_owned(), summary: Mutex::new(Summary::new(run)), logs, ..Self::default() }
    }

    pub fn with_metrics(self, metrics: impl Observer + 'static) -> Self {
        Self { metrics: Some(Box::new(metrics)), ..self }
    }

    /// Adds these fields to each later record, in place of any earlier ones.
    pub fn attribute(&self, fields: Vec<(&'static str, String)>) {
        let json = fields.iter().map(|(name, value)| format!(",\"{name}\":{}", json!(value))).collect();
        *self.attribution.write() = Attribution { fields, json };
    }

    fn log(&self, log: Log, record: &impl serde::Serialize) {
        if let Some(logs) = &self.logs {
            logs.append(log, record, &self.attribution.read().json);
        }
    }

    pub(crate) fn has_metrics(&self) -> bool {
        self.metrics.is_some()
    }

    pub(crate) fn summary(&self, balance: &Balance) -> Summary {
        self.summary.lock().clone().with_balance(balance)
    }

    /// A request, tunnel or lookup that has ended, allowed or not.
    pub fn access(&self, access: &Access, refusal: Option<&Refusal>) {
        let record = access.record(&self.run, refusal);
        self.summary.lock().count_access(&record);
        if let Some(metrics) = &self.metrics {
            metrics.access(&record);
        }
        // Whatever may have left is always logged.
        if self.logs.is_some()
            && refusal.is_none_or(|refusal| refusal.is_failure() || self.has_room_for(refusal.code.name()))
        {
            self.log(Log::Audit, &record);
        }
        if let Some(collector) = &self.collector
            && let Some(span) = spans::of_failure(&record, &self.attribution.read().fields)
        {
            collector.add(&span, &self.run);
        }
    }

    /// A provider took a paid call. Its line comes later, in the usage log.
    pub(crate) fn accepted(&self, access: &Access) {
        if let Some((metrics, provider)) = self.metrics.as_ref().zip(access.provider.as_ref()) {
            metrics.answered(provider, access.status);
        }
    }

    pub(crate) fn entry(self: &Arc<Self>, access: Access) -> Entry {
        Entry { journal: self.clone(), access, refusal: None }
    }

    pub(crate) fn charge(&self, charge: &Charge<'_>) {
        let record = charge.record(&self.run);
        self.summary.lock().count_usage(&record);
        if let Some(metrics) = &self.metrics {
            metrics.charge(charge);
        }
        self.log(Log::Usage, &record);
        if let Some(collector) = &self.collector {
            collector.add(&spans::of_charge(charge, &self.run, &self.attribution.read().fields), &self.run);
        }
    }

    /// The event types and fields are those that gh-aw looks for.
    pub(crate) fn exhausted(&self, limit: Exhausted, balance: &Balance) {
        self.summary.lock().budget_exhausted = Some(limit);
        self.summary.lock().turns_at_last_refusal = balance.turns + balance.reserved_turns;
        match limit {
            Exhausted::Turns => {
                self.event(
                    "max_runs_exceeded",
                    json!({ "invocation_count": balance.turns, "max_runs": balance.max_turns }),
                );
            }
            Exhausted::CacheMisses => self.event("max_cache_misses_exceeded", json!({})),
            Exhausted::Daily
            | Exhausted::Monthly
            | Exhausted::TeamDaily
            | Exhausted::TeamMonthly
            | Exhausted::OverallDaily
            | Exhausted::OverallMonthly
            | Exhausted::Frozen => self.event("shared_budget_exceeded", json!({ "limit": limit })),
            Exhausted::Credits => self.event(
                "ai_credits_limit_exceeded",
                json!({
                    "total_ai_credits": balance.spent.credits(),
                    "max_ai_credits": balance.max_credits.map(|cap| cap.credits()),
                }),
            ),
        }
    }

    pub(crate) fn topped_up(&self, Raise { nanos, turns }: Raise) {
        let is_lifted =
            |limit: &mut _| matches!((*limit, nanos, turns), (Exhausted::Credits, 1.., _) | (Exhausted::Turns, _, 1..));
        self.summary.lock().budget_exhausted.take_if(is_lifted);
        self.event(
            "topped_up",
            json!({ "ai_credits": nanos as f64 / Nanos::whole_credits(1).0 as f64, "turns": turns }),
        );
    }

    /// `fields` is a JSON object.
    #[cold]
    pub fn event(&self, kind: &'static str, mut fields: Value) {
        *self.summary.lock().events.entry(kind.to_owned()).or_default() += 1;
        if let Some(metrics) = &self.metrics {
            metrics.event(kind);
        }
        if let (Some(_), Some(record)) = (&self.logs, fields.as_object_mut())
            && self.has_room_for(kind)
        {
            let common =
                [("type", kind), ("event", kind), ("run", &self.run), ("timestamp", &records::stamp(Timestamp::now()))];
            record.extend(common.map(|(name, value)| (name.to_owned(), value.into())));
            self.log(Log::Events, record);
        }
    }

    fn has_room_for(&self, kind: &'static str) -> bool {
        let verdict = self.flood.lock().count(kind, Instant::now());
        if verdict == Verdict::FirstLeftOut {
            self.event("log_lines_left_out", json!({ "of": kind }));
        }
        verdict == Verdict::Write
    }
}

/// An access that is logged when this is dropped, so also when the client leaves or the run ends first.
pub(crate) struct Entry {
    journal: Arc<Journal>,
    pub(crate) access: Access,
    pub(crate) refusal: Option<Refusal>,
}

impl Drop for Entry {
    fn drop(&mut self) {
        self.journal.access(&self.access, self.refusal.as_ref());
    }
}
