//! Makes commits through GitHub's API, which signs them for a bot's token.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde_json::{Value, json};
use tollgate_github::{Error, GitHub, encode};

use super::Prepared;
use crate::apply::step::{Step, text};
use crate::catalog::keys;
use crate::changes::{Change, SUBMODULE};

/// Text up to this size travels with the tree, which saves a request for each file.
const MAX_INLINE_BYTES: usize = 64 << 10;

pub(in crate::apply) struct Tip {
    pub(in crate::apply) commit: String,
    pub(in crate::apply) tree: String,
    pub(super) message: String,
    pub(super) is_protected: bool,
}

impl Step<'_> {
    pub(in crate::apply) async fn tip(&self, branch: &str) -> Result<Option<Tip>, Error> {
        let found = self.github.find(&self.path(&format!("/branches/{}", encode(branch)))).await?;
        // A branch that was renamed answers under its new name.
        let Some(found) = found.filter(|found| found["name"] == branch) else { return Ok(None) };
        let commit = &found["commit"]["commit"];
        Ok(Some(Tip {
            commit: text(&found["commit"]["sha"])?.into(),
            tree: text(&commit["tree"]["sha"])?.into(),
            message: text(&commit["message"])?.into(),
            is_protected: found["protected"] == true,
        }))
    }

    /// Puts the change on `branch` as one commit. `exists` and `force` say how the branch is moved.
    pub(super) async fn write_commit(
        &self,
        change: &Prepared,
        message: &str,
        branch: &str,
        exists: bool,
        force: bool,
    ) -> Result<String, Error> {
        let message = self.commit_message(message);
        if !self.output.flag(&keys::SIGNED_COMMITS) {
            return change.scratch.push(&change.tree, &change.parent, &message, branch, force).await;
        }
        if !change.changes.is_empty() {
            let mut entries = Vec::new();
            for file in &change.changes {
                entries.push(self.tree_entry(change, file).await?);
            }
            let parent = self.github.get(&self.path(&format!("/git/commits/{}", change.parent))).await?;
            let tree = self.post("/git/trees", json!({"base_tree": parent["tree"]["sha"], "tree": entries})).await?;
            if tree["sha"] != change.tree {
                return Err(
                    "GitHub made another tree than the one that was checked; set `signed-commits: false`".into()
                );
            }
        }
        let commit = self.commit(self.github, &message, &change.tree, Some(&change.parent)).await?;
        self.move_branch(self.github, branch, &commit, exists, force).await?;
        Ok(commit)
    }

    async fn tree_entry(&self, change: &Prepared, file: &Change) -> Result<Value, Error> {
        let mode = if file.is_deletion() { &file.old_mode } else { &file.mode };
        let mut entry =
            json!({"path": file.path, "mode": mode, "type": if mode == SUBMODULE { "commit" } else { "blob" }});
        if file.is_deletion() {
            entry["sha"] = Value::Null;
        } else if mode == SUBMODULE {
            entry["sha"] = file.object.as_str().into();
        } else {
            let bytes = change.scratch.blob(&file.object).await?;
            match str::from_utf8(&bytes) {
                Ok(content) if (1..=MAX_INLINE_BYTES).contains(&content.len()) && !content.contains('\0') => {
                    entry["content"] = content.into()
                }
                _ => entry["sha"] = self.upload_blob(&bytes).await?.into(),
            }
        }
        Ok(entry)
    }

    pub(in crate::apply) async fn upload_blob(&self, bytes: &[u8]) -> Result<String, Error> {
        let blob =
            self.post("/git/blobs", json!({"content": BASE64_STANDARD.encode(bytes), "encoding": "base64"})).await?;
        Ok(text(&blob["sha"])?.into())
    }

    /// GitHub signs only a commit that names no author.
    pub(in crate::apply) async fn commit(
        &self,
        github: &GitHub,
        message: &str,
        tree: &str,
        parent: Option<&str>,
    ) -> Result<String, Error> {
        let commit = json!({"message": message, "tree": tree, "parents": parent.as_slice()});
        Ok(text(&github.post(&self.path("/git/commits"), commit).await?["sha"])?.into())
    }

    pub(in crate::apply) async fn move_branch(
        &self,
        github: &GitHub,
        branch: &str,
        commit: &str,
        exists: bool,
        force: bool,
    ) -> Result<(), Error> {
        if !exists {
            let new = json!({"ref": format!("refs/heads/{branch}"), "sha": commit});
            return github.post(&self.path("/git/refs"), new).await.map(drop);
        }
        let name: Vec<String> = branch.split('/').map(encode).collect();
        let path = self.path(&format!("/git/refs/heads/{}", name.join("/")));
        github.patch(&path, json!({"sha": commit, "force": force})).await.map(drop)
    }

    /// What the job's own token writes starts no workflow, so another token adds a commit that does.
    pub(super) async fn start_checks(&mut self, branch: &str) -> Result<(), Error> {
        let Some(github) = self.run.clients.for_starting_checks(&self.output) else { return Ok(()) };
        let add = async {
            let github = github?;
            let tip = self.tip(branch).await?.ok_or("the branch is gone")?;
            if !self.stamp.is_in(&tip.message) {
                return Ok(());
            }
            let commit = self.commit(github, "Start the checks", &tip.tree, Some(&tip.commit)).await?;
            self.move_branch(github, branch, &commit, true, false).await
        };
        let added = add.await;
        self.optional("add the empty commit", added)
    }
}
