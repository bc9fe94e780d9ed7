//! From a key of the document back to the place where it was written.

use std::collections::BTreeMap;
use std::ops::Range;

use tollgate_diagnostics::Diagnostic;
use tollgate_diagnostics::redact::{mask_keys, mask_line, mask_line_with_fault};
use tollgate_diagnostics::{Excerpt, Location};

use crate::network::Origin;

/// A named file. It has no `Debug`, since somebody may have pasted a key into it.
pub(super) struct Text {
    pub name: String,
    pub content: String,
    line_starts: Vec<usize>,
}

impl Text {
    pub(super) fn new(name: &str, content: &str) -> Self {
        let line_starts = std::iter::once(0).chain(content.match_indices('\n').map(|(at, _)| at + 1)).collect();
        Self { name: name.to_owned(), content: content.to_owned(), line_starts }
    }

    fn line_number(&self, offset: usize) -> usize {
        self.line_starts.partition_point(|&start| start <= offset)
    }

    /// The line that holds `offset`, without its ending.
    pub(super) fn line(&self, offset: usize) -> &str {
        self.content[self.line_starts[self.line_number(offset) - 1]..].lines().next().unwrap_or_default()
    }

    pub(super) fn error(&self, range: Option<Range<usize>>, problem: Diagnostic) -> Diagnostic {
        let Some(range) = range else { return error_at(&self.name, problem) };
        // A parser that runs out of input points past the last line.
        let mut line =
            Excerpt::new(&self.name, &self.content, range.start.min(self.content.trim_end().len())..range.end);
        line.text = mask_line_with_fault(&line.text, line.underlined.end);
        masked(problem).at(Location::Line(line))
    }
}

/// An error in a flag, a variable or a whole file.
pub(crate) fn error_at(place: &str, problem: Diagnostic) -> Diagnostic {
    masked(problem).at(Location::Named(mask_line(place)))
}

fn masked(problem: Diagnostic) -> Diagnostic {
    let mask = |text: &str| mask_keys(text).replace(char::is_control, "\u{fffd}");
    Diagnostic { message: mask(&problem.message), hint: problem.hint.as_deref().map(mask), ..problem }
}

#[derive(Clone, Debug, Default)]
pub(super) enum Spot {
    #[default]
    Unknown,
    Bytes(Range<usize>),
    Flag(&'static str),
}

/// A tree in the shape of the document. A list's children are named by index.
#[derive(Debug, Default)]
pub(super) struct Spots {
    pub spot: Spot,
    pub children: BTreeMap<String, Spots>,
}

impl Spots {
    pub(super) fn set(&mut self, path: &[&str], spot: Spot) {
        path.iter().fold(self, |node, &key| node.children.entry(key.to_owned()).or_default()).spot = spot;
    }
}

/// A cursor into a document. A key that was not written takes the place of its nearest parent.
#[derive(Clone, Copy)]
pub(crate) struct At<'a> {
    text: &'a Text,
    spot: &'a Spot,
    node: Option<&'a Spots>,
}

impl<'a> At<'a> {
    pub(super) fn root(text: &'a Text, spots: &'a Spots) -> Self {
        Self { text, spot: &spots.spot, node: Some(spots) }
    }

    pub(crate) fn child(self, key: &str) -> Self {
        let node = self.node.and_then(|node| node.children.get(key));
        let spot = node.map(|node| &node.spot).filter(|spot| !matches!(spot, Spot::Unknown));
        Self { text: self.text, spot: spot.unwrap_or(self.spot), node }
    }

    /// The items of the list under `key`, each with its place.
    pub(crate) fn items<T>(self, key: &str, list: &'a [T]) -> impl Iterator<Item = (&'a T, Self)> + use<'a, T> {
        let at = self.child(key);
        list.iter().enumerate().map(move |(index, item)| (item, at.child(&index.to_string())))
    }

    pub(super) fn spot(self) -> Spot {
        self.spot.clone()
    }

    pub(crate) fn origin(self) -> Origin {
        match self.spot {
            Spot::Unknown => self.text.name.as_str().into(),
            Spot::Bytes(range) => format!("{}:{}", self.text.name, self.text.line_number(range.start)).as_str().into(),
            Spot::Flag(flag) => (*flag).into(),
        }
    }

    pub(crate) fn error(self, problem: Diagnostic) -> Diagnostic {
        match self.spot {
            Spot::Bytes(range) => self.text.error(Some(range.clone()), problem),
            Spot::Unknown | Spot::Flag(_) => error_at(&self.origin().place, problem),
        }
    }

    /// Gives a problem with this value its place.
    pub(crate) fn check<T>(self, result: Result<T, Diagnostic>) -> Result<T, Diagnostic> {
        result.map_err(|problem| self.error(problem))
    }

    /// Like `check`, but shows `entry` when there is no line that shows it.
    pub(crate) fn check_entry<T>(self, entry: &str, result: Result<T, Diagnostic>) -> Result<T, Diagnostic> {
        result.map_err(|problem| match self.spot {
            Spot::Bytes(_) => self.error(problem),
            _ => error_at(&format!("{} {entry:?}", self.origin()), problem),
        })
    }
}
