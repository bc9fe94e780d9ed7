//! Small requests that Tollgate makes for itself.

use std::sync::Arc;
use std::time::Duration;

use http::header::USER_AGENT;
use http::{HeaderValue, Request, StatusCode};
use tollgate_dialects::errors::ErrorKind;
use tollgate_policy::Endpoint;
use tollgate_policy::network::Network;

use super::{Dialer, Pool, Protocol, Reply};
use crate::body::{self, Body};
use crate::refusal::Refusal;
use crate::scrub::Needles;
use crate::secret::Environment;

const TIMEOUT: Duration = Duration::from_secs(15);
const MAX_REPLY: usize = 16 << 20;

/// Downloads a file that the operator chose, through the policy's parent proxy and roots.
pub async fn fetch(network: Network, endpoint: &Endpoint, environment: Environment<'_>) -> Result<Vec<u8>, String> {
    let dialer = Arc::new(Dialer::new(Arc::new(network), environment)?);
    let request = Request::get(&endpoint.target).body(body::full("")).map_err(|error| error.to_string())?;
    match Client::at(&dialer, endpoint).send(request, Arc::default()).await.map_err(|refusal| refusal.to_string())? {
        (StatusCode::OK, bytes) => Ok(bytes),
        (status, bytes) => Err(describe_status(status, &bytes)),
    }
}

/// A status and the start of the body that came with it, which usually names the cause.
pub(crate) fn describe_status(status: StatusCode, body: &[u8]) -> String {
    format!("it answered {status}: {}", String::from_utf8_lossy(&body[..body.len().min(300)]).trim())
}

pub(crate) struct Client(pub(crate) Arc<Pool>);

impl Client {
    pub(crate) fn at(dialer: &Arc<Dialer>, endpoint: &Endpoint) -> Self {
        Self(Pool::new(dialer.clone(), endpoint.permit(), endpoint.tls))
    }

    /// Returns the whole reply, with `needles` masked.
    pub(crate) async fn send(
        &self,
        mut request: Request<Body>,
        needles: Arc<Needles>,
    ) -> Result<(StatusCode, Vec<u8>), Refusal> {
        let destination = self.0.destination();
        let agent = HeaderValue::from_static(concat!("tollgate/", env!("CARGO_PKG_VERSION")));
        request.headers_mut().entry(USER_AGENT).or_insert(agent);
        let exchange = async {
            let response = self.0.lease(Protocol::Http1).await?.send(request).await?;
            let (head, reply) = Reply::open(response, Some(needles), TIMEOUT)?.into_parts();
            let broken = |error| {
                Refusal::upstream("upstream_reset", format_args!("the reply from {destination} broke off: {error}."))
            };
            Ok((head.status, reply.collect(MAX_REPLY).await.map_err(broken)?))
        };
        tokio::time::timeout(TIMEOUT, exchange).await.unwrap_or_else(|_| {
            Err(Refusal::new(
                ErrorKind::UpstreamTimeout,
                "upstream_timeout",
                format_args!("{destination} did not answer in time."),
            ))
        })
    }
}
