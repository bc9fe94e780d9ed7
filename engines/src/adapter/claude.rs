//! Claude Code.

use serde_json::{Map, Value, json};
use tollgate_diagnostics::Diagnostic;
use tollgate_dialects::Dialect;
use tollgate_policy::api::Api;
use tollgate_policy::models::ModelRules;

use super::{Adapter, call, enabled, items, mcp_servers, milliseconds, result, said, string, task, text};
use crate::launch::{Context, Endpoint, Launch};
use crate::trace::{Event, Parsed, provider_error};
use crate::{Bash, PermissionMode};

const DENIALS: [&str; 4] = ["Permission to use", "requested permissions", "No such tool available", "was blocked"];

pub(super) struct Claude;

impl Adapter for Claude {
    fn connect(&self, context: &Context<'_>, endpoint: &Endpoint, launch: &mut Launch) -> Result<(), Diagnostic> {
        launch.set("ANTHROPIC_BASE_URL", endpoint.origin());
        launch.set("ANTHROPIC_API_KEY", &endpoint.placeholder);
        model_and_settings(context, endpoint, launch);
        Ok(())
    }

    fn configure(&self, context: &Context<'_>, endpoint: &Endpoint, launch: &mut Launch) -> Result<(), Diagnostic> {
        let settings = context.settings;
        let workflows =
            if settings.dynamic_workflows { "CLAUDE_CODE_WORKFLOWS" } else { "CLAUDE_CODE_DISABLE_WORKFLOWS" };
        launch.set(workflows, 1);
        let timeouts = [("MCP_TOOL_TIMEOUT", settings.tools.timeout), ("MCP_TIMEOUT", settings.tools.startup_timeout)];
        for (name, seconds) in timeouts {
            launch.env.extend(milliseconds(seconds).map(|time| (name.to_owned(), time.to_string())));
        }
        tools(context, launch);
        self.connect(context, endpoint, launch)?;

        let servers = mcp_servers(context, |_, entry| {
            entry["type"] = if entry["url"].is_null() { "stdio" } else { "http" }.into();
        });
        let servers = launch.file("mcp.json", json!({ "mcpServers": servers }));
        launch.args(["--mcp-config", &servers]);
        launch.args(context.plugins.iter().flat_map(|plugin| ["--plugin-dir", plugin]));
        launch.args(context.effort.iter().flat_map(|effort| ["--effort", effort]));
        launch.args(settings.bare.then_some("--bare"));
        // The answer is a tool's input, which must be an object.
        if let Some(schema) = settings.schema.as_ref().filter(|schema| schema["type"] == "object") {
            launch.args(["--json-schema", &schema.to_string()]);
            launch.enforces_schema = true;
        }
        // Edits are allowed by name, so all that `acceptEdits` would add to a list is commands such as `rm` and `mv`.
        let widens = |mode: &PermissionMode| {
            settings.tools.read_only || (*mode == PermissionMode::AcceptEdits && settings.tools.restricted())
        };
        let mode = json!(settings.permission_mode.filter(|mode| !widens(mode)).unwrap_or(PermissionMode::DontAsk));
        launch.args(["--permission-mode", string(&mode)]);
        launch.resume_args = vec!["--continue".into()];
        Ok(())
    }

    fn read(&self, line: &Value) -> Vec<Parsed> {
        let blocks = items(&line["message"]["content"]).iter();
        match (string(&line["type"]), string(&line["subtype"])) {
            // The CLI words its own errors as the model's messages. The result repeats them.
            ("assistant", _) if !line["error"].is_null() => Vec::new(),
            ("assistant" | "user", _) => blocks.filter_map(|block| read_block(line, block)).collect(),
            ("system", "api_retry") => vec![provider_error(&line["error_status"], string(&line["error"]))],
            ("system", "task_started") => vec![task(&line["task_id"], "started", &line["description"])],
            ("system", "task_notification") => vec![task(&line["task_id"], string(&line["status"]), &line["summary"])],
            ("result", subtype) if line["is_error"] == true => {
                let causes: Vec<_> =
                    items(&line["errors"]).iter().chain([&line["result"]]).filter_map(Value::as_str).collect();
                let message = if causes.is_empty() { subtype.to_owned() } else { causes.join("; ") };
                vec![provider_error(&line["api_error_status"], &message), Parsed::Ended { ok: false, answer: None }]
            }
            ("result", _) => {
                let structured = line.get("structured_output").filter(|output| !output.is_null()).map(Value::to_string);
                vec![Parsed::Ended { ok: true, answer: structured.or(line["result"].as_str().map(String::from)) }]
            }
            _ => Vec::new(),
        }
    }

    fn only_dialect(&self) -> Option<Dialect> {
        Some(Dialect::Messages)
    }
}

fn read_block(line: &Value, block: &Value) -> Option<Parsed> {
    Some(match string(&block["type"]) {
        "text" if line["type"] == "user" => return None,
        "text" if line["parent_tool_use_id"].is_string() => {
            Parsed::Event(Event::Message { role: "subagent".into(), text: text(&block["text"]) })
        }
        "text" => said(string(&block["text"])),
        "tool_use" => call(&block["id"], string(&block["name"]), &block["input"]),
        "tool_result" => {
            result(&block["tool_use_id"], Some(block["is_error"] == true), text(&block["content"]), &DENIALS)
        }
        _ => return None,
    })
}

fn tools(context: &Context<'_>, launch: &mut Launch) {
    let (settings, tools) = (context.settings, &context.settings.tools);
    let shell = tools.shell();
    let available = enabled(&[
        (true, &["Read", "Grep", "Glob"]),
        (!tools.read_only, &["Task", "Agent", "TodoWrite", "Skill", "TaskOutput", "TaskStop"]),
        (shell != Bash::None, &["Bash"]),
        (tools.edits(), &["Edit", "Write", "NotebookEdit"]),
        (tools.fetches(), &["WebFetch"]),
        (tools.searches(), &["WebSearch"]),
        (settings.dynamic_workflows && !tools.read_only, &["Workflow"]),
    ]);
    launch.args(["--tools", &available.join(",")]);

    let commands = if let Bash::List(commands) = &shell { commands.as_slice() } else { &[] };
    launch.args(["--allowedTools"]);
    launch.args(available.iter().filter(|tool| **tool != "Bash" || shell == Bash::All));
    launch.args(commands.iter().map(|command| format!("Bash({command}:*)")));
    for server in &settings.mcp {
        match server.only() {
            Some(tools) => launch.args(tools.iter().map(|tool| format!("mcp__{}__{tool}", server.name))),
            None => launch.args([format!("mcp__{}", server.name)]),
        }
    }

    if settings.restricted() {
        // The workspace's settings could allow more, and its hooks run commands. Its instructions still apply.
        launch.args(["--setting-sources", "user"]);
        let imports = ["CLAUDE.md", ".claude/CLAUDE.md"].map(|name| format!("{}/{name}", context.folder));
        let imports = imports.iter().filter(|path| (context.existing)(path).is_some());
        let imports: String = imports.map(|path| format!("@{}\n", path.replace(' ', "\\ "))).collect();
        launch.files.insert(format!("{}/.claude/CLAUDE.md", context.home), imports);
        launch.files.insert(format!("{}/.claude/settings.json", context.home), "{}".into());
    }
}

fn model_and_settings(context: &Context<'_>, endpoint: &Endpoint, launch: &mut Launch) {
    let on_copilot = endpoint.api == Api::Copilot;
    let is_users = context.settings.args.iter().any(|arg| arg == "--settings" || arg.starts_with("--settings="));
    // The CLI knows a model by Anthropic's spelling, and would take `claude-opus-4.7` for Opus 4.
    let spell = |model: &str| {
        if on_copilot && !is_users && model.starts_with("claude") { model.replace('.', "-") } else { model.to_owned() }
    };
    if let Some(model) = &endpoint.model {
        launch.args(["--model", &spell(model)]);
    }
    // The check before a fetch asks a host of Anthropic's. The host list decides instead.
    let mut flag_settings = json!({ "skipWebFetchPreflight": true });
    if on_copilot {
        let claudes = endpoint.offered.iter().chain(&endpoint.model).filter(|model| model.starts_with("claude"));
        let overrides: Map<_, _> = claudes.map(|model| (spell(model), model.as_str().into())).collect();
        flag_settings["modelOverrides"] = overrides.into();
        launch.set_default("CLAUDE_CODE_DISABLE_EXPERIMENTAL_BETAS", 1);
        // Sub-agents and side calls ask for a family, whose default Copilot may not offer.
        for family in ["sonnet", "opus", "haiku"] {
            let newest = ModelRules::default().resolve("copilot", Api::Copilot, family, &endpoint.offered);
            let name = format!("ANTHROPIC_DEFAULT_{}_MODEL", family.to_uppercase());
            launch.set_default(&name, spell(newest.as_deref().unwrap_or(endpoint.model())));
        }
    }
    let on_bedrock = endpoint.api == Api::Bedrock;
    launch.set("CLAUDE_CODE_USE_BEDROCK", u8::from(on_bedrock));
    if on_bedrock {
        launch.set("ANTHROPIC_BEDROCK_BASE_URL", endpoint.origin());
        launch.set("CLAUDE_CODE_SKIP_BEDROCK_AUTH", 1);
    }
    // A workspace's settings can set variables, but not over these.
    let fixed = [
        "ANTHROPIC_BASE_URL",
        "ANTHROPIC_BEDROCK_BASE_URL",
        "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC",
        "CLAUDE_CODE_DISABLE_WORKFLOWS",
    ];
    flag_settings["env"] = fixed.iter().filter_map(|name| Some((*name, launch.env.get(*name)?.clone()))).collect();
    if !is_users {
        launch.args(["--settings", &flag_settings.to_string()]);
    } else if on_copilot {
        let warning = "you pass --settings, so Claude Code gets no modelOverrides map for Copilot's model names";
        launch.warnings.push(format!("{warning}; add one to your settings"));
    }
}
