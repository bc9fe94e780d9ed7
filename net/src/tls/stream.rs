//! Moves a connection's records between its socket and its reader or writer.

use std::io::{self, IoSlice};
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use bytes::Bytes;
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};

use super::invalid;
use super::records::Records;
use crate::scratch;
use crate::wire::{Wire, hand_over};

/// Sealed at once. The usual conversation then takes one system call.
const MAX_WRITE: usize = 256 * 1024;
const MAX_PIECES: usize = 20;
/// Reads that bring no data before other tasks get their turn.
const MAX_IDLE_READS: usize = 16;

pub(super) struct Stream {
    wire: Wire,
    records: Records,
    /// The start of a record.
    carried: Vec<u8>,
    /// Data for which the reader had no room.
    surplus: Bytes,
    /// Told once the data before it has been read, and from then on.
    failure: Option<rustls::Error>,
    /// Of the first record that waits to go out.
    written: usize,
    has_closed: bool,
}

impl Stream {
    pub(super) fn new(wire: Wire, records: Records) -> Self {
        Self { wire, records, carried: Vec::new(), surplus: Bytes::new(), failure: None, written: 0, has_closed: false }
    }

    /// Reads once, and opens the records that are then whole.
    fn poll_open(&mut self, cx: &mut Context<'_>, scratch: &mut [u8], buf: &mut ReadBuf<'_>) -> Poll<io::Result<()>> {
        let start = self.carried.len();
        let mut room = ReadBuf::new(&mut scratch[start..]);
        ready!(Pin::new(&mut self.wire).poll_read(cx, &mut room))?;
        let end = start + room.filled().len();
        if end == start {
            // Otherwise anyone on the way could cut a reply short unseen.
            let message = "the server closed the connection without ending its TLS session";
            return Poll::Ready(Err(io::Error::new(io::ErrorKind::UnexpectedEof, message)));
        }
        scratch[..start].copy_from_slice(&self.carried);
        let mut surplus = Vec::new();
        let opened = self.records.open(&mut scratch[..end], |data| {
            let (now, later) = data.split_at(data.len().min(buf.remaining()));
            buf.put_slice(now);
            if !later.is_empty() {
                surplus.reserve(if surplus.is_empty() { end } else { 0 });
                surplus.extend_from_slice(later);
            }
        });
        self.surplus = surplus.into();
        match opened {
            Ok(rest) => self.carried = rest.to_vec(),
            Err(failure) => self.failure = Some(failure),
        }
        Poll::Ready(Ok(()))
    }

    fn poll_send(&mut self, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        let outgoing = &mut self.records.outgoing;
        while !outgoing.is_empty() {
            let mut pieces = [IoSlice::new(&[]); MAX_PIECES];
            pieces.iter_mut().zip(outgoing.iter()).for_each(|(piece, record)| *piece = IoSlice::new(record));
            pieces[0].advance(self.written);
            let pieces = &pieces[..outgoing.len().min(MAX_PIECES)];
            match ready!(Pin::new(&mut self.wire).poll_write_vectored(cx, pieces))? {
                0 => return Poll::Ready(Err(io::ErrorKind::WriteZero.into())),
                count => self.written += count,
            }
            while let Some(record) = outgoing.pop_front_if(|record| record.len() <= self.written) {
                self.written -= record.len();
            }
        }
        Poll::Ready(Ok(()))
    }

    fn poll_seal(&mut self, cx: &mut Context<'_>, data: &[&[u8]]) -> Poll<io::Result<usize>> {
        ready!(self.poll_send(cx))?;
        let count = self.records.seal(data, MAX_WRITE).map_err(invalid)?;
        // What the socket does not take now goes with the next write or flush.
        let _ = self.poll_send(cx)?;
        Poll::Ready(Ok(count))
    }
}

impl AsyncRead for Stream {
    fn poll_read(mut self: Pin<&mut Self>, cx: &mut Context<'_>, buf: &mut ReadBuf<'_>) -> Poll<io::Result<()>> {
        let before = buf.filled().len();
        for _ in 0..MAX_IDLE_READS {
            if !self.surplus.is_empty() {
                hand_over(&mut self.surplus, buf);
                return Poll::Ready(Ok(()));
            } else if let Some(failure) = &self.failure {
                return Poll::Ready(Err(invalid(failure.clone())));
            } else if self.records.is_closed {
                return Poll::Ready(Ok(()));
            }
            ready!(scratch::with(|scratch| self.poll_open(cx, scratch, buf)))?;
            if buf.filled().len() > before {
                return Poll::Ready(Ok(()));
            }
        }
        cx.waker().wake_by_ref();
        Poll::Pending
    }
}

impl AsyncWrite for Stream {
    fn poll_write(mut self: Pin<&mut Self>, cx: &mut Context<'_>, buf: &[u8]) -> Poll<io::Result<usize>> {
        self.poll_seal(cx, &[buf])
    }

    fn poll_write_vectored(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        bufs: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        let mut pieces = [&[][..]; MAX_PIECES];
        pieces.iter_mut().zip(bufs).for_each(|(piece, buf)| *piece = buf);
        self.poll_seal(cx, &pieces[..bufs.len().min(MAX_PIECES)])
    }

    fn is_write_vectored(&self) -> bool {
        true
    }

    fn poll_flush(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        ready!(self.poll_send(cx))?;
        Pin::new(&mut self.wire).poll_flush(cx)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        if !std::mem::replace(&mut self.has_closed, true) {
            self.records.close().map_err(invalid)?;
        }
        ready!(self.poll_send(cx))?;
        Pin::new(&mut self.wire).poll_shutdown(cx)
    }
}
