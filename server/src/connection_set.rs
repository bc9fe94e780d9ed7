//! A set of connections that can be closed from outside, oldest first.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, Instant};

use futures_util::future::AbortHandle;
use parking_lot::Mutex;

#[derive(Default)]
pub(crate) struct ConnectionSet {
    members: Mutex<BTreeMap<u64, (Instant, AbortHandle)>>,
    joined: AtomicU64,
}

/// Leaves the set when dropped.
pub(crate) struct Membership(Arc<ConnectionSet>, u64);

impl ConnectionSet {
    /// With `most` members already, the oldest is closed to make room.
    pub(crate) fn join(self: &Arc<Self>, connection: &AbortHandle, most: usize) -> Membership {
        let mut members = self.members.lock();
        if members.len() >= most
            && let Some((_, (_, oldest))) = members.pop_first()
        {
            oldest.abort();
        }
        let number = self.joined.fetch_add(1, Ordering::Relaxed);
        members.insert(number, (Instant::now(), connection.clone()));
        Membership(self.clone(), number)
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.members.lock().is_empty()
    }

    pub(crate) fn close_older_than(&self, age: Duration) {
        let mut members = self.members.lock();
        while let Some(oldest) = members.first_entry().filter(|oldest| oldest.get().0.elapsed() >= age) {
            oldest.remove().1.abort();
        }
    }

    pub(crate) fn close_all(&self) {
        self.close_older_than(Duration::ZERO);
    }
}

impl Drop for Membership {
    fn drop(&mut self) {
        self.0.members.lock().remove(&self.1);
    }
}
