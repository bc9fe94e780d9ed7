//! `safe-outputs.threat-detection`: the second model, and the author's own scanners.

use tollgate_engines::{BUILT_IN, Definition, Engine, Settings, Tools, route};
use tollgate_policy::Document;
use tollgate_policy::api::Api;

use super::{Checker, Keys, Workflow, action, budget, jobs, steps};
use crate::expression;
use crate::plan::Detection;
use crate::yaml::{Field, Node, Table, map};

/// Where the author's steps look for the prompt, the outputs and the patch.
const SCANNED_FOLDER: &str = "/tmp/gh-aw/threat-detection";
const USUAL_JOB_MINUTES: u64 = 30;

pub(crate) struct DetectionJob {
    pub policy: Document,
    pub keys: Keys,
    pub settings: Node,
    pub steps: Vec<Node>,
    pub post_steps: Vec<Node>,
}

impl Checker<'_> {
    pub(super) fn detection(&self, workflow: &mut Workflow, agent: &Definition, definitions: &[Node]) {
        const ALWAYS: &str = "detection always runs unless this is `false`";
        let table = self.top.get("safe-outputs").child("threat-detection").unless_expression(ALWAYS).table();
        let is_enabled = table.get("enabled").unless_expression(ALWAYS).flag() != Some(false);
        let memory = &workflow.plan.memory;
        let keeps_memory = !memory.repo.is_empty() || memory.cache.iter().any(|cache| !cache.restore_only);
        let is_on = (workflow.plan.outputs.is_some() || keeps_memory) && !table.field.is(false) && is_enabled;
        let engine = table.get("engine").table_or_shorthand();
        let no_model = engine.field.is(false);
        let mut policy = Document { models: workflow.policy.models.clone(), ..Document::default() };
        let authority = table.get("ca-cert").or(self.top.get("sandbox").child("agent").child("ca-cert"));
        policy.network.ca_files = if authority.is(false) { Vec::new() } else { authority.texts() };
        let turns = table.get("max-turns").or(engine.get("max-turns"));
        policy.budget.max_turns = turns.count(1..=u32::MAX.into()).map(u64::cast_signed);
        let (mut settings, keys) = if no_model || !is_on {
            policy.providers = Some(Default::default());
            engine.pass(&["id", "model", "version", "env"]);
            (Settings::default(), Keys::default())
        } else if engine.field.value().is_some() {
            let mut settings = self.settings(&engine, definitions);
            if engine.field.is_map() && !engine.get("id").is_set() {
                settings.engine = workflow.plan.engine.engine.clone();
            }
            let keys = self.provider(&engine, &mut settings, &workflow.agent.permissions, &mut policy);
            (settings, keys)
        } else {
            self.inherited_engine(workflow, agent, &mut policy)
        };
        let definition = settings.definition().unwrap_or_default();
        settings.tools = Tools { read_only: true, ..Tools::default() };
        settings.model = table.get("model").text().or(settings.model);
        if is_on && !no_model {
            self.findings(&definition, &settings, &table.field);
        }
        let id = definition.id.to_ascii_uppercase().replace('-', "_");
        let usual = format!("vars.GH_AW_MODEL_DETECTION_{id} || vars.GH_AW_DEFAULT_DETECTION_MODEL || 'detection'");
        settings.model.get_or_insert(expression::wrap(&usual));
        let setup = jobs::runtime_for(&settings).and_then(super::runtimes::usual).filter(|_| !no_model);
        table.ignore("retries", "a run without a verdict blocks the writes");
        table.ignore("artifact-base-url", "no detector is downloaded");
        table.ignore("engine-timeout", "the job's limit applies; set it with `jobs.detection.timeout-minutes`");
        let plan = Detection {
            engine: if no_model { Settings::default() } else { settings },
            no_model,
            prompt: table.get("prompt").text(),
            budget: budget::for_detection(&table.get("max-ai-credits"), &mut policy),
            continue_on_error: table.get("continue-on-error").unless_expression("a finding blocks the writes").flag()
                == Some(true),
            report_as_issue: table.get("report-as-issue").flag() == Some(true),
        };
        let job = self.detection_job(&table, setup, policy, keys);
        (workflow.plan.detection, workflow.detection) = is_on.then_some((plan, job)).unzip();
    }

    fn detection_job(&self, table: &Table<'_>, setup: Option<Node>, policy: Document, keys: Keys) -> DetectionJob {
        jobs::require_linux(&table.get("runs-on"));
        let settings = map![
            "runs-on" => table.get("runs-on").cloned().unwrap_or(jobs::DEFAULT_RUNNER.into()),
            // The provider's key may be a secret of the agent's environment.
            "environment" => table.get("environment").or(self.top.get("environment")).cloned(),
            "timeout-minutes" => USUAL_JOB_MINUTES,
        ];
        let [own, post_steps] = ["steps", "post-steps"].map(|key| steps::read(&table.get(key)));
        refuse_unknown_steps(table, &Vec::from_iter(own.iter().chain(&post_steps)));
        // A scanner that found this folder empty would pass.
        let copy = (!own.is_empty() || !post_steps.is_empty())
            .then(|| action("actions/download-artifact", map!["name" => "agent", "path" => SCANNED_FOLDER]));
        DetectionJob { policy, keys, settings, steps: setup.into_iter().chain(copy).chain(own).collect(), post_steps }
    }

    /// The agent's engine and provider if that is built in. Otherwise, the engine of the provider that its model names.
    fn inherited_engine(&self, workflow: &Workflow, agent: &Definition, policy: &mut Document) -> (Settings, Keys) {
        let own = &workflow.plan.engine;
        if agent.id == "pi" || matches!(own.engine, Engine::Inline(_)) || !BUILT_IN.contains(&agent.id.as_str()) {
            let usual = match route(agent, own).api.filter(|_| agent.id != "pi") {
                Some(Api::Anthropic) => "claude",
                Some(Api::OpenAi) => "codex",
                Some(Api::Gemini) => "gemini",
                _ => "copilot",
            };
            let id = agent.detection_engine.as_deref().unwrap_or(usual);
            if agent.id == "pi" {
                let hint = "it needs Copilot's token; or choose another with `safe-outputs.threat-detection.engine`";
                self.top.get("engine").warn("threat detection runs on Copilot, since it cannot run on Pi", hint);
            }
            let mut settings = Settings { engine: Engine::BuiltIn(id.into()), ..Settings::default() };
            let nothing = Node::default();
            let table = Field::root(&nothing, self.top.field.report).table();
            let keys = self.provider(&table, &mut settings, &workflow.agent.permissions, policy);
            return (settings, keys);
        }
        policy.providers.clone_from(&workflow.policy.providers);
        let mut has_own_endpoint = false;
        for provider in policy.providers.iter_mut().flat_map(|providers| providers.values_mut()) {
            provider.hosted_tools = false;
            has_own_endpoint |= provider.base_url.is_some();
        }
        let api = route(agent, own).api.filter(|api| Some(*api) != route(agent, &Settings::default()).api);
        let settings = Settings {
            engine: own.engine.clone(),
            version: own.version.clone(),
            model_provider: api.map(|api| api.name.into()),
            // A gateway has model names of its own, which the alias may not match.
            model: own.model.clone().filter(|_| has_own_endpoint),
            env: if has_own_endpoint { own.env.clone() } else { Default::default() },
            ..Settings::default()
        };
        (settings, workflow.agent.keys.clone())
    }
}

/// A scanner that waits for one of gh-aw's own steps would be skipped, and the writes would go ahead unscanned.
fn refuse_unknown_steps(table: &Table<'_>, steps: &[&Node]) {
    let is_known = |id: &str| id == "detect" || steps.iter().any(|it| it.get("id").and_then(Node::text) == Some(id));
    for condition in steps.iter().filter_map(|step| step.get("if")) {
        let paths = expression::references(&map!["if" => condition.clone()], "steps");
        for id in paths.iter().filter_map(|path| path.first()).filter(|id| *id != "*" && !is_known(id)) {
            let message = format!("the detection job has no step `{id}`, so this one might never run");
            table.field.report.error(condition.span, message, "remove that part of the condition");
        }
    }
}
