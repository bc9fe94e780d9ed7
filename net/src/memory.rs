//! Limits on the request bodies that are in memory at once. A body is charged in steps, as it arrives.
//!
//! Uploads that each held a part of what they need could wait for each other for ever. So the size of one body is set
//! aside from each limit, and one upload at a time may use it to finish.

use std::sync::Arc;

use parking_lot::Mutex;
use tokio::sync::Notify;

/// The limit on a request's body, before and after decompression. It is twice what Anthropic accepts.
pub const MAX_BODY: usize = 64 << 20;
/// A quarter of the overall limit is kept for runs that hold little. This many of them fit in it.
const LIGHT_RUNS: usize = 32;

/// The memory of one run, or of all runs together.
pub struct MemoryLimit {
    /// In bytes, without what is set aside.
    shared: usize,
    used: Mutex<Used>,
    freed: Notify,
}

#[derive(Clone, Copy, Default)]
struct Used {
    bytes: usize,
    /// An upload has taken what is set aside.
    spare: bool,
}

impl MemoryLimit {
    pub fn new(bytes: usize) -> Arc<Self> {
        let shared = bytes.saturating_sub(MAX_BODY).max(bytes / 4);
        Arc::new(Self { shared, used: Mutex::default(), freed: Notify::new() })
    }
}

/// What one body holds of one limit.
struct Share {
    limit: Arc<MemoryLimit>,
    held: Used,
}

impl Share {
    /// Waits until `bytes` fit under `ceiling`, or the spare is this body's. Returns the use of the whole limit.
    async fn grow(&mut self, bytes: usize, ceiling: usize) -> Used {
        loop {
            let freed = self.limit.freed.notified();
            {
                let mut used = self.limit.used.lock();
                if !self.held.spare && used.bytes + bytes <= ceiling {
                    used.bytes += bytes;
                    self.held.bytes += bytes;
                    return *used;
                }
                if self.held.spare || !used.spare {
                    (used.spare, self.held.spare) = (true, true);
                    return *used;
                }
            }
            freed.await;
        }
    }
}

impl Drop for Share {
    fn drop(&mut self) {
        let mut used = self.limit.used.lock();
        *used = Used { bytes: used.bytes - self.held.bytes, spare: used.spare && !self.held.spare };
        drop(used);
        self.limit.freed.notify_waiters();
    }
}

/// The memory of one body, which is given back when this is dropped.
pub struct BodyMemory {
    own: Share,
    overall: Option<Share>,
}

impl BodyMemory {
    pub fn new(own: &Arc<MemoryLimit>, overall: Option<&Arc<MemoryLimit>>) -> Self {
        let share = |limit: &Arc<MemoryLimit>| Share { limit: limit.clone(), held: Used::default() };
        Self { own: share(own), overall: overall.map(share) }
    }

    pub async fn grow(&mut self, bytes: usize) {
        // Every run may be waiting for this body, so it must wait for nothing.
        if self.overall.as_ref().is_some_and(|overall| overall.held.spare) {
            return;
        }
        let run = self.own.grow(bytes, self.own.limit.shared).await;
        if let Some(overall) = &mut self.overall {
            let (all, kept) = (overall.limit.shared, overall.limit.shared / 4);
            let is_light = !run.spare && run.bytes <= kept / LIGHT_RUNS;
            overall.grow(bytes, if is_light { all } else { all - kept }).await;
        }
    }
}

#[cfg(test)]
mod tests {
    use futures_util::FutureExt;

    use super::*;

    const MIB: usize = 1 << 20;

    #[test]
    fn runs_that_take_all_they_can_leave_room_for_the_calls_of_others() {
        let overall = MemoryLimit::new(512 * MIB);
        let mut hoarded = Vec::new();
        for run in [(); 20].map(|()| MemoryLimit::new(128 * MIB)) {
            for _ in 0..200 {
                let mut body = BodyMemory::new(&run, Some(&overall));
                hoarded.extend(body.grow(MIB).now_or_never().map(|()| body));
            }
        }
        let grown = |bytes| BodyMemory::new(&MemoryLimit::new(128 * MIB), Some(&overall)).grow(bytes).now_or_never();
        assert_eq!((grown(3 * MIB), grown(30 * MIB)), (Some(()), None));
        drop(hoarded);
        assert_eq!((grown(30 * MIB), overall.used.lock().bytes), (Some(()), 0));
    }

    #[test]
    fn uploads_never_wait_for_each_other_for_ever() {
        for seed in 0..200 {
            let mut random = fastrand::Rng::with_seed(seed);
            let (overall, runs) = (MemoryLimit::new(128 * MIB), [(); 3].map(|()| MemoryLimit::new(96 * MIB)));
            let upload = |_| {
                let (mut body, pieces) =
                    (BodyMemory::new(&runs[random.usize(..3)], Some(&overall)), random.usize(..64));
                Box::pin(async move {
                    for _ in 0..pieces {
                        body.grow(MIB).await;
                        tokio::task::yield_now().await;
                    }
                })
            };
            let mut uploads: Vec<_> = (0..12).map(upload).collect();
            (0..12 * 64 * 2).for_each(|_| uploads.retain_mut(|upload| upload.now_or_never().is_none()));
            assert_eq!(uploads.len(), 0, "seed {seed}");
        }
    }
}
