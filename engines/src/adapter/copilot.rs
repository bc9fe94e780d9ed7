//! Copilot CLI. It is given the proxy as a provider of the user's own, the one mode in which it calls nothing else.

use serde_json::{Value, json};
use tollgate_diagnostics::Diagnostic;
use tollgate_dialects::Dialect;

use super::{Adapter, call, enabled, mcp_servers, milliseconds, result, said, set_some, string, task, text};
use crate::Bash;
use crate::launch::{Context, Endpoint, Launch};
use crate::trace::{Event, Parsed, provider_error};

const SHELL_TOOLS: [&str; 5] = ["bash", "read_bash", "write_bash", "stop_bash", "list_bash"];
const EDIT_TOOLS: [&str; 3] = ["create", "edit", "apply_patch"];

pub(super) struct Copilot;

impl Adapter for Copilot {
    fn connect(&self, context: &Context<'_>, endpoint: &Endpoint, launch: &mut Launch) -> Result<(), Diagnostic> {
        let (kind, base) = match endpoint.dialect() {
            Dialect::Messages => ("anthropic", endpoint.origin()),
            _ => ("openai", endpoint.versioned()),
        };
        launch.set("COPILOT_PROVIDER_TYPE", kind);
        launch.set("COPILOT_PROVIDER_BASE_URL", base);
        launch.set("COPILOT_PROVIDER_API_KEY", &endpoint.placeholder);
        launch.set_default("COPILOT_MODEL", endpoint.model());
        if endpoint.dialect() == Dialect::Responses {
            launch.set_default("COPILOT_PROVIDER_WIRE_API", "responses");
        }
        // Offline, it has no tool to fetch pages.
        launch.set("COPILOT_OFFLINE", !context.settings.tools.fetches());
        Ok(())
    }

    fn configure(&self, context: &Context<'_>, endpoint: &Endpoint, launch: &mut Launch) -> Result<(), Diagnostic> {
        let settings = context.settings;
        self.connect(context, endpoint, launch)?;
        launch.args(settings.tools.fetches().then_some("--disable-client-telemetry"));
        // `true` would also trust the workspace's hooks and servers.
        launch.set("COPILOT_ALLOW_ALL", "false");

        let servers = mcp_servers(context, |server, entry| {
            if entry["url"].is_null() {
                entry["type"] = "local".into();
                entry["args"] = super::items(&entry["args"]).into();
            } else {
                entry["type"] = "http".into();
            }
            entry["tools"] = server.only().map_or(json!(["*"]), Value::from);
            set_some(entry, "timeout", milliseconds(settings.tools.timeout));
        });
        let servers = launch.file("mcp.json", json!({ "mcpServers": servers }));
        launch.args(["--additional-mcp-config", &format!("@{servers}")]);
        tools(context, launch);
        launch.args(context.plugins.iter().flat_map(|plugin| ["--plugin-dir", plugin]));
        launch.args(context.effort.iter().flat_map(|effort| ["--reasoning-effort", effort]));
        launch.args(settings.agent.iter().flat_map(|agent| ["--agent", agent]));
        launch.args(settings.bare.then_some("--no-custom-instructions"));
        if let Some(count) = settings.max_continuations.filter(|count| *count > 1) {
            launch.args(["--autopilot", "--max-autopilot-continues", &count.to_string()]);
        }
        launch.resume_args = vec!["--continue".into()];
        Ok(())
    }

    fn read(&self, line: &Value) -> Vec<Parsed> {
        let data = &line["data"];
        vec![match string(&line["type"]) {
            "assistant.message" if data["parentToolCallId"].is_string() => {
                Parsed::Event(Event::Message { role: "subagent".into(), text: text(&data["content"]) })
            }
            "assistant.message" => said(string(&data["content"])),
            "tool.execution_start" => call(&data["toolCallId"], string(&data["toolName"]), &data["arguments"]),
            "tool.execution_complete" => {
                let output = text(&data["result"]["content"]) + string(&data["error"]["message"]);
                let denials = if data["error"]["code"] == "denied" { [""] } else { ["' does not exist"] };
                result(&data["toolCallId"], data["success"].as_bool().map(|success| !success), output, &denials)
            }
            "session.error" => provider_error(&data["statusCode"], string(&data["message"])),
            "subagent.started" => task(&data["toolCallId"], "started", &data["agentName"]),
            "subagent.completed" => task(&data["toolCallId"], "completed", &data["agentName"]),
            "subagent.failed" => task(&data["toolCallId"], "failed", &data["agentName"]),
            "result" => Parsed::Ended { ok: line["exitCode"] == 0, answer: None },
            _ => return Vec::new(),
        }]
    }
}

fn tools(context: &Context<'_>, launch: &mut Launch) {
    let (tools, shell) = (&context.settings.tools, context.settings.tools.shell());
    let servers = context.settings.mcp.iter().map(|server| server.name.as_str());
    // The sandbox decides which paths and hosts exist.
    launch.args(["--allow-all-paths", "--allow-all-urls"]);
    if tools.read_only {
        let reading: Vec<_> = ["view", "glob", "grep", "rg"].into_iter().chain(servers.clone()).collect();
        launch.args([format!("--available-tools={}", reading.join(","))]);
    } else {
        let excluded = enabled(&[
            (true, &["web_search", "fetch_copilot_cli_documentation"]),
            (!tools.fetches(), &["web_fetch"]),
            (shell == Bash::None, &SHELL_TOOLS),
            (!tools.edits(), &EDIT_TOOLS),
        ]);
        launch.args([format!("--excluded-tools={}", excluded.join(","))]);
    }
    if !tools.restricted() {
        return launch.args(["--allow-all-tools"]);
    }
    let commands = match shell {
        Bash::All => vec!["shell".to_owned()],
        Bash::None => Vec::new(),
        Bash::List(commands) => {
            let has_arguments =
                |command: &&String| command.split_once(' ').is_some_and(|(name, _)| name != "git" && name != "gh");
            launch.warnings.extend(commands.iter().filter(has_arguments).map(|command| {
                format!(
                    "Copilot CLI knows commands by name, or by git's and gh's subcommands, so it may deny {command:?}"
                )
            }));
            commands.iter().map(|command| format!("shell({command}:*)")).collect()
        }
    };
    let allowed = commands.iter().map(String::as_str).chain(servers).chain(tools.edits().then_some("write"));
    launch.args(allowed.map(|tool| format!("--allow-tool={tool}")));
}
