//! Real requests from `../shared/data/usage/cases`, against what they were billed.

use std::fs;
use std::path::Path;

use tollgate_dialects::request::{Edits, InputBound, Request};
use tollgate_dialects::route::classify;
use tollgate_policy::api::Api;

use crate::value;

#[test]
#[ignore = "needs ../shared"]
fn recorded_requests_stay_within_their_bounds() {
    let cases = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../shared/data/usage/cases");
    let folders = |parent: &Path| fs::read_dir(parent).unwrap().map(|entry| entry.unwrap().path());
    let (mut bounded, mut unbounded, mut refused) = (0, 0, 0);
    for case in folders(&cases).flat_map(|dialect| folders(&dialect)) {
        let [call, billed] = ["request.json", "expected.json"].map(|file| value(&fs::read(case.join(file)).unwrap()));
        let [method, host, path] = ["method", "host", "path"].map(|field| call[field].as_str().unwrap());
        let (api, base) = match host {
            "api.anthropic.com" => (Api::Anthropic, ""),
            "api.openai.com" => (Api::OpenAi, ""),
            "api.githubcopilot.com" => (Api::Copilot, ""),
            "chatgpt.com" => (Api::OpenAi, "/backend-api/codex"),
            "generativelanguage.googleapis.com" => (Api::Gemini, ""),
            _ => (Api::Vertex, ""),
        };
        let name = case.display();
        let Ok(route) = classify(api, base, method, path) else {
            assert!(path.contains("/interactions") || method == "GET", "{name}");
            refused += 1;
            continue;
        };
        // Some recordings hold only the reply.
        if call["body"].is_null() {
            continue;
        }
        let parse = |body: Vec<u8>, hosted| Request::parse(api, &route, body.into(), hosted);
        let body = call["body"].to_string().into_bytes();
        let request = match parse(body.clone(), true) {
            Ok(request) => request,
            Err(refusal) => {
                assert_eq!(call["body"]["background"], true, "{name}: {refusal}");
                refused += 1;
                continue;
            }
        };
        let count = |field: &str| billed[field].as_u64().unwrap_or(0);
        let input = count("input") + count("cache_read") + count("cache_write");
        if let InputBound::Tokens(bound) = request.input_bound() {
            assert!(input <= bound && count("web_searches") == 0, "{name}: {input} tokens, bound {bound}");
            bounded += 1;
        } else {
            unbounded += 1;
        }
        match parse(body, false) {
            Ok(strict) => {
                let edits = Edits { output_cap: Some(2000), notice: Some("Finish."), ..Edits::default() };
                let sent = parse(strict.rewrite(&edits).concat(), true).unwrap();
                assert!(!sent.uses_hosted_tools() && !sent.forces_usage(), "{name}");
                assert!(!sent.can_cap_output() || sent.output_cap().unwrap() <= 2000, "{name}");
                strict.count_body(&edits).inspect(|pieces| drop(value(&pieces.concat())));
            }
            Err(refusal) => assert!(request.uses_hosted_tools(), "{name}: {refusal}"),
        }
    }
    println!("{bounded} bounded, {unbounded} up to the context window, {refused} refused");
    assert!(bounded > 100);
}
