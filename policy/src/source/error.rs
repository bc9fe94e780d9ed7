//! Errors in the style of a compiler's.

use std::fmt;
use std::ops::Range;

use annotate_snippets::{AnnotationKind, Element, Level, Origin, Renderer, Snippet};

use super::redact::{mask_keys, mask_line, mask_line_with_fault};
use crate::problem::Problem;

/// Shows as the cause, the place and a hint, over several lines. It does not start with `error: `.
#[derive(Clone, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct PolicyError(String);

impl PolicyError {
    /// For a flag, a variable or a whole file.
    pub(crate) fn at_place(place: &str, problem: &Problem) -> Self {
        Self::render(Origin::path(mask_line(place)).into(), problem)
    }

    pub(super) fn in_line(file: &str, number: usize, line: &str, span: Range<usize>, problem: &Problem) -> Self {
        let snippet = Snippet::source(mask_line_with_fault(line, span.end)).path(file).line_start(number);
        Self::render(snippet.annotation(AnnotationKind::Primary.span(span)).into(), problem)
    }

    fn render(place: Element<'_>, problem: &Problem) -> Self {
        let printable = |text: &str| mask_keys(text).replace(char::is_control, "\u{fffd}");
        let hint = problem.hint.as_deref().map(|hint| Level::HELP.message(printable(hint)));
        let report = Level::ERROR.primary_title(printable(&problem.cause)).element(place).elements(hint);
        Self(Renderer::plain().render(&[report]).trim_start_matches("error: ").to_owned())
    }
}

impl fmt::Debug for PolicyError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}
