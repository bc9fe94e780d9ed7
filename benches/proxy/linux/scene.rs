//! A stand-in and the load to put on it, whichever proxy is in between.

use std::{
    sync::atomic::{AtomicUsize, Ordering},
    time::Duration,
};

use bytes::Bytes;
use http_body_util::BodyExt;
use serde_json::Value;
use tollgate_standin::{
    Gate,
    origin::{self, Origin, Response},
    provider::{self, KEY, Provider, Reply},
};

use super::{
    client::{Client, block_on},
    load::{Exchange, Job},
    machine::{Cores, on_core},
};

/// Tollgate's ports in the sandbox. The peers take the same ones outside it.
pub(super) const ANTHROPIC_PORT: u16 = 10_001;
pub(super) const FORWARD_PORT: u16 = 3128;

pub(super) const PROVIDER_HOST: &str = "api.anthropic.com";
pub(super) const TUNNEL_HOST: &str = "files.example.com";
/// Every peer is sent this as its key, and only `serve` checks it.
pub(super) const RUN_TOKEN: &str = "tgr_benchbenchbenchbenchbenchbenchbenchbenchbench234";
/// What every reply says it used.
pub(super) const OUTPUT_TOKENS: u64 = 700;

const CONNECTIONS: usize = 32;
const DURATION: Duration = Duration::from_secs(3);
static BLOCK: [u8; 256 << 10] = [b'x'; 256 << 10];

pub(super) struct Scene {
    pub(super) cores: Cores,
    pub(super) upstream: Origin,
    pub(super) job: Job,
}

/// One exchange with the provider stand-in. Replaying it costs less than working it out again, so the load's core can
/// keep the proxy busy.
pub(super) struct Recording {
    request: String,
    reply: String,
    streams: bool,
}

impl Recording {
    pub(super) fn new(body: &Value, words: usize) -> Self {
        let reply = move |_: &_| Reply::text("lorem ".repeat(words)).output_tokens(OUTPUT_TOKENS);
        let config = provider::Config { tls: false, key: String::new(), ..Default::default() };
        let provider = Provider::start(config.replying(reply)).unwrap();
        let (streams, body) = (body["stream"] == true, body.to_string());
        let request = format!(
            "POST /v1/messages HTTP/1.1\r\nhost: 127.0.0.1:{ANTHROPIC_PORT}\r\nx-api-key: {RUN_TOKEN}\r\n\
             anthropic-version: 2023-06-01\r\ncontent-type: application/json\r\ncontent-length: {}\r\n\r\n{body}",
            body.len(),
        );
        let mut reply = Vec::new();
        block_on(async {
            let mut client = Client::connect(provider.address().port()).await;
            let head = client.send(request.as_bytes()).await;
            assert_eq!(head.status, 200);
            client.read_body(&head, |bytes| reply.extend_from_slice(bytes)).await;
        });
        Self { request, reply: String::from_utf8(reply).unwrap(), streams }
    }
}

impl Scene {
    /// Model calls from 32 connections, with `pace` between the events of a reply.
    pub(super) fn calls(cores: Cores, recording: &Recording, pace: Duration) -> Self {
        let exchange = Exchange::Call { request: recording.request.clone(), reply: recording.reply.clone() };
        Self::new(
            cores,
            replay(cores, recording, CONNECTIONS, move |reply| reply.pace(pace)),
            ANTHROPIC_PORT,
            CONNECTIONS,
            exchange,
        )
    }

    /// One slow stream on each connection, after a single call.
    pub(super) fn open_streams(cores: Cores, recording: &Recording, connections: usize) -> Self {
        let exchange = Exchange::Call { request: recording.request.clone(), reply: recording.reply.clone() };
        // However slowly they connect, none ends before all have begun.
        let all_open = Gate::opening_at(connections);
        let upstream =
            replay(cores, recording, 1, move |reply| reply.held_after(1, &all_open).pace(Duration::from_secs(1)));
        let scene = Self::new(cores, upstream, ANTHROPIC_PORT, connections, exchange);
        Self { job: Job { warm: 1, duration: Duration::ZERO, ..scene.job }, ..scene }
    }

    /// Downloads of `bytes`, each through a tunnel of its own.
    pub(super) fn tunnels(cores: Cores, connections: usize, bytes: usize) -> Self {
        let download = move |_| async move {
            let blocks = (0..bytes).step_by(BLOCK.len()).map(move |sent| BLOCK.len().min(bytes - sent));
            Response::generated(blocks.map(|size| Bytes::from_static(&BLOCK[..size])))
        };
        let upstream = on_core(cores.load, || Origin::start_streaming(origin::Config::tls(&[TUNNEL_HOST]), download));
        let upstream = upstream.unwrap();
        let exchange =
            Exchange::Tunnel { host: TUNNEL_HOST.into(), port: 443, ca_pem: upstream.ca_pem().into(), bytes };
        Self::new(cores, upstream, FORWARD_PORT, connections, exchange)
    }

    fn new(cores: Cores, upstream: Origin, port: u16, connections: usize, exchange: Exchange) -> Self {
        let job = Job { core: cores.load, port, connections, warm: connections, duration: DURATION, exchange };
        Self { cores, upstream, job }
    }
}

/// The first `warm` replies are not slowed.
fn replay(
    cores: Cores,
    recording: &Recording,
    warm: usize,
    slow: impl Fn(Response) -> Response + Send + Sync + 'static,
) -> Origin {
    let events: Vec<Bytes> = recording.reply.split_inclusive("\n\n").map(|event| event.to_owned().into()).collect();
    let (streams, calls) = (recording.streams, AtomicUsize::new(0));
    let answer = move |mut request: origin::Request| {
        let response = if request.uri().path() != "/v1/messages" {
            Response::not_found()
        } else if request.headers().get("x-api-key").is_none_or(|key| key != KEY) {
            Response::text("the proxy did not swap the key").status(401)
        } else if streams {
            let stream = Response::chunks(events.clone()).header("content-type", "text/event-stream");
            if calls.fetch_add(1, Ordering::Relaxed) < warm { stream } else { slow(stream) }
        } else {
            Response::bytes(events[0].clone()).header("content-type", "application/json")
        };
        async move {
            while let Some(Ok(_)) = request.frame().await {}
            response
        }
    };
    let config = origin::Config { http2: false, ..origin::Config::tls(&[PROVIDER_HOST]) };
    on_core(cores.load, || Origin::start_streaming(config, answer)).unwrap()
}
