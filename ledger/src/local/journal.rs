//! A group commit appends one row, however many runs it speaks for. About once a second the rows are posted to the
//! tables, and only what is still held is carried forward.

use std::collections::BTreeMap;

use rusqlite::{Connection, OptionalExtension, Result, params};
use tollgate_policy::money::Nanos;

use super::history::{self, RunUsage};
use super::pace::Amount;
use super::tables::int;
use crate::period::Period;
use crate::scopes::{share_id, team_scope};
use crate::{OVERALL, Usage};

/// Stored as six little-endian 64-bit numbers.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Entry {
    pub(super) run: u64,
    pub(super) day: Period,
    /// Since the last entry for this run and day.
    pub(super) charged: Amount,
    /// In all. It replaces what earlier entries say.
    pub(super) held: Amount,
}

impl Entry {
    fn encode(&self) -> impl Iterator<Item = u8> {
        let Self { run, day, charged, held } = *self;
        [run, day.0.into(), charged.turns, charged.credits.0, held.turns, held.credits.0]
            .into_iter()
            .flat_map(u64::to_le_bytes)
    }

    fn decode(args: &[[u8; 8]; 6]) -> Self {
        let [run, day, turns, credits, held_turns, held_credits] = args.map(u64::from_le_bytes);
        Self {
            run,
            day: Period(day as u32),
            charged: Amount { turns, credits: Nanos(credits) },
            held: Amount { turns: held_turns, credits: Nanos(held_credits) },
        }
    }
}

pub(super) fn append(db: &Connection, entries: &[Entry]) -> Result<()> {
    if !entries.is_empty() {
        let bytes: Vec<u8> = entries.iter().flat_map(Entry::encode).collect();
        db.prepare_cached("INSERT INTO journal VALUES (?1)")?.execute([bytes])?;
    }
    Ok(())
}

/// What becomes of the holds that are on record.
#[derive(Clone, Copy)]
pub(super) enum OpenHolds<'a> {
    /// They stay open. The list says which models the journal's charges were for.
    Carry(&'a [RunUsage]),
    /// The process that made them is gone.
    Charge,
}

pub(super) fn post(db: &Connection, holds: OpenHolds<'_>) -> Result<()> {
    let transaction = db.unchecked_transaction()?;
    let mut carried = Vec::new();
    let mut periods = BTreeMap::<(Period, String), Nanos>::new();
    let mut spend = BTreeMap::<(Period, String, String), Amount>::new();
    for mut entry in sum_up(db)? {
        if let OpenHolds::Charge = holds {
            entry.charged = entry.charged + entry.held;
            // Which models these calls were for was known only to that process.
            let usage = Usage {
                turns: entry.charged.turns,
                spent: entry.charged.credits,
                estimated: entry.held.credits,
                ..Usage::default()
            };
            if usage != Usage::default() {
                history::post(
                    db,
                    &RunUsage { run: entry.run, day: entry.day, provider: String::new(), model: String::new(), usage },
                )?;
            }
        } else if entry.held != Amount::ZERO {
            carried.push(Entry { charged: Amount::ZERO, ..entry });
        }
        let Some(Owners { scope, workflow, team, login }) = charge_run(db, &entry)? else { continue };
        let share = scope.as_ref().zip(login).map(|(scope, login)| share_id(scope, &login));
        for scope in [scope.clone(), share, team.as_deref().map(team_scope), Some(OVERALL.into())].into_iter().flatten()
        {
            for period in entry.day.and_month() {
                *periods.entry((period, scope.to_owned())).or_default() += entry.charged.credits;
            }
        }
        let row = spend.entry((entry.day.month(), scope.unwrap_or_default(), workflow)).or_default();
        *row = *row + entry.charged;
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
    if let OpenHolds::Carry(usage) = holds {
        usage.iter().try_for_each(|used| history::post(db, used))?;
    }
    db.execute("DELETE FROM journal", [])?;
    append(db, &carried)?;
    transaction.commit()
}

/// One entry for each run and day.
fn sum_up(db: &Connection) -> Result<impl Iterator<Item = Entry>> {
    let mut sums = BTreeMap::<(u64, Period), Entry>::new();
    let mut statement = db.prepare_cached("SELECT entries FROM journal ORDER BY rowid")?;
    let mut rows = statement.query([])?;
    while let Some(row) = rows.next()? {
        let bytes: Vec<u8> = row.get(0)?;
        for entry in bytes.as_chunks().0.as_chunks().0.iter().map(Entry::decode) {
            let sum = sums.entry((entry.run, entry.day)).or_default();
            *sum = Entry { charged: sum.charged + entry.charged, ..entry };
        }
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

/// `None` if there was nothing to charge.
fn charge_run(db: &Connection, entry: &Entry) -> Result<Option<Owners>> {
    if entry.charged == Amount::ZERO {
        return Ok(None);
    }
    db.prepare_cached("UPDATE runs SET turns = turns + ?2, spent = spent + ?3 WHERE number = ?1")?
        .execute([entry.run, entry.charged.turns, entry.charged.credits.0].map(int))?;
    db.prepare_cached("SELECT scope, workflow, team, login FROM runs WHERE number = ?1")?
        .query_row([int(entry.run)], |row| {
            row.try_into().map(|(scope, workflow, team, login)| Owners { scope, workflow, team, login })
        })
        .optional()
}
