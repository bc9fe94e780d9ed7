//! A bare repository that lives for one change.

use std::collections::BTreeSet;

use tempfile::TempDir;
use tollgate_github::{Error, Git, GitError, Remote};

use crate::changes::{Change, SUBMODULE, SYMLINK};

pub(super) struct Scratch {
    git: Git,
    url: String,
    _folder: TempDir,
}

impl Scratch {
    /// With `commit` fetched and read into the index.
    pub(super) async fn open(remote: &Remote, repository: &str, commit: &str) -> Result<Self, Error> {
        let folder = tempfile::tempdir().map_err(GitError::Start)?;
        let (git, url) = (Git::bare(folder.path()).signed_in(remote), remote.url(repository));
        git.output(&["init", "--quiet", "--bare", "--template="], b"").await?;
        let scratch = Self { git, url, _folder: folder };
        scratch.start_from(commit).await.map(|()| scratch)
    }

    async fn start_from(&self, commit: &str) -> Result<(), Error> {
        let words = ["fetch", "--quiet", "--depth=1", "--no-tags", "--", &self.url, commit];
        self.git.output(&words, b"").await.map_err(|error| Error::Unreachable(error.to_string()))?;
        Ok(self.git.output(&["read-tree", commit], b"").await.map(drop)?)
    }

    /// False if the patch does not fit. One that is not a patch, or names a path that git refuses, is an error.
    /// Git places a hunk by its context, so the index must hold the very files that the patch was made from.
    pub(super) async fn apply(&self, patch: &[u8]) -> Result<bool, Error> {
        if patch.is_empty() {
            return Ok(true);
        }
        let signs = ["does not apply", "not exist in index", "exists in index"];
        match self.git.output(&["apply", "--cached", "--whitespace=nowarn"], patch).await {
            Err(GitError::Failed { stderr, .. }) if signs.iter().any(|sign| stderr.contains(sign)) => Ok(false),
            result => Ok(result.map(|_| true)?),
        }
    }

    /// Applies a patch whose base is not at hand. False unless each file that it edits is, in `parent`, the one
    /// that the agent edited.
    pub(super) async fn apply_to_same_files(&self, patch: &[u8], parent: &str) -> Result<bool, Error> {
        let text = String::from_utf8_lossy(patch);
        let edits = BTreeSet::from_iter(text.lines().filter_map(|line| line.strip_prefix("index ")?.split(' ').next()));
        let is_recorded = |it: &Change| {
            it.is_addition()
                || it.old_object == it.object
                || edits.contains(&*format!("{}..{}", it.old_object, it.object))
        };
        Ok(self.apply(patch).await? && self.changes(parent).await?.1.iter().all(is_recorded))
    }

    /// Leaves in the index the three-way merge of `parent` with `patch`, which was made on `base` and the `earlier`
    /// patches. False if they conflict.
    pub(super) async fn merge(
        &self,
        parent: &str,
        base: &str,
        earlier: &[Vec<u8>],
        patch: &[u8],
    ) -> Result<bool, Error> {
        self.start_from(base).await?;
        let mut commits = vec![base.to_owned()];
        for patch in earlier.iter().map(Vec::as_slice).chain([patch]) {
            if !self.apply(patch).await? {
                return Ok(false);
            }
            let tree = self.git.text(&["write-tree"], b"").await?;
            commits.push(self.git.text(&["commit-tree", &tree, "-p", &commits[commits.len() - 1]], b"").await?);
        }
        // The history is shallow, so `parent` is given the ancestor that git is to merge from.
        let [.., start, ours] = &commits[..] else { return Ok(false) };
        let theirs = self.git.text(&["commit-tree", &format!("{parent}^{{tree}}"), "-p", start], b"").await?;
        match self.git.text(&["merge-tree", "--write-tree", &theirs, ours], b"").await {
            // A conflict is the only failure that git reports on its standard output alone.
            Err(GitError::Failed { stderr, .. }) if stderr.is_empty() => Ok(false),
            tree => Ok(self.git.output(&["read-tree", &tree?], b"").await.map(|_| true)?),
        }
    }

    /// The index as a tree, and how that differs from `parent`.
    pub(super) async fn changes(&self, parent: &str) -> Result<(String, Vec<Change>), Error> {
        let tree = self.git.text(&["write-tree"], b"").await?;
        let compare = ["diff-tree", "-r", "-z", "--raw", "--no-renames", "--ignore-submodules=none", parent, &tree];
        let raw = self.git.output(&compare, b"").await?;
        Ok((tree, Change::parse_list(&raw)?.0))
    }

    pub(super) async fn undo(&self, changes: impl Iterator<Item = &Change>) -> Result<(), Error> {
        let entries: String =
            changes.map(|change| format!("{} {}\t{}\0", change.old_mode, change.old_object, change.path)).collect();
        Ok(self.git.output(&["update-index", "-z", "--index-info"], entries.as_bytes()).await.map(drop)?)
    }

    /// Where the symbolic links of `commit` whose names are `wanted` lead, through any further links.
    pub(super) async fn link_targets(&self, commit: &str, wanted: impl Fn(&str) -> bool) -> Result<Vec<String>, Error> {
        let listing = self.git.output(&["ls-tree", "-r", "-z", commit], b"").await?;
        let listing = String::from_utf8_lossy(&listing);
        let entries = listing
            .split('\0')
            .filter_map(|entry| entry.strip_prefix(SYMLINK)?.strip_prefix(" blob ")?.split_once('\t'));
        let mut links: Vec<(&str, &str)> = entries.collect();
        let mut targets: Vec<String> = Vec::new();
        while let Some(index) =
            links.iter().position(|(_, path)| wanted(path) || targets.iter().any(|target| target == path))
        {
            let (object, path) = links.swap_remove(index);
            targets.push(resolve(path, &String::from_utf8_lossy(&self.blob(object).await?)));
        }
        Ok(targets)
    }

    pub(super) async fn size(&self, changes: &[Change]) -> Result<u64, Error> {
        let files = changes.iter().filter(|change| !change.is_deletion() && change.mode != SUBMODULE);
        let objects: String = files.map(|change| format!("{}\n", change.object)).collect();
        let sizes = self.git.text(&["cat-file", "--batch-check=%(objectsize)"], objects.as_bytes()).await?;
        Ok(sizes.lines().filter_map(|size| size.parse::<u64>().ok()).sum())
    }

    pub(super) async fn blob(&self, object: &str) -> Result<Vec<u8>, Error> {
        Ok(self.git.output(&["cat-file", "blob", object], b"").await?)
    }

    /// Makes an unsigned commit and pushes it.
    pub(super) async fn push(
        &self,
        tree: &str,
        parent: &str,
        message: &str,
        branch: &str,
        force: bool,
    ) -> Result<String, Error> {
        let commit = self.git.text(&["commit-tree", tree, "-p", parent], message.as_bytes()).await?;
        let refspec = format!("{}{commit}:refs/heads/{branch}", if force { "+" } else { "" });
        self.git.output(&["push", "--quiet", "--", &self.url, &refspec], b"").await?;
        Ok(commit)
    }
}

/// The path from the root that a link at `link` with the content `target` leads to.
fn resolve(link: &str, target: &str) -> String {
    let mut parts: Vec<&str> = link.split('/').collect();
    for part in [".."].into_iter().chain(target.split('/')) {
        match part {
            "" | "." => {}
            ".." => drop(parts.pop()),
            _ => parts.push(part),
        }
    }
    parts.join("/")
}
