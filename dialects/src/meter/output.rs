//! Bounds the output of a stream that has not reported its usage, by the text that has gone by.
//!
//! Every event passes through here, so it only looks for the one key that holds new output and reads that value.

use std::sync::LazyLock;

use memchr::memmem::Finder;

use crate::Dialect;

/// How many tokens the text so far took. Reasoning that the provider does not show is not in it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct SeenOutput {
    /// One for each word, and for each event with text.
    pub at_least: u64,
    /// One for every two small letters, and for each other byte but a space before a word. Prose takes half of that.
    pub at_most: u64,
    /// A tool call has begun whose arguments the provider may hold back until they are whole.
    pub is_held_back: bool,
}

pub(super) struct OutputCounter {
    /// The key, with its quotes and its colon. In a JSON string a quote is escaped, so no text can pose as it.
    key: &'static Finder<'static>,
    state: State,
    /// Objects and arrays that are open within the value.
    depth: u32,
    /// The next string is a value, not a key.
    after_colon: bool,
    /// The last eight bytes of the latest key within the value.
    inner_key: u64,
    /// Some servers repeat an event's text in a second field, so only its longest counts towards `at_least`.
    event_words: u64,
    text: Text,
    /// The latest before an event's text, and the latest after it.
    gaps: [Gap; 2],
    pub(super) seen: SeenOutput,
}

/// Bytes of a value that hold no output. Event after event has the same, and comparing is quicker than reading.
#[derive(Default)]
struct Gap {
    bytes: Vec<u8>,
    depth_before: u32,
    depth_after: u32,
    ends_value: bool,
}

/// The string of output under way.
#[derive(Clone, Copy, Default)]
struct Text {
    words: u64,
    /// It has more than spaces.
    has_word: bool,
    previous: Class,
}

const MAX_GAP: usize = 256;

#[derive(Clone, Copy)]
enum State {
    /// The last slice ended this many bytes into the key.
    Seeking(usize),
    /// Right after the key, or else after output.
    AtGap {
        is_first: bool,
    },
    BetweenStrings,
    InString {
        role: Role,
        escaped: bool,
    },
}

#[derive(Clone, Copy, PartialEq)]
enum Role {
    Key,
    Output,
    /// A type, an id or a signature.
    Label,
}

#[derive(Clone, Copy, Default, PartialEq)]
enum Class {
    Space,
    /// The first of a pair of small letters.
    Letter,
    #[default]
    Other,
}

const fn last_eight(key: &str) -> u64 {
    let (mut packed, mut at) = (0, 0);
    while at < key.len() {
        packed = packed << 8 | key.as_bytes()[at] as u64;
        at += 1;
    }
    packed
}

const LABELS: [u64; 7] = [
    last_eight("type"),
    last_eight("role"),
    last_eight("id"),
    last_eight("signature"),
    last_eight("thoughtSignature"),
    last_eight("stop_reason"),
    last_eight("format"),
];
const HELD_BACK: [u64; 2] = [last_eight("partial_json"), last_eight("toolUse")];

impl OutputCounter {
    pub(super) fn new(dialect: Dialect) -> Self {
        static KEYS: LazyLock<[Finder<'static>; 3]> =
            LazyLock::new(|| [r#""delta":"#, r#""parts":"#, r#""text":"#].map(Finder::new));
        let key = match dialect {
            Dialect::Gemini => &KEYS[1],
            Dialect::Completions => &KEYS[2],
            _ => &KEYS[0],
        };
        Self {
            key,
            state: State::Seeking(0),
            depth: 0,
            after_colon: false,
            inner_key: 0,
            event_words: 0,
            text: Text::default(),
            gaps: Default::default(),
            seen: SeenOutput::default(),
        }
    }

    /// Takes JSON, or events that hold it, split anywhere.
    pub(super) fn feed(&mut self, mut bytes: &[u8]) {
        while !bytes.is_empty() {
            let used = match self.state {
                State::Seeking(matched) => self.seek(bytes, matched),
                State::AtGap { is_first } => self.gap(bytes, is_first),
                State::BetweenStrings => self.structure(bytes),
                State::InString { role: Role::Output, escaped } => self.string(bytes, Role::Output, escaped),
                State::InString { role, escaped } => self.string(bytes, role, escaped),
            };
            bytes = &bytes[used..];
        }
    }

    fn seek(&mut self, bytes: &[u8], matched: usize) -> usize {
        let key = self.key.needle();
        let (used, matched) = if matched > 0 {
            // Only a quote can begin the key anew, and the key's own second quote is followed by a colon or nothing.
            let restart =
                if key[matched - 1] == b'"' && bytes[0] == key[1] { 2 } else { usize::from(bytes[0] == b'"') };
            (1, if bytes[0] == key[matched] { matched + 1 } else { restart })
        } else if let Some(at) = self.key.find(bytes) {
            (at + key.len(), key.len())
        } else {
            let ending = (1..key.len()).rev().filter(|_| !bytes.ends_with(b"\n")).find(|n| bytes.ends_with(&key[..*n]));
            (bytes.len(), ending.unwrap_or(0))
        };
        self.state = State::Seeking(matched);
        if matched == key.len() {
            (self.state, self.depth, self.event_words) = (State::AtGap { is_first: true }, 0, 0);
        }
        used
    }

    /// Reads up to the next output, or the end of the value or of the slice.
    fn gap(&mut self, bytes: &[u8], is_first: bool) -> usize {
        let (known, depth_before) = (&self.gaps[usize::from(!is_first)], self.depth);
        (self.inner_key, self.text.words) = (0, 0);
        if !known.bytes.is_empty() && known.depth_before == depth_before && bytes.starts_with(&known.bytes) {
            let output = State::InString { role: Role::Output, escaped: false };
            (self.state, self.depth) = (if known.ends_value { State::Seeking(0) } else { output }, known.depth_after);
            return known.bytes.len();
        }
        (self.state, self.after_colon) = (State::BetweenStrings, is_first);
        let mut used = 0;
        let ends_value = loop {
            used += match self.state {
                State::Seeking(_) => break true,
                State::InString { role: Role::Output, .. } => break false,
                _ if used == bytes.len() => return used,
                State::InString { role, escaped } => self.string(&bytes[used..], role, escaped),
                _ => self.structure(&bytes[used..]),
            };
        };
        if used <= MAX_GAP {
            let gap = &mut self.gaps[usize::from(!is_first)];
            (gap.depth_before, gap.depth_after, gap.ends_value) = (depth_before, self.depth, ends_value);
            bytes[..used].clone_into(&mut gap.bytes);
        }
        used
    }

    fn structure(&mut self, bytes: &[u8]) -> usize {
        for (at, byte) in bytes.iter().enumerate() {
            match byte {
                b' ' => continue,
                b'"' => {
                    let role = match self.after_colon {
                        false => Role::Key,
                        true if LABELS.contains(&self.inner_key) => Role::Label,
                        true => Role::Output,
                    };
                    (self.state, self.inner_key, self.text.words) = (State::InString { role, escaped: false }, 0, 0);
                    return at + 1;
                }
                b'{' | b'[' => self.depth = self.depth.saturating_add(1),
                b'}' | b']' => self.depth = self.depth.saturating_sub(1),
                _ => {}
            }
            self.after_colon = *byte == b':';
            if self.depth == 0 {
                self.state = State::Seeking(0);
                return at + 1;
            }
        }
        bytes.len()
    }

    #[inline(always)]
    fn string(&mut self, bytes: &[u8], role: Role, mut escaped: bool) -> usize {
        let (mut text, mut at_most, mut used) = (self.text, 0, 0);
        self.state = loop {
            let Some(&byte) = bytes.get(used) else { break State::InString { role, escaped } };
            used += 1;
            // A line's end means that the event was damaged, and the next one must not be read as its text.
            if (byte == b'"' && !escaped) || byte == b'\n' || byte == b'\r' {
                self.seen.is_held_back |= HELD_BACK.contains(&self.inner_key);
                self.after_colon = false;
                break match role {
                    _ if self.depth == 0 || byte != b'"' => State::Seeking(0),
                    Role::Output => State::AtGap { is_first: false },
                    Role::Key | Role::Label => State::BetweenStrings,
                };
            }
            match role {
                Role::Key => self.inner_key = self.inner_key << 8 | u64::from(byte),
                Role::Output if !escaped => at_most += text.count(byte),
                Role::Output | Role::Label => {}
            }
            escaped = byte == b'\\' && !escaped;
        };
        self.seen.at_most += at_most;
        self.seen.at_least += text.words.saturating_sub(self.event_words);
        (self.text, self.event_words) = (text, self.event_words.max(text.words));
        used
    }
}

impl Text {
    /// Returns the most tokens that the byte can add.
    #[inline(always)]
    fn count(&mut self, byte: u8) -> u64 {
        // No token spans two events.
        let is_first = self.words == 0;
        self.words += u64::from(is_first || (self.previous == Class::Space && byte != b' ' && self.has_word));
        self.has_word = byte != b' ' || (self.has_word && !is_first);
        let lone_space = self.previous == Class::Space && !byte.is_ascii_alphabetic();
        let (tokens, class) = match byte {
            b' ' => (0, Class::Space),
            b'a'..=b'z' if self.previous == Class::Letter && !is_first => (0, Class::Other),
            b'a'..=b'z' => (1, Class::Letter),
            _ => (1, Class::Other),
        };
        self.previous = class;
        tokens + u64::from(lone_space)
    }
}
