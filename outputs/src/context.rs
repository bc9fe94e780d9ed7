//! The facts of one run. None of them comes from the agent.

use std::collections::BTreeMap;

use secrecy::SecretString;
use serde_json::Value;
use tollgate_github::Urls;

/// The variable that gives the agent's step the secrets of its job, one a line, so that none is published.
pub const SECRETS_VARIABLE: &str = "TOLLGATE_SECRETS";
const TOKEN_VARIABLES: [&str; 4] = ["TOLLGATE_GITHUB_TOKEN", crate::DEFAULT_TOKEN, "GITHUB_TOKEN", "GH_TOKEN"];
/// A shorter secret, or line of one, is likely to be an ordinary word as well.
const SHORTEST_SECRET: usize = 8;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ItemKind {
    Issue,
    PullRequest,
    Discussion,
}

impl ItemKind {
    pub(crate) fn noun(self) -> &'static str {
        match self {
            Self::Issue => "issue",
            Self::PullRequest => "pull request",
            Self::Discussion => "discussion",
        }
    }
}

/// The item that started the run.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Trigger {
    /// Unknown when the event gives only a number.
    pub kind: Option<ItemKind>,
    pub number: u64,
}

#[derive(Clone, Debug)]
pub struct Context {
    /// The workflow file's name without `.md`.
    pub workflow_id: String,
    pub workflow_name: String,
    pub tracker_id: Option<String>,
    /// `owner/name`. It may be empty for a preview.
    pub repository: String,
    pub urls: Urls,
    /// What was posted under one id is not posted again.
    pub run_id: String,
    pub run_attempt: u64,
    /// Tells apart the calls of one reusable workflow in a run. It is empty for any other workflow.
    pub call_id: String,
    /// Outside Actions. Outputs for the triggering item are then recorded even if there is none.
    pub local: bool,
    pub event_name: String,
    pub event: Value,
    pub trigger: Option<Trigger>,
    /// `refs/heads/main` and the like.
    pub git_ref: String,
    pub sha: String,
    /// The head of the triggering pull request, as the agent's job fetched it.
    pub pull_request_head: Option<String>,
    /// Whether the agent failed after it had made its requests, so that some may be missing.
    pub agent_failed: bool,
    /// What each step that uploads an artifact gave. Empty for one that failed or did not run.
    pub artifact_urls: Vec<String>,
    /// Host entries that links may point to: `network.allowed` and `allowed-domains`, with ecosystems expanded.
    pub link_hosts: Vec<String>,
    /// `network.blocked`, likewise.
    pub blocked_hosts: Vec<String>,
    /// The workflow's slash commands, without the slash.
    pub commands: Vec<String>,
    /// Where in the workspace each repository is checked out. Any other is taken to be at its root.
    pub checkouts: BTreeMap<String, String>,
    /// More values for message templates, such as `ai_credits`.
    pub placeholders: BTreeMap<String, String>,
    /// A request that holds one of these is refused.
    pub secrets: Vec<SecretString>,
    pub now: jiff::Timestamp,
}

impl Context {
    /// Reads the `GITHUB_*` variables of Actions. The lists and maps are left for the caller to fill.
    pub fn new(workflow_id: &str, event: Value, environment: &dyn Fn(&str) -> Option<String>) -> Self {
        let variable = |name| environment(name).filter(|value| !value.is_empty());
        let now = jiff::Timestamp::now();
        let secrets = Vec::from_iter(TOKEN_VARIABLES.into_iter().chain([SECRETS_VARIABLE]).filter_map(variable));
        let secrets = secrets.iter().flat_map(|secret| secret.lines()).map(str::trim);
        Self {
            workflow_id: workflow_id.into(),
            workflow_name: variable("GITHUB_WORKFLOW").unwrap_or_else(|| workflow_id.into()),
            tracker_id: None,
            repository: variable("GITHUB_REPOSITORY")
                .or_else(|| event["repository"]["full_name"].as_str().map(String::from))
                .unwrap_or_default(),
            urls: Urls::from_env(environment),
            run_id: variable("GITHUB_RUN_ID").unwrap_or_else(|| format!("local-{}", now.as_microsecond())),
            run_attempt: variable("GITHUB_RUN_ATTEMPT").and_then(|attempt| attempt.parse().ok()).unwrap_or(1),
            call_id: variable("TOLLGATE_ARTIFACTS").unwrap_or_default(),
            local: variable("GITHUB_RUN_ID").is_none(),
            event_name: variable("GITHUB_EVENT_NAME").unwrap_or_default(),
            trigger: Trigger::of(&event),
            event,
            git_ref: variable("GITHUB_REF").unwrap_or_default(),
            sha: variable("GITHUB_SHA").unwrap_or_default(),
            pull_request_head: None,
            agent_failed: false,
            artifact_urls: Vec::new(),
            link_hosts: Vec::new(),
            blocked_hosts: Vec::new(),
            commands: Vec::new(),
            checkouts: BTreeMap::new(),
            placeholders: BTreeMap::new(),
            secrets: secrets.filter(|line| line.len() >= SHORTEST_SECRET).map(Into::into).collect(),
            now,
        }
    }

    /// For a local run, the repository's page.
    pub fn run_url(&self) -> String {
        let repository = format!("{}/{}", self.urls.server, self.repository);
        if self.local { repository } else { format!("{repository}/actions/runs/{}", self.run_id) }
    }

    pub(crate) fn is_own(&self, repository: &str) -> bool {
        self.repository.eq_ignore_ascii_case(repository)
    }

    /// The branch that the run is for: a pull request's base, or the branch that it runs on.
    pub(crate) fn base_branch(&self) -> Option<&str> {
        self.event["pull_request"]["base"]["ref"].as_str().or(self.git_ref.strip_prefix("refs/heads/"))
    }

    /// The people who take part in the event.
    pub(crate) fn participants(&self) -> impl Iterator<Item = &str> {
        let parts =
            ["issue", "pull_request", "discussion", "comment", "review", "release"].map(|name| &self.event[name]);
        let authors = parts.into_iter().flat_map(|part| [&part["user"], &part["author"]]);
        let assignees = parts.into_iter().filter_map(|part| part["assignees"].as_array()).flatten();
        let people = authors.chain(assignees).chain([&self.event["sender"]]).filter(|user| user["type"] != "Bot");
        people.filter_map(|user| user["login"].as_str())
    }
}

impl Trigger {
    pub fn of(event: &Value) -> Option<Self> {
        let issue_kind =
            if event["issue"]["pull_request"].is_object() { ItemKind::PullRequest } else { ItemKind::Issue };
        let named =
            [("issue", issue_kind), ("pull_request", ItemKind::PullRequest), ("discussion", ItemKind::Discussion)];
        let direct = |(name, kind): (&str, _)| Some(Self { kind: Some(kind), number: event[name]["number"].as_u64()? });
        named.into_iter().find_map(direct).or_else(|| Self::relayed(&event["inputs"]))
    }

    /// A command can reach a workflow as a dispatch that names the item.
    fn relayed(inputs: &Value) -> Option<Self> {
        let context: Value =
            inputs["aw_context"].as_str().and_then(|json| serde_json::from_str(json).ok()).unwrap_or_default();
        let number = |value: &Value| value.as_u64().or_else(|| value.as_str()?.parse().ok());
        Some(Self { kind: None, number: number(&context["item_number"]).or_else(|| number(&inputs["item_number"]))? })
    }
}
