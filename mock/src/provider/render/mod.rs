//! Turns a described reply into a provider's bytes.

mod chat;
mod converse;
mod embeddings;
mod gemini;
mod lists;
mod messages;
mod responses;
mod turn;

use bytes::Bytes;
use serde_json::{Value, json};
pub(super) use turn::{Turn, UNSENT};

use super::{Call, Dialect, Failure};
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
        (Call::Inference, Dialect::Converse) => converse::response(turn),
        (Call::CountTokens, Dialect::Converse) => Response::json(&json!({ "inputTokens": tokens })),
        (Call::Embeddings, _) => embeddings::response(turn),
        (Call::CountTokens, Dialect::Messages) => Response::json(&json!({ "input_tokens": tokens })),
        (Call::CountTokens, Dialect::Gemini) => Response::json(&json!({ "totalTokens": tokens })),
        (Call::CountTokens, _) => Response::json(&json!({ "object": "response.input_tokens", "input_tokens": tokens })),
        (Call::ListModels, _) => lists::all(turn.seen),
        (Call::GetModel, _) => lists::one(turn.seen),
        (Call::Unknown, _) => Response::not_found(),
    }
}

/// The events up to the failure.
pub(super) fn failed(dialect: Dialect, mut events: Vec<Bytes>, failure: Failure) -> Vec<Bytes> {
    let is_unsent = |event: &Bytes| String::from_utf8_lossy(event).contains(UNSENT);
    events.truncate(events.iter().position(is_unsent).unwrap_or(0));
    let error = match dialect {
        Dialect::Messages | Dialect::Converse => {
            named_event("error", &json!({ "error": { "type": "overloaded_error", "message": "Overloaded" } }))
        }
        Dialect::Responses => named_event("error", &json!({ "code": "server_error", "message": "Overloaded" })),
        Dialect::Chat => format!("data: {}\n\ndata: [DONE]\n\n", json!({ "error": { "type": "server_error" } })),
        Dialect::Gemini => format!("data: {}\r\n\r\n", json!({ "error": { "code": 503, "status": "UNAVAILABLE" } })),
    };
    events.extend((failure == Failure::ErrorEvent).then(|| error.into()));
    events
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
