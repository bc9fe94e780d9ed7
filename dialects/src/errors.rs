//! Our refusals, in the error shape that the client expects from its provider.

use serde_json::json;
use tollgate_policy::api::{Api, Routes};
pub use tollgate_policy::refusal::ErrorKind;

/// The status and JSON body for a client that called `path` on a provider of this API.
///
/// A refusal that will never pass gets the status on which agents stop at once. Claude Code resends after a 400 and
/// Codex after a 402, Copilot takes a 403 for a bad key, and most wait out a 429.
pub fn render(api: Api, path: &str, kind: ErrorKind, code: &str, message: &str) -> (u16, Vec<u8>) {
    let path = path.split_once('?').map_or(path, |(path, _query)| path);
    let messages = is_messages(api, path);
    let (status, anthropic, openai, google) = match kind {
        ErrorKind::OutOfBudget => (400, "billing_error", "invalid_request_error", "FAILED_PRECONDITION"),
        ErrorKind::NotAllowed => (400, "invalid_request_error", "invalid_request_error", "FAILED_PRECONDITION"),
        ErrorKind::BadRequest => (400, "invalid_request_error", "invalid_request_error", "INVALID_ARGUMENT"),
        ErrorKind::TooLarge => (413, "request_too_large", "invalid_request_error", "INVALID_ARGUMENT"),
        ErrorKind::RateLimited => (429, "rate_limit_error", "rate_limit_error", "RESOURCE_EXHAUSTED"),
        ErrorKind::Upstream => (502, "api_error", "server_error", "UNAVAILABLE"),
        ErrorKind::UpstreamTimeout => (504, "timeout_error", "server_error", "DEADLINE_EXCEEDED"),
        ErrorKind::Unavailable => (503, "api_error", "server_error", "UNAVAILABLE"),
        ErrorKind::Unauthenticated => (401, "authentication_error", "invalid_request_error", "UNAUTHENTICATED"),
    };
    let status = if messages && matches!(kind, ErrorKind::OutOfBudget | ErrorKind::NotAllowed) { 402 } else { status };
    let body = if api.routes == Routes::Bedrock && !path.contains("/v1/") {
        // AWS's clients read the first two fields, and Anthropic's the others.
        let error = json!({"type": anthropic, "message": message});
        json!({"message": message, "__type": code, "type": "error", "error": error})
    } else if messages || api.routes == Routes::Anthropic {
        json!({"type": "error", "error": {"type": anthropic, "message": message}})
    } else if api.is_google() && !is_openai_compatible(path) {
        json!({"error": {"code": status, "message": message, "status": google}})
    } else {
        json!({"error": {"message": message, "type": openai, "param": null, "code": code}})
    };
    (status, body.to_string().into_bytes())
}

fn is_messages(api: Api, path: &str) -> bool {
    match api.routes {
        Routes::Anthropic | Routes::Copilot | Routes::OpenAi => {
            path.ends_with("/messages") || path.ends_with("/messages/count_tokens")
        }
        Routes::Vertex => path.contains("/publishers/anthropic/"),
        Routes::Bedrock => path.ends_with("/invoke") || path.ends_with("/invoke-with-response-stream"),
        Routes::Gemini => false,
    }
}

fn is_openai_compatible(path: &str) -> bool {
    path.contains("/openai/") || path.contains("/endpoints/openapi/")
}
