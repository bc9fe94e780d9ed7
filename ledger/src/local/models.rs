//! Each run's spend by model. It is posted with the charges, so that a crash loses none of it, and is read as part of
//! the run's details.

use rusqlite::{Connection, Result, params};

use super::tables::{count, int};
use crate::history::OTHERS;
use crate::period::Period;
use crate::{Details, Usage};

/// The server's names for the cells of this table are `models/COLUMN/MODEL`.
const TABLE: &str = "models/";
/// Each column here, with the server's name for it.
const CELLS: [(&str, &str); 9] = [
    ("calls", "calls"),
    ("estimated_calls", "estimated_calls"),
    ("input_tokens", "input_tokens"),
    ("cache_read_tokens", "cache_read_tokens"),
    ("cache_write_tokens", "cache_write_tokens"),
    ("output_tokens", "output_tokens"),
    ("spent", "nano_dollars"),
    ("spent", "$ai_credits"),
    ("estimated", "$estimated_ai_credits"),
];
/// Agents choose the names, so a run's further models share the row [`OTHERS`].
const MAX_MODELS: i64 = 500;

const ADD: &str = "
    UPDATE models SET calls = calls + ?3, estimated_calls = estimated_calls + ?4, input_tokens = input_tokens + ?5,
        cache_read_tokens = cache_read_tokens + ?6, cache_write_tokens = cache_write_tokens + ?7,
        output_tokens = output_tokens + ?8, spent = spent + ?9, estimated = estimated + ?10
    WHERE run = ?1 AND model = ?2";
const INSERT: &str = "INSERT INTO models VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8, ?9, ?10)";

/// What one run has used of one model on one day, since it was last posted.
#[derive(Default)]
pub(super) struct RunUsage {
    pub(super) run: u64,
    pub(super) day: Period,
    pub(super) provider: String,
    pub(super) model: String,
    /// Not every call is a turn.
    pub(super) calls: u64,
    pub(super) estimated_calls: u64,
    pub(super) usage: Usage,
}

pub(super) fn add(db: &Connection, used: &RunUsage) -> Result<()> {
    let [run, calls, guesses] = [used.run, used.calls, used.estimated_calls].map(int);
    let [_, input, cache_read, cache_write, output, spent, estimated] = used.usage.to_numbers().map(int);
    let write = |sql, model: &str| -> Result<bool> {
        let values = params![run, model, calls, guesses, input, cache_read, cache_write, output, spent, estimated];
        Ok(db.prepare_cached(sql)?.execute(values)? > 0)
    };
    if write(ADD, &used.model)? {
        return Ok(());
    }
    let rows: i64 =
        db.prepare_cached("SELECT count(*) FROM models WHERE run = ?1")?.query_row([run], |row| row.get(0))?;
    let model = if rows < MAX_MODELS { &used.model } else { OTHERS };
    if !write(ADD, model)? {
        write(INSERT, model)?;
    }
    Ok(())
}

/// The server counts the same calls a few seconds later, for a store that does not.
pub(super) fn remove_from(details: &mut Details) {
    details.counts.retain(|name, _| !name.starts_with(TABLE));
}

/// `details` already has such cells if the ledger came from Valkey.
pub(super) fn add_to(details: &mut Details, db: &Connection, id: &str) -> Result<()> {
    let mut query = db.prepare_cached("SELECT models.* FROM models JOIN runs ON number = run WHERE id = ?1")?;
    let mut rows = query.query([id])?;
    while let Some(row) = rows.next()? {
        let model: String = row.get("model")?;
        for (column, name) in CELLS {
            let cell = details.counts.entry(format!("{TABLE}{name}/{model}")).or_default();
            *cell = cell.saturating_add(count(row, column)?);
        }
    }
    Ok(())
}
