//! The calls, and a provider that fails when a call tells it to.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use tollgate_standin::provider::{Config, Provider, Reply, Seen};
use tollgate_standin::{Encoding, Gate};

use crate::common::api::Api;

/// Of the server, for clients and for providers.
pub(super) const TIME_OUT: Duration = Duration::from_secs(2);
pub(super) const DIALECTS: usize = Api::ALL.len();
const OUTPUT_TOKENS: u64 = 200;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Habit {
    Reads,
    ReadsLate(Duration),
    /// With this pause after each read.
    ReadsSlowly(Duration),
    StallsInUpload(Duration),
    LeavesInUpload,
    LeavesAtOnce,
    LeavesInReply,
}

#[derive(Debug)]
pub(super) struct Call {
    pub(super) run: usize,
    pub(super) dialect: usize,
    pub(super) streams: bool,
    /// What the provider is to do.
    pub(super) order: &'static str,
    pub(super) habit: Habit,
}

impl Call {
    pub(super) fn numbered(number: usize, run: usize) -> Self {
        // The factor is prime to 2,000, so every 2,000 calls have each share exactly, and scattered.
        let (order, habit) = match number * 1237 % 2000 {
            0 => ("flood", Habit::ReadsLate(TIME_OUT * 3 / 2)),
            1 => ("flood", Habit::ReadsSlowly(Duration::from_millis(2))),
            2..6 => ("stall", Habit::Reads),
            6..10 => ("freeze", Habit::Reads),
            10..30 => ("reset", Habit::Reads),
            30..50 => ("cut", Habit::Reads),
            50..70 => ("hide", Habit::Reads),
            70..110 => ("fail", Habit::Reads),
            110..130 => ("gzip", Habit::Reads),
            130..150 => ("answer", Habit::ReadsLate(Duration::from_millis(50))),
            150..170 => ("answer", Habit::StallsInUpload(Duration::from_millis(50))),
            170..190 => ("answer", Habit::LeavesInUpload),
            190..230 => ("drip", Habit::LeavesAtOnce),
            230..270 => ("drip", Habit::LeavesInReply),
            _ => ("answer", Habit::Reads),
        };
        let mut random = fastrand::Rng::with_seed(number as u64);
        let streams = random.bool() || ["cut", "freeze"].contains(&order);
        Self { run, dialect: random.usize(..DIALECTS), streams, order, habit }
    }

    pub(super) fn request(&self, token: &str) -> String {
        let (api, text) = (Api::ALL[self.dialect], format!("<{} {} {}>", self.run, self.dialect, self.order));
        let (provider, body) = (api.provider(), api.question(&text, OUTPUT_TOKENS, self.streams).to_string());
        let line = format!("POST /{}{}", provider.name, api.target(self.streams));
        provider.head(&line, "localhost", token, body.len()) + &body
    }
}

/// The calls that the provider has billed to each run, by dialect. All calls of a dialect cost the same.
pub(super) type Billed = Arc<Mutex<HashMap<usize, [u64; DIALECTS]>>>;

pub(super) fn provider(billed: Billed) -> Provider {
    let reply = move |seen: &Seen| {
        let body = seen.text();
        let words: Vec<&str> = body.split(['<', '>']).nth(1).unwrap().split(' ').collect();
        let [run, dialect] = [words[0], words[1]].map(|number| number.parse::<usize>().unwrap());
        let usual = Reply::text("one word after another");
        let reply = match words[2] {
            "fail" => return Reply::error(500, "broken"),
            // More than the sockets on the way can hold.
            "flood" => Reply::text(format!("{} ", "x".repeat(512 << 10)).repeat(16)),
            "stall" => usual.held(&Gate::closed()),
            "freeze" => usual.held_after(1, &Gate::closed()),
            // A call that breaks is charged by what was seen, so it cannot have the others' fixed price.
            "reset" => return usual.reset_before_head().input_tokens(0).output_tokens(0),
            "cut" => return usual.cut_after(2).input_tokens(0).output_tokens(0),
            "hide" => usual.without_usage(),
            "gzip" => usual.encoded(Encoding::Gzip),
            "drip" => usual.pace(Duration::from_millis(5)),
            _ => usual,
        };
        billed.lock().unwrap().entry(run).or_default()[dialect] += 1;
        reply.input_tokens(100).output_tokens(OUTPUT_TOKENS)
    };
    Provider::start(Config { record: false, ..Config::default() }.replying(reply)).unwrap()
}
