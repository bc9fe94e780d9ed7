//! The head of a client's request.

use std::mem::MaybeUninit;
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use bytes::Bytes;
use http::header::{CONNECTION, CONTENT_LENGTH, EXPECT, TRANSFER_ENCODING};
use http::{HeaderMap, Method, Request, Uri, Version};
use httparse::Status;
use tokio::io::{AsyncRead, ReadBuf};

use super::inbound::header_map;
use crate::headers::{self, MAX_HEAD, MAX_HEADERS};
use crate::scratch;
use crate::wire::Wire;

/// A small body comes along with its head. A large one stays in the kernel until it is wanted.
const MAX_READ: usize = 16 * 1024;

pub struct Head {
    pub request: Request<()>,
    /// As it was sent.
    pub bytes: Bytes,
    /// Of the body. `None` for one in chunks.
    pub(super) length: Option<u64>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Fault {
    #[error("the request's head is over {} KiB or {MAX_HEADERS} headers.", MAX_HEAD / 1024)]
    TooLarge,
    #[error("this is not an HTTP/1.1 request: {0}.")]
    Malformed(httparse::Error),
    #[error("the request's target is not a valid URL.")]
    BadTarget,
    #[error("the request does not say clearly how long its body is. Send one Content-Length, or chunks.")]
    Ambiguous,
}

impl Head {
    /// `begun` keeps what has come so far. `None` means that the client has left.
    pub fn poll(cx: &mut Context<'_>, wire: &mut Wire, begun: &mut Vec<u8>) -> Poll<Result<Option<Self>, Fault>> {
        scratch::with(|scratch| {
            loop {
                let mut room = ReadBuf::new(&mut scratch[..MAX_READ]);
                let read = ready!(Pin::new(&mut *wire).poll_read(cx, &mut room));
                let (fresh, is_first) = (room.filled(), begun.is_empty());
                if read.is_err() || fresh.is_empty() {
                    return Poll::Ready(Ok(None));
                }
                if !is_first {
                    begun.extend_from_slice(fresh);
                }
                let all = if is_first { fresh } else { &begun[..] };
                // Parsing again for each byte would be quadratic.
                if (is_first || fresh.contains(&b'\n'))
                    && let Some(head) = Self::parse(&all[..all.len().min(MAX_HEAD)])?
                {
                    wire.unread(&all[head.bytes.len()..]);
                    return Poll::Ready(Ok(Some(head)));
                }
                if all.len() >= MAX_HEAD {
                    return Poll::Ready(Err(Fault::TooLarge));
                }
                if is_first {
                    begun.extend_from_slice(fresh);
                }
            }
        })
    }

    /// `None` while the head is incomplete.
    fn parse(bytes: &[u8]) -> Result<Option<Self>, Fault> {
        let (mut lines, mut parsed) = ([const { MaybeUninit::uninit() }; MAX_HEADERS], httparse::Request::new(&mut []));
        let copy = match parsed.parse_with_uninit_headers(bytes, &mut lines) {
            Ok(Status::Complete(used)) => Bytes::copy_from_slice(&bytes[..used]),
            Ok(Status::Partial) => return Ok(None),
            Err(httparse::Error::TooManyHeaders) => return Err(Fault::TooLarge),
            Err(error) => return Err(Fault::Malformed(error)),
        };
        let mut request = Request::new(());
        let (method, target) = (parsed.method.unwrap_or_default(), parsed.path.ok_or(Fault::BadTarget)?);
        *request.method_mut() = method.parse().map_err(|_| Fault::Malformed(httparse::Error::Token))?;
        let start = target.as_ptr().addr() - bytes.as_ptr().addr();
        *request.uri_mut() =
            Uri::from_maybe_shared(copy.slice(start..start + target.len())).map_err(|_| Fault::BadTarget)?;
        *request.version_mut() = if parsed.version == Some(1) { Version::HTTP_11 } else { Version::HTTP_10 };
        *request.headers_mut() =
            header_map(bytes, &copy, parsed.headers).ok_or(Fault::Malformed(httparse::Error::HeaderValue))?;
        let length = body_length(request.version(), request.headers())?;
        Ok(Some(Self { request, bytes: copy, length }))
    }

    pub(super) fn keeps_alive(&self) -> bool {
        let says = |token| headers::has_token(self.request.headers(), &CONNECTION, token);
        self.request.method() != Method::CONNECT
            && !says("close")
            && (self.request.version() == Version::HTTP_11 || says("keep-alive"))
    }

    pub(super) fn expects_continue(&self) -> bool {
        self.request.version() == Version::HTTP_11
            && headers::has_token(self.request.headers(), &EXPECT, "100-continue")
    }
}

/// Takes only what no other reader on the way can have understood differently.
fn body_length(version: Version, headers: &HeaderMap) -> Result<Option<u64>, Fault> {
    let (mut lengths, mut codings) =
        (headers.get_all(CONTENT_LENGTH).iter(), headers.get_all(TRANSFER_ENCODING).iter());
    match [lengths.next(), lengths.next(), codings.next(), codings.next()] {
        [None, _, None, _] => Ok(Some(0)),
        [Some(length), None, None, _] if length.as_bytes().iter().all(u8::is_ascii_digit) => {
            length.to_str().ok().and_then(|length| length.parse().ok()).map(Some).ok_or(Fault::Ambiguous)
        }
        [None, _, Some(coding), None]
            if version == Version::HTTP_11 && coding.as_bytes().eq_ignore_ascii_case(b"chunked") =>
        {
            Ok(None)
        }
        _ => Err(Fault::Ambiguous),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn length(head: &str) -> Result<Option<u64>, Fault> {
        Head::parse(format!("POST / {head}\n\n").replace('\n', "\r\n").as_bytes()).map(|head| head.unwrap().length)
    }

    #[test]
    fn a_body_has_one_clear_length_or_is_refused() {
        for head in [
            "HTTP/1.1\nContent-Length: 1\nContent-Length: 1",
            "HTTP/1.1\nContent-Length: 1\nTransfer-Encoding: chunked",
            "HTTP/1.1\nContent-Length: +1",
            "HTTP/1.1\nContent-Length:",
            "HTTP/1.1\nContent-Length: 99999999999999999999",
            "HTTP/1.1\nTransfer-Encoding: gzip, chunked",
            "HTTP/1.1\nTransfer-Encoding: chunked\nTransfer-Encoding: chunked",
            "HTTP/1.0\nTransfer-Encoding: chunked",
        ] {
            assert_eq!(length(head), Err(Fault::Ambiguous), "{head}");
        }
        assert_eq!(length("HTTP/1.1\nContent-Length: 1"), Ok(Some(1)));
        assert_eq!(length("HTTP/1.1\nTransfer-Encoding: Chunked"), Ok(None));
        assert_eq!(length("HTTP/1.1"), Ok(Some(0)));
    }
}
