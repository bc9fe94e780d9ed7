//! One configured provider, and the only way to send it a request.

use std::net::IpAddr;
use std::sync::Arc;

use bytes::Bytes;
use http::header::{ACCEPT_ENCODING, CONTENT_ENCODING, CONTENT_LENGTH, CONTENT_TYPE, HOST};
use http::{HeaderMap, HeaderName, HeaderValue, Method, Request, Response, StatusCode};
use tollgate_dialects::route::{self, FreeTarget};
use tollgate_ledger::Reservation;
use tollgate_net::body::{self, Body};
use tollgate_net::headers;
use tollgate_policy::api::{Api, Auth, Routes};
use tollgate_policy::{Code, Provider, Scheme};

use super::habits::Habits;
use super::key::Key;
use super::listing::Listing;
use crate::error::SetupError;
use crate::journal::Access;
use crate::random_text;
use crate::refusal::Refusal;
use crate::secret::scrub::Needles;
use crate::secret::{Environment, Secret, StoredSecret};
use crate::upstream::{Dialer, EarlyLease, Leased, Pool, Protocol, Remote, Reply, remote_refusal};

pub struct Upstream {
    pub config: Provider,
    /// Whose quirks and prices apply.
    pub(crate) vendor: Api,
    pub(crate) listing: Listing,
    pub(crate) habits: Habits,
    key: Key,
    pool: Arc<Pool>,
    /// The shared proxy that calls go to instead.
    remote: Option<Arc<Remote>>,
    /// The operator's headers, which replace the client's.
    fixed_headers: HeaderMap,
    /// Headers that the provider needs and that some clients leave out.
    default_headers: HeaderMap,
}

/// A request that may carry the key. It can only be made from a reservation, or from a route that is free.
pub(crate) struct Outgoing {
    method: Method,
    target: String,
    /// The client's headers, after [`Upstream::clean`].
    headers: HeaderMap,
    pieces: Vec<Bytes>,
}

/// Which connection a request is to go out on.
#[derive(Default)]
pub(crate) enum Connection {
    #[default]
    Any,
    Early(Box<Result<EarlyLease, Refusal>>),
    New,
}

/// A request with its key and a connection. Until it is sent, nothing can have been billed.
pub(crate) struct Ready {
    upstream: Arc<Upstream>,
    request: Request<Body>,
    /// Finds the secrets that it carries.
    needles: Arc<Needles>,
    pub(crate) leased: Leased,
}

impl Upstream {
    pub(crate) fn new(
        config: &Provider,
        dialer: &Arc<Dialer>,
        environment: Environment<'_>,
    ) -> Result<Self, SetupError> {
        let fault = |cause| SetupError::Provider { name: config.name.clone(), cause: Box::new(cause) };
        Ok(Self {
            key: Key::load(config, dialer, environment).map_err(fault)?,
            pool: Pool::new(dialer.clone(), config.permit(), config.base_url.tls),
            remote: None,
            listing: Listing::default(),
            habits: Habits::default(),
            fixed_headers: header_map(config.headers.iter().cloned()).map_err(fault)?,
            default_headers: header_map(default_headers(config.api, environment)).map_err(fault)?,
            vendor: config.vendor(),
            config: config.clone(),
        })
    }

    pub(crate) fn through(
        remote: &Arc<Remote>,
        config: &Provider,
        dialer: &Arc<Dialer>,
        environment: Environment<'_>,
    ) -> Result<Arc<Self>, SetupError> {
        Ok(Arc::new(Self {
            pool: remote.pool.clone(),
            remote: Some(remote.clone()),
            ..Self::new(config, dialer, environment)?
        }))
    }

    pub(crate) fn key_store(&self) -> Option<&StoredSecret> {
        self.key.store()
    }

    /// The same provider with a caller's own key, and so with that key's model list.
    pub fn with_key(&self, secret: Arc<Secret>) -> Arc<Self> {
        Arc::new(Self {
            config: self.config.clone(),
            vendor: self.vendor,
            listing: Listing::default(),
            habits: Habits::default(),
            key: self.key.replaced_by(secret),
            pool: self.pool.clone(),
            remote: None,
            fixed_headers: self.fixed_headers.clone(),
            default_headers: self.default_headers.clone(),
        })
    }

    pub(crate) fn access(&self, client: IpAddr, method: Method, path: &str) -> Access {
        let base_url = &self.config.base_url;
        let access = Access::new(client, method, Some(base_url.destination.clone()), Scheme::of(base_url.tls));
        Access { provider: Some(self.config.name.clone()), ..access.at_path(path) }
    }

    /// Drops the client's own credentials, and whatever describes the connection or the body as it was received.
    pub(crate) fn clean(&self, headers: &mut HeaderMap) {
        headers::strip(headers, |name| {
            matches!(*name, HOST | CONTENT_LENGTH | CONTENT_ENCODING)
                || self.key.is_carried_by(name)
                || route::drops_header(name.as_str())
        });
    }

    /// The operator's guardrail replaces the client's, and a remote proxy judges by its own policy.
    pub(crate) fn check_guardrail(&self, headers: &HeaderMap) -> Result<(), Refusal> {
        const NAME: HeaderName = HeaderName::from_static(route::GUARDRAIL_HEADER);
        let is_allowed = || self.config.hosted_tools || self.fixed_headers.contains_key(NAME) || self.remote.is_some();
        let message = "this request names a guardrail, whose fee the budget does not cover. Set the guardrail in this \
                       provider's `headers` in the policy, or set `hosted-tools = true`.";
        if headers.contains_key(NAME) && !is_allowed() {
            Err(Refusal::new(Code::HostedToolNotAllowed, message))
        } else {
            Ok(())
        }
    }

    pub(crate) async fn lease_early(&self) -> Result<EarlyLease, Refusal> {
        self.pool.lease_early().await
    }

    pub(crate) async fn prepare(
        self: &Arc<Self>,
        outgoing: Outgoing,
        connection: Connection,
    ) -> Result<Box<Ready>, Refusal> {
        let (request, needles) = self.authorise(outgoing).await?;
        let leased = match connection {
            Connection::Any => None,
            Connection::Early(lease) => (*lease)?.take(),
            Connection::New => Some(Box::pin(self.pool.lease_new(Protocol::Http1)).await?),
        };
        let leased = match leased {
            Some(leased) => leased,
            None => self.pool.lease(Protocol::Http1).await?,
        };
        Ok(Box::new(Ready { upstream: self.clone(), request, needles, leased }))
    }

    /// Asks a free route for Tollgate's own use.
    pub(crate) async fn ask(
        &self,
        target: FreeTarget,
        headers: HeaderMap,
        body: Vec<Bytes>,
    ) -> Result<(StatusCode, Vec<u8>), Refusal> {
        let (request, needles) = self.authorise(Outgoing::free(target, headers, body)).await?;
        self.pool.ask(request, needles).await
    }

    async fn authorise(&self, outgoing: Outgoing) -> Result<(Request<Body>, Arc<Needles>), Refusal> {
        let Outgoing { method, target, mut headers, pieces } = outgoing;
        let path = path_of(&target);
        headers.insert(ACCEPT_ENCODING, HeaderValue::from_static("identity"));
        if method == Method::POST {
            // The provider must read the body as we did.
            headers.insert(CONTENT_TYPE, HeaderValue::from_static("application/json"));
        }
        for (name, value) in &self.default_headers {
            headers.entry(name).or_insert_with(|| value.clone());
        }
        if self.vendor.routes == Routes::Anthropic || path.ends_with("/messages") {
            headers.entry("anthropic-version").or_insert(HeaderValue::from_static("2023-06-01"));
        }
        for (name, value) in &self.fixed_headers {
            headers.insert(name, value.clone());
        }
        let target = match &self.remote {
            None => target,
            Some(remote) => format!("{}/{}{target}", remote.url.path, self.config.name),
        };
        let mut request = Request::new(pieces.as_slice());
        *request.uri_mut() = target.try_into().map_err(|_| Refusal::new(Code::BadRequest, "the path is not valid."))?;
        (*request.method_mut(), *request.headers_mut()) = (method, headers);
        let needles = match &self.remote {
            None => self.key.present(&mut request).await?,
            Some(remote) => self.key.present_to(remote, request.headers_mut())?,
        };
        Ok((Request::from_parts(request.into_parts().0, body::from_pieces(pieces)), needles))
    }
}

impl Outgoing {
    pub(crate) fn free(target: FreeTarget, headers: HeaderMap, pieces: Vec<Bytes>) -> Self {
        let method = if target.takes_body() { Method::POST } else { Method::GET };
        Self { method, target: target.to_string(), headers, pieces }
    }

    pub(crate) fn paid(_: &Reservation, target: String, headers: HeaderMap, pieces: Vec<Bytes>) -> Self {
        Self { method: Method::POST, target, headers, pieces }
    }
}

impl Ready {
    /// The status is returned apart, since it decides whether the call is billed even when the body cannot be used.
    pub(crate) async fn send(self: Box<Self>) -> Result<(StatusCode, Result<Response<Reply>, Refusal>), Refusal> {
        let Self { upstream, request, needles, leased } = *self;
        let patience = upstream.config.timeout;
        let response = tokio::time::timeout(patience, leased.send(request)).await.map_err(|_| {
            let (name, seconds) = (&upstream.config.name, patience.as_secs());
            Refusal::new(
                Code::UpstreamTimeout,
                format_args!(
                    "{name} sent no answer within {seconds} seconds. To wait longer, set providers.{name}.timeout."
                ),
            )
        })??;
        if upstream.remote.is_some() && remote_refusal::is_refusal(&response) {
            let (status, refusal) =
                (response.status(), Box::pin(remote_refusal::read_refusal(response, needles)).await);
            return if refusal.code.may_have_been_billed() { Err(refusal) } else { Ok((status, Err(refusal))) };
        }
        if let Some(refusal) = upstream.key.answered(response.status(), response.headers()) {
            return Ok((response.status(), Err(refusal)));
        }
        Ok((response.status(), Reply::open(response, Some(needles), patience)))
    }
}

pub(crate) fn path_of(target: &str) -> &str {
    &target[..memchr::memchr(b'?', target.as_bytes()).unwrap_or(target.len())]
}

fn default_headers(api: Api, environment: Environment<'_>) -> Vec<(String, String)> {
    if api.auth != Auth::Copilot {
        return Vec::new();
    }
    let attempt = environment("GITHUB_RUN_ATTEMPT").unwrap_or_else(|| "1".to_owned());
    let interaction = environment("GITHUB_RUN_ID").map_or_else(|| random_text(32), |run| format!("{run}-{attempt}"));
    let integration = environment("COPILOT_INTEGRATION_ID").unwrap_or_else(|| "agentic-workflows".to_owned());
    let headers = [
        ("copilot-integration-id", integration),
        ("x-initiator", "agent".to_owned()),
        ("x-interaction-id", interaction),
    ];
    headers.map(|(name, value)| (name.to_owned(), value)).into()
}

fn header_map(pairs: impl IntoIterator<Item = (String, String)>) -> Result<HeaderMap, SetupError> {
    let parse = |(name, value): (String, String)| {
        HeaderName::try_from(&name).ok().zip(value.try_into().ok()).ok_or(SetupError::Header(name))
    };
    pairs.into_iter().map(parse).collect()
}
