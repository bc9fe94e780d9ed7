//! The history of spend. Most names come again every day, so a day's row is a number for its names, and two figures.

use std::collections::{BTreeMap, HashMap};
use std::ops::RangeInclusive;
use std::sync::Arc;

use jiff::civil::Date;
use tollgate_ledger::{Error, HistoryKey, Ledger};
use tollgate_policy::money::Nanos;

#[derive(Default)]
pub(crate) struct Spend {
    /// Each set of names that any day has.
    pub(crate) lines: Vec<Arc<HistoryKey>>,
    numbers: HashMap<Arc<HistoryKey>, u32>,
    days: BTreeMap<Date, Day>,
}

pub(super) struct Day {
    pub(super) total: Nanos,
    /// When it was read.
    pub(super) was_over: bool,
    rows: Box<[Row]>,
}

pub(crate) struct Row {
    /// Its place in [`Spend::lines`].
    pub(crate) line: u32,
    pub(crate) turns: u32,
    pub(crate) spent: Nanos,
}

impl Spend {
    pub(crate) fn days(&self, range: RangeInclusive<Date>) -> impl Iterator<Item = (Date, &[Row])> {
        self.days.range(range).map(|(date, day)| (*date, &*day.rows))
    }

    /// `None` until the day has been read.
    pub(super) fn known(&self, day: Date) -> Option<&Day> {
        self.days.get(&day)
    }

    pub(super) async fn read_day(&mut self, ledger: &Ledger, day: Date) -> Result<(), Error> {
        let was_over = super::is_over(day, ledger);
        let rows = ledger.history(day).await?.into_iter().map(|(key, usage)| Row {
            line: self.number_of(key),
            turns: usage.turns.try_into().unwrap_or(u32::MAX),
            spent: usage.spent,
        });
        let rows = Box::<[Row]>::from_iter(rows);
        self.days.insert(day, Day { total: rows.iter().map(|row| row.spent).sum(), was_over, rows });
        Ok(())
    }

    pub(super) fn keep_only(&mut self, range: RangeInclusive<Date>) {
        self.days.retain(|day, _| range.contains(day));
    }

    fn number_of(&mut self, key: HistoryKey) -> u32 {
        self.numbers.get(&key).copied().unwrap_or_else(|| {
            let (key, number) = (Arc::new(key), self.lines.len() as u32);
            self.lines.push(key.clone());
            self.numbers.insert(key, number);
            number
        })
    }
}
