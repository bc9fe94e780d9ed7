//! Writes one request or response. Its framing is decided here, never by a header that a client sent.

use std::io::{self, IoSlice, Write};
use std::pin::Pin;
use std::task::{Context, Poll, ready};
use std::time::SystemTime;

use bytes::{Buf, Bytes};
use http::header::{CONNECTION, CONTENT_LENGTH, DATE, HOST, TRAILER, TRANSFER_ENCODING};
use http::{HeaderMap, HeaderName, Method, Request, Response, StatusCode};
use http_body::{Body as _, Frame};
use tokio::io::AsyncWrite;

use crate::body::Body;
use crate::wire::Wire;

/// Pieces are joined up to one TLS record.
const MAX_JOINED: usize = 16 * 1024;
const USUAL_HEAD: usize = 1024;

pub struct Outbound {
    joined: Vec<u8>,
    /// How much of `joined` has been written.
    written: usize,
    /// Follows `joined` without being copied.
    large: Bytes,
    /// Follows `large`.
    closing: &'static [u8],
    is_writing: bool,
    body: Option<Body>,
    framing: Framing,
}

#[derive(Clone, Copy, PartialEq)]
enum Framing {
    /// With the bytes that are left.
    Counted(u64),
    Chunks {
        with_trailers: bool,
    },
    UntilClose,
}

/// What a request says about the form of its response.
#[derive(Clone, Copy)]
pub(super) struct Asked {
    pub(super) is_head: bool,
    /// It is HTTP/1.1.
    pub(super) is_current: bool,
    pub(super) takes_trailers: bool,
    pub(super) keeps_alive: bool,
}

impl Outbound {
    pub fn request(request: Request<Body>, host: &str) -> Self {
        let (head, body) = request.into_parts();
        let length = body.size_hint().exact();
        let mut message =
            Self::new(Some(body), length.map_or(Framing::Chunks { with_trailers: false }, Framing::Counted));
        message.add(&[head.method.as_str().as_bytes(), b" "]);
        // A parent proxy is asked for the whole URL.
        if let Some(scheme) = head.uri.scheme_str() {
            message.add(&[scheme.as_bytes(), b"://", host.as_bytes()]);
        }
        let target = head.uri.path_and_query().map_or("/", |target| target.as_str());
        message.add(&[if target.starts_with('?') { b"/" } else { b"" }, target.as_bytes()]);
        message.add(&[b" HTTP/1.1\r\nhost: ", host.as_bytes(), b"\r\n"]);
        message.add_headers(&head.headers, |name| matches!(*name, HOST | TRAILER));
        let takes_content = matches!(head.method, Method::POST | Method::PUT | Method::PATCH);
        let is_bare = length == Some(0) && !takes_content && !head.headers.contains_key(CONTENT_LENGTH);
        message.end_head((!is_bare).then_some(message.framing));
        message
    }

    /// Also says whether the connection can be kept. `lead` is written first.
    pub(super) fn response(response: Response<Body>, asked: Asked, lead: &[u8]) -> (Self, bool) {
        let (head, body) = response.into_parts();
        let (status, headers) = (head.status, &head.headers);
        let stated = headers.get(CONTENT_LENGTH).and_then(|length| length.to_str().ok()?.parse().ok());
        let actual = if body.is_end_stream() { Some(0) } else { body.size_hint().exact() };
        let is_switch = status == StatusCode::SWITCHING_PROTOCOLS;
        let has_no_body = asked.is_head || is_switch || matches!(status.as_u16(), 204 | 304);
        let framing = match status {
            StatusCode::SWITCHING_PROTOCOLS | StatusCode::NO_CONTENT => None,
            // The length is that of the body which another request would get.
            _ if has_no_body => stated.or(actual.filter(|length| *length > 0)).map(Framing::Counted),
            _ if !asked.is_current => Some(actual.or(stated).map_or(Framing::UntilClose, Framing::Counted)),
            _ => Some(
                actual.or(stated).map_or(Framing::Chunks { with_trailers: asked.takes_trailers }, Framing::Counted),
            ),
        };
        let keeps_alive = asked.keeps_alive && framing != Some(Framing::UntilClose);

        let mut message = Self::new((!has_no_body).then_some(body), framing.unwrap_or(Framing::Counted(0)));
        let reason = status.canonical_reason().unwrap_or_default();
        message.add(&[lead, b"HTTP/1.1 ", status.as_str().as_bytes(), b" ", reason.as_bytes(), b"\r\n"]);
        message.add_headers(headers, |name| name == CONNECTION && !is_switch);
        if !headers.contains_key(DATE) {
            message.add(&[b"date: ", httpdate::fmt_http_date(SystemTime::now()).as_bytes(), b"\r\n"]);
        }
        match (keeps_alive, asked.is_current) {
            _ if is_switch => {}
            (true, true) => {}
            (true, false) => message.add(&[b"connection: keep-alive\r\n"]),
            (false, _) => message.add(&[b"connection: close\r\n"]),
        }
        message.end_head(framing);
        (message, keeps_alive)
    }

    fn new(body: Option<Body>, framing: Framing) -> Self {
        let small = if let Framing::Counted(length) = framing { Some(length as usize) } else { None };
        let small = small.filter(|length| *length < MAX_JOINED).unwrap_or(0);
        Self {
            joined: Vec::with_capacity(USUAL_HEAD + small),
            written: 0,
            large: Bytes::new(),
            closing: b"",
            is_writing: false,
            body,
            framing,
        }
    }

    #[inline]
    fn add(&mut self, parts: &[&[u8]]) {
        parts.iter().for_each(|part| self.joined.extend_from_slice(part));
    }

    fn add_headers(&mut self, headers: &HeaderMap, is_left_out: impl Fn(&HeaderName) -> bool) {
        for (name, value) in headers {
            if !matches!(*name, CONTENT_LENGTH | TRANSFER_ENCODING) && !is_left_out(name) {
                self.add(&[name.as_ref(), b": ", value.as_bytes(), b"\r\n"]);
            }
        }
    }

    fn end_head(&mut self, framing: Option<Framing>) {
        match framing {
            Some(Framing::Chunks { .. }) => self.add(&[b"transfer-encoding: chunked\r\n\r\n"]),
            Some(Framing::Counted(length)) => {
                self.add(&[b"content-length: ", itoa::Buffer::new().format(length).as_bytes(), b"\r\n\r\n"]);
            }
            Some(Framing::UntilClose) | None => self.add(&[b"\r\n"]),
        }
    }

    /// An error is the body's. `false` means that the peer stopped reading, and a server may still have answered.
    pub fn poll(&mut self, cx: &mut Context<'_>, wire: &mut Wire) -> Poll<io::Result<bool>> {
        self.poll_through(cx, |message, cx| message.poll_write(cx, wire))
    }

    /// For a wire that the body may read from. `write` borrows it only for [`Self::poll_write`].
    pub(super) fn poll_through(
        &mut self,
        cx: &mut Context<'_>,
        mut write: impl FnMut(&mut Self, &mut Context<'_>) -> Poll<io::Result<()>>,
    ) -> Poll<io::Result<bool>> {
        loop {
            // What was taken from the body must be out before a failure of the body ends the message.
            let is_waiting = !std::mem::replace(&mut self.is_writing, true) && self.gather(cx)?.is_pending();
            if ready!(write(self, cx)).is_err() {
                return Poll::Ready(Ok(false));
            }
            self.is_writing = false;
            if self.body.is_none() {
                return Poll::Ready(Ok(true));
            } else if is_waiting {
                return Poll::Pending;
            }
        }
    }

    pub(super) fn poll_write(&mut self, cx: &mut Context<'_>, wire: &mut Wire) -> Poll<io::Result<()>> {
        let mut wire = Pin::new(wire);
        while !self.joined.is_empty() || !self.large.is_empty() || !self.closing.is_empty() {
            let pieces = [&self.joined[self.written..], &self.large, self.closing].map(IoSlice::new);
            let pieces = if self.large.is_empty() && self.closing.is_empty() { &pieces[..1] } else { &pieces };
            match ready!(wire.as_mut().poll_write_vectored(cx, pieces))? {
                0 => return Poll::Ready(Err(io::ErrorKind::WriteZero.into())),
                count => self.advance(count),
            }
        }
        wire.poll_flush(cx)
    }

    fn advance(&mut self, count: usize) {
        let of_joined = count.min(self.joined.len() - self.written);
        let of_large = (count - of_joined).min(self.large.len());
        self.closing = &self.closing[count - of_joined - of_large..];
        self.large.advance(of_large);
        if self.large.is_empty() {
            // It would keep its memory while the next piece is awaited.
            self.large = Bytes::new();
        }
        self.written += of_joined;
        if self.written == self.joined.len() {
            self.joined.clear();
            self.written = 0;
        }
    }

    /// Takes what the body has ready, up to a record's worth. Pending means that the body will wake the task.
    fn gather(&mut self, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        while self.large.is_empty()
            && self.joined.len() < MAX_JOINED
            && let Some(body) = &mut self.body
        {
            let frame = ready!(Pin::new(&mut *body).poll_frame(cx)).transpose()?;
            let is_last = body.is_end_stream();
            match frame.map(Frame::into_data) {
                Some(Ok(data)) => self.add_data(data, is_last)?,
                Some(Err(frame)) => self.end(frame.trailers_ref())?,
                None => self.end(None)?,
            }
        }
        Poll::Ready(Ok(()))
    }

    fn add_data(&mut self, data: Bytes, is_last: bool) -> io::Result<()> {
        let is_chunk = matches!(self.framing, Framing::Chunks { .. }) && !data.is_empty();
        if is_chunk {
            write!(self.joined, "{:x}\r\n", data.len())?;
        } else if let Framing::Counted(left) = &mut self.framing {
            *left = left.checked_sub(data.len() as u64).ok_or_else(wrong_length)?;
        }
        if data.len() < MAX_JOINED {
            self.add(&[&data, if is_chunk { b"\r\n" } else { b"" }]);
        } else {
            self.large = data;
            match (is_chunk, is_last) {
                (true, true) => (self.closing, self.body) = (b"\r\n0\r\n\r\n", None),
                (true, false) => self.closing = b"\r\n",
                (false, _) => {}
            }
        }
        Ok(())
    }

    /// Trailers that the peer has not asked for are dropped, as any recipient may do.
    fn end(&mut self, trailers: Option<&HeaderMap>) -> io::Result<()> {
        match (self.framing, trailers) {
            (Framing::Counted(1..), _) => return Err(wrong_length()),
            (Framing::Chunks { with_trailers: true }, Some(trailers)) => {
                self.add(&[b"0\r\n"]);
                self.add_headers(trailers, |_| false);
                self.add(&[b"\r\n"]);
            }
            (Framing::Chunks { .. }, _) => self.add(&[b"0\r\n\r\n"]),
            _ => {}
        }
        self.body = None;
        Ok(())
    }
}

fn wrong_length() -> io::Error {
    io::Error::other("the body is not as long as it says")
}

#[cfg(test)]
mod tests {
    use http_body_util::{BodyExt, StreamBody};
    use tokio::io::AsyncReadExt;

    use super::*;
    use crate::body;

    /// Through a pipe so narrow that every write is cut short.
    async fn written(request: http::request::Builder, body: Body) -> String {
        let (ours, mut theirs) = tokio::io::duplex(7);
        let (mut upload, mut text) = (Outbound::request(request.body(body).unwrap(), "a.example"), String::new());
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
