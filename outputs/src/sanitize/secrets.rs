//! Credentials in what the agent asks to publish. Such a request is refused, since a post cannot be taken back.

use std::cmp::Reverse;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use secrecy::{ExposeSecret, SecretString};
use serde_json::{Value, json};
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

/// Whether `text` holds one of the job's secrets, plainly, in hex or in base64.
pub fn holds_known_secret(text: &str, context: &Context) -> bool {
    KnownSecrets::new(&context.secrets).occur_in(text)
}

/// The ways in which ordinary tools write a job's secrets. The longest come first, as one may hold another.
pub struct KnownSecrets(pub(super) Vec<String>);

impl KnownSecrets {
    pub fn new(secrets: &[SecretString]) -> Self {
        let mut forms = Vec::new();
        for secret in secrets.iter().map(ExposeSecret::expose_secret) {
            let (hex, json) =
                (String::from_iter(secret.bytes().map(|byte| format!("{byte:02x}"))), json!(secret).to_string());
            // Base64 spells three bytes at a time, and the secret may start at any of them.
            let groups = |skip: usize| secret.as_bytes().get(skip..).map(|rest| &rest[..rest.len() / 3 * 3]);
            forms.extend((0..3).filter_map(groups).map(|bytes| BASE64_STANDARD.encode(bytes)));
            forms.extend([hex.to_uppercase(), hex, json[1..json.len() - 1].into(), secret.into()]);
        }
        forms.retain(|form| !form.is_empty());
        forms.sort_by_key(|form| Reverse(form.len()));
        Self(forms)
    }

    fn occur_in(&self, text: &str) -> bool {
        // Encoders break their lines, a patch starts each with a `+`, and JSON spells the breaks out.
        let joined = text.replace("\n+", "").replace(['\r', '\n'], "").replace("\\n", "");
        self.0.iter().any(|form| text.contains(form) || joined.contains(form))
    }

    /// A text in which a secret runs over several lines is left out whole.
    pub fn mask(&self, text: &str) -> String {
        let masked = self.0.iter().fold(text.to_owned(), |text, form| text.replace(form, "***"));
        if !self.0.is_empty() && self.occur_in(&masked) { "*** (this text held a secret)".into() } else { masked }
    }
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
