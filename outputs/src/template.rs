//! The author's message templates.

use crate::catalog::keys::{self, Key, Shape};
use crate::{Config, Context};

/// Placeholders of the workflow format that are empty unless the caller has a value for them.
const OPTIONAL: &[&str] = &[
    "ai_",
    "agent_ai_",
    "evals_ai_",
    "threat_detection_",
    "effective_tokens",
    "detection_",
    "history_link",
    "workflow_source",
    "operation",
    "status",
];

impl Config {
    /// The author's `messages.NAME`, such as `run-started`, filled in from `values` and the context.
    pub fn message(&self, name: &'static str, context: &Context, values: &[(&str, &str)]) -> Option<String> {
        let key = Key { name, shape: Shape::Text, about: "", alias: None };
        Some(fill(self.global().section(&keys::MESSAGES).text(&key)?, context, values))
    }
}

/// One pass, so that a value is never read as a template.
pub(crate) fn fill(template: &str, context: &Context, values: &[(&str, &str)]) -> String {
    let kind = context.trigger.and_then(|trigger| trigger.kind).map(|kind| kind.noun());
    let value = |name: &str| {
        let given = values.iter().find(|(known, _)| *known == name).map(|(_, value)| (*value).to_owned());
        given.or_else(|| context.placeholders.get(name).cloned()).or_else(|| match name {
            "workflow_name" => Some(context.workflow_name.clone()),
            "workflow_id" => Some(context.workflow_id.clone()),
            "repository" => Some(context.repository.clone()),
            "run_url" | "agentic_workflow_url" => Some(context.run_url()),
            "event_type" | "triggering_type" => {
                Some(kind.map_or_else(|| context.event_name.replace('_', " "), String::from))
            }
            "triggering_number" => Some(context.trigger.map(|trigger| trigger.number.to_string()).unwrap_or_default()),
            _ => OPTIONAL.iter().any(|start| name.starts_with(start)).then(String::new),
        })
    };
    let mut parts = template.split('{');
    let mut text = parts.next().unwrap_or_default().to_owned();
    for part in parts {
        match part.split_once('}').and_then(|(name, rest)| Some((value(name)?, rest))) {
            Some((value, rest)) => text.extend([value.as_str(), rest]),
            None => text.extend(["{", part]),
        }
    }
    text
}
