//! The stand-in's own price table: list prices of January 2027, at the standard service tier.

use super::Vendor::{self, Anthropic, Gemini, OpenAi};

pub(super) struct Model {
    pub(super) id: &'static str,
    pub(super) maker: Vendor,
    rates: Rates,
    /// With more input than this, the whole call costs double for input and half as much again for output.
    pub(super) long_context_above: Option<u64>,
    pub(super) context_window: u64,
    /// Zero for an embedding model.
    pub(super) max_output: u64,
}

/// Nano-dollars per token, which is thousandths of a dollar per million tokens.
#[derive(Clone, Copy)]
pub(super) struct Rates {
    pub(super) input: u64,
    pub(super) cache_read: u64,
    pub(super) cache_write: u64,
    pub(super) output: u64,
}

const fn model(id: &'static str, maker: Vendor, rates: [u64; 4], context_window: u64, max_output: u64) -> Model {
    let [input, cache_read, cache_write, output] = rates;
    let rates = Rates { input, cache_read, cache_write, output };
    Model { id, maker, rates, long_context_above: None, context_window, max_output }
}

const fn tiered(model: Model) -> Model {
    Model { long_context_above: Some(272_000), ..model }
}

/// The first entry also prices every name that is not here.
pub(super) static MODELS: [Model; 15] = [
    model("claude-sonnet-4-6", Anthropic, [3000, 300, 3750, 15_000], 1_000_000, 128_000),
    model("claude-sonnet-5-5", Anthropic, [2000, 100, 2500, 10_000], 1_000_000, 128_000),
    model("claude-opus-5-6", Anthropic, [4000, 200, 5000, 20_000], 1_000_000, 128_000),
    model("claude-haiku-4-5", Anthropic, [1000, 100, 1250, 5000], 200_000, 64_000),
    model("gpt-4.1", OpenAi, [2000, 500, 2000, 8000], 1_047_576, 32_768),
    model("gpt-5-mini", OpenAi, [250, 25, 250, 2000], 272_000, 128_000),
    model("gpt-5.4-mini", OpenAi, [750, 75, 750, 4500], 272_000, 128_000),
    tiered(model("gpt-5.4", OpenAi, [2500, 250, 2500, 15_000], 1_050_000, 128_000)),
    tiered(model("gpt-6.3-astra", OpenAi, [8000, 400, 10_000, 40_000], 922_000, 128_000)),
    model("text-embedding-3-small", OpenAi, [20, 20, 20, 0], 8191, 0),
    model("gemini-2.5-pro", Gemini, [1500, 150, 1500, 7500], 1_048_576, 65_536),
    model("gemini-3.8-flash", Gemini, [1500, 150, 1500, 7500], 1_048_576, 65_536),
    model("gemini-2.5-flash", Gemini, [300, 30, 300, 2500], 1_048_576, 65_536),
    model("gemini-3.5-flash-lite", Gemini, [300, 30, 300, 2500], 1_048_576, 65_536),
    model("gemini-embedding-001", Gemini, [150, 150, 150, 0], 2048, 0),
];

pub(super) fn find(name: &str) -> Option<&'static Model> {
    let name = name.rsplit_once("anthropic.").map_or(name, |(_, name)| name).replace('.', "-");
    let undated = name.split_once("-20").map_or(&*name, |(undated, _)| undated);
    MODELS.iter().find(|model| model.id.replace('.', "-") == undated)
}

pub(super) fn priced_as(name: &str) -> &'static Model {
    find(name).unwrap_or(&MODELS[0])
}

/// Whether this is one of OpenAI's reasoning models.
pub(super) fn reasons(name: &str) -> bool {
    ["gpt-5", "gpt-6", "o1", "o3", "o4"].iter().any(|family| name.starts_with(family))
}

impl Model {
    pub(super) fn rates(&self, input_tokens: u64) -> Rates {
        let Rates { input, cache_read, cache_write, output } = self.rates;
        if self.long_context_above.is_some_and(|threshold| input_tokens > threshold) {
            Rates { input: input * 2, cache_read: cache_read * 2, cache_write: cache_write * 2, output: output * 3 / 2 }
        } else {
            self.rates
        }
    }
}

/// The counts of one call. The input classes do not overlap.
#[derive(Clone, Copy)]
pub(super) struct Usage {
    pub(super) uncached: u64,
    pub(super) cache_read: u64,
    pub(super) cache_write: u64,
    pub(super) cache_write_1h: u64,
    pub(super) output: u64,
}

impl Usage {
    pub(super) fn written(&self) -> u64 {
        self.cache_write + self.cache_write_1h
    }

    pub(super) fn input(&self) -> u64 {
        self.uncached + self.cache_read + self.written()
    }

    pub(super) fn total(&self) -> u64 {
        self.input() + self.output
    }

    /// Each class by Copilot's name for it, with its count and rate.
    pub(super) fn lines(&self, model: &str) -> impl Iterator<Item = (&'static str, u64, u64)> {
        let rates = priced_as(model).rates(self.input());
        let hour = (self.cache_write_1h > 0).then_some(("cache_write", self.cache_write_1h, rates.input * 2));
        let always = [
            ("input", self.uncached, rates.input),
            ("cache_read", self.cache_read, rates.cache_read),
            ("cache_write", self.cache_write, rates.cache_write),
            ("output", self.output, rates.output),
        ];
        always.into_iter().chain(hour)
    }

    pub(super) fn nanos(&self, model: &str) -> u64 {
        let listed: u64 = self.lines(model).map(|(_, count, rate)| count * rate).sum();
        // On Bedrock, only the global profile has Anthropic's own price.
        let is_regional = model.contains("anthropic.") && !model.contains("global.");
        if is_regional { listed * 11 / 10 } else { listed }
    }
}
