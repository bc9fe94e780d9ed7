//! What the proxy reads from a connection.

use std::net::{IpAddr, Ipv4Addr};
use std::sync::mpsc;

use futures_util::FutureExt;
use http_body_util::BodyExt;
use simple_dns::Packet;
use tokio::runtime::{Builder, Runtime};
use tollgate_net::incoming::Incoming;
use tollgate_net::{body, http1};
use tollgate_policy::Destination;
use tollgate_proxy::{SHORTEST_SECRET, parsers};

use crate::{first_line, is_taken_from, split};

pub(crate) fn block_on<T>(work: impl Future<Output = T>) -> T {
    thread_local!(static RUNTIME: Runtime = Builder::new_current_thread().enable_time().build().unwrap());
    RUNTIME.with(|runtime| runtime.block_on(work))
}

pub(crate) fn dns(input: &[u8]) {
    let mut known = false;
    let reply = parsers::dns_reply(input, |name, _| {
        known = name == "a.example";
        known.then_some(Ipv4Addr::LOCALHOST)
    });
    let Some(reply) = reply else { return };
    assert!(reply.len() <= 512 && reply[..2] == input[..2]);
    let (question, answer) = (Packet::parse(input).unwrap(), Packet::parse(&reply).unwrap());
    assert!(answer.answers.len() <= usize::from(known));
    assert!(answer.answers.iter().all(|record| record.name == question.questions[0].qname));
    assert_eq!(parsers::dns_reply(&reply, |_, _| None), None, "an answer gets no answer");
}

pub(crate) fn head(input: &[u8]) {
    // With its end, a head is never left unfinished.
    let input = [input, b"\r\n\r\n"].concat();
    let verdict = block_on(parsers::request_head(&[&input]));
    assert_eq!(block_on(parsers::request_head(&split(&input))), verdict);
    match verdict {
        Ok((Some(authority), rest)) => {
            let head = input.strip_suffix(&rest[..]).unwrap().trim_ascii_start();
            assert!(head.starts_with(format!("CONNECT {authority} ").as_bytes()));
            assert!(head.ends_with(b"\n\r\n") || head.ends_with(b"\n\n"));
        }
        Ok((None, rest)) => assert!(rest == input || input.trim_ascii().is_empty()),
        Err(_) => {}
    }
}

/// Any split gives the same requests, and each is taken from what follows the one before.
pub(crate) fn server(input: &[u8]) {
    let read = |reads: &[&[u8]]| {
        let (sender, seen) = mpsc::channel();
        let service = move |request: http::Request<Incoming>| {
            let (sender, (head, content)) = (sender.clone(), request.into_parts());
            let answer = content.collect().map(move |content| {
                let content = content.map(|content| content.to_bytes()).ok();
                sender.send((head.method, head.uri.to_string(), head.headers, content)).unwrap();
                http::Response::new(body::full(""))
            });
            answer.boxed()
        };
        block_on(http1::serve(parsers::wire(reads), Default::default(), Box::new(service)));
        Vec::from_iter(seen)
    };
    let whole = read(&[input]);
    assert_eq!(read(&split(input)), whole);
    let parts = whole
        .iter()
        .flat_map(|(method, .., content)| [method.as_str().as_bytes(), content.as_deref().unwrap_or_default()]);
    assert!(is_taken_from(&Vec::from_iter(parts).concat(), input));
    assert!(whole.iter().rev().skip(1).all(|(.., content)| content.is_some()), "a broken body is the last");
}

/// Any split gives the same response, and any bytes come back whole when they are sent in chunks.
pub(crate) fn response(input: &[u8]) {
    let read = |reads: &[&[u8]]| {
        let (mut inbound, mut body) = (http1::Inbound::answering(&Default::default()), Vec::new());
        reads.iter().filter(|read| !read.is_empty()).for_each(|read| inbound.feed(read, &mut body));
        let is_reusable = inbound.left_cleanly();
        inbound.feed(b"", &mut body);
        let is_whole = inbound.ending().unwrap().is_ok();
        let head = inbound.head.map(|head| (head.status(), head.headers().clone()));
        (body, is_whole, is_reusable, head, inbound.trailers)
    };
    let whole = read(&[input]);
    assert_eq!(read(&split(input)), whole);
    let (body, is_whole, is_reusable, head, _) = whole;
    assert!(is_taken_from(&body, input) && (head.is_some() || body.is_empty()));
    if is_reusable {
        assert!(is_whole && !read(&[input, b"H"]).2 && !read(&[&input[..input.len() - 1]]).1, "its end is exact");
    }

    let mut chunked = b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n".to_vec();
    for chunk in split(input).into_iter().chain([&b""[..]]) {
        chunked.extend([format!("{:x}\r\n", chunk.len()).as_bytes(), chunk, b"\r\n"].concat());
    }
    assert!(matches!(read(&split(&chunked)), (body, true, true, ..) if body == input));
}

/// A hello that passes names the tunnel's host and no other, to a reader that shares no code with the proxy's.
pub(crate) fn hello(input: &[u8]) {
    for host in ["a.example", "192.0.2.1"] {
        let destination = Destination::parse(host, Some(443)).unwrap();
        for reads in [vec![input], split(input)] {
            let Ok(passed) = block_on(parsers::tunnelled(&reads, &destination)) else { continue };
            assert_eq!(passed, input);
            let names = if input.is_empty() { return } else { server_names(input).unwrap() };
            // An address in place of a name counts as no name, since it picks no site.
            let names = Vec::from_iter(names.into_iter().filter(|name| name.parse::<IpAddr>().is_err()));
            let is_own = |name: &String| name.strip_suffix('.').unwrap_or(name).eq_ignore_ascii_case(host);
            assert!(names.iter().all(is_own) && (!names.is_empty() || destination.host.name().is_none()), "{names:?}");
        }
    }
}

fn server_names(mut records: &[u8]) -> Option<Vec<String>> {
    /// Takes `skipped` bytes, a length of `width` bytes, and as many bytes as that says.
    fn take<'a>(bytes: &mut &'a [u8], skipped: usize, width: usize) -> Option<&'a [u8]> {
        let length =
            bytes.split_off(..skipped + width)?[skipped..].iter().fold(0, |sum, &byte| sum << 8 | usize::from(byte));
        bytes.split_off(..length)
    }
    let handshake = Vec::from_iter(std::iter::from_fn(|| take(&mut records, 3, 2))).concat();
    let mut hello = take(&mut &handshake[..], 1, 3)?;
    // The session, after the version and the random bytes; the ciphers; the compressions.
    for (skipped, width) in [(34, 1), (0, 2), (0, 1)] {
        take(&mut hello, skipped, width)?;
    }
    let (mut extensions, mut names) = (take(&mut hello, 0, 2)?, Vec::new());
    while let Some(&kind) = extensions.first_chunk::<2>() {
        let mut extension = take(&mut extensions, 2, 2)?;
        let mut list = if kind == [0, 0] { take(&mut extension, 0, 2)? } else { &[] };
        while list.first() == Some(&0) {
            names.push(String::from_utf8_lossy(take(&mut list, 1, 2)?).into_owned());
        }
    }
    Some(names)
}

/// The first line is the secret, which also takes the place of each `$` in the rest.
pub(crate) fn scrubber(input: &[u8]) {
    let Some((secret, text)) = first_line(input) else { return };
    if !(SHORTEST_SECRET..64).contains(&secret.len()) || secret.contains('*') {
        return;
    }
    let text = Vec::from_iter(text.split(|&byte| byte == b'$')).join(secret.as_bytes());
    for reads in [vec![&text[..]], split(&text)] {
        let shown = parsers::scrubbed(secret, &reads);
        assert_eq!(shown.len(), text.len());
        assert!(shown.iter().zip(&text).all(|(after, before)| after == before || *after == b'*'));
        assert!(!shown.windows(secret.len()).any(|part| part == secret.as_bytes()), "{}", shown.escape_ascii());
    }
}
