//! Every configuration key, with its form, default and meaning.

#[derive(Clone, Copy, Debug)]
pub(crate) struct Key {
    pub(crate) name: &'static str,
    pub(crate) shape: Shape,
    #[cfg_attr(not(test), expect(dead_code, reason = "only the tables in the docs show it"))]
    pub(crate) about: &'static str,
    /// An older spelling.
    pub(crate) alias: Option<&'static str>,
}

#[derive(Clone, Copy, Debug)]
pub(crate) enum Shape {
    /// With its default. A key with no value turns it on.
    Flag(bool),
    Count,
    Text,
    List,
    /// One of these words. The first is the default.
    Choice(&'static [&'static str]),
    Choices(&'static [&'static str]),
    Target,
    Repository,
    Duration,
    /// `true`, `false` or an edit distance.
    Distance,
    /// `true`, `false`, or a list of words that may start with `!`.
    Filter,
    /// An expression that names a secret. Only the fact that there is one is stored.
    Token,
    App,
    /// A map. Any other value stands for its first key.
    Table(&'static [Key]),
}

use Shape::{
    App, Choice, Choices, Count, Distance, Duration, Filter, Flag, List, Repository, Table, Target, Text, Token,
};

const fn key(name: &'static str, shape: Shape, about: &'static str) -> Key {
    Key { name, shape, about, alias: None }
}

impl Key {
    pub(crate) const fn or(self, alias: &'static str) -> Self {
        Self { alias: Some(alias), ..self }
    }
}

pub(crate) const HIDE_REASONS: &[&str] =
    &["outdated", "spam", "abuse", "off_topic", "resolved", "duplicate", "low_quality"];
pub(crate) const STATE_REASONS: &[&str] = &["completed", "not_planned", "duplicate"];
pub(crate) const REVIEW_EVENTS: &[&str] = &["COMMENT", "APPROVE", "REQUEST_CHANGES"];
pub(crate) const SIDES: &[&str] = &["RIGHT", "LEFT"];

macro_rules! keys {
    ($($constant:ident = $name:literal, $shape:expr, $about:literal;)*) => {
        $(pub(crate) const $constant: Key = key($name, $shape, $about);)*
    };
}

// For any type.
keys! {
    MAX = "max", Count, "How many the agent may ask for in one run; -1 for no limit of its own";
    STAGED = "staged", Flag(false), "Show a preview and write nothing";
    GITHUB_TOKEN = "github-token", Token, "The token to write with, as an expression";
    GITHUB_APP = "github-app", App, "A GitHub App whose token is used instead";
    FOOTER = "footer", Choice(&["always", "none", "if-body"]), "Whether a line names the workflow and the run. `true`, `false`, or a word";
    BODY_FOOTER = "body-footer", Text, "A template that is put after the text, whatever `footer` says";
    NORMALIZE_KEYWORDS = "normalize-closing-keywords", Flag(false), "Take `Fixes #1` out of backticks, within `max-bot-mentions`";
    TARGET = "target", Target, "`triggering` (default), `*` for the agent's choice, or a number";
    TARGET_REPO = "target-repo", Repository, "The repository to write to, or `*` for the agent's choice";
    ALLOWED_REPOS = "allowed-repos", List, "Other repositories that the agent may name; patterns";
    REQUIRED_LABELS = "required-labels", List, "The target must have all of these labels";
    REQUIRED_TITLE_PREFIX = "required-title-prefix", Text, "The target's title must start with this";
    ALLOWED = "allowed", List, "The only values that the agent may use; patterns";
    BLOCKED = "blocked", List, "Values that the agent may not use; patterns, and stronger than `allowed`";
    ISSUES = "issues", Flag(true), "Whether issues may be the target";
    PULL_REQUESTS = "pull-requests", Flag(true), "Whether pull requests may be the target";
    DISCUSSIONS = "discussions", Flag(false), "Whether discussions may be the target";
}

// For what is created.
keys! {
    TITLE_PREFIX = "title-prefix", Text, "Put before the title";
    LABELS = "labels", List, "Always added";
    ALLOWED_LABELS = "allowed-labels", List, "The only labels that the agent may add; patterns";
    ASSIGNEES = "assignees", List, "Always assigned; `copilot` is the coding agent";
    EXPIRES = "expires", Duration, "Close it after this long: days, or `2h`, `7d`, `2w`, `1m`, `1y`";
    CLOSE_OLDER_ISSUES = "close-older-issues", Flag(false), "Close up to 10 earlier issues of this workflow";
    CLOSE_OLDER_DISCUSSIONS = "close-older-discussions", Flag(false), "Close up to 10 earlier discussions of this workflow";
    CLOSE_OLDER_PULLS = "close-older-pull-requests", Flag(false), "Close up to 10 earlier pull requests of this workflow";
    CLOSE_OLDER_KEY = "close-older-key", Text, "Find earlier items by this key, not by workflow";
    GROUP = "group", Flag(false), "Make the issues sub-issues of one parent";
    GROUP_BY_DAY = "group-by-day", Flag(false), "If this workflow opened an issue today (UTC), comment on it instead";
    DEDUPLICATE = "deduplicate-by-title", Distance, "Skip an issue whose title matches an open or recent one: `true`, or an edit distance";
    REQUIRE_TEMPORARY_ID = "require-temporary-id", Flag(false), "The agent must give a `temporary_id`";
    CATEGORY = "category", Text, "Id, name or slug; by default the agent's choice, or the first";
    REQUIRED_CATEGORY = "required-category", Text, "Only discussions in this category are closed";
    FALLBACK_TO_ISSUE = "fallback-to-issue", Flag(true), "Open an issue if discussions are not available";
    MIN_BODY_LENGTH = "min-body-length", Count, "Refuse a shorter body";
}

// For comments, labels and other changes.
keys! {
    ENABLED = "enabled", Flag(true), "";
    MATCH = "match", List, "";
    HIDE_OLDER = "hide-older-comments", Table(&[ENABLED, MATCH]), "Hide this workflow's earlier comments; `match` lists other workflows' ids";
    ALLOWED_REASONS = "allowed-reasons", Choices(HIDE_REASONS), "The reasons that may be given for hiding";
    COMMENT_IDS = "allows-comment-ids", List, "Comments that the agent may rewrite by giving `comment_id`";
    MAX_LINKS = "max-links", Count, "Refuse a comment with more URLs";
    MAX_LABELS = "max-labels", Count, "The labels on one target, so that `max` limits only the calls";
    CREATE_IF_MISSING = "create-if-missing", Flag(false), "Allow labels that the repository lacks and `allowed` does not spell out";
    STATUS = "status", Flag(false), "The agent may open or close the issue";
    TITLE = "title", Flag(false), "The agent may change the title of an issue or discussion";
    PULL_TITLE = "title", Flag(true), "The agent may change the title of a pull request";
    BODY = "body", Flag(true), "The agent may change the body of an issue or pull request";
    DISCUSSION_BODY = "body", Flag(false), "The agent may replace the body of a discussion";
    MAY_LABEL = "labels", Flag(false), "In `update-discussion`, the agent may add labels; `allowed-labels` implies it";
    SET_LABELS = "labels", Flag(true), "In `update-issue`, the agent may replace the labels; with `allowed-labels`, only those";
    OPERATION = "operation", Choice(&["replace", "append", "prepend", "replace-island"]), "Where new text goes, unless the agent says";
    UPDATE_BRANCH = "update-branch", Flag(false), "Also merge the base into the pull request's branch";
    ALLOWED_ADD = "allowed-add", List, "The only labels that may come; patterns";
    ALLOWED_REMOVE = "allowed-remove", List, "The only labels that may go; patterns";
    ALLOWED_REVIEWERS = "allowed-reviewers", List, "The only people who may be asked; patterns. Given alone, it allows no team";
    ALLOWED_TEAM_REVIEWERS = "allowed-team-reviewers", List, "The only teams that may be asked; patterns. Given alone, it allows no person";
    CHECK_NAME = "name", Text, "The check's name; by default the workflow's and `(Result)`";
    CHECK_TITLE = "title", Text, "";
    CHECK_SUMMARY = "summary", Text, "";
    CHECK_OUTPUT = "output", Table(&[CHECK_TITLE, CHECK_SUMMARY]), "The check's `title` and `summary`, where the agent gives none";
    PULL_REQUEST_REPO = "pull-request-repo", Repository, "Where the coding agent opens its pull request; by default in the issue's repository";
    STATE_REASON = "state-reason", Choices(STATE_REASONS), "The reasons that may be given, with the default first";
    ALLOW_BODY = "allow-body", Flag(true), "Post the agent's closing comment";
    UNASSIGN_FIRST = "unassign-first", Flag(false), "Remove the present assignees";
    AUTO_CREATE = "auto_create", Flag(false), "Create a milestone that `allowed` lists and the repository lacks";
    AGENT_NAME = "name", Text, "The default agent: `copilot`";
    CUSTOM_AGENT = "custom-agent", Text, "The coding agent's profile";
    CUSTOM_INSTRUCTIONS = "custom-instructions", Text, "Given to the coding agent";
    SESSION_BASE = "base", Text, "The branch that the coding agent starts from; by default the one that the run is for";
    ALLOWED_FIELDS = "allowed-fields", List, "The only issue fields that the agent may set; patterns";
    IGNORE_IF_ERROR = "ignore-if-error", Flag(false), "A failure does not fail the job";
    PARENT_LABELS = "parent-required-labels", List, "The parent must have all of these labels";
    PARENT_PREFIX = "parent-title-prefix", Text, "The parent's title must start with this";
    SUB_LABELS = "sub-required-labels", List, "The sub-issue must have all of these labels";
    SUB_PREFIX = "sub-title-prefix", Text, "The sub-issue's title must start with this";
    SIDE = "side", Choice(SIDES), "The side of the diff, unless the agent names one";
    ALLOWED_EVENTS = "allowed-events", Choices(REVIEW_EVENTS), "The verdicts that the agent may give";
    SUPERSEDE = "supersede-older-reviews", Flag(false), "Dismiss this workflow's earlier requests for changes";
    COMMIT_ID = "commit-id", Text, "The commit that was reviewed; by default the one that the agent saw";
    WORKFLOWS = "workflows", List, "The workflows that the agent may start, without extension";
    TARGET_REF = "target-ref", Text, "The branch or tag to run on";
    ALLOWED_REFS = "allowed-refs", List, "Branches and tags that the agent may name; patterns";
    DRIVER = "driver", Text, "The tool name on the alerts; by default the workflow's name";
    BRANCH = "branch", Text, "The branch that holds the files: `assets/` and the workflow's id";
    ALLOWED_EXTS = "allowed-exts", List, "File extensions: `.png`, `.jpg`, `.jpeg`";
    MAX_SIZE = "max-size", Count, "KB for each file: 10240";
    REPORT_AS_ISSUE = "report-as-issue", Flag(false), "Also report it in an issue";
}

// For artifacts.
keys! {
    MAX_UPLOADS = "max-uploads", Count, "The same as `max`: a number from 1 to 20";
    RETENTION_DAYS = "retention-days", Count, "How long an artifact is kept: 30";
    SKIP_ARCHIVE = "skip-archive", Flag(false), "Upload one file as it is, under its own name, in place of a zip file";
    MAX_SIZE_BYTES = "max-size-bytes", Count, "Bytes in one artifact: 104857600, and at most 1 GiB";
    ALLOWED_PATHS = "allowed-paths", List, "The only paths that an artifact may hold; patterns";
    INCLUDE = "include", List, "";
    FILTERS = "filters", Table(&[INCLUDE, EXCLUDE]), "`include` and `exclude`: which files of a folder are taken; patterns";
    IF_NO_FILES = "if-no-files", Choice(&["error", "ignore"]), "";
    UPLOAD_DEFAULTS = "defaults", Table(&[IF_NO_FILES]), "With `if-no-files: ignore`, a request that selects no file is accepted, and uploads nothing";
}

// For code changes.
keys! {
    POLICY = "policy", Choice(&["blocked", "fallback-to-issue", "request-review", "allowed"]), "";
    EXCLUDE = "exclude", List, "";
    PROTECTED_FILES = "protected-files", Table(&[POLICY, EXCLUDE]), "`blocked` (default), `fallback-to-issue`, `request-review`, `allowed`, or `{policy, exclude}`";
    ALLOWED_FILES = "allowed-files", List, "The only paths that may change; patterns";
    EXCLUDED_FILES = "excluded-files", List, "Paths left out of the change; patterns";
    MAX_PATCH_SIZE = "max-patch-size", Count, "KB of patch: 4096";
    MAX_PATCH_FILES = "max-patch-files", Count, "Files in a patch: 100";
    IF_NO_CHANGES = "if-no-changes", Choice(&["warn", "error", "ignore"]), "What an empty change leads to";
    SIGNED_COMMITS = "signed-commits", Flag(true), "Let GitHub make and sign the commit; `false` uses `git push`";
    PATCH_FORMAT = "patch-format", Choice(&["bundle", "am"]), "Either gives the same result: one commit";
    CI_TOKEN = "github-token-for-extra-empty-commit", Token, "Add an empty commit with this token, so that CI starts; by default the secret `GH_AW_CI_TRIGGER_TOKEN`, if there is one";
    ALLOW_WORKFLOWS = "allow-workflows", Flag(false), "Ask for `workflows: write` on the App's token";
    DRAFT = "draft", Flag(true), "Open it as a draft";
    REVIEWERS = "reviewers", List, "Asked to review; `copilot` is the review bot";
    TEAM_REVIEWERS = "team-reviewers", List, "Teams asked to review";
    BASE_BRANCH = "base-branch", Text, "The branch to merge into; by default the one that the run is for";
    ALLOWED_BASES = "allowed-base-branches", List, "Other bases that the agent may name; patterns";
    ALLOWED_BRANCHES = "allowed-branches", List, "The only names that the pull request's branch may have; patterns";
    BRANCH_PREFIX = "branch-prefix", Text, "Put before the branch name";
    PRESERVE_BRANCH = "preserve-branch-name", Flag(false), "Add no suffix to the branch name";
    RECREATE_REF = "recreate-ref", Flag(false), "Overwrite a branch of that name, unless it is protected, the default or the base";
    ALLOW_EMPTY = "allow-empty", Flag(false), "Open a pull request even with no change";
    AUTO_MERGE = "auto-merge", Choice(&["none", "always", "merge", "squash", "rebase"]), "Turn on auto-merge. `true`, `false`, or a word";
    AUTO_CLOSE_ISSUE = "auto-close-issue", Flag(true), "Add `Fixes #N` for the triggering issue";
    FALLBACK_AS_ISSUE = "fallback-as-issue", Flag(true), "Open an issue if GitHub refuses the branch or the pull request";
    FALLBACK_LABELS = "fallback-labels", List, "Labels for that issue, in place of `labels`";
    FALLBACK_AS_PULL = "fallback-as-pull-request", Flag(true), "If the branch has moved and the change conflicts, open a pull request against it";
    COMMIT_SUFFIX = "commit-title-suffix", Text, "Put after the commit's first line";
    IGNORE_MISSING_BRANCH = "ignore-missing-branch-failure", Flag(false), "A deleted branch does not fail the job";
    CHECK_PROTECTION = "check-branch-protection", Flag(true), "Refuse to push to a protected branch";
}

// For `safe-outputs` as a whole.
keys! {
    COLLABORATORS = "allowed-collaborators", Flag(true), "";
    ALLOW_CONTEXT = "allow-context", Flag(true), "";
    ALLOWED_TEAMS = "allowed-teams", List, "";
    MENTIONS = "mentions", Table(&[ENABLED, COLLABORATORS.or("allow-team-members"), ALLOW_CONTEXT, ALLOWED, ALLOWED_TEAMS, MAX]),
        "Who may be notified: `false`, or `allowed`, `allowed-teams`, `allowed-collaborators` (true), `allow-context` (true), `max` (50)";
    ALLOWED_DOMAINS = "allowed-domains", List, "Hosts and ecosystems that links may point to, besides GitHub and `network.allowed`";
    URLS = "urls", Choice(&["allowed-only", "allowed-or-code-region"]), "Whether URLs in code are spared";
    ALLOWED_REFERENCES = "allowed-github-references", List, "If set, the only repositories that `#1` may link to; `repo` is the target";
    MAX_BOT_MENTIONS = "max-bot-mentions", Count, "Closing keywords (`fixes #1`) left live in one text: 10";
    ACTIVATION_COMMENTS = "activation-comments", Flag(true), "Allow comments on the run's start and end";
    REPORT_FAILURE = "report-failure-as-issue", Filter, "Open an issue when a run fails: `true`, or a list of causes, with `!` to leave one out";
    FAILURE_REPO = "failure-issue-repo", Repository, "The repository for that issue";
    FOOTER_TEXT = "footer", Text, "";
    BODY_HEADER = "body-header", Text, "";
    DISCLOSURE_HEADER = "disclosure-header", Text, "";
    STAGED_TITLE = "staged-title", Text, "";
    STAGED_DESCRIPTION = "staged-description", Text, "";
    RUN_STARTED = "run-started", Text, "";
    RUN_SUCCESS = "run-success", Text, "";
    RUN_FAILURE = "run-failure", Text, "";
    DETECTION_FAILURE = "detection-failure", Text, "";
    APPEND_ONLY = "append-only-comments", Flag(false), "";
    MESSAGES = "messages", Table(&[FOOTER_TEXT, BODY_HEADER, DISCLOSURE_HEADER, STAGED_TITLE, STAGED_DESCRIPTION, RUN_STARTED,
        RUN_SUCCESS, RUN_FAILURE, DETECTION_FAILURE, APPEND_ONLY]),
        "Templates: `footer`, `body-header`, `disclosure-header`, `staged-title`, `staged-description`, `run-started`, `run-success`, `run-failure`, `detection-failure`; and `append-only-comments`";
}

pub(crate) const GLOBAL: &[Key] = &[
    STAGED,
    GITHUB_TOKEN,
    GITHUB_APP.or("app"),
    FOOTER,
    BODY_FOOTER,
    MESSAGES,
    MENTIONS,
    ALLOWED_DOMAINS,
    URLS,
    ALLOWED_REFERENCES,
    MAX_BOT_MENTIONS,
    MAX_PATCH_SIZE,
    MAX_PATCH_FILES,
    ACTIVATION_COMMENTS,
    REPORT_FAILURE,
    FAILURE_REPO,
];
