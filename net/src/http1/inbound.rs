//! Takes one response apart as its bytes arrive, split anywhere, or the chunks of a request (RFC 9112, sections 6 and 7).

use bytes::Bytes;
use http::header::{CONNECTION, CONTENT_LENGTH, TRANSFER_ENCODING};
use http::{HeaderMap, HeaderName, HeaderValue, Method, Response, StatusCode};
use httparse::Status;

use crate::headers;
use crate::headers::{MAX_HEAD, MAX_HEADERS};

/// Why a response cannot be read any further.
pub type Fault = &'static str;

pub struct Inbound {
    state: State,
    /// The start of a head, a line or the trailers. After the end, whatever followed it.
    carried: Vec<u8>,
    has_no_body: bool,
    keeps_alive: bool,
    pub head: Option<Box<Response<()>>>,
    pub trailers: Option<Box<HeaderMap>>,
}

#[derive(Clone, Copy, PartialEq)]
enum State {
    Head,
    /// With the bytes that are left.
    Counted(u64),
    UntilClose,
    ChunkSize,
    Chunk(u64),
    ChunkEnd,
    Trailers,
    End(Result<(), Fault>),
}

impl Inbound {
    pub fn answering(method: &Method) -> Self {
        let has_no_body = method == Method::HEAD;
        Self { state: State::Head, carried: Vec::new(), has_no_body, keeps_alive: false, head: None, trailers: None }
    }

    pub(super) fn of_chunks() -> Self {
        Self { state: State::ChunkSize, ..Self::answering(&Method::POST) }
    }

    /// `None` while more is to come.
    pub fn ending(&self) -> Option<Result<(), Fault>> {
        if let State::End(ending) = self.state { Some(ending) } else { None }
    }

    /// Whether the connection may carry another request.
    pub fn left_cleanly(&self) -> bool {
        self.state == State::End(Ok(())) && self.keeps_alive && self.carried.is_empty()
    }

    /// After a switch of protocols, the first bytes of the new one.
    pub fn surplus(&self) -> &[u8] {
        &self.carried
    }

    /// Adds the content in `bytes` to `body`. No bytes mean that the connection has closed.
    pub fn feed(&mut self, bytes: &[u8], body: &mut Vec<u8>) {
        if bytes.is_empty() {
            self.keeps_alive = false;
            self.state = State::End(match self.state {
                State::End(ending) => ending,
                State::UntilClose => Ok(()),
                State::Head => Err("it closed before an answer came"),
                _ => Err("it closed in the middle of the body"),
            });
        } else if self.carried.is_empty() {
            self.carried = self.advance(bytes, body).to_vec();
        } else {
            let mut joined = std::mem::take(&mut self.carried);
            joined.extend_from_slice(bytes);
            // What is carried waits for a line's end, and parsing it again for each byte would be quadratic.
            let is_hopeful = bytes.contains(&b'\n') || joined.len() > MAX_HEAD;
            self.carried = if is_hopeful { self.advance(&joined, body).to_vec() } else { joined };
        }
    }

    /// Returns what it cannot use.
    fn advance<'a>(&mut self, mut bytes: &'a [u8], body: &mut Vec<u8>) -> &'a [u8] {
        while !bytes.is_empty() && self.ending().is_none() {
            if self.state == State::ChunkSize
                && let Some((content, rest)) = plain_chunk(bytes)
            {
                body.reserve(bytes.len());
                body.extend_from_slice(content);
                bytes = rest;
                continue;
            }
            match self.step(bytes, body) {
                Ok(Some((used, next))) => (bytes, self.state) = (&bytes[used..], next),
                Ok(None) if bytes.len() <= MAX_HEAD => break,
                Ok(None) => self.state = State::End(Err("its head or trailers are over 64 KiB")),
                Err(fault) => self.state = State::End(Err(fault)),
            }
        }
        bytes
    }

    /// How many bytes the next part takes and what follows it, or `None` while it is incomplete.
    fn step(&mut self, bytes: &[u8], body: &mut Vec<u8>) -> Result<Option<(usize, State)>, Fault> {
        let mut content = |left: u64| {
            let count = bytes.len().min(usize::try_from(left).unwrap_or(usize::MAX));
            // Later chunks will need the rest.
            body.reserve(bytes.len());
            body.extend_from_slice(&bytes[..count]);
            (count, left - count as u64)
        };
        Ok(Some(match self.state {
            State::Head => return self.read_head(bytes),
            State::Counted(left) => match content(left) {
                (count, 0) => (count, State::End(Ok(()))),
                (count, left) => (count, State::Counted(left)),
            },
            State::UntilClose => (content(u64::MAX).0, State::UntilClose),
            State::ChunkSize => match httparse::parse_chunk_size(&bytes[..bytes.len().min(MAX_HEAD)]) {
                Ok(Status::Partial) => return Ok(None),
                // The library takes a line without digits for a zero, and reads on past a bare line feed.
                Ok(Status::Complete((used, size)))
                    if bytes[0].is_ascii_hexdigit() && !bytes[..used - 1].contains(&b'\n') =>
                {
                    (used, if size == 0 { State::Trailers } else { State::Chunk(size) })
                }
                _ => return Err("a chunk's size is not valid"),
            },
            State::Chunk(left) => match content(left) {
                (count, 0) => (count, State::ChunkEnd),
                (count, left) => (count, State::Chunk(left)),
            },
            State::ChunkEnd => match bytes {
                [b'\r'] => return Ok(None),
                [b'\r', b'\n', ..] => (2, State::ChunkSize),
                _ => return Err("a chunk is longer than it says"),
            },
            State::Trailers if bytes.starts_with(b"\r\n") => (2, State::End(Ok(()))),
            State::Trailers => return self.read_trailers(bytes),
            State::End(_) => return Ok(None),
        }))
    }

    fn read_head(&mut self, bytes: &[u8]) -> Result<Option<(usize, State)>, Fault> {
        let Some((mut head, is_current, used)) = parse_head(bytes)? else { return Ok(None) };
        let (status, headers) = (head.status(), head.headers());
        let switches = status == StatusCode::SWITCHING_PROTOCOLS;
        if status.is_informational() && !switches {
            return Ok(Some((used, State::Head)));
        }
        let is_coded = headers.contains_key(TRANSFER_ENCODING);
        let next = if self.has_no_body || switches || matches!(status.as_u16(), 204 | 304) {
            State::End(Ok(()))
        } else if is_coded {
            let last_coding = headers::tokens(headers, &TRANSFER_ENCODING).last().unwrap_or_default();
            if last_coding.eq_ignore_ascii_case("chunked") { State::ChunkSize } else { State::UntilClose }
        } else {
            match stated_length(headers)? {
                None => State::UntilClose,
                Some(0) => State::End(Ok(())),
                Some(length) => State::Counted(length),
            }
        };
        // Two framings may have been read differently on the way, so nothing after them is trusted.
        let is_ambiguous = is_coded && headers.contains_key(CONTENT_LENGTH);
        self.keeps_alive =
            is_current && !switches && !is_ambiguous && !headers::has_token(headers, &CONNECTION, "close");
        // A length that is stated twice must not travel on so, since others refuse it.
        if let (State::Counted(length), Some(stated)) = (next, head.headers_mut().get_mut(CONTENT_LENGTH))
            && stated.as_bytes().contains(&b',')
        {
            *stated = length.into();
        }
        self.head = Some(Box::new(head));
        Ok(Some((used, next)))
    }

    fn read_trailers(&mut self, bytes: &[u8]) -> Result<Option<(usize, State)>, Fault> {
        let (bytes, mut lines) = (&bytes[..bytes.len().min(MAX_HEAD)], [httparse::EMPTY_HEADER; MAX_HEADERS]);
        let parsed = httparse::parse_headers(bytes, &mut lines).map_err(|_| "its trailers are not valid")?;
        let Status::Complete((used, lines)) = parsed else { return Ok(None) };
        let trailers = header_map(bytes, &Bytes::copy_from_slice(&bytes[..used]), lines);
        self.trailers = Some(Box::new(trailers.ok_or("a header is not valid")?));
        Ok(Some((used, State::End(Ok(())))))
    }
}

/// The content of the usual chunk of a stream, which is small, whole and has no extension, and what follows it.
fn plain_chunk(bytes: &[u8]) -> Option<(&[u8], &[u8])> {
    let (mut size, mut rest) = (0, bytes);
    while let Some(digit) = char::from(*rest.first()?).to_digit(16).filter(|_| bytes.len() - rest.len() < 4) {
        (size, rest) = (size << 4 | digit as usize, &rest[1..]);
    }
    let (content, rest) = rest.strip_prefix(b"\r\n").filter(|_| size > 0)?.split_at_checked(size)?;
    Some((content, rest.strip_prefix(b"\r\n")?))
}

/// The head, whether it is HTTP/1.1, and its length. `None` while it is incomplete.
pub fn parse_head(bytes: &[u8]) -> Result<Option<(Response<()>, bool, usize)>, Fault> {
    let bytes = &bytes[..bytes.len().min(MAX_HEAD)];
    let mut lines = [const { std::mem::MaybeUninit::uninit() }; MAX_HEADERS];
    let mut parsed = httparse::Response::new(&mut []);
    let used =
        match httparse::ParserConfig::default().parse_response_with_uninit_headers(&mut parsed, bytes, &mut lines) {
            Ok(Status::Complete(used)) => used,
            Ok(Status::Partial) => return Ok(None),
            Err(httparse::Error::TooManyHeaders) => return Err("its answer has over 100 headers"),
            Err(_) => return Err("its answer is not HTTP/1"),
        };
    let mut head = Response::new(());
    *head.status_mut() = StatusCode::from_u16(parsed.code.unwrap_or(0)).map_err(|_| "its status is not valid")?;
    *head.headers_mut() =
        header_map(bytes, &Bytes::copy_from_slice(&bytes[..used]), parsed.headers).ok_or("a header is not valid")?;
    Ok(Some((head, parsed.version == Some(1), used)))
}

/// The values share the `copy` of `block`, which holds `lines`.
pub(super) fn header_map(block: &[u8], copy: &Bytes, lines: &[httparse::Header<'_>]) -> Option<HeaderMap> {
    let mut headers = HeaderMap::with_capacity(lines.len());
    for line in lines {
        let start = if line.value.is_empty() { 0 } else { line.value.as_ptr().addr() - block.as_ptr().addr() };
        let value = HeaderValue::from_maybe_shared(copy.slice(start..start + line.value.len()));
        headers.append(HeaderName::try_from(line.name).ok()?, value.ok()?);
    }
    Some(headers)
}

/// The same length may be stated more than once.
fn stated_length(headers: &HeaderMap) -> Result<Option<u64>, Fault> {
    let mut length = None;
    for stated in headers.get_all(CONTENT_LENGTH).iter().flat_map(|line| line.to_str().unwrap_or("").split(',')) {
        let number = stated.trim().parse().ok().filter(|_| !stated.contains('+'));
        length =
            Some(number.filter(|number| length.is_none_or(|known| known == *number)).ok_or("its length is not clear")?);
    }
    Ok(length)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The status, the body, the ending and whether the connection is reusable, which no split may change.
    fn read(method: Method, response: &str, closes: bool) -> (u16, String, Option<Result<(), Fault>>, bool) {
        let response = response.replace('\n', "\r\n");
        let read_in = |size| {
            let (mut inbound, mut body) = (Inbound::answering(&method), Vec::new());
            response
                .as_bytes()
                .chunks(size)
                .chain(closes.then_some(&[][..]))
                .for_each(|bytes| inbound.feed(bytes, &mut body));
            let status = inbound.head.as_ref().map_or(0, |head| head.status().as_u16());
            (status, String::from_utf8(body).unwrap(), inbound.ending(), inbound.left_cleanly())
        };
        let whole = read_in(response.len());
        (1..response.len().min(90)).for_each(|size| assert_eq!(read_in(size), whole, "in pieces of {size}"));
        whole
    }

    fn get(response: &str) -> (u16, String, Option<Result<(), Fault>>, bool) {
        read(Method::GET, response, false)
    }

    const CHUNKED: &str = "HTTP/1.1 200 OK\nTransfer-Encoding: chunked\n\n";

    #[test]
    fn each_framing_gives_its_body() {
        let whole = (200, "hello".to_owned(), Some(Ok(())), true);
        assert_eq!(get("HTTP/1.1 200 OK\nContent-Length: 5\nEmpty:\n\nhello"), whole);
        assert_eq!(get("HTTP/1.1 200\nContent-Length: 5, 5\ncontent-length: 5\n\nhello"), whole);
        assert_eq!(get(&format!("{CHUNKED}2;note\nhe\n03\nllo\n0\n\n")), whole);
        assert_eq!(
            get(&format!("HTTP/1.1 100 Continue\n\nHTTP/1.1 103\nLink: a\n\n{CHUNKED}5\nhello\n0\nSum: 1\n\n")),
            whole
        );
        assert_eq!(read(Method::GET, "HTTP/1.1 200 OK\n\nhello", true), (200, "hello".into(), Some(Ok(())), false));
    }

    #[test]
    fn a_repeated_length_is_passed_on_once() {
        let mut inbound = Inbound::answering(&Method::GET);
        inbound.feed(b"HTTP/1.1 200 OK\r\nContent-Length: 5, 5\r\n\r\n", &mut Vec::new());
        assert_eq!(inbound.head.unwrap().headers()[CONTENT_LENGTH], "5");
    }

    #[test]
    fn some_answers_have_no_body_whatever_their_length() {
        for (method, status) in [(Method::HEAD, 200), (Method::GET, 204), (Method::GET, 304)] {
            let response = format!("HTTP/1.1 {status} X\nContent-Length: 5\n\n");
            assert_eq!(read(method, &response, false), (status, String::new(), Some(Ok(())), true));
        }
    }

    #[test]
    fn a_doubtful_connection_is_not_used_again() {
        for response in [
            "HTTP/1.1 200 OK\nContent-Length: 1\n\naHTTP/1.1 200 OK\n",
            "HTTP/1.1 200 OK\nContent-Length: 1\nConnection: Close\n\na",
            "HTTP/1.0 200 OK\nContent-Length: 1\n\na",
            "HTTP/1.1 200 OK\nContent-Length: 9\nTransfer-Encoding: chunked\n\n1\na\n0\n\n",
        ] {
            assert_eq!(get(response), (200, "a".into(), Some(Ok(())), false), "{response}");
        }
    }

    #[test]
    fn a_broken_reply_fails_after_what_was_sound() {
        for rest in ["", "1", "0\n", "\n\n", "-1\n", "0\nno colon\n\n", "11111111111111111\n"] {
            let (_, body, ending, _) = read(Method::GET, &format!("{CHUNKED}1\na\n{rest}"), true);
            assert!(body == "a" && matches!(ending, Some(Err(_))), "{rest:?}");
        }
        assert_eq!(get(&format!("{CHUNKED}1\nab\n")).2, Some(Err("a chunk is longer than it says")));
        for length in ["1, 2", "+1", "", "0x1", "99999999999999999999"] {
            let response = format!("HTTP/1.1 200 OK\nContent-Length: {length}\n\na");
            assert_eq!(get(&response), (0, String::new(), Some(Err("its length is not clear")), false), "{length}");
        }
    }

    #[test]
    fn a_head_without_end_is_refused_at_its_limit() {
        let response = format!("HTTP/1.1 200 OK\nLong: {}", "a".repeat(MAX_HEAD));
        let mut inbound = Inbound::answering(&Method::GET);
        response.as_bytes().chunks(1000).for_each(|bytes| inbound.feed(bytes, &mut Vec::new()));
        assert_eq!(inbound.ending(), Some(Err("its head or trailers are over 64 KiB")));
    }

    #[test]
    fn bytes_after_a_switch_of_protocols_are_kept() {
        let mut inbound = Inbound::answering(&Method::GET);
        inbound.feed(b"HTTP/1.1 101 Go\r\nUpgrade: websocket\r\n\r\n\x81\x00", &mut Vec::new());
        assert_eq!((inbound.ending(), inbound.surplus()), (Some(Ok(())), &b"\x81\x00"[..]));
    }
}
