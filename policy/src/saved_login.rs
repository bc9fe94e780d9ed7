//! The sign-ins that agents' own CLIs save. They are only ever read: to renew one would sign its owner out.

use std::path::PathBuf;

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use jiff::Timestamp;
use secrecy::SecretString;
use serde_json::Value;

use crate::api::Api;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SavedLogin {
    ClaudeCode,
    /// Codex's, with a ChatGPT plan.
    ChatGpt,
    /// Codex's, with an API key.
    CodexKey,
}

pub struct SavedToken {
    pub value: SecretString,
    pub expires: Option<Timestamp>,
    /// The ChatGPT workspace that the user chose.
    pub account: Option<String>,
}

impl SavedLogin {
    pub const ALL: [Self; 3] = [Self::ClaudeCode, Self::ChatGpt, Self::CodexKey];

    /// The program that saves it, which is also the only one that a subscription is meant for.
    pub fn program(self) -> &'static str {
        if self == Self::ClaudeCode { "claude" } else { "codex" }
    }

    pub(crate) fn api(self) -> Api {
        if self == Self::ClaudeCode { Api::Anthropic } else { Api::OpenAi }
    }

    /// Where it is good, if not at its API's usual host.
    pub(crate) fn base_url(self) -> Option<&'static str> {
        (self == Self::ChatGpt).then_some("https://chatgpt.com/backend-api/codex")
    }

    pub fn file(self, env: &dyn Fn(&str) -> Option<String>) -> Option<PathBuf> {
        let (variable, folder, name) = match self {
            Self::ClaudeCode => ("CLAUDE_CONFIG_DIR", ".claude", ".credentials.json"),
            Self::ChatGpt | Self::CodexKey => ("CODEX_HOME", ".codex", "auth.json"),
        };
        let usual = || Some(PathBuf::from(env("HOME")?).join(folder));
        Some(env(variable).map(PathBuf::from).or_else(usual)?.join(name))
    }

    /// `None` if the file's `text` has no login of this kind.
    pub fn read(self, text: &str) -> Option<SavedToken> {
        let file: Value = serde_json::from_str(text).ok()?;
        let string = |value: &Value| value.as_str().filter(|text| !text.is_empty()).map(String::from);
        let token = |value: String, expires, account| Some(SavedToken { value: value.into(), expires, account });
        // An older Codex saves no mode, and prefers a key.
        let usual_mode = if file["OPENAI_API_KEY"].is_string() { "apikey" } else { "chatgpt" };
        match (self, file["auth_mode"].as_str().unwrap_or(usual_mode)) {
            (Self::ClaudeCode, _) => {
                let login = &file["claudeAiOauth"];
                let expires = login["expiresAt"].as_i64().and_then(|time| Timestamp::from_millisecond(time).ok());
                token(string(&login["accessToken"])?, expires, None)
            }
            (Self::ChatGpt, "chatgpt") => {
                let value = string(&file["tokens"]["access_token"])?;
                let expires = expiry_of(&value);
                token(value, expires, string(&file["tokens"]["account_id"]))
            }
            (Self::CodexKey, "apikey") => token(string(&file["OPENAI_API_KEY"])?, None, None),
            _ => None,
        }
    }
}

fn expiry_of(jwt: &str) -> Option<Timestamp> {
    let claims: Value = serde_json::from_slice(&URL_SAFE_NO_PAD.decode(jwt.split('.').nth(1)?).ok()?).ok()?;
    Timestamp::from_second(claims["exp"].as_i64()?).ok()
}
