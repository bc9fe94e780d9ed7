//! A provider's failure costs what the provider can have billed, and a fallback or a second try hides it.

use std::time::Duration;

use serde_json::json;
use tollgate_standin::provider::{Config, Failure, Provider, Reply, Seen};

use super::agent::{Call, Route, assert_close, at_once, count, in_turn, once};
use super::budget::{assert_held, with_credits};
use crate::support::Tollgate;

const PROSE: &str = "Read the failing test first, and then change only what it needs. ";

/// The charge as a multiple of the bill, for a growing conversation in which every fourth call fails half-way.
fn charge_over_bill(route: Route, model: &str, failure: Failure) -> f64 {
    let provider = Provider::replying(move |seen| {
        let reply = Reply::text(PROSE.repeat(20));
        if seen.index % 4 == 3 { reply.failing_after(120, failure) } else { reply }
    })
    .unwrap();
    let turns: Vec<String> = (0..48).map(|turn| format!("{turn}. {}", PROSE.repeat(3))).collect();
    let calls = (0..24).map(|call| route.call(&turns[..=2 * call], true).model(model));
    let (_, run) = in_turn(&with_credits(&provider, 10_000), calls);
    assert_held(&provider, &run, 10_000.0);
    let (summary, estimates) = (run.summary(), run.usage().into_iter().filter(|record| record["estimated"] == true));
    let estimated: f64 = estimates.map(|record| record["ai_credits_this_response"].as_f64().unwrap()).sum();
    assert!(estimated > 0.0 && run.stderr.contains("charged the most they can have cost"), "{run}");
    assert_close(summary["estimated_ai_credits"].as_f64().unwrap(), estimated);
    let ratio = run.credits() / provider.bill().credits();
    println!("{route:?}, {model}, {failure:?}: {ratio:.2}");
    ratio
}

#[test]
fn with_one_call_in_four_failing_the_charge_stays_close_above_the_bill() {
    for (route, model) in
        [(Route::Messages, "claude-sonnet-4-6"), (Route::Chat, "gpt-4.1"), (Route::Responses, "gpt-4.1")]
    {
        for failure in Failure::ALL {
            assert!(charge_over_bill(route, model, failure) <= 1.2, "{route:?} {failure:?}");
        }
    }
}

#[test]
fn one_word_before_a_failure_never_costs_the_cap() {
    for route in Route::ALL {
        let provider = Provider::replying(|seen| {
            Reply::text("Hello there").failing_after(1, Failure::ALL[seen.index as usize % 3])
        });
        let provider = provider.unwrap();
        let (_, run) = in_turn(&with_credits(&provider, 1000), vec![route.hello(true); 3]);
        assert_held(&provider, &run, 10.0);
    }
}

#[test]
fn reasoning_that_was_not_shown_is_charged_by_the_time_that_it_had() {
    let reply = |_: &Seen| Reply::text("a b").failing_after(1, Failure::ErrorEvent).delay(Duration::from_millis(400));
    let provider = Provider::replying(reply).unwrap();
    let thinking = Route::Messages.hello(true).with("thinking", json!({ "type": "adaptive" }));
    let calls = [Route::Messages.hello(true), thinking.clone(), thinking.with("max_tokens", 50)];
    let (_, run) = in_turn(&Tollgate::new().provider(&provider), calls);
    let output: Vec<_> = run.usage().iter().map(|record| record["output_tokens"].as_u64().unwrap()).collect();
    // At 500 tokens a second.
    assert!(output[0] == 1 && (200..64_000).contains(&output[1]) && output[2] == 50, "{output:?}");
}

#[test]
fn a_kept_connection_that_closes_gets_one_more_try_in_the_same_turn() {
    let closing = |seen: &Seen| matches!(seen.index, 1 | 3 | 4);
    let provider = Provider::replying(move |seen| {
        if closing(seen) { Reply::text("hi").failing_after(0, Failure::BeforeHead) } else { Reply::text("hi") }
    })
    .unwrap();
    let (answers, run) = in_turn(&with_credits(&provider, 1000), vec![Route::Messages.hello(true); 3]);
    assert_eq!(Vec::from_iter(answers.iter().map(|answer| answer.status)), [200, 200, 502]);
    let estimated = Vec::from_iter(run.usage().iter().map(|record| record["estimated"] == true));
    assert_eq!((estimated, &run.summary()["turns"]), (vec![false, true, false, true, true], &json!(3)));
    assert_held(&provider, &run, 2.0);
}

#[test]
fn a_request_that_was_not_wholly_written_is_sent_again_for_nothing() {
    use std::io::{BufRead, BufReader, Read, Write};
    let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    // The first connection serves one call, and closes on the head of the next.
    std::thread::spawn(move || {
        for (number, link) in listener.incoming().take(2).enumerate() {
            let mut link = BufReader::new(link.unwrap());
            let head: Vec<_> = link.by_ref().lines().map(Result::unwrap).take_while(|line| !line.is_empty()).collect();
            let length = head.iter().find_map(|line| line.strip_prefix("content-length: ")).unwrap().parse().unwrap();
            link.read_exact(&mut vec![0; length]).unwrap();
            let body = r#"{"usage":{"input_tokens":10,"output_tokens":2}}"#;
            write!(link.get_mut(), "HTTP/1.1 200 OK\r\ncontent-length: {}\r\n\r\n{body}", body.len()).unwrap();
            if number == 0 {
                link.read_line(&mut String::new()).unwrap();
            }
        }
    });
    let tollgate = Tollgate::new().policy(&format!("providers.anthropic = {{ base-url = '{url}', key = 'none' }}"));
    let large = Route::Messages.call(&["word ".repeat(4_000_000)], false);
    let (answers, run) = in_turn(&tollgate.flags(["--max-ai-credits=100000"]), [Route::Messages.hello(false), large]);
    assert_eq!((count(&answers, 200), run.usage().len(), &run.summary()["estimated_ai_credits"]), (2, 2, &json!(0.0)));
}

fn paced_and_long(reply: Reply) -> Reply {
    reply.pace(Duration::from_micros(200))
}

#[test]
fn a_stream_that_ignores_its_cap_takes_more_from_the_budget_or_is_cut_there() {
    let reply = |_: &Seen| paced_and_long(Reply::text("one ".repeat(1500)).ignoring_cap());
    let call = Route::Messages.hello(true).with("max_tokens", 100);
    let provider = Provider::replying(reply).unwrap();
    let (answer, run) = once(&with_credits(&provider, 100), call.clone());
    assert!(answer.body.contains("message_stop"));
    assert_close(run.credits(), provider.bill().credits());

    // The whole reply would cost 2.25 credits.
    let (answer, run) = once(&with_credits(&provider, 1), call);
    let seen = answer.body.matches("one ").count() as f64;
    assert!(seen > 100.0 && !answer.body.contains("message_stop"), "{seen}");
    assert!(seen * 0.0015 <= run.credits() && run.credits() <= 1.0, "{seen}: {run}");
    assert!(run.events().iter().any(|event| event["type"] == "reply_cut_off"));
}

#[test]
fn a_stream_from_a_dearer_model_is_held_to_the_budget_at_that_price() {
    let reply = |_: &Seen| paced_and_long(Reply::text("one ".repeat(1000)).served_by("claude-opus-5-6"));
    let provider = Provider::replying(reply).unwrap();
    let call = Route::Messages.hello(true).with("model", "claude-haiku-4-5").with("max_tokens", 1000);
    let (answer, run) = once(&with_credits(&provider, 100), call.clone());
    assert!(answer.body.contains("message_stop"));
    assert_close(run.credits(), provider.bill().credits());
    let (answer, run) = once(&with_credits(&provider, 1), call);
    assert!(!answer.body.contains("message_stop") && (0.5..=1.0).contains(&run.credits()), "{run}");
}

#[test]
fn a_stream_that_keeps_to_its_cap_is_never_cut_off() {
    let provider = Provider::replying(|_| paced_and_long(Reply::text("ONE ".repeat(500)))).unwrap();
    let (answer, run) = once(&with_credits(&provider, 1), Route::Messages.hello(true).with("max_tokens", 500));
    assert!(answer.body.contains("message_stop"), "{run}");
}

/// `anthropic` is `first`. Its fallbacks are a port that nothing listens on, and then `second`, under a base path.
fn with_fallback(first: &Provider, second: &Provider) -> Tollgate {
    Tollgate::new().provider(first).origin(second.origin()).env("SECOND_KEY", second.key()).policy(
        "[providers.anthropic]
        fallback = ['dead', 'second']
        [providers.dead]
        api = 'anthropic'
        base-url = 'http://127.0.0.1:1'
        [providers.second]
        api = 'anthropic'
        base-url = 'https://second.example/claude'
        key = { env = 'SECOND_KEY' }",
    )
}

fn second(reply: impl Fn(&Seen) -> Reply + Send + Sync + 'static) -> Provider {
    let config =
        Config { key: "the-second-providers-key".into(), names: vec!["second.example".into()], ..Config::default() };
    Provider::start(config.replying(reply)).unwrap()
}

#[test]
fn a_busy_or_failing_provider_gives_way_to_its_fallback_within_one_turn() {
    let first = Provider::replying(|seen| Reply::error([429, 500, 529, 404, 529][seen.index as usize], "no")).unwrap();
    let second = second(|seen| if seen.index < 3 { Reply::text("hi") } else { Reply::error(503, "down too") });
    let (answers, run) = in_turn(&with_fallback(&first, &second), vec![Route::Messages.hello(true); 5]);
    assert_eq!(Vec::from_iter(answers.iter().map(|answer| answer.status)), [200, 200, 200, 404, 503]);
    assert!(second.calls().iter().all(|seen| seen.path() == "/claude/v1/messages"));
    assert!(run.usage().iter().all(|record| record["provider"] == "second") && run.summary()["turns"] == 3);
    assert_close(run.credits(), second.bill().credits());
}

#[test]
fn the_cap_holds_through_a_fallback() {
    let first = Provider::replying(|_| Reply::error(529, "overloaded")).unwrap();
    let second = second(|_| Reply::text("hi").up_to_cap());
    let calls: Vec<Call> = vec![Route::Messages.hello(true); 12];
    let (_, run) = at_once(&with_fallback(&first, &second).flags(["--max-ai-credits=200"]), calls.clone());
    assert_held(&second, &run, 200.0);
    let before = second.bill().calls;
    at_once(&with_fallback(&first, &second).flags(["--max-turns=3"]), calls);
    assert_eq!(second.bill().calls - before, 3);
}
