//! The totals of a run, as `summary.json` stores them.

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use tollgate_policy::Code;
use tollgate_policy::money::Nanos;
use tollgate_policy::reservation::{Balance, Exhausted};

use super::{AccessRecord, UsageRecord};

const FORMAT_VERSION: u32 = 1;
/// The agent chooses these names, so each table is bounded. The log files have them all.
const MAX_ROWS: usize = 500;
const MAX_ROUTES: usize = 8;
const OVERFLOW_ROW: &str = "(others)";

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Summary {
    pub version: u32,
    pub id: String,
    pub started_at: Timestamp,
    pub duration_ms: u64,
    /// The command's status, for a run that had one.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub exit_code: Option<u8>,
    /// The stand-in answered, so nothing was really spent.
    pub mock_provider: bool,
    pub turns: u64,
    pub max_turns: Option<u64>,
    pub ai_credits: f64,
    /// The part of `ai_credits` that was charged for calls which did not report their usage.
    pub estimated_ai_credits: f64,
    pub reserved_ai_credits: f64,
    pub max_ai_credits: Option<f64>,
    /// The limit that last refused a call.
    pub budget_exhausted: Option<Exhausted>,
    /// The turns that had begun when it did.
    #[serde(skip)]
    pub turns_at_last_refusal: u64,
    pub models: BTreeMap<String, ModelSpend>,
    /// Requests and tunnels by host.
    pub hosts_allowed: BTreeMap<String, u64>,
    /// Those of `hosts_allowed` that only audit mode let through.
    pub hosts_unlisted: BTreeMap<String, u64>,
    /// By host, without model calls.
    pub bytes_sent: BTreeMap<String, u64>,
    pub hosts_refused: BTreeMap<String, Rejection>,
    /// Hosts that were allowed but could not be reached, providers included.
    pub hosts_failed: BTreeMap<String, Rejection>,
    /// Provider calls that Tollgate refused, by code.
    pub calls_refused: BTreeMap<String, Rejection>,
    /// Those of `calls_refused` that were refused for their model, by its name.
    pub models_refused: BTreeMap<String, Rejection>,
    /// Lines of the event log, by type.
    pub events: BTreeMap<String, u64>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct ModelSpend {
    pub calls: u64,
    pub estimated_calls: u64,
    pub input_tokens: u64,
    pub cache_read_tokens: u64,
    pub cache_write_tokens: u64,
    pub output_tokens: u64,
    pub ai_credits: f64,
    pub estimated_ai_credits: f64,
    pub nano_dollars: Nanos,
}

/// How often something was turned away, and the first reason.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Rejection {
    pub count: u64,
    pub code: String,
    pub message: String,
    /// The flag that would let it through.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub flag: Option<String>,
    /// The first few routes that a provider was refused on, such as `POST /v1/files`.
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    pub routes: BTreeSet<String>,
}

impl Summary {
    pub(super) fn new(id: &str) -> Self {
        Self { version: FORMAT_VERSION, id: id.to_owned(), started_at: Timestamp::now(), ..Self::default() }
    }

    pub(super) fn with_balance(self, balance: &Balance) -> Self {
        Self {
            duration_ms: Timestamp::now().duration_since(self.started_at).as_millis().max(0) as u64,
            turns: balance.turns,
            max_turns: balance.max_turns,
            ai_credits: balance.spent.credits(),
            reserved_ai_credits: balance.reserved.credits(),
            max_ai_credits: balance.max_credits.map(Nanos::credits),
            ..self
        }
    }

    pub fn count_access(&mut self, record: &AccessRecord<'_>) {
        let host = record.short_host();
        match (&record.code, &record.provider) {
            (Some(_), _) if !record.is_denied() => update(&mut self.hosts_failed, host, |row| row.count(record)),
            (Some(code), Some(_)) => update(&mut self.calls_refused, code, |row| row.count(record)),
            (Some(_), None) => update(&mut self.hosts_refused, host, |row| row.count(record)),
            (None, Some(_)) => {}
            (None, None) => update(&mut self.hosts_allowed, host, |count| *count += 1),
        }
        if let Some(model) = &record.model {
            update(&mut self.models_refused, model, |row| row.count(record));
        }
        if record.bytes_sent > 0 {
            update(&mut self.bytes_sent, host, |sum| *sum = sum.saturating_add(record.bytes_sent));
        }
        if record.unlisted && !record.is_denied() {
            update(&mut self.hosts_unlisted, host, |count| *count += 1);
        }
    }

    pub fn count_usage(&mut self, record: &UsageRecord<'_>) {
        let estimate = if record.estimated { record.cost().credits() } else { 0.0 };
        self.estimated_ai_credits += estimate;
        update(&mut self.models, &record.model, |row| {
            row.calls += 1;
            row.estimated_calls += u64::from(record.estimated);
            row.input_tokens = row.input_tokens.saturating_add(record.input_tokens);
            row.cache_read_tokens = row.cache_read_tokens.saturating_add(record.cache_read_tokens);
            row.cache_write_tokens = row.cache_write_tokens.saturating_add(record.cache_write_tokens);
            row.output_tokens = row.output_tokens.saturating_add(record.output_tokens);
            row.estimated_ai_credits += estimate;
            row.nano_dollars += record.cost();
            row.ai_credits = row.nano_dollars.credits();
        });
    }
}

impl Rejection {
    fn count(&mut self, record: &AccessRecord<'_>) {
        if self.count == 0 {
            self.code = record.code.as_deref().unwrap_or_default().to_owned();
            self.message = record.reason.as_deref().unwrap_or_default().to_owned();
            self.flag = record.flag.as_deref().map(str::to_owned);
        }
        if self.code == Code::RouteNotAllowed.name() && self.routes.len() < MAX_ROUTES {
            let path = record.url.splitn(4, '/').nth(3).unwrap_or_default();
            self.routes.insert(format!("{} /{path}", record.method));
        }
        self.count += 1;
    }
}

fn update<Row: Default>(table: &mut BTreeMap<String, Row>, name: &str, change: impl FnOnce(&mut Row)) {
    if let Some(row) = table.get_mut(name) {
        return change(row);
    }
    let name = if table.len() < MAX_ROWS { name } else { OVERFLOW_ROW };
    change(table.entry(name.to_owned()).or_default());
}
