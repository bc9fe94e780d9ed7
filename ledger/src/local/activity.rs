//! The queries of tallies, and of what has changed.

use jiff::Timestamp;
use rusqlite::{Connection, OptionalExtension, Result, Row, params};
use serde_json::json;
use tollgate_policy::money::Nanos;

use super::tables::{count, int, record, time};
use crate::period::Period;
use crate::{Activity, OVERALL, RunChanges, RunRecord, Tally};

pub(super) fn add(db: &Connection, activity: &Activity, now: Timestamp) -> Result<()> {
    let transaction = db.unchecked_transaction()?;
    for (id, stop) in &activity.runs {
        db.prepare_cached("UPDATE runs SET active_at = ?2, stop = coalesce(?3, stop) WHERE id = ?1")?
            .execute(params![id, now.as_millisecond(), stop.map(|stop| json!(stop).to_string())])?;
    }
    for ((topic, names), count) in &activity.tallies {
        add_tally(db, Period::day_of(now), topic, &json!(names).to_string(), Tally { count: *count, last: now })?;
    }
    transaction.commit()
}

pub(crate) fn add_tally(db: &Connection, day: Period, topic: &str, names: &str, tally: Tally) -> Result<()> {
    let sql = "INSERT INTO tallies VALUES (?1, ?2, ?3, ?4, ?5) ON CONFLICT DO UPDATE SET count = count + ?4, last = ?5";
    let values = params![day.0, topic, names, int(tally.count), tally.last.as_millisecond()];
    db.prepare_cached(sql)?.execute(values).map(drop)
}

pub(crate) fn tally(row: &Row<'_>) -> Result<(String, Tally)> {
    Ok((row.get("names")?, Tally { count: count(row, "count")?, last: time(row, "last")? }))
}

pub(super) fn tallies(db: &Connection, topic: &str, day: Period) -> Result<Vec<(String, Tally)>> {
    db.prepare_cached("SELECT names, count, last FROM tallies WHERE day = ?1 AND topic = ?2")?
        .query_map(params![day.0, topic], tally)?
        .collect()
}

pub(super) fn prune(db: &Connection, before: Period) -> Result<()> {
    db.execute("DELETE FROM tallies WHERE day < ?1", [before.0]).map(drop)
}

pub(super) fn changed_runs(db: &Connection, after: u64, most: usize) -> Result<RunChanges> {
    let (runs, changes): (Vec<RunRecord>, Vec<u64>) = db
        .prepare_cached("SELECT * FROM runs WHERE changed > 0 AND changed > ?1 ORDER BY changed LIMIT ?2")?
        .query_map([after, most as u64].map(int), |row| Ok((record(row)?, count(row, "changed")?)))?
        .collect::<Result<_>>()?;
    let latest = db.prepare_cached("SELECT latest FROM changes")?.query_row([], |row| count(row, "latest"))?;
    Ok(RunChanges { runs, cursor: changes.last().copied().unwrap_or(latest) })
}

pub(super) fn day_totals(db: &Connection, days: &[Period]) -> Result<Vec<Nanos>> {
    let mut query = db.prepare_cached("SELECT spent FROM periods WHERE period = ?1 AND scope = ?2")?;
    let total = |day: &Period| query.query_row(params![day.0, OVERALL], |row| count(row, "spent")).optional();
    days.iter().map(total).map(|spent| Ok(Nanos(spent?.unwrap_or_default()))).collect()
}

/// So that the runs can be reconciled like those of any other query.
impl<'a> IntoIterator for &'a mut RunChanges {
    type Item = &'a mut RunRecord;
    type IntoIter = std::slice::IterMut<'a, RunRecord>;

    fn into_iter(self) -> Self::IntoIter {
        self.runs.iter_mut()
    }
}
