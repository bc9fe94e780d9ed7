//! The identity of a GitHub Actions job, and the small JSON exchanges that trade on it.

use std::sync::Arc;

use http::header::{ACCEPT, AUTHORIZATION};
use http::request::Builder;
use http::{Request, Response, StatusCode};
use serde_json::Value;
use tollgate_net::body::{self, Body};
use tollgate_policy::{Endpoint, Host};

use super::{Dialer, FetchError, HttpClient};
use crate::error::SetupError;
use crate::secret::{Environment, Secret};

#[derive(Clone, Debug, thiserror::Error)]
pub enum ExchangeError {
    #[error(transparent)]
    Fetch(#[from] FetchError),
    #[error("{0} did not answer in JSON")]
    NotJson(Host),
    #[error("{0} gave no token: {1}")]
    NoToken(Host, FetchError),
    #[error("the reply's `{field}` {fault}")]
    BadToken { field: &'static str, fault: &'static str },
    #[error("{0}")]
    TokenFile(String),
    #[error("{0}")]
    Aws(String),
    #[error(
        "none were found. Set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, AWS_PROFILE or AWS_BEARER_TOKEN_BEDROCK."
    )]
    NoAwsCredentials,
    #[error("they expired at {0}. Renew them, or set the clock where Tollgate runs.")]
    AwsExpired(String),
}

pub struct JobIdentity {
    endpoint: Endpoint,
    request_token: Secret,
    client: HttpClient,
}

impl JobIdentity {
    pub(crate) fn from_environment(dialer: &Arc<Dialer>, environment: Environment<'_>) -> Result<Self, SetupError> {
        const URL: &str = "ACTIONS_ID_TOKEN_REQUEST_URL";
        const TOKEN: &str = "ACTIONS_ID_TOKEN_REQUEST_TOKEN";
        let read = |name| environment(name).ok_or(SetupError::NoJobIdentity(name));
        let unusable = |variable, cause| SetupError::JobIdentity { variable, cause };
        let (endpoint, token) = (read(URL)?.parse::<Endpoint>(), Secret::new(&read(TOKEN)?, None));
        Ok(Self {
            endpoint: endpoint.map_err(|problem| unusable(URL, problem.to_string()))?,
            request_token: token.map_err(|fault| unusable(TOKEN, format!("it {fault}")))?,
            client: HttpClient::sharing(dialer.clone(), environment),
        })
    }

    /// A fresh OIDC token. They last five minutes, so none is kept.
    pub(crate) async fn token(&self, audience: &str) -> Result<Secret, ExchangeError> {
        let target = &self.endpoint.target;
        let audience: String = url::form_urlencoded::byte_serialize(audience.as_bytes()).collect();
        let request =
            Request::get(format!("{target}{}audience={audience}", if target.contains('?') { '&' } else { '?' }))
                .header(AUTHORIZATION, self.request_token.header_value("Bearer "));
        let reply = self.client.exchange(&self.endpoint, request, String::new(), &self.request_token).await?;
        secret_field(&reply, "value", None)
    }

    /// As [`HttpClient::open`], with a fresh token as the bearer. The token is masked in the reply.
    pub async fn open(
        &self,
        audience: &str,
        mut request: Request<Vec<u8>>,
        max_silence: std::time::Duration,
    ) -> Result<Response<Body>, ExchangeError> {
        let token = self.token(audience).await?;
        request.headers_mut().insert(AUTHORIZATION, token.header_value("Bearer "));
        Ok(self.client.open_masking(request, max_silence, token.needles.clone()).await?)
    }
}

impl HttpClient {
    /// Sends a request that carries `shown`, which is masked in any error.
    pub(crate) async fn exchange(
        &self,
        endpoint: &Endpoint,
        request: Builder,
        body: String,
        shown: &Secret,
    ) -> Result<Value, ExchangeError> {
        let request = request.header(ACCEPT, "application/json").body(body::full(body)).map_err(FetchError::bad_url)?;
        let reply = self.ask(endpoint, request, shown.needles.clone()).await;
        let host = endpoint.destination.host.clone();
        match reply.map_err(FetchError::from)? {
            (StatusCode::OK | StatusCode::CREATED, json) => {
                serde_json::from_slice(&json).map_err(|_| ExchangeError::NotJson(host))
            }
            (status, text) => Err(ExchangeError::NoToken(host, FetchError::status(status, &text))),
        }
    }
}

pub(crate) fn secret_field(
    reply: &Value,
    field: &'static str,
    replaced: Option<&Secret>,
) -> Result<Secret, ExchangeError> {
    Secret::new(reply[field].as_str().unwrap_or_default(), replaced)
        .map_err(|fault| ExchangeError::BadToken { field, fault })
}
