//! A person's sign-in to a shared proxy, by OAuth's device code (RFC 8628) at the issuer that the proxy names.

mod saved;

use std::path::PathBuf;
use std::time::{Duration, Instant};

use http::header::{ACCEPT, AUTHORIZATION, CONTENT_TYPE};
use http::{Request, StatusCode};
use serde::Deserialize;
use serde_json::Value;
use tollgate_policy::BaseUrl;
use tollgate_proxy::{FetchError, HttpClient};

use self::saved::Saved;
pub use self::saved::{forget, token_file};
use crate::{Failure, fetch, inert};

/// Those of them that the issuer lists are asked for.
const USUAL_SCOPES: [&str; 5] = ["openid", "email", "profile", "groups", "offline_access"];
const DEVICE_GRANT: &str = "urn:ietf:params:oauth:grant-type:device_code";
/// The standard's pause between polls, and the step by which it grows when the issuer asks.
const POLL_SECONDS: u64 = 5;
const LONGEST_WAIT: u64 = 3600;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("{0} is out of reach: {1}")]
    Unreachable(String, FetchError),
    #[error("{0} names no issuer for people. It needs a [[login]] rule with a `subject`")]
    NoRule(String),
    #[error("no issuer that this proxy trusts offers a sign-in by device code: {0}")]
    NoDeviceFlow(String),
    #[error("the issuer refuses: {0}")]
    Issuer(String),
    #[error("the code was not confirmed in time")]
    Expired,
    #[error("you are signed in at the issuer, but no rule of {0} lets you in. Its operator finds the cause in its log")]
    NotAccepted(String),
    #[error("your sign-in to {url} has ended ({cause}). Run `tollgate login {url}`")]
    Ended { url: String, cause: String },
    #[error("the sign-in cannot be kept in {0}: {1}")]
    Storage(PathBuf, std::io::Error),
    #[error(transparent)]
    Setup(#[from] Failure),
}

pub struct SignIn {
    pub url: BaseUrl,
    /// Chooses among the proxy's issuers. The default is the first that offers a device code.
    pub issuer: Option<String>,
    /// Replaces the usual scopes.
    pub scopes: Vec<String>,
    pub ca_file: Option<PathBuf>,
}

/// What the person must do in a browser.
#[derive(Deserialize)]
pub struct Prompt {
    pub user_code: String,
    #[serde(alias = "verification_url")]
    pub verification_uri: String,
    pub verification_uri_complete: Option<String>,
    device_code: String,
    expires_in: u64,
    interval: Option<u64>,
}

impl SignIn {
    /// Returns the name under which the proxy knows the person.
    pub async fn run(&self, show: impl FnOnce(&Prompt)) -> Result<String, Error> {
        let http = fetch::client_trusting(self.ca_file.clone()).map_err(Failure::usage)?;
        let (client_id, issuer) = self.choose_issuer(&http).await?;
        let is_offered = |scope: &&str| {
            issuer["scopes_supported"]
                .as_array()
                .map_or(*scope != "groups", |all| all.iter().any(|known| known == scope))
        };
        let scopes = match self.scopes.is_empty() {
            true => Vec::from_iter(USUAL_SCOPES.into_iter().filter(|scope| *scope == "openid" || is_offered(scope)))
                .join(" "),
            false => self.scopes.join(" "),
        };
        let [device_endpoint, token_endpoint] =
            ["device_authorization_endpoint", "token_endpoint"].map(|name| issuer[name].as_str().unwrap_or_default());
        let reply = post(&http, device_endpoint, &[("client_id", &client_id), ("scope", &scopes)]).await?;
        let prompt = Prompt::deserialize(&reply).map_err(|_| refusal(&reply))?;
        show(&prompt);
        let tokens = poll(&http, token_endpoint, &client_id, &prompt).await?;
        let id_token = tokens["id_token"].as_str().ok_or_else(|| Error::Issuer("it gave no ID token".into()))?;
        let answer = self.ask_proxy(&http, Some(id_token)).await?;
        let name = answer["name"].as_str().ok_or_else(|| Error::NotAccepted(self.url.to_string()))?;
        let saved = Saved {
            token_endpoint: token_endpoint.to_owned(),
            client_id,
            refresh_token: tokens["refresh_token"].as_str().map(str::to_owned),
            ca_file: self.ca_file.as_ref().and_then(|file| std::path::absolute(file).ok()),
        };
        saved.store(&self.url, id_token).map(|()| inert(name))
    }

    /// The client's id, and the issuer's discovery document.
    async fn choose_issuer(&self, http: &HttpClient) -> Result<(String, Value), Error> {
        let (offered, mut passed_over) = (self.ask_proxy(http, None).await?, Vec::new());
        for entry in offered["issuers"].as_array().into_iter().flatten() {
            let [name, client_id] = ["issuer", "client_id"].map(|field| entry[field].as_str().unwrap_or_default());
            if self.issuer.as_ref().is_some_and(|wanted| wanted.trim_end_matches('/') != name.trim_end_matches('/')) {
                passed_over.push(format!("{name} is not the one asked for"));
                continue;
            }
            let found = http.get(&format!("{}/.well-known/openid-configuration", name.trim_end_matches('/'))).await;
            match found.map(|json| serde_json::from_slice::<Value>(&json).unwrap_or_default()) {
                Ok(issuer) if issuer["device_authorization_endpoint"].is_string() => {
                    return Ok((client_id.to_owned(), issuer));
                }
                Ok(_) => passed_over.push(format!("{name} has no device endpoint")),
                Err(cause) => passed_over.push(format!("{name}: {cause}")),
            }
        }
        Err(if passed_over.is_empty() {
            Error::NoRule(self.url.to_string())
        } else {
            Error::NoDeviceFlow(inert(&passed_over.join("; ")))
        })
    }

    async fn ask_proxy(&self, http: &HttpClient, id_token: Option<&str>) -> Result<Value, Error> {
        let mut request = Request::get(format!("{}/v1/login", self.url));
        if let Some(token) = id_token {
            request = request.header(AUTHORIZATION, format!("Bearer {token}"));
        }
        exchange(http, request, Vec::new()).await
    }
}

async fn poll(http: &HttpClient, endpoint: &str, client_id: &str, prompt: &Prompt) -> Result<Value, Error> {
    let (started, mut pause) = (Instant::now(), prompt.interval.unwrap_or(POLL_SECONDS).clamp(1, 60));
    while started.elapsed().as_secs() < prompt.expires_in.min(LONGEST_WAIT) {
        tokio::time::sleep(Duration::from_secs(pause)).await;
        let form = [("grant_type", DEVICE_GRANT), ("device_code", &prompt.device_code), ("client_id", client_id)];
        let reply = post(http, endpoint, &form).await?;
        match reply["error"].as_str() {
            None => return Ok(reply),
            Some("authorization_pending") => {}
            Some("slow_down") => pause += POLL_SECONDS,
            Some("expired_token") => break,
            Some(_) => return Err(refusal(&reply)),
        }
    }
    Err(Error::Expired)
}

async fn post(http: &HttpClient, url: &str, form: &[(&str, &str)]) -> Result<Value, Error> {
    let body = url::form_urlencoded::Serializer::new(String::new()).extend_pairs(form).finish();
    exchange(http, Request::post(url).header(CONTENT_TYPE, "application/x-www-form-urlencoded"), body.into()).await
}

/// OAuth's errors come as JSON with a status of 400 or the like, so only a server's failure is an error here.
async fn exchange(http: &HttpClient, request: http::request::Builder, body: Vec<u8>) -> Result<Value, Error> {
    let request = request
        .header(ACCEPT, "application/json")
        .body(body)
        .map_err(|_| Error::Issuer("it gave an invalid URL or token".into()))?;
    let host = request.uri().host().unwrap_or_default().to_owned();
    let response = http.send(request).await.map_err(|cause| Error::Unreachable(host.clone(), cause))?;
    let json =
        serde_json::from_slice(response.body()).ok().filter(|_| response.status() < StatusCode::INTERNAL_SERVER_ERROR);
    json.ok_or_else(|| {
        Error::Unreachable(host, FetchError::Status(response.status(), "not the JSON that a sign-in needs".into()))
    })
}

fn refusal(reply: &Value) -> Error {
    let [code, text] = ["error", "error_description"].map(|field| reply[field].as_str().unwrap_or_default());
    Error::Issuer(inert(format!("{code:.100} {text:.300}").trim()))
}
