//! What a request can cost and reach, and the edits that hold it to its reservation.

mod count;
mod findings;
mod fingerprint;
mod model_name;
mod notice;
mod refusal;
mod rewrite;
mod scan;

use bytes::Bytes;
use tollgate_policy::api::Api;
use tollgate_policy::usage::{Exposure, Tier};

pub use self::count::counted_tokens;
use self::findings::Findings;
pub use self::findings::MAX_URLS;
pub use self::fingerprint::Fingerprint;
pub use self::model_name::is_hosted_model;
pub use self::notice::SentNotice;
pub use self::refusal::RequestRefusal;
pub use self::rewrite::Edits;
use crate::Dialect;
use crate::json::splice::Splice;
pub use crate::json::{Fault, MAX_DEPTH};
use crate::route::{Kind, Route, Server};

/// Covers the prompt that providers add (under 1,024 tokens in all recordings) and a notice of up to 512 bytes.
const PADDING_TOKENS: u64 = 2048;
/// The least `thinking.budget_tokens`, which must also be below the cap.
const MIN_THINKING_BUDGET: u64 = 1024;
const MAX_KEPT_ITEMS: usize = 100_000;

/// The most input tokens that one model call can be billed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum InputBound {
    Tokens(u64),
    /// Only the model's context window is a bound. `at_least` is the bound of what the body itself holds.
    ContextWindow {
        at_least: u64,
    },
}

/// A body that was checked. It has no `Debug`, so that no prompt ends up in a log.
pub struct Request {
    api: Api,
    dialect: Dialect,
    route: Route,
    body: Bytes,
    hosted_allowed: bool,
    found: Findings,
    /// Notices that were added to earlier requests of this conversation.
    restored: Vec<Splice>,
    restored_tokens: u64,
}

impl Request {
    /// The body of a model list is ignored, and `rewrite` gives an empty one.
    pub fn parse(api: Api, route: &Route, body: Bytes, hosted_tools_allowed: bool) -> Result<Self, RequestRefusal> {
        let (dialect, body, found) = match route.kind {
            Kind::Inference(dialect) | Kind::CountTokens(dialect) => {
                let found = scan::scan(dialect, &body, false)?;
                (dialect, body, found)
            }
            Kind::ListModels | Kind::Answered(..) => (Dialect::Embeddings, Bytes::new(), Findings::default()),
        };
        let mut request = Self {
            api,
            dialect,
            route: route.clone(),
            body,
            hosted_allowed: hosted_tools_allowed,
            found,
            restored: Vec::new(),
            restored_tokens: 0,
        };
        request.check()?;
        Ok(request)
    }

    fn check(&mut self) -> Result<(), RequestRefusal> {
        if let Some(refusal) = self.found.refusal.take() {
            return Err(refusal);
        }
        if let Kind::Inference(dialect) = self.route.kind {
            let model = self.model().ok_or(RequestRefusal::NoModel)?;
            if self.route.takes_turn() && is_hosted_model(model) {
                self.found.require_hosted("a model that searches or routes");
            }
            if self.found.wrapped {
                return Err(Fault::BadValue(if dialect == Dialect::Converse {
                    "input"
                } else {
                    "generate_content_request"
                })
                .into());
            }
            // The context window holds for each input of a batch, so it bounds nothing here.
            if matches!(dialect, Dialect::Embeddings | Dialect::GeminiEmbeddings) && self.found.unbounded {
                return Err(RequestRefusal::Unmeterable("documents, sound or URLs to embed"));
            }
        }
        match self.found.needs_hosted.take() {
            Some(feature) if !self.hosted_allowed => Err(RequestRefusal::NeedsHostedTools(feature)),
            _ => Ok(()),
        }
    }

    /// Reads the body again, for the rare paths that need every item of the conversation.
    fn scan_with_items(&self) -> Option<Findings> {
        (self.found.item_count <= MAX_KEPT_ITEMS).then(|| scan::scan(self.dialect, &self.body, true).ok())?
    }

    /// The model in the URL, or else in the body. Every inference request has one.
    pub fn model(&self) -> Option<&str> {
        self.route.model.as_deref().or(self.found.models.first().map(|model| model.value.as_str()))
    }

    pub fn dialect(&self) -> Dialect {
        self.dialect
    }

    /// As the client sent it.
    pub fn body(&self) -> Bytes {
        self.body.clone()
    }

    pub fn streams(&self) -> bool {
        self.route.streams || self.found.streams
    }

    /// The most output tokens for each choice, once the request is rewritten. Zero where there is no output.
    pub fn output_cap(&self) -> Option<u64> {
        if !self.route.takes_turn() {
            return Some(0);
        }
        let cap = self.client_cap().filter(|_| self.can_cap_output())?;
        // With interleaved thinking, the budget may be the larger.
        Some(cap.max(self.found.thinking_budget.as_ref().map_or(0, |budget| budget.value)))
    }

    /// The largest of the caps in the body, since servers differ on which of them wins.
    fn client_cap(&self) -> Option<u64> {
        self.found.caps.iter().map(|cap| cap.value).max()
    }

    pub fn can_cap_output(&self) -> bool {
        self.route.takes_cap
    }

    /// The lowest cap that keeps the request valid.
    pub fn min_output_cap(&self) -> u64 {
        let least = match self.dialect {
            _ if self.found.thinking_budget.is_some() => MIN_THINKING_BUDGET + 1,
            Dialect::Responses => 16,
            _ => 1,
        };
        self.output_cap().map_or(least, |cap| cap.min(least))
    }

    pub fn choices(&self) -> u64 {
        self.found.choices.unwrap_or(1) * self.found.prompts.max(1)
    }

    /// Whether `model` may spend output on reasoning that a stream does not show.
    pub fn may_reason(&self, model: &str) -> bool {
        self.found.thinks || model_name::reasons_unasked(model, self.dialect)
    }

    /// The most tokens of the body's own text, where that is all of the input but the provider's usual prompt.
    pub fn plain_input(&self) -> Option<u64> {
        let is_bounded = matches!(self.input_bound(), InputBound::Tokens(_));
        is_bounded.then_some(self.found.weight + self.restored_tokens).filter(|_| !self.found.has_tools)
    }

    pub fn exposure(&self) -> Exposure {
        let found = &self.found;
        // An Anthropic workspace can have a default region, which is not ours to override.
        let may_be_regional = found.global_geo.map_or(self.api.quirks.reports_region, |global| !global);
        Exposure {
            cache_write: found.cache_write,
            tier: match found.tier {
                _ if found.fast && found.tier != Some(Tier::Ultrafast) => Some(Tier::Fast),
                None if self.account_sets_tier() => None,
                tier => Some(tier.unwrap_or_default()),
            },
            regional: self.route.regional || may_be_regional,
            media_input: found.media_input || found.unbounded,
            media_output: found.media_output || self.model().is_some_and(model_name::makes_media),
        }
    }

    /// OpenAI's projects and Azure's deployments have a default tier.
    fn account_sets_tier(&self) -> bool {
        self.api.quirks.has_default_tier
            && matches!(self.dialect, Dialect::Chat | Dialect::Responses)
            && match self.route.server {
                Server::Usual | Server::Azure => true,
                Server::Gateway => self.model().is_some_and(model_name::is_openai),
                _ => false,
            }
    }

    pub fn input_bound(&self) -> InputBound {
        let padding = if self.route.takes_turn() { PADDING_TOKENS } else { 0 };
        let at_least = self.found.weight + self.restored_tokens + padding;
        if self.found.unbounded || !self.found.references.is_empty() || self.uses_hosted_tools() {
            InputBound::ContextWindow { at_least }
        } else {
            InputBound::Tokens(at_least)
        }
    }

    /// The ids of earlier responses and stored items, when they are the only reason for `ContextWindow`.
    pub fn references(&self) -> &[String] {
        if self.found.unbounded || self.uses_hosted_tools() { &[] } else { &self.found.references }
    }

    /// The media that the provider would fetch, as the agent wrote it. Refuse any that is not an allowed HTTP URL.
    pub fn fetched_urls(&self) -> &[String] {
        &self.found.urls
    }

    /// The hosted tools that `rewrite` takes out.
    pub fn removed_tools(&self) -> &[String] {
        if self.hosted_allowed { &[] } else { &self.found.hosted }
    }

    pub fn uses_hosted_tools(&self) -> bool {
        self.hosted_allowed && !self.found.hosted.is_empty()
    }

    /// The models of an advisor and of fallbacks.
    pub fn other_models(&self) -> &[String] {
        if self.hosted_allowed { &self.found.other_models } else { &[] }
    }

    /// Whether `rewrite` switches usage on in a stream whose client did not ask for it.
    pub fn forces_usage(&self) -> bool {
        matches!(self.dialect, Dialect::Chat | Dialect::Completions)
            && self.streams()
            && self.route.server != Server::Bedrock
            && !self.api.quirks.streams_usage_unasked
            && !self.found.include_usage.as_ref().is_some_and(|on| on.value)
    }
}
