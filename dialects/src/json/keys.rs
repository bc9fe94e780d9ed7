//! Reading known keys so that no server can read them otherwise.

use super::{Fault, Field, Reader, Result, Span};

/// Real requests nest the objects that we look into about ten deep, and each level takes far more stack than a skip.
const MAX_READ_DEPTH: u32 = 24;

/// The keys that are read in one kind of object: at most 64, in snake case or as AWS spells them.
pub(crate) struct Keys {
    names: &'static [&'static str],
    /// Sets of names, one bit for each: by first and last letter, by length, and by length without underscores.
    by_initial: [u64; 32],
    by_final: [u64; 32],
    by_length: [u64; 64],
    by_letters: [u64; 64],
    camel_case_too: bool,
}

impl Keys {
    pub(crate) const fn new(names: &'static [&'static str]) -> Self {
        let mut keys = Self {
            names,
            by_initial: [0; 32],
            by_final: [0; 32],
            by_length: [0; 64],
            by_letters: [0; 64],
            camel_case_too: false,
        };
        let mut index = 0;
        while index < names.len() {
            let name = names[index].as_bytes();
            keys.by_initial[name[0] as usize % 32] |= 1 << index;
            keys.by_final[name[name.len() - 1] as usize % 32] |= 1 << index;
            keys.by_length[name.len()] |= 1 << index;
            keys.by_letters[letters(name)] |= 1 << index;
            index += 1;
        }
        keys
    }

    /// Google reads each key in snake case and in camel case.
    pub(crate) const fn google(names: &'static [&'static str]) -> Self {
        Self { camel_case_too: true, ..Self::new(names) }
    }

    /// The index of the name that `key` spells. A spelling that only lenient servers take for it is a fault.
    #[inline(always)]
    fn find(&self, key: &str) -> Result<Option<usize>> {
        let bytes = key.as_bytes();
        let (Some(&first), Some(&last)) = (bytes.first(), bytes.last()) else { return Ok(None) };
        let same_ends = self.by_initial[usize::from(first % 32)] & self.by_final[usize::from(last % 32)];
        let candidates = same_ends & self.by_length[bytes.len() % 64];
        if let Some(index) = bits(candidates).find(|&index| same(self.names[index].as_bytes(), bytes)) {
            return Ok(Some(index));
        }
        // Most keys that are not listed can be ruled out without folding them.
        let ordinary = |byte: &u8| byte.is_ascii_alphabetic() || *byte == b'_';
        let unrelated =
            first != b'_' && last != b'_' && (same_ends == 0 || same_ends & self.by_letters[letters(bytes) % 64] == 0);
        if unrelated && bytes.iter().all(ordinary) { Ok(None) } else { self.find_folded(key) }
    }

    fn find_folded(&self, key: &str) -> Result<Option<usize>> {
        let candidates = folded(key).next().map_or(0, |initial| self.by_initial[usize::from(initial % 32)]);
        match bits(candidates).find(|&index| folded(key).eq(folded(self.names[index]))) {
            Some(index) if !(self.camel_case_too && is_camel_case_of(key, self.names[index])) => {
                Err(Fault::Misspelt(self.names[index]))
            }
            found => Ok(found),
        }
    }
}

/// Most keys are four to eight bytes long, which takes two comparisons and no call.
#[inline(always)]
fn same(name: &[u8], key: &[u8]) -> bool {
    if matches!(name.len(), 4..=8) && name.len() == key.len() {
        name.first_chunk::<4>() == key.first_chunk() && name.last_chunk::<4>() == key.last_chunk()
    } else {
        name == key
    }
}

const fn letters(mut key: &[u8]) -> usize {
    let mut count = 0;
    while let [first, rest @ ..] = key {
        count += (*first != b'_') as usize;
        key = rest;
    }
    count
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
    #[inline(always)]
    pub(crate) fn fields(
        &mut self,
        owner: Field,
        keys: &Keys,
        mut each: impl FnMut(&mut Self, Field) -> Result,
    ) -> Result<Span> {
        self.all_fields(owner, keys, |reader, field| {
            if field.name.is_empty() || reader.peek() == b'n' { Ok(()) } else { each(reader, field) }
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
        if self.peek() != b'{' || self.depth >= MAX_READ_DEPTH {
            return Err(owner.bad());
        }
        let mut seen = 0_u64;
        self.members(|reader, key| {
            let name = match keys.find(&key.decode())? {
                Some(index) if seen & 1 << index != 0 => return Err(Fault::Twice(keys.names[index])),
                Some(index) => {
                    seen |= 1 << index;
                    keys.names[index]
                }
                None => "",
            };
            reader.peek();
            let value = reader.at;
            each(reader, Field { name, start: key.span().start })?;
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
