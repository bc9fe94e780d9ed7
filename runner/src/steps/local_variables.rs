//! For a local run: the variables that a runner would set.

use serde_json::Value;
use tollgate_github::Git;

use super::job::{self, TOKEN_VARIABLE, Variables};

/// The environment, and what a runner would add to it.
pub(super) fn variables(event: &Value) -> Variables {
    let mut variables = job::environment();
    variables.retain(|name, value| !value.is_empty() || !(name.starts_with("GITHUB_") || name == "GH_TOKEN"));
    let text = |value: &Value| value.as_str().map(String::from);
    let git = Git::at(".".as_ref());
    let (server, named) = git.origin().map(|origin| (origin.host, origin.repository)).unzip();
    let repository =
        variables.get("GITHUB_REPOSITORY").cloned().or_else(|| text(&event["repository"]["full_name"])).or(named);
    // A token is for github.com unless the user names another host.
    let is_elsewhere = server.is_some_and(|host| host != "github.com") && !variables.contains_key("GITHUB_SERVER_URL");
    let repository = repository
        .filter(|_| !is_elsewhere || variables.contains_key("GITHUB_REPOSITORY") || event["repository"].is_object());
    let usual = [
        (TOKEN_VARIABLE, variables.get("GH_TOKEN").or(variables.get("GITHUB_TOKEN")).cloned()),
        ("GITHUB_REPOSITORY_OWNER", repository.as_deref().and_then(|name| name.split('/').next()).map(String::from)),
        ("GITHUB_REPOSITORY", repository),
        ("GITHUB_SERVER_URL", Some("https://github.com".into())),
        ("GITHUB_EVENT_NAME", Some(event_name(event).into())),
        ("GITHUB_ACTOR", text(&event["sender"]["login"])),
        ("GITHUB_SHA", git.run(&["rev-parse", "HEAD"]).ok()),
        ("GITHUB_REF", git.run(&["symbolic-ref", "HEAD"]).ok()),
        ("GITHUB_WORKSPACE", crate::workspace().ok().map(|path| path.display().to_string())),
    ];
    for (name, value) in usual.into_iter().filter_map(|(name, value)| Some((name, value?))) {
        variables.entry(name.into()).or_insert(value);
    }
    variables
}

/// A payload does not name its event, but its keys tell.
fn event_name(event: &Value) -> &'static str {
    const BY_KEYS: [(&[&str], &str); 11] = [
        (&["comment", "issue"], "issue_comment"),
        (&["comment", "pull_request"], "pull_request_review_comment"),
        (&["comment", "discussion"], "discussion_comment"),
        (&["review"], "pull_request_review"),
        (&["issue"], "issues"),
        (&["pull_request"], "pull_request"),
        (&["discussion"], "discussion"),
        (&["workflow_run"], "workflow_run"),
        (&["release"], "release"),
        (&["schedule"], "schedule"),
        (&["commits"], "push"),
    ];
    let known = BY_KEYS.iter().find(|(keys, _)| keys.iter().all(|key| event.get(key).is_some()));
    known.map_or("workflow_dispatch", |(_, name)| name)
}
