//! The server, as a client sees it. `|` stands for a line's end.

use std::convert::Infallible;
use std::io;
use std::sync::Arc;

use bytes::Bytes;
use fastrand::Rng;
use futures_util::{FutureExt, StreamExt, stream};
use http::{HeaderMap, Request, Response, StatusCode};
use http_body::Frame;
use http_body_util::{BodyExt, StreamBody};
use parking_lot::Mutex;
use tokio::io::{AsyncReadExt, AsyncWriteExt, DuplexStream};
use tokio::task::JoinHandle;
use tokio_util::sync::CancellationToken;

use super::{serve, take_over};
use crate::body::{self, Body};
use crate::incoming::Incoming;
use crate::wire::Wire;

async fn answer(request: Request<Incoming>) -> Response<Body> {
    let data = |text: &'static str| Ok(Frame::data(Bytes::from(text)));
    let frames = |frames: Vec<io::Result<Frame<Bytes>>>| StreamBody::new(stream::iter(frames)).boxed_unsync();
    let mut response = Response::new(body::full("no"));
    match request.uri().path() {
        "/echo" => {
            *response.body_mut() = request.collect().await.map_or(body::full("?"), |all| body::full(all.to_bytes()))
        }
        "/duplex" => *response.body_mut() = request.into_body().boxed_unsync(),
        "/stream" => {
            let trailers = HeaderMap::from_iter([(http::header::ETAG, 1.into())]);
            *response.body_mut() = frames(vec![data("a"), data(""), data("bc"), Ok(Frame::trailers(trailers))]);
        }
        "/short" => {
            let rest = stream::once(tokio::task::yield_now()).map(move |()| data(""));
            *response.body_mut() = StreamBody::new(stream::iter([data("a")]).chain(rest)).boxed_unsync();
            response.headers_mut().insert("content-length", 2.into());
        }
        "/waited" => {
            let mut body = request.into_body();
            body.read_to_end(&mut Vec::new()).await.unwrap();
            *response.body_mut() = body::full(if body.is_abandoned() { "go" } else { "no" });
        }
        "/never" => std::future::pending().await,
        "/204" => *response.status_mut() = StatusCode::NO_CONTENT,
        "/switch" => {
            *response.status_mut() = StatusCode::SWITCHING_PROTOCOLS;
            let client = take_over(&mut response);
            tokio::spawn(async {
                let (mut from, mut to) = tokio::io::split(client.await.unwrap());
                tokio::io::copy(&mut from, &mut to).await
            });
        }
        _ => {}
    }
    response
}

struct Client {
    stream: DuplexStream,
    draining: CancellationToken,
    server: JoinHandle<()>,
}

impl Client {
    fn new() -> Self {
        let ((stream, theirs), draining) = (tokio::io::duplex(1 << 20), CancellationToken::new());
        let server = serve(Wire::layered(theirs), draining.clone(), Box::new(|request| answer(request).boxed()));
        Self { stream, draining, server: tokio::spawn(server) }
    }

    async fn send(&mut self, text: &str) -> String {
        self.stream.write_all(text.replace('|', "\r\n").as_bytes()).await.unwrap();
        self.receive().await
    }

    /// What comes back until the server waits, without dates. `$` is the close.
    async fn receive(&mut self) -> String {
        // The server shares this thread, and needs only a few turns.
        for _ in 0..20 {
            tokio::task::yield_now().await;
        }
        let mut bytes = Vec::new();
        if self.stream.read_to_end(&mut bytes).now_or_never().is_some() {
            bytes.push(b'$');
        }
        let lines = str::from_utf8(&bytes).unwrap().split("\r\n");
        Vec::from_iter(lines.filter(|line| !line.starts_with("date: "))).join("|").replace("HTTP/1.1 ", "")
    }
}

const NO: &str = "200 OK|content-length: 2||no";
const NO_MORE: &str = "200 OK|connection: close|content-length: 2||no$";
const CHUNKS: &str = "200 OK|transfer-encoding: chunked||";

#[tokio::test]
async fn each_response_is_framed_for_its_request() {
    for (request, response) in [
        ("GET / HTTP/1.1||", NO),
        ("GET / HTTP/1.1|Connection: Close||", NO_MORE),
        ("GET / HTTP/1.0||", NO_MORE),
        ("CONNECT a:1 HTTP/1.1||GET / HTTP/1.1||", NO_MORE),
        ("GET / HTTP/1.0|Connection: keep-alive||", "200 OK|connection: keep-alive|content-length: 2||no"),
        ("HEAD / HTTP/1.1||", "200 OK|content-length: 2||"),
        ("HEAD /stream HTTP/1.1||", "200 OK||"),
        ("GET /204 HTTP/1.1||", "204 No Content||"),
        ("GET /stream HTTP/1.1||", &format!("{CHUNKS}1|a|2|bc|0||")),
        ("GET /stream HTTP/1.1|TE: trailers||", &format!("{CHUNKS}1|a|2|bc|0|etag: 1||")),
        ("GET /stream HTTP/1.0|Connection: keep-alive||", "200 OK|connection: close||abc$"),
        ("GET /short HTTP/1.1||GET / HTTP/1.1||", "200 OK|content-length: 2||a$"),
        ("GET /switch HTTP/1.1||early", "101 Switching Protocols||early"),
    ] {
        assert_eq!(Client::new().send(request).await, response, "{request}");
    }
}

#[tokio::test]
async fn a_body_that_nobody_reads_is_never_taken_for_a_request() {
    let inner = "GET /204 HTTP/1.1||";
    for (rest, response) in [
        (format!("Content-Length: 21||{inner}"), NO),
        (format!("Transfer-Encoding: chunked||15|{inner}|0||"), NO),
        (format!("Content-Length: 22||{inner}"), NO_MORE),
        (format!("Transfer-Encoding: chunked||0;\n|{inner}"), NO_MORE),
        ("Content-Length: 1|Expect: 100-continue||".into(), NO_MORE),
    ] {
        assert_eq!(Client::new().send(&format!("PUT / HTTP/1.1|{rest}")).await, response, "{rest}");
    }
}

#[tokio::test]
async fn a_body_is_asked_for_when_it_is_wanted_and_can_be_answered_as_it_comes() {
    let mut client = Client::new();
    assert_eq!(client.send("PUT /echo HTTP/1.1|Content-Length: 2|Expect: 100-Continue||").await, "100 Continue||");
    assert_eq!(client.send("no").await, NO);
    assert_eq!(client.send("PUT /duplex HTTP/1.1|Transfer-Encoding: chunked||1|a|").await, format!("{CHUNKS}1|a|"));
    assert_eq!(client.send("1|b|0||GET / HTTP/1.1||").await, format!("1|b|0||{NO}"));
}

#[tokio::test]
async fn a_later_request_that_is_unclear_is_refused_with_the_reason() {
    let long = format!("Long: {}", "a".repeat(64 << 10));
    for (headers, status, reason) in [("Content-Length: 1|Content-Length: 2", 400, "how long"), (&long, 431, "64 KiB")]
    {
        let answers = Client::new().send(&format!("GET / HTTP/1.1||GET / HTTP/1.1|{headers}||")).await;
        assert!(answers.starts_with(&format!("{NO}{status}")) && answers.contains(reason) && answers.ends_with('$'));
    }
}

#[tokio::test]
async fn a_connection_ends_when_its_client_leaves_and_when_the_server_drains() {
    let mut leaving = Client::new();
    assert_eq!(leaving.send("PUT /never HTTP/1.1|Content-Length: 1||a").await, "");
    drop(leaving.stream);
    leaving.server.await.unwrap();

    let (mut resting, mut busy) = (Client::new(), Client::new());
    assert_eq!(busy.send("PUT /echo HTTP/1.1|Content-Length: 2||n").await, "");
    [&resting, &busy].iter().for_each(|client| client.draining.cancel());
    assert_eq!((resting.send("").await, busy.send("o").await), ("$".into(), NO_MORE.into()));
}

#[tokio::test]
async fn a_large_body_tells_whether_its_client_left_before_it_was_read() {
    for leaves in [false, true] {
        let (mut client, body) = (Client::new(), "a".repeat(50_000));
        let request = format!("PUT /waited HTTP/1.1\r\nContent-Length: 50000\r\n\r\n{body}");
        client.stream.write_all(request.as_bytes()).await.unwrap();
        if leaves {
            client.stream.shutdown().await.unwrap();
        }
        assert!(client.receive().await.ends_with(if leaves { "go$" } else { "no" }));
    }
}

fn request(random: &mut Rng) -> String {
    let pick = |random: &mut Rng, choices: &[&'static str]| *random.choice(choices).unwrap();
    let content: String = (0..random.usize(..60)).map(|_| pick(random, &["a", "0", "|", " "])).collect();
    let (content, mut chunked) = (content.replace('|', "\r\n"), String::new());
    for chunk in content.as_bytes().chunks(random.usize(1..40)) {
        let (zeros, extension) = (pick(random, &["", "00"]), pick(random, &["", "", ";a=b", " "]));
        chunked += &format!("{zeros}{:X}{extension}|{}|", chunk.len(), str::from_utf8(chunk).unwrap());
    }
    let rest = match random.usize(..3) {
        0 => "|".to_owned(),
        1 => format!("Content-Length: {}||{content}", content.len()),
        _ => format!("Transfer-Encoding: chunked||{chunked}{}", pick(random, &["0||", "0|sum: 1||"])),
    };
    let line = pick(random, &["POST /a?b", "GET http://a.example/", "OPTIONS *", "|PUT /%20"]);
    format!("{line} HTTP/1.1|{}{rest}", pick(random, &["", "x: 1|", "X:  a b |x:|"])).replace('|', "\r\n")
}

type Seen = Arc<Mutex<Vec<String>>>;

async fn note(seen: Seen, request: Request<impl http_body::Body>) -> Response<Body> {
    let (head, body) = request.into_parts();
    if let Ok(body) = body.collect().await {
        let marked = Vec::from_iter(head.headers.get_all("x"));
        seen.lock().push(format!("{} {} {marked:?} {:?}", head.method, head.uri, body.to_bytes()));
    }
    Response::new(body::full(""))
}

#[tokio::test]
async fn requests_are_read_as_hyper_reads_them() {
    for seed in 0..4000 {
        let mut random = Rng::with_seed(seed);
        let mut bytes = [(); 3].map(|()| request(&mut random)).concat().into_bytes();
        let (at, is_damaged) = (random.usize(..bytes.len()), seed % 2 == 0);
        if is_damaged {
            bytes[at] = random.choice(*b"01af;:, \t\r\n\0+-x").unwrap();
        }
        let pieces = Vec::from_iter(bytes.chunks(random.usize(1..300)).map(Bytes::copy_from_slice));
        let wire = || {
            let reader = tokio_util::io::StreamReader::new(stream::iter(pieces.clone()).map(io::Result::Ok));
            Wire::layered(tokio::io::join(reader, tokio::io::sink()))
        };
        let (ours, hypers) = (Seen::default(), Seen::default());
        let seen = ours.clone();
        serve(wire(), CancellationToken::new(), Box::new(move |request| note(seen.clone(), request).boxed())).await;
        let service = hyper::service::service_fn(|request| note(hypers.clone(), request).map(Ok::<_, Infallible>));
        let io = hyper_util::rt::TokioIo::new(wire());
        let _ = hyper::server::conn::http1::Builder::new().half_close(true).serve_connection(io, service).await;
        // One may refuse damage that the other overlooks, but they never take different things from it.
        let (ours, hypers) = (ours.lock(), hypers.lock());
        assert!(ours.iter().zip(&*hypers).all(|(ours, hypers)| ours == hypers), "seed {seed}: {ours:?}, {hypers:?}");
        assert!(is_damaged || (ours.len(), hypers.len()) == (3, 3), "seed {seed}: {}", bytes.escape_ascii());
    }
}
