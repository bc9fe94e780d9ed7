//! Carries rmcp's requests over Tollgate's own HTTP client, so that they leave by the policy's parent proxy and roots.

use std::collections::{BTreeMap, HashMap};
use std::io;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use futures_util::StreamExt;
use futures_util::stream::BoxStream;
use http::header::{ACCEPT, CONTENT_TYPE};
use http::{HeaderName, HeaderValue, Request, StatusCode};
use http_body_util::combinators::UnsyncBoxBody;
use http_body_util::{BodyExt, Limited};
use rmcp::model::ClientJsonRpcMessage;
use rmcp::transport::streamable_http_client::{
    StreamableHttpClient, StreamableHttpClientTransport, StreamableHttpClientTransportConfig, StreamableHttpError,
    StreamableHttpPostResponse as Reply,
};
use sse_stream::{Sse, SseStream};
use tollgate_proxy::JobIdentity;
use tollgate_workflow::mcp::ToolError;

use crate::fetch::Web;

pub(super) const MAX_MESSAGE_BYTES: usize = 32 << 20;
const SESSION: &str = "mcp-session-id";
/// The client keeps the workflow's own time limits.
const MAX_SILENCE: Duration = Duration::from_secs(24 * 3600);

type Headers = HashMap<HeaderName, HeaderValue>;
type Error = StreamableHttpError<io::Error>;

#[derive(Clone)]
pub(super) struct Http {
    web: Arc<Web>,
    /// With the audience that each request's token is for.
    identity: Option<Arc<(JobIdentity, String)>>,
}

pub(super) fn transport(
    web: &Arc<Web>,
    url: &str,
    headers: &BTreeMap<String, String>,
    oidc_audience: Option<&str>,
) -> Result<StreamableHttpClientTransport<Http>, ToolError> {
    let identify = |audience: &str| web.0.job_identity(&crate::options::variable).map(|job| (job, audience.into()));
    let identity = oidc_audience.map(identify).transpose().map_err(ToolError::failed)?.map(Arc::new);
    let mut config = StreamableHttpClientTransportConfig::with_uri(url);
    for (name, value) in headers {
        let header = HeaderName::try_from(name).ok().zip(HeaderValue::try_from(value.trim()).ok());
        let (name, mut value) = header.ok_or_else(|| ToolError::failed(format!("the header {name:?} is not valid")))?;
        value.set_sensitive(true);
        config.custom_headers.insert(name, value);
    }
    Ok(StreamableHttpClientTransport::with_client(Http { web: web.clone(), identity }, config))
}

fn limited(body: UnsyncBoxBody<Bytes, io::Error>) -> UnsyncBoxBody<Bytes, io::Error> {
    Limited::new(body, MAX_MESSAGE_BYTES).map_err(io::Error::other).boxed_unsync()
}

impl StreamableHttpClient for Http {
    type Error = io::Error;

    async fn post_message(
        &self,
        url: Arc<str>,
        message: ClientJsonRpcMessage,
        session: Option<Arc<str>>,
        _: Option<String>,
        headers: Headers,
    ) -> Result<Reply, Error> {
        let request = session.iter().fold(Request::post(&*url), |request, id| request.header(SESSION, &**id));
        let mut request = request.body(serde_json::to_vec(&message)?).map_err(io::Error::other)?;
        let ours = [(ACCEPT, "application/json, text/event-stream"), (CONTENT_TYPE, "application/json")];
        request.headers_mut().extend(headers);
        request.headers_mut().extend(ours.map(|(name, value)| (name, HeaderValue::from_static(value))));
        let response = match self.identity.as_deref() {
            Some((job, audience)) => job.open(audience, request, MAX_SILENCE).await.map_err(io::Error::other)?,
            None => self.web.0.open(request, MAX_SILENCE).await.map_err(io::Error::other)?,
        };
        let (head, body) = response.map(limited).into_parts();
        let header = |name: &str| head.headers.get(name).and_then(|value| value.to_str().ok()).map(String::from);
        match head.status {
            StatusCode::NOT_FOUND if session.is_some() => Err(Error::SessionExpired),
            status if !status.is_success() => Err(io::Error::other(format!("the server answered {status}")).into()),
            _ if !matches!(message, ClientJsonRpcMessage::Request(_)) => Ok(Reply::Accepted),
            _ if header("content-type").is_some_and(|kind| kind.starts_with("text/event-stream")) => {
                Ok(Reply::Sse(SseStream::new(body).boxed(), header(SESSION)))
            }
            _ => Ok(Reply::Json(serde_json::from_slice(&body.collect().await?.to_bytes())?, header(SESSION))),
        }
    }

    /// A server ends an idle session by itself.
    async fn delete_session(&self, _: Arc<str>, _: Arc<str>, _: Option<String>, _: Headers) -> Result<(), Error> {
        Err(Error::ServerDoesNotSupportDeleteSession)
    }

    /// The relay passes on nothing that a server says unasked.
    async fn get_stream(
        &self,
        _: Arc<str>,
        _: Option<Arc<str>>,
        _: Option<String>,
        _: Option<String>,
        _: Headers,
    ) -> Result<BoxStream<'static, Result<Sse, sse_stream::Error>>, Error> {
        Err(Error::ServerDoesNotSupportSse)
    }
}
