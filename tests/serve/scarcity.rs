//! A server that is short of memory or disk, and clients that go past every limit.

use std::{fs, thread};

use serde_json::{Value, json};

use super::client::{Answer, MESSAGES, bearer};
use super::scene::{Server, project, provider};
use crate::support::wait_until;

const MIB: usize = 1 << 20;

/// Sends all of a request before it reads anything, as most clients do.
fn upload(server: &Server, token: &str, headers: &str, piece: &[u8], pieces: usize) -> Answer {
    let length = format!("content-length: {}\r\n", piece.len() * pieces);
    let length = if headers.contains("chunked") { "" } else { &length };
    let mut client = server.connect();
    client.write(&format!("{MESSAGES} HTTP/1.1\r\nhost: x\r\n{}\r\n{headers}{length}\r\n", bearer(token)));
    (0..pieces).for_each(|_| client.write_bytes(piece));
    client.answer()
}

#[test]
fn past_each_limit_comes_a_refusal_that_arrives_and_memory_stays_under_a_cap() {
    let provider = provider();
    let server = Server::start(project(&provider).policy("server.max-buffered-mib = 128"));
    let (token, megabyte) = (server.run().token, vec![b'x'; MIB]);
    let send = |headers: &str, piece: &[u8], pieces| upload(&server, &token, headers, piece, pieces);

    send("", &megabyte, 65).with_status(413).refused("body_too_large");
    let chunk = [format!("{MIB:x}\r\n").as_bytes(), &megabyte, b"\r\n"].concat();
    send("transfer-encoding: chunked\r\n", &chunk, 400).with_status(413).refused("body_too_large");
    // A zstd frame of one block, which stands for 128 KiB of `x`. Together they make 8 GiB.
    let frame = b"\x28\xb5\x2f\xfd\x00\x38\x03\x00\x10x".repeat(1 << 16);
    send("content-encoding: zstd\r\n", &frame, 1).with_status(413).refused("body_too_large");
    send("", [&br#"{"deep":"#[..], &vec![b'['; 8 * MIB]].concat().as_slice(), 1).refused("invalid_json");
    send(&format!("x-long: {}\r\n", "x".repeat(8 * MIB)), b"", 0).with_status(431).refused("head_too_large");
    send(&"x-many: x\r\n".repeat(101), b"", 0).with_status(431).refused("head_too_large");
    upload(&server, "nobody's", "", &megabyte, 32).with_status(401).refused("unauthenticated");

    // Each is within the limit on one body, and together they are twice the cap.
    thread::scope(|scope| {
        for run in [(); 11].map(|()| server.run()) {
            let (server, megabyte) = (&server, &megabyte);
            scope.spawn(move || upload(server, &run.token, "", megabyte, 60).refused("invalid_json"));
        }
    });
    // In Brotli this stands for 16 MiB of `x`, all of which a decoder makes in its first step.
    let brotli = b"\x9f\xff\xff\xff\x00\x24\xf0\xe2\xb1\x40\x72\xef\xff\x01";
    thread::scope(|scope| {
        for _ in 0..20 {
            scope.spawn(|| send("content-encoding: br\r\n", brotli, 1).refused("invalid_json"));
        }
    });
    server.call(&token).with_status(200);
    assert_eq!(provider.seen().len(), 1);
    // A container's limit counts resident pages. The allocator's address space varies with timing, and is larger.
    let peak = server.process.peak_memory() / MIB;
    assert!(peak < 320, "{peak} MiB");
}

#[test]
fn a_full_disk_costs_whole_log_lines_and_nothing_else() {
    let provider = provider();
    // No file can grow past a few kilobytes, and that includes the one behind stderr.
    let project = project(&provider).policy("server.ledger = 'memory'");
    let server = Server::limited(project, "trap '' XFSZ; ulimit -f 4");
    let usage = server.project.root().join("logs/api-proxy-logs/token-usage.jsonl");
    let ends_with_a_record_of = |id: &str| {
        let text = fs::read_to_string(&usage).unwrap();
        let records: Result<Vec<Value>, _> = text.lines().map(serde_json::from_str).collect();
        records.is_ok_and(|records| records.last().is_some_and(|last| id.is_empty() || last["run"] == json!(id)))
    };
    (0..60).for_each(|_| drop(server.call(&server.run().token).with_status(200)));
    assert!(server.process.stderr().matches("has a new token").count() < 60);
    wait_until("the log holds whole lines", || ends_with_a_record_of(""));

    let run = server.run();
    wait_until("logging goes on once there is room", || {
        fs::write(&usage, "").unwrap();
        server.call(&run.token).with_status(200);
        thread::sleep(std::time::Duration::from_millis(100));
        ends_with_a_record_of(&run.id)
    });
}
