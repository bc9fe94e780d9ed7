//! What a shared proxy tells Prometheus and its status page.
//!
//! Counters are what this process has seen. Whatever must be the same on all replicas is read from the ledger at each
//! scrape, and left out when the ledger cannot say.

mod families;
mod history;
mod reading;
mod refused;
mod spend;
#[cfg(test)]
mod tests;
mod traffic;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use jiff::Timestamp;
use prometheus::TextEncoder;
use tokio::time::timeout;
use tollgate_ledger::{self as ledger, Ledger};
use tollgate_proxy::host::{Charge, Observer, Refusal};
use tollgate_proxy::journal::{AccessRecord, LOST};

use self::families::Families;
use self::history::History;
pub(crate) use self::reading::{LedgerReading, NEAR_CAP, run_share, share};
use self::refused::Refused;
pub(crate) use self::refused::RefusedRow;
use self::spend::{Spend, Workflow};
use self::traffic::Traffic;

pub(crate) const CONTENT_TYPE: &str = "text/plain; version=0.0.4; charset=utf-8";
/// Well inside Prometheus's own time-out, so that a store that hangs does not take the counters with it.
const READ_TIMEOUT: Duration = Duration::from_secs(4);
const KEEP_LONG_READING: Duration = Duration::from_secs(5);

pub(crate) struct Metrics {
    pub(crate) started_at: Timestamp,
    pub(crate) spend: Spend,
    pub(crate) history: History,
    pub(crate) refused_hosts: Refused,
    pub(crate) refused_calls: Refused,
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
    pub(crate) is_draining: bool,
    pub(crate) reload_failed: bool,
}

impl Metrics {
    pub(crate) fn new(started_at: Timestamp) -> Arc<Self> {
        let counters = Families::default();
        Arc::new(Self {
            started_at,
            spend: Spend::new(&counters),
            history: History::default(),
            refused_hosts: Refused::default(),
            refused_calls: Refused::default(),
            traffic: Traffic::new(&counters),
            counters,
            reader: tokio::sync::Mutex::default(),
        })
    }

    pub(crate) fn for_run(self: &Arc<Self>, labels: &BTreeMap<String, String>) -> RunMetrics {
        RunMetrics { owner: self.spend.owner(labels), metrics: self.clone(), has_news: Arc::default() }
    }

    /// For a refusal that reaches no run's journal.
    pub(crate) fn count_refusal(&self, refusal: &Refusal) {
        self.traffic.refusal(refusal.name());
    }

    /// Called often, so that the chart of spend over time costs a call nothing.
    pub(crate) fn sample(&self, now: Timestamp) {
        self.history.note(now, self.spend.total());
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
        [("line", &LOST.lines), ("span", &LOST.spans)]
            .into_iter()
            .for_each(|(kind, count)| lost.with([kind]).inc_by(count.load(Ordering::Relaxed)));
        TextEncoder::new().encode_to_string(&[current.gather(), self.counters.gather()].concat())
    }
}

impl Snapshot {
    fn export(&self, families: &Families) {
        let flag = |name, help, is_set: bool| families.gauge(name, help, []).set([], is_set.into());
        let version = env!("CARGO_PKG_VERSION");
        families.gauge("build_info", "Always 1.", ["version", "store"]).set([version, self.store], 1.0);
        families.gauge("connections", "Open connections of agents.", []).set([], self.connections as f64);
        families.gauge("tenants", "Runs that this replica has in memory.", []).set([], self.runs_in_memory as f64);
        flag("policy_reload_failed", "1 while the policy on disk is bad, and an older one holds.", self.reload_failed);
        flag("ledger_up", "1 while the ledger answers and calls can be paid for.", self.reading.is_ok());
        let is_emptied = self.reading.as_ref().is_err_and(ledger::Error::needs_operator);
        flag("ledger_emptied", "1 from a loss of the ledger's data until it is acknowledged.", is_emptied);
        if let Ok(reading) = &self.reading {
            reading.export(families);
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
        if record.is_denied() {
            match record.provider.as_ref().and(record.code.as_ref()) {
                Some(code) => metrics.refused_calls.note(code, record, &self.owner.repository),
                None => metrics.refused_hosts.note(record.short_host(), record, &self.owner.repository),
            }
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
