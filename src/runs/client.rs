//! Requests to the runs API, with the admin token.

use http::header::{AUTHORIZATION, CONTENT_TYPE};
use http::{HeaderValue, Method, Request, StatusCode};
use serde_json::Value;
use tokio::runtime::Runtime;
use tollgate_policy::BaseUrl;
use tollgate_proxy::HttpClient;
use tollgate_runner::Failure;
use tollgate_runner::options::{read_bounded, variable};
use tollgate_runner::{fetch, runtime};

use super::Args;

const DEFAULT_URL: &str = "http://127.0.0.1:3128";

pub(super) struct Client {
    url: BaseUrl,
    authorization: HeaderValue,
    http: HttpClient,
    runtime: Runtime,
}

pub(super) struct Fault {
    /// `None` if the proxy did not answer.
    pub(super) status: Option<StatusCode>,
    pub(super) message: String,
}

impl Client {
    pub(super) fn new(args: &Args) -> Result<Self, Failure> {
        let url = args.url.as_deref().filter(|url| !url.trim().is_empty()).unwrap_or(DEFAULT_URL);
        let url = url.parse().map_err(|problem| Failure::usage(format!("--url: {problem}")))?;
        let token = match &args.token_file {
            Some(file) => String::from_utf8_lossy(&read_bounded(file, "token")?).into_owned(),
            None => variable("TOLLGATE_ADMIN_TOKEN").ok_or_else(|| {
                Failure::usage("the admin token is missing: set TOLLGATE_ADMIN_TOKEN, or pass --token-file")
            })?,
        };
        let mut authorization =
            HeaderValue::try_from(format!("Bearer {}", token.trim_start_matches('\u{feff}').trim()))
                .map_err(|_| Failure::usage("the admin token holds a line break; store the value alone"))?;
        authorization.set_sensitive(true);
        let http = fetch::client_trusting(args.ca_file.clone()).map_err(Failure::usage)?;
        Ok(Self { url, authorization, http, runtime: runtime::for_proxy()? })
    }

    pub(super) fn json(&self, method: Method, path: &str, body: &Value) -> Result<Value, Fault> {
        let not_ours = |_| Fault { status: None, message: format!("{} does not answer as Tollgate does", self.url) };
        serde_json::from_str(&self.text(method, path, body)?).map_err(not_ours)
    }

    pub(super) fn text(&self, method: Method, path: &str, body: &Value) -> Result<String, Fault> {
        let request = Request::builder().method(method).uri(format!("{}/v1/{path}", self.url));
        let request = request.header(AUTHORIZATION, &self.authorization).header(CONTENT_TYPE, "application/json");
        let request = request.body(if body.is_null() { Vec::new() } else { body.to_string().into() });
        let sent = request
            .map_err(|error| error.to_string())
            .and_then(|request| self.runtime.block_on(self.http.send(request)));
        let response = sent.map_err(|message| Fault { status: None, message })?;
        let (status, text) = (response.status(), String::from_utf8_lossy(response.body()).into_owned());
        let reply: Value = serde_json::from_str(&text).unwrap_or_default();
        let message = match reply["error"]["message"].as_str() {
            _ if status.is_success() => return Ok(text),
            _ if status == StatusCode::UNAUTHORIZED => format!("{} does not accept this admin token", self.url),
            Some(message) => message.to_owned(),
            None => format!("{} answered {status}; --url must be the address that agents use", self.url),
        };
        Err(Fault { status: Some(status), message })
    }
}
