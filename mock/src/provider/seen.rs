//! A request as the provider understands it.

use std::{ops::Deref, sync::Arc};

use serde_json::Value;

use super::route::{self, Call, Dialect, Vendor};
use crate::origin::Received;

/// Also has the fields and methods of [`Received`]: `target`, `header(…)`, `body` and so on.
#[derive(Clone, Debug)]
pub struct Seen {
    pub request: Received,
    pub vendor: Vendor,
    pub dialect: Dialect,
    pub call: Call,
    /// The body; null if it is not JSON.
    pub json: Arc<Value>,
    pub model: String,
    pub streams: bool,
    /// As the request states it.
    pub output_cap: Option<u64>,
    /// `n` or `candidateCount`.
    pub choices: u64,
    /// By the stand-in's count.
    pub input_tokens: u64,
    /// How many valid inference and embedding calls came before this request.
    pub index: u64,
    /// Why the stand-in refused the request as the real provider would.
    pub rejected: Option<String>,
}

impl Deref for Seen {
    type Target = Received;

    fn deref(&self) -> &Received {
        &self.request
    }
}

/// The top-level fields, in any dialect, whose text the model reads.
const PROMPT_FIELDS: [&str; 13] = [
    "system",
    "messages",
    "tools",
    "toolConfig",
    "instructions",
    "input",
    "contents",
    "content",
    "systemInstruction",
    "system_instruction",
    "requests",
    "instances",
    "response_format",
];

impl Seen {
    pub(super) fn new(request: Received, bytes_per_token: f64) -> Self {
        let route = route::classify(&request);
        let json: Value = serde_json::from_slice(&request.body).unwrap_or_default();
        let generation = either(&json, "generationConfig", "generation_config");
        let (cap, choices) = match route.dialect {
            Dialect::Messages => (&json["max_tokens"], &Value::Null),
            Dialect::Chat => (either(&json, "max_completion_tokens", "max_tokens"), &json["n"]),
            Dialect::Converse => (&json["inferenceConfig"]["maxTokens"], &Value::Null),
            Dialect::Responses => (&json["max_output_tokens"], &Value::Null),
            Dialect::Gemini => (
                either(generation, "maxOutputTokens", "max_output_tokens"),
                either(generation, "candidateCount", "candidate_count"),
            ),
        };
        let counted = super::bedrock::counted(&json);
        let prompt = counted.as_ref().or(json.get("generateContentRequest")).unwrap_or(&json);
        let prompt_bytes = PROMPT_FIELDS.iter().map(|field| text_bytes(&prompt[field])).sum();
        let stored_tokens = json["previous_response_id"].as_str().and_then(tokens_behind).unwrap_or(0);
        Self {
            vendor: route.vendor,
            dialect: route.dialect,
            call: route.call,
            model: route.model.or_else(|| json["model"].as_str().map(String::from)).unwrap_or_default(),
            streams: json["stream"] == true
                || [":streamGenerateContent", "-stream"].iter().any(|end| request.path().ends_with(end)),
            output_cap: cap.as_u64(),
            choices: choices.as_u64().unwrap_or(1),
            input_tokens: tokens(prompt_bytes, bytes_per_token) + u64::from(stored_tokens),
            index: 0,
            rejected: None,
            json: Arc::new(json),
            request,
        }
    }

    pub(super) fn has_beta(&self, prefix: &str) -> bool {
        let lines = self.headers.get_all("anthropic-beta").iter().filter_map(|line| line.to_str().ok());
        lines.flat_map(|line| line.split(',')).any(|beta| beta.trim().starts_with(prefix))
    }
}

/// A response's id ends in the size of its conversation, so that a later request can be billed for it with no store.
fn tokens_behind(response_id: &str) -> Option<u32> {
    response_id.rsplit_once("_t")?.1.parse().ok()
}

pub(super) fn either<'a>(object: &'a Value, name: &str, other_name: &str) -> &'a Value {
    if object[name].is_null() { &object[other_name] } else { &object[name] }
}

pub(super) fn items(array: &Value) -> &[Value] {
    array.as_array().map_or(&[], Vec::as_slice)
}

pub(super) fn tokens(bytes: usize, bytes_per_token: f64) -> u64 {
    (bytes as f64 / bytes_per_token).ceil().max(1.0) as u64
}

/// Keys and strings, without JSON's quotes and escapes.
fn text_bytes(value: &Value) -> usize {
    match value {
        Value::Null => 0,
        Value::Bool(_) | Value::Number(_) => 1,
        Value::String(text) => text.len(),
        Value::Array(items) => items.iter().map(text_bytes).sum(),
        Value::Object(fields) => fields.iter().map(|(key, value)| key.len() + text_bytes(value)).sum(),
    }
}
