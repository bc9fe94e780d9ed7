//! The provider APIs that Tollgate can meter.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// A family of routes, with its own way to present a key and its own price list.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Api {
    OpenAi,
    Anthropic,
    Copilot,
    Gemini,
    Vertex,
}

impl Api {
    /// In port order.
    pub const ALL: [Self; 5] = [Self::OpenAi, Self::Anthropic, Self::Copilot, Self::Gemini, Self::Vertex];

    /// Also the name of the built-in provider that speaks this API.
    pub fn name(self) -> &'static str {
        match self {
            Self::OpenAi => "openai",
            Self::Anthropic => "anthropic",
            Self::Copilot => "copilot",
            Self::Gemini => "gemini",
            Self::Vertex => "vertex",
        }
    }

    /// Where the built-in provider answers inside the sandbox.
    pub fn port(self) -> u16 {
        10000 + self as u16
    }
}
