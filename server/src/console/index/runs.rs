//! Every run that the ledger keeps, with what a list shows of it.

use std::collections::{HashMap, VecDeque};

use jiff::Timestamp;
use tollgate_ledger::{Error, Ledger, Page, RunFilter, RunRecord};
use tollgate_policy::money::Nanos;
use tollgate_policy::reservation::Exhausted;

/// Calls wait while the store reads a batch.
const BATCH: usize = 100;

#[derive(Default)]
pub(crate) struct Runs {
    /// By their numbers.
    runs: VecDeque<Run>,
    pub(crate) owners: Vec<Owner>,
    places: HashMap<Owner, u32>,
    cursor: Option<u64>,
    /// Where the listing of older runs goes on.
    before: Option<u64>,
    pub(crate) is_whole: bool,
}

/// What many runs have in common. A name that is unknown is empty.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(crate) struct Owner {
    pub(crate) team: String,
    pub(crate) scope: String,
    pub(crate) workflow: String,
}

pub(crate) struct Run {
    number: u64,
    pub(crate) id: Box<str>,
    /// Its place in [`Runs::owners`].
    pub(crate) owner: u32,
    /// The id of its job or the name of its pod.
    pub(crate) job: Box<str>,
    pub(crate) actor: Box<str>,
    pub(crate) started_at: Timestamp,
    pub(crate) active_at: Timestamp,
    pub(crate) expires_at: Timestamp,
    pub(crate) revoked: bool,
    pub(crate) finished: bool,
    pub(crate) stopped_by: Option<Exhausted>,
    pub(crate) turns: u64,
    pub(crate) max_turns: Option<u64>,
    pub(crate) spent: Nanos,
    pub(crate) max_credits: Option<Nanos>,
}

impl Run {
    pub(crate) fn of(record: &RunRecord) -> Self {
        let job = record.labels.get("run_id").or(record.labels.get("pod"));
        Self {
            number: record.number,
            id: record.id.as_str().into(),
            owner: 0,
            job: job.map_or("", String::as_str).into(),
            actor: record.actor.as_deref().unwrap_or_default().into(),
            started_at: record.started_at,
            active_at: record.active_at.unwrap_or(record.started_at),
            expires_at: record.expires_at,
            revoked: record.revoked,
            finished: record.finished,
            stopped_by: record.stopped_by(),
            turns: record.balance.turns,
            max_turns: record.balance.max_turns,
            spent: record.balance.spent,
            max_credits: record.balance.max_credits,
        }
    }
}

impl Owner {
    pub(crate) fn of(record: &RunRecord) -> Self {
        let names = [record.team.as_ref(), record.scope.as_ref(), record.labels.get("workflow")];
        let [team, scope, workflow] = names.map(|name| name.cloned().unwrap_or_default());
        Self { team, scope, workflow }
    }
}

impl Runs {
    pub(crate) fn newest_first(&self) -> impl ExactSizeIterator<Item = &Run> {
        self.runs.iter().rev()
    }

    /// Says whether there may be more. This must come before the first [`Self::read_older`], so that no change is missed.
    pub(super) async fn read_changes(&mut self, ledger: &Ledger) -> Result<bool, Error> {
        let changes = ledger.changed_runs(self.cursor, BATCH).await?;
        changes.runs.iter().for_each(|record| self.insert(record));
        self.cursor = Some(changes.cursor);
        Ok(changes.runs.len() == BATCH)
    }

    /// Says whether there are more.
    pub(super) async fn read_older(&mut self, ledger: &Ledger) -> Result<bool, Error> {
        if !self.is_whole {
            let page = ledger.list_runs(&RunFilter::default(), Page { before: self.before, limit: BATCH }).await?;
            page.runs.iter().for_each(|record| self.insert(record));
            (self.before, self.is_whole) = (page.next, page.next.is_none());
        }
        Ok(!self.is_whole)
    }

    pub(super) fn drop_ended_before(&mut self, time: Timestamp) {
        self.runs.retain(|run| run.expires_at >= time);
    }

    fn insert(&mut self, record: &RunRecord) {
        let owner = *self.places.entry(Owner::of(record)).or_insert_with_key(|owner| {
            self.owners.push(owner.clone());
            self.owners.len() as u32 - 1
        });
        let run = Run { owner, ..Run::of(record) };
        match self.runs.binary_search_by_key(&run.number, |known| known.number) {
            Ok(place) => self.runs[place] = run,
            Err(place) => self.runs.insert(place, run),
        }
    }
}
