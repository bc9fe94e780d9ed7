//! The latest refusals, for the status page. Hosts are the agent's to choose, so they never become labels.

use std::cmp::Reverse;

use jiff::Timestamp;
use parking_lot::Mutex;
use tollgate_proxy::journal::AccessRecord;

pub(super) const MAX_ROWS: usize = 100;

/// The one refused longest ago comes first, and makes room for a new one.
#[derive(Default)]
pub(crate) struct Refused(Mutex<Vec<RefusedRow>>);

/// All but `name` and `count` tell of the latest time.
#[derive(Clone)]
pub(crate) struct RefusedRow {
    pub(crate) name: String,
    pub(crate) count: u64,
    pub(crate) code: String,
    pub(crate) reason: String,
    pub(crate) repository: String,
    pub(crate) at: Timestamp,
}

impl Refused {
    pub(super) fn note(&self, name: &str, record: &AccessRecord<'_>, repository: &str) {
        let mut row = RefusedRow {
            name: name.to_owned(),
            count: 1,
            code: record.code.as_deref().unwrap_or_default().to_owned(),
            reason: record.reason.as_deref().unwrap_or_default().to_owned(),
            repository: repository.to_owned(),
            at: Timestamp::now(),
        };
        let mut rows = self.0.lock();
        match rows.iter().rposition(|row| row.name == name) {
            Some(place) => row.count += rows.remove(place).count,
            None if rows.len() >= MAX_ROWS => drop(rows.remove(0)),
            None => {}
        }
        rows.push(row);
    }

    /// The most frequent first.
    pub(crate) fn rows(&self) -> Vec<RefusedRow> {
        let mut rows = self.0.lock().clone();
        rows.sort_by_key(|row| Reverse((row.count, row.at)));
        rows
    }
}
