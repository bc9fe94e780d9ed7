//! Actions' events, less the keys that become conditions.

use super::{Checker, Triggers, Workflow, gates, schedule, shapes};
use crate::expression::quote;
use crate::yaml::{Field, Node, Table, map};

pub(super) const EVENTS: &str = "branch_protection_rule check_run check_suite create delete deployment deployment_status \
    discussion discussion_comment fork gollum image_version issue_comment issues label merge_group milestone page_build \
    public pull_request pull_request_review pull_request_review_comment pull_request_target push registry_package \
    release repository_dispatch status watch workflow_call workflow_dispatch workflow_run";

const FROM_FORKS: [&str; 2] = ["pull_request", "pull_request_target"];

impl Checker<'_> {
    pub(super) fn events(&self, on: &Table<'_>, workflow: &mut Workflow) {
        on.pass(&Vec::from_iter(EVENTS.split(' ')));
        let written = on.field.entries();
        for (event, field) in written.iter().filter(|(key, _)| EVENTS.split(' ').any(|event| event == *key)) {
            let table = field.table();
            workflow.triggers.events.set(event, table.pass(shapes::keys(event)).filled());
            shapes::check(event, &table);
            self.filters(event, &table, workflow);
        }
        let triggers = &mut workflow.triggers;
        let labels = on.get("labels").texts();
        if !labels.is_empty() {
            triggers.conditions.push(format!("!github.event.label || {}", one_of("github.event.label.name", &labels)));
        }
        let field = on.get("schedule");
        let entries = field.items();
        let crons = Vec::from_iter(entries.iter().enumerate().filter_map(|(index, entry)| self.cron(entry, index)));
        triggers.events.set_some("schedule", Node::from(crons).filled());
        if field.is_set() && entries.is_empty() {
            field.ignore("it names no time; write one such as `schedule: daily`");
        } else if field.is_set() && !field.is_list() {
            triggers.events.slot("workflow_dispatch");
        }
    }

    fn cron(&self, entry: &Field<'_>, index: usize) -> Option<Node> {
        let table = entry.table_or_shorthand();
        let (zone, field) =
            (table.pass(&["timezone"]), if entry.is_map() { table.get("cron").required() } else { entry.clone() });
        let repository = self.options.schedule_seed.as_deref().unwrap_or_else(|| self.workspace.host.slug());
        let seed = format!("{repository}/{}#{index}", self.path);
        let hint = "write a cron, or text such as `daily`, `daily around 14:00`, `weekly on monday` or `every 6h`";
        let cron = schedule::cron(&field.text()?, &seed).map_err(|why| field.error(why, hint)).ok()?;
        if cron.starts_with("0 ") && field.text().as_ref() == Some(&cron) {
            let hint = "text such as `daily around 9:00` picks another minute";
            field.warn("Actions delays or drops runs at the start of an hour", hint);
        }
        Some(map!["cron" => cron].with(&zone))
    }

    fn filters(&self, event: &str, table: &Table<'_>, workflow: &mut Workflow) {
        let triggers = &mut workflow.triggers;
        let mut limit = |key, path| {
            let values = table.get(key).texts();
            (!values.is_empty()).then(|| triggers.require_on(event, &one_of(path, &values)));
        };
        match event {
            "deployment_status" => limit("state", "github.event.deployment_status.state"),
            "workflow_run" => {
                limit("conclusion", "github.event.workflow_run.conclusion");
                let run = "github.event.workflow_run";
                triggers.require_on(event, &format!("{run}.repository.id == github.repository_id && {run}.head_repository.id == github.repository_id"));
                if table.get("workflows").texts().is_empty() {
                    table.field.error("`workflow_run` needs `workflows`", "list the names of those to follow");
                }
                self.check_followed(&table.get("workflows"));
                if !table.get("branches").is_set() && !table.get("branches-ignore").is_set() {
                    table.field.add(self.newly_strict, "a run on any branch starts this workflow", "add `branches`");
                }
            }
            "pull_request" | "pull_request_target" => {
                table.get("forks");
                if event == "pull_request_target" {
                    let message = "GitHub blocks this event in a public repository, unless an Actions policy allows it";
                    table
                        .field
                        .warn(message, "allow it in the repository's settings for Actions, or use `pull_request`");
                }
                // These two answer warnings of gh-aw's. The author's checkouts are made as written.
                table.pass(&["acknowledge-risk", "allowed-checkouts"]);
                if let Some(draft) = table.get("draft").flag() {
                    triggers.require_on(event, &format!("github.event.pull_request.draft == {draft}"));
                }
            }
            "issues" | "issue_comment" if table.get("lock-for-agent").flag() == Some(true) => {
                workflow.plan.activation.lock_on.push(event.into());
            }
            _ => {}
        }
        match event.starts_with("pull_request").then(|| table.get("max-stack").text()).flatten().as_deref() {
            None | Some("-1") => {}
            Some("1") => {
                let stack = "github.event.pull_request.stack";
                triggers.require_on(event, &format!("!{stack} || {stack}.position == {stack}.size"));
            }
            Some(_) => table.get("max-stack").refuse("write 1 for the top of a stack, or -1 for all of it"),
        }
        if matches!(event, "issues" | "discussion") || FROM_FORKS.contains(&event) {
            let names = table.get("names").texts();
            if !names.is_empty() {
                let is_named = one_of("github.event.label.name", &names);
                triggers.require_on(event, &format!("!github.event.label || {is_named}"));
            }
        }
    }
}

/// Pull requests start a run only from this repository, unless `forks` names others.
pub(super) fn guard_forks(on: &Table<'_>, triggers: &mut Triggers) {
    for event in FROM_FORKS {
        let (field, head) = (on.get(event).child("forks"), "github.event.pull_request.head.repo");
        let table = field.table_or_shorthand();
        let authors = gates::associations(&table.get("author-association"));
        let forks = if field.is_map() { Vec::new() } else { field.texts() };
        // The point of `pull_request_target` is to serve forks.
        let is_open = forks.iter().any(|fork| fork == "*") || (!field.is_set() && event == "pull_request_target");
        if triggers.has(event) && !is_open {
            let mut ways = vec![format!("{head}.id == github.repository_id")];
            ways.extend(forks.iter().map(|fork| match fork.strip_suffix('*') {
                Some(owner) => format!("startsWith({head}.full_name, {})", quote(owner)),
                None => format!("{head}.full_name == {}", quote(fork)),
            }));
            ways.extend(
                (!authors.is_empty()).then(|| one_of("github.event.pull_request.author_association", &authors)),
            );
            triggers.require_on(event, &ways.join(" || "));
        }
    }
}

/// A condition that `path` is among `values`. It has no `||` of its own.
pub(super) fn one_of(path: &str, values: &[impl AsRef<str>]) -> String {
    match Vec::from_iter(values.iter().map(AsRef::as_ref))[..] {
        [value] => format!("{path} == {}", quote(value)),
        ref values => format!("contains(fromJSON({}), {path})", quote(&serde_json::json!(values).to_string())),
    }
}
