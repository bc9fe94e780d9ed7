//! Counts as a provider reports them, and how they overlap in each dialect.

use std::str;

use tollgate_policy::usage::{Media, Modalities, Tokens};

use super::scan::Value;
use crate::Dialect;

/// A thousand times the largest context window.
const MAX_COUNT: u64 = 1_000_000_000;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Count {
    Input,
    Output,
    All,
    CacheRead,
    CacheWrite,
    CacheWriteShort,
    CacheWriteLong,
    Reasoning,
    ToolInput,
    WebSearches,
    ImageToolInput,
    ImageToolOutput,
    AudioInput,
    ImageInput,
    VideoInput,
    AudioCached,
    ImageCached,
    VideoCached,
    AudioOutput,
    ImageOutput,
    VideoOutput,
}

const KINDS: usize = Count::VideoOutput as usize + 1;

#[derive(Clone, Copy, Default)]
pub(super) struct Counts {
    values: [u32; KINDS],
    /// One bit for each count that was given.
    given: u32,
    /// Something was given that cannot be a count.
    pub senseless: bool,
}

/// A number from zero to `max`.
pub(super) fn number(value: Value, max: u64) -> Option<f64> {
    let Value::Bare(digits) = value else { return None };
    let number = if digits.len() < 16 && digits.iter().all(u8::is_ascii_digit) {
        digits.iter().fold(0, |sum, digit| sum * 10 + i64::from(digit - b'0')) as f64
    } else {
        str::from_utf8(digits).ok()?.parse().ok()?
    };
    (0.0..=max as f64).contains(&number).then_some(number)
}

pub(super) fn count(value: Value) -> Option<u64> {
    number(value, MAX_COUNT).filter(|&number| number as u32 as f64 == number).map(|number| number as u64)
}

impl Counts {
    pub(super) fn has(&self, count: Count) -> bool {
        self.given & (1 << count as u32) != 0
    }

    pub(super) fn get(&self, count: Count) -> u64 {
        self.values[count as usize].into()
    }

    /// Whether a usage report was there at all.
    pub(super) fn is_report(&self) -> bool {
        self.senseless || self.has(Count::Input) || self.has(Count::Output) || self.has(Count::All)
    }

    pub(super) fn set(&mut self, count: Count, value: Option<u64>) {
        match value.filter(|&value| value <= MAX_COUNT) {
            Some(value) => {
                self.values[count as usize] = value as u32;
                self.given |= 1 << count as u32;
            }
            None => self.senseless = true,
        }
    }

    pub(super) fn add(&mut self, count: Count, value: Option<u64>) {
        self.set(count, value.map(|value| value + self.get(count)));
    }

    /// Takes each count that `later` gives, and keeps the rest.
    pub(super) fn update(&mut self, later: &Self) {
        for kind in (0..KINDS).filter(|kind| later.given & (1 << kind) != 0) {
            self.values[kind] = later.values[kind];
        }
        self.given |= later.given;
        self.senseless |= later.senseless;
    }

    /// Only Anthropic and Bedrock leave cached tokens out of their input count.
    fn cached_within_input(&self, dialect: Dialect) -> u64 {
        if matches!(dialect, Dialect::Messages | Dialect::Converse) {
            0
        } else {
            self.get(Count::CacheRead) + self.get(Count::CacheWrite)
        }
    }

    pub(super) fn makes_sense(&self, dialect: Dialect) -> bool {
        !self.senseless && self.cached_within_input(dialect) <= self.get(Count::Input)
    }

    pub(super) fn tokens(&self, dialect: Dialect) -> Tokens {
        let (mut input, stated_output) = (self.get(Count::Input), self.get(Count::Output));
        let output = match dialect {
            Dialect::Gemini => stated_output + self.get(Count::Reasoning),
            // Some compatible endpoints show thinking only in the total.
            Dialect::Chat if self.has(Count::Input) => stated_output.max(self.get(Count::All).saturating_sub(input)),
            Dialect::Embeddings => {
                input = input.max(self.get(Count::All));
                0
            }
            _ => stated_output,
        };
        let cache_write_long = self.get(Count::CacheWriteLong);
        Tokens {
            input: input.checked_sub(self.cached_within_input(dialect)).unwrap_or(input) + self.get(Count::ToolInput),
            cache_read: self.get(Count::CacheRead),
            cache_write: self.get(Count::CacheWrite).max(self.get(Count::CacheWriteShort) + cache_write_long),
            cache_write_long,
            output,
            reasoning: self.get(Count::Reasoning).max(output.saturating_sub(stated_output)).min(output),
            web_searches: self.get(Count::WebSearches),
        }
    }

    pub(super) fn media(&self) -> Media {
        use Count::*;
        let fresh = |all, cached| self.get(all).saturating_sub(self.get(cached));
        let of =
            |audio, image, video| Modalities { audio: self.get(audio), image: self.get(image), video: self.get(video) };
        Media {
            input: Modalities {
                audio: fresh(AudioInput, AudioCached),
                image: fresh(ImageInput, ImageCached),
                video: fresh(VideoInput, VideoCached),
            },
            cache_read: of(AudioCached, ImageCached, VideoCached),
            output: of(AudioOutput, ImageOutput, VideoOutput),
        }
    }
}
