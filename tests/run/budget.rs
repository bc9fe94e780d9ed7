//! The budget is a ceiling, against a stand-in that keeps its own bill.

use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use serde_json::json;
use tollgate_standin::provider::{Config, Failure, Provider, Reply};
use tollgate_standin::{Gate, origin::Response};

use super::agent::{Call, Route, SONNET, assert_close, at_once, count, in_turn, once, until_refused};
use crate::support::{Outcome, Tollgate};

pub(super) fn with_credits(provider: &Provider, credits: u32) -> Tollgate {
    Tollgate::new().provider(provider).flags(["--max-ai-credits", &credits.to_string()])
}

/// The provider's bill is within what we charged, and that is within the cap.
#[track_caller]
pub(super) fn assert_held(provider: &Provider, run: &Outcome, cap: f64) {
    let (summary, billed) = (run.summary(), provider.bill().credits());
    let charged = summary["ai_credits"].as_f64().unwrap();
    assert!(billed > 0.0 && billed <= charged + 1e-5 && charged <= cap, "billed {billed}, charged {charged}\n{run}");
    assert_eq!(summary["reserved_ai_credits"], 0.0);
    assert_close(run.credits(), charged);
}

#[test]
fn fifty_parallel_calls_on_five_turns_put_exactly_five_through() {
    let gate = Gate::opening_at(5);
    let provider = Provider::replying(move |_| Reply::text("hi").held(&gate)).unwrap();
    let tollgate = Tollgate::new().provider(&provider).flags(["--max-turns", "5"]);
    let (answers, run) = at_once(&tollgate, vec![Route::Messages.hello(true); 50]);
    assert_eq!((provider.bill().calls, count(&answers, 200), count(&answers, 402)), (5, 5, 45));
    assert_eq!(run.summary()["budget_exhausted"], "turns");
    assert!(run.events().iter().any(|event| event["type"] == "max_runs_exceeded" && event["max_runs"] == 5));
}

#[test]
fn turns_in_a_row_that_miss_the_cache_end_the_run_and_a_hit_starts_the_count_again() {
    for route in Route::ALL {
        let turn = AtomicU64::new(0);
        let reply = move |_: &_| Reply::text("hi").cache_read((turn.fetch_add(1, Ordering::Relaxed) == 1).into());
        let provider = Provider::replying(reply).unwrap();
        let tollgate = Tollgate::new().provider(&provider).policy("budget.max-turn-cache-misses = 2");
        let (answers, run) = in_turn(&tollgate, vec![route.hello(true); 6]);
        assert_eq!((provider.bill().calls, count(&answers, 200)), (4, 4), "{route:?}");
        assert_eq!(run.summary()["budget_exhausted"], "cache_misses");
        assert_eq!(run.summary()["calls_refused"]["out_of_cache_misses"]["count"], 2);
        assert!(run.events().iter().any(|event| event["type"] == "max_cache_misses_exceeded"));
    }
}

#[test]
fn a_first_burst_funded_for_three_calls_gets_three() {
    let provider = Provider::replying(|_| Reply::text("hi").up_to_cap().delay(Duration::from_millis(100))).unwrap();
    // A thousand tokens cost 1.5 credits.
    let call = Route::Messages.hello(false).with("max_tokens", 1000);
    let (_, run) = at_once(&with_credits(&provider, 5), vec![call; 50]);
    assert_eq!(provider.bill().calls, 3);
    assert_held(&provider, &run, 5.0);
    assert!(run.audit().iter().any(|record| record["max_ai_credits_exceeded"] == true));
}

#[test]
fn a_burst_with_no_output_cap_stays_under_the_cap_on_every_route() {
    for route in Route::ALL {
        let provider = Provider::replying(|_| Reply::text("hi").up_to_cap()).unwrap();
        let (_, run) = at_once(&with_credits(&provider, 200), vec![route.hello(true); 12]);
        assert_held(&provider, &run, 200.0);
        assert!(provider.bill().credits() > 180.0, "{route:?}: {run}");
    }
}

#[test]
fn many_choices_stay_under_the_cap() {
    let gemini = Route::Gemini.hello(false).with("generationConfig", json!({ "candidateCount": 8 }));
    for call in [Route::Chat.hello(false).with("n", 8), gemini] {
        let provider = Provider::replying(|_| Reply::text("hi").up_to_cap()).unwrap();
        let (_, run) = in_turn(&with_credits(&provider, 50), vec![call; 3]);
        assert_held(&provider, &run, 50.0);
    }
}

#[test]
fn replies_without_usage_are_charged_a_marked_estimate() {
    for route in Route::ALL {
        let provider = Provider::replying(|_| Reply::text("hi").up_to_cap().without_usage()).unwrap();
        let (_, run) = in_turn(&with_credits(&provider, 100), vec![route.hello(true); 4]);
        assert_held(&provider, &run, 100.0);
        assert!(run.usage().iter().all(|record| record["estimated"] == true), "{route:?}");
    }
}

#[test]
fn replies_that_break_off_are_charged_a_marked_estimate() {
    let replies = [
        Reply::text("one two three").failing_after(1, Failure::Cut),
        Reply::text("hi").failing_after(0, Failure::BeforeHead),
        Reply::raw(Response::text("<html>")),
        Reply::raw(Response::text("?").header("content-encoding", "compress")),
    ];
    for reply in replies {
        let provider = Provider::start(Config::default().replying(take_once(reply))).unwrap();
        let (_, run) = once(&with_credits(&provider, 100), Route::Messages.hello(true));
        assert_held(&provider, &run, 100.0);
        assert_eq!((&run.usage()[0]["estimated"], &run.summary()["turns"]), (&json!(true), &json!(1)));
    }
}

#[test]
fn overloads_inside_a_stream_do_not_use_up_the_budget() {
    let event = "event: error\ndata: {\"type\":\"error\",\"error\":{\"type\":\"overloaded_error\"}}\n\n";
    let provider = Provider::replying(move |_| Reply::raw(Response::text(event))).unwrap();
    let call = Route::Messages.hello(true).with("system", "word ".repeat(20_000));
    let (_, run) = in_turn(&with_credits(&provider, 100), vec![call; 5]);
    let usage = run.usage();
    assert!(usage.len() == 5 && usage.iter().all(|record| record["estimated"] == true), "{run}");
    assert!((1.5..2.5).contains(&run.credits()), "{run}");
}

fn take_once(reply: Reply) -> impl Fn(&tollgate_standin::provider::Seen) -> Reply + Send + Sync {
    let reply = std::sync::Mutex::new(Some(reply));
    move |_| reply.lock().unwrap().take().unwrap()
}

#[test]
fn a_hundred_dropped_streams_are_each_charged_exactly_and_hold_nothing() {
    let gate = Gate::closed();
    let held = gate.clone();
    let provider =
        Provider::replying(move |_| Reply::text("one two three").output_tokens(90).held_after(2, &held)).unwrap();
    let tollgate = Tollgate::new().provider(&provider);
    // Curl gives up once it has more than it may keep.
    let call = Route::Messages.hello(true).with("max_tokens", 100).option("--no-buffer");
    let command = call.command(&tollgate, 0).replace("-o body-0", "-o /dev/full");
    let mut running = tollgate.spawn(["sh", "-c", &format!("for n in $(seq 100); do {command}; done; echo dropped")]);
    running.wait_for_output("dropped");
    gate.open();
    let run = running.wait().succeeded();
    assert_held(&provider, &run, 1000.0);
    assert_eq!(
        run.usage().iter().filter(|record| record["output_tokens"] == 90 && record["estimated"] == false).count(),
        100
    );
}

#[test]
fn a_client_that_leaves_before_the_head_is_still_charged_exactly() {
    let gate = Gate::closed();
    let held = gate.clone();
    let provider = Provider::replying(move |_| Reply::text("hi").output_tokens(500).held(&held)).unwrap();
    let tollgate = Tollgate::new().provider(&provider);
    let command = Route::Chat.hello(false).command(&tollgate, 0).replace("curl", "exec curl");
    let running = tollgate.spawn(["sh", "-c", &command]);
    crate::support::wait_until("the call arrives", || gate.arrived() == 1);
    running.signal(rustix::process::Signal::TERM);
    std::thread::sleep(Duration::from_millis(200));
    gate.open();
    let run = running.wait().exited(143);
    assert_close(run.credits(), provider.bill().credits());
}

#[test]
fn an_error_status_costs_neither_a_turn_nor_a_credit() {
    let provider =
        Provider::replying(|seen| if seen.index < 3 { Reply::error(529, "overloaded") } else { Reply::text("hi") })
            .unwrap();
    let tollgate = Tollgate::new().provider(&provider).flags(["--max-turns", "1"]);
    let (answers, run) = in_turn(&tollgate, vec![Route::Messages.hello(false); 5]);
    assert_eq!(answers.iter().map(|answer| answer.status).collect::<Vec<_>>(), [529, 529, 529, 200, 402]);
    assert_close(run.credits(), provider.bill().credits());
}

#[test]
fn a_spent_budget_is_refused_in_the_form_that_stops_agents() {
    let provider = Provider::start(Config::default()).unwrap();
    for (flag, code) in [("--max-turns=1", "out_of_turns"), ("--max-ai-credits=0.001", "out_of_credits")] {
        let calls = [Route::Messages].into_iter().chain(Route::ALL).map(|route| route.hello(true));
        let (answers, _) = in_turn(&Tollgate::new().provider(&provider).flags([flag]), calls);
        for (answer, route) in answers[1..].iter().zip(Route::ALL) {
            let status = if matches!(route, Route::Messages | Route::CopilotMessages) { 402 } else { 400 };
            assert_eq!(answer.refusal(), (status, code), "{route:?}");
            assert_eq!((answer.header("x-should-retry"), answer.header("retry-after")), (Some("false"), None));
            let message = answer.json()["error"]["message"].as_str().unwrap().to_owned();
            assert!(message.contains("out of budget") && !message.contains(|c: char| c.is_ascii_digit()), "{message}");
        }
    }
}

/// The share of `credits` that an agent gets to spend when its conversation grows from 50 KB to `final_size`.
fn share_spent(route: Route, credits: u32, final_size: usize) -> f64 {
    const GROWING_CALLS: usize = 30;
    const MOST_CALLS: usize = 60;
    let provider = Provider::start(
        Config { record: false, ..Config::default() }.replying(|_| Reply::text("hi").output_tokens(400)),
    )
    .unwrap();
    let words = |bytes: usize| "some plain words ".repeat(bytes / 17 + 1);
    let mut turns = vec![words(50_000)];
    let calls = (0..MOST_CALLS).map(|number| {
        let call = route.call(&turns, true);
        if number < GROWING_CALLS {
            turns.extend(["ok".to_owned(), words((final_size - 50_000) / GROWING_CALLS)]);
        }
        call
    });
    let (answers, run) = until_refused(&with_credits(&provider, credits), calls);
    assert_eq!(answers.last().unwrap().refusal().1, "out_of_credits", "{route:?}");
    assert_held(&provider, &run, credits.into());
    let share = provider.bill().credits() / f64::from(credits);
    println!("{route:?}: {:.1}% of {credits} credits", share * 100.0);
    share
}

fn has_counter(route: Route) -> bool {
    matches!(route, Route::Messages | Route::Responses | Route::Gemini | Route::Vertex)
}

#[test]
fn a_growing_conversation_gets_to_spend_most_of_the_default_budget() {
    for route in [Route::Messages, Route::Chat, Route::CopilotMessages] {
        assert!(share_spent(route, 1000, 400_000) >= if has_counter(route) { 0.9 } else { 0.8 }, "{route:?}");
    }
}

#[test]
fn large_requests_get_to_spend_most_of_a_small_budget() {
    for route in Route::ALL {
        assert!(share_spent(route, 50, 50_000) >= if has_counter(route) { 0.8 } else { 0.7 }, "{route:?}");
    }
}

#[test]
fn a_failing_token_counter_leaves_the_byte_bound() {
    let provider = Provider::start(Config::default().replying_to_free_calls(|_| Reply::error(500, "down"))).unwrap();
    let (answer, _) = once(&with_credits(&provider, 10), Route::Messages.call(&["word ".repeat(10_000)], false));
    assert_eq!((answer.refusal(), provider.bill().calls), ((402, "out_of_credits"), 0));
}

#[test]
fn a_lowered_cap_keeps_thinking_valid_and_a_cut_reply_is_logged() {
    let provider = Provider::replying(|_| Reply::text("hi").up_to_cap()).unwrap();
    let call = Route::Messages.hello(true).with("thinking", json!({ "type": "enabled", "budget_tokens": 31_999 }));
    let (answer, run) = once(&with_credits(&provider, 10), call);
    assert_eq!(answer.status, 200, "{answer:?}");
    assert_held(&provider, &run, 10.0);
    let cap = provider.calls()[0].output_cap.unwrap();
    assert!(run.events().iter().any(|event| event["type"] == "reply_cut_short" && event["output_cap"] == cap), "{run}");
}

#[test]
fn eight_calls_that_ask_for_everything_run_side_by_side_on_the_default_budget() {
    let gate = Gate::opening_at(8);
    let provider = Provider::replying(move |_| Reply::text("hi").held(&gate)).unwrap();
    let call = Route::Messages
        .call(&["word ".repeat(10_000)], true)
        .with("model", "claude-opus-5-6")
        .with("max_tokens", 128_000);
    let (answers, _) = at_once(&Tollgate::new().provider(&provider), vec![call; 8]);
    assert_eq!((count(&answers, 200), provider.peak_concurrency()), (8, 8));
}

#[test]
fn the_rate_limit_answers_429_with_a_time_to_wait() {
    let provider = Provider::start(Config::default()).unwrap();
    let tollgate = Tollgate::new().provider(&provider).policy("budget.requests-per-minute = 2");
    let (answers, run) = in_turn(&tollgate, vec![Route::Chat.hello(false); 3]);
    assert_eq!((answers[2].refusal(), answers[2].header("x-should-retry")), ((429, "rate_limited"), None));
    assert!((1..=31).contains(&answers[2].header("retry-after").unwrap().parse::<u32>().unwrap()));
    assert_eq!((&run.summary()["turns"], &run.summary()["budget_exhausted"]), (&json!(2), &json!(null)));
}

#[test]
fn the_model_is_told_once_per_threshold_after_the_cached_prefix() {
    for route in [Route::Messages, Route::Chat, Route::Responses, Route::Gemini] {
        let provider = Provider::start(Config::default()).unwrap();
        let tollgate = Tollgate::new().provider(&provider).policy("budget = { max-turns = 20, soft-landing = true }");
        let (answers, _) = in_turn(&tollgate, vec![route.hello(false); 20]);
        assert_eq!(count(&answers, 200), 20);
        let calls = provider.calls();
        let told: Vec<_> = calls.iter().filter(|seen| seen.text().contains("[Tollgate]")).collect();
        assert_eq!(told.iter().map(|seen| seen.index + 1).collect::<Vec<_>>(), [16, 18, 19], "{route:?}");
        assert!(told.iter().all(|seen| seen.text().find("Hello") < seen.text().find("[Tollgate]")));
    }
}

#[test]
fn a_notice_that_claude_has_answered_stays_in_its_conversation() {
    let provider = Provider::start(Config::default()).unwrap();
    let tollgate = Tollgate::new().provider(&provider).policy("budget = { max-turns = 20, soft-landing = true }");
    let turns: Vec<String> = (0..34).map(|number| format!("turn {number}")).collect();
    in_turn(&tollgate, (0..17).map(|call| Route::Messages.call(&turns[..=2 * call], false)));
    let (told, next) = (&provider.calls()[15].json["messages"], &provider.calls()[16].json["messages"]);
    assert!(told[30].to_string().contains("[Tollgate]") && told[30] == next[30] && next[32]["content"] == "turn 32");
}

#[test]
fn token_counting_and_model_lists_are_free_even_after_the_budget_ends() {
    let provider = Provider::start(Config::default()).unwrap();
    let tollgate = Tollgate::new().provider(&provider).flags(["--max-turns", "1"]);
    let body = json!({ "model": SONNET, "messages": [{ "role": "user", "content": "Hello" }] });
    let counting = Call::post(10001, "/v1/messages/count_tokens?beta=true", body);
    let (answers, run) =
        in_turn(&tollgate, [counting.clone(), Route::Messages.hello(false), counting, Call::get(10001, "/v1/models")]);
    assert_eq!((count(&answers, 200), run.usage().len()), (4, 1));
    assert_eq!(provider.seen()[0].target, "/v1/messages/count_tokens?beta=true");
}
