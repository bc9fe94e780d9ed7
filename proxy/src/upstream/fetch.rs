//! Small requests that Tollgate makes for itself.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use http::header::USER_AGENT;
use http::{HeaderValue, Request, Response, StatusCode};
use parking_lot::Mutex;
use tollgate_dialects::errors::ErrorKind;
use tollgate_policy::{Destination, Endpoint, Network};

use super::{Dialer, Pool, Protocol, Reply};
use crate::net::body::{self, Body};
use crate::refusal::Refusal;
use crate::secret::Environment;
use crate::secret::scrub::Needles;

/// For a token, a count or a model list, on which a call may be waiting.
const SHORT_WAIT: Duration = Duration::from_secs(15);
const LONG_WAIT: Duration = Duration::from_secs(120);
const MAX_REPLY: usize = 64 << 20;

/// Reaches URLs that the operator chose, through the policy's parent proxy and roots. It follows no redirect.
pub struct HttpClient {
    dialer: Arc<Dialer>,
    pools: Mutex<HashMap<(Destination, bool), Arc<Pool>>>,
}

impl HttpClient {
    pub fn new(network: Network, environment: Environment<'_>) -> Result<Self, String> {
        Ok(Self { dialer: Arc::new(Dialer::new(Arc::new(network), environment)?), pools: Mutex::default() })
    }

    /// The request's URL is `https`, or `http` to loopback.
    pub async fn send(&self, mut request: Request<Vec<u8>>) -> Result<Response<Vec<u8>>, String> {
        let endpoint = request.uri().to_string().parse::<Endpoint>().map_err(|problem| problem.to_string())?;
        *request.uri_mut() = endpoint.target.parse().map_err(|_| "the URL's path is not valid")?;
        let new_pool = || Client::at(&self.dialer, &endpoint).0;
        let pool =
            self.pools.lock().entry((endpoint.destination.clone(), endpoint.tls)).or_insert_with(new_pool).clone();
        Client(pool)
            .exchange(request.map(body::full), Arc::default(), LONG_WAIT)
            .await
            .map_err(|refusal| refusal.to_string())
    }

    /// The body at `url`, which must answer 200.
    pub async fn get(&self, url: &str) -> Result<Vec<u8>, String> {
        let response = self.send(Request::get(url).body(Vec::new()).map_err(|error| error.to_string())?).await?;
        match response.status() {
            StatusCode::OK => Ok(response.into_body()),
            status => Err(describe_status(status, response.body())),
        }
    }
}

/// A status and the start of the body that came with it, which usually names the cause.
pub fn describe_status(status: StatusCode, body: &[u8]) -> String {
    format!("it answered {status}: {}", String::from_utf8_lossy(&body[..body.len().min(300)]).trim())
}

pub struct Client(pub(crate) Arc<Pool>);

impl Client {
    pub fn at(dialer: &Arc<Dialer>, endpoint: &Endpoint) -> Self {
        Self(Pool::new(dialer.clone(), endpoint.permit(), endpoint.tls))
    }

    /// Returns the whole reply, with `needles` masked.
    pub async fn send(&self, request: Request<Body>, needles: Arc<Needles>) -> Result<(StatusCode, Vec<u8>), Refusal> {
        self.exchange(request, needles, SHORT_WAIT).await.map(|response| (response.status(), response.into_body()))
    }

    async fn exchange(
        &self,
        mut request: Request<Body>,
        needles: Arc<Needles>,
        patience: Duration,
    ) -> Result<Response<Vec<u8>>, Refusal> {
        let destination = self.0.destination();
        let agent = HeaderValue::from_static(concat!("tollgate/", env!("CARGO_PKG_VERSION")));
        request.headers_mut().entry(USER_AGENT).or_insert(agent);
        let exchange = async {
            let response = self.0.lease(Protocol::Http1).await?.send(request).await?;
            let (head, reply) = Reply::open(response, Some(needles), patience)?.into_parts();
            let broken = |error| {
                Refusal::upstream("upstream_reset", format_args!("the reply from {destination} broke off: {error}."))
            };
            Ok(Response::from_parts(head, reply.collect(MAX_REPLY).await.map_err(broken)?))
        };
        tokio::time::timeout(patience, exchange).await.unwrap_or_else(|_| {
            Err(Refusal::new(
                ErrorKind::UpstreamTimeout,
                "upstream_timeout",
                format_args!("{destination} did not answer in time."),
            ))
        })
    }
}
