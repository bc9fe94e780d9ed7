//! OpenAI Chat Completions.

use serde_json::{Value, json};

use super::{CREATED, Turn, event_stream, merged};
use crate::{origin::Response, provider::Vendor};

pub(super) fn response(turn: &Turn) -> Response {
    if turn.seen.streams {
        return stream(turn);
    }
    let mut message = json!({ "role": "assistant", "content": (!turn.text.is_empty()).then_some(&turn.text) });
    if !turn.tool_calls.is_empty() {
        message["tool_calls"] = tool_calls(turn).collect();
    }
    let choice = |index| json!({ "index": index, "message": message, "finish_reason": finish_reason(turn) });
    let choices = (0..turn.seen.choices).map(choice).collect();
    Response::json(&with_usage(turn, envelope(turn, "chat.completion", choices)))
}

fn stream(turn: &Turn) -> Response {
    let wants_usage = turn.seen.json["stream_options"]["include_usage"] == true;
    let chunk = |choices| {
        let chunk = envelope(turn, "chat.completion.chunk", choices);
        if wants_usage { merged(&chunk, json!({ "usage": null })) } else { chunk }
    };
    let mut chunks = Vec::new();
    for index in 0..turn.seen.choices {
        let mut push = |delta: Value, finish: Option<&str>| {
            chunks.push(chunk(vec![json!({ "index": index, "delta": delta, "finish_reason": finish })]));
        };
        push(json!({ "role": "assistant", "content": "" }), None);
        turn.words().for_each(|word| push(json!({ "content": word }), None));
        for (position, call) in tool_calls(turn).enumerate() {
            push(json!({ "tool_calls": [merged(&call, json!({ "index": position }))] }), None);
        }
        push(json!({}), Some(finish_reason(turn)));
    }
    // Copilot reports usage unasked, in the last choice's chunk. OpenAI adds a chunk, and only when asked.
    let carrier = if turn.seen.vendor == Vendor::Copilot { chunks.pop() } else { wants_usage.then(|| chunk(vec![])) };
    chunks.extend(carrier.map(|chunk| with_usage(turn, chunk)));
    event_stream(chunks.iter().map(|chunk| format!("data: {chunk}\n\n")).chain(["data: [DONE]\n\n".into()]))
}

fn envelope(turn: &Turn, object: &str, choices: Vec<Value>) -> Value {
    let (id, model) = (turn.id("chatcmpl-", 0), &turn.seen.model);
    json!({ "id": id, "object": object, "created": CREATED, "model": model, "choices": choices })
}

fn finish_reason(turn: &Turn) -> &'static str {
    turn.stop_reason("stop", "tool_calls", "length")
}

fn tool_calls(turn: &Turn) -> impl Iterator<Item = Value> {
    turn.tool_calls.iter().enumerate().map(|(index, call)| {
        let function = json!({ "name": call.name, "arguments": call.arguments.to_string() });
        json!({ "id": turn.id("call_", index), "type": "function", "function": function })
    })
}

fn with_usage(turn: &Turn, object: Value) -> Value {
    let usage = turn.usage;
    let usage = json!({
        "prompt_tokens": usage.input(),
        "completion_tokens": usage.output,
        "total_tokens": usage.total(),
        "prompt_tokens_details": { "cached_tokens": usage.cache_read, "cache_write_tokens": usage.written() },
        "completion_tokens_details": { "reasoning_tokens": 0 },
    });
    turn.with_cost(turn.with_usage(object, json!({ "usage": usage })))
}
