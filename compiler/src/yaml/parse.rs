//! From text to nodes, within limits.

use std::fmt;
use std::ops::Range;

use serde::de::{Deserialize, Deserializer, MapAccess, SeqAccess, Visitor};
use serde_json::Value;
use serde_saphyr::{Location, MessageFormatter, Options, Spanned, UserMessageFormatter};
use tollgate_policy::paste_hint;

use super::{Entry, Kind, Node};
use crate::report::{Report, Span};
use crate::source::{MAX_FILE_BYTES, Source};

const MAX_DEPTH: usize = 32;
const MAX_VALUES_FROM_ALIASES: usize = 50_000;
/// Keys are looked up one by one, so this bounds the work.
const MAX_KEYS: usize = 2_000;

/// YAML 1.2, in which `on` and `no` are words.
pub(crate) fn options() -> Options {
    let mut options = Options::default();
    options.strict_booleans = true;
    options.with_snippet = false;
    options.alias_limits.max_total_replayed_events = MAX_VALUES_FROM_ALIASES;
    let budget = options.budget.get_or_insert_default();
    budget.max_depth = MAX_DEPTH;
    budget.max_total_scalar_bytes = 4 * MAX_FILE_BYTES;
    options
}

/// The map that lies in `range` of `source`. `None` once an error is reported.
pub(crate) fn parse_map(source: &Source, range: Range<usize>, report: &Report) -> Option<Node> {
    let text = &source.text[range.clone()];
    match serde_saphyr::from_str_with_options::<Node>(text, options()) {
        Ok(node) if node.is_null() => Some(Node::empty_map()),
        Ok(mut node) if node.is_map() => {
            settle(&mut node, source, range.start);
            Some(node)
        }
        Ok(_) => {
            let hint = hint_for(text).unwrap_or("write settings as `key: value`, one a line");
            report.error(source.span(range), "expected settings here", hint);
            None
        }
        Err(error) => {
            // A syntax error's place is counted in characters alone.
            let offset = error.location().map_or(0, |location| location.span().offset() as usize);
            let start = text.chars().take(offset).map(char::len_utf8).sum::<usize>().min(text.trim_end().len());
            let cause = UserMessageFormatter.format_message(error.original_error());
            let span = source.span(range.start + start..range.start + start + 1);
            report.error(span, format!("this cannot be read as YAML: {cause}"), hint_for(text).unwrap_or_default());
            None
        }
    }
}

fn hint_for(text: &str) -> Option<&'static str> {
    let has_tabs = text.lines().any(|line| line.starts_with('\t'));
    let pasted = || text.lines().find_map(|line| paste_hint(line.split(['#', ':']).next()?));
    has_tabs.then_some("indent with spaces, not tabs").or_else(pasted)
}

/// Moves spans from the YAML's own offsets to the file's, and keeps the spelling of numbers.
fn settle(node: &mut Node, source: &Source, offset: usize) {
    let moved = |span: Span| source.span(span.start + offset..span.end + offset);
    node.span = moved(node.span);
    match &mut node.kind {
        Kind::Number(number, spelling) => {
            let written = source.text.get(node.span.start..node.span.end);
            if let Some(written) = written.filter(|written| written.parse().ok() == number.as_f64()) {
                *spelling = written.into();
            }
        }
        Kind::List(items) => items.iter_mut().for_each(|item| settle(item, source, offset)),
        Kind::Map(entries) => {
            for entry in entries {
                entry.span = moved(entry.span);
                settle(&mut entry.value, source, offset);
            }
        }
        _ => {}
    }
}

fn span_of(location: &Location) -> Span {
    let start = location.span().byte_offset().unwrap_or_default() as usize;
    Span { file: 0, start, end: start + location.span().byte_len().unwrap_or_default() as usize }
}

impl<'de> Deserialize<'de> for Node {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(NodeVisitor)
    }
}

struct NodeVisitor;

fn scalar<E>(value: impl Into<Value>) -> Result<Node, E> {
    Ok((&value.into()).into())
}

impl<'de> Visitor<'de> for NodeVisitor {
    type Value = Node;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a setting")
    }

    fn visit_unit<E>(self) -> Result<Node, E> {
        Ok(Node::default())
    }

    fn visit_bool<E>(self, value: bool) -> Result<Node, E> {
        scalar(value)
    }

    fn visit_i64<E>(self, value: i64) -> Result<Node, E> {
        scalar(value)
    }

    fn visit_u64<E>(self, value: u64) -> Result<Node, E> {
        scalar(value)
    }

    fn visit_f64<E>(self, value: f64) -> Result<Node, E> {
        scalar(value)
    }

    fn visit_str<E>(self, value: &str) -> Result<Node, E> {
        Ok(value.into())
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut list: A) -> Result<Node, A::Error> {
        let mut items = Vec::new();
        while let Some(item) = list.next_element::<Spanned<Node>>()? {
            let first_key = item.value.entries().first().map(|entry| entry.span);
            items.push(Node { span: first_key.unwrap_or_else(|| span_of(&item.defined)), ..item.value });
        }
        Ok(items.into())
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Node, A::Error> {
        let mut entries = Vec::new();
        while let Some((key, value)) = map.next_entry::<Spanned<String>, Spanned<Node>>()? {
            if entries.len() == MAX_KEYS {
                return Err(serde::de::Error::custom(format_args!("a map has more than {MAX_KEYS} keys")));
            }
            let span = span_of(&key.defined);
            let is_one_line = value.value.text().is_some_and(|text| !text.contains('\n'));
            let value = Node { span: if is_one_line { span_of(&value.defined) } else { span }, ..value.value };
            entries.push(Entry { key: key.value, span, value });
        }
        Ok(Kind::Map(entries).into())
    }
}
