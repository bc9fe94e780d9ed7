//! One model's price on one day: what a call cost, and the most that it can cost.

use super::limits::Limits;
use super::matching::Name;
use super::rates::{Charge, Rates, Sheet};
use super::terms::Terms;
use super::{CustomPrice, OPERATOR, PROVIDER, UNPRICED};
use crate::api::Api;
use crate::models::name::{bare, fold, same, undated};
use crate::money::{Nanos, Rate};
use crate::usage::{CacheWrite, Exposure, Media, Tier, Tokens, Usage};

const REGIONAL_PERCENT: u64 = 110;
/// A reply does not name the model behind its image tool, so these are the rates of the dearest.
const IMAGE_TOOL_INPUT: Rate = Rate(10_000_000_000);
const IMAGE_TOOL_OUTPUT: Rate = Rate(40_000_000_000);

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ModelPrice {
    /// No call can have more input than this.
    pub max_input_tokens: Option<u64>,
    pub max_output_tokens: Option<u64>,
    /// `operator`, `provider`, `catalog`, `built-in` or `unpriced`.
    pub source: &'static str,
    pub(super) name: String,
    /// The name is Bedrock's, whose region sets the price although a reply leaves it out.
    pub(super) is_bedrock_name: bool,
    /// For each tier, bands in rising order from zero.
    pub(super) tiers: [Vec<Band>; Tier::ALL.len()],
    pub(super) fees: Fees,
    pub(super) has_regional_surcharge: bool,
    pub(super) writes_cache_unasked: bool,
    pub(super) may_default_to_priority: bool,
    pub(super) makers_price: Option<Box<ModelPrice>>,
}

/// The rates of calls with at least this much input.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Band {
    pub from_input: u64,
    pub rates: Rates,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Fees {
    pub call: Nanos,
    pub web_search: Nanos,
    /// One fee covers all the searches of a request.
    pub web_search_once: bool,
    pub file_search: Nanos,
}

/// A call with `n` tokens of output costs at most `input + output.cost(n)`, hosted tools aside.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Quote {
    /// With fixed fees.
    pub input: Nanos,
    pub output: Rate,
}

impl ModelPrice {
    /// A price from Copilot's own model list; `long` applies above its number of input tokens. `None` if it is zero.
    pub fn from_copilot(model: &str, base: &CustomPrice, long: Option<(u64, &CustomPrice)>) -> Option<Self> {
        let sheet = long.map_or_else(|| Sheet::from(base), |(threshold, long)| Sheet::stepped(base, threshold, long));
        let price = Terms::new(Api::Copilot, None, &Name::new(model)).price(PROVIDER, &sheet, |_| None)?;
        Some(Self { max_input_tokens: base.max_input_tokens, max_output_tokens: base.max_output_tokens, ..price })
    }

    /// `models.unpriced`, for a model that no list has.
    pub fn for_unlisted(api: Api, model: &str, price: &CustomPrice) -> Option<Self> {
        let terms = Terms::new(api, None, &Name::new(model)).price(OPERATOR, &Sheet::from(price), |_| None)?;
        let CustomPrice { max_input_tokens, max_output_tokens, .. } = *price;
        Some(Self { max_input_tokens, max_output_tokens, source: UNPRICED, ..terms })
    }

    /// The standard rates for a short text call.
    pub fn base(&self) -> CustomPrice {
        let rates = &self.tiers[Tier::Standard as usize][0].rates;
        CustomPrice {
            input: rates.input.text,
            output: rates.output.text,
            cache_read: Some(rates.cache_read.text),
            cache_write: Some(rates.cache_write),
            max_input_tokens: self.max_input_tokens,
            max_output_tokens: self.max_output_tokens,
        }
    }

    /// The ceiling for a call with at most this much input. The count is not clamped to the context window.
    pub fn quote(&self, max_input_tokens: u64, exposure: &Exposure) -> Quote {
        let unasked_tier = if self.may_default_to_priority { Tier::Priority } else { Tier::Standard };
        let unasked_write = if self.writes_cache_unasked { CacheWrite::Short } else { CacheWrite::None };
        let write = exposure.cache_write.max(unasked_write);
        let (mut input, mut output) = (Rate(0), Rate(0));
        // A provider may serve any request at the standard tier.
        for tier in [Tier::Standard, exposure.tier.unwrap_or(unasked_tier)] {
            for band in self.bands(tier, max_input_tokens) {
                let rates = self.in_region(band, exposure.regional);
                for read in [rates.input, rates.cache_read] {
                    input = input.max(if exposure.media_input { read.dearest() } else { read.text });
                }
                if write >= CacheWrite::Short {
                    input = input.max(rates.cache_write);
                }
                if write == CacheWrite::Long {
                    input = input.max(rates.cache_write_long);
                }
                // Models that can draw or film do so unasked. Speech must be asked for.
                let unasked = rates.output.text.max(rates.output.image).max(rates.output.video);
                output = output.max(if exposure.media_output { rates.output.dearest() } else { unasked });
            }
        }
        let own = Quote { input: input.cost(max_input_tokens) + self.fees.call, output };
        let makers = self.makers_price.as_ref().map_or(own, |makers| makers.quote(max_input_tokens, exposure));
        Quote { input: own.input.max(makers.input), output: own.output.max(makers.output) }
    }

    pub(super) fn never_quote_below(&mut self, makers: Self) {
        self.max_input_tokens = self.max_input_tokens.max(makers.max_input_tokens);
        self.makers_price = Some(Box::new(makers));
    }

    pub(super) fn limits(&self) -> Limits {
        Limits { max_input_tokens: self.max_input_tokens, max_output_tokens: self.max_output_tokens }
    }

    /// Whether this price of the requested model outranks a list's price for the model that the reply names.
    pub(super) fn stands_for(&self, served: &str) -> bool {
        let served = undated(bare(served));
        self.source == OPERATOR
            || (self.source == PROVIDER && same(undated(&self.name), served))
            || (self.is_bedrock_name && self.name.contains(&fold(served)))
    }

    pub(super) fn tier_of(&self, usage: &Usage, exposure: &Exposure) -> Tier {
        match (usage.tier, exposure.tier) {
            // The operator's price is that of the account's default tier, whichever it is.
            (_, None) if self.source == OPERATOR => Tier::Standard,
            (Some(served), _) => served,
            (None, None | Some(Tier::Flex)) => Tier::Standard,
            (None, Some(asked)) => asked,
        }
    }

    pub(super) fn charge(&self, tokens: &Tokens, media: &Media, tier: Tier, regional: bool) -> Charge {
        let band = self.bands(tier, tokens.all_input()).last();
        band.map_or(Charge::MAX, |band| self.in_region(band, regional).charge(tokens, media))
    }

    pub(super) fn fees(&self, usage: &Usage) -> Nanos {
        let times = |fee: Nanos, count: u64| Nanos(fee.0.saturating_mul(count));
        let searches = usage.tokens.web_searches.min(if self.fees.web_search_once { 1 } else { u64::MAX });
        self.fees.call
            + times(self.fees.web_search, searches)
            + times(self.fees.file_search, usage.tools.file_searches)
            + IMAGE_TOOL_INPUT.cost(usage.tools.image_input_tokens)
            + IMAGE_TOOL_OUTPUT.cost(usage.tools.image_output_tokens)
    }

    /// The bands that this much input reaches.
    fn bands(&self, tier: Tier, input: u64) -> impl Iterator<Item = &Band> {
        self.tiers[tier as usize].iter().take_while(move |band| band.from_input <= input)
    }

    fn in_region(&self, band: &Band, regional: bool) -> Rates {
        if regional && self.has_regional_surcharge { band.rates.scaled(REGIONAL_PERCENT) } else { band.rates }
    }
}
