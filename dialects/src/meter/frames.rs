//! AWS's binary event stream. Each frame is written out again as a server-sent event.
//!
//! A frame is its length, the length of its headers, a checksum of those two, the headers, the payload, and a checksum
//! of all that.

use std::sync::LazyLock;

use base64::Engine;
use base64::engine::{Simd, general_purpose};
use crc32fast::Hasher;

const PRELUDE: usize = 12;
const CHECKSUM: usize = 4;
/// AWS's own limit, with room for headers.
const MAX_FRAME: usize = (16 << 20) + (128 << 10);
/// How a frame of `invoke` begins. What follows is the model's own event, in base64.
const WRAPPED: &[u8] = br#"{"bytes":""#;

static BASE64: LazyLock<Simd> = LazyLock::new(|| Simd::standard(general_purpose::PAD));

#[derive(Default)]
pub(super) struct Frames {
    /// The start of a frame that spans slices.
    pending: Vec<u8>,
    /// The bytes of damaged frames. Whatever output they held was not seen.
    pub(super) lost: u64,
    hasher: Hasher,
}

impl Frames {
    /// Returns the events of the frames that `bytes` completes.
    pub(super) fn feed(&mut self, bytes: &[u8]) -> Vec<u8> {
        let mut events = Vec::with_capacity(bytes.len() / 2);
        if self.pending.is_empty() {
            let used = self.read(bytes, &mut events);
            self.pending.extend_from_slice(&bytes[used..]);
        } else {
            let mut joined = std::mem::take(&mut self.pending);
            joined.extend_from_slice(bytes);
            let used = self.read(&joined, &mut events);
            joined.drain(..used);
            self.pending = joined;
        }
        events
    }

    /// A frame that was cut short may have held output.
    pub(super) fn end(&mut self) {
        self.lost += std::mem::take(&mut self.pending).len() as u64;
    }

    /// Returns how many bytes it is done with.
    fn read(&mut self, bytes: &[u8], events: &mut Vec<u8>) -> usize {
        let mut rest = bytes;
        while let Some(prelude) = rest.first_chunk::<PRELUDE>() {
            let (length, headers) = (number(&prelude[..4]), number(&prelude[4..8]));
            let fits = length <= MAX_FRAME && headers.saturating_add(PRELUDE + CHECKSUM) <= length;
            let used = match rest.get(..length).filter(|_| fits) {
                // The checksum of a whole frame covers its lengths too.
                Some(frame) if self.is_intact(frame) => {
                    let (headers, payload) = frame[PRELUDE..length - CHECKSUM].split_at(headers);
                    if write_event(headers, payload, events).is_none() {
                        self.lost += length as u64;
                    }
                    events.extend_from_slice(b"\n\n");
                    rest = &rest[length..];
                    continue;
                }
                // The lengths cannot be trusted, so the next frame may begin anywhere.
                _ if !(fits && self.is_intact(prelude)) => 1,
                Some(_) => length,
                None => break,
            };
            self.lost += used as u64;
            rest = &rest[used..];
        }
        bytes.len() - rest.len()
    }

    fn is_intact(&self, bytes: &[u8]) -> bool {
        let (covered, checksum) = bytes.split_at(bytes.len() - CHECKSUM);
        let mut hasher = self.hasher.clone();
        hasher.update(covered);
        hasher.finalize() as usize == number(checksum)
    }
}

fn number(bytes: &[u8]) -> usize {
    bytes.iter().fold(0, |number, byte| number << 8 | usize::from(*byte))
}

fn write_event(headers: &[u8], payload: &[u8], events: &mut Vec<u8>) -> Option<()> {
    events.extend_from_slice(b"data:");
    if let Some(failure) = failure(headers)? {
        let code = String::from_utf8_lossy(failure);
        events.extend_from_slice(serde_json::json!({ "error": { "type": code } }).to_string().as_bytes());
    } else if let Some(encoded) = payload.strip_prefix(WRAPPED).filter(|rest| memchr::memchr(b'\\', rest).is_none()) {
        BASE64.decode_vec(&encoded[..memchr::memchr(b'"', encoded)?], events).ok()?;
    } else if let Some(encoded) = wrapped_otherwise(payload) {
        BASE64.decode_vec(encoded, events).ok()?;
    } else {
        events.extend_from_slice(payload);
    }
    Some(())
}

/// A gateway may write the same JSON with spaces, escapes or another order.
fn wrapped_otherwise(payload: &[u8]) -> Option<String> {
    #[derive(serde::Deserialize)]
    struct Chunk {
        bytes: String,
    }
    static KEY: LazyLock<memchr::memmem::Finder> = LazyLock::new(|| memchr::memmem::Finder::new(r#""bytes""#));
    KEY.find(payload)?;
    serde_json::from_slice(payload).ok().map(|Chunk { bytes }| bytes)
}

/// The name of the exception, if the frame is one. `None` for headers that cannot be read.
fn failure(mut headers: &[u8]) -> Option<Option<&[u8]>> {
    while let Some((&length, rest)) = headers.split_first() {
        let (name, rest) = rest.split_at_checked(length.into())?;
        let (length, rest) = match rest.split_first()? {
            (0 | 1, rest) => (0, rest),
            (kind @ 2..=5, rest) => (1 << (kind - 2), rest),
            (6 | 7, rest) => (number(rest.get(..2)?), &rest[2..]),
            (8, rest) => (8, rest),
            (9, rest) => (16, rest),
            _ => return None,
        };
        let (value, rest) = rest.split_at_checked(length)?;
        match name {
            b":event-type" => break,
            b":exception-type" | b":error-code" => return Some(Some(value)),
            _ => headers = rest,
        }
    }
    Some(None)
}
