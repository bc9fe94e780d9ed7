//! An error or a warning about something that a person wrote, and how it is shown.

use std::fmt;
use std::ops::Range;

use annotate_snippets::{AnnotationKind, Element, Level, Origin, Renderer, Snippet};

/// Bytes of one of several numbered files. The default stands for the first file as a whole.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Span {
    pub file: usize,
    pub start: usize,
    pub end: usize,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Severity {
    Error,
    Warning,
}

impl Severity {
    pub fn error_if(is_error: bool) -> Self {
        if is_error { Self::Error } else { Self::Warning }
    }
}

/// Code that checks a value makes one with no location. The caller that knows where the value came from adds it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Diagnostic {
    pub severity: Severity,
    pub message: String,
    /// What to do about it.
    pub hint: Option<String>,
    pub location: Location,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Location {
    Unknown,
    /// The keys that lead to a setting.
    Key(Vec<String>),
    /// A whole file, a flag or a variable.
    Named(String),
    Line(Box<Excerpt>),
}

/// One line of a file. Its neighbours are left out, since they may hold a secret.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Excerpt {
    pub file: String,
    /// Counted from 1.
    pub number: usize,
    pub text: String,
    pub underlined: Range<usize>,
}

impl Excerpt {
    /// The line of `content` on which `range` starts.
    pub fn new(file: &str, content: &str, range: Range<usize>) -> Box<Self> {
        let start = content.floor_char_boundary(range.start);
        let line_start = content[..start].rfind('\n').map_or(0, |newline| newline + 1);
        let text = content[line_start..].lines().next().unwrap_or_default();
        let column = |offset: usize| text.floor_char_boundary(offset.max(start) - line_start);
        let number = content[..start].matches('\n').count() + 1;
        Box::new(Self { file: file.into(), number, text: text.into(), underlined: column(start)..column(range.end) })
    }
}

impl Diagnostic {
    /// An error.
    pub fn new(message: impl ToString) -> Self {
        Self { severity: Severity::Error, message: message.to_string(), hint: None, location: Location::Unknown }
    }

    /// An empty hint counts as none.
    pub fn hint(self, hint: impl Into<String>) -> Self {
        Self { hint: Some(hint.into()).filter(|hint| !hint.is_empty()), ..self }
    }

    pub fn at(self, location: Location) -> Self {
        Self { location, ..self }
    }

    pub fn is_error(&self) -> bool {
        self.severity == Severity::Error
    }

    /// The keys that lead to the setting, if that is how it is located.
    pub fn keys(&self) -> &[String] {
        if let Location::Key(path) = &self.location { path } else { &[] }
    }

    /// The same with dots: `engine.bare`.
    pub fn key(&self) -> String {
        self.keys().join(".")
    }

    /// The file's name and the line's number, as far as they are known.
    pub fn position(&self) -> (&str, Option<usize>) {
        match &self.location {
            Location::Unknown | Location::Key(_) => ("", None),
            Location::Named(name) => (name, None),
            Location::Line(line) => (&line.file, Some(line.number)),
        }
    }

    /// In the style of rustc, starting with `error: ` or `warning: `.
    pub fn render(&self) -> String {
        let file = printable(self.position().0);
        let place: Element<'_> = match &self.location {
            Location::Line(line) => {
                // The renderer hides only ASCII's controls. The dot is as long as the others, so the span still fits.
                let text = line.text.replace(|c: char| c.is_control() && !c.is_ascii(), "·");
                let snippet = Snippet::source(text).path(file).line_start(line.number);
                snippet.annotation(AnnotationKind::Primary.span(line.underlined.clone())).into()
            }
            _ => Origin::path(file).into(),
        };
        let level = if self.is_error() { Level::ERROR } else { Level::WARNING };
        let hint = self.hint.as_deref().map(|hint| Level::HELP.message(printable(hint)));
        Renderer::plain().render(&[level.primary_title(printable(&self.message)).element(place).elements(hint)])
    }
}

fn printable(text: &str) -> String {
    text.replace(|c: char| c.is_control() && c != '\n', "\u{fffd}")
}

/// Leaves out `error: `, which whoever prints an error adds.
impl fmt::Display for Diagnostic {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.location {
            Location::Named(_) | Location::Line(_) => return f.write_str(self.render().trim_start_matches("error: ")),
            Location::Key(_) => write!(f, "{}: {}", printable(&self.key()), printable(&self.message))?,
            Location::Unknown => f.write_str(&printable(&self.message))?,
        }
        self.hint.iter().try_for_each(|hint| write!(f, "; {}", printable(hint)))
    }
}

impl std::error::Error for Diagnostic {}

impl<T: AsRef<str>> From<T> for Diagnostic {
    fn from(message: T) -> Self {
        Self::new(message.as_ref())
    }
}
