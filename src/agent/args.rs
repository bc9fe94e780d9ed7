//! The flags of `tollgate agent`.

use std::fs::File;
use std::io::{self, IsTerminal};
use std::path::{Path, PathBuf};

use serde::Deserialize;
use tollgate_engines::answer::Schema;
use tollgate_engines::{Bash, Definition, Engine, Harness, McpServer, PermissionMode, Settings, Tools};
use tollgate_runner::Failure;
use tollgate_runner::engine::read_text;
use tollgate_runner::options::RunOptions;
use tollgate_runner::session::is_attended;
use tollgate_runner::steps::local::LocalArgs;

#[derive(clap::Args)]
#[command(
    after_help = "Exit status: 0 answered, 2 a bad flag or policy, 3 out of budget, 124 timed out, 125 Tollgate \
                        failed. Otherwise the engine failed."
)]
pub(crate) struct Args {
    /// The task [default: standard input; on a terminal, the engine's own interface opens]
    #[arg(long, short = 'p', value_name = "TEXT", allow_hyphen_values = true)]
    prompt: Option<String>,
    /// Read the task from a file, or from standard input with -
    #[arg(long, value_name = "FILE", conflicts_with = "prompt")]
    prompt_file: Option<PathBuf>,
    /// Exit 0 without running if the provider's key is not set
    #[arg(long)]
    pub(super) skip_if_no_key: bool,
    /// Install the engine and stop
    #[arg(long)]
    pub(super) install_only: bool,
    #[command(flatten)]
    pub(super) local: LocalArgs,
    #[command(flatten)]
    pub(super) options: RunOptions,
    #[command(flatten, next_help_heading = "Engine")]
    pub(super) engine: EngineArgs,
}

#[derive(clap::Args)]
pub(crate) struct EngineArgs {
    /// copilot, claude, codex, gemini, pi, opencode, aider, crush, deepseek-harness, pydantic-ai, or a definition's file [default: copilot, or one that has a key]
    #[arg(long, visible_alias = "engine-file", value_name = "NAME|FILE.md")]
    pub(super) engine: Option<String>,
    /// A model or an alias, with a provider's prefix if it is not the engine's own: copilot/auto
    #[arg(long, short = 'm', value_name = "[PROVIDER/]MODEL")]
    model: Option<String>,
    /// The provider, whatever the model's prefix says
    #[arg(long, value_name = "PROVIDER")]
    model_provider: Option<String>,
    /// How hard the model thinks, such as low or high
    #[arg(long, value_name = "LEVEL")]
    effort: Option<String>,
    /// Install this release instead of the pinned one
    #[arg(long, value_name = "VERSION")]
    engine_version: Option<String>,
    /// Run this program instead of installing one
    #[arg(long, value_name = "PATH", conflicts_with = "engine_version")]
    command: Option<String>,
    /// Add this file's text to the engine's system prompt
    #[arg(long, value_name = "FILE")]
    rules: Option<PathBuf>,
    /// The answer must be JSON that fits this JSON Schema
    #[arg(long, value_name = "FILE")]
    schema: Option<PathBuf>,

    /// Only the engine's reading tools, and a read-only workspace
    #[arg(long, conflicts_with_all = ["bash", "web_fetch", "web_search"])]
    read_only: bool,
    /// Allow only commands that start like these, separated by commas: 'ls,git status'
    #[arg(long, value_name = "LIST", value_delimiter = ',')]
    bash: Option<Vec<String>>,
    /// No shell
    #[arg(long, conflicts_with = "bash")]
    no_bash: bool,
    /// No tools that edit files
    #[arg(long)]
    no_edit: bool,
    /// Let the engine fetch pages from allowed hosts
    #[arg(long)]
    web_fetch: bool,
    /// Let the engine search the web through its provider
    #[arg(long)]
    web_search: bool,
    /// MCP servers: a file with an "mcpServers" object, or that JSON itself
    #[arg(long, value_name = "FILE|JSON")]
    mcp_config: Vec<String>,
    /// A folder with a SKILL.md
    #[arg(long, value_name = "DIR")]
    skill: Vec<String>,
    /// A plugin's folder
    #[arg(long, value_name = "DIR")]
    plugin: Vec<String>,
    /// Leave out the workspace's instructions, such as AGENTS.md
    #[arg(long)]
    bare: bool,
    /// Start in this folder of the workspace
    #[arg(long, value_name = "DIR")]
    cwd: Option<String>,

    /// Claude: dontAsk, acceptEdits, auto, plan or bypassPermissions [default: dontAsk]
    #[arg(long, value_name = "MODE", value_parser = permission_mode)]
    permission_mode: Option<PermissionMode>,
    /// Claude: allow dynamic workflows
    #[arg(long)]
    dynamic_workflows: bool,
    /// Copilot: the agent in .github/agents/NAME.agent.md
    #[arg(long, value_name = "NAME")]
    agent: Option<String>,
    /// Copilot: how often it may continue by itself
    #[arg(long, value_name = "N")]
    max_continuations: Option<u32>,
    /// Codex: TOML to add to its configuration
    #[arg(long, value_name = "FILE")]
    engine_config: Option<PathBuf>,
    /// Pi: an extension's npm package
    #[arg(long, value_name = "NAME[@VERSION]")]
    extension: Vec<String>,
    /// A Node script that starts the engine
    #[arg(long, value_name = "FILE")]
    harness: Option<String>,
    /// How often to resume after a provider's passing error [default: 3]
    #[arg(long, value_name = "N")]
    max_retries: Option<u32>,
    /// More arguments for the engine
    #[arg(last = true, value_name = "ENGINE_ARGS")]
    args: Vec<String>,
}

impl Args {
    pub(super) fn opens_interface(&self) -> bool {
        self.prompt.is_none() && self.prompt_file.is_none() && !self.install_only && is_attended()
    }

    pub(super) fn prompt(&self) -> Result<String, Failure> {
        let prompt = match (&self.prompt, self.prompt_file.as_deref()) {
            (Some(prompt), _) => prompt.clone(),
            (None, Some(file)) if file != Path::new("-") => read_file(file, "prompt")?,
            (None, None) if io::stdin().is_terminal() => String::new(),
            (None, _) => {
                read_text(io::stdin()).map_err(|error| Failure::usage(format!("cannot read the prompt: {error}")))?
            }
        };
        if prompt.trim().is_empty() {
            return Err(Failure::usage(
                "there is no prompt; give it with --prompt, --prompt-file or on standard input",
            ));
        }
        Ok(prompt)
    }
}

impl EngineArgs {
    /// Puts the flags' engine, version and model in a workflow's settings. Gives whether the provider may have changed.
    pub(crate) fn overrule(&self, settings: &mut Settings) -> Result<bool, Failure> {
        let Settings { engine, version, command, model, model_provider, effort, .. } = self.settings()?;
        let allowed = Settings { engine, version, command, model, model_provider, effort, ..Settings::default() };
        if allowed != self.settings()? {
            return Err(Failure::usage(
                "a workflow sets its engine's tools and options itself. Only --engine, --engine-version, --command, \
                 --model, --model-provider and --effort can be given with one.",
            ));
        }
        if self.engine.is_some() && allowed.engine != settings.engine {
            *settings = Settings { engine: allowed.engine, tools: settings.tools.clone(), ..Settings::default() };
        }
        settings.version = allowed.version.or(settings.version.take());
        settings.command = allowed.command.or(settings.command.take());
        settings.model = allowed.model.or(settings.model.take());
        settings.model_provider = allowed.model_provider.or(settings.model_provider.take());
        settings.effort = allowed.effort.or(settings.effort.take());
        Ok(self.engine.is_some() || self.model.is_some() || self.model_provider.is_some())
    }

    pub(super) fn settings(&self) -> Result<Settings, Failure> {
        let bash = if self.no_bash { Bash::None } else { self.bash.clone().map_or(Bash::All, Bash::List) };
        let servers: Result<Vec<_>, _> = self.mcp_config.iter().map(|config| servers(config)).collect();
        Ok(Settings {
            engine: self.engine.as_deref().map(engine_named).transpose()?.unwrap_or_default(),
            version: self.engine_version.clone(),
            command: self.command.clone(),
            model: self.model.clone(),
            model_provider: self.model_provider.clone(),
            effort: self.effort.clone(),
            args: self.args.clone(),
            cwd: self.cwd.clone(),
            bare: self.bare,
            permission_mode: self.permission_mode,
            dynamic_workflows: self.dynamic_workflows,
            agent: self.agent.clone(),
            max_continuations: self.max_continuations,
            config: self.engine_config.as_deref().map(|file| read_file(file, "configuration")).transpose()?,
            extensions: self.extension.clone(),
            harness: Harness { script: self.harness.clone(), max_retries: self.max_retries, ..Harness::default() },
            skills: self.skill.clone(),
            plugins: self.plugin.clone(),
            rules: self.rules.as_deref().map(|file| read_file(file, "rules")).transpose()?,
            tools: Tools {
                read_only: self.read_only,
                bash,
                edit: !self.no_edit,
                web_fetch: self.web_fetch,
                web_search: self.web_search,
                ..Tools::default()
            },
            mcp: servers?.concat(),
            schema: self.schema.as_deref().map(schema).transpose()?,
            ..Settings::default()
        })
    }
}

/// The definition that a value of `--engine` stands for.
pub(crate) fn definition_named(name: &str) -> Result<Definition, Failure> {
    Settings { engine: engine_named(name)?, ..Settings::default() }.definition().map_err(Failure::usage)
}

fn engine_named(name: &str) -> Result<Engine, Failure> {
    if !name.contains(['/', '.']) {
        return Ok(Engine::BuiltIn(name.into()));
    }
    let definition = Definition::parse(&read_file(Path::new(name), "engine definition")?);
    Ok(Engine::Inline(Box::new(definition.map_err(|problem| Failure::usage(format!("{name}: {problem}")))?)))
}

fn servers(config: &str) -> Result<Vec<McpServer>, Failure> {
    let is_inline = config.trim_start().starts_with('{');
    let json = if is_inline { config.to_owned() } else { read_file(Path::new(config), "MCP configuration")? };
    let name = if is_inline { "--mcp-config" } else { config };
    McpServer::parse_file(&json).map_err(|problem| Failure::usage(format!("{name}: {problem}")))
}

fn schema(file: &Path) -> Result<serde_json::Value, Failure> {
    let invalid = |fault: &dyn std::fmt::Display| Failure::usage(format!("{}: {fault}", file.display()));
    let schema = serde_json::from_str(&read_file(file, "schema")?).map_err(|error| invalid(&error))?;
    Schema::new(&schema).map_err(|problem| invalid(&problem))?;
    Ok(schema)
}

fn permission_mode(text: &str) -> Result<PermissionMode, serde_json::Error> {
    PermissionMode::deserialize(serde_json::Value::from(text))
}

fn read_file(file: &Path, what: &str) -> Result<String, Failure> {
    let text = File::open(file).and_then(read_text);
    text.map_err(|error| Failure::usage(format!("cannot read the {what} {}: {error}", file.display())))
}
