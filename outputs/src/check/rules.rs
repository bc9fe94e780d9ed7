//! The rules that are particular to one type.

use serde_json::json;

use super::names::{self, chosen};
use crate::catalog::{Kind, keys};
use crate::config::Output;
use crate::error::{Refusal, refuse};
use crate::item::{Item, quoted};
use crate::{Context, artifacts, changes, glob};

pub(super) fn check(
    output: &Output<'_>,
    item: &mut Item,
    context: &Context,
    dropped: &mut Vec<String>,
) -> Result<(), Refusal> {
    if output.r#type.takes(&keys::ALLOWED_LABELS) && item.has("labels") {
        let always = output.list(&keys::LABELS);
        let mut labels = item.names("labels");
        labels.retain(|label| !always.iter().any(|other| other.eq_ignore_ascii_case(label)));
        let kept: Vec<String> = names::allowed(output, &keys::ALLOWED_LABELS, labels, 20, dropped);
        item.set("labels", kept);
    }
    if !output.flag(&keys::ALLOW_BODY) && item.arguments.remove("body").is_some() {
        dropped.push("`body` was left out, as this workflow posts no closing comment".into());
    }
    if let Some(most) = output.count(&keys::MAX_LINKS) {
        let links = item.text("body").unwrap_or_default().matches("://").count() as u64;
        require(links <= most, &format!("`body` has {links} links, and may have {most}"))?;
    }
    if output.r#type.changes_code() || matches!(output.r#type.kind, Kind::UpdatePullRequest | Kind::MergePullRequest) {
        for name in ["title", "message", "commit_title", "commit_message"] {
            if let Some(text) = item.text(name) {
                item.set(name, without_skip_marks(text));
            }
        }
    }
    match output.r#type.kind {
        Kind::AddComment => match item.number("comment_id") {
            Some(id) if !output.list(&keys::COMMENT_IDS).contains(&id.to_string().as_str()) => {
                refuse!("comment {id} may not be rewritten; leave `comment_id` out")
            }
            _ => Ok(()),
        },
        Kind::CreateDiscussion => {
            let least = output.count(&keys::MIN_BODY_LENGTH).unwrap_or(0);
            let length = item.text("body").unwrap_or_default().chars().count() as u64;
            require(length >= least, &format!("`body` needs at least {least} characters"))
        }
        Kind::CreatePullRequest => pull_request(output, item, context),
        _ if output.r#type.is_update() => update(output, item),
        Kind::CreateCheckRun => check_run(output, item),
        Kind::ReplaceLabel => {
            let [old, new] = ["label_to_remove", "label_to_add"].map(|name| item.text(name).unwrap_or_default());
            require(!new.is_empty() && old.to_lowercase() != new.to_lowercase(), "give two different labels")?;
            chosen(output, &keys::ALLOWED_REMOVE, Some(old)).and(chosen(output, &keys::ALLOWED_ADD, Some(new)))
        }
        Kind::CloseIssue => chosen(output, &keys::STATE_REASON, item.text("state_reason")),
        Kind::HideComment => chosen(output, &keys::ALLOWED_REASONS, item.text("reason")),
        Kind::SubmitReview => {
            let event = item.text("event").unwrap_or("COMMENT");
            require(event != "REQUEST_CHANGES" || item.has("body"), "REQUEST_CHANGES needs a `body`")?;
            chosen(output, &keys::ALLOWED_EVENTS, Some(event))
        }
        Kind::ReviewComment => {
            changes::check_path(item.text("path").unwrap_or_default())?;
            require(item.number("start_line") <= item.number("line"), "`start_line` cannot be after `line`")
        }
        Kind::SetIssueType => chosen(output, &keys::ALLOWED, item.text("issue_type").filter(|name| !name.is_empty())),
        Kind::SetIssueField => chosen(output, &keys::ALLOWED_FIELDS, item.text("field_name")),
        Kind::AssignToAgent => {
            let agent = item.text("agent").or(output.text(&keys::AGENT_NAME)).unwrap_or("copilot");
            require(agent.eq_ignore_ascii_case("copilot"), "the only coding agent is `copilot`")?;
            chosen(output, &keys::ALLOWED, Some(agent))
        }
        Kind::AssignMilestone => {
            let has_one = item.has("milestone_title") != item.has("milestone_number");
            require(has_one, "give `milestone_title` or `milestone_number`")?;
            chosen(output, &keys::ALLOWED, item.text("milestone_title"))
        }
        Kind::LinkSubIssue => require(
            item.arguments.get("parent_issue_number") != item.arguments.get("sub_issue_number"),
            "an issue cannot be its own parent",
        ),
        Kind::UploadAsset => [item.text("path"), item.text("asset")].into_iter().flatten().try_for_each(|name| {
            let allowed = output.restriction(&keys::ALLOWED_EXTS).unwrap_or_else(|| vec![".png", ".jpg", ".jpeg"]);
            let fits = |extension: String| {
                allowed.iter().any(|entry| entry.trim_start_matches('.').eq_ignore_ascii_case(&extension))
            };
            require(extension(name).is_some_and(fits), &format!("the file's name must end in {}", allowed.join(", ")))
        }),
        Kind::UploadArtifact => artifacts::check(output, item),
        Kind::CodeScanningAlert => {
            let is_plain =
                |suffix: &str| suffix.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_".contains(&byte));
            let suffix = item.text("ruleIdSuffix");
            require(suffix.is_none_or(is_plain), "`ruleIdSuffix` may have only letters, digits, `-` and `_`")?;
            changes::check_path(item.text("file").unwrap_or_default())
        }
        Kind::UpdateRelease => require(item.has("tag") || context.event["release"].is_object(), "`tag` is required"),
        Kind::DispatchWorkflow | Kind::CallWorkflow => workflow(output, item),
        _ => Ok(()),
    }
}

fn require(holds: bool, otherwise: &str) -> Result<(), Refusal> {
    if holds { Ok(()) } else { Err(otherwise.into()) }
}

fn update(output: &Output<'_>, item: &mut Item) -> Result<(), Refusal> {
    if output.flag(&keys::UPDATE_BRANCH) && !item.has("update_branch") {
        item.set("update_branch", true);
    }
    let wanted = item.arguments.iter().filter(|(_, value)| **value != false && **value != json!([]));
    let fields: Vec<_> = wanted.filter_map(|(name, _)| Some((name, output.may_change(name)?))).collect();
    match fields.iter().find(|(_, is_allowed)| !is_allowed) {
        Some((name, _)) => refuse!("this workflow may not change `{name}`"),
        None => require(!fields.is_empty(), "give something to change"),
    }
}

fn check_run(output: &Output<'_>, item: &Item) -> Result<(), Refusal> {
    let is_free = output.text(&keys::TARGET) == Some("*");
    require(!is_free || item.has("pull_request_number"), "`pull_request_number` is required")?;
    [keys::CHECK_TITLE, keys::CHECK_SUMMARY].iter().try_for_each(|key| {
        let is_known = item.has(key.name) || output.section(&keys::CHECK_OUTPUT).text(key).is_some();
        require(is_known, &format!("`{}` is required", key.name))
    })
}

/// GitHub starts no workflow for a commit whose message has one of these. A merge makes a title a commit message too.
fn without_skip_marks(text: &str) -> String {
    let mut text = text.to_owned();
    for mark in ["[skip ci]", "[ci skip]", "[no ci]", "[skip actions]", "[actions skip]"] {
        for (start, _) in text.to_ascii_lowercase().match_indices(mark) {
            text.replace_range(start..=start, "(");
            text.replace_range(start + mark.len() - 1..start + mark.len(), ")");
        }
    }
    text
}

fn pull_request(output: &Output<'_>, item: &Item, context: &Context) -> Result<(), Refusal> {
    if let Some(allowed) = output.restriction(&keys::ALLOWED_BRANCHES) {
        let fits = item.text("branch").is_some_and(|branch| glob::any_path(&allowed, &branch_name(branch)));
        require(fits, &format!("give a `branch` that matches {}", allowed.join(", ")))?;
    }
    let usual = output.text(&keys::BASE_BRANCH).or(context.base_branch());
    match item.text("base") {
        Some(base)
            if Some(base) != usual
                && !(base == branch_name(base) && glob::any_path(&output.list(&keys::ALLOWED_BASES), base)) =>
        {
            refuse!("{} is not allowed as the base; leave `base` out", quoted(base))
        }
        _ => Ok(()),
    }
}

fn workflow(output: &Output<'_>, item: &mut Item) -> Result<(), Refusal> {
    let workflows = output.list(&keys::WORKFLOWS);
    if let [only] = workflows[..]
        && !item.has("workflow_name")
    {
        item.set("workflow_name", only);
    }
    let is_known = item.text("workflow_name").is_some_and(|name| workflows.contains(&name));
    require(is_known, &format!("`workflow_name` must be one of {}", workflows.join(", ")))?;
    let Some(given) = item.text("ref") else { return Ok(()) };
    let allowed: Vec<String> = output.list(&keys::ALLOWED_REFS).into_iter().map(full_ref).collect();
    let fits = glob::any_path(&allowed.iter().map(String::as_str).collect::<Vec<_>>(), &full_ref(given));
    require(fits && !given.contains(".."), &format!("{} is not allowed; leave `ref` out", quoted(given)))
}

pub(crate) fn full_ref(name: &str) -> String {
    match name.split_once('/') {
        Some(("refs", _)) => name.into(),
        Some(("tags", _)) => format!("refs/{name}"),
        _ => format!("refs/heads/{name}"),
    }
}

/// The nearest name that git takes, and that means nothing to a shell.
pub(crate) fn branch_name(wanted: &str) -> String {
    let plain = wanted.replace(|c: char| !c.is_ascii_alphanumeric() && !matches!(c, '-' | '_' | '.' | '/'), "-");
    let part = |part: &str| part.replace("..", "-").replace(".lock", "-lock").trim_matches(['.', '-']).to_owned();
    let parts = plain.split('/').map(part).filter(|part| !part.is_empty());
    let name =
        parts.skip_while(|part| matches!(part.as_str(), "refs" | "heads" | "HEAD")).collect::<Vec<_>>().join("/");
    if name.is_empty() { "changes".into() } else { name }
}

pub(crate) fn extension(path: &str) -> Option<String> {
    let (_, extension) = path.rsplit_once('.')?;
    extension.bytes().all(|byte| byte.is_ascii_alphanumeric()).then(|| extension.to_ascii_lowercase())
}
