//! The remote's refusals, which are passed on with their code.

use std::sync::Arc;
use std::time::Duration;

use http::header::RETRY_AFTER;
use http::{HeaderMap, Response, StatusCode};
use tokio::io::AsyncReadExt;
use tollgate_dialects::errors::ErrorKind;
use tollgate_net::wire::Wire;
use tollgate_policy::Code;

use super::{Reply, ResponseBody};
use crate::refusal::{REFUSAL_HEADER, Refusal};
use crate::secret::scrub::Needles;

const MAX_TEXT: usize = 8 * 1024;
const PATIENCE: Duration = Duration::from_secs(5);

pub(crate) fn is_refusal<B>(response: &Response<B>) -> bool {
    response.status().as_u16() >= 400 && response.headers().contains_key(REFUSAL_HEADER)
}

pub(crate) async fn read_refusal(response: Response<ResponseBody>, needles: Arc<Needles>) -> Refusal {
    let (status, headers) = (response.status(), response.headers().clone());
    let text = match Reply::open(response, Some(needles), PATIENCE) {
        Ok(reply) => reply.into_body().collect(MAX_TEXT).await.unwrap_or_default(),
        Err(_) => Vec::new(),
    };
    rebuild(status, &headers, &text)
}

/// The remote closes the connection after the text.
pub(super) async fn after_connect(answer: &Response<()>, wire: Wire) -> Refusal {
    let mut text = Vec::new();
    let _ = tokio::time::timeout(PATIENCE, wire.take(MAX_TEXT as u64).read_to_end(&mut text)).await;
    rebuild(answer.status(), answer.headers(), &text)
}

pub(super) fn rebuild(status: StatusCode, headers: &HeaderMap, body: &[u8]) -> Refusal {
    let header = |name| headers.get(name).and_then(|value| value.to_str().ok());
    // The remote may be newer than we are, so any well-formed code is kept.
    let is_well_formed =
        |code: &&str| (1..=64).contains(&code.len()) && code.bytes().all(|byte| matches!(byte, b'a'..=b'z' | b'_'));
    let code = header(REFUSAL_HEADER).filter(is_well_formed).unwrap_or(Code::RemoteRefusal.name());
    let kind = match status.as_u16() {
        _ if matches!(Code::named(code), Code::OutOfBudget(_)) => ErrorKind::OutOfBudget,
        401 | 407 => ErrorKind::Unauthenticated,
        413 => ErrorKind::TooLarge,
        429 => ErrorKind::RateLimited,
        502 => ErrorKind::Upstream,
        503 => ErrorKind::Unavailable,
        504 => ErrorKind::UpstreamTimeout,
        _ => ErrorKind::NotAllowed,
    };
    let (json, text) =
        (serde_json::from_slice::<serde_json::Value>(body).unwrap_or_default(), String::from_utf8_lossy(body));
    let message = match kind {
        ErrorKind::Unauthenticated => "this run has been revoked there, or its token has ended.",
        _ => json["error"]["message"].as_str().unwrap_or(&text).trim().trim_start_matches("Tollgate: "),
    };
    // The agent has no proxy login to offer.
    let status = if status == StatusCode::PROXY_AUTHENTICATION_REQUIRED { StatusCode::FORBIDDEN } else { status };
    let refusal = Refusal::remote(code, kind, message).with_status(status);
    match header(RETRY_AFTER).and_then(|seconds| seconds.parse::<u32>().ok()) {
        Some(seconds) => refusal.with_retry_after(Duration::from_secs(seconds.saturating_sub(1).into())),
        None => refusal,
    }
}
