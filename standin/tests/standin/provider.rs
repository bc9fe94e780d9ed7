use serde_json::{Value, json};
use tollgate_standin::{
    Gate,
    provider::{GREETING, KEY, Provider, Reply},
};

use crate::{Fetched, curl};

const MESSAGES: &str = "https://api.anthropic.com/v1/messages";
const CHAT: &str = "https://api.openai.com/v1/chat/completions";
const RESPONSES: &str = "https://api.openai.com/v1/responses";
const GEMINI: &str = "https://generativelanguage.googleapis.com/v1beta/models/gemini-2.5-pro";

fn post_with_key(provider: &Provider, key: &str, url: &str, body: &Value) -> Fetched {
    let credential = match url {
        _ if url.contains("anthropic") => format!("x-api-key: {key}"),
        _ if url.contains("googleapis") => format!("x-goog-api-key: {key}"),
        _ => format!("authorization: Bearer {key}"),
    };
    let arguments = ["-H", &credential, "-H", "anthropic-version: 2023-06-01", "-d", &body.to_string()];
    curl(provider.address(), provider.ca_pem(), url, &arguments)
}

fn post(provider: &Provider, url: &str, body: &Value) -> Fetched {
    post_with_key(provider, KEY, url, body)
}

fn hello(model: &str, more: Value) -> Value {
    let mut body = json!({ "model": model, "messages": [{ "role": "user", "content": "hello" }] });
    body.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
    body
}

#[test]
fn any_model_gets_the_greeting_in_every_dialect() {
    let provider = Provider::start(Default::default()).unwrap();
    for (url, body, pointer) in [
        (MESSAGES, hello("new", json!({ "max_tokens": 99 })), "/content/0/text"),
        (CHAT, hello("new", json!({})), "/choices/0/message/content"),
        (RESPONSES, json!({ "model": "new", "input": "hello" }), "/output/0/content/0/text"),
        (&format!("{GEMINI}:generateContent"), json!({ "contents": [] }), "/candidates/0/content/parts/0/text"),
    ] {
        assert_eq!(post(&provider, url, &body).json().pointer(pointer), Some(&json!(GREETING)), "{url}");
        let native = if url.contains("googleapis") { 400 } else { 401 };
        assert_eq!(post_with_key(&provider, "placeholder", url, &body).status, native);
    }
    assert_eq!(provider.bill().calls, 4);
}

#[test]
fn what_the_real_providers_reject_is_rejected_and_free() {
    let provider = Provider::start(Default::default()).unwrap();
    let thinking = json!({ "max_tokens": 2000, "thinking": { "type": "enabled", "budget_tokens": 2000 } });
    for (url, body, status) in [
        (MESSAGES, hello("claude-sonnet-4-6", thinking), 400),
        (MESSAGES, hello("claude-haiku-4-5", json!({ "max_tokens": 64_001 })), 400),
        (&format!("{MESSAGES}/count_tokens"), hello("claude-sonnet-4-6", json!({ "max_tokens": 9 })), 400),
        (CHAT, hello("gpt-5.4", json!({ "max_tokens": 9 })), 400),
        (CHAT, hello("gpt-4.1", json!({ "stream_options": { "include_usage": true } })), 400),
        (RESPONSES, json!({ "model": "gpt-5.4", "input": "hello", "max_output_tokens": 15 }), 400),
        ("https://api.openai.com/v1/v1/chat/completions", hello("gpt-4.1", json!({})), 404),
        ("https://api.githubcopilot.com/v1/messages/count_tokens", hello("claude-sonnet-4.6", json!({})), 404),
    ] {
        assert_eq!(post(&provider, url, &body).status, status, "{url} {body}");
    }
    assert_eq!(provider.bill(), Default::default());
}

#[test]
fn the_bill_honours_the_cap_the_choices_and_the_cache() {
    let provider = Provider::replying(|_| Reply::text("a").up_to_cap().input_tokens(1000).cache_read(400)).unwrap();
    let reply = post(&provider, CHAT, &hello("gpt-4.1", json!({ "max_tokens": 50, "n": 2 }))).json();
    assert_eq!(reply["choices"][1]["finish_reason"], "length");
    assert_eq!(provider.bill().nanos, 600 * 2000 + 400 * 500 + 100 * 8000);
}

#[test]
fn copilot_states_what_the_call_cost() {
    let provider = Provider::replying(|_| Reply::text("a").input_tokens(18).output_tokens(10)).unwrap();
    let reply =
        post(&provider, "https://api.githubcopilot.com/chat/completions", &hello("claude-haiku-4.5", json!({})));
    // The figure in a real reply with these counts.
    assert_eq!(reply.json()["copilot_usage"]["total_nano_aiu"], 6_800_000);
}

#[test]
fn the_counter_agrees_with_the_bill() {
    let provider = Provider::start(Default::default()).unwrap();
    let counted = post(&provider, &format!("{MESSAGES}/count_tokens"), &hello("claude-sonnet-4-6", json!({})));
    post(&provider, MESSAGES, &hello("claude-sonnet-4-6", json!({ "max_tokens": 9 })));
    assert_eq!(counted.json()["input_tokens"], provider.bill().input_tokens);
}

#[test]
fn a_chat_stream_has_usage_only_when_asked() {
    let provider = Provider::start(Default::default()).unwrap();
    for asked in [false, true] {
        let body = hello("gpt-4.1", json!({ "stream": true, "stream_options": { "include_usage": asked } }));
        assert_eq!(post(&provider, CHAT, &body).body.contains("prompt_tokens"), asked);
    }
}

#[test]
fn gemini_streams_events_with_crlf_or_one_array() {
    let provider = Provider::replying(|_| Reply::text("one two three")).unwrap();
    let stream = |query| post(&provider, &format!("{GEMINI}:streamGenerateContent{query}"), &json!({ "contents": [] }));
    assert_eq!(stream("?alt=sse").body.matches("}\r\n\r\n").count(), 3);
    assert_eq!(stream("").json()[2]["candidates"][0]["finishReason"], "STOP");
}

#[test]
fn a_gate_holds_replies_until_enough_have_arrived() {
    let gate = Gate::opening_at(3);
    let provider = Provider::replying(move |_| Reply::default().held(&gate)).unwrap();
    std::thread::scope(|scope| {
        for _ in 0..3 {
            scope.spawn(|| assert_eq!(post(&provider, CHAT, &hello("gpt-4.1", json!({}))).status, 200));
        }
    });
    assert_eq!(provider.peak_concurrency(), 3);
}

#[test]
fn tools_and_their_results_are_found_under_each_clients_names() {
    let provider = Provider::start(Default::default()).unwrap();
    let result = json!([{ "role": "tool", "content": "pong" }]);
    let tools = json!([{ "type": "function", "function": { "name": "safe-ping" } }]);
    post(&provider, CHAT, &json!({ "model": "m", "messages": result, "tools": tools }));
    let tools = json!([{ "type": "namespace", "name": "mcp__safe", "tools": [{ "name": "ping" }] }]);
    let input =
        json!([{ "type": "additional_tools", "tools": tools }, { "type": "function_call_output", "output": "pong" }]);
    post(&provider, RESPONSES, &json!({ "model": "m", "input": input }));
    let contents = json!([{ "parts": [{ "functionResponse": { "response": { "output": "pong" } } }] }]);
    let tools = json!([{ "functionDeclarations": [{ "name": "mcp_safe_ping" }] }]);
    post(&provider, &format!("{GEMINI}:generateContent"), &json!({ "contents": contents, "tools": tools }));

    let calls = provider.calls();
    let names: Vec<_> = calls.iter().filter_map(|seen| seen.mcp_tool("safe", "ping")).collect();
    assert_eq!(names, ["safe-ping", "ping", "mcp_safe_ping"]);
    assert!(calls.iter().all(|seen| seen.last_tool_result().as_deref() == Some("pong")));
}
