//! Refs under `refs/replace`, with which git shows one object in place of another, in `git status` and `git diff` too.

use std::{
    collections::BTreeSet,
    ffi::OsStr,
    hash::{DefaultHasher, Hash, Hasher},
    os::unix::ffi::OsStrExt,
    path::{Path, PathBuf},
};

use memchr::memmem;
use serde::{Deserialize, Serialize};

use super::{index::MAX_BYTES, repository::Repository};
use crate::linux::files;

const PREFIX: &str = "refs/replace/";

/// Those that a repository had at the start, each as a digest of its name and its value.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Replacements(BTreeSet<u64>);

impl Replacements {
    pub(super) fn of(work_tree: &Path) -> Self {
        Self(list(work_tree).into_iter().map(|(_, digest)| digest).collect())
    }

    /// Names those that are new, or lead elsewhere now.
    pub(super) fn review(&self, work_tree: &Path) -> Option<String> {
        let new = list(work_tree).into_iter().filter(|(_, digest)| !self.0.contains(digest));
        let new = Vec::from_iter(new.map(|(name, _)| name));
        (!new.is_empty()).then(|| {
            format!(
                "In {work_tree:?}, these new refs make git show other content than what is stored: {}. Remove each \
                 with `git update-ref --no-deref -d` before you review.",
                files::first_names_of(&new, Path::new(""), usize::MAX)
            )
        })
    }
}

fn list(work_tree: &Path) -> Vec<(PathBuf, u64)> {
    let Some(git_dir) = Repository::at(work_tree).map(|repository| repository.common_dir()) else { return Vec::new() };
    let described = |name: &OsStr, value: &[u8]| {
        let mut digest = DefaultHasher::new();
        (name, value.trim_ascii()).hash(&mut digest);
        (PathBuf::from(name), digest.finish())
    };
    let packed = files::read_up_to(&git_dir.join("packed-refs"), MAX_BYTES).unwrap_or_default();
    // A large repository has many lines here, and seldom one of these.
    let lines = memmem::find(&packed, PREFIX.as_bytes()).map(|_| packed.split(|byte| *byte == b'\n'));
    let mut refs = Vec::from_iter(lines.into_iter().flatten().filter_map(|line| {
        let (value, name) = line.split_at(line.iter().position(|byte| !byte.is_ascii_hexdigit())?);
        name[1..].starts_with(PREFIX.as_bytes()).then(|| described(OsStr::from_bytes(&name[1..]), value))
    }));
    let mut folders = vec![PathBuf::from(PREFIX)];
    while let Some(folder) = folders.pop() {
        for entry in files::entries(&git_dir.join(&folder)) {
            let name = folder.join(entry.file_name());
            if entry.file_type().is_ok_and(|kind| kind.is_dir()) {
                folders.push(name);
            } else {
                refs.push(described(name.as_os_str(), &files::read_small(&entry.path()).unwrap_or_default()));
            }
        }
    }
    refs
}
