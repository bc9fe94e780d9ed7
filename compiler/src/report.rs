//! Errors and warnings that point at their source.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::rc::Rc;

use tollgate_diagnostics::redact::{looks_like_a_key, mask_keys};
use tollgate_diagnostics::{Diagnostic, Excerpt, Location};
pub(crate) use tollgate_diagnostics::{Severity, Span};

use crate::yaml::Node;

/// Past this, more would only bury the first.
const MAX_DIAGNOSTICS: usize = 100;

/// The files of one compile, and all that is wrong with them.
#[derive(Default)]
pub(crate) struct Report {
    files: RefCell<Vec<(String, Rc<str>)>>,
    /// By file, so that each is parsed once.
    pub frontmatters: RefCell<BTreeMap<usize, Rc<Node>>>,
    diagnostics: RefCell<Vec<Diagnostic>>,
}

impl Report {
    pub(crate) fn add_file(&self, name: &str, text: Rc<str>) -> usize {
        let mut files = self.files.borrow_mut();
        files.push((name.into(), text));
        files.len() - 1
    }

    pub(crate) fn find_file(&self, name: &str) -> Option<(usize, Rc<str>)> {
        let files = self.files.borrow();
        files.iter().position(|(known, _)| known == name).map(|file| (file, files[file].1.clone()))
    }

    /// The files that have been read.
    pub(crate) fn paths(&self) -> Vec<String> {
        self.files.borrow().iter().map(|(path, _)| path.clone()).collect()
    }

    /// Where `text` is first written, for a value that has been through the plan and lost its span.
    pub(crate) fn locate(&self, text: &str) -> Span {
        let files = self.files.borrow();
        let found = files.iter().enumerate().find_map(|(file, (_, content))| Some((file, content.find(text)?)));
        found.map_or_else(Span::default, |(file, start)| Span { file, start, end: start + text.len() })
    }

    pub(crate) fn error(&self, span: Span, message: impl ToString, hint: &str) {
        self.add(Severity::Error, span, message, hint);
    }

    pub(crate) fn warn(&self, span: Span, message: impl ToString, hint: &str) {
        self.add(Severity::Warning, span, message, hint);
    }

    pub(crate) fn add(&self, severity: Severity, span: Span, message: impl ToString, hint: &str) {
        if self.diagnostics.borrow().iter().filter(|known| known.severity == severity).count() >= MAX_DIAGNOSTICS {
            return;
        }
        let (name, text) = self.files.borrow().get(span.file).cloned().unwrap_or_default();
        let location = match span.end {
            0 => Location::Named(name),
            end => Location::Line(Excerpt::new(&name, &text, span.start..end)),
        };
        self.push(Diagnostic { severity, ..Diagnostic::new(message).hint(hint).at(location) });
    }

    pub(crate) fn push(&self, mut diagnostic: Diagnostic) {
        diagnostic.message = hide_keys(&diagnostic.message);
        if let Location::Line(line) = &mut diagnostic.location {
            line.text = hide_keys(&line.text);
        }
        let mut diagnostics = self.diagnostics.borrow_mut();
        if !diagnostics.contains(&diagnostic) {
            diagnostics.push(diagnostic);
        }
    }

    pub(crate) fn failed(&self) -> bool {
        self.diagnostics.borrow().iter().any(Diagnostic::is_error)
    }

    /// In the order of the source, with errors last, where a terminal leaves them in view.
    pub(crate) fn finish(self) -> Vec<Diagnostic> {
        let mut diagnostics = self.diagnostics.into_inner();
        diagnostics.sort_by_cached_key(|it| (it.is_error(), it.position().0.to_owned(), it.position().1));
        diagnostics
    }

    /// For a caller that has no use for warnings.
    pub(crate) fn into_result<T>(self, value: T) -> Result<T, Diagnostic> {
        let errors: Vec<_> = self.finish().iter().filter(|it| it.is_error()).map(Diagnostic::render).collect();
        if errors.is_empty() { Ok(value) } else { Err(errors.join("\n").trim_start_matches("error: ").into()) }
    }
}

/// Errors end up in CI logs. Masking hides commits too, so it is done only where there is a key.
fn hide_keys(text: &str) -> String {
    let mut words = text.split(|c: char| !c.is_ascii_alphanumeric() && !"-_.".contains(c));
    if words.any(looks_like_a_key) { mask_keys(text) } else { text.into() }
}
