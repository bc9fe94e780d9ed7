//! What the price lists leave out: each vendor's rules for tiers, cache lifetimes, regions and fees.

use jiff::civil::{Date, date};

use super::matching::Name;
use super::model_price::{Band, Fees, ModelPrice};
use super::rates::{ByModality, Rates, Sheet, scale};
use super::table::MAKERS;
use super::{AWS, OPERATOR, PROVIDER};
use crate::api::{Api, Routes};
use crate::models::name::version;
use crate::money::{Nanos, Rate};
use crate::usage::Tier;

/// A model with a price under any other key is billed in a way that Tollgate does not meter.
const METERED_KEYS: &[&str] = &[
    "input_mtok",
    "input_audio_mtok",
    "input_image_mtok",
    "input_video_mtok",
    "cache_read_mtok",
    "cache_audio_read_mtok",
    "cache_image_read_mtok",
    "cache_video_read_mtok",
    "cache_write_mtok",
    "cache_write_5m_mtok",
    "cache_write_1h_mtok",
    "output_mtok",
    "output_audio_mtok",
    "output_image_mtok",
    "output_video_mtok",
    "web_searches_kcount",
    "storage_searches_kcount",
    "requests_kcount",
];

#[derive(Clone, Copy, PartialEq, Eq)]
enum Family {
    Claude,
    Gpt,
    Gemini,
    Other,
}

/// One model as one API sells it.
pub(super) struct Terms<'a> {
    api: Api,
    /// `None` when the price is not from one of the vendors' lists.
    vendor: Option<&'static str>,
    name: &'a Name,
    family: Family,
    version: Vec<u8>,
}

impl<'a> Terms<'a> {
    pub(super) fn new(api: Api, vendor: Option<&'static str>, name: &'a Name) -> Self {
        let family = match api.routes {
            _ if name.has_word("claude") => Family::Claude,
            _ if name.has_word("gpt") => Family::Gpt,
            _ if name.has_word("gemini") => Family::Gemini,
            Routes::Anthropic => Family::Claude,
            Routes::Gemini | Routes::Vertex => Family::Gemini,
            _ => Family::Other,
        };
        Self { api, vendor, name, family, version: version(&name.short) }
    }

    /// The list follows the Gemini API, which has served 2.5 with newer models since December 2026. Vertex has not.
    pub(super) fn price_day(&self, today: Date) -> Date {
        let kept = self.api.routes == Routes::Vertex && self.family == Family::Gemini && self.version == [2, 5];
        if kept { today.min(date(2026, 11, 30)) } else { today }
    }

    /// `None` unless tokens account for the whole price.
    pub(super) fn price<'s>(
        &self,
        source: &'static str,
        sheet: &Sheet,
        variant: impl Fn(Tier) -> Option<&'s Sheet>,
    ) -> Option<ModelPrice> {
        if source != OPERATOR && !self.is_metered(sheet) {
            return None;
        }
        let tiers = Tier::ALL.map(|tier| {
            // OpenAI renamed its priority tier to fast, and takes both names.
            let twin = match tier {
                Tier::Priority if self.family != Family::Claude => Tier::Fast,
                Tier::Fast => Tier::Priority,
                _ => tier,
            };
            match variant(tier).or_else(|| variant(twin)) {
                Some(variant) => self.bands(source, &sheet.overridden_by(variant), 100),
                None => self.bands(source, sheet, self.unlisted_tier_percent(tier)),
            }
        });
        Some(ModelPrice {
            max_input_tokens: None,
            max_output_tokens: None,
            source,
            name: self.name.short.clone(),
            is_bedrock_name: self.name.on_bedrock.is_some(),
            tiers,
            fees: self.fees(sheet),
            has_regional_surcharge: self.has_regional_surcharge(),
            writes_cache_unasked: !self.api.quirks.caches_on_request,
            may_default_to_priority: self.api.quirks.has_default_tier
                && self.vendor == Some("openai")
                && !self.embeds(),
            makers_price: None,
        })
    }

    fn is_metered(&self, sheet: &Sheet) -> bool {
        let has = |key| sheet.rate(key, 0).is_some_and(|rate| rate > Rate(0));
        // OpenRouter's free models have no prices, and each reply confirms that.
        let is_free = self.api.quirks.states_cost
            && self.vendor == Some(self.api.price_list)
            && self.name.short.ends_with(":free");
        if is_free && sheet.keys().next().is_none() {
            return true;
        }
        has("input_mtok")
            && (has("output_mtok") || self.embeds() || self.lacks_output_price(sheet))
            && (has("output_image_mtok") || !self.name.has_word("image"))
            && sheet.keys().all(|key| METERED_KEYS.contains(&key))
    }

    /// Other vendors' embedding models have all kinds of names. Should one write after all, it does so at a high rate.
    fn lacks_output_price(&self, sheet: &Sheet) -> bool {
        let is_makers = self.vendor.is_some_and(|vendor| MAKERS.contains(&vendor));
        !is_makers && !self.embeds() && sheet.keys().eq(["input_mtok"])
    }

    fn embeds(&self) -> bool {
        self.name.short.contains("embed")
    }

    fn is_at_least(&self, version: &[u8]) -> bool {
        self.version.as_slice() >= version
    }

    /// A tier's price where the list has none, as a percentage of the standard price.
    fn unlisted_tier_percent(&self, tier: Tier) -> u64 {
        match (tier, self.family) {
            (Tier::Flex, Family::Gemini) if self.vendor == Some("google") => 50,
            // Anthropic's priority tier is capacity bought in advance, at list price.
            (Tier::Standard | Tier::Flex, _) | (Tier::Priority, Family::Claude) => 100,
            (Tier::Priority, Family::Gemini) => 180,
            (Tier::Fast, Family::Claude) if self.version == [4, 6] || self.version == [4, 7] => 600,
            (Tier::Priority | Tier::Fast, _) => 200,
            (Tier::Ultrafast, _) => 600,
        }
    }

    fn bands(&self, source: &str, sheet: &Sheet, percent: u64) -> Vec<Band> {
        let band = |from_input| {
            let full = self.rates(source, sheet, from_input);
            let mut rates = full.scaled(percent);
            // Not every model's discount extends to its cache.
            if percent < 100 {
                rates.cache_read = full.cache_read;
            }
            Band { from_input, rates }
        };
        sheet.band_starts().into_iter().map(band).collect()
    }

    fn rates(&self, source: &str, sheet: &Sheet, all_input: u64) -> Rates {
        let rate = |key| sheet.rate(key, all_input);
        let by_modality = |text: Rate, keys: [&'static str; 3], unlisted_audio: Option<Rate>| {
            let [audio, image, video] = keys.map(rate);
            let [audio, image, video] = [audio.or(unlisted_audio), image, video].map(|rate| rate.unwrap_or(text));
            ByModality { text, audio, image, video }
        };
        let audio = self.unlisted_audio_rate();
        let text = rate("input_mtok").unwrap_or_default();
        let input = by_modality(text, ["input_audio_mtok", "input_image_mtok", "input_video_mtok"], audio);
        let cache_keys = ["cache_audio_read_mtok", "cache_image_read_mtok", "cache_video_read_mtok"];
        let cache_read = rate("cache_read_mtok").map_or(input, |text| by_modality(text, cache_keys, None));
        let output_keys = ["output_audio_mtok", "output_image_mtok", "output_video_mtok"];
        let unlisted = self.lacks_output_price(sheet).then_some(Rates::UNKNOWN_MODEL.output.text);
        let output = by_modality(
            rate("output_mtok").or(unlisted).unwrap_or_default(),
            output_keys,
            audio.map(|rate| scale(rate, 200)),
        );

        // Copilot's flat form, and some entries of the lists, leave out the price of a write.
        let charges_writes = (self.vendor.is_some() || source == PROVIDER)
            && (self.family == Family::Claude || (self.family == Family::Gpt && self.is_at_least(&[5, 6])));
        let cache_write = rate("cache_write_5m_mtok").or(rate("cache_write_mtok"));
        let cache_write = cache_write.unwrap_or(if charges_writes { scale(text, 125) } else { text });
        let cache_write_long = rate("cache_write_1h_mtok").unwrap_or_else(|| match self.family {
            _ if cache_write <= text => cache_write,
            Family::Claude => scale(text, 200).max(cache_write),
            _ => scale(text, 250).max(cache_write),
        });
        Rates { input, cache_read, cache_write, cache_write_long, output }
    }

    /// The list has only the text rates of GPT-4o's audio models. Audio out costs twice audio in.
    fn unlisted_audio_rate(&self) -> Option<Rate> {
        let usd = if self.name.has_word("mini") { 10 } else { 40 };
        (self.vendor == Some("openai") && self.name.has_word("audio")).then_some(Rate(usd * 1_000_000_000))
    }

    fn fees(&self, sheet: &Sheet) -> Fees {
        let once = self.family == Family::Gemini && matches!(self.version.first(), Some(1 | 2));
        let unlisted_search = match self.family {
            Family::Gemini if once => Nanos(35_000_000),
            Family::Gemini => Nanos(14_000_000),
            _ => Nanos(10_000_000),
        };
        // A search model searches on every call, and its usage does not show it.
        let unlisted_call = match self.family {
            Family::Gpt if self.name.has_word("search") && self.name.has_word("4o") => Nanos(25_000_000),
            Family::Gpt if self.name.has_word("search") => Nanos(10_000_000),
            _ => Nanos::ZERO,
        };
        Fees {
            call: sheet.fee("requests_kcount").unwrap_or(unlisted_call),
            web_search: sheet.fee("web_searches_kcount").unwrap_or(unlisted_search),
            web_search_once: once,
            file_search: sheet.fee("storage_searches_kcount").unwrap_or(Nanos(2_500_000)),
        }
    }

    fn has_regional_surcharge(&self) -> bool {
        let family = match self.family {
            Family::Claude => "claude",
            Family::Gpt => "gpt",
            Family::Gemini => "gemini",
            Family::Other => return false,
        };
        let since = self.api.quirks.regional_since.iter().find(|(listed, _)| *listed == family);
        self.vendor.is_some_and(|vendor| vendor != AWS) && since.is_some_and(|(_, version)| self.is_at_least(version))
    }
}
