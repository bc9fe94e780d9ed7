//! Discussions, checks, releases, uploads and other workflows.

use super::*;

const WORKFLOW: Argument = optional("workflow_name", Name(256), "The workflow; needed if there are several");
const WORKFLOW_INPUTS: Argument = optional("inputs", Inputs, "The workflow's inputs, by name");
const DISCUSSION: Reach = Reach::Item("discussion_number", Subject::Discussion);

pub(super) static TYPES: &[Type] = &[
    Type::new(Kind::CreateDiscussion, "create-discussion", Reach::Repository)
        .about("Start a discussion.")
        .writes(&["discussions"])
        .with_keys(&[
            NEW_ITEM,
            &[CATEGORY, CLOSE_OLDER_DISCUSSIONS, REQUIRED_CATEGORY, FALLBACK_TO_ISSUE, MIN_BODY_LENGTH],
        ])
        .with_arguments(&[
            HEADLINE,
            TEXT,
            optional("category", Name(128), "The category's name"),
            EXTRA_LABELS,
            TEMPORARY_ID,
        ]),
    Type::new(Kind::UpdateDiscussion, "update-discussion", DISCUSSION)
        .about("Change a discussion.")
        .writes(&["discussions"])
        .with_keys(&[&[TITLE, DISCUSSION_BODY, MAY_LABEL, ALLOWED_LABELS]])
        .with_arguments(&[NEW_TITLE, NEW_TEXT, optional("labels", Names(128), "Labels to add")]),
    Type::new(Kind::CloseDiscussion, "close-discussion", DISCUSSION)
        .about("Close a discussion.")
        .writes(&["discussions"])
        .with_keys(&[&[REQUIRED_CATEGORY, ALLOW_BODY]])
        .with_arguments(&[
            CLOSING_TEXT,
            optional("reason", Choice(&["RESOLVED", "DUPLICATE", "OUTDATED", "ANSWERED"]), "Why"),
        ]),
    Type::new(Kind::CreateCheckRun, "create-check-run", Reach::Run)
        .about("Report a result among the checks of the pull request or commit.")
        .writes(&["checks"])
        .with_keys(&[&[CHECK_NAME, CHECK_OUTPUT, TARGET]])
        .with_arguments(&[
            required(
                "conclusion",
                Choice(&["success", "failure", "neutral", "cancelled", "skipped", "timed_out", "action_required"]),
                "The result",
            ),
            optional("title", Line(256), "The result in one line"),
            optional("summary", Markdown(0, BODY_LIMIT), "The findings, in Markdown"),
            optional("text", Markdown(0, BODY_LIMIT), "Details, in Markdown"),
            optional("pull_request_number", Number, "The pull request"),
        ]),
    Type::new(Kind::CodeScanningAlert, "create-code-scanning-alert", Reach::Run)
        .about("Report a finding to code scanning.")
        .max(1000)
        .writes(&["security-events"])
        .with_keys(&[&[DRIVER]])
        .with_arguments(&[
            required("file", Name(512), "The file, from the repository's root"),
            required("line", Number, "The line"),
            required("severity", Choice(&["error", "warning", "info", "note"]), "How serious it is"),
            required("message", Markdown(1, 2048), "What is wrong"),
            optional("column", Number, "The column"),
            optional("ruleIdSuffix", Name(128), "A short name for this kind of finding"),
        ]),
    Type::new(Kind::UpdateRelease, "update-release", Reach::Repository)
        .about("Change a release's notes.")
        .writes(&["contents"])
        .with_arguments(&[
            required("operation", Choice(&["replace", "append", "prepend"]), "Where the text goes"),
            required("body", Markdown(20, BODY_LIMIT), "The text, in Markdown, of 20 characters or more"),
            optional("tag", Name(256), "The release's tag; by default the triggering release"),
        ]),
    Type::new(Kind::UploadAsset, "upload-asset", Reach::Run)
        .about("Publish a file, such as a chart, and get a URL to use in text.")
        .max(10)
        .writes(&["contents"])
        .with_keys(&[&[BRANCH, ALLOWED_EXTS, MAX_SIZE]])
        .with_arguments(&[
            required("path", Name(4096), "The file, in the workspace or under /tmp/gh-aw"),
            internal("asset", Name(128)),
        ]),
    Type::new(Kind::UploadArtifact, "upload-artifact", Reach::Run)
        .about("Keep a file or a folder as an artifact of this run. It is taken as it is at the time of the call.")
        .with_keys(&[&[
            MAX_UPLOADS,
            RETENTION_DAYS,
            SKIP_ARCHIVE,
            MAX_SIZE_BYTES,
            ALLOWED_PATHS,
            FILTERS,
            UPLOAD_DEFAULTS,
        ]])
        .with_arguments(&[
            required(
                "path",
                Name(4096),
                "The file or folder: absolute, or from /tmp/gh-aw/safeoutputs/upload-artifacts or the workspace",
            ),
            optional("name", Name(128), "The artifact's name; by default that of the file or folder"),
            optional(
                "temporary_id",
                TemporaryId,
                "`aw_` and 3 to 12 letters or digits. In text, #aw_… becomes the artifact's URL",
            ),
            internal("files", Names(1024)),
            internal("contents", Names(128)),
        ]),
    Type::new(Kind::DispatchWorkflow, "dispatch-workflow", Reach::Repository)
        .about("Start another workflow.")
        .writes(&["actions"])
        .with_keys(&[&[WORKFLOWS, TARGET_REF, ALLOWED_REFS]])
        .with_arguments(&[WORKFLOW, WORKFLOW_INPUTS, optional("ref", Name(256), "The branch or tag to run it on")]),
    Type::new(Kind::CallWorkflow, "call-workflow", Reach::Run)
        .about("Choose a workflow to continue this run.")
        .with_keys(&[&[WORKFLOWS]])
        .with_arguments(&[WORKFLOW, WORKFLOW_INPUTS]),
];
