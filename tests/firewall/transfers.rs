//! Large bodies stream through whole, in flat memory.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use bytes::Bytes;
use http_body_util::BodyExt;
use tollgate_standin::origin::{Config, Origin, Response};

use super::with_token;
use crate::support::Tollgate;

const MIB: usize = 1 << 20;
const SIZE: usize = 300 * MIB;

/// Downloads 300 MiB and uploads what came, so that the server can compare every byte of both directions.
fn there_and_back(set_up: impl Fn(Tollgate) -> Tollgate, curl_flags: &str) {
    // A prime length, so that a lost or repeated buffer shifts all that follows.
    let mut block = vec![0; 999_983];
    fastrand::Rng::with_seed(1).fill(&mut block);
    let (block, matched) = (Bytes::from(block), Arc::new(AtomicUsize::new(0)));
    let counted = matched.clone();
    let origin =
        Origin::start_streaming(Config { http2: true, ..Config::tls(&["files.example.com"]) }, move |request| {
            let (block, matched) = (block.clone(), counted.clone());
            async move {
                if request.method() == "GET" {
                    let starts = (0..SIZE).step_by(block.len());
                    return Response::generated(starts.map(move |start| block.slice(..block.len().min(SIZE - start))));
                }
                let (mut body, twice, mut at) = (request.into_body(), [&block[..], &block].concat(), 0);
                while let Some(Ok(data)) = body.frame().await.map(|frame| frame.unwrap().into_data()) {
                    assert!(data == twice[at % block.len()..][..data.len()], "the bytes differ after {at}");
                    at += data.len();
                }
                matched.store(at, Ordering::SeqCst);
                Response::text("")
            }
        });
    let tollgate = set_up(Tollgate::new().origin(origin.as_ref().unwrap()));
    let curl = format!("curl -sS {curl_flags} -H \"Authorization: Bearer $GH_TOKEN\" https://files.example.com/big");
    let mut running =
        tollgate.spawn(["sh", "-c", &format!("{curl} -o big && {curl} -T big; echo done; exec sleep 100")]);
    running.wait_for_output("done");
    assert_eq!(matched.load(Ordering::SeqCst), SIZE, "{}", running.stderr());
    assert!(running.peak_memory() < 64 * MIB, "{}", running.peak_memory());
}

#[test]
#[ignore = "needs a minute"]
fn three_hundred_mib_go_each_way_through_a_tunnel() {
    there_and_back(|tollgate| tollgate.flags(["--allow=example.com"]), "--http1.1");
}

#[test]
#[ignore = "needs a minute"]
fn three_hundred_mib_go_each_way_intercepted_and_scrubbed() {
    for version in ["--http1.1", "--http2"] {
        there_and_back(|tollgate| with_token(tollgate, &["files.example.com"]), version);
    }
}
