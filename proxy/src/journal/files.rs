//! The log folder, or stdout. Lines are written in groups, since a write for each would cost more than proxying the call.

use std::fs::{self, File, OpenOptions};
use std::io::{self, Write};
use std::os::fd::AsFd;
use std::os::unix::fs::{OpenOptionsExt, chown, fchown};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Weak};
use std::thread::{self, Thread};
use std::time::Duration;

use parking_lot::Mutex;
use rustix::fs::OFlags;
use serde::Serialize;

use super::{LOST_LINES, Summary};

pub const AUDIT_LOG: &str = "audit.jsonl";
pub const USAGE_LOG: &str = "api-proxy-logs/token-usage.jsonl";
pub const EVENT_LOG: &str = "api-proxy-logs/event-logs.jsonl";
pub const SUMMARY_FILE: &str = "summary.json";

const GROUP_TIME: Duration = Duration::from_millis(20);
/// Lines are dropped beyond this, so that a stalled disk cannot use up memory.
const MAX_UNWRITTEN: usize = 16 << 20;

#[derive(Clone, Copy)]
pub(super) enum Log {
    Audit,
    Usage,
    Events,
}

/// User and group ids.
type Owner = Option<(u32, u32)>;

pub struct Logs {
    /// `None` for stdout.
    folder: Option<PathBuf>,
    owner: Owner,
    unwritten: Mutex<[Vec<u8>; 3]>,
    /// Each file, with the buffer that is being written to it.
    files: Mutex<[(File, Vec<u8>); 3]>,
    first_error: Mutex<Option<io::Error>>,
    writer: Thread,
}

impl Logs {
    /// Appends to any logs that are there: each line names its run. What is created is given to `owner`.
    pub fn open(folder: &Path, owner: Owner) -> io::Result<Arc<Self>> {
        let inner = folder.join("api-proxy-logs");
        if inner.is_symlink() {
            return Err(io::Error::other(format!("{} is a symbolic link", inner.display())));
        }
        let missing: Vec<&Path> =
            inner.ancestors().take_while(|path| path.parent().is_some() && !path.exists()).collect();
        fs::create_dir_all(&inner)?;
        if let Some((user, group)) = owner {
            missing.into_iter().try_for_each(|path| chown(path, Some(user), Some(group)))?;
        }
        // An earlier run's summary must not pass for this one's, should this one be killed.
        fs::remove_file(folder.join(SUMMARY_FILE))
            .or_else(|error| if error.kind() == io::ErrorKind::NotFound { Ok(()) } else { Err(error) })?;
        Ok(Self::start(open_files(folder, owner)?, Some(folder.to_owned()), owner))
    }

    /// All three logs as one stream. Each line's `event` tells its kind.
    pub fn to_stdout() -> io::Result<Arc<Self>> {
        let stdout = || io::stdout().as_fd().try_clone_to_owned().map(File::from);
        Ok(Self::start([stdout()?, stdout()?, stdout()?], None, None))
    }

    /// Goes on in new files, once the old ones have been moved away.
    pub fn reopen(&self) -> io::Result<()> {
        if let Some(folder) = &self.folder {
            fs::create_dir_all(folder.join("api-proxy-logs"))?;
            *self.files.lock() = open_files(folder, self.owner)?.map(|file| (file, Vec::new()));
        }
        Ok(())
    }

    fn start(files: [File; 3], folder: Option<PathBuf>, owner: Owner) -> Arc<Self> {
        let files = Mutex::new(files.map(|file| (file, Vec::new())));
        Arc::new_cyclic(|logs: &Weak<Self>| {
            let logs = logs.clone();
            let writer = thread::spawn(move || write_in_groups(&logs)).thread().clone();
            Self { folder, owner, unwritten: Mutex::default(), files, first_error: Mutex::default(), writer }
        })
    }

    /// `more` holds further fields of the record, each after a comma.
    pub(super) fn append(&self, log: Log, record: &impl Serialize, more: &str) {
        let mut unwritten = self.unwritten.lock();
        let lines = &mut unwritten[log as usize];
        if lines.len() > MAX_UNWRITTEN {
            LOST_LINES.add(1);
            return self.note(io::Error::other("the disk or the reader is too slow, and lines were dropped"));
        }
        if lines.is_empty() {
            self.writer.unpark();
        }
        serde_json::to_writer(&mut *lines, record).expect("records are plain data");
        lines.pop();
        lines.extend_from_slice(more.as_bytes());
        lines.extend_from_slice(b"}\n");
    }

    /// Writes all that is pending. Fails if any line was lost since the last call.
    pub fn flush(&self) -> io::Result<()> {
        self.write_pending();
        self.take_error().map_or(Ok(()), Err)
    }

    pub fn take_error(&self) -> Option<io::Error> {
        self.first_error.lock().take()
    }

    pub fn write_summary(&self, summary: &Summary) -> io::Result<()> {
        let text = format!("{:#}\n", serde_json::to_value(summary)?);
        self.replace_file(SUMMARY_FILE)?.write_all(text.as_bytes())
    }

    /// Empties or makes a file in the folder.
    pub fn replace_file(&self, name: &str) -> io::Result<File> {
        let file = create(&self.folder.as_ref().ok_or(io::ErrorKind::NotADirectory)?.join(name), self.owner)?;
        file.set_len(0)?;
        Ok(file)
    }

    fn write_pending(&self) {
        for (index, (file, lines)) in self.files.lock().iter_mut().enumerate() {
            std::mem::swap(lines, &mut self.unwritten.lock()[index]);
            if let Err(error) = write_whole_lines(file, lines) {
                self.note(error);
            }
            lines.clear();
        }
    }

    fn note(&self, error: io::Error) {
        self.first_error.lock().get_or_insert(error);
    }
}

impl Drop for Logs {
    fn drop(&mut self) {
        self.write_pending();
        self.writer.unpark();
    }
}

/// A full disk takes a part of a line, which would spoil the next one too. That part is taken back.
fn write_whole_lines(file: &mut File, lines: &[u8]) -> io::Result<()> {
    let mut written = 0;
    while written < lines.len() {
        match file.write(&lines[written..]) {
            Ok(count @ 1..) => written += count,
            failed => {
                LOST_LINES.add(memchr::memchr_iter(b'\n', &lines[written..]).count());
                let torn = lines[..written].iter().rev().take_while(|byte| **byte != b'\n').count();
                let _ = file.metadata().and_then(|now| file.set_len(now.len().saturating_sub(torn as u64)));
                return failed.and(Err(io::ErrorKind::WriteZero.into()));
            }
        }
    }
    Ok(())
}

fn open_files(folder: &Path, owner: Owner) -> io::Result<[File; 3]> {
    let open = |name| create(&folder.join(name), owner);
    Ok([open(AUDIT_LOG)?, open(USAGE_LOG)?, open(EVENT_LOG)?])
}

fn write_in_groups(logs: &Weak<Logs>) {
    loop {
        thread::park();
        thread::sleep(GROUP_TIME);
        let Some(logs) = logs.upgrade() else { return };
        logs.write_pending();
    }
}

/// An earlier agent may have been able to write this folder, so links and pipes in it are not followed.
fn create(path: &Path, owner: Owner) -> io::Result<File> {
    let flags = (OFlags::NOFOLLOW | OFlags::NONBLOCK).bits().cast_signed();
    let opened = OpenOptions::new().append(true).create(true).custom_flags(flags).open(path);
    let file = opened.map_err(|error| io::Error::new(error.kind(), format!("{}: {error}", path.display())))?;
    if let Some((user, group)) = owner {
        fchown(&file, Some(user), Some(group))?;
    }
    Ok(file)
}
