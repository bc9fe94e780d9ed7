//! Why a request to GitHub failed.

use std::time::Duration;

use http::Response;
use serde_json::Value;

use crate::GitError;

const MAX_MESSAGE: usize = 300;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// No answer came, so a write may or may not have happened.
    #[error("cannot reach GitHub: {0}")]
    Unreachable(String),
    /// A GraphQL error has the status that REST would give it.
    #[error("GitHub answered {status} to {request}: {message}")]
    Status { status: u16, request: String, message: String },
    #[error("GitHub's rate limit is used up for another {} s; try again then", .0.as_secs())]
    RateLimited(Duration),
    #[error(transparent)]
    Git(#[from] GitError),
    /// Not GitHub's doing: a rule of ours, or something missing.
    #[error("{0}")]
    Refused(String),
}

impl Error {
    pub(super) fn of_response(request: String, response: &Response<Vec<u8>>) -> Self {
        let reply: Value = serde_json::from_slice(response.body()).unwrap_or_default();
        let details = reply["errors"].as_array().into_iter().flatten().map(|it| it.get("message").unwrap_or(it));
        let parts = reply.get("message").into_iter().chain(details);
        let parts = parts.map(|part| part.as_str().map_or_else(|| part.to_string(), String::from));
        let said = parts.reduce(|all, part| format!("{all}; {part}"));
        let status = response.status().as_u16();
        let message = match status {
            301 | 307 | 308 => "it has moved, and a write does not follow; if the repository has a new name, give that",
            _ => said.as_deref().or(response.status().canonical_reason()).unwrap_or_default(),
        };
        Self::Status { status, request, message: excerpt(message.as_bytes(), MAX_MESSAGE) }
    }

    pub(super) fn of_graphql(query: &str, error: &Value) -> Self {
        let message = error["message"].as_str().unwrap_or_default();
        let status = match error["type"].as_str() {
            Some("NOT_FOUND") => 404,
            Some("FORBIDDEN" | "INSUFFICIENT_SCOPES") => 403,
            Some("SERVICE_UNAVAILABLE" | "INTERNAL") => 502,
            // How a time-out is reported.
            None if message.starts_with("Something went wrong") => 502,
            _ => 422,
        };
        let request = query.split(['(', '{']).next().unwrap_or_default().trim().into();
        Self::Status { status, request, message: excerpt(message.as_bytes(), MAX_MESSAGE) }
    }

    pub fn status(&self) -> Option<u16> {
        if let Self::Status { status, .. } = self { Some(*status) } else { None }
    }

    pub fn is_transient(&self) -> bool {
        matches!(self, Self::Unreachable(_) | Self::Status { status: 500.., .. })
    }
}

impl From<String> for Error {
    fn from(reason: String) -> Self {
        Self::Refused(reason)
    }
}

impl From<&str> for Error {
    fn from(reason: &str) -> Self {
        Self::Refused(reason.into())
    }
}

/// The start of another program's words, on one line. A runner reads `##[…]` anywhere in a line as a command.
pub(crate) fn excerpt(text: &[u8], limit: usize) -> String {
    let start: String = String::from_utf8_lossy(text).trim().chars().take(limit).collect();
    start.replace(char::is_control, " ").replace("##[", "## [")
}
