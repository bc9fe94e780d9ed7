//! Bedrock's Converse requests.

use super::media::is_base64_image;
use super::{Scan, word};
use crate::Dialect;
use crate::json::{Field, Keys, Reader, Result, Span};
use crate::request::RequestRefusal;
use crate::request::findings::{Item, Role};

impl<'a> Scan<'a> {
    pub(super) fn converse_request(&mut self, reader: &mut Reader<'a>, owner: Field) -> Result<Span> {
        static KEYS: Keys = Keys::new(&[
            "additionalModelRequestFields",
            "guardrailConfig",
            "inferenceConfig",
            "input",
            "messages",
            "outputConfig",
            "performanceConfig",
            "promptVariables",
            "serviceTier",
            "system",
            "toolConfig",
        ]);
        static COUNTED: Keys = Keys::new(&["converse"]);
        static TIER: Keys = Keys::new(&["type"]);
        static PERFORMANCE: Keys = Keys::new(&["latency"]);
        reader.all_fields(owner, &KEYS, |reader, field| {
            match field.name {
                _ if self.absent(reader, field)? => {}
                "messages" => self.conversation(reader, field, |scan, reader| scan.converse_message(reader, field))?,
                "system" => {
                    self.found.instructions = true;
                    self.converse_blocks(reader, field)?;
                }
                "inferenceConfig" => self.found.generation_config = Some(self.inference_config(reader, field)?),
                "toolConfig" => self.converse_tools(reader, field)?,
                "additionalModelRequestFields" => self.makers_fields(reader, field)?,
                "outputConfig" => self.found.uncountable = true,
                "guardrailConfig" => self.found.require_hosted("a guardrail"),
                "promptVariables" => self.found.require_hosted("a stored prompt"),
                "serviceTier" => _ = reader.fields(field, &TIER, |reader, tier| self.service_tier(reader, tier))?,
                "performanceConfig" => {
                    reader.fields(field, &PERFORMANCE, |reader, latency| {
                        if word(reader, latency)? != "standard" {
                            self.found.require_hosted("latency-optimized inference");
                        }
                        Ok(())
                    })?;
                }
                // The counter's request.
                _ => {
                    self.found.wrapped = true;
                    reader.fields(field, &COUNTED, |reader, it| self.converse_request(reader, it).map(drop))?;
                }
            }
            Ok(())
        })
    }

    fn inference_config(&mut self, reader: &mut Reader<'a>, owner: Field) -> Result<Span> {
        static KEYS: Keys = Keys::new(&["maxTokens", "max_new_tokens"]);
        reader.all_fields(
            owner,
            &KEYS,
            |reader, field| {
                if self.absent(reader, field)? { Ok(()) } else { self.cap(reader, field) }
            },
        )
    }

    /// Bedrock lays these over the request that it makes for the model.
    fn makers_fields(&mut self, reader: &mut Reader<'a>, owner: Field) -> Result {
        static KEYS: Keys = Keys::new(&[
            "best_of",
            "context_management",
            "inferenceConfig",
            "max_completion_tokens",
            "max_gen_len",
            "max_new_tokens",
            "max_tokens",
            "messages",
            "n",
            "reasoningConfig",
            "reasoning_config",
            "service_tier",
            "speed",
            "system",
            "thinking",
            "tools",
        ]);
        let span = reader.fields(owner, &KEYS, |reader, field| {
            match field.name {
                "thinking" | "reasoning_config" if reader.peek() == b'{' => {
                    self.reasoning(reader, Field { name: "thinking", ..field })?;
                }
                "thinking" | "reasoning_config" | "reasoningConfig" => self.found.thinks = true,
                "context_management" | "speed" | "service_tier" | "tools" => self.option(reader, field)?,
                "inferenceConfig" => {
                    let caps = self.found.caps.len();
                    self.inference_config(reader, field)?;
                    if self.found.caps.len() > caps {
                        self.found.refuse(RequestRefusal::Unmeterable("a cap in additionalModelRequestFields"));
                    }
                }
                "best_of" | "messages" | "n" | "system" => self.found.refuse(RequestRefusal::Unmeterable(field.name)),
                _ => self.cap(reader, field)?,
            }
            Ok(())
        });
        span.map(drop)
    }

    fn converse_message(&mut self, reader: &mut Reader<'a>, owner: Field) -> Result<Item> {
        static KEYS: Keys = Keys::new(&["content", "role"]);
        let mut role = Role::User;
        let span = reader.fields(owner, &KEYS, |reader, field| {
            if field.name == "content" {
                self.converse_blocks(reader, field)?;
            } else if word(reader, field)? == "assistant" {
                role = Role::Model;
            }
            Ok(())
        })?;
        Ok(Item { span, role, ..Item::default() })
    }

    /// A block has one key, which is its kind. So has a tool.
    fn converse_blocks(&mut self, reader: &mut Reader<'a>, owner: Field) -> Result {
        static KEYS: Keys = Keys::new(&[
            "audio",
            "cachePoint",
            "document",
            "guardContent",
            "image",
            "reasoningContent",
            "systemTool",
            "toolResult",
            "video",
        ]);
        static RESULT: Keys = Keys::new(&["content"]);
        let mut kind = |reader: &mut Reader<'a>, field: Field| {
            match field.name {
                "cachePoint" => self.cache_marker(reader, field)?,
                "reasoningContent" => self.found.tally.reasoning_bytes += reader.skip()?.len() as u64,
                "systemTool" => self.found.require_hosted("a system tool"),
                "toolResult" => _ = reader.fields(field, &RESULT, |reader, it| self.converse_blocks(reader, it))?,
                "guardContent" => self.converse_blocks(reader, field)?,
                _ => self.converse_media(reader, field)?,
            }
            Ok(())
        };
        reader.objects(owner, |reader| reader.fields(owner, &KEYS, &mut kind).map(drop)).map(drop)
    }

    fn converse_media(&mut self, reader: &mut Reader<'a>, owner: Field) -> Result {
        static KEYS: Keys = Keys::new(&["source"]);
        static SOURCE: Keys = Keys::new(&["bytes", "s3Location"]);
        let mut image_bytes = None;
        let mut place = |reader: &mut Reader<'a>, field: Field| {
            if field.name == "bytes" {
                let data = word(reader, field)?;
                image_bytes = (owner.name == "image" && is_base64_image(&data)).then_some(data.len() as u64);
            } else {
                // Bedrock would read it with the operator's rights.
                self.found.require_hosted("a file in S3");
            }
            Ok(())
        };
        reader.fields(owner, &KEYS, |reader, source| reader.fields(source, &SOURCE, &mut place).map(drop))?;
        self.found.media_input = true;
        match image_bytes {
            Some(bytes) => self.found.add_image(Dialect::Converse, bytes),
            None => self.found.unbounded = true,
        }
        Ok(())
    }

    fn converse_tools(&mut self, reader: &mut Reader<'a>, owner: Field) -> Result {
        static KEYS: Keys = Keys::new(&["tools"]);
        self.found.has_tools = true;
        reader.fields(owner, &KEYS, |reader, tools| self.converse_blocks(reader, tools)).map(drop)
    }
}
