//! How a test describes a reply, apart from any dialect.

use serde_json::Value;

use super::Seen;
use crate::{delivery::Delivered, origin::Response};

/// [`Delivered`] has the methods for headers, timing, compression and faults.
pub type Reply = Delivered<Answer>;

#[derive(Default)]
pub struct Answer {
    pub(super) text: Option<String>,
    pub(super) tool_calls: Vec<ToolCall>,
    pub(super) instead: Option<Instead>,
    pub(super) input_tokens: Option<u64>,
    pub(super) output_tokens: Option<u64>,
    pub(super) cache_read: u64,
    pub(super) cache_write: u64,
    pub(super) cache_write_1h: u64,
    pub(super) hide_usage: bool,
    pub(super) ignores_cap: bool,
    pub(super) model: Option<String>,
    /// After how many words.
    pub(super) failure: Option<(usize, Failure)>,
}

/// The ways in which a provider fails a stream. It bills the input, and the words that it has sent.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Failure {
    /// The dialect's event for an overload, and then a proper end.
    ErrorEvent,
    /// The connection drops.
    Cut,
    /// The body ends with no closing event.
    EarlyEnd,
    /// The connection drops before any of the reply.
    BeforeHead,
}

impl Failure {
    pub const ALL: [Self; 4] = [Self::ErrorEvent, Self::Cut, Self::EarlyEnd, Self::BeforeHead];
}

pub(super) struct ToolCall {
    pub(super) name: String,
    pub(super) arguments: Value,
}

pub(super) enum Instead {
    Error(u16, String),
    Raw(crate::origin::Content),
}

impl Default for Reply {
    /// [`GREETING`](super::GREETING), or the simplest JSON that fits the schema that a Gemini request gives.
    fn default() -> Self {
        Self::of(Answer::default())
    }
}

impl Reply {
    /// In a stream, each word is one event.
    pub fn text(text: impl Into<String>) -> Self {
        Self::of(Answer { text: Some(text.into()), ..Answer::default() })
    }

    /// On Responses, a string for `arguments` makes it a call of a custom (free-form) tool.
    pub fn tool_call(name: &str, arguments: Value) -> Self {
        Self::default().and_tool_call(name, arguments)
    }

    /// Calls an MCP server's tool in the way that this client offers it, if it does.
    pub fn mcp_call(seen: &Seen, server: &str, tool: &str, arguments: Value) -> Option<Self> {
        if let Some(name) = seen.mcp_tool(server, tool) {
            return Some(Self::tool_call(name, arguments));
        }
        // Codex reaches MCP tools from a script.
        let script = format!("text(await tools.mcp__{server}__{tool}({arguments}))");
        seen.tools().contains(&"exec").then(|| Self::tool_call("exec", script.into()))
    }

    /// The provider's own error body. It is not billed.
    pub fn error(status: u16, message: &str) -> Self {
        Self::of(Answer { instead: Some(Instead::Error(status, message.into())), ..Answer::default() })
    }

    /// Exactly this response. Below status 400 it is billed like any other reply, whatever its body says.
    pub fn raw(response: Response) -> Self {
        let content = Answer { instead: Some(Instead::Raw(response.content)), ..Answer::default() };
        Self { content, delivery: response.delivery }
    }

    /// Adds a call that runs beside the others.
    pub fn and_tool_call(mut self, name: &str, arguments: Value) -> Self {
        self.content.tool_calls.push(ToolCall { name: name.into(), arguments });
        self
    }

    /// Bills this much output for each choice, whatever the text. The request's cap cuts it short.
    pub fn output_tokens(mut self, tokens: u64) -> Self {
        self.content.output_tokens = Some(tokens);
        self
    }

    /// Bills all the output that the request allows: its cap, or else the model's limit.
    pub fn up_to_cap(self) -> Self {
        self.output_tokens(u64::MAX)
    }

    /// Bills (or, on a token counter, reports) this much input in place of the stand-in's own count.
    pub fn input_tokens(mut self, tokens: u64) -> Self {
        self.content.input_tokens = Some(tokens);
        self
    }

    /// Up to this much of the input was read from the cache.
    pub fn cache_read(mut self, tokens: u64) -> Self {
        self.content.cache_read = tokens;
        self
    }

    /// Up to this much of the rest was written to the cache. Gemini has no such class.
    pub fn cache_write(mut self, tokens: u64) -> Self {
        self.content.cache_write = tokens;
        self
    }

    /// The same for Anthropic's one-hour cache.
    pub fn cache_write_1h(mut self, tokens: u64) -> Self {
        self.content.cache_write_1h = tokens;
        self
    }

    /// Fails the stream once it has sent this many words of the text.
    pub fn failing_after(mut self, words: usize, failure: Failure) -> Self {
        self.delivery.reset = failure == Failure::BeforeHead;
        self.content.failure = Some((if self.delivery.reset { 0 } else { words }, failure));
        self
    }

    /// Writes all of the text, whatever cap the request has.
    pub fn ignoring_cap(mut self) -> Self {
        self.content.ignores_cap = true;
        self
    }

    /// Answers, and bills, as another model than the one that was asked for.
    pub fn served_by(mut self, model: &str) -> Self {
        self.content.model = Some(model.into());
        self
    }

    /// Bills the call, but leaves every count and cost out of the reply.
    pub fn without_usage(mut self) -> Self {
        self.content.hide_usage = true;
        self
    }
}
