//! Makes each chunk of a reply its own TLS record, as a provider's events are, at one system call for all that are ready.
//!
//! hyper would merge the ready chunks into one record, so [`Separated`] makes it flush after each. [`Wire`], below
//! TLS, holds those flushes back while more is ready.

use std::{
    io,
    pin::Pin,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    task::{Context, Poll},
};

use bytes::Bytes;
use futures_util::{StreamExt, stream::BoxStream};
use http_body::{Body, Frame};
use tokio::{
    io::{AsyncRead, AsyncWrite, BufWriter, ReadBuf},
    net::TcpStream,
};

const HELD_BACK_BYTES: usize = 128 << 10;

#[derive(Default)]
pub(super) struct Controls {
    corked: AtomicBool,
    /// Whether closing the connection resets it.
    pub(super) reset: AtomicBool,
}

pub(super) struct Wire {
    stream: BufWriter<TcpStream>,
    controls: Arc<Controls>,
}

impl Wire {
    pub(super) fn new(stream: TcpStream) -> (Self, Arc<Controls>) {
        let controls = Arc::<Controls>::default();
        (Self { stream: BufWriter::with_capacity(HELD_BACK_BYTES, stream), controls: controls.clone() }, controls)
    }
}

impl Drop for Wire {
    fn drop(&mut self) {
        if self.controls.reset.load(Relaxed) {
            let _ = self.stream.get_ref().set_zero_linger();
        }
    }
}

impl AsyncRead for Wire {
    fn poll_read(mut self: Pin<&mut Self>, cx: &mut Context<'_>, buf: &mut ReadBuf<'_>) -> Poll<io::Result<()>> {
        // rustls does not flush everything that it writes, such as an alert or the end of its handshake.
        if !self.stream.buffer().is_empty() {
            let _ = self.as_mut().poll_flush(cx)?;
        }
        Pin::new(&mut self.stream).poll_read(cx, buf)
    }
}

impl AsyncWrite for Wire {
    fn poll_write(mut self: Pin<&mut Self>, cx: &mut Context<'_>, buf: &[u8]) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.stream).poll_write(cx, buf)
    }

    fn poll_flush(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        if self.controls.corked.load(Relaxed) {
            return Poll::Ready(Ok(()));
        }
        Pin::new(&mut self.stream).poll_flush(cx)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_shutdown(cx)
    }
}

/// A body that is not ready once before each of its frames.
pub(super) struct Separated {
    frames: BoxStream<'static, io::Result<Frame<Bytes>>>,
    next: Option<io::Result<Frame<Bytes>>>,
    controls: Arc<Controls>,
}

impl Separated {
    pub(super) fn new(frames: BoxStream<'static, io::Result<Frame<Bytes>>>, controls: Arc<Controls>) -> Self {
        Self { frames: frames.fuse().boxed(), next: None, controls }
    }
}

impl Body for Separated {
    type Data = Bytes;
    type Error = io::Error;

    fn poll_frame(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<io::Result<Frame<Bytes>>>> {
        if let Some(frame) = self.next.take() {
            self.controls.corked.store(false, Relaxed);
            return Poll::Ready(Some(frame));
        }
        let Some(frame) = std::task::ready!(self.frames.poll_next_unpin(cx)) else { return Poll::Ready(None) };
        // What came before a cut must reach the client first.
        self.controls.corked.store(frame.is_ok(), Relaxed);
        self.next = Some(frame);
        cx.waker().wake_by_ref();
        Poll::Pending
    }
}
