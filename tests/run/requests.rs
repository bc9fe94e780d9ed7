//! Requests that cannot be metered, or that would reach the network through a provider.

use serde_json::json;
use tollgate_standin::provider::{Config, Provider, Reply};

use super::agent::{Call, Route, at_once, count, in_turn, once};
use crate::support::Tollgate;

#[test]
fn a_body_that_cannot_be_read_is_refused_and_never_forwarded() {
    let provider = Provider::start(Config::default()).unwrap();
    let body = |text: &str| Route::Messages.hello(false).bytes(text);
    let from_file =
        |command: &str| Call::get(10001, "/v1/messages").after(&format!("{command} >big")).option("-X POST -T big");
    let calls = [
        body("not json"),
        body(r#"{"model":"claude-haiku-4-5","max_tokens":1,"messages":[],"model":"claude-opus-5-6"}"#),
        body(r#"{"model":"claude-haiku-4-5","max_tokens":1,"messages":[],"max_\u0074okens":99999}"#),
        body(&format!(r#"{{"model":"claude-haiku-4-5","messages":{}}}"#, "[".repeat(100_000))),
        Route::Messages.hello(false).header("content-encoding: compress"),
        Route::Messages.hello(false).header("content-encoding: gzip"),
        from_file("head -c 70000000 /dev/zero"),
        from_file("head -c 70000000 /dev/zero | gzip -1").header("content-encoding: gzip"),
    ];
    let (answers, run) = in_turn(&Tollgate::new().provider(&provider), calls);
    assert!(
        answers.iter().all(|answer| !answer.refusal().1.is_empty() && answer.json()["error"]["message"].is_string()),
        "{answers:?}"
    );
    assert_eq!([answers[6].refusal(), answers[7].refusal()], [(413, "body_too_large"); 2]);
    assert!(provider.seen().is_empty() && run.usage().is_empty());
}

#[test]
fn a_compressed_or_chunked_body_is_read_and_metered() {
    let provider = Provider::start(Config::default()).unwrap();
    let gzipped = Call::get(10001, "/v1/messages")
        .after("gzip <request-0 >packed")
        .option("--data-binary @packed")
        .header("content-encoding: gzip");
    let (answers, run) = in_turn(
        &Tollgate::new().provider(&provider),
        [Route::Messages.hello(false).header("transfer-encoding: chunked"), gzipped],
    );
    assert_eq!((count(&answers, 200), run.usage().len()), (2, 2), "{answers:?}");
}

#[test]
fn a_websocket_upgrade_gets_426() {
    let provider = Provider::start(Config::default()).unwrap();
    let upgrade = Call::get(10000, "/v1/responses").header("connection: Upgrade").header("upgrade: websocket");
    assert_eq!(once(&Tollgate::new().provider(&provider), upgrade).0.refusal(), (426, "websocket_not_metered"));
}

fn searching() -> Call {
    let own = json!({ "name": "read", "input_schema": { "type": "object" } });
    Route::Messages.hello(false).with("tools", json!([own, { "type": "web_search_20250305", "name": "web_search" }]))
}

#[test]
fn hosted_tools_are_taken_out_and_a_request_that_needs_one_is_refused() {
    let provider = Provider::start(Config::default()).unwrap();
    let forced = searching().with("tool_choice", json!({ "type": "tool", "name": "web_search" }));
    let (answers, run) = in_turn(&Tollgate::new().provider(&provider), [searching(), forced]);
    assert_eq!((provider.calls().len(), provider.calls()[0].tools()), (1, vec!["read"]));
    assert!(answers[1].body.contains("hosted-tools"), "{answers:?}");
    assert!(run.events().iter().any(|event| event["type"] == "hosted_tools_removed"));
}

#[test]
fn allowed_hosted_tools_run_one_call_at_a_time() {
    let provider = Provider::replying(|_| Reply::text("hi").delay(std::time::Duration::from_millis(100))).unwrap();
    let tollgate = Tollgate::new()
        .provider(&provider)
        .policy("providers.anthropic.hosted-tools = true")
        .flags(["--max-ai-credits=100"]);
    let (answers, _) = at_once(&tollgate, vec![searching().with("max_tokens", 100); 4]);
    assert_eq!((count(&answers, 200), provider.peak_concurrency()), (4, 1), "{answers:?}");
    assert_eq!(provider.calls()[0].tools(), ["read", "web_search"]);
}

#[test]
fn a_url_that_the_provider_would_fetch_is_held_to_the_host_list() {
    let provider = Provider::start(Config::default()).unwrap();
    let image = |url: &str| {
        let content = json!([{ "type": "image", "source": { "type": "url", "url": url } }]);
        Route::Messages.hello(false).with("messages", json!([{ "role": "user", "content": content }]))
    };
    let urls = [
        "https://img.example.com/a.png",
        "https://other.example/a.png",
        "https://img.example.com@other.example/",
        "https://other.example\\.img.example.com/",
        "s3://bucket/a",
    ];
    let (answers, _) =
        in_turn(&Tollgate::new().provider(&provider).flags(["--allow=img.example.com"]), urls.map(image));
    assert_eq!((answers[0].status, provider.calls().len()), (200, 1), "{answers:?}");
    assert!(answers[1..].iter().all(|answer| answer.refusal().1 == "url_not_allowed"), "{answers:?}");
}
