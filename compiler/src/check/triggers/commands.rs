//! Slash commands and label commands.

use super::events::one_of;
use super::{Triggers, Workflow};
use crate::expression::quote;
use crate::host::is_made_of;
use crate::plan::{LabelCommand, SlashCommand};
use crate::yaml::{Field, Node, Table, map};

const BODY: &[&str] = &["opened", "edited", "reopened"];
const COMMENT: &[&str] = &["created", "edited"];

/// Where a command may be typed, its Actions event, and that event's types.
const PLACES: [(&str, &str, &[&str]); 7] = [
    ("issues", "issues", BODY),
    ("issue_comment", "issue_comment", COMMENT),
    ("pull_request", "pull_request", BODY),
    ("pull_request_comment", "issue_comment", COMMENT),
    ("pull_request_review_comment", "pull_request_review_comment", COMMENT),
    ("discussion", "discussion", COMMENT),
    ("discussion_comment", "discussion_comment", COMMENT),
];

const TEXT: &str = "github.event.comment.body || github.event.issue.body || github.event.pull_request.body || github.event.discussion.body";

pub(super) fn read(on: &Table<'_>, workflow: &mut Workflow) {
    let label = on.get("label_command");
    if label.is_on() {
        workflow.plan.gates.label_command = Some(label_command(&label, workflow));
    }
    let slash = on.get("slash_command");
    if slash.is_on() {
        workflow.plan.gates.slash_command = Some(slash_command(&slash, workflow));
    }
}

/// The names, which default to the workflow's own.
fn names(table: &Table<'_>, workflow: &Workflow) -> Vec<String> {
    if table.get("strategy").choice(&["inline", "centralized", "decentralized"]) == Some("centralized") {
        table.get("strategy").ignore("the workflow listens for its own command, with no router");
    }
    let named = table.get("name").or(table.get("names"));
    let names = if table.field.is_map() { named.texts() } else { table.field.texts() };
    if names.is_empty() { vec![workflow.plan.workflow.id().into()] } else { names }
}

fn slash_command(field: &Field<'_>, workflow: &mut Workflow) -> SlashCommand {
    let table = field.table_or_shorthand();
    let names =
        Vec::from_iter(names(&table, workflow).iter().map(|name| name.trim().trim_start_matches('/').to_owned()));
    if !names.iter().all(|name| is_made_of(name, "-_.:")) {
        field.nearest(["name"]).error("a command is one word of letters, digits, `-`, `_`, `.` and `:`", "");
    }
    let chosen = table.get("events").choices(&Vec::from_iter(PLACES.map(|(place, ..)| place).into_iter().chain(["*"])));
    let is_chosen = |place: &str| chosen.is_empty() || chosen.contains(&"*") || chosen.contains(&place);
    let (triggers, mut command) = (&mut workflow.triggers, SlashCommand::default());
    for (_, event, types) in PLACES.into_iter().filter(|(place, ..)| is_chosen(place)) {
        if !command.events.iter().any(|known| known == event)
            && let Some(own_types) = listen(triggers, event, types)
        {
            command.events.push(event.into());
            command.except.extend(own_types.iter().map(|action| format!("{event}.{action}")));
        }
    }
    if command.events.is_empty() {
        let hint = "give those events `types`";
        field.error("the workflow already runs on every event where this command could be typed", hint);
    }
    let mut ways = vec![format!("!({})", one_of("github.event_name", &command.events))];
    if !command.except.is_empty() {
        ways.push(one_of("format('{0}.{1}', github.event_name, github.event.action)", &command.except));
    }
    let or_command = |test: &str| {
        let commands = names.iter().map(|name| format!("{test}({TEXT}, {})", quote(&format!("/{name}"))));
        Vec::from_iter(ways.iter().cloned().chain(commands)).join(" || ")
    };
    // The gate checks the command's position. This only saves starting a runner.
    triggers.conditions.push(or_command("contains"));
    triggers.is_wanted.push(or_command("startsWith"));
    match (is_chosen("issue_comment"), is_chosen("pull_request_comment")) {
        (true, false) => triggers.require_on("issue_comment", "!github.event.issue.pull_request"),
        (false, true) => triggers.require_on("issue_comment", "github.event.issue.pull_request"),
        _ => {}
    }
    workflow.plan.workflow.commands = names;
    command
}

fn label_command(field: &Field<'_>, workflow: &mut Workflow) -> LabelCommand {
    let table = field.table_or_shorthand();
    let names = names(&table, workflow);
    let all = ["issues", "pull_request", "discussion"];
    let chosen = table.get("events").choices(&["issues", "pull_request", "discussion", "*"]);
    let (triggers, mut only_for_command) = (&mut workflow.triggers, Vec::new());
    for event in all.into_iter().filter(|event| chosen.is_empty() || chosen.contains(&"*") || chosen.contains(event)) {
        if listen(triggers, event, &["labeled"]).is_some_and(|own| !own.iter().any(|action| action == "labeled")) {
            only_for_command.push(event);
        }
    }
    if !only_for_command.is_empty() {
        let (events, label) =
            (one_of("github.event_name", &only_for_command), one_of("github.event.label.name", &names));
        let condition = format!("github.event.action != 'labeled' || !({events}) || {label}");
        triggers.is_wanted.push(condition.clone());
        triggers.conditions.push(condition);
    }
    let input = triggers.events.slot("workflow_dispatch").slot("inputs").slot("item_number");
    if input.is_null() {
        *input =
            map!["description" => "The issue, pull request or discussion", "type" => "string", "required" => false];
    }
    LabelCommand { names, keep_label: table.get("remove_label").flag() == Some(false) }
}

/// Adds `types` to an event, and returns those that it had. `None`: it already has them all.
fn listen(triggers: &mut Triggers, event: &str, types: &[&str]) -> Option<Vec<String>> {
    let own: Vec<String> = match triggers.events.get(event).map(|settings| settings.get("types")) {
        None => Vec::new(),
        Some(Some(types)) => types.items().iter().filter_map(Node::text).map(String::from).collect(),
        Some(None) if event == "pull_request" => ["opened", "synchronize", "reopened"].map(String::from).into(),
        Some(None) => return None,
    };
    let added = types.iter().copied().filter(|action| !own.iter().any(|known| known == action));
    triggers.events.slot(event).set("types", Vec::from_iter(own.iter().map(String::as_str).chain(added)));
    Some(own)
}
