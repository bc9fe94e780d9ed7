//! Requests that Tollgate makes for itself.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use http::header::USER_AGENT;
use http::{HeaderValue, Request, Response, StatusCode};
use parking_lot::Mutex;
use tollgate_net::body::{self, Body};
use tollgate_policy::{Code, Destination, Endpoint, Network, Operator};

use super::identity::JobIdentity;
use super::{Dialer, Pool, Protocol, Reply};
use crate::error::SetupError;
use crate::refusal::Refusal;
use crate::secret::Environment;
use crate::secret::scrub::Needles;

/// For a token, a count or a model list, on which a call may be waiting.
const SHORT_WAIT: Duration = Duration::from_secs(15);
const LONG_WAIT: Duration = Duration::from_secs(120);
const MAX_REPLY: usize = 64 << 20;

#[derive(Clone, Debug, thiserror::Error)]
pub enum FetchError {
    #[error("{0}")]
    BadUrl(String),
    #[error(transparent)]
    Failed(#[from] Refusal),
    /// With the start of the body, which usually names the cause.
    #[error("it answered {0}: {1}")]
    Status(StatusCode, String),
}

impl FetchError {
    pub fn status(status: StatusCode, body: &[u8]) -> Self {
        Self::Status(status, String::from_utf8_lossy(&body[..body.len().min(300)]).trim().to_owned())
    }

    pub(crate) fn bad_url(cause: impl ToString) -> Self {
        Self::BadUrl(cause.to_string())
    }
}

/// Reaches URLs that the operator chose, through the policy's parent proxy and roots. They are `https`, or `http` to
/// loopback. It follows no redirect.
pub struct HttpClient {
    dialer: Arc<Dialer>,
    operator: Operator,
    pools: Mutex<HashMap<(Destination, bool), Arc<Pool>>>,
}

impl HttpClient {
    pub fn new(network: Network, environment: Environment<'_>) -> Result<Self, SetupError> {
        Ok(Self::sharing(Arc::new(Dialer::new(Arc::new(network), environment)?), environment))
    }

    pub(crate) fn sharing(dialer: Arc<Dialer>, environment: Environment<'_>) -> Self {
        Self { dialer, operator: Operator::of(environment), pools: Mutex::default() }
    }

    /// Returns the whole reply, if it comes within two minutes.
    pub async fn send(&self, mut request: Request<Vec<u8>>) -> Result<Response<Vec<u8>>, FetchError> {
        Ok(self.pool_for(&mut request)?.collect(request.map(body::full), Arc::default(), LONG_WAIT).await?)
    }

    /// Returns as soon as the reply's head has come. The reply may take any time, but not be silent for `max_silence`.
    pub async fn open(&self, request: Request<Vec<u8>>, max_silence: Duration) -> Result<Response<Body>, FetchError> {
        self.open_masking(request, max_silence, Arc::default()).await
    }

    /// The identity of the Actions job that this runs in.
    pub fn job_identity(&self, environment: Environment<'_>) -> Result<JobIdentity, SetupError> {
        JobIdentity::from_environment(&self.dialer, environment)
    }

    pub(super) async fn open_masking(
        &self,
        mut request: Request<Vec<u8>>,
        max_silence: Duration,
        needles: Arc<Needles>,
    ) -> Result<Response<Body>, FetchError> {
        let pool = self.pool_for(&mut request)?;
        let response = pool.within(max_silence, pool.start(request.map(body::full), needles, max_silence)).await?;
        Ok(response.map(Reply::relayed))
    }

    /// The body at `url`, which must answer 200.
    pub async fn get(&self, url: &str) -> Result<Vec<u8>, FetchError> {
        let response = self.send(Request::get(url).body(Vec::new()).map_err(FetchError::bad_url)?).await?;
        match response.status() {
            StatusCode::OK => Ok(response.into_body()),
            status => Err(FetchError::status(status, response.body())),
        }
    }

    /// A short exchange on a connection of its own. The request's URL is only a path, and `needles` are masked in the reply.
    pub async fn ask(
        &self,
        endpoint: &Endpoint,
        request: Request<Body>,
        needles: Arc<Needles>,
    ) -> Result<(StatusCode, Vec<u8>), Refusal> {
        self.new_pool(endpoint).ask(request, needles).await
    }

    /// Leaves only the path and query in the request's URL.
    fn pool_for<B>(&self, request: &mut Request<B>) -> Result<Arc<Pool>, FetchError> {
        let endpoint = request.uri().to_string().parse::<Endpoint>().map_err(FetchError::bad_url)?;
        *request.uri_mut() = endpoint.target.parse().map_err(FetchError::bad_url)?;
        let key = (endpoint.destination.clone(), endpoint.tls);
        Ok(self.pools.lock().entry(key).or_insert_with(|| self.new_pool(&endpoint)).clone())
    }

    fn new_pool(&self, endpoint: &Endpoint) -> Arc<Pool> {
        Pool::new(self.dialer.clone(), self.operator.permit(&endpoint.destination), endpoint.tls)
    }
}

impl Pool {
    /// A short exchange. Returns the whole reply, with `needles` masked.
    pub(crate) async fn ask(
        self: &Arc<Self>,
        request: Request<Body>,
        needles: Arc<Needles>,
    ) -> Result<(StatusCode, Vec<u8>), Refusal> {
        self.collect(request, needles, SHORT_WAIT).await.map(|response| (response.status(), response.into_body()))
    }

    async fn collect(
        self: &Arc<Self>,
        request: Request<Body>,
        needles: Arc<Needles>,
        patience: Duration,
    ) -> Result<Response<Vec<u8>>, Refusal> {
        let broken = |error| {
            Refusal::new(Code::UpstreamReset, format_args!("the reply from {} broke off: {error}.", self.destination()))
        };
        let exchange = async {
            let (head, reply) = self.start(request, needles, patience).await?.into_parts();
            Ok(Response::from_parts(head, reply.collect(MAX_REPLY).await.map_err(broken)?))
        };
        self.within(patience, exchange).await
    }

    async fn start(
        self: &Arc<Self>,
        mut request: Request<Body>,
        needles: Arc<Needles>,
        max_silence: Duration,
    ) -> Result<Response<Reply>, Refusal> {
        let agent = HeaderValue::from_static(concat!("tollgate/", env!("CARGO_PKG_VERSION")));
        request.headers_mut().entry(USER_AGENT).or_insert(agent);
        Reply::open(self.lease(Protocol::Http1).await?.send(request).await?, Some(needles), max_silence)
    }

    async fn within<T>(
        &self,
        patience: Duration,
        work: impl Future<Output = Result<T, Refusal>>,
    ) -> Result<T, Refusal> {
        let late =
            |_| Refusal::new(Code::UpstreamTimeout, format_args!("{} did not answer in time.", self.destination()));
        tokio::time::timeout(patience, work).await.map_err(late)?
    }
}
