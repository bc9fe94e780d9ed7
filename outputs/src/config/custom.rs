//! `safe-outputs.jobs`: tools that a workflow's own job carries out.

use std::collections::{BTreeMap, BTreeSet};

use serde::Deserialize;
use serde_json::{Map, Value, json};

use super::reader::Reader;
use super::settings::{MOST_OF_A_TYPE, Settings};
use crate::catalog::keys::{self, Key, Shape};

const fn key(name: &'static str, shape: Shape) -> Key {
    Key { name, shape, about: "", alias: None }
}

const DESCRIPTION: Key = key("description", Shape::Text);
const REPLY: Key = key("output", Shape::Text).or("agent-output");
const JOB_KEYS: &[Key] = &[DESCRIPTION, REPLY, keys::MAX];
const INPUT_KEYS: &[Key] = &[
    DESCRIPTION,
    key("required", Shape::Flag(false)),
    key("type", Shape::Choice(&["string", "number", "boolean", "choice", "environment"])),
    key("options", Shape::List),
    key("default", Shape::Text),
];

#[derive(Clone, Debug)]
pub struct CustomJob {
    /// As the frontmatter spells it.
    pub name: String,
    /// The tool's name, and the `type` of its items in `agent_output.json`.
    pub tool: String,
    pub(crate) description: String,
    pub(crate) reply: Option<String>,
    pub(crate) max: u64,
    pub(crate) inputs: BTreeMap<String, Input>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub(crate) struct Input {
    description: String,
    pub(crate) required: bool,
    pub(crate) r#type: String,
    pub(crate) options: Vec<String>,
    pub(crate) default: Option<String>,
}

impl Input {
    pub(crate) fn schema(&self) -> Value {
        match self.r#type.as_str() {
            "number" | "boolean" => json!({"type": self.r#type, "description": self.description}),
            _ if self.options.is_empty() => json!({"type": "string", "description": self.description}),
            _ => json!({"type": "string", "enum": self.options, "description": self.description}),
        }
    }
}

impl Reader {
    /// A job may have the name of a type that is off.
    pub(super) fn check_job_names(&mut self) {
        let mut taken: BTreeSet<String> = self.config.outputs().map(|output| output.r#type.tool()).collect();
        for CustomJob { name, tool, .. } in self.config.jobs.clone() {
            if !taken.insert(tool.clone()) {
                self.path = vec!["jobs".into(), name];
                self.error(format!("there is already a tool named `{tool}`"), Some("rename the job".into()));
            }
        }
    }

    pub(super) fn custom_job(&mut self, name: &str, value: &Value) -> Option<(String, Value)> {
        let tool = name.replace('-', "_");
        if name.is_empty() || name.len() > 48 || !tool.chars().all(|c| c.is_ascii_alphanumeric() || c == '_') {
            self.error("a job's name is 1 to 48 letters, digits, `-` and `_`", None);
        }
        let mut inputs = BTreeMap::new();
        let stored = self.entries(value, |reader, name, value| {
            if name == "inputs" {
                let read = reader.entries(value, |reader, name, value| reader.custom_input(name, value, &mut inputs));
                return Some((name.into(), read.into()));
            }
            let is_ours = JOB_KEYS.iter().any(|key| key.name == name || key.alias == Some(name));
            is_ours.then(|| reader.setting(JOB_KEYS, &[], name, value))?
        });
        let settings = Settings::new(Some(&stored), None);
        let description = settings.text(&DESCRIPTION);
        self.config.jobs.push(CustomJob {
            name: name.into(),
            tool,
            description: description.map_or_else(|| format!("Run the job {name}."), |text| text.trim().into()),
            reply: settings.text(&REPLY).map(String::from),
            max: settings.count(&keys::MAX).unwrap_or(MOST_OF_A_TYPE).min(MOST_OF_A_TYPE),
            inputs,
        });
        Some((name.into(), stored.into()))
    }

    fn custom_input(
        &mut self,
        name: &str,
        value: &Value,
        inputs: &mut BTreeMap<String, Input>,
    ) -> Option<(String, Value)> {
        if name == "type" {
            self.error("an input cannot be named `type`, which names the tool in each item", Some("rename it".into()));
        }
        let stored: Map<String, Value> =
            self.entries(value, |reader, name, value| reader.setting(INPUT_KEYS, &[], name, value));
        let stored = Value::from(stored);
        match Input::deserialize(&stored) {
            Ok(input) => drop(inputs.insert(name.into(), input)),
            Err(_) => self.error("`required` and `options` cannot be expressions", None),
        }
        Some((name.into(), stored))
    }
}
