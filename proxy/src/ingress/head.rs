//! Looks at the first request on a connection before the HTTP server does.
//!
//! That lets a tunnel keep its bare socket, and gives a malformed request a refusal with a code. The server answers
//! later ones on the same connection with the reason alone.

use std::future::poll_fn;
use std::time::Duration;

use http::header::PROXY_AUTHORIZATION;
use http::{HeaderValue, Method};
use tokio::time::timeout;
use tollgate_net::http1::{self, Head, HeadFault};
use tollgate_net::wire::Wire;
use tollgate_policy::Code;

use crate::refusal::Refusal;
use crate::secret::sensitive;

/// For a client to say what it wants: a request's head, or a TLS handshake.
pub(crate) const OPENING_TIME: Duration = Duration::from_secs(20);

#[derive(Debug, PartialEq)]
pub enum Opening {
    /// The head has been consumed.
    Connect { authority: String, authorization: Option<HeaderValue> },
    /// Any other request, still to be read.
    Request,
    /// The client left, or never spoke.
    Nothing,
}

pub async fn read(wire: &mut Wire) -> Result<Opening, Refusal> {
    let mut begun = Vec::new();
    let head = match timeout(OPENING_TIME, poll_fn(|cx| Head::poll(cx, wire, &mut begun))).await {
        Ok(head) => head.map_err(refusal)?,
        Err(_) if begun.is_empty() => None,
        Err(_) => return Err(Refusal::too_slow("request's head", OPENING_TIME)),
    };
    let Some(Head { request, bytes, .. }) = head else { return Ok(Opening::Nothing) };
    if request.method() != Method::CONNECT {
        wire.unread(&bytes);
        return Ok(Opening::Request);
    }
    let authorization = request.headers().get(PROXY_AUTHORIZATION).map(|value| sensitive(value.as_bytes().to_vec()));
    let authority = request.uri().authority().filter(|_| request.uri().scheme().is_none());
    let authority = authority.ok_or_else(|| Refusal::new(Code::BadRequest, "CONNECT takes a host and a port."))?;
    Ok(Opening::Connect { authority: authority.to_string(), authorization })
}

fn refusal(fault: HeadFault) -> Refusal {
    let code = match fault {
        HeadFault::TooLarge => Code::HeadTooLarge,
        HeadFault::Ambiguous => Code::AmbiguousRequest,
        HeadFault::Malformed(_) | HeadFault::BadTarget => Code::BadRequest,
    };
    Refusal::new(code, fault)
}

/// Answers and closes a connection that no HTTP server has taken over.
pub async fn refuse(wire: Wire, refusal: &Refusal) {
    http1::refuse(wire, refusal.plain_response()).await;
}
