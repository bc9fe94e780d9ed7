//! An engine definition: the `engine` key of a Markdown file's frontmatter, with `behaviors`.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use tollgate_diagnostics::{Diagnostic, frontmatter, yaml};
use tollgate_policy::api::Api;

use crate::{is_default, shipped};

/// The largest definition file. Those with long harness scripts stay under a twentieth of it.
pub const MAX_DEFINITION_BYTES: usize = 1 << 20;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case", deny_unknown_fields)]
pub struct Definition {
    pub id: String,
    #[serde(default, skip_serializing_if = "is_default")]
    pub display_name: Option<String>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub description: Option<String>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub version: Option<String>,
    /// The model when the user names none.
    #[serde(default, skip_serializing_if = "is_default")]
    pub model: Option<String>,
    /// The CLI that this definition starts, where that is one that Tollgate has an adapter for. Defaults to `id`.
    #[serde(default, skip_serializing_if = "is_default")]
    pub runtime_id: Option<String>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub experimental: bool,
    #[serde(default, skip_serializing_if = "is_default")]
    pub detection_engine: Option<String>,
    /// Whether the CLI takes MCP servers. It does unless this says no.
    #[serde(default, skip_serializing_if = "is_default")]
    pub mcp: Option<bool>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub provider: Option<ProviderName>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub auth: Vec<Auth>,
    pub behaviors: Behaviors,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case", deny_unknown_fields)]
pub struct ProviderName {
    pub name: String,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case", deny_unknown_fields)]
pub struct Auth {
    pub role: String,
    pub secret: String,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case", deny_unknown_fields)]
pub struct Behaviors {
    #[serde(default, skip_serializing_if = "is_default")]
    pub secret_strategy: Option<SecretStrategy>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub supported_env_var_keys: Vec<String>,
    /// The providers whose API the CLI speaks. Empty: any.
    #[serde(default, skip_serializing_if = "is_default")]
    pub providers: Vec<Api>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub capabilities: Capabilities,
    #[serde(default, skip_serializing_if = "is_default")]
    pub manifest: Manifest,
    #[serde(default, skip_serializing_if = "is_default")]
    pub network: Hosts,
    #[serde(default, skip_serializing_if = "is_default")]
    pub installation: Option<Installation>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub config_file: Option<ConfigFile>,
    pub execution: Execution,
    #[serde(default, skip_serializing_if = "is_default")]
    pub mcp: Option<McpFile>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub skills: Option<Skills>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub plugins: Option<Plugins>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub harness_script: Option<String>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub log_parser: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum SecretStrategy {
    /// The provider follows the model's prefix.
    UniversalLlmConsumer,
    GeminiApiKey,
}

/// What the CLI can do or enforce.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case", deny_unknown_fields)]
pub struct Capabilities {
    #[serde(default, skip_serializing_if = "is_default")]
    pub read_only: bool,
    #[serde(default, skip_serializing_if = "is_default")]
    pub bash_command_allowlist: bool,
    #[serde(default, skip_serializing_if = "is_default")]
    pub bash_disable: bool,
    #[serde(default, skip_serializing_if = "is_default")]
    pub edit_disable: bool,
    /// It can hold an MCP server to a list of tools.
    #[serde(default, skip_serializing_if = "is_default")]
    pub tools_allowlist: bool,
    #[serde(default, skip_serializing_if = "is_default")]
    pub web_fetch: bool,
    #[serde(default, skip_serializing_if = "is_default")]
    pub web_search: bool,
    #[serde(default, skip_serializing_if = "is_default")]
    pub bare_mode: bool,
    /// The levels that it takes.
    #[serde(default, skip_serializing_if = "is_default")]
    pub effort: Vec<String>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub permission_mode: bool,
    #[serde(default, skip_serializing_if = "is_default")]
    pub dynamic_workflows: bool,
    #[serde(default, skip_serializing_if = "is_default")]
    pub native_agent_file: bool,
    #[serde(default, skip_serializing_if = "is_default")]
    pub max_continuations: bool,
    #[serde(default, skip_serializing_if = "is_default")]
    pub toml_config: bool,
    #[serde(default, skip_serializing_if = "is_default")]
    pub extensions: bool,
    #[serde(default, skip_serializing_if = "is_default")]
    pub plugins: bool,
    #[serde(default, skip_serializing_if = "is_default")]
    pub max_turns: bool,
    #[serde(default, skip_serializing_if = "is_default")]
    pub web_fetch_fallback: bool,
    #[serde(default, skip_serializing_if = "is_default")]
    pub github_cli_proxy: bool,
    #[serde(default, skip_serializing_if = "is_default")]
    pub auto_mcp_cli: bool,
}

/// The files of a repository that configure the CLI, and so must not come from a pull request.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case", deny_unknown_fields)]
pub struct Manifest {
    #[serde(default, skip_serializing_if = "is_default")]
    pub files: Vec<String>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub path_prefixes: Vec<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case", deny_unknown_fields)]
pub struct Hosts {
    #[serde(default, skip_serializing_if = "is_default")]
    pub defaults: Vec<String>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub provider_domains: BTreeMap<String, String>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub default_provider: Option<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case", deny_unknown_fields)]
pub struct Installation {
    pub package_manager: String,
    pub package_name: String,
    #[serde(default, skip_serializing_if = "is_default")]
    pub version: Option<String>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub binary_name: Option<String>,
    /// The program under `node_modules`, for a package whose install script only copies it. `{arch}` is Node's name.
    #[serde(default, skip_serializing_if = "is_default")]
    pub native_binary: Option<String>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub minimum_node: Option<String>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub include_node_setup: bool,
    #[serde(default, skip_serializing_if = "is_default")]
    pub post_install_scripts: bool,
    #[serde(default, skip_serializing_if = "is_default")]
    pub cooldown: bool,
    #[serde(default, skip_serializing_if = "is_default")]
    pub step_name: Option<String>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub verify_command: Option<String>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub verify_step_name: Option<String>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub docs_url: Option<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case", deny_unknown_fields)]
pub struct ConfigFile {
    pub path: String,
    pub content: String,
    #[serde(default, skip_serializing_if = "is_default")]
    pub merge_strategy: Option<MergeStrategy>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub step_name: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum MergeStrategy {
    JsonMerge,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case", deny_unknown_fields)]
pub struct Execution {
    pub command_name: String,
    #[serde(default, skip_serializing_if = "is_default")]
    pub args: Vec<String>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub env: BTreeMap<String, String>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub model_env_var: Option<String>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub model_env_provider_prefix: Option<String>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub model_flag: Option<String>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub mcp_config_env_var: Option<String>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub mcp_config_flag: Option<String>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub provider_env_mode: Option<SecretStrategy>,
    /// The CLI reads its prompt from standard input, which has no size limit, instead of its last argument.
    #[serde(default, skip_serializing_if = "is_default")]
    pub prompt_on_stdin: bool,
    /// The arguments that make the CLI list the flags it has.
    #[serde(default, skip_serializing_if = "is_default")]
    pub help_args: Vec<String>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub write_timestamp: bool,
    #[serde(default, skip_serializing_if = "is_default")]
    pub step_name: Option<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case", deny_unknown_fields)]
pub struct McpFile {
    #[serde(default, skip_serializing_if = "is_default")]
    pub config_path: Option<String>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub config_adapter: Option<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case", deny_unknown_fields)]
pub struct Skills {
    pub directory: String,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case", deny_unknown_fields)]
pub struct Plugins {
    #[serde(default, skip_serializing_if = "is_default")]
    pub directory: Option<String>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub command_name: Option<String>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub install_args: Vec<String>,
}

impl Definition {
    pub fn built_in(id: &str) -> Result<Self, Diagnostic> {
        shipped::built_in(id).cloned()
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

    pub(crate) fn wiring(&self) -> &Behaviors {
        &self.runtime().unwrap_or(self).behaviors
    }

    /// Tollgate's own definition of the CLI that this one starts.
    pub(crate) fn runtime(&self) -> Option<&'static Self> {
        let scripted = self.behaviors.harness_script.is_some();
        shipped::find(self.runtime_id.as_deref().unwrap_or(&self.id)).filter(|_| !scripted)
    }
}
