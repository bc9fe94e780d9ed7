//! Codex.

use serde_json::{Value, json};
use tollgate_diagnostics::Diagnostic;
use tollgate_dialects::Dialect;

use super::{Adapter, call, items, mcp_servers, merge, rename, result, said, set_some, string, task, text};
use crate::Bash;
use crate::launch::{Context, Endpoint, Launch};
use crate::trace::{Parsed, provider_error};

pub(super) struct Codex;

impl Adapter for Codex {
    fn connect(&self, _: &Context<'_>, endpoint: &Endpoint, launch: &mut Launch) -> Result<(), Diagnostic> {
        launch.args(["--config", &format!("model_providers.tollgate.base_url={}", json!(endpoint.versioned()))]);
        launch.set("CODEX_API_KEY", &endpoint.placeholder);
        Ok(())
    }

    fn configure(&self, context: &Context<'_>, endpoint: &Endpoint, launch: &mut Launch) -> Result<(), Diagnostic> {
        let (settings, tools) = (context.settings, &context.settings.tools);
        let servers = mcp_servers(context, |server, entry| {
            rename(entry, "headers", "http_headers");
            merge(entry, json!({ "default_tools_approval_mode": "approve", "required": true }));
            set_some(entry, "enabled_tools", server.only());
            set_some(entry, "tool_timeout_sec", tools.timeout);
            set_some(entry, "startup_timeout_sec", tools.startup_timeout);
        });
        // Codex ignores OPENAI_BASE_URL, and its own provider tries WebSocket first.
        let mut provider = json!({ "name": "Tollgate", "base_url": endpoint.versioned(), "env_key": "CODEX_API_KEY", "wire_api": "responses" });
        set_some(
            &mut provider,
            "http_headers",
            settings.user_agent.as_ref().map(|agent| json!({ "User-Agent": agent })),
        );
        let mut ours = json!({
            "model_provider": "tollgate",
            "model_providers": { "tollgate": provider },
            "approval_policy": "never",
            "web_search": if tools.searches() { "live" } else { "disabled" },
            "check_for_update_on_startup": false,
            "analytics": { "enabled": false },
            "features": { "apps": false, "plugins": !context.plugins.is_empty(), "remote_plugin": false },
            "mcp_servers": servers,
        });
        set_some(&mut ours, "model_reasoning_effort", context.effort);
        set_some(&mut ours, "developer_instructions", settings.rules.as_deref());
        launch.has_rules = true;
        let invalid = |error: &dyn std::fmt::Display| Diagnostic::new(format!("engine.config: {error}"));
        let mut config: Value =
            toml::from_str(settings.config.as_deref().unwrap_or_default()).map_err(|it| invalid(&it))?;
        merge(&mut config, ours);
        launch.home_files.insert(".codex/config.toml".into(), toml::to_string(&config).map_err(|it| invalid(&it))?);
        launch.set("CODEX_API_KEY", &endpoint.placeholder);

        // Codex reads through its shell, so to be read-only it keeps that, inside a sandbox of its own.
        launch.args(["--sandbox", if tools.read_only { "read-only" } else { "danger-full-access" }]);
        if !tools.read_only && tools.shell() == Bash::None {
            launch.args(["--disable", "shell_tool"]);
        }
        if let Some(schema) = settings.schema.as_ref().filter(|schema| schema["type"] == "object" && is_strict(schema))
        {
            let path = launch.file("schema.json", schema);
            launch.args(["--output-schema", &path]);
            launch.enforces_schema = true;
        }
        plugins(context, launch);
        launch.resume_args = ["resume", "--last", "-"].map(String::from).into();
        Ok(())
    }

    fn read(&self, line: &Value) -> Vec<Parsed> {
        match string(&line["type"]) {
            "item.started" => read_item(&line["item"], false),
            "item.completed" => read_item(&line["item"], true),
            "error" => vec![provider_error(&Value::Null, string(&line["message"]))],
            "turn.failed" => {
                let error = provider_error(&Value::Null, string(&line["error"]["message"]));
                vec![error, Parsed::Ended { ok: false, answer: None }]
            }
            "turn.completed" => vec![Parsed::Ended { ok: true, answer: None }],
            _ => Vec::new(),
        }
    }

    fn only_dialect(&self) -> Option<Dialect> {
        Some(Dialect::Responses)
    }
}

fn read_item(item: &Value, completed: bool) -> Vec<Parsed> {
    let (name, input, output) = match string(&item["type"]) {
        "agent_message" if completed => return vec![said(string(&item["text"]))],
        "command_execution" => {
            ("shell".to_owned(), json!({ "command": item["command"] }), text(&item["aggregated_output"]))
        }
        "file_change" => ("apply_patch".to_owned(), item["changes"].clone(), String::new()),
        "web_search" => ("web_search".to_owned(), json!({ "query": item["query"] }), String::new()),
        "mcp_tool_call" => (
            format!("mcp__{}__{}", string(&item["server"]), string(&item["tool"])),
            item["arguments"].clone(),
            text(&item["result"]["content"]) + string(&item["error"]["message"]),
        ),
        "collab_tool_call" if completed => return vec![task(&item["id"], string(&item["tool"]), &item["prompt"])],
        _ => return Vec::new(),
    };
    let failed = item["status"].as_str().map(|status| status != "completed");
    let denials: &[&str] = if item["status"] == "declined" { &[""] } else { &[] };
    let ending = completed.then(|| result(&item["id"], failed, output, denials));
    [call(&item["id"], &name, &input)].into_iter().chain(ending).collect()
}

/// OpenAI enforces only closed objects whose every property is required, and few keywords. It refuses the rest.
fn is_strict(schema: &Value) -> bool {
    const KEYWORDS: [&str; 9] =
        ["type", "properties", "required", "additionalProperties", "items", "enum", "description", "title", "$schema"];
    let is_plain = schema.as_object().is_some_and(|keys| keys.keys().all(|key| KEYWORDS.contains(&key.as_str())));
    let is_required = |name: &String| items(&schema["required"]).iter().any(|required| required == name);
    is_plain
        && match string(&schema["type"]) {
            "object" => {
                let properties = schema["properties"].as_object();
                schema["additionalProperties"] == false
                    && properties
                        .is_some_and(|all| all.iter().all(|(name, inner)| is_required(name) && is_strict(inner)))
            }
            "array" => is_strict(&schema["items"]),
            scalar => !scalar.is_empty(),
        }
}

/// Codex installs plugins only from a marketplace, so they are put in a local one.
fn plugins(context: &Context<'_>, launch: &mut Launch) {
    if context.plugins.is_empty() {
        return;
    }
    let market = format!("{}/marketplace", context.home);
    let name_of = |plugin: &String| {
        let manifests = [".codex-plugin/plugin.json", ".claude-plugin/plugin.json", "plugin.json"];
        let manifest = manifests.iter().find_map(|manifest| (context.existing)(&format!("{plugin}/{manifest}")));
        let manifest: Value = manifest.and_then(|text| serde_json::from_str(&text).ok()).unwrap_or_default();
        manifest["name"].as_str().or(plugin.rsplit('/').next()).unwrap_or_default().to_owned()
    };
    let mut entries = Vec::new();
    for (index, plugin) in context.plugins.iter().enumerate() {
        launch.step(["cp", "-R", plugin, &format!("{market}/{index}")]);
        entries.push(json!({ "name": name_of(plugin), "source": { "source": "local", "path": format!("./{index}") } }));
    }
    let listing = json!({ "name": "tollgate", "plugins": entries });
    launch.home_files.insert("marketplace/.agents/plugins/marketplace.json".into(), listing.to_string());
    launch.step([context.program, "plugin", "marketplace", "add", &market]);
    for plugin in context.plugins {
        launch.step([context.program, "plugin", "add", &format!("{}@tollgate", name_of(plugin))]);
    }
}
