//! The store that replicas share: Valkey or Redis. Each operation is one atomic step of a script; the `.lua` files
//! describe the keys.

mod endpoint;
mod export;
mod handle;
mod import;
mod layout;
mod link;
mod protocol;
mod sender;
mod sentinels;
mod standing;
mod write_log;

use std::collections::BTreeMap;
use std::time::Duration;

use async_trait::async_trait;
use base64::Engine;
use base64::prelude::BASE64_URL_SAFE_NO_PAD;
use futures_util::future::try_join_all;
use jiff::Timestamp;
use redis::FromRedisValue;
use serde_json::json;
use tollgate_policy::money::Nanos;

use self::endpoint::Endpoint;
pub(crate) use self::export::export;
pub(crate) use self::handle::Handle;
pub(crate) use self::import::import;
use self::layout::{Fields, Profile, StoredScope, cap, count, record};
use self::link::{Kind, Link};
use self::protocol::{Args, LARGEST, args, from_json, garbled, optional};
use crate::account::Backend;
use crate::history::StoredDay;
use crate::period::Period;
use crate::store::{Revision, Revocation, Store};
use crate::{
    Activity, Clock, Details, Error, NewRun, OVERALL, Options, Page, Placement, PolicyCaps, Raise, RunChanges,
    RunLimits, RunRecord, ScopeRecord, SpendRow, TALLY_DAYS, Tally, TokenHash,
};

/// How long closing waits for a store that is down.
const CLOSE_WITHIN: Duration = Duration::from_secs(5);
/// A token's key outlives it by this many milliseconds, since clocks differ.
const TOKEN_SLACK: i64 = 60_000;

pub(crate) struct Valkey {
    link: Link,
    clock: Clock,
}

impl Valkey {
    pub(crate) async fn open(url: &str, password: Option<&str>, options: Options) -> Result<Self, Error> {
        Ok(Self {
            clock: options.clock.clone(),
            link: Link::open(Endpoint::find(url, password).await?, options).await?,
        })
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
            "profile": json!(Profile { id: id.clone(), labels: run.labels.clone(), started_at, actor: run.actor.clone() }).to_string(),
            "max_turns": optional(run.max_turns),
            "max_credits": cap(run.max_credits),
            "replace_limits": run.replace_limits,
            "claims": run.claims.as_deref().unwrap_or_default(),
            "placement": layout::placement(&run.placement(), run.scope.as_deref(), &run.labels),
            "token": BASE64_URL_SAFE_NO_PAD.encode(run.token_hash),
            "token_life": ((expires_at - started_at).max(0) + TOKEN_SLACK).to_string(),
            "expires_at": expires_at.to_string(),
            "now": started_at.to_string(),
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

    async fn place(&self, run: RunRecord, placement: Placement, limits: RunLimits) -> Result<(), Error> {
        let placement = layout::placement(&placement, run.scope.as_deref(), &run.labels);
        self.ask(args!["place", run.id, placement, optional(limits.max_turns), cap(limits.max_credits)]).await
    }

    async fn apply_policy(&self, policy: PolicyCaps) -> Result<(), Error> {
        let rules = BTreeMap::from_iter(policy.rules.iter().map(|(rule, caps)| (rule, json!(caps).to_string())));
        self.ask(args!["apply_policy", json!({ "scopes": layout::scope_fields(policy.scopes()), "rules": rules })])
            .await
    }

    async fn revoke(&self, id: String, by: Revocation, now: Timestamp) -> Result<Option<RunRecord>, Error> {
        self.record(args!["revoke", id, now.as_millisecond(), by as u8]).await
    }

    async fn top_up_run(&self, id: String, raise: Raise) -> Result<(), Error> {
        self.ask(args!["top_up_run", id, raise.nanos, raise.turns]).await
    }

    async fn top_up_scope(&self, scope: String, day: Period, nanos: i64) -> Result<(), Error> {
        self.ask(args!["top_up_scope", scope, day.0, nanos]).await
    }

    async fn freeze(&self, scope: String, frozen: bool) -> Result<(), Error> {
        self.ask(args!["freeze", scope, frozen]).await
    }

    async fn scopes(&self, day: Period) -> Result<Vec<ScopeRecord>, Error> {
        let [day, month] = day.and_month().map(|period| format!("period:{}", period.0));
        let [scopes, frozen, rules, scope_rules, day, month] =
            self.hashes(["scopes", "frozen", "rules", "scope_rules", &day, &month]).await?;
        let records = scopes.into_iter().map(|fields| {
            let scope = layout::scope(fields)?;
            let mut names: Vec<String> = from_json(scope_rules.get(&scope.id).map_or("[]", String::as_str))?;
            names.sort();
            let current =
                names.into_iter().filter_map(|name| Some(from_json(rules.get(&name)?).map(|caps| (name, caps))));
            let is_frozen = frozen.contains_key(&scope.id);
            Ok(scope.record(is_frozen, current.collect::<Result<_, _>>()?, |owner| {
                [&day, &month].map(|period| layout::totals(period, owner))
            }))
        });
        records.collect()
    }

    async fn spend_in(&self, month: Period) -> Result<Vec<SpendRow>, Error> {
        let [scopes, spend] = self.hashes(["scopes", &format!("spend:{}", month.0)]).await?;
        let rows = layout::owners(&spend).into_iter().map(|row| {
            let (scope, workflow): (String, String) = from_json(row)?;
            let known = scopes.get(&scope).map(|json| from_json(json).map(|StoredScope(name, ..)| name)).transpose()?;
            let [turns, spent] = ["turns", "spent"].map(|kind| count(&spend, &format!("{kind}:{row}")));
            Ok(SpendRow { scope, name: known.unwrap_or_default(), workflow, turns, spent: Nanos(spent) })
        });
        rows.collect()
    }

    async fn history(&self, day: Period) -> Result<StoredDay, Error> {
        let [rows, period] = self.hashes([&format!("history:{}", day.0), &format!("period:{}", day.0)]).await?;
        let totals =
            layout::owners(&period).into_iter().map(|owner| (owner.to_owned(), layout::totals(&period, owner).spent));
        Ok(StoredDay {
            rows: rows.into_iter().map(layout::history_row).collect::<Result<_, _>>()?,
            totals: totals.collect(),
        })
    }

    async fn add_details(&self, id: String, details: Details) {
        self.link.add(args!["add_details", id, Details::MAX_NAMES, json!(layout::detail_fields(&details))]).await;
    }

    async fn details(&self, id: String) -> Result<Details, Error> {
        self.hashes([&format!("details:{id}")]).await.map(|[fields]| layout::details(fields))
    }

    async fn add_activity(&self, activity: Activity, now: Timestamp) -> Result<(), Error> {
        let (day, activity) = (Period::day_of(now).0, layout::activity(&activity));
        self.link.add(args!["add_activity", now.as_millisecond(), day, TALLY_DAYS + 1, activity]).await;
        Ok(())
    }

    async fn tallies(&self, topic: &'static str, day: Period) -> Result<Vec<(String, Tally)>, Error> {
        let [tallies] = self.hashes([&format!("tallies:{topic}:{}", day.0)]).await?;
        tallies.into_iter().map(|(names, tally)| Ok((names, layout::tally(&tally)?))).collect()
    }

    async fn changed_runs(&self, after: u64, most: usize) -> Result<RunChanges, Error> {
        let (runs, cursor): (Vec<Fields>, u64) = self.ask(args!["changed_runs", after.min(LARGEST), most]).await?;
        Ok(RunChanges { runs: runs.iter().map(record).collect::<Result<_, _>>()?, cursor })
    }

    async fn day_totals(&self, days: Vec<Period>) -> Result<Vec<Nanos>, Error> {
        let mut question = args!["day_totals"];
        question.extend(days.iter().map(|day| day.0.to_string()));
        self.ask::<Vec<u64>>(question).await.map(|totals| totals.into_iter().map(Nanos).collect())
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
