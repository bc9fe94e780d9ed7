//! The identity of a GitHub Actions job, and the small JSON exchanges that trade on it.

use std::sync::Arc;

use http::header::{ACCEPT, AUTHORIZATION};
use http::request::Builder;
use http::{Request, StatusCode};
use serde_json::Value;
use tollgate_policy::Endpoint;

use super::{Client, Dialer, describe_status};
use crate::net::body;
use crate::secret::{Environment, Secret};

pub(crate) struct JobIdentity {
    endpoint: Endpoint,
    request_token: Secret,
    dialer: Arc<Dialer>,
}

impl JobIdentity {
    pub(crate) fn from_environment(dialer: &Arc<Dialer>, environment: Environment<'_>) -> Result<Self, String> {
        let variable = |name| {
            environment(name).ok_or_else(|| {
                format!(
                    "OIDC needs {name}, which is not set. Run in GitHub Actions, with `permissions: id-token: write`."
                )
            })
        };
        let endpoint = variable("ACTIONS_ID_TOKEN_REQUEST_URL")?.parse();
        let request_token = Secret::new(&variable("ACTIONS_ID_TOKEN_REQUEST_TOKEN")?, None);
        Ok(Self {
            endpoint: endpoint.map_err(|problem| format!("ACTIONS_ID_TOKEN_REQUEST_URL cannot be used: {problem}"))?,
            request_token: request_token.map_err(|fault| format!("ACTIONS_ID_TOKEN_REQUEST_TOKEN {fault}"))?,
            dialer: dialer.clone(),
        })
    }

    /// A fresh OIDC token. They last five minutes, so none is kept.
    pub(crate) async fn token(&self, audience: &str) -> Result<Secret, String> {
        let target = &self.endpoint.target;
        let audience: String = url::form_urlencoded::byte_serialize(audience.as_bytes()).collect();
        let request =
            Request::get(format!("{target}{}audience={audience}", if target.contains('?') { '&' } else { '?' }))
                .header(AUTHORIZATION, self.request_token.header_value("Bearer "));
        let reply = self.exchange(&self.endpoint, request, String::new(), &self.request_token).await?;
        secret_field(&reply, "value", None)
    }

    /// Sends a request that carries `shown`, which is masked in any error.
    pub(crate) async fn exchange(
        &self,
        endpoint: &Endpoint,
        request: Builder,
        body: String,
        shown: &Secret,
    ) -> Result<Value, String> {
        let request =
            request.header(ACCEPT, "application/json").body(body::full(body)).map_err(|error| error.to_string())?;
        let reply = Client::at(&self.dialer, endpoint).send(request, shown.needles.clone()).await;
        let host = &endpoint.destination.host;
        match reply.map_err(|refusal| refusal.to_string())? {
            (StatusCode::OK | StatusCode::CREATED, json) => {
                serde_json::from_slice(&json).map_err(|_| format!("{host} did not answer in JSON"))
            }
            (status, text) => Err(format!("{host} gave no token: {}", describe_status(status, &text))),
        }
    }
}

pub(crate) fn secret_field(reply: &Value, name: &str, replaced: Option<&Secret>) -> Result<Secret, String> {
    Secret::new(reply[name].as_str().unwrap_or_default(), replaced)
        .map_err(|fault| format!("the reply's `{name}` {fault}"))
}
