//! Searches the backlog while the command runs. The network waits meanwhile, and a key ends the run.
//!
//! It waits for all of the search, and not only for files that have been opened. So neither a model nor a server can
//! tell the command to read a key and destroy the file before the search gets there.

use std::{
    collections::BTreeSet,
    io,
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
    sync::{Arc, atomic::Ordering::Relaxed},
    thread::{self, JoinHandle},
};

use parking_lot::Mutex;
use rustix::time::{ClockId, clock_gettime};

use super::{Alarm, Backlog, Form, Item, level_by_level};
use crate::{OutboundHold, linux::Handle};

pub(in crate::linux) struct Searching {
    shared: Arc<Shared>,
    thread: Option<JoinHandle<()>>,
}

struct Shared {
    backlog: Backlog,
    /// What was last taken up. It is `None` only once everything has been found clean.
    current: Mutex<Option<PathBuf>>,
    /// Why the run was ended.
    breach: Mutex<Option<String>>,
}

impl Searching {
    /// `None` if the start has got through all of it.
    pub(in crate::linux) fn of(mut backlog: Backlog) -> Option<Self> {
        let Some((first, _)) = backlog.left.get_mut().first().cloned() else {
            backlog.clean.save(true);
            return None;
        };
        let shared = Shared { backlog, current: Some(first).into(), breach: Mutex::default() };
        Some(Self { shared: Arc::new(shared), thread: None })
    }

    pub(in crate::linux) fn hold(&self) -> OutboundHold {
        let shared = self.shared.clone();
        Arc::new(move || shared.current.lock().clone())
    }

    pub(in crate::linux) fn start(&mut self, sandbox: Handle) -> io::Result<()> {
        let shared = self.shared.clone();
        shared.backlog.allowance.0.store(i64::MAX, Relaxed);
        let began = clock_gettime(ClockId::RealtimeCoarse);
        self.thread =
            Some(thread::Builder::new().spawn(move || shared.search(&sandbox, (began.tv_sec, began.tv_nsec)))?);
        Ok(())
    }

    /// Returns why the run was ended. If the search was not done, the hold stays, so the last bytes do not leave.
    pub(in crate::linux) fn finish(self) -> Option<String> {
        self.shared.stop();
        self.thread?.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic));
        self.shared.breach.lock().take()
    }
}

impl Shared {
    fn stop(&self) {
        self.backlog.allowance.0.store(-1, Relaxed);
    }

    fn is_stopped(&self) -> bool {
        self.backlog.allowance.check(0).is_err()
    }

    fn search(&self, sandbox: &Handle, began: (i64, i64)) {
        let Backlog { left, clean, .. } = &self.backlog;
        let is_changed =
            |path: &Path| !path.symlink_metadata().is_ok_and(|found| (found.ctime(), found.ctime_nsec()) < began);
        let raise = |path: &Path, alarm| {
            match alarm {
                // Test suites make such files.
                Alarm::Closed if is_changed(path) => return,
                Alarm::Closed | Alarm::Key(_) => clean.note_key(),
                Alarm::Failed(_) => {}
            }
            self.breach.lock().get_or_insert(breach_for(path, alarm));
            self.stop();
            sandbox.kill();
        };
        let visit = |item: &Item| {
            if self.is_stopped() {
                return Vec::new();
            }
            *self.current.lock() = Some(item.0.clone());
            self.backlog.visit(item, &raise)
        };
        // A build may move a folder that is still to be searched, and git may pack its objects anew.
        let (first, again) = (std::mem::take(&mut *left.lock()), Mutex::new(BTreeSet::new()));
        level_by_level(first, 1, |item| {
            let below = visit(item);
            if !self.is_stopped() && is_changed(&item.0) {
                again.lock().extend(self.folder_around(item));
            }
            below
        });
        level_by_level(again.into_inner().into_iter().map(|folder| (folder, Form::Folder)).collect(), 1, visit);
        // Some of it is left if a file claims to be larger than any allowance.
        let is_complete = !self.is_stopped() && left.lock().is_empty();
        self.current.lock().take_if(|_| is_complete);
        clean.save(is_complete);
    }

    /// Where the item's content can have gone.
    fn folder_around(&self, (path, form): &Item) -> Option<PathBuf> {
        match form {
            Form::Objects { .. } => path.ancestors().nth(2).map(Into::into),
            _ => self.backlog.roots.iter().find(|root| path.starts_with(root) && root.is_dir()).cloned(),
        }
    }
}

fn breach_for(path: &Path, alarm: Alarm) -> String {
    match alarm {
        Alarm::Key(key) => format!(
            "The run was ended: the real value of {key} is in {path:?}, which was searched only after the start. \
             Nothing has left by the network, but the command may have printed or stored what it read, so replace \
             the key."
        ),
        Alarm::Closed => format!(
            "The run was ended: {path:?} cannot be searched for your keys, since its mode forbids reading. Start again, \
             and it will look empty."
        ),
        Alarm::Failed(error) => format!(
            "The run was ended: {path:?} cannot be searched for your keys: {error}. Repair or remove it, or pass it to \
             --skip-search."
        ),
    }
}
