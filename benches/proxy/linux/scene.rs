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

use super::{conversation, load::WORD, timing::Plan};
use crate::common::{
    api::Api,
    http::{Connection, block_on},
    machine::on_cores,
};

pub(super) const TUNNEL_HOST: &str = "files.example.com";
pub(super) const FILES_HOST: &str = "packages.example.com";
/// What every reply says it used.
pub(super) const OUTPUT_TOKENS: u64 = 700;
pub(super) const CONNECTIONS: usize = 32;
pub(super) const RUNS: usize = 1000;
/// With Anthropic's five events around them, 500 events.
const TURN_WORDS: usize = 495;
const OPEN_STREAM_PACE: Duration = Duration::from_millis(300);
static BLOCK: [u8; 256 << 10] = [b'x'; 256 << 10];

pub(super) struct Scene<'a> {
    pub(super) plan: Plan,
    pub(super) upstream: Origin,
    pub(super) work: Work<'a>,
    pub(super) connections: usize,
    /// How many of the connections are used before the measurement, and how many exchanges each makes then.
    pub(super) warm: (usize, usize),
    /// On `serve`, how many runs take turns.
    pub(super) runs: usize,
    /// On Valkey, how many processes share the load.
    pub(super) replicas: usize,
    /// How many teams the runs belong to. The policy must have `team-0` and so on.
    pub(super) teams: usize,
    /// Added to Tollgate's policy.
    pub(super) policy: String,
    /// Where Tollgate sends spans.
    pub(super) collector: Option<&'a Origin>,
}

#[derive(Clone, Copy)]
pub(super) enum Work<'a> {
    /// On connections that are kept alive.
    Calls(&'a Recording),
    /// Of this many bytes, each through a tunnel of its own.
    Downloads(usize),
    /// From a download-only host, on connections that are kept alive.
    Files { bytes: usize, per_connection: usize },
}

/// One exchange with the provider stand-in. Replaying it costs less than working it out again, so the load's core can
/// keep the proxy busy.
#[derive(Clone)]
pub(super) struct Recording {
    pub(super) api: Api,
    pub(super) target: String,
    pub(super) body: String,
    pub(super) reply: String,
    /// Copilot's model list, which has its prices.
    pub(super) models: String,
}

impl Recording {
    /// About 1 KB each way.
    pub(super) fn small(api: Api) -> Self {
        Self::new(api, &conversation::small(api), false, 105)
    }

    pub(super) fn turn(api: Api) -> Self {
        Self::new(api, &conversation::turn(api), true, TURN_WORDS)
    }

    pub(super) fn new(api: Api, body: &Value, stream: bool, words: usize) -> Self {
        let reply = move |_: &_| Reply::text(WORD.repeat(words)).output_tokens(OUTPUT_TOKENS);
        let config = provider::Config { tls: false, ..Default::default() };
        let stand_in = Provider::start(config.replying(reply)).unwrap();
        let ask = |api: Api, line: &str, body: &str| {
            let request = api.provider().head(line, api.provider().host, KEY, body.len()) + body;
            let answer = block_on(async { Connection::open(stand_in.address().port()).await?.ask(&request).await });
            let (status, reply) = answer.unwrap();
            assert_eq!(status, 200, "{reply}");
            reply
        };
        let (target, body) = (api.target(stream), body.to_string());
        let (reply, models) = (ask(api, &format!("POST {target}"), &body), ask(Api::Copilot, "GET /models", ""));
        Self { api, target, body, reply, models }
    }

    /// Anthropic's turn as Bedrock carries it. The reply is framed when it is played.
    pub(super) fn bedrock_turn() -> Self {
        let api = Api::Bedrock;
        Self { api, target: api.target(true), body: conversation::turn(api).to_string(), ..Self::turn(Api::Anthropic) }
    }

    pub(super) fn events(&self) -> Vec<Bytes> {
        let event_end = if self.reply.ends_with("\r\n\r\n") { "\r\n\r\n" } else { "\n\n" };
        let as_sent = |event: &str| match self.api {
            Api::Bedrock => provider::bedrock::frame(event, true).unwrap().into(),
            _ => Bytes::from(event.to_owned()),
        };
        self.reply.split_inclusive(event_end).map(as_sent).collect()
    }

    /// The first `together` replies wait for each other, so that the proxy opens all its connections before it is
    /// measured. The first `warm` are not slowed.
    fn replay(
        &self,
        plan: &Plan,
        (together, warm): (usize, usize),
        slow: impl Fn(Response) -> Response + Send + Sync + 'static,
    ) -> Origin {
        let events = self.events();
        let is_key = |value: &[u8]| value.ends_with(KEY.as_bytes()) || value.starts_with(b"AWS4-HMAC-SHA256 ");
        let (path, models) = (self.target.split('?').next().unwrap().to_owned(), Bytes::from(self.models.clone()));
        let (calls, all_connected) = (AtomicUsize::new(0), Gate::opening_at(together));
        let answer = move |mut request: origin::Request| {
            let json = |body: &Bytes| Response::bytes(body.clone()).header("content-type", "application/json");
            let response = if !request.headers().values().any(|value| is_key(value.as_bytes())) {
                Response::text("the proxy did not swap the key").status(401)
            } else if request.uri().path() == "/models" {
                json(&models)
            } else if request.uri().path() != path {
                Response::not_found()
            } else {
                let reply = match &events[..] {
                    [whole] => json(whole),
                    _ => Response::chunks(events.clone()).header("content-type", "text/event-stream"),
                };
                match calls.fetch_add(1, Ordering::Relaxed) {
                    call if call < together => reply.held(&all_connected),
                    call if call < warm => reply,
                    _ => slow(reply),
                }
            };
            async move {
                while let Some(Ok(_)) = request.frame().await {}
                response
            }
        };
        let config = origin::Config { http2: false, ..origin::Config::tls(&[self.api.provider().host, "127.0.0.1"]) };
        on_cores(&plan.load_cores, || Origin::start_streaming(config, answer)).unwrap()
    }
}

impl<'a> Scene<'a> {
    /// Each reply is ready at once.
    pub(super) fn calls(plan: &Plan, recording: &'a Recording, connections: usize) -> Self {
        Self::new(
            plan,
            recording.replay(plan, (connections, connections), |reply| reply),
            Work::Calls(recording),
            connections,
        )
    }

    /// Each of the runs has made a call before the measurement.
    pub(super) fn fleet(self) -> Self {
        self.fleet_of(RUNS)
    }

    pub(super) fn fleet_of(self, runs: usize) -> Self {
        Self { runs, warm: (self.connections, runs.div_ceil(self.connections)), ..self }
    }

    pub(super) fn paced(plan: &Plan, recording: &'a Recording) -> Self {
        // tokio rounds a sleep up to the next millisecond, so this makes two.
        let unslowed = RUNS.next_multiple_of(CONNECTIONS);
        let upstream = recording.replay(plan, (CONNECTIONS, unslowed), |reply| reply.pace(Duration::from_millis(1)));
        Self::new(plan, upstream, Work::Calls(recording), CONNECTIONS).fleet()
    }

    /// One slow stream on each connection, after a single call.
    pub(super) fn open_streams(plan: &Plan, recording: &'a Recording, connections: usize) -> Self {
        // However slowly they connect, none ends before all have begun.
        let all_open = Gate::opening_at(connections);
        let upstream =
            recording.replay(plan, (1, 1), move |reply| reply.held_after(1, &all_open).pace(OPEN_STREAM_PACE));
        let once = Plan { duration: Duration::ZERO, ..plan.clone() };
        Self { warm: (1, 1), runs: connections, ..Self::new(&once, upstream, Work::Calls(recording), connections) }
    }

    pub(super) fn downloads(plan: &Plan, connections: usize, bytes: usize) -> Self {
        let download = move |_| async move { file(bytes) };
        let start = || Origin::start_streaming(origin::Config::tls(&[TUNNEL_HOST]), download).unwrap();
        Self::new(plan, on_cores(&plan.load_cores, start), Work::Downloads(bytes), connections)
    }

    pub(super) fn files(plan: &Plan, connections: usize, count: usize, bytes: usize) -> Self {
        let download = move |_| async move { file(bytes).header("content-length", &bytes.to_string()) };
        let start = || Origin::start_streaming(origin::Config::tls(&[FILES_HOST]), download).unwrap();
        let work = Work::Files { bytes, per_connection: count / connections };
        let once = Plan { duration: Duration::ZERO, ..plan.clone() };
        Self::new(&once, on_cores(&plan.load_cores, start), work, connections)
    }

    fn new(plan: &Plan, upstream: Origin, work: Work<'a>, connections: usize) -> Self {
        let (plan, warm, policy) = (plan.clone(), (connections, 1), String::new());
        Self { plan, upstream, work, connections, warm, runs: 1, replicas: 1, teams: 0, policy, collector: None }
    }
}

fn file(bytes: usize) -> Response {
    let blocks = (0..bytes).step_by(BLOCK.len()).map(move |sent| BLOCK.len().min(bytes - sent));
    Response::generated(blocks.map(|size| Bytes::from_static(&BLOCK[..size])))
}
