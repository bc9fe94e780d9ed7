//! Looks at the first request on a connection before the HTTP server does.
//!
//! That lets a tunnel keep its bare socket, and gives a malformed request a refusal with a code. The server answers
//! later ones on the same connection with a bare 400, and nothing is ever forwarded with the framing that it came in.

use std::time::Duration;

use http::HeaderValue;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::time::timeout;
use tollgate_net::headers::{MAX_HEAD, MAX_HEADERS};
use tollgate_net::http1::linger;
use tollgate_net::wire::Wire;
use tollgate_policy::Code;

use crate::refusal::Refusal;
use crate::secret::sensitive;

/// For a client to say what it wants: a request's head, or a TLS handshake.
pub(crate) const OPENING_TIME: Duration = Duration::from_secs(20);
const FAREWELL_TIME: Duration = Duration::from_secs(1);

#[derive(Debug, PartialEq)]
pub enum Opening {
    /// The head has been consumed.
    Connect { authority: String, authorization: Option<HeaderValue> },
    /// Any other request, still to be read.
    Request,
    /// The client left, or never spoke.
    Nothing,
}

pub async fn read(wire: &mut Wire) -> Result<Opening, Refusal> {
    let mut bytes = Vec::with_capacity(2048);
    let reading = async {
        while let Ok(count @ 1..) = wire.read_buf(&mut bytes).await {
            let ends_a_line = bytes[bytes.len() - count..].contains(&b'\n');
            if (ends_a_line || bytes.len() == count)
                && let Some((opening, consumed)) = parse(&bytes)?
            {
                wire.unread(&bytes[consumed..]);
                return Ok(opening);
            }
            if bytes.len() >= MAX_HEAD {
                return Err(too_large());
            }
        }
        Ok(Opening::Nothing)
    };
    match timeout(OPENING_TIME, reading).await {
        Ok(opening) => opening,
        Err(_) if bytes.is_empty() => Ok(Opening::Nothing),
        Err(_) => Err(Refusal::too_slow("request's head", OPENING_TIME)),
    }
}

/// `None` while the head is incomplete.
fn parse(bytes: &[u8]) -> Result<Option<(Opening, usize)>, Refusal> {
    let mut headers = [httparse::EMPTY_HEADER; MAX_HEADERS];
    let mut request = httparse::Request::new(&mut headers);
    let length = match request.parse(bytes) {
        Ok(httparse::Status::Complete(length)) => length,
        Ok(httparse::Status::Partial) => return Ok(None),
        Err(httparse::Error::TooManyHeaders) => return Err(too_large()),
        Err(error) => {
            return Err(Refusal::new(Code::BadRequest, format_args!("this is not an HTTP/1.1 request: {error}.")));
        }
    };
    let values = |name: &'static str| {
        request.headers.iter().filter(move |header| header.name.eq_ignore_ascii_case(name)).map(|header| header.value)
    };
    let framings = values("content-length").chain(values("transfer-encoding")).count();
    if framings > 1
        || values("content-length").any(|length| length.is_empty() || !length.iter().all(u8::is_ascii_digit))
        || values("transfer-encoding").any(|coding| !coding.eq_ignore_ascii_case(b"chunked"))
    {
        let message = "the request does not say clearly how long its body is. Send one Content-Length, or chunks.";
        return Err(Refusal::new(Code::AmbiguousRequest, message));
    }
    let target = request.path.unwrap_or_default();
    if request.method == Some("CONNECT") {
        let authorization = values("proxy-authorization").next().map(|value| sensitive(value.to_vec()));
        return Ok(Some((Opening::Connect { authority: target.to_owned(), authorization }, length)));
    }
    if target.parse::<http::Uri>().is_err() {
        return Err(Refusal::new(Code::BadRequest, "the request's target is not a valid URL."));
    }
    Ok(Some((Opening::Request, 0)))
}

fn too_large() -> Refusal {
    let message = format_args!("the request's head is over {} KiB or {MAX_HEADERS} headers.", MAX_HEAD / 1024);
    Refusal::new(Code::HeadTooLarge, message)
}

/// Answers and closes a connection that no HTTP server has taken over.
pub async fn refuse(mut wire: Wire, refusal: &Refusal) {
    let (head, text) = (refusal.plain_response().into_parts().0, refusal.text());
    let line = |(name, value): (_, &HeaderValue)| format!("{name}: {}\r\n", value.to_str().unwrap_or_default());
    let headers: String = head.headers.iter().map(line).collect();
    let (status, length) = (head.status, text.len());
    let response = format!("HTTP/1.1 {status}\r\n{headers}content-length: {length}\r\nconnection: close\r\n\r\n{text}");
    let farewell = async {
        wire.write_all(response.as_bytes()).await?;
        wire.shutdown().await
    };
    if matches!(timeout(FAREWELL_TIME, farewell).await, Ok(Ok(()))) {
        linger(wire).await;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn code(head: &str) -> Option<&'static str> {
        parse(head.replace('\n', "\r\n").as_bytes()).err().map(|refusal| refusal.code.name())
    }

    #[test]
    fn a_body_with_two_lengths_is_refused() {
        for framing in [
            "Content-Length: 1\nContent-Length: 2",
            "Content-Length: 1\nTransfer-Encoding: chunked",
            "Content-Length: +1",
            "Transfer-Encoding: gzip, chunked",
        ] {
            assert_eq!(code(&format!("POST / HTTP/1.1\n{framing}\n\n")), Some("ambiguous_request"), "{framing}");
        }
        assert_eq!(code("POST / HTTP/1.1\nContent-Length: 1\n\n"), None);
    }

    #[test]
    fn bytes_after_a_connect_head_are_left_for_the_tunnel() {
        let parsed = parse(b"CONNECT a.example:443 HTTP/1.1\r\n\r\n\x16\x03").unwrap();
        assert_eq!(parsed, Some((Opening::Connect { authority: "a.example:443".into(), authorization: None }, 34)));
    }
}
