//! The one pass over a body. Features are found by their place in the structure, never in free text or schemas.

mod content;
mod converse;
mod gemini;
mod media;
mod options;
mod tools;

use std::borrow::Cow;

use tollgate_policy::usage::Tier;

use self::tools::Toolbox;
use super::findings::{Findings, Item, Role, Spanned, Tally};
use crate::Dialect;
use crate::json::{Field, Reader, Result, Span};

/// Caps above this wrap around in some servers.
const MAX_CAP: u64 = i32::MAX as u64;
const MAX_CHOICES: u64 = 128;
const MAX_MODEL_NAME: usize = 256;
/// A provider writes schemas and arguments out again, with a space after each comma and colon.
const TOKENS_PER_VALUE: u64 = 2;

const BODY: Field = Field { name: "the body", start: 0 };

struct Scan<'a> {
    dialect: Dialect,
    found: Findings,
    toolbox: Toolbox<'a>,
}

pub(super) fn scan(dialect: Dialect, body: &[u8], keep_items: bool) -> Result<Findings> {
    let found = Findings { items: keep_items.then(Vec::new), ..Findings::default() };
    let mut scan = Scan { dialect, found, toolbox: Toolbox::default() };
    Reader::document(body, |reader| {
        scan.found.root = match dialect {
            Dialect::Gemini | Dialect::GeminiEmbeddings => scan.gemini_request(reader, BODY)?,
            Dialect::Converse => scan.converse_request(reader, BODY)?,
            _ => scan.request(reader)?,
        };
        scan.settle_tools();
        scan.found.weight = scan.weight_since(reader, &scan.found.root, Tally::default(), 0);
        Ok(())
    })?;
    Ok(scan.found)
}

impl<'a> Scan<'a> {
    /// Reads the list of messages with `read`, and weighs each.
    fn conversation(
        &mut self,
        reader: &mut Reader<'a>,
        field: Field,
        read: impl Fn(&mut Self, &mut Reader<'a>) -> Result<Item>,
    ) -> Result {
        if reader.peek() == b'{' && self.dialect != Dialect::Gemini {
            return Err(field.bad());
        }
        let span = reader.objects(field, |reader| {
            let (before, values) = (self.found.tally, reader.skipped_values);
            let mut item = read(self, reader)?;
            item.weight = self.weight_since(reader, &item.span, before, values);
            item.plain = self.found.tally.unusual_blocks == before.unusual_blocks;
            if let Some(items) = &mut self.found.items {
                items.push(item.clone());
            }
            self.found.item_count += 1;
            self.found.system_items += usize::from(item.role == Role::System);
            self.found.last_item = Some(item);
            Ok(())
        })?;
        self.found.conversation = Some(span);
        Ok(())
    }

    fn weight_since(&self, reader: &Reader, span: &Span, before: Tally, values_before: u64) -> u64 {
        let now = self.found.tally;
        (span.len() as u64).saturating_sub(now.image_bytes - before.image_bytes)
            + (now.hidden_tokens - before.hidden_tokens)
            + (reader.skipped_values - values_before) * TOKENS_PER_VALUE
    }

    fn cap(&mut self, reader: &mut Reader, field: Field) -> Result {
        // Local servers take -1 for no limit.
        if reader.peek() == b'-' && matches!(self.dialect, Dialect::Chat | Dialect::Completions) {
            if reader.raw()? != "-1" {
                return Err(field.bad());
            }
            self.found.nulls.push((field.name, field.start..reader.position()));
            self.found.has_endless_cap = true;
            return Ok(());
        }
        // Zero warms Anthropic's cache. Elsewhere it can mean no limit.
        let least = u64::from(self.dialect != Dialect::Messages);
        self.found.caps.push(whole_number(reader, field, least, MAX_CAP)?);
        Ok(())
    }

    fn choices(&mut self, reader: &mut Reader, field: Field) -> Result {
        self.found.choices = Some(whole_number(reader, field, 1, MAX_CHOICES)?.value);
        Ok(())
    }

    fn service_tier(&mut self, reader: &mut Reader, field: Field) -> Result {
        let name = reader.string(field)?;
        let lower_case = name.decode().to_ascii_lowercase();
        self.found.tier = Some(match lower_case.trim_start_matches("service_tier_") {
            "auto" => {
                self.found.automatic_tier = Some(name.span());
                return Ok(());
            }
            "default" | "standard" | "standard_only" | "on_demand" | "unspecified" => Tier::Standard,
            "flex" => Tier::Flex,
            "priority" | "scale" | "performance" => Tier::Priority,
            "fast" => Tier::Fast,
            "ultrafast" => Tier::Ultrafast,
            _ => return Err(field.bad()),
        });
        Ok(())
    }

    fn modalities(&mut self, reader: &mut Reader) -> Result {
        let compact: String = reader.raw()?.split_ascii_whitespace().collect();
        self.found.media_output |= compact != "[]" && !compact.eq_ignore_ascii_case(r#"["text"]"#);
        Ok(())
    }

    /// Whether the field is absent in effect. A null is noted, because adding the same key would make it ambiguous.
    fn absent(&mut self, reader: &mut Reader, field: Field) -> Result<bool> {
        let null = reader.peek() == b'n';
        if null && !field.name.is_empty() {
            self.found.nulls.push((field.name, reader.skip_member(field)?));
        }
        Ok(null || field.name.is_empty())
    }
}

fn spanned<T>(field: Field, span: Span, value: T) -> Spanned<T> {
    Spanned { name: field.name, value, member: field.start..span.end, span }
}

fn whole_number(reader: &mut Reader, field: Field, least: u64, most: u64) -> Result<Spanned<u64>> {
    let start = reader.position();
    let raw = reader.raw()?;
    // Some clients write every number as a float.
    let value = raw
        .strip_suffix(".0")
        .unwrap_or(raw)
        .parse()
        .ok()
        .filter(|value| (least..=most).contains(value))
        .ok_or(field.bad())?;
    Ok(spanned(field, start..reader.position(), value))
}

fn model_name(reader: &mut Reader, field: Field) -> Result<Spanned<String>> {
    let text = reader.string(field)?;
    let name = text.decode();
    if name.is_empty() || name.len() > MAX_MODEL_NAME || name.contains(char::is_control) {
        return Err(field.bad());
    }
    Ok(spanned(field, text.span(), name.into_owned()))
}

#[inline(always)]
fn word<'a>(reader: &mut Reader<'a>, field: Field) -> Result<Cow<'a, str>> {
    Ok(reader.string(field)?.decode())
}

/// Whether a value switches something on: it is neither false nor an empty list.
fn is_set(reader: &mut Reader) -> Result<bool> {
    let raw = reader.raw()?;
    Ok(raw != "false" && raw.strip_prefix('[').is_none_or(|rest| rest.trim_ascii_start() != "]"))
}
