use serde_json::{Value, json};

use crate::{CHAT, MESSAGES, PNG};

fn growth(earlier: &Value, later: &Value) -> Option<u64> {
    MESSAGES.parse(later).fingerprint()?.growth_since(&MESSAGES.parse(earlier).fingerprint()?)
}

fn conversation(blocks: &[&Value]) -> Value {
    let messages: Vec<Value> = blocks.iter().map(|block| json!({"role": "user", "content": [block]})).collect();
    json!({"max_tokens": 100, "system": "s", "messages": messages})
}

fn text(length: usize) -> Value {
    json!({"type": "text", "text": "x".repeat(length)})
}

#[test]
fn appending_costs_the_appended_bytes() {
    let (long, short) = (text(50_000), text(1000));
    let mut marked = long.clone();
    marked["cache_control"] = json!({"type": "ephemeral"});
    let mut later = conversation(&[&long, &short]);
    later["max_tokens"] = json!(9);
    later["metadata"] = json!({"turn": 2});
    assert!((1000..1100).contains(&growth(&conversation(&[&marked]), &later).unwrap()));
    assert_eq!(growth(&later, &later), Some(0));
    let image = json!({"type": "image", "source": {"data": PNG}});
    assert!(growth(&conversation(&[&long]), &conversation(&[&long, &image])).unwrap() > 8000);
}

#[test]
fn any_other_change_gives_no_bound() {
    let (a, b) = (text(1), text(2));
    let earlier = conversation(&[&a, &b]);
    let with = |field: &str, value: Value| {
        let mut changed = earlier.clone();
        changed[field] = value;
        changed
    };
    for later in [
        conversation(&[&a]),
        conversation(&[&b, &a]),
        conversation(&[&a, &a, &b]),
        conversation(&[&a, &b, &json!({"type": "tool_reference", "tool_name": "f"})]),
        conversation(&[&a, &b, &json!({"type": "compaction"})]),
        with("system", json!("t")),
        with("model", json!("other")),
        with("unknown", json!("text")),
        with("tools", json!([{"name": "f"}])),
    ] {
        assert_eq!(growth(&earlier, &later), None, "{later}");
    }
}

#[test]
fn unbilled_bytes_cannot_become_billed_for_free() {
    let thinking = json!({"type": "thinking", "signature": "x".repeat(9000)});
    assert!(growth(&conversation(&[&thinking]), &conversation(&[&thinking, &text(1)])).unwrap() > 9000);

    let call = |note: &str| json!({"type": "tool_use", "input": {"cache_control": note}});
    assert_eq!(growth(&conversation(&[&call("a")]), &conversation(&[&call("b")])), None);
    let stuffed = json!({"type": "text", "cache_control": {"note": "x".repeat(9000)}});
    assert_eq!(growth(&conversation(&[&json!({"type": "text"})]), &conversation(&[&stuffed])), None);

    let mut clearing = conversation(&[&text(1)]);
    clearing["context_management"] = json!({"edits": [{"type": "clear_tool_uses_20250919"}]});
    assert_eq!(growth(&clearing, &clearing), None);
    for fields in [json!({"messages": [{}], "truncation": "auto"}), json!({"messages": [{}, "bare text"]})] {
        assert!(CHAT.parse(&fields).fingerprint().is_none(), "{fields}");
    }
}

#[test]
fn a_marked_string_is_the_same_string() {
    let print = |content: &str| {
        let body = format!(r#"{{"model":"m","messages":[{{"role":"system","content":{content}}}]}}"#);
        MESSAGES.parse_bytes(body.as_bytes(), false).unwrap().fingerprint().unwrap()
    };
    let marked = print(r#"[{"type":"text","text":"a","cache_control":{"type":"ephemeral"}}]"#);
    assert_eq!(print(r#""a""#).growth_since(&marked), Some(0));
    assert_eq!(print(r#"[{"text":"a","type":"text"}]"#).growth_since(&marked), Some(0));
    assert_eq!(print(r#"[{"type":"text","text":"a"},{"type":"text","text":"b"}]"#).growth_since(&marked), None);
}
