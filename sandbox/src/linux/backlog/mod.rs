//! The search for configured keys in all that the survey leaves unread: packages, build output, archives, large files.
//!
//! What is found before the start is hidden. A start that is in a hurry does only a little of the search, and the rest
//! is [done](Searching) while the command runs.

mod clean;
mod content;
mod searching;

use std::{
    collections::{BTreeMap, BTreeSet},
    hash::Hash,
    io,
    os::unix::{ffi::OsStrExt, fs::MetadataExt},
    path::{Path, PathBuf},
    sync::atomic::{AtomicI64, Ordering::Relaxed},
};

use parking_lot::Mutex;
use rustix::{fs::FileType, io::Errno, process::geteuid};
use secrecy::ExposeSecret;

use self::{clean::CleanFiles, content::Stop};
pub(super) use self::{content::is_packed, searching::Searching};
use super::{
    files, git,
    secrets::{Secrets, is_among},
    survey::Survey,
};
use crate::{Error, Secret};

/// From memory, this many bytes are searched in about 10 ms.
const ALLOWANCE: i64 = 32 << 20;
/// This takes minutes. A start that must search more is refused.
const FULL_ALLOWANCE: i64 = 256 << 30;
/// What it costs to open a file, in bytes that could be searched meanwhile.
const COST_OF_A_NAME: u64 = 32 << 10;
/// In a repository that the survey has found, these are searched or replaced by git's own guards.
const GUARDED_BY_GIT: &str = "objects config config.worktree tollgate";

#[derive(Clone, Copy)]
pub(super) enum Form {
    Folder,
    File,
    /// A pack or a loose object of a repository.
    Objects {
        hash_bytes: usize,
    },
}

pub(super) type Item = (PathBuf, Form);

pub(super) enum Verdict {
    Clean,
    /// Has the name of the key.
    Holds(String),
    PutOff,
}

/// Why the command must not see a path.
pub(super) enum Alarm {
    /// Has the name of the key.
    Key(String),
    /// We may not read it, but the command could give itself that right.
    Closed,
    Failed(io::Error),
}

type Raise<'a> = &'a (dyn Fn(&Path, Alarm) + Sync);

/// The allowance has run out.
struct Spent;

/// How much more may be searched, in bytes.
struct Allowance(AtomicI64);

impl Allowance {
    /// Fails if `bytes` are more than is left.
    fn check(&self, bytes: u64) -> Result<(), Spent> {
        u64::try_from(self.0.load(Relaxed)).ok().filter(|left| bytes <= *left).map(drop).ok_or(Spent)
    }

    fn spend(&self, bytes: u64) -> Result<(), Spent> {
        self.0.fetch_sub(bytes as i64, Relaxed);
        self.check(0)
    }
}

pub(super) struct Backlog {
    keys: Vec<Secret>,
    clean: CleanFiles,
    is_hurried: bool,
    allowance: Allowance,
    roots: Vec<PathBuf>,
    git_folders: Vec<PathBuf>,
    skipped: BTreeSet<PathBuf>,
    /// What the allowance did not cover.
    left: Mutex<Vec<Item>>,
}

impl Backlog {
    pub(super) fn new(
        secrets: &Secrets,
        cache: Option<&Path>,
        workdir: &Path,
        survey: &Survey,
        may_hurry: bool,
    ) -> Self {
        let keys = Vec::from_iter(secrets.unmistakable().cloned());
        let clean = CleanFiles::read(&keys, cache.filter(|_| !keys.is_empty()), workdir);
        // Where a key has turned up before, it is worth a wait to hide the next, since a later find ends the run.
        let is_hurried = may_hurry && !clean.has_had_key();
        Self {
            keys,
            clean,
            is_hurried,
            allowance: Allowance(if is_hurried { ALLOWANCE } else { FULL_ALLOWANCE }.into()),
            roots: survey.roots.clone(),
            git_folders: survey.git_folders.clone(),
            skipped: BTreeSet::new(),
            left: Mutex::default(),
        }
    }

    /// The file that says what is known of `subject` and these keys.
    pub(super) fn mark_for(&self, subject: impl Hash) -> Option<PathBuf> {
        self.clean.mark_for(subject)
    }

    /// Leaves these paths out, with all that is in them.
    pub(super) fn skip(&mut self, paths: impl IntoIterator<Item = PathBuf>) {
        self.skipped.extend(paths);
    }

    /// Searches as far as the start allows. If that is not far, it keeps to the order of the `items`.
    pub(super) fn search_first(&self, items: Vec<Item>) -> BTreeMap<PathBuf, Alarm> {
        if self.keys.is_empty() {
            return BTreeMap::new();
        }
        // A map, since folders that are shown twice, or listed only in part, are searched twice.
        let alarms = Mutex::new(BTreeMap::new());
        let raise = |path: &Path, alarm| {
            if matches!(alarm, Alarm::Key(_)) {
                self.clean.note_key();
            }
            alarms.lock().insert(path.to_owned(), alarm);
        };
        level_by_level(items, if self.is_hurried { usize::MAX / 2 } else { 1 }, |item| self.visit(item, &raise));
        alarms.into_inner()
    }

    /// As [`Self::search_first`], for a file or folder of a repository's objects.
    pub(super) fn judge(&self, file: &Path, hash_bytes: usize) -> Result<Verdict, Error> {
        let Ok(file) = file.canonicalize() else { return Ok(Verdict::Clean) };
        let left_before = self.left.lock().len();
        let form = if file.is_dir() { Form::Folder } else { Form::Objects { hash_bytes } };
        match self.search_first(vec![(file.clone(), form)]).pop_first() {
            Some((_, Alarm::Key(name))) => Ok(Verdict::Holds(name)),
            Some((_, Alarm::Closed)) => Err(unsearchable(&file, &Errno::ACCESS.into())),
            Some((_, Alarm::Failed(error))) => Err(unsearchable(&file, &error)),
            None if self.is_skipped(&file) || self.left.lock().len() > left_before => Ok(Verdict::PutOff),
            None => Ok(Verdict::Clean),
        }
    }

    /// Only a start in a hurry may leave anything for later.
    pub(super) fn refuse_if_unfinished(&mut self) -> Result<(), Error> {
        let Some((path, _)) = self.left.get_mut().first().filter(|_| !self.is_hurried) else { return Ok(()) };
        self.clean.save(false);
        Err(Error::usage(
            format!("there is more than 256 GiB to search for your keys, and {path:?} is among what is left"),
            "Pass large folders of data to --skip-search.",
        ))
    }

    pub(super) fn is_skipped(&self, path: &Path) -> bool {
        path.ancestors().any(|above| self.skipped.contains(above))
    }

    /// Returns what lies below the item.
    fn visit(&self, item: &Item, raise: Raise<'_>) -> Vec<Item> {
        let ((path, form), mut below) = (item, Vec::new());
        let searched = self.allowance.spend(COST_OF_A_NAME).and_then(|()| match form {
            _ if self.is_skipped(path) => Ok(()),
            Form::Folder => self.search_folder(path, &mut below, raise),
            _ => self.search_file(path, *form, None, raise),
        });
        if searched.is_err() {
            self.left.lock().push(item.clone());
            below.clear();
        }
        below
    }

    fn search_folder(&self, folder: &Path, below: &mut Vec<Item>, raise: Raise<'_>) -> Result<(), Spent> {
        let is_git_folder = self.git_folders.iter().any(|git| folder.starts_with(git)) && git::is_git_folder(folder);
        let mut searched = Ok(());
        // The dot makes this fail if the names could be read, but not looked up.
        let listed = files::list(&folder.join("."), |name, kind| {
            let path = folder.join(name);
            searched = self.allowance.spend(COST_OF_A_NAME).and_then(|()| match kind {
                _ if self.skipped.contains(&path) || (is_git_folder && is_among(GUARDED_BY_GIT, name.as_bytes())) => {
                    Ok(())
                }
                FileType::Directory => {
                    below.push((path, Form::Folder));
                    Ok(())
                }
                FileType::RegularFile => self.search_file(&path, Form::File, Some(below), raise),
                _ => Ok(()),
            });
            searched.is_ok()
        });
        listed.unwrap_or_else(|error| fail(folder, error, raise));
        searched
    }

    /// A large file goes `below` instead, so that another thread can take it.
    fn search_file(
        &self,
        path: &Path,
        form: Form,
        below: Option<&mut Vec<Item>>,
        raise: Raise<'_>,
    ) -> Result<(), Spent> {
        let search = || {
            let before = path.symlink_metadata()?;
            if !before.is_file() || before.len() == 0 || self.clean.has(&before) {
                return Ok(());
            } else if let Some(below) = below.filter(|_| before.len() > files::MAX_TEXT_BYTES) {
                below.push((path.into(), form));
                return Ok(());
            }
            let keys = Vec::from_iter(self.keys.iter().map(|key| key.value.expose_secret().as_bytes()));
            match content::key_in(path, form, &keys, &self.allowance)? {
                Some(key) => raise(path, Alarm::Key(self.keys[key].name.clone())),
                None => self.clean.add(&before),
            }
            Ok(())
        };
        match search() {
            Err(Stop::Spent) => return Err(Spent),
            Err(Stop::Failed(error)) => fail(path, error, raise),
            Ok(()) => {}
        }
        Ok(())
    }
}

/// What is gone, or closed to us by its owner, is out of the command's reach too.
fn fail(path: &Path, error: io::Error, raise: Raise<'_>) {
    let is_ours = || path.symlink_metadata().is_ok_and(|found| found.uid() == geteuid().as_raw());
    match Errno::from_io_error(&error) {
        Some(Errno::ACCESS) if is_ours() => raise(path, Alarm::Closed),
        Some(Errno::ACCESS | Errno::PERM | Errno::NOENT | Errno::NOTDIR | Errno::LOOP) => {}
        _ => raise(path, Alarm::Failed(error)),
    }
}

fn level_by_level(mut level: Vec<Item>, batch: usize, visit: impl Fn(&Item) -> Vec<Item> + Sync) {
    while !level.is_empty() {
        level = files::in_parallel(&level, batch, &visit).into_iter().flatten().collect();
    }
}

pub(super) fn unsearchable(path: &Path, error: &io::Error) -> Error {
    Error::usage(
        format!("{path:?} cannot be searched for your keys: {error}"),
        "Repair or remove it, or pass it to --skip-search.",
    )
}
