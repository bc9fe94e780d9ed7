//! Each output type, described once. Tool schemas, checks, permissions and the docs all come from here.

pub(crate) mod arguments;
pub(crate) mod keys;
#[cfg(test)]
mod tests;
mod types;

use arguments::{Argument, Form, optional};
use keys::Key;

pub(crate) use types::types;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Kind {
    AddComment,
    CreateIssue,
    CreatePullRequest,
    AddLabels,
    RemoveLabels,
    ReplaceLabel,
    CreateDiscussion,
    UpdateDiscussion,
    CloseDiscussion,
    Push,
    UpdatePullRequest,
    ClosePullRequest,
    MergePullRequest,
    MarkReady,
    AddReviewer,
    UpdateIssue,
    CloseIssue,
    ReviewComment,
    SubmitReview,
    DismissReview,
    ReplyToReviewComment,
    ResolveThread,
    HideComment,
    SetIssueType,
    SetIssueField,
    AssignToUser,
    UnassignFromUser,
    AssignToAgent,
    CreateAgentSession,
    AssignMilestone,
    LinkSubIssue,
    UploadAsset,
    UploadArtifact,
    CreateCheckRun,
    CodeScanningAlert,
    UpdateRelease,
    DispatchWorkflow,
    CallWorkflow,
    Noop,
    MissingTool,
    MissingData,
    ReportIncomplete,
}

/// Where an output lands.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Reach {
    /// This run, or its own repository.
    Run,
    /// A repository that the configuration allows.
    Repository,
    /// An existing item, whose number is the named argument.
    Item(&'static str, Subject),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Subject {
    Issue,
    PullRequest,
    Discussion,
    /// Whichever of them the `issues`, `pull-requests` and `discussions` keys allow.
    Any,
}

#[derive(Debug)]
pub(crate) struct Type {
    pub(crate) kind: Kind,
    pub(crate) name: &'static str,
    pub(crate) about: &'static str,
    pub(crate) max: u64,
    /// The scopes that it always writes. Some keys add others.
    pub(crate) writes: &'static [&'static str],
    pub(crate) reach: Reach,
    pub(crate) own_keys: &'static [&'static [Key]],
    own_arguments: &'static [Argument],
}

pub(crate) const COMMON_KEYS: &[Key] = &[
    keys::MAX,
    keys::STAGED,
    keys::GITHUB_TOKEN,
    keys::GITHUB_APP,
    keys::FOOTER,
    keys::BODY_FOOTER,
    keys::NORMALIZE_KEYWORDS,
];
pub(crate) const REPOSITORY_KEYS: &[Key] = &[keys::TARGET_REPO, keys::ALLOWED_REPOS];
pub(crate) const ITEM_KEYS: &[Key] =
    &[keys::TARGET, keys::REQUIRED_LABELS, keys::REQUIRED_TITLE_PREFIX.or("title-prefix")];

/// Other spellings that the workflow format has, or had.
const ALIASES: &[(&str, &str)] = &[
    ("create-agent-task", "create-agent-session"),
    ("dismiss-review", "dismiss-pull-request-review"),
    ("report-missing-data", "missing-data"),
    ("report-missing-tool", "missing-tool"),
    ("upload-assets", "upload-asset"),
];

impl Type {
    /// A type that a run may use once, and that has no scopes, keys or arguments of its own so far.
    const fn new(kind: Kind, name: &'static str, reach: Reach) -> Self {
        Self { kind, name, reach, about: "", max: 1, writes: &[], own_keys: &[], own_arguments: &[] }
    }

    const fn about(self, about: &'static str) -> Self {
        Self { about, ..self }
    }

    const fn max(self, max: u64) -> Self {
        Self { max, ..self }
    }

    const fn writes(self, writes: &'static [&'static str]) -> Self {
        Self { writes, ..self }
    }

    const fn with_keys(self, own_keys: &'static [&'static [Key]]) -> Self {
        Self { own_keys, ..self }
    }

    const fn with_arguments(self, own_arguments: &'static [Argument]) -> Self {
        Self { own_arguments, ..self }
    }

    pub(crate) fn named(name: &str) -> Option<&'static Self> {
        let name = ALIASES.iter().find(|(alias, _)| *alias == name).map_or(name, |(_, name)| name);
        types().find(|candidate| candidate.name == name)
    }

    pub(crate) fn tool(&self) -> String {
        self.name.replace('-', "_")
    }

    /// These tell people about the run. They are on unless turned off, and write nothing unless asked.
    pub(crate) fn is_report(&self) -> bool {
        matches!(self.kind, Kind::Noop | Kind::MissingTool | Kind::MissingData | Kind::ReportIncomplete)
    }

    pub(crate) fn changes_code(&self) -> bool {
        matches!(self.kind, Kind::CreatePullRequest | Kind::Push)
    }

    /// These change an item's fields, each of which a key of the same name turns on.
    pub(crate) fn is_update(&self) -> bool {
        matches!(self.kind, Kind::UpdateIssue | Kind::UpdatePullRequest | Kind::UpdateDiscussion)
    }

    pub(crate) fn keys(&self) -> Vec<Key> {
        let shared: &[&[Key]] = match self.reach {
            Reach::Run => &[COMMON_KEYS],
            Reach::Repository => &[COMMON_KEYS, REPOSITORY_KEYS],
            Reach::Item(..) => &[COMMON_KEYS, REPOSITORY_KEYS, ITEM_KEYS],
        };
        [shared.concat(), self.own_keys.concat()].concat()
    }

    pub(crate) fn own_key(&self, name: &str) -> Option<&'static Key> {
        self.own_keys.iter().copied().flatten().find(|own| own.name == name)
    }

    pub(crate) fn takes(&self, key: &Key) -> bool {
        self.own_key(key.name).is_some()
    }

    pub(crate) fn arguments(&self) -> Vec<Argument> {
        let mut arguments = self.own_arguments.to_vec();
        if let Reach::Item(name, _) = self.reach {
            arguments.push(optional(name, Form::Reference, "The target's number, or a temporary id"));
        }
        if self.reach != Reach::Run {
            arguments.push(optional("repo", Form::Name(256), "The repository, as owner/name"));
        }
        arguments
    }
}
