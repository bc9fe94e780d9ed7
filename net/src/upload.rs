//! Writes one HTTP/1.1 request. Its framing comes from the body itself, never from a header that a client sent.

use std::io::{self, IoSlice, Write};
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use bytes::{Buf, Bytes};
use http::header::{CONTENT_LENGTH, HOST, TRAILER, TRANSFER_ENCODING};
use http::{Method, Request};
use http_body::Body as _;
use tokio::io::AsyncWrite;

use crate::body::Body;
use crate::wire::Wire;

/// Pieces are joined up to one TLS record.
const MAX_JOINED: usize = 16 * 1024;

pub struct Upload {
    joined: Vec<u8>,
    /// How much of `joined` has been written.
    written: usize,
    /// Follows `joined` without being copied.
    large: Bytes,
    body: Option<Body>,
    /// `None` for a body in chunks.
    left: Option<u64>,
}

impl Upload {
    pub fn new(request: Request<Body>, host: &str) -> Self {
        let (head, body) = request.into_parts();
        let left = body.size_hint().exact();
        let mut joined = Vec::with_capacity(512 + left.filter(|left| *left < MAX_JOINED as u64).unwrap_or(0) as usize);
        let mut add = |parts: &[&[u8]]| parts.iter().for_each(|part| joined.extend_from_slice(part));
        add(&[head.method.as_str().as_bytes(), b" "]);
        // A parent proxy is asked for the whole URL.
        if let Some(scheme) = head.uri.scheme_str() {
            add(&[scheme.as_bytes(), b"://", host.as_bytes()]);
        }
        let target = head.uri.path_and_query().map_or("/", |target| target.as_str());
        add(&[if target.starts_with('?') { b"/" } else { b"" }, target.as_bytes()]);
        add(&[b" HTTP/1.1\r\nhost: ", host.as_bytes(), b"\r\n"]);
        for (name, value) in &head.headers {
            if !matches!(*name, HOST | CONTENT_LENGTH | TRANSFER_ENCODING | TRAILER) {
                add(&[name.as_ref(), b": ", value.as_bytes(), b"\r\n"]);
            }
        }
        let takes_content = || matches!(head.method, Method::POST | Method::PUT | Method::PATCH);
        match left {
            None => add(&[b"transfer-encoding: chunked\r\n"]),
            Some(0) if !takes_content() && !head.headers.contains_key(CONTENT_LENGTH) => {}
            Some(length) => add(&[b"content-length: ", itoa::Buffer::new().format(length).as_bytes(), b"\r\n"]),
        }
        add(&[b"\r\n"]);
        Self { joined, written: 0, large: Bytes::new(), body: Some(body), left }
    }

    /// An error is the body's. `false` means that the server stopped reading, and it may still have answered.
    pub fn poll(&mut self, cx: &mut Context<'_>, wire: &mut Wire) -> Poll<io::Result<bool>> {
        loop {
            self.gather(cx)?;
            let joined = &self.joined[self.written..];
            if joined.is_empty() && self.large.is_empty() {
                let flushed = ready!(Pin::new(&mut *wire).poll_flush(cx)).is_ok();
                return if flushed && self.body.is_some() { Poll::Pending } else { Poll::Ready(Ok(flushed)) };
            }
            let pieces = [IoSlice::new(joined), IoSlice::new(&self.large)];
            let pieces = &pieces[..1 + usize::from(!self.large.is_empty())];
            let Ok(count @ 1..) = ready!(Pin::new(&mut *wire).poll_write_vectored(cx, pieces)) else {
                return Poll::Ready(Ok(false));
            };
            self.large.advance(count.saturating_sub(joined.len()));
            self.written += count.min(joined.len());
            if self.written == self.joined.len() {
                self.joined.clear();
                self.written = 0;
            }
        }
    }

    /// Takes what the body has ready, up to a record's worth.
    fn gather(&mut self, cx: &mut Context<'_>) -> io::Result<()> {
        let wrong_length = || io::Error::other("the request's body is not as long as it says");
        while self.large.is_empty()
            && self.joined.len() < MAX_JOINED
            && let Some(body) = &mut self.body
            && let Poll::Ready(frame) = Pin::new(body).poll_frame(cx)
        {
            // Trailers are dropped, as any recipient may do.
            match (frame.transpose()?.map(|frame| frame.into_data().unwrap_or_default()), &mut self.left) {
                (None, Some(1..)) => return Err(wrong_length()),
                (None, left) => {
                    self.joined.extend_from_slice(if left.is_none() { b"0\r\n\r\n" } else { b"" });
                    self.body = None;
                }
                (Some(data), _) if data.is_empty() => {}
                (Some(data), None) => {
                    write!(self.joined, "{:x}\r\n", data.len())?;
                    self.joined.extend_from_slice(&data);
                    self.joined.extend_from_slice(b"\r\n");
                }
                (Some(data), Some(left)) => {
                    *left = left.checked_sub(data.len() as u64).ok_or_else(wrong_length)?;
                    if data.len() < MAX_JOINED { self.joined.extend_from_slice(&data) } else { self.large = data }
                }
            }
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use http_body::Frame;
    use http_body_util::{BodyExt, StreamBody};
    use tokio::io::AsyncReadExt;

    use super::*;
    use crate::body;

    /// Through a pipe so narrow that every write is cut short.
    async fn written(request: http::request::Builder, body: Body) -> String {
        let (ours, mut theirs) = tokio::io::duplex(7);
        let (mut upload, mut text) = (Upload::new(request.body(body).unwrap(), "a.example"), String::new());
        let mut wire = Wire::layered(ours);
        let (sent, _) = tokio::join!(
            async move { std::future::poll_fn(|cx| upload.poll(cx, &mut wire)).await },
            theirs.read_to_string(&mut text)
        );
        assert!(sent.unwrap());
        text.replace("\r\n", "|")
    }

    #[tokio::test]
    async fn the_host_and_the_framing_are_ours() {
        let lying = || {
            let request = Request::post("/p?q").header(HOST, "b.example").header("x", "1").header("x", "2");
            request.header(CONTENT_LENGTH, 1).header(TRANSFER_ENCODING, "gzip")
        };
        let (head, large) = ("POST /p?q HTTP/1.1|host: a.example|x: 1|x: 2|", "b".repeat(MAX_JOINED));
        let pieces = || vec![Bytes::from("a"), Bytes::new(), large.clone().into(), "c".into()];
        assert_eq!(
            written(lying(), body::from_pieces(pieces())).await,
            format!("{head}content-length: 16386||a{large}c")
        );
        let stream = futures_util::stream::iter(pieces().into_iter().map(|piece| Ok(Frame::data(piece))));
        assert_eq!(
            written(lying(), StreamBody::new(stream).boxed_unsync()).await,
            format!("{head}transfer-encoding: chunked||1|a|4000|{large}|1|c|0||")
        );
    }

    #[tokio::test]
    async fn an_empty_body_has_a_length_only_where_servers_expect_one() {
        let get = written(Request::get("http://a.example?q"), body::full("")).await;
        assert_eq!(get, "GET http://a.example/?q HTTP/1.1|host: a.example||");
        let post = written(Request::post("/"), body::full("")).await;
        assert_eq!(post, "POST / HTTP/1.1|host: a.example|content-length: 0||");
    }
}
