//! An incremental JSON scanner that reports the values at known paths and skips all else without keeping it.
//!
//! It follows strings and nesting exactly, so text or tool arguments cannot pose as a field. It does not validate.

use memchr::{memchr2, memchr3};

use super::shape::{Field, Shape};
use super::tally::Tally;

/// Longer strings are cut. No key, number, model name or id that matters comes near it.
pub(super) const MAX_TOKEN: usize = 256;
const MAX_DEPTH: usize = 12;

#[derive(Clone, Copy)]
pub(super) enum Value<'a> {
    /// Still escaped.
    Text(&'a [u8]),
    /// A number, `true` or `false`.
    Bare(&'a [u8]),
    /// An object or array where the shape expects a plain value.
    Nested,
}

#[derive(Clone, Copy)]
struct Level {
    shape: &'static Shape,
    is_array: bool,
}

/// The token in which the last slice ended.
#[derive(Clone, Copy)]
enum Within {
    Nothing,
    Text { escaped: bool },
    Bare,
}

/// A container that is being skipped.
#[derive(Clone, Copy)]
struct Skipped {
    opener: u8,
    depth: usize,
}

pub(super) struct Scanner {
    /// The first level stands for the stream, as an array of documents.
    levels: [Level; MAX_DEPTH],
    top: usize,
    expects_key: bool,
    /// The shape of the next value, if it is wanted.
    wanted: Option<&'static Shape>,
    skipped: Option<Skipped>,
    within: Within,
    /// The start of a wanted token that spans slices.
    carried: Vec<u8>,
}

impl Scanner {
    pub(super) fn new(root: &'static Shape) -> Self {
        Self {
            levels: [Level { shape: root, is_array: true }; MAX_DEPTH],
            top: 0,
            expects_key: false,
            wanted: Some(root),
            skipped: None,
            within: Within::Nothing,
            carried: Vec::new(),
        }
    }

    /// Drops whatever is unfinished.
    pub(super) fn reset(&mut self) {
        if self.top > 0 || !matches!(self.within, Within::Nothing) {
            *self = Self::new(self.levels[0].shape);
        }
    }

    pub(super) fn feed(&mut self, mut bytes: &[u8], tally: &mut Tally) {
        bytes = match std::mem::replace(&mut self.within, Within::Nothing) {
            Within::Nothing => bytes,
            Within::Text { escaped } => self.text(bytes, escaped, tally),
            Within::Bare => self.bare(bytes, tally),
        };
        if let Some(skipped) = self.skipped {
            bytes = self.skip(bytes, skipped);
        }
        while let [byte, rest @ ..] = bytes {
            bytes = match byte {
                b'"' => self.text(rest, false, tally),
                b'{' | b'[' => self.open(*byte, rest, tally),
                b'}' | b']' => {
                    self.close(tally);
                    rest
                }
                b',' | b':' | 0..=b' ' => rest,
                _ => self.bare(bytes, tally),
            };
        }
    }

    #[inline]
    fn text<'a>(&mut self, bytes: &'a [u8], escaped: bool, tally: &mut Tally) -> &'a [u8] {
        match closing_quote(bytes, escaped) {
            Ok(end) => {
                if self.skipped.is_none() {
                    self.token(&bytes[..end], true, tally);
                }
                &bytes[end + 1..]
            }
            Err(escaped) => self.suspend(bytes, Within::Text { escaped }),
        }
    }

    #[inline]
    fn bare<'a>(&mut self, bytes: &'a [u8], tally: &mut Tally) -> &'a [u8] {
        match bytes.iter().position(|byte| matches!(byte, b',' | b'}' | b']' | b'"' | 0..=b' ')) {
            Some(end) => {
                self.token(&bytes[..end], false, tally);
                &bytes[end..]
            }
            None => self.suspend(bytes, Within::Bare),
        }
    }

    #[cold]
    fn suspend(&mut self, bytes: &[u8], within: Within) -> &'static [u8] {
        if self.skipped.is_none() && (self.expects_key || self.wanted.is_some()) {
            self.carry(bytes);
        }
        self.within = within;
        &[]
    }

    fn carry(&mut self, bytes: &[u8]) {
        self.carried.extend_from_slice(&bytes[..bytes.len().min(MAX_TOKEN - self.carried.len())]);
    }

    #[inline]
    fn token(&mut self, end: &[u8], quoted: bool, tally: &mut Tally) {
        let token = if self.carried.is_empty() {
            &end[..end.len().min(MAX_TOKEN)]
        } else {
            self.carry(end);
            &self.carried
        };
        if self.expects_key {
            self.wanted = self.levels[self.top].shape.member(token);
            self.expects_key = false;
        } else {
            match self.wanted {
                Some(shape) if quoted => tally.value(shape.field, Value::Text(token)),
                Some(shape) if token != b"null" => tally.value(shape.field, Value::Bare(token)),
                _ => {}
            }
            self.after_value();
        }
        self.carried.clear();
    }

    fn open<'a>(&mut self, opener: u8, rest: &'a [u8], tally: &mut Tally) -> &'a [u8] {
        match self.wanted {
            Some(shape) if shape.is_container() && self.top + 1 < MAX_DEPTH => {
                let is_array = opener == b'[';
                if !is_array && shape.field == Field::Document {
                    tally.begin_document();
                }
                self.top += 1;
                self.levels[self.top] = Level { shape, is_array };
                self.after_value();
                return rest;
            }
            Some(shape) => tally.value(shape.field, Value::Nested),
            None => {}
        }
        self.skip(rest, Skipped { opener, depth: 1 })
    }

    fn close(&mut self, tally: &mut Tally) {
        let Level { shape, is_array } = self.levels[self.top];
        if !is_array {
            tally.end_object(shape.field);
        }
        self.top = self.top.saturating_sub(1);
        self.after_value();
    }

    /// The items of an array share its shape.
    fn after_value(&mut self) {
        let Level { shape, is_array } = self.levels[self.top];
        self.expects_key = !is_array;
        self.wanted = is_array.then_some(shape);
    }

    /// Brackets nest properly, so counting the kind that opened the container is enough.
    fn skip<'a>(&mut self, mut bytes: &'a [u8], Skipped { opener, mut depth }: Skipped) -> &'a [u8] {
        let closer = if opener == b'[' { b']' } else { b'}' };
        loop {
            let near = bytes.iter().take(8).position(|&byte| byte == b'"' || byte == opener || byte == closer);
            let Some(at) = near.or_else(|| memchr3(b'"', opener, closer, bytes)) else { break };
            let found = bytes[at];
            bytes = &bytes[at + 1..];
            if found == b'"' {
                match closing_quote(bytes, false) {
                    Ok(end) => bytes = &bytes[end + 1..],
                    Err(escaped) => {
                        self.within = Within::Text { escaped };
                        break;
                    }
                }
            } else if found == opener {
                depth += 1;
            } else if depth > 1 {
                depth -= 1;
            } else {
                self.skipped = None;
                self.after_value();
                return bytes;
            }
        }
        self.skipped = Some(Skipped { opener, depth });
        &[]
    }
}

/// Where the string ends, or else whether the slice ends in the middle of an escape.
#[inline]
fn closing_quote(bytes: &[u8], escaped: bool) -> Result<usize, bool> {
    let mut from = usize::from(escaped);
    loop {
        let Some(rest) = bytes.get(from..) else { return Err(true) };
        let Some(at) = quote_or_backslash(rest) else { return Err(false) };
        if rest[at] == b'"' {
            return Ok(from + at);
        }
        from += at + 2;
    }
}

/// Most strings are short keys, for which comparing a word at a time beats a call to `memchr2`.
#[inline]
fn quote_or_backslash(bytes: &[u8]) -> Option<usize> {
    const ONES: u64 = u64::from_ne_bytes([1; 8]);
    for (index, word) in bytes.as_chunks::<8>().0.iter().take(4).enumerate() {
        let marks = |byte: u8| {
            let zeroed = u64::from_le_bytes(*word) ^ (ONES * u64::from(byte));
            zeroed.wrapping_sub(ONES) & !zeroed & (ONES << 7)
        };
        let found = marks(b'"') | marks(b'\\');
        if found != 0 {
            return Some(index * 8 + found.trailing_zeros() as usize / 8);
        }
    }
    memchr2(b'"', b'\\', bytes)
}
