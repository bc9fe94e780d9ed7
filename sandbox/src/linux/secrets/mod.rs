//! Finds the secrets in a file's text and puts placeholders in their place. There is no I/O here.

mod names;
mod tokens;

use std::ops::Range;

use memchr::memmem;
use secrecy::{ExposeSecret, SecretSlice};
use tollgate_diagnostics::tokens::{has_random_run, looks_random};

pub(super) use self::names::{Kind, is_among, is_draft_of, is_named_like_settings};
use super::git;
use crate::Secret;

/// Stands for a token that Tollgate was not given, and so cannot put back on the way out.
pub(super) const PLACEHOLDER: &str = "tollgate-hidden";
/// A shorter value may well turn up in another file by chance.
const SHORTEST_TO_FOLLOW: usize = 12;
const UTF_16: &[u8] = b"\xff\xfe";

/// A file as the command sees it.
pub(super) struct Redacted {
    pub content: Vec<u8>,
    /// The configured secrets that it held.
    pub keys: Vec<String>,
    /// The other tokens that it held.
    pub tokens: Vec<SecretSlice<u8>>,
}

/// The values that are looked for in every file.
#[derive(Default)]
pub(super) struct Secrets {
    configured: Vec<Secret>,
    /// Tokens of hidden files, by which a copy is known whatever its name.
    followed: Vec<SecretSlice<u8>>,
}

impl Secrets {
    pub(super) fn new(configured: Vec<Secret>) -> Self {
        Self { configured, followed: Vec::new() }
    }

    pub(super) fn is_empty(&self) -> bool {
        self.configured.is_empty()
    }

    /// The configured secrets that nobody could have typed by chance.
    pub(super) fn unmistakable(&self) -> impl Iterator<Item = &Secret> {
        self.configured.iter().filter(|secret| looks_random(secret.value.expose_secret().as_bytes(), 20))
    }

    pub(super) fn follow(&mut self, tokens: Vec<SecretSlice<u8>>) {
        for token in tokens.into_iter().filter(|token| token.expose_secret().len() >= SHORTEST_TO_FOLLOW) {
            if !self.followed.iter().any(|known| known.expose_secret() == token.expose_secret()) {
                self.followed.push(token);
            }
        }
    }

    /// The command can read `text`, so a file of its own may hold these tokens too.
    pub(super) fn unfollow_those_in(&mut self, text: &[u8]) {
        self.followed.retain(|token| memmem::find(text, token.expose_secret()).is_none());
    }

    pub(super) fn follows_any(&self) -> bool {
        !self.followed.is_empty()
    }

    /// `None` if `text` holds no secret.
    pub(super) fn redact(&self, kind: Kind, text: &[u8]) -> Option<Redacted> {
        // Windows PowerShell saves text in UTF-16.
        if !text.starts_with(UTF_16) {
            return self.redact_bytes(kind, text);
        }
        // Another shell may have added plain lines, or the file may only begin like such a text.
        let plain = self.redact_bytes(if kind > Kind::Credentials { Kind::Credentials } else { kind }, text);
        let text = plain.as_ref().map_or(text, |plain| &plain.content);
        let units: Vec<_> = text.as_chunks().0.iter().skip(1).copied().map(u16::from_le_bytes).collect();
        let Some(mut redacted) = self.redact_bytes(kind, String::from_utf16_lossy(&units).as_bytes()) else {
            return plain;
        };
        let narrow = String::from_utf8_lossy(&redacted.content).into_owned();
        redacted.content = [0xfeff].into_iter().chain(narrow.encode_utf16()).flat_map(u16::to_le_bytes).collect();
        if let Some(mut plain) = plain {
            plain.keys.retain(|key| !redacted.keys.contains(key));
            redacted.keys.extend(plain.keys);
            redacted.tokens.extend(plain.tokens);
        }
        Some(redacted)
    }

    fn redact_bytes(&self, kind: Kind, text: &[u8]) -> Option<Redacted> {
        let stripped = (kind == Kind::GitSettings).then(|| git::without_credentials(text)).flatten();
        let (stripped, mut tokens) = stripped.map_or((None, Vec::new()), |(text, tokens)| (Some(text), tokens));
        let text = stripped.as_deref().unwrap_or(text);

        let mut keys = Vec::new();
        let mut spans: Vec<(Range<usize>, &str)> = Vec::new();
        for secret in &self.configured {
            let before = spans.len();
            let found = occurrences(text, secret.value.expose_secret().as_bytes());
            spans.extend(found.map(|span| (span, secret.placeholder.as_deref().unwrap_or(PLACEHOLDER))));
            keys.extend((spans.len() > before && !keys.contains(&secret.name)).then(|| secret.name.clone()));
        }
        // A password such as `myapp_dev_password` may well be in the project's own files too.
        let followed = self.followed.iter().map(ExposeSecret::expose_secret);
        let followed = followed.filter(|token| kind > Kind::KnownValues || has_random_run(token));
        let followed = followed.flat_map(|token| occurrences(text, token));
        let others: Vec<_> = tokens::find(kind, text).into_iter().chain(followed).collect();
        let key_spans = spans.len();
        for span in others {
            if !spans[..key_spans].iter().any(|(key, _)| *key == span) {
                tokens.push(text[span.clone()].to_vec().into());
                spans.push((span, PLACEHOLDER));
            }
        }
        if kind == Kind::Whole {
            tokens.push(text.trim_ascii().to_vec().into());
            return Some(Redacted { content: Vec::new(), keys, tokens });
        }
        (stripped.is_some() || !spans.is_empty()).then(|| Redacted { content: replace(text, spans), keys, tokens })
    }
}

fn occurrences<'a>(text: &'a [u8], value: &'a [u8]) -> impl Iterator<Item = Range<usize>> + 'a {
    memmem::find_iter(text, value).map(|at| at..at + value.len())
}

/// Spans that overlap share the first one's placeholder.
fn replace(text: &[u8], mut spans: Vec<(Range<usize>, &str)>) -> Vec<u8> {
    // A program or a database breaks if its parts move.
    if text.contains(&0) {
        let mut masked = text.to_vec();
        spans.into_iter().for_each(|(span, _)| masked[span].fill(b'*'));
        return masked;
    }
    spans.sort_by_key(|(span, _)| span.start);
    let (mut result, mut done) = (Vec::with_capacity(text.len()), 0);
    for (span, placeholder) in spans {
        if span.start >= done {
            result.extend(&text[done..span.start]);
            result.extend(placeholder.as_bytes());
        }
        done = done.max(span.end);
    }
    result.extend(&text[done..]);
    result
}

#[cfg(test)]
mod tests;
