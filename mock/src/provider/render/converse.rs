//! Bedrock's Converse. Its stream is written as named events, which are framed last of all.

use serde_json::{Value, json};

use super::{Turn, event_stream, merged};
use crate::origin::Response;

pub(super) fn response(turn: &Turn) -> Response {
    let usage = turn.usage;
    let stop = json!({ "stopReason": turn.stop_reason("end_turn", "tool_use", "max_tokens") });
    let counts = json!({
        "inputTokens": usage.uncached,
        "outputTokens": usage.output,
        "totalTokens": usage.total(),
        "cacheReadInputTokens": usage.cache_read,
        "cacheWriteInputTokens": usage.written(),
    });
    let metadata = turn.with_usage(json!({ "metrics": { "latencyMs": 1 } }), json!({ "usage": counts }));
    let calls = turn.tool_calls.iter().enumerate();
    let calls =
        calls.map(|(index, call)| (json!({ "toolUseId": turn.id("tooluse_", index), "name": call.name }), call));
    if !turn.seen.streams {
        let calls = calls.map(|(start, call)| json!({ "toolUse": merged(&start, json!({ "input": call.arguments })) }));
        let content = Value::from_iter([json!({ "text": turn.text })].into_iter().chain(calls));
        let output = json!({ "output": { "message": { "role": "assistant", "content": content } } });
        return Response::json(&merged(&merged(&output, stop), metadata));
    }
    let delta =
        |index: usize, delta: Value| ("contentBlockDelta", json!({ "contentBlockIndex": index, "delta": delta }));
    let end = |index: usize| ("contentBlockStop", json!({ "contentBlockIndex": index }));
    let mut events = vec![("messageStart", json!({ "role": "assistant" }))];
    events.extend(turn.words().map(|word| delta(0, json!({ "text": word }))).chain([end(0)]));
    for (index, (start, call)) in (1..).zip(calls) {
        events.push(("contentBlockStart", json!({ "contentBlockIndex": index, "start": { "toolUse": start } })));
        events.extend([delta(index, json!({ "toolUse": { "input": call.arguments.to_string() } })), end(index)]);
    }
    events.extend([("messageStop", stop), ("metadata", metadata)]);
    event_stream(events.into_iter().map(|(kind, data)| format!("event: {kind}\ndata: {data}\n\n")))
}
