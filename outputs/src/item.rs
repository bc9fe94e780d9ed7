//! What the agent asked for: `agent_output.json`.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use crate::check::{Checker, Source};
use crate::folder::Folder;
use crate::{Config, Context, FileError};

pub const OUTPUT_FILE: &str = "agent_output.json";
pub(crate) const MAX_OUTPUT_BYTES: usize = 64 << 20;
const MAX_ERRORS: usize = 200;

/// One request: a tool's name and its arguments.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Item {
    #[serde(rename = "type", default)]
    pub tool: String,
    #[serde(flatten)]
    pub arguments: Map<String, Value>,
}

impl Item {
    pub fn text(&self, name: &str) -> Option<&str> {
        self.arguments.get(name)?.as_str()
    }

    pub(crate) fn number(&self, name: &str) -> Option<u64> {
        self.arguments.get(name)?.as_u64()
    }

    pub(crate) fn names(&self, name: &str) -> Vec<&str> {
        self.arguments.get(name).and_then(Value::as_array).into_iter().flatten().filter_map(Value::as_str).collect()
    }

    pub(crate) fn has(&self, name: &str) -> bool {
        self.arguments.contains_key(name)
    }

    pub(crate) fn set(&mut self, name: &str, value: impl Into<Value>) {
        self.arguments.insert(name.into(), value.into());
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Outputs {
    pub items: Vec<Item>,
    /// Why other requests were refused.
    #[serde(default)]
    pub errors: Vec<String>,
    /// Names that the sanitiser put in backticks. Only the applying job can find out which are collaborators.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub silenced_mentions: BTreeSet<String>,
    /// The commit of the triggering pull request that the agent was given. A comment's event names none.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub pull_request_head: Option<String>,
    /// By `owner/name#number`: what [`Heads`](crate::Heads) noted of the pull requests that the items judge.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub heads: BTreeMap<String, String>,
}

impl Outputs {
    /// Reads the folder's `agent_output.json` as it is, unchecked.
    pub fn read(folder: &Path) -> Result<Self, FileError> {
        Ok(serde_json::from_slice(&Folder(folder.into()).read(OUTPUT_FILE, MAX_OUTPUT_BYTES)?)?)
    }

    pub fn write(&self, folder: &Path) -> Result<(), FileError> {
        Folder(folder.into()).write(OUTPUT_FILE, &serde_json::to_vec_pretty(self)?)
    }

    /// What is left after checking and sanitising everything again, for a job that does not trust the agent's.
    pub fn recheck(self, config: &Config, context: &Context) -> Self {
        let mut checker = Checker::new(config.clone(), context.clone());
        let mut checked = Self { items: Vec::new(), errors: Vec::new(), ..self };
        self.errors.iter().for_each(|error| checked.add_error(error));
        for (index, item) in self.items.iter().enumerate() {
            let mut problems = Vec::new();
            match checker.check(item, Source::Record, &mut problems) {
                Ok(item) => {
                    checker.admit(&item);
                    checked.items.push(item);
                }
                Err(problem) => problems.push(problem.to_string()),
            }
            problems.iter().for_each(|problem| checked.add_error(&format!("Item {}: {problem}", index + 1)));
        }
        checked
    }

    /// The tools that were called, for the conditions of custom jobs.
    pub fn types(&self) -> BTreeSet<&str> {
        self.items.iter().map(|item| item.tool.as_str()).collect()
    }

    /// The agent's reason, if it said that it could not finish.
    pub fn incomplete(&self) -> Option<&str> {
        self.items.iter().find(|item| item.tool == "report_incomplete")?.text("reason")
    }

    /// The patch files that would be applied, for threat detection to read.
    pub fn patches(&self, folder: &Path) -> Vec<PathBuf> {
        self.items.iter().filter_map(|item| Folder(folder.into()).attachment_path(item.text("patch")?)).collect()
    }

    /// The files of assets and artifacts, likewise.
    pub fn uploads(&self, folder: &Path) -> Vec<PathBuf> {
        let names = self.items.iter().flat_map(|item| item.names("contents").into_iter().chain(item.text("asset")));
        names.filter_map(|name| Folder(folder.into()).attachment_path(name)).collect()
    }

    pub(crate) fn add_error(&mut self, error: &str) {
        match self.errors.len() {
            ..MAX_ERRORS => self.errors.push(one_line(error, 1000)),
            MAX_ERRORS => self.errors.push("There were more errors than these.".into()),
            _ => {}
        }
    }
}

/// Untrusted text, fit for a log line. A runner reads `##[…]` anywhere in a line as a command.
pub(crate) fn one_line(text: &str, limit: usize) -> String {
    let mut line: String =
        text.chars().take(limit).map(|c| if crate::sanitize::is_hidden(c) { ' ' } else { c }).collect();
    if text.chars().nth(limit).is_some() {
        line += "...";
    }
    line.replace("##[", "## [")
}

/// Untrusted text, as a message quotes it.
pub(crate) fn quoted(text: &str) -> String {
    format!("`{}`", one_line(text, 100).replace('`', "'"))
}
