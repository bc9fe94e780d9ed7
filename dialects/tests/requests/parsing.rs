use fastrand::Rng;
use serde_json::{Value, json};
use tollgate_dialects::request::{Edits, MAX_DEPTH};
use tollgate_dialects::route::classify;
use tollgate_policy::api::Api;

use crate::{CHAT, GEMINI, MESSAGES, RESPONSES, code, value};

#[test]
fn unclear_bodies_are_refused() {
    for (at, body, expected) in [
        (CHAT, "", "invalid_json"),
        (CHAT, "[]", "invalid_json"),
        (CHAT, r#"{"model":"m"}{}"#, "invalid_json"),
        (CHAT, r#"{"model":"m",}"#, "invalid_json"),
        (CHAT, r#"{"model":"m","x":NaN}"#, "invalid_json"),
        (CHAT, r#"{"model":"a","model":"b"}"#, "ambiguous_request"),
        (CHAT, r#"{"model":"a","\u006dodel":"b"}"#, "ambiguous_request"),
        (CHAT, r#"{"model":"a","Model":"b"}"#, "ambiguous_request"),
        (CHAT, r#"{"model":"a","model\u0000x":"b"}"#, "ambiguous_request"),
        (CHAT, r#"{"model":"a","_model":"b"}"#, "ambiguous_request"),
        (CHAT, r#"{"model":"m","max_tokens":null,"max_tokens":9}"#, "ambiguous_request"),
        (CHAT, r#"{"model":"m","maxTokens":9}"#, "ambiguous_request"),
        (CHAT, r#"{"model":"m","max-tokens":9}"#, "ambiguous_request"),
        (CHAT, r#"{"model":"m","max_to\u212Aens":9}"#, "ambiguous_request"),
        (CHAT, r#"{"model":"m","ſtream":true}"#, "ambiguous_request"),
        (CHAT, r#"{"model":"m","N":9}"#, "ambiguous_request"),
        (CHAT, r#"{"model":"m","stream_options":{"include_usage":true,"include_usage":false}}"#, "ambiguous_request"),
        (MESSAGES, r#"{"model":"m","tools":[{"type":"custom","type":"web_search_20250305"}]}"#, "ambiguous_request"),
        (GEMINI, r#"{"generationConfig":{},"generation_config":{}}"#, "ambiguous_request"),
        (GEMINI, r#"{"generationConfig":{"maxOutputTokens":1,"max_output_tokens":9}}"#, "ambiguous_request"),
        (GEMINI, r#"{"generationconfig":{}}"#, "ambiguous_request"),
        (GEMINI, r#"{"generationConfig":{"candidateCount":"8"}}"#, "invalid_request"),
        (GEMINI, r#"{"generationConfig":[{"candidateCount":8}]}"#, "invalid_request"),
        (GEMINI, r#"{"contents":[[{"parts":[]}]]}"#, "invalid_request"),
        (CHAT, r#"{"messages":[]}"#, "invalid_request"),
        (CHAT, r#"{"model":["m"]}"#, "invalid_request"),
        (CHAT, r#"{"model":"a\nb"}"#, "invalid_request"),
        (CHAT, r#"{"model":"m","stream":"true"}"#, "invalid_request"),
        (CHAT, r#"{"model":"m","n":129}"#, "invalid_request"),
        (CHAT, r#"{"model":"m","service_tier":"golden"}"#, "invalid_request"),
        (CHAT, r#"{"model":"m","n_predict":-1}"#, "unmeterable_request"),
        (CHAT, r#"{"model":"m","api_base":"https://a.example"}"#, "unmeterable_request"),
        (CHAT, r#"{"model":"m","extra_body":{"n":9}}"#, "unmeterable_request"),
        (RESPONSES, r#"{"model":"m","background":true}"#, "unmeterable_request"),
        (RESPONSES, r#"{"model":"m","background":false}"#, "accepted"),
        (CHAT, r#"{"model":"m","extra_body":{"google":{"thinking_config":{}}}}"#, "accepted"),
        (CHAT, r#"{"model":"m","n":null,"max_tokens":null,"metadata":{"model":1,"model":2}}"#, "accepted"),
        (MESSAGES, r#"{"model":"m","max_tokens":0}"#, "accepted"),
    ] {
        assert_eq!(code(at.parse_bytes(body.as_bytes(), true)), expected, "{body}");
    }
}

#[test]
fn caps_and_choices_are_sane_whole_numbers() {
    for field in ["max_tokens", "max_completion_tokens", "n"] {
        for number in ["0", "-2", "1.5", "1e2", "\"5\"", "true", "[5]", "4294967297", "18446744073709551617"] {
            let body = format!(r#"{{"model":"m","{field}":{number}}}"#);
            assert_eq!(code(CHAT.parse_bytes(body.as_bytes(), false)), "invalid_request", "{body}");
        }
    }
}

#[test]
fn nesting_is_limited_and_fits_a_small_stack() {
    let nested = |field: &str, depth: u32| {
        let inner = depth as usize - 2;
        format!(r#"{{"model":"m","{field}":{}{{}}{}}}"#, r#"{"content":"#.repeat(inner), "}".repeat(inner))
    };
    let check = move || {
        for depth in [MAX_DEPTH, MAX_DEPTH + 1, 100_000] {
            let body = nested("metadata", depth);
            assert_eq!(MESSAGES.parse_bytes(body.as_bytes(), false).is_ok(), depth == MAX_DEPTH);
            assert_eq!(serde_json::from_str::<Value>(&body).is_ok(), depth == MAX_DEPTH);
            assert!(MESSAGES.parse_bytes(nested("system", depth).as_bytes(), false).is_err());
        }
    };
    std::thread::Builder::new().stack_size(768 << 10).spawn(check).unwrap().join().unwrap();
}

fn pick<'a>(rng: &mut Rng, words: &'a str) -> &'a str {
    rng.choice(words.split(' ').collect::<Vec<_>>()).expect("some words")
}

fn random_string(rng: &mut Rng) -> String {
    const PIECES: &str = r#"\\ \\ \" \n \t \r \/ \u00e9 \ud83d\ude00 é 😀 n u a 0123456789abcdefghijklmnopq"#;
    format!("\"{}\"", (0..rng.usize(..40)).map(|_| pick(rng, PIECES)).collect::<String>())
}

fn random_json(rng: &mut Rng, depth: u8) -> String {
    match rng.u8(..if depth == 0 { 2 } else { 4 }) {
        0 => random_string(rng),
        1 => pick(rng, "true false null 0 -0 17 -1.5e3 1E+2 1e308 123456789012345678901234567890").to_owned(),
        2 => format!("[{}]", (0..rng.u8(..3)).map(|_| random_json(rng, depth - 1)).collect::<Vec<_>>().join(" ,")),
        _ => format!("{{{}:\n{}}}", random_string(rng), random_json(rng, depth - 1)),
    }
}

#[test]
fn a_unicode_escape_is_checked_wherever_it_falls() {
    let (before, after) = (r"\u0416".repeat(2), r"\u4E2d".repeat(12));
    for offset in 0..64 {
        for digit in 0..4 {
            for letter in "/09:@ADFG`adfg\x10\x19é".chars() {
                let mut code_unit = ['0', '8', '0', '0'];
                code_unit[digit] = letter;
                let text = format!("{before}{}\\u{}{after}", " ".repeat(offset), String::from_iter(code_unit));
                let body = format!(r#"{{"model":"m","x":"{text}"}}"#);
                let is_valid = serde_json::from_str::<Value>(&body).is_ok();
                assert_eq!(CHAT.parse_bytes(body.as_bytes(), false).is_ok(), is_valid, "{body}");
            }
        }
    }
}

#[test]
fn agrees_with_serde_json_on_validity_and_fields() {
    let mut rng = Rng::with_seed(1);
    let (mut accepted, mut invalid) = (0, 0);
    for _ in 0..10_000 {
        let (cap, n, stream, extra) = (rng.u32(1..99_999), rng.u8(1..9), rng.bool(), random_json(&mut rng, 3));
        let body = format!(r#"{{"m\u006fdel":"m\u00e9","x":{extra},"max_tokens":{cap},"n":{n},"stream":{stream}}}"#);
        let mut body = body.into_bytes();
        for _ in 0..rng.u8(..3) {
            let (at, byte) =
                (rng.usize(..body.len()), *rng.choice(b"\"\\\\ud8c09e.-,:[]{} \n\x00\x0c\x1f\x7f\x80\xff").unwrap());
            match rng.u8(..3) {
                0 => body[at] = byte,
                1 => body.insert(at, byte),
                _ => {
                    body.remove(at);
                }
            }
        }
        let shown = String::from_utf8_lossy(&body);
        match (CHAT.parse_bytes(&body, false), serde_json::from_slice::<Value>(&body)) {
            (Ok(request), Ok(expected)) => {
                accepted += 1;
                assert_eq!(request.model(), expected["model"].as_str(), "{shown}");
                assert_eq!(request.output_cap(), expected["max_tokens"].as_u64(), "{shown}");
                assert_eq!(request.choices(), expected["n"].as_u64().unwrap_or(1), "{shown}");
                assert_eq!(request.streams(), expected["stream"] == true, "{shown}");
            }
            (Ok(_), Err(error)) => panic!("accepted despite {error}: {shown}"),
            (Err(refusal), Ok(_)) => assert_ne!(refusal.code().name(), "invalid_json", "{shown}"),
            (Err(_), Err(_)) => invalid += 1,
        }
    }
    assert!(accepted > 2500 && invalid > 2500, "{accepted} {invalid}");
}

/// Keys and values that the scan knows, in any arrangement.
fn random_request(rng: &mut Rng, depth: u8) -> Value {
    const KEYS: &str = "messages input contents content parts tools tools tools type type type name role tool_choice \
        source url data image_url cache_control max_tokens thinking budget_tokens stream stream_options include_usage \
        generationConfig maxOutputTokens toolConfig googleSearch functionDeclarations include context_management edits \
        defer_loading allowed_callers prediction mcp_servers service_tier system definition mode output";
    const WORDS: &str = "user assistant web_search function namespace additional_tools allowed_tools tool_search auto \
        image text web_search_call.results https://a.example";
    let object = |rng: &mut Rng| -> Value {
        (0..rng.u8(..4)).map(|_| (pick(rng, KEYS), random_request(rng, depth.saturating_sub(1)))).collect()
    };
    match rng.u8(..if depth == 0 { 4 } else { 8 }) {
        0 | 1 => json!(pick(rng, WORDS)),
        2 => json!(2000),
        3 => [Value::Null, json!(true)][rng.usize(..2)].clone(),
        4 => object(rng),
        _ => (0..rng.u8(..4)).map(|_| object(rng)).collect(),
    }
}

#[test]
fn any_accepted_request_is_rewritten_to_a_bounded_one() {
    let mut rng = Rng::with_seed(2);
    let edits = Edits { model: Some("gpt-4"), output_cap: Some(1500), standard_tier: true, notice: Some("end") };
    let mut accepted = 0;
    for _ in 0..10_000 {
        let fields = loop {
            let fields = random_request(&mut rng, 3);
            if fields.is_object() {
                break fields;
            }
        };
        let at = [MESSAGES, CHAT, RESPONSES, GEMINI][rng.usize(..4)];
        let Ok(request) = at.try_parse(&fields, false) else { continue };
        accepted += 1;
        let sent = request.rewrite(&edits).concat();
        value(&sent);
        let again = at.parse_bytes(&sent, false).unwrap_or_else(|refusal| panic!("{fields}: {refusal}"));
        assert!(again.output_cap().is_some_and(|cap| cap <= 1500), "{fields}");
        assert!(again.removed_tools().is_empty() && !again.forces_usage(), "{fields}");
        request.count_body(&edits).inspect(|pieces| drop(value(&pieces.concat())));
        request.fingerprint().and_then(|print| print.growth_since(&print));
        request.sent_notice("end");
    }
    assert!(accepted > 1000, "{accepted}");
}

#[test]
fn no_target_leads_outside_its_route() {
    const PIECES: &str = "/ /v1 /models /models/ /openai /deployments/ /embeddings m .. %2e %2f %5c %00 : ? & ; é \
        :countTokens /messages";
    let mut rng = Rng::with_seed(3);
    for _ in 0..10_000 {
        let target: String = (0..rng.u8(1..6)).map(|_| pick(&mut rng, PIECES)).collect();
        let Ok(route) = classify(Api::ALL[rng.usize(..Api::ALL.len())], "", pick(&mut rng, "GET POST"), &target) else {
            continue;
        };
        let upstream = route.upstream_target(None);
        let path = upstream.split('?').next().unwrap();
        assert!(!path.contains(['%', ';', '\\']) && !path.contains("/.") && !path.contains("//"), "{target}");
    }
}

#[test]
fn a_cap_that_converse_ignores_does_not_stand_for_its_own() {
    let at = crate::At(Api::Bedrock, "", "/model/anthropic.claude-sonnet-4-6/converse");
    let parse = |body: &str| at.parse_bytes(body.as_bytes(), false);
    assert_eq!(
        code(parse(r#"{"messages":[],"input":{"converse":{"inferenceConfig":{"maxTokens":1}}}}"#)),
        "invalid_request"
    );
    let other = parse(r#"{"messages":[],"inferenceConfig":{"max_new_tokens":1}}"#).unwrap();
    let sent = other.rewrite(&Edits { output_cap: Some(1), ..Edits::default() }).concat();
    assert_eq!(value(&sent)["inferenceConfig"]["maxTokens"], 1);
}
