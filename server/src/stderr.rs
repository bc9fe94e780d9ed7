//! The server's own messages go to stderr through a queue, so that a reader that stalls holds up no call.

use std::io::{self, Write};
use std::sync::LazyLock;
use std::sync::mpsc::{self, SyncSender};
use std::time::Duration;

use tollgate_proxy::journal::LOST_LINES;

const MAX_WAITING: usize = 4096;
const FLUSH_WITHIN: Duration = Duration::from_secs(2);

enum Item {
    Message(Vec<u8>),
    /// Is dropped once all before it is written.
    Flush(#[expect(dead_code, reason = "its receiver sees it dropped")] mpsc::Sender<()>),
}

static QUEUE: LazyLock<SyncSender<Item>> = LazyLock::new(|| {
    let (queue, items) = mpsc::sync_channel(MAX_WAITING);
    std::thread::spawn(move || {
        for item in items {
            if matches!(&item, Item::Message(message) if io::stderr().write_all(message).is_err()) {
                LOST_LINES.add(1);
            }
        }
    });
    queue
});

/// Each write is one message.
pub struct QueuedStderr;

impl QueuedStderr {
    /// Waits a moment for what is queued, before the process ends.
    pub fn drain() {
        let (done, waiting) = mpsc::channel();
        if QUEUE.try_send(Item::Flush(done)).is_ok() {
            let _ = waiting.recv_timeout(FLUSH_WITHIN);
        }
    }
}

impl Write for QueuedStderr {
    fn write(&mut self, message: &[u8]) -> io::Result<usize> {
        if QUEUE.try_send(Item::Message(message.to_vec())).is_err() {
            LOST_LINES.add(1);
        }
        Ok(message.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
