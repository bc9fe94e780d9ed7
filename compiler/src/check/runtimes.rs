//! `runtimes` and `cache`: the steps that set a job up.

use super::{Checker, Workflow, action, steps};
use crate::plan::Launch;
use crate::yaml::{Node, map};

/// The id, its action, the input that takes the version, the default version, the ecosystem that it opens, its
/// commands, and whether GitHub's runners come with some version of it.
const RUNTIMES: [(&str, &str, &str, &str, &str, &str, bool); 11] = [
    ("node", "actions/setup-node", "node-version", "24", "node", "node npm npx yarn pnpm", true),
    ("python", "actions/setup-python", "python-version", "3.12", "python", "python python3 pip pip3", true),
    ("go", "actions/setup-go", "go-version", "1.26", "go", "go", true),
    ("ruby", "ruby/setup-ruby", "ruby-version", "3.3", "ruby", "ruby gem bundle", true),
    ("java", "actions/setup-java", "java-version", "21", "java", "java javac mvn gradle", true),
    ("dotnet", "actions/setup-dotnet", "dotnet-version", "8.0", "dotnet", "dotnet", true),
    ("bun", "oven-sh/setup-bun", "bun-version", "1.1", "node", "bun bunx", false),
    ("deno", "denoland/setup-deno", "deno-version", "2.x", "deno", "deno", false),
    ("elixir", "erlef/setup-beam", "elixir-version", "1.17", "elixir", "elixir mix iex", false),
    ("haskell", "haskell-actions/setup", "ghc-version", "9.10", "haskell", "ghc ghci cabal stack", false),
    ("uv", "astral-sh/setup-uv", "version", "latest", "python", "uv uvx", false),
];

/// The step that sets up a runtime's usual version.
pub(super) fn usual(id: &str) -> Option<Node> {
    let (_, uses, input, version, ..) = RUNTIMES.into_iter().find(|(known, ..)| *known == id)?;
    Some(action(uses, map![input => version].with(&other_inputs(id))))
}

/// Adds the step for a runtime's usual version, unless the job has one for that runtime.
pub(super) fn require(id: &str, workflow: &mut Workflow) {
    let Some((_, uses, ..)) = RUNTIMES.into_iter().find(|(known, ..)| *known == id) else { return };
    let agent = &mut workflow.agent;
    let sets_it_up = |step: &Node| {
        step.get("uses")
            .and_then(Node::text)
            .is_some_and(|it| it.starts_with(uses) || it.contains(&format!("/setup-{id}@")))
    };
    if !agent.earlier_steps().chain(&agent.setup).any(sets_it_up) {
        agent.setup.extend(usual(id));
    }
}

/// The runtimes that the steps and the MCP servers run. As in gh-aw, one that the runner has is replaced only for a
/// script of one line: longer ones may count on the runner's own packages.
fn used(workflow: &Workflow) -> Vec<&'static str> {
    let agent = &workflow.agent;
    let steps = agent.steps.iter().chain(&agent.pre_agent_steps).chain(&agent.post_steps);
    let servers = workflow.plan.tools.servers.values().filter_map(|server| match &server.launch {
        Launch::Stdio { command, .. } => Some(command.as_str()),
        _ => None,
    });
    let scripts = Vec::from_iter(steps.filter_map(|step| step.get("run")?.text()).chain(servers));
    let is_used = |names: &str, is_installed: bool| {
        let scripts = scripts.iter().filter(|script| !is_installed || !script.contains('\n'));
        let mut programs =
            scripts.flat_map(|script| steps::commands(script)).filter_map(|words| words.first().copied());
        programs.any(|program| names.split(' ').any(|name| name == program))
    };
    RUNTIMES
        .into_iter()
        .filter_map(|(id, .., names, is_installed)| is_used(names, is_installed).then_some(id))
        .collect()
}

/// What an action requires, and no automatic cache: the agent could leave something in it for other workflows.
fn other_inputs(id: &str) -> Node {
    match id {
        "node" => map!["package-manager-cache" => false],
        "go" => map!["cache" => false],
        "uv" => map!["enable-cache" => false],
        "bun" => map!["no-cache" => true],
        "java" => map!["distribution" => "temurin"],
        "elixir" => map!["otp-version" => "27"],
        _ => Node::empty_map(),
    }
}

impl Checker<'_> {
    /// Returns the ecosystems that the runtimes open.
    pub(super) fn runtimes(&self, workflow: &mut Workflow) -> Vec<String> {
        let mut ecosystems = Vec::new();
        for (id, field) in self.top.get("runtimes").entries().into_iter().filter(|(_, field)| field.is_on()) {
            let (table, known) = (field.table(), RUNTIMES.into_iter().find(|(known, ..)| *known == id));
            let (_, usual_action, input, usual_version, ecosystem, ..) =
                known.unwrap_or(("", "", "version", "latest", "", "", false));
            if known.is_none() && !table.get("action-repo").is_set() {
                let hint = format!("use one of {}, or name its `action-repo`", RUNTIMES.map(|(id, ..)| id).join(", "));
                // The format installs nothing for a name that it does not know, either.
                if id == "gh-aw" {
                    field.refuse("install it in `steps`")
                } else {
                    field.ignore(&hint)
                }
                table.pass(&["version", "if"]);
                continue;
            }
            let scripts = table.get("run-install-scripts");
            if scripts.flag() == Some(true) {
                let hint = "remove `run-install-scripts`";
                scripts.add(self.strict, "install scripts would run outside the sandbox", hint);
            }
            table.get("cooldown").ignore("Tollgate installs only pinned versions");
            let version = table.get("version").text().unwrap_or(usual_version.into());
            let (repository, tag) = (table.get("action-repo").text(), table.get("action-version"));
            let tag = if repository.is_some() { tag.required() } else { tag }.text();
            let uses = tag
                .map_or(usual_action.into(), |tag| format!("{}@{tag}", repository.as_deref().unwrap_or(usual_action)));
            let others = if repository.is_none() { other_inputs(id) } else { Node::default() };
            workflow.agent.setup.push(table.pass(&["if"]).with(&action(&uses, map![input => version].with(&others))));
            ecosystems.extend(known.map(|_| ecosystem.into()));
        }
        let is_declared = |id: &&str| self.top.get("runtimes").child(id).is_set();
        used(workflow).into_iter().filter(|id| !is_declared(id)).for_each(|id| require(id, workflow));
        for cache in self.top.get("cache").items() {
            let table = cache.table();
            let with = map![
                "key" => table.get("key").required().text(),
                "path" => table.get("path").required().lines(),
                "restore-keys" => table.get("restore-keys").lines(),
            ];
            let with = with.with(&table.pass(&["upload-chunk-size", "fail-on-cache-miss", "lookup-only"]));
            workflow.agent.setup.push(table.pass(&["name"]).with(&action("actions/cache", with)));
        }
        ecosystems
    }
}
