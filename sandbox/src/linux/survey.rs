//! Bounded searches of the host for things that the command must not get at.

use std::{
    collections::{BTreeMap, HashSet, VecDeque},
    ffi::OsStr,
    fs,
    mem::MaybeUninit,
    os::unix::{
        ffi::OsStrExt,
        fs::{FileTypeExt, MetadataExt},
    },
    path::{Path, PathBuf},
};

use rustix::fs::{AtFlags, FileType, Mode, OFlags, RawDir};
use secrecy::{ExposeSecret, SecretString};

use super::{files, view::View};

/// The search at the start stops after this many folders or names, so that a large workspace starts as fast as any.
const MAX_FOLDERS: usize = 256;
const MAX_NAMES: usize = 4096;
/// Large, and filled by tools.
const SKIPPED: [&str; 6] = [".git", "node_modules", "target", "__pycache__", ".venv", "vendor"];
/// Looked up by name in each root, in case it has more names than the search reads.
const USUAL_ENV_FILES: [&str; 3] = [".env", ".env.local", ".envrc"];
/// How many names of each system or toolchain folder are checked for being private, unless all are.
const MAX_PRIVATE_CANDIDATES: usize = 256;

/// What lies near the top of the workspace.
#[derive(Default)]
pub(super) struct Survey {
    env_files: Vec<PathBuf>,
    pub sockets: Vec<PathBuf>,
    /// Folders that have a `.git`.
    pub repositories: Vec<PathBuf>,
}

impl Survey {
    /// Searches breadth first. An earlier root goes first.
    pub(super) fn of(roots: &[PathBuf]) -> Self {
        let mut survey = Self::default();
        let mut seen = HashSet::new();
        let mut queue: VecDeque<_> = roots.iter().filter(|root| seen.insert(root.to_path_buf())).cloned().collect();
        let usual = queue.iter().flat_map(|root| USUAL_ENV_FILES.map(|name| root.join(name)));
        survey.env_files.extend(usual);
        let mut buffer = [MaybeUninit::uninit(); 8192];
        let mut names = 0;
        while let Some(folder) = queue.pop_front().filter(|_| names < MAX_NAMES) {
            let flags = OFlags::RDONLY | OFlags::DIRECTORY | OFlags::NOFOLLOW | OFlags::CLOEXEC;
            let Ok(handle) = rustix::fs::open(&folder, flags, Mode::empty()) else {
                survey.env_files.extend(folder.file_name().is_some_and(is_env_file).then_some(folder));
                continue;
            };
            let mut listing = RawDir::new(&handle, &mut buffer);
            while names < MAX_NAMES
                && let Some(Ok(entry)) = listing.next()
            {
                names += 1;
                let name = OsStr::from_bytes(entry.file_name().to_bytes());
                let kind = match entry.file_type() {
                    FileType::Unknown => rustix::fs::statat(&handle, name, AtFlags::SYMLINK_NOFOLLOW)
                        .map_or(FileType::Unknown, |stat| FileType::from_raw_mode(stat.st_mode)),
                    known => known,
                };
                match kind {
                    _ if name == ".git" => survey.repositories.push(folder.clone()),
                    FileType::Socket => survey.sockets.push(folder.join(name)),
                    FileType::Directory
                        if name == "." || name == ".." || SKIPPED.iter().any(|skipped| name == *skipped) => {}
                    FileType::Directory if seen.len() < MAX_FOLDERS && seen.insert(folder.join(name)) => {
                        queue.push_back(folder.join(name));
                    }
                    FileType::RegularFile | FileType::Symlink if is_env_file(name) => {
                        survey.env_files.push(folder.join(name))
                    }
                    _ => {}
                }
            }
        }
        survey.env_files.sort();
        survey.env_files.dedup();
        survey
    }

    pub(super) fn env_files_holding(&self, secrets: &[SecretString]) -> Vec<PathBuf> {
        let secrets: Vec<_> =
            secrets.iter().map(|secret| secret.expose_secret().trim()).filter(|secret| !secret.is_empty()).collect();
        let holds_one =
            |content: Vec<u8>| secrets.iter().any(|secret| memchr::memmem::find(&content, secret.as_bytes()).is_some());
        let candidates = self.env_files.iter().filter(|_| !secrets.is_empty());
        candidates.filter(|path| files::read_small(path).is_ok_and(holds_one)).cloned().collect()
    }
}

fn is_env_file(name: &OsStr) -> bool {
    let name = name.as_bytes();
    name.starts_with(b".env.") || name.ends_with(b".env") || name == b".envrc"
}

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
