//! Remembers which versions of files hold no key, so that each is read once.

use std::{
    collections::HashSet,
    fs::Metadata,
    hash::{DefaultHasher, Hash, Hasher},
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
    sync::atomic::{AtomicU64, Ordering::Relaxed},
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

pub(super) struct CleanFiles {
    /// Tells these keys from any others.
    keys: Digest,
    folder: Option<PathBuf>,
    /// Its name leaves the keys out, so that keys which change with each run do not fill the cache.
    record: Option<PathBuf>,
    /// The digests in the record, sorted.
    known: Vec<u8>,
    seen: Mutex<HashSet<Digest>>,
    /// The second in which the search began.
    started: i64,
    /// What it took to search the files that are not in the record.
    cost: AtomicU64,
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
            known,
            seen: Mutex::default(),
            started: clock_gettime(ClockId::RealtimeCoarse).tv_sec,
            cost: 0.into(),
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
        let mut seen = self.seen.lock();
        seen.extend(is_known.then_some(version));
        is_known || seen.contains(&version)
    }

    /// `file` is as it was before its search.
    pub(super) fn add(&self, file: &Metadata) {
        if file.ctime().saturating_add(TICK_SECONDS) < self.started {
            self.cost.fetch_add(COST_OF_A_NAME + file.len(), Relaxed);
            self.seen.lock().insert(self.version_of(file));
        }
    }

    fn mark_of_key(&self) -> Option<PathBuf> {
        Some(self.record.as_ref()?.with_extension("found"))
    }

    /// Whether the search has ever found a key in this workspace, or ended a run for a closed file.
    pub(super) fn has_had_key(&self) -> bool {
        self.mark_of_key().is_some_and(|mark| mark.exists())
    }

    pub(super) fn note_key(&self) {
        // Without the mark, the next run is only as hurried as this one.
        let _ = self.mark_of_key().filter(|mark| !mark.exists()).map(|mark| files::replace(&mark, b"", None));
    }

    /// Only a search that `is_complete` shows which versions are gone.
    pub(super) fn save(&self, is_complete: bool) {
        let Some(record) = self.record.as_ref().filter(|_| self.cost.load(Relaxed) > WORTH_REMEMBERING) else { return };
        let (known, mut all) = (self.known.as_chunks().0, Vec::from_iter(self.seen.lock().drain()));
        // Other runs in this folder may show other paths, or have other keys.
        if !is_complete || known.len() < 3 * all.len() {
            all.extend(known);
        }
        all.sort_by_key(|digest| u64::from_be_bytes(*digest));
        all.dedup();
        // Without the record, the next run only searches again.
        let _ = files::replace(record, all.as_flattened(), None);
    }
}
