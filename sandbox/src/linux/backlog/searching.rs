//! Searches the backlog while the command runs. The network waits meanwhile, and a key ends the run.
//!
//! It waits for all of the search, and not only for files that have been opened. So neither a model nor a server can
//! tell the command to read a key and destroy the file before the search gets there.

use std::{
    io,
    path::{Path, PathBuf},
    sync::{Arc, atomic::Ordering::Relaxed},
    thread::{self, JoinHandle},
};

use parking_lot::Mutex;

use super::{Backlog, Item};
use crate::{
    OutboundHold,
    linux::{Handle, files},
};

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
        self.thread = Some(thread::Builder::new().spawn(move || shared.search(&sandbox))?);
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

    fn search(&self, sandbox: &Handle) {
        let mut level = std::mem::take(&mut *self.backlog.left.lock());
        while !level.is_empty() && !self.is_stopped() {
            level = files::in_parallel(&level, 1, |item| self.visit(item, sandbox)).into_iter().flatten().collect();
        }
        let is_complete = !self.is_stopped();
        self.current.lock().take_if(|_| is_complete);
        self.backlog.clean.save(is_complete);
    }

    /// Returns what lies below the item.
    fn visit(&self, item: &Item, sandbox: &Handle) -> Vec<Item> {
        if self.is_stopped() {
            return Vec::new();
        }
        *self.current.lock() = Some(item.0.clone());
        let (found, outcome) = self.backlog.visit(item);
        let breach = match (found.holders.first(), outcome) {
            (Some((file, key)), _) => exposed(file, key),
            (None, Ok(())) => return found.below,
            _ if self.is_stopped() => return Vec::new(),
            (None, Err(error)) => format!(
                "The run was ended: {:?} cannot be searched for your keys ({error}). If it holds none, pass it to \
                 --skip-search.",
                item.0
            ),
        };
        self.breach.lock().get_or_insert(breach);
        self.stop();
        sandbox.kill();
        Vec::new()
    }
}

fn exposed(file: &Path, key: &str) -> String {
    format!(
        "The run was ended: the real value of {key} is in {file:?}, which was searched only after the start. Nothing \
         has left by the network, but the command may have printed or stored what it read, so replace the key. The \
         next run here searches everything before it starts."
    )
}
