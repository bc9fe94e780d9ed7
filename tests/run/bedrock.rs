//! Amazon Bedrock: its routes, its frames, and signing with each kind of credentials.

use std::fs;

use serde_json::json;
use tollgate_standin::oidc::{self, Oidc};
use tollgate_standin::origin::{Origin, Response};
use tollgate_standin::provider::{Config, Failure, KEY, Provider, Reply, Seen, bedrock};

use super::agent::{BEDROCK_SONNET, Call, Route, assert_close, at_once, count, in_turn, once};
use super::budget::assert_held;
use crate::support::Tollgate;

const ROUTES: [Route; 2] = [Route::BedrockInvoke, Route::BedrockConverse];
const ROLE: &str = "arn:aws:iam::123456789012:role/agent";

fn replying(reply: impl Fn(&Seen) -> Reply + Send + Sync + 'static) -> Provider {
    Provider::start(Config::bedrock().replying(reply)).unwrap()
}

fn stand_in() -> Provider {
    replying(|_| Reply::text("one word after another").cache_read(2).cache_write(1))
}

fn signing(provider: &Provider) -> Tollgate {
    Tollgate::new().aws(provider).policy("[providers.bedrock]")
}

fn with_no_credentials(provider: &Provider) -> Tollgate {
    Tollgate::new().origin(provider.origin()).env("AWS_REGION", "us-east-1")
}

fn converse(model: &str) -> Call {
    Call::bedrock(model, "converse", json!({ "messages": [{ "role": "user", "content": [{ "text": "Hello" }] }] }))
}

#[test]
fn every_route_is_signed_and_metered_and_the_credentials_stay_outside() {
    let provider = stand_in();
    let arn = format!("arn:aws:bedrock:us-east-1:123456789012:inference-profile/{BEDROCK_SONNET}");
    let dated = "global.anthropic.claude-haiku-4-5-20251001-v1:0";
    let direct = format!("https://{}/model/{BEDROCK_SONNET}/converse", bedrock::HOST);
    let mut calls = Vec::from_iter(ROUTES.iter().flat_map(|route| [route.hello(true), route.hello(false)]));
    calls.extend([converse(&arn), converse(&arn.replace('/', "%2F")), converse(dated), converse("").url(&direct)]);
    let calls = calls.into_iter().map(|call| call.header("x-amz-date: 20010101T000000Z").after("env >variables"));
    let (answers, run) = in_turn(&signing(&provider).flags(["--env-all"]), calls);
    assert_eq!(count(&answers, 200), 8, "{answers:?}");
    assert_close(run.credits(), provider.bill().credits());
    assert!(run.usage().iter().all(|record| record["estimated"] != true));
    assert!(provider.calls().iter().all(|seen| seen.header("x-amz-security-token").is_some()));
    run.assert_hides(KEY);
}

#[test]
fn a_guardrail_passes_only_if_the_policy_accepts_its_fee() {
    const HEADER: &str = "x-amzn-bedrock-guardrailidentifier";
    let in_header = Route::BedrockInvoke.hello(false).header(&format!("{HEADER}: agents"));
    let messages = json!([{ "role": "user", "content": [{ "text": "Hello" }] }]);
    let body = json!({ "messages": messages, "guardrailConfig": { "guardrailIdentifier": "agents" } });
    let calls = [in_header, Call::bedrock(BEDROCK_SONNET, "converse", body)];
    for (policy, sent) in [
        (String::new(), vec![]),
        (format!("headers = {{ {HEADER} = 'operators' }}"), vec![Some("operators")]),
        ("hosted-tools = true".into(), vec![Some("agents"), None]),
    ] {
        let provider = stand_in();
        let tollgate = Tollgate::new().aws(&provider).policy(&format!("[providers.bedrock]\n{policy}"));
        let (answers, _) = in_turn(&tollgate, calls.clone());
        assert!(answers[sent.len()..].iter().all(|it| it.refusal().1 == "hosted_tool_not_allowed"), "{answers:?}");
        assert_eq!(Vec::from_iter(provider.calls().iter().map(|seen| seen.header(HEADER))), sent);
    }
}

#[test]
fn the_arn_of_an_applications_profile_needs_a_price() {
    let (provider, call) = (stand_in(), converse("arn:aws:bedrock:us-east-1:1:application-inference-profile%2Fmi1d"));
    assert_eq!(once(&signing(&provider), call.clone()).0.refusal().1, "model_unpriced");
    let priced = signing(&provider).policy("[models.prices]\n'arn:*/mi1d' = { input = 3.3, output = 16.5 }");
    assert_eq!(once(&priced, call).0.status, 200);
}

#[test]
fn the_sandbox_gets_placeholders_and_a_region() {
    let script = "echo $(echo $AWS_ACCESS_KEY_ID | cut -c1-8) $AWS_SESSION_TOKEN $AWS_REGION \
                  $AWS_EC2_METADATA_DISABLED $CLAUDE_CODE_USE_BEDROCK $AWS_ENDPOINT_URL_BEDROCK_RUNTIME";
    let run = signing(&stand_in()).flags(["--env-all"]).sh(script).succeeded();
    assert_eq!(run.stdout, "tollgate us-east-1 true 1 http://127.0.0.1:809\n");
}

#[test]
fn general_credentials_do_not_turn_it_on_and_its_host_is_no_tunnel() {
    let provider = stand_in();
    let direct = converse("").url(&format!("https://{}/model/{BEDROCK_SONNET}/converse", bedrock::HOST));
    let (_, run) = once(&Tollgate::new().aws(&provider).flags(["--allow", "*.amazonaws.com"]), direct);
    assert!(
        run.summary()["hosts_refused"].to_string().contains("provider_host") && provider.seen().is_empty(),
        "{run}"
    );
}

#[test]
fn an_api_key_turns_it_on_and_the_other_routes_work() {
    let provider = stand_in();
    let tollgate = with_no_credentials(&provider).env("AWS_BEARER_TOKEN_BEDROCK", KEY);
    let chat =
        |path| Route::Chat.hello(true).model("openai.gpt-oss-120b-1:0").url(&format!("http://127.0.0.1:809{path}"));
    let counted =
        json!({ "input": { "converse": { "messages": [{ "role": "user", "content": [{ "text": "a" }] }] } } });
    let calls = [
        chat("/openai/v1/chat/completions"),
        chat("/v1/chat/completions"),
        Call::bedrock("anthropic.claude-sonnet-4-6", "count-tokens", counted),
        Call::bedrock("meta.llama3-1-8b-instruct-v1:0", "invoke", json!({ "prompt": "a" })),
        Call::post(809, "/async-invoke", json!({})),
    ];
    let (answers, run) = in_turn(&tollgate, calls);
    assert_eq!((count(&answers, 200), run.usage().len()), (3, 2), "{answers:?}");
    assert!(answers[2].json()["inputTokens"].is_u64() && provider.calls()[0].bearer() == Some(KEY));
    assert!(answers[3].json()["message"].as_str().unwrap().contains("`converse`"));
    assert_eq!(answers[4].refusal().1, "route_not_allowed");
}

#[test]
fn the_caps_hold_in_parallel_and_through_a_fallback_to_another_region() {
    for route in ROUTES {
        // If the first region took more, it could use up the budget before any second try had its turn.
        let provider = replying(|seen| match seen.host == bedrock::HOST && seen.index != 1 {
            true => Reply::error(429, "Too many requests"),
            false => Reply::text("hi").up_to_cap(),
        });
        let policy =
            "[providers.bedrock]\nfallback = ['west']\n[providers.west]\napi = 'bedrock'\nregion = 'eu-west-1'";
        let tollgate = || Tollgate::new().aws(&provider).policy(policy);
        let (_, run) = at_once(&tollgate().flags(["--max-ai-credits", "300"]), vec![route.hello(true); 12]);
        assert_held(&provider, &run, 300.0);
        assert!(run.credits() > 250.0 && run.usage().iter().any(|record| record["provider"] == "west"), "{run}");

        let limits = ["--max-turns", "3", "--max-ai-credits", "-1"];
        let (answers, _) = at_once(&tollgate().flags(limits), vec![route.hello(false); 12]);
        assert_eq!(count(&answers, 200), 3, "{answers:?}");
    }
}

#[test]
fn a_long_prompt_near_the_end_of_the_budget_is_counted_by_bedrock() {
    for route in ROUTES {
        let provider = stand_in();
        let call = route.call(&["Some filler. ".repeat(10_000)], true);
        let (answer, run) = once(&signing(&provider).flags(["--max-ai-credits", "25"]), call);
        assert_eq!(answer.status, 200, "{answer:?}");
        assert_eq!(provider.seen()[0].path(), "/model/anthropic.claude-sonnet-4-6/count-tokens");
        assert_held(&provider, &run, 25.0);
    }
}

#[test]
fn with_one_call_in_four_failing_the_charge_stays_close_above_the_bill() {
    const PROSE: &str = "Read the failing test first, and then change only what it needs. ";
    for (route, failure) in ROUTES.into_iter().flat_map(|route| Failure::ALL.map(|failure| (route, failure))) {
        let provider = replying(move |seen| {
            let reply = Reply::text(PROSE.repeat(20));
            if seen.index % 4 == 3 { reply.failing_after(120, failure) } else { reply }
        });
        let turns = Vec::from_iter((0..48).map(|turn| format!("{turn}. {}", PROSE.repeat(3))));
        let (_, run) = in_turn(&signing(&provider), (0..24).map(|call| route.call(&turns[..=2 * call], true)));
        assert_held(&provider, &run, 1.2 * provider.bill().credits());
        println!("{route:?}, {failure:?}: {:.2}", run.credits() / provider.bill().credits());
    }
}

#[test]
fn a_damaged_frame_costs_an_estimate_and_not_the_cap() {
    let provider = replying(|seen| {
        let events =
            [r#"{"contentBlockIndex":0,"delta":{"text":"hi"}}"#, r#"{"usage":{"inputTokens":5,"outputTokens":1}}"#];
        let [text, mut usage] = events.map(|data| bedrock::frame(&format!("event: e\ndata: {data}"), false).unwrap());
        // The length, the first checksum, the payload and the last checksum.
        let at = [1, 9, usage.len() - 9, usage.len() - 1][seen.index as usize];
        usage[at] ^= 1;
        Reply::raw(Response::chunks([text, usage]))
    });
    let (_, run) = in_turn(&signing(&provider), vec![Route::BedrockConverse.hello(true); 4]);
    assert!(run.usage().iter().all(|record| record["estimated"] == true) && run.credits() < 10.0, "{run}");
}

#[test]
fn expired_credentials_and_a_skewed_clock_are_named() {
    let provider = replying(|seen| match seen.index {
        0 => Reply::error(403, "expired").header("x-amzn-errortype", "ExpiredTokenException:http://internal/"),
        _ => Reply::error(403, "too early")
            .header("x-amzn-errortype", "InvalidSignatureException")
            .header("date", "Mon, 01 Jan 2001 00:00:00 GMT"),
    });
    let (answers, run) = in_turn(&signing(&provider), vec![Route::BedrockConverse.hello(false); 2]);
    assert!(answers[0].body.contains("credentials have expired") && answers[1].body.contains("clock"), "{answers:?}");
    assert_eq!(run.summary()["ai_credits"], 0.0);

    let (answer, _) = once(&with_no_credentials(&provider).policy("[providers.bedrock]"), converse(BEDROCK_SONNET));
    assert!(answer.body.contains("AWS_ACCESS_KEY_ID"), "{answer:?}");
}

#[test]
fn a_profile_in_a_file_signs_and_the_file_is_hidden() {
    let provider = stand_in();
    let text = format!("[ci]\naws_access_key_id = AKIAFROMFILE\naws_secret_access_key = {KEY}\n");
    let tollgate = with_no_credentials(&provider).policy("[providers.bedrock]").file("aws.ini", text);
    let path = tollgate.workspace().join("aws.ini");
    let tollgate = tollgate.env("AWS_SHARED_CREDENTIALS_FILE", path).env("AWS_PROFILE", "ci");
    let (answer, run) = once(&tollgate, converse(BEDROCK_SONNET).after("cat aws.ini"));
    assert_eq!(answer.status, 200, "{answer:?}");
    assert!(provider.calls()[0].header("authorization").unwrap().contains("AKIAFROMFILE/"));
    run.assert_hides(KEY);
}

/// STS, and the agent of a container, which give the stand-in's secret for any token.
fn token_services(expiry: &'static str) -> Origin {
    let service = Origin::plain(move |request| match request.path() {
        "/container" => Response::json(
            &json!({ "AccessKeyId": "ASIAPOD", "SecretAccessKey": KEY, "Token": "session-token", "Expiration": expiry }),
        ),
        _ => Response::text(format!(
            "<AssumeRoleWithWebIdentityResponse><AssumeRoleWithWebIdentityResult><Credentials>\
             <AccessKeyId>ASIAROLE</AccessKeyId><SecretAccessKey>{KEY}</SecretAccessKey>\
             <SessionToken>session-token</SessionToken><Expiration>{expiry}</Expiration>\
             </Credentials></AssumeRoleWithWebIdentityResult></AssumeRoleWithWebIdentityResponse>"
        )),
    });
    service.unwrap()
}

#[test]
fn a_jobs_token_a_pods_token_and_a_containers_agent_each_give_credentials_once() {
    let (provider, issuer) = (stand_in(), Oidc::start(oidc::Config::default()).unwrap());
    for way in ["job", "pod", "container"] {
        let services = token_services("2124-01-01T00:00:00Z");
        let (url, tollgate) = (format!("http://{}", services.address()), with_no_credentials(&provider));
        let file = tollgate.root().join("token");
        fs::write(&file, "the-pods-token").unwrap();
        let tollgate = match way {
            "job" => tollgate
                .oidc(&issuer)
                .policy(&format!("providers.bedrock.key.oidc = {{ role-arn = '{ROLE}', token-url = '{url}' }}")),
            "pod" => (tollgate.policy("[providers.bedrock]").env("AWS_ENDPOINT_URL_STS", url))
                .env("AWS_ROLE_ARN", ROLE)
                .env("AWS_WEB_IDENTITY_TOKEN_FILE", file),
            _ => (tollgate.policy("[providers.bedrock]").env("AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE", file))
                .env("AWS_CONTAINER_CREDENTIALS_FULL_URI", format!("{url}/container")),
        };
        let (answers, _) = in_turn(&tollgate, vec![converse(BEDROCK_SONNET); 2]);
        assert_eq!((count(&answers, 200), services.seen().len()), (2, 1), "{way}: {answers:?}");
        let asked = format!("{:?}", services.seen()[0]);
        assert!(asked.contains(if way == "container" { "authorization" } else { "role%2Fagent" }), "{asked}");
    }
}

#[test]
fn credentials_that_arrive_expired_are_not_used() {
    let (provider, services) = (stand_in(), token_services("2001-01-01T00:00:00Z"));
    let url = format!("http://{}/container", services.address());
    let tollgate = with_no_credentials(&provider).env("AWS_CONTAINER_CREDENTIALS_FULL_URI", url);
    let (answer, _) = once(&tollgate.policy("[providers.bedrock]"), converse(BEDROCK_SONNET));
    assert!(answer.body.contains("expired") && provider.seen().is_empty(), "{answer:?}");
}
