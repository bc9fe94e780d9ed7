//! From text to nodes.

use std::fmt;
use std::ops::Range;

use serde::de::{Deserialize, Deserializer, MapAccess, SeqAccess, Visitor};
use serde_json::Value;
use serde_saphyr::{MessageFormatter, Options, Spanned, UserMessageFormatter};

use super::{Entry, Kind, Node};
use crate::{Diagnostic, Span, paste_hint};

const MAX_DEPTH: usize = 32;
const MAX_SCALAR_BYTES: usize = 4 << 20;
const MAX_VALUES_FROM_ALIASES: usize = 50_000;
/// Keys are looked up one by one, so this bounds the work.
const MAX_KEYS: usize = 2_000;

/// Limits that stop an alias bomb quickly.
pub fn options() -> Options {
    let mut options = Options::default();
    options.with_snippet = false;
    options.emit_comments = false;
    // Otherwise `if: !cancelled()` would be a tag on nothing, and read as empty.
    options.reject_unsupported_tags = true;
    options.alias_limits.max_total_replayed_events = MAX_VALUES_FROM_ALIASES;
    let budget = options.budget.get_or_insert_default();
    budget.max_depth = MAX_DEPTH;
    budget.max_total_scalar_bytes = MAX_SCALAR_BYTES;
    options
}

/// Parses `range` of the file numbered `file`. An error comes with its offset in that file, if it has one.
pub fn parse(
    file: usize,
    content: &str,
    range: Range<usize>,
    options: Options,
) -> Result<Node, (Option<usize>, Diagnostic)> {
    let text = &content[range.clone()];
    let mut root = Node::from(serde_saphyr::from_str_with_options::<Kind>(text, options).map_err(|error| {
        // The parser counts a syntax error's place in characters alone.
        let characters = error.location().map(|location| location.span().offset() as usize);
        let offset = characters.map(|count| text.chars().take(count).map(char::len_utf8).sum());
        let message = UserMessageFormatter.format_message(error.original_error());
        let fault = Diagnostic::new(message).hint(hint(text, offset.unwrap_or_default()).unwrap_or_default());
        (offset.map(|offset: usize| range.start + offset.min(text.trim_end().len())), fault)
    })?);
    place(&mut root, None, content, &|span| Span {
        file,
        start: range.start + span.start,
        end: range.start + span.end,
    });
    Ok(root)
}

/// Moves spans from the YAML's own offsets to the file's. `key` is the span of the node's key, unless it is in a list.
fn place(node: &mut Node, key: Option<Span>, content: &str, shift: &dyn Fn(Span) -> Span) {
    let own = shift(node.span);
    match &mut node.kind {
        Kind::Number(number, spelling) => {
            let written = content.get(own.start..own.end).filter(|it| it.parse().ok() == number.as_f64());
            written.into_iter().for_each(|written| *spelling = written.into());
        }
        Kind::List(items) => items.iter_mut().for_each(|item| place(item, None, content, shift)),
        Kind::Map(entries) => entries.iter_mut().for_each(|entry| {
            entry.span = shift(entry.span);
            place(&mut entry.value, Some(entry.span), content, shift);
        }),
        _ => {}
    }
    let is_one_line = node.text().is_some_and(|text| !text.contains('\n'));
    let nearest_key = key.or(node.entries().first().map(|entry| entry.span));
    node.span = nearest_key.filter(|_| !is_one_line).unwrap_or(own);
}

fn hint(text: &str, offset: usize) -> Option<&'static str> {
    let start = text[..offset].rfind('\n').map_or(0, |newline| newline + 1);
    let line = text[start..].lines().next().unwrap_or_default();
    // A bad space often shows only on a later line, where the text that it joined up ends.
    let keys = text
        .lines()
        .map(|line| &line[..line.ceil_char_boundary(line.find(['#', ':']).map_or(line.len(), |end| end + 2))]);
    let pasted = line.split('#').take(1).chain(keys).find_map(paste_hint);
    let value = line.split_once(": ").map_or(line, |(_, value)| value).trim_start_matches([' ', '-']);
    let needs_quotes = value.starts_with(['!', '*', '@', '`']) || (value.contains(": ") && !value.contains('{'));
    let has_tabs = text.lines().any(|line| line.starts_with('\t'));
    pasted.or(has_tabs.then_some("indent with spaces, not tabs")).or(needs_quotes.then_some("put the value in quotes"))
}

/// For an alias, the span of what it stands for.
fn span_of<T>(value: &Spanned<T>) -> Span {
    let start = value.defined.span().byte_offset().unwrap_or_default() as usize;
    Span { file: 0, start, end: start + value.defined.span().byte_len().unwrap_or_default() as usize }
}

fn node(value: Spanned<Kind>) -> Node {
    Node { span: span_of(&value), kind: value.value }
}

impl<'de> Deserialize<'de> for Kind {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(KindVisitor)
    }
}

struct KindVisitor;

fn scalar<E>(value: impl Into<Value>) -> Result<Kind, E> {
    Ok(Node::from(&value.into()).kind)
}

impl<'de> Visitor<'de> for KindVisitor {
    type Value = Kind;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a setting")
    }

    fn visit_unit<E>(self) -> Result<Kind, E> {
        scalar(())
    }

    fn visit_bool<E>(self, value: bool) -> Result<Kind, E> {
        scalar(value)
    }

    fn visit_i64<E>(self, value: i64) -> Result<Kind, E> {
        scalar(value)
    }

    fn visit_u64<E>(self, value: u64) -> Result<Kind, E> {
        scalar(value)
    }

    /// So many digits are an id, not an amount.
    fn visit_u128<E>(self, value: u128) -> Result<Kind, E> {
        scalar(value.to_string())
    }

    fn visit_f64<E>(self, value: f64) -> Result<Kind, E> {
        scalar(value)
    }

    fn visit_str<E>(self, value: &str) -> Result<Kind, E> {
        Ok(Kind::Text(value.into()))
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut list: A) -> Result<Kind, A::Error> {
        let mut items = Vec::new();
        while let Some(item) = list.next_element::<Spanned<Kind>>()? {
            items.push(node(item));
        }
        Ok(Kind::List(items))
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Kind, A::Error> {
        let mut entries = Vec::new();
        while let Some((key, value)) = map.next_entry::<Spanned<String>, Spanned<Kind>>()? {
            if entries.len() == MAX_KEYS {
                return Err(serde::de::Error::custom(format_args!("a map has more than {MAX_KEYS} keys")));
            }
            entries.push(Entry { span: span_of(&key), key: key.value, value: node(value) });
        }
        Ok(Kind::Map(entries))
    }
}
