//! An upstream reply as the body that the client reads.

use std::io;
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use bytes::Bytes;
use http::HeaderMap;
use http_body::Frame;
use http_body_util::BodyExt;
use tollgate_net::body::Body;

use super::{Batch, Reply};

/// Sees a reply on its way through.
pub(crate) trait Tap: Unpin + Sized {
    /// The next piece for the client. A tap may change it, wait, or end the reply with an error.
    fn poll_next(&mut self, cx: &mut Context<'_>, reply: &mut Reply) -> Poll<io::Result<Batch>> {
        reply.poll_batch(cx)
    }

    /// The client went away before the end of `rest`.
    fn abandoned(self, _rest: Reply) {}
}

impl Tap for () {}

impl Reply {
    /// As a body that nothing looks at on its way.
    pub(crate) fn relayed(self) -> Body {
        Relay::new(self, ()).boxed_unsync()
    }
}

pub(crate) struct Relay<T: Tap> {
    /// Dropped as soon as the reply has ended, before its last bytes go to the client.
    source: Option<(Reply, T)>,
    /// Has been through the tap.
    next: Vec<u8>,
    trailers: Option<HeaderMap>,
    failure: Option<io::Error>,
    has_flushed: bool,
}

impl<T: Tap> Relay<T> {
    pub(crate) fn new(reply: Reply, tap: T) -> Self {
        // An empty body must end with its head: that is how gRPC reports an error.
        let source = (!reply.is_empty()).then_some((reply, tap));
        Self { source, next: Vec::new(), trailers: None, failure: None, has_flushed: false }
    }

    /// Ready once there is something for the client, or the reply has ended.
    pub(crate) fn poll_tap(&mut self, cx: &mut Context<'_>) -> Poll<()> {
        while self.next.is_empty()
            && let Some((reply, tap)) = &mut self.source
        {
            match ready!(tap.poll_next(cx, reply)) {
                Ok(Batch { bytes, last: false }) => self.next = bytes,
                Ok(Batch { bytes, last: true }) => {
                    (self.next, self.trailers) = (bytes, reply.take_trailers());
                    self.source = None;
                }
                Err(failure) => (self.source, self.failure) = (None, Some(failure)),
            }
        }
        Poll::Ready(())
    }
}

impl<T: Tap> http_body::Body for Relay<T> {
    type Data = Bytes;
    type Error = io::Error;

    fn poll_frame(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<io::Result<Frame<Bytes>>>> {
        ready!(self.poll_tap(cx));
        if !self.next.is_empty() {
            return Poll::Ready(Some(Ok(Frame::data(std::mem::take(&mut self.next).into()))));
        }
        // An error closes the connection, so first let what was relayed be flushed.
        if self.failure.is_some() && !std::mem::replace(&mut self.has_flushed, true) {
            cx.waker().wake_by_ref();
            return Poll::Pending;
        }
        Poll::Ready(self.failure.take().map(Err).or_else(|| self.trailers.take().map(Frame::trailers).map(Ok)))
    }

    fn is_end_stream(&self) -> bool {
        self.source.is_none() && self.next.is_empty() && self.trailers.is_none() && self.failure.is_none()
    }
}

impl<T: Tap> Drop for Relay<T> {
    fn drop(&mut self) {
        if let Some((rest, tap)) = self.source.take() {
            tap.abandoned(rest);
        }
    }
}
