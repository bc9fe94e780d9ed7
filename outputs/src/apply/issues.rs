//! Opening issues, and closing the ones that they replace.

use serde_json::{Value, json};
use tollgate_github::{Error, GitHub};

use super::step::{ItemRef, MAX_LISTED, Step, is_pull, own_issues};
use super::target::FetchedItem;
use super::{Status, marks, text};
use crate::ItemKind;
use crate::catalog::keys;

pub(super) const MAX_CLOSED: usize = 10;
const MAX_IN_GROUP: u64 = 64;
const GROUP: &str = "gh-aw-group";

impl Step<'_> {
    pub(super) async fn create_issue(&mut self) -> Result<Status, Error> {
        let title = text::title(&self.output, self.item);
        let (status, issue) = match self.earlier_issue().await? {
            Some(issue) => {
                let id = self.opened("issue", &issue)?;
                (self.add_new_wording(FetchedItem { id, kind: ItemKind::Issue, data: issue.clone() }).await?, issue)
            }
            None => {
                if let Some(status) = self.join_existing(&title).await? {
                    return Ok(status);
                }
                (Status::Applied, self.open_issue(&title, self.body(), None).await?)
            }
        };
        let place = self.opened("issue", &issue)?;
        self.publish(["created_issue_number", "created_issue_url"], place.number);

        self.optional("assign it", self.assign(&place, &issue, self.output.list(&keys::ASSIGNEES)).await)?;
        self.optional("make it a sub-issue", self.find_parent(&place, &issue).await)?;
        if self.output.flag(&keys::CLOSE_OLDER_ISSUES) {
            let closed = self.close_older(&place, false).await;
            self.optional("close older issues", closed)?;
        }
        Ok(status)
    }

    /// With the usual labels unless others are given.
    pub(super) async fn open_issue(
        &mut self,
        title: &str,
        body: String,
        labels: Option<Vec<&str>>,
    ) -> Result<Value, Error> {
        let labels = match labels {
            Some(labels) => json!(labels),
            None => json!(self.labels_to_add(text::labels(&self.output, self.item)).await?),
        };
        self.post("/issues", json!({"title": title, "body": body, "labels": labels})).await
    }

    /// Finds an issue that makes a new one needless, and lets the item's temporary id stand for it.
    async fn join_existing(&mut self, title: &str) -> Result<Option<Status>, Error> {
        let (status, issue) = if let Some(twin) = self.twin(title).await? {
            self.note(format!("#{} has much the same title", twin["number"]));
            let mark = marks::workflow(&self.run.context.workflow_id);
            let own = marks::ours(self.github, vec![twin.clone()], |body| body.contains(&mark)).await?;
            self.progress.is_borrowed = own.is_empty();
            (Status::Skipped, twin)
        } else if let Some(today) = self.todays_issue().await? {
            let path = self.path(&format!("/issues/{}/comments", today["number"]));
            let (status, _) = self
                .post_once(&self.github.list(&path, MAX_LISTED).await?, &path, json!({"body": self.body()}))
                .await?;
            self.note(format!("added to today's issue, #{}", today["number"]));
            (status, today)
        } else {
            return Ok(None);
        };
        self.link(&issue);
        self.progress.made = issue["number"].as_u64().map(|number| self.item_ref(number));
        Ok(Some(status))
    }

    async fn twin(&self, title: &str) -> Result<Option<Value>, Error> {
        let Some(distance) =
            self.output.count(&keys::DEDUPLICATE).or(self.output.flag(&keys::DEDUPLICATE).then_some(0))
        else {
            return Ok(None);
        };
        let mut issues = self.github.list(&self.path("/issues?state=open"), MAX_LISTED).await?;
        issues.extend(self.github.list(&self.path("/issues?state=closed&sort=updated"), 100).await?);
        let fold = |title: &str| title.to_lowercase().split_whitespace().collect::<Vec<_>>().join(" ");
        let title = fold(title);
        let is_near = |issue: &Value| {
            strsim::levenshtein(&title, &fold(issue["title"].as_str().unwrap_or_default())) as u64 <= distance
        };
        Ok(issues.into_iter().find(|issue| !is_pull(issue) && is_near(issue)))
    }

    async fn todays_issue(&self) -> Result<Option<Value>, Error> {
        if !self.output.flag(&keys::GROUP_BY_DAY) {
            return Ok(None);
        }
        let today = self.run.context.now.strftime("%Y-%m-%d").to_string();
        let is_todays = |issue: &Value| {
            !is_pull(issue) && issue["created_at"].as_str().is_some_and(|time| time.starts_with(&today))
        };
        Ok(self.open_in_series().await?.into_iter().find(is_todays))
    }

    async fn open_in_series(&self) -> Result<Vec<Value>, Error> {
        let series = marks::series(&self.output, self.run.context);
        let mut issues = own_issues(self.github, &self.repository, "open", MAX_LISTED).await?;
        issues.retain(|issue| marks::body(issue).contains(&series));
        Ok(issues)
    }

    /// Older by number, so that re-running an old run leaves newer ones open.
    pub(super) async fn close_older(&mut self, new: &ItemRef, pulls: bool) -> Result<(), Error> {
        let open = self.open_in_series().await?;
        let others =
            open.iter().filter(|issue| is_pull(issue) == pulls && !self.stamp.shares_run_with(marks::body(issue)));
        let numbers = others.filter_map(|issue| issue["number"].as_u64());
        let older: Vec<u64> = numbers.filter(|number| *number < new.number).take(MAX_CLOSED).collect();
        for number in older {
            close_with_note(self.github, &self.item_ref(number), pulls, &format!("Replaced by #{}.", new.number))
                .await?;
            self.note(format!("closed #{number}"));
        }
        Ok(())
    }

    async fn find_parent(&self, place: &ItemRef, issue: &Value) -> Result<(), Error> {
        let parent = match self.argument_item("parent")? {
            Some(parent) => parent,
            None if self.output.flag(&keys::GROUP) => self.group().await?,
            None => return Ok(()),
        };
        self.link_issues(&parent, place, issue).await.map(drop)
    }

    /// This workflow's open parent issue that still has room.
    async fn group(&self) -> Result<ItemRef, Error> {
        let context = self.run.context;
        let mark = marks::mark(GROUP, &context.workflow_id);
        let has_room = |issue: &Value| issue["sub_issues_summary"]["total"].as_u64().unwrap_or(0) < MAX_IN_GROUP;
        let open = own_issues(self.github, &self.repository, "open", MAX_LISTED).await?;
        let parent = match open.into_iter().find(|issue| marks::body(issue).contains(&mark) && has_room(issue)) {
            Some(parent) => parent,
            None => {
                let prefix = self.output.text(&keys::TITLE_PREFIX).unwrap_or_default();
                let title = format!("{prefix}Issues from {}", context.workflow_name);
                let hours = self.output.hours(&keys::EXPIRES);
                let expiry = hours.and_then(|hours| marks::expiry(context.now, hours)).unwrap_or_default();
                let body =
                    text::paragraphs(&["The issues that this workflow opens are gathered here.", &expiry, &mark]);
                let labels = self.output.list(&keys::LABELS);
                self.post("/issues", json!({"title": title, "body": body, "labels": labels})).await?
            }
        };
        Ok(self.item_ref(parent["number"].as_u64().ok_or("GitHub's reply has no number")?))
    }

    pub(super) async fn link_issues(
        &self,
        parent: &ItemRef,
        child: &ItemRef,
        child_data: &Value,
    ) -> Result<Status, Error> {
        let path = parent.issue_path("/sub_issues");
        if self.github.list(&path, MAX_LISTED).await?.iter().any(|other| other["id"] == child_data["id"]) {
            return Ok(Status::Already);
        }
        let id = child_data["id"].as_u64().ok_or_else(|| format!("GitHub gave no id for #{}", child.number))?;
        self.github.post(&path, json!({"sub_issue_id": id})).await.map(|_| Status::Applied)
    }
}

pub(super) fn is_group_of(body: &str, workflow_id: &str) -> bool {
    body.contains(&marks::mark(GROUP, workflow_id))
}

/// Closes first, so that a second try, which lists only open items, does not comment again.
pub(super) async fn close_with_note(
    github: &GitHub,
    place: &ItemRef,
    is_pull: bool,
    reason: &str,
) -> Result<(), Error> {
    if is_pull {
        github.patch(&place.pull_path(""), json!({"state": "closed"})).await?;
    } else {
        github.patch(&place.issue_path(""), json!({"state": "closed", "state_reason": "not_planned"})).await?;
    }
    github.post(&place.issue_path("/comments"), json!({"body": reason})).await.map(drop)
}
