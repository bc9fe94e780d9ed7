//! The tools and tool results in a request, in any dialect.

use serde_json::Value;

use super::{
    Dialect, Seen,
    seen::{either, items},
};

/// A tool's name, and the namespace that a Responses request put it in.
type Offered<'a> = (&'a str, Option<&'a str>);

impl Seen {
    /// The names of the tools on offer. A hosted tool without a name goes by its type.
    pub fn tools(&self) -> Vec<&str> {
        self.offered().into_iter().map(|(name, _)| name).collect()
    }

    /// The name under which this client offers an MCP server's tool: `mcp__s__ping`, `mcp_s_ping`, `s-ping` or
    /// `s_ping`, or plain `ping` in a namespace named after the server.
    pub fn mcp_tool(&self, server: &str, tool: &str) -> Option<&str> {
        let letters = |text: &str| text.replace(['-', '_'], "");
        let wanted = letters(server) + &letters(tool);
        let is_wanted = |(name, namespace): &Offered| {
            let full = letters(namespace.unwrap_or("")) + &letters(name);
            full == wanted || full.strip_prefix("mcp") == Some(&wanted)
        };
        self.offered().into_iter().find(is_wanted).map(|(name, _)| name)
    }

    /// The text of every tool result in the conversation, oldest first.
    pub fn tool_results(&self) -> Vec<String> {
        let messages = items(&self.json["messages"]).iter();
        match self.dialect {
            Dialect::Messages => messages
                .flat_map(|message| items(&message["content"]))
                .filter(|block| block["type"] == "tool_result")
                .map(|block| text_of(&block["content"]))
                .collect(),
            Dialect::Converse => messages
                .flat_map(|message| items(&message["content"]))
                .filter_map(|block| Some(text_of(&block.get("toolResult")?["content"])))
                .collect(),
            Dialect::Chat => messages
                .filter(|message| message["role"] == "tool")
                .map(|message| text_of(&message["content"]))
                .collect(),
            Dialect::Responses => items(&self.json["input"])
                .iter()
                .filter(|item| item["type"].as_str().is_some_and(|kind| kind.ends_with("_call_output")))
                .map(|item| text_of(&item["output"]))
                .collect(),
            Dialect::Gemini => items(&self.json["contents"])
                .iter()
                .flat_map(|content| items(&content["parts"]))
                .filter_map(|part| either(part, "functionResponse", "function_response").get("response"))
                .map(text_of)
                .collect(),
        }
    }

    pub fn last_tool_result(&self) -> Option<String> {
        self.tool_results().pop()
    }

    pub(super) fn namespace_of(&self, tool: &str) -> Option<&str> {
        self.offered().into_iter().find(|(name, _)| *name == tool)?.1
    }

    fn offered(&self) -> Vec<Offered<'_>> {
        let mut found = Vec::new();
        // Codex lists its tools in an input item.
        for holder in [&*self.json].into_iter().chain(items(&self.json["input"])) {
            collect_tools(&holder["tools"], None, &mut found);
        }
        found
    }
}

fn collect_tools<'a>(tools: &'a Value, namespace: Option<&'a str>, found: &mut Vec<Offered<'a>>) {
    for tool in items(tools) {
        let group = tool.get("tools").unwrap_or_else(|| either(tool, "functionDeclarations", "function_declarations"));
        if group.is_array() {
            collect_tools(group, tool["name"].as_str(), found);
            continue;
        }
        let names = [&tool["name"], &tool["function"]["name"], &tool["custom"]["name"], &tool["type"]];
        let only_key = || Some(tool.as_object()?.keys().next()?.as_str());
        found.extend(names.into_iter().find_map(Value::as_str).or_else(only_key).map(|name| (name, namespace)));
    }
}

fn text_of(content: &Value) -> String {
    match content {
        Value::String(text) => text.clone(),
        Value::Array(parts) => parts.iter().map(text_of).collect::<Vec<_>>().join("\n"),
        other => other.get("text").or(other.get("output")).map_or_else(|| other.to_string(), text_of),
    }
}
