//! Log lines, with the fields that tools built for AWF read.

use std::borrow::Cow;
use std::net::{IpAddr, SocketAddr};
use std::time::Duration;

use http::{HeaderMap, HeaderValue, Method};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use tollgate_policy::money::Nanos;
use tollgate_policy::reservation::Exhausted;
use tollgate_policy::usage::Tokens;
use tollgate_policy::{Code, Destination, Scheme};

use crate::refusal::Refusal;

const AUDIT_SCHEMA: &str = "audit/v1.0.0-tollgate";
const USAGE_SCHEMA: &str = "token-usage/v1.0.0-tollgate";
const DENIED: &str = "TCP_DENIED";
const MAX_QUOTED: usize = 200;

pub(super) fn stamp(time: Timestamp) -> String {
    jiff::fmt::temporal::DateTimePrinter::new().precision(Some(3)).timestamp_to_string(&time)
}

const REQUEST_ID_HEADERS: [&str; 4] = ["request-id", "x-request-id", "x-amzn-requestid", "apim-request-id"];

fn is_zero(count: &u64) -> bool {
    *count == 0
}

/// The start of some text that the agent chose.
fn clip(text: &str) -> &str {
    &text[..text.floor_char_boundary(MAX_QUOTED)]
}

/// One attempt to reach the outside.
#[derive(Clone)]
pub struct Access {
    pub client: IpAddr,
    /// `CONNECT` for any tunnel, and `DNS` for a lookup.
    pub method: Method,
    /// `None` when the request named none that could be read.
    pub destination: Option<Destination>,
    pub scheme: Scheme,
    /// Empty where the request was not seen.
    pub path: String,
    pub peer: Option<SocketAddr>,
    pub status: u16,
    pub provider: Option<String>,
    /// The provider's own id of the request, by which its support finds it.
    pub provider_request_id: Option<HeaderValue>,
    /// Only audit mode let it through.
    pub unlisted: bool,
    /// Whether a request could store data, where that was judged.
    pub writes: Option<bool>,
    /// Of a request's URL, headers and body, or of all that went into a tunnel.
    pub bytes_sent: u64,
}

/// A line of `audit.jsonl`.
#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct AccessRecord<'a> {
    #[serde(rename = "_schema")]
    pub schema: Cow<'a, str>,
    pub timestamp: String,
    pub event: Cow<'a, str>,
    pub run: Cow<'a, str>,
    pub client: Option<IpAddr>,
    /// `name:port`, or the name alone for a lookup.
    pub host: String,
    pub dest: String,
    pub method: Cow<'a, str>,
    pub status: u16,
    pub decision: Cow<'a, str>,
    pub url: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub provider: Option<Cow<'a, str>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub provider_request_id: Option<Cow<'a, str>>,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub unlisted: bool,
    #[serde(skip_serializing_if = "is_zero")]
    pub bytes_sent: u64,
    /// The request was judged, and only reads.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub reads: bool,
    /// The request was judged, and could store data.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub writes: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub code: Option<Cow<'a, str>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reason: Option<Cow<'a, str>>,
    /// The model, if that is what was refused.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub model: Option<Cow<'a, str>>,
    /// The command-line flag that would have let it through.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub flag: Option<Cow<'a, str>>,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub max_ai_credits_exceeded: bool,
}

impl AccessRecord<'_> {
    /// Whether Tollgate said no. Otherwise a `code` names a failure of the other side.
    pub fn is_denied(&self) -> bool {
        self.decision == DENIED
    }

    /// Without the port, if that is a usual one.
    pub fn short_host(&self) -> &str {
        self.host.strip_suffix(":443").or(self.host.strip_suffix(":80")).unwrap_or(&self.host)
    }
}

impl Access {
    pub fn new(client: IpAddr, method: Method, destination: Option<Destination>, scheme: Scheme) -> Self {
        Self {
            client,
            method,
            destination,
            scheme,
            path: String::new(),
            peer: None,
            status: 200,
            provider: None,
            provider_request_id: None,
            unlisted: false,
            writes: None,
            bytes_sent: 0,
        }
    }

    pub fn at_path(self, path: &str) -> Self {
        Self { path: clip(path).to_owned(), ..self }
    }

    pub(crate) fn note_request_id(&mut self, headers: &HeaderMap) {
        let id = headers.iter().find(|(name, _)| REQUEST_ID_HEADERS.contains(&name.as_str()));
        self.provider_request_id = id.map(|(_, id)| id.clone());
    }

    pub(crate) fn request_id(&self) -> Option<&str> {
        self.provider_request_id.as_ref()?.to_str().ok().map(clip)
    }

    fn host(&self) -> String {
        match &self.destination {
            Some(destination) if self.method == "DNS" && self.path.is_empty() => destination.host.to_string(),
            Some(destination) => destination.to_string(),
            None => "-".to_owned(),
        }
    }

    pub(super) fn record<'a>(&'a self, run: &'a str, refusal: Option<&'a Refusal>) -> AccessRecord<'a> {
        let host = self.host();
        let url = match &self.destination {
            Some(destination) if !self.path.is_empty() => {
                format!("{}://{}{}", self.scheme, destination.authority(self.scheme.default_port()), self.path)
            }
            _ => host.clone(),
        };
        let decision = match refusal {
            Some(refusal) if !refusal.is_failure() => DENIED,
            _ if self.method == Method::CONNECT => "TCP_TUNNEL",
            _ => "TCP_MISS",
        };
        AccessRecord {
            schema: AUDIT_SCHEMA.into(),
            provider_request_id: self.request_id().map(Cow::from),
            timestamp: stamp(Timestamp::now()),
            event: "http_access".into(),
            run: run.into(),
            client: Some(self.client),
            host,
            dest: self.peer.map_or_else(|| "-:-".to_owned(), |peer| peer.to_string()),
            method: clip(self.method.as_str()).into(),
            status: refusal.map_or(self.status, |refusal| refusal.status().as_u16()),
            decision: decision.into(),
            url,
            provider: self.provider.as_deref().map(Cow::from),
            unlisted: self.unlisted,
            bytes_sent: self.bytes_sent,
            reads: self.writes == Some(false),
            writes: self.writes == Some(true),
            code: refusal.map(|refusal| refusal.name().into()),
            reason: refusal.map(|refusal| refusal.to_string().into()),
            model: refusal.and_then(|refusal| refusal.model.as_deref()).map(|model| clip(model).into()),
            flag: refusal.and_then(|refusal| refusal.advice.as_ref()?.flag()).map(Cow::from),
            max_ai_credits_exceeded: refusal
                .is_some_and(|refusal| refusal.code == Code::OutOfBudget(Exhausted::Credits)),
        }
    }
}

/// One billed call.
pub struct Charge<'a> {
    pub number: u64,
    pub provider: &'a str,
    pub provider_request_id: Option<&'a str>,
    pub requested_model: &'a str,
    /// As the provider named it in its reply.
    pub model: &'a str,
    pub path: &'a str,
    /// 0 when no answer came.
    pub status: u16,
    pub streaming: bool,
    pub tokens: Tokens,
    pub duration: Duration,
    /// Of the body. Only taken for metrics.
    pub first_byte: Option<Duration>,
    pub response_bytes: u64,
    pub cost: Nanos,
    pub run_total: Nanos,
    pub price_source: &'a str,
    pub estimated: bool,
    pub turn: bool,
}

/// A line of `token-usage.jsonl`.
#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct UsageRecord<'a> {
    #[serde(rename = "_schema")]
    pub schema: Cow<'a, str>,
    pub timestamp: String,
    pub event: Cow<'a, str>,
    pub run: Cow<'a, str>,
    pub request_id: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub provider_request_id: Option<Cow<'a, str>>,
    pub provider: Cow<'a, str>,
    pub model: Cow<'a, str>,
    pub path: Cow<'a, str>,
    pub status: u16,
    pub streaming: bool,
    pub input_tokens: u64,
    pub input_tokens_include_cache: bool,
    pub output_tokens: u64,
    pub cache_read_tokens: u64,
    pub cache_write_tokens: u64,
    pub cache_write_long_tokens: u64,
    pub reasoning_tokens: u64,
    pub web_searches: u64,
    pub duration_ms: u64,
    pub response_bytes: u64,
    pub ai_credits_this_response: f64,
    pub ai_credits_total: f64,
    pub ai_credits_pricing_source: Cow<'a, str>,
    /// Usage never came, so the figures are the most that the call can have cost.
    pub estimated: bool,
    /// Embeddings take no turn.
    pub turn: bool,
}

impl UsageRecord<'_> {
    pub fn cost(&self) -> Nanos {
        Nanos::from_credits(self.ai_credits_this_response).unwrap_or_default()
    }
}

impl<'a> Charge<'a> {
    pub(super) fn record(&self, run: &'a str) -> UsageRecord<'a> {
        UsageRecord {
            schema: USAGE_SCHEMA.into(),
            timestamp: stamp(Timestamp::now()),
            event: "token_usage".into(),
            run: run.into(),
            request_id: [run, "-", itoa::Buffer::new().format(self.number)].concat(),
            provider_request_id: self.provider_request_id.map(Cow::from),
            provider: self.provider.into(),
            model: clip(self.model).into(),
            path: self.path.into(),
            status: self.status,
            streaming: self.streaming,
            input_tokens: self.tokens.input,
            input_tokens_include_cache: false,
            output_tokens: self.tokens.output,
            cache_read_tokens: self.tokens.cache_read,
            cache_write_tokens: self.tokens.cache_write,
            cache_write_long_tokens: self.tokens.cache_write_long,
            reasoning_tokens: self.tokens.reasoning,
            web_searches: self.tokens.web_searches,
            duration_ms: self.duration.as_millis() as u64,
            response_bytes: self.response_bytes,
            ai_credits_this_response: self.cost.credits(),
            ai_credits_total: self.run_total.credits(),
            ai_credits_pricing_source: self.price_source.into(),
            estimated: self.estimated,
            turn: self.turn,
        }
    }
}
