use serde_json::{Value, json};
use tollgate_dialects::Dialect;
use tollgate_dialects::request::{Edits, InputBound, MAX_URLS, counted_tokens};
use tollgate_policy::api::Api;
use tollgate_policy::usage::{CacheWrite, Tier};

use crate::{At, CHAT, GEMINI, MESSAGES, PNG, RESPONSES, VERTEX_CLAUDE, code, user, value};

const URL: &str = "https://a.example/x";

fn input(content: Value) -> Value {
    json!({"input": [{"role": "user", "content": [content]}]})
}

fn part(part: Value) -> Value {
    json!({"contents": [{"parts": [part]}]})
}

fn tokens(at: At, fields: &Value) -> u64 {
    match at.parse(fields).input_bound() {
        InputBound::Tokens(tokens) => tokens,
        InputBound::ContextWindow { .. } => panic!("no bound for {fields}"),
    }
}

#[test]
fn every_url_that_the_provider_fetches_is_seen() {
    let image = json!({"type": "image", "source": {"type": "url", "url": URL}});
    for (at, fields) in [
        (MESSAGES, user(json!([image]))),
        (MESSAGES, json!({"system": [image]})),
        (
            MESSAGES,
            user(
                json!([{"type": "tool_result", "content": [{"type": "document", "source": {"type": "content", "content": [image]}}]}]),
            ),
        ),
        (At(Api::Anthropic, "", "/v1/messages/count_tokens"), user(json!([image]))),
        (CHAT, user(json!([{"type": "image_url", "image_url": {"url": URL}}]))),
        (CHAT, user(json!([{"type": "image_url", "image_url": URL}]))),
        (CHAT, user(json!([{"type": "image", "url": URL}]))),
        (CHAT, user(json!([{"type": "video_url", "video_url": {"url": URL}}]))),
        (CHAT, user(json!([{"type": "file", "file": {"file_data": URL}}]))),
        (CHAT, user(json!([{"type": "input_audio", "input_audio": {"data": URL}}]))),
        (RESPONSES, input(json!({"type": "input_image", "image_url": URL}))),
        (
            RESPONSES,
            json!({"input": [{"type": "function_call_output", "output": [{"type": "input_file", "file_url": URL}]}]}),
        ),
        (RESPONSES, json!({"input": [{"type": "computer_call_output", "output": {"image_url": URL}}]})),
        (GEMINI, part(json!({"fileData": {"fileUri": URL}}))),
        (GEMINI, part(json!({"function_response": {"parts": [{"file_data": {"file_uri": URL}}]}}))),
        (GEMINI, json!({"system_instruction": {"parts": {"fileData": {"file_uri": URL}}}})),
    ] {
        let request = at.parse(&fields);
        assert_eq!(request.fetched_urls(), [URL], "{fields}");
        assert!(matches!(request.input_bound(), InputBound::ContextWindow { .. }), "{fields}");
        assert!(request.count_body(&Edits::default()).is_none(), "{fields}");
    }
    let escaped = br#"{"model":"m","input":[{"content":[{"image\u005furl":"\u0068ttps:\/\/a.example\/x"}]}]}"#;
    assert_eq!(RESPONSES.parse_bytes(escaped, false).unwrap().fetched_urls(), [URL]);
    let stored = json!({"prompt": {"variables": {"v": {"type": "input_image", "image_url": URL}}}});
    assert_eq!(RESPONSES.try_parse(&stored, true).unwrap().fetched_urls(), [URL]);
    assert_eq!(code(MESSAGES.try_parse(&user(json!(vec![image; MAX_URLS + 1])), false)), "invalid_request");
}

#[test]
fn input_that_is_not_in_the_body_takes_the_context_window() {
    let upload = "https://generativelanguage.googleapis.com/v1beta/files/abc";
    for (at, fields, references) in [
        (MESSAGES, user(json!([{"type": "document", "source": {"type": "base64", "data": "JVBERi0x"}}])), ""),
        (MESSAGES, user(json!([{"type": "document", "source": {"type": "base64", "data": PNG}}])), ""),
        (MESSAGES, user(json!([{"type": "image", "source": {"type": "file", "file_id": "f"}}])), ""),
        (MESSAGES, user(json!([{"type": "image", "source": {"type": "file", "file_id": PNG}}])), ""),
        (MESSAGES, user(json!([{"type": "hologram"}])), ""),
        (MESSAGES, json!({"thread": {"type": "continue", "previous_message_id": "a"}}), "a"),
        (CHAT, user(json!([{"type": "image_url", "image_url": {"url": "data:image/png;base64,JVBERi0x"}}])), ""),
        (CHAT, json!({"messages": [{"role": "assistant", "audio": {"id": "a"}}]}), ""),
        (RESPONSES, json!({"previous_response_id": "a"}), "a"),
        (RESPONSES, json!({"input": [{"id": "a"}, {"type": "reasoning", "id": "b", "encrypted_content": ""}]}), "ab"),
        (RESPONSES, input(json!({"type": "input_file", "file_id": "f"})), ""),
        (GEMINI, json!({"continuationToken": "a"}), ""),
        (GEMINI, part(json!({"fileData": {"fileUri": upload}})), ""),
        (GEMINI, part(json!({"inlineData": {"mimeType": "video/mp4", "data": PNG}})), ""),
    ] {
        let request = at.parse(&fields);
        assert!(matches!(request.input_bound(), InputBound::ContextWindow { .. }), "{fields}");
        assert_eq!(request.references().concat(), references, "{fields}");
        assert!(request.fetched_urls().is_empty() && request.fingerprint().is_none(), "{fields}");
    }
}

#[test]
fn an_inline_image_counts_the_same_whatever_its_bytes() {
    type Shape = fn(String) -> Value;
    let shapes: [(At, Shape); 4] = [
        (MESSAGES, |data| user(json!([{"type": "image", "source": {"type": "base64", "data": data}}]))),
        (CHAT, |data| {
            user(json!([{"type": "image_url", "image_url": {"url": format!("data:image/png;base64,{data}")}}]))
        }),
        (RESPONSES, |data| input(json!({"type": "input_image", "image_url": format!("data:image/png;base64,{data}")}))),
        (GEMINI, |data| part(json!({"inlineData": {"mimeType": "image/png", "data": data}}))),
    ];
    for (at, shape) in shapes {
        let small = tokens(at, &shape(PNG.to_owned()));
        assert!(small > 8000 && at.parse(&shape(PNG.to_owned())).exposure().media_input);
        assert_eq!(tokens(at, &shape(PNG.repeat(10_000))), small);
    }
}

#[test]
fn hidden_text_is_added_to_the_bytes() {
    assert!(tokens(MESSAGES, &json!({"tools": [{"type": "memory_20250818"}]})) > 1349 + 2048);
    let mut fields = user(json!(vec![json!({"type": "tool_reference", "tool_name": "big"}); 10]));
    fields["tools"] = json!([{"name": "big", "description": "x".repeat(10_000)}, {"name": "small"}]);
    assert!(tokens(MESSAGES, &fields) > 110_000);
    fields["messages"] = user(json!([{"type": "tool_addition", "tool": {"type": "tool_reference", "name": "small"}}]))
        ["messages"]
        .take();
    assert!(tokens(MESSAGES, &fields) < 13_000);
}

#[test]
fn embeddings_have_no_output_and_no_unbounded_input() {
    let openai = At(Api::OpenAi, "", "/embeddings");
    let request = openai.parse(&json!({"input": [[1, 2], [3]]}));
    assert_eq!((request.output_cap(), request.can_cap_output()), (Some(0), false));
    let batch = At(Api::Gemini, "", "/models/e:batchEmbedContents");
    let file = json!({"requests": [{"content": {"parts": [{"fileData": {"fileUri": URL}}]}}]});
    assert_eq!(code(batch.try_parse(&file, true)), "unmeterable_request");
    let predict = At(Api::Vertex, "", "/models/text-embedding-005:predict");
    assert_eq!(code(predict.try_parse(&json!({"instances": [{"content": "a"}]}), true)), "accepted");
    assert_eq!(code(predict.try_parse(&json!({"instances": [{"image": {}}]}), true)), "unmeterable_request");
}

#[test]
fn exposure_follows_the_request() {
    for (at, fields, tier) in [
        (MESSAGES, json!({"service_tier": "auto"}), Some(Tier::Standard)),
        (MESSAGES, json!({"speed": "fast"}), Some(Tier::Fast)),
        (RESPONSES, json!({}), None),
        (RESPONSES, json!({"service_tier": "auto"}), None),
        (RESPONSES, json!({"service_tier": "ultrafast"}), Some(Tier::Ultrafast)),
        (At(Api::Copilot, "", "/responses"), json!({}), Some(Tier::Standard)),
        (GEMINI, json!({"serviceTier": "PRIORITY"}), Some(Tier::Priority)),
    ] {
        assert_eq!(at.parse(&fields).exposure().tier, tier, "{fields}");
    }
    for (fields, write) in [
        (json!({}), CacheWrite::None),
        (json!({"cache_control": {"type": "ephemeral"}}), CacheWrite::Short),
        (json!({"tools": [{"name": "f", "cache_control": {"ttl": "1h"}}]}), CacheWrite::Long),
        (user(json!([{"type": "text", "prompt_cache_breakpoint": {"ttl": "12h"}}])), CacheWrite::Long),
    ] {
        assert_eq!(MESSAGES.parse(&fields).exposure().cache_write, write, "{fields}");
    }
    assert!(MESSAGES.parse(&json!({})).exposure().regional);
    assert!(!MESSAGES.parse(&json!({"inference_geo": "global"})).exposure().regional);
    assert!(
        At(Api::Vertex, "", "/projects/p/locations/us/models/g:generateContent").parse(&json!({})).exposure().regional
    );
    assert!(CHAT.parse(&json!({"modalities": ["text", "audio"]})).exposure().media_output);
    assert!(!GEMINI.parse(&json!({"generationConfig": {"responseModalities": ["TEXT"]}})).exposure().media_output);
}

#[test]
fn counters_get_only_the_fields_that_they_accept() {
    let contents = json!([{"parts": [{"text": "a"}]}]);
    let vertex = At(Api::Vertex, "", "/models/g:generateContent");
    for (at, fields, expected) in [
        (
            MESSAGES,
            json!({"max_tokens": 9, "messages": [], "metadata": {}, "mcp_servers": [{}], "stream": true, "system": "s"}),
            json!({"messages": [], "model": "m", "system": "s"}),
        ),
        (
            VERTEX_CLAUDE,
            json!({"anthropic_version": "v", "max_tokens": 9}),
            json!({"anthropic_version": "v", "model": "m"}),
        ),
        (
            RESPONSES,
            json!({"input": "a", "previous_response_id": "r", "store": false, "tools": [{"type": "web_search"}]}),
            json!({"input": "a", "model": "m", "previous_response_id": "r"}),
        ),
        (
            GEMINI,
            json!({"contents": contents, "safetySettings": []}),
            json!({"generateContentRequest": {"contents": contents, "model": "models/m"}}),
        ),
        (vertex, json!({"contents": contents, "labels": {}, "toolConfig": {}}), json!({"contents": contents})),
        (MESSAGES, json!({"new_field": "text"}), Value::Null),
        (GEMINI, json!({"generationConfig": {"responseSchema": {}}}), Value::Null),
        (CHAT, json!({}), Value::Null),
    ] {
        let body = at.parse(&fields).count_body(&Edits { model: Some("m"), output_cap: Some(5), ..Edits::default() });
        assert_eq!(body.map_or(Value::Null, |pieces| value(&pieces.concat())), expected, "{fields}");
    }
    assert_eq!(counted_tokens(Dialect::Gemini, br#"{"totalTokens":7}"#), Some(7));
    assert_eq!(counted_tokens(Dialect::Messages, br#"{"input_tokens":7}"#), Some(7));
    assert_eq!(counted_tokens(Dialect::Messages, br#"{"input_tokens":0}"#), None);
}
