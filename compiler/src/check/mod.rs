//! From the merged frontmatter to a typed workflow. Every key is read here, or refused.

mod budget;
mod checkout;
mod containers;
mod detection;
mod engine;
mod experiments;
mod federation;
mod jobs;
mod memory;
mod models;
mod name;
mod network;
mod observability;
mod outputs;
pub(crate) mod permissions;
mod provider;
mod runtimes;
mod sandbox;
mod servers;
mod skills;
mod steps;
mod token;
mod tools;
mod triggers;

use tollgate_policy::Document;

pub(crate) use self::checkout::CheckoutStep;
pub(crate) use self::detection::DetectionJob;
pub(crate) use self::jobs::BUILT_IN_JOBS;
pub(crate) use self::memory::CacheKey;
pub(crate) use self::outputs::OutputsJob;
pub(crate) use self::permissions::Permissions;
pub(crate) use self::provider::Keys;
pub(crate) use self::skills::LANDING;
pub(crate) use self::steps::is_download;
pub(crate) use self::token::Token;
pub(crate) use self::triggers::{SHORTHAND, Triggers};
use crate::expression::{self, Expression};
use crate::host::{Workspace, is_made_of};
use crate::plan::{self, Plan, VALUE_PREFIX};
use crate::report::{Report, Severity};
use crate::resolve::{FOREIGN, Resolved};
use crate::setup::Setup;
use crate::source::Source;
use crate::yaml::{Field, Node, Table, map};
use crate::{Options, prompt};

/// Any text in it may still hold Actions expressions.
#[derive(Default)]
pub(crate) struct Workflow {
    pub plan: Plan,
    pub policy: Document,
    pub description: Option<String>,
    pub labels: Vec<String>,
    pub redirect: Option<String>,
    pub run_name: Option<String>,
    pub triggers: Triggers,
    /// The top-level `if`.
    pub condition: Option<Node>,
    pub concurrency: Node,
    pub env: Node,
    /// For the jobs that run no model.
    pub small_runner: Node,
    pub agent: AgentJob,
    pub detection: Option<DetectionJob>,
    pub outputs: OutputsJob,
    /// The author's own jobs, and additions to those with a built-in name.
    pub jobs: Node,
}

#[derive(Default)]
pub(crate) struct AgentJob {
    pub permissions: Permissions,
    /// `runs-on`, `environment`, `container`, `services` and `concurrency`, as written.
    pub settings: Node,
    pub pre_steps: Vec<Node>,
    pub checkouts: Vec<CheckoutStep>,
    /// Runtimes and caches.
    pub setup: Vec<Node>,
    pub caches: Vec<CacheKey>,
    pub steps: Vec<Node>,
    /// These see a pull request's branch.
    pub pre_agent_steps: Vec<Node>,
    pub post_steps: Vec<Node>,
    pub keys: Keys,
    pub github_token: Token,
    /// The `OTEL_*` variables of the agent's step.
    pub tracing: Node,
}

/// What the checks of one workflow share.
struct Checker<'a> {
    top: &'a Table<'a>,
    path: &'a str,
    options: &'a Options,
    workspace: &'a Workspace<'a>,
    setup: &'a Setup,
    /// An error in strict mode, and otherwise a warning.
    strict: Severity,
    /// For rules that many working files are older than: an error only under `--strict`.
    newly_strict: Severity,
}

impl Checker<'_> {}

pub(crate) fn check(
    path: &str,
    resolved: Resolved,
    (options, setup): (&Options, &Setup),
    workspace: &Workspace<'_>,
    report: &Report,
) -> Workflow {
    let Resolved { mut frontmatter, definitions, prompt } = resolved;
    let mut paths = experiments::paths(&frontmatter);
    paths.extend(steps::OF_GH_AW.map(|(theirs, ours)| (theirs.into(), ours.into())));
    expression::rename(&mut frontmatter, &paths);
    check_expressions(&frontmatter, report);
    let top = Field::root(&frontmatter, report).table();
    let strict = Severity::error_if(top.get("strict").flag().unwrap_or(true) || options.strict);
    let checker = Checker {
        top: &top,
        path,
        options,
        workspace,
        setup,
        strict,
        newly_strict: Severity::error_if(options.strict),
    };
    let mut workflow = Workflow { plan: Plan { prompt, ..Plan::default() }, ..Workflow::default() };
    checker.identity(&mut workflow);
    checker.triggers(&mut workflow);
    checker.outputs(&mut workflow);
    checker.permissions(&mut workflow);
    checker.jobs(&mut workflow);
    checker.checkout(&mut workflow);
    checker.tools(&mut workflow);
    let mut hosts = checker.runtimes(&mut workflow);
    checker.models(&mut workflow);
    hosts.extend(checker.engine(&mut workflow, &definitions));
    checker.budget(&mut workflow);
    checker.sandbox(&mut workflow);
    checker.network(&mut workflow, hosts);
    checker.experiments(&mut workflow);
    checker.observability(&mut workflow);
    checker.unsupported();
    checker.prompt(&mut workflow);
    workflow
}

fn check_expressions(frontmatter: &Node, report: &Report) {
    frontmatter.visit("", &mut |key, node| {
        let text = node.text().filter(|_| key != "description").unwrap_or_default();
        let end_of_last = expression::find(text).last().map_or(0, |(range, _)| range.end);
        if expression::is_in(&text[end_of_last..]) {
            report.error(node.span, "an expression here is not closed", "end it with `}}`");
        }
        for source in expression::sources(key, text) {
            if let Err(why) = Expression::parse(source) {
                report.error(node.span, format!("`{}` is not an expression: {why}", source.trim()), "");
            }
        }
        if text.contains(VALUE_PREFIX) {
            report.error(node.span, format!("names that start with `{VALUE_PREFIX}` are Tollgate's own"), "");
        }
    });
}

impl Checker<'_> {
    fn identity(&self, workflow: &mut Workflow) {
        let top = self.top;
        let tracker = top.get("tracker-id");
        let source = Source::open(self.path, self.workspace, top.field.report);
        workflow.plan.workflow = plan::Workflow {
            file: self.path.into(),
            title: top.get("name").text().or(source.map(|source| name::implied(self.path, &source))),
            emoji: top.get("emoji").text(),
            source: top.get("source").text(),
            tracker_id: tracker.text(),
            commands: Vec::new(),
        };
        if tracker.text().is_some_and(|id| id.len() < 8 || !is_made_of(&id, "-_")) {
            tracker.expected::<()>("8 or more letters, digits, `-` and `_`");
        }
        // Without one, a run is titled after its issue or commit.
        workflow.run_name = top.get("run-name").text().or(workflow.plan.workflow.title.clone());
        workflow.description = top.get("description").text();
        workflow.labels = top.get("labels").texts();
        workflow.redirect = top.get("redirect").text();
        // These are for readers, and for the tools that install workflows. Tollgate never checks for updates.
        let _ = (top.get("intent").text(), top.get("resources").texts(), top.get("metadata").entries());
        let _ = (top.get("private").flag(), top.get("check-for-updates").flag(), top.get("source-sha").text());
    }

    fn unsupported(&self) {
        for (keys, hint) in [
            ("dependencies", "copy the packages' skills into the repository, and list them under `skills`"),
            ("enclaves", "run the private work in a job of its own"),
            ("token-broker", "grant `copilot-requests: write`, or store the token as a secret"),
            ("max-tool-calls", "bound the run with `max-turns`"),
        ] {
            self.top.refuse(keys, hint);
        }
        for (keys, why) in [
            ("max-tool-denials", "it applies only to `copilot-sdk`, and here the CLI runs; `max-turns` ends a loop"),
            ("evals graders", "the run is not graded"),
            ("runner", "the sandbox needs neither Docker nor root"),
            ("docker-image-pull-policy", "no image is pulled"),
            ("run-install-scripts", "install scripts never run outside the sandbox"),
            (FOREIGN, "it is not a setting of workflows"),
            ("lsp", "no language server is started"),
            ("threat-detection-suppress", "every finding counts"),
            ("secrets", "name a secret where it is used"),
            ("import-schema", "it is read only when the file is imported"),
        ] {
            self.top.ignore(keys, why);
        }
    }

    fn prompt(&self, workflow: &mut Workflow) {
        let (plan, report) = (&mut workflow.plan, self.top.field.report);
        let inlined = self.top.get("inlined-imports").flag() == Some(true);
        let template = prompt::read(plan, self.workspace, report, inlined);
        if prompt::is_blank(&template) {
            report.error(self.top.field.span(), "the workflow has no prompt", "write it below the frontmatter");
        }
        let definition = plan.engine.definition().unwrap_or_default();
        if let Some(name) = template.subagents().next().filter(|_| !definition.takes_subagents()) {
            let message = format!("{} takes no subagents, so this stays part of the prompt", definition.name());
            report.warn(report.locate(&format!("## agent: `{name}`")), message, "");
        }
        steps::check_shared_files(&workflow.agent, &template, report);
        plan.prompt.hash_bodies |= inlined;
        plan.prompt.inlined = inlined.then_some(template);
        // A called workflow runs in its caller's repository, where its own source is not.
        let travels = inlined && workflow.triggers.events.get("workflow_call").is_some();
        if workflow.triggers.stale_check && !travels {
            plan.prompt.hash = prompt::hash(plan, self.workspace, report).ok();
        }
    }
}

impl AgentJob {
    /// The author's steps that come before the agent.
    pub(crate) fn earlier_steps(&self) -> impl Iterator<Item = &Node> {
        self.pre_steps.iter().chain(&self.steps).chain(&self.pre_agent_steps)
    }
}

/// An `actions/*` step, or another that is pinned when the lock is written.
pub(crate) fn action(uses: &str, with: Node) -> Node {
    map!["uses" => crate::emit::versioned(uses), "with" => with.filled()]
}
