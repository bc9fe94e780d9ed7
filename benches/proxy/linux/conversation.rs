//! The bodies of the requests.

use serde_json::{Value, json};

use crate::common::api::Api;

const TURN_BYTES: usize = 200_000;
const TOOLS: usize = 20;

const PROSE: &str = "Read the failing test first, then change only what it needs — keep the project's style, and say \
                     \"done\" when `cargo test` passes.\n";

/// About 1 KB.
pub(super) fn small(api: Api) -> Value {
    api.question(&PROSE.repeat(7), 1024, false)
}

/// A coding agent some way into its task: tool schemas, then calls and results full of quotes, tabs and line breaks.
pub(super) fn turn(api: Api) -> Value {
    let mut body = api.question(&PROSE.repeat(3), 32_000, true);
    let (system, tools) = (PROSE.repeat(90), Value::from_iter((0..TOOLS).map(|number| tool(api, number))));
    body["tools"] = tools.clone();
    let list = match api {
        Api::Anthropic | Api::Bedrock => {
            body["system"] = json!([{ "type": "text", "text": system, "cache_control": { "type": "ephemeral" } }]);
            body["thinking"] = json!({ "type": "adaptive" });
            "messages"
        }
        Api::Chat | Api::Copilot => {
            body["messages"].as_array_mut().unwrap().insert(0, json!({ "role": "system", "content": system }));
            body["stream_options"] = json!({ "include_usage": true });
            "messages"
        }
        Api::Responses => {
            body["instructions"] = json!(system);
            "input"
        }
        Api::Gemini | Api::Vertex => {
            body["systemInstruction"] = json!({ "parts": [{ "text": system }] });
            body["tools"] = json!([{ "functionDeclarations": tools }]);
            "contents"
        }
    };
    let (mut bytes, mut step) = (body.to_string().len(), 0);
    while bytes < TURN_BYTES {
        let messages = exchange(api, step);
        bytes += messages.iter().map(|message| message.to_string().len() + 1).sum::<usize>();
        body[list].as_array_mut().unwrap().extend(messages);
        step += 1;
    }
    body
}

fn tool(api: Api, number: usize) -> Value {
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
    let (name, about) = (format!("tool_{number}"), PROSE.repeat(6));
    match api {
        Api::Anthropic | Api::Bedrock => json!({ "name": name, "description": about, "input_schema": schema }),
        Api::Chat | Api::Copilot => {
            json!({ "type": "function", "function": { "name": name, "description": about, "parameters": schema } })
        }
        Api::Responses => json!({ "type": "function", "name": name, "description": about, "parameters": schema }),
        Api::Gemini | Api::Vertex => json!({ "name": name, "description": about, "parametersJsonSchema": schema }),
    }
}

/// A tool call and its result.
fn exchange(api: Api, step: usize) -> Vec<Value> {
    let (id, name) = (format!("toolu_{step:024}"), format!("tool_{}", step % TOOLS));
    let input = json!({ "file_path": format!("/work/src/module_{step}.rs"), "offset": step });
    let (arguments, result) = (input.to_string(), listing(10 + step * 37 % 120));
    match api {
        Api::Anthropic | Api::Bedrock => {
            let call = json!({ "type": "tool_use", "id": id, "name": name, "input": input });
            vec![
                json!({ "role": "assistant", "content": [{ "type": "text", "text": PROSE }, call] }),
                json!({ "role": "user", "content": [{ "type": "tool_result", "tool_use_id": id, "content": result }] }),
            ]
        }
        Api::Chat | Api::Copilot => {
            let call = json!({ "type": "function", "id": id, "function": { "name": name, "arguments": arguments } });
            vec![
                json!({ "role": "assistant", "content": PROSE, "tool_calls": [call] }),
                json!({ "role": "tool", "tool_call_id": id, "content": result }),
            ]
        }
        Api::Responses => vec![
            json!({ "type": "message", "role": "assistant", "content": [{ "type": "output_text", "text": PROSE }] }),
            json!({ "type": "function_call", "call_id": id, "name": name, "arguments": arguments }),
            json!({ "type": "function_call_output", "call_id": id, "output": result }),
        ],
        Api::Gemini | Api::Vertex => {
            let response = json!({ "name": name, "response": { "output": result } });
            vec![
                json!({ "role": "model", "parts": [{ "text": PROSE }, { "functionCall": { "name": name, "args": input } }] }),
                json!({ "role": "user", "parts": [{ "functionResponse": response }] }),
            ]
        }
    }
}

pub(super) fn listing(lines: usize) -> String {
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
