//! Long-lived keys. A key is a run that lasts for months, in a scope of its own that has its daily and monthly caps.

use std::time::Duration;

use futures_util::future::try_join_all;
use serde::Deserialize;
use serde_json::{Value, json};
use tollgate_ledger::{NewRun, PeriodCaps, RunRecord, ScopeRecord};
use tollgate_policy::money::Nanos;
use tollgate_policy::server::is_plain_name;
use tollgate_proxy::host::Refusal;

use super::start::{issue, unknown_team};
use super::{Call, Reply, created, invalid, view};
use crate::admins::Admin;
use crate::front::not_found;
use crate::tenants::Origin;
use crate::{Server, token};

/// A key's scope has this and the key's name, as its id and as its name.
pub(crate) const KEY_PREFIX: &str = "key:";
const DAY: u64 = 24 * 3600;
const USUAL_LIFETIME: u64 = 90 * DAY;
const LONGEST_LIFETIME: u64 = 731 * DAY;

#[derive(Deserialize)]
#[serde(deny_unknown_fields, expecting = "an object")]
struct KeyRequest {
    name: String,
    team: Option<String>,
    /// In seconds.
    expires_in: Option<u64>,
    daily_ai_credits: Option<f64>,
    monthly_ai_credits: Option<f64>,
    /// Over the key's whole life.
    max_ai_credits: Option<f64>,
}

pub(super) async fn create(call: &Call<'_>, admin: &Admin) -> Reply {
    let (server, rules, asked) = (call.server, call.server.rules(), call.parse::<KeyRequest>()?);
    if !is_plain_name(&asked.name) {
        return Err(invalid("a key's name has up to 64 letters, digits and the signs - _ . @"));
    }
    let lifetime = asked.expires_in.unwrap_or(USUAL_LIFETIME);
    if !(1..=LONGEST_LIFETIME).contains(&lifetime) {
        return Err(invalid("a key lasts from one second to two years."));
    }
    let cap = |credits: Option<f64>| {
        credits
            .map(|credits| Nanos::from_credits(credits).ok_or_else(|| invalid("a cap must be 0 or more.")))
            .transpose()
    };
    let (mut caps, max_credits) = (
        PeriodCaps { daily: cap(asked.daily_ai_credits)?, monthly: cap(asked.monthly_ai_credits)? },
        cap(asked.max_ai_credits)?,
    );
    let team_caps = asked
        .team
        .as_ref()
        .and_then(|team| rules.settings.teams.get(team))
        .map_or_else(PeriodCaps::default, |caps| (*caps).into());
    // No key is made without a ceiling by oversight.
    if [caps, team_caps] == [PeriodCaps::default(); 2] && max_credits.is_none() {
        caps.daily = rules.general.gate.policy.budget.max_credits;
    }
    let admission = rules.admission(&Origin::Key { team: asked.team, caps }).ok_or_else(|| unknown_team(&rules))?;
    let scope = scope_of(&asked.name);
    if !server.ledger.newest_runs_of(&scope, true, 10).await?.is_empty() {
        return Err(invalid(format_args!("a key named {} is in use. Revoke it, or choose another name.", asked.name)));
    }
    let run = NewRun {
        labels: [("repository".into(), scope.clone()), ("key".into(), asked.name)].into(),
        scope: Some(scope),
        actor: Some(admin.name.clone()),
        max_credits,
        ..NewRun::default()
    };
    let (record, mut reply) =
        issue(call, admission, run, token::generate(token::KEY), Duration::from_secs(lifetime)).await?;
    (reply["name"], reply["key"]) = (json!(record.labels.get("key")), reply["token"].clone());
    (reply["daily_ai_credits"], reply["monthly_ai_credits"]) =
        (json!(caps.daily.map(Nanos::credits)), json!(caps.monthly.map(Nanos::credits)));
    Ok(created(&reply))
}

/// The latest key of each name.
pub(super) async fn list(server: &Server) -> Result<Value, Refusal> {
    let mut scopes = server.ledger.scopes().await?;
    scopes.retain(|scope| scope.id.starts_with(KEY_PREFIX));
    let mut keys = Vec::new();
    for scope in &scopes {
        keys.extend(
            server.ledger.newest_runs_of(&scope.id, false, 1).await?.first().map(|run| describe(server, run, scope)),
        );
    }
    Ok(json!({ "keys": keys }))
}

pub(super) async fn revoke(server: &Server, name: &str, admin: &Admin) -> Result<Value, Refusal> {
    let name = name.replace("%40", "@");
    // Two admins may have made the same name at the same moment.
    let live = server.ledger.newest_runs_of(&scope_of(&name), true, 10).await?;
    if live.is_empty() {
        return Err(not_found("no key in use has that name."));
    }
    try_join_all(live.iter().map(|run| super::revoke(server, run, &admin.name))).await?;
    Ok(json!({ "name": name, "state": "revoked" }))
}

fn scope_of(name: &str) -> String {
    format!("{KEY_PREFIX}{}", name.to_lowercase())
}

fn describe(server: &Server, run: &RunRecord, scope: &ScopeRecord) -> Value {
    let (mut key, mut scope) = (view::run(server, run), view::scope(scope));
    (key["name"], key["today"], key["this_month"]) =
        (json!(run.labels.get("key")), scope["today"].take(), scope["this_month"].take());
    key
}
