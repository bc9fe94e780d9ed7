//! A client's connection, which the server shares with the body of the request under way.

use std::io;
use std::pin::Pin;
use std::sync::{Arc, Weak};
use std::task::{Context, Poll, ready};

use parking_lot::Mutex;
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};

use super::inbound::Inbound;
use crate::wire::Wire;

const CONTINUE: &[u8] = b"HTTP/1.1 100 Continue\r\n\r\n";

pub(super) struct Link {
    pub(super) wire: Wire,
    /// What is still to come of the body.
    left: Left,
    /// Must be written before the client sends the body.
    invitation: &'static [u8],
}

enum Left {
    Counted(u64),
    Chunks(Box<Inbound>),
}

impl Link {
    pub(super) fn new(wire: Wire) -> Self {
        Self { wire, left: Left::Counted(0), invitation: b"" }
    }

    pub(super) fn has_whole_body(&self) -> bool {
        matches!(self.left, Left::Counted(0))
    }

    /// The answer begins, so the client is not asked for the body any more. Returns the rest of a half-written invitation.
    pub(super) fn end_invitation(&mut self) -> &'static [u8] {
        Some(std::mem::take(&mut self.invitation)).filter(|rest| *rest != CONTINUE).unwrap_or_default()
    }

    /// Ready if the client has left. That shows only after the body, and before the next request.
    pub(super) fn poll_gone(&mut self, cx: &mut Context<'_>) -> Poll<()> {
        if !self.has_whole_body() || self.wire.has_unread() {
            return Poll::Pending;
        }
        let mut next = [0];
        let mut next = ReadBuf::new(&mut next);
        if ready!(Pin::new(&mut self.wire).poll_read(cx, &mut next)).is_err() || next.filled().is_empty() {
            return Poll::Ready(());
        }
        self.wire.unread(next.filled());
        Poll::Pending
    }

    /// Reads on in the body. No bytes mean its end.
    pub(super) fn poll_content(&mut self, cx: &mut Context<'_>, buf: &mut ReadBuf<'_>) -> Poll<io::Result<()>> {
        let mut wire = Pin::new(&mut self.wire);
        while !self.invitation.is_empty() {
            match ready!(wire.as_mut().poll_write(cx, self.invitation))? {
                0 => return Poll::Ready(Err(io::ErrorKind::WriteZero.into())),
                count => self.invitation = &self.invitation[count..],
            }
            let _ = wire.as_mut().poll_flush(cx)?;
        }
        let before = buf.filled().len();
        let broken = |reason| Poll::Ready(Err(io::Error::new(io::ErrorKind::UnexpectedEof, reason)));
        while buf.filled().len() == before && buf.remaining() > 0 {
            match &mut self.left {
                Left::Counted(0) => break,
                Left::Counted(left) => {
                    ready!(wire.poll_read_more(cx, buf, *left))?;
                    match buf.filled().len() - before {
                        0 => return broken("the client closed the connection"),
                        count => *left -= count as u64,
                    }
                }
                Left::Chunks(chunks) => {
                    if let Some(Err(fault)) = chunks.ending() {
                        return broken(fault);
                    }
                    ready!(wire.as_mut().poll_read(cx, buf))?;
                    // The content is never longer than what was read, so it fits in its place.
                    let mut content = Vec::new();
                    chunks.feed(&buf.filled()[before..], &mut content);
                    buf.set_filled(before);
                    buf.put_slice(&content);
                    if chunks.ending() == Some(Ok(())) {
                        wire.unread(chunks.surplus());
                        self.left = Left::Counted(0);
                    }
                }
            }
        }
        Poll::Ready(Ok(()))
    }
}

/// A request's body, as it is read from its connection. It does not keep that open.
pub(crate) struct Content {
    /// `None` once all has been read, so that it can never read from a later request.
    link: Option<Weak<Mutex<Link>>>,
    pub(crate) left: Option<u64>,
    /// The client had left by the time that all was read.
    pub(crate) is_abandoned: bool,
}

impl Content {
    pub(super) fn begin(link: &Arc<Mutex<Link>>, length: Option<u64>, expects_continue: bool) -> Self {
        let mut shared = link.lock();
        shared.left = length.map_or_else(|| Left::Chunks(Box::new(Inbound::of_chunks())), Left::Counted);
        shared.invitation = if expects_continue { CONTINUE } else { b"" };
        Self { link: Some(Arc::downgrade(link)), left: length, is_abandoned: false }
    }

    pub(crate) fn poll_read(&mut self, cx: &mut Context<'_>, buf: &mut ReadBuf<'_>) -> Poll<io::Result<()>> {
        let Some(link) = &self.link else { return Poll::Ready(Ok(())) };
        let link = link.upgrade().ok_or(io::ErrorKind::ConnectionAborted)?;
        let mut link = link.lock();
        ready!(link.poll_content(cx, buf))?;
        if let Left::Counted(left) = link.left {
            self.left = Some(left);
            self.is_abandoned = self.link.take_if(|_| left == 0).is_some() && link.poll_gone(cx).is_ready();
        }
        Poll::Ready(Ok(()))
    }
}
