//! Pull requests and their reviews.

use super::*;

const LOCAL_BRANCH: Argument =
    optional("branch", Name(200), "The local branch with your commits; by default the current one");
const PATCH: Argument = internal("patch", Name(128));
const BASE_COMMIT: Argument = internal("base_commit", Name(64));
const CHANGED_FILES: Argument = internal("files", Names(4096));
const CODE: &[Key] = &[
    PROTECTED_FILES,
    ALLOWED_FILES,
    EXCLUDED_FILES,
    MAX_PATCH_SIZE,
    MAX_PATCH_FILES,
    IF_NO_CHANGES,
    SIGNED_COMMITS,
    PATCH_FORMAT,
    CI_TOKEN,
    ALLOW_WORKFLOWS,
];
const PULL_REQUEST: Reach = Reach::Item("pull_request_number", Subject::PullRequest);

pub(super) static TYPES: &[Type] = &[
    Type::new(Kind::CreatePullRequest, "create-pull-request", Reach::Repository)
        .about("Open a pull request with your changes. Commit them on a new branch first, and do not push.")
        .writes(&["contents", "pull-requests"])
        .with_keys(&[
            NEW_ITEM,
            CODE,
            &[
                DRAFT,
                REVIEWERS,
                TEAM_REVIEWERS,
                ASSIGNEES,
                BASE_BRANCH,
                ALLOWED_BASES,
                ALLOWED_BRANCHES,
                BRANCH_PREFIX,
                PRESERVE_BRANCH,
                RECREATE_REF,
                ALLOW_EMPTY,
                AUTO_MERGE,
                AUTO_CLOSE_ISSUE,
                FALLBACK_AS_ISSUE,
                FALLBACK_LABELS,
                CLOSE_OLDER_PULLS,
                REQUIRE_TEMPORARY_ID,
            ],
        ])
        .with_arguments(&[
            HEADLINE,
            TEXT,
            LOCAL_BRANCH,
            optional("base", Name(200), "The branch to merge into"),
            EXTRA_LABELS,
            TEMPORARY_ID,
            PATCH,
            BASE_COMMIT,
            CHANGED_FILES,
            internal("commit_message", CommitMessage(0)),
        ]),
    Type::new(Kind::Push, "push-to-pull-request-branch", PULL_REQUEST)
        .about("Add your changes to a pull request. Commit them on top of its branch first, and do not push.")
        .writes(&["contents", "pull-requests"])
        .with_keys(&[
            CODE,
            &[REQUIRED_LABELS.or("labels"), COMMIT_SUFFIX, FALLBACK_AS_PULL, IGNORE_MISSING_BRANCH, CHECK_PROTECTION],
        ])
        .with_arguments(&[
            required("message", CommitMessage(1), "The commit message"),
            LOCAL_BRANCH,
            PATCH,
            BASE_COMMIT,
            CHANGED_FILES,
            internal("earlier_patches", Names(128)),
        ]),
    Type::new(Kind::UpdatePullRequest, "update-pull-request", PULL_REQUEST)
        .about("Change a pull request's title or text.")
        .writes(&["pull-requests"])
        .with_keys(&[&[PULL_TITLE, BODY, OPERATION, UPDATE_BRANCH]])
        .with_arguments(&[
            NEW_TITLE,
            NEW_TEXT,
            PLACING,
            optional("update_branch", Flag, "Whether the base is merged into the branch; by default it is"),
        ]),
    Type::new(Kind::ClosePullRequest, "close-pull-request", PULL_REQUEST)
        .about("Close a pull request without merging it.")
        .writes(&["pull-requests"])
        .with_keys(&[&[ALLOW_BODY]])
        .with_arguments(&[CLOSING_TEXT]),
    Type::new(Kind::MergePullRequest, "merge-pull-request", PULL_REQUEST)
        .about("Merge a pull request whose checks and reviews allow it. Its base cannot be the default branch.")
        .writes(&["contents", "pull-requests"])
        .with_keys(&[&[ALLOWED_BRANCHES]])
        .with_arguments(&[
            optional("merge_method", Choice(&["merge", "squash", "rebase"]), "By default a merge commit"),
            optional("commit_title", Line(256), "The commit's first line"),
            optional("commit_message", CommitMessage(0), "The rest of its message"),
        ]),
    Type::new(Kind::MarkReady, "mark-pull-request-as-ready-for-review", PULL_REQUEST)
        .about("Mark a draft pull request as ready for review.")
        .writes(&["contents", "pull-requests"])
        .with_arguments(&[required("reason", Markdown(1, BODY_LIMIT), "Why it is ready; this is posted as a comment")]),
    Type::new(Kind::AddReviewer, "add-reviewer", PULL_REQUEST)
        .about("Ask people or teams to review a pull request.")
        .max(3)
        .writes(&["pull-requests"])
        .with_keys(&[&[ALLOWED_REVIEWERS.or("reviewers"), ALLOWED_TEAM_REVIEWERS.or("team-reviewers")]])
        .with_arguments(&[
            optional("reviewers", Names(39), "Logins; `copilot` is the review bot"),
            optional("team_reviewers", Names(100), "Teams' slugs"),
        ]),
    Type::new(Kind::ReviewComment, "create-pull-request-review-comment", PULL_REQUEST)
        .about("Comment on a line of a pull request's diff. The comments are posted together, as one review.")
        .max(10)
        .writes(&["pull-requests"])
        .with_keys(&[&[SIDE, COMMIT_ID]])
        .with_arguments(&[
            required("path", Name(4096), "The file, from the repository's root"),
            required("line", Number, "The line, or the last of several. It must be part of the diff"),
            TEXT,
            optional("start_line", Number, "The first of several lines"),
            optional("side", Choice(SIDES), "RIGHT is the new text, LEFT the old"),
        ]),
    Type::new(Kind::SubmitReview, "submit-pull-request-review", PULL_REQUEST)
        .about("Review a pull request, with a verdict.")
        .writes(&["pull-requests"])
        .with_keys(&[&[ALLOWED_EVENTS, SUPERSEDE, COMMIT_ID]])
        .with_arguments(&[
            optional("body", Markdown(0, BODY_LIMIT), "The summary, in Markdown"),
            optional("event", Choice(REVIEW_EVENTS), "The verdict; by default COMMENT"),
        ]),
    Type::new(Kind::DismissReview, "dismiss-pull-request-review", PULL_REQUEST)
        .about("Dismiss reviews that this workflow's account gave earlier.")
        .max(10)
        .writes(&["pull-requests"])
        .with_arguments(&[
            required("justification", Markdown(20, BODY_LIMIT), "Why, in 20 characters or more"),
            optional("review_id", Number, "One review; by default every request for changes"),
        ]),
    Type::new(Kind::ReplyToReviewComment, "reply-to-pull-request-review-comment", PULL_REQUEST)
        .about("Answer a review comment.")
        .max(10)
        .writes(&["pull-requests"])
        .with_arguments(&[required("comment_id", Number, "The review comment's id"), TEXT]),
    Type::new(Kind::ResolveThread, "resolve-pull-request-review-thread", Reach::Repository)
        .about("Mark a review thread as resolved.")
        .max(10)
        .writes(&["contents", "pull-requests"])
        .with_keys(&[&[TARGET, REQUIRED_LABELS, REQUIRED_TITLE_PREFIX]])
        .with_arguments(&[required(
            "thread_id",
            Name(256),
            "The thread's node id, such as PRRT_kwDO…, from `get_review_threads`",
        )]),
];
