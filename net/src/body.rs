//! Message bodies.

use std::io;
use std::pin::Pin;
use std::task::{Context, Poll};

use async_compression::tokio::bufread::{BrotliDecoder, GzipDecoder, ZlibDecoder, ZstdDecoder};
use bytes::Bytes;
use http::header::{CONTENT_ENCODING, CONTENT_TYPE};
use http::{HeaderMap, HeaderValue, Response, StatusCode};
use http_body::{Frame, SizeHint};
use http_body_util::BodyExt;
use http_body_util::combinators::UnsyncBoxBody;
use tokio::io::{AsyncBufRead, AsyncRead};

pub type Body = UnsyncBoxBody<Bytes, io::Error>;

/// A body of known length, sent from its pieces without joining them. Each piece is freed once it is sent.
pub fn from_pieces(pieces: Vec<Bytes>) -> Body {
    let left = pieces.iter().map(|piece| piece.len() as u64).sum();
    Pieces { pieces: pieces.into_iter(), left }.boxed_unsync()
}

pub fn full(bytes: impl Into<Bytes>) -> Body {
    from_pieces(vec![bytes.into()])
}

pub fn response(status: StatusCode, content_type: &'static str, bytes: impl Into<Bytes>) -> Response<Body> {
    let mut response = Response::new(full(bytes));
    *response.status_mut() = status;
    response.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static(content_type));
    response
}

pub fn json(status: StatusCode, value: &serde_json::Value) -> Response<Body> {
    response(status, "application/json", format!("{value}\n"))
}

/// The same bytes, which keep `held` until the last piece of them is dropped.
pub fn attach(bytes: Bytes, held: impl Send + 'static) -> Bytes {
    Bytes::from_owner(Attached { bytes, _held: held })
}

struct Attached<T> {
    bytes: Bytes,
    _held: T,
}

impl<T> AsRef<[u8]> for Attached<T> {
    fn as_ref(&self) -> &[u8] {
        &self.bytes
    }
}

/// `body`, which is known to be `length` bytes long.
pub fn with_length(body: Body, length: Option<u64>) -> Body {
    WithLength(body, length).boxed_unsync()
}

struct WithLength(Body, Option<u64>);

impl http_body::Body for WithLength {
    type Data = Bytes;
    type Error = io::Error;

    fn poll_frame(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<io::Result<Frame<Bytes>>>> {
        Pin::new(&mut self.0).poll_frame(cx)
    }

    /// The clients ask only before the first frame.
    fn size_hint(&self) -> SizeHint {
        self.1.map(SizeHint::with_exact).unwrap_or_default()
    }
}

struct Pieces {
    pieces: std::vec::IntoIter<Bytes>,
    left: u64,
}

impl http_body::Body for Pieces {
    type Data = Bytes;
    type Error = io::Error;

    fn poll_frame(mut self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<Option<io::Result<Frame<Bytes>>>> {
        let piece = self.pieces.next();
        self.left -= piece.as_ref().map_or(0, |piece| piece.len() as u64);
        Poll::Ready(piece.map(|piece| Ok(Frame::data(piece))))
    }

    fn is_end_stream(&self) -> bool {
        self.left == 0
    }

    fn size_hint(&self) -> SizeHint {
        SizeHint::with_exact(self.left)
    }
}

/// A compression that we can undo.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Encoding {
    Gzip,
    Deflate,
    Brotli,
    Zstd,
}

#[derive(Debug)]
pub struct UnknownEncoding;

impl Encoding {
    pub fn of(headers: &HeaderMap) -> Result<Option<Self>, UnknownEncoding> {
        let mut values = headers.get_all(CONTENT_ENCODING).iter();
        let Some(value) = values.next() else { return Ok(None) };
        match (value.as_bytes().to_ascii_lowercase().as_slice(), values.next()) {
            (b"" | b"identity", None) => Ok(None),
            (b"gzip" | b"x-gzip", None) => Ok(Some(Self::Gzip)),
            (b"deflate", None) => Ok(Some(Self::Deflate)),
            (b"br", None) => Ok(Some(Self::Brotli)),
            (b"zstd", None) => Ok(Some(Self::Zstd)),
            _ => Err(UnknownEncoding),
        }
    }

    /// The most bytes that a decoder makes before it hands out the first.
    pub fn decodes_ahead(self) -> usize {
        if self == Self::Brotli { 16 << 20 } else { 128 << 10 }
    }

    pub fn decoder(self, source: impl AsyncBufRead + Send + 'static) -> Pin<Box<dyn AsyncRead + Send>> {
        match self {
            Self::Gzip => {
                let mut decoder = GzipDecoder::new(source);
                decoder.multiple_members(true);
                Box::pin(decoder)
            }
            Self::Zstd => {
                let mut decoder = ZstdDecoder::new(source);
                decoder.multiple_members(true);
                Box::pin(decoder)
            }
            Self::Deflate => Box::pin(ZlibDecoder::new(source)),
            Self::Brotli => Box::pin(BrotliDecoder::new(source)),
        }
    }
}
