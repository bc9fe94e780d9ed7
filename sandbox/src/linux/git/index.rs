//! Git's index, read to learn which files are tracked, and which of those are as git stored them.

use std::{
    ffi::OsStr,
    fs::Metadata,
    os::unix::{ffi::OsStrExt, fs::MetadataExt},
    path::{Path, PathBuf},
};

use ring::digest;

use super::{config::Config, repository::Repository};
use crate::linux::files;

pub(super) const MAX_BYTES: u64 = 256 << 20;
/// An entry begins with ten numbers from `stat`.
const STAT_BYTES: usize = 40;

pub(in crate::linux) struct Index {
    pub work_tree: PathBuf,
    pub file: PathBuf,
    hash: &'static digest::Algorithm,
    /// Git stores some files in another form, as git-crypt has it do.
    pub(super) has_filters: bool,
    bytes: Vec<u8>,
    /// Each path in git's order, with where its entry begins.
    entries: Vec<(Box<[u8]>, usize)>,
}

pub(super) struct Entry<'a> {
    pub path: &'a Path,
    /// The file's change time in seconds, when git last compared it.
    pub changed: u32,
    pub is_submodule: bool,
    /// It is marked `assume-unchanged` or `skip-worktree`, so git does not look at the file.
    pub is_skipped: bool,
}

impl Index {
    /// What cannot be read counts as untracked, which is searched the more closely.
    pub(in crate::linux) fn of(work_tree: &Path) -> Option<Self> {
        let repository = Repository::at(work_tree)?;
        let file = repository.git_dir.join("index");
        let bytes = files::read_up_to(&file, MAX_BYTES).unwrap_or_default();
        let hash = super::repository::hash_of(&repository.common_dir());
        let settings = Config::read(&repository.common_dir().join("config")).settings;
        let has_filters =
            settings.iter().any(|it| it.key.starts_with("filter.") && it.subsection.as_deref() != Some(b"lfs"));
        Some(Self::parse(work_tree, file, hash, has_filters, bytes))
    }

    pub(super) fn parse(
        work_tree: &Path,
        file: PathBuf,
        hash: &'static digest::Algorithm,
        has_filters: bool,
        bytes: Vec<u8>,
    ) -> Self {
        let entries = entries(&bytes, hash.output_len()).unwrap_or_default();
        Self { work_tree: work_tree.into(), file, hash, has_filters, bytes, entries }
    }

    pub(super) fn entries(&self) -> impl Iterator<Item = Entry<'_>> {
        self.entries.iter().map(|(path, start)| {
            let entry = &self.bytes[*start..];
            let flags = &entry[STAT_BYTES + self.hash.output_len()..];
            Entry {
                path: Path::new(OsStr::from_bytes(path)),
                changed: u32::from_be_bytes([entry[0], entry[1], entry[2], entry[3]]),
                is_submodule: entry[26] >> 4 == 0o16,
                is_skipped: flags[0] & 0x80 != 0 || (flags[0] & 0x40 != 0 && flags[2] & 0x40 != 0),
            }
        })
    }

    /// The work trees that `git status` looks into.
    pub(in crate::linux) fn submodules(&self) -> Vec<PathBuf> {
        self.entries().filter(|entry| entry.is_submodule).map(|entry| self.work_tree.join(entry.path)).collect()
    }

    fn relative<'a>(&self, path: &'a Path) -> &'a [u8] {
        path.as_os_str().as_bytes().get(self.work_tree.as_os_str().len() + 1..).unwrap_or_default()
    }

    fn entry(&self, file: &Path) -> Option<&[u8]> {
        let found = self.entries.binary_search_by(|(path, _)| (**path).cmp(self.relative(file))).ok()?;
        Some(&self.bytes[self.entries[found].1..])
    }

    pub(in crate::linux) fn tracks(&self, file: &Path) -> bool {
        self.entry(file).is_some()
    }

    pub(in crate::linux) fn tracks_any_in(&self, folder: &Path) -> bool {
        let start = [self.relative(folder), b"/"].concat();
        let first = self.entries.partition_point(|(path, _)| **path < *start);
        self.entries.get(first).is_some_and(|(path, _)| path.starts_with(&start))
    }

    /// Whether git has stored `file` as it is, and it has not been touched since. A change time cannot be set back.
    pub(in crate::linux) fn is_untouched(&self, file: &Path, found: &Metadata) -> bool {
        let now = [
            (0, found.ctime() as u32),
            (1, found.ctime_nsec() as u32),
            (5, found.ino() as u32),
            (9, found.len() as u32),
        ];
        self.entry(file)
            .filter(|_| !self.has_filters)
            .is_some_and(|entry| now.iter().all(|(field, value)| entry[field * 4..][..4] == value.to_be_bytes()))
    }

    /// Whether git would not even read `file`. It compares times in whole seconds, and reads a file that is as new as
    /// the index.
    pub(super) fn passes_for_unchanged(&self, file: &Path, found: &Metadata) -> bool {
        let now = [(0, found.ctime() as u32), (2, found.mtime() as u32), (9, found.len() as u32)];
        let fits = |entry: &[u8]| now.iter().all(|(field, value)| entry[field * 4..][..4] == value.to_be_bytes());
        self.entry(file).is_some_and(fits) && self.file.metadata().is_ok_and(|index| index.mtime() > found.mtime())
    }

    pub(in crate::linux) fn has_stored(&self, file: &Path, content: &[u8]) -> bool {
        let mut hash = digest::Context::new(self.hash);
        hash.update(format!("blob {}\0", content.len()).as_bytes());
        hash.update(content);
        self.entry(file).is_some_and(|entry| entry[STAT_BYTES..].starts_with(hash.finish().as_ref()))
    }
}

/// Versions 2 to 4 of gitformat-index(5).
fn entries(bytes: &[u8], hash_bytes: usize) -> Option<Vec<(Box<[u8]>, usize)>> {
    let number = |at: usize| Some(u32::from_be_bytes(*bytes.get(at..)?.first_chunk()?));
    let version = number(4).filter(|version| bytes.starts_with(b"DIRC") && (2..=4).contains(version))?;
    let (mut entries, mut path, mut at, mut total) = (Vec::new(), Vec::new(), 12, 0);
    for _ in 0..number(8)? {
        let start = at;
        at += STAT_BYTES + hash_bytes;
        let has_more_flags = bytes.get(at)? & 0x40 != 0;
        at += if has_more_flags { 4 } else { 2 };
        // Version 4 says how much of the path before is dropped.
        let mut dropped = if version == 4 { 0 } else { path.len() };
        while version == 4 && dropped <= path.len() {
            let byte = *bytes.get(at)?;
            (at, dropped) = (at + 1, dropped + usize::from(byte & 0x7f));
            if byte < 0x80 {
                break;
            }
            dropped = (dropped + 1) << 7;
        }
        path.truncate(path.len().checked_sub(dropped)?);
        let length = memchr::memchr(0, bytes.get(at..)?)?;
        path.extend(&bytes[at..at + length]);
        at += length + 1;
        if version < 4 {
            at = start + (at - start).next_multiple_of(8);
        }
        total = Some(total + path.len()).filter(|total| *total as u64 <= MAX_BYTES)?;
        entries.push((path.as_slice().into(), start));
    }
    Some(entries)
}
