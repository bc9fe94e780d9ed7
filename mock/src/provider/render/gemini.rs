//! Gemini and Vertex.

use serde_json::{Value, json};

use super::{Turn, event_stream};
use crate::origin::Response;

pub(super) fn response(turn: &Turn) -> Response {
    let calls = turn.tool_calls.iter().map(|call| {
        json!({ "functionCall": { "name": call.name, "args": call.arguments }, "thoughtSignature": "c3RhbmQtaW4=" })
    });
    if !turn.seen.streams {
        let text = (!turn.text.is_empty()).then(|| json!({ "text": turn.text }));
        return Response::json(&chunk(turn, text.into_iter().chain(calls).collect(), true));
    }

    let mut parts: Vec<_> = turn.words().map(|word| json!({ "text": word })).chain(calls).collect();
    let last = chunk(turn, parts.pop().into_iter().collect(), true);
    let chunks = parts.into_iter().map(|part| chunk(turn, vec![part], false)).chain([last]);
    if turn.seen.query("alt").as_deref() == Some("sse") {
        return event_stream(chunks.map(|chunk| format!("data: {chunk}\r\n\r\n")));
    }
    let elements = chunks.enumerate().map(|(n, chunk)| format!("{}{chunk:#}\n", if n == 0 { "[" } else { ",\r\n" }));
    Response::chunks(elements.chain(["]".into()])).content_type("application/json; charset=UTF-8")
}

fn chunk(turn: &Turn, parts: Vec<Value>, last: bool) -> Value {
    let candidate = |index| {
        let mut candidate = json!({ "content": { "role": "model", "parts": parts }, "index": index });
        if last {
            candidate["finishReason"] = turn.stop_reason("STOP", "STOP", "MAX_TOKENS").into();
        }
        candidate
    };
    let candidates: Vec<_> = (0..turn.seen.choices).map(candidate).collect();
    let output = if last { turn.usage.output } else { 0 };
    let counts = [
        ("promptTokenCount", turn.usage.input()),
        ("cachedContentTokenCount", turn.usage.cache_read),
        ("candidatesTokenCount", output),
        ("totalTokenCount", turn.usage.input() + output),
    ];
    // Google leaves out a count of zero.
    let counts: Value = counts.into_iter().filter(|(_, count)| *count > 0).collect();
    let chunk = json!({ "candidates": candidates, "modelVersion": turn.seen.model, "responseId": turn.id("", 0) });
    turn.with_usage(chunk, json!({ "usageMetadata": counts }))
}
