//! Pull request reviews. A run's line comments and its verdict make one review, and so one notification.

use std::ops::Range;

use http::Method;
use serde_json::{Value, json};
use tollgate_github::Error;

use super::step::{ItemRef, MAX_LISTED, Step};
use super::target::meets;
use super::text::{Frame, MAX_BODY};
use super::{Status, marks};
use crate::catalog::{Kind, keys};
use crate::error::refuse;
use crate::item::{Item, quoted};

const THREAD: &str = "query Thread($id: ID!) { node(id: $id) {
    ... on PullRequestReviewThread { isResolved pullRequest { url } } } }";
const RESOLVE: &str =
    "mutation ResolveThread($id: ID!) { resolveReviewThread(input: {threadId: $id}) { clientMutationId } }";

impl Step<'_> {
    pub(super) async fn review(&mut self) -> Result<Status, Error> {
        let target = self.target().await?;
        let place = &target.id;
        let head = &self.github.get(&place.pull_path("")).await?["head"]["sha"];
        let commit = &match self.output.text(&keys::COMMIT_ID) {
            Some(commit) => commit.to_owned(),
            None => self.commit_seen(place, head).await?,
        };

        let has_verdict = self.output.r#type.kind == Kind::SubmitReview;
        let mut comments = Vec::new();
        self.progress.left_out.clear();
        if let Some(output) =
            self.run.config.output(Kind::ReviewComment).filter(|_| self.batch.len() > usize::from(has_verdict))
        {
            let files = if head == commit {
                Some(self.github.list(&place.pull_path("/files"), MAX_LISTED).await?)
            } else {
                None
            };
            for (position, item) in self.batch.iter().enumerate().skip(usize::from(has_verdict)) {
                let side = item.text("side").unwrap_or(output.choice(&keys::SIDE));
                let allowed = meets(&output, &target, [keys::REQUIRED_LABELS, keys::REQUIRED_TITLE_PREFIX]);
                match allowed.and_then(|()| files.as_ref().map_or(Ok(()), |files| check_in_diff(files, item, side))) {
                    Ok(()) => comments.push(self.line_comment(item, side)),
                    Err(reason) => self.progress.left_out.push((position, reason.to_string())),
                }
            }
        }
        if comments.is_empty() && !has_verdict {
            return Ok(Status::Skipped);
        }
        if self.run.context.run_attempt > 1 {
            // An earlier attempt's review may have had some of these.
            let listed = self.github.list(&place.pull_path("/comments"), MAX_LISTED).await?;
            let posted = marks::ours(self.github, listed, |_| true).await?;
            let is_same = |one: &Value, other: &Value| ["path", "line", "body"].iter().all(|it| one[it] == other[it]);
            comments.retain(|comment| !posted.iter().any(|other| is_same(comment, other)));
            if comments.is_empty() && !has_verdict {
                return Ok(Status::Already);
            }
        }

        let summary = self.item.text("body").filter(|_| has_verdict).unwrap_or_default();
        let verdict = self.item.text("event").unwrap_or("COMMENT");
        let mut review = json!({"commit_id": commit, "event": verdict, "body": self.framed(summary, &Frame::default()), "comments": comments});
        let path = place.pull_path("/reviews");
        let listed = self.github.list(&path, MAX_LISTED).await?;
        if verdict != "COMMENT" && target.data["user"]["login"] == self.github.viewer().await? {
            self.note("posted as a comment, since GitHub takes no verdict from a pull request's author");
            review["event"] = "COMMENT".into();
        }
        let (status, posted) = self.post_once(&listed, &path, review).await?;
        self.link(&posted);
        self.note(format!("reviewed #{}", place.number));
        if self.output.flag(&keys::SUPERSEDE) {
            let older = listed.into_iter().take_while(|other| other["id"] != posted["id"]).collect();
            self.optional("dismiss older reviews", self.supersede(place, older).await)?;
        }
        Ok(status)
    }

    fn line_comment(&self, item: &Item, side: &str) -> Value {
        let body = self.agent_text(item.text("body").unwrap_or_default(), MAX_BODY);
        let mut comment = json!({"path": item.text("path"), "line": item.number("line"), "side": side, "body": body});
        if let Some(start) = item.number("start_line").filter(|start| Some(*start) != item.number("line")) {
            (comment["start_line"], comment["start_side"]) = (start.into(), side.into());
        }
        comment
    }

    async fn supersede(&self, place: &ItemRef, mut reviews: Vec<Value>) -> Result<(), Error> {
        let mark = marks::workflow(&self.run.context.workflow_id);
        reviews.retain(|review| review["state"] == "CHANGES_REQUESTED");
        let own = marks::ours(self.github, reviews, |body| body.contains(&mark)).await?;
        self.dismiss(place, &own, "Replaced by a newer review.").await
    }

    /// Only those of the token's own account, so that no person's objection can be removed.
    pub(super) async fn dismiss_reviews(&mut self) -> Result<Status, Error> {
        let (place, id) = (self.target().await?.id, self.item.number("review_id"));
        let listed = self.github.list(&place.pull_path("/reviews"), MAX_LISTED).await?;
        let mut own = marks::ours(self.github, listed, |_| true).await?;
        own.retain(|review| id.map_or(review["state"] == "CHANGES_REQUESTED", |id| review["id"] == id));
        if let Some(id) = id.filter(|_| own.is_empty()) {
            return refuse!("#{} has no review {id} by this workflow's account", place.number);
        }
        own.retain(|review| review["state"] != "DISMISSED");
        let why = self.agent_text(self.item.text("justification").unwrap_or_default(), MAX_BODY);
        self.dismiss(&place, &own, &why).await?;
        self.note(format!("dismissed {} of the reviews of #{}", own.len(), place.number));
        Ok(if own.is_empty() { Status::Skipped } else { Status::Applied })
    }

    async fn dismiss(&self, place: &ItemRef, reviews: &[Value], why: &str) -> Result<(), Error> {
        for review in reviews {
            let path = place.pull_path(&format!("/reviews/{}/dismissals", review["id"]));
            self.github.write(Method::PUT, &path, json!({"message": why})).await?;
        }
        Ok(())
    }

    pub(super) async fn resolve_thread(&mut self) -> Result<Status, Error> {
        let id = json!({"id": self.item.text("thread_id")});
        let thread = &self.github.graphql(THREAD, id.clone()).await?["node"];
        let url = thread["pullRequest"]["url"].as_str().ok_or("that id is not a review thread's")?;
        self.check_parent_item(url, "triggering").await?;
        self.link(&thread["pullRequest"]);
        if thread["isResolved"] == true {
            return Ok(Status::Already);
        }
        self.github.graphql(RESOLVE, id).await.map(|_| Status::Applied)
    }

    pub(super) async fn reply_to_review_comment(&mut self) -> Result<Status, Error> {
        let place = self.target().await?.id;
        let listed = self.github.list(&place.pull_path("/comments"), MAX_LISTED).await?;
        let id = self.item.number("comment_id").unwrap_or_default();
        let comment = listed.iter().find(|comment| comment["id"] == id);
        let comment = comment.ok_or_else(|| format!("#{} has no review comment {id}", place.number))?;
        // Only the first comment of a thread can be answered.
        let path = place.pull_path(&format!("/comments/{}/replies", comment["in_reply_to_id"].as_u64().unwrap_or(id)));
        let (status, reply) = self.post_once(&listed, &path, json!({"body": self.body()})).await?;
        self.link(&reply);
        Ok(status)
    }
}

/// GitHub refuses a whole review if one comment is outside the diff.
fn check_in_diff(files: &[Value], item: &Item, side: &str) -> Result<(), Error> {
    let (path, line) = (item.text("path").unwrap_or_default(), item.number("line").unwrap_or_default());
    let file = files.iter().find(|file| file["filename"] == path);
    let file = file.ok_or_else(|| format!("the pull request does not change {}", quoted(path)))?;
    // A very large diff is not sent.
    let Some(patch) = file["patch"].as_str() else { return Ok(()) };
    let mut hunks = patch.lines().filter_map(|header| hunk(header, side));
    if hunks.any(|lines| lines.contains(&line) && lines.contains(&item.number("start_line").unwrap_or(line))) {
        return Ok(());
    }
    refuse!("line {line} of {} is not part of the diff", quoted(path))
}

/// The lines that `@@ -1,4 +1,5 @@` covers on one side.
fn hunk(header: &str, side: &str) -> Option<Range<u64>> {
    let span = header.strip_prefix("@@ ")?.split(' ').nth(usize::from(side == "RIGHT"))?.get(1..)?;
    let (start, count) = span.split_once(',').unwrap_or((span, "1"));
    let start: u64 = start.parse().ok()?;
    Some(start..start.saturating_add(count.parse().ok()?))
}
