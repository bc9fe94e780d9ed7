//! Code changes. The agent's patch is applied to an index in a bare, empty repository, so no file of the project is
//! ever written to disk and none of its hooks, filters or settings can act. What is checked is the resulting tree.

mod publish;
mod pull_request;
mod push;
mod scratch;

use tollgate_github::Error;

use self::scratch::Scratch;
use super::Status;
use super::step::Step;
use super::text::{Frame, MAX_BODY};
use crate::catalog::keys;
use crate::changes::{self, Change};
use crate::error::Refusal;
use crate::glob;

/// The size of all changed files together. A small patch can unpack into something huge.
const MAX_CONTENT_BYTES: u64 = 100 << 20;

/// A change that applies and has passed inspection.
struct Prepared {
    scratch: Scratch,
    parent: String,
    tree: String,
    changes: Vec<Change>,
    protected: Vec<String>,
}

impl Step<'_> {
    /// The agent's change on top of `parent`, which must be a commit that GitHub has vouched for. It is merged from
    /// the commit that the agent built on. `None` if the two conflict.
    async fn prepare(&self, parent: &str) -> Result<Option<Prepared>, Error> {
        let patch = self.read_patch(self.item.text("patch").unwrap_or_default())?;
        let earlier = self.item.names("earlier_patches").into_iter().map(|name| self.read_patch(name));
        let earlier = earlier.collect::<Result<Vec<_>, _>>()?;
        let scratch = Scratch::open(&self.github.remote(), &self.repository, parent).await?;
        let fits = match self.recorded_base().unwrap_or(parent) {
            base if base == parent && earlier.is_empty() => scratch.apply(&patch).await?,
            base if self.github.find(&self.path(&format!("/git/commits/{base}"))).await?.is_some() => {
                scratch.merge(parent, base, &earlier, &patch).await?
            }
            // A step or a person made the agent's base, and never pushed it.
            _ => scratch.apply_to_same_files(&patch, parent).await?,
        };
        if !fits {
            return Ok(None);
        }
        let excluded = self.output.list(&keys::EXCLUDED_FILES);
        let (_, changes) = scratch.changes(parent).await?;
        scratch.undo(changes.iter().filter(|change| glob::any_path(&excluded, &change.path))).await?;
        let (tree, changes) = scratch.changes(parent).await?;

        let is_guarded = |path: &str| {
            let as_folder = format!("{path}/x");
            [path, &as_folder].iter().any(|path| changes::is_protected(path) && !changes::is_exempt(&self.output, path))
        };
        let protected = changes::inspect(&self.output, &changes, &scratch.link_targets(parent, is_guarded).await?)?;
        if scratch.size(&changes).await? > MAX_CONTENT_BYTES {
            return Err("the changed files come to more than 100 MB".into());
        }
        Ok(Some(Prepared { scratch, parent: parent.into(), tree, changes, protected }))
    }

    fn read_patch(&self, name: &str) -> Result<Vec<u8>, Refusal> {
        let patch = self.run.folder.attachment(name, self.output.max_patch_bytes())?;
        if unpacked_size(&patch) > MAX_CONTENT_BYTES {
            Err("the patch unpacks to more than 100 MB".into())
        } else {
            Ok(patch)
        }
    }

    fn recorded_base(&self) -> Option<&str> {
        let is_hash = |base: &&str| matches!(base.len(), 40 | 64) && base.bytes().all(|byte| byte.is_ascii_hexdigit());
        self.item.text("base_commit").filter(is_hash)
    }

    fn conflict(&self, branch: &str) -> String {
        let patch = self.item.text("patch").unwrap_or_default();
        format!("the change conflicts with `{branch}`; it is `{patch}` in the run's artifacts")
    }

    /// The commit that the agent says it built on, if `tip` descends from it. Any other commit, even one that GitHub
    /// has, could bring in changes that were never inspected.
    async fn trusted_base(&self, tip: &str) -> Result<Option<&str>, Error> {
        let Some(base) = self.recorded_base() else { return Ok(None) };
        if base == tip {
            return Ok(Some(base));
        }
        let comparison = self.github.find(&self.path(&format!("/compare/{tip}...{base}?per_page=1"))).await?;
        Ok(comparison.filter(|comparison| comparison["status"] == "behind").map(|_| base))
    }

    fn no_changes(&mut self) -> Result<Status, Error> {
        match self.output.choice(&keys::IF_NO_CHANGES) {
            "error" => return Err("there are no changes, and `if-no-changes` is `error`".into()),
            "warn" => self.note("there are no changes"),
            _ => {}
        }
        Ok(Status::Skipped)
    }

    /// Keeps the agent's work in an issue when it cannot become a commit.
    async fn fall_back_to_issue(&mut self, title: &str, text: &str, why: &str) -> Result<Status, Error> {
        let context = self.run.context;
        let (status, issue) = match self.earlier_issue().await? {
            Some(issue) => (Status::Already, issue),
            None => {
                let before = format!("> [!WARNING]\n> {}", self.agent_text(why, MAX_BODY / 8).replace('\n', " "));
                let patch = self.item.text("patch").unwrap_or_default();
                let after = format!(
                    "The change is `{patch}` in the artifacts of [the run]({}). Read it before you `git apply` it.",
                    context.run_url()
                );
                let body = self.framed(text, &Frame { before: &before, after: &after, ..Frame::default() });
                (Status::Applied, self.open_issue(title, body, self.output.restriction(&keys::FALLBACK_LABELS)).await?)
            }
        };
        self.note(why);
        let place = self.opened("issue", &issue)?;
        self.optional("assign it", self.assign(&place, &issue, self.output.list(&keys::ASSIGNEES)).await)?;
        Ok(status)
    }

    /// Names the protected files. The agent chose those names, so they are sanitised.
    fn warning(&self, change: &Prepared) -> String {
        let files = changes::listed(&change.protected);
        self.agent_text(&format!("The change touches protected files: {files}."), MAX_BODY)
    }
}

/// What a patch's binary parts say they unpack to. Git holds them to it.
fn unpacked_size(patch: &[u8]) -> u64 {
    let sizes = patch
        .split(|byte| *byte == b'\n')
        .filter_map(|line| line.strip_prefix(b"literal ").or(line.strip_prefix(b"delta ")));
    sizes.map(|size| String::from_utf8_lossy(size).parse().unwrap_or(u64::MAX)).fold(0, u64::saturating_add)
}
