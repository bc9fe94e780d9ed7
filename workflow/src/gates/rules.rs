//! Each gate as a function of what is known.

use jiff::{SignedDuration, Timestamp};
use serde_json::Value;
use tollgate_outputs::Context;
use tollgate_plan::event_text;
use tollgate_plan::{Checks, Gates, LabelCommand, RateLimit};

use crate::{is_among, items, text};

/// Why a gate does not let the run go ahead.
#[derive(Debug, PartialEq, Eq)]
pub(super) struct Skip(pub(super) String);

/// No person starts these.
const UNATTENDED: [&str; 2] = ["schedule", "merge_group"];
const ROLES: [&str; 5] = ["admin", "maintain", "write", "triage", "read"];

/// The gates that need only the event. Gives the slash command that matched.
pub(super) fn on_event(gates: &Gates, context: &Context, actor: &str) -> Result<Option<String>, Skip> {
    if bot_name(context, actor).is_some_and(|name| is_among(&gates.skip_bots, name)) {
        return Err(Skip(format!("{actor} is in `skip-bots`")));
    }
    let subjects = ["comment", "review", "issue", "pull_request", "discussion"];
    let association = subjects.iter().find_map(|name| context.event[name]["author_association"].as_str());
    if let Some((association, skipped)) = association.zip(gates.skip_author_associations.get(&context.event_name))
        && is_among(skipped, association)
    {
        return Err(Skip(format!("the author's association, {association}, is in `skip-author-associations`")));
    }
    let Some(slash) = &gates.slash_command else { return Ok(None) };
    let pair = format!("{}.{}", context.event_name, text(&context.event["action"]));
    if !slash.events.contains(&context.event_name) || slash.except.contains(&pair) {
        return Ok(None);
    }
    match slash_command(context) {
        Some(command) => Ok(Some(command.into())),
        None => Err(Skip(format!("the text does not start with /{}", context.commands.join(" or /")))),
    }
}

/// The workflow's command that is the first word of the event's text.
pub fn slash_command(context: &Context) -> Option<&str> {
    let body = event_text(&context.event).body;
    let word = body.split_whitespace().next()?.strip_prefix('/')?;
    context.commands.iter().map(String::as_str).find(|command| *command == word)
}

/// The label that was just added, if it is one of the workflow's commands.
pub fn label_command<'a>(command: &LabelCommand, event: &'a Value) -> Option<&'a str> {
    event["label"]["name"].as_str().filter(|name| event["action"] == "labeled" && is_among(&command.names, name))
}

/// A person's account may have a bot's name, less the suffix.
fn bot_name<'a>(context: &Context, actor: &'a str) -> Option<&'a str> {
    let sender = &context.event["sender"];
    actor.strip_suffix("[bot]").or((sender["type"] == "Bot" && sender["login"] == actor).then_some(actor))
}

pub(super) fn is_attended(context: &Context) -> bool {
    !UNATTENDED.contains(&context.event_name.as_str())
}

/// From GitHub's reply about a collaborator. A custom role counts as the one that it extends.
pub(crate) fn role(reply: &Value) -> &str {
    let known = |key: &str| reply[key].as_str().filter(|role| ROLES.contains(role));
    known("role_name").or_else(|| known("permission")).unwrap_or("none")
}

pub(super) fn is_listed_bot(gates: &Gates, context: &Context, actor: &str) -> bool {
    // Anyone can get a bot to push to a pull request of theirs.
    let lends_its_name =
        context.event["action"] == "synchronize" && context.event["pull_request"]["user"]["login"] != actor;
    !lends_its_name && bot_name(context, actor).is_some_and(|name| is_among(&gates.bots, name))
}

/// Another workflow's job has dispatched this one. Its bot has no role, but needed a token that can write.
pub(super) fn is_own_dispatch(gates: &Gates, context: &Context, actor: &str) -> bool {
    let is_dispatch = matches!(context.event_name.as_str(), "workflow_dispatch" | "repository_dispatch");
    is_dispatch && actor == "github-actions[bot]" && (gates.roles.is_empty() || is_among(&gates.roles, "write"))
}

/// The compiler gives a label's command the input `item_number`. With it, another workflow's agent could aim this
/// one's writes at any item.
pub(super) fn on_relayed_item(gates: &Gates, context: &Context, actor: &str) -> Result<(), Skip> {
    let is_relayed = context.event_name == "workflow_dispatch" && actor.ends_with("[bot]") && context.trigger.is_some();
    if gates.label_command.is_some() && is_relayed && !is_listed_bot(gates, context, actor) {
        return Err(Skip(format!("{actor} chose the item for a label's command, and is not in `bots`")));
    }
    Ok(())
}

pub(super) fn on_role(gates: &Gates, actor: &str, role: &str) -> Result<(), Skip> {
    if is_among(&gates.skip_roles, role) {
        Err(Skip(format!("{actor} has the role {role}, which is in `skip-roles`")))
    } else if !gates.roles.is_empty() && !is_among(&gates.roles, role) {
        Err(Skip(format!("{actor} has the role {role}, and `roles` asks for {}", gates.roles.join(" or "))))
    } else {
        Ok(())
    }
}

pub(super) fn is_limited(limit: &RateLimit, event_name: &str) -> bool {
    if limit.events.is_empty() { event_name != "schedule" } else { is_among(&limit.events, event_name) }
}

/// The workflow's other runs that did something, of those that GitHub listed.
pub(crate) fn other_runs<'a>(runs: &'a [Value], context: &Context) -> impl Iterator<Item = &'a Value> {
    let own = context.run_id.parse::<u64>().ok();
    runs.iter().filter(move |run| run["id"].as_u64() != own && run["conclusion"] != "skipped")
}

pub(crate) fn is_within(time: &Value, period: SignedDuration, now: Timestamp) -> bool {
    text(time).parse::<Timestamp>().is_ok_and(|time| now.duration_since(time) < period)
}

/// `runs` are check runs. Those of this very run are still going, and do not count.
pub(super) fn on_checks(checks: &Checks, runs: &[Value], statuses: &Value, run_id: &str) -> Result<(), Skip> {
    let own = format!("/actions/runs/{run_id}/");
    let runs = runs.iter().filter(|run| !text(&run["details_url"]).contains(&own));
    let runs = runs.map(|run| (text(&run["name"]), run["conclusion"].as_str().unwrap_or("pending")));
    let statuses = items(&statuses["statuses"]).iter().map(|status| (text(&status["context"]), text(&status["state"])));
    let counts =
        |name: &str| (checks.include.is_empty() || is_among(&checks.include, name)) && !is_among(&checks.exclude, name);
    let is_fine = |state: &str| {
        matches!(state, "success" | "neutral" | "skipped") || (state == "pending" && checks.allow_pending)
    };
    match runs.chain(statuses).find(|(name, state)| counts(name) && !is_fine(state)) {
        Some((name, state)) => Err(Skip(format!("the check {name:?} has not passed ({state})"))),
        None => Ok(()),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;
    use tollgate_plan::SlashCommand;

    use super::*;
    use crate::testing::context;

    #[test]
    fn a_command_counts_only_as_the_first_word() {
        let slash = SlashCommand { events: vec!["issue_comment".into()], except: Vec::new() };
        let gates = Gates { slash_command: Some(slash), ..Gates::default() };
        let matched = |event_name, body| {
            let mut context = context(event_name, json!({"issue": {"body": "/fix"}, "comment": {"body": body}}));
            context.commands = vec!["fix".into()];
            on_event(&gates, &context, "asker").ok()
        };
        for body in ["/fix", " /fix it", "/fix\r\nplease"] {
            assert_eq!(matched("issue_comment", body), Some(Some("fix".into())), "{body}");
        }
        for body in ["please /fix", "/fixed", "`/fix`", "> /fix", ""] {
            assert_eq!(matched("issue_comment", body), None, "{body}");
        }
        assert_eq!(matched("workflow_dispatch", ""), Some(None));
    }

    #[test]
    fn roles_match_exactly_and_a_custom_role_counts_as_its_base() {
        let gates = Gates { roles: vec!["write".into()], ..Gates::default() };
        let passes = |reply: Value| on_role(&gates, "asker", role(&reply)).is_ok();
        assert!(passes(json!({"role_name": "write", "permission": "write"})));
        assert!(passes(json!({"role_name": "Release manager", "permission": "write"})));
        assert!(!passes(json!({"role_name": "admin", "permission": "admin"})));
        assert!(!passes(Value::Null));
    }

    #[test]
    fn a_listed_bot_is_not_a_namesake_or_a_stranger_s_helper() {
        let gates = Gates { bots: vec!["renovate".into()], ..Gates::default() };
        let pushed = |author| {
            context("pull_request", json!({"action": "synchronize", "pull_request": {"user": {"login": author}}}))
        };
        assert!(is_listed_bot(&gates, &pushed("renovate[bot]"), "renovate[bot]"));
        assert!(!is_listed_bot(&gates, &pushed("renovate"), "renovate"));
        assert!(!is_listed_bot(&gates, &pushed("stranger"), "renovate[bot]"));
    }

    #[test]
    fn a_pending_check_counts_as_failing_unless_it_is_this_run_s() {
        let runs = [json!({"name": "agent", "details_url": "/actions/runs/50/job/1"}), json!({"name": "build"})];
        let decide = |checks| on_checks(&checks, &runs, &Value::Null, "50");
        assert!(decide(Checks::default()).unwrap_err().0.contains("build"));
        assert_eq!(decide(Checks { allow_pending: true, ..Checks::default() }), Ok(()));
        assert_eq!(decide(Checks { exclude: vec!["build".into()], ..Checks::default() }), Ok(()));
    }
}
