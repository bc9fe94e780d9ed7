//! Uploads. Assets live on a branch of their own, under names made from their content.

use serde_json::json;
use tollgate_github::Error;

use super::Status;
use super::step::{Step, text};
use crate::Context;
use crate::catalog::keys;
use crate::check::branch_name;
use crate::config::Output;
use crate::error::Refusal;
use crate::item::Item;

fn branch(output: &Output<'_>, context: &Context) -> String {
    branch_name(&output.text(&keys::BRANCH).map_or_else(|| format!("assets/{}", context.workflow_id), String::from))
}

pub(crate) fn asset_url(output: &Output<'_>, item: &Item, context: &Context) -> String {
    let (server, repository, name) =
        (&context.urls.server, &context.repository, item.text("asset").unwrap_or_default());
    format!("{server}/{repository}/blob/{}/{name}?raw=true", branch(output, context))
}

impl Step<'_> {
    /// An earlier step has uploaded it.
    pub(super) fn report_artifact(&mut self) -> Result<Status, Error> {
        let (name, count) = (self.item.text("name"), self.item.names("files").len());
        if count == 0 || self.run.context.local {
            self.note(if count == 0 { "there were no files" } else { "only a run on Actions has artifacts" });
            return Ok(Status::Skipped);
        }
        self.note(name.unwrap_or_default());
        let uploaded = self.run.uploaded.iter().find(|(item, _)| item.text("name") == name);
        self.progress.url = Some(uploaded.ok_or("it was not uploaded; the steps before this one say why")?.1.into());
        Ok(Status::Applied)
    }

    pub(super) async fn upload_asset(&mut self) -> Result<Status, Error> {
        let name = self.item.text("asset").unwrap_or_default();
        let bytes = self.run.folder.attachment(name, self.output.max_asset_bytes()).map_err(Refusal::File)?;
        let branch = branch(&self.output, self.run.context);
        if branch == self.default_branch().await? {
            return Err("uploads cannot go to the default branch; set another `branch`".into());
        }
        self.progress.url = Some(asset_url(&self.output, self.item, self.run.context));

        let mut tree =
            json!({"tree": [{"path": name, "mode": "100644", "type": "blob", "sha": self.upload_blob(&bytes).await?}]});
        let tip = self.tip(&branch).await?;
        if let Some(tip) = &tip {
            tree["base_tree"] = tip.tree.as_str().into();
        }
        let tree = self.post("/git/trees", tree).await?;
        if tip.as_ref().is_some_and(|tip| tree["sha"] == tip.tree) {
            return Ok(Status::Already);
        }
        let parent = tip.as_ref().map(|tip| tip.commit.as_str());
        let commit = self.commit(self.github, &format!("Add {name}"), text(&tree["sha"])?, parent).await?;
        self.move_branch(self.github, &branch, &commit, tip.is_some(), false).await?;
        Ok(Status::Applied)
    }
}
