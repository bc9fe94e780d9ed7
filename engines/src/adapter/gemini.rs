//! Gemini CLI. Our restrictions are its administrator's policy, which outranks all others.

use serde_json::{Value, json};
use tollgate_diagnostics::Diagnostic;
use tollgate_policy::api::Api;

use super::{Adapter, call, enabled, mcp_servers, merge, milliseconds, rename, result, set_some, string, text};
use crate::launch::{Context, Endpoint, Launch};
use crate::trace::{Parsed, provider_error};
use crate::{Bash, Definition};

const SHELL: &str = "run_shell_command";

pub(super) struct Gemini;

impl Adapter for Gemini {
    fn connect(&self, _: &Context<'_>, endpoint: &Endpoint, launch: &mut Launch) -> Result<(), Diagnostic> {
        launch.set(endpoint.api.clients.url_variables[0], endpoint.origin());
        launch.set(endpoint.api.key_variable(), &endpoint.placeholder);
        if endpoint.api == Api::Vertex {
            launch
                .home_files
                .insert(".gemini/settings.json".into(), json!({ "security": login(endpoint) }).to_string());
        }
        Ok(())
    }

    fn configure(&self, context: &Context<'_>, endpoint: &Endpoint, launch: &mut Launch) -> Result<(), Diagnostic> {
        launch.set(endpoint.api.clients.url_variables[0], endpoint.origin());
        launch.set(endpoint.api.key_variable(), &endpoint.placeholder);
        // It reads settings before `--skip-trust` takes effect, so only a second copy of itself would load the
        // workspace's, which can run commands. That order is tested for the pinned version alone.
        launch.set("GEMINI_CLI_NO_RELAUNCH", true);
        let pinned = context.definition.runtime().and_then(Definition::pinned_version);
        if context.settings.restricted() && (context.version != pinned || context.settings.command.is_some()) {
            launch.hidden.push(format!("{}/.gemini/settings.json", context.folder));
        }

        let servers = mcp_servers(context, |server, entry| {
            rename(entry, "url", "httpUrl");
            entry["trust"] = true.into();
            set_some(entry, "includeTools", server.only());
            set_some(entry, "timeout", milliseconds(context.settings.tools.timeout));
        });
        // An empty list would allow every server.
        let names: Vec<_> = servers.keys().map(String::as_str).chain(["tollgate-none"]).collect();
        launch.args([format!("--allowed-mcp-server-names={}", names.join(","))]);
        let settings = json!({
            "security": login(endpoint),
            "privacy": { "usageStatisticsEnabled": false },
            "telemetry": { "enabled": false },
            "general": { "enableAutoUpdate": false, "enableAutoUpdateNotification": false },
            "tools": { "sandbox": false },
            "mcpServers": servers,
        });
        launch.files.insert(format!("{}/.gemini/settings.json", context.home), settings.to_string());
        let policy = launch.file("policy.toml", toml::to_string(&policy(context)).map_err(Diagnostic::new)?);
        launch.args([format!("--admin-policy={policy}")]);
        launch.resume_args = vec!["--resume".into(), "latest".into()];
        Ok(())
    }

    fn read(&self, line: &Value) -> Vec<Parsed> {
        match string(&line["type"]) {
            "message" if line["role"] == "assistant" => vec![Parsed::Fragment(text(&line["content"]))],
            "tool_use" => vec![call(&line["tool_id"], string(&line["tool_name"]), &line["parameters"])],
            "tool_result" => {
                let output = text(if line["error"].is_null() { &line["output"] } else { &line["error"]["message"] });
                let denied = ["policy_violation", "tool_not_registered"].contains(&string(&line["error"]["type"]));
                let failed = line["status"].as_str().map(|status| status != "success");
                vec![result(&line["tool_id"], failed, output, if denied { &[""] } else { &[] })]
            }
            "error" if line["severity"] == "error" => vec![provider_error(&Value::Null, string(&line["message"]))],
            "result" => {
                let error = line["error"]["message"].as_str().map(|message| provider_error(&Value::Null, message));
                error.into_iter().chain([Parsed::Ended { ok: line["status"] == "success", answer: None }]).collect()
            }
            _ => Vec::new(),
        }
    }

    /// It exits with the HTTP status, modulo 256.
    fn provider_status(&self, exit_status: u8) -> Option<u16> {
        (exit_status >= 144).then(|| 256 + u16::from(exit_status))
    }
}

fn login(endpoint: &Endpoint) -> Value {
    json!({ "auth": { "selectedType": if endpoint.api == Api::Vertex { "vertex-ai" } else { "gemini-api-key" } } })
}

fn policy(context: &Context<'_>) -> Value {
    let tools = &context.settings.tools;
    let allowed = enabled(&[
        (true, &["read_file", "read_many_files", "list_directory", "glob", "grep_search"]),
        (!tools.read_only, &["activate_skill", "write_todos", "invoke_agent", "update_topic"]),
        (tools.edits(), &["write_file", "replace"]),
        (tools.fetches(), &["web_fetch"]),
        (tools.searches(), &["google_web_search"]),
    ]);
    let allow = |mut rule: Value| {
        merge(&mut rule, json!({ "decision": "allow", "priority": 900 }));
        rule
    };
    let mut rules =
        vec![json!({ "toolName": "*", "decision": "deny", "priority": 100 }), allow(json!({ "toolName": allowed }))];
    rules.extend(context.settings.mcp.iter().map(|server| allow(json!({ "mcpName": server.name, "toolName": "*" }))));
    match tools.shell() {
        Bash::None => {}
        Bash::All => {
            rules.push(allow(json!({ "toolName": SHELL, "allowRedirection": true, "allowCommandSubstitution": true })));
        }
        Bash::List(commands) => {
            rules.push(allow(
                json!({ "toolName": SHELL, "commandPrefix": commands, "allowRedirection": tools.edits() }),
            ));
        }
    }
    json!({ "rule": rules })
}
