//! Turns a described reply into a provider's bytes.

mod chat;
mod embeddings;
mod gemini;
mod lists;
mod messages;
mod responses;
mod turn;

use serde_json::{Value, json};
pub(super) use turn::Turn;

use super::{Call, Dialect};
use crate::origin::Response;

/// Stands for every timestamp: 2027-01-01.
const CREATED: u64 = 1_798_761_600;

pub(super) fn response(turn: &Turn) -> Response {
    let tokens = turn.usage.input();
    match (turn.seen.call, turn.seen.dialect) {
        (Call::Inference, Dialect::Messages) => messages::response(turn),
        (Call::Inference, Dialect::Chat) => chat::response(turn),
        (Call::Inference, Dialect::Responses) => responses::response(turn),
        (Call::Inference, Dialect::Gemini) => gemini::response(turn),
        (Call::Embeddings, _) => embeddings::response(turn),
        (Call::CountTokens, Dialect::Messages) => Response::json(&json!({ "input_tokens": tokens })),
        (Call::CountTokens, Dialect::Gemini) => Response::json(&json!({ "totalTokens": tokens })),
        (Call::CountTokens, _) => Response::json(&json!({ "object": "response.input_tokens", "input_tokens": tokens })),
        (Call::ListModels, _) => lists::all(turn.seen),
        (Call::GetModel, _) => lists::one(turn.seen),
        (Call::Unknown, _) => Response::not_found(),
    }
}

/// `base` with the fields of `more` laid over it.
fn merged(base: &Value, more: Value) -> Value {
    let mut result = base.clone();
    if let (Value::Object(fields), Value::Object(more)) = (&mut result, more) {
        fields.extend(more);
    }
    result
}

fn event_stream(events: impl IntoIterator<Item = String>) -> Response {
    Response::chunks(events).content_type("text/event-stream; charset=utf-8")
}

/// An event named `kind`, whose data has `type` as its first field, as the providers write it.
fn named_event(kind: &str, fields: &Value) -> String {
    let fields = fields.to_string();
    let rest = if fields == "{}" { "}".into() } else { fields.replacen('{', ",", 1) };
    format!("event: {kind}\ndata: {{\"type\":\"{kind}\"{rest}\n\n")
}
