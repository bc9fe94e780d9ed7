//! What a page that reloads costs the calls beside it.

use std::fs::File;
use std::time::{Duration, Instant};

use futures_util::future::join_all;

use super::{load, median};
use crate::common::api::Api;
use crate::common::http::{Connection, block_on};
use crate::common::machine;
use crate::scene::Server;

const CONNECTIONS: usize = 8;
/// As often as an open page reloads itself.
const ROUND: Duration = Duration::from_secs(15);
const CASES: [(&str, Option<&str>); 3] =
    [("No page", None), ("Today reloads", Some("/")), ("A year reloads", Some("/?days=365"))];

pub(super) fn measure(server: &Server, rounds: usize) {
    if rounds == 0 {
        return;
    }
    let tokens = [(); CONNECTIONS].map(|()| server.run().token);
    round(server, &tokens, None, ROUND / 5);
    let mut figures = CASES.map(|_| Vec::new());
    // The cases take turns, and each goes first once, since the machine's speed drifts.
    for case in (0..rounds).flat_map(|round| (round..round + CASES.len()).map(|case| case % CASES.len())) {
        figures[case].push(round(server, &tokens, CASES[case].1, ROUND));
    }
    let medians =
        figures.map(|rounds| [0, 1, 2].map(|figure| median(rounds.iter().map(|round| round[figure]).collect())));
    println!(
        "\n| Beside the calls | Calls a second | CPU µs a call | Change | Mean wait, µs | Change |\n|---|--:|--:|--:|--:|--:|"
    );
    for ((title, _), [rate, cpu, wait]) in CASES.into_iter().zip(medians) {
        let [more_cpu, more_wait] = [cpu / medians[0][1], wait / medians[0][2]].map(|ratio| (ratio - 1.0) * 100.0);
        println!("| {title} | {rate:.0} | {cpu:.1} | {more_cpu:+.1}% | {wait:.0} | {more_wait:+.1}% |");
    }
}

/// The calls a second, and the server's CPU time and the client's wait for each in microseconds.
fn round(server: &Server, tokens: &[String], page: Option<&str>, length: Duration) -> [f64; 3] {
    let (api, pid) = (Api::Anthropic, server.process.pid());
    let (body, port) = (api.question("Hello", 100, false).to_string(), server.address.port());
    let (before, started) = (machine::cpu_time(pid), Instant::now());
    let lane = async |token: &String| {
        let request = api.provider().head("POST /anthropic/v1/messages", "localhost", token, body.len()) + &body;
        let (mut connection, mut calls) = (Connection::open(port).await.unwrap(), 0);
        while started.elapsed() < length {
            let (status, reply) = connection.ask(&request).await.unwrap();
            assert_eq!(status, 200, "{reply}");
            calls += 1;
        }
        calls
    };
    let calls: u32 = std::thread::scope(|scope| {
        scope.spawn(|| {
            std::thread::sleep(length / 2);
            page.map(|page| load(server, page))
        });
        block_on(join_all(tokens.iter().map(lane))).into_iter().sum()
    });
    let (cpu, seconds, calls) = (machine::cpu_time(pid) - before, started.elapsed().as_secs_f64(), f64::from(calls));
    // The usage log would otherwise grow to gigabytes.
    File::create(server.project.root().join("logs/api-proxy-logs/token-usage.jsonl")).unwrap();
    [calls / seconds, cpu.as_secs_f64() * 1e6 / calls, seconds * 1e6 * CONNECTIONS as f64 / calls]
}
