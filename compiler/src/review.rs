//! What a reviewer should look at before a new lock is merged.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use crate::check::Workflow;
use crate::differences::differences;
use crate::emit::{Maker, known_pin};
use crate::host::Workspace;
use crate::report::{Report, Span};
use crate::yaml::{self, Node};
use crate::{Files, expression};

/// By workflow, what `--approve` has accepted. It is not in the lock, so that a lock depends only on its sources.
pub const APPROVALS_FILE: &str = ".github/aw/approved.json";

const USUAL_SECRETS: [&str; 6] = [
    "COPILOT_GITHUB_TOKEN",
    "GH_AW_GITHUB_TOKEN",
    "GH_AW_GITHUB_MCP_SERVER_TOKEN",
    "GH_AW_AGENT_TOKEN",
    "GH_AW_PROJECT_GITHUB_TOKEN",
    "GH_AW_CI_TRIGGER_TOKEN",
];

const HEADINGS: [(&str, &str); 4] = [
    ("secret ", "New restricted secret(s)"),
    ("action ", "New unapproved action(s)"),
    ("trigger ", "New trigger"),
    ("redirect ", "New redirect"),
];

/// Warns of what is not approved. Returns what differs from gh-aw, if the old lock is one of gh-aw's.
pub(crate) fn review(
    workflow: &Workflow,
    lock: &Node,
    workspace: &Workspace<'_>,
    approve: bool,
    report: &Report,
) -> Vec<&'static str> {
    let file = &workflow.plan.workflow.file;
    let mut present = sensitive(lock);
    present.extend(workflow.redirect.as_ref().map(|target| format!("redirect {target}")));
    let old = workspace.read(&workflow.plan.workflow.lock_file()).ok().flatten().unwrap_or_default();
    let old = String::from_utf8_lossy(&old);
    let replaces_gh_aw = Maker::of(&old) == Maker::GhAw;
    let Ok(mut approvals) = workspace.read_json(APPROVALS_FILE).map_err(|why| report.error(Span::default(), why, ""))
    else {
        return Vec::new();
    };
    let recorded: BTreeSet<String> = serde_json::from_value(approvals[file].clone()).unwrap_or_default();
    let mut approved = if approve { present.clone() } else { recorded.clone() };
    let theirs =
        replaces_gh_aw.then(|| serde_saphyr::from_str_with_options::<Value>(&old, yaml::options()).unwrap_or_default());
    if let Some(theirs) = &theirs {
        approved.extend(sensitive(&Node::from(theirs)).intersection(&present).cloned());
    }
    if approved != recorded {
        approvals[file] = json!(approved);
        workspace.add_json(APPROVALS_FILE, &approvals);
    }
    let list = |(kind, heading): &(&str, &str)| {
        let names = Vec::from_iter(present.difference(&approved).filter_map(|item| item.strip_prefix(kind)));
        (!names.is_empty()).then(|| format!("\n{heading}: {}", names.join(", ")))
    };
    let lists = String::from_iter(HEADINGS.iter().filter_map(list));
    if !lists.is_empty() {
        let message = format!("safe update mode detected unapproved changes{lists}");
        report.warn(Span::default(), message, "review them, then run `tollgate compile --approve`");
    }
    theirs.map(|theirs| differences(workflow, &theirs, &lock.to_json(), report)).unwrap_or_default()
}

fn sensitive(lock: &Node) -> BTreeSet<String> {
    let secrets = expression::secrets(lock).into_iter().filter(|name| !USUAL_SECRETS.contains(&name.as_str()));
    let mut items = BTreeSet::from_iter(secrets.map(|name| format!("secret {name}")));
    lock.visit("", &mut |key, node| match (key, node.text()) {
        ("uses", Some(uses)) if !uses.starts_with(['.', '$']) => {
            let name = uses.split('@').next().unwrap_or(uses);
            let repository =
                Vec::from_iter(name.split('/').take(if name.starts_with("docker:") { usize::MAX } else { 2 }));
            if repository[0] != "actions" && known_pin(name).is_none() {
                items.insert(format!("action {}", repository.join("/")));
            }
        }
        ("secrets", Some("inherit")) => drop(items.insert("secret *".into())),
        _ => {}
    });
    items.extend(
        lock.get("on").and_then(|on| on.get("pull_request_target")).map(|_| "trigger pull_request_target".into()),
    );
    items
}
