//! Talking to the Actions runner. Outside Actions, the same calls print plain lines or do nothing.

use std::fmt::Display;

use crate::agent::append_to_runner_file;
pub(super) use crate::agent::{runner_values, step_outputs};
use crate::failure::Failure;
use crate::policy_args::variable;
use crate::report::inert;

/// The runner drops a summary of more than 1 MiB altogether.
const MAX_SUMMARY_BYTES: usize = 400_000;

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
    let end = markdown.floor_char_boundary(MAX_SUMMARY_BYTES);
    let rest = if end < markdown.len() { "\n\nThe rest is in the run's artifacts." } else { "" };
    append_to_runner_file("GITHUB_STEP_SUMMARY", &format!("{}{rest}\n\n", &markdown[..end]))
}

/// For the summary: a sentence that may hold an agent's words.
pub(super) fn headline(label: &str, text: &str) -> String {
    format!("**{label}:** `{}`", inert(text).replace('`', "'"))
}
