//! Posts what runs have been charged to the tables. What they still hold is carried forward in the table `journal`.

use std::collections::BTreeMap;
use std::ops::{Add, Sub};
use std::path::Path;

use rusqlite::{Connection, OptionalExtension, Result, params};
use tollgate_policy::money::Nanos;
use tollgate_policy::reservation::Hold;

use super::models::{self, RunUsage};
use super::tables::int;
use super::{call_log, history};
use crate::period::Period;
use crate::scopes::{share_id, team_scope};
use crate::{Error, HistoryKey, OVERALL, Usage};

const ENTRY_BYTES: usize = 48;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) struct Amount {
    pub(super) turns: u64,
    pub(super) credits: Nanos,
}

impl Amount {
    pub(super) const ZERO: Self = Self { turns: 0, credits: Nanos::ZERO };
}

impl From<Hold> for Amount {
    fn from(hold: Hold) -> Self {
        Self { turns: hold.turn.into(), credits: hold.credits }
    }
}

impl Add for Amount {
    type Output = Self;
    fn add(self, other: Self) -> Self {
        Self { turns: self.turns.saturating_add(other.turns), credits: self.credits + other.credits }
    }
}

impl Sub for Amount {
    type Output = Self;
    fn sub(self, other: Self) -> Self {
        Self { turns: self.turns.saturating_sub(other.turns), credits: self.credits - other.credits }
    }
}

/// Stored as six little-endian 64-bit numbers.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Entry {
    pub(super) run: u64,
    pub(super) day: Period,
    /// Since this run and day were last posted.
    pub(super) charged: Amount,
    /// In all. It replaces what earlier entries say.
    pub(super) held: Amount,
}

impl Entry {
    pub(super) fn encode(&self) -> [u8; ENTRY_BYTES] {
        let Self { run, day, charged, held } = *self;
        let numbers = [run, day.0.into(), charged.turns, charged.credits.0, held.turns, held.credits.0];
        let mut bytes = [0; ENTRY_BYTES];
        bytes.copy_from_slice(numbers.map(u64::to_le_bytes).as_flattened());
        bytes
    }

    pub(super) fn decode(bytes: &[u8; ENTRY_BYTES]) -> Self {
        let [run, day, turns, credits, held_turns, held_credits] =
            std::array::from_fn(|index| u64::from_le_bytes(bytes.as_chunks().0[index]));
        Self {
            run,
            day: Period(day as u32),
            charged: Amount { turns, credits: Nanos(credits) },
            held: Amount { turns: held_turns, credits: Nanos(held_credits) },
        }
    }
}

/// All that changed in the generations of the call log that are posted together.
#[derive(Default)]
pub(super) struct Batch {
    pub(super) entries: Vec<Entry>,
    /// Which models the entries' charges were for.
    pub(super) usage: Vec<RunUsage>,
}

/// What the call log beside `file` has and the database lacks.
pub(super) fn unposted(db: &Connection, file: &Path) -> Result<Batch, Error> {
    let first: i64 = db.query_row("SELECT generation FROM call_log", [], |row| row.get(0))?;
    Ok(call_log::read(file, first.unsigned_abs())?)
}

/// Posts what a server has left behind, with its open holds as spent. Returns the next generation, which is random so
/// that no log from before can pass for it.
pub(super) fn recover(db: &Connection, unposted: &Batch) -> Result<u64> {
    let next = getrandom::u64().expect("the system has a random source") >> 2;
    post(db, unposted, OpenHolds::Charge, next).map(|()| next)
}

/// What becomes of the holds that are on record.
#[derive(Clone, Copy)]
pub(super) enum OpenHolds {
    /// They stay open.
    Carry,
    /// The process that made them is gone.
    Charge,
}

/// `batch` is all that the call log has before the generation `next`.
pub(super) fn post(db: &Connection, batch: &Batch, holds: OpenHolds, next: u64) -> Result<()> {
    let transaction = db.unchecked_transaction()?;
    let mut carried = Vec::new();
    let mut periods = BTreeMap::<(Period, String), Nanos>::new();
    let mut spend = BTreeMap::<(Period, String, String), Amount>::new();
    let mut rows = BTreeMap::<(Period, HistoryKey), Usage>::new();
    let mut by_run = BTreeMap::<(u64, Period), Vec<&RunUsage>>::new();
    batch.usage.iter().for_each(|used| by_run.entry((used.run, used.day)).or_default().push(used));
    for Entry { run, day, mut charged, held } in sum_up(db, &batch.entries)? {
        let known = by_run.remove(&(run, day)).unwrap_or_default();
        let mut used = Vec::from_iter(known.iter().map(|used| (&*used.provider, &*used.model, used.usage)));
        if let OpenHolds::Charge = holds {
            charged = charged + held;
            // A hold names no model, and neither does a charge in the journal of format 1.
            let Amount { turns, credits } = (known.iter())
                .fold(charged, |rest, used| rest - Amount { turns: used.usage.turns, credits: used.usage.spent });
            let usage = Usage { turns, spent: credits, estimated: held.credits, ..Usage::default() };
            used.extend((usage != Usage::default()).then_some(("", "", usage)));
        } else if held != Amount::ZERO {
            carried.extend(Entry { run, day, charged: Amount::ZERO, held }.encode());
        }
        if used.is_empty() {
            continue;
        }
        let Some(Owners { scope, workflow, team, login }) = charge_run(db, run, charged)? else { continue };
        known.iter().try_for_each(|used| models::add(db, used))?;
        let share = scope.as_ref().zip(login).map(|(scope, login)| share_id(scope, &login));
        for scope in [scope.clone(), share, team.as_deref().map(team_scope), Some(OVERALL.into())].into_iter().flatten()
        {
            for period in day.and_month() {
                *periods.entry((period, scope.to_owned())).or_default() += charged.credits;
            }
        }
        let (scope, team) = (scope.unwrap_or_default(), team.unwrap_or_default());
        for (provider, model, usage) in used {
            let [team, scope, workflow, provider, model] =
                [&*team, &scope, &workflow, provider, model].map(String::from);
            *rows.entry((day, HistoryKey { team, scope, workflow, provider, model })).or_default() += usage;
        }
        let row = spend.entry((day.month(), scope, workflow)).or_default();
        *row = *row + charged;
    }
    for ((period, scope), spent) in periods {
        db.prepare_cached(
            "INSERT INTO periods (period, scope, spent) VALUES (?1, ?2, ?3) ON CONFLICT DO UPDATE SET spent = spent + ?3",
        )?
        .execute(params![period.0, scope, int(spent.0)])?;
    }
    for ((month, scope, workflow), amount) in spend {
        db.prepare_cached(
            "INSERT INTO spend VALUES (?1, ?2, ?3, ?4, ?5) ON CONFLICT DO UPDATE SET turns = turns + ?4, spent = spent + ?5",
        )?
        .execute(params![month.0, scope, workflow, int(amount.turns), int(amount.credits.0)])?;
    }
    rows.into_iter().try_for_each(|((day, key), usage)| history::add(db, day, key, usage))?;
    db.execute("DELETE FROM journal", [])?;
    db.prepare_cached("INSERT INTO journal VALUES (?1)")?.execute([carried])?;
    db.prepare_cached("UPDATE call_log SET generation = ?1")?.execute([int(next)])?;
    transaction.commit()
}

/// One entry for each run and day, of those that are stored and the `later` ones.
fn sum_up(db: &Connection, later: &[Entry]) -> Result<impl Iterator<Item = Entry> + use<>> {
    let rows: Vec<Vec<u8>> = db
        .prepare_cached("SELECT entries FROM journal ORDER BY rowid")?
        .query_map([], |row| row.get(0))?
        .collect::<Result<_>>()?;
    let mut sums = BTreeMap::<(u64, Period), Entry>::new();
    for entry in rows.iter().flat_map(|row| row.as_chunks().0).map(Entry::decode).chain(later.iter().copied()) {
        let sum = sums.entry((entry.run, entry.day)).or_default();
        *sum = Entry { charged: sum.charged + entry.charged, ..entry };
    }
    Ok(sums.into_values())
}

/// Whose totals a run's charges go to.
struct Owners {
    scope: Option<String>,
    workflow: String,
    team: Option<String>,
    login: Option<String>,
}

/// `None` if there is no such run.
fn charge_run(db: &Connection, run: u64, charged: Amount) -> Result<Option<Owners>> {
    db.prepare_cached("UPDATE runs SET turns = turns + ?2, spent = spent + ?3 WHERE number = ?1")?
        .execute([run, charged.turns, charged.credits.0].map(int))?;
    db.prepare_cached("SELECT scope, workflow, team, login FROM runs WHERE number = ?1")?
        .query_row([int(run)], |row| {
            row.try_into().map(|(scope, workflow, team, login)| Owners { scope, workflow, team, login })
        })
        .optional()
}
