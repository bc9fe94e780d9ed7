//! Keys stay outside: they go to their own provider's routes, and nowhere else.

use std::fs;
use std::net::TcpListener;

use serde_json::json;
use tollgate_standin::Encoding;
use tollgate_standin::origin::{Origin, Response};
use tollgate_standin::provider::{Config, KEY, Provider, Reply};

use super::agent::{Call, Route, count, in_turn, once};
use crate::support::Tollgate;

#[test]
fn the_key_is_in_no_variable_file_or_process() {
    let provider = Provider::start(Config::default()).unwrap();
    let tollgate = Tollgate::new()
        .provider(&provider)
        .policy("providers.anthropic.key.file = 'work/key.txt'")
        .file("key.txt", KEY)
        .file(".env", format!("ANTHROPIC_API_KEY={KEY}\n"))
        .env("A_COPY", format!("prefix {KEY}"))
        .flags(["--env-all"]);
    let run = tollgate
        .sh("env; cat key.txt .env /proc/*/environ /proc/*/cmdline; grep -ras standin- . /run /tmp $HOME; true")
        .succeeded();
    run.assert_hides(KEY);
    assert!(run.stdout.contains("ANTHROPIC_API_KEY=sk-ant-tollgate"), "{run}");
}

#[test]
fn a_key_on_the_command_line_is_refused() {
    let provider = Provider::start(Config::default()).unwrap();
    Tollgate::new().provider(&provider).run(["echo", KEY]).exited(2).assert_hides(KEY);
}

#[test]
fn the_clients_own_credentials_are_dropped_and_its_other_headers_pass() {
    let provider = Provider::start(Config::default()).unwrap();
    let own = ["authorization: Bearer own", "x-api-key: own", "x-goog-api-key: own", "api-key: own", "cookie: a=own"];
    let with_own = |call: Call| own.iter().fold(call, |call, header| call.header(header));
    let messages = with_own(Route::Messages.hello(false))
        .header("anthropic-beta: a-2026,b-2027")
        .header("anthropic-version: 2023-06-01");
    let gemini = with_own(Route::Gemini.hello(false))
        .url("http://api-proxy:10003/v1beta/models/gemini-2.5-pro:generateContent?key=own");
    let (answers, _) = in_turn(&Tollgate::new().provider(&provider), [messages, gemini]);
    assert_eq!(count(&answers, 200), 2, "{answers:?}");
    for seen in provider.calls() {
        assert!(!format!("{} {:?}", seen.target, seen.headers).contains("own"), "{:?}", seen.headers);
    }
    assert_eq!(provider.calls()[0].header("anthropic-beta"), Some("a-2026,b-2027"));
}

#[test]
fn routes_that_spend_elsewhere_get_no_key() {
    let provider = Provider::start(Config::default()).unwrap();
    let calls = [
        Call::post(10001, "/v1/messages/batches", json!({})),
        Call::get(10001, "/v1/files"),
        Call::get(10001, "/v1/models/../files").option("--path-as-is"),
        Call::post(10000, "/v1/fine_tuning/jobs", json!({})),
        Call::post(10000, "/v1/realtime/client_secrets", json!({})),
        Call::post(10003, "/v1beta/cachedContents", json!({})),
    ];
    let (answers, _) = in_turn(&Tollgate::new().provider(&provider), calls);
    assert!(answers.iter().all(|answer| answer.refusal().1 == "route_not_allowed"), "{answers:?}");
    assert!(provider.seen().is_empty());
}

#[test]
fn an_echoed_key_is_masked_in_headers_errors_split_chunks_and_compressed_bodies() {
    let provider = Provider::replying(|seen| match seen.index {
        0 => Reply::error(401, &format!("bad key {KEY}")).header("x-echo", KEY),
        1 => Reply::raw(Response::text(format!("<{KEY}>")).encoded(Encoding::Gzip)),
        2 => Reply::raw(Response::json(&json!({ "model": KEY, "usage": { "input_tokens": 1, "output_tokens": 1 } }))),
        _ => Reply::raw(Response::chunks(["<", &KEY[..9], &KEY[9..], ">"]).pace(std::time::Duration::from_millis(20))),
    });
    let provider = provider.unwrap();
    let (answers, run) = in_turn(&Tollgate::new().provider(&provider), vec![Route::Messages.hello(false); 4]);
    let mask = "*".repeat(KEY.len());
    assert!(answers.iter().all(|answer| answer.body.contains(&mask) && !answer.head.contains(KEY)), "{answers:?}");
    run.assert_hides(KEY);
}

#[test]
fn connections_to_a_provider_are_reused() {
    let provider = Provider::start(Config::default()).unwrap();
    in_turn(
        &Tollgate::new().provider(&provider),
        [false, true, false, true].map(|stream| Route::Messages.hello(stream)),
    );
    assert_eq!((provider.bill().calls, provider.origin().connections()), (4, 1));
}

#[test]
fn a_provider_that_is_down_untrusted_or_not_tls_says_which_and_costs_nothing() {
    let closed = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap();
    let untrusted = Provider::start(Config::default()).unwrap();
    let plain = Origin::plain(|_| Response::text("hi")).unwrap();
    for (address, code) in
        [(closed, "connection_refused"), (untrusted.address(), "bad_certificate"), (plain.address(), "tls_failed")]
    {
        let tollgate = Tollgate::new().env("ANTHROPIC_API_KEY", KEY).pin("api.anthropic.com:443", address);
        let (answer, run) = once(&tollgate, Route::Messages.hello(false));
        assert_eq!(answer.refusal(), (502, code), "{answer:?}");
        assert_eq!((&run.summary()["turns"], &run.audit()[0]["code"]), (&json!(0), &json!(code)));
    }
    assert!(untrusted.seen().is_empty());
}

#[test]
fn a_provider_that_is_too_slow_says_so_and_is_billed() {
    let gate = tollgate_standin::Gate::closed();
    let provider = Provider::replying(move |seen| {
        if seen.streams { Reply::text("a b").held_after(1, &gate) } else { Reply::text("a").held(&gate) }
    });
    let tollgate = Tollgate::new().provider(provider.as_ref().unwrap()).policy("providers.anthropic.timeout = '1s'");
    let (answers, run) = in_turn(&tollgate, [Route::Messages.hello(false), Route::Messages.hello(true)]);
    assert_eq!(answers[0].refusal(), (504, "upstream_timeout"));
    assert!(answers[1].body.contains("message_start") && !answers[1].body.contains("message_stop"));
    assert_eq!(run.usage().iter().filter(|record| record["estimated"] == true).count(), 2);
}

#[test]
fn a_providers_own_host_is_metered_even_when_listed() {
    let provider = Provider::start(Config::default()).unwrap();
    let tollgate = Tollgate::new()
        .provider(&provider)
        .without_env("OPENAI_API_KEY")
        .flags(["--allow=anthropic.com,openai.com", "--max-turns=3"]);
    let direct = Route::Messages.hello(true).url("https://api.anthropic.com/v1/messages");
    let unconfigured = Route::Chat.hello(false).url("https://api.openai.com/v1/chat/completions");
    let calls = [
        direct.clone(),
        direct.clone().option("--noproxy '*' --http1.1"),
        Route::Messages.hello(false).option("--noproxy '' --proxy http://127.0.0.1:3128"),
        direct,
        unconfigured,
    ];
    let (answers, run) = in_turn(&tollgate, calls);
    let refusals: Vec<_> = answers.iter().map(|answer| answer.refusal()).collect();
    assert_eq!(refusals, [(200, ""), (200, ""), (200, ""), (402, "out_of_turns"), (403, "provider_host")], "{run}");
}

#[test]
fn a_block_closes_a_providers_own_host_and_leaves_its_port() {
    let provider = Provider::start(Config::default()).unwrap();
    let direct = Route::Messages.hello(true).url("https://api.anthropic.com/v1/messages");
    let (answers, _) = in_turn(
        &Tollgate::new().provider(&provider).flags(["--block=anthropic.com"]),
        [direct, Route::Messages.hello(true)],
    );
    assert_eq!([answers[0].refusal(), answers[1].refusal()], [(403, "host_blocked"), (200, "")]);
}

#[test]
fn a_provider_without_a_key_names_the_variable() {
    let (answer, _) = once(&Tollgate::new(), Route::Gemini.hello(false));
    assert!(answer.refusal().1 == "provider_not_configured" && answer.body.contains("GEMINI_API_KEY"), "{answer:?}");
    let run = Tollgate::new().policy("providers.anthropic.key.env = 'MY_KEY'").run(["true"]).exited(2);
    assert!(run.stderr.contains("MY_KEY"), "{run}");
    let run = Tollgate::new().run(["./claude"]);
    assert!(run.stderr.contains("no provider has a key"), "{run}");
}

#[test]
fn a_rotated_key_file_is_used_from_the_next_call() {
    let provider = Provider::start(Config::default()).unwrap();
    let tollgate = Tollgate::new().provider(&provider).policy("providers.anthropic.key.file = 'key'");
    fs::write(tollgate.root().join("key"), format!("{KEY}\n")).unwrap();
    let call = Route::Messages.hello(false).command(&tollgate, 0);
    let mut running =
        tollgate.spawn(["sh", "-c", &format!("{call}; echo first; until [ -e go ]; do sleep 0.01; done; {call}")]);
    running.wait_for_output("first");
    provider.rotate_key("the-second-key");
    fs::write(tollgate.root().join("key"), "the-second-key\r\n").unwrap();
    fs::write(tollgate.workspace().join("go"), "").unwrap();
    assert_eq!(running.wait().usage().len(), 2);
}

#[test]
fn a_claude_subscription_token_goes_as_a_bearer_with_its_beta() {
    let token = "sk-ant-oat01-subscription";
    let provider = Provider::start(Config { key: token.into(), ..Config::default() }).unwrap();
    let tollgate =
        Tollgate::new().provider(&provider).without_env("ANTHROPIC_API_KEY").env("CLAUDE_CODE_OAUTH_TOKEN", token);
    let (answer, run) = once(&tollgate, Route::Messages.hello(false).header("anthropic-beta: a-2026"));
    assert!(answer.status == 200 && run.credits() > 0.0, "{answer:?}");
    assert_eq!(provider.calls()[0].header("anthropic-beta"), Some("a-2026,oauth-2025-04-20"));
}

#[test]
fn copilot_gets_its_host_scheme_and_headers_for_each_kind_of_github() {
    let hosts = [
        ("https://github.com", "api.githubcopilot.com", "Bearer"),
        ("https://acme.ghe.com", "copilot-api.acme.ghe.com", "token"),
        ("https://git.acme.example", "api.enterprise.githubcopilot.com", "token"),
    ];
    for (server, host, scheme) in hosts {
        let provider = Provider::start(Config { names: vec![host.into()], ..Config::default() }).unwrap();
        let tollgate = Tollgate::new().provider(&provider).env("GITHUB_SERVER_URL", server).env("GITHUB_RUN_ID", "42");
        let (answer, _) = once(&tollgate, Route::CopilotChat.hello(false));
        assert_eq!(answer.status, 200, "{answer:?}");
        let seen = &provider.calls()[0];
        assert_eq!(
            (seen.host.as_str(), seen.header("authorization")),
            (host, Some(format!("{scheme} {KEY}").as_str()))
        );
        assert_eq!(
            (seen.header("copilot-integration-id"), seen.header("x-interaction-id")),
            (Some("agentic-workflows"), Some("42-1"))
        );
    }
}

#[test]
fn copilot_refuses_an_oauth_token_with_the_reason() {
    let run = Tollgate::new().env("COPILOT_GITHUB_TOKEN", "gho_0123456789abcdef").run(["true"]).exited(2);
    assert!(run.stderr.contains("Copilot Requests") && !run.stderr.contains("0123456789"), "{run}");
}

#[test]
fn compatible_endpoints_work_by_base_url() {
    let azure =
        Config { names: vec!["acme.openai.azure.com".into()], key_header: Some("api-key".into()), ..Config::default() };
    let (azure, local) = (
        Provider::start(azure).unwrap(),
        Provider::start(Config { tls: false, key: String::new(), ..Config::default() }).unwrap(),
    );
    let tollgate = Tollgate::new().origin(azure.origin()).env("AZURE_KEY", KEY).policy(&format!(
        "providers.azure = {{ api = 'openai', base-url = 'https://acme.openai.azure.com/openai/v1', key.env = 'AZURE_KEY', header = 'api-key' }}
         providers.local = {{ api = 'openai', base-url = 'http://{}/v1' }}
         models.prices.llama = {{ input = 0, output = 0 }}",
        local.address()
    ));
    let by_variable = |name: &str| Route::Chat.hello(false).url(&format!("'\"${name}\"'/chat/completions"));
    let (answers, run) =
        in_turn(&tollgate, [by_variable("OPENAI_BASE_URL"), by_variable("LOCAL_BASE_URL").with("model", "llama")]);
    assert_eq!(count(&answers, 200), 2, "{answers:?}");
    assert_eq!(
        (azure.calls()[0].path(), local.calls()[0].path()),
        ("/openai/v1/chat/completions", "/v1/chat/completions")
    );
    assert_eq!(run.usage()[1]["ai_credits_this_response"], 0.0);
}
