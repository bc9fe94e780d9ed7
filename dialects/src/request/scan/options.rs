//! The top level of Anthropic's and OpenAI's requests. They share one list, because gateways mix their fields.

use tollgate_policy::usage::CacheWrite;

use super::{BODY, MAX_CAP, Scan, is_set, model_name, spanned, whole_number, word};
use crate::Dialect;
use crate::json::{Field, Keys, Reader, Result, Span};
use crate::request::RequestRefusal;

static REQUEST: Keys = Keys::new(&[
    "api_base",
    "api_key",
    "audio",
    "background",
    "base_url",
    "best_of",
    "billing_policy",
    "cache_control",
    "compaction",
    "container",
    "context_management",
    "conversation",
    "custom_llm_provider",
    "data_sources",
    "enable_search",
    "extra_body",
    "extra_headers",
    "fallbacks",
    "include",
    "inference_geo",
    "input",
    "instructions",
    "max_completion_tokens",
    "max_new_tokens",
    "max_output_tokens",
    "max_tokens",
    "mcp_servers",
    "messages",
    "modalities",
    "model",
    "models",
    "multi_agent",
    "n",
    "n_cmpl",
    "n_predict",
    "parallel_tool_calls",
    "plugins",
    "prediction",
    "preset",
    "previous_response_id",
    "prompt",
    "prompt_cache_options",
    "reasoning",
    "resumption",
    "search_parameters",
    "service_tier",
    "speed",
    "stream",
    "stream_options",
    "system",
    "thinking",
    "thread",
    "tool_choice",
    "tools",
    "transforms",
    "truncate_prompt_tokens",
    "truncation",
    "web_search_options",
]);

/// The instructions that a provider adds to have a conversation summarised.
pub(super) const COMPACTION_TOKENS: u64 = 2048;
const MAX_MARKERS: usize = 8;
const MAX_MARKER_BYTES: usize = 96;

impl<'a> Scan<'a> {
    pub(super) fn request(&mut self, reader: &mut Reader<'a>) -> Result<Span> {
        reader.all_fields(
            BODY,
            &REQUEST,
            |reader, field| {
                if self.absent(reader, field)? { Ok(()) } else { self.option(reader, field) }
            },
        )
    }

    pub(super) fn option(&mut self, reader: &mut Reader<'a>, field: Field) -> Result {
        let is_conversation = match self.dialect {
            Dialect::Messages | Dialect::Chat => field.name == "messages",
            _ => field.name == "input",
        };
        match field.name {
            "input" if self.dialect == Dialect::Embeddings => self.embedding_input(reader, field)?,
            "prompt" if self.dialect == Dialect::Completions => self.prompts(reader, field)?,
            _ if is_conversation => self.conversation(reader, field, |scan, reader| scan.item(reader, field))?,
            "messages" | "input" | "system" | "instructions" => {
                self.found.instructions = true;
                self.blocks(reader, field)?;
            }
            "model" => self.found.models.push(model_name(reader, field)?),
            "max_tokens" | "max_completion_tokens" | "max_output_tokens" => self.cap(reader, field)?,
            "n" => self.choices(reader, field)?,
            "stream" => self.found.streams = reader.boolean(field)?,
            "stream_options" => self.stream_options(reader, field)?,
            "tools" => self.top_level_tools(reader, field)?,
            "tool_choice" => self.tool_choice(reader, field)?,
            "parallel_tool_calls" => self.toolbox.dependents.push(reader.skip_member(field)?),
            "include" => self.include(reader)?,
            "thinking" | "reasoning" if reader.peek() == b'{' => self.reasoning(reader, field)?,
            "prediction" => self.found.prediction = Some(reader.skip_member(field)?),
            "context_management" => self.context_management(reader, field)?,
            "compaction" => self.found.tally.hidden_tokens += COMPACTION_TOKENS,
            "truncation" => self.found.truncates |= reader.raw()? != r#""disabled""#,
            "transforms" | "truncate_prompt_tokens" => self.found.truncates |= is_set(reader)?,

            "service_tier" => self.service_tier(reader, field)?,
            "speed" => self.found.fast = word(reader, field)? != "standard",
            "inference_geo" => self.found.global_geo = Some(word(reader, field)? == "global"),
            "cache_control" | "prompt_cache_options" => self.cache_marker(reader, field)?,
            "modalities" => self.modalities(reader)?,
            "audio" => self.found.media_output = true,

            "previous_response_id" => self.found.add_reference(&word(reader, field)?),
            "conversation" => self.found.stored_elsewhere("a stored conversation"),
            "thread" | "resumption" => self.continuation(reader, field)?,
            "extra_body" => self.extra_body(reader, field)?,
            _ => self.provider_side_option(reader, field)?,
        }
        Ok(())
    }

    fn provider_side_option(&mut self, reader: &mut Reader<'a>, field: Field) -> Result {
        let name = field.name;
        match name {
            "fallbacks" => {
                self.fallbacks(reader, field)?;
                self.found.remove_hosted(name, field.start..reader.position());
            }
            "container" | "mcp_servers" | "multi_agent" | "web_search_options" | "search_parameters"
            | "enable_search"
                if is_set(reader)? =>
            {
                self.found.remove_hosted(name, field.start..reader.position());
            }
            "prompt" => {
                self.found.require_hosted("a stored prompt");
                self.stored_prompt(reader, field)?;
            }
            "models" if self.fallbacks(reader, field)? > 0 => self.found.require_hosted(name),
            "plugins" | "preset" | "data_sources" if is_set(reader)? => self.found.require_hosted(name),
            // Gateways and local servers take another upstream, more choices or another cap from these.
            "background"
            | "billing_policy"
            | "api_base"
            | "base_url"
            | "api_key"
            | "custom_llm_provider"
            | "extra_headers"
            | "best_of"
            | "n_cmpl"
            | "n_predict"
            | "max_new_tokens"
                if is_set(reader)? =>
            {
                self.found.refuse(RequestRefusal::Unmeterable(name));
            }
            _ => {}
        }
        Ok(())
    }

    fn stream_options(&mut self, reader: &mut Reader<'a>, field: Field) -> Result {
        static KEYS: Keys = Keys::new(&["include_usage"]);
        let span = reader.all_fields(field, &KEYS, |reader, field| {
            if !field.name.is_empty() {
                let start = reader.position();
                let on = reader.raw()? == "true";
                self.found.include_usage = Some(spanned(field, start..reader.position(), on));
            }
            Ok(())
        })?;
        self.found.stream_options = Some(span);
        Ok(())
    }

    pub(super) fn reasoning(&mut self, reader: &mut Reader<'a>, field: Field) -> Result {
        static KEYS: Keys = Keys::new(&["budget_tokens", "mode", "type"]);
        let mut is_off = false;
        let span = reader.fields(field, &KEYS, |reader, inner| {
            match (field.name, inner.name) {
                ("thinking", "budget_tokens") => {
                    self.found.thinking_budget = Some(whole_number(reader, inner, 0, MAX_CAP)?);
                }
                (_, "type") => is_off = reader.raw()? == r#""disabled""#,
                (_, "mode") if word(reader, inner)? != "standard" => self.found.require_hosted("pro mode"),
                _ => {}
            }
            Ok(())
        });
        self.found.thinks |= !is_off;
        span.map(drop)
    }

    /// A text, a list of tokens, or a list of either.
    fn prompts(&mut self, reader: &mut Reader<'a>, field: Field) -> Result {
        match reader.peek() {
            b'"' => reader.skip().map(drop),
            b'[' => {
                let span = reader.elements(|reader| match reader.peek() {
                    b'{' => Err(field.bad()),
                    first => {
                        self.found.prompts += u64::from(matches!(first, b'"' | b'['));
                        reader.skip().map(drop)
                    }
                });
                span.map(drop)
            }
            _ => Err(field.bad()),
        }
    }

    /// Clearing old thinking or tool results happens before the one model call. Compaction is a call of its own.
    fn context_management(&mut self, reader: &mut Reader<'a>, field: Field) -> Result {
        static KEYS: Keys = Keys::new(&["edits"]);
        if reader.peek() != b'{' || self.dialect == Dialect::Responses {
            if is_set(reader)? {
                self.found.remove_hosted("compaction", field.start..reader.position());
            }
            return Ok(());
        }
        let span = reader.fields(field, &KEYS, |reader, edits| {
            if reader.peek() != b'[' {
                return Err(edits.bad());
            }
            let span = reader.objects(edits, |reader| {
                let (kind, span) = type_of(reader, edits)?;
                if kind.starts_with("clear_tool_uses_") {
                    self.found.truncates = true;
                } else if !kind.starts_with("clear_thinking_") {
                    self.found.remove_hosted(&kind, span);
                }
                Ok(())
            });
            span.map(drop)
        });
        span.map(drop)
    }

    fn continuation(&mut self, reader: &mut Reader<'a>, field: Field) -> Result {
        static KEYS: Keys = Keys::new(&["previous_message_id", "token"]);
        let span = reader.fields(field, &KEYS, |reader, field| {
            match field.name {
                "token" => self.found.out_of_sight(),
                _ => self.found.add_reference(&word(reader, field)?),
            }
            Ok(())
        });
        span.map(drop)
    }

    /// Notes the models in a list of names or of objects, and says how many there are.
    fn fallbacks(&mut self, reader: &mut Reader<'a>, field: Field) -> Result<usize> {
        static KEYS: Keys = Keys::new(&["model"]);
        if reader.peek() != b'[' {
            return reader.skip().map(|_| 1);
        }
        let mut count = 0;
        reader.elements(|reader| {
            count += 1;
            let mut note = |reader: &mut Reader<'a>, field| {
                model_name(reader, field).map(|model| self.found.add_other_model(model.value))
            };
            if reader.peek() == b'"' { note(reader, field) } else { reader.fields(field, &KEYS, note).map(drop) }
        })?;
        Ok(count)
    }

    fn stored_prompt(&mut self, reader: &mut Reader<'a>, field: Field) -> Result {
        static KEYS: Keys = Keys::new(&["variables"]);
        let span = reader.fields(field, &KEYS, |reader, variables| {
            if reader.peek() != b'{' {
                return Err(variables.bad());
            }
            reader.members(|reader, _name| self.blocks(reader, variables).map(drop)).map(drop)
        });
        span.map(drop)
    }

    /// Gemini's compatible endpoint keeps its own options here. Gateways merge anything else into the request.
    fn extra_body(&mut self, reader: &mut Reader<'a>, field: Field) -> Result {
        static OUTER: Keys = Keys::google(&["google"]);
        static GOOGLE: Keys =
            Keys::google(&["cached_content", "safety_settings", "thinking_config", "thought_tag_marker"]);
        let keys = if field.name == "google" { &GOOGLE } else { &OUTER };
        let span = reader.all_fields(field, keys, |reader, field| {
            match field.name {
                "google" => self.extra_body(reader, field)?,
                "cached_content" if reader.peek() != b'n' => self.found.stored_elsewhere("cached content"),
                "" => self.found.refuse(RequestRefusal::Unmeterable("extra_body")),
                _ => {}
            }
            Ok(())
        });
        span.map(drop)
    }

    /// Texts and lists of tokens. Servers that embed media take objects here.
    fn embedding_input(&mut self, reader: &mut Reader<'a>, field: Field) -> Result {
        match reader.peek() {
            b'[' => reader.elements(|reader| self.embedding_input(reader, field)).map(drop),
            b'{' => self.blocks(reader, field).map(drop),
            _ => reader.skip().map(drop),
        }
    }

    pub(super) fn cache_marker(&mut self, reader: &mut Reader<'a>, field: Field) -> Result {
        static KEYS: Keys = Keys::new(&["ttl"]);
        let mut write = CacheWrite::Short;
        let span = reader.fields(field, &KEYS, |reader, _ttl| {
            if !matches!(reader.raw()?, r#""5m""# | r#""30m""#) {
                write = CacheWrite::Long;
            }
            Ok(())
        })?;
        self.found.cache_write = self.found.cache_write.max(write);
        // Fingerprints ignore markers, so those must not be room for text that a gateway passes on.
        if self.found.markers.len() < MAX_MARKERS && span.len() <= MAX_MARKER_BYTES {
            self.found.markers.push(field.start..span.end);
        }
        Ok(())
    }
}

/// The `type` of the object that is next, or an empty string.
pub(super) fn type_of<'a>(reader: &mut Reader<'a>, owner: Field) -> Result<(std::borrow::Cow<'a, str>, Span)> {
    static KEYS: Keys = Keys::new(&["type"]);
    let mut kind = "".into();
    let span = reader.fields(owner, &KEYS, |reader, field| word(reader, field).map(|found| kind = found))?;
    Ok((kind, span))
}
