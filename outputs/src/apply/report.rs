//! What was and was not applied.

use std::collections::BTreeMap;

use crate::item::one_line;
use crate::preview::{code, refusals};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Status {
    Applied,
    /// An earlier attempt of this run had done it.
    Already,
    Staged,
    /// There was nothing to write, or the workflow accepts that it could not be done.
    Skipped,
    Failed,
}

impl Status {
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Applied => "applied",
            Self::Already => "already applied",
            Self::Staged => "staged",
            Self::Skipped => "nothing written",
            Self::Failed => "failed",
        }
    }
}

#[derive(Clone, Debug)]
pub struct Entry {
    pub tool: String,
    pub status: Status,
    /// One line: what was done, and then what went wrong. Print it after something else, never at the start of a line.
    pub detail: String,
    pub url: Option<String>,
}

impl Entry {
    pub(super) fn new(tool: &str, status: Status, detail: &str) -> Self {
        Self { tool: tool.into(), status, detail: one_line(detail, 1000), url: None }
    }
}

#[derive(Clone, Debug, Default)]
pub struct Report {
    /// One for each accepted item, in the agent's order; then any upkeep, such as expiry.
    pub entries: Vec<Entry>,
    /// Requests that broke a rule, in the agent's job or in this one.
    pub refused: Vec<String>,
    /// Step outputs, each one line. See [`Config::output_names`](crate::Config::output_names).
    pub outputs: BTreeMap<&'static str, String>,
    pub(super) preview: String,
    /// How many requests the agent's job had accepted, and this one refused.
    pub(super) lost: usize,
}

impl Report {
    /// Whether something that passed the checks could not be applied.
    pub fn failed(&self) -> bool {
        self.lost > 0 || self.entries.iter().any(|entry| entry.status == Status::Failed)
    }

    /// For the job summary, or a terminal.
    pub fn markdown(&self) -> String {
        let mut text = String::from("## Safe outputs\n\n");
        text += if self.entries.is_empty() {
            "There was nothing to apply.\n"
        } else {
            "| Output | Result | Detail |\n|---|---|---|\n"
        };
        for Entry { tool, status, detail, url } in &self.entries {
            let detail = (!detail.is_empty()).then(|| code(detail));
            let link = url.as_ref().map(|url| format!("<{}>", one_line(url, 500)));
            let detail = Vec::from_iter(detail.into_iter().chain(link)).join(" ");
            text += &format!("| {tool} | {} | {detail} |\n", status.as_str());
        }
        format!("{text}\n{}{}", refusals(&self.refused), self.preview)
    }
}
