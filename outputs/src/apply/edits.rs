//! Changes to existing issues and releases.

use serde_json::{Value, json};
use tollgate_github::{Error, encode};

use super::step::{Step, each};
use super::target::{FetchedItem, meets};
use super::text::{Frame, MAX_BODY, paragraphs};
use super::{Status, marks};
use crate::ItemKind;
use crate::catalog::keys;
use crate::check::is_listed;

const MAX_RELEASE_NOTES: usize = 125_000;

impl Step<'_> {
    pub(super) async fn update_issue(&mut self) -> Result<Status, Error> {
        let target = self.target().await?;
        if self.stamp.is_in(marks::body(&target.data)) {
            return Ok(Status::Already);
        }
        let mut change = self.new_text(&target)?;
        if let Some(state) = self.item.text("status") {
            change["state"] = state.into();
        }
        // Some models fill every optional argument, so an empty list removes nothing.
        if !self.item.names("labels").is_empty() {
            let mut labels = self.labels_to_add(self.item.names("labels")).await?;
            if labels.len() < self.item.names("labels").len() {
                return Err("the issue was left as it is".into());
            }
            let others = each(&target.data["labels"], "name").into_iter();
            labels
                .extend(others.filter(|name| !is_listed(&self.output, &keys::ALLOWED_LABELS, name)).map(String::from));
            change["labels"] = labels.into();
        }
        self.github.patch(&target.id.issue_path(""), change).await?;
        self.note(format!("updated #{}", target.id.number));
        Ok(Status::Applied)
    }

    /// An object with the `title` and `body` that the item gives `target`, where it gives them.
    pub(super) fn new_text(&self, target: &FetchedItem) -> Result<Value, Error> {
        let mut change = json!({});
        if let Some(title) = self.item.text("title") {
            // Without the prefix, the workflow could never update this item again.
            let prefix = self.output.text(&keys::REQUIRED_TITLE_PREFIX).filter(|prefix| !title.starts_with(prefix));
            change["title"] = format!("{}{title}", prefix.unwrap_or_default()).into();
        }
        if self.item.has("body") {
            change["body"] = self.edited(marks::body(&target.data), MAX_BODY)?.into();
        }
        Ok(change)
    }

    pub(super) async fn update_release(&mut self) -> Result<Status, Error> {
        let triggering = &self.run.context.event["release"];
        let path = match (self.item.text("tag"), triggering["id"].as_u64()) {
            // Only its id finds a draft.
            (tag, Some(id))
                if self.run.context.is_own(&self.repository) && tag.is_none_or(|tag| triggering["tag_name"] == tag) =>
            {
                format!("/releases/{id}")
            }
            (tag, _) => {
                let tag = tag.or(triggering["tag_name"].as_str()).filter(|tag| !tag.starts_with('.'));
                format!("/releases/tags/{}", encode(tag.ok_or("there is no such tag")?))
            }
        };
        let release = self.github.get(&self.path(&path)).await?;
        self.link(&release);
        if self.stamp.is_in(marks::body(&release)) {
            return Ok(Status::Already);
        }
        let body = self.edited(marks::body(&release), MAX_RELEASE_NOTES)?;
        self.github.patch(&self.path(&format!("/releases/{}", release["id"])), json!({"body": body})).await?;
        Ok(Status::Applied)
    }

    /// `old` with the item's text put in, as its `operation` says, in at most `limit` characters.
    fn edited(&self, old: &str, limit: usize) -> Result<String, Error> {
        let [start, end] = marks::island(&self.run.context.workflow_id);
        let island = old.split_once(&start).and_then(|(before, rest)| Some((before, rest.split_once(&end)?.1)));
        let (before, after) = match self.item.text("operation").unwrap_or(self.output.usual_operation()) {
            "replace" => (String::new(), marks::lasting(old).join("\n")),
            "prepend" => (String::new(), paragraphs(&[if old.is_empty() { "" } else { "---" }, old])),
            "replace-island" => {
                let (before, after) = island.unwrap_or((old, ""));
                (paragraphs(&[before, &start]), end + after)
            }
            _ => (paragraphs(&[old, if old.is_empty() { "" } else { "---" }]), String::new()),
        };
        let text = self.item.text("body").unwrap_or_default();
        let taken = (before.chars().count() + after.chars().count()).saturating_sub(limit - MAX_BODY);
        if taken + text.chars().count().min(1000) + 500 > MAX_BODY {
            return Err("the body is full; it can only be replaced".into());
        }
        Ok(paragraphs(&[
            &before,
            &self.framed(text, &Frame { taken, is_in_other_item: true, ..Frame::default() }),
            &after,
        ]))
    }

    pub(super) async fn close_issue(&mut self) -> Result<Status, Error> {
        let target = self.target().await?;
        if target.data["state"] == "closed" {
            self.note(format!("#{} is closed already", target.id.number));
            return Ok(Status::Already);
        }
        let allowed = self.output.restriction(&keys::STATE_REASON);
        let implied =
            self.item.has("duplicate_of") && allowed.as_ref().is_none_or(|allowed| allowed.contains(&"duplicate"));
        let usual = allowed.and_then(|allowed| allowed.first().copied()).unwrap_or("completed");
        let reason = self.item.text("state_reason").unwrap_or(if implied { "duplicate" } else { usual });
        let mut change = json!({"state": "closed", "state_reason": reason});
        if let Some(original) = self.argument_item("duplicate_of")?.filter(|_| reason == "duplicate") {
            change["duplicate_issue_id"] = self.look_up(original).await?.data["id"].clone();
        }
        self.closing_comment(&target).await?;
        self.github.patch(&target.id.issue_path(""), change).await?;
        self.note(format!("closed #{} as {reason}", target.id.number));
        Ok(Status::Applied)
    }

    pub(super) async fn set_issue_type(&mut self) -> Result<Status, Error> {
        let target = self.target().await?;
        let name = self.item.text("issue_type").filter(|name| !name.is_empty());
        let issue = self.github.patch(&target.id.issue_path(""), json!({"type": name})).await?;
        // GitHub drops a type that it cannot set, and still reports success.
        if name.is_some() && issue["type"].is_null() {
            return Err("GitHub did not set the type; the organisation may not have it".into());
        }
        Ok(Status::Applied)
    }

    pub(super) async fn link_sub_issue(&mut self) -> Result<Status, Error> {
        let issue = async |argument, conditions| {
            let found = self.look_up(self.argument_item(argument)?.ok_or("an issue's number is missing")?).await?;
            if found.kind != ItemKind::Issue {
                return Err(Error::from(format!("#{} is not an issue", found.id.number)));
            }
            meets(&self.output, &found, conditions).map(|()| found)
        };
        let parent = issue("parent_issue_number", [keys::PARENT_LABELS, keys::PARENT_PREFIX]).await?;
        let child = issue("sub_issue_number", [keys::SUB_LABELS, keys::SUB_PREFIX]).await?;
        let status = self.link_issues(&parent.id, &child.id, &child.data).await?;
        self.note(format!("#{} is a sub-issue of #{}", child.id.number, parent.id.number));
        Ok(status)
    }
}
