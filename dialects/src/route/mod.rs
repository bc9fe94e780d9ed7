//! The routes that get a key. The upstream path is built from what was recognised, never copied from the client.

mod answered;
mod bedrock;
mod google;
mod headers;
mod query;
mod versioned;

use std::borrow::Cow;

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};
use tollgate_policy::Code;
use tollgate_policy::api::{Api, Routes};

pub use self::headers::{GUARDRAIL_HEADER, drops_header};
use crate::Dialect;

/// The longest path and query, in bytes.
pub const MAX_TARGET: usize = 4096;

const COMPACT: &str = "/responses/compact";
const ESCAPED_IN_NAMES: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'@');

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    /// Embeddings too.
    Inference(Dialect),
    /// Free, but with a body that is checked like any other. Moderation is of this kind too.
    CountTokens(Dialect),
    /// The list, or one entry of it.
    ListModels,
    /// Tollgate answers it with this status and JSON, and nothing goes upstream.
    Answered(u16, &'static str),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Route {
    pub kind: Kind,
    /// The model or Azure deployment that the URL calls.
    pub model: Option<String>,
    pub(crate) server: Server,
    /// The path asks for a stream, whatever the body says.
    pub(crate) streams: bool,
    /// The request has a field that limits the output.
    pub(crate) takes_cap: bool,
    /// A Vertex location or a Bedrock profile other than `global`.
    pub(crate) regional: bool,
    /// The upstream path is `prefix`, `model`, `suffix`.
    prefix: String,
    suffix: &'static str,
    /// Empty, or with its `?`.
    query: String,
}

/// The path and query of a call that costs nothing. Only the route table makes one.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct FreeTarget {
    target: String,
    takes_body: bool,
}

impl FreeTarget {
    /// A token counter does, and a model list does not.
    pub fn takes_body(&self) -> bool {
        self.takes_body
    }
}

impl std::ops::Deref for FreeTarget {
    type Target = str;

    fn deref(&self) -> &str {
        &self.target
    }
}

/// What the paths tell about the server, where that changes which fields it knows.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Server {
    /// The API's own paths, which a compatible server may have too.
    Usual,
    /// A base path of the operator's.
    Gateway,
    Azure,
    /// Azure's routes with an `api-version`, which refuse fields newer than that.
    AzureDated,
    /// The same from before `max_completion_tokens`.
    AzureEarly,
    Copilot,
    /// The backend of ChatGPT subscriptions.
    ChatGpt,
    /// Its own routes, which stream in binary frames.
    Bedrock,
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum RouteRefusal {
    #[error(
        "this route gets no key: only inference, embeddings, moderation, token counting and model lists are served"
    )]
    NotServed,
    #[error("this model's own format for `invoke` cannot be metered; call it with `converse`")]
    MakersFormat,
    #[error("the path names another project or location than the provider's base-url; use that one")]
    OtherProject,
    #[error("the query parameter `{0}` could change the request or hide its usage; leave it out")]
    Parameter(String),
    #[error("the path and query must be plain ASCII, and at most {MAX_TARGET} bytes")]
    Malformed,
}

impl RouteRefusal {
    pub fn code(&self) -> Code {
        match self {
            Self::NotServed | Self::MakersFormat | Self::OtherProject => Code::RouteNotAllowed,
            Self::Parameter(_) => Code::QueryNotAllowed,
            Self::Malformed => Code::BadTarget,
        }
    }
}

/// Recognises a call. `base_path` is the path of the provider's base URL, which `target` may or may not start with.
pub fn classify(api: Api, base_path: &str, method: &str, target: &str) -> Result<Route, RouteRefusal> {
    if target.len() > MAX_TARGET || !target.bytes().all(|byte| byte.is_ascii_graphic() && byte != b'#') {
        return Err(RouteRefusal::Malformed);
    }
    let (path, query) = target.split_once('?').unwrap_or((target, ""));
    let recognise = |path: &str| {
        let segments = path.strip_prefix('/').ok_or(RouteRefusal::NotServed)?.split('/');
        let decoded: Vec<Cow<str>> = segments.map(|segment| percent_decode_str(segment).decode_utf8_lossy()).collect();
        let segments: Vec<&str> = decoded.iter().map(AsRef::as_ref).collect();
        if let Some((status, body)) = answered::recognise(api, method, &segments) {
            return Ok(Route::new(Kind::Answered(status, body), Server::Usual, String::new(), ""));
        }
        match api.routes {
            Routes::Gemini | Routes::Vertex => google::recognise(api, base_path, method, &segments),
            Routes::Bedrock => bedrock::recognise(base_path, method, &segments),
            _ => versioned::recognise(api, base_path, method, &segments, api_version(query)),
        }
    };
    let mut route = match path.strip_prefix(base_path).filter(|_| !base_path.is_empty()) {
        Some(rest) => recognise(rest).or_else(|_| recognise(path)),
        None => recognise(path),
    }?;
    route.query = query::clean(api, route.kind, query)?;
    Ok(route)
}

impl Route {
    fn new(kind: Kind, server: Server, prefix: String, suffix: &'static str) -> Self {
        let takes_cap = is_generation(kind) && server != Server::ChatGpt && suffix != COMPACT;
        let query = String::new();
        Self { kind, model: None, server, streams: false, takes_cap, regional: false, prefix, suffix, query }
    }

    /// The path and query to send. `model` replaces the one in the URL, if there is one.
    pub fn upstream_target(&self, model: Option<&str>) -> String {
        self.target(model, self.suffix, &self.query)
    }

    /// As [`Self::upstream_target`], or `None` for a route that is billed.
    pub fn free_target(&self, model: Option<&str>) -> Option<FreeTarget> {
        let takes_body = matches!(self.kind, Kind::CountTokens(_));
        (takes_body || self.kind == Kind::ListModels)
            .then(|| FreeTarget { target: self.upstream_target(model), takes_body })
    }

    /// Where the provider counts this request's input for free.
    pub fn counter_target(&self, model: &str) -> Option<FreeTarget> {
        let counter = self.counter()?;
        let target = match self.kind {
            _ if self.server == Server::Bedrock => self.target(Some(bedrock::counted_as(model)), counter, ""),
            Kind::Inference(Dialect::Messages) => self.target(Some("count-tokens"), counter, &self.query),
            Kind::Inference(Dialect::Gemini) => self.target(Some(model), counter, ""),
            _ => self.target(Some(model), counter, &self.query),
        };
        Some(FreeTarget { target, takes_body: true })
    }

    /// Embeddings cost credits, but are no turn of an agent.
    pub fn takes_turn(&self) -> bool {
        is_generation(self.kind)
    }

    /// The model of a request that names none.
    pub fn default_model(&self) -> Option<&'static str> {
        (self.suffix == "/moderations").then_some("omni-moderation-latest")
    }

    /// Bedrock's route for a request in the model's own format.
    pub(crate) fn is_invoke(&self) -> bool {
        self.suffix.starts_with("/invoke")
    }

    pub(crate) fn takes_notice(&self) -> bool {
        self.takes_turn()
            && self.suffix != COMPACT
            && !matches!(self.kind, Kind::Inference(Dialect::Completions | Dialect::Converse))
    }

    pub(crate) fn counter(&self) -> Option<&'static str> {
        match (self.kind, self.suffix) {
            (Kind::Inference(Dialect::Messages | Dialect::Converse), _) if self.server == Server::Bedrock => {
                Some(bedrock::COUNTER)
            }
            (Kind::Inference(Dialect::Gemini), _) => Some(":countTokens"),
            (Kind::Inference(Dialect::Messages), _) if self.model.is_some() => Some(":rawPredict"),
            _ if !matches!(self.server, Server::Usual | Server::Gateway) => None,
            (_, "/messages") => Some("/messages/count_tokens"),
            (_, "/responses") => Some("/responses/input_tokens"),
            _ => None,
        }
    }

    fn target(&self, model: Option<&str>, suffix: &str, query: &str) -> String {
        let name: Cow<str> = match self.model.as_deref().map(|own| model.unwrap_or(own)) {
            None => "".into(),
            // A dot segment stays one however it is escaped.
            Some("" | "." | "..") => "-".into(),
            Some(name) => utf8_percent_encode(name, ESCAPED_IN_NAMES).into(),
        };
        [&self.prefix, name.as_ref(), suffix, query].concat()
    }
}

fn api_version(query: &str) -> Option<&str> {
    query.split('&').find_map(|pair| pair.strip_prefix("api-version="))
}

fn is_generation(kind: Kind) -> bool {
    matches!(kind, Kind::Inference(dialect) if !matches!(dialect, Dialect::Embeddings | Dialect::GeminiEmbeddings))
}

/// A name that means the same to every server when it is one segment of a path.
fn name<'a>(segment: &'a str, also: &[u8]) -> Result<&'a str, RouteRefusal> {
    let plain = |byte: u8| byte.is_ascii_alphanumeric() || b"-._@".contains(&byte) || also.contains(&byte);
    let valid = segment.starts_with(|first: char| first.is_ascii_alphanumeric()) && segment.bytes().all(plain);
    if valid { Ok(segment) } else { Err(RouteRefusal::NotServed) }
}
