//! One request and its response on an HTTP/1 connection, driven by the task that wants them.

use std::future::poll_fn;
use std::io;
use std::pin::{Pin, pin};
use std::sync::Arc;
use std::task::{Context, Poll, Waker, ready};

use http::{HeaderMap, Request, Response};
use tokio::io::{AsyncRead, ReadBuf};
use tokio::task::coop::unconstrained;
use tollgate_net::body::Body;
use tollgate_net::http1::{Inbound, Outbound};
use tollgate_net::scratch;
use tollgate_net::wire::Wire;

use super::response_body::MAX_BATCH;
use super::{Dialed, Pool};

/// A connection at rest has nothing to read: neither its close nor an answer that nobody asked for.
pub(super) fn is_usable(link: &mut Dialed) -> bool {
    let cx = &mut Context::from_waker(Waker::noop());
    let reading = poll_fn(|cx| Pin::new(&mut link.wire).poll_read(cx, &mut ReadBuf::new(&mut [0])));
    // A task that has used up its turn would be told to wait, whatever the socket holds.
    pin!(unconstrained(reading)).poll(cx).is_pending()
}

pub(crate) struct Exchange {
    /// `None` once it is back in the pool.
    link: Option<Dialed>,
    /// `None` if the connection must not be used again.
    pool: Option<Arc<Pool>>,
    /// A server may answer while the request is still on its way.
    upload: Option<Outbound>,
    /// All of the request has been written.
    pub(super) is_sent: bool,
    inbound: Inbound,
    /// Content that came with the head.
    early: Vec<u8>,
}

impl Exchange {
    pub(super) fn new(link: Dialed, pool: Option<Arc<Pool>>, request: Request<Body>, host: &str) -> Box<Self> {
        let inbound = Inbound::answering(request.method());
        let upload = Some(Outbound::request(request, host));
        Box::new(Self { link: Some(link), pool, upload, is_sent: false, inbound, early: Vec::new() })
    }

    pub(super) async fn head(&mut self) -> io::Result<Box<Response<()>>> {
        poll_fn(|cx| {
            loop {
                if let Some(head) = self.inbound.head.take() {
                    return Poll::Ready(Ok(head));
                }
                self.inbound.ending().transpose().map_err(io::Error::other)?;
                let mut early = Vec::new();
                ready!(self.poll_step(cx, &mut early))?;
                self.early = early;
            }
        })
        .await
    }

    /// See [`super::ResponseBody::poll_into`].
    pub(super) fn poll_into(&mut self, cx: &mut Context<'_>, batch: &mut Vec<u8>) -> Poll<io::Result<()>> {
        *batch = std::mem::take(&mut self.early);
        loop {
            match self.inbound.ending() {
                Some(ending) => return Poll::Ready(ending.map_err(io::Error::other)),
                None if batch.len() >= MAX_BATCH => return Poll::Pending,
                None => ready!(self.poll_step(cx, batch))?,
            }
        }
    }

    pub(super) fn is_empty(&self) -> bool {
        self.early.is_empty() && self.inbound.ending() == Some(Ok(())) && self.inbound.trailers.is_none()
    }

    pub(super) fn take_trailers(&mut self) -> Option<HeaderMap> {
        self.inbound.trailers.take().map(|trailers| *trailers)
    }

    /// The connection, after a switch of protocols.
    pub(super) fn into_wire(self) -> Option<Wire> {
        let mut wire = self.link?.wire;
        wire.unread(self.inbound.surplus());
        Some(wire)
    }

    /// Writes what it can, and reads once.
    fn poll_step(&mut self, cx: &mut Context<'_>, body: &mut Vec<u8>) -> Poll<io::Result<()>> {
        let Some(Dialed { wire, .. }) = &mut self.link else { return Poll::Ready(Ok(())) };
        if let Some(upload) = &mut self.upload
            && let Poll::Ready(was_taken) = upload.poll(cx, wire)?
        {
            (self.upload, self.is_sent) = (None, was_taken);
            self.pool.take_if(|_| !was_taken);
        }
        ready!(scratch::with(|scratch| {
            let mut scratch = ReadBuf::new(scratch);
            Pin::new(wire).poll_read(cx, &mut scratch).map_ok(|()| self.inbound.feed(scratch.filled(), body))
        }))?;
        if self.upload.is_none()
            && self.inbound.left_cleanly()
            && let Some(pool) = self.pool.take()
            && let Some(link) = self.link.take()
        {
            pool.put_back(link, std::time::Instant::now());
        }
        Poll::Ready(Ok(()))
    }
}
