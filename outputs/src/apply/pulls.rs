//! Changes to an existing pull request, other than to its code.

use http::Method;
use serde_json::{Value, json};
use tollgate_github::Error;

use super::step::{ItemRef, MAX_LISTED, Step, each, has_name, text};
use super::text::Frame;
use super::{Status, marks};
use crate::catalog::Kind;
use crate::check::{self, Reference};
use crate::config::Output;
use crate::error::refuse;
use crate::heads;

const READY: &str = "mutation MarkReady($id: ID!) {
    markPullRequestReadyForReview(input: {pullRequestId: $id}) { clientMutationId } }";
const REVIEW_BOT: &str = "copilot-pull-request-reviewer[bot]";

impl Step<'_> {
    pub(super) async fn update_pull_request(&mut self) -> Result<Status, Error> {
        let target = self.target().await?;
        if self.stamp.is_in(marks::body(&target.data)) {
            return Ok(Status::Already);
        }
        let has_text = self.item.has("title") || self.item.has("body");
        let mut is_changed = has_text;
        if self.item.arguments.get("update_branch").is_some_and(|wanted| wanted == true) {
            // A conflict, or a branch that is up to date, is no failure.
            let updated = self.update_branch(&target.id).await;
            is_changed |= updated.is_ok();
            self.optional("update the branch", updated)?;
        }
        if has_text {
            self.github.patch(&target.id.pull_path(""), self.new_text(&target)?).await?;
        }
        if !is_changed {
            return Ok(Status::Skipped);
        }
        self.note(format!("updated #{}", target.id.number));
        Ok(Status::Applied)
    }

    async fn update_branch(&self, place: &ItemRef) -> Result<Value, Error> {
        let head = &self.github.get(&place.pull_path("")).await?["head"];
        if head["ref"] == self.default_branch().await? {
            return Err("it has the default branch's name".into());
        }
        let expected = json!({"expected_head_sha": head["sha"]});
        self.github.write(Method::PUT, &place.pull_path("/update-branch"), expected).await
    }

    pub(super) async fn close_pull_request(&mut self) -> Result<Status, Error> {
        let target = self.target().await?;
        if target.data["state"] == "closed" {
            self.note(format!("#{} is closed already", target.id.number));
            return Ok(Status::Already);
        }
        self.closing_comment(&target).await?;
        self.github.patch(&target.id.pull_path(""), json!({"state": "closed"})).await?;
        self.note(format!("closed #{}", target.id.number));
        Ok(Status::Applied)
    }

    pub(super) async fn mark_ready(&mut self) -> Result<Status, Error> {
        let target = self.target().await?;
        let pull = self.github.get(&target.id.pull_path("")).await?;
        if pull["draft"] != true {
            self.note(format!("#{} is not a draft", target.id.number));
            return Ok(Status::Already);
        }
        let reason = self.framed(self.item.text("reason").unwrap_or_default(), &Frame::default());
        self.comment_once(&target, &self.comments(&target).await?, reason).await?;
        self.github.graphql(READY, json!({"id": pull["node_id"]})).await?;
        self.note(format!("#{} is ready for review", target.id.number));
        Ok(Status::Applied)
    }

    pub(super) async fn add_reviewers(&mut self) -> Result<Status, Error> {
        let place = self.target().await?.id;
        let pull = self.github.get(&place.pull_path("")).await?;
        let asked =
            self.ask_for_reviews(&place, &pull, ["reviewers", "team_reviewers"].map(|it| self.item.names(it))).await?;
        if asked.is_empty() {
            self.note("each has been asked already, or is the author");
            return Ok(Status::Skipped);
        }
        self.note(format!("asked {} to review #{}", asked.join(", "), place.number));
        Ok(Status::Applied)
    }

    /// Gives those who were asked. Asking again would notify again, and GitHub refuses the whole list if the author
    /// is in it.
    pub(super) async fn ask_for_reviews<'n>(
        &self,
        place: &ItemRef,
        pull: &Value,
        [mut people, mut teams]: [Vec<&'n str>; 2],
    ) -> Result<Vec<&'n str>, Error> {
        let mut passed_over = each(&pull["requested_reviewers"], "login");
        passed_over.extend(pull["user"]["login"].as_str());
        people.retain(|name| !has_name(&passed_over, name));
        teams.retain(|name| !has_name(&each(&pull["requested_teams"], "slug"), name));
        let asked = [people.as_slice(), &teams].concat();
        if !asked.is_empty() {
            people.iter_mut().filter(|name| name.eq_ignore_ascii_case("copilot")).for_each(|name| *name = REVIEW_BOT);
            let request = json!({"reviewers": people, "team_reviewers": teams});
            self.github.post(&place.pull_path("/requested_reviewers"), request).await?;
        }
        Ok(asked)
    }

    /// The commit that the agent saw of a pull request that is now at `head`. A verdict must not cover later ones.
    pub(super) async fn commit_seen(&self, place: &ItemRef, head: &Value) -> Result<String, Error> {
        let (run, number, is_trigger) = (self.run, place.number, self.is_trigger(place));
        let of_event = run.context.event["pull_request"]["head"]["sha"].as_str().filter(|_| is_trigger);
        let fetched = run.pull_request_head.as_ref().filter(|_| is_trigger);
        let noted = run.heads.get(&heads::key(&place.repository, number));
        match (of_event, fetched.or(noted)) {
            (Some(named), _) if fetched.is_some_and(|fetched| fetched != named) => Err(
                "the branch moved between the event and the agent's start, so the agent may have seen either commit"
                    .into(),
            ),
            (Some(commit), _) => Ok(commit.into()),
            (None, Some(commit)) if head == commit => Ok(commit.clone()),
            (None, Some(commit)) if fetched.is_some() || self.run_pushes_to(place) => {
                let commits = self.github.list(&place.pull_path("/commits"), MAX_LISTED).await?;
                let is_there = commits.iter().any(|listed| listed["sha"] == *commit);
                is_there.then(|| commit.clone()).ok_or("the branch was rewritten after the agent read it".into())
            }
            (None, Some(commit)) => {
                refuse!(
                    "#{number} has moved since the agent saw it at {commit:.7}; start a new run for the new commits"
                )
            }
            (None, None) if run.made.values().any(|made| made == place) => text(head).map(String::from),
            (None, None) => refuse!(
                "the agent's job could not read #{number}, so the commit that the agent saw is not known; give that \
                 job `pull-requests: read`, or a `tools.github.github-token` that can read {}",
                place.repository
            ),
        }
    }

    fn run_pushes_to(&self, place: &ItemRef) -> bool {
        let moves = |output: Output<'_>| {
            let items = self.run.items.iter().filter(|item| item.tool == output.r#type.tool());
            let is_push = output.r#type.kind == Kind::Push;
            let moving =
                items.filter(|item| is_push || item.arguments.get("update_branch").is_some_and(|it| it == true));
            moving.filter_map(|item| check::target(&output, item, self.run.context).ok()).any(|target| {
                target.repository.eq_ignore_ascii_case(&place.repository)
                    && target.item == Some(Reference::Number(place.number))
            })
        };
        [Kind::Push, Kind::UpdatePullRequest].into_iter().filter_map(|kind| self.run.config.output(kind)).any(moves)
    }
}
