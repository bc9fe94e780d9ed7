//! Refs under `refs/replace`, with which git shows one object in place of another, in `git status` and `git diff` too.

use std::{
    collections::{BTreeMap, BTreeSet},
    ffi::OsStr,
    hash::{DefaultHasher, Hash, Hasher},
    os::unix::ffi::OsStrExt,
    path::{Path, PathBuf},
};

use memchr::memmem;
use serde::{Deserialize, Serialize};

use super::{index::MAX_BYTES, reftable, repository::Repository};
use crate::linux::files;

const PREFIX: &str = "refs/replace/";
/// Git merges tables as they come, so it has a few dozen at most.
const MAX_TABLES: usize = 1000;
/// A table can spell many long names in few bytes. Git's own are the prefix and a hash.
const MAX_NAME_BYTES: usize = 255;
/// Each is kept in memory, and takes only a few bytes of a table.
const MAX_REFS: usize = 100_000;

/// Those that a repository had at the start, each as a digest of its name and its value.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Replacements(BTreeSet<u64>);

impl Replacements {
    pub(super) fn of(work_tree: &Path) -> Self {
        Self(list(work_tree).0.into_iter().map(|(_, digest)| digest).collect())
    }

    /// Names those that are new, or lead elsewhere now.
    pub(super) fn review(&self, work_tree: &Path) -> Option<String> {
        let (refs, is_whole) = list(work_tree);
        if !is_whole {
            return Some(format!(
                "In {work_tree:?}, the reftable is too large or not as git writes it, so it may hide refs that make git \
                 show other content than what is stored. Give git --no-replace-objects when you review."
            ));
        }
        let new = refs.into_iter().filter(|(_, digest)| !self.0.contains(digest));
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

/// Also says whether all could be read.
fn list(work_tree: &Path) -> (Vec<(PathBuf, u64)>, bool) {
    let Some(repository) = Repository::at(work_tree) else { return (Vec::new(), true) };
    let git_dir = repository.common_dir();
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
    let mut budget = MAX_BYTES;
    // A linked work tree has tables of its own, and git lists any ref in those too.
    for folder in BTreeSet::from([git_dir, repository.git_dir]) {
        let Some(stacked) = in_tables(&folder.join("reftable"), &mut budget) else { return (refs, false) };
        refs.extend(stacked.into_iter().filter_map(|(name, value)| Some(described(OsStr::from_bytes(&name), &value?))));
    }
    (refs, true)
}

/// A later table's record replaces an earlier one's. Each table takes its bytes from `budget`, and so does each name as
/// it is spelled out.
fn in_tables(folder: &Path, budget: &mut u64) -> Option<BTreeMap<Vec<u8>, Option<Vec<u8>>>> {
    let (list, mut refs) = (folder.join("tables.list"), BTreeMap::new());
    let names = if list.exists() { files::read_small(&list).ok()? } else { Vec::new() };
    let mut names = names.split(|byte| *byte == b'\n').filter(|name| !name.is_empty());
    for name in names.by_ref().take(MAX_TABLES) {
        let name = Some(OsStr::from_bytes(name)).filter(|_| !name.contains(&b'/'))?;
        let table = files::read_up_to(&folder.join(name), *budget).ok()?;
        *budget = budget.checked_sub(table.len() as u64)?;
        reftable::read(&table, |(name, value)| {
            *budget = budget.checked_sub(name.len() as u64)?;
            if name.starts_with(PREFIX.as_bytes()) {
                refs.insert(Some(name).filter(|name| name.len() <= MAX_NAME_BYTES)?, value);
            }
            (refs.len() <= MAX_REFS).then_some(())
        })?;
    }
    names.next().is_none().then_some(refs)
}

#[cfg(test)]
mod tests {
    use std::fs;

    use super::*;

    /// How many refs are read from a table that has `count` of them and is listed so many `times`.
    fn read(count: usize, times: usize, mut budget: u64) -> Option<usize> {
        let header = [&b"REFT\x01"[..], &[0; 19]].concat();
        let mut records = [&[0, 13 << 3], PREFIX.as_bytes(), &[0]].concat();
        // Each shares the prefix with the one before it, and adds four bytes.
        records.extend((1..count as u32).flat_map(|it| [&[13, 4 << 3][..], &it.to_be_bytes(), &[0]].concat()));
        let length = (33 + records.len() as u32).to_be_bytes();
        let table = [&header[..], b"r", &length[1..], &records, &[0, 0, 28, 0, 1], &header, &[0; 44]].concat();
        let folder = tempfile::tempdir().unwrap();
        fs::write(folder.path().join("table"), table).unwrap();
        fs::write(folder.path().join("tables.list"), "table\n".repeat(times)).unwrap();
        in_tables(folder.path(), &mut budget).map(|refs| refs.len())
    }

    #[test]
    fn too_many_refs_count_as_unreadable() {
        assert_eq!([MAX_REFS, MAX_REFS + 1].map(|count| read(count, 1, MAX_BYTES)), [Some(MAX_REFS), None]);
    }

    #[test]
    fn all_tables_and_their_names_share_one_budget() {
        assert_eq!([read(1, 7, 1000), read(1, 10, 1000), read(100, 1, 1000)], [Some(1), None, None]);
    }
}
