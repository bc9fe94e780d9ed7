//! Writes a SQLite ledger into an empty store, in one transaction.

use std::collections::BTreeMap;

use base64::Engine;
use base64::prelude::BASE64_URL_SAFE_NO_PAD;
use jiff::Timestamp;
use redis::{Pipeline, Value};
use rusqlite::{Connection, Row};
use serde_json::json;

use super::TOKEN_SLACK;
use super::export::{Direct, PREFIX};
use super::layout::{self, Profile};
use super::protocol::{Args, args, optional};
use crate::history::HISTORY_DAYS;
use crate::local::tables::{self, caps, count, number};
use crate::local::{activity, history, scopes};
use crate::{Error, FORMAT_VERSION, OVERALL, TALLY_DAYS};

pub(crate) async fn import(url: &str, password: Option<&str>, db: &Connection) -> Result<(), Error> {
    let in_use =
        || Error::Unusable("a server is using that store. Stop every replica, wait 5 seconds, and try again.".into());
    let mut store = Direct::open(url, password).await?;
    // A replica that starts from here on makes the transaction fail.
    store.query::<()>(redis::pipe().cmd("WATCH").arg(format!("{PREFIX}leases"))).await?;
    if store.is_in_use().await? {
        return Err(in_use());
    }
    let version = layout::count(&store.hash("meta").await?, "version");
    if version > FORMAT_VERSION.into() {
        return Err(Error::newer_format(version));
    }
    let keys = store.keys().await?;
    if keys.iter().any(|key| key == "frozen" || key.starts_with("run:") || key.starts_with("period:")) {
        return Err(Error::not_empty());
    }
    let mut import = Import { commands: redis::pipe(), now: Timestamp::now().as_millisecond() };
    keys.iter().for_each(|key| import.add("DEL", key, []));
    import.runs(db)?;
    import.scopes(db)?;
    import.totals(db)?;
    import.tallies(db)?;
    let runs: i64 = db.query_row("SELECT coalesce(max(number), 0) FROM runs", [], |row| row.get(0))?;
    import.add("HSET", "meta", args!["version", FORMAT_VERSION, "epoch", import.now, "runs", runs]);
    store.query::<Option<Value>>(import.commands.atomic()).await?.map(drop).ok_or_else(in_use)
}

struct Import {
    commands: Pipeline,
    now: i64,
}

impl Import {
    fn add(&mut self, command: &str, key: &str, arguments: impl Into<Args>) {
        let arguments = arguments.into();
        if command != "HSET" || !arguments.is_empty() {
            self.commands.cmd(command).arg(format!("{PREFIX}{key}")).arg(arguments).ignore();
        }
    }

    fn set_until(&mut self, key: &str, value: String, expires_at: i64) {
        if expires_at > self.now {
            self.add("SET", key, args![value, "PX", expires_at - self.now + TOKEN_SLACK]);
        }
    }

    fn runs(&mut self, db: &Connection) -> rusqlite::Result<()> {
        each_row(db, "SELECT * FROM runs", |row| self.run(db, row))?;
        each_row(db, "SELECT hash, id, generation, tokens.expires_at FROM tokens JOIN runs ON number = run", |row| {
            let (hash, id, generation, expires_at): (Vec<u8>, String, i64, i64) = row.try_into()?;
            let token = json!(args![id, generation, expires_at]).to_string();
            self.set_until(&format!("token:{}", BASE64_URL_SAFE_NO_PAD.encode(hash)), token, expires_at);
            Ok(())
        })
    }

    fn run(&mut self, db: &Connection, row: &Row<'_>) -> rusqlite::Result<()> {
        let (run, key) = (tables::record(row)?, row.get::<_, Option<String>>("key")?);
        let (id, expires_at) = (&run.id, run.expires_at.as_millisecond());
        let profile = Profile {
            id: id.clone(),
            labels: run.labels.clone(),
            started_at: run.started_at.as_millisecond(),
            actor: run.actor.clone(),
        };
        let mut fields = layout::placement_fields(&run.placement());
        fields.extend(args!["profile", json!(profile), "key", key.as_deref().unwrap_or_default()]);
        fields.extend(args!["scope", run.scope.as_deref().unwrap_or_default()]);
        fields.extend(args!["stop", row.get::<_, Option<String>>("stop")?.unwrap_or_default()]);
        for name in [
            "number",
            "generation",
            "revoked",
            "expires_at",
            "max_turns",
            "max_credits",
            "topped_up",
            "topped_up_turns",
            "turns",
            "spent",
            "active_at",
        ] {
            fields.extend(args![name, optional(number(row, name)?)]);
        }
        self.add("HSET", &format!("run:{id}"), fields);
        self.add("HSET", &format!("details:{id}"), layout::detail_fields(&history::details(db, id)?));
        self.add("HSET", "keys", key.map_or_else(Args::new, |key| args![key, id]));
        self.add("ZADD", "expiries", args![expires_at, id]);
        let is_live = expires_at > self.now && !run.revoked;
        if is_live {
            self.add("ZADD", "live_expiries", args![expires_at, id]);
        }
        for scope in run.scope.as_deref().into_iter().chain([OVERALL]) {
            self.add("ZADD", &format!("runs:{scope}"), args![run.number, id]);
            if is_live {
                self.add("ZADD", &format!("live:{scope}"), args![run.number, id]);
            }
        }
        if let Some(claims) = row.get::<_, Option<String>>("claims")?.filter(|_| is_live) {
            self.add("SET", &format!("claims:{id}"), [claims]);
        }
        Ok(())
    }

    fn scopes(&mut self, db: &Connection) -> rusqlite::Result<()> {
        self.add("HSET", "scopes", layout::scope_fields(scopes::all(db)?));
        each_row(db, "SELECT id FROM scopes WHERE frozen", |row| {
            row.get(0).map(|id: String| self.add("HSET", "frozen", args![id, 1]))
        })?;
        each_row(db, "SELECT * FROM rules", |row| {
            let caps = caps(row, "daily", "monthly")?;
            row.get("name").map(|name: String| self.add("HSET", "rules", args![name, json!(caps)]))
        })?;
        let mut rules = BTreeMap::<String, Vec<String>>::new();
        each_row(db, "SELECT * FROM scope_rules", |row| {
            row.try_into().map(|(scope, rule)| rules.entry(scope).or_default().push(rule))
        })?;
        self.add(
            "HSET",
            "scope_rules",
            Args::from_iter(rules.iter().flat_map(|(scope, rules)| args![scope, json!(rules)])),
        );
        Ok(())
    }

    fn tallies(&mut self, db: &Connection) -> rusqlite::Result<()> {
        each_row(db, "SELECT 'tallies:' || topic || ':' || day AS key, * FROM tallies", |row| {
            let (key, (names, tally)): (String, _) = (row.get("key")?, activity::tally(row)?);
            self.add("HSET", &key, args![names, format!("{} {}", tally.count, tally.last.as_millisecond())]);
            self.add("EXPIRE", &key, args![TALLY_DAYS * 86_400]);
            Ok(())
        })
    }

    fn totals(&mut self, db: &Connection) -> rusqlite::Result<()> {
        each_row(db, "SELECT * FROM periods", |row| {
            let (period, owner, spent, topped_up): (u32, String, i64, i64) = row.try_into()?;
            self.add(
                "HSET",
                &format!("period:{period}"),
                args![format!("spent:{owner}"), spent, format!("topped_up:{owner}"), topped_up],
            );
            Ok(())
        })?;
        each_row(db, "SELECT * FROM spend", |row| {
            let (month, scope, workflow, turns, spent): (u32, String, String, i64, i64) = row.try_into()?;
            let names = json!([scope, workflow]);
            self.add(
                "HSET",
                &format!("spend:{month}"),
                args![format!("turns:{names}"), turns, format!("spent:{names}"), spent],
            );
            Ok(())
        })?;
        each_row(db, "SELECT * FROM history", |row| {
            let (key, usage) = history::row(row)?;
            count(row, "day")
                .map(|day| self.add("HSET", &format!("history:{day}"), layout::history_fields(&key, usage)))
        })?;
        each_row(db, "SELECT DISTINCT day FROM history", |row| {
            count(row, "day").map(|day| self.add("EXPIRE", &format!("history:{day}"), args![HISTORY_DAYS * 86_400]))
        })
    }
}

fn each_row(db: &Connection, sql: &str, take: impl FnMut(&Row<'_>) -> rusqlite::Result<()>) -> rusqlite::Result<()> {
    db.prepare(sql)?.query_map([], take)?.collect()
}
