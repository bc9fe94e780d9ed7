//! What a workflow will do differently once its lock is Tollgate's and no longer gh-aw's.

use serde_json::{Value, json};

use crate::check::Workflow;
use crate::report::Report;

/// Each sentence, with whether it applies.
type Differences = Vec<(bool, &'static str)>;

pub(crate) fn differences(workflow: &Workflow, theirs: &Value, ours: &Value, report: &Report) -> Vec<&'static str> {
    let all = [starting(workflow, theirs, ours), running(workflow, report), writing(workflow, theirs, ours)];
    all.concat().into_iter().filter_map(|(applies, text)| applies.then_some(text)).collect()
}

fn starting(workflow: &Workflow, theirs: &Value, ours: &Value) -> Differences {
    let (was, is) = (&theirs["on"], &ours["on"]);
    let context = |on: &Value| on["workflow_dispatch"]["inputs"].get("aw_context").is_some();
    let was_routed = !workflow.triggers.is_wanted.is_empty() && context(was) && was.get("issue_comment").is_none();
    let queued = |lock: &Value| lock["jobs"]["agent"].get("concurrency").is_some();
    let has_daily_limit = workflow.plan.activation.daily_credits() != Ok(None);
    vec![
        (
            was["schedule"] != is["schedule"],
            "The schedule is scattered to another time. Write a cron to keep the old one.",
        ),
        (was_routed, "The workflow listens for its own command, with no router."),
        (
            context(was) && !context(is),
            "There is no input `aw_context`. Recompile any gh-aw workflow that dispatches this one.",
        ),
        (
            queued(theirs) && !queued(ours),
            "Agent jobs of different runs do not wait for each other unless `engine.concurrency` is set.",
        ),
        (
            has_daily_limit,
            "`max-daily-ai-credits` is a ceiling on every run. Runs that overlap share what is left of it.",
        ),
        (true, "The small jobs run on `ubuntu-latest` unless `runs-on-slim` is set."),
    ]
}

fn running(workflow: &Workflow, report: &Report) -> Differences {
    let (plan, policy, agent) = (&workflow.plan, &workflow.policy, &workflow.agent);
    let mut events = workflow.triggers.events.entries().iter().map(|event| event.key.as_str());
    let switches = !plan.checkout.keep_ref && events.any(|it| it.starts_with("pull_request") || it == "issue_comment");
    let has_inline_skill = report.locate("## skill: `").end > 0;
    vec![
        (true, "The agent runs in Linux namespaces. It has no Docker and no sudo."),
        (true, "`max-ai-credits` is a ceiling: a call that could pass it is refused, and the run fails."),
        (
            policy.budget.max_turn_cache_misses.is_none(),
            "Cache misses end no run unless `max-turn-cache-misses` is set.",
        ),
        (plan.engine.version.is_none(), "The engine's version and its default model are those that Tollgate pins."),
        (
            true,
            "The engine's own hosts are not opened. Only `network.allowed` is, and model calls go through the meter.",
        ),
        (
            !policy.network.download.is_empty(),
            "An ecosystem's hosts are for downloads only. Name a host to upload to it.",
        ),
        (
            !plan.engine.tools.web_search,
            "A provider's own search and fetch tools are off unless `tools.web-search` is set.",
        ),
        (
            plan.tools.github.is_some(),
            "The `github` tools are Tollgate's own. They have the usual names, and their replies are the REST API's.",
        ),
        (!plan.memory.cache.is_empty(), "Cache memory starts empty, since its keys differ."),
        (has_inline_skill, "A `## skill:` section stays in the prompt."),
        (
            switches,
            "On a pull request, this engine's settings come from the base branch, and the rest of `.github` does not.",
        ),
        (
            !agent.pre_agent_steps.is_empty() && !plan.checkout.keep_ref,
            "`pre-agent-steps` see a pull request's branch only if it is not a fork's.",
        ),
        (
            !agent.pre_agent_steps.is_empty(),
            "Git has no login in `pre-agent-steps`. Give a step that fetches its own token.",
        ),
        (
            agent.earlier_steps().next().is_some(),
            "The agent gets no exported variable that looks secret, and of /tmp only /tmp/gh-aw and what its prompt names.",
        ),
        (true, "The artifacts have Tollgate's layout, so read them with `tollgate logs` and not `gh aw logs`."),
    ]
}

fn writing(workflow: &Workflow, theirs: &Value, ours: &Value) -> Differences {
    let Some(config) = &workflow.plan.outputs else {
        return vec![(true, "Without `safe-outputs` nothing is written to GitHub. The answer is in the job summary.")];
    };
    let (plan, written) = (&workflow.plan, json!(config));
    let lacks = |name: &str, key: &str| written[name].is_object() && written[name][key].is_null();
    let on_discussions = |lock: &Value| lock["jobs"]["safe_outputs"]["permissions"]["discussions"] == "write";
    let reports = ["noop", "missing-tool", "report-incomplete"].map(|name| written[name]["report-as-issue"].is_null());
    let protected = &written["create-pull-request"]["protected-files"]["policy"];
    vec![
        (!config.reports_failures(), "A failed run opens no issue unless `report-failure-as-issue` is set."),
        (
            reports.contains(&true),
            "`noop`, `missing-tool` and `report-incomplete` open no issue unless their `report-as-issue` is set.",
        ),
        (
            plan.detection.as_ref().is_some_and(|it| !it.continue_on_error),
            "A threat finding, or no verdict, blocks the writes unless `continue-on-error` is set.",
        ),
        (
            written["create-pull-request"].is_object() && protected.is_null(),
            "A change to a protected file is refused, and not put up for review, unless `protected-files` is set.",
        ),
        (
            lacks("create-discussion", "expires"),
            "A discussion stays open unless `expires` is set. gh-aw closes it after 7 days.",
        ),
        (
            lacks("add-comment", "discussions") && on_discussions(theirs) && !on_discussions(ours),
            "`add-comment` posts on a discussion only with `discussions: true`.",
        ),
        (
            written["dispatch-workflow"].is_object(),
            "A dispatched workflow gets only the agent's inputs, and no `aw_context`.",
        ),
        (plan.activation.status_comment.is_some(), "The status comment does not link to what the run has opened."),
    ]
}
