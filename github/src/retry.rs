//! How long to wait before asking again.

use std::time::Duration;

use http::Response;
use serde_json::Value;

pub(super) fn backoff(attempt: u32) -> Duration {
    Duration::from_secs(1 << (attempt - 1))
}

/// `None` unless the request was turned away by a rate limit. GitHub's advice is to go by `retry-after`, then by the
/// time of the reset, and otherwise to wait a minute, and longer each time.
pub(super) fn rate_limit(response: &Response<Vec<u8>>, is_graphql: bool, attempt: u32) -> Option<Duration> {
    let header = |name| response.headers().get(name)?.to_str().ok()?.parse::<u64>().ok();
    let is_used_up = header("x-ratelimit-remaining") == Some(0);
    let reply = || serde_json::from_slice::<Value>(response.body()).unwrap_or_default();
    let says_so = |error: &Value| {
        let message = error["message"].as_str().unwrap_or_default();
        error["type"].as_str().is_some_and(|kind| kind.starts_with("RATE_LIMIT"))
            || ["rate limit", "submitted too quickly"].iter().any(|words| message.contains(words))
    };
    let is_limited = match response.status().as_u16() {
        429 => true,
        403 => is_used_up || header("retry-after").is_some() || says_so(&reply()) || says_so(&reply()["errors"][0]),
        // GraphQL refuses with a success, for a secondary limit too.
        200 => is_graphql && says_so(&reply()["errors"][0]),
        _ => false,
    };
    let now = jiff::Timestamp::now().as_second().unsigned_abs();
    let until_reset =
        header("x-ratelimit-reset").filter(|_| is_used_up).map(|reset| reset.saturating_sub(now).saturating_add(1));
    is_limited.then(|| header("retry-after").or(until_reset).map_or(60 * backoff(attempt), Duration::from_secs))
}
