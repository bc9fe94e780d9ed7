//! OpenAI Responses.

use serde_json::{Value, json};

use super::{CREATED, Turn, event_stream, merged, named_event};
use crate::{origin::Response, provider::reply::ToolCall};

/// An output item: complete, the fields that differ when it opens in a stream, and the events in between.
struct Item {
    whole: Value,
    emptied: Value,
    events: Vec<(&'static str, Value)>,
}

pub(super) fn response(turn: &Turn) -> Response {
    let text = (!turn.text.is_empty()).then(|| message(turn));
    let calls = turn.tool_calls.iter().enumerate().map(|(index, call)| tool_call(turn, index, call));
    let items: Vec<_> = text.into_iter().chain(calls).collect();
    let opened = opened(turn);
    let finished = finished(turn, &opened, &items);
    if !turn.seen.streams {
        return Response::json(&turn.with_cost(finished));
    }

    let start = json!({ "response": opened });
    let mut events = vec![("response.created", start.clone()), ("response.in_progress", start)];
    for (index, item) in items.into_iter().enumerate() {
        let empty = merged(&merged(&item.whole, item.emptied), json!({ "status": "in_progress" }));
        let place = json!({ "output_index": index, "item_id": item.whole["id"] });
        events.push(("response.output_item.added", json!({ "output_index": index, "item": empty })));
        events.extend(item.events.into_iter().map(|(kind, fields)| (kind, merged(&place, fields))));
        events.push(("response.output_item.done", json!({ "output_index": index, "item": item.whole })));
    }
    let last = if turn.hit_cap { "response.incomplete" } else { "response.completed" };
    events.push((last, turn.with_cost(json!({ "response": finished }))));
    let numbered = events.iter().enumerate();
    event_stream(
        numbered.map(|(n, (kind, fields))| named_event(kind, &merged(fields, json!({ "sequence_number": n })))),
    )
}

fn opened(turn: &Turn) -> Value {
    json!({
        "id": format!("{}_t{}", turn.id("resp_", 0), turn.usage.total()),
        "object": "response",
        "created_at": CREATED,
        "model": turn.seen.model,
        "status": "in_progress",
        "error": null,
        "incomplete_details": null,
        "output": [],
        "parallel_tool_calls": true,
        "service_tier": "default",
        "tool_choice": "auto",
        "tools": [],
        "usage": null,
    })
}

fn finished(turn: &Turn, opened: &Value, items: &[Item]) -> Value {
    let outcome = json!({
        "status": turn.stop_reason("completed", "completed", "incomplete"),
        "incomplete_details": turn.hit_cap.then(|| json!({ "reason": "max_output_tokens" })),
        "output": items.iter().map(|item| &item.whole).collect::<Vec<_>>(),
    });
    let usage = json!({
        "input_tokens": turn.usage.input(),
        "input_tokens_details": { "cached_tokens": turn.usage.cache_read, "cache_write_tokens": turn.usage.written() },
        "output_tokens": turn.usage.output,
        "output_tokens_details": { "reasoning_tokens": 0 },
        "total_tokens": turn.usage.total(),
    });
    turn.with_usage(merged(opened, outcome), json!({ "usage": usage }))
}

fn message(turn: &Turn) -> Item {
    let part = |text: &str| json!({ "type": "output_text", "text": text, "annotations": [], "logprobs": [] });
    let text_event = |field: &str, text: &str| json!({ "content_index": 0, field: text, "logprobs": [] });
    let mut events = vec![("response.content_part.added", json!({ "content_index": 0, "part": part("") }))];
    events.extend(turn.words().map(|word| ("response.output_text.delta", text_event("delta", word))));
    events.push(("response.output_text.done", text_event("text", &turn.text)));
    events.push(("response.content_part.done", json!({ "content_index": 0, "part": part(&turn.text) })));
    let whole = json!({
        "type": "message",
        "id": turn.id("msg_", 0),
        "role": "assistant",
        "status": "completed",
        "content": [part(&turn.text)],
    });
    Item { whole, emptied: json!({ "content": [] }), events }
}

fn tool_call(turn: &Turn, index: usize, call: &ToolCall) -> Item {
    let (kind, field, text, [delta, done]) = match &call.arguments {
        Value::String(input) => (
            "custom_tool_call",
            "input",
            input.clone(),
            ["response.custom_tool_call_input.delta", "response.custom_tool_call_input.done"],
        ),
        arguments => (
            "function_call",
            "arguments",
            arguments.to_string(),
            ["response.function_call_arguments.delta", "response.function_call_arguments.done"],
        ),
    };
    let mut whole = json!({
        "type": kind,
        "id": turn.id("fc_", index),
        "call_id": turn.id("call_", index),
        "name": call.name,
        "status": "completed",
        field: text,
    });
    if let Some(namespace) = turn.seen.namespace_of(&call.name) {
        whole["namespace"] = namespace.into();
    }
    let events = vec![(delta, json!({ "delta": text })), (done, json!({ field: text }))];
    Item { whole, emptied: json!({ field: "" }), events }
}
