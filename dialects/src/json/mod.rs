//! A validating JSON cursor that builds nothing, and edits by position.
//!
//! It accepts exactly the documents that `serde_json` reads into a `Value`.

mod keys;
pub(crate) mod splice;
mod string;

use std::ops::Range;

pub(crate) use self::keys::Keys;
pub(crate) use self::string::Text;

/// The most objects and arrays that may be open at once.
pub const MAX_DEPTH: u32 = 127;

pub(crate) type Span = Range<usize>;
pub(crate) type Result<T = ()> = std::result::Result<T, Fault>;

/// The messages give no positions: some agents retry any error that has digits like those of a status.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Fault {
    #[error("the request body must be one JSON object, in UTF-8")]
    Syntax,
    #[error("the request body nests deeper than {MAX_DEPTH} levels; flatten it")]
    TooDeep,
    #[error("the request names `{0}` twice; send it once")]
    Twice(&'static str),
    #[error("the request has a key that only some servers would read as `{0}`; spell it that way")]
    Misspelt(&'static str),
    #[error("`{0}` has a value of the wrong type or out of range; see the provider's API reference")]
    BadValue(&'static str),
}

/// A member of an object, whose value is next.
#[derive(Clone, Copy)]
pub(crate) struct Field {
    /// As it is listed in [`Keys`].
    pub(crate) name: &'static str,
    /// Where its key starts.
    pub(crate) start: usize,
}

impl Field {
    pub(crate) fn bad(self) -> Fault {
        Fault::BadValue(self.name)
    }
}

pub(crate) struct Reader<'a> {
    text: &'a str,
    at: usize,
    depth: u32,
    /// Members and elements of the containers that were skipped so far.
    pub(crate) skipped_values: u64,
}

impl<'a> Reader<'a> {
    /// Runs `read` on a document that is one object.
    pub(crate) fn document<T>(bytes: &'a [u8], read: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        let text = simdutf8::basic::from_utf8(bytes).map_err(|_| Fault::Syntax)?;
        let mut reader = Self { text, at: 0, depth: 0, skipped_values: 0 };
        if reader.peek() != b'{' {
            return Err(Fault::Syntax);
        }
        let value = read(&mut reader)?;
        reader.peek();
        if reader.at == bytes.len() { Ok(value) } else { Err(Fault::Syntax) }
    }

    pub(crate) fn position(&self) -> usize {
        self.at
    }

    /// The first byte of the next token, or zero at the end.
    #[inline(always)]
    pub(crate) fn peek(&mut self) -> u8 {
        loop {
            match self.text.as_bytes().get(self.at) {
                Some(&byte) if byte > b' ' => return byte,
                Some(b' ' | b'\n' | b'\t' | b'\r') => self.at += 1,
                _ => return 0,
            }
        }
    }

    /// Checks the next value and moves past it.
    #[inline(always)]
    pub(crate) fn skip(&mut self) -> Result<Span> {
        let first = self.peek();
        let start = self.at;
        if first == b'"' {
            self.text()?;
        } else {
            self.skip_unquoted(first)?;
        }
        Ok(start..self.at)
    }

    fn skip_unquoted(&mut self, first: u8) -> Result {
        match first {
            b'{' => self.members(|reader, _| reader.skip_inner()).map(drop),
            b'[' => self.elements(Self::skip_inner).map(drop),
            b't' => self.literal("true"),
            b'f' => self.literal("false"),
            b'n' => self.literal("null"),
            _ => self.number(),
        }
    }

    #[inline(always)]
    fn skip_inner(&mut self) -> Result {
        self.skipped_values += 1;
        self.skip().map(drop)
    }

    /// Skips a field's value, and gives the span of the key and the value together.
    pub(crate) fn skip_member(&mut self, field: Field) -> Result<Span> {
        Ok(field.start..self.skip()?.end)
    }

    #[inline(always)]
    pub(crate) fn string(&mut self, field: Field) -> Result<Text<'a>> {
        if self.peek() == b'"' { self.text() } else { Err(field.bad()) }
    }

    pub(crate) fn boolean(&mut self, field: Field) -> Result<bool> {
        match self.raw()? {
            "true" => Ok(true),
            "false" => Ok(false),
            _ => Err(field.bad()),
        }
    }

    /// The next value as it is written.
    pub(crate) fn raw(&mut self) -> Result<&'a str> {
        let span = self.skip()?;
        self.text.get(span).ok_or(Fault::Syntax)
    }

    /// Calls `each` at the value of every member. It must move past the value.
    #[inline(always)]
    pub(crate) fn members(&mut self, mut each: impl FnMut(&mut Self, Text<'a>) -> Result) -> Result<Span> {
        self.container(b'}', |reader| {
            if reader.peek() != b'"' {
                return Err(Fault::Syntax);
            }
            let key = reader.text()?;
            if reader.peek() != b':' {
                return Err(Fault::Syntax);
            }
            reader.at += 1;
            each(reader, key)
        })
    }

    /// Calls `each` at every element of the array that is next. It must move past the element.
    #[inline(always)]
    pub(crate) fn elements(&mut self, mut each: impl FnMut(&mut Self) -> Result) -> Result<Span> {
        self.container(b']', |reader| {
            reader.peek();
            each(reader)
        })
    }

    #[inline(always)]
    fn container(&mut self, close: u8, mut each: impl FnMut(&mut Self) -> Result) -> Result<Span> {
        let start = self.at;
        self.at += 1;
        self.depth += 1;
        if self.depth > MAX_DEPTH {
            return Err(Fault::TooDeep);
        }
        if self.peek() != close {
            loop {
                each(self)?;
                match self.peek() {
                    b',' => self.at += 1,
                    next if next == close => break,
                    _ => return Err(Fault::Syntax),
                }
            }
        }
        self.at += 1;
        self.depth -= 1;
        Ok(start..self.at)
    }

    /// The string that is next.
    #[inline(always)]
    pub(crate) fn text(&mut self) -> Result<Text<'a>> {
        let text = Text::read(self.text, self.at).ok_or(Fault::Syntax)?;
        self.at = text.span().end;
        Ok(text)
    }

    fn rest(&self) -> &'a [u8] {
        self.text.as_bytes().get(self.at..).unwrap_or_default()
    }

    #[inline]
    fn literal(&mut self, word: &str) -> Result {
        if !self.rest().starts_with(word.as_bytes()) {
            return Err(Fault::Syntax);
        }
        self.at += word.len();
        Ok(())
    }

    fn number(&mut self) -> Result {
        let rest = self.rest();
        let length =
            rest.iter().take_while(|byte| matches!(byte, b'0'..=b'9' | b'-' | b'+' | b'.' | b'e' | b'E')).count();
        let number = &rest[..length];
        self.at += length;
        let small_integer =
            length < 19 && matches!(number, [b'0'] | [b'1'..=b'9', ..]) && number.iter().all(u8::is_ascii_digit);
        if small_integer || serde_json::from_slice::<f64>(number).is_ok() { Ok(()) } else { Err(Fault::Syntax) }
    }
}
