//! Many streams open at once on one process.

use serde_json::json;
use tollgate_standin::Gate;
use tollgate_standin::provider::{Config, Provider, Reply};

use super::replica::Replica;
use crate::client::{MESSAGES, SONNET, bearer, question};
use crate::scene::project;
use crate::support::wait_until;

const STREAMS: usize = 10_000;
/// The descriptors of a process besides its two for each stream.
const OTHER_FILES: usize = 40;
/// Opened together, so that their handshakes stay within the time-out.
const GROUP: usize = 200;

pub(super) fn hold_open(open_files: usize) {
    let count = STREAMS.min(open_files.saturating_sub(OTHER_FILES) / 2);
    if count < STREAMS {
        println!("  only {count} of {STREAMS}, since `ulimit -Hn` is {open_files} and each takes two descriptors");
    }
    let gate = Gate::closed();
    let held = gate.clone();
    let config = Config { record: false, ..Config::default() };
    let provider = Provider::start(config.replying(move |_| Reply::text("a few words").held_after(2, &held))).unwrap();
    let policy = format!(
        "budget = {{ max-turns = {count}, max-ai-credits = 1e6 }}
         server = {{ max-connections = {count}, max-run-connections = {count} }}"
    );
    let mut replica = Replica::start(project(&provider).policy(&policy), 3128);
    let (server, idle) = (&replica.server, replica.resident_mib());
    let (run, mut body) = (server.run(), question(SONNET));
    body["stream"] = json!(true);

    let mut clients = Vec::new();
    while clients.len() < count {
        let mut client = server.connect();
        client.send(MESSAGES, &[&bearer(&run.token)], &body);
        clients.push(client);
        if clients.len() % GROUP == 0 || clients.len() == count {
            wait_until("the streams have begun", || gate.arrived() == clients.len());
        }
    }
    let (descriptors, open) = (replica.descriptors(), replica.resident_mib());
    server.call(&run.token).with_status(503).refused("too_many_connections");
    gate.open();
    for mut client in clients {
        assert!(client.answer().with_status(200).body.contains("message_stop"));
    }
    let status = server.status_of(&run.id);
    assert_eq!(
        [&status["turns"], &status["ai_credits"], &status["reserved_ai_credits"]],
        [&json!(count), &json!(provider.bill().credits()), &json!(0.0)]
    );
    replica.assert_alive();
    println!(
        "  {count} at once, all complete and billed exactly: {descriptors} descriptors, {idle:.1} to {open:.1} MiB"
    );
}
