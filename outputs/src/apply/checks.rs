//! Check runs. The workflow fixes the name, so the agent cannot pass a check that belongs to another.

use serde_json::json;
use tollgate_github::{Error, encode};

use super::Status;
use super::step::{MAX_LISTED, Step};
use super::text::Frame;
use crate::catalog::keys::{self, Key};
use crate::heads::checked_pull_request;

/// GitHub's limit on the summary, and on the details, in bytes.
const MAX_TEXT: usize = 65_535;

/// The longest that fits of the texts that `write` gives when so many characters are taken from its room.
fn fit(write: impl Fn(usize) -> String) -> String {
    (0..MAX_TEXT).step_by(4096).map(write).find(|text| text.len() <= MAX_TEXT).unwrap_or_default()
}

impl Step<'_> {
    pub(super) async fn create_check_run(&mut self) -> Result<Status, Error> {
        let (context, commit) = (self.run.context, self.checked_commit().await?);
        let chosen = self.output.text(&keys::CHECK_NAME);
        let name = chosen.map_or_else(|| format!("{} (Result)", context.workflow_name), String::from);
        let query = format!("/commits/{}/check-runs?check_name={}&filter=all", encode(&commit), encode(&name));
        let listed = self.github.list(&self.path(&query), MAX_LISTED).await?;
        if let Some(earlier) =
            listed.iter().find(|run| run["external_id"].as_str().is_some_and(|id| self.stamp.is_in(id)))
        {
            self.link(earlier);
            return Ok(Status::Already);
        }
        let part = |key: Key| {
            self.item.text(key.name).or(self.output.section(&keys::CHECK_OUTPUT).text(&key)).unwrap_or_default()
        };
        let output = json!({
            "title": part(keys::CHECK_TITLE),
            "summary": fit(|taken| self.framed(part(keys::CHECK_SUMMARY), &Frame { taken, is_in_other_item: true, ..Frame::default() })),
            "text": fit(|taken| self.agent_text(self.item.text("text").unwrap_or_default(), MAX_TEXT - taken)),
        });
        let run = json!({
            "name": name, "head_sha": commit, "status": "completed", "conclusion": self.item.text("conclusion"),
            "external_id": self.stamp.line(), "details_url": context.run_url(), "output": output,
        });
        let created = self.post("/check-runs", run).await?;
        self.link(&created);
        self.note(format!("reported the check {name}"));
        Ok(Status::Applied)
    }

    /// The commit that the check is about: the target pull request's, or else the run's own.
    async fn checked_commit(&self) -> Result<String, Error> {
        let context = self.run.context;
        match checked_pull_request(&self.output, self.item, context).map(|number| self.item_ref(number)) {
            Some(place) => self.commit_seen(&place, &self.github.get(&place.pull_path("")).await?["head"]["sha"]).await,
            None if context.sha.is_empty() => Err("a check belongs to a commit; set GITHUB_SHA".into()),
            None => Ok(context.event["workflow_run"]["head_sha"].as_str().unwrap_or(&context.sha).into()),
        }
    }
}
