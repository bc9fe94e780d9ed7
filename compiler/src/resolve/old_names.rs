//! The format's earlier spellings, each rewritten as today's before anything else reads the file.

use super::merge;
use crate::plan::Amount;
use crate::report::{Report, Severity};
use crate::yaml::{Entry, Kind, Node};

const MOVED: &[(&str, &str)] = &[
    ("timeout_minutes", "timeout-minutes"),
    ("max-runs", "max-turns"),
    ("roles", "on.roles"),
    ("bots", "on.bots"),
    ("rate-limit", "user-rate-limit"),
    ("safe-inputs", "mcp-scripts"),
    ("safe-jobs", "safe-outputs.jobs"),
    ("on.command", "on.slash_command"),
    ("engine.max-runs", "max-turns"),
    ("engine.steps", "steps"),
    ("engine.copilot-sdk-driver", "engine.driver"),
    ("tools.mount-as-clis", "tools.cli-proxy"),
    ("safe-outputs.add-issue-comment", "safe-outputs.add-comment"),
    ("safe-outputs.add-issue-label", "safe-outputs.add-labels"),
    ("safe-outputs.add-issue-labels", "safe-outputs.add-labels"),
    ("safe-outputs.push-to-branch", "safe-outputs.push-to-pull-request-branch"),
    ("safe-outputs.push-to-pr-branch", "safe-outputs.push-to-pull-request-branch"),
    ("safe-outputs.create-security-report", "safe-outputs.create-code-scanning-alert"),
    ("safe-outputs.upload-assets", "safe-outputs.upload-asset"),
    ("safe-outputs.assign-to-agent.default-agent", "safe-outputs.assign-to-agent.name"),
    ("safe-outputs.merge-pull-request.allowed-labels", "safe-outputs.merge-pull-request.required-labels"),
];

const REPLACE_OLDER: &str = "safe-outputs.add-comment.replace-older-comments";

const IN_TOKENS: [(&str, &str); 2] =
    [("max-effective-tokens", "max-ai-credits"), ("max-daily-effective-tokens", "max-daily-ai-credits")];
/// gh-aw's own rate of exchange.
const TOKENS_PER_CREDIT: f64 = 10_000.0;

/// With `is_strict`, an old name at the top level is an error.
pub(super) fn rewrite(settings: &mut Node, is_strict: bool, report: &Report) {
    let relocate = |settings: &mut Node, old: &str, new: &str, entry: Entry| {
        let severity = Severity::error_if(is_strict && !old.contains('.'));
        report.add(severity, entry.span, format!("`{old}` is an old name"), &format!("write `{new}`"));
        put(settings, new, entry);
    };
    for &(old, new) in MOVED {
        take(settings, old).into_iter().for_each(|entry| relocate(settings, old, new, entry));
    }
    if let Some(entry) = take(settings, REPLACE_OLDER).filter(|entry| !entry.value.is(false)) {
        report.warn(entry.span, "earlier comments are hidden, not replaced", "write `hide-older-comments`");
        put(settings, "safe-outputs.add-comment.hide-older-comments", entry);
    }
    let hosts = settings.get_mut("network").and_then(|network| network.get_mut("allowed"));
    hosts.into_iter().for_each(|hosts| {
        hosts.visit_mut("", &mut |_, host| {
            if host.text() == Some("default") {
                report.warn(host.span, "`default` is read as `defaults`", "write `defaults`");
                host.kind = Kind::Text("defaults".into());
            }
        });
    });
    for (old, new) in IN_TOKENS {
        let Some(mut entry) = settings.remove_entry(old) else { continue };
        match Amount::from(entry.value.text().unwrap_or_default().to_owned()).credits(old) {
            Ok(tokens) if tokens > 0.0 => entry.value.kind = Kind::Text((tokens / TOKENS_PER_CREDIT).to_string()),
            Ok(_) => {}
            Err(why) => {
                report.error(entry.value.span, why.to_string(), &format!("write `{new}`; a credit is 10,000 tokens"))
            }
        }
        relocate(settings, old, new, entry);
    }
    let is_server = |tool: &&Entry| {
        tool.key != "jira" && ["mcp", "command", "container", "url"].iter().any(|key| tool.value.get(key).is_some())
            || has_own_list(settings, tool)
    };
    for mut server in Vec::from_iter(settings.entries_of("tools").iter().filter(is_server).cloned()) {
        let name = server.key.clone();
        settings.slot("tools").remove(&name);
        if has_own_list(settings, &server) {
            let hint = format!("`mcp-servers.{name}.allowed` lists this server's tools");
            report.warn(server.span, format!("`tools.{name}` has no effect"), &hint);
            continue;
        }
        server.value.remove("mcp").iter().for_each(|launch| merge::join(&mut server.value, launch));
        relocate(settings, &format!("tools.{name}"), &format!("mcp-servers.{name}"), server);
    }
}

/// Whether an entry of `tools` only lists the tools of a server that has a list of its own.
fn has_own_list(settings: &Node, tool: &Entry) -> bool {
    let server = settings.get("mcp-servers").and_then(|servers| servers.get(&tool.key));
    let is_list = matches!(tool.value.entries(), [only] if matches!(&*only.key, "tools" | "allowed"));
    is_list && server.is_some_and(|server| server.get("allowed").is_some())
}

fn take(settings: &mut Node, path: &str) -> Option<Entry> {
    match path.split_once('.') {
        Some((section, rest)) => take(settings.get_mut(section)?, rest),
        None => settings.remove_entry(path),
    }
}

/// Beside today's spelling, lists are joined and otherwise today's wins.
fn put(settings: &mut Node, path: &str, entry: Entry) {
    let (holder, key) = match path.split_once('.') {
        Some(("on", key)) => (merge::triggers_as_map(settings), key),
        Some((section, rest)) => return put(settings.slot(section), rest, entry),
        None => (settings, path),
    };
    match holder.get_mut(key) {
        Some(present) => merge::join(present, &entry.value),
        None => holder.push_entry(Entry { key: key.into(), ..entry }),
    }
}
