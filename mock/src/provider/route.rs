//! Which provider a request is for, and what it asks.

use http::Method;

use crate::origin::Received;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Vendor {
    Anthropic,
    OpenAi,
    Copilot,
    Gemini,
    Vertex,
    Bedrock,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Dialect {
    Messages,
    Chat,
    Responses,
    Gemini,
    Converse,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Call {
    Inference,
    Embeddings,
    CountTokens,
    ListModels,
    GetModel,
    /// A route that the provider does not have, or that the stand-in does not play.
    Unknown,
}

impl Call {
    pub fn is_billed(self) -> bool {
        matches!(self, Self::Inference | Self::Embeddings)
    }
}

pub(super) struct Route {
    pub(super) vendor: Vendor,
    pub(super) dialect: Dialect,
    pub(super) call: Call,
    /// When the path names it.
    pub(super) model: Option<String>,
}

/// Where Codex goes with a subscription.
pub(super) const CHATGPT: &str = "chatgpt.com";

const POSTS: [(&str, Dialect, Call); 7] = [
    ("/messages", Dialect::Messages, Call::Inference),
    ("/messages/count_tokens", Dialect::Messages, Call::CountTokens),
    ("/chat/completions", Dialect::Chat, Call::Inference),
    ("/embeddings", Dialect::Chat, Call::Embeddings),
    ("/responses", Dialect::Responses, Call::Inference),
    ("/responses/compact", Dialect::Responses, Call::Inference),
    ("/responses/input_tokens", Dialect::Responses, Call::CountTokens),
];

/// On a provider's real host only its own paths exist. On any other, every API is there, under any base path.
pub(super) fn classify(request: &Received) -> Route {
    let by_host = vendor_at(&request.host);
    let found = find(request);
    let guess = || match found.as_ref().map(|(_, route)| route) {
        Some(route) if request.method == Method::POST => route.vendor,
        _ if request.header("anthropic-version").or(request.header("x-api-key")).is_some() => Vendor::Anthropic,
        _ if request.header("x-goog-api-key").is_some() || request.path().contains("/v1beta/") => Vendor::Gemini,
        _ => Vendor::OpenAi,
    };
    let vendor = by_host.unwrap_or_else(guess);
    let native = match vendor {
        Vendor::Anthropic => Dialect::Messages,
        Vendor::OpenAi | Vendor::Copilot | Vendor::Bedrock => Dialect::Chat,
        Vendor::Gemini | Vendor::Vertex => Dialect::Gemini,
    };
    let found = found.map(|(base, route)| {
        let dialect = if request.method == Method::GET { native } else { route.dialect };
        (base, Route { vendor, dialect, ..route })
    });
    match found {
        Some((base, route)) if request.host == CHATGPT => {
            let exists = base == "/backend-api/codex" && route.dialect == Dialect::Responses;
            Route { call: if exists { route.call } else { Call::Unknown }, ..route }
        }
        Some((base, route)) if by_host.is_none() || exists(base, &route) => route,
        _ => Route { vendor, dialect: native, call: Call::Unknown, model: None },
    }
}

fn vendor_at(host: &str) -> Option<Vendor> {
    match host {
        "api.anthropic.com" => Some(Vendor::Anthropic),
        "api.openai.com" | CHATGPT => Some(Vendor::OpenAi),
        "generativelanguage.googleapis.com" => Some(Vendor::Gemini),
        _ if host.starts_with("bedrock-runtime.") => Some(Vendor::Bedrock),
        _ if host.ends_with("aiplatform.googleapis.com") => Some(Vendor::Vertex),
        _ if host.ends_with(".githubcopilot.com") || host.starts_with("copilot-api.") => Some(Vendor::Copilot),
        _ => None,
    }
}

/// The base path, and the route that the rest of the path names.
fn find(request: &Received) -> Option<(&str, Route)> {
    let path = request.path();
    let route =
        |vendor, dialect, call, model: Option<&str>| Route { vendor, dialect, call, model: model.map(Into::into) };
    if request.method == Method::GET {
        let (base, call, model) = match path.strip_suffix("/models") {
            Some(base) => (base, Call::ListModels, None),
            None => path.rsplit_once("/models/").map(|(base, model)| (base, Call::GetModel, Some(model)))?,
        };
        return Some((base, route(Vendor::OpenAi, Dialect::Chat, call, model)));
    }
    if request.method != Method::POST {
        return None;
    }
    if let Some((base, rest)) = path.split_once("/model/") {
        let (model, action) = rest.split_once('/')?;
        let (dialect, call) = match action {
            "invoke" | "invoke-with-response-stream" => (Dialect::Messages, Call::Inference),
            "converse" | "converse-stream" => (Dialect::Converse, Call::Inference),
            "count-tokens" => (Dialect::Converse, Call::CountTokens),
            _ => return None,
        };
        let model = model.replace("%3A", ":").replace("%2F", "/");
        return Some((base, route(Vendor::Bedrock, dialect, call, Some(&model))));
    }
    if let Some((base, rest)) = path.rsplit_once("/models/") {
        let (model, action) = rest.rsplit_once(':')?;
        let call = match action {
            "generateContent" | "streamGenerateContent" => Call::Inference,
            "embedContent" | "batchEmbedContents" | "predict" => Call::Embeddings,
            "countTokens" => Call::CountTokens,
            _ => return None,
        };
        let vendor = if base.contains("/publishers/") { Vendor::Vertex } else { Vendor::Gemini };
        return Some((base, route(vendor, Dialect::Gemini, call, Some(model))));
    }
    POSTS.into_iter().find_map(|(suffix, dialect, call)| {
        let vendor = if dialect == Dialect::Messages { Vendor::Anthropic } else { Vendor::OpenAi };
        Some((path.strip_suffix(suffix)?, route(vendor, dialect, call, None)))
    })
}

fn exists(base: &str, route: &Route) -> bool {
    use Dialect::{Chat, Gemini, Messages, Responses};
    match (route.vendor, route.dialect) {
        (Vendor::Copilot, _) if route.call == Call::CountTokens => false,
        (Vendor::Anthropic | Vendor::Copilot, Messages) | (Vendor::OpenAi, Chat | Responses) => base == "/v1",
        (Vendor::Bedrock, Chat | Responses) => base == "/openai/v1",
        (Vendor::Bedrock, _) => base.is_empty() && route.model.is_some(),
        (Vendor::Copilot, Chat | Responses) => base.is_empty(),
        (Vendor::Gemini, Gemini) => matches!(base, "/v1" | "/v1beta" | "/v1alpha" | "/v1beta/openai"),
        (Vendor::Gemini, Chat) => base == "/v1beta/openai",
        (Vendor::Vertex, Gemini) => matches!(
            base.split('/').collect::<Vec<_>>()[..],
            ["", "v1" | "v1beta1", "publishers", "google"]
                | ["", "v1" | "v1beta1", "projects", _, "locations", _, "publishers", "google"]
        ),
        _ => false,
    }
}
