//! An agent's request to a provider.

use bytes::Bytes;
use serde_json::Value;
use tollgate_dialects::request::{Edits, Fault, InputBound, Request, RequestRefusal};
use tollgate_dialects::route::{Kind, classify};
use tollgate_policy::api::Api;
use url::Url;

use crate::{first_line, random_for};

/// What any rewrite may change, at the top of a body or one level down.
const EDITED: &str = "model max_tokens max_completion_tokens max_output_tokens maxOutputTokens budget_tokens \
    service_tier include_usage prediction";
const HOLDS_EDITED: &str = "generationConfig generation_config stream_options thinking";
const CONVERSATION: &str = "messages input contents";
/// What may go or change along with a hosted tool.
const WITH_TOOLS: &str = "tools tool_choice toolConfig tool_config parallel_tool_calls include context_management \
    messages input system instructions requests";
const NOTICE: &str = "Finish \"now\".";

/// The first byte picks the route.
pub(crate) fn body(input: &[u8]) {
    let (api, target, body) = match input {
        [b'm', body @ ..] => (Api::Anthropic, "/v1/messages", body),
        [b'c', body @ ..] => (Api::OpenAi, "/v1/chat/completions", body),
        [b'p', body @ ..] => (Api::Copilot, "/chat/completions", body),
        [b'r', body @ ..] => (Api::OpenAi, "/v1/responses", body),
        [b'e', body @ ..] => (Api::OpenAi, "/v1/embeddings", body),
        [b'g', body @ ..] => (Api::Gemini, "/v1beta/models/gemini:generateContent", body),
        [b'v', body @ ..] => (Api::Vertex, "/v1/publishers/google/models/a-embedding:predict", body),
        _ => return,
    };
    let route = classify(api, "", "POST", target).unwrap();
    let parse = |body: &[u8]| Request::parse(api, &route, Bytes::copy_from_slice(body), false);
    let tree = serde_json::from_slice(body).ok().filter(Value::is_object);
    let (request, tree) = match (parse(body), tree) {
        (Err(RequestRefusal::Json(Fault::Syntax | Fault::TooDeep)), Some(_)) => panic!("valid JSON was refused"),
        (Err(_), _) => return,
        (Ok(request), tree) => (request, tree.expect("invalid JSON was accepted")),
    };
    if route.model.is_none() {
        reads_as_serde_json_does(&request, &tree);
    }
    if let Ok(plain) = parse(tree.to_string().as_bytes()) {
        spelling_hides_nothing(&request, &plain);
    }

    let mut random = random_for(input);
    let edits = Edits {
        model: random.bool().then_some("other"),
        output_cap: random.bool().then(|| request.min_output_cap().max(random.u64(..3000))),
        standard_tier: random.bool(),
        notice: random.bool().then_some(NOTICE),
    };
    let sent = request.rewrite(&edits).concat();
    changes_only_what_it_must(&request, &edits, &tree, &json(&sent));
    assert!(route.model.is_some() || functions(&json(&sent)) == functions(&tree), "the client's own tools stay");
    let again = parse(&sent).unwrap_or_else(|refusal| panic!("{refusal}: {}", sent.escape_ascii()));
    assert!(again.removed_tools().is_empty() && !again.forces_usage(), "{}", sent.escape_ascii());
    assert_eq!(again.model(), route.model.as_deref().or(edits.model).or(request.model()));
    assert_eq!((again.streams(), again.choices()), (request.streams(), request.choices()));
    assert!(again.fetched_urls().iter().all(|url| request.fetched_urls().contains(url)));
    assert!(!edits.standard_tier || again.exposure().tier.is_some());
    if let Some(limit) = edits.output_cap {
        assert!(again.output_cap().is_some_and(|cap| cap <= limit.max(1)), "{edits:?}: {}", sent.escape_ascii());
    }

    if let Some(pieces) = request.count_body(&edits) {
        json(&pieces.concat());
    }
    if let Some(fingerprint) = request.fingerprint() {
        assert!(fingerprint.growth_since(&fingerprint).is_none_or(|growth| growth <= body.len() as u64));
    }
}

#[track_caller]
fn json(bytes: &[u8]) -> Value {
    serde_json::from_slice(bytes).unwrap_or_else(|error| panic!("{error}: {}", bytes.escape_ascii()))
}

fn reads_as_serde_json_does(request: &Request, tree: &Value) {
    assert_eq!(request.model(), tree["model"].as_str());
    assert_eq!(request.streams(), tree["stream"] == true);
    // Some clients write `9.0`.
    let whole = |number: &Value| number.as_f64().map(|number| number as u64);
    assert_eq!(request.choices(), whole(&tree["n"]).unwrap_or(1));
    let caps = ["max_tokens", "max_completion_tokens", "max_output_tokens"].map(|name| whole(&tree[name]));
    let cap =
        caps.into_iter().flatten().max().map(|cap| cap.max(whole(&tree["thinking"]["budget_tokens"]).unwrap_or(0)));
    assert!(!request.can_cap_output() || request.output_cap() == cap);
    assert!(!request.forces_usage() || tree["stream_options"]["include_usage"] != true);
    if let Some(id) = tree["previous_response_id"].as_str() {
        assert!(
            is_unbounded(request) && (request.references().is_empty() || request.references().contains(&id.into()))
        );
    }
}

/// `plain` is the same JSON without needless escapes and spaces, and with its keys sorted.
fn spelling_hides_nothing(request: &Request, plain: &Request) {
    assert!(plain.fetched_urls().iter().all(|url| request.fetched_urls().contains(url)));
    assert!(plain.removed_tools().is_empty() || !request.removed_tools().is_empty());
    assert!(!is_unbounded(plain) || is_unbounded(request));
    assert!(request.exposure().cache_write >= plain.exposure().cache_write);
    assert_eq!(request.exposure().tier, plain.exposure().tier);
    assert_eq!(request.output_cap(), plain.output_cap());
}

fn is_unbounded(request: &Request) -> bool {
    matches!(request.input_bound(), InputBound::ContextWindow { .. })
}

fn changes_only_what_it_must(request: &Request, edits: &Edits, before: &Value, after: &Value) {
    let adds_notice = edits.notice.is_some() && request.takes_notice();
    assert!(!adds_notice || after.to_string().contains(&Value::from(NOTICE).to_string()), "{after}");
    let is_meant = |name: &str| {
        let removed = request.removed_tools();
        is_in(EDITED, name)
            || (adds_notice && is_in(CONVERSATION, name))
            || (!removed.is_empty() && (is_in(WITH_TOOLS, name) || after.get(name).is_none()))
    };
    for name in changed(before, after).filter(|name| !is_meant(name)) {
        let is_edited_inside = changed(&before[name], &after[name]).all(|name| is_in(EDITED, name));
        assert!(is_in(HOLDS_EDITED, name) && is_edited_inside, "{name} changed: {after}");
    }
}

fn functions(body: &Value) -> usize {
    body["tools"].as_array().into_iter().flatten().filter(|tool| tool["type"] == "function").count()
}

fn changed<'a>(before: &'a Value, after: &'a Value) -> impl Iterator<Item = &'a str> {
    let names = [before, after].into_iter().filter_map(Value::as_object).flat_map(|object| object.keys());
    names.map(String::as_str).filter(move |name| before[name] != after[name])
}

fn is_in(list: &str, name: &str) -> bool {
    list.split(' ').any(|listed| listed == name)
}

/// The first line is the path of a base URL, and the rest is a request's target.
pub(crate) fn route(input: &[u8]) {
    let Some((base, target)) = first_line(input) else { return };
    let Ok(base) = format!("https://provider.example/{base}").parse::<tollgate_policy::BaseUrl>() else { return };
    let target = String::from_utf8_lossy(target);
    for (api, method) in Api::ALL.into_iter().flat_map(|api| [(api, "GET"), (api, "POST")]) {
        let Ok(route) = classify(api, &base.path, method, target.trim_end()) else { continue };
        if matches!(route.kind, Kind::Answered(..)) {
            continue;
        }
        let sent = route.upstream_target(None);
        let url = Url::parse(&format!("https://provider.example{sent}")).unwrap();
        assert_eq!(url.path(), sent.split('?').next().unwrap(), "no server can resolve the path to another");
        assert!(url.query_pairs().all(|(name, _)| name != "key" && name != "access_token"), "{sent}");
    }
}
