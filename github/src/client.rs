//! A client for GitHub's REST and GraphQL APIs, on github.com or an Enterprise host.

use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering};
use std::time::Duration;

use http::header::{ACCEPT, AUTHORIZATION, CONTENT_TYPE, LINK, LOCATION, USER_AGENT};
use http::{HeaderMap, HeaderName, HeaderValue, Method, Request, Response};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use secrecy::{ExposeSecret, SecretString};
use serde_json::{Value, json};
use tokio::sync::OnceCell;

use crate::{Error, Remote, Urls, retry};

const LONGEST_WAIT: Duration = Duration::from_secs(300);
const MAX_ATTEMPTS: u32 = 4;
const MAX_REDIRECTS: usize = 3;
/// Later writes come a second apart, as GitHub asks. That keeps the first minute within its limit of 80.
const UNPACED_WRITES: u32 = 20;

pub type Pending<'a, T> = Pin<Box<dyn Future<Output = T> + Send + 'a>>;

pub type TransportError = Box<dyn std::error::Error + Send + Sync>;

pub trait Transport: Send + Sync {
    /// Sends one request, and follows no redirect.
    fn send(&self, request: Request<Vec<u8>>) -> Pending<'_, Result<Response<Vec<u8>>, TransportError>>;

    /// Waits before another attempt.
    fn pause(&self, period: Duration) -> Pending<'_, ()> {
        Box::pin(tokio::time::sleep(period))
    }
}

/// Text as one segment of a path, or as a value in a query.
pub fn encode(text: &str) -> String {
    const RESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.');
    utf8_percent_encode(text, RESERVED).to_string()
}

/// Paths start with `/`, and may have a query. Every call waits out a rate limit of up to five minutes. Reads are
/// also repeated after a server error; writes are not, since they may have happened.
#[derive(Clone)]
pub struct GitHub {
    transport: Arc<dyn Transport>,
    urls: Urls,
    token: SecretString,
    viewer: Arc<OnceCell<String>>,
    writes: Arc<AtomicU32>,
    headers: HeaderMap,
    longest_wait: Duration,
}

impl GitHub {
    /// With an empty token, requests are anonymous.
    pub fn new(transport: Arc<dyn Transport>, urls: &Urls, token: &str) -> Self {
        let (urls, token, (viewer, writes, headers)) = (urls.clone(), token.trim().into(), Default::default());
        Self { transport, urls, token, viewer, writes, headers, longest_wait: LONGEST_WAIT }
    }

    /// A copy that sends this header too, such as `accept` for another media type, or `range`.
    pub fn with_header(&self, name: HeaderName, value: &str) -> Self {
        let mut github = self.clone();
        github.headers.extend(value.try_into().ok().map(|value: HeaderValue| (name, value)));
        github
    }

    /// For a command that a person is waiting for: a longer wait before another attempt is an error.
    pub fn waiting_at_most(self, longest_wait: Duration) -> Self {
        Self { longest_wait, ..self }
    }

    pub async fn get(&self, path: &str) -> Result<Value, Error> {
        json_body(&self.read(self.url(path)).await?)
    }

    /// Also gives the address of the next page, if there is one.
    pub async fn get_page(&self, path: &str) -> Result<(Value, Option<String>), Error> {
        let response = self.read(self.url(path)).await?;
        Ok((json_body(&response)?, next_page(&response)))
    }

    /// `None` for 404 and 410.
    pub async fn find(&self, path: &str) -> Result<Option<Value>, Error> {
        match self.get(path).await {
            Err(Error::Status { status: 404 | 410, .. }) => Ok(None),
            other => other.map(Some),
        }
    }

    /// The bytes at `path`, such as an artifact. The token does not follow a redirect to another host.
    pub async fn download(&self, path: &str) -> Result<Vec<u8>, Error> {
        self.read(self.url(path)).await.map(Response::into_body)
    }

    /// Follows pages until there are `limit` entries. A reply such as `{"total_count", "items": […]}` is unwrapped.
    pub async fn list(&self, path: &str, limit: usize) -> Result<Vec<Value>, Error> {
        let mut next = Some(self.url(&format!("{path}{}per_page=100", if path.contains('?') { '&' } else { '?' })));
        let mut entries = Vec::new();
        while let Some(url) = next.filter(|_| entries.len() < limit) {
            let response = self.read(url).await?;
            let page = json_body(&response)?;
            let page = page.as_array().or_else(|| page.as_object()?.values().find_map(Value::as_array));
            let page = page.ok_or_else(|| format!("GitHub's reply to {path} is not a list"))?;
            next = next_page(&response).filter(|_| !page.is_empty());
            if next.as_ref().is_some_and(|url| !self.is_api(url)) {
                return Err(format!("GitHub's next page is not under {}; check GITHUB_API_URL", self.urls.api).into());
            }
            entries.extend(page.iter().cloned());
        }
        entries.truncate(limit);
        Ok(entries)
    }

    pub async fn post(&self, path: &str, body: Value) -> Result<Value, Error> {
        self.write(Method::POST, path, body).await
    }

    pub async fn patch(&self, path: &str, body: Value) -> Result<Value, Error> {
        self.write(Method::PATCH, path, body).await
    }

    /// Any method but GET. `null` sends no body. A redirect is an error: a moved item may be in another repository.
    pub async fn write(&self, method: Method, path: &str, body: Value) -> Result<Value, Error> {
        json_body(&self.send(method, &self.url(path), &body, false).await?)
    }

    /// Gives the reply's `data`.
    pub async fn graphql(&self, query: &str, variables: Value) -> Result<Value, Error> {
        let body = json!({"query": query, "variables": variables});
        let mut reply =
            json_body(&self.send(Method::POST, &self.urls.graphql, &body, !query.starts_with("mutation")).await?)?;
        match reply["errors"].get(0) {
            Some(error) => Err(Error::of_graphql(query, error)),
            None => Ok(reply.get_mut("data").map(Value::take).unwrap_or_default()),
        }
    }

    /// Follows the connection at the JSON pointer `at`, which must select `nodes` and `pageInfo`, through `$after`.
    pub async fn graphql_list(
        &self,
        query: &str,
        mut variables: Value,
        at: &str,
        limit: usize,
    ) -> Result<Vec<Value>, Error> {
        let mut entries = Vec::new();
        loop {
            let data = self.graphql(query, variables.clone()).await?;
            let connection = data.pointer(at).unwrap_or(&Value::Null);
            let nodes = connection["nodes"].as_array().map_or(&[][..], Vec::as_slice);
            entries.extend(nodes.iter().cloned());
            if nodes.is_empty() || entries.len() >= limit || connection["pageInfo"]["hasNextPage"] != true {
                return Ok(entries);
            }
            variables["after"] = connection["pageInfo"]["endCursor"].clone();
        }
    }

    /// The login that this token writes as, such as `github-actions[bot]`.
    pub async fn viewer(&self) -> Result<&str, Error> {
        let ask = async || {
            let data = self.graphql("query Viewer { viewer { login } }", json!({})).await?;
            let login = data["viewer"]["login"].as_str().map(String::from);
            login.ok_or(Error::from("GitHub did not say whose token this is"))
        };
        self.viewer.get_or_try_init(ask).await.map(String::as_str)
    }

    /// The same host and token, for git.
    pub fn remote(&self) -> Remote {
        Remote { server_url: self.urls.server.clone(), token: self.token.clone() }
    }

    pub async fn pause(&self, period: Duration) {
        self.transport.pause(period).await;
    }

    fn url(&self, path: &str) -> String {
        format!("{}{path}", self.urls.api)
    }

    fn is_api(&self, url: &str) -> bool {
        url == self.urls.graphql || url.strip_prefix(&self.urls.api).is_some_and(|path| path.starts_with('/'))
    }

    async fn read(&self, mut url: String) -> Result<Response<Vec<u8>>, Error> {
        for _ in 0..=MAX_REDIRECTS {
            let response = self.send(Method::GET, &url, &Value::Null, true).await?;
            match response.headers().get(LOCATION).and_then(|location| location.to_str().ok()) {
                Some(location) if response.status().is_redirection() => url = location.into(),
                None if response.status().is_redirection() => return Err(self.refusal(&Method::GET, &url, &response)),
                _ => return Ok(response),
            }
        }
        Err("GitHub redirected too often".into())
    }

    async fn send(&self, method: Method, url: &str, body: &Value, is_read: bool) -> Result<Response<Vec<u8>>, Error> {
        if !is_read && self.writes.fetch_add(1, Ordering::Relaxed) >= UNPACED_WRITES {
            self.pause(Duration::from_secs(1)).await;
        }
        let mut attempt = 0;
        loop {
            attempt += 1;
            let (error, wait) = match self.transport.send(self.request(&method, url, body)?).await {
                Err(reason) => (Error::Unreachable(reason.to_string()), None),
                Ok(response) => match retry::rate_limit(&response, url == self.urls.graphql, attempt) {
                    Some(wait) => (Error::RateLimited(wait), Some(wait)),
                    None if response.status().is_success()
                        || (method == Method::GET && response.status().is_redirection()) =>
                    {
                        return Ok(response);
                    }
                    None => (self.refusal(&method, url, &response), None),
                },
            };
            match wait.or((is_read && error.is_transient()).then(|| retry::backoff(attempt))) {
                Some(wait) if attempt < MAX_ATTEMPTS && wait <= self.longest_wait => self.pause(wait).await,
                _ => return Err(error),
            }
        }
    }

    fn request(&self, method: &Method, url: &str, body: &Value) -> Result<Request<Vec<u8>>, Error> {
        let mut request = Request::builder()
            .method(method)
            .uri(url)
            .header(ACCEPT, "application/vnd.github+json")
            .header(USER_AGENT, concat!("tollgate/", env!("CARGO_PKG_VERSION")))
            .header("x-github-api-version", "2022-11-28");
        request.headers_mut().into_iter().for_each(|headers| headers.extend(self.headers.clone()));
        if self.is_api(url) && !self.token.expose_secret().is_empty() {
            let bearer = HeaderValue::try_from(format!("Bearer {}", self.token.expose_secret()));
            let mut bearer = bearer.map_err(|_| "the GitHub token has characters that a header cannot hold")?;
            bearer.set_sensitive(true);
            request = request.header(AUTHORIZATION, bearer);
        }
        let request = match body {
            Value::Null => request.body(Vec::new()),
            _ => request.header(CONTENT_TYPE, "application/json").body(body.to_string().into()),
        };
        request.map_err(|error| format!("cannot make a request to GitHub: {error}").into())
    }

    fn refusal(&self, method: &Method, url: &str, response: &Response<Vec<u8>>) -> Error {
        // Without the query, which in a download's address is a credential.
        let path = url.strip_prefix(&self.urls.api).unwrap_or(url).split('?').next().unwrap_or_default();
        Error::of_response(format!("{method} {path}"), response)
    }
}

fn json_body(response: &Response<Vec<u8>>) -> Result<Value, Error> {
    if response.body().is_empty() {
        return Ok(Value::Null);
    }
    serde_json::from_slice(response.body()).map_err(|_| Error::Unreachable("the reply is not JSON".into()))
}

fn next_page(response: &Response<Vec<u8>>) -> Option<String> {
    let links = response.headers().get(LINK)?.to_str().ok()?;
    let (url, _) =
        links.split('<').filter_map(|link| link.split_once('>')).find(|(_, rest)| rest.contains("rel=\"next\""))?;
    Some(url.into())
}
