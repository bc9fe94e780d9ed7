//! Asking the provider's free counter about a request.

use std::borrow::Cow;

use base64::prelude::{BASE64_STANDARD, Engine};
use bytes::Bytes;
use tollgate_policy::api::Routes;

use super::{Edits, Request};
use crate::Dialect;
use crate::json::splice::{self, Splice, quote};
use crate::json::{Reader, Span};
use crate::route::Server;

const MESSAGES: &[&str] = &[
    "anthropic_beta",
    "anthropic_version",
    "cache_control",
    "context_management",
    "messages",
    "model",
    "output_config",
    "output_format",
    "speed",
    "system",
    "thinking",
    "tool_choice",
    "tools",
];
const RESPONSES: &[&str] = &[
    "access_programs",
    "input",
    "instructions",
    "model",
    "parallel_tool_calls",
    "personality",
    "previous_response_id",
    "reasoning",
    "text",
    "tool_choice",
    "tools",
    "truncation",
];
const VERTEX: &[&str] =
    &["contents", "generationConfig", "generation_config", "systemInstruction", "system_instruction", "tools"];
const CONVERSE: &[&str] = &["additionalModelRequestFields", "messages", "system", "toolConfig"];
const GEMINI_ONLY: &[&str] = &["cachedContent", "cached_content", "toolConfig", "tool_config"];

/// Top-level fields that add nothing to what the model reads.
pub(super) const WEIGHTLESS: &[&str] = &[
    "background",
    "client_metadata",
    "diagnostics",
    "fallback_credit_token",
    "include",
    "inferenceConfig",
    "inference_geo",
    "labels",
    "max_completion_tokens",
    "max_output_tokens",
    "max_tokens",
    "max_tool_calls",
    "metadata",
    "moderation",
    "prompt_cache_key",
    "prompt_cache_options",
    "prompt_cache_retention",
    "requestMetadata",
    "safetySettings",
    "safety_identifier",
    "safety_settings",
    "server_timeout_minutes",
    "serviceTier",
    "service_tier",
    "stop_sequences",
    "storage_routing",
    "store",
    "stream",
    "stream_options",
    "temperature",
    "top_k",
    "top_logprobs",
    "top_p",
    "user",
];

const MAX_MEMBERS: usize = 128;

pub(super) struct Member<'a> {
    pub(super) name: Cow<'a, str>,
    pub(super) span: Span,
    null: bool,
}

impl Request {
    /// The body for [`Route::counter_target`](crate::route::Route::counter_target), unless the count could be lower
    /// than what the call is billed: a field that we do not know may bear tokens.
    pub fn count_body(&self, edits: &Edits) -> Option<Vec<Bytes>> {
        self.route.counter()?;
        if self.found.uncountable || self.uses_hosted_tools() {
            return None;
        }
        if self.route.server == Server::Bedrock && self.dialect == Dialect::Messages {
            let body = BASE64_STANDARD.encode(self.rewrite(edits).concat());
            return Some(vec![format!(r#"{{"input":{{"invokeModel":{{"body":"{body}"}}}}}}"#).into()]);
        }
        let accepted = |name: &str| match self.dialect {
            Dialect::Messages => MESSAGES.contains(&name),
            Dialect::Responses => RESPONSES.contains(&name),
            Dialect::Converse => CONVERSE.contains(&name),
            _ => VERTEX.contains(&name) || (self.api.routes == Routes::Gemini && GEMINI_ONLY.contains(&name)),
        };
        let mut splices = self.input_splices(edits);
        let mut named_in_body = false;
        for member in self.top_level()? {
            let name = &*member.name;
            if !member.null && accepted(name) {
                named_in_body |= name == "model";
                continue;
            }
            let gone = splices.iter().any(|splice| matches!(splice, Splice::Remove(span) if *span == member.span));
            let harmless = WEIGHTLESS.contains(&name) || matches!(name, "model" | "toolConfig" | "tool_config");
            if !(member.null || gone || harmless) {
                return None;
            }
            splices.push(Splice::Remove(member.span));
        }

        let (root, model) = (&self.found.root, edits.model.or(self.model())?);
        if self.api.routes == Routes::Gemini {
            splices.push(Splice::append(root, format!(r#""model":{}"#, quote(&format!("models/{model}")))));
            splices.push(Splice::insert(root.start, r#"{"generateContentRequest":"#));
            splices.push(Splice::insert(root.end, "}"));
        } else if self.dialect == Dialect::Converse {
            splices.push(Splice::insert(root.start, r#"{"input":{"converse":"#));
            splices.push(Splice::insert(root.end, "}}"));
        } else if self.dialect == Dialect::Messages && !named_in_body {
            splices.push(Splice::append(root, format!(r#""model":{}"#, quote(model))));
        }
        Some(splice::apply(&self.body, 0..self.body.len(), splices))
    }

    /// A second look at the body, for the rare paths. `None` if it has more members than any real request.
    pub(super) fn top_level(&self) -> Option<Vec<Member<'_>>> {
        let mut members = Vec::new();
        let read = Reader::document(&self.body, |reader| {
            reader.members(|reader, key| {
                let (name, null) = (key.decode(), reader.peek() == b'n');
                let span = key.span().start..reader.skip()?.end;
                if members.len() <= MAX_MEMBERS {
                    members.push(Member { name, span, null });
                }
                Ok(())
            })
        });
        (read.is_ok() && members.len() <= MAX_MEMBERS).then_some(members)
    }
}

/// The number in a counter's reply.
pub fn counted_tokens(dialect: Dialect, reply: &[u8]) -> Option<u64> {
    let reply: serde_json::Value = serde_json::from_slice(reply).ok()?;
    let field = if dialect == Dialect::Gemini { "totalTokens" } else { "input_tokens" };
    let count = reply.get(field).or(reply.get("inputTokens"))?.as_u64()?;
    // No request is empty, so zero comes from a gateway that does not really count.
    (count > 0).then_some(count)
}
