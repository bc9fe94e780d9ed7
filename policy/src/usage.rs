//! What a call used, and what it could use, in terms common to all providers.

use std::ops::AddAssign;

use crate::money::Nanos;

/// `input`, `cache_read`, `cache_write` and `output` never overlap.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Tokens {
    /// Uncached input.
    pub input: u64,
    pub cache_read: u64,
    pub cache_write: u64,
    /// The part of `cache_write` with the long lifetime: an hour at Anthropic, twelve at OpenAI.
    pub cache_write_long: u64,
    /// All billed output.
    pub output: u64,
    /// The part of `output` that was reasoning.
    pub reasoning: u64,
    pub web_searches: u64,
}

impl Tokens {
    /// Cached or not.
    pub fn all_input(&self) -> u64 {
        self.input.saturating_add(self.cache_read).saturating_add(self.cache_write)
    }
}

/// Saturates.
impl AddAssign for Tokens {
    fn add_assign(&mut self, other: Self) {
        self.input = self.input.saturating_add(other.input);
        self.cache_read = self.cache_read.saturating_add(other.cache_read);
        self.cache_write = self.cache_write.saturating_add(other.cache_write);
        self.cache_write_long = self.cache_write_long.saturating_add(other.cache_write_long);
        self.output = self.output.saturating_add(other.output);
        self.reasoning = self.reasoning.saturating_add(other.reasoning);
        self.web_searches = self.web_searches.saturating_add(other.web_searches);
    }
}

/// The tokens of one count that were not text.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Modalities {
    pub audio: u64,
    pub image: u64,
    pub video: u64,
}

/// Parts of the `Tokens` counts of the same names.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Media {
    pub input: Modalities,
    pub cache_read: Modalities,
    pub output: Modalities,
}

/// One of the model calls that a request made.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Part {
    /// `None` for the reply's own model.
    pub model: Option<String>,
    pub tokens: Tokens,
}

/// What hosted tools used, other than web searches. None of it is in `Tokens`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct ToolUse {
    pub file_searches: u64,
    pub image_input_tokens: u64,
    pub image_output_tokens: u64,
}

/// The service tier that prices a call.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Tier {
    #[default]
    Standard,
    Flex,
    Priority,
    Fast,
    Ultrafast,
}

impl Tier {
    pub const ALL: [Self; 5] = [Self::Standard, Self::Flex, Self::Priority, Self::Fast, Self::Ultrafast];
}

/// What a provider reported for one request.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Usage {
    /// As the reply names it.
    pub model: Option<String>,
    /// The total, over all models.
    pub tokens: Tokens,
    /// The calls that add up to `tokens`, if the reply lists them.
    pub parts: Vec<Part>,
    pub media: Media,
    pub tools: ToolUse,
    /// The reply says that it was processed in one region.
    pub regional: bool,
    /// `None` when the reply does not say.
    pub tier: Option<Tier>,
    /// The provider's own figure, which wins over any table.
    pub stated_cost: Option<Nanos>,
}

/// The dearest kind of cache write that a request asks for.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum CacheWrite {
    #[default]
    None,
    Short,
    Long,
}

/// What a request says about its own price, apart from its size.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Exposure {
    pub cache_write: CacheWrite,
    /// `None` when the request leaves the tier to a setting of the account.
    pub tier: Option<Tier>,
    /// The request asks for, or does not rule out, the surcharge for regional processing. Only Anthropic's
    /// replies settle the matter, so on other APIs this means that the endpoint is regional, and it is charged.
    pub regional: bool,
    /// The request holds audio, images or video, which may have rates of their own.
    pub media_input: bool,
    /// The request asks for audio or images back.
    pub media_output: bool,
}
