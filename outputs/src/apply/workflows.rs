//! Starting other workflows.

use serde_json::{Value, json};
use tollgate_github::{Error, GitHub, encode};

use super::Status;
use super::step::{MAX_LISTED, Step};
use crate::catalog::keys;
use crate::check::full_ref;
use crate::config::coerce::scalar;

impl Step<'_> {
    pub(super) async fn dispatch_workflow(&mut self) -> Result<Status, Error> {
        let name = self.item.text("workflow_name").unwrap_or_default();
        let workflows = self.github.list(&self.path("/actions/workflows"), MAX_LISTED).await?;
        let with_ending =
            |ending| workflows.iter().find(|workflow| workflow["path"] == format!(".github/workflows/{name}{ending}"));
        let workflow = [".lock.yml", ".yml", ".yaml", ""].into_iter().find_map(with_ending);
        let workflow = workflow.ok_or_else(|| format!("{} has no workflow `{name}`", self.repository))?;
        let path = self.path(&format!("/actions/workflows/{}", workflow["id"]));
        self.link(workflow);
        if self.was_dispatched(self.github).await? {
            self.note(format!("an earlier attempt dispatched {name}"));
            return Ok(Status::Already);
        }

        let context = self.run.context;
        let own = Some(context.git_ref.as_str())
            .filter(|own| context.is_own(&self.repository) && own.starts_with("refs/heads/"));
        let git_ref = match self.item.text("ref").or(self.output.text(&keys::TARGET_REF)).or(own) {
            Some(name) => full_ref(name),
            None => full_ref(&self.default_branch().await?),
        };
        let inputs = self.item.arguments.get("inputs").and_then(Value::as_object).into_iter().flatten();
        let inputs: Value = inputs.map(|(name, value)| (name.clone(), scalar(value).unwrap_or_default())).collect();
        self.github.post(&format!("{path}/dispatches"), json!({"ref": git_ref, "inputs": inputs})).await?;
        self.note(format!("dispatched {name} on {git_ref}, as {}", self.stamp.line()));
        Ok(Status::Applied)
    }

    /// A dispatch can carry no stamp, and GitHub does not show its inputs. So the stamp goes into this job's log, where
    /// a later attempt looks for it.
    pub(super) async fn was_dispatched(&self, github: &GitHub) -> Result<bool, Error> {
        let context = self.run.context;
        if context.run_attempt == 1 {
            return Ok(false);
        }
        let actions = format!("/repos/{}/actions", context.repository);
        let jobs = format!("{actions}/runs/{}/jobs?filter=all", encode(&context.run_id));
        let has_applied = |job: &&Value| {
            job["name"].as_str().is_some_and(|name| name.ends_with("safe_outputs"))
                && job["run_attempt"].as_u64() < Some(context.run_attempt)
                && job["conclusion"] != "skipped"
        };
        for job in github.list(&jobs, MAX_LISTED).await?.iter().filter(has_applied) {
            let log = github.download(&format!("{actions}/jobs/{}/logs", job["id"])).await;
            let log =
                log.map_err(|why| format!("an earlier attempt's log cannot be read, so start a new run: {why}"))?;
            if self.stamp.is_exactly_in(&String::from_utf8_lossy(&log)) {
                return Ok(true);
            }
        }
        Ok(false)
    }

    pub(super) fn call_workflow(&mut self) -> Status {
        let name = self.item.text("workflow_name").unwrap_or_default();
        if self.stamp.ordinal > 1 {
            self.note("only the first workflow that the agent chose is called");
            return Status::Skipped;
        }
        let payload = self.item.arguments.get("inputs").cloned().unwrap_or_else(|| json!({}));
        self.progress
            .outputs
            .extend([("call_workflow_name", name.into()), ("call_workflow_payload", payload.to_string())]);
        self.note(format!("chose {name}"));
        Status::Applied
    }
}
