//! Routes, request bodies and error bodies.

mod bounds;
mod edits;
mod fingerprints;
mod hosted;
mod parsing;
mod recorded;
mod routes;

use serde_json::{Value, json};
use tollgate_dialects::request::{Edits, Request, RequestRefusal};
use tollgate_dialects::route::{Route, classify};
use tollgate_policy::api::Api;

/// An API, a base path and a target.
#[derive(Clone, Copy, Debug)]
struct At(Api, &'static str, &'static str);

const MESSAGES: At = At(Api::Anthropic, "", "/v1/messages");
const CHAT: At = At(Api::OpenAi, "", "/v1/chat/completions");
const RESPONSES: At = At(Api::OpenAi, "", "/v1/responses");
const GEMINI: At = At(Api::Gemini, "", "/v1beta/models/gemini-2.5-pro:generateContent");
const VERTEX_CLAUDE: At = At(Api::Vertex, "", "/v1/publishers/anthropic/models/claude-opus-4@1:rawPredict");
const PNG: &str = "iVBORw0KGgoAAAANSUhEUg";

impl At {
    fn route(self) -> Route {
        classify(self.0, self.1, "POST", self.2).expect("a served route")
    }

    fn parse_bytes(self, body: &[u8], hosted: bool) -> Result<Request, RequestRefusal> {
        Request::parse(self.0, &self.route(), body.to_vec().into(), hosted)
    }

    fn try_parse(self, fields: &Value, hosted: bool) -> Result<Request, RequestRefusal> {
        self.parse_bytes(self.body(fields).to_string().as_bytes(), hosted)
    }

    fn parse(self, fields: &Value) -> Request {
        self.try_parse(fields, false).unwrap_or_else(|refusal| panic!("{fields}: {refusal}"))
    }

    /// `fields`, and a model if there must be one.
    fn body(self, fields: &Value) -> Value {
        let mut body = fields.clone();
        if self.route().model.is_none() && body.get("model").is_none() {
            body["model"] = json!("gpt-5");
        }
        body
    }

    /// Checks the rewrite of both the compact and the indented body.
    #[track_caller]
    fn assert_rewrites(self, fields: &Value, edits: &Edits, expected: &Value) {
        for body in [format!("{}", self.body(fields)), format!("{:#}\n", self.body(fields))] {
            let request =
                self.parse_bytes(body.as_bytes(), false).unwrap_or_else(|refusal| panic!("{body}: {refusal}"));
            let sent = request.rewrite(edits).concat();
            assert_eq!(value(&sent), self.body(expected), "{fields}");
            let again = self.parse_bytes(&sent, false).unwrap_or_else(|refusal| panic!("{fields}: {refusal}"));
            assert!(again.removed_tools().is_empty() && !again.forces_usage(), "{fields}");
        }
    }
}

#[track_caller]
fn value(bytes: &[u8]) -> Value {
    serde_json::from_slice(bytes).unwrap_or_else(|error| panic!("{error}: {}", String::from_utf8_lossy(bytes)))
}

fn code(outcome: Result<Request, RequestRefusal>) -> &'static str {
    outcome.map_or_else(|refusal| refusal.code().name(), |_| "accepted")
}

fn user(content: Value) -> Value {
    json!({"messages": [{"role": "user", "content": content}]})
}
