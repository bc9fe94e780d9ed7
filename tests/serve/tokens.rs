//! Nothing is served without a token, and a token goes no further than the proxy.

use serde_json::{Value, json};

use super::client::{MESSAGES, SONNET, bearer, proxy_login, question};
use super::scene::{ADMIN, Server, project, provider, site};

#[test]
fn nothing_is_served_without_a_live_token() {
    let (provider, site) = (provider(), site());
    let server = Server::start(
        project(&provider).pin("site.example:80", site.address()).policy("network.allow = ['site.example']"),
    );
    let run = server.run();
    let made_up = format!("tgr_{}", "a".repeat(48));
    for token in ["", "wrong", &made_up, &run.token[..40], &run.id] {
        for line in [
            MESSAGES,
            "GET /reflect",
            "GET /health",
            "GET /",
            "GET /metrics",
            "GET /v1/runs",
            "GET /v1/ca.pem",
            "POST /v1/runs",
        ] {
            let answer = server.api(line, token, &Value::Null).with_status(401).refused("unauthenticated");
            assert!(answer.headers["www-authenticate"].starts_with("Bearer"));
        }
        for answer in [server.fetch("http://site.example/", token), server.tunnel("site.example:443", token).1] {
            assert!(answer.with_status(407).headers["proxy-authenticate"].starts_with("Basic"));
        }
    }
    server.connect().ask("GET http://site.example/", &[], &Value::Null).with_status(407);
    server.call(ADMIN).with_status(401);
    server.fetch("http://site.example/", ADMIN).with_status(407);
    assert_eq!((provider.seen().len(), site.connections()), (0, 0));
}

#[test]
fn a_token_is_taken_wherever_a_client_puts_its_key_and_never_travels_on() {
    let provider = provider();
    let server = Server::start(project(&provider));
    let token = server.run().token;
    let said = json!([{ "role": "user", "content": format!("ANTHROPIC_API_KEY={token}") }]);
    let headers = ["x-api-key", "x-goog-api-key", "api-key"].map(|name| format!("{name}: {token}"));
    for header in headers.into_iter().chain([bearer(&token), proxy_login(&token)]) {
        let others = [&*header, &format!("x-note: my key is {token}"), "api-key: some-other-key"];
        server
            .connect()
            .ask(MESSAGES, &others, &json!({ "model": SONNET, "max_tokens": 9, "messages": said }))
            .with_status(200);
    }
    let line = format!("POST /gemini/v1beta/models/gemini-3.8-flash:generateContent?key={token}");
    server.connect().ask(&line, &[], &json!({ "contents": [{ "parts": [{ "text": "Hello" }] }] })).with_status(200);
    server
        .api(
            &format!("POST /openai/v1/chat/completions?note={token}"),
            &token,
            &json!({ "model": "gpt-5.4", "messages": said }),
        )
        .with_status(200);
    server.api(&format!("GET /anthropic/v1/files/{token}"), &token, &Value::Null).refused("route_not_allowed");
    assert_eq!(server.tunnel(&format!("{token}.example:443"), &token).1.status, 403);

    assert_eq!(provider.calls().len(), 7);
    for seen in provider.seen() {
        let request = &seen.request;
        assert!(!format!("{} {:?} {}", request.target, request.headers, request.text()).contains(&token));
    }
    let (project, outcome) = server.stop();
    [&token, ADMIN, &provider.key()].into_iter().for_each(|secret| outcome.assert_hides(secret));
    let ledger = std::fs::read_dir(project.root()).unwrap().map(|entry| entry.unwrap().path());
    let ledger: Vec<_> = ledger.filter(|path| path.to_string_lossy().contains("tollgate.db")).collect();
    assert!(!ledger.is_empty(), "the ledger is beside the policy");
    assert!(ledger.iter().all(|file| !String::from_utf8_lossy(&std::fs::read(file).unwrap()).contains(&token)));
}

#[test]
fn runs_that_share_a_connection_each_pay_for_their_own_calls() {
    let provider = provider();
    let server = Server::start(project(&provider));
    let (one, other) = (server.run_as(ADMIN, &json!({ "max_turns": 1 })), server.run());
    let mut ingress = server.connect();
    let mut call = |token: &str| ingress.ask(MESSAGES, &[&bearer(token)], &question(SONNET));
    call(&one.token).with_status(200);
    call(&other.token).with_status(200);
    call("").with_status(401);
    call(&one.token).refused("out_of_turns");
    call(&other.token).with_status(200);
    server.api(&format!("DELETE /v1/runs/{}", one.id), ADMIN, &Value::Null).with_status(200);
    call(&other.token).with_status(200);
    call(&one.token).with_status(401);
    assert_eq!([&one, &other].map(|run| server.status_of(&run.id)["turns"].clone()), [1, 3]);
}

#[test]
fn a_run_reads_and_ends_only_itself() {
    let provider = provider();
    let server = Server::start(project(&provider));
    let (own, other) = (server.run(), server.run());
    server.call(&own.token).with_status(200);
    let ask = |line: String| server.api(&line, &own.token, &Value::Null);
    let status = ask(format!("GET /v1/runs/{}", own.id)).with_status(200).json();
    assert_eq!(
        (&status["turns"], &status["max_turns"], &status["max_ai_credits"]),
        (&json!(1), &json!(500), &json!(1000.0))
    );
    assert_eq!(
        (&status["ai_credits"], &status["reserved_ai_credits"]),
        (&json!(provider.bill().credits()), &json!(0.0))
    );
    assert_eq!(status["models"][SONNET]["calls"], 1);

    let unknown = ask("GET /v1/runs/none".into()).with_status(404).body;
    for method in ["GET", "DELETE"] {
        assert_eq!(ask(format!("{method} /v1/runs/{}", other.id)).with_status(404).body, unknown);
    }
    for line in
        ["GET /v1/runs", "GET /v1/scopes", "GET /v1/spend", "POST /v1/scopes/freeze", "POST /v1/runs/current/top-up"]
    {
        ask(line.into()).with_status(403);
    }
    ask("POST /v1/runs".into()).with_status(401);

    let mut connection = server.connect();
    connection.ask("GET /health", &[&bearer(&own.token)], &Value::Null).with_status(200);
    connection.ask(&format!("DELETE /v1/runs/{}", own.id), &[&bearer(&own.token)], &Value::Null).with_status(200);
    server.call(&own.token).with_status(401);
    server.call(&other.token).with_status(200);
}

#[test]
fn a_token_that_is_in_use_still_expires() {
    let (provider, site) = (provider(), site());
    let project =
        project(&provider).pin("site.example:8000", site.address()).policy("network.allow = ['site.example:8000']");
    let server = Server::start(project.policy("server.token-lifetime = '3s'"));
    let run = server.run();
    let (tunnel, answer) = server.tunnel("site.example:8000", &run.token);
    answer.with_status(200);
    tunnel.until_closed();
    server.fetch("http://site.example:8000/", &run.token).with_status(407);
    server.call(&run.token).with_status(401);
    assert_eq!(server.status_of(&run.id)["state"], "expired");
}

#[test]
fn a_new_run_gets_variables_that_lead_to_this_server() {
    let provider = provider();
    let server = Server::start(project(&provider));
    let headers = [&*bearer(ADMIN), "host: gate.example", "x-forwarded-proto: https"];
    let run = server.connect().ask("POST /v1/runs", &headers, &Value::Null).with_status(201).json();
    let (env, token) = (&run["env"], run["token"].as_str().unwrap());
    assert_eq!(env["ANTHROPIC_BASE_URL"], "https://gate.example/anthropic");
    assert_eq!(env["OPENAI_BASE_URL"], "https://gate.example/openai/v1");
    assert_eq!(env["ANTHROPIC_API_KEY"], token);
    assert_eq!(env["HTTPS_PROXY"], format!("https://run:{token}@gate.example:443"));
    assert!(run["expires_at"].as_str().unwrap().ends_with('Z') && !run.to_string().contains(&provider.key()));
    let reflect = server.api("GET /reflect", token, &Value::Null).with_status(200).json();
    assert_eq!(reflect["endpoints"][1]["base_url"], format!("{}/anthropic", server.url()));
}

#[test]
fn a_wish_only_tightens_the_limits_and_a_bad_one_is_explained() {
    let provider = provider();
    let server = Server::start(project(&provider).policy("budget = { max-turns = 10, max-ai-credits = 20 }"));
    let limits = |wish: Value| {
        let status = server.status_of(&server.run_as(ADMIN, &wish).id);
        (status["max_turns"].as_u64().unwrap(), status["max_ai_credits"].as_f64().unwrap())
    };
    assert_eq!(limits(json!({ "max_turns": 3, "max_ai_credits": 0.5 })), (3, 0.5));
    assert_eq!(limits(json!({ "max_turns": 11, "max_ai_credits": 1e300 })), (10, 20.0));
    assert_eq!(limits(json!({ "max_turns": -1, "max_ai_credits": -1, "labels": null })), (10, 20.0));
    let many = Value::from_iter((0..17).map(|number| (number.to_string(), "x")));
    for (wish, named) in [
        (json!({ "max_turns": -2 }), "max_turns"),
        (json!({ "max_ai_credits": -0.5 }), "max_ai_credits"),
        (json!({ "max_turn": 1 }), "max_turns"),
        (json!({ "purpose": "more-money" }), "detection"),
        (json!({ "labels": many }), "16 labels"),
        (json!({ "labels": { "a": "x".repeat(257) } }), "256"),
        (json!({ "labels": { "a": "\u{1b}[2J" } }), "control"),
        (json!("text"), "an object"),
    ] {
        let answer = server.api("POST /v1/runs", ADMIN, &wish).with_status(400);
        assert!(answer.body.contains(named), "{answer:?}");
    }
    server.api("POST /v1/runs", ADMIN, &json!({ "labels": { "a": "x".repeat(66_000) } })).with_status(413);
}
