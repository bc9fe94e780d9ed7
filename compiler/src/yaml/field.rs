//! Reads nodes as typed settings. A wrong value is reported and reads as absent, so one run finds many faults.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::ops::RangeInclusive;

use tollgate_diagnostics::{Diagnostic, nearest, paste_hint};

use super::{Kind, Node};
use crate::expression;
use crate::report::{Report, Severity, Span};

/// A setting, which may be absent.
#[derive(Clone)]
pub(crate) struct Field<'a> {
    pub node: Option<&'a Node>,
    /// Such as `tools.github.mode`.
    pub name: String,
    /// Of its key, or of the nearest key above it that is present.
    key_span: Span,
    pub report: &'a Report,
}

impl<'a> Field<'a> {
    pub(crate) fn root(node: &'a Node, report: &'a Report) -> Self {
        Self { node: Some(node), name: String::new(), key_span: node.span, report }
    }

    pub(crate) fn child(&self, key: &str) -> Self {
        let entry = self.node.and_then(|node| node.entries().iter().find(|entry| entry.key == key));
        self.below(key, entry.map(|entry| &entry.value), entry.map_or(self.key_span, |entry| entry.span))
    }

    fn below(&self, key: &str, node: Option<&'a Node>, key_span: Span) -> Self {
        let name = if self.name.is_empty() { key.into() } else { format!("{}.{key}", self.name) };
        Self { node, name, key_span, report: self.report }
    }

    /// The deepest setting on `path` that is present.
    pub(crate) fn nearest<'k>(&self, path: impl IntoIterator<Item = &'k str>) -> Self {
        path.into_iter().fold(self.clone(), |field, key| field.child(key).or(field))
    }

    /// This one if it is present, or else `other`.
    pub(crate) fn or(self, other: Self) -> Self {
        if self.is_set() || !other.is_set() { self } else { other }
    }

    pub(crate) fn span(&self) -> Span {
        self.node.map_or(self.key_span, |node| node.span)
    }

    pub(crate) fn error(&self, message: impl ToString, hint: &str) {
        self.report.error(self.span(), message, hint);
    }

    pub(crate) fn warn(&self, message: impl ToString, hint: &str) {
        self.report.warn(self.span(), message, hint);
    }

    pub(crate) fn add(&self, severity: Severity, message: impl ToString, hint: &str) {
        self.report.add(severity, self.span(), message, hint);
    }

    pub(crate) fn check<T>(&self, result: Result<T, Diagnostic>) -> Option<T> {
        result.map_err(|problem| self.error(problem.message, problem.hint.as_deref().unwrap_or_default())).ok()
    }

    /// For a setting that restricts the agent or changes what runs, and that Tollgate cannot honour.
    pub(crate) fn refuse(&self, hint: &str) {
        if self.is_set() {
            self.report.error(self.key_span, format!("Tollgate cannot honour `{}`", self.name), hint);
        }
    }

    /// For a setting that the workflow can safely run without.
    pub(crate) fn ignore(&self, why: &str) {
        if self.is_set() {
            self.report.warn(self.key_span, format!("`{}` has no effect", self.name), why);
        }
    }

    pub(crate) fn expected<T>(&self, what: &str) -> Option<T> {
        let hint = self.node.and_then(Node::text).and_then(paste_hint).unwrap_or_default();
        self.error(format!("`{}` must be {what}", self.name), hint);
        None
    }

    pub(crate) fn required(self) -> Self {
        if self.value().is_none() {
            self.error(format!("`{}` is missing", self.name), "");
        }
        self
    }

    pub(crate) fn is_set(&self) -> bool {
        self.node.is_some()
    }

    pub(crate) fn is(&self, flag: bool) -> bool {
        self.node.is_some_and(|node| node.is(flag))
    }

    pub(crate) fn is_map(&self) -> bool {
        self.node.is_some_and(Node::is_map)
    }

    pub(crate) fn is_list(&self) -> bool {
        self.node.is_some_and(Node::is_list)
    }

    /// Absent if it is an expression, which draws a warning.
    pub(crate) fn unless_expression(mut self, why: &str) -> Self {
        if self.node.and_then(Node::text).is_some_and(expression::is_in) {
            self.ignore(why);
            self.node = None;
        }
        self
    }

    /// Present and not `false`: a key alone turns a feature on.
    pub(crate) fn is_on(&self) -> bool {
        self.is_set() && !self.is(false)
    }

    /// The node, unless it is null.
    pub(crate) fn value(&self) -> Option<&'a Node> {
        self.node.filter(|node| !node.is_null())
    }

    pub(crate) fn cloned(&self) -> Option<Node> {
        self.value().cloned()
    }

    pub(crate) fn flag(&self) -> Option<bool> {
        match self.value()?.text().map(str::to_ascii_lowercase).as_deref() {
            Some("true") => Some(true),
            Some("false") => Some(false),
            _ => self.expected("`true` or `false`"),
        }
    }

    pub(crate) fn text(&self) -> Option<String> {
        self.value()?.text().map(String::from).or_else(|| self.expected("text"))
    }

    pub(crate) fn count(&self, range: RangeInclusive<u64>) -> Option<u64> {
        let count = self.value()?.text().and_then(|text| text.trim().parse().ok()).filter(|n| range.contains(n));
        count.or_else(|| self.expected(&format!("a whole number from {} to {}", range.start(), range.end())))
    }

    pub(crate) fn choice(&self, choices: &[&'static str]) -> Option<&'static str> {
        let text = self.text()?;
        let choice = choices.iter().copied().find(|choice| choice.eq_ignore_ascii_case(text.trim()));
        if choice.is_none() {
            self.error(format!("`{}` cannot be `{text}`", self.name), &suggestion(&text, choices, "use one of"));
        }
        choice
    }

    /// A single value counts as a list of one.
    pub(crate) fn items(&self) -> Vec<Self> {
        let item = |node: &'a Node| Self { node: Some(node), key_span: node.span, ..self.clone() };
        self.node.map_or(&[][..], Node::items).iter().map(item).collect()
    }

    pub(crate) fn texts(&self) -> Vec<String> {
        self.items().iter().filter_map(Self::text).collect()
    }

    pub(crate) fn choices(&self, choices: &[&'static str]) -> Vec<&'static str> {
        self.items().iter().filter_map(|item| item.choice(choices)).collect()
    }

    /// As [`texts`](Self::texts), for a setting that Actions takes as lines.
    pub(crate) fn lines(&self) -> Option<String> {
        Some(self.texts().join("\n")).filter(|lines| !lines.is_empty())
    }

    /// A map whose keys the author chooses.
    pub(crate) fn entries(&self) -> Vec<(&'a str, Self)> {
        let Some(node) = self.value() else { return Vec::new() };
        if !node.is_map() {
            self.expected::<()>("a map of `key: value`");
        }
        node.entries().iter().map(|it| (it.key.as_str(), self.below(&it.key, Some(&it.value), it.span))).collect()
    }

    pub(crate) fn text_map(&self) -> BTreeMap<String, String> {
        self.entries().into_iter().map(|(key, value)| (key.into(), value.text().unwrap_or_default())).collect()
    }

    /// A map with known keys. Null and booleans read as an empty one.
    pub(crate) fn table(&self) -> Table<'a> {
        if self.node.is_some_and(|node| !matches!(node.kind, Kind::Null | Kind::Bool(_) | Kind::Map(_))) {
            self.expected::<()>("a map of `key: value`");
        }
        self.table_or_shorthand()
    }

    /// As [`table`](Self::table), where the caller gives other values a meaning.
    pub(crate) fn table_or_shorthand(&self) -> Table<'a> {
        Table { field: self.clone(), known: RefCell::default(), excused: RefCell::default() }
    }
}

/// When it is dropped, each key that nobody asked for is an error. So no key can be ignored by accident.
pub(crate) struct Table<'a> {
    pub field: Field<'a>,
    known: RefCell<Vec<&'static str>>,
    /// Unknown keys that have had a warning.
    excused: RefCell<Vec<String>>,
}

impl<'a> Table<'a> {
    pub(crate) fn get(&self, key: &'static str) -> Field<'a> {
        self.known.borrow_mut().push(key);
        self.field.child(key)
    }

    /// `keys` are separated by spaces.
    pub(crate) fn ignore(&self, keys: &'static str, why: &str) {
        keys.split(' ').for_each(|key| self.get(key).ignore(why));
    }

    /// For the keys that nobody has asked for so far, unless one looks like a slip.
    pub(crate) fn ignore_others(&self, is_harmless: impl Fn(&Field<'a>) -> bool, why: &str) {
        let known = self.known.borrow();
        for entry in self.field.node.map_or(&[][..], Node::entries) {
            let field = self.field.below(&entry.key, Some(&entry.value), entry.span);
            let is_other = || !known.contains(&&*entry.key) && nearest(&entry.key, known.iter().copied()).is_none();
            if is_harmless(&field) && is_other() {
                field.ignore(why);
                self.excused.borrow_mut().push(entry.key.clone());
            }
        }
    }

    pub(crate) fn refuse(&self, keys: &'static str, hint: &str) {
        keys.split(' ').for_each(|key| self.get(key).refuse(hint));
    }

    /// Those of `keys` that are present, as written, for Actions to read.
    pub(crate) fn pass(&self, keys: &[&'static str]) -> Node {
        self.known.borrow_mut().extend(keys);
        let entries = self.field.node.map_or(&[][..], Node::entries).iter();
        Kind::Map(entries.filter(|entry| keys.contains(&entry.key.as_str())).cloned().collect()).into()
    }
}

impl Drop for Table<'_> {
    fn drop(&mut self) {
        let known = self.known.get_mut();
        known.sort_unstable();
        known.dedup();
        for entry in self.field.node.map_or(&[][..], Node::entries) {
            if !known.contains(&entry.key.as_str()) && !self.excused.get_mut().contains(&entry.key) {
                let within =
                    if self.field.name.is_empty() { String::new() } else { format!(" in `{}`", self.field.name) };
                let hint = suggestion(&entry.key, known, "the keys here are");
                self.field.report.error(entry.span, format!("unknown key `{}`{within}", entry.key), &hint);
            }
        }
    }
}

fn suggestion(typed: &str, known: &[&str], lead: &str) -> String {
    let meant = || nearest(typed, known.iter().copied()).map(|meant| format!("did you mean `{meant}`?"));
    paste_hint(typed).map(String::from).or_else(meant).unwrap_or_else(|| format!("{lead} {}", known.join(", ")))
}
