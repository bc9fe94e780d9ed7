//! Calls that clients make beside their work. Each gets an answer that lets the client go on, and none goes upstream.

use tollgate_policy::api::{Api, Routes};

const NO_SEARCH: &str = r#"{"encrypted_output":null,"output":"Tollgate does not pass on this web search, since its cost cannot be metered. Go on without it."}"#;

/// The status and the body of the answer.
pub(super) fn recognise(api: Api, method: &str, segments: &[&str]) -> Option<(u16, &'static str)> {
    match (api.routes, method, segments.strip_prefix(&["v1"]).unwrap_or(segments)) {
        // Probes of whether the provider can be reached.
        (_, "HEAD", [] | [""]) | (Routes::Anthropic, "HEAD" | "GET", ["api", "hello"]) => Some((200, "{}")),
        // OpenAI's agent SDKs upload whole conversations here.
        (Routes::OpenAi, "POST", ["traces", "ingest"]) => Some((200, "{}")),
        (Routes::OpenAi, "POST", ["alpha", "search"]) => Some((200, NO_SEARCH)),
        // Claude Code then takes the usual names for its region.
        (Routes::Bedrock, "GET", ["inference-profiles"]) => Some((200, r#"{"inferenceProfileSummaries":[]}"#)),
        // Copilot CLI asks for a model to be chosen, and chooses one itself after this status.
        (Routes::Copilot, "POST", ["auto"] | ["models", "session"]) => Some((404, r#"{"message":"Not Found"}"#)),
        _ => None,
    }
}
