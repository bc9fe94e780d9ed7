//! The search for configured keys in files that are too large to hold up a start.
//!
//! What does not fit a start's allowance is searched while the command runs, and a key in it ends the run. The network
//! waits for the search of a file that has been opened. Each verdict is remembered, so a file is searched once, and the
//! next start knows of the key.

use std::{
    fs::{self, File, Metadata},
    hash::{DefaultHasher, Hash, Hasher},
    io::{self, BufRead, BufReader, Read},
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
    sync::{
        Arc,
        atomic::{AtomicBool, AtomicU64, Ordering::Relaxed},
    },
    thread::{self, JoinHandle},
};

use parking_lot::Mutex;
use secrecy::ExposeSecret;

use super::{Handle, files, git, scan::Scan, secrets::Secrets, watch::Unsearched};
use crate::Secret;

/// From memory, this much is searched in about 10 ms.
const ALLOWANCE_BYTES: u64 = 32 << 20;

#[derive(Clone, Copy)]
pub(super) enum Form {
    Plain,
    Objects { hash_bytes: usize },
}

pub(super) enum Verdict {
    Clean,
    /// Has the name of the key.
    Holds(String),
    PutOff,
}

pub(super) struct Backlog {
    keys: Vec<Secret>,
    /// Tells these keys from any others.
    digest: u64,
    marks: Option<PathBuf>,
    allowance: AtomicU64,
    put_off: Mutex<Vec<(u64, PathBuf, Form)>>,
    is_over: AtomicBool,
}

fn digest_of(value: impl Hash) -> u64 {
    let mut digest = DefaultHasher::new();
    value.hash(&mut digest);
    digest.finish()
}

impl Backlog {
    pub(super) fn new(secrets: &Secrets, cache: Option<&Path>) -> Self {
        let keys = Vec::from_iter(secrets.unmistakable().cloned());
        let hidden = |key: &Secret| ring::digest::digest(&ring::digest::SHA256, key.value.expose_secret().as_bytes());
        Self {
            digest: digest_of(Vec::from_iter(keys.iter().map(|key| hidden(key).as_ref().to_vec()))),
            keys,
            marks: cache.map(|cache| cache.join("searched")),
            allowance: ALLOWANCE_BYTES.into(),
            put_off: Mutex::default(),
            is_over: false.into(),
        }
    }

    /// The file that says what is known of `subject` and these keys.
    pub(super) fn mark_for(&self, subject: impl Hash) -> Option<PathBuf> {
        Some(self.marks.as_ref()?.join(format!("{:016x}", digest_of((subject, self.digest)))))
    }

    /// A file that held a key before is never put off. Nor is one that `is_urgent`.
    pub(super) fn judge(&self, file: &Path, form: Form, is_urgent: bool) -> Verdict {
        let Some(found) = file.metadata().ok().filter(|_| !self.keys.is_empty()) else { return Verdict::Clean };
        let mark = self.mark_of_file(file).and_then(|mark| fs::read_to_string(mark).ok()).unwrap_or_default();
        let (version, key) = mark.split_once(' ').unwrap_or_default();
        let fits = || self.allowance.fetch_update(Relaxed, Relaxed, |left| left.checked_sub(found.len())).is_ok();
        if version == self.version_of(&found) {
            self.verdict(key.parse().ok())
        } else if is_urgent || !key.is_empty() || fits() {
            self.search(file, None, form)
        } else {
            self.put_off.lock().push((found.len(), file.into(), form));
            Verdict::PutOff
        }
    }

    /// The command cannot read what lies in these `hidden` paths.
    pub(super) fn forget(&self, hidden: &[PathBuf]) {
        self.put_off.lock().retain(|(_, file, _)| !hidden.iter().any(|hidden| file.starts_with(hidden)));
    }

    /// Its name leaves the keys out, so that keys which change with each run do not fill the cache.
    fn mark_of_file(&self, file: &Path) -> Option<PathBuf> {
        Some(self.marks.as_ref()?.join(format!("{:016x}", digest_of(file))))
    }

    fn version_of(&self, found: &Metadata) -> String {
        digest_of((self.digest, found.ino(), found.ctime(), found.ctime_nsec(), found.len())).to_string()
    }

    fn verdict(&self, key: Option<usize>) -> Verdict {
        key.and_then(|key| self.keys.get(key)).map_or(Verdict::Clean, |key| Verdict::Holds(key.name.clone()))
    }

    fn search(&self, path: &Path, open: Option<File>, form: Form) -> Verdict {
        let opened = open.map_or_else(|| files::open_regular(path), |file| file.metadata().map(|found| (file, found)));
        // The command may have read it, and then moved it or made it unreadable.
        let Ok((file, found)) = opened else { return Verdict::PutOff };
        let keys = Vec::from_iter(self.keys.iter().map(|key| key.value.expose_secret().as_bytes()));
        let source = BufReader::with_capacity(256 << 10, Until(file.take(found.len()), &self.is_over));
        let key = match form {
            Form::Plain => key_in_plain(source, &keys),
            Form::Objects { hash_bytes } => git::key_in_objects(source, &keys, hash_bytes),
        };
        if key.is_none() && self.is_over.load(Relaxed) {
            return Verdict::PutOff;
        }
        if let Some(mark) = self.mark_of_file(path) {
            let text = format!("{} {}", self.version_of(&found), key.map(|key| key.to_string()).unwrap_or_default());
            // Without the mark, the next run only searches again.
            let _ = files::replace(&mark, text.as_bytes(), None);
        }
        self.verdict(key)
    }

    /// Begins to watch what was put off. `None` if there is nothing.
    pub(super) fn unsearched(&mut self) -> Option<Arc<Unsearched>> {
        let mut files = std::mem::take(self.put_off.get_mut());
        files.sort_by_key(|(bytes, ..)| *bytes);
        let files = Vec::from_iter(files.into_iter().map(|(_, file, form)| (file, form)));
        (!files.is_empty()).then(|| Arc::new(Unsearched::watch(files)))
    }

    /// A file that holds a key, or that the run's end finds unsearched, stays awaited. So the last bytes do not leave.
    pub(super) fn start(self, unsearched: Arc<Unsearched>, sandbox: Handle) -> io::Result<Searching> {
        let backlog = Arc::new(self);
        let shared = backlog.clone();
        let thread = thread::Builder::new().spawn(move || {
            let mut left = Vec::new();
            while let Some((index, item)) = unsearched.next() {
                let file = &item.path;
                match shared.search(file, item.file.lock().take(), item.form) {
                    Verdict::Clean => {}
                    Verdict::PutOff if shared.is_over.load(Relaxed) => break,
                    Verdict::PutOff => left.push(file.clone()),
                    Verdict::Holds(key) => {
                        sandbox.kill();
                        return Err(format!(
                            "The run was ended: the real value of {key} is in {file:?}, which was too large to search \
                             before the start. The network was closed in time, but the command may have printed or \
                             stored what it read, so replace the key."
                        ));
                    }
                }
                unsearched.clear(index);
            }
            Ok([left, unsearched.paths()].concat())
        })?;
        Ok(Searching { backlog, thread })
    }
}

pub(super) struct Searching {
    backlog: Arc<Backlog>,
    /// Gives the files that it did not get through, or why it ended the run.
    thread: JoinHandle<Result<Vec<PathBuf>, String>>,
}

impl Searching {
    /// Returns why the run was ended, and what else the user should be told.
    pub(super) fn finish(self) -> (Option<String>, Option<String>) {
        self.backlog.is_over.store(true, Relaxed);
        match self.thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)) {
            Err(breach) => (Some(breach), None),
            Ok(left) if left.is_empty() => (None, None),
            Ok(left) => {
                let names = files::names_of(&left, Path::new(""));
                (
                    None,
                    Some(format!(
                        "The run ended before these were searched for your keys: {names}. A longer run will finish that."
                    )),
                )
            }
        }
    }
}

/// A file that ends early once the flag is set.
struct Until<'a, R>(R, &'a AtomicBool);

impl<R: Read> Read for Until<'_, R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.1.load(Relaxed) { Ok(0) } else { self.0.read(buffer) }
    }
}

fn key_in_plain(mut file: impl BufRead, keys: &[&[u8]]) -> Option<usize> {
    let mut scan = Scan::new(keys.iter().copied());
    while let Some(piece) = file.fill_buf().ok().filter(|piece| !piece.is_empty() && !scan.has_found()) {
        let length = piece.len();
        scan.push(piece);
        file.consume(length);
    }
    scan.finish()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_file_that_cannot_be_opened_does_not_count_as_searched() {
        let (backlog, folder) = (Backlog::new(&Secrets::default(), None), tempfile::tempdir().unwrap());
        // Unlike a file with no permissions, a link to itself stops root too.
        std::os::unix::fs::symlink("loop", folder.path().join("loop")).unwrap();
        for name in ["gone", "loop", "."] {
            assert!(matches!(backlog.search(&folder.path().join(name), None, Form::Plain), Verdict::PutOff), "{name}");
        }
    }
}
