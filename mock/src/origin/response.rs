//! What an origin answers, and sending it.

use std::sync::atomic::Ordering::Relaxed;
use std::{io, sync::Arc};

use bytes::Bytes;
use futures_util::{
    Stream, StreamExt,
    stream::{self, BoxStream},
};
use http::{HeaderMap, HeaderName, HeaderValue};
use http_body::Frame;
use http_body_util::{Either, Full};
use serde_json::Value;

use super::wire::{Controls, Separated};
use crate::delivery::{Delivered, Delivery};

/// Status 200 unless told otherwise. [`Delivered`] has the methods for headers, timing, compression and faults.
pub type Response = Delivered<Content>;

type Upgrader = fn(Upgrade) -> io::Result<http::Response<Full<Bytes>>>;

pub struct Upgrade {
    /// The request's headers, if it asks for an upgrade.
    pub headers: Option<http::HeaderMap>,
    pub stream: hyper::upgrade::OnUpgrade,
}

pub struct Content {
    pub(crate) status: u16,
    pub(crate) content_type: &'static str,
    body: Body,
    trailers: Vec<(String, String)>,
}

impl Content {
    pub(crate) fn chunks_mut(&mut self) -> Option<&mut Vec<Bytes>> {
        if let Body::Chunks(chunks) = &mut self.body { Some(chunks) } else { None }
    }
}

enum Body {
    Whole(Bytes),
    Chunks(Vec<Bytes>),
    Stream(BoxStream<'static, Bytes>),
    Upgrade(Upgrader),
}

const BINARY: &str = "application/octet-stream";

impl Response {
    fn with(content_type: &'static str, body: Body) -> Self {
        Self::of(Content { status: 200, content_type, body, trailers: Vec::new() })
    }

    pub fn text(text: impl Into<String>) -> Self {
        Self::with("text/plain; charset=utf-8", Body::Whole(text.into().into()))
    }

    pub fn json(value: &Value) -> Self {
        Self::with("application/json", Body::Whole(value.to_string().into()))
    }

    pub fn bytes(bytes: impl Into<Bytes>) -> Self {
        Self::with(BINARY, Body::Whole(bytes.into()))
    }

    /// Each item is an HTTP chunk and a TLS record of its own.
    pub fn chunks(chunks: impl IntoIterator<Item: Into<Bytes>>) -> Self {
        Self::with(BINARY, Body::Chunks(chunks.into_iter().map(Into::into).collect()))
    }

    /// Like [`Response::chunks`], but made as the client reads, so of any size. It cannot be `encoded`.
    pub fn generated(chunks: impl Iterator<Item = Bytes> + Send + 'static) -> Self {
        Self::stream(stream::iter(chunks))
    }

    /// [`Response::generated`] for chunks that have to be awaited.
    pub fn stream(chunks: impl Stream<Item = Bytes> + Send + 'static) -> Self {
        Self::with(BINARY, Body::Stream(chunks.boxed()))
    }

    /// Leaves the answer, and the connection after it, to another protocol.
    pub fn upgrade(upgrader: Upgrader) -> Self {
        Self::with(BINARY, Body::Upgrade(upgrader))
    }

    pub fn not_found() -> Self {
        Self::text("not found").status(404)
    }

    pub fn status(mut self, status: u16) -> Self {
        self.content.status = status;
        self
    }

    /// Over HTTP/1.1, trailers go only to a client that sent `TE: trailers`.
    pub fn trailer(mut self, name: &str, value: &str) -> Self {
        self.content.trailers.push((name.into(), value.into()));
        self.header("trailer", name)
    }

    pub(crate) fn content_type(mut self, content_type: &'static str) -> Self {
        self.content.content_type = content_type;
        self
    }

    /// An error makes hyper drop the connection.
    pub(super) async fn send(
        self,
        controls: Arc<Controls>,
        upgrade: Upgrade,
    ) -> io::Result<http::Response<Either<Full<Bytes>, Separated>>> {
        let Self { content, delivery } = self;
        if !delivery.delay.is_zero() {
            tokio::time::sleep(delivery.delay).await;
        }
        if let Some(gate) = &delivery.gate {
            gate.pass().await;
        }
        if delivery.reset {
            controls.reset.store(true, Relaxed);
            return Err(io::ErrorKind::ConnectionReset.into());
        }

        let mut headers = header_map(&delivery.headers)?;
        headers.entry("content-type").or_insert(HeaderValue::from_static(content.content_type));
        let mut body = content.body;
        if let Some(encoding) = delivery.encoding {
            headers.insert("content-encoding", HeaderValue::from_static(encoding.name()));
            body = match body {
                Body::Whole(bytes) => Body::Whole(encoding.compress(vec![bytes]).await?.concat().into()),
                Body::Chunks(chunks) => Body::Chunks(encoding.compress(chunks).await?),
                Body::Stream(_) | Body::Upgrade(_) => return Err(io::ErrorKind::Unsupported.into()),
            };
        }

        let plain = content.trailers.is_empty() && delivery.cut_after.is_none() && delivery.gate_after.is_none();
        let trailers = header_map(&content.trailers)?;
        let streamed = |chunks| Either::Right(Separated::new(frames(chunks, trailers, delivery), controls));
        let body = match body {
            Body::Upgrade(upgrader) => return upgrader(upgrade).map(|head| head.map(Either::Left)),
            Body::Whole(bytes) if plain => Either::Left(Full::new(bytes)),
            Body::Whole(bytes) => streamed(stream::iter([bytes]).boxed()),
            Body::Chunks(chunks) => streamed(stream::iter(chunks).boxed()),
            Body::Stream(chunks) => streamed(chunks),
        };
        let mut response = http::Response::builder().status(content.status).body(body).map_err(io::Error::other)?;
        *response.headers_mut() = headers;
        Ok(response)
    }
}

fn header_map(pairs: &[(String, String)]) -> io::Result<HeaderMap> {
    pairs
        .iter()
        .map(|(name, value)| Ok((HeaderName::try_from(name)?, HeaderValue::try_from(value)?)))
        .collect::<http::Result<_>>()
        .map_err(io::Error::other)
}

fn frames(
    chunks: BoxStream<'static, Bytes>,
    trailers: HeaderMap,
    delivery: Delivery,
) -> BoxStream<'static, io::Result<Frame<Bytes>>> {
    let trailers = (!trailers.is_empty()).then(|| Frame::trailers(trailers));
    let frames = chunks.map(Frame::data).chain(stream::iter(trailers));
    let state = Box::new((frames, delivery));
    let paced = stream::unfold((state, 0), |(mut state, sent)| async move {
        let (frames, delivery) = &mut *state;
        if let Some((after, gate)) = &delivery.gate_after
            && *after == sent
        {
            gate.pass().await;
        }
        let frame = if delivery.cut_after == Some(sent) {
            Err(io::ErrorKind::ConnectionAborted.into())
        } else {
            Ok(frames.next().await?)
        };
        if sent > 0 && !delivery.pace.is_zero() {
            tokio::time::sleep(delivery.pace).await;
        }
        Some((frame, (state, sent + 1)))
    });
    paced.boxed()
}
