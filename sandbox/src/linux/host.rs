//! Searches of the system for things that the command must not get at.

use std::{
    collections::{BTreeMap, HashSet, VecDeque},
    ffi::OsStr,
    fs,
    os::unix::{
        ffi::OsStrExt,
        fs::{FileTypeExt, MetadataExt},
    },
    path::{Path, PathBuf},
};

use super::{files, view::View};

/// How many names of each system or toolchain folder are checked for being private, unless all are.
const MAX_PRIVATE_CANDIDATES: usize = 256;

/// The visible sockets that the kernel knows to be bound, however deep they lie.
pub(super) fn listening_sockets(view: &View) -> Vec<PathBuf> {
    let table = fs::read("/proc/net/unix").unwrap_or_default();
    let paths =
        table.split(|&byte| byte == b'\n').filter_map(|line| Some(&line[memchr::memmem::find(line, b" /")? + 1..]));
    let distinct: HashSet<_> = paths.collect();
    let resolved = distinct.into_iter().filter_map(|path| fs::canonicalize(OsStr::from_bytes(path)).ok());
    resolved
        .filter(|path| view.is_visible(path) && path.metadata().is_ok_and(|found| found.file_type().is_socket()))
        .collect()
}

/// What other users cannot read under `roots`, leaving out `own`. Unless `search_all`, only `/etc` is searched to the end.
pub(super) fn private_files<'a>(
    roots: impl Iterator<Item = &'a Path>,
    own: &BTreeMap<PathBuf, bool>,
    search_all: bool,
) -> Vec<PathBuf> {
    let mut private = Vec::new();
    for root in roots {
        let mut budget = if search_all || root == Path::new("/etc") { usize::MAX } else { MAX_PRIVATE_CANDIDATES };
        let mut queue = VecDeque::from([root.to_owned()]);
        while let Some(folder) = queue.pop_front().filter(|_| budget > 0) {
            for entry in files::entries(&folder).filter(|entry| !entry.file_type().is_ok_and(|kind| kind.is_symlink()))
            {
                let Ok(metadata) = entry.metadata() else { continue };
                if metadata.mode() & 0o004 == 0 || (metadata.is_dir() && metadata.mode() & 0o001 == 0) {
                    let path = entry.path();
                    private.extend((!own.keys().any(|own| own.starts_with(&path))).then_some(path));
                } else if metadata.is_dir() && !own.contains_key(&entry.path()) {
                    queue.push_back(entry.path());
                }
                budget = budget.saturating_sub(1);
            }
        }
    }
    private
}
