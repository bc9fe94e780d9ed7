//! What a call to GitHub's REST API changes in a repository.

use serde::Deserialize;

use super::object;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Change {
    /// Issues, comments, checks, and objects that no ref points to yet.
    NoRef,
    Ref(String),
    /// A ref that the request does not name, such as a pull request's base or the default branch.
    UnnamedRef,
    /// Settings, keys, hooks, forks, collaborators and whatever else could hand the repository to others.
    Administration,
}

/// The fields that name a ref. Which of them counts depends on the call.
#[derive(Deserialize)]
struct Fields {
    r#ref: Option<String>,
    branch: Option<String>,
    base: Option<String>,
}

/// The repository, and the rest of the path.
pub(super) fn split(path: &str) -> Option<(String, &str)> {
    let below = ["/repos/", "/api/v3/repos/", "/api/uploads/repos/"].iter().find_map(|base| path.strip_prefix(base))?;
    let mut parts = below.splitn(3, '/');
    Some((format!("{}/{}", parts.next()?, parts.next()?).to_ascii_lowercase(), parts.next().unwrap_or_default()))
}

pub(super) fn names_ref_in_body(path: &str) -> bool {
    split(path).is_some_and(|(_, call)| {
        matches!(call, "git/refs" | "merges" | "merge-upstream") || call.starts_with("contents/")
    })
}

impl Change {
    /// `body` is `None` unless it is JSON, and no query could replace its fields.
    pub(super) fn of(call: &str, body: Option<&[u8]>) -> Self {
        let named = |field: fn(Fields) -> Option<String>, prefix: &str| {
            body.and_then(object).and_then(field).map_or(Self::UnnamedRef, |name| Self::Ref(format!("{prefix}{name}")))
        };
        match call.split('/').collect::<Vec<_>>()[..] {
            ["git", "refs"] => named(|fields| fields.r#ref, ""),
            ["git", "refs", ..] => Self::Ref(call["git/".len()..].to_owned()),
            ["contents", _, ..] | ["merge-upstream"] => named(|fields| fields.branch, "refs/heads/"),
            ["merges"] => named(|fields| fields.base, "refs/heads/"),
            ["git", "blobs" | "trees" | "commits" | "tags"]
            | ["pulls"]
            | ["pulls", "comments", ..]
            | ["pulls", _]
            | ["pulls", _, "comments" | "reviews" | "requested_reviewers", ..]
            | ["issues" | "comments" | "labels" | "milestones" | "statuses" | "check-runs", ..]
            | ["commits", _, "comments"]
            | ["code-scanning", "sarifs"]
            | ["releases", _, "assets"]
            | ["actions", "runs" | "jobs", _, "rerun" | "rerun-failed-jobs" | "cancel"] => Self::NoRef,
            // A release makes a tag, and a workflow can write anywhere.
            ["pulls", _, "merge" | "update-branch"]
            | ["branches", .., "rename"]
            | ["releases" | "dispatches", ..]
            | ["actions", "workflows", _, "dispatches"] => Self::UnnamedRef,
            _ => Self::Administration,
        }
    }
}
