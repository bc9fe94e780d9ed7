//! Whether an engine can do what is asked of it. A restriction that it cannot enforce is an error, never weakened.

use std::collections::BTreeSet;
use std::path::{Component, Path};

use tollgate_diagnostics::{Diagnostic, Location, Severity};

use crate::{Bash, Definition, PermissionMode, Settings, provider_named, route};

/// A value that is still an Actions expression passes here, and is checked again at launch.
pub fn check(definition: &Definition, settings: &Settings) -> Vec<Diagnostic> {
    let mut checker = Checker { definition, settings, findings: Vec::new() };
    checker.definition();
    checker.model();
    checker.tools();
    checker.servers();
    checker.options();
    checker.findings
}

struct Checker<'a> {
    definition: &'a Definition,
    settings: &'a Settings,
    findings: Vec<Diagnostic>,
}

impl Checker<'_> {
    fn definition(&mut self) {
        let behaviors = &self.definition.behaviors;
        if !is_word(&self.definition.id) {
            self.error("engine.id", "an engine's id is made of letters, digits, `-` and `_`".into());
        }
        let paths = [
            behaviors.config_file.as_ref().map(|file| &file.path),
            behaviors.mcp.as_ref().and_then(|mcp| mcp.config_path.as_ref()),
            behaviors.skills.as_ref().map(|skills| &skills.directory),
            behaviors.subagent_file.as_ref(),
            behaviors.rules_file.as_ref(),
            behaviors.plugins.as_ref().and_then(|plugins| plugins.directory.as_ref()),
        ];
        for path in paths.into_iter().flatten().filter(|path| !stays_inside(path)) {
            self.error("engine.behaviors", format!("{path:?} must lie in the workspace, or start with `~/`"));
        }
        if behaviors.log_parser.is_some() && self.definition.runtime().is_none() {
            self.warn("engine.behaviors", "log-parser is not run, so the trace holds only this engine's output".into());
        }
        let version = self.settings.version.as_deref().or(self.definition.pinned_version());
        if let Some(version) = version.filter(|version| !is_expression(version) && !is_version(version)) {
            self.error("engine.version", format!("{version:?} is not a version; write one such as \"1.2.3\""));
        }
    }

    fn model(&mut self) {
        let name = self.definition.name();
        if let Some(provider) = &self.settings.model_provider
            && provider_named(provider).is_none()
            && !is_expression(provider)
        {
            let known = "github, anthropic, openai, google or vertex";
            self.error("engine.model-provider", format!("there is no provider {provider:?}; use {known}"));
        }
        let route = route(self.definition, self.settings);
        let spoken = &self.definition.wiring().providers;
        match route.api {
            None => self.warn(
                "engine.id",
                format!("{name} calls a service that Tollgate cannot meter, so it runs only with both budgets off"),
            ),
            Some(api) if !spoken.is_empty() && !spoken.contains(&api) => {
                let spoken = spoken.iter().map(|api| api.name).collect::<Vec<_>>().join(" or ");
                self.error("engine.model", format!("{name} cannot use {}; name a model of {spoken}", api.name));
            }
            Some(_) => {}
        }
        let levels = &self.definition.capabilities().effort;
        match route.effort.filter(|effort| !is_expression(effort)) {
            Some(_) if levels.is_empty() => self.ignored("engine.effort", "an effort level"),
            Some(effort) if !levels.contains(&effort) => {
                self.error("engine.effort", format!("{name} has no effort {effort:?}; use {}", levels.join(", ")));
            }
            _ => {}
        }
    }

    fn tools(&mut self) {
        let (tools, can) = (&self.settings.tools, self.definition.capabilities());
        if tools.read_only {
            self.require(can.read_only, "tools.read-only", "be held to its reading tools");
        } else {
            match tools.shell() {
                Bash::All => {}
                Bash::None => self.require(can.bash_disable, "tools.bash", "turn its shell off"),
                Bash::List(_) => {
                    self.require(can.bash_command_allowlist, "tools.bash", "be held to a list of commands")
                }
            }
            self.require(tools.edit || can.edit_disable, "tools.edit", "turn its editing tools off");
        }
        if tools.fetches() && !can.web_fetch {
            self.ignored("tools.web-fetch", "a tool to fetch pages");
        }
        if tools.searches() && !can.web_search {
            self.ignored("tools.web-search", "a tool to search the web");
        }
        let loose =
            matches!(self.settings.permission_mode, Some(PermissionMode::Auto | PermissionMode::BypassPermissions));
        let has_lists =
            matches!(tools.shell(), Bash::List(_)) || self.settings.mcp.iter().any(|it| it.only().is_some());
        if loose && has_lists && !tools.read_only {
            let message =
                "this permission mode would allow commands and tools that are not on their lists; use dontAsk";
            self.error("engine.permission-mode", message.into());
        }
        let is_ours = crate::shipped::find(&self.definition.id) == Some(self.definition);
        let scripted =
            is_ours || self.definition.behaviors.harness_script.is_some() || self.settings.harness.script.is_some();
        let claims_any = can.read_only || can.bash_disable || can.bash_command_allowlist || can.edit_disable;
        if tools.restricted() && self.definition.runtime().is_none() && !scripted && claims_any {
            let message = "the definition has no harness-script that could pass a restriction on to the CLI";
            self.error("engine.behaviors", message.into());
        }
    }

    fn servers(&mut self) {
        let mut names = BTreeSet::new();
        for server in &self.settings.mcp {
            if !is_word(&server.name) || !names.insert(&server.name) {
                let rule = "each MCP server needs a name of its own, of letters, digits, `-` and `_`";
                self.error("mcp-servers", format!("{:?}: {rule}", server.name));
            }
            let listed = server.only().is_none() || self.definition.capabilities().tools_allowlist;
            self.require(listed, "mcp-servers", "hold an MCP server to a list of tools");
        }
        self.require(names.is_empty() || self.definition.mcp != Some(false), "mcp-servers", "use MCP servers");
    }

    fn options(&mut self) {
        let (asked, can) = (self.settings, self.definition.capabilities());
        let behaviors = self.definition.wiring();
        let plugins = can.plugins || self.definition.behaviors.plugins.is_some();
        let options = [
            (asked.permission_mode.is_some(), can.permission_mode, "engine.permission-mode", "take a permission mode"),
            (asked.dynamic_workflows, can.dynamic_workflows, "engine.dynamic-workflows", "run dynamic workflows"),
            (asked.agent.is_some(), can.native_agent_file, "engine.agent", "load an agent file"),
            (
                asked.max_continuations.is_some(),
                can.max_continuations,
                "engine.max-continuations",
                "continue by itself",
            ),
            (asked.config.is_some(), can.toml_config, "engine.config", "take TOML configuration"),
            (!asked.extensions.is_empty(), can.extensions, "engine.extensions", "load extensions"),
            (!asked.skills.is_empty(), behaviors.skills.is_some(), "skills", "load skills"),
            (!asked.plugins.is_empty(), plugins, "plugins", "load plugins"),
        ];
        for (wanted, able, key, what) in options {
            self.require(!wanted || able, key, what);
        }
        if asked.harness.backoff_multiplier.is_some_and(|factor| !(1.0..=100.0).contains(&factor)) {
            self.error("engine.harness", "backoff-multiplier must be between 1 and 100".into());
        }
        if asked.bare && !can.bare_mode {
            self.ignored("engine.bare", "a bare mode");
        }
        if asked.user_agent.is_some() && !can.toml_config {
            self.ignored("engine.user-agent", "a setting for its user agent");
        }
        if let Some(Err(error)) =
            asked.config.as_ref().filter(|text| !is_expression(text)).map(|text| text.parse::<toml::Table>())
        {
            self.error("engine.config", format!("this is not valid TOML: {error}"));
        }
    }

    fn require(&mut self, met: bool, key: &'static str, what: &str) {
        if !met {
            self.error(
                key,
                format!("{} cannot {what}; drop this setting or use another engine", self.definition.name()),
            );
        }
    }

    fn ignored(&mut self, key: &'static str, what: &str) {
        self.warn(key, format!("{} does not have {what}, so this setting does nothing", self.definition.name()));
    }

    fn error(&mut self, key: &'static str, message: String) {
        self.add(Severity::Error, key, message);
    }

    fn warn(&mut self, key: &'static str, message: String) {
        self.add(Severity::Warning, key, message);
    }

    fn add(&mut self, severity: Severity, key: &str, message: String) {
        let location = Location::Key(key.split('.').map(String::from).collect());
        self.findings.push(Diagnostic { location, severity, message, hint: None });
    }
}

fn is_expression(text: &str) -> bool {
    text.contains("${{")
}

fn is_word(text: &str) -> bool {
    !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_".contains(&byte))
}

/// A release or a tag. Ranges, URLs and paths, which npm would also take, are not.
pub(crate) fn is_version(text: &str) -> bool {
    text.starts_with(|first: char| first.is_ascii_alphanumeric())
        && text.bytes().all(|byte| byte.is_ascii_alphanumeric() || b".-+".contains(&byte))
}

fn stays_inside(path: &str) -> bool {
    !path.is_empty()
        && Path::new(path).components().all(|part| matches!(part, Component::Normal(_) | Component::CurDir))
}
