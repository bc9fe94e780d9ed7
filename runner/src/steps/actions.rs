//! Talking to the Actions runner. Outside Actions, the same calls print plain lines or do nothing.

use std::fmt::Display;

use crate::Failure;
use crate::engine::append_to_runner_file;
pub(super) use crate::engine::{runner_values, step_outputs};
use crate::inert;
use crate::options::variable;

/// The runner drops a summary of more than 1 MiB altogether.
const MAX_SUMMARY_BYTES: usize = 1_000_000;
/// Later jobs get step outputs in variables, several to one, and Linux starts no program with a variable over 128 KiB.
pub(super) const MAX_OUTPUT_BYTES: usize = 40_000;

pub(super) fn note(text: impl Display) {
    eprintln!("tollgate: {}", inert(&text.to_string()));
}

pub(super) fn warn(text: impl Display) {
    annotate("warning", &text.to_string());
}

pub(super) fn error(text: impl Display) {
    annotate("error", &text.to_string());
}

fn annotate(level: &str, text: &str) {
    match variable("GITHUB_ACTIONS") {
        Some(_) => eprintln!("::{level}::{}", inert(text).replace('%', "%25")),
        None => eprintln!("{level}: {}", inert(text)),
    }
}

pub(super) fn summarise(markdown: &str) -> Result<(), Failure> {
    append_to_runner_file("GITHUB_STEP_SUMMARY", &fit_summary(markdown))
}

/// Cuts between lines: within one, the backtick that keeps an agent's words inert could be lost.
fn fit_summary(markdown: &str) -> String {
    if markdown.len() <= MAX_SUMMARY_BYTES {
        return format!("{markdown}\n\n");
    }
    let (lines, _) = markdown[..markdown.floor_char_boundary(MAX_SUMMARY_BYTES)].rsplit_once('\n').unwrap_or_default();
    format!("{lines}\n\nThe rest is in the run's artifacts.\n\n")
}

/// For the summary: a sentence that may hold an agent's words.
pub(super) fn headline(label: &str, text: &str) -> String {
    format!("**{label}:** `{}`", inert(text).replace('`', "'"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_long_summary_keeps_whole_lines() {
        let fitted = fit_summary(&"- `[é](https://example.com)`\n".repeat(40_000));
        assert!(fitted.len() < 1 << 20 && fitted.ends_with(")`\n\nThe rest is in the run's artifacts.\n\n"));
    }
}
