//! Reading known keys so that no server can read them otherwise.

use super::{Fault, Field, Reader, Result, Span};

/// The keys that are read in one kind of object: at most 64, in snake case.
pub(crate) struct Keys {
    names: &'static [&'static str],
    /// For each letter, one bit for each name that starts with it.
    by_initial: [u64; 26],
    camel_case_too: bool,
}

impl Keys {
    pub(crate) const fn new(names: &'static [&'static str]) -> Self {
        let mut by_initial = [0; 26];
        let mut index = 0;
        while index < names.len() {
            by_initial[(names[index].as_bytes()[0] - b'a') as usize] |= 1 << index;
            index += 1;
        }
        Self { names, by_initial, camel_case_too: false }
    }

    /// Google reads each key in snake case and in camel case.
    pub(crate) const fn google(names: &'static [&'static str]) -> Self {
        Self { camel_case_too: true, ..Self::new(names) }
    }

    /// The index of the name that `key` spells. A spelling that only lenient servers take for it is a fault.
    #[inline]
    pub(crate) fn find(&self, key: &str) -> Result<Option<usize>> {
        let initial = match key.as_bytes().first() {
            Some(&initial @ b'a'..=b'z') => Some(initial),
            _ => folded(key).next(),
        };
        let Some(&candidates) =
            initial.and_then(|initial| self.by_initial.get(usize::from(initial.wrapping_sub(b'a'))))
        else {
            return Ok(None);
        };
        if let Some(index) = bits(candidates).find(|&index| self.names[index] == key) {
            return Ok(Some(index));
        }
        match bits(candidates).find(|&index| folded(key).eq(self.names[index].bytes().filter(|&byte| byte != b'_'))) {
            Some(index) if !(self.camel_case_too && is_camel_case_of(key, self.names[index])) => {
                Err(Fault::Misspelt(self.names[index]))
            }
            found => Ok(found),
        }
    }
}

fn bits(mut set: u64) -> impl Iterator<Item = usize> {
    std::iter::from_fn(move || {
        let lowest = (set != 0).then(|| set.trailing_zeros() as usize);
        set &= set.wrapping_sub(1);
        lowest
    })
}

/// A key as the most lenient parsers see it: Go's ignore case and separators, and those in C stop at a zero.
fn folded(key: &str) -> impl Iterator<Item = u8> {
    key.chars().take_while(|&letter| letter != '\0').filter_map(|letter| match letter {
        '_' | '-' => None,
        '\u{17F}' => Some(b's'),
        '\u{212A}' => Some(b'k'),
        '\u{130}' | '\u{131}' => Some(b'i'),
        _ => Some(u8::try_from(letter).unwrap_or(u8::MAX).to_ascii_lowercase()),
    })
}

fn is_camel_case_of(key: &str, name: &str) -> bool {
    let mut after_underscore = false;
    key.bytes().eq(name.bytes().filter_map(|byte| {
        let capital = std::mem::replace(&mut after_underscore, byte == b'_');
        (byte != b'_').then_some(if capital { byte.to_ascii_uppercase() } else { byte })
    }))
}

impl Reader<'_> {
    /// Calls `each` for the listed members of the object that is next, unless they are null, and skips the rest.
    /// `owner` is blamed if no object is next.
    #[inline]
    pub(crate) fn fields(
        &mut self,
        owner: Field,
        keys: &Keys,
        mut each: impl FnMut(&mut Self, Field) -> Result,
    ) -> Result<Span> {
        self.all_fields(owner, keys, |reader, field| match field.name {
            "" => Ok(()),
            _ if reader.peek() == b'n' => Ok(()),
            _ => each(reader, field),
        })
    }

    /// Calls `each` for every member; those that are not listed have an empty name. A value that it leaves is skipped.
    #[inline]
    pub(crate) fn all_fields(
        &mut self,
        owner: Field,
        keys: &Keys,
        mut each: impl FnMut(&mut Self, Field) -> Result,
    ) -> Result<Span> {
        if self.peek() != b'{' {
            return Err(owner.bad());
        }
        let mut seen = 0_u64;
        self.members(|reader, key| {
            let name = match keys.find(&reader.key_text(key).decode())? {
                Some(index) if seen & 1 << index != 0 => return Err(Fault::Twice(keys.names[index])),
                Some(index) => {
                    seen |= 1 << index;
                    keys.names[index]
                }
                None => "",
            };
            reader.peek();
            let value = reader.at;
            each(reader, Field { name, start: key.start })?;
            if reader.at == value {
                reader.skip()?;
            }
            Ok(())
        })
    }

    /// Calls `each` for the objects in a list. Google, like some others, takes a lone object for a list of one.
    #[inline]
    pub(crate) fn objects(&mut self, owner: Field, mut each: impl FnMut(&mut Self) -> Result) -> Result<Span> {
        let mut one = |reader: &mut Self| match reader.peek() {
            b'{' => each(reader),
            b'[' => Err(owner.bad()),
            _ => reader.skip().map(drop),
        };
        if self.peek() == b'[' {
            return self.elements(one);
        }
        let start = self.at;
        one(self)?;
        Ok(start..self.at)
    }
}
