//! What we charge is what the provider bills.

use std::fs;
use std::path::Path;

use rustix::process::Signal;
use serde_json::{Value, json};
use tollgate_standin::Encoding;
use tollgate_standin::origin::Response;
use tollgate_standin::provider::{Config, Provider, Reply};

use super::agent::{Call, Route, assert_close, count, in_turn, once};
use crate::support::Tollgate;

#[test]
fn every_route_is_charged_what_the_provider_bills_streamed_or_not() {
    let provider =
        Provider::replying(|_| Reply::text("a b c").input_tokens(9000).cache_read(5000).output_tokens(321)).unwrap();
    let calls = Route::ALL.into_iter().flat_map(|route| [route.hello(false), route.hello(true)]);
    let (answers, run) = in_turn(&Tollgate::new().provider(&provider), calls);
    assert_eq!(count(&answers, 200), 16, "{answers:?}");
    assert_close(run.credits(), provider.bill().credits());
    for record in run.usage() {
        let fields = ["input_tokens", "cache_read_tokens", "output_tokens", "input_tokens_include_cache", "estimated"];
        assert_eq!(json!(fields.map(|field| &record[field])), json!([4000, 5000, 321, false, false]), "{record}");
    }
}

#[test]
fn both_cache_lifetimes_have_their_own_price() {
    let provider = Provider::replying(|_| {
        Reply::text("hi").input_tokens(3000).cache_write(1000).cache_write_1h(2000).output_tokens(100)
    })
    .unwrap();
    let (_, run) = once(&Tollgate::new().provider(&provider), Route::Messages.hello(true));
    // 1,000 × 3.75 + 2,000 × 6 + 100 × 15, in USD per million.
    assert_close(run.credits(), 1.725);
}

#[test]
fn a_compressed_stream_costs_the_same_and_arrives_readable() {
    let provider = Provider::replying(|seen| {
        let reply = Reply::text("one two three").output_tokens(77);
        if let Some(encoding) = Encoding::ALL.get(seen.index as usize) { reply.encoded(*encoding) } else { reply }
    });
    let provider = provider.unwrap();
    let (answers, run) = in_turn(
        &Tollgate::new().provider(&provider),
        vec![Route::Messages.hello(true).header("accept-encoding: br"); 5],
    );
    assert!(
        answers
            .iter()
            .all(|answer| answer.body.contains("message_stop") && answer.header("content-encoding").is_none())
    );
    assert!(run.usage().iter().all(|record| record["output_tokens"] == 77 && record["estimated"] == false));
    assert_close(run.credits(), provider.bill().credits());
    assert!(provider.calls().iter().all(|seen| seen.header("accept-encoding") == Some("identity")));
}

#[test]
fn stream_usage_is_forced_on_and_hidden_from_a_client_that_did_not_ask() {
    let provider = Provider::replying(|_| Reply::text("hi").output_tokens(77)).unwrap();
    let asking = |on| Route::Chat.hello(true).with("stream_options", json!({ "include_usage": on }));
    let (answers, run) =
        in_turn(&Tollgate::new().provider(&provider), [Route::Chat.hello(true), asking(false), asking(true)]);
    assert_eq!(
        answers.iter().map(|answer| answer.body.contains("completion_tokens")).collect::<Vec<_>>(),
        [false, false, true]
    );
    assert!(answers.iter().all(|answer| answer.body.ends_with("data: [DONE]\n\n")));
    assert_close(run.credits(), provider.bill().credits());
}

#[test]
fn embeddings_cost_credits_but_no_turn() {
    let provider = Provider::start(Config::default()).unwrap();
    let call = Call::post(
        10000,
        "/v1/embeddings",
        json!({ "model": "text-embedding-3-small", "input": "word ".repeat(4000) }),
    );
    let (_, run) = once(&Tollgate::new().provider(&provider), call);
    assert!(run.credits() > 0.0 && run.summary()["turns"] == 0, "{run}");
    assert_close(run.credits(), provider.bill().credits());
}

#[test]
fn absurd_counts_end_the_budget_without_wrapping() {
    let reply = |tokens: &str| {
        let usage = format!(r#"{{"type":"message","usage":{{"input_tokens":{tokens},"output_tokens":{tokens}}}}}"#);
        Reply::raw(Response::text(usage))
    };
    for tokens in ["-5", "18446744073709551615", "1e300"] {
        let provider = Provider::replying(move |_| reply(tokens)).unwrap();
        let (answers, run) = in_turn(
            &Tollgate::new().provider(&provider).flags(["--max-ai-credits=10"]),
            vec![Route::Messages.hello(false); 2],
        );
        assert!(run.credits() > 9.0, "{tokens}: {run}");
        assert_eq!(answers[1].refusal(), (402, "out_of_credits"));
    }
}

#[test]
fn every_record_is_on_disk_after_a_sigterm_right_behind_the_last_byte() {
    let provider = Provider::start(Config::default()).unwrap();
    let tollgate = Tollgate::new().provider(&provider);
    let script = format!("{}; echo answered; exec sleep 100", Route::Messages.hello(true).command(&tollgate, 0));
    for _ in 0..100 {
        let mut running = tollgate.spawn(["sh", "-c", &script]);
        running.wait_for_output("answered");
        running.signal(Signal::TERM);
        let run = running.wait().exited(143);
        assert_eq!((run.usage().len(), &run.summary()["turns"]), (1, &json!(1)));
    }
}

#[test]
#[ignore = "needs ../shared"]
fn recorded_replies_give_their_expected_counts_through_the_proxy() {
    let cases = Path::new(env!("CARGO_MANIFEST_DIR")).join("../shared/data/usage/cases");
    let dialects = [
        ("anthropic-messages", Route::Messages),
        ("openai-chat", Route::Chat),
        ("openai-responses", Route::Responses),
        ("gemini", Route::Gemini),
    ];
    let mut checked = 0;
    for (folder, route) in dialects {
        let mut recordings = Vec::new();
        for case in fs::read_dir(cases.join(folder)).unwrap().map(|entry| entry.unwrap().path()) {
            let expected: Value = serde_json::from_slice(&fs::read(case.join("expected.json")).unwrap()).unwrap();
            if expected["usage_reported"] == true {
                recordings.push((case.clone(), expected, fs::read(case.join("response.body")).unwrap()));
            }
        }
        let bodies: Vec<Vec<u8>> = recordings.iter().map(|(.., body)| body.clone()).collect();
        let provider = Provider::replying(move |seen| {
            let size = 7 + 31 * seen.index as usize;
            Reply::raw(Response::chunks(
                bodies[seen.index as usize].chunks(size).map(<[u8]>::to_vec).collect::<Vec<_>>(),
            ))
        });
        let tollgate = Tollgate::new().provider(provider.as_ref().unwrap()).flags(["--max-ai-credits=100000"]);
        let (answers, run) = in_turn(&tollgate, vec![route.hello(false); recordings.len()]);
        for ((answer, record), (case, expected, body)) in answers.iter().zip(run.usage()).zip(&recordings) {
            assert_eq!(answer.body, String::from_utf8_lossy(body), "{}", case.display());
            for count in ["input", "cache_read", "cache_write", "output"] {
                assert_eq!(record[format!("{count}_tokens")], expected[count], "{count} of {}", case.display());
            }
            checked += 1;
        }
    }
    assert!(checked > 140, "{checked}");
}
