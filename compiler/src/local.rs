//! A workflow for a run outside Actions, with its expressions worked out here.

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};
use std::convert::Infallible;

use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use tollgate_policy::Document;

use crate::expression::{self, Expression, to_text};
use crate::host::Workspace;
use crate::plan::{Template, replace_text};
use crate::prompt::{Context, assemble};
use crate::report::Report;
use crate::yaml::Node;
use crate::{CompileResult, Diagnostic, Env, Host, Options, Plan};

/// The names in Actions' `github` context that a runner also sets as variables. None is a secret.
const GITHUB_FACTS: &str = "action action_path action_ref action_repository actor actor_id api_url base_ref env \
    event_name event_path graphql_url head_ref job path ref ref_name ref_protected ref_type repository repository_id \
    repository_owner repository_owner_id retention_days run_attempt run_id run_number server_url sha triggering_actor \
    workflow workflow_ref workflow_sha workspace";
/// The variables that the compiler itself asks for, where the author is silent.
const DEFAULTS: [&str; 5] = [
    "GH_AW_DEFAULT_MAX_TURNS",
    "GH_AW_DEFAULT_MAX_AI_CREDITS",
    "GH_AW_DEFAULT_MAX_DAILY_AI_CREDITS",
    "GH_AW_DEFAULT_DETECTION_MAX_AI_CREDITS",
    "GH_AW_DEFAULT_DETECTION_MODEL",
];
/// It also asks for these, followed by an engine's name.
const MODEL_DEFAULTS: [&str; 3] = ["GH_AW_MODEL_AGENT_", "GH_AW_MODEL_DETECTION_", "GH_AW_DEFAULT_MODEL_"];

pub struct Local {
    pub plan: Plan,
    pub policy: Document,
    pub detection_policy: Option<Document>,
    pub template: Template,
    /// The given event, with the defaults of `workflow_dispatch` inputs filled in.
    pub event: Value,
    /// The workflow's own `env`, with its values, and the variable that lists the secrets that it read.
    pub env: BTreeMap<String, String>,
    /// The author's steps that run before the agent in Actions. A local run has none.
    pub skipped_steps: usize,
    pub warnings: Vec<Diagnostic>,
    /// What the workflow may do, one setting a line. Expressions stand as they were written.
    pub settings: BTreeSet<String>,
    /// The variables of this machine that its expressions ask for.
    pub variables_read: BTreeSet<String>,
}

/// `secrets.NAME` and `vars.NAME` are the variable `NAME`, and `github.token` is `GITHUB_TOKEN` or `GH_TOKEN`.
pub fn local(path: &str, host: &dyn Host, options: &Options, event: &Value, env: Env<'_>) -> Result<Local, Diagnostic> {
    let (report, workspace) = (Report::default(), Workspace::new(host));
    let workflow = match crate::read(path, &workspace, options, &report) {
        Ok((workflow, _)) => workflow,
        Err(CompileResult::Component) if !report.failed() => {
            return Err(format!("{path} has no `on`, so it can only be imported").into());
        }
        Err(_) => return Err(report.into_result(()).err().unwrap_or("the workflow does not compile".into())),
    };
    let event = with_input_defaults(event, &workflow.triggers.events);
    let own_env = |name: &str| workflow.env.get(name).map(|value| value.text().unwrap_or_default().to_owned());
    let secrets = RefCell::new(String::new());
    // To declare a name under `env` must not give `env.NAME` this machine's value.
    let undeclared = |name: &str| env(name).filter(|_| !workflow.plan.agent.env.iter().any(|own| own == name));
    let outer = Context::new(&workflow.plan, event.clone(), &undeclared, &str::to_owned);
    let variables_read = RefCell::new(BTreeSet::new());
    let read = |name: &str| {
        let is_default = DEFAULTS.contains(&name) || MODEL_DEFAULTS.iter().any(|start| name.starts_with(start));
        variables_read.borrow_mut().extend((!is_default).then(|| name.to_owned()));
        env(name)
    };
    let lookup = |path: &[String]| match Vec::from_iter(path.iter().map(String::as_str))[..] {
        ["github", "token"] | ["secrets", "GITHUB_TOKEN"] => read("GITHUB_TOKEN").or_else(|| env("GH_TOKEN")).into(),
        ["secrets", name] => read(name).inspect(|secret| *secrets.borrow_mut() += &format!("{secret}\n")).into(),
        ["vars", name] => read(name).into(),
        ["github", name] if name != "event" => {
            let variable = format!("GITHUB_{}", name.to_uppercase());
            let is_fact = GITHUB_FACTS.split(' ').any(|fact| fact.eq_ignore_ascii_case(name));
            if is_fact { env(&variable) } else { read(&variable) }.into()
        }
        _ => outer.lookup(path),
    };
    let variables = workflow.env.entries().iter().filter_map(|it| Some((it.key.clone(), own_env(&it.key)?)));
    let variables: BTreeMap<String, String> = variables.collect();
    let Plan { agent, checkout, detection, engine, link_hosts, memory, outputs, tools, .. } = &workflow.plan;
    let settings = json!({
        "agent": agent, "checkout": checkout, "detection": detection, "engine": engine, "link-hosts": link_hosts,
        "memory": memory, "safe-outputs": outputs, "tools": tools, "env": variables, "policy": workflow.policy,
        "detection-policy": workflow.detection.as_ref().map(|job| &job.policy),
    });
    let variables = bind(&variables, &lookup)?;
    let lookup = |path: &[String]| match path {
        [context, name] if context == "env" => variables.get(name).cloned().into(),
        _ => lookup(path),
    };

    let plan: Plan = bind(&workflow.plan, &lookup)?;
    let mut policy = bind(&workflow.policy, &lookup)?;
    plan.agent.budget.apply(&mut policy).map_err(Diagnostic::new)?;
    let mut detection_policy = bind(&workflow.detection.map(|job| job.policy), &lookup)?;
    if let (Some(detection), Some(policy)) = (&plan.detection, &mut detection_policy) {
        detection.budget.apply(policy).map_err(Diagnostic::new)?;
    }
    let template = assemble(&plan, &workspace)?;
    let skipped_steps = workflow.agent.earlier_steps().count();
    Ok(Local {
        plan,
        policy,
        detection_policy,
        template,
        event,
        env: variables.into_iter().chain([(tollgate_outputs::SECRETS_VARIABLE.into(), secrets.take())]).collect(),
        skipped_steps,
        warnings: report.finish(),
        settings: lines("", &settings),
        variables_read: variables_read.take(),
    })
}

/// Each plain value in `value`, after the keys that lead to it.
fn lines(path: &str, value: &Value) -> BTreeSet<String> {
    let below = |key: &str| if path.is_empty() { key.to_owned() } else { format!("{path}.{key}") };
    match value {
        Value::Null => BTreeSet::new(),
        Value::Object(entries) if !entries.is_empty() => {
            entries.iter().flat_map(|(key, entry)| lines(&below(key), entry)).collect()
        }
        // A command's words count in their order, and hosts in any.
        Value::Array(hosts) if path.starts_with("policy.network.") => {
            hosts.iter().flat_map(|host| lines(path, host)).collect()
        }
        _ => [format!("{path}: {value}")].into(),
    }
}

fn with_input_defaults(event: &Value, events: &Node) -> Value {
    let mut event = if event.is_object() { event.clone() } else { json!({}) };
    let mut inputs = event["inputs"].as_object().cloned().unwrap_or_default();
    for input in events.get("workflow_dispatch").into_iter().flat_map(|dispatch| dispatch.entries_of("inputs")) {
        input.value.get("default").map(|default| inputs.entry(&input.key).or_insert(default.to_json()));
    }
    event["inputs"] = inputs.into();
    event
}

fn bind<T: Serialize + DeserializeOwned>(value: &T, lookup: expression::Lookup<'_>) -> Result<T, Diagnostic> {
    let mut tree = json!(value);
    let value_of = |source: &str| Some(to_text(&Expression::parse(source).ok()?.evaluate(lookup)));
    let Ok(()) = replace_text(&mut tree, &mut |text| Ok::<_, Infallible>(expression::replace(text, value_of)));
    serde_json::from_value(tree).map_err(|error| format!("an expression's value does not fit here: {error}").into())
}
