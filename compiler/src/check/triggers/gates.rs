//! Who may start a run, and when one is skipped.

use super::events::EVENTS;
use super::{Checker, Workflow};
use crate::plan::{Checks, RateLimit, Search};
use crate::yaml::{Field, Table};

const ROLES: [&str; 7] = ["admin", "maintainer", "maintain", "write", "triage", "read", "all"];
const WRITERS: [&str; 3] = ["admin", "maintain", "write"];
/// Only someone who can write causes these.
const TRUSTED_EVENTS: [&str; 3] = ["schedule", "workflow_dispatch", "merge_group"];
const ASSOCIATIONS: [&str; 8] =
    ["OWNER", "MEMBER", "COLLABORATOR", "CONTRIBUTOR", "FIRST_TIME_CONTRIBUTOR", "FIRST_TIMER", "MANNEQUIN", "NONE"];
const MIN_COOLDOWN_SECONDS: u64 = 300;

impl Checker<'_> {
    pub(super) fn gates(&self, on: &Table<'_>, workflow: &mut Workflow) {
        let (gates, triggers) = (&mut workflow.plan.gates, &mut workflow.triggers);
        let allowed = roles(&on.get("roles")).unwrap_or_else(writers);
        let is_trusted = triggers.events.entries().iter().all(|event| TRUSTED_EVENTS.contains(&event.key.as_str()));
        let is_implied =
            is_trusted && (allowed.iter().any(|role| role == "write") || !triggers.has("workflow_dispatch"));
        if !is_implied && !allowed.iter().any(|role| role == "all") {
            gates.roles = allowed;
        }
        gates.bots = bots(&on.get("bots"));
        gates.skip_roles = roles(&on.get("skip-roles")).unwrap_or_default();
        gates.skip_bots = bots(&on.get("skip-bots"));
        let by_event = on.get("skip-author-associations").table();
        for (event, field) in EVENTS.split(' ').map(|event| (event, by_event.get(event))).filter(|(_, it)| it.is_set())
        {
            gates.skip_author_associations.insert(event.into(), associations(&field));
        }
        (gates.stop_after, triggers.deadline_note) =
            self.deadline(&on.get("stop-after"), &workflow.plan.workflow.lock_file());
        gates.cooldown_seconds = cooldown(&on.get("cooldown"));
        gates.skip_if_match = search(&on.get("skip-if-match"), "max");
        gates.skip_if_no_match = search(&on.get("skip-if-no-match"), "min");
        gates.skip_if_check_failing = checks(&on.get("skip-if-check-failing").table());
        gates.user_rate_limit = rate_limit(&self.top.get("user-rate-limit"));
    }
}

pub(super) fn associations(field: &Field<'_>) -> Vec<String> {
    field.choices(&ASSOCIATIONS).into_iter().map(String::from).collect()
}

fn writers() -> Vec<String> {
    WRITERS.map(String::from).into()
}

fn roles(field: &Field<'_>) -> Option<Vec<String>> {
    field.value()?;
    if field.items().is_empty() && field.name.ends_with(".roles") {
        field.error("nobody could start this workflow", "list roles, or write `all`");
    }
    Some(field.choices(&ROLES).iter().map(|role| role.replace("maintainer", "maintain")).collect())
}

fn bots(field: &Field<'_>) -> Vec<String> {
    field.texts().iter().map(|name| name.trim().trim_end_matches("[bot]").into()).collect()
}

fn cooldown(field: &Field<'_>) -> Option<u64> {
    let time = field.text()?.parse::<jiff::SignedDuration>().ok().and_then(|time| u64::try_from(time.as_secs()).ok());
    time.filter(|seconds| *seconds >= MIN_COOLDOWN_SECONDS)
        .or_else(|| field.expected("a time of 5m or more, such as `1h30m`"))
}

fn search(field: &Field<'_>, count_key: &'static str) -> Option<Search> {
    let table = field.table_or_shorthand();
    let count = table.get(count_key).count(1..=1000).unwrap_or(1);
    let unscoped = table.get("scope").choice(&["none"]).is_some();
    Some(Search {
        query: if field.is_map() { table.get("query").required() } else { field.clone() }.text()?,
        count,
        unscoped,
    })
}

fn checks(table: &Table<'_>) -> Option<Checks> {
    table.field.is_on().then(|| Checks {
        include: table.get("include").texts(),
        exclude: table.get("exclude").texts(),
        branch: table.get("branch").text(),
        allow_pending: table.get("allow-pending").flag() == Some(true),
    })
}

fn rate_limit(field: &Field<'_>) -> Option<RateLimit> {
    field.value()?;
    let table = field.table();
    let most = table.get("max-runs-per-window").or(table.get("max-runs")).or(table.get("max"));
    let events = Vec::from_iter(EVENTS.split(' ').chain(["schedule"]));
    Some(RateLimit {
        max_runs: most.required().count(1..=10).unwrap_or(1),
        window_minutes: table.get("window").count(1..=180).unwrap_or(60),
        events: table.get("events").choices(&events).into_iter().map(String::from).collect(),
        ignored_roles: roles(&table.get("ignored-roles")).unwrap_or_else(writers),
    })
}
