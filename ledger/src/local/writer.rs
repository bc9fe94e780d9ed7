//! The one thread that touches the database. It posts the calls once a second, and runs queries in between.

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::{Condvar, Mutex};
use rusqlite::Connection;
use tokio::sync::oneshot;

use super::balances::Balances;
use super::call_log::{self, CallLog};
use super::file::Lock;
use super::journal::{self, Batch, OpenHolds};
use super::{history, tables};
use crate::period::Period;
use crate::{Clock, Details, Error};

const POST_EVERY: Duration = Duration::from_secs(1);

pub(super) type Job = Box<dyn FnOnce(&mut Writer) + Send>;

pub(super) struct Shared {
    pub(super) state: Mutex<State>,
    pub(super) wake: Condvar,
    pub(super) clock: Clock,
    pub(super) runtime: tokio::runtime::Handle,
}

#[derive(Default)]
pub(super) struct State {
    pub(super) balances: Balances,
    /// A ledger in memory has none.
    pub(super) call_log: Option<CallLog>,
    /// A task is about to write the call log.
    pub(super) is_flush_due: bool,
    /// Why the last write failed. Calls are refused until a posting succeeds.
    fault: Option<Error>,
    /// By run. They wait for the next posting, since a commit for each would cost more than a call.
    pub(super) details: Vec<(String, Details)>,
    pub(super) jobs: Vec<Job>,
    pub(super) closing: bool,
    /// Is told when the file has been let go.
    pub(super) closed: Option<oneshot::Sender<Result<(), Error>>>,
}

impl State {
    /// Succeeds once all that has been appended would outlive this process.
    pub(super) fn flush(&mut self) -> Result<(), Error> {
        if let Some(Err(error)) = self.call_log.as_mut().map(CallLog::flush) {
            self.fault = Some(error.into());
        }
        self.health()
    }

    /// Whether more may be written.
    pub(super) fn health(&self) -> Result<(), Error> {
        self.fault.clone().or(self.closing.then(Error::closed)).map_or(Ok(()), Err)
    }
}

pub(super) struct Writer {
    pub(super) db: Connection,
    pub(super) shared: Arc<Shared>,
    /// The file's path and inode.
    file: Option<(PathBuf, Option<u64>)>,
    _lock: Option<Lock>,
    /// That of the call log.
    generation: u64,
    /// The generation before, until it has been posted.
    unposted: Option<Batch>,
    /// Since it last tidied up. An idle server runs no SQL.
    was_asked: bool,
    checkpointed_changes: u64,
}

impl Writer {
    /// Takes over from the server that last had the database.
    pub(super) fn new(
        db: Connection,
        shared: Arc<Shared>,
        path: Option<&Path>,
        lock: Option<Lock>,
    ) -> Result<Self, Error> {
        let unposted = path.map(|path| journal::unposted(&db, path)).transpose()?.unwrap_or_default();
        let generation = journal::recover(&db, &unposted)?;
        shared.state.lock().call_log = path.map(|path| CallLog::open(path, generation)).transpose()?;
        let file = path.map(|path| (path.to_owned(), inode(path)));
        Ok(Self { db, shared, file, _lock: lock, generation, unposted: None, was_asked: true, checkpointed_changes: 0 })
    }

    pub(super) fn work(mut self) {
        let mut next_posting = Instant::now() + POST_EVERY;
        loop {
            let (jobs, closing) = self.wait(next_posting);
            self.was_asked |= !jobs.is_empty();
            jobs.into_iter().for_each(|job| job(&mut self));
            if closing {
                return self.close();
            }
            if Instant::now() >= next_posting {
                next_posting = Instant::now() + POST_EVERY;
                // A failure to post is published, and all is tried again.
                let _ = self.tidy();
            }
        }
    }

    fn wait(&self, deadline: Instant) -> (Vec<Job>, bool) {
        let mut state = self.shared.state.lock();
        self.shared.wake.wait_while_until(&mut state, |state| !state.closing && state.jobs.is_empty(), deadline);
        (std::mem::take(&mut state.jobs), state.closing)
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
        let posted = self.check_file().and_then(|()| {
            self.post_last_generation()?;
            if self.shared.state.lock().balances.has_changes() {
                self.start_generation()?;
            }
            self.post_last_generation()?;
            self.post_details()
        });
        let mut state = self.shared.state.lock();
        state.fault = posted.clone().err();
        posted.map(|()| state.balances.drop_idle_runs())
    }

    /// The same for one day. A reader of a year's days would otherwise have a busy server post 365 times.
    pub(super) fn post_day(&mut self, day: Period) -> Result<(), Error> {
        let is_behind = self.unposted.is_some() || self.shared.state.lock().balances.has_settled_on(day);
        if is_behind { self.post() } else { Ok(()) }
    }

    fn start_generation(&mut self) -> Result<(), Error> {
        let next = self.file.as_ref().map(|(path, _)| CallLog::open(path, self.generation + 1)).transpose()?;
        self.generation += 1;
        let mut state = self.shared.state.lock();
        // If this fails, the fault stands until the posting, which has the same entries.
        let _ = state.flush();
        (state.call_log, self.unposted) = (next, Some(state.balances.take_batch()));
        Ok(())
    }

    fn post_last_generation(&mut self) -> Result<(), Error> {
        if let Some(batch) = &self.unposted {
            journal::post(&self.db, batch, OpenHolds::Carry, self.generation)?;
            self.unposted = None;
        }
        Ok(())
    }

    fn post_details(&self) -> Result<(), Error> {
        let details = std::mem::take(&mut self.shared.state.lock().details);
        let post = || {
            let transaction = self.db.unchecked_transaction()?;
            details.iter().try_for_each(|(run, details)| history::add_details(&self.db, run, details))?;
            transaction.commit()
        };
        let posted = if details.is_empty() { Ok(()) } else { post() };
        Ok(posted.inspect_err(|_| drop(self.shared.state.lock().details.splice(..0, details)))?)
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
        let result = self.post();
        let Self { db, shared, file, _lock: lock, .. } = self;
        let call_log = shared.state.lock().call_log.take();
        if let Some((path, _)) = file.filter(|_| result.is_ok()) {
            call_log::remove(&path);
        }
        drop((call_log, db, lock));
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

impl From<std::io::Error> for Error {
    fn from(error: std::io::Error) -> Self {
        Self::Down(format!("its call log cannot be used: {error}"))
    }
}
