//! The tools that the agent sees.

use serde_json::{Map, Value, json};

use crate::Config;
use crate::catalog::arguments::Argument;
use crate::catalog::{Kind, keys};
use crate::config::Output;
use crate::error::{Refusal, refuse};
use crate::item::quoted;

#[derive(Clone, Debug)]
pub struct Tool {
    pub name: String,
    pub description: String,
    /// JSON Schema.
    pub input_schema: Map<String, Value>,
}

impl Tool {
    fn new<'a>(name: String, description: String, arguments: impl Iterator<Item = (&'a str, Value, bool)>) -> Self {
        let (mut properties, mut required) = (Map::new(), Vec::new());
        for (name, schema, is_required) in arguments {
            properties.insert(name.into(), schema);
            required.extend(is_required.then_some(name));
        }
        let parts = [("type", json!("object")), ("properties", properties.into()), ("required", required.into())];
        Self { name, description, input_schema: parts.into_iter().map(|(key, value)| (key.into(), value)).collect() }
    }
}

impl Config {
    /// Those that are turned on, each with only the arguments that its settings leave to the agent.
    pub fn tools(&self) -> Vec<Tool> {
        let built_in = self.outputs().map(|output| {
            let arguments = output.r#type.arguments();
            let offered = arguments.iter().filter(|argument| output.offers(argument));
            let inputs = offered.map(|argument| (argument.name, argument.schema(), argument.required));
            Tool::new(output.r#type.tool(), output.description(), inputs)
        });
        let custom = self.jobs.iter().map(|job| {
            let inputs = job
                .inputs
                .iter()
                .map(|(name, input)| (name.as_str(), input.schema(), input.required && input.default.is_none()));
            Tool::new(job.tool.clone(), job.description.clone(), inputs)
        });
        built_in.chain(custom).collect()
    }
}

impl Output<'_> {
    fn offers(&self, argument: &Argument) -> bool {
        match (self.r#type.kind, argument.name) {
            (_, "repo") => self.get(&keys::ALLOWED_REPOS).is_some() || self.text(&keys::TARGET_REPO) == Some("*"),
            (Kind::AddComment, "comment_id") => self.get(&keys::COMMENT_IDS).is_some(),
            (Kind::AddComment, "reply_to_id") => self.flag(&keys::DISCUSSIONS),
            (Kind::CreatePullRequest, "base") => self.get(&keys::ALLOWED_BASES).is_some(),
            (Kind::CreateDiscussion, "category") => self.get(&keys::CATEGORY).is_none(),
            (Kind::CreateCheckRun, "pull_request_number") => self.text(&keys::TARGET) == Some("*"),
            (_, "body") if self.r#type.takes(&keys::ALLOW_BODY) => self.flag(&keys::ALLOW_BODY),
            (_, "operation") => self.may_change("body").unwrap_or(true),
            (_, name) => self.may_change(name).unwrap_or(!argument.internal),
        }
    }
}

/// Reads the words after the tool's name in `safeoutputs add_comment --body TEXT --item-number=7`. Values stay text,
/// since the tools read numbers and lists from text. A repeated flag makes a list. One JSON object works too.
pub fn arguments_from_flags(words: &[String]) -> Result<Map<String, Value>, Refusal> {
    if let [json] = words
        && json.trim_start().starts_with('{')
    {
        return serde_json::from_str(json)
            .map_err(|error| Refusal::Rule(format!("the arguments are not a JSON object: {error}")));
    }
    let mut arguments = Map::new();
    let mut words = words.iter();
    while let Some(word) = words.next() {
        let Some(flag) = word.strip_prefix("--") else {
            return refuse!("expected `--name value`, not {}", quoted(word));
        };
        let pair = flag.split_once('=').or_else(|| Some((flag, words.next()?)));
        let Some((name, value)) = pair else { return refuse!("{} needs a value", quoted(word)) };
        match arguments.entry(name).or_insert(Value::Null) {
            Value::Array(values) => values.push(value.into()),
            slot @ Value::Null => *slot = value.into(),
            slot => *slot = json!([slot.take(), value]),
        }
    }
    Ok(arguments)
}
