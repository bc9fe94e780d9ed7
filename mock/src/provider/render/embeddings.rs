//! Embeddings, in OpenAI's form and Google's three.

use base64::{Engine, engine::general_purpose::STANDARD};
use serde_json::{Value, json};

use super::Turn;
use crate::{
    origin::Response,
    provider::{Vendor, seen::items},
};

const VECTOR: [f32; 4] = [0.5, -0.5, 0.5, -0.5];

pub(super) fn response(turn: &Turn) -> Response {
    let (request, tokens) = (&turn.seen.json, turn.usage.input());
    let values = json!({ "values": VECTOR });
    let google_usage = json!({ "usageMetadata": { "promptTokenCount": tokens } });
    Response::json(&match turn.seen.path().rsplit(':').next() {
        Some("embedContent") => turn.with_usage(json!({ "embedding": values }), google_usage),
        Some("batchEmbedContents") => {
            turn.with_usage(json!({ "embeddings": vec![values; items(&request["requests"]).len()] }), google_usage)
        }
        Some("predict") => {
            let prediction = |index| {
                let statistics = json!({ "token_count": if index == 0 { tokens } else { 0 }, "truncated": false });
                json!({ "embeddings": turn.with_usage(values.clone(), json!({ "statistics": statistics })) })
            };
            json!({ "predictions": (0..items(&request["instances"]).len()).map(prediction).collect::<Value>() })
        }
        _ => openai(turn),
    })
}

fn openai(turn: &Turn) -> Value {
    let (request, tokens) = (&turn.seen.json, turn.usage.input());
    let vector = match request["encoding_format"].as_str() {
        Some("base64") => json!(STANDARD.encode(VECTOR.map(f32::to_le_bytes).concat())),
        _ => json!(VECTOR),
    };
    let inputs = items(&request["input"]).iter().filter(|input| !input.is_number()).count().max(1);
    let data: Value = (0..inputs).map(|n| json!({ "object": "embedding", "index": n, "embedding": vector })).collect();
    let mut list = json!({ "object": "list", "data": data });
    if turn.seen.vendor != Vendor::Copilot {
        list["model"] = json!(turn.seen.model);
    }
    turn.with_usage(list, json!({ "usage": { "prompt_tokens": tokens, "total_tokens": tokens } }))
}
