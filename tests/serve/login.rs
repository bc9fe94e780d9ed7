//! Login with the OIDC token of a GitHub Actions job or a Kubernetes pod.

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use ring::rand::SystemRandom;
use ring::signature::{ECDSA_P256_SHA256_FIXED_SIGNING as P256, EcdsaKeyPair, KeyPair};
use serde_json::{Value, json};
use tollgate_standin::oidc::{Endpoint, Oidc};
use tollgate_standin::origin::{Origin, Response};

use super::client::{MESSAGES, SONNET, bearer, question};
use super::scene::{ADMIN, Run, Server, issuer, login_rule, project, provider, site};
use crate::support::Tollgate;

fn encode(value: &Value) -> String {
    URL_SAFE_NO_PAD.encode(value.to_string())
}

fn now() -> u64 {
    std::time::UNIX_EPOCH.elapsed().unwrap().as_secs()
}

#[track_caller]
pub(crate) fn log_in(server: &Server, issuer: &Oidc, claims: Value) -> Run {
    server.run_as(&issuer.id_token("tollgate", &claims), &json!({}))
}

#[test]
fn a_job_finds_the_same_spend_each_time_that_it_logs_in() {
    let (provider, issuer) = (provider(), issuer());
    let server = Server::start(project(&provider).policy(&(login_rule(&issuer) + "budget = { max-turns = 2 }")));
    let wish = json!({ "labels": { "repository": "acme/innocent", "pod": "x", "team": "blue" } });
    let first = server.run_as(&issuer.id_token("tollgate", &Value::Null), &wish);
    let labels = json!({ "repository": "acme/widgets", "workflow": "triage.lock.yml", "run_id": "9000", "run_attempt": "1", "purpose": "agent", "team": "blue" });
    assert_eq!(first.reply["labels"], labels);
    server.call(&first.token).with_status(200);
    server.api(&format!("DELETE /v1/runs/{}", first.id), &first.token, &Value::Null).with_status(200);

    let again = server
        .run_as(&issuer.id_token("tollgate", &json!({ "repository": "acme/renamed" })), &json!({ "max_turns": 99 }));
    assert_eq!(again.id, first.id);
    server.call(&first.token).with_status(401);
    server.call(&again.token).with_status(200);
    server.call(&again.token).refused("out_of_turns");

    for claim in ["repository_id", "run_id", "run_attempt", "check_run_id"] {
        assert_ne!(log_in(&server, &issuer, json!({ claim: "2" })).id, first.id, "{claim}");
    }
    let detection = server.run_as(&issuer.id_token("tollgate", &Value::Null), &json!({ "purpose": "detection" }));
    server.call(&detection.token).with_status(200);
    assert_eq!(issuer.requests(Endpoint::Keys), 1);
}

#[test]
fn a_bad_token_gets_one_answer_whatever_is_wrong_with_it() {
    let (provider, issuer, forger) = (provider(), issuer(), issuer());
    let server = Server::start(project(&provider).policy(&login_rule(&issuer)));
    let with = |claims: Value| issuer.id_token("tollgate", &claims);
    let (good, strangers) = (with(Value::Null), with(json!({ "repository_owner_id": "1" })));
    let (parts, strangers_parts) = (Vec::from_iter(good.split('.')), Vec::from_iter(strangers.split('.')));
    let tokens = [
        forger.id_token("tollgate", &json!({ "iss": issuer.issuer() })),
        forger.id_token("tollgate", &Value::Null),
        issuer.id_token("another", &Value::Null),
        with(json!({ "aud": null })),
        with(json!({ "exp": now() - 1 })),
        with(json!({ "exp": null })),
        with(json!({ "exp": "99999999999" })),
        with(json!({ "nbf": now() + 600 })),
        with(json!({ "iss": [issuer.issuer()] })),
        with(json!({ "run_id": null })),
        strangers.clone(),
        [strangers_parts[0], parts[1], strangers_parts[2]].join("."),
        format!("{}.{}.", encode(&json!({ "alg": "none" })), parts[1]),
        format!("{}.{}.{}", encode(&json!({ "alg": "HS256" })), parts[1], parts[2]),
        format!("{}.{}.{}", encode(&json!({ "alg": "ES256" })), parts[1], parts[2]),
        format!("{}.{}.x", parts[0], URL_SAFE_NO_PAD.encode("[".repeat(9000))),
        "..".to_owned(),
    ];
    let answers = tokens.each_ref().map(|token| server.api("POST /v1/runs", token, &Value::Null).with_status(401).body);
    assert!(answers.iter().all(|answer| *answer == answers[0]));
    server.call(&good).with_status(401);
    server.run_as(&with(json!({ "aud": ["another", "tollgate"] })), &Value::Null);

    assert_eq!(forger.origin().connections(), 0, "an issuer that no rule names is never asked");
    let outcome = server.stop().1;
    assert!(outcome.stderr.contains(r#"repository_owner_id is "1", and must be "4711""#), "{outcome}");
    tokens[..11].iter().for_each(|token| outcome.assert_hides(token));
}

#[test]
fn a_rotated_key_is_fetched_but_unknown_keys_cannot_flood_the_issuer() {
    let (provider, issuer) = (provider(), issuer());
    let server = Server::start(project(&provider).policy(&login_rule(&issuer)));
    let old = issuer.id_token("tollgate", &Value::Null);
    server.run_as(&old, &Value::Null);
    issuer.rotate_key().unwrap();
    log_in(&server, &issuer, Value::Null);
    for _ in 0..40 {
        server.api("POST /v1/runs", &old, &Value::Null).with_status(401);
    }
    assert!(issuer.requests(Endpoint::Keys) < 10);
    issuer.fail(Endpoint::Discovery, 500, usize::MAX);
    log_in(&server, &issuer, Value::Null);
}

#[test]
fn an_issuer_that_is_down_is_told_apart_from_a_bad_token() {
    let (provider, issuer) = (provider(), issuer());
    issuer.fail(Endpoint::Keys, 500, usize::MAX);
    let server = Server::start(project(&provider).policy(&login_rule(&issuer)));
    server
        .api("POST /v1/runs", &issuer.id_token("tollgate", &Value::Null), &Value::Null)
        .with_status(503)
        .refused("issuer_unavailable");
}

#[test]
fn the_first_matching_rule_chooses_hosts_providers_models_and_limits() {
    let (provider, issuer, site) = (provider(), issuer(), site());
    let narrow = login_rule(&issuer).replace("'4711'", "4711, ref = ['refs/pull/*', 'refs/tags/*']")
        + "providers = ['anthropic']\nnetwork.allow = ['own.example', 'blocked.example', 'api.openai.com']\nmodels.allow = ['*haiku*', '*opus*']\nbudget.max-turns = 7\n";
    let general = "network = { allow = ['site.example'], block = ['blocked.example'] }\nmodels.block = ['*opus*']\n";
    let project = ["site", "own", "blocked"]
        .iter()
        .fold(project(&provider), |project, name| project.pin(&format!("{name}.example:80"), site.address()));
    let server = Server::start(project.policy(&format!("{general}{narrow}{}", login_rule(&issuer))));

    let pull = log_in(&server, &issuer, json!({ "ref": "refs/pull/1/merge", "run_id": "1" }));
    assert_eq!((&pull.reply["max_turns"], &pull.reply["env"]["OPENAI_BASE_URL"]), (&json!(7), &Value::Null));
    server.fetch("http://own.example/", &pull.token).with_status(200);
    server.fetch("http://site.example/", &pull.token).refused("host_not_allowed");
    server.fetch("http://blocked.example/", &pull.token).refused("host_blocked");
    server.api(MESSAGES, &pull.token, &question("claude-haiku-4-5")).with_status(200);
    server.api(MESSAGES, &pull.token, &question("claude-opus-4-6")).refused("model_blocked");
    server.call(&pull.token).refused("model_not_allowed");
    server.api("GET /openai/v1/models", &pull.token, &Value::Null).refused("provider_not_configured");
    let (mut inside, _) = server.tunnel("api.openai.com:443", &pull.token);
    inside.ask("GET /v1/models", &["host: api.openai.com:443"], &Value::Null).with_status(403);

    let push = log_in(&server, &issuer, Value::Null);
    server.call(&push.token).with_status(200);
    server.fetch("http://site.example/", &push.token).with_status(200);
    server.fetch("http://own.example/", &push.token).refused("host_not_allowed");
}

#[test]
fn daily_caps_hold_across_runs_for_a_repository_and_overall() {
    let (provider, issuer) = (provider(), issuer());
    let policy = format!("server.budget.daily-ai-credits = 1\n{}budget.daily-ai-credits = 0.6", login_rule(&issuer));
    let server = Server::start(project(&provider).policy(&policy));
    let spend_all = |repository: &str| {
        let call = |run: u32| {
            server.call(
                &log_in(&server, &issuer, json!({ "repository_id": repository, "run_id": run.to_string() })).token,
            )
        };
        (0..100).map(call).find(|answer| answer.status != 200).unwrap()
    };
    spend_all("1").refused("out_of_daily_credits");
    assert!((0.3..=0.6).contains(&provider.bill().credits()));
    let refusals = ["2", "3", "4"].map(|repository| spend_all(repository).headers["x-tollgate-refusal"].clone());
    assert_eq!(refusals[2], "out_of_overall_daily_credits");
    assert!(provider.bill().credits() <= 1.0);
    server.call(&server.run().token).refused("out_of_overall_daily_credits");
}

#[test]
fn a_caller_brings_its_own_key_only_where_its_rule_says_so() {
    let (provider, issuer) = (provider(), issuer());
    let server = Server::start(
        project(&provider)
            .without_env("COPILOT_GITHUB_TOKEN")
            .policy(&(login_rule(&issuer) + "caller-keys = ['copilot']")),
    );
    let (job, admins) = (log_in(&server, &issuer, Value::Null), server.run());
    let chat = |token: &str, key: &str| {
        server.connect().ask("POST /copilot/chat/completions", &[&bearer(token), key], &super::client::chat())
    };
    let own = format!("x-tollgate-provider-key: {}", provider.key());
    chat(&job.token, &own).with_status(200);
    chat(&job.token, "x-other: 1").refused("caller_key_missing");
    chat(&admins.token, &own).refused("provider_not_configured");
    server
        .connect()
        .ask(MESSAGES, &[&bearer(&job.token), "x-tollgate-provider-key: not-for-anthropic"], &question(SONNET))
        .with_status(200);
    assert!(provider.seen().iter().all(|seen| seen.request.header("x-tollgate-provider-key").is_none()));
    assert_eq!(server.status_of(&job.id)["turns"], 2);
    server.stop().1.assert_hides(&provider.key());
}

#[test]
fn a_pod_logs_in_with_an_es256_token_whose_keys_need_a_bearer_and_a_root() {
    const ISSUER: &str = "https://kubernetes.default.svc.cluster.local";
    let random = SystemRandom::new();
    let key = EcdsaKeyPair::from_pkcs8(&P256, EcdsaKeyPair::generate_pkcs8(&P256, &random).unwrap().as_ref(), &random)
        .unwrap();
    let [x, y] = [1..33, 33..65].map(|part| URL_SAFE_NO_PAD.encode(&key.public_key().as_ref()[part]));
    let keys = json!({ "keys": [{ "kty": "oct" }, { "kty": "EC", "crv": "P-256", "kid": "k", "use": "sig", "x": x, "y": y }] });
    let cluster = Origin::tls(&["127.0.0.1"], move |request| match request.bearer() {
        Some("the-servers-own-token") => Response::json(&keys),
        _ => Response::text("forbidden").status(403),
    });
    let (cluster, provider) = (cluster.unwrap(), provider());
    let rule = format!(
        "[[login]]\nissuer = '{ISSUER}'\njwks-url = 'https://{}/openid/v1/jwks'\njwks-token.file = 'work/token'\nca-file = 'work/ca.crt'\n\
         claims = {{ namespace = 'agents', service_account = 'cod*' }}",
        cluster.address()
    );
    let server = Server::start(
        project(&provider).file("token", "the-servers-own-token\n").file("ca.crt", cluster.ca_pem()).policy(&rule),
    );
    let token = |namespace: &str, pod: &str| {
        let place = json!({ "namespace": namespace, "pod": { "name": "job", "uid": pod }, "serviceaccount": { "name": "coder", "uid": "s" } });
        let claims = json!({ "iss": ISSUER, "aud": ["tollgate"], "exp": now() + 600, "kubernetes.io": place });
        let signed = format!("{}.{}", encode(&json!({ "alg": "ES256", "kid": "k" })), encode(&claims));
        format!("{signed}.{}", URL_SAFE_NO_PAD.encode(key.sign(&random, signed.as_bytes()).unwrap()))
    };
    let [first, same, other] = ["a", "a", "b"].map(|pod| server.run_as(&token("agents", pod), &Value::Null));
    assert!(first.id == same.id && first.id != other.id);
    server.call(&first.token).with_status(200);
    server.api("POST /v1/runs", &token("default", "a"), &Value::Null).with_status(401);
    server.api("POST /v1/scopes/freeze", ADMIN, &json!({ "name": "agents" })).with_status(200);
    server.call(&other.token).refused("frozen");
}

#[test]
fn check_tries_claims_on_the_rules() {
    let policy = "[[login]]\nname = 'acme'\nissuer = 'https://issuer.example'\nclaims.repository_id = '12'\nnetwork.allow = ['own.example']\nbudget = { max-turns = 7, daily-ai-credits = 50 }";
    let claims = |id: &str| {
        json!({ "iss": "https://issuer.example", "aud": "tollgate", "repository_id": id, "run_id": "1", "run_attempt": "1" }).to_string()
    };
    let project = Tollgate::new()
        .file("p.toml", policy)
        .file("good.json", format!("\u{feff}{}\r\n", claims("12")))
        .file("bad.json", claims("13"))
        .file("token", "e30.e30.x");
    let check = |more: &[&str]| project.cli([&["check", "--policy", "p.toml", "--claims"], more].concat());
    let allowed = check(&["good.json"]).succeeded().stdout;
    assert!(
        ["allowed by rule 1 (acme)", "own.example", "7 turns", "50 AI credits a day"]
            .iter()
            .all(|part| allowed.contains(part)),
        "{allowed}"
    );
    assert!(check(&["bad.json"]).exited(1).stdout.contains(r#"repository_id is "13", and must be "12""#));
    check(&["good.json", "--explain", "https://own.example/"]).succeeded();
    check(&["good.json", "--explain", "https://other.example/"]).exited(1);
    assert!(check(&["token"]).exited(2).stderr.contains("decoded claims"));
}

#[test]
fn a_rule_that_is_unsafe_or_mistyped_is_an_error_at_its_line() {
    for (keys, named) in [
        ("claims = {}", "repository_owner_id"),
        ("claims = { repository = 'acme/widgets' }", "repository_owner_id"),
        ("claims = { repository_owner_id = '*' }", "wildcard"),
        ("claims = { repository_id = [] }", "no value"),
        ("claims.namespace = 'a'\ncaller-keys = ['copilto']", "nothing of this name"),
        ("claims.namespace = 'a'\njwks-url = 'http://keys.example/'", "https://"),
        ("claims.namespace = 'a'\nbudget.daily-credits = 1", "daily-ai-credits"),
        ("claims.namespace = 'a'\nnetwork.allow = ['0.0.0.0/0', 'a.example']", "every host"),
    ] {
        let project = Tollgate::new().file("p.toml", format!("[[login]]\nissuer = 'https://issuer.example'\n{keys}"));
        let outcome = project.cli(["check", "--policy", "p.toml"]).exited(2);
        assert!(outcome.stderr.contains(named) && outcome.stderr.contains("p.toml:"), "{outcome}");
    }
}
