//! Finding the end of a string, which is where a request's bytes are.

use std::borrow::Cow;

use fearless_simd::prelude::*;
use fearless_simd::{Level, dispatch, u8x16, u8x64};

use super::Span;

const LAST_CONTROL: u8 = 0x1F;

/// A valid JSON string, decoded only on demand.
#[derive(Clone, Copy)]
pub(crate) struct Text<'a> {
    document: &'a str,
    /// The positions of the quotes.
    open: usize,
    close: usize,
    escaped: bool,
}

impl<'a> Text<'a> {
    /// The string whose opening quote is at `open`.
    #[inline(always)]
    pub(super) fn read(document: &'a str, open: usize) -> Option<Self> {
        let (close, escaped) = closing_quote(document.as_bytes(), open + 1)?;
        Some(Self { document, open, close, escaped })
    }

    #[inline(always)]
    pub(crate) fn decode(self) -> Cow<'a, str> {
        if self.escaped {
            unescape(self.document.get(self.span()).unwrap_or_default()).into()
        } else {
            self.document.get(self.open + 1..self.close).unwrap_or_default().into()
        }
    }

    /// With the quotes.
    pub(crate) fn span(self) -> Span {
        self.open..self.close + 1
    }
}

#[cold]
fn unescape(quoted: &str) -> String {
    serde_json::from_str(quoted).unwrap_or_default()
}

/// The position of the quote that closes the string whose content starts at `at`, and whether it has escapes.
#[inline(always)]
fn closing_quote(bytes: &[u8], mut at: usize) -> Option<(usize, bool)> {
    // Most strings are keys and names, which end before a choice of instructions would pay.
    for chunk in bytes.get(at..)?.as_chunks::<16>().0.iter().take(2) {
        let found = dispatch!(Level::baseline(), simd => {
            let lanes = u8x16::from_slice(simd, chunk);
            (lanes.simd_eq(b'"') | lanes.simd_eq(b'\\') | lanes.simd_le(LAST_CONTROL)).to_bitmask()
        });
        if found != 0 {
            at += found.trailing_zeros() as usize;
            if bytes.get(at) == Some(&b'"') {
                return Some((at, false));
            }
            break;
        }
        at += 16;
    }
    closing_quote_of_long(bytes, at)
}

#[inline(never)]
fn closing_quote_of_long(bytes: &[u8], at: usize) -> Option<(usize, bool)> {
    dispatch!(Level::new(), simd => closing_quote_among_escapes(simd, bytes, at))
}

/// Source code has an escape every few words. Bit masks over 64 bytes avoid a mispredicted branch for each.
#[inline(always)]
fn closing_quote_among_escapes(simd: impl Simd, bytes: &[u8], mut at: usize) -> Option<(usize, bool)> {
    const ODD_BITS: u64 = 0xAAAA_AAAA_AAAA_AAAA;
    let (mut first_is_escaped, mut escapes, mut checked_to) = (0, 0, 0);
    loop {
        let rest = bytes.get(at..)?;
        let lanes = match rest.first_chunk::<64>() {
            Some(block) => u8x64::from_slice(simd, block),
            None => {
                // The padding is control characters, which end the search.
                let mut block = [0; 64];
                block[..rest.len()].copy_from_slice(rest);
                u8x64::from_slice(simd, &block)
            }
        };
        let (is_quote, is_backslash) = (lanes.simd_eq(b'"'), lanes.simd_eq(b'\\'));
        let backslashes = is_backslash.to_bitmask();
        // The subtraction borrows through each run of backslashes, which tells runs of odd length from even ones.
        let starts = backslashes & !first_is_escaped;
        let codes = ((starts << 1) | ODD_BITS).wrapping_sub(starts) ^ ODD_BITS;
        let escaped = codes ^ (backslashes | first_is_escaped);
        first_is_escaped = (codes & backslashes) >> 63;

        let stops = (is_quote | lanes.simd_le(LAST_CONTROL)).to_bitmask() & !escaped;
        let within = escaped & stops.wrapping_sub(1) & !stops;
        escapes |= within;
        let mut unusual = within & !(is_quote | is_backslash | lanes.simd_eq(b'n') | lanes.simd_eq(b't')).to_bitmask();
        if unusual != 0 {
            unusual &= !simple_unicode_escapes(lanes);
        }
        while unusual != 0 {
            let position = at + unusual.trailing_zeros() as usize;
            if position >= checked_to {
                checked_to = position + escape_length(bytes.get(position..)?)?;
            }
            unusual &= unusual - 1;
        }
        if stops != 0 {
            let end = at + stops.trailing_zeros() as usize;
            return (bytes.get(end) == Some(&b'"')).then_some((end, escapes != 0));
        }
        at += 64;
    }
}

/// Each `u` before four hex digits that cannot be a surrogate's. Python escapes every non-Latin letter so.
#[inline(always)]
fn simple_unicode_escapes(lanes: u8x64<impl Simd>) -> u64 {
    let lower_case = lanes | 0x20;
    let hex = ((lanes - b'0').simd_le(9) | (lower_case - b'a').simd_le(5)).to_bitmask();
    let (u, d) = (lanes.simd_eq(b'u').to_bitmask(), lower_case.simd_eq(b'd').to_bitmask());
    u & ((hex & !d) >> 1) & (hex >> 2) & (hex >> 3) & (hex >> 4)
}

/// The length of the valid escape that follows a backslash. Both halves of a surrogate pair are one escape.
fn escape_length(escape: &[u8]) -> Option<usize> {
    let unit = |at: usize| {
        let digits = escape.get(at..at + 4)?;
        digits.iter().try_fold(0, |unit, &digit| Some(unit << 4 | char::from(digit).to_digit(16)?))
    };
    match escape.first()? {
        b'r' | b'b' | b'f' | b'/' => Some(1),
        b'u' => match unit(1)? {
            0xD800..=0xDBFF => (escape.get(5..7)? == b"\\u" && matches!(unit(7)?, 0xDC00..=0xDFFF)).then_some(11),
            0xDC00..=0xDFFF => None,
            _ => Some(5),
        },
        _ => None,
    }
}
