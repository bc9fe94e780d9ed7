//! What a user asks of an engine, by flags or in a workflow.

use std::collections::BTreeMap;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use serde_json::Value;
use tollgate_diagnostics::Diagnostic;

use crate::{DEFAULT_ENGINE, Definition, is_default};

section! {
    pub struct Settings {
        pub engine: Engine,
        pub version: Option<String>,
        /// A program to run instead of installing one.
        pub command: Option<String>,
        /// `[provider/]name[?effort=level]`
        pub model: Option<String>,
        pub model_provider: Option<String>,
        pub effort: Option<String>,
        pub args: Vec<String>,
        /// Cannot replace the endpoints, the placeholders or anything that carries a restriction.
        pub env: BTreeMap<String, String>,
        /// Relative to the workspace.
        pub cwd: Option<String>,
        pub bare: bool,
        pub permission_mode: Option<PermissionMode>,
        pub dynamic_workflows: bool,
        pub agent: Option<String>,
        pub max_continuations: Option<u32>,
        /// TOML for the CLI's own configuration.
        pub config: Option<String>,
        pub user_agent: Option<String>,
        /// npm packages.
        pub extensions: Vec<String>,
        pub harness: Harness,
        /// Folders, each with a `SKILL.md`.
        pub skills: Vec<String>,
        /// Folders, each a plugin.
        pub plugins: Vec<String>,
        /// Instructions for the system prompt.
        pub rules: Option<String>,
        /// Each sub-agent's Markdown, by name.
        pub subagents: BTreeMap<String, String>,
        pub tools: Tools,
        pub mcp: Vec<McpServer>,
        /// The JSON Schema that the answer must fit.
        pub schema: Option<Value>,
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(untagged)]
pub enum Engine {
    BuiltIn(String),
    Inline(Box<Definition>),
}

impl Default for Engine {
    fn default() -> Self {
        Self::BuiltIn(DEFAULT_ENGINE.into())
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum PermissionMode {
    DontAsk,
    AcceptEdits,
    Auto,
    Plan,
    BypassPermissions,
}

section! {
    /// What wraps the CLI, and how it is resumed after a provider's passing error.
    pub struct Harness {
        /// The path of a Node script, run as `node SCRIPT COMMAND ARGS…`.
        #[serde(rename = "use")]
        pub script: Option<String>,
        pub max_retries: Option<u32>,
        pub initial_delay_ms: Option<u64>,
        pub backoff_multiplier: Option<f64>,
        pub max_delay_ms: Option<u64>,
        /// Seconds that a CLI may linger after its result.
        pub watchdog_timeout: Option<u64>,
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "kebab-case", deny_unknown_fields)]
pub struct Tools {
    /// The reading tools alone, whatever else is set here, and a read-only workspace.
    #[serde(skip_serializing_if = "is_default")]
    pub read_only: bool,
    #[serde(skip_serializing_if = "is_default")]
    pub bash: Bash,
    #[serde(skip_serializing_if = "is_on")]
    pub edit: bool,
    #[serde(skip_serializing_if = "is_default")]
    pub web_fetch: bool,
    #[serde(skip_serializing_if = "is_default")]
    pub web_search: bool,
    /// Seconds for one call of an MCP tool.
    #[serde(skip_serializing_if = "is_default")]
    pub timeout: Option<u64>,
    /// Seconds for an MCP server to start.
    #[serde(skip_serializing_if = "is_default")]
    pub startup_timeout: Option<u64>,
}

impl Default for Tools {
    fn default() -> Self {
        Self {
            read_only: false,
            bash: Bash::All,
            edit: true,
            web_fetch: false,
            web_search: false,
            timeout: None,
            startup_timeout: None,
        }
    }
}

fn is_on(value: &bool) -> bool {
    *value
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Bash {
    #[default]
    All,
    None,
    /// How a command may start: `git status`, `git:*` and `git *` all allow further arguments.
    #[serde(untagged)]
    List(Vec<String>),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct McpServer {
    pub name: String,
    #[serde(flatten)]
    pub transport: Transport,
    /// `None`: all of its tools.
    #[serde(default, skip_serializing_if = "is_default")]
    pub allowed: Option<Vec<String>>,
}

/// The engine sees all of this, so none of it may be secret.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(untagged)]
pub enum Transport {
    Http {
        url: String,
        #[serde(default, skip_serializing_if = "is_default")]
        headers: BTreeMap<String, String>,
    },
    Stdio {
        command: String,
        #[serde(default, skip_serializing_if = "is_default")]
        args: Vec<String>,
        #[serde(default, skip_serializing_if = "is_default")]
        env: BTreeMap<String, String>,
    },
}

impl Harness {
    /// How long to wait before resuming for the `retry`th time, counted from 0. `None`: give up.
    pub fn delay(&self, retry: u32) -> Option<Duration> {
        let growth = self.backoff_multiplier.unwrap_or(2.0).powf(retry.into());
        let wanted = (self.initial_delay_ms.unwrap_or(5000) as f64 * growth) as u64;
        let delay = Duration::from_millis(wanted.min(self.max_delay_ms.unwrap_or(60_000)));
        (retry < self.max_retries.unwrap_or(3)).then_some(delay)
    }

    pub fn patience(&self) -> Duration {
        Duration::from_secs(self.watchdog_timeout.unwrap_or(120))
    }
}

impl McpServer {
    /// Reads the `mcpServers` file that most MCP clients share. `allowed` or `tools` holds a server to some tools.
    pub fn parse_file(json: &str) -> Result<Vec<Self>, Diagnostic> {
        let file: Value = serde_json::from_str(json.trim_start_matches('\u{feff}')).map_err(Diagnostic::new)?;
        let servers = file["mcpServers"].as_object().or(file["servers"].as_object());
        let servers = servers.ok_or_else(|| Diagnostic::new("it has no \"mcpServers\" object"))?;
        let server = |(name, entry): (&String, &Value)| {
            let fault = |what: &str| Diagnostic::new(format!("the server {name:?} {what}"));
            if entry["type"] == "sse" {
                return Err(fault("uses SSE").hint("give its streamable HTTP address, which often ends in /mcp"));
            }
            let transport = Transport::deserialize(entry)
                .map_err(|_| fault("needs a \"url\" or a \"command\", with only strings in args, env and headers"))?;
            let allowed = Option::deserialize(entry.get("allowed").unwrap_or(&entry["tools"]))
                .map_err(|_| fault("must list its allowed tools as strings"))?;
            Ok(Self { name: name.clone(), transport, allowed })
        };
        servers.iter().map(server).collect()
    }

    pub fn http(name: impl Into<String>, url: impl Into<String>) -> Self {
        let transport = Transport::Http { url: url.into(), headers: BTreeMap::new() };
        Self { name: name.into(), transport, allowed: None }
    }

    /// The tools that it is held to, if it is.
    pub fn only(&self) -> Option<&[String]> {
        self.allowed.as_deref().filter(|tools| !tools.iter().any(|tool| tool == "*"))
    }
}

impl Settings {
    /// Whether anything is withheld that the CLI's own settings could grant.
    pub fn restricted(&self) -> bool {
        self.tools.restricted() || self.mcp.iter().any(|server| server.only().is_some())
    }

    pub fn definition(&self) -> Result<Definition, Diagnostic> {
        match &self.engine {
            Engine::BuiltIn(id) => Definition::built_in(id),
            Engine::Inline(definition) => Ok(Definition::clone(definition)),
        }
    }
}

impl Tools {
    /// What is left of `bash`, with each entry of a list reduced to the words that a command must start with.
    pub fn shell(&self) -> Bash {
        let entries = match &self.bash {
            _ if self.read_only => return Bash::None,
            Bash::List(entries) => entries,
            whole => return whole.clone(),
        };
        let mut starts: Vec<String> = Vec::new();
        for entry in entries.iter().map(|entry| entry.trim()).filter(|entry| !entry.is_empty()) {
            let start = entry.strip_suffix(":*").or_else(|| entry.strip_suffix(" *")).unwrap_or(entry);
            let start = start.split_whitespace().collect::<Vec<_>>().join(" ");
            if start.is_empty() || start == "*" {
                return Bash::All;
            }
            if !starts.contains(&start) {
                starts.push(start);
            }
        }
        if starts.is_empty() { Bash::None } else { Bash::List(starts) }
    }

    pub fn edits(&self) -> bool {
        self.edit && !self.read_only
    }

    pub fn fetches(&self) -> bool {
        self.web_fetch && !self.read_only
    }

    pub fn searches(&self) -> bool {
        self.web_search && !self.read_only
    }

    pub fn restricted(&self) -> bool {
        self.shell() != Bash::All || !self.edits()
    }
}
