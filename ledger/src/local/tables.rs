//! The queries of runs and tokens.

use std::collections::BTreeMap;

use jiff::Timestamp;
use rusqlite::types::Type;
use rusqlite::{Connection, OptionalExtension, Params, Result, Row, named_params, params};
use tollgate_policy::money::Nanos;
use tollgate_policy::reservation::Balance;

use super::scopes;
use crate::records::workflow;
use crate::store::Revocation;
use crate::{NewRun, Page, PeriodCaps, Placement, Raise, RunLimits, RunRecord, TokenHash};

/// SQLite's integers are signed.
pub(crate) fn int(number: u64) -> i64 {
    i64::try_from(number).unwrap_or(i64::MAX)
}

pub(crate) fn cap(cap: Option<Nanos>) -> Option<i64> {
    cap.map(|cap| int(cap.0))
}

pub(crate) fn number(row: &Row<'_>, column: &str) -> Result<Option<u64>> {
    Ok(row.get::<_, Option<i64>>(column)?.map(i64::unsigned_abs))
}

pub(crate) fn count(row: &Row<'_>, column: &str) -> Result<u64> {
    Ok(number(row, column)?.unwrap_or_default())
}

pub(crate) fn caps(row: &Row<'_>, daily: &str, monthly: &str) -> Result<PeriodCaps> {
    Ok(PeriodCaps { daily: number(row, daily)?.map(Nanos), monthly: number(row, monthly)?.map(Nanos) })
}

pub(crate) fn time(row: &Row<'_>, column: &str) -> Result<Timestamp> {
    Ok(Timestamp::from_millisecond(row.get(column)?).unwrap_or_default())
}

pub(crate) fn record(row: &Row<'_>) -> Result<RunRecord> {
    let (topped_up, more_turns) = (Nanos(count(row, "topped_up")?), count(row, "topped_up_turns")?);
    Ok(RunRecord {
        id: row.get("id")?,
        number: count(row, "number")?,
        scope: row.get("scope")?,
        labels: serde_json::from_str(&row.get::<_, String>("labels")?)
            .map_err(|error| rusqlite::Error::FromSqlConversionFailure(0, Type::Text, error.into()))?,
        login: row.get("login")?,
        team: row.get("team")?,
        actor: row.get("actor")?,
        claims: None,
        topped_up: Raise { nanos: int(topped_up.0), turns: int(more_turns) },
        team_caps: caps(row, "team_daily", "team_monthly")?,
        scope_caps: caps(row, "scope_daily", "scope_monthly")?,
        overall_caps: caps(row, "overall_daily", "overall_monthly")?,
        started_at: time(row, "started_at")?,
        expires_at: time(row, "expires_at")?,
        active_at: row.get::<_, Option<i64>>("active_at")?.and_then(|time| Timestamp::from_millisecond(time).ok()),
        stop: row.get::<_, Option<String>>("stop")?.and_then(|json| serde_json::from_str(&json).ok()),
        revoked: row.get("revoked")?,
        finished: count(row, "revoked")? == Revocation::ByItself as u64,
        generation: count(row, "generation")?,
        frozen: false,
        balance: Balance {
            max_turns: number(row, "max_turns")?.map(|cap| cap + more_turns),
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
    // The run has one rule, so the tokens that another rule gave must end.
    let sql = "UPDATE runs SET generation = generation + 1, expires_at = min(expires_at, ?3) WHERE key = ?1 AND login IS NOT ?2 RETURNING number";
    let moved = db
        .prepare_cached(sql)?
        .query_row(params![run.key, run.login, now.as_millisecond()], |row| row.get::<_, i64>(0))
        .optional()?;
    db.prepare_cached("DELETE FROM tokens WHERE run = ?1")?.execute([moved])?;
    let sql = "
        INSERT INTO runs (id, key, scope, workflow, labels, actor, claims, started_at, expires_at)
        VALUES (:id, :key, :scope, :workflow, :labels, :actor, :claims, :now, :expires_at)
        ON CONFLICT (key) DO UPDATE SET revoked = 0, live = 1, expires_at = max(expires_at, :expires_at), claims = :claims,
            max_turns = iif(:replace, NULL, max_turns), max_credits = iif(:replace, NULL, max_credits)
        RETURNING id";
    let values = named_params! {
        ":id": id, ":key": run.key, ":scope": run.scope, ":workflow": workflow(&run.labels), ":actor": run.actor,
        ":labels": serde_json::json!(run.labels).to_string(), ":claims": run.claims, ":replace": run.replace_limits,
        ":now": now.as_millisecond(), ":expires_at": run.expires_at.as_millisecond(),
    };
    let id: String = db.prepare_cached(sql)?.query_row(values, |row| row.get(0))?;
    let limits = RunLimits { max_turns: run.max_turns, max_credits: run.max_credits };
    let started = place(db, &id, &run.labels, &run.placement(), limits)?.ok_or(rusqlite::Error::QueryReturnedNoRows)?;
    db.prepare_cached("DELETE FROM tokens WHERE run = ?1 AND expires_at <= ?2")?
        .execute([int(started.number), now.as_millisecond()])?;
    db.prepare_cached("INSERT OR REPLACE INTO tokens VALUES (?1, ?2, ?3)")?.execute(params![
        run.token_hash,
        int(started.number),
        run.expires_at.as_millisecond()
    ])?;

    transaction.commit()?;
    Ok(started)
}

/// The caller makes it one transaction. The run's scope is named after `labels`.
pub(super) fn place(
    db: &Connection,
    id: &str,
    labels: &BTreeMap<String, String>,
    placement: &Placement,
    limits: RunLimits,
) -> Result<Option<RunRecord>> {
    let sql = "
        UPDATE runs SET login = :login, team = :team, scope_daily = :scope_daily, scope_monthly = :scope_monthly,
            team_daily = :team_daily, team_monthly = :team_monthly,
            overall_daily = :overall_daily, overall_monthly = :overall_monthly,
            max_turns = coalesce(min(max_turns, :turns), max_turns, :turns),
            max_credits = coalesce(min(max_credits, :credits), max_credits, :credits)
        WHERE id = :id RETURNING *";
    let Placement { login, team, scope_caps, team_caps, overall_caps } = placement;
    let values = named_params! {
        ":id": id, ":login": login, ":team": team, ":turns": limits.max_turns.map(int), ":credits": cap(limits.max_credits),
        ":scope_daily": cap(scope_caps.daily), ":scope_monthly": cap(scope_caps.monthly),
        ":team_daily": cap(team_caps.daily), ":team_monthly": cap(team_caps.monthly),
        ":overall_daily": cap(overall_caps.daily), ":overall_monthly": cap(overall_caps.monthly),
    };
    let Some(run) = one_run(db, sql, values)? else { return Ok(None) };
    scopes::describe(db, placement.scopes(run.scope.as_deref(), labels))?;
    if let Some((scope, rule)) = run.scope.as_ref().zip(login.as_ref()) {
        scopes::add_rule_to(db, scope, rule)?;
    }
    Ok(Some(run))
}

/// Whether the run that `key` finds is under another rule or team than `placement` has.
pub(super) fn would_move(db: &Connection, key: Option<&str>, placement: &Placement) -> Result<bool> {
    let sql = "SELECT 1 FROM runs WHERE key = ?1 AND (login IS NOT ?2 OR team IS NOT ?3)";
    db.prepare_cached(sql)?.exists(params![key, placement.login, placement.team])
}

pub(super) fn find_token(db: &Connection, hash: TokenHash) -> Result<Option<RunRecord>> {
    db.prepare_cached("SELECT runs.*, tokens.expires_at AS ends FROM tokens JOIN runs ON number = run WHERE hash = ?1")?
        .query_row([hash], |row| {
            Ok(RunRecord { expires_at: time(row, "ends")?, claims: row.get("claims")?, ..record(row)? })
        })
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
    let sql = "UPDATE runs INDEXED BY live_runs_by_expiry SET live = 0, claims = NULL WHERE live AND expires_at <= ?1";
    db.prepare_cached(sql)?.execute([now.as_millisecond()]).map(drop)
}

pub(super) fn revoke(db: &Connection, id: &str, by: Revocation, now: Timestamp) -> Result<Option<RunRecord>> {
    let transaction = db.unchecked_transaction()?;
    let sql = "UPDATE runs SET revoked = ?3, generation = generation + 1, expires_at = min(expires_at, ?2) WHERE id = ?1 \
               RETURNING *";
    let revoked = one_run(db, sql, params![id, now.as_millisecond(), by as u8])?;
    db.prepare_cached("DELETE FROM tokens WHERE run = ?1")?.execute([revoked.as_ref().map(|run| int(run.number))])?;
    transaction.commit()?;
    Ok(revoked)
}

pub(super) fn top_up_run(db: &Connection, id: &str, raise: Raise) -> Result<Option<RunRecord>> {
    let sql = "
        UPDATE runs SET topped_up = max(topped_up + ?2, 0), topped_up_turns = max(topped_up_turns + ?3, 0), stop = NULL
        WHERE id = ?1";
    db.execute(sql, params![id, raise.nanos, raise.turns])?;
    run(db, id)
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
