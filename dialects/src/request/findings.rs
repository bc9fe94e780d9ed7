//! What one pass over a body notes down.

use tollgate_policy::usage::{CacheWrite, Tier};

use super::RequestRefusal;
use crate::Dialect;
use crate::json::Span;
use crate::json::splice::Splice;

/// The most URLs that one request may ask its provider to fetch.
pub const MAX_URLS: usize = 1024;
/// How many names of tools, models and references are kept.
const MAX_NAMES: usize = 64;
const MAX_REMOVALS: usize = 4096;

/// A value, with the places where it can be edited.
#[derive(Clone, Debug)]
pub(super) struct Spanned<T> {
    pub(super) name: &'static str,
    pub(super) value: T,
    pub(super) span: Span,
    /// The key and the value.
    pub(super) member: Span,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) enum Role {
    #[default]
    Other,
    User,
    System,
    Model,
    /// An item that must stay the last.
    Final,
}

/// One entry of the conversation.
#[derive(Clone, Debug, Default)]
pub(super) struct Item {
    pub(super) span: Span,
    pub(super) role: Role,
    pub(super) content: Option<Span>,
    /// The most tokens that it can be billed as.
    pub(super) weight: u64,
    /// It holds only text, images, calls and results, and so cannot change how the rest is billed.
    pub(super) plain: bool,
}

/// The running figures from which the input is bounded.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Tally {
    /// Tokens that have no bytes in the body.
    pub(super) hidden_tokens: u64,
    /// Bytes that are billed as a picture, not as text.
    pub(super) image_bytes: u64,
    /// Earlier reasoning, which a provider bills or leaves out depending on what follows.
    pub(super) reasoning_bytes: u64,
    /// Blocks that are not [`Item::plain`].
    pub(super) unusual_blocks: u64,
}

#[derive(Debug, Default)]
pub(super) struct Findings {
    pub(super) root: Span,
    /// Gemini's counter takes a whole request as one of its fields.
    pub(super) wrapped: bool,
    /// Members that `rewrite` may add, and that the body sets to null.
    pub(super) nulls: Vec<(&'static str, Span)>,
    pub(super) models: Vec<Spanned<String>>,
    pub(super) caps: Vec<Spanned<u64>>,
    /// One of `nulls` is a cap of -1.
    pub(super) has_endless_cap: bool,
    pub(super) thinking_budget: Option<Spanned<u64>>,
    pub(super) choices: Option<u64>,
    /// A legacy completion can have several, and each gets its own choices.
    pub(super) prompts: u64,
    /// The request turns extended thinking on.
    pub(super) thinks: bool,
    pub(super) has_tools: bool,
    pub(super) streams: bool,
    pub(super) stream_options: Option<Span>,
    pub(super) include_usage: Option<Spanned<bool>>,
    /// Converse's `inferenceConfig` too.
    pub(super) generation_config: Option<Span>,
    pub(super) prediction: Option<Span>,

    pub(super) cache_write: CacheWrite,
    pub(super) tier: Option<Tier>,
    /// A `service_tier` of `auto`.
    pub(super) automatic_tier: Option<Span>,
    pub(super) fast: bool,
    pub(super) global_geo: Option<bool>,
    pub(super) media_input: bool,
    pub(super) media_output: bool,

    pub(super) conversation: Option<Span>,
    pub(super) last_item: Option<Item>,
    /// Every item, but only when asked for.
    pub(super) items: Option<Vec<Item>>,
    pub(super) item_count: usize,
    pub(super) system_items: usize,
    pub(super) instructions: bool,
    /// Cache breakpoints.
    pub(super) markers: Vec<Span>,

    pub(super) tally: Tally,
    /// The most tokens that the body's own text can be billed as.
    pub(super) weight: u64,
    /// The body's size does not bound the input, for another reason than `references`.
    pub(super) unbounded: bool,
    /// The provider's counter would not see all that the call does.
    pub(super) uncountable: bool,
    /// The provider may drop a part of the conversation.
    pub(super) truncates: bool,
    pub(super) references: Vec<String>,
    pub(super) urls: Vec<String>,

    pub(super) hosted: Vec<String>,
    /// The edits that take `hosted` out.
    pub(super) without_hosted: Vec<Splice>,
    /// The first thing that cannot do without hosted work.
    pub(super) needs_hosted: Option<String>,
    pub(super) other_models: Vec<String>,
    pub(super) refusal: Option<RequestRefusal>,
}

impl Findings {
    pub(super) fn refuse(&mut self, refusal: RequestRefusal) {
        self.refusal.get_or_insert(refusal);
    }

    pub(super) fn remove_hosted(&mut self, name: &str, span: Span) {
        self.note_hosted(name);
        self.strip(Splice::Remove(span));
    }

    pub(super) fn strip(&mut self, splice: Splice) {
        if self.without_hosted.len() < MAX_REMOVALS {
            self.without_hosted.push(splice);
        } else {
            self.refuse(RequestRefusal::TooMany("hosted tools"));
        }
    }

    pub(super) fn require_hosted(&mut self, name: &str) {
        self.note_hosted(name);
        self.needs_hosted.get_or_insert_with(|| label(name));
    }

    fn note_hosted(&mut self, name: &str) {
        let name = label(name);
        if self.hosted.len() < MAX_NAMES && !self.hosted.contains(&name) {
            self.hosted.push(name);
        }
    }

    /// No served route makes a conversation or a cache, so this one was stored unchecked and may hold a hosted tool.
    pub(super) fn stored_elsewhere(&mut self, name: &str) {
        self.require_hosted(name);
        self.out_of_sight();
    }

    pub(super) fn add_reference(&mut self, id: &str) {
        if self.references.len() < MAX_NAMES {
            self.references.push(id.to_owned());
        } else {
            self.unbounded = true;
        }
    }

    pub(super) fn add_other_model(&mut self, model: String) {
        if self.other_models.len() < MAX_NAMES {
            self.other_models.push(model);
        } else {
            self.refuse(RequestRefusal::TooMany("models"));
        }
    }

    /// What is behind a URL can change between the count and the call.
    pub(super) fn add_url(&mut self, url: &str) {
        self.out_of_sight();
        if self.urls.len() < MAX_URLS {
            self.urls.push(url.to_owned());
        } else {
            self.refuse(RequestRefusal::TooMany("URLs to fetch"));
        }
    }

    /// Input that neither we nor the provider's counter can size.
    pub(super) fn out_of_sight(&mut self) {
        self.unbounded = true;
        self.uncountable = true;
    }

    pub(super) fn add_image(&mut self, dialect: Dialect, bytes: u64) {
        // Claude and Gemini scale a picture down to under 5,000 tokens; gpt-4o-mini counts up to 48,169.
        self.tally.hidden_tokens +=
            if matches!(dialect, Dialect::Messages | Dialect::Gemini | Dialect::Converse) { 8_000 } else { 50_000 };
        self.tally.image_bytes += bytes;
    }
}

/// The agent's own text, made fit for a message or a log.
fn label(name: &str) -> String {
    let fit = |letter: char| if letter.is_ascii_alphanumeric() || " _-.:/".contains(letter) { letter } else { '?' };
    name.chars().take(64).map(fit).collect()
}
