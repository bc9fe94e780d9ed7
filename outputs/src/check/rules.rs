//! The rules that are particular to one type.

use std::collections::BTreeSet;

use crate::catalog::Kind;
use crate::catalog::keys::{self, Key};
use crate::config::Output;
use crate::item::{Item, quoted};
use crate::{Context, changes, glob};

pub(super) fn check(
    output: &Output<'_>,
    item: &mut Item,
    context: &Context,
    dropped: &mut Vec<String>,
) -> Result<(), String> {
    if output.r#type.takes(&keys::ALLOWED_LABELS) && item.has("labels") {
        let always = output.list(&keys::LABELS);
        let mut labels = item.names("labels");
        labels.retain(|label| !always.iter().any(|other| other.eq_ignore_ascii_case(label)));
        let kept: Vec<String> = allowed_names(output, &keys::ALLOWED_LABELS, labels, 20, dropped);
        item.set("labels", kept);
    }
    if !output.flag(&keys::ALLOW_BODY) && item.arguments.remove("body").is_some() {
        dropped.push("`body` was left out, as this workflow posts no closing comment".into());
    }
    match output.r#type.kind {
        Kind::AddComment => match item.number("comment_id") {
            Some(id) if !output.list(&keys::COMMENT_IDS).contains(&id.to_string().as_str()) => {
                Err(format!("comment {id} may not be rewritten; leave `comment_id` out"))
            }
            _ => Ok(()),
        },
        Kind::CreateDiscussion => {
            let least = output.count(&keys::MIN_BODY_LENGTH).unwrap_or(0);
            require(
                item.text("body").unwrap_or_default().chars().count() as u64 >= least,
                &format!("`body` needs at least {least} characters"),
            )
        }
        Kind::CreatePullRequest => pull_request(output, item, context),
        Kind::UpdateIssue => {
            let fields = [keys::STATUS, keys::TITLE, keys::BODY];
            match fields.iter().find(|field| item.has(field.name) && !output.flag(field)) {
                Some(field) => Err(format!("this workflow may not change `{}`", field.name)),
                None => require(fields.iter().any(|field| item.has(field.name)), "give something to change"),
            }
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
        Kind::AssignToAgent => {
            let agent = item.text("agent").or(output.text(&keys::AGENT_NAME)).unwrap_or("copilot");
            require(agent.eq_ignore_ascii_case("copilot"), "the only coding agent is `copilot`")?;
            chosen(output, &keys::ALLOWED, Some(agent))
        }
        Kind::AssignMilestone => {
            require(
                item.has("milestone_title") != item.has("milestone_number"),
                "give `milestone_title` or `milestone_number`",
            )?;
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
        Kind::CodeScanningAlert => {
            let is_plain =
                |suffix: &str| suffix.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_".contains(&byte));
            require(
                item.text("ruleIdSuffix").is_none_or(is_plain),
                "`ruleIdSuffix` may have only letters, digits, `-` and `_`",
            )?;
            changes::check_path(item.text("file").unwrap_or_default())
        }
        Kind::UpdateRelease => require(item.has("tag") || context.event["release"].is_object(), "`tag` is required"),
        Kind::DispatchWorkflow | Kind::CallWorkflow => workflow(output, item),
        _ => Ok(()),
    }
}

fn require(holds: bool, otherwise: &str) -> Result<(), String> {
    if holds { Ok(()) } else { Err(otherwise.into()) }
}

pub(crate) fn is_listed(output: &Output<'_>, key: &Key, name: &str) -> bool {
    !glob::any_name(&output.list(&keys::BLOCKED), name)
        && output.restriction(key).is_none_or(|allowed| glob::any_name(&allowed, name))
}

fn chosen(output: &Output<'_>, key: &Key, name: Option<&str>) -> Result<(), String> {
    name.filter(|name| !is_listed(output, key, name)).map_or(Ok(()), |name| Err(not_allowed(output, key, name)))
}

fn not_allowed(output: &Output<'_>, key: &Key, name: &str) -> String {
    let choices = output.restriction(key).map(|allowed| format!("; allowed: {}", allowed.join(", ")));
    format!("{} is not allowed{}", quoted(name), choices.unwrap_or_default())
}

/// The first `room` of `names` that are allowed, without repeats.
fn allowed_names(
    output: &Output<'_>,
    key: &Key,
    names: Vec<&str>,
    room: usize,
    dropped: &mut Vec<String>,
) -> Vec<String> {
    let (mut kept, mut seen) = (Vec::new(), BTreeSet::new());
    for name in names.into_iter().filter(|name| seen.insert(name.to_lowercase())) {
        // GitHub ignores a name's invisible parts, so `blocked` must too.
        let is_blocked = glob::any_name(&output.list(&keys::BLOCKED), &crate::sanitize::clean(name));
        let problem = if is_blocked || !is_listed(output, key, name) || matches!(name, "." | "..") {
            not_allowed(output, key, name)
        } else if kept.len() >= room {
            format!("{} is past the limit", quoted(name))
        } else {
            kept.push(name.to_owned());
            continue;
        };
        if dropped.len() < 10 {
            dropped.push(problem);
        }
    }
    kept
}

/// Keeps the names in `list` that are allowed, new for this target, and within `max`.
pub(super) fn limit_names(
    output: &Output<'_>,
    item: &mut Item,
    list: &str,
    earlier: Option<&BTreeSet<String>>,
    dropped: &mut Vec<String>,
) -> Result<(), String> {
    let mut names: Vec<&str> = item.names(list);
    require(!names.is_empty(), &format!("`{list}` is empty"))?;
    if list == "assignees" {
        names.iter_mut().for_each(|name| *name = name.trim_start_matches('@'));
    }
    names.retain(|name| earlier.is_none_or(|earlier| !earlier.contains(&name.to_lowercase())));
    require(!names.is_empty(), "these are already recorded")?;
    let room = (output.max() as usize).min(100).saturating_sub(earlier.map_or(0, BTreeSet::len));
    let kept = allowed_names(output, &keys::ALLOWED, names, room, dropped);
    if kept.is_empty() {
        return Err(std::mem::take(dropped).join("; "));
    }
    item.set(list, kept);
    Ok(())
}

fn pull_request(output: &Output<'_>, item: &Item, context: &Context) -> Result<(), String> {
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
            Err(format!("{} is not allowed as the base; leave `base` out", quoted(base)))
        }
        _ => Ok(()),
    }
}

fn workflow(output: &Output<'_>, item: &mut Item) -> Result<(), String> {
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
pub(crate) fn branch_name(wish: &str) -> String {
    let plain = wish.replace(|c: char| !c.is_ascii_alphanumeric() && !matches!(c, '-' | '_' | '.' | '/'), "-");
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
