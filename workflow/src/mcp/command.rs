//! An MCP server as a shell command: `safeoutputs add_comment --body TEXT`.

use serde_json::Value;
use tollgate_outputs::arguments_from_flags;

use super::{Arguments, ToolError, Toolbox};
use crate::{items, text};

/// Gives the text to print, as `Err` if the tool failed. With `.` for the arguments, `stdin` is asked for them.
pub async fn run(server: &dyn Toolbox, words: &[String], stdin: impl FnOnce() -> String) -> Result<String, ToolError> {
    let is_help = |word: &String| word == "--help" || word == "-h";
    let Some((name, words)) = words.split_first().filter(|(first, _)| !is_help(first)) else {
        let line = |tool: &Value| format!("{}: {}\n", text(&tool["name"]), text(&tool["description"]));
        return Ok(server.tools().iter().map(line).collect());
    };
    let tool = server.tools().iter().find(|tool| is_same(text(&tool["name"]), name));
    let tool = tool.ok_or_else(|| ToolError::BadCall(format!("there is no tool {name:?}; --help lists them")))?;
    let arguments = match words {
        [word] if is_help(word) => return Ok(format!("{}\n{:#}\n", text(&tool["description"]), tool["inputSchema"])),
        [word] if word == "." => arguments_from_flags(&[stdin()]),
        _ => arguments_from_flags(words),
    };
    let arguments = arguments.map_err(ToolError::failed)?;
    let result = server.call(text(&tool["name"]), typed(arguments, &tool["inputSchema"]["properties"])).await?;
    let part = |part: &Value| format!("{}\n", part["text"].as_str().map_or_else(|| part.to_string(), String::from));
    let printed: String = items(&result["content"]).iter().map(part).collect();
    if result["isError"] == true { Err(ToolError::failed(printed)) } else { Ok(printed) }
}

fn is_same(one: &str, other: &str) -> bool {
    one.replace('-', "_") == other.replace('-', "_")
}

/// Flags are text, and a tool's schema says what each should be.
fn typed(arguments: Arguments, properties: &Value) -> Arguments {
    let convert = |(flag, value): (String, Value)| {
        let Some((name, schema)) = properties.as_object().into_iter().flatten().find(|(name, _)| is_same(name, &flag))
        else {
            return (flag, value);
        };
        let value = match (text(&schema["type"]), value.as_str()) {
            ("array", Some(list)) if !list.starts_with('[') => list.split(',').map(str::trim).collect(),
            ("array" | "object" | "number" | "integer" | "boolean", Some(json)) => {
                serde_json::from_str(json).unwrap_or(value)
            }
            _ => value,
        };
        (name.clone(), value)
    };
    arguments.into_iter().map(convert).collect()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn flags_take_the_schema_s_names_and_types() {
        let properties =
            json!({"item_number": {"type": "integer"}, "body": {"type": "string"}, "labels": {"type": "array"}});
        let flags =
            arguments_from_flags(&["--item-number=7", "--body", "12", "--labels", "a, b"].map(String::from)).unwrap();
        assert_eq!(
            Value::from(typed(flags, &properties)),
            json!({"item_number": 7, "body": "12", "labels": ["a", "b"]})
        );
    }
}
