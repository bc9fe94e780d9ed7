//! A Markdown file, split into its frontmatter and its body.

use std::ops::Range;
use std::rc::Rc;

use tollgate_diagnostics::frontmatter::fences;
use tollgate_diagnostics::{Diagnostic, Location, paste_hint, yaml};

use crate::Files;
use crate::report::{Report, Span};
use crate::yaml::{Node, options};

/// The longest public workflow known is under a tenth of this.
pub const MAX_FILE_BYTES: usize = 1 << 20;

pub(crate) struct Source {
    pub file: usize,
    pub text: Rc<str>,
}

impl Source {
    /// `Ok(None)`: there is no such file.
    pub(crate) fn read(path: &str, files: &dyn Files, report: &Report) -> Result<Option<Self>, Diagnostic> {
        if let Some((file, text)) = report.find_file(path) {
            return Ok(Some(Self { file, text }));
        }
        files.read(path)?.map(|bytes| Self::new(path, &bytes, report)).transpose()
    }

    /// A file that was named by the user and not by another file. Reports why it cannot be read.
    pub(crate) fn open(path: &str, files: &dyn Files, report: &Report) -> Option<Self> {
        let source =
            Self::read(path, files, report).and_then(|found| found.ok_or(format!("there is no file {path}").into()));
        source.map_err(|why| report.push(why.at(Location::Named(path.into())))).ok()
    }

    pub(crate) fn new(path: &str, bytes: &[u8], report: &Report) -> Result<Self, Diagnostic> {
        if bytes.len() > MAX_FILE_BYTES {
            return Err(format!("{path} is larger than 1 MiB; split it, and import the parts").into());
        }
        let text = str::from_utf8(bytes).ok().filter(|_| memchr::memchr(0, bytes).is_none());
        let text = text.ok_or_else(|| format!("{path} is not UTF-8 text; save it as UTF-8"))?;
        let text: Rc<str> = match text.trim_start_matches('\u{feff}') {
            text if memchr::memchr(b'\r', bytes).is_some() => text.replace("\r\n", "\n").replace('\r', "\n").into(),
            text => text.into(),
        };
        Ok(Self { file: report.add_file(path, text.clone()), text })
    }

    pub(crate) fn span(&self, range: Range<usize>) -> Span {
        Span { file: self.file, start: range.start, end: range.end }
    }

    pub(crate) fn has_frontmatter(&self) -> bool {
        fences(&self.text).0.is_some()
    }

    /// Two lines of `---` with nothing between, not even a comment.
    pub(crate) fn has_blank_frontmatter(&self) -> bool {
        matches!(fences(&self.text), (Some(opening), Some(closing)) if self.text[opening.end..closing.start].trim().is_empty())
    }

    pub(crate) fn body(&self) -> Range<usize> {
        fences(&self.text).1.map_or(0, |closing| closing.end)..self.text.len()
    }

    /// A map, which is empty if the file has no frontmatter. `None` once an error is reported.
    pub(crate) fn frontmatter(&self, report: &Report) -> Option<Rc<Node>> {
        if let Some(known) = report.frontmatters.borrow().get(&self.file) {
            return Some(known.clone());
        }
        match fences(&self.text) {
            (None, _) => Some(Node::empty_map().into()),
            (Some(opening), None) => {
                report.error(self.span(opening), "the frontmatter is not closed", "end it with a line of `---`");
                None
            }
            (Some(opening), Some(closing)) => {
                let map = self.parse_map(opening.end..closing.start, report)?;
                let map = Rc::new(Node { span: self.span(opening), ..map });
                report.frontmatters.borrow_mut().insert(self.file, map.clone());
                Some(map)
            }
        }
    }

    /// The map that lies in `range`. `None` once an error is reported.
    pub(crate) fn parse_map(&self, range: Range<usize>, report: &Report) -> Option<Node> {
        match yaml::parse(self.file, &self.text, range.clone(), options()) {
            Ok(node) if node.is_null() => return Some(Node::empty_map()),
            Ok(node) if node.is_map() => return Some(node),
            Ok(_) => {
                let hint =
                    paste_hint(&self.text[range.clone()]).unwrap_or("write settings as `key: value`, one a line");
                report.error(self.span(range), "expected settings here", hint);
            }
            Err((offset, fault)) => {
                let start = offset.unwrap_or(range.start);
                let message = format!("this cannot be read as YAML: {}", fault.message);
                report.error(self.span(start..start + 1), message, &fault.hint.unwrap_or_default());
            }
        }
        None
    }
}

/// `path` from `folder`, both within the repository. `None` if it leads out.
pub(crate) fn join(folder: &str, path: &str) -> Option<String> {
    let mut parts = Vec::new();
    for part in folder.split('/').chain(path.split(['/', '\\'])) {
        match part {
            "" | "." => {}
            ".." => drop(parts.pop()?),
            name => parts.push(name),
        }
    }
    Some(parts.join("/"))
}

pub(crate) fn folder_of(path: &str) -> &str {
    path.rsplit_once('/').map_or("", |(folder, _)| folder)
}

/// The folders whose files a prompt can include.
pub(crate) const TRUSTED_FOLDERS: [&str; 2] = [".github", ".agents"];

pub(crate) fn is_in_trusted_folder(path: &str) -> bool {
    path.split_once('/').is_some_and(|(top, _)| TRUSTED_FOLDERS.contains(&top))
}
