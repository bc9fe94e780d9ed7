//! Remembers which versions of files hold no key, so that each is read once.

use std::{
    fs::Metadata,
    hash::{DefaultHasher, Hash, Hasher},
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
    sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed},
};

use parking_lot::Mutex;
use rustix::time::{ClockId, clock_gettime};
use secrecy::ExposeSecret;

use super::COST_OF_A_NAME;
use crate::{Secret, linux::files};

/// A search of less than this is quicker than remembering it.
const WORTH_REMEMBERING: u64 = 2 << 20;
/// A file can change twice within one tick of its file system's clock.
const TICK_SECONDS: i64 = 2;

type Digest = [u8; 8];
/// Stands in the record while a key lies in the workspace.
const KEY_FOUND: Digest = [0; 8];

pub(super) struct CleanFiles {
    /// Tells these keys from any others.
    keys: Digest,
    folder: Option<PathBuf>,
    /// Its name leaves the keys out, so that keys which change with each run do not fill the cache.
    record: Option<PathBuf>,
    /// The digests in the record, sorted.
    known: Vec<u8>,
    seen: Mutex<Vec<Digest>>,
    /// The second in which the search began.
    started: i64,
    /// What it took to search the files that are not in the record.
    cost: AtomicU64,
    pub had_key: bool,
    has_key: AtomicBool,
}

fn digest_of(value: impl Hash) -> Digest {
    let mut digest = DefaultHasher::new();
    value.hash(&mut digest);
    digest.finish().to_be_bytes()
}

fn name_for(subject: impl Hash) -> String {
    format!("{:016x}", u64::from_be_bytes(digest_of(subject)))
}

impl CleanFiles {
    pub(super) fn read(keys: &[Secret], cache: Option<&Path>, workdir: &Path) -> Self {
        let hidden = |key: &Secret| ring::digest::digest(&ring::digest::SHA256, key.value.expose_secret().as_bytes());
        let folder = cache.map(|cache| cache.join("searched"));
        let record = folder.as_ref().map(|folder| folder.join(name_for(workdir)));
        let known = record.as_ref().and_then(|record| files::read_up_to(record, 1 << 30).ok()).unwrap_or_default();
        Self {
            keys: digest_of(Vec::from_iter(keys.iter().map(|key| hidden(key).as_ref().to_vec()))),
            folder,
            record,
            had_key: known.starts_with(&KEY_FOUND),
            known,
            seen: Mutex::default(),
            started: clock_gettime(ClockId::RealtimeCoarse).tv_sec,
            cost: 0.into(),
            has_key: false.into(),
        }
    }

    pub(super) fn mark_for(&self, subject: impl Hash) -> Option<PathBuf> {
        Some(self.folder.as_ref()?.join(name_for((subject, self.keys))))
    }

    /// A change time cannot be set back.
    fn version_of(&self, file: &Metadata) -> Digest {
        digest_of((self.keys, file.dev(), file.ino(), file.ctime(), file.ctime_nsec(), file.len()))
    }

    pub(super) fn has(&self, file: &Metadata) -> bool {
        let version = self.version_of(file);
        let is_known = self.known.as_chunks().0.binary_search(&version).is_ok();
        self.seen.lock().extend(is_known.then_some(version));
        is_known
    }

    /// `file` is as it was before its search.
    pub(super) fn add(&self, file: &Metadata) {
        if file.ctime().saturating_add(TICK_SECONDS) < self.started {
            self.cost.fetch_add(COST_OF_A_NAME + file.len(), Relaxed);
            self.seen.lock().push(self.version_of(file));
        }
    }

    pub(super) fn note_key(&self) {
        self.has_key.store(true, Relaxed);
    }

    /// Only a search that `is_complete` shows which versions are gone, and that no key is left.
    pub(super) fn save(&self, is_complete: bool) {
        let has_key = self.has_key.load(Relaxed) || (self.had_key && !is_complete);
        let is_worthwhile = has_key != self.had_key || self.cost.load(Relaxed) > WORTH_REMEMBERING;
        let Some(record) = self.record.as_ref().filter(|_| is_worthwhile) else { return };
        let (known, mut all) = (self.known.as_chunks().0, std::mem::take(&mut *self.seen.lock()));
        // Other runs in this folder may show other paths, or have other keys.
        if !is_complete || known.len() < 3 * all.len() {
            all.extend(known.iter().filter(|digest| **digest != KEY_FOUND));
        }
        all.extend(has_key.then_some(KEY_FOUND));
        all.sort_by_key(|digest| u64::from_be_bytes(*digest));
        all.dedup();
        // Without the record, the next run only searches again.
        let _ = files::replace(record, all.as_flattened(), None);
    }
}
