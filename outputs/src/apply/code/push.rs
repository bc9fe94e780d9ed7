//! Adding a commit to a pull request.

use serde_json::json;
use tollgate_github::Error;

use super::Prepared;
use crate::apply::Status;
use crate::apply::step::{ItemRef, MAX_LISTED, Step, text};
use crate::apply::text::Frame;
use crate::catalog::keys;
use crate::error::refuse;

const OUTPUTS: [&str; 2] = ["push_commit_sha", "push_commit_url"];

impl Step<'_> {
    pub(in crate::apply) async fn push(&mut self) -> Result<Status, Error> {
        let place = self.target().await?.id;
        let pull = self.github.get(&place.pull_path("")).await?;
        let branch = text(&pull["head"]["ref"])?;
        let commits = self.github.list(&place.pull_path("/commits"), MAX_LISTED).await?;
        if let Some(earlier) =
            commits.iter().find(|commit| self.stamp.is_in(commit["commit"]["message"].as_str().unwrap_or_default()))
        {
            self.pushed(text(&earlier["sha"])?, &place);
            return self.start_checks(branch).await.map(|()| Status::Already);
        }
        if !pull["head"]["repo"]["full_name"].as_str().is_some_and(|home| home.eq_ignore_ascii_case(&self.repository)) {
            return refuse!("#{} comes from a fork, which cannot be pushed to", place.number);
        }
        let Some(tip) = self.tip(branch).await? else {
            self.note(format!("the branch of #{} is gone", place.number));
            return Ok(if self.output.flag(&keys::IGNORE_MISSING_BRANCH) { Status::Skipped } else { Status::Failed });
        };
        // The list of commits can lag behind the branch.
        if self.stamp.is_in(&tip.message) {
            self.pushed(&tip.commit, &place);
            return self.start_checks(branch).await.map(|()| Status::Already);
        }
        if pull["state"] != "open" {
            return refuse!("#{} is closed", place.number);
        }
        if branch == self.default_branch().await? || (tip.is_protected && self.output.flag(&keys::CHECK_PROTECTION)) {
            return refuse!("`{branch}` is the default branch or is protected");
        }

        let change = match self.prepare(&tip.commit).await? {
            Some(change) => change,
            None => self.prepare_behind(&tip.commit).await?.ok_or_else(|| self.conflict(branch))?,
        };
        if change.changes.is_empty() {
            return self.no_changes();
        }
        let message = self.item.text("message").unwrap_or_default();
        let (subject, rest) = message.split_at(message.find('\n').unwrap_or(message.len()));
        let title = format!("Change for #{}: {}", place.number, subject.chars().take(128).collect::<String>());
        if !change.protected.is_empty() && self.output.file_policy() == "fallback-to-issue" {
            return self.fall_back_to_issue(&title, message, &self.warning(&change)).await;
        }
        let full_message = format!("{subject}{}{rest}", self.output.text(&keys::COMMIT_SUFFIX).unwrap_or_default());
        if change.parent != tip.commit || !change.protected.is_empty() {
            return self.propose(&change, &title, &full_message, branch).await;
        }
        let commit = self.write_commit(&change, &full_message, branch, true, false).await?;
        self.pushed(&commit, &place);
        self.start_checks(branch).await?;
        Ok(Status::Applied)
    }

    async fn prepare_behind(&self, tip: &str) -> Result<Option<Prepared>, Error> {
        match self.trusted_base(tip).await?.filter(|base| *base != tip && self.output.flag(&keys::FALLBACK_AS_PULL)) {
            Some(base) => self.prepare(base).await,
            None => Ok(None),
        }
    }

    /// A change that conflicts, or that needs review, becomes a draft pull request against the branch.
    async fn propose(&mut self, change: &Prepared, title: &str, message: &str, onto: &str) -> Result<Status, Error> {
        if let Some(earlier) = self.earlier_issue().await? {
            return self.opened("pull request", &earlier).map(|_| Status::Already);
        }
        let branch = format!("{onto}-{}", self.stamp.suffix());
        let exists = self.claim(&branch, onto).await?;
        self.write_commit(change, message, &branch, exists, exists).await?;
        let why = if change.protected.is_empty() {
            "The branch has moved, and the change conflicts with it.".into()
        } else {
            self.warning(change)
        };
        let body = self.framed(message, &Frame { before: &format!("> [!WARNING]\n> {why}"), ..Frame::default() });
        let draft = json!({"title": title, "body": body, "head": branch, "base": onto, "draft": true});
        let pull = self.post("/pulls", draft).await?;
        self.note(why);
        self.opened("pull request", &pull).map(|_| Status::Applied)
    }

    fn pushed(&mut self, commit: &str, place: &ItemRef) {
        self.progress.url = Some(format!("{}/{}/commit/{commit}", self.run.context.urls.server, self.repository));
        self.note(format!("pushed to #{}", place.number));
        self.publish(OUTPUTS, commit);
    }
}
