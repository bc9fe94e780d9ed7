//! Follows the files of one watched folder through creation, renames and removal. There is no I/O here.

use std::{
    collections::{BTreeMap, HashMap},
    ffi::{OsStr, OsString},
};

use rustix::fs::inotify::ReadFlags;

use super::{
    activity::Activity,
    queue::{Event, fingerprint},
};
use crate::linux::{
    files::MAX_FILE_BYTES,
    secrets::{Kind, is_draft_of},
};

#[derive(Clone, Copy, Default, PartialEq)]
pub(super) enum Cover {
    #[default]
    Bare,
    Masked,
    /// The command may have a way to the file that the mask does not close, so opens still count.
    Leaky,
}

#[derive(Default)]
pub(super) struct Entry {
    /// Stays the same through renames.
    pub id: u64,
    pub cover: Cover,
    pub activity: Activity,
    /// Its content has not been searched under this name.
    pub is_new: bool,
    /// It may have a name in another folder too.
    pub is_linked: bool,
    /// It has been given content. The event of a write comes after the write, so a read may come before it.
    pub is_written: bool,
    pub inode: Option<u64>,
    /// The fingerprints of its names since it was last searched.
    pub names: Vec<u64>,
    /// The command's pulse from before anything in `activity` happened.
    pub pulse: Option<u64>,
    /// The configured secrets in it, if it is known to hold any secret.
    pub keys: Option<Vec<String>>,
}

impl Entry {
    pub(super) fn needs_search(&self) -> bool {
        self.is_new || self.activity.has_writes() || self.may_have_been_read()
    }

    pub(super) fn may_have_been_read(&self) -> bool {
        let is_unheard = self.is_linked && (self.is_new || self.activity.has_writes());
        let may_be_secret = self.is_written || self.activity.is_being_written || self.activity.was_shared;
        self.cover != Cover::Masked && (is_unheard || (may_be_secret && !self.activity.is_explained()))
    }
}

#[derive(Default)]
pub(super) struct Folder {
    /// The names that held a secret at the start, with how each is searched.
    pub secret_names: BTreeMap<OsString, Kind>,
    /// The files that are masked or open, or have changed since they were last searched.
    pub entries: HashMap<OsString, Entry>,
    /// How much has been searched of each file that is too large to be read whole.
    pub searched_bytes: HashMap<OsString, u64>,
    /// Files whose rename has begun, by its cookie.
    pub moving: HashMap<u32, (OsString, Option<Entry>)>,
    /// Files that were replaced or removed, with their last names.
    gone: Vec<(OsString, Entry)>,
    last_id: u64,
}

impl Folder {
    pub(super) fn add_masked(&mut self, name: &OsStr, kind: Kind) {
        self.secret_names.insert(name.into(), kind);
        let entry = Entry { cover: Cover::Masked, ..self.fresh() };
        self.entries.insert(name.into(), entry);
    }

    fn fresh(&mut self) -> Entry {
        self.last_id += 1;
        Entry { id: self.last_id, ..Entry::default() }
    }

    pub(super) fn mark_linked(&mut self, name: &OsStr) {
        let fresh = self.fresh();
        self.entries.entry(name.into()).or_insert(fresh).is_linked = true;
    }

    /// `is_linking` says that the command may have been making a hard link at the time.
    pub(super) fn note(&mut self, Event { kind, cookie, name, .. }: &Event, is_linking: bool, pulse: Option<u64>) {
        if kind.intersects(ReadFlags::CREATE | ReadFlags::MOVED_TO | ReadFlags::MOVED_FROM | ReadFlags::DELETE) {
            self.searched_bytes.remove(name);
        }
        if kind.contains(ReadFlags::MOVED_FROM) {
            self.moving.insert(*cookie, (name.clone(), self.entries.remove(name)));
            return;
        }
        if kind.intersects(ReadFlags::CREATE | ReadFlags::MOVED_TO | ReadFlags::DELETE) {
            self.gone.extend(self.entries.remove_entry(name));
        }
        let arrived = if kind.contains(ReadFlags::MOVED_TO) {
            let moved = self.moving.remove(cookie).and_then(|(_, entry)| entry);
            Some(Entry { is_new: true, is_written: true, ..moved.unwrap_or_else(|| Entry { pulse, ..self.fresh() }) })
        } else {
            (kind.intersects(ReadFlags::CREATE | ReadFlags::MODIFY | ReadFlags::OPEN)
                && !self.entries.contains_key(name))
            .then(|| Entry { pulse, ..self.fresh() })
        };
        if let Some(mut entry) = arrived {
            entry.names.push(fingerprint(name));
            self.entries.insert(name.clone(), entry);
        }
        if let Some(entry) = self.entries.get_mut(name) {
            // No event says where a file was written, so one that is quick to search is searched whole at its close.
            if kind.contains(ReadFlags::CLOSE_WRITE)
                && entry.activity.is_being_written
                && self.searched_bytes.get(name).is_some_and(|bytes| *bytes <= MAX_FILE_BYTES)
            {
                self.searched_bytes.remove(name);
                entry.activity.note(ReadFlags::MODIFY);
            }
            entry.activity.note(*kind);
            entry.is_linked |= is_linking && (entry.is_new || entry.activity.has_writes());
            entry.is_written |= kind.contains(ReadFlags::MODIFY);
            let is_only_read = !(entry.is_written || entry.activity.has_writes() || entry.activity.is_open());
            if is_only_read && entry.cover == Cover::Bare && !entry.is_linked {
                self.entries.remove(name);
            }
        }
    }

    pub(super) fn has_lost_files(&self) -> bool {
        !self.gone.is_empty() || self.moving.values().any(|(_, entry)| entry.is_some())
    }

    /// Takes out the files that have left, each with its last name and whether it went to another folder.
    pub(super) fn lost_files(&mut self) -> impl Iterator<Item = (OsString, Entry, bool)> {
        let moved_out = self.moving.drain().filter_map(|(_, (name, entry))| Some((name, entry?, true)));
        moved_out.chain(self.gone.drain(..).map(|(name, entry)| (name, entry, false)))
    }

    pub(super) fn name_of(&self, id: u64) -> Option<OsString> {
        self.entries.iter().find(|(_, entry)| entry.id == id).map(|(name, _)| name.clone())
    }

    /// Whether a file that can no longer be searched probably held a secret.
    pub(super) fn is_suspect(&self, name: &OsStr, entry: &Entry) -> bool {
        entry.keys.is_some() || (entry.is_written && self.is_draft(name))
    }

    pub(super) fn is_draft(&self, name: &OsStr) -> bool {
        self.secret_names.keys().any(|secret| secret == name || is_draft_of(name, secret))
    }

    /// Starts afresh with a file whose events were missed. Unless the `pulse` has held, it may have been read.
    pub(super) fn add_unheard(&mut self, name: OsString, cover: Cover, pulse: Option<u64>) {
        let mut entry = Entry { cover, pulse, is_new: true, is_written: true, ..self.fresh() };
        entry.activity.note(ReadFlags::ACCESS);
        self.entries.insert(name, entry);
    }
}
