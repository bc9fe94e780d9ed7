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
    trailers: Option<HeaderMap>,
    failure: Option<io::Error>,
}

impl<T: Tap> Relay<T> {
    pub(crate) fn new(reply: Reply, tap: T) -> Self {
        // An empty body must end with its head: that is how gRPC reports an error.
        Self { source: (!reply.is_empty()).then_some((reply, tap)), trailers: None, failure: None }
    }
}

impl<T: Tap> http_body::Body for Relay<T> {
    type Data = Bytes;
    type Error = io::Error;

    fn poll_frame(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<io::Result<Frame<Bytes>>>> {
        let this = &mut *self;
        while let Some((reply, tap)) = &mut this.source {
            let batch = match ready!(tap.poll_next(cx, reply)) {
                Ok(batch) => batch,
                Err(failure) => {
                    // An error closes the connection, so first let what was relayed be flushed.
                    (this.source, this.failure) = (None, Some(failure));
                    cx.waker().wake_by_ref();
                    return Poll::Pending;
                }
            };
            if batch.last {
                this.trailers = reply.take_trailers();
                this.source = None;
            }
            if !batch.bytes.is_empty() {
                return Poll::Ready(Some(Ok(Frame::data(batch.bytes.into()))));
            }
        }
        Poll::Ready(this.failure.take().map(Err).or_else(|| this.trailers.take().map(Frame::trailers).map(Ok)))
    }

    fn is_end_stream(&self) -> bool {
        self.source.is_none() && self.trailers.is_none() && self.failure.is_none()
    }
}

impl<T: Tap> Drop for Relay<T> {
    fn drop(&mut self) {
        if let Some((rest, tap)) = self.source.take() {
            tap.abandoned(rest);
        }
    }
}
