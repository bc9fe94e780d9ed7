//! The settings that shape jobs, and the author's own jobs.

use tollgate_engines::Settings;

use super::{Checker, Workflow, permissions, steps};
use crate::expression;
use crate::host::is_made_of;
use crate::yaml::{Field, Node, Table, map};

pub(crate) const BUILT_IN_JOBS: [&str; 8] = [
    "pre_activation",
    "activation",
    "agent",
    "detection",
    "safe_outputs",
    "update_cache_memory",
    "push_repo_memory",
    "conclusion",
];

pub(super) const DEFAULT_RUNNER: &str = "ubuntu-latest";

const MAX_JOBS: usize = 256;

const JOB_KEYS: [&str; 17] = [
    "name",
    "needs",
    "if",
    "runs-on",
    "permissions",
    "environment",
    "concurrency",
    "timeout-minutes",
    "continue-on-error",
    "strategy",
    "container",
    "services",
    "outputs",
    "env",
    "defaults",
    "uses",
    "with",
];

impl Checker<'_> {
    pub(super) fn jobs(&self, workflow: &mut Workflow) {
        let top = self.top;
        workflow.condition = top.get("if").text().and(top.get("if").cloned());
        workflow.small_runner = top.get("runs-on-slim").cloned().unwrap_or(DEFAULT_RUNNER.into());
        workflow.concurrency = for_commands_only(concurrency(&top.get("concurrency"), workflow), workflow);
        self.env(workflow);
        let agent = &mut workflow.agent;
        let settings = top.pass(&["runs-on", "environment", "container", "services"]);
        agent.settings = map!["runs-on" => DEFAULT_RUNNER].with(&settings);
        require_linux(&top.get("runs-on"));
        if top.get("container").is_set() {
            let hint = "Docker refuses them by default; `tollgate doctor` in the container prints the options to add";
            top.get("container").warn("the sandbox needs user namespaces inside this container", hint);
        }
        agent.pre_steps = self.agent_steps(&top.get("pre-steps"));
        agent.steps = self.agent_steps(&top.get("steps"));
        agent.pre_agent_steps = self.agent_steps(&top.get("pre-agent-steps"));
        let last = [top.get("secret-masking").table().get("steps"), top.get("post-steps")];
        agent.post_steps = last.iter().flat_map(|field| self.agent_steps(field)).collect();
        if top.get("jobs").entries().len() > MAX_JOBS {
            top.get("jobs").error(format!("a workflow can have at most {MAX_JOBS} jobs"), "");
        }
        workflow.jobs = top.get("jobs").entries().iter().map(|(name, job)| self.job(name, job)).collect();
        let mut steps = workflow.jobs.entries().iter().flat_map(|job| job.value.items_of("steps"));
        workflow.plan.agent.keeps_files = !workflow.outputs.jobs.is_empty() || steps.any(steps::is_download);
        steps::check_gh_aw_scripts(&top.field, self.newly_strict);
    }

    fn env(&self, workflow: &mut Workflow) {
        let env = self.top.get("env");
        self.refuse_secrets(&env, "give it to the step or the MCP server that needs it");
        let agent = &mut workflow.plan.agent;
        agent.excluded_env = self.top.get("excluded-env").texts();
        for (name, value) in env.entries() {
            if name.starts_with("TOLLGATE_") {
                value.error("names that start with `TOLLGATE_` are Tollgate's own", "");
            }
            let is_secret = value.text().is_some() && value.value().is_some_and(expression::reads_a_credential);
            if is_secret { &mut agent.excluded_env } else { &mut agent.env }.push(name.into());
        }
        workflow.env = env.cloned().unwrap_or_default();
        // gh-aw sets these two unasked, so steps and cache keys read them.
        let id = workflow.plan.workflow.id().to_lowercase().replace('-', "");
        let branch = expression::wrap("github.event.repository.default_branch");
        let written = self.top.field.node.map(|all| all.to_json().to_string()).unwrap_or_default();
        for (name, value) in [("GH_AW_WORKFLOW_ID_SANITIZED", id), ("DEFAULT_BRANCH", branch)] {
            let is_read = ["$", "${", "env."].iter().any(|before| written.contains(&format!("{before}{name}")));
            workflow.env.set_some(name, (is_read && !env.child(name).is_set()).then_some(value));
        }
    }

    fn job(&self, name: &str, field: &Field<'_>) -> (String, Node) {
        let table = field.table();
        let built_in = name.replace('-', "_");
        if !BUILT_IN_JOBS.contains(&built_in.as_str()) {
            return (name.into(), custom_job(name, &table));
        }
        let mut additions =
            table.pass(&["needs", "if", "outputs", "timeout-minutes", "continue-on-error", "permissions"]);
        let runs_model = matches!(&*built_in, "agent" | "detection");
        if runs_model {
            permissions::refuse_writes(&table.get("permissions"));
        }
        for key in ["setup-steps", "pre-steps", "steps"] {
            let steps = if runs_model { self.agent_steps(&table.get(key)) } else { steps::read(&table.get(key)) };
            additions.set_some(key, Node::from(steps).filled());
        }
        (built_in, Node { span: field.span(), ..additions })
    }
}

pub(super) fn custom_job(name: &str, table: &Table<'_>) -> Node {
    if !is_made_of(name, "-_") || name.starts_with(|first: char| first.is_ascii_digit() || first == '-') {
        table.field.error("a job's name starts with a letter, and has only letters, digits, `-` and `_`", "");
    }
    let mut job = Node { span: table.field.span(), ..table.pass(&JOB_KEYS).with(&table.pass(&["secrets"])) };
    let steps =
        Vec::from_iter(["setup-steps", "pre-steps", "steps"].iter().flat_map(|key| steps::read(&table.get(key))));
    table.ignore("detection-gate", "the job runs as its own `needs` and `if` say");
    table.refuse("restore-memory", "read the memory in `steps`, which run once it is in place");
    if steps.is_empty() != table.get("uses").is_set() {
        table.field.error("a job needs either `steps` or `uses`", "");
    }
    if !steps.is_empty() {
        job.set("runs-on", table.get("runs-on").or(table.get("runner")).cloned().unwrap_or(DEFAULT_RUNNER.into()));
        job.set("steps", steps);
    }
    job
}

pub(super) fn require_linux(runner: &Field<'_>) {
    let labels = runner.value().map_or(&[][..], Node::items).iter().filter_map(Node::text).map(str::to_ascii_lowercase);
    if labels.into_iter().any(|label| label.starts_with("macos") || label.starts_with("windows")) {
        runner.error("the sandbox needs Linux", "use `ubuntu-latest`, and do the other work in a job of its own");
    }
}

/// Runs about different issues, pull requests or branches do not wait for each other.
fn concurrency(field: &Field<'_>, workflow: &Workflow) -> Node {
    if field.value().is_some() && !field.is_map() {
        return field.text().into();
    }
    let has = |events: &[&str]| events.iter().any(|event| workflow.triggers.events.get(event).is_some());
    let on_pull_requests =
        has(&["pull_request", "pull_request_target", "pull_request_review", "pull_request_review_comment"]);
    let subjects = [
        (has(&["issues", "issue_comment"]), "github.event.issue.number"),
        (on_pull_requests, "github.event.pull_request.number"),
        (has(&["discussion", "discussion_comment"]), "github.event.discussion.number"),
    ];
    let mut subjects = Vec::from_iter(subjects.into_iter().filter_map(|(applies, number)| applies.then_some(number)));
    let is_by_branch = subjects == ["github.event.pull_request.number"] && !workflow.plan.gates.has_command();
    subjects.extend((is_by_branch && !has(&["workflow_call"])).then_some("github.ref"));
    if !subjects.is_empty() || has(&["workflow_call"]) {
        subjects.push("github.run_id");
    } else if has(&["push"]) {
        subjects.push("github.ref");
    }
    let table = field.table();
    // In a called workflow `github.workflow` is the caller's name, and sharing its group would deadlock.
    let name =
        if has(&["workflow_call"]) { workflow.plan.workflow.id().into() } else { expression::wrap("github.workflow") };
    let subject = (!subjects.is_empty()).then(|| expression::wrap(&subjects.join(" || ")));
    let parts = [Some("gh-aw".into()), Some(name), subject, table.get("job-discriminator").text()];
    // Actions refuses a queue that also cancels.
    let is_own = table.get("group").is_set() | (table.get("queue").choice(&["single", "max"]) == Some("max"));
    let is_superseded = has(&["pull_request", "pull_request_target"]) && !workflow.plan.gates.has_command() && !is_own;
    let group = Vec::from_iter(parts.into_iter().flatten()).join("-");
    map!["group" => group, "cancel-in-progress" => is_superseded.then_some(true)].with(&table.pass(&[
        "group",
        "cancel-in-progress",
        "queue",
    ]))
}

/// Every comment starts a run of a workflow that has a command, though most are skipped at once. Those get a group of
/// their own, so that they neither cancel a real run nor take its place in the queue.
fn for_commands_only(mut concurrency: Node, workflow: &Workflow) -> Node {
    let mut conditions = workflow.triggers.is_wanted.clone();
    let cancels = concurrency.get("cancel-in-progress").is_some_and(|it| !it.is(false));
    if cancels && workflow.plan.gates.slash_command.is_some() && !workflow.plan.gates.roles.is_empty() {
        // The gate refuses a stranger's command, but only after the run has cancelled the one before it.
        let members = r#"fromJSON('["OWNER","MEMBER","COLLABORATOR"]')"#;
        conditions
            .push(format!("!github.event.comment || contains({members}, github.event.comment.author_association)"));
    }
    let group = if concurrency.is_map() { concurrency.slot("group") } else { &mut concurrency };
    if let Some((name, is_wanted)) = group.text().zip(expression::all(&conditions)) {
        *group = format!("{name}{}", expression::wrap(&format!("!({is_wanted}) && github.run_id || ''"))).into();
    }
    concurrency
}

/// The runtime that an engine needs, unless it is a program of its own.
pub(super) fn runtime_for(settings: &Settings) -> Option<&'static str> {
    let behaviors = settings.definition().ok()?.behaviors;
    let installation = behaviors.installation.filter(|_| settings.command.is_none())?;
    let needs_node = installation.minimum_node.is_some() || installation.include_node_setup;
    if installation.package_manager == "venv" { Some("python") } else { needs_node.then_some("node") }
}
