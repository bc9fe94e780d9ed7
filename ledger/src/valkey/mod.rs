//! The store that replicas share: Valkey or Redis. Each operation is one atomic step of a script; the `.lua` files
//! describe the keys.

mod handle;
mod link;

use std::collections::{BTreeMap, HashMap};
use std::time::Duration;

use async_trait::async_trait;
use base64::Engine;
use base64::prelude::BASE64_URL_SAFE_NO_PAD;
use futures_util::future::try_join_all;
use jiff::Timestamp;
use redis::{Client, FromRedisValue, IntoConnectionInfo};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::json;
use tollgate_policy::money::Nanos;
use tollgate_policy::reservation::Balance;

pub(crate) use self::handle::Handle;
use self::link::{Args, Kind, Link, args, garbled};
use super::account::Backend;
use super::period::{Period, Totals};
use super::records::{scopes_of, workflow};
use super::store::{Revision, Store};
use super::{Clock, Error, NewRun, OVERALL, Options, Page, PeriodCaps, RunRecord, ScopeRecord, SpendRow, TokenHash};

/// How long closing waits for a store that is down.
const CLOSE_WITHIN: Duration = Duration::from_secs(5);
/// A token's key outlives it by this many milliseconds, since clocks differ.
const TOKEN_SLACK: i64 = 60_000;
/// The script's numbers must fit signed 64 bits, with top-ups.
const LARGEST: u64 = 1 << 62;

/// The part of a run that never changes.
#[derive(Serialize, Deserialize)]
struct Profile {
    id: String,
    labels: BTreeMap<String, String>,
    started_at: i64,
}

type Fields = HashMap<String, String>;

pub(crate) struct Valkey {
    link: Link,
    clock: Clock,
}

impl Valkey {
    pub(crate) async fn open(url: &str, password: Option<&str>, options: Options) -> Result<Self, Error> {
        let unusable = |error| Error::Unusable(format!("the ledger's URL cannot be used: {error}"));
        let mut target = url.into_connection_info().map_err(unusable)?;
        if let Some(password) = password {
            let settings = target.redis_settings().clone().set_password(password);
            target = target.set_redis_settings(settings);
        }
        let client = Client::open(target).map_err(unusable)?;
        Ok(Self { clock: options.clock.clone(), link: Link::open(client, options).await? })
    }

    async fn ask<T: FromRedisValue>(&self, args: Args) -> Result<T, Error> {
        self.link.ask(Kind::Once, args).await
    }

    async fn hashes<const N: usize>(&self, names: [&str; N]) -> Result<[Fields; N], Error> {
        let hashes: Vec<Fields> = self.ask(["hashes"].into_iter().chain(names).map(String::from).collect()).await?;
        hashes.try_into().map_err(|_| garbled())
    }

    async fn record(&self, args: Args) -> Result<Option<RunRecord>, Error> {
        self.ask::<Option<Fields>>(args).await?.as_ref().map(record).transpose()
    }
}

#[async_trait]
impl Store for Valkey {
    fn is_shared(&self) -> bool {
        true
    }

    fn kind(&self) -> &'static str {
        "valkey"
    }

    fn health(&self) -> Result<(), Error> {
        self.link.health()
    }

    fn revision(&self) -> Revision {
        self.link.revision()
    }

    fn holds(&self, record: &RunRecord) -> Backend {
        Backend::Valkey(Handle::new(self.link.clone(), self.clock.clone(), record))
    }

    async fn start_run(&self, id: String, run: NewRun, now: Timestamp) -> Result<RunRecord, Error> {
        let (started_at, expires_at) = (now.as_millisecond(), run.expires_at.as_millisecond());
        let new = json!({
            "id": id,
            "key": run.key.as_deref().unwrap_or_default(),
            "scope": run.scope.as_deref().unwrap_or_default(),
            "profile": json!(Profile { id: id.clone(), labels: run.labels.clone(), started_at }).to_string(),
            "max_turns": optional(run.max_turns),
            "max_credits": cap(run.max_credits),
            "replace_limits": run.replace_limits,
            "login": run.login.as_deref().unwrap_or_default(),
            "caps": caps(run.scope.as_deref(), &run.labels, [run.scope_caps, run.overall_caps]),
            "token": BASE64_URL_SAFE_NO_PAD.encode(run.token_hash),
            "token_life": ((expires_at - started_at).max(0) + TOKEN_SLACK).to_string(),
            "expires_at": expires_at.to_string(),
        });
        self.record(args!["start_run", new]).await?.ok_or_else(garbled)
    }

    async fn find_token(&self, hash: TokenHash) -> Result<Option<RunRecord>, Error> {
        self.record(args!["find_token", BASE64_URL_SAFE_NO_PAD.encode(hash)]).await
    }

    async fn run(&self, id: String) -> Result<Option<RunRecord>, Error> {
        self.record(args!["run", id]).await
    }

    async fn generations(&self, ids: Vec<String>) -> Result<Vec<Option<u64>>, Error> {
        try_join_all(ids.iter().map(|id| self.ask(args!["generation", id]))).await
    }

    async fn list_runs(
        &self,
        scope: Option<String>,
        live_at: Option<Timestamp>,
        page: Page,
    ) -> Result<Vec<RunRecord>, Error> {
        let live_at = live_at.map(|now| now.as_millisecond().to_string()).unwrap_or_default();
        let (scope, before) = (scope.as_deref().unwrap_or(OVERALL), page.before.unwrap_or(LARGEST));
        let runs: Vec<Fields> = self.ask(args!["list_runs", scope, live_at, before, page.limit]).await?;
        runs.iter().map(record).collect()
    }

    async fn store_caps(&self, run: RunRecord) -> Result<(), Error> {
        let caps = caps(run.scope.as_deref(), &run.labels, [run.scope_caps, run.overall_caps]);
        self.ask(args!["store_caps", run.id, caps]).await
    }

    async fn revoke(&self, id: String, now: Timestamp) -> Result<Option<RunRecord>, Error> {
        self.record(args!["revoke", id, now.as_millisecond()]).await
    }

    async fn top_up_run(&self, id: String, credits: Nanos) -> Result<Option<RunRecord>, Error> {
        self.record(args!["top_up_run", id, credits.0]).await
    }

    async fn top_up_scope(&self, scope: String, day: Period, credits: Nanos) -> Result<(), Error> {
        self.ask(args!["top_up_scope", scope, day.0, credits.0]).await
    }

    async fn freeze(&self, scope: String, frozen: bool) -> Result<(), Error> {
        self.ask(args!["freeze", scope, frozen]).await
    }

    async fn scopes(&self, day: Period) -> Result<Vec<ScopeRecord>, Error> {
        let [day, month] = day.and_month().map(|period| format!("period:{}", period.0));
        let [scopes, frozen, day, month] = self.hashes(["scopes", "frozen", &day, &month]).await?;
        let records = scopes.into_iter().map(|(id, json)| {
            let (name, caps): (String, PeriodCaps) = from_json(&json)?;
            let totals = |period: &Fields| {
                let [spent, reserved, topped_up] =
                    ["spent", "reserved", "topped_up"].map(|kind| Nanos(count(period, &format!("{kind}:{id}"))));
                Totals { spent, reserved, topped_up }
            };
            let (today, this_month) = (totals(&day).under(caps.daily), totals(&month).under(caps.monthly));
            Ok(ScopeRecord { frozen: frozen.contains_key(&id), id, name, today, this_month })
        });
        records.collect()
    }

    async fn spend_in(&self, month: Period) -> Result<Vec<SpendRow>, Error> {
        let [scopes, spend] = self.hashes(["scopes", &format!("spend:{}", month.0)]).await?;
        let mut rows: Vec<_> = spend.keys().filter_map(|field| Some(field.split_once(':')?.1)).collect();
        rows.sort_unstable();
        rows.dedup();
        let rows = rows.into_iter().map(|row| {
            let (scope, workflow): (String, String) = from_json(row)?;
            let known = scopes.get(&scope).map(|json| from_json::<(String, PeriodCaps)>(json)).transpose()?;
            let [turns, spent] = ["turns", "spent"].map(|kind| count(&spend, &format!("{kind}:{row}")));
            Ok(SpendRow { scope, name: known.unwrap_or_default().0, workflow, turns, spent: Nanos(spent) })
        });
        rows.collect()
    }

    async fn prune(&self, before: Timestamp, most: usize) -> Result<usize, Error> {
        self.ask(args!["prune", before.as_millisecond(), most]).await
    }

    async fn acknowledge_reset(&self) -> Result<bool, Error> {
        self.link.ask(Kind::Acknowledge, args!["acknowledge"]).await
    }

    async fn close(&self) -> Result<(), Error> {
        let left = tokio::time::timeout(CLOSE_WITHIN, self.link.ask(Kind::Leave, args!["leave"])).await;
        left.unwrap_or_else(|_| self.health())
    }
}

/// The script takes an empty text for none.
fn optional(number: Option<u64>) -> String {
    number.map(|number| number.min(LARGEST).to_string()).unwrap_or_default()
}

fn cap(cap: Option<Nanos>) -> String {
    optional(cap.map(|cap| cap.0))
}

/// A run's daily and monthly caps, as fields and values for its own hash and for that of the scopes.
fn caps(scope: Option<&str>, labels: &BTreeMap<String, String>, caps: [PeriodCaps; 2]) -> serde_json::Value {
    let run = ["scope", "overall"].into_iter().zip(caps).flat_map(|(owner, caps)| {
        [format!("{owner}_daily"), cap(caps.daily), format!("{owner}_monthly"), cap(caps.monthly)]
    });
    let scopes = scopes_of(scope, labels, caps).flat_map(|(id, name, caps)| args![id, json!((name, caps))]);
    json!({ "run": Args::from_iter(run), "scopes": Args::from_iter(scopes) })
}

fn spend_row(scope: &str, labels: &BTreeMap<String, String>) -> String {
    json!([scope, workflow(labels)]).to_string()
}

fn from_json<T: DeserializeOwned>(json: &str) -> Result<T, Error> {
    serde_json::from_str(json).map_err(|_| garbled())
}

fn number(fields: &Fields, name: &str) -> Option<u64> {
    fields.get(name)?.parse().ok()
}

fn count(fields: &Fields, name: &str) -> u64 {
    number(fields, name).unwrap_or_default()
}

fn record(fields: &Fields) -> Result<RunRecord, Error> {
    let text = |name: &str| fields.get(name).filter(|text| !text.is_empty()).cloned();
    let (money, cap) = (|name| Nanos(count(fields, name)), |name| number(fields, name).map(Nanos));
    let time = |millisecond| Timestamp::from_millisecond(millisecond).map_err(|_| garbled());
    let Profile { id, labels, started_at } = from_json(&text("profile").unwrap_or_default())?;
    Ok(RunRecord {
        id,
        labels,
        number: count(fields, "number"),
        scope: text("scope"),
        login: text("login"),
        scope_caps: PeriodCaps { daily: cap("scope_daily"), monthly: cap("scope_monthly") },
        overall_caps: PeriodCaps { daily: cap("overall_daily"), monthly: cap("overall_monthly") },
        started_at: time(started_at)?,
        expires_at: time(count(fields, "expires_at").cast_signed())?,
        revoked: count(fields, "revoked") > 0,
        generation: count(fields, "generation"),
        frozen: count(fields, "frozen") > 0,
        balance: Balance {
            max_turns: number(fields, "max_turns"),
            max_credits: cap("max_credits").map(|cap| cap + money("topped_up")),
            turns: count(fields, "turns"),
            reserved_turns: count(fields, "reserved_turns"),
            spent: money("spent"),
            reserved: money("reserved"),
            unbounded_call_open: count(fields, "unbounded") > 0,
        },
    })
}
