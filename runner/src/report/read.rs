//! Adds up a log folder, one line at a time.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{self, BufRead, BufReader};
use std::path::Path;

use jiff::Timestamp;
use serde::Serialize;
use serde::de::DeserializeOwned;
use tollgate_policy::money::Nanos;
use tollgate_policy::{Code, Destination, Scheme, Use};
use tollgate_proxy::journal::{AUDIT_LOG, AccessRecord, SUMMARY_FILE, Summary, USAGE_LOG, UsageRecord};

use super::session::AgentSession;
use crate::Failure;

const SPEND_BUCKETS: usize = 24;

#[derive(Default, Serialize)]
pub struct Report {
    #[serde(flatten)]
    pub summary: Summary,
    /// The share of all input that was read from a cache.
    pub(super) cache_hit_rate: Option<f64>,
    /// Credits in equal spans of time, from the first call to the last.
    pub(super) spend_over_time: Vec<f64>,
    /// By the second in which calls ended, and their model.
    #[serde(skip)]
    pub spend_by_second: BTreeMap<(i64, String), Nanos>,
    /// Whether `summary.json` covers what is reported. Without it the limits are unknown.
    pub(super) has_limits: bool,
    pub unreadable_lines: u64,
    /// For a run of `tollgate agent`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) agent: Option<AgentSession>,
    /// What the run reached, or would have but for the host list.
    #[serde(skip)]
    pub wanted: BTreeMap<(Destination, Scheme), Use>,
}

impl Report {
    /// A folder with no summary, as a killed run or a server leaves it, is read whole.
    pub fn read(folder: &Path, all_runs: bool) -> Result<Self, Failure> {
        let unreadable = |name: &str, error: &dyn std::fmt::Display| {
            Failure::usage(format!(
                "{} cannot be read: {error}. Name the folder that was given as --log-dir.",
                folder.join(name).display()
            ))
        };
        let stored = match fs::read(folder.join(SUMMARY_FILE)) {
            Ok(json) if !all_runs => {
                Some(serde_json::from_slice::<Summary>(&json).map_err(|error| unreadable(SUMMARY_FILE, &error))?)
            }
            Err(error) if error.kind() != io::ErrorKind::NotFound => return Err(unreadable(SUMMARY_FILE, &error)),
            _ => None,
        };
        let is_covered = |run: &str| stored.as_ref().is_none_or(|summary| summary.id == run);

        let mut report = Self::default();
        let mut by_millisecond = BTreeMap::<i64, Nanos>::new();
        let damaged_usage = each_record(&folder.join(USAGE_LOG), |record: UsageRecord| {
            if is_covered(&record.run) {
                report.summary.count_usage(&record);
                report.summary.turns += u64::from(record.turn);
                if let Ok(time) = record.timestamp.parse::<Timestamp>() {
                    *by_millisecond.entry(time.as_millisecond()).or_default() += record.cost();
                    *report.spend_by_second.entry((time.as_second(), record.model.to_string())).or_default() +=
                        record.cost();
                }
            }
        });
        let damaged_audit = each_record(&folder.join(AUDIT_LOG), |record: AccessRecord| {
            if is_covered(&record.run) {
                report.summary.count_access(&record);
                if let Some(visit) = wanted(&record) {
                    let most = report.wanted.entry(visit).or_insert(Use::Read);
                    *most = use_in(&record).max(*most);
                }
            }
        });
        report.unreadable_lines = damaged_usage.map_err(|error| unreadable(USAGE_LOG, &error))?
            + damaged_audit.map_err(|error| unreadable(AUDIT_LOG, &error))?;

        report.summary.ai_credits =
            report.summary.models.values().map(|spend| spend.nano_dollars).sum::<Nanos>().credits();
        report.agent = AgentSession::read(folder).filter(|session| is_covered(&session.run));
        report.has_limits = stored.is_some();
        report.summary = stored.unwrap_or(report.summary);
        report.cache_hit_rate = super::view::cache_hit_rate(report.summary.models.values());
        report.spend_over_time = buckets(&by_millisecond);
        Ok(report)
    }

    pub fn remarks(&self) -> Vec<String> {
        super::view::remarks(&self.summary)
    }

    /// What the engine did, for a run of `tollgate agent`. Each table comes with its title.
    pub fn agent_tables(&self) -> impl Iterator<Item = (&'static str, super::Table)> {
        ["Agent", "Tools", "Engine errors"].into_iter().zip(self.agent.iter().flat_map(AgentSession::tables))
    }
}

/// Returns how many lines were not records, such as the last one of a full disk.
pub(super) fn each_record<T: DeserializeOwned>(path: &Path, mut visit: impl FnMut(T)) -> io::Result<u64> {
    let (mut reader, mut line, mut damaged) = (BufReader::with_capacity(1 << 16, File::open(path)?), Vec::new(), 0);
    while reader.read_until(b'\n', &mut line)? > 0 {
        match serde_json::from_slice(&line) {
            Ok(record) => visit(record),
            Err(_) => damaged += u64::from(!line.trim_ascii().is_empty()),
        }
        line.clear();
    }
    Ok(damaged)
}

/// Leaves out what an allow list does not decide: providers, host ports, and refusals for any other reason.
fn wanted(record: &AccessRecord) -> Option<(Destination, Scheme)> {
    // That an agent tried to upload is no reason to let it.
    let is_only_unlisted = record.flag.is_some()
        && matches!(code_of(record), Some(Code::HostNotAllowed | Code::PortNotAllowed | Code::InterceptionFailed));
    if record.provider.is_some() || (record.is_denied() && !is_only_unlisted) {
        return None;
    }
    let scheme = if record.url.starts_with("http://") { Scheme::Http } else { Scheme::Https };
    let destination = Destination::parse(&record.host, Some(scheme.default_port())).ok()?;
    (!destination.host.is_loopback()).then_some((destination, scheme))
}

fn code_of(record: &AccessRecord) -> Option<Code> {
    record.code.as_deref().map(Code::named)
}

fn use_in(record: &AccessRecord) -> Use {
    match &*record.method {
        _ if record.writes || code_of(record) == Some(Code::InterceptionFailed) => Use::Open,
        "GET" | "HEAD" if record.status != 101 => Use::Read,
        _ if record.reads => Use::Read,
        _ => Use::Unseen,
    }
}

fn buckets(by_millisecond: &BTreeMap<i64, Nanos>) -> Vec<f64> {
    let Some((first, last)) = by_millisecond.keys().next().zip(by_millisecond.keys().next_back()) else {
        return Vec::new();
    };
    let mut buckets = vec![Nanos::ZERO; SPEND_BUCKETS.min(by_millisecond.len())];
    for (time, cost) in by_millisecond {
        let index = (time - first) * buckets.len() as i64 / (last - first + 1);
        buckets[index as usize] += *cost;
    }
    buckets.into_iter().map(Nanos::credits).collect()
}
