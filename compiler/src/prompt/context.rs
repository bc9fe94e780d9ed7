//! The values that expressions read, taken from the event and the runner's variables.

use std::collections::BTreeMap;

use serde_json::{Map, Value, json};

use super::allowed::GITHUB;
use crate::expression::{Expression, descend, to_text};
use crate::plan::{EventText, event_text};
use crate::{Env, Plan};

pub struct Context {
    values: Value,
    import_inputs: BTreeMap<String, Value>,
}

impl Context {
    /// `sanitize` is applied to the event's text and titles.
    pub fn new(plan: &Plan, mut event: Value, env: Env<'_>, sanitize: &dyn Fn(&str) -> String) -> Self {
        let EventText { text, title, body } = event_text(&event);
        let sanitized = [("text", text), ("title", title), ("body", body)].map(|(name, raw)| (name, sanitize(&raw)));
        for pointer in ["/issue/title", "/pull_request/title", "/discussion/title", "/release/name"] {
            if let Some(Value::String(title)) = event.pointer_mut(pointer) {
                *title = sanitize(title);
            }
        }
        let map_in = |name: &str| env(name).and_then(|text| serde_json::from_str::<Map<_, _>>(&text).ok());
        let own_variables = plan.agent.env.iter().filter(|name| !plan.agent.excluded_env.contains(name));
        let mut values = json!({
            "github": Value::from_iter(GITHUB.map(|name| (name, env(&format!("GITHUB_{}", name.to_uppercase()))))),
            "env": Value::from_iter(own_variables.map(|name| (name, env(name)))),
            "inputs": map_in("TOLLGATE_INPUTS").map_or_else(|| event["inputs"].clone(), Value::Object),
            "needs": map_in("TOLLGATE_NEEDS"),
            "steps": map_in("TOLLGATE_STEPS"),
        });
        values["github"]["owner"] = values["github"]["repository_owner"].clone();
        values["github"]["event"] = event;
        for (name, text) in sanitized {
            values["steps"]["sanitized"]["outputs"][name] = text.as_str().into();
            values["needs"]["activation"]["outputs"][name] = text.into();
        }
        // The gates are often part of `activation`, and the prompt need not know.
        let command = values["needs"]["activation"]["outputs"]["slash_command"].clone();
        values["needs"]["pre_activation"]["outputs"]["matched_command"] = command;
        values["needs"]["pre_activation"]["outputs"]["activated"] = "true".into();
        for (name, experiment) in &plan.activation.experiments {
            // A local run has no `activation` job, and gets the control.
            let drawn = values["needs"]["activation"]["outputs"][name].as_str();
            values["experiments"][name] = drawn.or(experiment.variants.first().map(String::as_str)).into();
            values["needs"]["activation"]["outputs"][name] = values["experiments"][name].clone();
        }
        Self { values, import_inputs: plan.prompt.inputs.clone() }
    }

    pub(crate) fn lookup(&self, path: &[String]) -> Value {
        descend(&self.values, path)
    }

    pub(super) fn text_of(&self, source: &str, import: Option<&str>) -> String {
        let inputs = import.and_then(|file| self.import_inputs.get(file)).unwrap_or(&Value::Null);
        let lookup = |path: &[String]| match path {
            [github, aw, _, rest @ ..] if github == "github" && aw == "aw" => descend(inputs, rest),
            _ => self.lookup(path),
        };
        Expression::parse(source).map(|expression| to_text(&expression.evaluate(&lookup))).unwrap_or_default()
    }
}
