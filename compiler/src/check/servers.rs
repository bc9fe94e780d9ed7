//! `mcp-servers` and `mcp-scripts`.

use super::{Checker, Permissions, Workflow};
use crate::host::is_made_of;
use crate::plan::{Launch, McpScript, McpServer, ScriptInput, ScriptLanguage};
use crate::yaml::{Field, Node, Table};

const RESERVED: [&str; 3] = ["safeoutputs", "mcpscripts", "github"];
const OF_CONTAINERS: &str = "version entrypoint entrypointArgs mounts network proxy-args";
const DEFAULT_SCRIPT_SECONDS: u64 = 60;

impl Checker<'_> {
    pub(super) fn servers(&self, workflow: &mut Workflow) {
        let tools = &mut workflow.plan.tools;
        for (name, field) in self.top.get("mcp-servers").entries() {
            if RESERVED.contains(&name) {
                field.error(format!("`{name}` is the name of a built-in server"), "rename this one");
            }
            tools.servers.extend(server(&field.table(), &workflow.agent.permissions).map(|it| (name.into(), it)));
        }
        for (name, field) in self.top.get("mcp-scripts").entries() {
            if name == "mode" && !field.is_map() {
                field.ignore("the tools are always served over HTTP");
                continue;
            }
            if !is_made_of(name, "-_") {
                field.error("a tool's name has only letters, digits, `-` and `_`", "");
            }
            tools.scripts.insert(name.into(), script(&field.table()));
        }
    }
}

/// `None` for one that cannot be started.
fn server(table: &Table<'_>, granted: &Permissions) -> Option<McpServer> {
    table.get("type").or(table.get("mode")).choice(&["stdio", "local", "http"]);
    table.pass(&["registry", "description"]);
    let optional = table.get("required").flag() == Some(false);
    let allowed = table.get("allowed").value().map(|_| table.get("allowed").texts());
    let (url, command, container) = (table.get("url"), table.get("command"), table.get("container"));
    let launch = if container.is_set() || command.text().as_deref() == Some("docker") {
        super::containers::launch(table)?
    } else if url.is_set() == command.is_set() {
        table.field.error("an MCP server needs either `command` or `url`", "");
        table.pass(&["args", "env", "headers", "auth"]);
        return None;
    } else if url.is_set() {
        http(table, url.required().text()?, granted)
    } else {
        table.ignore(OF_CONTAINERS, "it is for a container; this server has the workflow's files and hosts");
        let (args, env) = (table.get("args").texts(), table.get("env").text_map());
        Launch::Stdio { command: command.required().text()?, args, env }
    };
    Some(McpServer { launch, allowed: allowed.filter(|names| !names.iter().any(|name| name == "*")), optional })
}

fn http(table: &Table<'_>, url: String, granted: &Permissions) -> Launch {
    let auth = table.get("auth").table();
    auth.get("type").choice(&["github-oidc"]);
    if auth.field.is_set() && !granted.contains_key("id-token") {
        auth.field.error("this needs the job's OIDC token", "add `id-token: write` to `permissions`");
    }
    let audience = auth.get("audience").text();
    let oidc_audience = auth.field.is_set().then(|| audience.unwrap_or(url.clone()));
    table.ignore("env version", "a server at a URL is sent only its `headers`");
    Launch::Http { url, headers: table.get("headers").text_map(), oidc_audience }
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
