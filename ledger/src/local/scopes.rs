//! The queries of scopes, login rules and their totals.

use std::collections::HashMap;

use rusqlite::{Connection, Result, params};
use tollgate_policy::money::Nanos;

use super::balances::Balances;
use super::tables::{cap, caps, count};
use crate::period::{Period, Totals};
use crate::scopes::ScopeInfo;
use crate::{PeriodCaps, PolicyCaps, SpendRow};

/// Reads which scopes are frozen, their rules, and their totals from `since` on.
pub(super) fn load(db: &Connection, balances: &mut Balances, since: Period) -> Result<()> {
    for id in db.prepare("SELECT id FROM scopes WHERE frozen")?.query_map([], |row| row.get::<_, String>(0))? {
        balances.scope(&id?).frozen = true;
    }
    balances.set_rules(&rules(db)?);
    let mut periods = db.prepare("SELECT * FROM periods WHERE period >= ?1 OR period = ?2")?;
    let mut rows = periods.query([since.0, since.month().0])?;
    while let Some(row) = rows.next()? {
        let (spent, topped_up) = (Nanos(count(row, "spent")?), Nanos(count(row, "topped_up")?));
        let totals = Totals { spent, topped_up, reserved: Nanos::ZERO };
        balances.scope(&row.get::<_, String>("scope")?).periods.insert(Period(row.get("period")?), totals);
    }
    Ok(())
}

pub(crate) fn describe(db: &Connection, scopes: impl IntoIterator<Item = ScopeInfo>) -> Result<()> {
    let sql = "INSERT INTO scopes VALUES (?1, ?2, 0, ?3, ?4, ?5) \
               ON CONFLICT DO UPDATE SET name = ?2, daily = ?3, monthly = ?4, team = ?5";
    for ScopeInfo { id, name, caps, team } in scopes {
        db.prepare_cached(sql)?.execute(params![id, name, cap(caps.daily), cap(caps.monthly), team])?;
    }
    Ok(())
}

pub(crate) fn describe_rule(db: &Connection, rule: &str, caps: PeriodCaps) -> Result<()> {
    let values = params![rule, cap(caps.daily), cap(caps.monthly)];
    db.prepare_cached("INSERT OR REPLACE INTO rules VALUES (?1, ?2, ?3)")?.execute(values).map(drop)
}

pub(crate) fn add_rule_to(db: &Connection, scope: &str, rule: &str) -> Result<()> {
    db.prepare_cached("INSERT OR IGNORE INTO scope_rules VALUES (?1, ?2)")?.execute([scope, rule]).map(drop)
}

pub(super) fn apply_policy(db: &Connection, policy: &PolicyCaps) -> Result<()> {
    let transaction = db.unchecked_transaction()?;
    describe(db, policy.scopes())?;
    db.execute("DELETE FROM rules", [])?;
    policy.rules.iter().try_for_each(|(rule, caps)| describe_rule(db, rule, *caps))?;
    transaction.commit()
}

/// For each scope, the rules of the policy that have let in its runs.
pub(super) fn rules(db: &Connection) -> Result<HashMap<String, Vec<(String, PeriodCaps)>>> {
    let mut query = db.prepare_cached("SELECT * FROM scope_rules JOIN rules ON name = rule ORDER BY scope, rule")?;
    let (mut rows, mut rules) = (query.query([])?, HashMap::<_, Vec<_>>::new());
    while let Some(row) = rows.next()? {
        rules.entry(row.get("scope")?).or_default().push((row.get("rule")?, caps(row, "daily", "monthly")?));
    }
    Ok(rules)
}

pub(super) fn rules_of(db: &Connection, scope: &str) -> Result<Vec<String>> {
    db.prepare_cached("SELECT rule FROM scope_rules JOIN rules ON name = rule WHERE scope = ?1")?
        .query_map([scope], |row| row.get(0))?
        .collect()
}

pub(crate) fn all(db: &Connection) -> Result<Vec<ScopeInfo>> {
    db.prepare_cached("SELECT * FROM scopes")?
        .query_map([], |row| {
            Ok(ScopeInfo {
                id: row.get("id")?,
                name: row.get("name")?,
                caps: caps(row, "daily", "monthly")?,
                team: row.get("team")?,
            })
        })?
        .collect()
}

pub(super) fn top_up(db: &Connection, scope: &str, day: Period, nanos: i64) -> Result<()> {
    let sql = "INSERT INTO periods (period, scope, topped_up) VALUES (?1, ?3, max(?4, 0)), (?2, ?3, max(?4, 0)) \
               ON CONFLICT DO UPDATE SET topped_up = max(topped_up + ?4, 0)";
    db.execute(sql, params![day.0, day.month().0, scope, nanos]).map(drop)
}

pub(crate) fn freeze(db: &Connection, scope: &str, frozen: bool) -> Result<()> {
    db.execute("UPDATE scopes SET frozen = ?2 WHERE id = ?1", params![scope, frozen]).map(drop)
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
