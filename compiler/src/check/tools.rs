//! `tools`.

use tollgate_engines::Bash;
use tollgate_outputs::Config;

use super::{Checker, Token, Workflow, memory};
use crate::expression;
use crate::plan::{GitHubMode, GitHubTool, Playwright};
use crate::yaml::{Field, Table};

/// A list of commands always has these too.
const BASE_COMMANDS: [&str; 13] =
    ["echo", "printf", "ls", "pwd", "cat", "head", "tail", "grep", "wc", "sort", "uniq", "date", "yq"];
const GIT_COMMANDS: [&str; 8] = ["status", "checkout", "branch", "switch", "add", "rm", "commit", "merge"];

const TOOLSETS: &str = "default all action-friendly context repos issues pull_requests actions code_quality code_security \
    copilot copilot_issue_intents copilot_spaces dependabot discussions experiments gists git github_support_docs_search \
    governance labels notifications orgs projects search secret_protection security_advisories stargazers users";

const LACKING: &str = "agentic-workflows comment-memory drive-memory ledger qmd linear jira serena";

impl Checker<'_> {
    pub(super) fn tools(&self, workflow: &mut Workflow) {
        let table = self.top.get("tools").table();
        let changes_code = workflow.plan.outputs.as_ref().is_some_and(Config::changes_code);
        let tools = &mut workflow.plan.tools;
        let (github, token) = self.github(&table);
        tools.github = github;
        workflow.agent.github_token = token;
        tools.playwright = playwright(&table.get("playwright"));
        tools.cli_proxy = table.get("cli-proxy").table().field.is_on();
        self.servers(workflow);
        memory::read(self, &table, workflow);

        let (tools, own) = (&workflow.plan.tools, &mut workflow.plan.engine.tools);
        let uses_gh = tools.github.as_ref().is_some_and(|github| github.mode == GitHubMode::GhProxy);
        let mut needed = Vec::from_iter(GIT_COMMANDS.iter().filter(|_| changes_code).map(|verb| format!("git {verb}")));
        let bash = table.get("bash");
        let is_off = bash.is(false) || (bash.is_list() && bash.items().is_empty());
        if is_off && (uses_gh || !table.get("cli-proxy").is(false)) {
            let hint = "set `cli-proxy: false`, and leave `github.mode` at `local`";
            bash.add(self.newly_strict, "without bash, the agent cannot use a tool that is a command", hint);
        } else if !is_off {
            needed.extend(uses_gh.then(|| "gh".into()));
            needed.extend(tools.playwright.as_ref().map(|_| "playwright-cli".into()));
            let built_in = ["safeoutputs", "mcpscripts", "github"].map(String::from);
            let servers = built_in.into_iter().chain(tools.servers.keys().cloned());
            needed.extend(servers.filter(|_| tools.cli_proxy));
        }
        own.bash = match &bash {
            _ if !bash.is_set() || bash.is(true) => Bash::All,
            _ if is_off => Bash::List(needed),
            _ => Bash::List(BASE_COMMANDS.map(String::from).into_iter().chain(bash.texts()).chain(needed).collect()),
        };
        own.bash = own.shell();
        own.edit = !table.get("edit").table().field.is(false) || changes_code;
        own.web_fetch = table.get("web-fetch").table().field.is_on();
        own.web_search = table.get("web-search").table().field.is_on();
        if own.web_search {
            let message =
                "a provider's own search gets round the host list, and one such call can pass `max-ai-credits`";
            table.get("web-search").warn(message, "`web-fetch` keeps to both");
        }
        own.timeout = seconds(&table.get("timeout"));
        own.startup_timeout = seconds(&table.get("startup-timeout"));
        for tool in LACKING.split(' ').map(|key| table.get(key)).filter(Field::is_on) {
            tool.ignore("Tollgate does not have this tool, so the agent works without it");
        }
        table.ignore("grep glob view safety-prompt", "it is always on");
        self.work_queue(&table.get("work-queue"));
        // Earlier releases took any name with a map, and an empty one can restrict nothing.
        let why = "there is no such tool, so the agent works without it";
        table.ignore_others(|tool| tool.is_map() && tool.entries().is_empty(), why);
    }

    /// A workflow that only looks at the queue can do without it. One that gives or takes work cannot.
    fn work_queue(&self, field: &Field<'_>) {
        let has_settings = field.value().is_some_and(|node| node.entries().iter().any(|it| !it.value.is(false)));
        let dispatches = self.top.get("safe-outputs").child("dispatch-workflow").is_on();
        if field.is_on() && (has_settings || dispatches) {
            field.refuse("start the workers with `safe-outputs.dispatch-workflow`, and give each its work as inputs");
        } else if field.is_on() {
            field.ignore("Tollgate does not have this tool, so the agent works without it");
        }
    }

    fn github(&self, tools: &Table<'_>) -> (Option<GitHubTool>, Token) {
        let table = tools.get("github").table();
        let usual = "secrets.GH_AW_GITHUB_MCP_SERVER_TOKEN || secrets.GH_AW_GITHUB_TOKEN || github.token";
        let token = Token::read(&table).or_else(|| self.common_token());
        if table.field.is(false) {
            return (None, Token::default());
        }
        let integrity = table.get("min-integrity");
        let level = integrity.choice(&["none", "unapproved", "approved", "merged"]);
        if level == Some("none") && !tools.get("bash").is_set() {
            let hint = "say which commands it may run with `tools.bash`, or `bash: true` for all";
            integrity.add(self.newly_strict, "the agent reads what anyone writes, and has a shell by default", hint);
        }
        table.get("type").choice(&["local", "remote"]);
        let is_command =
            matches!(table.get("mode").choice(&["local", "remote", "gh-proxy", "cli"]), Some("gh-proxy" | "cli"));
        let toolsets = table.get("toolsets").or(table.get("toolset")).items();
        let repositories = table.get("allowed-repos").or(table.get("repos")).texts();
        let mut tool = GitHubTool {
            mode: if is_command { GitHubMode::GhProxy } else { GitHubMode::Mcp },
            toolsets: toolsets.iter().filter_map(toolset).collect(),
            lockdown: table.get("lockdown").flag(),
            allowed_repos: repositories,
            min_integrity: level.and_then(|level| serde_json::from_value(level.into()).ok()),
            blocked_users: table.get("blocked-users").texts(),
            trusted_users: table.get("trusted-users").texts(),
            approval_labels: table.get("approval-labels").texts(),
            ..GitHubTool::default()
        };
        allowed_tools(&table.get("allowed"), &mut tool);
        if !table.get("read-only").is(true) {
            table.get("read-only").ignore("the agent can only read GitHub; writes are `safe-outputs`");
        }
        table.ignore(
            "version docker_image_version args mounts features integrity-proxy endorsement-reactions endorser-min-integrity",
            "it is a setting of gh-aw's GitHub server",
        );
        table.ignore("private-to-public-flows", "the token and `allowed-repos` decide what the agent can read");
        table.refuse("disapproval-reactions disapproval-integrity bounded-queries bounded-agents", "remove it");
        if table.get("token-broker").is_on() {
            table.refuse("token-broker", "give the token with `github-token` or `github-app`");
        }
        (Some(tool), token.unwrap_or_else(|| Token::Expression(expression::wrap(usual))))
    }

    /// The top-level token, for the places that have none of their own.
    pub(super) fn common_token(&self) -> Option<Token> {
        let old = self.top.get("github-token");
        if old.is_set() {
            let hint = "set it under `on`, `tools.github` or `safe-outputs`";
            old.add(self.newly_strict, "`github-token` has moved", hint);
        }
        Token::app(&self.top.get("github-app")).or(Token::expression(&old))
    }
}

/// An unknown name opens nothing. It is kept, since an empty list would stand for the default one.
fn toolset(field: &Field<'_>) -> Option<String> {
    let (name, known) = (field.text()?.trim().to_ascii_lowercase(), Vec::from_iter(TOOLSETS.split(' ')));
    if known.contains(&name.as_str()) || tollgate_diagnostics::nearest(&name, known.iter().copied()).is_some() {
        return field.choice(&known).map(String::from);
    }
    field.warn(format!("there is no toolset `{name}`, so it adds no tools"), &format!("use {}", known.join(", ")));
    Some(name)
}

fn allowed_tools(field: &Field<'_>, tool: &mut GitHubTool) {
    let mut names = Vec::new();
    for item in field.items() {
        let table = item.table_or_shorthand();
        let (named, most) = (table.get("name"), table.get("max-calls").count(1..=u32::MAX.into()));
        let Some(name) = if item.is_map() { named.required() } else { item.clone() }.text() else { continue };
        tool.max_calls.extend(most.map(|most| (name.clone(), most)));
        names.push(name);
    }
    tool.allowed = (field.value().is_some() && !names.iter().any(|name| name == "*")).then_some(names);
}

fn playwright(field: &Field<'_>) -> Option<Playwright> {
    let table = field.table();
    let (mode, version) = (table.get("mode"), table.get("version"));
    // gh-aw once ran a server from an image, whose tags start with `v`.
    let is_server =
        mode.choice(&["cli", "mcp"]) == Some("mcp") || version.text().is_some_and(|it| it.starts_with("v1."));
    let server_keys = if is_server { "args docker_image_version mode version" } else { "args docker_image_version" };
    table.ignore(server_keys, "the agent runs `playwright-cli` from bash");
    table.ignore("browsers", "the runner's own Chrome is used, or a Chromium that a step installs");
    // `network` reads this.
    table.get("allowed_domains");
    let version = version.text().filter(|_| !is_server);
    field.is_on().then_some(Playwright { version })
}

fn seconds(field: &Field<'_>) -> Option<u64> {
    field.clone().unless_expression("it must be a number, so the default applies").count(1..=86_400)
}
