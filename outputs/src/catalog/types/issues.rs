//! Issues, and the comments, labels and assignees that they share with pull requests.

use super::*;

const LABEL_NAMES: Argument = required("labels", Names(128), "The labels' names");
const ISSUE: Reach = Reach::Item("issue_number", Subject::Issue);
const ANY_ITEM: Reach = Reach::Item("item_number", Subject::Any);
const LOGINS: Argument = required("assignees", Names(39), "Their logins");
const ISSUE_OR_PULL: Reach = Reach::Item("issue_number", Subject::Any);

pub(super) static TYPES: &[Type] = &[
    Type::new(Kind::AddComment, "add-comment", ANY_ITEM)
        .about("Comment on an issue, pull request or discussion.")
        .with_keys(&[&[
            HIDE_OLDER,
            ALLOWED_REASONS,
            COMMENT_IDS,
            MAX_LINKS,
            ISSUES,
            PULL_REQUESTS,
            DISCUSSIONS.or("discussion"),
        ]])
        .with_arguments(&[
            TEXT,
            optional("reply_to_id", Name(256), "In a discussion, the node id of the comment to answer"),
            optional("comment_id", Number, "A comment to rewrite, in place of adding one"),
        ]),
    Type::new(Kind::CreateIssue, "create-issue", Reach::Repository)
        .about("Open an issue.")
        .writes(&["issues"])
        .with_keys(&[
            NEW_ITEM,
            &[ASSIGNEES, CLOSE_OLDER_ISSUES, GROUP, GROUP_BY_DAY, DEDUPLICATE, REQUIRE_TEMPORARY_ID],
        ])
        .with_arguments(&[
            HEADLINE,
            required("body", Markdown(20, BODY_LIMIT), "The text, in Markdown, of 20 characters or more"),
            EXTRA_LABELS,
            optional("parent", Reference, "The number or temporary id of the issue that this is a sub-issue of"),
            TEMPORARY_ID,
        ]),
    Type::new(Kind::AddLabels, "add-labels", ANY_ITEM)
        .about("Add labels to an issue or pull request.")
        .max(5)
        .with_keys(&[&[ALLOWED, BLOCKED, MAX_LABELS, CREATE_IF_MISSING, ISSUES, PULL_REQUESTS]])
        .with_arguments(&[LABEL_NAMES]),
    Type::new(Kind::RemoveLabels, "remove-labels", ANY_ITEM)
        .about("Remove labels from an issue or pull request.")
        .max(5)
        .with_keys(&[&[ALLOWED, BLOCKED, ISSUES, PULL_REQUESTS]])
        .with_arguments(&[LABEL_NAMES]),
    Type::new(Kind::ReplaceLabel, "replace-label", ANY_ITEM)
        .about("Put one label in the place of another.")
        .max(5)
        .with_keys(&[&[ALLOWED_ADD, ALLOWED_REMOVE, BLOCKED, ISSUES, PULL_REQUESTS]])
        .with_arguments(&[
            required("label_to_remove", Name(128), "The label that goes"),
            required("label_to_add", Name(128), "The label that comes"),
        ]),
    Type::new(Kind::UpdateIssue, "update-issue", ISSUE)
        .about("Change an issue.")
        .writes(&["issues"])
        .with_keys(&[&[STATUS, TITLE, BODY, SET_LABELS, ALLOWED_LABELS]])
        .with_arguments(&[
            optional("status", Choice(&["open", "closed"]), "The new state"),
            NEW_TITLE,
            NEW_TEXT,
            PLACING,
            optional("labels", Names(128), "All the labels that it is to have; any others are removed"),
        ]),
    Type::new(Kind::CloseIssue, "close-issue", ISSUE)
        .about("Close an issue.")
        .writes(&["issues"])
        .with_keys(&[&[STATE_REASON, ALLOW_BODY]])
        .with_arguments(&[
            CLOSING_TEXT,
            optional("state_reason", Choice(STATE_REASONS), "Why"),
            optional("duplicate_of", Reference, "For a duplicate, the number of the original"),
        ]),
    Type::new(Kind::HideComment, "hide-comment", Reach::Repository)
        .about("Hide a comment.")
        .max(5)
        .with_keys(&[&[
            ALLOWED_REASONS,
            TARGET,
            REQUIRED_LABELS,
            REQUIRED_TITLE_PREFIX,
            ISSUES,
            PULL_REQUESTS,
            DISCUSSIONS,
        ]])
        .with_arguments(&[
            required("comment_id", Name(256), "The comment's node id, such as IC_kwDO…"),
            optional(
                "reason",
                Choice(&["SPAM", "ABUSE", "OFF_TOPIC", "OUTDATED", "RESOLVED", "DUPLICATE", "LOW_QUALITY"]),
                "Why",
            ),
        ]),
    Type::new(Kind::SetIssueType, "set-issue-type", ISSUE)
        .about("Set or clear an issue's type.")
        .max(5)
        .writes(&["issues"])
        .with_keys(&[&[ALLOWED]])
        .with_arguments(&[required("issue_type", Name(128), "The type's name; empty to clear it")]),
    Type::new(Kind::SetIssueField, "set-issue-field", ISSUE)
        .about("Set one of the organisation's own fields on an issue.")
        .max(5)
        .writes(&["issues"])
        .with_keys(&[&[ALLOWED_FIELDS]])
        .with_arguments(&[
            required("field_name", Name(128), "The field's name"),
            required(
                "value",
                Line(1024),
                "Text, a number, a date as YYYY-MM-DD, or options' names with commas between them",
            ),
        ]),
    Type::new(Kind::CreateAgentSession, "create-agent-session", Reach::Repository)
        .about("Give Copilot's coding agent a task, for which it opens a pull request.")
        .with_keys(&[&[SESSION_BASE]])
        .with_arguments(&[TEXT]),
    Type::new(Kind::AssignToUser, "assign-to-user", ISSUE_OR_PULL)
        .about("Assign people to an issue or pull request.")
        .with_keys(&[&[ALLOWED, BLOCKED, UNASSIGN_FIRST, ISSUES, PULL_REQUESTS]])
        .with_arguments(&[LOGINS]),
    Type::new(Kind::UnassignFromUser, "unassign-from-user", ISSUE_OR_PULL)
        .about("Take people off an issue or pull request.")
        .with_keys(&[&[ALLOWED, BLOCKED, ISSUES, PULL_REQUESTS]])
        .with_arguments(&[LOGINS]),
    Type::new(Kind::AssignToAgent, "assign-to-agent", ISSUE_OR_PULL)
        .about("Hand an issue or pull request to a coding agent.")
        .with_keys(&[&[
            AGENT_NAME,
            ALLOWED,
            CUSTOM_AGENT,
            CUSTOM_INSTRUCTIONS,
            BASE_BRANCH,
            PULL_REQUEST_REPO,
            IGNORE_IF_ERROR,
        ]])
        .with_arguments(&[optional("agent", Name(128), "The agent's name")]),
    Type::new(Kind::AssignMilestone, "assign-milestone", ISSUE)
        .about("Put an issue in a milestone.")
        .writes(&["issues"])
        .with_keys(&[&[ALLOWED, AUTO_CREATE.or("auto-create")]])
        .with_arguments(&[
            optional("milestone_title", Name(256), "The milestone's title"),
            optional("milestone_number", Number, "Or its number"),
        ]),
    Type::new(Kind::LinkSubIssue, "link-sub-issue", Reach::Repository)
        .about("Make one issue a sub-issue of another.")
        .max(5)
        .writes(&["issues"])
        .with_keys(&[&[PARENT_LABELS, PARENT_PREFIX, SUB_LABELS, SUB_PREFIX]])
        .with_arguments(&[
            required("parent_issue_number", Reference, "The parent's number or temporary id"),
            required("sub_issue_number", Reference, "The sub-issue's number or temporary id"),
        ]),
];
