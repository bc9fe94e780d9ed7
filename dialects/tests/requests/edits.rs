use serde_json::json;
use tollgate_dialects::request::Edits;
use tollgate_policy::api::Api;

use crate::{At, CHAT, GEMINI, MESSAGES, RESPONSES, user, value};

#[test]
fn the_cap_goes_where_the_server_obeys_it() {
    let azure = At(Api::OpenAi, "", "/openai/deployments/d/chat/completions");
    let copilot = At(Api::Copilot, "", "/chat/completions");
    let thinking = |cap: u64, budget: u64| json!({"max_tokens": cap, "thinking": {"budget_tokens": budget}});
    for (at, fields, expected) in [
        (MESSAGES, json!({"max_tokens": 128_000}), json!({"max_tokens": 2000})),
        (MESSAGES, json!({"max_tokens": 10}), json!({"max_tokens": 10})),
        (MESSAGES, json!({}), json!({"max_tokens": 2000})),
        (MESSAGES, thinking(32_000, 31_999), thinking(2000, 1999)),
        (MESSAGES, thinking(32_000, 1024), thinking(2000, 1024)),
        (MESSAGES, thinking(1500, 9000), thinking(1500, 1999)),
        (RESPONSES, json!({"max_output_tokens": null}), json!({"max_output_tokens": 2000})),
        (RESPONSES, json!({"max_tokens": 50}), json!({"max_tokens": 50, "max_output_tokens": 50})),
        (CHAT, json!({}), json!({"max_completion_tokens": 2000})),
        (CHAT, json!({"max_tokens": 9000, "prediction": {"content": "a"}}), json!({"max_tokens": 2000})),
        (
            CHAT,
            json!({"max_tokens": 9000, "max_completion_tokens": 5}),
            json!({"max_tokens": 2000, "max_completion_tokens": 5}),
        ),
        (CHAT, json!({"model": "gpt-oss-20b"}), json!({"model": "gpt-oss-20b", "max_tokens": 2000})),
        (CHAT, json!({"model": "llama", "max_completion_tokens": 5}), json!({"model": "llama", "max_tokens": 5})),
        (CHAT, json!({"max_tokens": -1}), json!({"max_completion_tokens": 2000})),
        (CHAT, json!({"max_tokens": -1, "max_completion_tokens": 5}), json!({"max_completion_tokens": 5})),
        (CHAT, json!({"max_tokens": 9000.0}), json!({"max_tokens": 2000})),
        (
            At(Api::Cerebras, "", "/chat/completions"),
            json!({"model": "llama"}),
            json!({"model": "llama", "max_completion_tokens": 2000}),
        ),
        (At(Api::Ollama, "", "/chat/completions"), json!({"max_completion_tokens": 5}), json!({"max_tokens": 5})),
        (copilot, json!({}), json!({"max_completion_tokens": 2000})),
        (copilot, json!({"model": "gpt-4o"}), json!({"model": "gpt-4o", "max_tokens": 2000})),
        (
            copilot,
            json!({"model": "gpt-4o", "max_completion_tokens": 9000}),
            json!({"model": "gpt-4o", "max_tokens": 2000}),
        ),
        (azure, json!({"model": "other"}), json!({"model": "d", "max_completion_tokens": 2000})),
        (GEMINI, json!({}), json!({"generationConfig": {"maxOutputTokens": 2000}})),
        (GEMINI, json!({"generation_config": null}), json!({"generationConfig": {"maxOutputTokens": 2000}})),
        (
            GEMINI,
            json!({"generation_config": {"max_output_tokens": null}}),
            json!({"generation_config": {"maxOutputTokens": 2000}}),
        ),
        (
            GEMINI,
            json!({"generationConfig": {"max_output_tokens": 9000}}),
            json!({"generationConfig": {"max_output_tokens": 2000}}),
        ),
        (At(Api::OpenAi, "", "/responses/compact"), json!({}), json!({})),
        (At(Api::OpenAi, "/backend-api/codex", "/responses"), json!({}), json!({})),
    ] {
        at.assert_rewrites(&fields, &Edits { output_cap: Some(2000), ..Edits::default() }, &expected);
    }
}

#[test]
fn the_reported_cap_is_the_largest_that_could_apply() {
    assert_eq!(CHAT.parse(&json!({"max_tokens": 9, "max_completion_tokens": 5})).output_cap(), Some(9));
    let interleaved = MESSAGES.parse(&json!({"max_tokens": 2000, "thinking": {"budget_tokens": 9000}}));
    assert_eq!((interleaved.output_cap(), interleaved.min_output_cap()), (Some(9000), 1025));
    assert_eq!(At(Api::OpenAi, "", "/responses/compact").parse(&json!({"max_output_tokens": 20})).output_cap(), None);
    assert_eq!(At(Api::OpenAi, "", "/completions").parse(&json!({"n": 2, "prompt": ["a", [1, 2], "c"]})).choices(), 6);
    assert_eq!(GEMINI.parse(&json!({"generation_config": {"candidate_count": 3}})).choices(), 3);
}

#[test]
fn a_chat_stream_always_reports_usage() {
    let on = json!({"stream": true, "stream_options": {"include_usage": true}});
    assert!(!CHAT.parse(&on).forces_usage() && !RESPONSES.parse(&json!({"stream": true})).forces_usage());
    assert!(CHAT.parse(&json!({"stream": true})).forces_usage());
    assert!(!At(Api::Mistral, "", "/chat/completions").parse(&json!({"stream": true})).forces_usage());
    CHAT.assert_rewrites(&json!({"stream": true}), &Edits::default(), &on);
    for options in [json!(null), json!({}), json!({"include_usage": false}), json!({"include_usage": null})] {
        CHAT.assert_rewrites(&json!({"stream": true, "stream_options": options}), &Edits::default(), &on);
    }
}

#[test]
fn the_tier_is_pinned_only_where_the_account_would_choose() {
    let edits = Edits { standard_tier: true, ..Edits::default() };
    for fields in [json!({}), json!({"service_tier": "auto"}), json!({"service_tier": null})] {
        RESPONSES.assert_rewrites(&fields, &edits, &json!({"service_tier": "default"}));
    }
    RESPONSES.assert_rewrites(&json!({"service_tier": "flex"}), &edits, &json!({"service_tier": "flex"}));
    MESSAGES.assert_rewrites(&json!({}), &edits, &json!({}));
}

#[test]
fn the_model_is_replaced_wherever_it_is_named() {
    let edits = Edits { model: Some("b\"c"), ..Edits::default() };
    MESSAGES.assert_rewrites(&json!({"model": "sonnet"}), &edits, &json!({"model": "b\"c"}));
    At(Api::Gemini, "", "/models/cheap:batchEmbedContents").assert_rewrites(
        &json!({"requests": [{"model": "models/cheap"}, {"model": "models/dear"}]}),
        &Edits::default(),
        &json!({"requests": [{"model": "models/cheap"}, {"model": "models/cheap"}]}),
    );
}

#[test]
fn a_notice_goes_at_the_very_end() {
    let edits = Edits { notice: Some("Finish."), ..Edits::default() };
    let (result, notice) =
        (json!({"type": "tool_result", "cache_control": {}}), json!({"type": "text", "text": "Finish."}));
    let (tool, developer) = (json!({"role": "tool"}), json!({"role": "developer", "content": "Finish."}));
    for (at, fields, expected) in [
        (MESSAGES, user(json!([result])), user(json!([result, notice]))),
        (MESSAGES, user(json!("a")), user(json!([{"type": "text", "text": "a"}, notice]))),
        (CHAT, json!({"messages": [tool]}), json!({"messages": [tool, {"role": "user", "content": "Finish."}]})),
        (RESPONSES, json!({"input": []}), json!({"input": [developer]})),
        (RESPONSES, json!({"input": "a"}), json!({"input": [{"role": "user", "content": "a"}, developer]})),
        (
            GEMINI,
            json!({"contents": [{}]}),
            json!({"contents": [{}, {"role": "user", "parts": [{"text": "Finish."}]}]}),
        ),
    ] {
        assert!(at.parse(&fields).takes_notice());
        at.assert_rewrites(&fields, &edits, &expected);
    }
    for (at, fields) in [
        (MESSAGES, json!({"messages": [{"role": "assistant", "content": "{"}]})),
        (RESPONSES, json!({"input": [{"type": "compaction_trigger"}]})),
        (At(Api::OpenAi, "", "/responses/compact"), json!({"input": []})),
    ] {
        assert!(!at.parse(&fields).takes_notice());
        at.assert_rewrites(&fields, &edits, &fields);
    }
}

#[test]
fn an_answered_notice_stays_in_its_conversation_only() {
    let first = MESSAGES.parse(&user(json!([{"type": "text", "text": "a", "cache_control": {}}])));
    let sent = [first.sent_notice("Finish.").unwrap()];
    let first_content = |opening: &str| {
        let messages = json!([{"role": "user", "content": opening}, {"role": "assistant"}, {"role": "user"}]);
        let mut later = MESSAGES.parse(&json!({"messages": messages}));
        later.restore_notices(&sent);
        value(&later.rewrite(&Edits::default()).concat())["messages"][0]["content"].take()
    };
    assert_eq!(first_content("a"), json!([{"type": "text", "text": "a"}, {"type": "text", "text": "Finish."}]));
    assert_eq!(first_content("b"), json!("b"));
}
