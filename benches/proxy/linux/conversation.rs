//! The bodies of the requests.

use serde_json::{Value, json};

const MODEL: &str = "claude-sonnet-4-6";
const TURN_BYTES: usize = 200_000;
const TOOLS: usize = 20;

const PROSE: &str = "Read the failing test first, then change only what it needs — keep the project's style, and say \
                     \"done\" when `cargo test` passes.\n";

/// About 1 KB.
pub(super) fn small(stream: bool) -> Value {
    let messages = json!([{ "role": "user", "content": PROSE.repeat(7) }]);
    json!({ "model": MODEL, "max_tokens": 1024, "stream": stream, "messages": messages })
}

/// A coding agent some way into its task: tool schemas, then calls and results full of quotes, tabs and line breaks.
pub(super) fn turn() -> Value {
    let mut body = json!({
        "model": MODEL,
        "max_tokens": 32_000,
        "stream": true,
        "thinking": { "type": "adaptive" },
        "system": [{ "type": "text", "text": PROSE.repeat(90), "cache_control": { "type": "ephemeral" } }],
        "tools": (0..TOOLS).map(tool).collect::<Value>(),
        "messages": [{ "role": "user", "content": PROSE.repeat(3) }],
    });
    let mut step = 0;
    while body.to_string().len() < TURN_BYTES {
        body["messages"].as_array_mut().unwrap().extend(exchange(step));
        step += 1;
    }
    body
}

fn tool(number: usize) -> Value {
    let property = |kind| json!({ "type": kind, "description": PROSE });
    let schema = json!({
        "type": "object",
        "properties": {
            "file_path": property("string"),
            "offset": property("integer"),
            "mode": { "type": "string", "enum": ["content", "files", "count"] },
            "edits": { "type": "array", "items": { "type": "object", "properties": { "text": property("string") } } },
        },
        "required": ["file_path"],
        "additionalProperties": false,
    });
    json!({ "name": format!("tool_{number}"), "description": PROSE.repeat(6), "input_schema": schema })
}

fn exchange(step: usize) -> [Value; 2] {
    let id = format!("toolu_{step:024}");
    let input = json!({ "file_path": format!("/work/src/module_{step}.rs"), "offset": step });
    let call = json!([
        { "type": "text", "text": PROSE },
        { "type": "tool_use", "id": id, "name": format!("tool_{}", step % TOOLS), "input": input },
    ]);
    let result = json!([{ "type": "tool_result", "tool_use_id": id, "content": listing(10 + step * 37 % 120) }]);
    [json!({ "role": "assistant", "content": call }), json!({ "role": "user", "content": result })]
}

fn listing(lines: usize) -> String {
    const CODE: [&str; 7] = [
        "/// Splits a record into its fields, and says which line is at fault.",
        "pub fn parse(line: &str) -> Result<Vec<String>, Error> {",
        r#"    let pattern = Regex::new(r"^\s*(\w+)\s*=\s*(.*)$")?;"#,
        r#"    let rest = line.strip_suffix("\r\n").ok_or(Error::new("no line end"))?;"#,
        "    Ok(pattern.split(rest).map(String::from).collect())",
        "}",
        "",
    ];
    CODE.iter().cycle().take(lines).enumerate().map(|(number, line)| format!("{:>6}\t{line}\n", number + 1)).collect()
}
