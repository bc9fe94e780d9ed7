//! What the model is told about its outputs.

use super::settings::MOST_OF_A_TYPE;
use super::{Config, Output};
use crate::catalog::keys::{self, Key};
use crate::catalog::{Kind, Reach};

/// Each limit that is set, as the model reads it.
const LIMITS: &[(Key, &str)] = &[
    (keys::ALLOWED, "Allowed"),
    (keys::BLOCKED, "Not allowed"),
    (keys::ALLOWED_LABELS, "Allowed labels"),
    (keys::ALLOWED_ADD, "May be added"),
    (keys::ALLOWED_REMOVE, "May be removed"),
    (keys::ALLOWED_REVIEWERS, "Allowed people"),
    (keys::ALLOWED_TEAM_REVIEWERS, "Allowed teams"),
    (keys::LABELS, "Labels added for you"),
    (keys::TITLE_PREFIX, "Title prefix added for you"),
    (keys::REQUIRED_LABELS, "The target must have the labels"),
    (keys::REQUIRED_TITLE_PREFIX, "The target's title must start with"),
    (keys::TARGET_REPO, "Repository"),
    (keys::ALLOWED_REPOS, "Other repositories"),
    (keys::ALLOWED_FILES, "Only these files may change"),
    (keys::ALLOWED_BRANCHES, "Allowed branch names"),
    (keys::ALLOWED_BASES, "Allowed base branches"),
    (keys::ALLOWED_EVENTS, "Allowed verdicts"),
    (keys::ALLOWED_REASONS, "Allowed reasons"),
    (keys::STATE_REASON, "Allowed reasons"),
    (keys::ALLOWED_EXTS, "Allowed extensions"),
    (keys::ALLOWED_PATHS, "Allowed paths"),
    (keys::ALLOWED_FIELDS, "Allowed fields"),
    (keys::WORKFLOWS, "Workflows"),
];

impl Config {
    /// A section for the prompt, in Markdown. Expressions in the configuration should have their values by now.
    pub fn instructions(&self) -> String {
        let mut text = String::from(
            "## Acting on GitHub\n\n\
             You cannot write to GitHub yourself: `gh`, `git push` and the API will refuse. Call the tools of the \
             `safeoutputs` MCP server instead. Each call is recorded, and carried out after you finish, so make no \
             trial calls. If a call is refused, read the reason, correct it and call again.\n\n",
        );
        for output in self.outputs() {
            text += &format!("- `{}`: {}\n", output.r#type.tool(), output.description());
        }
        for job in &self.jobs {
            text += &format!("- `{}`: {}\n", job.tool, job.description.replace('\n', " "));
        }
        if self.output(Kind::Noop).is_some() {
            text += "\nCall at least one of them before you finish. If nothing needs doing, call `noop`.\n";
        }
        text
    }
}

impl Output<'_> {
    pub(crate) fn description(&self) -> String {
        let mut sentences = vec![self.r#type.about.to_owned()];
        if self.max() < MOST_OF_A_TYPE {
            sentences.push(format!("At most {} in this run.", self.max()));
        }
        if let Reach::Item(argument, _) = self.r#type.reach {
            sentences.push(match (self.text(&keys::TARGET), self.count(&keys::TARGET)) {
                (Some("*"), _) => format!("Name the target in `{argument}`."),
                (_, Some(number)) => format!("The target is always #{number}."),
                _ => "The target is the item that started this run.".into(),
            });
        }
        if self.may_change("body") == Some(true) {
            sentences.push(format!("The usual operation on the text is `{}`.", self.usual_operation()));
        }
        for (key, label) in LIMITS {
            let values = self.text(key).map_or_else(|| self.list(key), |text| vec![text]);
            if !values.is_empty() {
                sentences.push(format!("{label}: `{}`.", values.join("`, `")));
            }
        }
        if self.r#type.changes_code() && self.file_policy() == "blocked" {
            sentences.push(
                "Top-level dot folders, dependency manifests, agent instructions and files such as README.md are protected, \
                 unless they are named above."
                    .into(),
            );
        }
        sentences.join(" ")
    }
}
