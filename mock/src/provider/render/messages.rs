//! Anthropic Messages.

use serde_json::{Value, json};

use super::{Turn, event_stream, merged, named_event};
use crate::origin::Response;

/// A content block: complete, as it opens in a stream, and the deltas in between.
struct Block {
    whole: Value,
    empty: Value,
    deltas: Vec<Value>,
}

pub(super) fn response(turn: &Turn) -> Response {
    let usage = turn.usage;
    let stop = json!({ "stop_reason": turn.stop_reason("end_turn", "tool_use", "max_tokens"), "stop_sequence": null });
    let counts = json!({
        "input_tokens": usage.uncached,
        "cache_creation_input_tokens": usage.written(),
        "cache_read_input_tokens": usage.cache_read,
        "output_tokens": usage.output,
    });
    let message = |content: Vec<Value>, output_tokens: u64| {
        let details = json!({
            "cache_creation": {
                "ephemeral_5m_input_tokens": usage.cache_write,
                "ephemeral_1h_input_tokens": usage.cache_write_1h,
            },
            "output_tokens": output_tokens,
            "service_tier": "standard",
        });
        let message = json!({
            "id": turn.id("msg_", 0),
            "type": "message",
            "role": "assistant",
            "model": turn.seen.model,
            "content": content,
            "stop_reason": null,
            "stop_sequence": null,
        });
        turn.with_usage(message, json!({ "usage": merged(&counts, details) }))
    };
    if !turn.seen.streams {
        let content = blocks(turn).map(|block| block.whole).collect();
        return Response::json(&turn.with_cost(merged(&message(content, usage.output), stop)));
    }

    let mut events = vec![named_event("message_start", &json!({ "message": message(vec![], usage.output.min(1)) }))];
    for (index, block) in blocks(turn).enumerate() {
        events.push(named_event("content_block_start", &json!({ "index": index, "content_block": block.empty })));
        for delta in block.deltas {
            events.push(named_event("content_block_delta", &json!({ "index": index, "delta": delta })));
        }
        events.push(named_event("content_block_stop", &json!({ "index": index })));
    }
    let last = turn.with_usage(json!({ "delta": stop }), json!({ "usage": counts }));
    events.extend([named_event("message_delta", &turn.with_cost(last)), named_event("message_stop", &json!({}))]);
    event_stream(events)
}

fn blocks(turn: &Turn) -> impl Iterator<Item = Block> {
    let text = (!turn.text.is_empty()).then(|| Block {
        whole: json!({ "type": "text", "text": turn.text }),
        empty: json!({ "type": "text", "text": "" }),
        deltas: turn.words().map(|word| json!({ "type": "text_delta", "text": word })).collect(),
    });
    let calls = turn.tool_calls.iter().enumerate().map(|(index, call)| {
        let empty = json!({ "type": "tool_use", "id": turn.id("toolu_", index), "name": call.name, "input": {} });
        Block {
            whole: merged(&empty, json!({ "input": call.arguments })),
            deltas: vec![json!({ "type": "input_json_delta", "partial_json": call.arguments.to_string() })],
            empty,
        }
    });
    text.into_iter().chain(calls)
}
