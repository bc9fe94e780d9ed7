//! Keeps what is read from a connection waiting, with no thread blocked meanwhile.

use std::io;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use bytes::Bytes;
use futures_util::future::BoxFuture;
use tokio::io::{AsyncRead, ReadBuf};
use tokio::net::TcpStream;

use crate::wire::{Wire, hand_over};

const PAUSE: Duration = Duration::from_millis(20);

/// Says whether the bytes that have been read up to now must wait.
#[derive(Clone)]
pub struct Hold(pub Arc<dyn Fn() -> bool + Send + Sync>);

impl Hold {
    pub async fn wait(self) {
        while (self.0)() {
            tokio::time::sleep(PAUSE).await;
        }
    }

    /// `stream`, each read from which waits for the hold.
    pub fn on(&self, stream: TcpStream) -> Wire {
        // Events are small and must not wait for each other. A socket that refuses this is about to fail anyway.
        let _ = stream.set_nodelay(true);
        let (source, sink) = stream.into_split();
        Wire::layered(tokio::io::join(Held { source, hold: self.clone(), bytes: Bytes::new(), waiting: None }, sink))
    }
}

struct Held<R> {
    source: R,
    hold: Hold,
    /// They were read during a hold.
    bytes: Bytes,
    waiting: Option<BoxFuture<'static, ()>>,
}

impl<R: AsyncRead + Unpin> AsyncRead for Held<R> {
    fn poll_read(mut self: Pin<&mut Self>, cx: &mut Context<'_>, buf: &mut ReadBuf<'_>) -> Poll<io::Result<()>> {
        if self.bytes.is_empty() {
            let before = buf.filled().len();
            ready!(Pin::new(&mut self.source).poll_read(cx, buf))?;
            if buf.filled().len() == before || !(self.hold.0)() {
                return Poll::Ready(Ok(()));
            }
            self.bytes = Bytes::copy_from_slice(&buf.filled()[before..]);
            self.waiting = Some(Box::pin(self.hold.clone().wait()));
            buf.set_filled(before);
        }
        if let Some(waiting) = &mut self.waiting {
            ready!(waiting.as_mut().poll(cx));
            self.waiting = None;
        }
        hand_over(&mut self.bytes, buf);
        Poll::Ready(Ok(()))
    }
}

#[cfg(test)]
mod tests {
    use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

    use tokio::io::AsyncReadExt;

    use super::*;

    #[tokio::test]
    async fn a_hold_that_begins_in_mid_stream_delays_bytes_and_loses_none() {
        static IS_ON: AtomicBool = AtomicBool::new(false);
        let hold = Hold(Arc::new(|| IS_ON.load(Relaxed)));
        let mut held = Held { source: &b"abcd"[..], hold, bytes: Bytes::new(), waiting: None };
        assert_eq!(held.read_u8().await.unwrap(), b'a');
        IS_ON.store(true, Relaxed);
        assert!(tokio::time::timeout(3 * PAUSE, held.read(&mut [0; 2])).await.is_err());
        IS_ON.store(false, Relaxed);
        let mut rest = String::new();
        held.read_to_string(&mut rest).await.unwrap();
        assert_eq!(rest, "bcd");
    }
}
