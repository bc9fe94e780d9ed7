//! Opening a pull request.

use serde_json::{Value, json};
use tollgate_github::Error;

use super::Prepared;
use crate::ItemKind;
use crate::apply::step::{ItemRef, Step, is_pull, text};
use crate::apply::text::{Frame, labels, paragraphs, title};
use crate::apply::{Status, marks};
use crate::catalog::keys;
use crate::check::branch_name;
use crate::error::refuse;

const AUTO_MERGE: &str = "mutation AutoMerge($id: ID!, $method: PullRequestMergeMethod) {
    enablePullRequestAutoMerge(input: {pullRequestId: $id, mergeMethod: $method}) { clientMutationId } }";
const CAUTION: &str = "> [!CAUTION]";

impl Step<'_> {
    pub(in crate::apply) async fn create_pull_request(&mut self) -> Result<Status, Error> {
        if let Some(earlier) = self.earlier_issue().await? {
            if !is_pull(&earlier) {
                return self.opened("issue", &earlier).map(|_| Status::Already);
            }
            let pull = self.github.get(&self.path(&format!("/pulls/{}", earlier["number"]))).await?;
            return self.finish_pull_request(&pull).await.map(|()| Status::Already);
        }
        let (title, body) = (title(&self.output, self.item), self.item.text("body").unwrap_or_default());
        let usual = self.base().await?;
        let (base, change) = match self.prepare_on(&usual).await? {
            Some(change) => (usual, change),
            None => match self.prepare_on_triggering_branch().await? {
                Some((branch, change)) => {
                    self.note(format!("the change builds on `{branch}`, so that is its base"));
                    (branch, change)
                }
                None if self.output.flag(&keys::FALLBACK_AS_ISSUE) => {
                    return self
                        .fall_back_to_issue(&title, body, &format!("The change conflicts with `{usual}`."))
                        .await;
                }
                None => return Err(self.conflict(&usual).into()),
            },
        };
        if change.changes.is_empty() && !self.output.flag(&keys::ALLOW_EMPTY) {
            return self.no_changes();
        }
        if !change.protected.is_empty() && self.output.file_policy() == "fallback-to-issue" {
            return self.fall_back_to_issue(&title, body, &self.warning(&change)).await;
        }

        let branch = self.new_branch_name();
        let exists = self.claim(&branch, &base).await?;
        let pull = match self.open_pull_request(&change, &branch, exists, &base).await {
            Err(error)
                if !error.is_transient()
                    && !matches!(error, Error::RateLimited(_))
                    && self.output.flag(&keys::FALLBACK_AS_ISSUE) =>
            {
                let done = self.progress.notes.join("; ");
                let why = paragraphs(&[&format!("No pull request could be opened: {error}."), &done]);
                return self.fall_back_to_issue(&title, body, why.trim()).await;
            }
            result => result?,
        };
        self.finish_pull_request(&pull).await.map(|()| Status::Applied)
    }

    async fn base(&self) -> Result<String, Error> {
        let context = self.run.context;
        let own = context.base_branch().filter(|_| context.is_own(&self.repository));
        match self.item.text("base").or(self.output.text(&keys::BASE_BRANCH)).or(own) {
            Some(base) => Ok(base.into()),
            None => self.default_branch().await,
        }
    }

    /// On the commit that the agent worked from, or else on the base's newest.
    async fn prepare_on(&self, base: &str) -> Result<Option<Prepared>, Error> {
        let tip = self.tip(base).await?.ok_or_else(|| format!("{} has no branch `{base}`", self.repository))?.commit;
        let parent = self.trusted_base(&tip).await?.unwrap_or(&tip);
        self.prepare(parent).await
    }

    /// A change that needs the triggering pull request's commits can go against that pull request's branch, unless a
    /// base was named or the branch is a fork's.
    async fn prepare_on_triggering_branch(&self) -> Result<Option<(String, Prepared)>, Error> {
        let is_named = self.item.has("base") || self.output.text(&keys::BASE_BRANCH).is_some();
        let trigger = self.run.context.trigger.map(|trigger| self.item_ref(trigger.number));
        let Some(trigger) = trigger.filter(|trigger| self.is_trigger(trigger) && !is_named) else { return Ok(None) };
        let pull = self.github.find(&trigger.pull_path("")).await?.unwrap_or_default();
        let is_here = pull["head"]["repo"]["full_name"].as_str().is_some_and(|name| self.run.context.is_own(name));
        let Some(branch) = pull["head"]["ref"].as_str().filter(|_| is_here && pull["state"] == "open") else {
            return Ok(None);
        };
        Ok(self.prepare_on(branch).await?.map(|change| (branch.to_owned(), change)))
    }

    fn new_branch_name(&self) -> String {
        let prefix = self.output.text(&keys::BRANCH_PREFIX).unwrap_or_default();
        let wanted = self.item.text("branch").unwrap_or_default();
        let name = branch_name(&format!("{prefix}{}", wanted.strip_prefix(prefix).unwrap_or(wanted)));
        if self.output.flag(&keys::PRESERVE_BRANCH) { name } else { format!("{name}-{}", self.stamp.suffix()) }
    }

    /// Whether the branch exists. It is an error if it does and is not ours to overwrite.
    pub(super) async fn claim(&self, branch: &str, base: &str) -> Result<bool, Error> {
        let Some(tip) = self.tip(branch).await? else { return Ok(false) };
        let is_free = self.stamp.is_in(&tip.message) || self.output.flag(&keys::RECREATE_REF);
        if !is_free || tip.is_protected || branch == base || branch == self.default_branch().await? {
            return refuse!("the branch `{branch}` exists already");
        }
        Ok(true)
    }

    async fn open_pull_request(
        &mut self,
        change: &Prepared,
        branch: &str,
        exists: bool,
        base: &str,
    ) -> Result<Value, Error> {
        let title = title(&self.output, self.item);
        let message = self.item.text("commit_message").filter(|message| !message.is_empty()).unwrap_or(&title);
        self.write_commit(change, message, branch, exists, exists).await?;
        self.note(format!("pushed the branch `{branch}`"));

        let context = self.run.context;
        let needs_review = !change.protected.is_empty();
        let before = if needs_review {
            format!("{CAUTION}\n> {} Review them with care.", self.warning(change))
        } else {
            String::new()
        };
        let issue = context
            .trigger
            .filter(|trigger| trigger.kind == Some(ItemKind::Issue) && self.output.flag(&keys::AUTO_CLOSE_ISSUE));
        let issue = issue.map(|trigger| ItemRef { repository: context.repository.clone(), number: trigger.number });
        let after = issue.map(|issue| format!("Fixes {}", issue.seen_from(&self.repository))).unwrap_or_default();
        let frame = Frame { before: &before, after: &after, ..Frame::default() };
        let body = self.framed(self.item.text("body").unwrap_or_default(), &frame);
        let draft = needs_review || self.output.flag(&keys::DRAFT);
        self.post("/pulls", json!({"title": title, "body": body, "head": branch, "base": base, "draft": draft})).await
    }

    async fn finish_pull_request(&mut self, pull: &Value) -> Result<(), Error> {
        let place = self.opened("pull request", pull)?;
        self.publish(["created_pr_number", "created_pr_url"], place.number);
        let labels = self.labels_to_add(labels(&self.output, self.item)).await?;
        if !labels.is_empty() {
            self.optional("label it", self.github.post(&place.issue_path("/labels"), json!({"labels": labels})).await)?;
        }
        self.optional("assign it", self.assign(&place, pull, self.output.list(&keys::ASSIGNEES)).await)?;
        self.start_checks(text(&pull["head"]["ref"])?).await?;
        self.optional("ask for reviews", self.ask_configured_reviewers(&place, pull).await)?;
        if self.output.choice(&keys::AUTO_MERGE) != "none" && !marks::body(pull).contains(CAUTION) {
            self.optional("turn on auto-merge", self.auto_merge(pull).await)?;
        }
        if self.output.flag(&keys::CLOSE_OLDER_PULLS) {
            let closed = self.close_older(&place, true).await;
            self.optional("close older pull requests", closed)?;
        }
        Ok(())
    }

    /// A re-run does not ask those who have answered since.
    async fn ask_configured_reviewers(&self, place: &ItemRef, pull: &Value) -> Result<(), Error> {
        let wanted = [keys::REVIEWERS, keys::TEAM_REVIEWERS].map(|key| self.output.list(&key));
        if wanted.iter().all(Vec::is_empty) || !self.github.list(&place.pull_path("/reviews"), 1).await?.is_empty() {
            return Ok(());
        }
        self.ask_for_reviews(place, pull, wanted).await.map(drop)
    }

    async fn auto_merge(&self, pull: &Value) -> Result<Value, Error> {
        let repository = self.github.get(&self.path("")).await?;
        let methods =
            [("allow_merge_commit", "MERGE"), ("allow_squash_merge", "SQUASH"), ("allow_rebase_merge", "REBASE")];
        let chosen =
            methods.iter().find(|(_, method)| method.eq_ignore_ascii_case(self.output.choice(&keys::AUTO_MERGE)));
        let method =
            chosen.or(methods.iter().find(|(setting, _)| repository[setting] != false)).map(|(_, method)| method);
        self.github.graphql(AUTO_MERGE, json!({"id": pull["node_id"], "method": method})).await
    }
}
