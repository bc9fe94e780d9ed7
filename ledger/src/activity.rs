//! What replicas note besides spend, and how a reader follows the ledger without reading all of it again.

use std::collections::BTreeMap;
use std::ops::AddAssign;

use jiff::Timestamp;
use jiff::civil::Date;
use serde::{Deserialize, Serialize};
use tollgate_policy::money::Nanos;
use tollgate_policy::reservation::Exhausted;

use crate::period::Period;
use crate::{Error, Ledger, MAX_PAGE, RunRecord};

/// How long tallies are kept.
pub const TALLY_DAYS: u32 = 35;

/// What one replica has seen since it last said so.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Activity {
    /// The runs that did anything, by id, each with the limit that has refused it meanwhile.
    pub runs: BTreeMap<String, Option<Stop>>,
    /// What to add to today's tallies, by topic and names. The replica bounds their number.
    pub tallies: BTreeMap<(&'static str, Vec<String>), u64>,
}

/// The limit that last refused one of a run's calls.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Stop {
    pub limit: Exhausted,
    /// The turns that had begun by then. A run that has had more has gone on.
    pub turns: u64,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Tally {
    pub count: u64,
    /// When it last grew.
    pub last: Timestamp,
}

impl AddAssign for Tally {
    fn add_assign(&mut self, other: Self) {
        *self = Self { count: self.count.saturating_add(other.count), last: self.last.max(other.last) };
    }
}

pub struct RunChanges {
    /// In the order of their latest changes.
    pub runs: Vec<RunRecord>,
    /// Asks for what changes next.
    pub cursor: u64,
}

impl RunRecord {
    /// The limit that refused its latest call, if one did.
    pub fn stopped_by(&self) -> Option<Exhausted> {
        self.stop.filter(|stop| self.balance.turns <= stop.turns).map(|stop| stop.limit)
    }
}

impl Ledger {
    pub async fn add_activity(&self, activity: Activity) -> Result<(), Error> {
        self.0.store.add_activity(activity, self.now()).await
    }

    pub async fn tallies(&self, topic: &'static str, day: Date) -> Result<Vec<(Vec<String>, Tally)>, Error> {
        let stored = self.0.store.tallies(topic, Period::day(day)).await?;
        Ok(stored.into_iter().filter_map(|(names, tally)| Some((serde_json::from_str(&names).ok()?, tally))).collect())
    }

    /// Up to `most` of the runs that were started, active, moved, topped up or revoked after `cursor`. Without one
    /// there are none, and the answer's cursor stands for now. A cursor holds for one [`Self::epoch`].
    pub async fn changed_runs(&self, cursor: Option<u64>, most: usize) -> Result<RunChanges, Error> {
        self.0.store.changed_runs(cursor.unwrap_or(u64::MAX), most.clamp(1, MAX_PAGE)).await
    }

    /// What all runs together spent on each of `days`. It is cheap, and tells whether a day's history has changed.
    pub async fn day_totals(&self, days: &[Date]) -> Result<Vec<Nanos>, Error> {
        self.0.store.day_totals(days.iter().copied().map(Period::day).collect()).await
    }

    /// Runs that ended before this are pruned.
    pub fn oldest_kept(&self) -> Timestamp {
        self.now().checked_sub(self.0.options.keep_runs).unwrap_or(Timestamp::MIN)
    }
}
