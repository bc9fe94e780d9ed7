//! Known vendors, their prices, and edits that leave a request valid at each.

use serde_json::{Value, json};
use tollgate_standin::origin::{self, Origin, Response};
use tollgate_standin::provider::{Config, Provider, Reply};

use super::agent::{Call, Route, assert_close, count, in_turn, once};
use crate::support::Tollgate;

/// The key variable, the base URL's variable inside, the real base URL, and a model.
const VENDORS: [(&str, &str, &str, &str); 6] = [
    ("OPENROUTER_API_KEY", "OPENROUTER_BASE_URL", "https://openrouter.ai/api/v1", "anthropic/claude-sonnet-4.5"),
    ("DEEPSEEK_API_KEY", "DEEPSEEK_BASE_URL", "https://api.deepseek.com/v1", "deepseek-chat"),
    ("GROQ_API_KEY", "GROQ_BASE_URL", "https://api.groq.com/openai/v1", "llama-3.3-70b-versatile"),
    ("MISTRAL_API_KEY", "MISTRAL_BASE_URL", "https://api.mistral.ai/v1", "mistral-large-latest"),
    ("XAI_API_KEY", "XAI_BASE_URL", "https://api.x.ai/v1", "grok-4.3"),
    ("CEREBRAS_API_KEY", "CEREBRAS_BASE_URL", "https://api.cerebras.ai/v1", "gpt-oss-120b"),
];

fn host_of(url: &str) -> &str {
    url.split('/').nth(2).unwrap()
}

fn at_every_vendor(config: Config) -> Provider {
    let names = VENDORS.iter().map(|(_, _, url, _)| host_of(url)).chain(["acme.openai.azure.com"]);
    Provider::start(Config { names: names.map(String::from).collect(), ..config }).unwrap()
}

fn chat(model: &str) -> Call {
    Route::Chat.hello(false).model(model)
}

#[test]
fn a_vendors_key_variable_turns_it_on_and_the_key_stays_outside() {
    let provider = at_every_vendor(Config::default());
    for (variable, url_variable, url, model) in VENDORS {
        let tollgate = Tollgate::new().origin(provider.origin()).env(variable, provider.key()).flags(["--env-all"]);
        let direct = chat(model).url(&format!("{url}/chat/completions")).after("env >variables");
        let by_variable = chat(model).url(&format!("'\"${url_variable}\"'/chat/completions"));
        let (answers, run) = in_turn(&tollgate, [direct, by_variable]);
        assert_eq!((count(&answers, 200), run.usage().len()), (2, 2), "{variable}: {answers:?}");
        assert!(run.credits() > 0.0 && run.usage()[0]["ai_credits_pricing_source"] == "built-in", "{run}");
        let seen = provider.calls().pop().unwrap();
        assert_eq!(format!("https://{}{}", seen.host, seen.path()), format!("{url}/chat/completions"));
        let variables = std::fs::read_to_string(tollgate.workspace().join("variables")).unwrap();
        assert!(variables.contains(&format!("{variable}=tollgate")) && !variables.contains(&provider.key()));
    }
}

#[test]
fn a_vendors_host_is_never_a_blind_tunnel() {
    let provider = at_every_vendor(Config::default());
    let urls = VENDORS.map(|(_, _, url, _)| url).into_iter().chain(["https://acme.openai.azure.com/openai/v1"]);
    let tollgate = Tollgate::new().origin(provider.origin()).policy("network.mode = 'audit'");
    let (_, run) = in_turn(&tollgate, urls.map(|url| chat("gpt-4.1").url(&format!("{url}/chat/completions"))));
    let refused = run.summary()["hosts_refused"].as_object().unwrap().clone();
    assert!(refused.len() == 7 && refused.values().all(|row| row["code"] == "provider_host"), "{run}");
    assert!(provider.seen().is_empty());
}

#[test]
fn azure_takes_its_key_in_its_own_header_and_an_old_version_gets_the_old_cap() {
    let provider = at_every_vendor(Config { key_header: Some("api-key".into()), ..Config::default() });
    let tollgate = Tollgate::new().origin(provider.origin()).env("AZURE_OPENAI_API_KEY", provider.key());
    let call = |version| {
        chat("gpt-4.1")
            .url(&format!("http://127.0.0.1:801/openai/deployments/gpt-4.1/chat/completions?api-version={version}"))
    };
    let with_endpoint = tollgate.clone().env("AZURE_OPENAI_ENDPOINT", "https://acme.openai.azure.com/");
    let (answers, run) = in_turn(&with_endpoint, [call("2024-06-01"), call("2024-10-21")]);
    assert_eq!(count(&answers, 200), 2, "{answers:?}");
    assert_close(run.credits(), provider.bill().credits());
    let calls = provider.calls();
    assert!(calls[0].json["max_tokens"].is_u64() && calls[1].json["max_completion_tokens"].is_u64());
    assert!(tollgate.run(["true"]).succeeded().stderr.contains("$AZURE_OPENAI_ENDPOINT is not set"));
}

#[test]
fn a_stated_cost_is_what_is_charged() {
    let reply = |_: &_| {
        let usage = json!({ "prompt_tokens": 900, "completion_tokens": 69, "cost": 0.016 });
        Reply::raw(Response::json(&json!({ "usage": usage })))
    };
    let provider = at_every_vendor(Config::default().replying(reply));
    let tollgate = Tollgate::new().origin(provider.origin()).env("OPENROUTER_API_KEY", provider.key());
    let (_, run) = once(&tollgate, chat("openai/gpt-4o-mini").url("http://127.0.0.1:802/chat/completions"));
    assert_close(run.credits(), 1.6);
}

/// A local server as the provider `openai`.
fn local(reply: impl Fn(&tollgate_standin::provider::Seen) -> Reply + Send + Sync + 'static) -> (Provider, Tollgate) {
    let provider =
        Provider::start(Config { tls: false, key: String::new(), ..Config::default() }.replying(reply)).unwrap();
    let policy = format!("providers.openai = {{ base-url = 'http://{}/v1', key = 'none' }}", provider.address());
    (provider, Tollgate::new().policy(&policy))
}

#[test]
fn only_a_price_of_zero_makes_a_model_free_and_then_it_gets_no_cap() {
    let (provider, tollgate) = local(|_| Reply::text("hi"));
    let (answer, _) = once(&tollgate, chat("my-own:8b"));
    let message = answer.json()["error"]["message"].as_str().unwrap().to_owned();
    let line = message.split("policy: ").nth(1).unwrap().split(". If").next().unwrap();
    assert_eq!(line, r#"prices."my-own:8b" = { input = 0, output = 0 }"#);
    let (answer, run) = once(&tollgate.policy(&format!("[models]\n{line}")), chat("my-own:8b"));
    assert_eq!((answer.status, run.credits(), provider.calls()[0].output_cap), (200, 0.0, None));
}

#[test]
fn no_cap_is_added_that_passes_the_window_and_one_that_is_refused_is_given_up() {
    let (provider, tollgate) = local(|seen| match seen.output_cap {
        Some(cap) if cap > 16_384 => Reply::error(400, "max_tokens is too large"),
        _ => Reply::text("hi"),
    });
    let tollgate = tollgate.policy(
        "models.prices.narrow = { input = 1, output = 10, max-input-tokens = 8192 }
        models.prices.unknown = { input = 1, output = 10 }",
    );
    let (answers, run) =
        in_turn(&tollgate, [chat("narrow"), chat("unknown"), chat("unknown").with("max_tokens", 20_000)]);
    assert_eq!(Vec::from_iter(answers.iter().map(|answer| answer.status)), [200, 200, 400]);
    let caps = Vec::from_iter(provider.calls().iter().map(|seen| seen.output_cap));
    assert_eq!((caps, &run.summary()["turns"]), (vec![None, Some(32_000), None, Some(20_000)], &json!(2)));

    // A budget that cannot pay for the whole window gets a cap within it.
    once(&tollgate.flags(["--max-ai-credits=5"]), chat("narrow"));
    assert!(provider.calls().pop().unwrap().output_cap.is_some_and(|cap| (4000..5000).contains(&cap)));
}

#[test]
fn a_notice_that_the_provider_refuses_is_given_up() {
    let refusing = |seen: &tollgate_standin::provider::Seen| {
        if seen.text().contains("[Tollgate]") { Reply::error(400, "unexpected role") } else { Reply::text("hi") }
    };
    let (provider, tollgate) = local(refusing);
    let tollgate = tollgate.policy("budget = { max-turns = 20, soft-landing = true }");
    let (answers, run) = in_turn(&tollgate, vec![chat("gpt-4.1"); 20]);
    assert_eq!(
        (count(&answers, 200), provider.calls().len(), &run.summary()["events"]["notice_given_up"]),
        (20, 23, &json!(3))
    );
}

#[test]
fn an_update_or_a_price_for_the_unpriced_covers_a_new_model() {
    let (_provider, tollgate) = local(|_| Reply::text("hi").input_tokens(1000).output_tokens(100));
    assert_eq!(once(&tollgate, chat("gpt-9")).0.refusal().1, "model_unpriced");
    let (_, run) = once(&tollgate.clone().policy("models.unpriced = { input = 15, output = 75 }"), chat("gpt-9"));
    assert_close(run.credits(), 2.25);

    let model =
        json!({ "id": "gpt-9", "match": { "equals": "gpt-9" }, "prices": { "input_mtok": 2, "output_mtok": 10 } });
    let list = json!({ "units": {}, "providers": [{ "id": "openai", "models": [model] }] });
    let serve = move |request: &origin::Received| match request.path() {
        "/prices" => Response::json(&list),
        _ => Response::text("<html>"),
    };
    let site = Origin::start(origin::Config::plain(), serve).unwrap();
    let update = |path| tollgate.cli(["prices", "update", "--url", &format!("http://{}{path}", site.address())]);
    assert!(update("/prices").succeeded().stdout.contains("of 1 models"));
    assert!(update("/other").exited(2).stderr.contains("not a price list"));
    assert_close(once(&tollgate, chat("gpt-9")).1.credits(), 0.3);
}

#[test]
fn ordinary_routes_are_served_or_answered_and_a_refused_one_is_named() {
    let other = |seen: &tollgate_standin::provider::Seen| match seen.path() {
        "/v1/completions" => Response::json(&json!({ "usage": { "prompt_tokens": 1000, "completion_tokens": 32 } })),
        _ => Response::json(&json!({ "results": [] })),
    };
    let provider =
        Provider::start(Config { other_routes: Some(std::sync::Arc::new(other)), ..Config::default() }).unwrap();
    let calls = [
        Call::post(10000, "/v1/completions", json!({ "model": "gpt-3.5-turbo-instruct", "prompt": ["a", "b"] })),
        Call::post(10000, "/v1/moderations", json!({ "input": "text" })),
        Call::post(10000, "/v1/traces/ingest", json!({ "data": [] })),
        Call::post(10000, "/v1/alpha/search", json!({})),
        Call::get(10001, "/api/hello").option("--head"),
        Call::post(10000, "/v1/files", Value::Null),
    ];
    let (answers, run) = in_turn(&Tollgate::new().provider(&provider), calls);
    assert_eq!(count(&answers, 200), 5, "{answers:?}");
    let seen = provider.seen();
    assert_eq!(Vec::from_iter(seen.iter().map(|seen| seen.path())), ["/v1/completions", "/v1/moderations"]);
    assert_eq!((&seen[0].json["max_tokens"], run.usage().len()), (&json!(16), 1));
    assert_close(run.credits(), 0.1564);
    assert!(run.stderr.contains("route_not_allowed ×1: POST /v1/files"), "{run}");
}
