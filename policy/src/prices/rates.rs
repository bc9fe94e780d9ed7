//! Prices as a list states them, and as a call is charged.

use std::collections::BTreeMap;

use serde::Deserialize;

use super::custom::{CustomPrice, read_usd};
use crate::money::{Nanos, Rate};
use crate::usage::{Media, Modalities, Tokens};

/// Millionths of a nano-dollar, so that a call is rounded only once.
pub(super) type Charge = u128;

/// Prices under their keys in a list, such as `input_mtok`.
#[derive(Clone, Debug, Default, Deserialize)]
pub(super) struct Sheet(BTreeMap<String, Option<Price>>);

#[derive(Clone, Debug, Deserialize)]
#[serde(untagged)]
enum Price {
    Flat(#[serde(deserialize_with = "read_usd")] Rate),
    Stepped {
        #[serde(deserialize_with = "read_usd")]
        base: Rate,
        tiers: Vec<Step>,
    },
}

/// Applies to the whole call once its input exceeds `start`.
#[derive(Clone, Debug, Deserialize)]
struct Step {
    start: u64,
    #[serde(deserialize_with = "read_usd")]
    price: Rate,
}

impl Sheet {
    pub(super) fn keys(&self) -> impl Iterator<Item = &str> {
        self.0.iter().filter(|(_, price)| price.is_some()).map(|(key, _)| key.as_str())
    }

    /// The price for a call with this much input.
    pub(super) fn rate(&self, key: &str, input: u64) -> Option<Rate> {
        Some(match self.0.get(key)?.as_ref()? {
            Price::Flat(rate) => *rate,
            Price::Stepped { base, tiers } => {
                tiers.iter().filter(|step| input > step.start).max_by_key(|step| step.start).map_or(*base, |s| s.price)
            }
        })
    }

    /// The price of one use, for a key that is priced by the thousand.
    pub(super) fn fee(&self, key: &str) -> Option<Nanos> {
        self.rate(key, 0).map(|per_thousand| Nanos(per_thousand.0.div_ceil(1000)))
    }

    /// Zero, and each amount of input at which some price changes, in rising order.
    pub(super) fn band_starts(&self) -> Vec<u64> {
        let mut starts = vec![0];
        for price in self.0.values().flatten() {
            if let Price::Stepped { tiers, .. } = price {
                starts.extend(tiers.iter().map(|step| step.start.saturating_add(1)));
            }
        }
        starts.sort_unstable();
        starts.dedup();
        starts
    }

    pub(super) fn overridden_by(&self, variant: &Self) -> Self {
        Self(self.0.clone().into_iter().chain(variant.0.clone().into_iter().filter(|(_, p)| p.is_some())).collect())
    }

    /// `base` up to `threshold` tokens of input, and `long` above it.
    pub(super) fn stepped(base: &CustomPrice, threshold: u64, long: &CustomPrice) -> Self {
        let long = Self::from(long);
        let mut sheet = Self::from(base);
        for (key, price) in &mut sheet.0 {
            if let (Some(Price::Flat(base)), Some(above)) = (&*price, long.rate(key, 0)) {
                *price = Some(Price::Stepped { base: *base, tiers: vec![Step { start: threshold, price: above }] });
            }
        }
        sheet
    }
}

impl From<&CustomPrice> for Sheet {
    fn from(price: &CustomPrice) -> Self {
        let rates = [
            ("input_mtok", Some(price.input)),
            ("output_mtok", Some(price.output)),
            ("cache_read_mtok", price.cache_read),
            ("cache_write_mtok", price.cache_write),
        ];
        Self(rates.into_iter().map(|(key, rate)| (key.to_owned(), rate.map(Price::Flat))).collect())
    }
}

/// The rates of one count, by modality.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct ByModality {
    pub text: Rate,
    pub audio: Rate,
    pub image: Rate,
    pub video: Rate,
}

impl ByModality {
    const fn flat(rate: Rate) -> Self {
        Self { text: rate, audio: rate, image: rate, video: rate }
    }

    pub(super) fn dearest(&self) -> Rate {
        self.text.max(self.audio).max(self.image).max(self.video)
    }

    fn charge(&self, total: u64, media: Modalities) -> Charge {
        let mut left = total;
        let mut take = |count: u64| {
            let taken = count.min(left);
            left -= taken;
            taken
        };
        let (audio, image, video) = (take(media.audio), take(media.image), take(media.video));
        // The four counts add up to one u64, so the sum fits.
        times(self.audio, audio) + times(self.image, image) + times(self.video, video) + times(self.text, left)
    }
}

/// Every rate of one tier and one length of input.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Rates {
    pub input: ByModality,
    pub cache_read: ByModality,
    pub cache_write: Rate,
    pub cache_write_long: Rate,
    pub output: ByModality,
}

impl Rates {
    /// For a model that a reply names but no list prices: the rates of the dearest Claude.
    pub(super) const UNKNOWN_MODEL: Self = Self {
        input: ByModality::flat(Rate(15_000_000_000)),
        cache_read: ByModality::flat(Rate(1_500_000_000)),
        cache_write: Rate(18_750_000_000),
        cache_write_long: Rate(30_000_000_000),
        output: ByModality::flat(Rate(75_000_000_000)),
    };

    pub(super) fn charge(&self, tokens: &Tokens, media: &Media) -> Charge {
        let long = tokens.cache_write_long.min(tokens.cache_write);
        let charges = [
            self.input.charge(tokens.input, media.input),
            self.cache_read.charge(tokens.cache_read, media.cache_read),
            times(self.cache_write, tokens.cache_write - long) + times(self.cache_write_long, long),
            self.output.charge(tokens.output, media.output),
        ];
        charges.into_iter().fold(0, Charge::saturating_add)
    }

    pub(super) fn scaled(mut self, percent: u64) -> Self {
        for rates in [&mut self.input, &mut self.cache_read, &mut self.output] {
            for rate in [&mut rates.text, &mut rates.audio, &mut rates.image, &mut rates.video] {
                *rate = scale(*rate, percent);
            }
        }
        self.cache_write = scale(self.cache_write, percent);
        self.cache_write_long = scale(self.cache_write_long, percent);
        self
    }
}

pub(super) fn scale(rate: Rate, percent: u64) -> Rate {
    Rate(rate.0.checked_mul(percent).map_or(u64::MAX, |product| product.div_ceil(100)))
}

fn times(rate: Rate, tokens: u64) -> Charge {
    Charge::from(rate.0) * Charge::from(tokens)
}
