//! YAML and JSON as a tree that keeps its order and knows where each value was written.

mod parse;

use serde_json::{Number, Value};

pub use self::parse::{options, parse};
use crate::Span;

#[derive(Clone, Debug, Default)]
pub struct Node {
    pub kind: Kind,
    /// A list, a map or a null has the span of its key.
    pub span: Span,
}

#[derive(Clone, Debug, Default)]
pub enum Kind {
    #[default]
    Null,
    Bool(bool),
    /// With its spelling, since the version `3.10` is not `3.1`.
    Number(Number, String),
    Text(String),
    /// Text, and a comment to write after it.
    Noted(String, String),
    List(Vec<Node>),
    Map(Vec<Entry>),
}

#[derive(Clone, Debug)]
pub struct Entry {
    pub key: String,
    pub span: Span,
    pub value: Node,
}

impl Node {
    pub fn empty_map() -> Self {
        Kind::Map(Vec::new()).into()
    }

    pub fn is_null(&self) -> bool {
        matches!(self.kind, Kind::Null)
    }

    pub fn is_map(&self) -> bool {
        matches!(self.kind, Kind::Map(_))
    }

    pub fn is_list(&self) -> bool {
        matches!(self.kind, Kind::List(_))
    }

    pub fn is(&self, flag: bool) -> bool {
        matches!(self.kind, Kind::Bool(value) if value == flag)
    }

    /// Any scalar but null, as it was spelled.
    pub fn text(&self) -> Option<&str> {
        match &self.kind {
            Kind::Text(text) | Kind::Noted(text, _) | Kind::Number(_, text) => Some(text),
            Kind::Bool(flag) => Some(if *flag { "true" } else { "false" }),
            _ => None,
        }
    }

    /// A list's items. Null has none, and anything else is a list of one.
    pub fn items(&self) -> &[Self] {
        match &self.kind {
            Kind::List(items) => items,
            Kind::Null => &[],
            _ => std::slice::from_ref(self),
        }
    }

    pub fn entries(&self) -> &[Entry] {
        if let Kind::Map(entries) = &self.kind { entries } else { &[] }
    }

    pub fn entries_mut(&mut self) -> &mut [Entry] {
        if let Kind::Map(entries) = &mut self.kind { entries } else { &mut [] }
    }

    pub fn get(&self, key: &str) -> Option<&Self> {
        self.entries().iter().find(|entry| entry.key == key).map(|entry| &entry.value)
    }

    /// The items under `key`, which may be absent.
    pub fn items_of(&self, key: &str) -> &[Self] {
        self.get(key).map_or(&[], Self::items)
    }

    pub fn entries_of(&self, key: &str) -> &[Entry] {
        self.get(key).map_or(&[], Self::entries)
    }

    pub fn get_mut(&mut self, key: &str) -> Option<&mut Self> {
        self.entries_mut().iter_mut().find(|entry| entry.key == key).map(|entry| &mut entry.value)
    }

    /// The value at `key`, which is added as null if need be. Anything but a map becomes one.
    pub fn slot(&mut self, key: &str) -> &mut Self {
        if self.get(key).is_none() {
            self.push_entry(Entry {
                key: key.into(),
                span: self.span,
                value: Self { kind: Kind::Null, span: self.span },
            });
        }
        self.get_mut(key).expect("the key was just added")
    }

    pub fn push_entry(&mut self, entry: Entry) {
        match &mut self.kind {
            Kind::Map(entries) => entries.push(entry),
            other => *other = Kind::Map(vec![entry]),
        }
    }

    pub fn set(&mut self, key: &str, value: impl Into<Self>) {
        *self.slot(key) = value.into();
    }

    pub fn set_some(&mut self, key: &str, value: impl Into<Self>) {
        let value = value.into();
        if !value.is_null() {
            self.set(key, value);
        }
    }

    /// Sets each entry of `other`.
    pub fn with(mut self, other: &Self) -> Self {
        other.entries().iter().for_each(|entry| self.set(&entry.key, entry.value.clone()));
        self
    }

    pub fn remove(&mut self, key: &str) -> Option<Self> {
        self.remove_entry(key).map(|entry| entry.value)
    }

    pub fn remove_entry(&mut self, key: &str) -> Option<Entry> {
        let Kind::Map(entries) = &mut self.kind else { return None };
        Some(entries.remove(entries.iter().position(|entry| entry.key == key)?))
    }

    /// `None` for an empty map or list.
    pub fn filled(self) -> Option<Self> {
        let is_empty = if self.is_map() { self.entries().is_empty() } else { self.items().is_empty() };
        (!is_empty).then_some(self)
    }

    /// Each scalar, with the key that it or its list is under.
    pub fn visit<'a>(&'a self, key: &'a str, visit: &mut dyn FnMut(&'a str, &'a Self)) {
        match &self.kind {
            Kind::List(items) => items.iter().for_each(|item| item.visit(key, visit)),
            Kind::Map(entries) => entries.iter().for_each(|entry| entry.value.visit(&entry.key, visit)),
            _ => visit(key, self),
        }
    }

    pub fn visit_mut(&mut self, key: &str, visit: &mut dyn FnMut(&str, &mut Self)) {
        match &mut self.kind {
            Kind::List(items) => items.iter_mut().for_each(|item| item.visit_mut(key, visit)),
            Kind::Map(entries) => entries.iter_mut().for_each(|entry| entry.value.visit_mut(&entry.key, visit)),
            _ => visit(key, self),
        }
    }

    pub fn to_json(&self) -> Value {
        match &self.kind {
            Kind::Null => Value::Null,
            Kind::Bool(flag) => Value::Bool(*flag),
            Kind::Number(number, _) => Value::Number(number.clone()),
            Kind::Text(text) | Kind::Noted(text, _) => Value::String(text.clone()),
            Kind::List(items) => items.iter().map(Self::to_json).collect(),
            Kind::Map(entries) => entries.iter().map(|entry| (entry.key.clone(), entry.value.to_json())).collect(),
        }
    }
}

impl From<Kind> for Node {
    fn from(kind: Kind) -> Self {
        Self { kind, span: Span::default() }
    }
}

impl From<&Value> for Node {
    fn from(value: &Value) -> Self {
        match value {
            Value::Null => Self::default(),
            Value::Bool(flag) => (*flag).into(),
            Value::Number(number) => Kind::Number(number.clone(), number.to_string()).into(),
            Value::String(text) => text.as_str().into(),
            Value::Array(items) => Vec::from_iter(items).into(),
            Value::Object(entries) => entries.iter().collect(),
        }
    }
}

/// The keys must differ.
impl<K: Into<String>, V: Into<Node>> FromIterator<(K, V)> for Node {
    fn from_iter<I: IntoIterator<Item = (K, V)>>(entries: I) -> Self {
        let entry = |(key, value): (K, V)| Entry { key: key.into(), span: Span::default(), value: value.into() };
        Kind::Map(entries.into_iter().map(entry).collect()).into()
    }
}

impl From<String> for Node {
    fn from(text: String) -> Self {
        Kind::Text(text).into()
    }
}

impl From<&str> for Node {
    fn from(text: &str) -> Self {
        text.to_owned().into()
    }
}

impl From<bool> for Node {
    fn from(flag: bool) -> Self {
        Kind::Bool(flag).into()
    }
}

impl From<u64> for Node {
    fn from(number: u64) -> Self {
        (&Value::from(number)).into()
    }
}

impl<T: Into<Node>> From<Option<T>> for Node {
    fn from(value: Option<T>) -> Self {
        value.map(Into::into).unwrap_or_default()
    }
}

impl<T: Into<Node>> From<Vec<T>> for Node {
    fn from(items: Vec<T>) -> Self {
        Kind::List(items.into_iter().map(Into::into).collect()).into()
    }
}
