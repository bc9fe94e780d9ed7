//! What a lock file tells the `tollgate workflow` steps. The compiler writes it, and the run time reads it.

#[macro_use]
extern crate tollgate_engines;

mod amount;
mod experiment;
mod gates;
mod scatter;
mod template;
mod tools;

use std::collections::BTreeMap;
use std::time::Duration;

use tollgate_engines::Settings;
use tollgate_outputs::Config;
use tollgate_policy::Document;

pub use self::amount::{Amount, BadValue};
pub use self::experiment::Experiment;
pub use self::gates::{Activation, Checks, Gates, LabelCommand, RateLimit, Search, SlashCommand, StatusComment};
pub use self::gates::{DEFAULT_CREDITS, DEFAULT_DETECTION_CREDITS, DEFAULT_TURNS};
pub use self::scatter::scatter;
pub use self::template::{EventText, Part, Piece, Template, event_text};
pub use self::tools::{
    CacheMemory, GitHubMode, GitHubTool, Integrity, Launch, McpScript, McpServer, Memory, Playwright, RepoMemory,
    ScriptInput, ScriptLanguage, Tools,
};

/// Holds the token with which a job that is re-run by itself checks the daily budget again.
pub const BUDGET_TOKEN_VARIABLE: &str = "TOLLGATE_BUDGET_TOKEN";

const DEFAULT_TIMEOUT_MINUTES: u64 = 20;

section! {
    pub struct Plan {
        pub workflow: Workflow,
        pub gates: Gates,
        pub activation: Activation,
        pub prompt: Prompt,
        /// Its `mcp` is empty: the run time adds the servers that it starts for `tools` and `outputs`.
        pub engine: Settings,
        pub agent: Agent,
        pub checkout: Checkout,
        pub tools: Tools,
        pub memory: Memory,
        /// `None`: the workflow has no `safe-outputs`, and the agent's answer is its only result.
        pub outputs: Option<Config>,
        /// `safe-outputs.allowed-domains`, expanded. Links to these and to the policy's hosts survive sanitising.
        pub link_hosts: Vec<String>,
        pub detection: Option<Detection>,
    }
}

section! {
    pub struct Workflow {
        /// From the repository's root, such as `.github/workflows/triage.md`.
        pub file: String,
        /// The name that Actions shows.
        pub title: Option<String>,
        pub emoji: Option<String>,
        /// Where the workflow was installed from.
        pub source: Option<String>,
        pub tracker_id: Option<String>,
        /// The slash commands that start it, without the slash.
        pub commands: Vec<String>,
    }
}

impl Workflow {
    pub fn id(&self) -> &str {
        let name = self.file.rsplit('/').next().unwrap_or_default();
        name.strip_suffix(".md").unwrap_or(name)
    }

    pub fn lock_file(&self) -> String {
        format!("{}.lock.yml", self.file.strip_suffix(".md").unwrap_or(&self.file))
    }
}

section! {
    /// Where the prompt's text is. The imports come first, then the workflow's own body.
    pub struct Prompt {
        pub imports: Vec<PromptImport>,
        /// By file: what `github.aw.import-inputs` holds there.
        pub inputs: BTreeMap<String, serde_json::Value>,
        /// With `inlined-imports`: the whole prompt.
        pub inlined: Option<Template>,
        /// The files whose frontmatter the lock was made from, besides the workflow and `imports`.
        pub also_from: Vec<String>,
        /// Of all that frontmatter. `None` with `stale-check: false`.
        pub hash: Option<String>,
        /// With `stale-check: full`, the hash covers the bodies too.
        pub hash_bodies: bool,
        /// Leave out the built-in warning about prompt injection.
        pub no_injection_warning: bool,
    }
}

section! {
    pub struct PromptImport {
        pub file: String,
        pub section: Option<String>,
    }
}

section! {
    pub struct Agent {
        pub timeout_minutes: Option<Amount>,
        /// Known only at run time. Loading puts it into the policy.
        pub budget: Budget,
        /// The workflow's own `env` names: the agent gets them, and the prompt may read them.
        pub env: Vec<String>,
        /// Names that never enter the sandbox.
        pub excluded_env: Vec<String>,
        /// Paths that the sandbox can read besides the usual ones.
        pub read: Vec<String>,
        pub write: Vec<String>,
        /// A later job of the author's reads the artifact, so it also gets what is in `/tmp/gh-aw/agent`.
        pub keeps_files: bool,
    }
}

impl Agent {
    pub fn timeout(&self) -> Result<Duration, BadValue> {
        let minutes = Amount::given(&self.timeout_minutes).map(|minutes| minutes.count("timeout-minutes"));
        Ok(Duration::from_secs(minutes.transpose()?.unwrap_or(DEFAULT_TIMEOUT_MINUTES).saturating_mul(60)))
    }
}

section! {
    /// An empty value leaves the policy's own.
    pub struct Budget {
        pub max_turns: Option<Amount>,
        pub max_ai_credits: Option<Amount>,
    }
}

impl Budget {
    pub fn apply(&self, policy: &mut Document) -> Result<(), BadValue> {
        if let Some(turns) = Amount::given(&self.max_turns) {
            policy.budget.max_turns = Some(turns.turns("max-turns")?);
        }
        if let Some(credits) = Amount::given(&self.max_ai_credits) {
            policy.budget.max_ai_credits = Some(credits.credits("max-ai-credits")?);
        }
        Ok(())
    }
}

section! {
    /// What is left to do after `actions/checkout`.
    pub struct Checkout {
        /// The workflow's own repository is not checked out at the workspace's root.
        pub none: bool,
        /// The author chose a `ref`, so do not switch to the triggering pull request's branch.
        pub keep_ref: bool,
        /// The checkouts that have a `path`, a `repository` or something to `fetch`.
        pub repositories: Vec<Repository>,
        /// Folders that come from the trusted base, besides those of the engine's manifest.
        pub ambient_folders: Vec<String>,
    }
}

section! {
    pub struct Repository {
        /// `None`: the workflow's own.
        pub repository: Option<String>,
        /// Below the workspace. `None`: its root.
        pub path: Option<String>,
        /// Branch patterns, `*`, or `refs/pulls/open/*`.
        pub fetch: Vec<String>,
        pub fetch_depth: Option<Amount>,
        /// The variable with the token for `fetch`. `None`: `TOLLGATE_GITHUB_TOKEN`.
        pub token_variable: Option<String>,
        /// The agent works mainly here.
        pub current: bool,
    }
}

section! {
    pub struct Detection {
        pub engine: Settings,
        /// `engine: false`: only the author's steps decide.
        pub no_model: bool,
        /// The author's additions to the instructions.
        pub prompt: Option<String>,
        /// Known only at run time. Loading puts it into the policy.
        pub budget: Budget,
        /// A finding, or no verdict, only warns.
        pub continue_on_error: bool,
        pub report_as_issue: bool,
    }
}
