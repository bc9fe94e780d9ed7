//! What Actions accepts under each event. It would refuse the whole lock for a slip, and only after a push.

use crate::yaml::{Field, Table};

const MAX_DISPATCH_INPUTS: usize = 25;

const PULL_REQUEST: &str = "assigned unassigned labeled unlabeled opened edited closed reopened synchronize \
    converted_to_draft locked unlocked enqueued dequeued milestoned demilestoned ready_for_review review_requested \
    review_request_removed auto_merge_enabled auto_merge_disabled";
const ISSUES: &str = "opened edited deleted transferred pinned unpinned closed reopened assigned unassigned labeled \
    unlabeled locked unlocked milestoned demilestoned typed untyped field_added field_removed";
const DISCUSSION: &str = "created edited deleted transferred pinned unpinned labeled unlabeled locked unlocked \
    category_changed answered unanswered closed reopened";

pub(super) fn keys(event: &str) -> &'static [&'static str] {
    match event {
        "push" => &["branches", "branches-ignore", "tags", "tags-ignore", "paths", "paths-ignore"],
        "pull_request" | "pull_request_target" => &["types", "branches", "branches-ignore", "paths", "paths-ignore"],
        "workflow_run" => &["types", "workflows", "branches", "branches-ignore"],
        "merge_group" => &["types", "branches", "branches-ignore"],
        "workflow_dispatch" => &["inputs"],
        "workflow_call" => &["inputs", "outputs", "secrets"],
        "image_version" => &["types", "names", "versions"],
        _ => &["types"],
    }
}

pub(super) fn check(event: &str, table: &Table<'_>) {
    let types = match event {
        "pull_request" | "pull_request_target" => PULL_REQUEST,
        "issues" => ISSUES,
        "discussion" => DISCUSSION,
        "issue_comment" | "discussion_comment" | "pull_request_review_comment" | "label" => "created edited deleted",
        "pull_request_review" => "submitted edited dismissed",
        "release" => "published unpublished created edited deleted prereleased released",
        "workflow_run" => "completed requested in_progress",
        _ => "",
    };
    if !types.is_empty() {
        table.field.child("types").choices(&Vec::from_iter(types.split(' ')));
    }
    for filter in ["branches", "tags", "paths"] {
        let ignored = table.field.child(&format!("{filter}-ignore"));
        if ignored.is_set() && table.field.child(filter).is_set() {
            ignored
                .error(format!("Actions takes `{filter}` or `{filter}-ignore`, not both"), "exclude with `!pattern`");
        }
    }
    inputs(event, &table.field.child("inputs"));
}

fn inputs(event: &str, field: &Field<'_>) {
    let inputs = field.entries();
    if event == "workflow_dispatch" && inputs.len() > MAX_DISPATCH_INPUTS {
        field.error(format!("Actions takes at most {MAX_DISPATCH_INPUTS} inputs"), "");
    }
    for (_, input) in inputs {
        let table = input.table();
        table.pass(&["description", "required", "default", "options"]);
        if table.get("type").choice(&["string", "number", "boolean", "choice", "environment"]) == Some("choice") {
            table.get("options").required();
        }
    }
}
