//! Each provider's own error body.

use serde_json::json;

use super::{Dialect, Seen, Vendor};
use crate::origin::Response;

pub(super) fn native(seen: &Seen, status: u16, message: &str) -> Response {
    let (anthropic, openai, google) = match status {
        401 => ("authentication_error", "invalid_api_key", "UNAUTHENTICATED"),
        402 => ("billing_error", "insufficient_quota", "FAILED_PRECONDITION"),
        403 => ("permission_error", "permission_denied", "PERMISSION_DENIED"),
        404 => ("not_found_error", "not_found", "NOT_FOUND"),
        429 => ("rate_limit_error", "rate_limit_exceeded", "RESOURCE_EXHAUSTED"),
        503 | 529 => ("overloaded_error", "server_is_overloaded", "UNAVAILABLE"),
        500.. => ("api_error", "server_error", "INTERNAL"),
        _ => ("invalid_request_error", "invalid_value", "INVALID_ARGUMENT"),
    };
    let body = match (seen.vendor, seen.dialect) {
        (Vendor::Copilot, _) if status == 401 => return Response::text("unauthorized").status(status),
        (Vendor::Bedrock, Dialect::Messages | Dialect::Converse) => json!({ "message": message }),
        (_, Dialect::Messages) => {
            json!({ "type": "error", "error": { "type": anthropic, "message": message }, "request_id": "req_standin" })
        }
        (_, Dialect::Gemini) => json!({ "error": { "code": status, "message": message, "status": google } }),
        (Vendor::Copilot, _) => json!({ "error": { "message": message, "code": openai } }),
        _ => {
            let kind = if status >= 500 { "server_error" } else { "invalid_request_error" };
            json!({ "error": { "message": message, "type": kind, "param": null, "code": openai } })
        }
    };
    Response::json(&body).status(status)
}
