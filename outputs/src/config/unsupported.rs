//! What the workflow format has and Tollgate does not. An entry is an error if going without it would loosen a limit
//! or leave the workflow's job undone, and otherwise a warning.

use tollgate_diagnostics::Severity::{self, Error, Warning};

const TYPES: &[&str] = &[
    "approve-workflow-run",
    "autofix-code-scanning-alert",
    "comment-memory",
    "create-project",
    "create-project-status-update",
    "dispatch-repository",
    "update-project",
];

const KEYS: &[(&[&str], Severity, &str)] = &[
    (&["scripts", "actions"], Error, "write it as an entry of `safe-outputs.jobs`"),
    (&["data"], Error, "have the agent put its data in a code block, or use an entry of `safe-outputs.jobs`"),
    (&["min"], Error, "remove it; a run that asks for no output at all already fails"),
    (
        &["head-repo", "head-github-token", "head-github-app"],
        Error,
        "branches are made in the target repository; remove it",
    ),
    (&["allowed-pull-request-repos"], Warning, "the agent cannot choose; `pull-request-repo` sets the repository"),
    (
        &["model", "reasoning-effort"],
        Warning,
        "GitHub's published API takes no model, so Copilot chooses; the profile that `custom-agent` names can set one",
    ),
    (&["base-branch"], Warning, "a change is measured from the commit that the agent started on"),
    (&["max-issue-artifacts", "max-issue-artifact-size"], Warning, "the agent cannot attach files to an issue"),
    (&["planning-status", "allowed-statuses"], Warning, "an issue gets no planning status"),
    (&["authorization", "token-broker", "claim-adapters"], Error, "remove it"),
    (&["sync-stack"], Warning, "only the pull request's own branch is updated"),
    (&["report-as-failure"], Warning, "of the reports, only `report-incomplete` fails the run"),
    (&["steer"], Warning, "a running agent cannot be steered; it has only its prompt"),
    (&["stacked"], Warning, "a base other than the usual one needs `allowed-base-branches`"),
    (&["allowed-fields"], Warning, "the agent can set issue fields only with `set-issue-field`"),
    (&["issue-intent", "issue-intents"], Warning, "changes are applied directly, with no stated confidence"),
    (&["samples"], Warning, "try a workflow with `tollgate agent --mock-provider`"),
    (&["group-reports"], Warning, "each workflow's failures share one issue"),
    (&["report-failed-jobs"], Warning, "failures open an issue only with `report-failure-as-issue`"),
    (
        &[
            "footer-install",
            "footer-workflow-recompile",
            "footer-workflow-recompile-comment",
            "agent-failure-issue",
            "agent-failure-comment",
            "pull-request-created",
            "issue-created",
            "commit-pushed",
            "close-older-discussion",
        ],
        Warning,
        "Tollgate does not post this message",
    ),
];

pub(super) fn is_type(name: &str) -> bool {
    TYPES.contains(&name) || ["jira-", "linear-", "ado-"].iter().any(|family| name.starts_with(family))
}

/// How serious it is to go without this key, and what to do about it.
pub(super) fn key(name: &str) -> Option<(Severity, &'static str)> {
    KEYS.iter().find(|(names, ..)| names.contains(&name)).map(|(_, severity, advice)| (*severity, *advice))
}
