//! `engine` and `model`.

use serde::Deserialize;
use tollgate_engines::{DEFAULT_ENGINE, Definition, Engine, Harness, McpServer, Settings, engine_names, route};

use super::checkout::relative_path;
use super::{Checker, Workflow, jobs, runtimes};
use crate::expression;
use crate::report::Severity;
use crate::yaml::{Field, Node, Table};

/// The keys of `engine` that define one, where the others set it up.
const DEFINING: [&str; 8] =
    ["behaviors", "display-name", "description", "runtime-id", "experimental", "detection-engine", "provider", "id"];

impl Checker<'_> {
    /// Returns the hosts that the engine's definition needs open.
    pub(super) fn engine(&self, workflow: &mut Workflow, definitions: &[Node]) -> Vec<String> {
        let table = self.top.get("engine").table_or_shorthand();
        let mut settings = Settings { tools: workflow.plan.engine.tools.clone(), ..self.settings(&table, definitions) };
        let model = self.top.get("model").text();
        settings.model = routed_model(&table.get("model-routing")).or(settings.model).or(model);
        settings.skills = self.folders(&self.top.get("skills"), "skill", workflow);
        settings.plugins = self.folders(&self.top.get("plugins"), "plugin", workflow);
        workflow.agent.settings.set_some("concurrency", table.get("concurrency").cloned());
        let definition = settings.definition().unwrap_or_default();
        let turns = table.get("max-turns");
        if turns.is_set() {
            // The format has it for Claude alone, but the proxy counts any engine's turns.
            let severity = if definition.id == "claude" { Severity::Warning } else { self.newly_strict };
            turns.add(severity, "`engine.max-turns` is an old name", "set `max-turns` at the top level");
        }
        workflow.agent.keys = self.provider(&table, &mut settings, &workflow.agent.permissions, &mut workflow.policy);

        let mut with_servers = settings.clone();
        with_servers.mcp = Vec::from_iter(workflow.plan.tools.servers.keys().map(|name| McpServer::http(name, "")));
        self.findings(&definition, &with_servers, &self.top.field);
        if let Some(id) = jobs::runtime_for(&settings).filter(|id| !self.top.get("runtimes").child(id).is_set()) {
            runtimes::require(id, workflow);
        }
        workflow.plan.engine = settings;
        self.detection(workflow, &definition, definitions);

        let id = definition.id.to_ascii_uppercase().replace('-', "_");
        let usual = expression::wrap(&format!("vars.GH_AW_MODEL_AGENT_{id} || vars.GH_AW_DEFAULT_MODEL_{id}"));
        let settings = &mut workflow.plan.engine;
        if settings.model.is_none() && definition.model.is_none() {
            settings.model = Some(usual);
        }
        let tollgate_engines::Hosts { open: mut hosts, download } = tollgate_engines::hosts(&definition, settings);
        workflow.policy.network.download = download;
        if route(&definition, settings).api.is_none() {
            hosts.extend(definition.behaviors.network.provider_domains.into_values());
        }
        hosts
    }

    /// Leaves `api-target`, `auth`, `max-turns` and `concurrency` to the caller.
    pub(super) fn settings(&self, table: &Table<'_>, definitions: &[Node]) -> Settings {
        let count = |key| table.get(key).count(0..=u32::MAX.into()).and_then(|count| u32::try_from(count).ok());
        let modes = ["dontAsk", "default", "acceptEdits", "auto", "plan", "bypassPermissions"];
        // With nobody to ask, these two are the same.
        let mode = table.get("permission-mode").choice(&modes).map(|mode| mode.replace("default", "dontAsk"));
        for (keys, why) in [
            ("mcp", "set `tools.timeout`"),
            ("copilot-sdk", "the CLI runs"),
            ("fallback-models", "use an alias"),
            ("context-window", "the engine's own figure applies"),
            ("checksums-sha256", "the CLI is installed from npm, at `engine.version`"),
            ("token-weights", "credits are counted at the model's price; set one under `models.providers`"),
            ("error_patterns", "the engine's log is not searched"),
        ] {
            table.ignore(keys, why);
        }
        table.refuse("driver durable runtime", "remove it");
        Settings {
            engine: self.choose(table, definitions),
            version: table.get("version").text(),
            command: table.get("command").text(),
            model: table.get("model").text(),
            model_provider: table.get("model-provider").text(),
            effort: table.get("effort").text(),
            args: table.get("args").texts(),
            env: table.get("env").text_map(),
            cwd: relative_path(&table.get("cwd")),
            bare: table.get("bare").flag() == Some(true),
            permission_mode: mode.and_then(|mode| serde_json::from_value(mode.into()).ok()),
            dynamic_workflows: table.get("dynamic-workflows").flag() == Some(true),
            agent: table.get("agent").text(),
            max_continuations: count("max-continuations"),
            config: table.get("config").text(),
            user_agent: table.get("user-agent").text(),
            extensions: table.get("extensions").texts(),
            harness: harness(&table.get("harness")),
            ..Settings::default()
        }
    }

    fn choose(&self, table: &Table<'_>, definitions: &[Node]) -> Engine {
        let report = table.field.report;
        let named = if table.field.is_map() { table.get("id") } else { table.field.clone() };
        if table.get("behaviors").is_set() {
            let mut own = table.pass(&DEFINING);
            own.set_some("auth", table.get("auth").cloned().filter(Node::is_list));
            return define(&Field::root(&Node { span: table.field.span(), ..own }, report));
        }
        let forced = self.options.engine.clone().filter(|_| table.field.name == "engine");
        let id_of = |definition: &Node| definition.get("id").and_then(Node::text).map(str::to_ascii_lowercase);
        let id =
            forced.or(named.text()).or_else(|| definitions.first().and_then(id_of)).unwrap_or(DEFAULT_ENGINE.into());
        let id = id.trim().to_ascii_lowercase();
        if let Some(definition) = definitions.iter().find(|definition| id_of(definition).as_ref() == Some(&id)) {
            return define(&Field::root(definition, report));
        }
        if !engine_names().contains(&id.as_str()) {
            let hint = format!("use one of {}, or import a file that defines the engine", engine_names().join(", "));
            let meant =
                tollgate_diagnostics::nearest(&id, engine_names()).map(|meant| format!("did you mean `{meant}`?"));
            named.error(format!("there is no engine `{id}`"), &meant.unwrap_or(hint));
            return Engine::default();
        }
        Engine::BuiltIn(id)
    }

    /// What the engine cannot do. `within` is the map that holds its `engine` key.
    pub(super) fn findings(&self, definition: &Definition, settings: &Settings, within: &Field<'_>) {
        for finding in tollgate_engines::check(definition, settings) {
            let key = finding.key();
            let is_top_level_model = key == "engine.model" && !within.child("engine").child("model").is_set();
            let key = if is_top_level_model && within.child("model").is_set() { "model" } else { &key };
            within.nearest(key.split('.')).add(finding.severity, finding.message, "");
        }
    }
}

/// No router runs. The first of its shortlist stands in, so that the model is one that the author chose.
fn routed_model(field: &Field<'_>) -> Option<String> {
    let table = field.table();
    table.pass(&["goal", "mode"]);
    let first = table.get("allowed-models").texts().into_iter().next();
    let used = first.as_ref().map_or("`model`, or else the engine's usual one".into(), |model| format!("`{model}`"));
    field.ignore(&format!("no model is picked by the task; each run uses {used}"));
    first
}

fn define(field: &Field<'_>) -> Engine {
    let mut json = field.value().map(Node::to_json).unwrap_or_default();
    if let Some(version) = field.child("version").text() {
        json["version"] = version.into();
    }
    match Definition::deserialize(json) {
        Ok(definition) => Engine::Inline(definition.into()),
        Err(error) => {
            field.error(format!("this engine definition is not valid: {error}"), "");
            Engine::default()
        }
    }
}

fn harness(field: &Field<'_>) -> Harness {
    let table = field.table_or_shorthand();
    let literal = |key| table.get(key).unless_expression("it must be a number, so the default applies");
    let count = |key| literal(key).count(0..=u32::MAX.into());
    let multiplier = literal("backoff-multiplier");
    let not_a_number = || multiplier.expected("a number");
    Harness {
        script: relative_path(&if field.is_map() { table.get("use") } else { field.clone() }),
        max_retries: count("max-retries").and_then(|count| count.try_into().ok()),
        initial_delay_ms: count("initial-delay-ms"),
        backoff_multiplier: multiplier.text().and_then(|text| text.parse().ok().or_else(not_a_number)),
        max_delay_ms: count("max-delay-ms"),
        watchdog_timeout: count("watchdog-timeout"),
    }
}
