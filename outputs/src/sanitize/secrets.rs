//! Credentials in what the agent asks to publish. Such a request is refused, since a post cannot be taken back.

use secrecy::ExposeSecret;
use serde_json::Value;
use tollgate_diagnostics::tokens::{has_random_run, is_token, looks_random};

use super::fold;
use crate::{Context, Refusal};

/// Whether `text` holds what looks like a real token or private key. A placeholder such as `ghp_xxxx…` does not.
pub fn has_token_shape(text: &str) -> bool {
    let is_base64 = |line: &str| looks_random(line.as_bytes(), 60) && has_random_run(line.as_bytes());
    let has_body = |key: &str| key.split_whitespace().take(8).any(is_base64);
    let words = text.split(|c: char| !c.is_ascii_alphanumeric() && !"-_".contains(c));
    words.map(|word| word.trim_start_matches(['-', '_']).as_bytes()).any(is_token)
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
