//! Model names, prices and `/reflect`.

use serde_json::json;
use tollgate_standin::Gate;
use tollgate_standin::provider::{Config, Provider, Reply};

use super::agent::{Call, Route, SONNET, assert_close, in_turn, once};
use crate::support::Tollgate;

#[test]
fn an_unpriced_model_is_refused_with_the_line_that_prices_it() {
    let provider = Provider::replying(|_| Reply::text("hi").input_tokens(1000).output_tokens(100)).unwrap();
    let call = Route::Chat.hello(false).with("model", "house-model");
    let (answer, _) = once(&Tollgate::new().provider(&provider), call.clone());
    assert_eq!((answer.refusal().1, provider.bill().calls), ("model_unpriced", 0));

    let message = answer.json()["error"]["message"].as_str().unwrap().to_owned();
    let line = &message[message.find("prices.").unwrap()..];
    let (answer, run) = once(&Tollgate::new().provider(&provider).policy(&format!("[models]\n{line}")), call);
    assert_eq!(answer.status, 200);
    assert_close(run.credits(), 0.45);
}

#[test]
fn model_lists_hold_in_the_body_and_in_the_url() {
    let provider = Provider::start(Config::default()).unwrap();
    let tollgate = Tollgate::new().provider(&provider).policy("models = { allow = ['claude-*'], block = ['*opus*'] }");
    let claude = |model: &str| Route::Messages.hello(false).with("model", model);
    let (answers, _) =
        in_turn(&tollgate, [claude(SONNET), claude("claude-OPUS-5-6"), claude("opus"), Route::Gemini.hello(false)]);
    let codes: Vec<_> = answers.iter().map(|answer| answer.refusal().1).collect();
    assert_eq!(
        (codes, provider.bill().calls),
        (vec!["", "model_blocked", "model_unavailable", "model_not_allowed"], 1)
    );
}

#[test]
fn aliases_and_spellings_resolve_against_the_live_list_and_exact_names_stay() {
    let provider = Provider::start(Config::default()).unwrap();
    let tollgate = Tollgate::new().provider(&provider).policy("models.aliases.fast = ['*haiku*']");
    let named = [
        (Route::Messages, "fast", "claude-haiku"),
        (Route::Messages, "auto", "claude-sonnet"),
        (Route::Messages, "claude-sonnet-4.6", SONNET),
        (Route::CopilotMessages, SONNET, "claude-sonnet-4.6"),
        (Route::CopilotMessages, "auto", "claude-sonnet"),
        (Route::Messages, "claude-3-haiku-20240307", "claude-3-haiku-20240307"),
    ];
    let (answers, _) = in_turn(
        &tollgate,
        named.map(|(route, name, _)| route.hello(false).with("model", name).with("max_tokens", 100)),
    );
    assert_eq!(provider.calls().len(), named.len(), "{answers:?}");
    for (seen, (_, name, expected)) in provider.calls().iter().zip(named) {
        assert!(seen.model.starts_with(expected), "{name} became {}", seen.model);
    }
}

#[test]
fn a_model_list_that_hangs_delays_no_exact_name() {
    let gate = Gate::closed();
    let provider =
        Provider::start(Config::default().replying_to_free_calls(move |_| Reply::default().held(&gate))).unwrap();
    let calls = [Call::get(10000, "/health")]
        .into_iter()
        .chain(Route::ALL.map(|route| route.hello(false)))
        .chain([Call::get(10000, "/health")]);
    let (answers, _) = in_turn(&Tollgate::new().provider(&provider), calls);
    assert!(answers.iter().all(|answer| answer.status == 200), "{answers:?}");
    assert_eq!(answers.last().unwrap().json()["models_fetch_complete"], false);
}

#[test]
fn reflect_shows_providers_models_and_what_is_left() {
    let provider = Provider::replying(|_| Reply::text("hi").input_tokens(1000).output_tokens(100)).unwrap();
    let tollgate = Tollgate::new().provider(&provider).without_env("GEMINI_API_KEY");
    let reflect = Call::get(0, "").url("http://api-proxy:10000/reflect");
    let health = |port| Call::get(0, "").url(&format!("http://172.30.0.30:{port}/health"));
    let (answers, _) = in_turn(&tollgate, [Route::Messages.hello(false), reflect, health(10000), health(10003)]);

    let reflected = answers[1].json();
    let column = |field: &str| {
        json!(reflected["endpoints"].as_array().unwrap().iter().map(|endpoint| &endpoint[field]).collect::<Vec<_>>())
    };
    assert_eq!(column("provider"), json!(["openai", "anthropic", "copilot", "gemini", "vertex"]));
    assert_eq!(column("configured"), json!([true, true, true, false, true]));
    let copilot = &reflected["endpoints"][2];
    assert_eq!(copilot["models_url"], "http://api-proxy:10002/models");
    assert!(copilot["models"].as_array().unwrap().contains(&json!("claude-sonnet-4.6")));
    assert!(
        copilot["model_metadata"]
            .as_array()
            .unwrap()
            .iter()
            .any(|model| model["pricing"]["default"]["input"].is_number())
    );
    assert_eq!(
        reflected["runs"],
        json!({ "enabled": true, "max_runs": 500, "invocation_count": 1, "remaining_runs": 499 })
    );
    assert_eq!(
        (&reflected["ai_credits"]["total"], &reflected["ai_credits"]["remaining"]),
        (&json!(0.45), &json!(999.55))
    );
    assert_eq!((&answers[2].json()["status"], answers[3].status), (&json!("healthy"), 503));
}
