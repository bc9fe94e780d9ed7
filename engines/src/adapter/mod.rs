//! What data cannot say about a CLI: how it is restricted, and how its output reads.

mod claude;
mod codex;
mod copilot;
mod gemini;
mod opencode;
mod pi;

use serde_json::{Map, Value, json};
use tollgate_diagnostics::Diagnostic;
use tollgate_dialects::Dialect;

use crate::launch::{Context, Endpoint, Launch};
use crate::trace::{Event, Outcome, Parsed};
use crate::tree::merge;
use crate::{Definition, McpServer};

pub(crate) trait Adapter: Sync {
    /// Leads the CLI to the endpoint and its model, and leaves all else to its user.
    fn connect(&self, context: &Context<'_>, endpoint: &Endpoint, launch: &mut Launch) -> Result<(), Diagnostic>;

    /// For a run with a prompt, at which nobody sits.
    fn configure(&self, context: &Context<'_>, endpoint: &Endpoint, launch: &mut Launch) -> Result<(), Diagnostic>;

    /// Reads one line of the CLI's JSON output.
    fn read(&self, line: &Value) -> Vec<Parsed>;

    /// The status of the provider's error, from a CLI that tells it only by how it exits.
    fn provider_status(&self, _exit_status: u8) -> Option<u16> {
        None
    }

    fn only_dialect(&self) -> Option<Dialect> {
        None
    }

    /// `configure` uses the definition's `config-file`, so that is not written to the workspace.
    fn takes_config_file(&self) -> bool {
        false
    }
}

pub(crate) fn of(definition: &Definition) -> Option<&'static dyn Adapter> {
    named(&definition.runtime()?.id)
}

pub(crate) fn named(id: &str) -> Option<&'static dyn Adapter> {
    Some(match id {
        "claude" => &claude::Claude,
        "codex" => &codex::Codex,
        "copilot" => &copilot::Copilot,
        "gemini" => &gemini::Gemini,
        "opencode" => &opencode::OpenCode,
        "pi" => &pi::Pi,
        _ => return None,
    })
}

/// The servers by name, in the form that most clients share, each adjusted by `adapt`.
pub(crate) fn mcp_servers(context: &Context<'_>, adapt: impl Fn(&McpServer, &mut Value)) -> Map<String, Value> {
    let entry = |server: &McpServer| {
        let mut entry = json!(server.transport);
        adapt(server, &mut entry);
        (server.name.clone(), entry)
    };
    context.settings.mcp.iter().map(entry).collect()
}

fn rename(entry: &mut Value, from: &str, to: &str) {
    if let Some(value) = entry.as_object_mut().and_then(|entry| entry.remove(from)) {
        entry[to] = value;
    }
}

/// Sets a key, unless there is nothing to set it to.
fn set_some(entry: &mut Value, key: &str, value: Option<impl Into<Value>>) {
    if let Some(value) = value {
        entry[key] = value.into();
    }
}

fn milliseconds(seconds: Option<u64>) -> Option<u64> {
    seconds.map(|seconds| seconds.saturating_mul(1000))
}

/// The names in each group whose switch is on.
fn enabled<'a>(groups: &[(bool, &[&'a str])]) -> Vec<&'a str> {
    groups.iter().filter(|(on, _)| *on).flat_map(|(_, names)| names.iter().copied()).collect()
}

fn string(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

fn items(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

/// A string, or the text in a list of content blocks.
fn text(content: &Value) -> String {
    let blocks = || items(content).iter().filter_map(|block| block["text"].as_str()).collect::<Vec<_>>().join("\n");
    content.as_str().map_or_else(blocks, String::from)
}

fn said(text: impl Into<String>) -> Parsed {
    Parsed::Event(Event::Message { role: "assistant".into(), text: text.into() })
}

fn call(id: &Value, name: &str, input: &Value) -> Parsed {
    Parsed::Event(Event::ToolCall { id: string(id).into(), name: name.into(), input: input.clone() })
}

/// `failed` is `None` when the CLI does not say. A failure whose text has one of `denials` was a refusal to run.
fn result(id: &Value, failed: Option<bool>, output: String, denials: &[&str]) -> Parsed {
    let outcome = match failed {
        None => Outcome::Unknown,
        Some(false) => Outcome::Ok,
        Some(true) if denials.iter().any(|sign| output.contains(sign)) => Outcome::Denied,
        Some(true) => Outcome::Error,
    };
    Parsed::Event(Event::ToolResult { id: string(id).into(), outcome, output })
}

fn task(id: &Value, state: &str, description: &Value) -> Parsed {
    Parsed::Event(Event::BackgroundTask {
        id: string(id).into(),
        state: state.into(),
        description: string(description).into(),
    })
}
