//! What the stand-in holds. Things are kept as the JSON that GitHub's REST API gives for them.

use std::{
    collections::BTreeMap,
    io,
    path::{Path, PathBuf},
    sync::Arc,
    time::SystemTime,
};

use serde_json::{Value, json};

use super::{BOT, Failure, TOKEN};
use crate::origin::{Received, Response};

type Extension = Arc<dyn Fn(&mut State, &Received) -> Option<Response> + Send + Sync>;

pub struct State {
    pub server_url: String,
    pub repositories: Vec<Repository>,
    /// The login that each token writes as.
    pub tokens: BTreeMap<String, String>,
    /// By token: `read` or `write` for each scope, as in a job's `permissions:`. A token with no entry may do anything.
    pub permissions: BTreeMap<String, BTreeMap<String, String>>,
    /// What is left of the hour's REST requests, which all the jobs of a repository share.
    pub requests_left: u32,
    /// The members of each `organisation/team`.
    pub teams: BTreeMap<String, Vec<String>>,
    /// The most entries on a page, whatever is asked for.
    pub page_size: usize,
    /// Each API request that reached a route, with its reply: `method`, `path`, `query`, `body`, `status`, `reply`.
    pub exchanges: Vec<Value>,
    pub(super) failures: Vec<Failure>,
    pub(super) extensions: Vec<Extension>,
    folder: PathBuf,
}

impl State {
    pub(super) fn new(folder: &Path) -> Self {
        Self {
            server_url: String::new(),
            repositories: Vec::new(),
            tokens: [(TOKEN.into(), BOT.into())].into(),
            permissions: BTreeMap::new(),
            requests_left: 1000,
            teams: BTreeMap::new(),
            page_size: 100,
            exchanges: Vec::new(),
            failures: Vec::new(),
            extensions: Vec::new(),
            folder: folder.into(),
        }
    }

    /// Makes `token` a job's, which writes as [`BOT`] and has only these permissions.
    pub fn add_job_token<'a>(&mut self, token: &str, permissions: impl IntoIterator<Item = (&'a str, &'a str)>) {
        let permissions = permissions.into_iter().chain([("metadata", "read")]);
        self.permissions
            .insert(token.into(), permissions.map(|(scope, access)| (scope.into(), access.into())).collect());
        self.tokens.insert(token.into(), BOT.into());
    }

    pub fn add_repository(&mut self, name: &str) -> io::Result<&mut Repository> {
        let index = self.repositories.len();
        let repository = Repository {
            name: name.into(),
            url: format!("{}/{name}", self.server_url),
            api_url: format!("{}/api/v3/repos/{name}", self.server_url),
            git_dir: self.folder.join(format!("{name}.git")),
            labels: ["bug", "enhancement", "question"].map(String::from).into(),
            categories: ["General", "Q&A", "Announcements"].map(String::from).into(),
            issue_types: ["Bug", "Feature", "Task"].map(String::from).into(),
            last_id: (index as u64 + 1) * 100_000,
            ..Repository::default()
        };
        repository.init()?;
        self.repositories.push(repository);
        Ok(&mut self.repositories[index])
    }

    pub fn find(&mut self, name: &str) -> Option<&mut Repository> {
        self.repositories.iter_mut().find(|repository| repository.name.eq_ignore_ascii_case(name))
    }
}

#[derive(Default)]
pub struct Repository {
    pub name: String,
    pub url: String,
    pub(super) api_url: String,
    pub git_dir: PathBuf,
    /// Git then needs a token that may read its contents.
    pub is_private: bool,
    /// Issues, pull requests and discussions, by number.
    pub items: BTreeMap<u64, Item>,
    pub labels: Vec<String>,
    /// Discussions are off when there are none.
    pub categories: Vec<String>,
    pub issue_types: Vec<String>,
    /// Titles. A milestone's number is its position, from 1.
    pub milestones: Vec<String>,
    pub releases: Vec<Value>,
    /// `admin`, `maintain`, `write`, `triage` or `read`, by login.
    pub collaborators: BTreeMap<String, String>,
    pub protected_branches: Vec<String>,
    /// File names under `.github/workflows`. A workflow's id is its position, from 1.
    pub workflows: Vec<String>,
    /// Each with `workflow`, `ref`, `inputs` and `actor`.
    pub dispatches: Vec<Value>,
    /// Runs of any workflow, and their artifacts, as the API lists them. The oldest come first.
    pub runs: Vec<Value>,
    pub artifacts: Vec<Value>,
    /// Each with `id`, `run_id`, `name` and `conclusion`, and its `log`.
    pub jobs: Vec<Value>,
    /// Each issue's number, with the input that was sent. There is one field of each kind, named after it.
    pub field_values: Vec<(u64, Value)>,
    /// The coding agent's, as they were sent.
    pub agent_tasks: Vec<Value>,
    pub sarif_uploads: Vec<Value>,
    /// As they were sent.
    pub check_runs: Vec<Value>,
    last_id: u64,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Kind {
    Issue,
    /// `head_repository` differs for a fork.
    PullRequest {
        head: String,
        base: String,
        head_repository: String,
    },
    Discussion {
        category: String,
    },
}

#[derive(Clone, Debug)]
pub struct Item {
    pub kind: Kind,
    /// As `GET /repos/{owner}/{repo}/issues/{number}` gives it.
    pub data: Value,
    /// A hidden comment has `minimized`, and a reply in a discussion has `parent_id`.
    pub comments: Vec<Value>,
    pub reviews: Vec<Value>,
    pub review_comments: Vec<Value>,
    pub reviewers: Vec<String>,
    pub sub_issues: Vec<u64>,
    pub auto_merge: bool,
    /// A thread's id is `PRRT_` and the id of its first review comment.
    pub resolved_threads: Vec<String>,
}

impl Item {
    pub fn body(&self) -> &str {
        self.data["body"].as_str().unwrap_or_default()
    }

    pub fn is_open(&self) -> bool {
        self.data["state"] == "open"
    }

    pub fn labels(&self) -> Vec<String> {
        field_of_each(&self.data["labels"], "name")
    }

    pub fn assignees(&self) -> Vec<String> {
        field_of_each(&self.data["assignees"], "login")
    }
}

pub(super) fn field_of_each(list: &Value, field: &str) -> Vec<String> {
    list.as_array()
        .into_iter()
        .flatten()
        .filter_map(|entry| entry.get(field).unwrap_or(entry).as_str().map(String::from))
        .collect()
}

pub(super) fn user(login: &str) -> Value {
    json!({"login": login, "type": if login.ends_with("[bot]") { "Bot" } else { "User" }})
}

pub(super) fn now() -> String {
    humantime::format_rfc3339_seconds(SystemTime::now()).to_string()
}

impl Repository {
    pub fn add_issue(&mut self, author: &str, title: &str, body: &str) -> u64 {
        self.add(Kind::Issue, author, title, body)
    }

    /// `head` must be a branch here. The base is `main`.
    pub fn add_pull_request(&mut self, author: &str, title: &str, head: &str) -> u64 {
        self.add(
            Kind::PullRequest { head: head.into(), base: "main".into(), head_repository: self.name.clone() },
            author,
            title,
            "",
        )
    }

    pub fn add(&mut self, kind: Kind, author: &str, title: &str, body: &str) -> u64 {
        let (id, number) = (self.next_id(), self.items.keys().next_back().map_or(1, |last| last + 1));
        let (prefix, section) = match kind {
            Kind::Issue => ("I", "issues"),
            Kind::PullRequest { .. } => ("PR", "pull"),
            Kind::Discussion { .. } => ("D", "discussions"),
        };
        let url = format!("{}/{section}/{number}", self.url);
        let mut data = json!({
            "id": id, "node_id": format!("{prefix}_{id}"), "number": number, "html_url": url, "repository_url": self.api_url,
            "title": title, "body": body, "state": "open", "state_reason": null, "user": user(author), "labels": [],
            "assignees": [], "milestone": null, "type": null, "created_at": now(), "updated_at": now(), "locked": false,
        });
        if matches!(kind, Kind::PullRequest { .. }) {
            (data["pull_request"], data["draft"]) = (json!({"html_url": url}), false.into());
        }
        let (comments, reviews, review_comments, reviewers, sub_issues, resolved_threads) = Default::default();
        self.items.insert(
            number,
            Item {
                kind,
                data,
                comments,
                reviews,
                review_comments,
                reviewers,
                sub_issues,
                resolved_threads,
                auto_merge: false,
            },
        );
        number
    }

    /// Gives the comment, or `null` if there is no such item.
    pub fn add_comment(&mut self, number: u64, author: &str, body: &str) -> Value {
        let comment = self.new_text(number, "IC", "issuecomment-", author, body);
        self.items.get_mut(&number).map_or(Value::Null, |item| {
            item.comments.push(comment.clone());
            comment
        })
    }

    /// Creates any that the repository lacks, as GitHub does.
    pub fn add_labels(&mut self, number: u64, names: &[impl AsRef<str>]) {
        let Some(item) = self.items.get_mut(&number) else { return };
        let mut present = item.labels();
        for name in names.iter().map(AsRef::as_ref) {
            let known = self.labels.iter().find(|label| label.eq_ignore_ascii_case(name)).cloned();
            self.labels.extend(known.is_none().then(|| name.to_owned()));
            present.extend(Some(known.unwrap_or_else(|| name.into())).filter(|name| !present.contains(name)));
        }
        item.data["labels"] = present.iter().map(|name| label(name)).collect();
    }

    pub fn add_release(&mut self, tag: &str, body: &str) -> Value {
        let release = json!({"id": self.next_id(), "tag_name": tag, "body": body, "html_url": format!("{}/releases/tag/{tag}", self.url)});
        self.releases.push(release.clone());
        release
    }

    /// What comments, review comments and reviews have in common.
    pub(super) fn new_text(&mut self, number: u64, prefix: &str, anchor: &str, author: &str, body: &str) -> Value {
        let id = self.next_id();
        let page = self.items.get(&number).and_then(|item| item.data["html_url"].as_str()).unwrap_or_default();
        json!({"id": id, "node_id": format!("{prefix}_{id}"), "html_url": format!("{page}#{anchor}{id}"), "user": user(author), "body": body})
    }

    fn next_id(&mut self) -> u64 {
        self.last_id += 1;
        self.last_id
    }
}

pub(super) fn label(name: &str) -> Value {
    json!({"name": name, "node_id": format!("LA_{name}")})
}
