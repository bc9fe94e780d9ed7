//! Labels, logins and other names, against the workflow's `allowed` and `blocked` lists.

use std::collections::BTreeSet;

use crate::catalog::Kind;
use crate::catalog::keys::{self, Key};
use crate::config::Output;
use crate::error::{Refusal, refuse};
use crate::item::{Item, quoted};
use crate::{glob, sanitize};

/// `key` is the list of what is allowed.
pub(crate) fn is_listed(output: &Output<'_>, key: &Key, name: &str) -> bool {
    // GitHub ignores a name's invisible parts, so `blocked` must too.
    let is_blocked =
        [name, &sanitize::fold(name)].iter().any(|name| glob::any_name(&output.list(&keys::BLOCKED), name));
    !is_blocked && !matches!(name, "." | "..") && choices(output, key).is_none_or(|it| glob::any_name(&it, name))
}

/// An author who lists the people that may review does not mean that any team may, nor the reverse.
fn choices<'a>(output: &Output<'a>, key: &Key) -> Option<Vec<&'a str>> {
    let has_sibling = || counted_lists(output).iter().any(|(_, other)| output.get(other).is_some());
    output.restriction(key).or_else(|| has_sibling().then(Vec::new))
}

pub(super) fn chosen(output: &Output<'_>, key: &Key, name: Option<&str>) -> Result<(), Refusal> {
    let Some(name) = name.filter(|name| !is_listed(output, key, name)) else { return Ok(()) };
    let choices = choices(output, key).filter(|it| !it.is_empty()).map(|it| format!("; allowed: {}", it.join(", ")));
    refuse!("{} is not allowed{}", quoted(name), choices.unwrap_or_default())
}

/// The first `room` of `names` that are allowed, without repeats.
pub(super) fn allowed(
    output: &Output<'_>,
    key: &Key,
    names: Vec<&str>,
    room: usize,
    dropped: &mut Vec<String>,
) -> Vec<String> {
    let (mut kept, mut seen) = (Vec::new(), BTreeSet::new());
    for name in names.into_iter().filter(|name| seen.insert(name.to_lowercase())) {
        match chosen(output, key, Some(name)) {
            Ok(()) if kept.len() < room => kept.push(name.to_owned()),
            _ if dropped.len() >= 10 => {}
            Ok(()) => dropped.push(format!("{} is past the limit", quoted(name))),
            Err(problem) => dropped.push(problem.to_string()),
        }
    }
    kept
}

/// The arguments whose names count towards `max` for one target, each with the key that lists what is allowed.
pub(super) fn counted_lists(output: &Output<'_>) -> &'static [(&'static str, Key)] {
    match output.r#type.kind {
        Kind::AddLabels | Kind::RemoveLabels => &[("labels", keys::ALLOWED)],
        Kind::AssignToUser | Kind::UnassignFromUser => &[("assignees", keys::ALLOWED)],
        Kind::AddReviewer => {
            &[("reviewers", keys::ALLOWED_REVIEWERS), ("team_reviewers", keys::ALLOWED_TEAM_REVIEWERS)]
        }
        _ => &[],
    }
}

/// Keeps the names in the counted lists that are allowed, new for this target, and within `max`.
pub(super) fn limit(
    output: &Output<'_>,
    item: &mut Item,
    earlier: Option<&BTreeSet<String>>,
    dropped: &mut Vec<String>,
) -> Result<(), Refusal> {
    let lists = counted_lists(output);
    let Some((first, _)) = lists.first() else { return Ok(()) };
    if lists.iter().all(|(list, _)| item.names(list).is_empty()) {
        return refuse!("`{first}` is empty");
    }
    let most = output.count(&keys::MAX_LABELS).unwrap_or(output.max()).min(100) as usize;
    let (room, mut taken) = (most.saturating_sub(earlier.map_or(0, BTreeSet::len)), 0);
    for (list, key) in lists {
        let mut names = item.names(list);
        if *list != "labels" {
            names.iter_mut().for_each(|name| *name = name.trim_start_matches('@'));
        }
        names.retain(|name| earlier.is_none_or(|earlier| !earlier.contains(&name.to_lowercase())));
        let kept = allowed(output, key, names, room - taken, dropped);
        taken += kept.len();
        item.set(list, kept);
    }
    match taken {
        0 if dropped.is_empty() => Err("these are already recorded".into()),
        0 => Err(Refusal::Rule(std::mem::take(dropped).join("; "))),
        _ => Ok(()),
    }
}
