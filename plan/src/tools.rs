//! The tools that the run time provides. The engine's own, such as bash, are in its settings.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

section! {
    /// Any text in `servers` and `scripts` may be a secret.
    pub struct Tools {
        pub github: Option<GitHubTool>,
        pub playwright: Option<Playwright>,
        /// Each MCP server is also a command in the sandbox.
        pub cli_proxy: bool,
        pub servers: BTreeMap<String, McpServer>,
        pub scripts: BTreeMap<String, McpScript>,
    }
}

section! {
    /// Always read-only. Its token is in `TOLLGATE_GITHUB_TOKEN`.
    pub struct GitHubTool {
        pub mode: GitHubMode,
        /// As written, so perhaps `default` or `all`. Empty: `default`.
        pub toolsets: Vec<String>,
        /// `None`: every tool of the toolsets.
        pub allowed: Option<Vec<String>>,
        /// By tool.
        pub max_calls: BTreeMap<String, u64>,
        pub lockdown: Option<bool>,
        /// `owner/name`, `owner/*`, `owner/prefix*`, `public`, `current` or `all`. Empty: the run chooses.
        pub allowed_repos: Vec<String>,
        /// `None`: `approved` in a public repository, otherwise `none`.
        pub min_integrity: Option<Integrity>,
        /// In these three, an entry that came from an expression may itself be a list, split by commas or lines.
        pub blocked_users: Vec<String>,
        pub trusted_users: Vec<String>,
        pub approval_labels: Vec<String>,
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum GitHubMode {
    /// An MCP server named `github`.
    #[default]
    Mcp,
    /// The `gh` command.
    GhProxy,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Integrity {
    None,
    Unapproved,
    Approved,
    Merged,
}

section! {
    pub struct Playwright {
        /// Of `@playwright/cli`.
        pub version: Option<String>,
    }
}

section! {
    pub struct McpServer {
        pub launch: Launch,
        /// `None`: all of its tools.
        pub allowed: Option<Vec<String>>,
        /// The run goes on if it does not start.
        pub optional: bool,
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(untagged, rename_all_fields = "kebab-case")]
pub enum Launch {
    Stdio {
        command: String,
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        args: Vec<String>,
        #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
        env: BTreeMap<String, String>,
    },
    /// The image's files take the place of the system's, in a sandbox like any other server's.
    Container {
        image: String,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        entrypoint: Option<String>,
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        args: Vec<String>,
        #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
        env: BTreeMap<String, String>,
        /// Paths of the runner's, by where the server finds them.
        #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
        mounts: BTreeMap<String, String>,
    },
    Http {
        url: String,
        #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
        headers: BTreeMap<String, String>,
        /// Send the job's OIDC token for this audience as the bearer.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        oidc_audience: Option<String>,
    },
}

impl Default for Launch {
    fn default() -> Self {
        Self::Stdio { command: String::new(), args: Vec::new(), env: BTreeMap::new() }
    }
}

section! {
    /// One tool of the server `mcpscripts`.
    pub struct McpScript {
        pub description: String,
        pub inputs: BTreeMap<String, ScriptInput>,
        pub language: ScriptLanguage,
        pub code: String,
        pub env: BTreeMap<String, String>,
        pub timeout_seconds: u64,
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum ScriptLanguage {
    /// `run`: each input is in `INPUT_<NAME>`, and the result is what it prints.
    #[default]
    Shell,
    /// `script`: the body of an async function, with the inputs as variables.
    Javascript,
    /// `py`: the inputs are in the dictionary `inputs`, and the result is what it prints.
    Python,
}

section! {
    pub struct ScriptInput {
        /// A JSON Schema type.
        pub kind: String,
        pub description: String,
        pub required: bool,
        pub default: Option<serde_json::Value>,
        pub options: Vec<serde_json::Value>,
    }
}

section! {
    pub struct Memory {
        pub cache: Vec<CacheMemory>,
        pub repo: Vec<RepoMemory>,
    }
}

section! {
    pub struct CacheMemory {
        pub id: String,
        pub description: Option<String>,
        /// Empty: any.
        pub allowed_extensions: Vec<String>,
        pub restore_only: bool,
    }
}

impl CacheMemory {
    pub fn folder(&self) -> String {
        match self.id.as_str() {
            "default" => "/tmp/gh-aw/cache-memory".into(),
            id => format!("/tmp/gh-aw/cache-memory-{id}"),
        }
    }
}

section! {
    pub struct RepoMemory {
        pub id: String,
        pub branch: String,
        /// `None`: the workflow's own.
        pub repository: Option<String>,
        pub wiki: bool,
        pub description: Option<String>,
        /// Empty: any.
        pub file_globs: Vec<String>,
        pub allowed_extensions: Vec<String>,
        pub max_file_size: u64,
        pub max_file_count: u64,
        pub max_patch_size: u64,
    }
}

impl RepoMemory {
    pub fn folder(&self) -> String {
        format!("/tmp/gh-aw/repo-memory/{}", self.id)
    }
}
