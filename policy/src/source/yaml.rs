//! A YAML or JSON config as settings, each of which knows its place.

use serde::de::{Deserialize, DeserializeOwned};
use serde_json::Value;
use tollgate_diagnostics::Diagnostic;
use tollgate_diagnostics::yaml::{self, Node};

use super::serde_message;
use super::spots::{At, Spot, Spots, Text};

pub(super) fn parse(text: &Text) -> Result<(Value, Spots), Diagnostic> {
    let content = &text.content;
    let root = yaml::parse(0, content, 0..content.len(), yaml::options()).map_err(|(offset, fault)| {
        let message = format!("this cannot be read as YAML or JSON: {}", fault.message);
        text.error(offset.map(|start| start..start), Diagnostic { message, ..fault })
    })?;
    Ok((root.to_json(), spots(&root, Spot::Unknown)))
}

fn spots(node: &Node, spot: Spot) -> Spots {
    let items = node.items().iter().filter(|_| node.is_list()).enumerate();
    let items = items.map(|(index, item)| (index.to_string(), item, item.span));
    let children = items.chain(node.entries().iter().map(|entry| (entry.key.clone(), &entry.value, entry.span)));
    let children = children.map(|(key, child, span)| (key, spots(child, Spot::Bytes(span.start..span.end))));
    Spots { spot, children: children.collect() }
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

    pub(super) fn get<T: DeserializeOwned>(&self) -> Result<Option<T>, Diagnostic> {
        Option::deserialize(self.value).map_err(|error| {
            let fault = serde_message::explain(&error.to_string());
            self.at.error(Diagnostic { message: format!("`{}`: {}", self.name, fault.message), ..fault })
        })
    }

    pub(super) fn keys(&self) -> Result<Vec<&'a str>, Diagnostic> {
        match self.value {
            Value::Null => Ok(Vec::new()),
            Value::Object(map) => Ok(map.keys().map(String::as_str).collect()),
            _ => Err(self.at.error(Diagnostic::new("expected `key: value` settings"))),
        }
    }

    pub(super) fn expect_keys(&self, known: &[&str]) -> Result<(), Diagnostic> {
        match self.keys()?.into_iter().find(|key| !known.contains(key)) {
            Some(key) => Err(self.at.child(key).error(serde_message::unknown_key(key, known))),
            None => Ok(()),
        }
    }

    /// A list of texts, each with its place.
    pub(super) fn texts(&self) -> Result<Vec<(String, Spot)>, Diagnostic> {
        let texts: Vec<String> = self.get()?.unwrap_or_default();
        let spots = (0..).map(|index: usize| self.at.child(&index.to_string()).spot());
        Ok(texts.into_iter().zip(spots).collect())
    }
}
