//! One type for every byte stream, so that HTTP and TLS code is compiled once.

use std::io::{self, IoSlice};
use std::mem::MaybeUninit;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use bytes::{BufMut, Bytes};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, ReadBuf};
use tokio::net::TcpStream;
use tokio::time::Sleep;

const SMALL_WRITE: usize = 4096;

pub trait Io: AsyncRead + AsyncWrite + Send + Unpin {}
impl<T: AsyncRead + AsyncWrite + Send + Unpin> Io for T {}

/// Says whether bytes that have just been read from a sandbox may be used.
pub type Check = Arc<dyn Fn() -> bool + Send + Sync>;

/// A connection that can take back bytes which were read to look ahead.
pub struct Wire {
    unread: Bytes,
    transport: Transport,
    extras: Option<Box<Extras>>,
}

/// What only a client's connection has.
#[derive(Default)]
struct Extras {
    check: Option<Check>,
    write_timeout: Option<Duration>,
    /// Runs while the peer takes no bytes.
    stall: Option<Pin<Box<Sleep>>>,
    held: Option<Box<dyn Send + Sync>>,
}

enum Transport {
    /// Kept apart because a bare socket can be spliced.
    Tcp(TcpStream),
    Layered(Box<dyn Io>),
}

impl Wire {
    pub fn tcp(stream: TcpStream) -> Self {
        // Events are small and must not wait for each other. A socket that refuses this is about to fail anyway.
        let _ = stream.set_nodelay(true);
        Self::over(Transport::Tcp(stream))
    }

    pub fn layered(io: impl Io + 'static) -> Self {
        Self::over(Transport::Layered(Box::new(io)))
    }

    fn over(transport: Transport) -> Self {
        Self { unread: Bytes::new(), transport, extras: None }
    }

    /// Keeps `held` for as long as the connection lives.
    pub fn holding(mut self, held: impl Send + Sync + 'static) -> Self {
        self.extras.get_or_insert_default().held = Some(Box::new(held));
        self
    }

    /// Fails a write that the peer keeps waiting for so long.
    pub fn with_write_timeout(mut self, timeout: Duration) -> Self {
        self.extras.get_or_insert_default().write_timeout = Some(timeout);
        self
    }

    /// Fails each read after which `check` says no, and discards its bytes.
    pub fn with_check(mut self, check: Option<Check>) -> Self {
        self.extras.get_or_insert_default().check = check;
        self
    }

    /// Whoever reads from the bare socket must call the result before the bytes go on.
    pub fn checker(&self) -> impl Fn() -> io::Result<()> + Send {
        let check = self.extras.as_ref().and_then(|extras| extras.check.as_ref());
        move || if check.is_none_or(|check| check()) { Ok(()) } else { Err(io::ErrorKind::PermissionDenied.into()) }
    }

    fn timed(&mut self, cx: &mut Context<'_>, written: Poll<io::Result<usize>>) -> Poll<io::Result<usize>> {
        let Some(Extras { write_timeout: Some(patience), stall, .. }) = self.extras.as_deref_mut() else {
            return written;
        };
        if written.is_ready() {
            *stall = None;
            return written;
        }
        let stall = stall.get_or_insert_with(|| Box::pin(tokio::time::sleep(*patience)));
        stall.as_mut().poll(cx).map(|()| Err(io::ErrorKind::TimedOut.into()))
    }

    /// Makes `bytes` the next to be read.
    pub fn unread(&mut self, bytes: &[u8]) {
        if !bytes.is_empty() {
            self.unread = [bytes, &self.unread].concat().into();
        }
    }

    pub(crate) fn has_unread(&self) -> bool {
        !self.unread.is_empty()
    }

    /// The next `count` bytes, if they have all been read ahead.
    pub(crate) fn take_exactly(&mut self, count: u64) -> Option<Bytes> {
        (count <= self.unread.len() as u64).then(|| self.unread.split_to(count as usize))
    }

    pub fn take_unread(&mut self) -> Bytes {
        std::mem::take(&mut self.unread)
    }

    /// The socket, if nothing lies between it and the reader.
    pub fn bare(&self) -> Option<&TcpStream> {
        match &self.transport {
            Transport::Tcp(stream) if self.unread.is_empty() => Some(stream),
            _ => None,
        }
    }

    /// Takes the bare socket off the runtime. The wire then only holds what it was given to hold.
    #[cfg(target_os = "linux")]
    pub(crate) fn take_socket(&mut self) -> io::Result<std::net::TcpStream> {
        match std::mem::replace(&mut self.transport, Transport::Layered(Box::new(tokio::io::empty()))) {
            Transport::Tcp(stream) => stream.into_std(),
            Transport::Layered(_) => Err(io::ErrorKind::Unsupported.into()),
        }
    }

    /// Reads while more is known to be on its way.
    ///
    /// After a short read Tokio waits for the kernel's next word, so every other upload gets its turn and all are in
    /// memory at once. But a read makes room, which a sender on this machine has filled by the time that it returns.
    pub(crate) fn poll_read_more(
        &mut self,
        cx: &mut Context<'_>,
        buf: &mut ReadBuf<'_>,
        most: u64,
    ) -> Poll<io::Result<()>> {
        let before = buf.filled().len();
        let Some(stream) = self.bare() else { return Pin::new(&mut self.take(most)).poll_read(cx, buf) };
        loop {
            ready!(stream.poll_read_ready(cx))?;
            match stream.try_read_buf(&mut (&mut *buf).limit(most.try_into().unwrap_or(usize::MAX))) {
                Err(error) if error.kind() == io::ErrorKind::WouldBlock => {}
                read => {
                    return Poll::Ready(read.and_then(|_| self.checker()()).inspect_err(|_| buf.set_filled(before)));
                }
            }
        }
    }

    fn io(&mut self) -> Pin<&mut dyn Io> {
        Pin::new(match &mut self.transport {
            Transport::Tcp(stream) => stream,
            Transport::Layered(io) => io.as_mut(),
        })
    }
}

/// Moves as much of `bytes` into `buf` as fits. Their memory is freed with the last of them.
pub(crate) fn hand_over(bytes: &mut Bytes, buf: &mut ReadBuf<'_>) {
    buf.put_slice(&bytes.split_to(bytes.len().min(buf.remaining())));
}

impl AsyncRead for Wire {
    fn poll_read(mut self: Pin<&mut Self>, cx: &mut Context<'_>, buf: &mut ReadBuf<'_>) -> Poll<io::Result<()>> {
        if self.unread.is_empty() {
            let before = buf.filled().len();
            ready!(self.io().poll_read(cx, buf))?;
            return Poll::Ready(self.checker()().inspect_err(|_| buf.set_filled(before)));
        }
        hand_over(&mut self.unread, buf);
        Poll::Ready(Ok(()))
    }
}

impl AsyncWrite for Wire {
    fn poll_write(mut self: Pin<&mut Self>, cx: &mut Context<'_>, buf: &[u8]) -> Poll<io::Result<usize>> {
        let written = self.io().poll_write(cx, buf);
        self.timed(cx, written)
    }

    fn poll_write_vectored(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        bufs: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        // A vectored write goes through the kernel's file layer, which costs more than joining a few small pieces.
        let written = match bufs {
            [only] => self.io().poll_write(cx, only),
            _ if bufs.iter().map(|piece| piece.len()).sum::<usize>() <= SMALL_WRITE => {
                let mut room = [const { MaybeUninit::uninit() }; SMALL_WRITE];
                let mut joined = ReadBuf::uninit(&mut room);
                bufs.iter().for_each(|piece| joined.put_slice(piece));
                self.io().poll_write(cx, joined.filled())
            }
            _ => self.io().poll_write_vectored(cx, bufs),
        };
        self.timed(cx, written)
    }

    fn is_write_vectored(&self) -> bool {
        true
    }

    fn poll_flush(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        self.io().poll_flush(cx)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        self.io().poll_shutdown(cx)
    }
}
