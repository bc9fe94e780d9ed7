//! Where a repository's parts are.

use std::{
    ffi::OsStr,
    os::unix::{ffi::OsStrExt, fs::MetadataExt},
    path::{Path, PathBuf},
};

use ring::digest;

use super::config::Config;
use crate::linux::{
    files::{self, Trail},
    toolchains::is_too_wide,
    view::View,
};

pub(in crate::linux) struct Repository {
    pub(super) work_tree: PathBuf,
    pub(super) git_dir: PathBuf,
}

/// Where a file such as `.git` or `commondir` points.
pub(super) fn pointer(file: &Path, prefix: &str) -> Option<PathBuf> {
    named_by(file, prefix)?.canonicalize().ok()
}

/// The same, although that path may not exist.
pub(super) fn named_by(file: &Path, prefix: &str) -> Option<PathBuf> {
    let text = files::read_small(file).ok()?;
    let mut target = text.strip_prefix(prefix.as_bytes())?;
    while let [rest @ .., b'\n' | b'\r'] = target {
        target = rest;
    }
    Some(file.parent()?.join(OsStr::from_bytes(target)))
}

pub(in crate::linux) fn git_dir_of(dot_git: &Path) -> Option<PathBuf> {
    if dot_git.is_dir() { dot_git.canonicalize().ok() } else { pointer(dot_git, "gitdir: ") }
}

pub(super) fn has_head(folder: &Path) -> bool {
    folder.join("HEAD").symlink_metadata().is_ok()
}

/// An agent can remove `HEAD`, and the settings must stay guarded in the next run all the same.
pub(super) fn has_head_or_settings(folder: &Path) -> bool {
    has_head(folder) || folder.join("config").is_file()
}

/// Git's own test, which a bare repository passes under any name.
pub(in crate::linux) fn is_git_folder(folder: &Path) -> bool {
    let has = |name| folder.join(name).symlink_metadata().is_ok();
    has_head(folder) && (has("commondir") || (has("objects") && has("refs")))
}

/// The repository that a linked work tree's git folder belongs to, if it lies where git puts it.
pub(in crate::linux) fn linked_to(git_dir: &Path) -> Option<PathBuf> {
    pointer(&git_dir.join("commondir"), "").filter(|common| git_dir.parent() == Some(&common.join("worktrees")))
}

/// The hash that names a repository's objects.
pub(super) fn hash_of(common_dir: &Path) -> &'static digest::Algorithm {
    match Config::read(&common_dir.join("config")).last("extensions.objectformat") {
        Some(format) if format.value == b"sha256" => &digest::SHA256,
        _ => &digest::SHA1_FOR_LEGACY_USE_ONLY,
    }
}

impl Repository {
    pub(super) fn at(work_tree: &Path) -> Option<Self> {
        let git_dir = git_dir_of(&work_tree.join(".git")).filter(|git_dir| has_head_or_settings(git_dir))?;
        Some(Self { work_tree: work_tree.into(), git_dir })
    }

    pub(super) fn holding(file: &Path) -> Option<Self> {
        file.ancestors().skip(1).find_map(Self::at)
    }

    /// The git folder that has the objects, the settings and the hooks.
    pub(super) fn common_dir(&self) -> PathBuf {
        linked_to(&self.git_dir).unwrap_or_else(|| self.git_dir.clone())
    }

    /// The repository that `workdir` is part of, unless that is a whole home folder or somebody else's.
    pub(in crate::linux) fn around(workdir: &Path, homes: &[PathBuf]) -> Option<Self> {
        let owner = |path: &Path| path.metadata().ok().map(|found| found.uid());
        let mut candidates = workdir.ancestors().take_while(|folder| *folder == workdir || !is_too_wide(folder, homes));
        candidates
            .find_map(Self::at)
            .filter(|found| found.work_tree == workdir || owner(&found.git_dir) == owner(workdir))
    }

    /// Shows the rest of the work tree read-only, so that git does not take it for deleted, and the git folder.
    pub(in crate::linux) fn show(&self, view: &mut View, writable: bool) -> Vec<PathBuf> {
        // An earlier run may have written `.git`, so a git folder elsewhere counts only if it points back here.
        let dot_git = self.work_tree.join(".git");
        let git_dir = if self.git_dir == dot_git {
            Some(dot_git)
        } else if let Some(common) = linked_to(&self.git_dir) {
            (pointer(&self.git_dir.join("gitdir"), "") == Some(dot_git)).then_some(common)
        } else {
            let config = Config::read(&self.git_dir.join("config"));
            let work_tree =
                config.last("core.worktree").and_then(|named| self.git_dir.join(named.path()).canonicalize().ok());
            (work_tree.as_ref() == Some(&self.work_tree)).then(|| self.git_dir.clone())
        };
        let areas = [(self.work_tree.clone(), false)].into_iter().chain(git_dir.map(|git_dir| (git_dir, writable)));
        let show = |(end, writable): (PathBuf, bool)| {
            view.show(&Trail { end: end.clone(), missing: None, links: Vec::new() }, writable);
            end
        };
        areas.map(show).collect()
    }
}
