//! What a shared proxy tells Prometheus.
//!
//! Counters are what this process has seen. Whatever must be the same on all replicas is read from the ledger at each
//! scrape, and left out when the ledger cannot say.

mod families;
mod health;
mod reading;
mod spend;
#[cfg(test)]
mod tests;
mod traffic;

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use jiff::Timestamp;
use prometheus::TextEncoder;
use tokio::time::timeout;
use tollgate_ledger::{self as ledger, Ledger, RunRecord};
use tollgate_proxy::host::{Charge, Observer, Refusal};
use tollgate_proxy::journal::{AccessRecord, LOST_LINES, LOST_SPANS};

use self::families::{Counters, Families, owner_labels};
use self::reading::LedgerReading;
pub(crate) use self::reading::{NEAR_CAP, share};
pub(crate) use self::spend::SECONDS;
use self::spend::{Spend, Workflow};
use self::traffic::Traffic;

pub(crate) const CONTENT_TYPE: &str = "text/plain; version=0.0.4; charset=utf-8";
/// Well inside Prometheus's own time-out, so that a store that hangs does not take the counters with it.
const READ_TIMEOUT: Duration = Duration::from_secs(4);
const KEEP_LONG_READING: Duration = Duration::from_secs(5);

pub(crate) struct Metrics {
    started_at: Timestamp,
    spend: Spend,
    calls_refused: Counters<3>,
    passed: parking_lot::Mutex<health::Passed>,
    traffic: Traffic,
    counters: Families,
    /// Anybody may ask, so readers take turns at the store, which calls need too. Holds the last long reading.
    reader: tokio::sync::Mutex<Option<(Instant, Arc<LedgerReading>)>>,
}

/// The state of the server at one moment.
pub(crate) struct Snapshot {
    pub(crate) now: Timestamp,
    pub(crate) store: &'static str,
    pub(crate) reading: Result<Arc<LedgerReading>, ledger::Error>,
    pub(crate) connections: usize,
    pub(crate) runs_in_memory: usize,
    pub(crate) max_repositories: usize,
    /// The team of each login rule, or an empty name.
    pub(crate) teams_by_login: HashMap<String, String>,
    pub(crate) reload_failed: bool,
}

impl Metrics {
    pub(crate) fn new(started_at: Timestamp) -> Arc<Self> {
        let counters = Families::default();
        Arc::new(Self {
            started_at,
            spend: Spend::new(&counters),
            calls_refused: counters.counter(
                "calls_refused_total",
                "Model calls of runs that Tollgate refused.",
                ["code", "team", "repository"],
            ),
            passed: parking_lot::Mutex::default(),
            traffic: Traffic::new(&counters),
            counters,
            reader: tokio::sync::Mutex::default(),
        })
    }

    pub(crate) fn for_run(self: &Arc<Self>, run: &RunRecord, max_repositories: usize) -> RunMetrics {
        RunMetrics {
            owner: self.spend.owner(owner_labels(run), max_repositories),
            metrics: self.clone(),
            has_news: Arc::default(),
        }
    }

    /// For a refusal that reaches no run's journal.
    pub(crate) fn count_refusal(&self, refusal: &Refusal) {
        self.traffic.refusal(refusal.name());
    }

    pub(crate) async fn read_ledger(&self, ledger: &Ledger) -> Result<Arc<LedgerReading>, ledger::Error> {
        let reading = async {
            let mut kept = self.reader.lock().await;
            ledger.health()?;
            if let Some((_, reading)) = kept.as_ref().filter(|(read_at, _)| read_at.elapsed() < KEEP_LONG_READING) {
                return Ok(reading.clone());
            }
            let reading = Arc::new(LedgerReading::read(ledger).await?);
            *kept = (reading.live_runs.len() >= ledger::MAX_PAGE).then(|| (Instant::now(), reading.clone()));
            Ok(reading)
        };
        timeout(READ_TIMEOUT, reading).await.map_err(|_| ledger::Error::Down("it is too slow".into()))?
    }

    pub(crate) fn text(&self, snapshot: &Snapshot) -> prometheus::Result<String> {
        let current = Families::default();
        self.spend.export(&current, self.started_at);
        snapshot.export(&current);
        let lost = current.counter("records_lost_total", "Log lines and spans that could not be delivered.", ["kind"]);
        [("line", &LOST_LINES.0), ("span", &LOST_SPANS.0)]
            .into_iter()
            .for_each(|(kind, count)| lost.with([kind]).inc_by(count.load(Ordering::Relaxed)));
        TextEncoder::new().encode_to_string(&[current.gather(), self.counters.gather()].concat())
    }
}

impl Snapshot {
    fn export(&self, families: &Families) {
        let flag = |name, help, is_set: bool| families.gauge(name, help, []).with([]).set(is_set.into());
        let version = env!("CARGO_PKG_VERSION");
        families.gauge("build_info", "Always 1.", ["version", "store"]).with([version, self.store]).set(1.0);
        families.gauge("connections", "Open connections of agents.", []).with([]).set(self.connections as f64);
        families.gauge("tenants", "Runs that this replica has in memory.", []).with([]).set(self.runs_in_memory as f64);
        flag("policy_reload_failed", "1 while the policy on disk is bad, and an older one holds.", self.reload_failed);
        flag("ledger_up", "1 while the ledger answers and calls can be paid for.", self.reading.is_ok());
        let is_emptied = self.reading.as_ref().is_err_and(ledger::Error::needs_operator);
        flag("ledger_emptied", "1 from a loss of the ledger's data until it is acknowledged.", is_emptied);
        if let Ok(reading) = &self.reading {
            reading.export(families, self);
        }
    }
}

/// One run's way into the metrics.
pub(crate) struct RunMetrics {
    metrics: Arc<Metrics>,
    /// Set whenever the run's summary changes.
    pub(crate) has_news: Arc<AtomicBool>,
    owner: Arc<Workflow>,
}

impl Observer for RunMetrics {
    fn answered(&self, provider: &str, status: u16) {
        self.metrics.traffic.answered(provider, status);
    }

    fn access(&self, record: &AccessRecord<'_>) {
        self.has_news.store(true, Ordering::Relaxed);
        let metrics = &self.metrics;
        metrics.traffic.access(record);
        if let Some(code) = record.provider.as_ref().and(record.code.as_ref()).filter(|_| record.is_denied()) {
            metrics.calls_refused.with([code, &self.owner.team, &self.owner.repository]).inc();
        }
    }

    fn charge(&self, charge: &Charge<'_>) {
        self.has_news.store(true, Ordering::Relaxed);
        self.metrics.spend.add(&self.owner, charge);
    }

    fn event(&self, kind: &'static str) {
        self.has_news.store(true, Ordering::Relaxed);
        self.metrics.traffic.event(kind);
    }
}
