//! Starting other workflows.

use serde_json::{Value, json};
use tollgate_github::Error;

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
        if self.was_sent(self.github, &format!("the runs of {name} in {}", self.repository)).await? {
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
        self.post_logged(&format!("{path}/dispatches"), json!({"ref": git_ref, "inputs": inputs})).await?;
        self.note(format!("dispatched {name} on {git_ref}"));
        Ok(Status::Applied)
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
