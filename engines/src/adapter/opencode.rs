//! OpenCode.

use std::path::Path;

use serde_json::{Value, json};
use tollgate_diagnostics::Diagnostic;
use tollgate_dialects::Dialect;

use super::{
    Adapter, call, enabled, items, mcp_servers, merge, milliseconds, rename, result, said, set_some, string, text,
};
use crate::Bash;
use crate::launch::{Context, Endpoint, Launch};
use crate::trace::{Parsed, provider_error};

pub(super) struct OpenCode;

impl Adapter for OpenCode {
    fn connect(&self, _: &Context<'_>, endpoint: &Endpoint, launch: &mut Launch) -> Result<(), Diagnostic> {
        let (config, model) = provider(endpoint);
        launch.set("OPENCODE_CONFIG_CONTENT", config);
        launch.args(["--model", &model]);
        Ok(())
    }

    fn configure(&self, context: &Context<'_>, endpoint: &Endpoint, launch: &mut Launch) -> Result<(), Diagnostic> {
        let (mut ours, model) = provider(endpoint);
        let servers = mcp_servers(context, |_, entry| {
            if entry["url"].is_null() {
                let command: Value = [&entry["command"]].into_iter().chain(items(&entry["args"])).cloned().collect();
                *entry = json!({ "type": "local", "command": command, "env": entry["env"].as_object().cloned().unwrap_or_default() });
                rename(entry, "env", "environment");
            } else {
                merge(entry, json!({ "type": "remote", "oauth": false }));
            }
            set_some(entry, "timeout", milliseconds(context.settings.tools.timeout));
        });
        let mut config = own_config(context)?;
        merge(
            &mut ours,
            json!({
                "autoupdate": false,
                "share": "disabled",
                "snapshot": false,
                "instructions": [format!("{}/AGENTS.md", context.folder)],
                "mcp": servers,
            }),
        );
        merge(&mut config, ours);
        launch.set("OPENCODE_CONFIG_CONTENT", config);
        launch.set("OPENCODE_PERMISSION", permissions(context));
        // The workspace's configuration could grant more, and its plugins and tools are code.
        launch.set("OPENCODE_DISABLE_PROJECT_CONFIG", 1);
        if context.settings.restricted() {
            launch.args(["--pure"]);
            hide_plugins(context, launch);
        } else {
            // Not when restricted, since a second start would load any plugin that the agent has written.
            launch.resume_args = vec!["--continue".into()];
        }
        // Unless its plugin kit looks installed, it asks npm for that at each start.
        let lock = json!({ "packages": { "": { "dependencies": { "@opencode-ai/plugin": "*" } } } });
        launch.home_files.insert(".config/opencode/package-lock.json".into(), lock.to_string());
        launch.home_files.insert(".config/opencode/node_modules/.keep".into(), String::new());
        launch.args(["--model", &model]);
        Ok(())
    }

    fn read(&self, line: &Value) -> Vec<Parsed> {
        let (part, state) = (&line["part"], &line["part"]["state"]);
        match string(&line["type"]) {
            "text" => vec![said(string(&part["text"]))],
            "tool_use" => {
                let name = string(&part["tool"]);
                let failed = state["status"].as_str().map(|status| status != "completed");
                let output = text(&state["output"]) + string(&state["error"]);
                let denials = ["unavailable tool", "prevents you from using", "rejected permission"];
                vec![call(&part["callID"], name, &state["input"]), result(&part["callID"], failed, output, &denials)]
            }
            "error" => {
                let error = &line["error"];
                let message = error["data"]["message"].as_str().unwrap_or(string(&error["name"]));
                vec![provider_error(&error["data"]["statusCode"], message)]
            }
            _ => Vec::new(),
        }
    }

    fn takes_config_file(&self) -> bool {
        true
    }
}

/// The configuration that leaves one provider, and its name for the model.
fn provider(endpoint: &Endpoint) -> (Value, String) {
    let (name, package) = match endpoint.dialect() {
        Dialect::Messages => ("anthropic", "@ai-sdk/anthropic"),
        Dialect::Gemini => ("google", "@ai-sdk/google"),
        Dialect::Responses => ("openai", "@ai-sdk/openai"),
        _ => ("tollgate", "@ai-sdk/openai-compatible"),
    };
    let model = endpoint.well_known_model();
    let options = json!({ "baseURL": endpoint.versioned(), "apiKey": endpoint.placeholder });
    let config = json!({
        "enabled_providers": [name],
        "disabled_providers": [],
        "provider": { name: { "npm": package, "options": options, "models": { &model: {} } } },
    });
    (config, format!("{name}/{model}"))
}

/// OpenCode has a second loader of plugins, which no switch turns off.
fn hide_plugins(context: &Context<'_>, launch: &mut Launch) {
    let names_plugins =
        |path: &String| (context.existing)(path).is_none_or(|text| text.contains("plugin") || text.contains("\\u"));
    for folder in Path::new(context.folder).ancestors().map(Path::display) {
        launch.hidden.extend(["plugin", "plugins"].map(|name| format!("{folder}/.opencode/{name}")));
        let configs = ["opencode.json", "opencode.jsonc", ".opencode/opencode.json", ".opencode/opencode.jsonc"];
        launch.hidden.extend(configs.iter().map(|name| format!("{folder}/{name}")).filter(names_plugins));
    }
}

/// The definition's `config-file`, less its permissions: the user's tools decide those.
fn own_config(context: &Context<'_>) -> Result<Value, Diagnostic> {
    let Some(file) = &context.definition.behaviors.config_file else { return Ok(json!({})) };
    let mut config: serde_json::Map<String, Value> = serde_json::from_str(&file.content)
        .map_err(|error| Diagnostic::new(format!("the definition's config-file is not a JSON object: {error}")))?;
    let drop_grants =
        |holder: &mut serde_json::Map<_, _>| holder.retain(|key, _| key != "permission" && key != "tools");
    drop_grants(&mut config);
    let agents = config.get_mut("agent").and_then(Value::as_object_mut).into_iter().flat_map(|all| all.values_mut());
    agents.filter_map(Value::as_object_mut).for_each(drop_grants);
    Ok(config.into())
}

/// The last rule that matches wins, so these objects are written in order.
fn permissions(context: &Context<'_>) -> String {
    let tools = &context.settings.tools;
    let rule = |name: &str, decision: &str| format!("{}:\"{decision}\"", Value::from(name));
    let allowed = enabled(&[
        (true, &["read", "glob", "grep", "list", "external_directory"]),
        (!tools.read_only, &["task", "skill", "todowrite", "doom_loop"]),
        (tools.shell() == Bash::All, &["bash"]),
        (tools.edits(), &["edit"]),
        (tools.fetches(), &["webfetch"]),
    ]);
    let mut rules = vec![rule("*", "deny")];
    for server in &context.settings.mcp {
        let names = server.only().map_or_else(|| vec!["*".to_owned()], <[String]>::to_vec);
        rules.extend(names.iter().map(|tool| rule(&format!("{}_{tool}", server.name), "allow")));
    }
    rules.extend(allowed.iter().map(|name| rule(name, "allow")));
    if let Bash::List(commands) = tools.shell() {
        let listed = commands.iter().flat_map(|start| [rule(start, "allow"), rule(&format!("{start} *"), "allow")]);
        let redirection = (!tools.edits()).then(|| rule("*>*", "deny"));
        let shell: Vec<_> = [rule("*", "deny")].into_iter().chain(listed).chain(redirection).collect();
        rules.push(format!("\"bash\":{{{}}}", shell.join(",")));
    }
    format!("{{{}}}", rules.join(","))
}
