//! How a client calls each provider's API.

use serde_json::{Value, json};

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Api {
    Anthropic,
    Chat,
    Responses,
    Copilot,
    Gemini,
    Vertex,
    /// Claude through `invoke`. It is not in `ALL`, since it has a workload of its own.
    Bedrock,
}

impl Api {
    pub(crate) const ALL: [Self; 6] =
        [Self::Anthropic, Self::Chat, Self::Responses, Self::Copilot, Self::Gemini, Self::Vertex];

    pub(crate) fn title(self) -> String {
        if matches!(self, Self::Chat | Self::Responses) { format!("OpenAI {self:?}") } else { format!("{self:?}") }
    }

    pub(crate) fn provider(self) -> Provider {
        let (name, host, port, key_header) = match self {
            Self::Chat | Self::Responses => ("openai", "api.openai.com", 10_000, "authorization: Bearer"),
            Self::Anthropic => ("anthropic", "api.anthropic.com", 10_001, "x-api-key:"),
            Self::Copilot => ("copilot", "api.githubcopilot.com", 10_002, "authorization: Bearer"),
            Self::Gemini => ("gemini", "generativelanguage.googleapis.com", 10_003, "x-goog-api-key:"),
            Self::Vertex => ("vertex", "aiplatform.googleapis.com", 10_004, "x-goog-api-key:"),
            Self::Bedrock => ("bedrock", "bedrock-runtime.us-east-1.amazonaws.com", 809, "authorization: Bearer"),
        };
        Provider { name, host, port, key_header }
    }

    pub(crate) fn model(self) -> &'static str {
        match self {
            Self::Anthropic => "claude-sonnet-4-6",
            Self::Bedrock => "us.anthropic.claude-sonnet-4-6",
            Self::Chat | Self::Responses | Self::Copilot => "gpt-5.4",
            Self::Gemini | Self::Vertex => "gemini-2.5-pro",
        }
    }

    pub(crate) fn target(self, stream: bool) -> String {
        let (model, action) = (self.model(), if stream { "streamGenerateContent?alt=sse" } else { "generateContent" });
        match self {
            Self::Anthropic => "/v1/messages".into(),
            Self::Bedrock => format!("/model/{model}/invoke{}", if stream { "-with-response-stream" } else { "" }),
            Self::Chat => "/v1/chat/completions".into(),
            Self::Responses => "/v1/responses".into(),
            Self::Copilot => "/chat/completions".into(),
            Self::Gemini => format!("/v1beta/models/{model}:{action}"),
            Self::Vertex => format!("/v1/publishers/google/models/{model}:{action}"),
        }
    }

    /// A request with one message, and a `cap` on the tokens of its reply.
    pub(crate) fn question(self, text: &str, cap: u64, stream: bool) -> Value {
        let (model, messages) = (self.model(), json!([{ "role": "user", "content": text }]));
        match self {
            Self::Anthropic => json!({ "model": model, "max_tokens": cap, "stream": stream, "messages": messages }),
            Self::Bedrock => {
                json!({ "anthropic_version": "bedrock-2023-05-31", "max_tokens": cap, "messages": messages })
            }
            Self::Chat | Self::Copilot => {
                json!({ "model": model, "max_completion_tokens": cap, "stream": stream, "messages": messages })
            }
            Self::Responses => json!({ "model": model, "max_output_tokens": cap, "stream": stream, "input": messages }),
            Self::Gemini | Self::Vertex => json!({
                "contents": [{ "role": "user", "parts": [{ "text": text }] }],
                "generationConfig": { "maxOutputTokens": cap },
            }),
        }
    }
}

pub(crate) struct Provider {
    /// In the policy, and at the start of a path on `serve`.
    pub(crate) name: &'static str,
    pub(crate) host: &'static str,
    /// In the sandbox.
    pub(crate) port: u16,
    key_header: &'static str,
}

impl Provider {
    /// For a JSON body of `length` bytes. `line` is the method and the target.
    pub(crate) fn head(&self, line: &str, host: &str, key: &str, length: usize) -> String {
        let version = if self.name == "anthropic" { "anthropic-version: 2023-06-01\r\n" } else { "" };
        format!(
            "{line} HTTP/1.1\r\nhost: {host}\r\n{} {key}\r\n{version}content-type: application/json\r\n\
             content-length: {length}\r\n\r\n",
            self.key_header
        )
    }
}
