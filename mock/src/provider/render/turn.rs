//! A described reply, fitted to its request: the words, the counts and the reason to stop.

use serde_json::{Map, Value, json};

use super::merged;
use crate::provider::{
    Call, Dialect, GREETING, Seen, Vendor,
    models::{self, Usage},
    reply::{Answer, ToolCall},
    seen::{either, tokens},
};

/// A nano-dollar is this many nano-AIU, Copilot's unit, of which a billion make one credit.
const NANO_AIU_PER_NANO: u64 = 100;
/// Marks where the text of a stream that fails is to end.
pub(in crate::provider) const UNSENT: &str = "(unsent)";
pub(super) const COPILOT_BATCH: u64 = 1_000_000;

pub(in crate::provider) struct Turn<'a> {
    pub(super) seen: &'a Seen,
    pub(super) text: String,
    pub(super) tool_calls: Vec<ToolCall>,
    pub(in crate::provider) usage: Usage,
    pub(super) hit_cap: bool,
    hide_usage: bool,
}

impl<'a> Turn<'a> {
    pub(in crate::provider) fn new(seen: &'a Seen, answer: Answer, bytes_per_token: f64) -> Self {
        let unsteered = || if answer.tool_calls.is_empty() { default_text(seen) } else { String::new() };
        let mut text = answer.text.unwrap_or_else(unsteered);
        if let Some((words, _)) = answer.failure {
            text = text.split_inclusive(' ').take(words).collect();
        }
        let call_bytes: usize = answer.tool_calls.iter().map(|call| call.arguments.to_string().len()).sum();
        let wanted = answer.output_tokens.unwrap_or_else(|| tokens(text.len() + call_bytes, bytes_per_token));
        // A model that the table lacks gives whatever it is asked for, within reason.
        let limit = models::find(&seen.model).map_or(u32::MAX.into(), |model| model.max_output);
        let cap = seen.output_cap.unwrap_or(models::priced_as(&seen.model).max_output).min(limit);
        let cap = if answer.ignores_cap { limit } else { cap };

        let mut uncached = answer.input_tokens.unwrap_or(seen.input_tokens);
        let mut take = |tokens: u64, applies: bool| {
            let taken = if applies { tokens.min(uncached) } else { 0 };
            uncached -= taken;
            taken
        };
        let generates = seen.call == Call::Inference;
        let cache_read = take(answer.cache_read, generates);
        let cache_write = take(answer.cache_write, generates && seen.dialect != Dialect::Gemini);
        let cache_write_1h = take(answer.cache_write_1h, generates && seen.dialect == Dialect::Messages);
        let output = if generates { wanted.min(cap) * seen.choices } else { 0 };
        let output = if text.is_empty() && answer.failure.is_some() { 0 } else { output };
        if answer.failure.is_some() {
            text += if text.ends_with(' ') || text.is_empty() { "" } else { " " };
            text += UNSENT;
        }
        Self {
            seen,
            text,
            tool_calls: answer.tool_calls,
            usage: Usage { uncached, cache_read, cache_write, cache_write_1h, output },
            hit_cap: wanted > cap,
            hide_usage: answer.hide_usage,
        }
    }

    pub(super) fn words(&self) -> impl Iterator<Item = &str> {
        self.text.split_inclusive(' ')
    }

    /// Unique among the stand-in's replies.
    pub(super) fn id(&self, prefix: &str, item: usize) -> String {
        format!("{prefix}standin{}x{item}", self.seen.index)
    }

    /// The provider's word for why the reply ended.
    pub(super) fn stop_reason(&self, done: &'static str, tools: &'static str, capped: &'static str) -> &'static str {
        match (self.hit_cap, self.tool_calls.is_empty()) {
            (true, _) => capped,
            (false, true) => done,
            (false, false) => tools,
        }
    }

    /// Adds the fields that report usage, unless the reply is to have none.
    pub(super) fn with_usage(&self, object: Value, fields: Value) -> Value {
        if self.hide_usage { object } else { merged(&object, fields) }
    }

    /// Adds the cost that Copilot states.
    pub(super) fn with_cost(&self, object: Value) -> Value {
        if self.seen.vendor != Vendor::Copilot {
            return object;
        }
        let model = &self.seen.model;
        let detail = |(class, count, rate): (&str, u64, u64)| {
            json!({
                "batch_size": COPILOT_BATCH,
                "cost_per_batch": rate * NANO_AIU_PER_NANO * COPILOT_BATCH,
                "model": model,
                "token_count": count,
                "token_type": class,
            })
        };
        let details: Vec<_> = self.usage.lines(model).map(detail).collect();
        let total = self.usage.nanos(model).saturating_mul(NANO_AIU_PER_NANO);
        self.with_usage(object, json!({ "copilot_usage": { "token_details": details, "total_nano_aiu": total } }))
    }
}

/// Gemini CLI asks a small model which model to use, and retries until the answer is JSON.
fn default_text(seen: &Seen) -> String {
    let config = &seen.json["generationConfig"];
    if config["responseMimeType"] == "application/json" {
        simplest_instance(either(config, "responseJsonSchema", "responseSchema")).to_string()
    } else {
        GREETING.into()
    }
}

fn simplest_instance(schema: &Value) -> Value {
    if let Some(first) = schema["enum"].get(0) {
        return first.clone();
    }
    match schema["type"].as_str().unwrap_or("object").to_ascii_lowercase().as_str() {
        "string" => GREETING.into(),
        "integer" | "number" => 1.into(),
        "boolean" => false.into(),
        "array" => json!([]),
        _ => {
            let properties = schema["properties"].as_object().into_iter().flatten();
            properties.map(|(name, schema)| (name.clone(), simplest_instance(schema))).collect::<Map<_, _>>().into()
        }
    }
}
