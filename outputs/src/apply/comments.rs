//! Adding and hiding comments.

use std::collections::BTreeSet;

use serde_json::{Value, json};
use tollgate_github::Error;

use super::step::{MAX_LISTED, Step, text};
use super::target::FetchedItem;
use super::text::Frame;
use super::{Status, marks};
use crate::ItemKind;
use crate::catalog::keys;
use crate::error::refuse;

const HIDE: &str = "mutation Hide($id: ID!, $reason: ReportedContentClassifiers!) {
    minimizeComment(input: {subjectId: $id, classifier: $reason}) { minimizedComment { isMinimized } } }";
const EDIT: &str = "mutation EditComment($id: ID!, $body: String!) {
    updateDiscussionComment(input: {commentId: $id, body: $body}) { clientMutationId } }";
const LOCATE: &str = "query Comment($id: ID!) { node(id: $id) {
    ... on IssueComment { url } ... on PullRequestReviewComment { url } ... on DiscussionComment { url } } }";

/// Hiding is cheap to repeat, and those before these were hidden by earlier runs.
const MAX_HIDDEN: usize = 10;
/// Short comments have too few words to tell a new wording from a new point.
const MIN_SHARED_WORDS: usize = 5;

impl Step<'_> {
    pub(super) async fn add_comment(&mut self) -> Result<Status, Error> {
        let target = self.target().await?;
        let listed = self.comments(&target).await?;
        let (status, comment) = match self.item.number("comment_id") {
            Some(id) if !listed.iter().any(|comment| comment["id"] == id) => {
                return refuse!("#{} has no comment {id}", target.id.number);
            }
            Some(id) => (Status::Applied, self.rewrite_comment(id).await?),
            None => match self.earlier_wording(&listed).await? {
                Some(earlier) => (Status::Already, earlier),
                None => self.comment_once(&target, &listed, self.body()).await?,
            },
        };
        let is_reworded = status == Status::Already && !self.stamp.is_exactly_in(marks::body(&comment));
        if is_reworded {
            match comment["id"].as_u64() {
                Some(id) => self.rewrite_comment(id).await?,
                None => self.github.graphql(EDIT, json!({"id": comment["id"], "body": self.body()})).await?,
            };
            self.note("rewrote the comment of an earlier attempt");
        }
        self.link(&comment);
        self.note(format!("commented on {}", target.id.seen_from(&self.run.context.repository)));
        let id = comment["id"].as_str().map_or_else(|| comment["id"].to_string(), String::from);
        self.publish(["comment_id", "comment_url"], id);

        let hiding = self.output.section(&keys::HIDE_OLDER);
        if self.output.get(&keys::HIDE_OLDER).is_some() && hiding.flag(&keys::ENABLED) {
            let older = listed.into_iter().take_while(|other| other["id"] != comment["id"]).collect();
            self.optional("hide older comments", self.hide_older(older, hiding.list(&keys::MATCH)).await)?;
        }
        Ok(if is_reworded { Status::Applied } else { status })
    }

    async fn rewrite_comment(&self, id: u64) -> Result<Value, Error> {
        self.github.patch(&self.path(&format!("/issues/comments/{id}")), json!({"body": self.body()})).await
    }

    /// Where a run may post several comments: the one of an earlier attempt that this attempt does not repeat, and that
    /// has at least half of its words in common with this one.
    async fn earlier_wording(&self, listed: &[Value]) -> Result<Option<Value>, Error> {
        if self.run.context.run_attempt == 1 || self.earlier_post(listed).await?.is_some() {
            return Ok(None);
        }
        let is_repeated = |body: &str| self.run.stamps.iter().flatten().any(|stamp| stamp.is_exactly_in(body));
        let is_left_over = |body: &str| self.stamp.had_slot_in(body) && !is_repeated(body);
        let frame = words(&self.framed("", &Frame::default()));
        let new = &words(&self.body()) - &frame;
        let likeness = |comment: Value| {
            let old = &words(marks::body(&comment)) - &frame;
            let shared = old.intersection(&new).count();
            (shared >= MIN_SHARED_WORDS && 4 * shared >= old.len() + new.len()).then_some((shared, comment))
        };
        let alike = marks::ours(self.github, listed.to_vec(), is_left_over).await?.into_iter().filter_map(likeness);
        Ok(alike.max_by_key(|(shared, _)| *shared).map(|(_, comment)| comment))
    }

    /// The target's comments, the oldest first.
    pub(super) async fn comments(&self, target: &FetchedItem) -> Result<Vec<Value>, Error> {
        match target.kind {
            ItemKind::Discussion => self.discussion_comments(&target.id).await,
            _ => self.github.list(&target.id.issue_path("/comments"), MAX_LISTED).await,
        }
    }

    pub(super) async fn comment_once(
        &self,
        target: &FetchedItem,
        listed: &[Value],
        body: String,
    ) -> Result<(Status, Value), Error> {
        match target.kind {
            ItemKind::Discussion => self.comment_on_discussion(target, listed, body).await,
            _ => self.post_once(listed, &target.id.issue_path("/comments"), json!({"body": body})).await,
        }
    }

    /// An earlier attempt may have opened this issue or discussion in other words. People may have edited or answered
    /// it since, so the new words become a comment.
    pub(super) async fn add_new_wording(&mut self, earlier: FetchedItem) -> Result<Status, Error> {
        if self.stamp.is_exactly_in(marks::body(&earlier.data)) {
            return Ok(Status::Already);
        }
        let mut listed = self.comments(&earlier).await?;
        listed.retain(|comment| self.stamp.is_exactly_in(marks::body(comment)));
        let [title, body] = ["title", "body"].map(|name| self.item.text(name).unwrap_or_default());
        let body = self.framed(&format!("## {title}\n\n{body}"), &Frame { is_in_other_item: true, ..Frame::default() });
        self.note("an earlier attempt opened it in other words, so these are a comment on it");
        Ok(self.comment_once(&earlier, &listed, body).await?.0)
    }

    /// Posts the item's `body`, if it has one.
    pub(super) async fn closing_comment(&mut self, target: &FetchedItem) -> Result<(), Error> {
        if self.item.text("body").is_some_and(|body| !body.is_empty()) {
            self.comment_once(target, &self.comments(target).await?, self.body()).await?;
            self.note("posted the closing comment");
        }
        Ok(())
    }

    async fn hide_older(&self, comments: Vec<Value>, other_workflows: Vec<&str>) -> Result<(), Error> {
        let workflows: Vec<String> =
            other_workflows.into_iter().chain([self.run.context.workflow_id.as_str()]).map(marks::workflow).collect();
        let is_older =
            |body: &str| workflows.iter().any(|mark| body.contains(mark)) && !self.stamp.shares_run_with(body);
        for comment in marks::ours(self.github, comments, is_older).await?.iter().rev().take(MAX_HIDDEN) {
            self.hide(comment["node_id"].as_str().map_or_else(|| text(&comment["id"]), Ok)?, None).await?;
        }
        Ok(())
    }

    async fn hide(&self, id: &str, reason: Option<&str>) -> Result<(), Error> {
        let allowed = self.output.restriction(&keys::ALLOWED_REASONS).unwrap_or_else(|| vec!["outdated"]);
        let usual = allowed.iter().find(|reason| **reason == "outdated").or(allowed.first()).copied();
        let reason = reason.or(usual).ok_or("`allowed-reasons` is empty")?.to_ascii_uppercase();
        self.github.graphql(HIDE, json!({"id": id, "reason": reason})).await.map(drop)
    }

    /// A node id can name a comment anywhere, so GitHub is asked where it is.
    pub(super) async fn hide_comment(&mut self) -> Result<Status, Error> {
        let id = self.item.text("comment_id").unwrap_or_default();
        let located = self.github.graphql(LOCATE, json!({"id": id})).await?;
        let url = located["node"]["url"].as_str().ok_or("that id is not a comment's")?;
        self.check_parent_item(url, "*").await?;
        self.hide(id, self.item.text("reason")).await?;
        self.link(&located["node"]);
        Ok(Status::Applied)
    }
}

/// Without the shortest, which any two texts share, and without the hidden marks.
fn words(body: &str) -> BTreeSet<String> {
    let lines = body.lines().filter(|line| !line.starts_with("<!--"));
    let words = lines.flat_map(|line| line.split(|c: char| !c.is_alphanumeric()));
    words.filter(|word| word.len() > 3).map(str::to_lowercase).collect()
}
