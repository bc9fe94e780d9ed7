//! Pi.

use serde_json::{Value, json};
use tollgate_diagnostics::Diagnostic;
use tollgate_dialects::Dialect;

use super::{Adapter, call, enabled, mcp_servers, result, said, set_some, string, text};
use crate::Bash;
use crate::launch::{Context, Endpoint, Launch};
use crate::trace::{Parsed, provider_error};

/// Pi has no list of commands, so an extension of ours keeps one.
const BASH_LIST: &str = include_str!("pi-bash-list.mjs");

pub(super) struct Pi;

impl Adapter for Pi {
    fn connect(&self, context: &Context<'_>, endpoint: &Endpoint, launch: &mut Launch) -> Result<(), Diagnostic> {
        let (name, provider) = provider(context, endpoint);
        let models = json!({ "providers": { name: provider } });
        launch.files.insert(format!("{}/.pi/agent/models.json", context.home), models.to_string());
        launch.args(["--provider", name, "--model", &endpoint.well_known_model()]);
        Ok(())
    }

    fn configure(&self, context: &Context<'_>, endpoint: &Endpoint, launch: &mut Launch) -> Result<(), Diagnostic> {
        let (settings, tools) = (context.settings, &context.settings.tools);
        self.connect(context, endpoint, launch)?;
        let servers = mcp_servers(context, |server, entry| {
            entry["exposure"] = if server.only().is_some() { "hidden" } else { "direct" }.into();
            let exposed = server.only().map(|tools| tools.iter().map(|tool| (tool, "direct")).collect::<Value>());
            set_some(entry, "toolExposure", exposed);
            set_some(entry, "timeout", tools.timeout);
        });
        let folder = format!("{}/.pi/agent", context.home);
        launch.files.insert(format!("{folder}/mcp.json"), json!({ "mcpServers": servers }).to_string());

        let shell = tools.shell();
        if tools.restricted() {
            let available = enabled(&[
                (true, &["read", "grep", "find", "ls", "mcp__*"]),
                (shell != Bash::None, &["bash"]),
                (tools.edits(), &["edit", "write"]),
            ]);
            launch.args(["--tools", &available.join(",")]);
        }
        if let Bash::List(commands) = shell {
            let script = format!("const ALLOWED = {};\n{BASH_LIST}", json!(commands));
            let script = launch.file("bash-list.mjs", script);
            launch.args(["--extension", &script]);
        }
        launch.args(context.extensions.iter().flat_map(|extension| ["--extension", extension]));
        launch.args(context.effort.iter().flat_map(|effort| ["--thinking", effort]));
        launch.args(settings.bare.then_some("--no-context-files"));
        launch.resume_args = vec!["--continue".into()];
        Ok(())
    }

    fn read(&self, line: &Value) -> Vec<Parsed> {
        let message = &line["message"];
        vec![match string(&line["type"]) {
            "message_end" if message["stopReason"] == "error" => {
                provider_error(&Value::Null, string(&message["errorMessage"]))
            }
            "message_end" if message["role"] == "assistant" => said(text(&message["content"])),
            "tool_execution_start" => call(&line["toolCallId"], string(&line["toolName"]), &line["args"]),
            "tool_execution_end" => {
                // A tool that never ran has no duration.
                let denials: &[&str] = if line["durationMs"].is_null() { &["not found", "not allowed"] } else { &[] };
                result(&line["toolCallId"], line["isError"].as_bool(), text(&line["result"]["content"]), denials)
            }
            _ => return Vec::new(),
        }]
    }
}

/// Pi ignores base-URL variables. Under a provider's own name it still knows each model's limits.
fn provider(context: &Context<'_>, endpoint: &Endpoint) -> (&'static str, Value) {
    let (name, base) = match endpoint.dialect() {
        Dialect::Messages => ("anthropic", endpoint.origin()),
        Dialect::Gemini => ("google", endpoint.versioned()),
        Dialect::Responses => ("openai", endpoint.versioned()),
        _ => ("tollgate", endpoint.versioned()),
    };
    let mut provider = json!({ "baseUrl": base, "apiKey": endpoint.placeholder });
    if name == "tollgate" {
        let model =
            json!({ "id": endpoint.model(), "api": "openai-completions", "reasoning": context.effort.is_some() });
        provider["models"] = json!([model]);
    }
    (name, provider)
}
