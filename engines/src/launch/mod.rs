//! Turns a definition and settings into a command, variables and files.

mod generic;
mod instructions;

use std::collections::BTreeMap;

use serde_json::Value;
use tollgate_diagnostics::Diagnostic;
use tollgate_dialects::Dialect;
use tollgate_policy::api::{Api, Routes, key_variables};

use crate::{Definition, Settings, adapter};

/// Read-only in the sandbox.
pub const FOLDER: &str = "/run/tollgate/engine";
pub const PROMPT_FILE: &str = "/run/tollgate/engine/prompt.md";
pub const MAX_PROMPT_BYTES: usize = 8 << 20;
/// Linux allows 128 KiB for one argument.
const MAX_ARGUMENT_BYTES: usize = 120 << 10;

/// Everything that was looked up or installed for one launch. Paths are absolute, as the sandbox sees them.
pub struct Context<'a> {
    pub definition: &'a Definition,
    pub settings: &'a Settings,
    pub prompt: &'a str,
    pub program: &'a str,
    pub version: Option<&'a str>,
    pub home: &'a str,
    /// Where the engine works: the workspace, or `cwd` in it.
    pub folder: &'a str,
    /// `None` for an engine with a service of its own.
    pub endpoint: Option<&'a Endpoint>,
    pub effort: Option<&'a str>,
    pub harness: Option<&'a str>,
    pub skills: &'a [String],
    pub plugins: &'a [String],
    pub extensions: &'a [String],
    /// Reads a file of the workspace.
    pub existing: &'a dyn Fn(&str) -> Option<String>,
}

/// Where a provider answers in the sandbox, and which of its models to ask for.
pub struct Endpoint {
    pub api: Api,
    pub port: u16,
    pub placeholder: String,
    pub model: Option<String>,
    /// Its model list, where an engine needs that.
    pub offered: Vec<String>,
    /// The dialects in which that list says the model answers. Empty where it does not say.
    pub dialects: Vec<Dialect>,
}

#[derive(Debug, Default)]
pub struct Launch {
    /// Run first, in order.
    pub setup: Vec<Vec<String>>,
    pub command: Vec<String>,
    /// The prompt goes to the command's standard input.
    pub prompt_on_stdin: bool,
    /// Added to the command, these make it carry on its last session.
    pub resume_args: Vec<String>,
    /// Prints a text that must name each of `flags`. Empty if the CLI has none.
    pub help: Vec<String>,
    pub flags: Vec<String>,
    pub env: BTreeMap<String, String>,
    /// Read-only, by absolute path.
    pub files: BTreeMap<String, String>,
    /// Relative to the home folder.
    pub home_files: BTreeMap<String, String>,
    /// What `setup` writes in the workspace, by absolute path. It must be put back afterwards.
    pub touched: Vec<String>,
    /// Paths that must look empty if they exist, since the CLI would run what they name.
    pub hidden: Vec<String>,
    pub warnings: Vec<String>,
    /// The CLI itself holds the answer to the schema.
    pub(crate) enforces_schema: bool,
    /// The CLI puts the rules in its system prompt. Otherwise they come before the task.
    pub(crate) has_rules: bool,
}

/// The dialect in which an engine will ask for a model, as far as that decides what an alias may mean.
pub fn dialect(definition: &Definition) -> Dialect {
    adapter::of(definition).and_then(|adapter| adapter.only_dialect()).unwrap_or(Dialect::Chat)
}

pub fn plan(context: &Context<'_>) -> Result<Launch, Diagnostic> {
    let (definition, settings) = (context.definition, context.settings);
    let (execution, own) = (&definition.wiring().execution, &definition.behaviors.execution);
    let mut launch = Launch { prompt_on_stdin: execution.prompt_on_stdin, ..Launch::default() };
    launch.command.push(context.program.to_owned());
    launch.args(&execution.args);
    launch.args(own.args.iter().filter(|arg| !execution.args.contains(arg)));
    launch.env.extend(execution.env.iter().chain(&own.env).map(|(name, value)| (name.clone(), value.clone())));
    launch.env.extend(settings.env.clone().into_iter().filter(|(name, _)| !is_reserved(name)));
    launch.set("GH_AW_PROMPT", PROMPT_FILE);
    launch.env.extend(context.version.map(|version| ("GH_AW_ENGINE_VERSION".to_owned(), version.to_owned())));

    generic::model(context, &mut launch);
    generic::skills(context, &mut launch);
    instructions::rules(context, &mut launch);
    instructions::subagents(context, &mut launch)?;
    let adapter = adapter::of(definition).zip(context.endpoint);
    match adapter {
        Some((adapter, endpoint)) => adapter.configure(context, endpoint, &mut launch)?,
        None => generic::configure(context, &mut launch)?,
    }
    if !adapter.is_some_and(|(adapter, _)| adapter.takes_config_file()) {
        generic::config_file(context, &mut launch)?;
    }
    if !execution.help_args.is_empty() {
        launch.help = [context.program.to_owned()].into_iter().chain(execution.help_args.clone()).collect();
    }
    let flags = launch.command.iter().chain(&launch.resume_args).filter(|arg| arg.starts_with("--"));
    launch.flags = flags.map(|flag| flag.split('=').next().unwrap_or(flag).to_owned()).collect();
    launch.args(&settings.args);

    let rules = settings.rules.as_ref().filter(|_| !launch.has_rules).map(|rules| format!("{rules}\n\n"));
    let prompt = with_schema(
        &(rules.unwrap_or_default() + context.prompt),
        settings.schema.as_ref().filter(|_| !launch.enforces_schema),
    );
    let script = definition.behaviors.harness_script.clone().map(|script| launch.file("harness.cjs", script));
    if let Some(harness) = context.harness.map(String::from).or(script) {
        launch.file("awf_reflect.cjs", include_str!("../../helpers/awf_reflect.cjs"));
        launch.file("error_helpers.cjs", include_str!("../../helpers/error_helpers.cjs"));
        launch.env.extend(context.endpoint.map(|it| ("TOLLGATE_REFLECT_URL".to_owned(), it.origin() + "/reflect")));
        launch.set_default("GITHUB_WORKSPACE", context.folder);
        launch.command.splice(..0, ["node".to_owned(), harness]);
        // A harness decides for itself when to start the CLI again.
        launch.resume_args.clear();
    } else if !launch.prompt_on_stdin {
        launch.command.push(as_argument(&prompt));
    }
    launch.files.insert(PROMPT_FILE.into(), prompt);
    Ok(launch)
}

/// The command that opens the CLI's own interface. With an endpoint, it is also told of that and its model.
pub fn plan_opening(context: &Context<'_>) -> Result<Launch, Diagnostic> {
    let mut launch = Launch { command: vec![context.program.to_owned()], ..Launch::default() };
    if let Some(endpoint) = context.endpoint {
        generic::model(context, &mut launch);
        match adapter::of(context.definition) {
            Some(adapter) => adapter.connect(context, endpoint, &mut launch)?,
            None => generic::provider(endpoint, &mut launch),
        }
    }
    launch.args(&context.settings.args);
    Ok(launch)
}

/// Variables that would lead a CLI to another endpoint, or hand it another key.
pub fn is_reserved(name: &str) -> bool {
    let leads_to = |api: &Api| api.clients.url_variables.contains(&name) || api.workflow_url_variable == Some(name);
    matches!(name.strip_prefix("COPILOT_PROVIDER_"), Some("BASE_URL" | "API_KEY" | "BEARER_TOKEN"))
        || Api::CORE.iter().chain(&[Api::Bedrock]).any(leads_to)
        || key_variables().any(|key| key == name)
}

fn with_schema(prompt: &str, schema: Option<&Value>) -> String {
    let Some(schema) = schema else { return prompt.to_owned() };
    format!("{prompt}\n\nYour final message must be JSON alone, and must fit this JSON Schema:\n{schema}\n")
}

fn as_argument(prompt: &str) -> String {
    if prompt.len() > MAX_ARGUMENT_BYTES || prompt.contains('\0') {
        format!("Your task is in the file {PROMPT_FILE}. Read all of it, and do what it says.")
    } else if prompt.starts_with('-') {
        format!(" {prompt}")
    } else {
        prompt.to_owned()
    }
}

impl Launch {
    /// Those of our flags that a CLI's help does not name.
    pub fn missing_from(&self, help: &str) -> Vec<&str> {
        let words: Vec<_> = help.split(|c: char| !c.is_ascii_alphanumeric() && c != '-').collect();
        // `resume --last` is a subcommand's flag, and no restriction.
        let checked =
            self.flags.iter().filter(|flag| !self.resume_args.contains(flag) || self.resume_args[0] == **flag);
        let mut missing: Vec<_> = checked.map(String::as_str).filter(|flag| !words.contains(flag)).collect();
        missing.dedup();
        missing
    }

    pub(crate) fn args(&mut self, args: impl IntoIterator<Item: AsRef<str>>) {
        self.command.extend(args.into_iter().map(|arg| arg.as_ref().to_owned()));
    }

    pub(crate) fn set(&mut self, name: &str, value: impl ToString) {
        self.env.insert(name.to_owned(), value.to_string());
    }

    pub(crate) fn set_default(&mut self, name: &str, value: impl ToString) {
        self.env.entry(name.to_owned()).or_insert_with(|| value.to_string());
    }

    /// Adds a read-only file, and returns its path.
    pub(crate) fn file(&mut self, name: &str, content: impl ToString) -> String {
        let path = format!("{FOLDER}/{name}");
        self.files.insert(path.clone(), content.to_string());
        path
    }

    pub(crate) fn step<const N: usize>(&mut self, words: [&str; N]) {
        self.setup.push(words.map(String::from).into());
    }
}

impl Endpoint {
    pub(crate) fn origin(&self) -> String {
        format!("http://127.0.0.1:{}", self.port)
    }

    /// What a client of OpenAI's APIs takes as its base.
    pub(crate) fn versioned(&self) -> String {
        self.origin() + if self.api.routes == Routes::Gemini { "/v1beta" } else { "/v1" }
    }

    /// For a CLI that cannot choose: the proxy resolves `auto`.
    pub(crate) fn model(&self) -> &str {
        self.model.as_deref().unwrap_or("auto")
    }

    /// A CLI knows a Claude model's limits under Anthropic's spelling. The proxy spells it as Copilot's list does.
    pub(crate) fn well_known_model(&self) -> String {
        let model = self.model();
        let is_listed_claude = model.starts_with("claude") && self.offered.iter().any(|offered| offered == model);
        if is_listed_claude { model.replace('.', "-") } else { model.to_owned() }
    }

    /// The dialect that suits the model, for a CLI that speaks several.
    pub(crate) fn dialect(&self) -> Dialect {
        let model = self.model();
        let generation = model.strip_prefix("gpt-").and_then(|rest| rest.split(['.', '-']).next()?.parse::<u32>().ok());
        let reasons = generation.is_some_and(|number| number >= 5) || model.contains("codex");
        let usual = match self.api.routes {
            Routes::Anthropic => Dialect::Messages,
            Routes::Gemini | Routes::Vertex => Dialect::Gemini,
            Routes::Copilot if model.starts_with("claude") => Dialect::Messages,
            _ if reasons => Dialect::Responses,
            _ => Dialect::Chat,
        };
        self.dialects.first().copied().filter(|_| !self.dialects.contains(&usual)).unwrap_or(usual)
    }
}
