//! Days and months in UTC. Each has totals of its own, so nothing needs to be reset at midnight.

use std::sync::Arc;

use jiff::Timestamp;
use jiff::civil::Date;
use jiff::tz::Offset;
use tollgate_policy::money::Nanos;
use tollgate_policy::reservation::Allowance;

pub type Clock = Arc<dyn Fn() -> Timestamp + Send + Sync>;

pub fn utc_date(time: Timestamp) -> Date {
    Offset::UTC.to_datetime(time).date()
}

/// A day as the number `YYYYMMDD`, or a month as `YYYYMM00`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct Period(pub(crate) u32);

impl Period {
    pub(crate) fn day_of(time: Timestamp) -> Self {
        Self::day(utc_date(time))
    }

    pub(crate) fn day(date: Date) -> Self {
        Self(date.year().max(0) as u32 * 10_000 + date.month() as u32 * 100 + date.day() as u32)
    }

    pub(crate) fn month(self) -> Self {
        Self(self.0 / 100 * 100)
    }

    pub(crate) fn and_month(self) -> [Self; 2] {
        [self, self.month()]
    }
}

/// One scope's use of one period.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Totals {
    pub(crate) spent: Nanos,
    pub(crate) reserved: Nanos,
    pub(crate) topped_up: Nanos,
}

impl Totals {
    pub(crate) fn under(self, cap: Option<Nanos>) -> Allowance {
        Allowance { cap: cap.map(|cap| cap + self.topped_up), spent: self.spent, reserved: self.reserved }
    }
}
