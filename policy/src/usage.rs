//! What a call used, and what it could use, in terms common to all providers.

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

/// What a provider reported for one request.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Usage {
    /// As the reply names it.
    pub model: Option<String>,
    /// The total, over all models.
    pub tokens: Tokens,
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
    /// The request asks for, or does not rule out, the surcharge for regional processing.
    pub regional: bool,
    /// The request holds audio, images or video, which may have rates of their own.
    pub media_input: bool,
    /// The request asks for audio or images back.
    pub media_output: bool,
}
