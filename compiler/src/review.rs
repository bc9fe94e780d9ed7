//! What a reviewer should look at before a new lock is merged.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use crate::check::Workflow;
use crate::emit::{Maker, is_known_action};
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
    if replaces_gh_aw {
        let old: Value = serde_saphyr::from_str_with_options(&old, yaml::options()).unwrap_or_default();
        approved.extend(sensitive(&Node::from(&old)).intersection(&present).cloned());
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
    if replaces_gh_aw { differences(workflow, &old) } else { Vec::new() }
}

fn sensitive(lock: &Node) -> BTreeSet<String> {
    let secrets = expression::secrets(lock).into_iter().filter(|name| !USUAL_SECRETS.contains(&name.as_str()));
    let mut items = BTreeSet::from_iter(secrets.map(|name| format!("secret {name}")));
    lock.visit("", &mut |key, node| match (key, node.text()) {
        ("uses", Some(uses)) if !uses.starts_with(['.', '$']) => {
            let name = uses.split('@').next().unwrap_or(uses);
            let repository =
                Vec::from_iter(name.split('/').take(if name.starts_with("docker:") { usize::MAX } else { 2 }));
            if repository[0] != "actions" && !is_known_action(name) {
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

fn differences(workflow: &Workflow, old: &str) -> Vec<&'static str> {
    let plan = &workflow.plan;
    let all = [
        (true, "The agent runs in Linux namespaces. It has no Docker and no sudo."),
        (true, "`max-ai-credits` is a ceiling: a call that could pass it is refused, and the run fails."),
        (
            true,
            "The engine's own hosts are not opened. Only `network.allowed` is, and model calls go through the meter.",
        ),
        (
            !plan.outputs.as_ref().is_some_and(|it| it.reports_failures()),
            "A failed run opens no issue unless `report-failure-as-issue` is set.",
        ),
        (
            plan.outputs.is_none(),
            "Without `safe-outputs` nothing is written to GitHub. The answer is in the job summary.",
        ),
        (
            plan.detection.as_ref().is_some_and(|it| !it.continue_on_error),
            "A threat finding, or no verdict, blocks the writes unless `continue-on-error` is set.",
        ),
        (
            !plan.engine.tools.web_search,
            "A provider's own search and fetch tools are off unless `tools.web-search` is set.",
        ),
        (!plan.memory.cache.is_empty(), "Cache memory starts empty, since its keys differ."),
        (
            !workflow.agent.pre_agent_steps.is_empty() && !plan.checkout.keep_ref,
            "`pre-agent-steps` see a pull request's branch only if it is not a fork's.",
        ),
        (
            workflow.agent.earlier_steps().next().is_some(),
            "The agent gets no exported variable that looks secret, and of /tmp only /tmp/gh-aw and what its prompt names.",
        ),
        (
            !workflow.triggers.is_wanted.is_empty()
                && old.contains("aw_context")
                && !old.contains("\n  issue_comment:"),
            "The workflow listens for its own command, with no router.",
        ),
        (
            old.contains("gh-aw-copilot-${{ github.workflow }}")
                && workflow.agent.settings.get("concurrency").is_none(),
            "Agent jobs of different runs do not wait for each other unless `engine.concurrency` is set.",
        ),
        (
            plan.tools.github.is_some(),
            "The `github` tools are Tollgate's own. They have the usual names, and their replies are the REST API's.",
        ),
        (true, "The small jobs run on `ubuntu-latest` unless `runs-on-slim` is set."),
    ];
    all.into_iter().filter_map(|(applies, text)| applies.then_some(text)).collect()
}
