//! Masks secrets in whatever goes back to the agent.
//!
//! A mask is as long as what it hides, so lengths and frames around it stay valid.

use std::sync::Arc;

use base64::Engine;
use base64::engine::general_purpose::{STANDARD_NO_PAD, URL_SAFE_NO_PAD};
use http::{HeaderMap, HeaderName, HeaderValue};
use memchr::memmem::Finder;

/// Shorter keys are the dummies that local servers ask for, such as `ollama`. Masking those would damage replies.
pub const SHORTEST_SECRET: usize = 8;
/// A chunk that ends in this much of a secret waits for the next one. Waiting on less would stall live streams by chance.
const SHORTEST_HELD: usize = 4;
const MASK: u8 = b'*';

/// The spellings in which some secrets could come back. Deliberately not `Debug`.
#[derive(Clone, Default)]
pub struct Needles {
    finders: Vec<Finder<'static>>,
    /// Most headers are shorter than this, and need no search.
    shortest: usize,
}

impl Needles {
    pub(crate) fn add(&mut self, secret: &str) {
        if secret.len() < SHORTEST_SECRET {
            return;
        }
        let json = serde_json::Value::from(secret).to_string();
        let json = &json[1..json.len() - 1];
        let mut spellings = vec![secret.to_owned(), json.to_owned(), json.replace('/', "\\/")];
        spellings.push(url::form_urlencoded::byte_serialize(secret.as_bytes()).collect());
        // Inside longer base64 text, a secret can start at any of three offsets. The characters at its edges also
        // depend on its neighbours, so they are left out.
        for offset in 0..3 {
            let shifted = [&[0; 2][..offset], secret.as_bytes()].concat();
            let own = (offset * 8).div_ceil(6)..shifted.len() * 8 / 6;
            spellings.extend(
                [STANDARD_NO_PAD, URL_SAFE_NO_PAD].map(|base64| base64.encode(&shifted)[own.clone()].to_owned()),
            );
        }
        for spelling in spellings {
            if !self.finders.iter().any(|known| known.needle() == spelling.as_bytes()) {
                self.push(Finder::new(&spelling).into_owned());
            }
        }
    }

    fn push(&mut self, finder: Finder<'static>) {
        let length = finder.needle().len();
        self.shortest = if self.finders.is_empty() { length } else { self.shortest.min(length) };
        self.finders.push(finder);
    }

    pub(crate) fn extend(&mut self, other: &Self) {
        other.finders.iter().for_each(|finder| self.push(finder.clone()));
    }

    /// Finds the first secret as it is written.
    pub(crate) fn plain(&self) -> Option<&Finder<'static>> {
        self.finders.first()
    }

    pub(crate) fn occur_in(&self, bytes: &[u8]) -> bool {
        bytes.len() >= self.shortest && self.finders.iter().any(|finder| finder.find(bytes).is_some())
    }

    pub(crate) fn mask(&self, bytes: &mut [u8]) {
        for finder in &self.finders {
            let mut from = 0;
            while let Some(found) = finder.find(&bytes[from..]) {
                let start = from + found;
                from = start + finder.needle().len();
                bytes[start..from].fill(MASK);
            }
        }
    }

    pub(crate) fn mask_headers(&self, headers: &mut HeaderMap) {
        for value in headers.values_mut().filter(|value| self.occur_in(value.as_bytes())) {
            let mut bytes = value.as_bytes().to_vec();
            self.mask(&mut bytes);
            *value = HeaderValue::from_bytes(&bytes).unwrap_or(HeaderValue::from_static("*"));
        }
        let telling: Vec<HeaderName> = headers.keys().filter(|name| self.occur_in(name.as_ref())).cloned().collect();
        for name in telling {
            headers.remove(name);
        }
    }

    /// The length of the longest end of `bytes` with which a secret begins.
    fn unfinished(&self, bytes: &[u8]) -> usize {
        let longest = |needle: &[u8]| {
            let tail = &bytes[bytes.len().saturating_sub(needle.len() - 1)..];
            memchr::memchr_iter(needle[0], tail).find(|at| needle.starts_with(&tail[*at..])).map(|at| tail.len() - at)
        };
        self.finders.iter().filter_map(|finder| longest(finder.needle())).max().unwrap_or(0)
    }
}

/// Masks a stream, also where a secret is split across chunks.
pub(crate) struct Scrubber {
    pub(crate) needles: Arc<Needles>,
    /// The end of the stream so far, if a secret begins with it.
    unfinished: Vec<u8>,
    /// How much of `unfinished` has already been passed on.
    released: usize,
}

impl Scrubber {
    pub(crate) fn new(needles: Arc<Needles>) -> Self {
        Self { needles, unfinished: Vec::new(), released: 0 }
    }

    /// Turns the next chunk into the bytes that may be passed on now.
    pub(crate) fn scrub(&mut self, chunk: &mut Vec<u8>, last: bool) {
        if !self.unfinished.is_empty() {
            chunk.splice(..0, self.unfinished.drain(..));
        }
        self.needles.mask(chunk);
        let unfinished = if last { 0 } else { self.needles.unfinished(chunk) };
        let start = chunk.len() - unfinished;
        self.unfinished.extend_from_slice(&chunk[start..]);
        let end = if unfinished < SHORTEST_HELD { chunk.len() } else { start.max(self.released) };
        chunk.truncate(end);
        chunk.drain(..self.released);
        self.released = end - start;
    }
}

#[cfg(test)]
mod tests {
    use base64::engine::general_purpose::STANDARD;

    use super::*;

    const KEY: &str = "sk-sk/real+Key-0123456789";

    fn scrubbed<'a>(chunks: impl IntoIterator<Item = &'a [u8]>) -> String {
        let mut needles = Needles::default();
        needles.add(KEY);
        let mut scrubber = Scrubber::new(Arc::new(needles));
        let mut all = Vec::new();
        for (chunk, last) in chunks.into_iter().map(|chunk| (chunk, false)).chain([(&[][..], true)]) {
            let mut chunk = chunk.to_vec();
            scrubber.scrub(&mut chunk, last);
            all.extend(chunk);
        }
        String::from_utf8(all).unwrap()
    }

    #[test]
    fn a_secret_is_masked_however_it_is_split() {
        let text = format!("sk-sk-{KEY}{KEY} and sk-sk/real");
        for size in 1..text.len() {
            let out = scrubbed(text.as_bytes().chunks(size));
            assert_eq!(out.len(), text.len());
            assert!(out.starts_with("sk-sk-") && out.ends_with("* and sk-sk/real"), "{size}: {out}");
            assert!(out.matches('*').count() >= 2 * (KEY.len() + 1 - SHORTEST_HELD), "{size}: {out}");
        }
    }

    #[test]
    fn encoded_echoes_are_masked() {
        let mut echoes = vec![KEY.replace('/', "\\/"), KEY.replace('/', "%2F").replace('+', "%2B")];
        echoes.extend(["", "u:", "git:"].map(|user| STANDARD.encode(format!("{user}{KEY}!"))));
        for echo in echoes {
            assert!(scrubbed([echo.as_bytes()]).matches('*').count() >= KEY.len(), "{echo}");
        }
    }

    #[test]
    fn other_text_passes_unchanged() {
        for seed in 0..200 {
            let mut random = fastrand::Rng::with_seed(seed);
            let text: String = (0..40).map(|_| &KEY[..random.usize(..KEY.len())]).collect();
            assert_eq!(scrubbed(text.as_bytes().chunks(random.usize(1..30))), text);
        }
    }

    #[test]
    fn a_whole_event_is_never_held_back() {
        let mut needles = Needles::default();
        needles.add(KEY);
        let mut event = b"data: {\"text\":\"sk-sk\"}\n\n".to_vec();
        Scrubber::new(Arc::new(needles)).scrub(&mut event, false);
        assert!(event.ends_with(b"\n\n"));
    }
}
