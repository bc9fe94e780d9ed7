//! `on: TEXT`, spelled out as a map.

use super::schedule;
use crate::yaml::{Node, map};

pub(super) fn expand(text: &str) -> Option<Node> {
    if schedule::looks_like_one(text) {
        return Some(map!["schedule" => text]);
    }
    let words = Vec::from_iter(text.split([' ', ',']).filter(|word| !word.is_empty()));
    let typed = |kind: &str| map!["types" => vec![kind]];
    let labeled = |names: &[&str]| typed("labeled").with(&map!["names" => names.to_vec()]);
    let (event, settings) = match words[..] {
        [command] if command.starts_with('/') => ("slash_command", command.into()),
        ["manual"] => ("workflow_dispatch", Node::default()),
        // An unknown name gets its suggestion as a key of the map.
        [event] => return Some(Node::from_iter([(event, Node::default())])),
        ["manual", "with", "input", name] => {
            ("workflow_dispatch", map!["inputs" => map![name => map!["type" => "string"]]])
        }
        ["push", "to", branch] => ("push", map!["branches" => vec![branch]]),
        ["push", "tags", pattern] => ("push", map!["tags" => vec![pattern]]),
        ["pull_request" | "pull", "merged"] => ("pull_request", typed("closed").with(&map![MERGED => true])),
        ["pull_request" | "pull", "affecting", paths] => ("pull_request", map!["paths" => vec![paths]]),
        ["pull_request" | "pull", kind, "affecting", paths] => {
            ("pull_request", typed(kind).with(&map!["paths" => vec![paths]]))
        }
        ["pull_request", "labeled", _, ..] => ("pull_request", labeled(&words[2..])),
        ["issue", "labeled", _, ..] => ("issues", labeled(&words[2..])),
        ["discussion", "labeled", _, ..] => ("discussion", labeled(&words[2..])),
        ["issue", "opened", "labeled", label] => ("issues", typed("opened").with(&map![WITH_LABEL => label])),
        ["issue", kind] => ("issues", typed(kind)),
        [event @ ("pull_request" | "discussion" | "release"), kind] => (event, typed(kind)),
        ["comment", "created"] => ("issue_comment", typed("created")),
        ["workflow", "completed", _, ..] => {
            ("workflow_run", typed("completed").with(&map!["workflows" => vec![words[2..].join(" ")]]))
        }
        ["repository", "starred"] => ("watch", typed("started")),
        ["repository", "forked"] => ("fork", Node::default()),
        ["dependabot", "pull", "request"] => ("pull_request", map![BY_DEPENDABOT => true]),
        ["api", "dispatch", kind] => ("repository_dispatch", typed(kind)),
        ["deployment", "failed"] => ("deployment_status", map!["state" => vec!["error", "failure"]]),
        ["label-command", _, ..] => ("label_command", words[1..].join(" ").into()),
        _ => return None,
    };
    let mut on = Node::from_iter([(event, settings)]);
    on.slot("workflow_dispatch");
    if words[0] == "dependabot" {
        on.set("bots", "dependabot");
    }
    Some(on)
}

/// Filters that only a phrase sets.
const MERGED: &str = "merged";
const WITH_LABEL: &str = "with-label";
const BY_DEPENDABOT: &str = "by-dependabot";

/// The condition that such a filter of `settings` stands for.
pub(super) fn take_condition(settings: &mut Node) -> Option<String> {
    let merged = settings.remove(MERGED).map(|_| "github.event.pull_request.merged".into());
    let author =
        settings.remove(BY_DEPENDABOT).map(|_| "github.event.pull_request.user.login == 'dependabot[bot]'".into());
    let label = settings.remove(WITH_LABEL).and_then(|label| label.text().map(crate::expression::quote));
    merged.or(author).or(label.map(|label| format!("contains(github.event.issue.labels.*.name, {label})")))
}
