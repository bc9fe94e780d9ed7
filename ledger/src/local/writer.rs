//! The one thread that touches the database. It commits the balances in groups, and runs queries in between.

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::{Condvar, Mutex};
use rusqlite::Connection;
use tokio::sync::{oneshot, watch};

use super::balances::Balances;
use super::file::Lock;
use super::history::RunUsage;
use super::journal::{self, OpenHolds};
use super::tables;
use crate::{Clock, Error};

/// Commits are at least this far apart, so that under load each serves many calls.
const COMMIT_GAP: Duration = Duration::from_millis(1);
/// How soon changes are stored when nobody waits for them.
const COMMIT_WITHIN: Duration = Duration::from_millis(20);
const POST_EVERY: Duration = Duration::from_secs(1);

pub(super) type Job = Box<dyn FnOnce(&mut Writer) + Send>;

pub(super) struct Shared {
    pub(super) state: Mutex<State>,
    pub(super) wake: Condvar,
    pub(super) progress: watch::Sender<Progress>,
    pub(super) clock: Clock,
}

#[derive(Default)]
pub(super) struct State {
    pub(super) balances: Balances,
    pub(super) jobs: Vec<Job>,
    /// Counts the batches taken so far.
    pub(super) batches: u64,
    /// The balances' changes should be stored at once.
    pub(super) urgent: bool,
    pub(super) closing: bool,
    /// Is told when the file has been let go.
    pub(super) closed: Option<oneshot::Sender<Result<(), Error>>>,
}

#[derive(Default)]
pub(super) struct Progress {
    /// The last batch that was tried.
    pub(super) batch: u64,
    /// Why it failed. The next batch has its changes again.
    pub(super) fault: Option<Error>,
}

impl Shared {
    pub(super) fn commit_soon(&self, state: &mut State) {
        if !std::mem::replace(&mut state.urgent, true) {
            self.wake.notify_one();
        }
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Commit {
    Routine,
    /// It also takes the models of all charges so far, so that history and totals are posted together.
    BeforePosting,
    /// Likewise, and nothing is stored ahead.
    Last,
}

pub(super) struct Writer {
    pub(super) db: Connection,
    pub(super) shared: Arc<Shared>,
    /// The file's path and inode.
    file: Option<(PathBuf, Option<u64>)>,
    _lock: Option<Lock>,
    unposted: bool,
    /// The models of the charges that are in the journal, or in a batch that will be tried again.
    usage: Vec<RunUsage>,
    /// Since it last tidied up. An idle server runs no SQL.
    was_asked: bool,
    checkpointed_changes: u64,
}

impl Writer {
    pub(super) fn new(db: Connection, shared: Arc<Shared>, path: Option<&Path>, lock: Option<Lock>) -> Self {
        let file = path.map(|path| (path.to_owned(), inode(path)));
        Self {
            db,
            shared,
            file,
            _lock: lock,
            usage: Vec::new(),
            unposted: false,
            was_asked: true,
            checkpointed_changes: 0,
        }
    }

    pub(super) fn work(mut self) {
        let (mut committed, mut posted) = (Instant::now(), Instant::now());
        loop {
            let (jobs, closing) = self.wait(committed, posted);
            if self.shared.state.lock().balances.has_changes() {
                std::thread::sleep(COMMIT_GAP.saturating_sub(committed.elapsed()));
                committed = Instant::now();
                // A failure is published, and tried again.
                let _ = self.commit(Commit::Routine);
            }
            self.was_asked |= !jobs.is_empty();
            jobs.into_iter().for_each(|job| job(&mut self));
            if closing {
                return self.close();
            }
            if posted.elapsed() >= POST_EVERY {
                posted = Instant::now();
                // The journal stays as it is, and holds all that is needed.
                let _ = self.tidy();
            }
        }
    }

    fn wait(&self, committed: Instant, posted: Instant) -> (Vec<Job>, bool) {
        let mut state = self.shared.state.lock();
        while !state.urgent && !state.closing && state.jobs.is_empty() {
            let deadline = if state.balances.has_changes() { committed + COMMIT_WITHIN } else { posted + POST_EVERY };
            if self.shared.wake.wait_until(&mut state, deadline).timed_out() {
                break;
            }
        }
        (std::mem::take(&mut state.jobs), state.closing)
    }

    fn commit(&mut self, purpose: Commit) -> Result<(), Error> {
        let (batch, number) = {
            let mut state = self.shared.state.lock();
            state.urgent = false;
            state.batches += 1;
            if purpose != Commit::Routine {
                state.balances.take_usage(&mut self.usage);
            }
            (state.balances.take_batch((self.shared.clock)(), purpose != Commit::Last), state.batches)
        };
        let result = self.check_file().and_then(|()| Ok(journal::append(&self.db, &batch.entries)?));
        self.unposted |= !batch.entries.is_empty();
        match result {
            Ok(()) => self.shared.state.lock().balances.batch_written(&batch),
            Err(_) => self.shared.state.lock().balances.batch_failed(&batch),
        }
        self.shared.progress.send_replace(Progress { batch: number, fault: result.clone().err() });
        result
    }

    /// Writes to a file that has been removed would succeed, and be lost.
    fn check_file(&self) -> Result<(), Error> {
        match &self.file {
            Some((path, ours)) if inode(path) != *ours => Err(Error::Down(format!(
                "{} was removed or replaced while in use. Put it back, or restart the server to go on without it.",
                path.display()
            ))),
            _ => Ok(()),
        }
    }

    /// Brings the tables up to date with every settlement so far.
    pub(super) fn post(&mut self) -> Result<(), Error> {
        self.post_after(Commit::BeforePosting)
    }

    fn post_after(&mut self, commit: Commit) -> Result<(), Error> {
        self.commit(commit)?;
        if self.unposted || !self.usage.is_empty() {
            journal::post(&self.db, OpenHolds::Carry(&self.usage))?;
            self.usage.clear();
            self.unposted = false;
        }
        self.shared.state.lock().balances.drop_idle_runs();
        Ok(())
    }

    fn tidy(&mut self) -> Result<(), Error> {
        // Even after a failure: on a full disk, a checkpoint lets the log be used again from its start.
        let mut posted = self.post();
        if posted.is_ok() && std::mem::take(&mut self.was_asked) {
            posted = tables::retire_expired(&self.db, (self.shared.clock)()).map_err(Error::from);
        }
        if posted.is_err() || self.db.total_changes() != self.checkpointed_changes {
            self.db.execute_batch("PRAGMA wal_checkpoint(PASSIVE)")?;
            self.checkpointed_changes = self.db.total_changes();
        }
        posted
    }

    fn close(mut self) {
        let result = self.post_after(Commit::Last);
        let Self { db, shared, _lock: lock, .. } = self;
        drop((db, lock));
        shared.progress.send_replace(Progress { batch: u64::MAX, fault: Some(Error::closed()) });
        if let Some(waiter) = shared.state.lock().closed.take() {
            let _ = waiter.send(result);
        }
    }
}

fn inode(path: &Path) -> Option<u64> {
    path.metadata().ok().map(|metadata| metadata.ino())
}

impl From<rusqlite::Error> for Error {
    fn from(error: rusqlite::Error) -> Self {
        Self::Down(error.to_string())
    }
}
