//! The queries of the tables `history` and `details`.

use rusqlite::{Connection, OptionalExtension, Result, Row, params};
use tollgate_policy::money::Nanos;

use super::models;
use super::tables::{count, int};
use crate::history::{MAX_ROWS_PER_DAY, OTHERS, StoredDay};
use crate::period::Period;
use crate::{Details, HistoryKey, Usage};

const ADD: &str = "
    UPDATE history SET turns = turns + ?7, input_tokens = input_tokens + ?8, cache_read_tokens = cache_read_tokens + ?9,
        cache_write_tokens = cache_write_tokens + ?10, output_tokens = output_tokens + ?11, spent = spent + ?12,
        estimated = estimated + ?13
    WHERE (day, team, scope, workflow, provider, model) = (?1, ?2, ?3, ?4, ?5, ?6)";
const INSERT: &str = "INSERT INTO history VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8, ?9, ?10, ?11, ?12, ?13)";

pub(super) fn add(db: &Connection, day: Period, mut key: HistoryKey, usage: Usage) -> Result<()> {
    if write(db, ADD, day, &key, usage)? {
        return Ok(());
    }
    let rows: i64 =
        db.prepare_cached("SELECT count(*) FROM history WHERE day = ?1")?.query_row([day.0], |row| row.get(0))?;
    if rows >= MAX_ROWS_PER_DAY as i64 {
        [key.workflow, key.provider, key.model] = [OTHERS; 3].map(String::from);
    }
    if !write(db, ADD, day, &key, usage)? {
        insert(db, day, &key, usage)?;
    }
    Ok(())
}

pub(crate) fn insert(db: &Connection, day: Period, key: &HistoryKey, usage: Usage) -> Result<()> {
    write(db, INSERT, day, key, usage).map(drop)
}

/// Says whether a row was changed.
fn write(db: &Connection, sql: &str, day: Period, key: &HistoryKey, usage: Usage) -> Result<bool> {
    let [turns, input, cache_read, cache_write, output, spent, estimated] = usage.to_numbers().map(int);
    let HistoryKey { team, scope, workflow, provider, model } = key;
    let values = params![
        day.0,
        team,
        scope,
        workflow,
        provider,
        model,
        turns,
        input,
        cache_read,
        cache_write,
        output,
        spent,
        estimated
    ];
    Ok(db.prepare_cached(sql)?.execute(values)? > 0)
}

pub(crate) fn row(row: &Row<'_>) -> Result<(HistoryKey, Usage)> {
    let key = HistoryKey {
        team: row.get("team")?,
        scope: row.get("scope")?,
        workflow: row.get("workflow")?,
        provider: row.get("provider")?,
        model: row.get("model")?,
    };
    let usage = Usage {
        turns: count(row, "turns")?,
        input_tokens: count(row, "input_tokens")?,
        cache_read_tokens: count(row, "cache_read_tokens")?,
        cache_write_tokens: count(row, "cache_write_tokens")?,
        output_tokens: count(row, "output_tokens")?,
        spent: Nanos(count(row, "spent")?),
        estimated: Nanos(count(row, "estimated")?),
    };
    Ok((key, usage))
}

pub(super) fn day(db: &Connection, day: Period) -> Result<StoredDay> {
    let total = |row: &Row<'_>| Ok((row.get("scope")?, Nanos(count(row, "spent")?)));
    Ok(StoredDay {
        rows: db
            .prepare_cached("SELECT * FROM history WHERE day = ?1")?
            .query_map([day.0], row)?
            .collect::<Result<_>>()?,
        totals: db
            .prepare_cached("SELECT * FROM periods WHERE period = ?1")?
            .query_map([day.0], total)?
            .collect::<Result<_>>()?,
    })
}

pub(super) fn prune(db: &Connection, before: Period) -> Result<()> {
    db.execute("DELETE FROM history WHERE day < ?1", [before.0]).map(drop)
}

/// The caller makes it one transaction.
pub(crate) fn add_details(db: &Connection, id: &str, details: &Details) -> Result<()> {
    let sql = "SELECT number, (SELECT count(*) FROM details WHERE run = number) FROM runs WHERE id = ?1";
    let found = db.prepare_cached(sql)?.query_row([id], |row| <(i64, i64)>::try_from(row)).optional()?;
    let Some((run, mut names)) = found else { return Ok(()) };
    let counts = details.counts.iter().map(|(name, count)| (name, Some(int(*count)), None));
    for (name, count, text) in counts.chain(details.texts.iter().map(|(name, text)| (name, None, Some(text)))) {
        let (values, update) = (
            params![run, name, count, text],
            "UPDATE details SET count = count + ?3, text = ?4 WHERE run = ?1 AND name = ?2",
        );
        if db.prepare_cached(update)?.execute(values)? == 0
            && (names < Details::MAX_NAMES as i64 || !name.contains('/'))
        {
            db.prepare_cached("INSERT INTO details VALUES (?1, ?2, ?3, ?4)")?.execute(values)?;
            names += 1;
        }
    }
    Ok(())
}

pub(crate) fn details(db: &Connection, id: &str) -> Result<Details> {
    let mut query =
        db.prepare_cached("SELECT name, count, text FROM details JOIN runs ON number = run WHERE id = ?1")?;
    let (mut rows, mut details) = (query.query([id])?, Details::default());
    while let Some(row) = rows.next()? {
        match row.get("text")? {
            Some(text) => drop(details.texts.insert(row.get("name")?, text)),
            None => drop(details.counts.insert(row.get("name")?, count(row, "count")?)),
        }
    }
    models::add_to(&mut details, db, id)?;
    Ok(details)
}
