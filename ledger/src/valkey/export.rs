//! Copies a store into a SQLite ledger, by plain commands: it takes no lease, and migrates nothing.
//!
//! The keys are read a few hundred at a time, so that calls go on. Spend only grows meanwhile, so each total in the copy
//! is at least what it was at the start.

use std::collections::BTreeSet;

use base64::Engine;
use base64::prelude::BASE64_URL_SAFE_NO_PAD;
use redis::aio::MultiplexedConnection;
use redis::{FromRedisValue, RedisResult};
use rusqlite::{Connection, named_params, params};

use super::endpoint::Endpoint;
use super::layout::{self, Fields, count, number};
use super::protocol::{from_json, garbled};
use crate::local::tables::int;
use crate::local::{activity, history, scopes};
use crate::period::Period;
use crate::records::workflow;
use crate::{Error, FORMAT_VERSION};

pub(super) const PREFIX: &str = "tollgate:";
const KEYS_AT_ONCE: usize = 500;

/// A connection that is not a replica's.
pub(super) struct Direct {
    pub(super) endpoint: Endpoint,
    pub(super) connection: MultiplexedConnection,
}

impl Direct {
    pub(super) async fn open(url: &str, password: Option<&str>) -> Result<Self, Error> {
        let endpoint = Endpoint::find(url, password).await?;
        Ok(Self { connection: endpoint.connect(Some(std::time::Duration::from_secs(120))).await?.0, endpoint })
    }

    pub(super) async fn query<T: FromRedisValue>(&mut self, commands: &redis::Pipeline) -> Result<T, Error> {
        let answer: RedisResult<T> = commands.query_async(&mut self.connection).await;
        answer.map_err(|error| self.endpoint.down(&error))
    }

    /// All of Tollgate's keys, without their prefix.
    pub(super) async fn keys(&mut self) -> Result<BTreeSet<String>, Error> {
        let (mut keys, mut cursor) = (BTreeSet::new(), 0);
        loop {
            let mut scan = redis::pipe();
            scan.cmd("SCAN").arg(cursor).arg("MATCH").arg(format!("{PREFIX}*")).arg("COUNT").arg(KEYS_AT_ONCE);
            let ((next, found),): ((u64, Vec<String>),) = self.query(&scan).await?;
            keys.extend(found.iter().filter_map(|key| key.strip_prefix(PREFIX)).map(str::to_owned));
            match next {
                0 => return Ok(keys),
                _ => cursor = next,
            }
        }
    }

    pub(super) async fn hash(&mut self, name: &str) -> Result<Fields, Error> {
        self.query(redis::pipe().cmd("HGETALL").arg(format!("{PREFIX}{name}"))).await.map(|(fields,)| fields)
    }

    /// Whether a replica's lease is still running.
    pub(super) async fn is_in_use(&mut self) -> Result<bool, Error> {
        let ((seconds, _),): ((u64, u64),) = self.query(redis::pipe().cmd("TIME")).await?;
        let mut leases = redis::pipe();
        leases.cmd("ZCOUNT").arg(format!("{PREFIX}leases")).arg(seconds * 1000).arg("+inf");
        self.query(&leases).await.map(|(running,): (u64,)| running > 0)
    }

    /// Runs `command` on each of `keys` that starts with `kind`, and hands `take` the rest of the key and the answer.
    async fn each<T: FromRedisValue>(
        &mut self,
        (command, kind): (&str, &str),
        keys: &BTreeSet<String>,
        mut take: impl FnMut(&str, T) -> Result<(), Error>,
    ) -> Result<(), Error> {
        for names in Vec::from_iter(keys.iter().filter_map(|key| key.strip_prefix(kind))).chunks(KEYS_AT_ONCE) {
            let mut commands = redis::pipe();
            names.iter().for_each(|name| _ = commands.cmd(command).arg(format!("{PREFIX}{kind}{name}")));
            let answers: Vec<T> = self.query(&commands).await?;
            names.iter().zip(answers).try_for_each(|(name, answer)| take(name, answer))?;
        }
        Ok(())
    }
}

/// Says whether a server is using the store.
pub(crate) async fn export(url: &str, password: Option<&str>, db: &Connection) -> Result<bool, Error> {
    let mut store = Direct::open(url, password).await?;
    let meta = store.hash("meta").await?;
    match number(&meta, "version") {
        None => {
            return Err(Error::Unusable("that store holds no ledger. Check the URL and its database number.".into()));
        }
        Some(version) if version > FORMAT_VERSION.into() => return Err(Error::newer_format(version)),
        Some(_) if meta.contains_key("lost") => return Err(Error::Emptied),
        Some(_) if meta.contains_key("recovery") => return Err(Error::Recovering),
        Some(_) => {}
    }
    let (keys, transaction) = (store.keys().await?, db.unchecked_transaction()?);
    store.each(("HGETALL", "run:"), &keys, |_, fields| insert_run(db, &fields)).await?;
    store.each(("GET", "token:"), &keys, |hash, token| insert_token(db, hash, token)).await?;
    let set_claims = |id: &str, claims: Option<String>| {
        Ok(_ = db.execute("UPDATE runs SET claims = ?2 WHERE id = ?1", params![id, claims])?)
    };
    store.each(("GET", "claims:"), &keys, set_claims).await?;
    store
        .each(("HGETALL", "details:"), &keys, |id, fields| Ok(history::add_details(db, id, &layout::details(fields))?))
        .await?;
    store.each(("HGETALL", "history:"), &keys, |day, rows| insert_history(db, period(day)?, rows)).await?;
    store.each(("HGETALL", "tallies:"), &keys, |name, tallies| insert_tallies(db, name, &tallies)).await?;
    store.each(("HGETALL", "spend:"), &keys, |month, fields| insert_spend(db, period(month)?, &fields)).await?;
    store.each(("HGETALL", "period:"), &keys, |name, fields| insert_totals(db, period(name)?, &fields)).await?;
    scopes::describe(db, store.hash("scopes").await?.into_iter().map(layout::scope).collect::<Result<Vec<_>, _>>()?)?;
    store.hash("frozen").await?.keys().try_for_each(|scope| scopes::freeze(db, scope, true))?;
    for (rule, caps) in store.hash("rules").await? {
        scopes::describe_rule(db, &rule, from_json(&caps)?)?;
    }
    for (scope, rules) in store.hash("scope_rules").await? {
        from_json::<Vec<String>>(&rules)?.iter().try_for_each(|rule| scopes::add_rule_to(db, &scope, rule))?;
    }
    transaction.commit()?;
    store.is_in_use().await
}

fn period(text: &str) -> Result<Period, Error> {
    text.parse().map(Period).map_err(|_| garbled())
}

fn insert_run(db: &Connection, fields: &Fields) -> Result<(), Error> {
    // It was pruned after its key was listed.
    if !fields.contains_key("profile") {
        return Ok(());
    }
    let (run, limit) = (layout::record(fields)?, |name| number(fields, name).map(int));
    let sql = "
        INSERT OR REPLACE INTO runs (number, id, key, scope, workflow, labels, login, team, actor, started_at, expires_at,
            revoked, generation, max_turns, max_credits, scope_daily, scope_monthly, team_daily, team_monthly,
            overall_daily, overall_monthly, topped_up, topped_up_turns, turns, spent, active_at, stop)
        VALUES (:number, :id, :key, :scope, :workflow, :labels, :login, :team, :actor, :started_at, :expires_at,
            :revoked, :generation, :max_turns, :max_credits, :scope_daily, :scope_monthly, :team_daily, :team_monthly,
            :overall_daily, :overall_monthly, :topped_up, :topped_up_turns, :turns, :spent, :active_at, :stop)";
    db.prepare_cached(sql)?.execute(named_params! {
        ":number": int(run.number), ":id": run.id, ":key": fields.get("key").filter(|key| !key.is_empty()),
        ":scope": run.scope, ":workflow": workflow(&run.labels), ":labels": serde_json::json!(run.labels).to_string(),
        ":login": run.login, ":team": run.team, ":actor": run.actor,
        ":started_at": run.started_at.as_millisecond(), ":expires_at": run.expires_at.as_millisecond(),
        ":revoked": int(count(fields, "revoked")), ":generation": int(run.generation),
        ":max_turns": limit("max_turns"), ":max_credits": limit("max_credits"),
        ":scope_daily": limit("scope_daily"), ":scope_monthly": limit("scope_monthly"),
        ":team_daily": limit("team_daily"), ":team_monthly": limit("team_monthly"),
        ":overall_daily": limit("overall_daily"), ":overall_monthly": limit("overall_monthly"),
        ":topped_up": run.topped_up.nanos, ":topped_up_turns": run.topped_up.turns,
        ":active_at": limit("active_at"), ":stop": fields.get("stop").filter(|stop| !stop.is_empty()),
        ":turns": int(run.balance.turns + run.balance.reserved_turns),
        ":spent": int((run.balance.spent + run.balance.reserved).0),
    })?;
    Ok(())
}

/// A token of an earlier generation has been revoked, and is left out.
fn insert_token(db: &Connection, hash: &str, token: Option<String>) -> Result<(), Error> {
    let Some(token) = token else { return Ok(()) };
    let [run, generation, expires_at]: [String; 3] = from_json(&token)?;
    let sql = "INSERT INTO tokens SELECT ?1, number, ?4 FROM runs WHERE id = ?2 AND generation = ?3";
    let hash = BASE64_URL_SAFE_NO_PAD.decode(hash).map_err(|_| garbled())?;
    Ok(_ = db.prepare_cached(sql)?.execute(params![hash, run, generation, expires_at])?)
}

fn insert_history(db: &Connection, day: Period, rows: Fields) -> Result<(), Error> {
    // Lua and Rust escape JSON differently, so after an import two fields can name one row.
    let mut merged = std::collections::BTreeMap::<_, crate::Usage>::new();
    for row in rows {
        let (key, usage) = layout::history_row(row)?;
        *merged.entry(key).or_default() += usage;
    }
    Ok(merged.iter().try_for_each(|(key, usage)| history::insert(db, day, key, *usage))?)
}

fn insert_tallies(db: &Connection, topic_and_day: &str, tallies: &Fields) -> Result<(), Error> {
    let (topic, day) = topic_and_day.split_once(':').ok_or_else(garbled)?;
    for (names, tally) in tallies {
        activity::add_tally(db, period(day)?, topic, names, layout::tally(tally)?)?;
    }
    Ok(())
}

fn insert_spend(db: &Connection, month: Period, fields: &Fields) -> Result<(), Error> {
    for row in layout::owners(fields) {
        let (scope, workflow): (String, String) = from_json(row)?;
        let [turns, spent] = ["turns", "spent"].map(|kind| int(count(fields, &format!("{kind}:{row}"))));
        db.prepare_cached("INSERT INTO spend VALUES (?1, ?2, ?3, ?4, ?5)")?
            .execute(params![month.0, scope, workflow, turns, spent])?;
    }
    Ok(())
}

fn insert_totals(db: &Connection, period: Period, fields: &Fields) -> Result<(), Error> {
    for owner in layout::owners(fields) {
        let totals = layout::totals(fields, owner);
        let values = params![period.0, owner, int((totals.spent + totals.reserved).0), int(totals.topped_up.0)];
        db.prepare_cached("INSERT INTO periods VALUES (?1, ?2, ?3, ?4)")?.execute(values)?;
    }
    Ok(())
}
