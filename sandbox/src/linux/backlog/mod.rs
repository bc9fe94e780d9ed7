//! The search for configured keys in all that the survey leaves unread: packages, build output, archives, large files.
//!
//! A start does a little of it, and hides what it finds. The rest is [searched](Searching) while the command runs.

mod clean;
mod content;
mod searching;

use std::{
    collections::BTreeSet,
    io,
    path::{Path, PathBuf},
    sync::atomic::{AtomicI64, Ordering::Relaxed},
};

use parking_lot::Mutex;
use rustix::{fs::FileType, io::Errno};
use secrecy::ExposeSecret;

use self::clean::CleanFiles;
pub(super) use self::{content::is_packed, searching::Searching};
use super::{files, secrets::Secrets};
use crate::Secret;

/// From memory, this many bytes are searched in about 10 ms.
const ALLOWANCE: i64 = 32 << 20;
/// Where a key has been found before, it is worth a wait to hide it, since finding it later ends the run.
const ALLOWANCE_AFTER_A_FIND: i64 = 64 << 30;
/// What it costs to open a file, in bytes that could be searched meanwhile.
const COST_OF_A_NAME: u64 = 32 << 10;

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

/// What the search of one item has found.
#[derive(Default)]
struct Found {
    /// Files, each with the name of a key in it.
    holders: Vec<(PathBuf, String)>,
    below: Vec<Item>,
}

/// How much more may be searched, in bytes.
struct Allowance(AtomicI64);

impl Allowance {
    /// Fails if `bytes` are more than is left.
    fn check(&self, bytes: u64) -> io::Result<()> {
        let fits = u64::try_from(self.0.load(Relaxed)).is_ok_and(|left| bytes <= left);
        if fits { Ok(()) } else { Err(io::ErrorKind::QuotaExceeded.into()) }
    }

    fn spend(&self, bytes: u64) -> io::Result<()> {
        self.0.fetch_sub(bytes as i64, Relaxed);
        self.check(0)
    }
}

pub(super) struct Backlog {
    keys: Vec<Secret>,
    clean: CleanFiles,
    allowance: Allowance,
    left: Mutex<Vec<Item>>,
    skipped: BTreeSet<PathBuf>,
}

impl Backlog {
    pub(super) fn new(secrets: &Secrets, cache: Option<&Path>, workdir: &Path) -> Self {
        let keys = Vec::from_iter(secrets.unmistakable().cloned());
        let clean = CleanFiles::read(&keys, cache.filter(|_| !keys.is_empty()), workdir);
        let allowance = Allowance(if clean.had_key { ALLOWANCE_AFTER_A_FIND } else { ALLOWANCE }.into());
        Self { keys, clean, allowance, left: Mutex::default(), skipped: BTreeSet::new() }
    }

    /// The file that says what is known of `subject` and these keys.
    pub(super) fn mark_for(&self, subject: impl std::hash::Hash) -> Option<PathBuf> {
        self.clean.mark_for(subject)
    }

    /// Leaves these paths out, with all that is in them.
    pub(super) fn skip(&mut self, paths: impl IntoIterator<Item = PathBuf>) {
        self.skipped.extend(paths);
    }

    /// Searches the `items` in their order, as far as a start allows, and returns the files that hold a key.
    pub(super) fn search_first(&self, mut items: Vec<Item>) -> Vec<PathBuf> {
        let (mut holders, left) = (Vec::new(), &mut *self.left.lock());
        items.retain(|_| !self.keys.is_empty());
        items.reverse();
        while let Some(item) = items.pop_if(|_| self.allowance.spend(COST_OF_A_NAME).is_ok()) {
            let (found, outcome) = self.visit(&item);
            holders.extend(found.holders.into_iter().map(|(file, _)| file));
            if outcome.is_ok() { items.extend(found.below) } else { left.push(item) }
        }
        left.append(&mut items);
        holders
    }

    /// As [`Self::search_first`], for a file of a repository's objects.
    pub(super) fn judge(&self, file: &Path, hash_bytes: usize) -> Verdict {
        let Ok(file) = file.canonicalize() else { return Verdict::Clean };
        let item = (file, Form::Objects { hash_bytes });
        match self.visit(&item) {
            (mut found, Ok(())) => found.holders.pop().map_or(Verdict::Clean, |(_, key)| Verdict::Holds(key)),
            (_, Err(_)) => {
                self.left.lock().push(item);
                Verdict::PutOff
            }
        }
    }

    /// An error says that the item has not been searched whole, although the command may be able to read it.
    fn visit(&self, (path, form): &Item) -> (Found, io::Result<()>) {
        let mut found = Found::default();
        let outcome = match form {
            _ if path.ancestors().any(|above| self.skipped.contains(above)) => Ok(()),
            Form::Folder => self.search_folder(path, &mut found),
            _ => self.search_file(path.clone(), *form, u64::MAX, &mut found),
        };
        (found, outcome)
    }

    fn search_folder(&self, folder: &Path, found: &mut Found) -> io::Result<()> {
        let mut outcome = Ok(());
        let listed = files::list(folder, |name, kind| {
            let path = folder.join(name);
            outcome = self.allowance.spend(COST_OF_A_NAME).and_then(|()| match kind {
                _ if self.skipped.contains(&path) => Ok(()),
                FileType::Directory => {
                    found.below.push((path, Form::Folder));
                    Ok(())
                }
                FileType::RegularFile => self.search_file(path, Form::File, files::MAX_TEXT_BYTES, found),
                _ => Ok(()),
            });
            outcome.is_ok()
        });
        outcome.and(listed.or_else(unless_out_of_reach))
    }

    /// A file over `limit` becomes an item of its own, which another thread can take.
    fn search_file(&self, path: PathBuf, form: Form, limit: u64, found: &mut Found) -> io::Result<()> {
        let mut search = || {
            let before = path.symlink_metadata()?;
            if !before.is_file() || before.len() == 0 || self.clean.has(&before) {
                return Ok(());
            } else if before.len() > limit {
                found.below.push((path.clone(), form));
                return Ok(());
            }
            let keys = Vec::from_iter(self.keys.iter().map(|key| key.value.expose_secret().as_bytes()));
            match content::key_in(&path, form, &keys, &self.allowance)? {
                Some(key) => {
                    self.clean.note_key();
                    found.holders.push((path.clone(), self.keys[key].name.clone()));
                }
                None => self.clean.add(&before),
            }
            Ok(())
        };
        search().or_else(unless_out_of_reach)
    }
}

/// What is gone, or closed to us, is so to the command too. These errors are our own, and would not stop it.
fn unless_out_of_reach(error: io::Error) -> io::Result<()> {
    let ours = [Errno::MFILE, Errno::NFILE, Errno::NOMEM, Errno::NAMETOOLONG];
    if Errno::from_io_error(&error).is_none_or(|errno| ours.contains(&errno)) { Err(error) } else { Ok(()) }
}
