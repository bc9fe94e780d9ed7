//! Reads what a reply says that it used, as the bytes go by.
//!
//! `sse` passes over the events that cannot matter, `scan` picks the fields of a dialect's `shape` out of each
//! JSON `document`, and `tally` decides what they mean. Bedrock's `frames` are turned into events first.

mod counts;
mod document;
mod frames;
mod output;
mod scan;
mod shape;
pub(crate) mod sse;
mod tally;
#[cfg(test)]
mod tests;

use tollgate_policy::usage::{Tier, Usage};

use self::frames::Frames;
use self::output::OutputCounter;
pub use self::output::SeenOutput;
use self::scan::Scanner;
use self::sse::Events;
use self::tally::Tally;
use crate::Dialect;

/// An incremental parser for one reply with a 2xx status. Its memory does not grow with the reply.
pub struct Meter {
    framing: Framing,
    scanner: Scanner,
    tally: Tally,
    output: OutputCounter,
}

enum Framing {
    Unknown,
    /// One document, or an array of them.
    Json,
    Events(Events),
    Frames(Frames, Events),
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Reading {
    /// The latest counts, even if they are not final.
    pub usage: Option<Usage>,
    /// The final usage was seen, and it makes sense.
    pub complete: bool,
    /// The input counts can be trusted although the reading is incomplete, unless hosted tools added input later.
    pub input_final: bool,
    /// The provider itself ended the reply with an error, before any output and without billing it.
    pub failed_before_output: bool,
    /// That error came before any counts too, and is one that otherwise comes as an error status, such as an overload.
    pub turned_away: bool,
    /// The provider ended the reply with an error, or it stops before its end. Otherwise it is whole, or unreadable.
    pub broke_off: bool,
    pub output: SeenOutput,
    /// The service tier that the reply names, which can come before any counts.
    pub tier: Option<Tier>,
    pub hit_output_cap: bool,
    /// Only in the Responses dialect.
    pub response_id: Option<String>,
}

impl Meter {
    pub fn new(dialect: Dialect) -> Self {
        let output = OutputCounter::new(dialect);
        let dialect = if dialect == Dialect::Completions { Dialect::Chat } else { dialect };
        Self {
            framing: Framing::Unknown,
            scanner: Scanner::new(shape::of(dialect)),
            tally: Tally::new(dialect),
            output,
        }
    }

    /// Takes the decoded body, split anywhere. The first bytes tell its framing, since content types mislead.
    pub fn feed(&mut self, mut bytes: &[u8]) {
        if let Framing::Unknown = self.framing {
            let is_lead_in = |byte: &u8| byte.is_ascii_whitespace() || "\u{feff}".as_bytes().contains(byte);
            let Some(start) = bytes.iter().position(|byte| !is_lead_in(byte)) else { return };
            bytes = &bytes[start..];
            self.framing = match bytes[0] {
                b'{' | b'[' => Framing::Json,
                // The high byte of a frame's length.
                0 => Framing::Frames(Frames::default(), Events::default()),
                _ if self.tally.dialect == Dialect::Converse => Framing::Frames(Frames::default(), Events::default()),
                _ => Framing::Events(Events::default()),
            };
            self.tally.streamed = bytes[0] != b'{';
        }
        let unframed = if let Framing::Frames(frames, _) = &mut self.framing { Some(frames.feed(bytes)) } else { None };
        let bytes = unframed.as_deref().unwrap_or(bytes);
        if self.tally.streamed {
            self.output.feed(bytes);
        } else {
            self.output.seen.at_most += bytes.len() as u64;
        }
        match &mut self.framing {
            Framing::Events(events) | Framing::Frames(_, events) => {
                events.feed(bytes, &mut self.scanner, &mut self.tally)
            }
            _ => self.scanner.feed(bytes, &mut self.tally),
        }
    }

    pub fn output(&self) -> SeenOutput {
        let seen = self.output.seen;
        SeenOutput { at_most: seen.at_most.max(seen.at_least) + self.lost_bytes(), ..seen }
    }

    fn lost_bytes(&self) -> u64 {
        if let Framing::Frames(frames, _) = &self.framing { frames.lost } else { 0 }
    }

    /// The model that the reply names, once it has.
    pub fn model(&self) -> Option<&str> {
        self.tally.model()
    }

    /// All the input that the reply has reported so far.
    pub fn input(&self) -> Option<u64> {
        Some(self.tally.tokens().all_input()).filter(|input| *input > 0)
    }

    /// Call it once, at the end.
    pub fn finish(&mut self) -> Reading {
        if let Framing::Frames(frames, ..) = &mut self.framing {
            frames.end();
        }
        let reading = self.tally.finish(self.output());
        let is_whole = self.lost_bytes() == 0;
        let is_empty = match self.framing {
            Framing::Unknown => true,
            Framing::Frames(..) => !self.tally.has_documents,
            Framing::Json | Framing::Events(_) => false,
        };
        Reading {
            broke_off: reading.broke_off || is_empty || !(is_whole || reading.complete),
            failed_before_output: reading.failed_before_output && is_whole,
            turned_away: reading.turned_away && is_whole,
            ..reading
        }
    }
}
