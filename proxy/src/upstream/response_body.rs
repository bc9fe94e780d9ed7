//! The body of an upstream response, in either version of HTTP.

use std::io;
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use bytes::Bytes;
use http::HeaderMap;
use http_body::Body as _;
use hyper::body::Incoming;
use tollgate_net::wire::Wire;

use super::link::Exchange;

pub(super) const MAX_BATCH: usize = 64 * 1024;

pub(crate) enum ResponseBody {
    Http1(Box<Exchange>),
    /// With its trailers, once they have come.
    Http2(Box<(Incoming, Option<HeaderMap>)>),
}

impl ResponseBody {
    /// Fills an empty `batch` with what has arrived. Ready means that the body has ended. A wake-up is only promised
    /// while the batch stays empty.
    pub(super) fn poll_into(&mut self, cx: &mut Context<'_>, batch: &mut Vec<u8>) -> Poll<io::Result<()>> {
        let (body, trailers) = match self {
            Self::Http1(exchange) => return exchange.poll_into(cx, batch),
            Self::Http2(stream) => &mut **stream,
        };
        while batch.len() < MAX_BATCH {
            let frame = ready!(Pin::new(&mut *body).poll_frame(cx)).transpose().map_err(io::Error::other)?;
            match frame.map(http_body::Frame::into_data) {
                None => return Poll::Ready(Ok(())),
                Some(Ok(data)) => batch.extend_from_slice(&data),
                Some(Err(frame)) => *trailers = frame.into_trailers().ok(),
            }
        }
        Poll::Pending
    }

    pub(super) fn is_empty(&self) -> bool {
        match self {
            Self::Http1(exchange) => exchange.is_empty(),
            Self::Http2(stream) => stream.0.is_end_stream(),
        }
    }

    pub(super) fn take_trailers(&mut self) -> Option<HeaderMap> {
        match self {
            Self::Http1(exchange) => exchange.take_trailers(),
            Self::Http2(stream) => stream.1.take(),
        }
    }

    /// The connection, after a switch of protocols.
    pub(super) fn into_wire(self) -> Option<Wire> {
        if let Self::Http1(exchange) = self { exchange.into_wire() } else { None }
    }

    /// For a decoder. Content that came before a failure is handed out before it.
    pub(super) fn into_stream(mut self) -> impl futures_util::Stream<Item = io::Result<Bytes>> + Unpin {
        let mut ending = None;
        futures_util::stream::poll_fn(move |cx| {
            let mut batch = Vec::new();
            if ending.is_none()
                && let Poll::Ready(result) = self.poll_into(cx, &mut batch)
            {
                ending = Some(result.err());
            }
            match &mut ending {
                _ if !batch.is_empty() => Poll::Ready(Some(Ok(batch.into()))),
                Some(failure) => Poll::Ready(failure.take().map(Err)),
                None => Poll::Pending,
            }
        })
    }
}
