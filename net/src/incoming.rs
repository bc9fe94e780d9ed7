//! The body of a client's request, in either version of HTTP.

use std::io;
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use bytes::Bytes;
use http_body::{Body, Frame, SizeHint};
use tokio::io::{AsyncRead, ReadBuf};

use crate::http1::Content;
use crate::scratch;
use crate::wire::hand_over;

/// Gives frames, or is read into the reader's own buffer, which spares a copy and drops any trailers.
pub struct Incoming {
    /// Has arrived, and comes before the rest.
    ready: Bytes,
    rest: Rest,
}

enum Rest {
    Nothing,
    Http1(Content),
    Http2(hyper::body::Incoming),
}

impl Incoming {
    pub(crate) fn whole(ready: Bytes) -> Self {
        Self { ready, rest: Rest::Nothing }
    }

    pub(crate) fn http1(content: Content) -> Self {
        Self { ready: Bytes::new(), rest: Rest::Http1(content) }
    }

    pub fn http2(stream: hyper::body::Incoming) -> Self {
        Self { ready: Bytes::new(), rest: Rest::Http2(stream) }
    }

    /// Whether the client left while the body was waiting to be read. The server notices only when it next waits.
    pub fn is_abandoned(&self) -> bool {
        matches!(&self.rest, Rest::Http1(content) if content.is_abandoned)
    }

    /// The body, if all of it came along with its head.
    pub fn take_whole(&mut self) -> Option<Bytes> {
        matches!(self.rest, Rest::Nothing).then(|| std::mem::take(&mut self.ready))
    }
}

impl Body for Incoming {
    type Data = Bytes;
    type Error = io::Error;

    fn poll_frame(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<io::Result<Frame<Bytes>>>> {
        let data = match &mut *self {
            Self { ready, rest: Rest::Http2(stream) } if ready.is_empty() => {
                return Pin::new(stream).poll_frame(cx).map_err(io::Error::other);
            }
            Self { rest: Rest::Http1(content), .. } => ready!(scratch::with(|scratch| {
                let mut room = ReadBuf::new(scratch);
                content.poll_read(cx, &mut room).map_ok(|()| Bytes::copy_from_slice(room.filled()))
            }))?,
            Self { ready, .. } => std::mem::take(ready),
        };
        Poll::Ready((!data.is_empty()).then(|| Ok(Frame::data(data))))
    }

    fn is_end_stream(&self) -> bool {
        self.ready.is_empty()
            && match &self.rest {
                Rest::Nothing => true,
                Rest::Http1(content) => content.left == Some(0),
                Rest::Http2(stream) => stream.is_end_stream(),
            }
    }

    fn size_hint(&self) -> SizeHint {
        let rest = match &self.rest {
            Rest::Nothing => Some(0),
            Rest::Http1(content) => content.left,
            Rest::Http2(stream) => stream.size_hint().exact(),
        };
        rest.map(|rest| SizeHint::with_exact(rest + self.ready.len() as u64)).unwrap_or_default()
    }
}

impl AsyncRead for Incoming {
    fn poll_read(mut self: Pin<&mut Self>, cx: &mut Context<'_>, buf: &mut ReadBuf<'_>) -> Poll<io::Result<()>> {
        if let Rest::Http1(content) = &mut self.rest {
            return content.poll_read(cx, buf);
        }
        while self.ready.is_empty()
            && let Some(frame) = ready!(self.as_mut().poll_frame(cx))
        {
            self.ready = frame?.into_data().unwrap_or_default();
        }
        hand_over(&mut self.ready, buf);
        Poll::Ready(Ok(()))
    }
}
