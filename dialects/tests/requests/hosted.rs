use serde_json::json;
use tollgate_dialects::request::{Edits, InputBound};
use tollgate_policy::api::Api;

use crate::{At, CHAT, GEMINI, MESSAGES, RESPONSES, code, user};

#[test]
fn client_tools_pass_byte_for_byte() {
    let schema = json!({"type": "web_search", "tools": [{"type": "mcp"}], "url": "https://a.example", "Type": 1});
    for (at, fields) in [
        (
            MESSAGES,
            json!({"tools": [{"name": "Read", "input_schema": schema, "defer_loading": true},
            {"type": "bash_20250124"}, {"type": "text_editor_20250728"}, {"type": "browser_toolset_20260801"}],
            "context_management": {"edits": [{"type": "clear_thinking_20251015", "keep": "all"}]}, "mcp_servers": []}),
        ),
        (MESSAGES, user(json!([{"type": "tool_use", "input": schema}, {"type": "text", "text": schema.to_string()}]))),
        (CHAT, json!({"tools": [{"type": "function", "function": {"parameters": schema}}], "tool_choice": "required"})),
        (
            RESPONSES,
            json!({"input": [{"type": "additional_tools", "tools": [
            {"type": "namespace", "tools": [{"type": "custom"}, {"type": "function", "parameters": schema}]},
            {"type": "local_shell"}, {"type": "apply_patch"}, {"type": "shell", "environment": {"type": "local"}},
            {"type": "tool_search", "execution": "client"}]}], "tool_choice": {"type": "apply_patch"}}),
        ),
        (
            GEMINI,
            json!({"tools": [{"functionDeclarations": [{"parameters": schema}]}],
            "contents": [{"parts": [{"functionResponse": {"response": {"fileData": {"fileUri": "https://a.example"}}}}]}]}),
        ),
    ] {
        let request = at.parse(&fields);
        assert_eq!(request.rewrite(&Edits::default()).concat(), at.body(&fields).to_string().as_bytes());
        assert!(request.removed_tools().is_empty() && request.fetched_urls().is_empty(), "{fields}");
        assert!(matches!(request.input_bound(), InputBound::Tokens(_)), "{fields}");
    }
}

#[test]
fn hosted_tools_go_with_what_depends_on_them() {
    let (search, own) = (json!({"type": "web_search"}), json!({"type": "function", "name": "f"}));
    let declarations = json!([{"name": "f"}]);
    for (at, fields, expected) in [
        (RESPONSES, json!({"tools": [search, own, search, search, own, search]}), json!({"tools": [own, own]})),
        (
            RESPONSES,
            json!({"tools": [search], "tool_choice": "auto", "parallel_tool_calls": true,
                "include": ["web_search_call.results", "reasoning.encrypted_content"]}),
            json!({"include": ["reasoning.encrypted_content"]}),
        ),
        (
            RESPONSES,
            json!({"tools": [own, {"type": "shell", "environment": {"type": "container_auto"}}, {"type": "new_tool"},
                {"type": "tool_search", "environment": {"type": "local"}}, {"type": "namespace", "tools": [search]}]}),
            json!({"tools": [own]}),
        ),
        (
            RESPONSES,
            json!({"input": [{"type": "additional_tools", "tools": [search]}, {"type": "additional_tools", "tools": [search, own]}]}),
            json!({"input": [{"type": "additional_tools", "tools": [own]}]}),
        ),
        (
            RESPONSES,
            json!({"tools": [own, search], "tool_choice": {"type": "allowed_tools", "mode": "auto", "tools": [search]}}),
            json!({"tools": [own], "tool_choice": "none"}),
        ),
        (
            RESPONSES,
            json!({"context_management": [{"type": "compaction"}], "multi_agent": {"enabled": true}}),
            json!({}),
        ),
        (
            MESSAGES,
            json!({"tools": [{"type": "tool_search_tool_bm25_20251119"}, {"type": "code_execution_20260120"},
                {"name": "f", "defer_loading": true, "allowed_callers": ["code_execution_20260120"]}]}),
            json!({"tools": [{"name": "f"}]}),
        ),
        (
            MESSAGES,
            json!({"mcp_servers": [{"url": "https://a.example"}], "container": "c", "fallbacks": "default",
                "tools": [{"type": "mcp_toolset"}], "tool_choice": {"type": "auto"}}),
            json!({}),
        ),
        (
            MESSAGES,
            json!({"context_management": {"edits": [{"type": "compact_20260112"}, {"type": "clear_tool_uses_20250919"}]}}),
            json!({"context_management": {"edits": [{"type": "clear_tool_uses_20250919"}]}}),
        ),
        (CHAT, json!({"web_search_options": {}, "tools": [{"googleSearch": {}}]}), json!({})),
        (
            GEMINI,
            json!({"tools": [{"urlContext": {}}, {"google_search": {}, "functionDeclarations": declarations}]}),
            json!({"tools": [{"functionDeclarations": declarations}]}),
        ),
        (
            GEMINI,
            json!({"tools": {"googleSearch": {}}, "toolConfig": {"includeServerSideToolInvocations": true}}),
            json!({}),
        ),
        (
            At(Api::Gemini, "", "/models/g:countTokens"),
            json!({"generateContentRequest": {"tools": [{"urlContext": {}}]}}),
            json!({"generateContentRequest": {}}),
        ),
    ] {
        at.assert_rewrites(&fields, &Edits::default(), &expected);
        assert!(!at.parse(&fields).removed_tools().is_empty(), "{fields}");

        let allowed = at.try_parse(&fields, true).unwrap();
        assert!(allowed.uses_hosted_tools() && allowed.removed_tools().is_empty(), "{fields}");
        assert!(allowed.count_body(&Edits::default()).is_none() && allowed.fingerprint().is_none(), "{fields}");
        assert_eq!(allowed.rewrite(&Edits::default()).concat(), at.body(&fields).to_string().as_bytes());
    }
}

#[test]
fn requests_that_need_hosted_work_are_refused_unless_allowed() {
    let search = json!({"type": "web_search_20250305", "name": "web_search"});
    let one = json!([{"role": "user", "content": "news"}, {"role": "system", "content": "Be brief."}]);
    for (at, fields) in [
        (MESSAGES, json!({"tools": [search, {"name": "f"}], "tool_choice": {"type": "tool", "name": "web_search"}})),
        (MESSAGES, json!({"tools": [search], "tool_choice": {"type": "any"}})),
        (MESSAGES, json!({"tools": [search], "system": "Search.", "messages": one})),
        (MESSAGES, user(json!([{"type": "container_upload", "file_id": "f"}]))),
        (MESSAGES, user(json!([{"type": "tool_addition", "tool": {"type": "tool_definition", "definition": search}}]))),
        (RESPONSES, json!({"tools": [search], "tool_choice": "required"})),
        (RESPONSES, json!({"tool_choice": {"type": "image_generation"}})),
        (RESPONSES, json!({"prompt": {"id": "pmpt_1"}})),
        (RESPONSES, json!({"conversation": {"id": "conv_1"}})),
        (GEMINI, json!({"cachedContent": "cachedContents/a"})),
        (GEMINI, json!({"previousInteractionId": "a"})),
        (CHAT, json!({"extra_body": {"google": {"cached_content": "cachedContents/a"}}})),
        (RESPONSES, json!({"reasoning": {"mode": "pro"}})),
        (RESPONSES, json!({"model": "o3-deep-research"})),
        (RESPONSES, json!({"input": [{"type": "mcp_approval_response", "approve": true}]})),
        (CHAT, json!({"model": "gpt-4o-search-preview"})),
        (CHAT, json!({"model": "openai/gpt-5:Online"})),
        (CHAT, json!({"model": "openrouter/auto"})),
        (CHAT, json!({"plugins": [{"id": "web"}]})),
        (CHAT, json!({"models": ["dearer"]})),
        (GEMINI, json!({"tools": [{"googleSearch": {}}], "systemInstruction": {}, "contents": [{"parts": []}]})),
        (GEMINI, json!({"outputConfig": {"outputUriPrefix": "gs://bucket/"}})),
        (GEMINI, json!({"modelArmorConfig": {"promptTemplateName": "projects/p/locations/l/templates/t"}})),
        (GEMINI, json!({"generationConfig": {"responseFormat": [{"video": {"gcsUri": "gs://bucket/a"}}]}})),
        (GEMINI, json!({"generationConfig": {"modelConfig": {"featureSelectionPreference": "BALANCED"}}})),
    ] {
        assert_eq!(code(at.try_parse(&fields, false)), "hosted_tool_not_allowed", "{fields}");
        assert!(at.try_parse(&fields, true).unwrap().uses_hosted_tools(), "{fields}");
    }
}

#[test]
fn a_null_names_nothing_that_is_stored() {
    RESPONSES.parse(&json!({"conversation": null}));
    GEMINI.parse(&json!({"cachedContent": null}));
    CHAT.parse(&json!({"extra_body": {"google": {"cached_content": null}}}));
}

#[test]
fn other_models_are_named_when_they_stay() {
    let fields = json!({"fallbacks": [{"model": "a"}], "tools": [{"type": "advisor_20260301", "model": "b"}]});
    assert_eq!(MESSAGES.try_parse(&fields, true).unwrap().other_models(), ["a", "b"]);
    assert!(MESSAGES.parse(&fields).other_models().is_empty());
}

#[test]
fn names_of_removed_tools_are_fit_for_a_log() {
    let request = RESPONSES.parse(&json!({"tools": [{"type": "a\n\u{1b}[2J"}, {"type": "b".repeat(999)}]}));
    assert_eq!(request.removed_tools(), ["a???2J".to_owned(), "b".repeat(64)]);
    let many = json!({"tools": vec![json!({"type": "mcp"}); 5000]});
    assert_eq!(code(RESPONSES.try_parse(&many, false)), "invalid_request");
}
