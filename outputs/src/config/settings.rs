//! Typed views of a configuration that the reader has already checked.

use std::ops::Deref;

use serde_json::{Map, Value};

use super::coerce;
use crate::catalog::keys::{self, Key, Shape};
use crate::catalog::{Kind, Type};

/// No run makes more of one type than this, whatever `max` says.
pub(crate) const MOST_OF_A_TYPE: u64 = 1000;

#[derive(Clone, Copy, Debug)]
pub(crate) struct Settings<'a> {
    own: Option<&'a Map<String, Value>>,
    inherited: Option<&'a Map<String, Value>>,
}

impl<'a> Settings<'a> {
    pub(super) fn new(own: Option<&'a Map<String, Value>>, inherited: Option<&'a Map<String, Value>>) -> Self {
        Self { own, inherited }
    }

    pub(crate) fn own(&self, key: &Key) -> Option<&'a Value> {
        self.own?.get(key.name)
    }

    pub(crate) fn get(&self, key: &Key) -> Option<&'a Value> {
        self.own(key).or_else(|| self.inherited?.get(key.name))
    }

    pub(crate) fn flag(&self, key: &Key) -> bool {
        self.get(key).and_then(Value::as_bool).unwrap_or(matches!(key.shape, Shape::Flag(true)))
    }

    /// For permissions, which are fixed before an expression has a value.
    pub(crate) fn may_be_on(&self, key: &Key) -> bool {
        self.flag(key) || self.get(key).is_some_and(Value::is_string)
    }

    pub(crate) fn count(&self, key: &Key) -> Option<u64> {
        self.get(key)?.as_i64().map(|count| u64::try_from(count).unwrap_or(u64::MAX))
    }

    pub(crate) fn text(&self, key: &Key) -> Option<&'a str> {
        self.get(key)?.as_str()
    }

    pub(crate) fn choice(&self, key: &Key) -> &'static str {
        let Shape::Choice(words) = key.shape else { return "" };
        words.iter().find(|word| self.text(key) == Some(word)).or(words.first()).copied().unwrap_or_default()
    }

    /// `None` when the key is absent. An empty list allows nothing.
    pub(crate) fn restriction(&self, key: &Key) -> Option<Vec<&'a str>> {
        self.get(key).map(|_| self.list(key))
    }

    pub(crate) fn list(&self, key: &Key) -> Vec<&'a str> {
        self.get(key).and_then(Value::as_array).into_iter().flatten().filter_map(Value::as_str).collect()
    }

    pub(crate) fn hours(&self, key: &Key) -> Option<u32> {
        coerce::hours(self.text(key)?)
    }

    pub(crate) fn section(&self, key: &Key) -> Self {
        Self::new(self.get(key).and_then(Value::as_object), None)
    }
}

/// A type that is turned on, with its settings.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Output<'a> {
    pub(crate) r#type: &'static Type,
    pub(super) settings: Settings<'a>,
}

impl<'a> Output<'a> {
    pub(crate) fn max(&self) -> u64 {
        self.count(&keys::MAX_UPLOADS).or(self.count(&keys::MAX)).unwrap_or(self.r#type.max).min(MOST_OF_A_TYPE)
    }

    /// A type cannot opt out of a staged workflow.
    pub(crate) fn is_staged(&self) -> bool {
        self.flag(&keys::STAGED) || Settings::new(self.inherited, None).flag(&keys::STAGED)
    }

    /// For a type that updates an item: whether this argument is a field, and if so whether it may be given.
    pub(crate) fn may_change(&self, argument: &str) -> Option<bool> {
        let key = self.r#type.own_key(&argument.replace('_', "-")).filter(|_| self.r#type.is_update())?;
        let is_implied = argument == "labels" && self.get(&keys::ALLOWED_LABELS).is_some();
        matches!(key.shape, Shape::Flag(_)).then(|| self.flag(key) || is_implied)
    }

    /// Where new text goes when the agent does not say.
    pub(crate) fn usual_operation(&self) -> &'static str {
        if self.r#type.kind == Kind::UpdateIssue { "append" } else { self.choice(&keys::OPERATION) }
    }

    pub(crate) fn max_patch_bytes(&self) -> usize {
        kilobytes(self.count(&keys::MAX_PATCH_SIZE).unwrap_or(4096))
    }

    pub(crate) fn max_asset_bytes(&self) -> usize {
        kilobytes(self.count(&keys::MAX_SIZE).unwrap_or(10_240))
    }

    pub(crate) fn max_artifact_bytes(&self) -> usize {
        self.count(&keys::MAX_SIZE_BYTES).unwrap_or(100 << 20).min(1 << 30) as usize
    }

    pub(crate) fn file_policy(&self) -> &'static str {
        self.section(&keys::PROTECTED_FILES).choice(&keys::POLICY)
    }
}

impl<'a> Deref for Output<'a> {
    type Target = Settings<'a>;

    fn deref(&self) -> &Settings<'a> {
        &self.settings
    }
}

/// In bytes, and at most 50 MB.
fn kilobytes(count: u64) -> usize {
    count.min(50 * 1024) as usize * 1024
}
