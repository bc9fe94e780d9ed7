//! `mcp-servers` and `mcp-scripts`.

use super::{Checker, Permissions, Workflow};
use crate::host::is_made_of;
use crate::plan::{Launch, McpScript, McpServer, ScriptInput, ScriptLanguage};
use crate::yaml::{Field, Node, Table};

const RESERVED: [&str; 3] = ["safeoutputs", "mcpscripts", "github"];
const DEFAULT_SCRIPT_SECONDS: u64 = 60;

impl Checker<'_> {
    pub(super) fn servers(&self, workflow: &mut Workflow) {
        let tools = &mut workflow.plan.tools;
        for (name, field) in self.top.get("mcp-servers").entries() {
            if RESERVED.contains(&name) {
                field.error(format!("`{name}` is the name of a built-in server"), "rename this one");
            }
            tools.servers.insert(name.into(), server(&field.table(), &workflow.agent.permissions));
        }
        for (name, field) in self.renamed(self.top.get("mcp-scripts"), self.top.get("safe-inputs")).entries() {
            if !is_made_of(name, "-_") {
                field.error("a tool's name has only letters, digits, `-` and `_`", "");
            }
            tools.scripts.insert(name.into(), script(&field.table()));
        }
    }
}

fn server(table: &Table<'_>, granted: &Permissions) -> McpServer {
    table.get("type").choice(&["stdio", "local", "http"]);
    table.pass(&["registry", "description"]);
    let container = table.get("container");
    let command = table.get("command").text();
    if container.is_set() || command.as_deref() == Some("docker") {
        table.pass(&["version", "entrypoint", "entrypointArgs", "mounts", "network", "proxy-args"]);
        let hint =
            "a container would run outside the sandbox; start the server with `command`, or as a service with a `url`";
        container.or(table.get("command")).refuse(hint);
    }
    let launch = if table.get("url").is_set() {
        let auth = table.get("auth").table();
        auth.get("type").choice(&["github-oidc"]);
        if auth.field.is_set() && !granted.contains_key("id-token") {
            auth.field.error("this needs the job's OIDC token", "add `id-token: write` to `permissions`");
        }
        let (url, audience) = (table.get("url").text().unwrap_or_default(), auth.get("audience").text());
        let oidc_audience = auth.field.is_set().then(|| audience.unwrap_or(url.clone()));
        table.get("env").ignore("a server at a URL is sent only its `headers`");
        Launch::Http { url, headers: table.get("headers").text_map(), oidc_audience }
    } else {
        if command.is_none() && !table.get("container").is_set() {
            table.field.error("an MCP server needs `command` or `url`", "");
        }
        Launch::Stdio {
            command: command.unwrap_or_default(),
            args: table.get("args").texts(),
            env: table.get("env").text_map(),
        }
    };
    let allowed = table.get("allowed").value().map(|_| table.get("allowed").texts());
    let optional = table.get("required").flag() == Some(false);
    McpServer { launch, allowed: allowed.filter(|names| !names.iter().any(|name| name == "*")), optional }
}

fn script(table: &Table<'_>) -> McpScript {
    table.get("go").refuse("write the tool with `run`, `script` or `py`");
    table.get("dependencies").refuse("install them in `steps`");
    let languages =
        [("run", ScriptLanguage::Shell), ("script", ScriptLanguage::Javascript), ("py", ScriptLanguage::Python)];
    let mut written = Vec::from_iter(languages.into_iter().filter_map(|(key, it)| Some((it, table.get(key).text()?))));
    if written.len() != 1 && !table.get("go").is_set() {
        table.field.error("a tool needs one of `run`, `script` and `py`", "");
    }
    let (language, code) = written.pop().unwrap_or_default();
    McpScript {
        description: table.get("description").required().text().unwrap_or_default(),
        inputs: table.get("inputs").entries().iter().map(|(name, field)| ((*name).into(), input(field))).collect(),
        language,
        code,
        env: table.get("env").text_map(),
        timeout_seconds: table.get("timeout").count(1..=86_400).unwrap_or(DEFAULT_SCRIPT_SECONDS),
    }
}

fn input(field: &Field<'_>) -> ScriptInput {
    let table = field.table();
    let kinds = ["string", "number", "integer", "boolean", "array", "object"];
    ScriptInput {
        kind: table.get("type").choice(&kinds).unwrap_or("string").into(),
        description: table.get("description").text().unwrap_or_default(),
        required: table.get("required").flag() == Some(true),
        default: table.get("default").value().map(Node::to_json),
        options: table.get("enum").items().iter().filter_map(Field::value).map(Node::to_json).collect(),
    }
}
