//! A client of the runs API, for an admin.

use http::header::{AUTHORIZATION, CONTENT_TYPE};
use http::{HeaderValue, Method, Request, StatusCode};
use serde_json::{Value, json};
use tollgate_policy::BaseUrl;
use tollgate_proxy::HttpClient;
use tollgate_proxy::host::Secret;

use crate::Cause;

pub struct Client {
    url: BaseUrl,
    authorization: HeaderValue,
    http: HttpClient,
}

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("the admin token {0}")]
    BadToken(Cause),
    #[error("{0}")]
    Unreachable(Cause),
    #[error("{0} does not accept this admin token")]
    Unauthorized(String),
    #[error("{message}")]
    Refused { status: StatusCode, message: String },
    #[error("{0} answered {1}, and not as Tollgate does; --url must be the address that agents use")]
    NotTollgate(String, StatusCode),
}

impl Client {
    pub fn new(url: BaseUrl, token: &str, http: HttpClient) -> Result<Self, Error> {
        let token = Secret::new(token, None).map_err(|cause| Error::BadToken(cause.into()))?;
        Ok(Self { url, authorization: token.header_value("Bearer "), http })
    }

    /// Up to `limit` runs, newest first, from as many pages as that takes.
    pub async fn runs(&self, repository: Option<&str>, live: bool, limit: usize) -> Result<Value, Error> {
        let filter = repository.map(|name| format!("&repository={}", escape(name))).unwrap_or_default();
        let (mut runs, mut before) = (Vec::new(), Some(String::new()));
        while let Some(position) = before.filter(|_| runs.len() < limit) {
            let page = self.get(&format!("runs?live={live}&limit={}{filter}{position}", limit - runs.len())).await?;
            runs.extend(page["runs"].as_array().cloned().unwrap_or_default());
            before = page["next"].as_u64().map(|next| format!("&before={next}"));
        }
        Ok(json!({ "runs": runs }))
    }

    /// Tops up the run with the id `target`, or else the scope with that name.
    pub async fn top_up(&self, target: &str, mut amounts: Value) -> Result<Value, Error> {
        // A top-up that failed would be on record as a refused action, so the run is looked up first.
        let run = format!("runs/{}", escape(target));
        match self.get(&run).await {
            Err(Error::Refused { status: StatusCode::NOT_FOUND, .. }) => {
                amounts["name"] = target.into();
                self.post("scopes/top-up", &amounts).await
            }
            _ => self.post(&format!("{run}/top-up"), &amounts).await,
        }
    }

    /// Each `path` is relative to `/v1/`.
    pub async fn get(&self, path: &str) -> Result<Value, Error> {
        self.json(Method::GET, path, Vec::new()).await
    }

    pub async fn post(&self, path: &str, body: &Value) -> Result<Value, Error> {
        self.json(Method::POST, path, body.to_string().into()).await
    }

    pub async fn delete(&self, path: &str) -> Result<Value, Error> {
        self.json(Method::DELETE, path, Vec::new()).await
    }

    /// `parameters` is an object of texts, in which a null is left out.
    pub async fn spend(&self, parameters: &Value) -> Result<String, Error> {
        let given = parameters
            .as_object()
            .into_iter()
            .flatten()
            .filter_map(|(name, value)| Some(format!("{name}={}", escape(value.as_str()?))));
        self.send(Method::GET, &format!("spend?{}", Vec::from_iter(given).join("&")), Vec::new()).await
    }

    async fn json(&self, method: Method, path: &str, body: Vec<u8>) -> Result<Value, Error> {
        let text = self.send(method, path, body).await?;
        serde_json::from_str(&text).map_err(|_| Error::NotTollgate(self.url.to_string(), StatusCode::OK))
    }

    async fn send(&self, method: Method, path: &str, body: Vec<u8>) -> Result<String, Error> {
        let request = Request::builder().method(method).uri(format!("{}/v1/{path}", self.url));
        let request = request.header(AUTHORIZATION, &self.authorization).header(CONTENT_TYPE, "application/json");
        let request = request.body(body).map_err(|cause| Error::Unreachable(cause.into()))?;
        let response = self.http.send(request).await.map_err(|cause| Error::Unreachable(cause.into()))?;
        let (status, text) = (response.status(), String::from_utf8_lossy(response.body()).into_owned());
        if status.is_success() {
            return Ok(text);
        }
        Err(match serde_json::from_str::<Value>(&text).unwrap_or_default()["error"]["message"].as_str() {
            _ if status == StatusCode::UNAUTHORIZED => Error::Unauthorized(self.url.to_string()),
            Some(message) => Error::Refused { status, message: message.to_owned() },
            None => Error::NotTollgate(self.url.to_string(), status),
        })
    }
}

/// Makes `text` safe as one segment of a path, or as a value in a query.
pub fn escape(text: &str) -> String {
    url::form_urlencoded::byte_serialize(text.as_bytes()).collect()
}
