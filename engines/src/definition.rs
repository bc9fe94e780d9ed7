//! An engine definition: the `engine` key of a Markdown file's frontmatter, with `behaviors`.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use tollgate_diagnostics::{Diagnostic, frontmatter, yaml};
use tollgate_policy::api::Api;

use crate::interactive::Interactive;
use crate::{adapter, shipped};

/// The largest definition file. Those with long harness scripts stay under a twentieth of it.
pub const MAX_DEFINITION_BYTES: usize = 1 << 20;

section! {
    pub struct Definition {
        required id: String,
        required behaviors: Behaviors,
        pub display_name: Option<String>,
        pub description: Option<String>,
        pub version: Option<String>,
        /// The model when the user names none.
        pub model: Option<String>,
        /// Takes its place when web search is on, for a CLI that cannot search with every model.
        pub search_model: Option<String>,
        /// The CLI that this definition starts, where that is one that Tollgate has an adapter for. Defaults to `id`.
        pub runtime_id: Option<String>,
        pub experimental: bool,
        pub detection_engine: Option<String>,
        /// Whether the CLI takes MCP servers. It does unless this says no.
        pub mcp: Option<bool>,
        pub provider: Option<ProviderName>,
        pub auth: Vec<Auth>,
    }
}

section! { pub struct ProviderName { required name: String, } }
section! { pub struct Auth { required role: String, required secret: String, } }
section! { pub struct Skills { required directory: String, } }

section! {
    pub struct Behaviors {
        required execution: Execution,
        pub secret_strategy: Option<SecretStrategy>,
        pub supported_env_var_keys: Vec<String>,
        /// The providers whose API the CLI speaks. Empty: any.
        pub providers: Vec<Api>,
        pub capabilities: Capabilities,
        pub manifest: Manifest,
        pub network: Hosts,
        pub installation: Option<Installation>,
        pub config_file: Option<ConfigFile>,
        pub mcp: Option<McpFile>,
        pub skills: Option<Skills>,
        pub interactive: Option<Interactive>,
        pub plugins: Option<Plugins>,
        /// The file from which the CLI reads a sub-agent, with `{name}` for its name.
        pub subagent_file: Option<String>,
        /// The file of standing instructions that the CLI adds to its system prompt.
        pub rules_file: Option<String>,
        pub harness_script: Option<String>,
        pub log_parser: Option<String>,
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum SecretStrategy {
    /// The provider follows the model's prefix.
    UniversalLlmConsumer,
    GeminiApiKey,
}

section! {
    /// What the CLI can do or enforce.
    pub struct Capabilities {
        pub read_only: bool,
        pub bash_command_allowlist: bool,
        pub bash_disable: bool,
        pub edit_disable: bool,
        /// It can hold an MCP server to a list of tools.
        pub tools_allowlist: bool,
        pub web_fetch: bool,
        pub web_search: bool,
        pub bare_mode: bool,
        /// The levels that it takes.
        pub effort: Vec<String>,
        pub permission_mode: bool,
        pub dynamic_workflows: bool,
        pub native_agent_file: bool,
        pub max_continuations: bool,
        pub toml_config: bool,
        pub extensions: bool,
        pub plugins: bool,
        pub max_turns: bool,
        pub web_fetch_fallback: bool,
        pub github_cli_proxy: bool,
        pub auto_mcp_cli: bool,
    }
}

section! {
    /// The files of a repository that configure the CLI, and so must not come from a pull request.
    pub struct Manifest {
        pub files: Vec<String>,
        pub path_prefixes: Vec<String>,
    }
}

section! {
    pub struct Hosts {
        pub defaults: Vec<String>,
        pub provider_domains: BTreeMap<String, String>,
        pub default_provider: Option<String>,
    }
}

section! {
    pub struct Installation {
        required package_manager: String,
        required package_name: String,
        pub version: Option<String>,
        /// The extras of a Python package.
        pub extras: Vec<String>,
        /// The hosts that the install scripts need. A run of the engine does not get them.
        pub hosts: Vec<String>,
        pub binary_name: Option<String>,
        /// The program under `node_modules`, for a package whose install script only copies it. `{arch}` is Node's name.
        pub native_binary: Option<String>,
        pub minimum_node: Option<String>,
        pub include_node_setup: bool,
        pub post_install_scripts: bool,
        pub cooldown: bool,
        pub step_name: Option<String>,
        pub verify_command: Option<String>,
        pub verify_step_name: Option<String>,
        pub docs_url: Option<String>,
    }
}

section! {
    pub struct ConfigFile {
        required path: String,
        required content: String,
        pub merge_strategy: Option<MergeStrategy>,
        pub step_name: Option<String>,
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum MergeStrategy {
    JsonMerge,
}

section! {
    pub struct Execution {
        required command_name: String,
        pub args: Vec<String>,
        pub env: BTreeMap<String, String>,
        pub model_env_var: Option<String>,
        pub model_env_provider_prefix: Option<String>,
        pub model_flag: Option<String>,
        /// The flag whose value the CLI adds to its system prompt.
        pub rules_flag: Option<String>,
        pub mcp_config_env_var: Option<String>,
        pub mcp_config_flag: Option<String>,
        pub provider_env_mode: Option<SecretStrategy>,
        /// The CLI reads its prompt from standard input, which has no size limit, instead of its last argument.
        pub prompt_on_stdin: bool,
        /// The arguments that make the CLI list the flags it has.
        pub help_args: Vec<String>,
        pub write_timestamp: bool,
        pub step_name: Option<String>,
    }
}

section! {
    pub struct McpFile {
        pub config_path: Option<String>,
        pub config_adapter: Option<String>,
    }
}

section! {
    pub struct Plugins {
        pub directory: Option<String>,
        pub command_name: Option<String>,
        pub install_args: Vec<String>,
    }
}

impl Definition {
    pub fn default_model(&self, settings: &crate::Settings) -> Option<&str> {
        self.search_model.as_deref().filter(|_| settings.tools.searches()).or(self.model.as_deref())
    }

    pub fn built_in(id: &str) -> Result<Self, Diagnostic> {
        shipped::find(&id.trim().to_ascii_lowercase()).cloned().ok_or_else(|| {
            Diagnostic::new(format!("there is no built-in engine {id:?}"))
                .hint(format!("use one of {}, or a file that defines the engine", shipped::engine_names().join(", ")))
        })
    }

    /// Reads a definition file. The error names the line at fault.
    pub fn parse(markdown: &str) -> Result<Self, Diagnostic> {
        #[derive(Deserialize)]
        struct Frontmatter {
            engine: Definition,
        }
        if markdown.len() > MAX_DEFINITION_BYTES {
            return Err(Diagnostic::new("an engine definition can be at most 1 MiB"));
        }
        let text = markdown.trim_start_matches('\u{feff}');
        let closing = frontmatter::fences(text).1.ok_or_else(|| {
            Diagnostic::new("line 1: the file has no frontmatter")
                .hint("put the `engine` key between two lines of `---`")
        })?;
        // The opening `---` is kept, so that the YAML's line numbers are the file's.
        let parsed: Frontmatter =
            serde_saphyr::from_str_with_options(&text[..closing.start], yaml::options()).map_err(Diagnostic::new)?;
        Ok(parsed.engine)
    }

    pub fn name(&self) -> &str {
        self.display_name.as_deref().unwrap_or(&self.id)
    }

    /// The version to install when the user names none.
    pub fn pinned_version(&self) -> Option<&str> {
        self.version.as_deref().or_else(|| self.behaviors.installation.as_ref()?.version.as_deref())
    }

    /// A CLI that has an adapter can do what the adapter can, whoever wrote its definition.
    pub fn capabilities(&self) -> &Capabilities {
        &self.wiring().capabilities
    }

    /// The hosts that the CLI needs besides its provider, which never has to be listed.
    pub fn hosts(&self) -> Vec<String> {
        // Definitions written for a container name its host, which has no such name here.
        self.behaviors.network.defaults.iter().filter(|host| *host != "host.docker.internal").cloned().collect()
    }

    /// The hosts that installing the CLI needs.
    pub fn install_hosts(&self) -> Vec<String> {
        self.behaviors.installation.iter().flat_map(|it| it.hosts.clone()).chain(self.hosts()).collect()
    }

    pub fn takes_subagents(&self) -> bool {
        self.wiring().subagent_file.is_some()
    }

    pub(crate) fn wiring(&self) -> &Behaviors {
        &self.runtime().unwrap_or(self).behaviors
    }

    /// Tollgate's own definition of the CLI that this one starts, if that has an adapter.
    pub(crate) fn runtime(&self) -> Option<&'static Self> {
        let scripted = self.behaviors.harness_script.is_some();
        shipped::find(self.runtime_id.as_deref().unwrap_or(&self.id))
            .filter(|own| !scripted && adapter::named(&own.id).is_some())
    }
}
