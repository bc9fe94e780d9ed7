//! The database's tables: opening them, and every query but the journal's.

use std::path::Path;
use std::time::Duration;

use jiff::Timestamp;
use rusqlite::types::Type;
use rusqlite::{Connection, ErrorCode, OptionalExtension, Params, Result, Row, named_params, params};
use tollgate_policy::money::Nanos;
use tollgate_policy::reservation::Balance;

use super::balances::Balances;
use crate::period::{Period, Totals};
use crate::records::{scopes_of, workflow};
use crate::{Error, FORMAT_VERSION, NewRun, Page, PeriodCaps, RunRecord, SpendRow, TokenHash};

/// Marks the file as ours: "Toll".
const APPLICATION_ID: u32 = 0x546f_6c6c;
/// A server that is being replaced may need a moment to let go.
const WAIT_FOR_LOCK: Duration = Duration::from_secs(1);

/// SQLite's integers are signed.
pub(super) fn int(number: u64) -> i64 {
    i64::try_from(number).unwrap_or(i64::MAX)
}

fn cap(cap: Option<Nanos>) -> Option<i64> {
    cap.map(|cap| int(cap.0))
}

fn number(row: &Row<'_>, column: &str) -> Result<Option<u64>> {
    Ok(row.get::<_, Option<i64>>(column)?.map(i64::unsigned_abs))
}

fn count(row: &Row<'_>, column: &str) -> Result<u64> {
    Ok(number(row, column)?.unwrap_or_default())
}

fn caps(row: &Row<'_>, daily: &str, monthly: &str) -> Result<PeriodCaps> {
    Ok(PeriodCaps { daily: number(row, daily)?.map(Nanos), monthly: number(row, monthly)?.map(Nanos) })
}

fn time(row: &Row<'_>, column: &str) -> Result<Timestamp> {
    Ok(Timestamp::from_millisecond(row.get(column)?).unwrap_or_default())
}

pub(super) fn open(path: Option<&Path>) -> Result<Connection, Error> {
    let name = path.unwrap_or(Path::new("memory")).display();
    let explain = |error: rusqlite::Error| {
        Error::Unusable(match error.sqlite_error_code() {
            Some(ErrorCode::DatabaseBusy) => format!(
                "the ledger {name} is in use by another process. One SQLite file serves one server; replicas need \
                 `ledger = \"redis://…\"`."
            ),
            _ => {
                format!("cannot open the ledger {name}: {error}. It must be Tollgate's own file, in a writable folder.")
            }
        })
    };
    let db = path.map_or_else(Connection::open_in_memory, Connection::open).map_err(explain)?;
    db.busy_timeout(WAIT_FOR_LOCK).map_err(explain)?;
    db.set_prepared_statement_cache_capacity(32);
    // The lock is kept until the connection closes, or the process dies.
    db.execute_batch("PRAGMA locking_mode = EXCLUSIVE; BEGIN EXCLUSIVE; COMMIT").map_err(explain)?;
    let identity = "SELECT *, (SELECT count(*) FROM sqlite_schema) FROM pragma_application_id, pragma_user_version";
    let is_new = match db.query_row(identity, [], |row| <(i64, i64, i64)>::try_from(row)).map_err(explain)? {
        (0, 0, 0) => true,
        (id, ..) if id != i64::from(APPLICATION_ID) => {
            return Err(Error::Unusable(format!(
                "{name} is another program's database. Give the ledger its own file."
            )));
        }
        (_, version, _) if version > FORMAT_VERSION.into() => return Err(Error::newer_format(version)),
        _ => false,
    };
    // A commit is in the kernel's hands at once, and on the disk by the next checkpoint.
    db.execute_batch("PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL; PRAGMA foreign_keys = ON")
        .map_err(explain)?;
    // A large statement would need a temporary file, for which a container may have no folder.
    db.execute_batch("PRAGMA temp_store = MEMORY").map_err(explain)?;
    if is_new {
        let marks = format!("PRAGMA application_id = {APPLICATION_ID}; PRAGMA user_version = {FORMAT_VERSION}");
        db.execute_batch(&format!("BEGIN; {} {marks}; COMMIT", include_str!("schema.sql"))).map_err(explain)?;
    }
    Ok(db)
}

/// Reads which scopes are frozen, and their totals from `since` on.
pub(super) fn load_scopes(db: &Connection, balances: &mut Balances, since: Period) -> Result<()> {
    for id in db.prepare("SELECT id FROM scopes WHERE frozen")?.query_map([], |row| row.get::<_, String>(0))? {
        balances.scope(&id?).frozen = true;
    }
    let mut periods = db.prepare("SELECT * FROM periods WHERE period >= ?1 OR period = ?2")?;
    let mut rows = periods.query([since.0, since.month().0])?;
    while let Some(row) = rows.next()? {
        let (spent, topped_up) = (Nanos(count(row, "spent")?), Nanos(count(row, "topped_up")?));
        let totals = Totals { spent, topped_up, reserved: Nanos::ZERO };
        balances.scope(&row.get::<_, String>("scope")?).periods.insert(Period(row.get("period")?), totals);
    }
    Ok(())
}

fn record(row: &Row<'_>) -> Result<RunRecord> {
    let topped_up = Nanos(count(row, "topped_up")?);
    Ok(RunRecord {
        id: row.get("id")?,
        number: count(row, "number")?,
        scope: row.get("scope")?,
        labels: serde_json::from_str(&row.get::<_, String>("labels")?)
            .map_err(|error| rusqlite::Error::FromSqlConversionFailure(0, Type::Text, error.into()))?,
        login: row.get("login")?,
        scope_caps: caps(row, "scope_daily", "scope_monthly")?,
        overall_caps: caps(row, "overall_daily", "overall_monthly")?,
        started_at: time(row, "started_at")?,
        expires_at: time(row, "expires_at")?,
        revoked: row.get("revoked")?,
        generation: count(row, "generation")?,
        frozen: false,
        balance: Balance {
            max_turns: number(row, "max_turns")?,
            max_credits: number(row, "max_credits")?.map(|cap| Nanos(cap) + topped_up),
            turns: count(row, "turns")?,
            spent: Nanos(count(row, "spent")?),
            ..Balance::default()
        },
    })
}

fn one_run(db: &Connection, sql: &str, params: impl Params) -> Result<Option<RunRecord>> {
    db.prepare_cached(sql)?.query_row(params, record).optional()
}

pub(super) fn start_run(db: &Connection, id: &str, run: &NewRun, now: Timestamp) -> Result<RunRecord> {
    let transaction = db.unchecked_transaction()?;
    let sql = "
        INSERT INTO runs (id, key, scope, workflow, labels, login, started_at, expires_at, max_turns, max_credits,
            scope_daily, scope_monthly, overall_daily, overall_monthly)
        VALUES (:id, :key, :scope, :workflow, :labels, :login, :now, :expires_at, :turns, :credits,
            :scope_daily, :scope_monthly, :overall_daily, :overall_monthly)
        ON CONFLICT (key) DO UPDATE SET login = :login, revoked = 0, live = 1, expires_at = max(expires_at, :expires_at),
            max_turns = iif(:replace, :turns, coalesce(min(max_turns, :turns), max_turns, :turns)),
            max_credits = iif(:replace, :credits, coalesce(min(max_credits, :credits), max_credits, :credits)),
            scope_daily = :scope_daily, scope_monthly = :scope_monthly,
            overall_daily = :overall_daily, overall_monthly = :overall_monthly
        RETURNING *";
    let values = named_params! {
        ":id": id, ":key": run.key, ":scope": run.scope, ":workflow": workflow(&run.labels), ":login": run.login,
        ":labels": serde_json::json!(run.labels).to_string(),
        ":now": now.as_millisecond(), ":expires_at": run.expires_at.as_millisecond(),
        ":replace": run.replace_limits, ":turns": run.max_turns.map(int), ":credits": cap(run.max_credits),
        ":scope_daily": cap(run.scope_caps.daily), ":scope_monthly": cap(run.scope_caps.monthly),
        ":overall_daily": cap(run.overall_caps.daily), ":overall_monthly": cap(run.overall_caps.monthly),
    };
    let started = db.prepare_cached(sql)?.query_row(values, record)?;
    db.prepare_cached("DELETE FROM tokens WHERE run = ?1 AND expires_at <= ?2")?
        .execute([int(started.number), now.as_millisecond()])?;
    db.prepare_cached("INSERT OR REPLACE INTO tokens VALUES (?1, ?2, ?3)")?.execute(params![
        run.token_hash,
        int(started.number),
        run.expires_at.as_millisecond()
    ])?;
    describe_scopes(db, scopes_of(run.scope.as_deref(), &run.labels, [run.scope_caps, run.overall_caps]))?;
    transaction.commit()?;
    Ok(started)
}

fn describe_scopes<'a>(db: &Connection, scopes: impl Iterator<Item = (&'a str, &'a str, PeriodCaps)>) -> Result<()> {
    let sql =
        "INSERT INTO scopes VALUES (?1, ?2, 0, ?3, ?4) ON CONFLICT DO UPDATE SET name = ?2, daily = ?3, monthly = ?4";
    for (id, name, caps) in scopes {
        db.prepare_cached(sql)?.execute(params![id, name, cap(caps.daily), cap(caps.monthly)])?;
    }
    Ok(())
}

pub(super) fn store_caps(db: &Connection, record: &RunRecord) -> Result<Option<RunRecord>> {
    let (own, all) = (record.scope_caps, record.overall_caps);
    describe_scopes(db, scopes_of(record.scope.as_deref(), &record.labels, [own, all]))?;
    db.prepare_cached(
        "UPDATE runs SET scope_daily = ?2, scope_monthly = ?3, overall_daily = ?4, overall_monthly = ?5 WHERE id = ?1",
    )?
    .execute(params![record.id, cap(own.daily), cap(own.monthly), cap(all.daily), cap(all.monthly)])?;
    run(db, &record.id)
}

pub(super) fn find_token(db: &Connection, hash: TokenHash) -> Result<Option<RunRecord>> {
    db.prepare_cached("SELECT runs.*, tokens.expires_at AS ends FROM tokens JOIN runs ON number = run WHERE hash = ?1")?
        .query_row([hash], |row| Ok(RunRecord { expires_at: time(row, "ends")?, ..record(row)? }))
        .optional()
}

pub(super) fn run(db: &Connection, id: &str) -> Result<Option<RunRecord>> {
    one_run(db, "SELECT * FROM runs WHERE id = ?1", [id])
}

pub(super) fn generation(db: &Connection, id: &str) -> Result<Option<u64>> {
    db.prepare_cached("SELECT generation FROM runs WHERE id = ?1")?
        .query_row([id], |row| count(row, "generation"))
        .optional()
}

pub(super) fn list_runs(
    db: &Connection,
    scope: Option<&str>,
    live_at: Option<Timestamp>,
    page: Page,
) -> Result<Vec<RunRecord>> {
    let source = match (live_at, scope) {
        (Some(_), Some(_)) => "INDEXED BY live_runs_by_scope WHERE live AND expires_at > ?1 AND scope = ?2 AND",
        (Some(_), None) => "INDEXED BY live_runs WHERE live AND expires_at > ?1 AND",
        (None, Some(_)) => "WHERE scope = ?2 AND",
        (None, None) => "WHERE",
    };
    let (live_at, before) = (live_at.map(Timestamp::as_millisecond), int(page.before.unwrap_or(u64::MAX)));
    db.prepare_cached(&format!("SELECT * FROM runs {source} number < ?3 ORDER BY number DESC LIMIT ?4"))?
        .query_map(params![live_at, scope, before, int(page.limit as u64)], record)?
        .collect()
}

pub(super) fn retire_expired(db: &Connection, now: Timestamp) -> Result<()> {
    let sql = "UPDATE runs INDEXED BY live_runs_by_expiry SET live = 0 WHERE live AND expires_at <= ?1";
    db.prepare_cached(sql)?.execute([now.as_millisecond()]).map(drop)
}

pub(super) fn revoke(db: &Connection, id: &str, now: Timestamp) -> Result<Option<RunRecord>> {
    let transaction = db.unchecked_transaction()?;
    let sql = "UPDATE runs SET revoked = 1, generation = generation + 1, expires_at = min(expires_at, ?2) WHERE id = ?1 \
               RETURNING *";
    let revoked = one_run(db, sql, params![id, now.as_millisecond()])?;
    db.prepare_cached("DELETE FROM tokens WHERE run = ?1")?.execute([revoked.as_ref().map(|run| int(run.number))])?;
    transaction.commit()?;
    Ok(revoked)
}

pub(super) fn top_up_run(db: &Connection, id: &str, credits: Nanos) -> Result<Option<RunRecord>> {
    db.execute("UPDATE runs SET topped_up = topped_up + ?2 WHERE id = ?1", params![id, int(credits.0)])?;
    run(db, id)
}

pub(super) fn top_up_scope(db: &Connection, scope: &str, day: Period, credits: Nanos) -> Result<()> {
    let sql = "INSERT INTO periods (period, scope, topped_up) VALUES (?1, ?3, ?4), (?2, ?3, ?4) \
               ON CONFLICT DO UPDATE SET topped_up = topped_up + ?4";
    db.execute(sql, params![day.0, day.month().0, scope, int(credits.0)]).map(drop)
}

pub(super) fn freeze(db: &Connection, scope: &str, frozen: bool) -> Result<()> {
    db.execute("UPDATE scopes SET frozen = ?2 WHERE id = ?1", params![scope, frozen]).map(drop)
}

/// Each scope's id, name and caps.
pub(super) fn scopes(db: &Connection) -> Result<Vec<(String, String, PeriodCaps)>> {
    db.prepare_cached("SELECT * FROM scopes")?
        .query_map([], |row| Ok((row.get("id")?, row.get("name")?, caps(row, "daily", "monthly")?)))?
        .collect()
}

pub(super) fn spend_in(db: &Connection, month: Period) -> Result<Vec<SpendRow>> {
    db.prepare_cached("SELECT spend.*, name FROM spend LEFT JOIN scopes ON id = scope WHERE month = ?1")?
        .query_map([month.0], |row| {
            Ok(SpendRow {
                scope: row.get("scope")?,
                name: row.get::<_, Option<String>>("name")?.unwrap_or_default(),
                workflow: row.get("workflow")?,
                turns: count(row, "turns")?,
                spent: Nanos(count(row, "spent")?),
            })
        })?
        .collect()
}

pub(super) fn prune(db: &Connection, before: Timestamp, most: usize, in_use: impl Fn(u64) -> bool) -> Result<usize> {
    let old = db
        .prepare_cached("SELECT number FROM runs WHERE expires_at < ?1")?
        .query_map([before.as_millisecond()], |row| count(row, "number"))?
        .filter(|number| !number.as_ref().is_ok_and(|number| in_use(*number)))
        .take(most)
        .collect::<Result<Vec<_>>>()?;
    let transaction = db.unchecked_transaction()?;
    for number in &old {
        db.prepare_cached("DELETE FROM runs WHERE number = ?1")?.execute([int(*number)])?;
    }
    transaction.commit()?;
    Ok(old.len())
}

#[cfg(test)]
mod tests {
    #[test]
    fn no_statement_needs_a_temporary_file() {
        const IN_MEMORY: i64 = 2;
        let db = super::open(None).unwrap();
        assert_eq!(db.query_row("PRAGMA temp_store", [], |row| row.get(0)), Ok(IN_MEMORY));
    }
}
