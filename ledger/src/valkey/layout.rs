//! How records are laid out in the store's hashes. The `.lua` files list the keys.

use std::collections::{BTreeMap, HashMap};

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tollgate_policy::money::Nanos;
use tollgate_policy::reservation::Balance;

use super::protocol::{Args, args, from_json, garbled, optional};
use crate::period::Totals;
use crate::records::workflow;
use crate::scopes::ScopeInfo;
use crate::store::Revocation;
use crate::{Activity, Details, Error, HistoryKey, PeriodCaps, Placement, Raise, RunRecord, Tally, Usage};

pub(super) type Fields = HashMap<String, String>;

/// The part of a run that never changes.
#[derive(Serialize, Deserialize)]
pub(super) struct Profile {
    pub(super) id: String,
    pub(super) labels: BTreeMap<String, String>,
    pub(super) started_at: i64,
    pub(super) actor: Option<String>,
}

/// A scope's name, caps and team. Format 1 has no team.
#[derive(Serialize, Deserialize)]
pub(super) struct StoredScope(pub(super) String, pub(super) PeriodCaps, #[serde(default)] pub(super) Option<String>);

pub(super) fn cap(cap: Option<Nanos>) -> String {
    optional(cap.map(|cap| cap.0))
}

/// The fields and values of a run's hash that say where it is placed.
pub(super) fn placement_fields(placement: &Placement) -> Args {
    let caps = [("scope", placement.scope_caps), ("team", placement.team_caps), ("overall", placement.overall_caps)];
    let caps = caps.into_iter().flat_map(|(owner, caps)| {
        [format!("{owner}_daily"), cap(caps.daily), format!("{owner}_monthly"), cap(caps.monthly)]
    });
    let [login, team] = [&placement.login, &placement.team].map(|name| name.as_deref().unwrap_or_default());
    caps.chain(args!["login", login, "team", team]).collect()
}

/// What `place` in `runs.lua` takes.
pub(super) fn placement(placement: &Placement, scope: Option<&str>, labels: &BTreeMap<String, String>) -> Value {
    json!({
        "run": placement_fields(placement),
        "scopes": scope_fields(placement.scopes(scope, labels)),
        "scope": scope.unwrap_or_default(),
        "rule": placement.login.as_deref().unwrap_or_default(),
    })
}

pub(super) fn scope_fields(scopes: impl IntoIterator<Item = ScopeInfo>) -> Args {
    scopes
        .into_iter()
        .flat_map(|scope| args![scope.id, json!(StoredScope(scope.name, scope.caps, scope.team))])
        .collect()
}

pub(super) fn scope((id, json): (String, String)) -> Result<ScopeInfo, Error> {
    from_json(&json).map(|StoredScope(name, caps, team)| ScopeInfo { id, name, caps, team })
}

pub(super) fn tally(text: &str) -> Result<Tally, Error> {
    let (count, last) = text.split_once(' ').ok_or_else(garbled)?;
    let last = last.parse().ok().and_then(|last| Timestamp::from_millisecond(last).ok());
    count.parse().ok().zip(last).map(|(count, last)| Tally { count, last }).ok_or_else(garbled)
}

/// What `add_activity` in `activity.lua` takes.
pub(super) fn activity(Activity { runs, tallies }: &Activity) -> Value {
    let runs =
        runs.iter().flat_map(|(id, stop)| args![id, stop.map(|stop| json!(stop).to_string()).unwrap_or_default()]);
    let tallies = tallies.iter().flat_map(|((topic, names), count)| args![topic, json!(names), count]);
    json!([Args::from_iter(runs), Args::from_iter(tallies)])
}

pub(super) fn totals(period: &Fields, owner: &str) -> Totals {
    let [spent, reserved, topped_up] =
        ["spent", "reserved", "topped_up"].map(|kind| Nanos(count(period, &format!("{kind}:{owner}"))));
    Totals { spent, reserved, topped_up }
}

/// What follows the first `:` in the names of `fields`, each once.
pub(super) fn owners(fields: &Fields) -> std::collections::BTreeSet<&str> {
    fields.keys().filter_map(|field| Some(field.split_once(':')?.1)).collect()
}

pub(super) fn spend_row(scope: &str, labels: &BTreeMap<String, String>) -> String {
    json!([scope, workflow(labels)]).to_string()
}

pub(super) fn history_row((key, numbers): (String, String)) -> Result<(HistoryKey, Usage), Error> {
    let ((scope, workflow), team, (provider, model)) = from_json(&key)?;
    let numbers = Vec::from_iter(numbers.split(' ').map(|number| number.parse().unwrap_or_default()));
    let usage = Usage::from_numbers(numbers.try_into().map_err(|_| garbled())?);
    Ok((HistoryKey { team, scope, workflow, provider, model }, usage))
}

pub(super) fn history_fields(key: &HistoryKey, usage: Usage) -> Args {
    let numbers = usage.to_numbers().map(|number| number.to_string()).join(" ");
    args![json!([[key.scope, key.workflow], key.team, [key.provider, key.model]]), numbers]
}

/// A count's name starts with `#`, and a text's with `=`.
pub(super) fn detail_fields(details: &Details) -> Args {
    let counts = details.counts.iter().flat_map(|(name, count)| [format!("#{name}"), optional(Some(*count))]);
    counts.chain(details.texts.iter().flat_map(|(name, text)| [format!("={name}"), text.clone()])).collect()
}

pub(super) fn details(fields: Fields) -> Details {
    let mut details = Details::default();
    for (field, value) in fields {
        match field.split_at_checked(1) {
            Some(("#", name)) => drop(details.counts.insert(name.to_owned(), value.parse().unwrap_or_default())),
            Some((_, name)) => drop(details.texts.insert(name.to_owned(), value)),
            None => {}
        }
    }
    details
}

pub(super) fn number(fields: &Fields, name: &str) -> Option<u64> {
    fields.get(name)?.parse().ok()
}

pub(super) fn count(fields: &Fields, name: &str) -> u64 {
    number(fields, name).unwrap_or_default()
}

pub(super) fn record(fields: &Fields) -> Result<RunRecord, Error> {
    let text = |name: &str| fields.get(name).filter(|text| !text.is_empty()).cloned();
    let (money, cap) = (|name| Nanos(count(fields, name)), |name| number(fields, name).map(Nanos));
    let time = |millisecond| Timestamp::from_millisecond(millisecond).map_err(|_| garbled());
    let Profile { id, labels, started_at, actor } = from_json(&text("profile").unwrap_or_default())?;
    let (more_credits, more_turns) = (money("topped_up"), count(fields, "topped_up_turns"));
    Ok(RunRecord {
        id,
        labels,
        actor,
        number: count(fields, "number"),
        scope: text("scope"),
        login: text("login"),
        team: text("team"),
        claims: text("claims"),
        scope_caps: PeriodCaps { daily: cap("scope_daily"), monthly: cap("scope_monthly") },
        team_caps: PeriodCaps { daily: cap("team_daily"), monthly: cap("team_monthly") },
        overall_caps: PeriodCaps { daily: cap("overall_daily"), monthly: cap("overall_monthly") },
        started_at: time(started_at)?,
        expires_at: time(count(fields, "expires_at").cast_signed())?,
        active_at: number(fields, "active_at").map(|at| time(at.cast_signed())).transpose()?,
        stop: text("stop").and_then(|json| from_json(&json).ok()),
        revoked: count(fields, "revoked") > 0,
        finished: count(fields, "revoked") == Revocation::ByItself as u64,
        generation: count(fields, "generation"),
        frozen: count(fields, "frozen") > 0,
        topped_up: Raise { nanos: more_credits.0.cast_signed(), turns: more_turns.cast_signed() },
        balance: Balance {
            max_turns: number(fields, "max_turns").map(|cap| cap.saturating_add(more_turns)),
            max_credits: cap("max_credits").map(|cap| cap + more_credits),
            turns: count(fields, "turns"),
            reserved_turns: count(fields, "reserved_turns"),
            spent: money("spent"),
            reserved: money("reserved"),
            unbounded_call_open: count(fields, "unbounded") > 0,
        },
    })
}
