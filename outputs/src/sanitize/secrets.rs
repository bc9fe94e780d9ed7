//! Credentials in what the agent asks to publish. Such a request is refused, since a post cannot be taken back.

use std::collections::BTreeSet;

use secrecy::ExposeSecret;
use serde_json::Value;

use super::fold;
use crate::{Context, Refusal};

/// How each kind of token starts, and the fewest characters that follow.
const SHAPES: [(&[&str], usize); 6] = [
    (&["ghp_", "gho_", "ghu_", "ghs_", "ghr_", "npm_", "hf_"], 34),
    (&["github_pat_", "sk-", "pypi-"], 40),
    (&["AIza"], 35),
    (&["xoxb-", "xoxp-", "sk_live_", "rk_live_"], 24),
    (&["glpat-"], 20),
    (&["AKIA", "ASIA"], 16),
];

/// Whether `text` holds what looks like a real token or private key. A placeholder such as `ghp_xxxx…` does not.
pub fn has_token_shape(text: &str) -> bool {
    let is_random = |rest: &str, least: usize| {
        let kinds = [u8::is_ascii_digit, u8::is_ascii_uppercase, u8::is_ascii_lowercase];
        let is_mixed = kinds.iter().filter(|kind| rest.as_bytes().iter().any(kind)).count() > 1;
        let has_long_part = rest.split(['-', '_']).any(|part| part.len() >= 12);
        let is_varied = BTreeSet::from_iter(rest.bytes()).len() >= 8 && !rest.contains("EXAMPLE");
        rest.len() >= least && is_mixed && has_long_part && is_varied
    };
    let is_token = |word: &str| {
        let rests = SHAPES.iter().flat_map(|(starts, least)| starts.iter().map(|it| (word.strip_prefix(it), *least)));
        rests.into_iter().any(|(rest, least)| rest.is_some_and(|rest| is_random(rest, least)))
    };
    let has_body = |key: &str| key.split_whitespace().take(8).any(|line| is_random(line, 60));
    let words = text.split(|c: char| !c.is_ascii_alphanumeric() && !"-_".contains(c));
    words.map(|word| word.trim_start_matches(['-', '_'])).any(is_token)
        || text.split("PRIVATE KEY-----").skip(1).any(has_body)
}

pub(crate) fn holds_known_secret(text: &str, context: &Context) -> bool {
    context.secrets.iter().any(|secret| text.contains(secret.expose_secret()))
}

/// Looks at every name and text in `value`, also as a reader would see it once invisible characters are gone.
pub(crate) fn check_for_secrets(value: &Value, context: &Context) -> Result<(), Refusal> {
    let check = |text: &str| {
        let holds_one = |text: &str| holds_known_secret(text, context) || has_token_shape(text);
        if holds_one(text) || holds_one(&fold(text).replace('\\', "")) { Err(Refusal::Secret) } else { Ok(()) }
    };
    match value {
        Value::String(text) => check(text),
        Value::Array(entries) => entries.iter().try_for_each(|entry| check_for_secrets(entry, context)),
        Value::Object(entries) => {
            entries.iter().try_for_each(|(name, entry)| check(name).and(check_for_secrets(entry, context)))
        }
        _ => Ok(()),
    }
}
