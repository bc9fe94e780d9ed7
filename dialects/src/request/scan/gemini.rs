//! Gemini's requests, in which every key has two spellings.

use tollgate_policy::usage::CacheWrite;

use super::media::is_base64_image;
use super::tools::TOOLSET_TOKENS;
use super::{Scan, model_name, word};
use crate::Dialect;
use crate::json::splice::Splice;
use crate::json::{Field, Keys, Reader, Result, Span};
use crate::request::RequestRefusal;
use crate::request::findings::{Item, Role};

/// Where the Files API keeps uploads. Such a URI is looked up, not fetched.
const FILES: &str = "https://generativelanguage.googleapis.com/v1beta/files/";
const BUCKET: &str = "output to a storage bucket";

impl<'a> Scan<'a> {
    pub(super) fn gemini_request(&mut self, reader: &mut Reader<'a>, owner: Field) -> Result<Span> {
        static KEYS: Keys = Keys::google(&[
            "cache_control",
            "cached_content",
            "content",
            "contents",
            "continuation_token",
            "generate_content_request",
            "generation_config",
            "instances",
            "model",
            "model_armor_config",
            "output_config",
            "previous_interaction_id",
            "requests",
            "service_tier",
            "system_instruction",
            "tool_config",
            "tools",
        ]);
        let embeds = self.dialect == Dialect::GeminiEmbeddings;
        reader.all_fields(owner, &KEYS, |reader, field| {
            if self.absent(reader, field)? {
                return Ok(());
            }
            match field.name {
                "contents" => self.conversation(reader, field, |scan, reader| scan.gemini_content(reader, field))?,
                "content" | "system_instruction" => {
                    self.found.instructions = true;
                    reader.objects(field, |reader| self.gemini_content(reader, field).map(drop))?;
                }
                "model" => self.found.models.push(model_name(reader, field)?),
                "generation_config" => self.generation_config(reader, field)?,
                "tools" => self.gemini_tools(reader, field)?,
                "tool_config" => self.tool_config(reader, field)?,
                "service_tier" => self.service_tier(reader, field)?,
                // Each names a place in any cloud project, to which the provider then sends the prompt or the reply.
                "model_armor_config" => self.found.require_hosted("a Model Armor template"),
                "output_config" => self.found.require_hosted(BUCKET),
                "cache_control" => self.found.cache_write = CacheWrite::Long,
                "cached_content" => self.found.stored_elsewhere("cached content"),
                "previous_interaction_id" => self.found.stored_elsewhere("a stored interaction"),
                "continuation_token" => self.found.out_of_sight(),
                "generate_content_request" => {
                    self.found.wrapped = true;
                    self.gemini_request(reader, field)?;
                }
                "requests" if embeds => {
                    reader.objects(field, |reader| self.gemini_request(reader, field).map(drop))?;
                }
                "instances" => {
                    reader.objects(field, |reader| self.instance(reader, field))?;
                }
                _ => return Err(field.bad()),
            }
            Ok(())
        })
    }

    fn gemini_content(&mut self, reader: &mut Reader<'a>, owner: Field) -> Result<Item> {
        static KEYS: Keys = Keys::google(&["parts", "role"]);
        let mut role = Role::User;
        let span = reader.fields(owner, &KEYS, |reader, field| {
            if field.name == "parts" {
                reader.objects(field, |reader| self.part(reader, field))?;
            } else if word(reader, field)? == "model" {
                role = Role::Model;
            }
            Ok(())
        })?;
        Ok(Item { span, role, ..Item::default() })
    }

    fn part(&mut self, reader: &mut Reader<'a>, owner: Field) -> Result {
        static KEYS: Keys =
            Keys::google(&["file_data", "function_response", "inline_data", "thought", "thought_signature"]);
        static RESPONSE: Keys = Keys::google(&["parts"]);
        let mut thought = false;
        let span = reader.fields(owner, &KEYS, |reader, field| {
            match field.name {
                "function_response" => {
                    reader.fields(field, &RESPONSE, |reader, parts| {
                        reader.objects(parts, |reader| self.part(reader, parts)).map(drop)
                    })?;
                }
                "thought" => thought = true,
                "thought_signature" => self.found.tally.reasoning_bytes += reader.skip()?.len() as u64,
                _ => self.blob(reader, field)?,
            }
            Ok(())
        })?;
        if thought {
            self.found.tally.reasoning_bytes += span.len() as u64;
        }
        Ok(())
    }

    fn blob(&mut self, reader: &mut Reader<'a>, owner: Field) -> Result {
        static KEYS: Keys = Keys::google(&["data", "file_uri", "mime_type"]);
        let (mut declared_image, mut image_bytes) = (false, None);
        reader.fields(owner, &KEYS, |reader, field| {
            let value = word(reader, field)?;
            match field.name {
                "mime_type" => declared_image = value.starts_with("image/"),
                "data" => image_bytes = is_base64_image(&value).then_some(value.len() as u64),
                _ if is_upload(&value) => {}
                _ => self.found.add_url(&value),
            }
            Ok(())
        })?;
        self.found.media_input = true;
        match image_bytes {
            Some(bytes) if declared_image && owner.name == "inline_data" => {
                self.found.add_image(Dialect::Gemini, bytes)
            }
            _ => self.found.unbounded = true,
        }
        Ok(())
    }

    fn generation_config(&mut self, reader: &mut Reader<'a>, owner: Field) -> Result {
        static KEYS: Keys = Keys::google(&[
            "candidate_count",
            "image_config",
            "max_output_tokens",
            "model_config",
            "response_format",
            "response_json_schema",
            "response_modalities",
            "response_schema",
            "routing_config",
            "speech_config",
        ]);
        let span = reader.all_fields(owner, &KEYS, |reader, field| {
            match field.name {
                _ if self.absent(reader, field)? => {}
                "max_output_tokens" => self.cap(reader, field)?,
                "candidate_count" => self.choices(reader, field)?,
                "response_modalities" => self.modalities(reader)?,
                "image_config" | "speech_config" => self.found.media_output = true,
                "routing_config" | "model_config" => self.found.require_hosted("model routing"),
                "response_format" => self.response_format(reader, field)?,
                // A schema is billed as input, and nothing says that the counter includes it.
                _ => self.found.uncountable = true,
            }
            Ok(())
        })?;
        self.found.generation_config = Some(span);
        Ok(())
    }

    fn response_format(&mut self, reader: &mut Reader<'a>, owner: Field) -> Result {
        static KEYS: Keys = Keys::google(&["audio", "image", "video"]);
        static MEDIUM: Keys = Keys::google(&["gcs_uri"]);
        (self.found.uncountable, self.found.media_output) = (true, true);
        let mut in_bucket = |_: &mut Reader<'a>, _| {
            self.found.require_hosted(BUCKET);
            Ok(())
        };
        let span = reader.objects(owner, |reader| {
            reader
                .fields(owner, &KEYS, |reader, medium| reader.fields(medium, &MEDIUM, &mut in_bucket).map(drop))
                .map(drop)
        });
        span.map(drop)
    }

    /// Each key of an entry is a tool, so one entry can hold hosted tools beside the client's.
    fn gemini_tools(&mut self, reader: &mut Reader<'a>, field: Field) -> Result {
        let in_list = reader.peek() == b'[';
        let (mut any_kept, mut any_removed) = (false, false);
        let list = reader.objects(field, |reader| {
            let (mut kept, mut removed) = (false, false);
            let entry = reader.members(|reader, key| {
                let name = key.decode();
                let absent = reader.peek() == b'n';
                let member = key.span().start..reader.skip()?.end;
                match &*name {
                    _ if absent => return Ok(()),
                    "functionDeclarations" | "function_declarations" => {}
                    "computerUse" | "computer_use" => self.found.tally.hidden_tokens += TOOLSET_TOKENS,
                    _ => {
                        self.found.remove_hosted(&name, member);
                        self.toolbox.count(false);
                        removed = true;
                        return Ok(());
                    }
                }
                self.toolbox.count(true);
                kept = true;
                Ok(())
            })?;
            if removed && !kept && in_list {
                self.found.strip(Splice::Remove(entry));
            }
            any_kept |= kept;
            any_removed |= removed;
            Ok(())
        })?;
        if any_removed && !any_kept {
            self.found.strip(Splice::Remove(field.start..list.end));
        }
        Ok(())
    }

    fn tool_config(&mut self, reader: &mut Reader<'a>, owner: Field) -> Result {
        static KEYS: Keys = Keys::google(&["function_calling_config", "include_server_side_tool_invocations"]);
        static CALLING: Keys = Keys::google(&["mode"]);
        let span = reader.fields(owner, &KEYS, |reader, field| {
            if field.name == "function_calling_config" {
                reader.fields(field, &CALLING, |reader, _mode| {
                    reader.raw().map(|mode| self.toolbox.required = mode.eq_ignore_ascii_case(r#""any""#))
                })?;
            } else {
                self.found.strip(Splice::Remove(reader.skip_member(field)?));
            }
            Ok(())
        })?;
        self.toolbox.dependents.push(owner.start..span.end);
        Ok(())
    }

    /// One input of Vertex's `predict`. Only text is billed in tokens.
    fn instance(&mut self, reader: &mut Reader<'a>, owner: Field) -> Result {
        static KEYS: Keys = Keys::google(&["content", "task_type", "title"]);
        let span = reader.all_fields(owner, &KEYS, |reader, field| {
            if field.name.is_empty() || matches!(reader.peek(), b'{' | b'[') {
                self.found.refuse(RequestRefusal::Unmeterable("instances other than text"));
            }
            Ok(())
        });
        span.map(drop)
    }
}

fn is_upload(uri: &str) -> bool {
    let id = uri.strip_prefix(FILES).or(uri.strip_prefix("files/"));
    id.is_some_and(|id| id.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'-'))
}
