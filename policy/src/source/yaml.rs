//! YAML and JSON as a tree of settings, each of which knows its place.

use std::fmt;
use std::ops::Range;

use serde::de::{Deserialize, DeserializeOwned, Deserializer, MapAccess, SeqAccess, Visitor};
use serde_json::{Map, Value};
use serde_saphyr::{Location, MessageFormatter, Spanned, UserMessageFormatter};

use super::spots::{At, Spot, Spots, Text};
use super::{MAX_POLICY_BYTES, PolicyError, paste_hint, serde_message};
use crate::problem::Problem;

const MAX_DEPTH: usize = 16;
const MAX_VALUES_FROM_ALIASES: usize = 50_000;

#[derive(Default)]
pub(super) struct Node {
    value: Value,
    spots: Spots,
}

pub(super) fn parse(text: &Text) -> Result<Node, PolicyError> {
    let mut options = serde_saphyr::Options::default();
    options.with_snippet = false;
    options.alias_limits.max_total_replayed_events = MAX_VALUES_FROM_ALIASES;
    let budget = options.budget.get_or_insert_default();
    budget.max_depth = MAX_DEPTH;
    budget.max_total_scalar_bytes = MAX_POLICY_BYTES;
    serde_saphyr::from_str_with_options(text.content(), options).map_err(|error| {
        let cause = UserMessageFormatter.format_message(error.original_error());
        // A syntax error's place is counted in characters alone.
        let start = error.location().map(|location| location.span().offset() as usize);
        let start = start.map(|start| text.content().chars().take(start).map(char::len_utf8).sum());
        // A bad space often shows only on a later line, where the text that it joined up ends.
        let mut lines = start.map(|start| text.line(start)).into_iter().chain(text.content().lines());
        let hint = lines.find_map(|line| paste_hint(line.split('#').next()?)).map(String::from);
        let problem = Problem { cause: format!("this cannot be read as YAML or JSON: {cause}"), hint };
        text.error(start.map(|start| start..start), &problem)
    })
}

fn byte_range(location: &Location) -> Option<Range<usize>> {
    let start = location.span().byte_offset()? as usize;
    Some(start..start + location.span().byte_len()? as usize)
}

impl Node {
    pub(super) fn setting<'a>(&'a self, text: &'a Text) -> Setting<'a> {
        Setting { name: String::new(), value: &self.value, at: At::root(text, &self.spots) }
    }

    fn scalar<E>(value: impl Into<Value>) -> Result<Self, E> {
        Ok(Self { value: value.into(), spots: Spots::default() })
    }

    /// Files the child's places under `key`, and hands back its value.
    fn adopt(spots: &mut Spots, key: String, child: Self, location: &Location) -> Value {
        let spot = byte_range(location).map_or(Spot::Unknown, Spot::Bytes);
        spots.children.insert(key, Spots { spot, ..child.spots });
        child.value
    }
}

impl<'de> Deserialize<'de> for Node {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(NodeVisitor)
    }
}

struct NodeVisitor;

impl<'de> Visitor<'de> for NodeVisitor {
    type Value = Node;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a setting")
    }

    fn visit_unit<E>(self) -> Result<Node, E> {
        Ok(Node::default())
    }

    fn visit_bool<E>(self, value: bool) -> Result<Node, E> {
        Node::scalar(value)
    }

    fn visit_i64<E>(self, value: i64) -> Result<Node, E> {
        Node::scalar(value)
    }

    fn visit_u64<E>(self, value: u64) -> Result<Node, E> {
        Node::scalar(value)
    }

    fn visit_f64<E>(self, value: f64) -> Result<Node, E> {
        Node::scalar(value)
    }

    fn visit_str<E>(self, value: &str) -> Result<Node, E> {
        Node::scalar(value)
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut list: A) -> Result<Node, A::Error> {
        let (mut values, mut spots) = (Vec::new(), Spots::default());
        while let Some(item) = list.next_element::<Spanned<Node>>()? {
            values.push(Node::adopt(&mut spots, values.len().to_string(), item.value, &item.referenced));
        }
        Ok(Node { value: values.into(), spots })
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Node, A::Error> {
        let (mut values, mut spots) = (Map::new(), Spots::default());
        while let Some((key, child)) = map.next_entry::<Spanned<String>, Node>()? {
            values.insert(key.value.clone(), Node::adopt(&mut spots, key.value, child, &key.referenced));
        }
        Ok(Node { value: values.into(), spots })
    }
}

/// A value in a foreign config. One that is absent reads as null.
#[derive(Clone)]
pub(super) struct Setting<'a> {
    /// Such as `apiProxy.maxRuns`.
    pub name: String,
    pub value: &'a Value,
    pub at: At<'a>,
}

impl<'a> Setting<'a> {
    pub(super) fn child(&self, key: &str) -> Self {
        let name = if self.name.is_empty() { key.to_owned() } else { format!("{}.{key}", self.name) };
        Self { name, value: &self.value[key], at: self.at.child(key) }
    }

    pub(super) fn get<T: DeserializeOwned>(&self) -> Result<Option<T>, PolicyError> {
        Option::deserialize(self.value).map_err(|error| {
            let Problem { cause, hint } = serde_message::explain(&error.to_string());
            self.at.error(Problem { cause: format!("`{}`: {cause}", self.name), hint })
        })
    }

    pub(super) fn keys(&self) -> Result<Vec<&'a str>, PolicyError> {
        match self.value {
            Value::Null => Ok(Vec::new()),
            Value::Object(map) => Ok(map.keys().map(String::as_str).collect()),
            _ => Err(self.at.error(Problem::new("expected `key: value` settings"))),
        }
    }

    pub(super) fn expect_keys(&self, known: &[&str]) -> Result<(), PolicyError> {
        match self.keys()?.into_iter().find(|key| !known.contains(key)) {
            Some(key) => Err(self.at.child(key).error(serde_message::unknown_key(key, known))),
            None => Ok(()),
        }
    }

    /// A list of texts, each with its place.
    pub(super) fn texts(&self) -> Result<Vec<(String, Spot)>, PolicyError> {
        let texts: Vec<String> = self.get()?.unwrap_or_default();
        let spots = (0..).map(|index: usize| self.at.child(&index.to_string()).spot());
        Ok(texts.into_iter().zip(spots).collect())
    }
}
