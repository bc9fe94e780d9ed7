//! The proxy's own HTTP/1 client, beside hyper's.

use std::time::Duration;

use bytes::Bytes;
use fastrand::Rng;
use http::{HeaderMap, Method, Request, Response, StatusCode};
use http_body_util::{BodyExt, Empty, Full};
use hyper::body::Incoming;
use hyper_util::rt::TokioIo;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpListener;
use tollgate_net::http1::Inbound;
use tollgate_proxy::HttpClient;

/// The status, the `x` headers and the body of a response that was read to its end.
type Reading = Option<(StatusCode, Vec<Vec<u8>>, Vec<u8>)>;

fn marked(headers: &HeaderMap) -> Vec<Vec<u8>> {
    headers.get_all("x").iter().map(|value| value.as_bytes().to_vec()).collect()
}

fn ours(method: &Method, response: &[u8], random: &mut Rng) -> Reading {
    let (mut inbound, mut body) = (Inbound::answering(method), Vec::new());
    response.chunks(random.usize(1..200)).chain([&[][..]]).for_each(|bytes| inbound.feed(bytes, &mut body));
    inbound.ending()?.ok()?;
    inbound.head.map(|head| (head.status(), marked(head.headers()), body))
}

async fn hypers(method: &Method, response: &[u8]) -> Reading {
    let (client, mut server) = tokio::io::duplex(1 << 16);
    let (mut sender, connection) = hyper::client::conn::http1::handshake(TokioIo::new(client)).await.unwrap();
    tokio::spawn(connection);
    let answer = sender.send_request(Request::builder().method(method).body(Empty::<Bytes>::new()).unwrap());
    server.read_u8().await.unwrap();
    server.write_all(response).await.unwrap();
    server.shutdown().await.unwrap();
    let (head, body) = answer.await.ok()?.into_parts();
    Some((head.status, marked(&head.headers), body.collect().await.ok()?.to_bytes().to_vec()))
}

fn response(random: &mut Rng) -> String {
    let pick = |random: &mut Rng, choices: &[&'static str]| *random.choice(choices).unwrap();
    let content: String = (0..random.usize(..60)).map(|_| pick(random, &["a", "0", "\r\n", " "])).collect();
    let mut chunked = String::new();
    for chunk in content.as_bytes().chunks(random.usize(1..40)) {
        let (zeros, extension) = (pick(random, &["", "00"]), pick(random, &["", "", ";a=b", " "]));
        chunked += &format!("{zeros}{:X}{extension}\r\n{}\r\n", chunk.len(), str::from_utf8(chunk).unwrap());
    }
    chunked += pick(random, &["0\r\n\r\n", "0\r\nsum: 1\r\n\r\n"]);
    let length = format!("Content-Length: {}\r\n", content.len());
    let (framing, body) = match random.usize(..7) {
        0 => (String::new(), content),
        1 => (length, content),
        2 => (length.repeat(2), content),
        3 => (format!("{length}Content-Length: 61\r\n"), content),
        4 => ("Transfer-Encoding: gzip\r\n".to_owned(), content),
        5 => (format!("{length}transfer-encoding: gzip, Chunked\r\n"), chunked),
        _ => ("Transfer-Encoding: chunked\r\n".to_owned(), chunked),
    };
    let early = pick(random, &["", "", "HTTP/1.1 100 Continue\r\n\r\n", "HTTP/1.1 103 Hints\r\nx: early\r\n\r\n"]);
    let status = pick(random, &["200 OK", "200", "404 Not Found", "204 No Content", "304 Not Modified"]);
    let headers = pick(random, &["", "x: 1\r\n", "X:  a b \r\nx:\r\n", "Connection: close\r\n"]);
    format!("{early}HTTP/1.1 {status}\r\n{headers}{framing}\r\n{body}")
}

#[tokio::test]
async fn responses_are_read_as_hyper_reads_them() {
    let mut both_read = 0;
    for seed in 0..6000 {
        let mut random = Rng::with_seed(seed);
        let (method, mut bytes) =
            (if seed % 7 == 0 { Method::HEAD } else { Method::GET }, response(&mut random).into_bytes());
        let (at, is_damaged) = (random.usize(..bytes.len()), seed % 3 == 0);
        match seed % 3 {
            0 => bytes[at] = random.choice(*b"01af;:, \t\r\n\0+-x").unwrap(),
            1 => bytes.truncate(at),
            _ => {}
        }
        let (ours, hypers) = (ours(&method, &bytes, &mut random), hypers(&method, &bytes).await);
        // One may refuse damage that the other overlooks, but they never take different things from it.
        if !is_damaged || (ours.is_some() && hypers.is_some()) {
            assert_eq!(ours, hypers, "seed {seed}: {}", bytes.escape_ascii());
            both_read += usize::from(ours.is_some());
        }
    }
    assert!(both_read > 2000, "{both_read}");
}

#[tokio::test]
async fn hyper_reads_each_request_as_it_was_meant() {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    let echo = async |request: Request<Incoming>| {
        let line = format!("{} {} ", request.method(), request.uri());
        let body = request.collect().await?.to_bytes();
        Ok::<_, hyper::Error>(Response::new(Full::new(Bytes::from([line.as_bytes(), &body].concat()))))
    };
    // Only one connection is served, so each request must leave it fit for the next.
    tokio::spawn(async move {
        let stream = TokioIo::new(listener.accept().await.unwrap().0);
        hyper::server::conn::http1::Builder::new().serve_connection(stream, hyper::service::service_fn(echo)).await
    });
    let (client, mut random) = (HttpClient::new(Default::default(), &|_| None).unwrap(), Rng::with_seed(1));
    for number in 0..200 {
        let method = random.choice(["GET", "POST", "PUT", "DELETE"]).unwrap();
        let body = vec![random.u8(..); random.choice([0, 1, 16_383, 16_384, 100_000]).unwrap()];
        let request = Request::builder().method(method).uri(format!("{url}/a%20b?n={number}")).body(body.clone());
        let echoed = client.send(request.unwrap()).await.unwrap().into_body();
        assert!(echoed == [format!("{method} /a%20b?n={number} ").as_bytes(), &body].concat(), "request {number}");
    }
}

#[tokio::test]
async fn a_stream_that_stays_open_is_read_as_it_comes_under_the_callers_own_limit() {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let request = Request::get(format!("http://{}/", listener.local_addr().unwrap())).body(Vec::new()).unwrap();
    let client = HttpClient::new(Default::default(), &|_| None).unwrap();
    let server = async {
        let mut stream = listener.accept().await.unwrap().0;
        stream.write_all(b"HTTP/1.1 200 OK\r\n\r\ndata: 1\n\n").await.unwrap();
        stream
    };
    let (response, _open) = tokio::join!(client.open(request, Duration::from_secs(3600)), server);
    let first = response.unwrap().frame().await.unwrap().unwrap();
    assert_eq!(first.into_data().unwrap(), "data: 1\n\n");
}
