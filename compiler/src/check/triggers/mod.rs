//! `on`: Actions' own events, and the format's additions, which become conditions and gates.

mod commands;
mod cron;
mod deadline;
mod events;
mod gates;
mod phrases;
mod schedule;
mod shapes;

use tollgate_outputs::Access;

use super::{Checker, Permissions, Token, Workflow, permissions, steps};
use crate::expression;
use crate::plan::StatusComment;
use crate::yaml::{Field, Node, Table, map};

/// Holds the text of `on: TEXT` when an import has added keys beside it.
pub(crate) const SHORTHAND: &str = "";

const REACTIONS: [&str; 10] = ["+1", "1", "-1", "laugh", "confused", "heart", "hooray", "rocket", "eyes", "none"];

#[derive(Default)]
pub(crate) struct Triggers {
    /// What Actions reads.
    pub events: Node,
    /// All must hold for the first job to run.
    pub conditions: Vec<String>,
    pub approval: Option<String>,
    pub steps: Vec<Node>,
    pub step_permissions: Permissions,
    pub needs: Vec<Node>,
    pub token: Token,
    pub stale_check: bool,
    /// How a relative `stop-after` was fixed, for the next compile to find.
    pub deadline_note: Option<String>,
    /// Whether the event is one of the workflow's commands, or else an event that needs none.
    pub is_wanted: Vec<String>,
    /// What reactions, comments, labels and locks need.
    pub writes: Permissions,
}

impl Triggers {
    fn has(&self, event: &str) -> bool {
        self.events.get(event).is_some()
    }

    fn require_on(&mut self, event: &str, condition: &str) {
        self.conditions.push(format!("github.event_name != '{event}' || {condition}"));
    }

    /// The scopes for writing where these events happen.
    fn subject_scopes(&self) -> Permissions {
        let scopes = self.events.entries().iter().flat_map(|event| match event.key.as_str() {
            "issues" => ["issues"].as_slice(),
            "issue_comment" => &["issues", "pull-requests"],
            name if name.starts_with("pull_request") => &["issues", "pull-requests"],
            name if name.starts_with("discussion") => &["discussions"],
            _ => &[],
        });
        scopes.map(|scope| (*scope, Access::Write)).collect()
    }
}

impl Checker<'_> {
    pub(super) fn triggers(&self, workflow: &mut Workflow) {
        let written = self.top.get("on");
        let spelled_out = map!["on" => spell_out(&written, &mut workflow.triggers)];
        let on = Field::root(&spelled_out, written.report).child("on").table();
        self.events(&on, workflow);
        commands::read(&on, workflow);
        if workflow.triggers.events.entries().is_empty() && !written.report.failed() {
            written.error("`on` names no event", "add one, such as `workflow_dispatch:`");
        }
        declare_context(&self.top.field, &mut workflow.triggers);
        events::guard_forks(&on, &mut workflow.triggers);
        self.gates(&on, workflow);
        feedback(&on, workflow);

        let triggers = &mut workflow.triggers;
        triggers.approval = on.get("manual-approval").text();
        triggers.steps = steps::read(&on.get("steps"));
        triggers.step_permissions = permissions::read(&on.get("permissions"));
        triggers.needs = on.get("needs").items().iter().filter_map(Field::cloned).collect();
        triggers.token = Token::read(&on).or_else(|| Token::app(&self.top.get("github-app"))).unwrap_or_default();
        on.ignore("allow-bot-authored-trigger-comment", "the role of whoever edits a comment is what counts");
        on.ignore("report-blocked-version", "Tollgate never checks its version");
        if on.get("restore-memory").flag() == Some(true) {
            on.refuse("restore-memory", "read the memory in `steps`, which run once it is in place");
        }
        let stale_check = on.get("stale-check").choice(&["true", "false", "full"]);
        triggers.stale_check = stale_check != Some("false");
        workflow.plan.prompt.hash_bodies = stale_check == Some("full");
    }
}

/// gh-aw gives each workflow this input unasked, so authors read it without declaring it.
fn declare_context(top: &Field<'_>, triggers: &mut Triggers) {
    const INPUT: &str = "aw_context";
    let Some(frontmatter) = top.node else { return };
    let mut paths = ["inputs", "github"].into_iter().flat_map(|context| expression::references(frontmatter, context));
    if !paths.any(|path| path.last().is_some_and(|name| name == INPUT)) {
        return;
    }
    for event in ["workflow_dispatch", "workflow_call"] {
        let input = triggers.events.get_mut(event).map(|settings| settings.slot("inputs").slot(INPUT));
        if let Some(input) = input.filter(|input| input.is_null()) {
            *input = map!["description" => "The caller's context, as JSON", "type" => "string", "required" => false];
        }
    }
}

/// `on` as a map, whichever way it was written.
fn spell_out(field: &Field<'_>, triggers: &mut Triggers) -> Node {
    let mut on = field.cloned().filter(Node::is_map).unwrap_or_else(Node::empty_map);
    let shorthand = if field.is_map() { field.child(SHORTHAND) } else { field.clone() };
    on.remove(SHORTHAND);
    for item in shorthand.items() {
        let Some(text) = item.text() else { continue };
        match phrases::expand(text.trim()) {
            Some(mut expanded) => {
                expanded.visit_mut("", &mut |_, scalar| scalar.span = item.span());
                for entry in expanded.entries_mut() {
                    entry.span = item.span();
                    if let Some(condition) = phrases::take_condition(&mut entry.value) {
                        triggers.require_on(&entry.key, &condition);
                    }
                    on.remove(&entry.key);
                    on.push_entry(entry.clone());
                }
            }
            None if text.trim() == "security alert" => item
                .error("Actions has no event for a security alert", "use a schedule, and the toolset `code_security`"),
            None => item.error(
                format!("`{text}` is not a trigger"),
                "name an event such as `issues`, or a schedule such as `daily`",
            ),
        }
    }
    on
}

fn feedback(on: &Table<'_>, workflow: &mut Workflow) {
    let is_command = workflow.plan.gates.has_command();
    let activation = &mut workflow.plan.activation;
    let reaction = on.get("reaction").table_or_shorthand();
    let kind = if reaction.field.is_map() { reaction.get("type") } else { reaction.field.clone() };
    for place in ["issues", "pull-requests", "discussions"].map(|key| reaction.get(key)) {
        if place.flag() == Some(false) {
            place.ignore("the reaction is added wherever the event happens");
        }
    }
    let kind = kind.choice(&REACTIONS).or((is_command || reaction.field.is_map()).then_some("eyes"));
    let scopes = workflow.triggers.subject_scopes();
    let kind = kind.filter(|kind| *kind != "none" && !scopes.is_empty());
    activation.reaction = kind.map(|kind| if kind == "1" { "+1" } else { kind }.into());

    let status = on.get("status-comment").table();
    let [issues, pull_requests, discussions] =
        ["issues", "pull-requests", "discussions"].map(|key| status.get(key).flag() != Some(false));
    let is_wanted = if status.field.is_set() { status.field.is_on() } else { is_command };
    activation.status_comment =
        (is_wanted && !scopes.is_empty()).then_some(StatusComment { issues, pull_requests, discussions });

    let removes_label = workflow.plan.gates.label_command.as_ref().is_some_and(|command| !command.keep_label);
    if activation.reaction.is_some() || activation.status_comment.is_some() || removes_label {
        workflow.triggers.writes = scopes;
    }
    if !activation.lock_on.is_empty() {
        workflow.triggers.writes.insert("issues", Access::Write);
    }
}
