//! Finds an item's target on GitHub, and holds it to the conditions that only GitHub's answer can show.

use serde_json::Value;
use tollgate_github::Error;

use super::step::{ItemRef, Step, each, has_name, is_pull};
use crate::catalog::keys::{self, Key};
use crate::catalog::{Reach, Subject};
use crate::config::Output;
use crate::error::refuse;
use crate::{ItemKind, check};

/// An existing item that has passed the workflow's conditions.
pub(super) struct FetchedItem {
    pub(super) id: ItemRef,
    pub(super) kind: ItemKind,
    pub(super) data: Value,
}

impl Step<'_> {
    /// The target, if it is of the right kind and meets the workflow's conditions.
    pub(super) async fn target(&mut self) -> Result<FetchedItem, Error> {
        let place = self.item_ref(self.number.ok_or("there is no triggering item; give an event with `--event FILE`")?);
        let found = self.look_up(place).await?;
        self.link(&found.data);
        check::check_kind(&self.output, found.kind, found.id.number)?;
        meets(&self.output, &found, [keys::REQUIRED_LABELS, keys::REQUIRED_TITLE_PREFIX])?;
        Ok(found)
    }

    /// For a comment or thread that the agent named by node id, which can be anywhere: holds the item at `url` to
    /// the same conditions. `usual` is the `target` of a workflow that sets none.
    pub(super) async fn check_parent_item(&self, url: &str, usual: &str) -> Result<(), Error> {
        let (kind, place) = item_at(url)
            .filter(|(_, place)| place.repository.eq_ignore_ascii_case(&self.repository))
            .ok_or_else(|| format!("it is not in {}", self.repository))?;
        check::check_kind(&self.output, kind, place.number)?;
        match (self.output.count(&keys::TARGET), self.output.text(&keys::TARGET).unwrap_or(usual)) {
            (Some(only), _) if only != place.number => refuse!("it is not on #{only}"),
            (None, "triggering") if !self.is_trigger(&place) => {
                Err("it is not on the item that started this run".into())
            }
            _ => meets(&self.output, &self.look_up(place).await?, [keys::REQUIRED_LABELS, keys::REQUIRED_TITLE_PREFIX]),
        }
    }

    pub(super) fn is_trigger(&self, place: &ItemRef) -> bool {
        let context = self.run.context;
        context.is_own(&place.repository) && context.trigger.is_some_and(|trigger| trigger.number == place.number)
    }

    /// Discussions share their numbers with issues, but have an API of their own.
    pub(super) async fn look_up(&self, place: ItemRef) -> Result<FetchedItem, Error> {
        let only_discussion = matches!(self.output.r#type.reach, Reach::Item(_, Subject::Discussion));
        let trigger = self.run.context.trigger.filter(|_| self.is_trigger(&place));
        let is_discussion =
            only_discussion || trigger.is_some_and(|trigger| trigger.kind == Some(ItemKind::Discussion));
        let issue = if is_discussion { None } else { self.github.find(&place.issue_path("")).await? };
        match issue {
            // A transferred issue answers from its new home.
            Some(data) if !is_in_repository(&data, &place) => {
                refuse!("#{} has moved out of {}, or that repository has a new name", place.number, place.repository)
            }
            Some(data) => Ok(FetchedItem {
                kind: if is_pull(&data) { ItemKind::PullRequest } else { ItemKind::Issue },
                id: place,
                data,
            }),
            None if is_discussion || self.output.flag(&keys::DISCUSSIONS) => {
                Ok(FetchedItem { kind: ItemKind::Discussion, data: self.discussion(&place).await?, id: place })
            }
            None => refuse!("{} has no issue or pull request #{}", place.repository, place.number),
        }
    }
}

pub(super) fn meets(output: &Output<'_>, found: &FetchedItem, [labels, prefix]: [Key; 2]) -> Result<(), Error> {
    let number = found.id.number;
    let present = each(&found.data["labels"], "name");
    if let Some(missing) = output.list(&labels).into_iter().find(|label| !has_name(&present, label)) {
        return refuse!("#{number} lacks the label `{missing}`, which `{}` asks for", labels.name);
    }
    match output.text(&prefix) {
        Some(start) if !found.data["title"].as_str().unwrap_or_default().starts_with(start) => {
            refuse!("the title of #{number} does not start with `{start}`, which `{}` asks for", prefix.name)
        }
        _ => Ok(()),
    }
}

fn is_in_repository(issue: &Value, place: &ItemRef) -> bool {
    issue["repository_url"]
        .as_str()
        .is_none_or(|url| url.to_lowercase().ends_with(&format!("/{}", place.repository.to_lowercase())))
}

/// From an address such as `https://github.com/acme/widgets/issues/7#issuecomment-1`.
fn item_at(url: &str) -> Option<(ItemKind, ItemRef)> {
    let [_, _, _, owner, name, section, number, ..] = url.split(['/', '#']).collect::<Vec<_>>()[..] else {
        return None;
    };
    let kind = match section {
        "issues" => ItemKind::Issue,
        "pull" => ItemKind::PullRequest,
        "discussions" => ItemKind::Discussion,
        _ => return None,
    };
    Some((kind, ItemRef { repository: format!("{owner}/{name}"), number: number.parse().ok()? }))
}
