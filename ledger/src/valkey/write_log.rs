//! What this replica has lately written, kept so that it can be put back after a fail-over.

use std::collections::{HashMap, VecDeque};
use std::time::{Duration, Instant};

use serde::Serialize;

/// Far longer than a working Valkey replica lags: its primary drops it after a minute.
const KEEP_FOR: Duration = Duration::from_secs(300);
const KEEP_BYTES: usize = 16 << 20;
/// The most that is sent in one request.
const CHUNK_BYTES: usize = 512 << 10;

#[derive(Default)]
pub(super) struct WriteLog {
    batches: VecDeque<Batch>,
    bytes: usize,
    /// The number of the last batch that wrote.
    pub(super) written: u64,
    /// The number of the last batch that has been dropped for age or room.
    forgotten: u64,
    /// The store's count of writes, as last seen.
    writes: u64,
    /// How far each other replica had written, and when that was last heard. It shows what a dead one has lost.
    seen: HashMap<String, (u64, Instant)>,
}

#[derive(Serialize)]
struct Batch {
    number: u64,
    /// Orders it among the batches of all replicas.
    writes: u64,
    /// The JSON of the operations that wrote.
    ops: Box<str>,
    #[serde(skip)]
    at: Instant,
}

/// This replica's writes with numbers above `after`, up to and including `through`.
#[derive(Serialize)]
pub(super) struct Replay<'a> {
    after: u64,
    pub(super) through: u64,
    batches: Vec<&'a Batch>,
    /// Some of them have been dropped.
    forgot: bool,
    writes: u64,
    seen: HashMap<&'a str, u64>,
}

impl WriteLog {
    /// Notes a batch that the store has run. `ops` is `None` if it wrote nothing.
    pub(super) fn note(&mut self, number: u64, writes: u64, ops: Option<String>, seen: HashMap<String, u64>) {
        let at = Instant::now();
        self.writes = writes;
        if let Some(ops) = ops {
            (self.written, self.bytes) = (number, self.bytes + ops.len() + size_of::<Batch>());
            self.batches.push_back(Batch { number, writes, ops: ops.into(), at });
        }
        while let Some(old) = self.batches.pop_front_if(|old| self.bytes > KEEP_BYTES || at - old.at > KEEP_FOR) {
            (self.forgotten, self.bytes) = (old.number, self.bytes - old.ops.len() - size_of::<Batch>());
        }
        self.seen.extend(seen.into_iter().map(|(replica, written)| (replica, (written, at))));
        self.seen.retain(|_, (_, heard)| at - *heard <= KEEP_FOR);
    }

    pub(super) fn replay(&self, after: u64) -> Replay<'_> {
        let mut missing = self.batches.range(self.batches.partition_point(|batch| batch.number <= after)..);
        let (mut batches, mut bytes) = (Vec::new(), 0);
        while let Some(batch) = missing.next().filter(|_| bytes < CHUNK_BYTES) {
            bytes += batch.ops.len();
            batches.push(batch);
        }
        Replay {
            after,
            through: batches.last().map_or(self.written.max(after), |batch| batch.number),
            batches,
            forgot: after < self.forgotten,
            writes: self.writes,
            seen: self.seen.iter().map(|(replica, (written, _))| (replica.as_str(), *written)).collect(),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_is_bounded_and_says_when_it_no_longer_has_what_the_store_lacks() {
        let mut log = WriteLog::default();
        (1..=40).for_each(|number| log.note(number, number, Some("x".repeat(1 << 20)), HashMap::new()));
        assert!(log.bytes <= KEEP_BYTES);
        let sent = |after| (log.replay(after).through, log.replay(after).forgot);
        assert_eq!([sent(3), sent(25), sent(39), sent(40)], [(26, true), (26, false), (40, false), (40, false)]);
    }
}
