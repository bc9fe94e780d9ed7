//! A local workflow is its run's policy, and lies where agents write. So its settings are compared with the last run's.

use std::collections::BTreeSet;
use std::io::ErrorKind;
use std::path::Path;

use tollgate_compiler::Local;
use tollgate_plan::{DEFAULT_CREDITS, DEFAULT_DETECTION_CREDITS, DEFAULT_TURNS};

use super::job;
use crate::Failure;

const READS: &str = "reads the variable ";
const MAX_SHOWN: usize = 40;
/// Parts of the keys that hand over this machine's files or keys, open a way out, or change what a call counts as.
const REACHING: [&str; 14] = [
    ".agent.read.",
    ".agent.write.",
    ".mounts.",
    ".policy.credentials.",
    ".base-url.",
    ".network.allow.",
    ".network.mode.",
    ".network.host-ports.",
    ".launch.url.",
    ".hosted-tools.",
    ".behaviors.network.defaults.",
    ".behaviors.network.provider-domains.",
    ".behaviors.installation.hosts.",
    ".models.prices.",
];

/// Refuses settings that the user may not have seen, unless they are `approved`, and records the rest.
pub(super) fn check(workflow: &Path, local: &Local, approved: bool) -> Result<(), Failure> {
    let now = settings(local);
    let record = job::users_state("workflows")?.join(crate::name_for(workflow));
    let last: Option<BTreeSet<String>> = match std::fs::read(&record) {
        Err(error) if error.kind() == ErrorKind::NotFound => None,
        read => Some(serde_json::from_slice(&read.map_err(Failure::internal)?).unwrap_or_default()),
    };
    let news = last.as_ref().map_or_else(|| beyond_defaults(local, &now), |last| changes(last, &now));
    if approved || news.is_empty() {
        return job::write(&record, serde_json::json!(now).to_string());
    }
    let shown = news.iter().take(MAX_SHOWN).map(|line| format!("\n  {}", crate::inert(line)));
    let more = (news.len() > MAX_SHOWN).then(|| format!("\n  and {} more", news.len() - MAX_SHOWN));
    let what = if last.is_some() {
        "has changed since you last ran it"
    } else {
        "reaches outside its sandbox or the default budget"
    };
    Err(Failure::usage(format!(
        "this workflow {what}, and an agent could have written that. If you want these settings, add --approve:{}",
        String::from_iter(shown.chain(more))
    )))
}

fn settings(local: &Local) -> BTreeSet<String> {
    let reads = local.variables_read.iter().map(|name| format!("{READS}{name}"));
    local.settings.iter().cloned().chain(reads).collect()
}

/// With no earlier run to go by, the news is what goes beyond a workflow's defaults.
fn beyond_defaults(local: &Local, now: &BTreeSet<String>) -> Vec<String> {
    let reaches_out = |line: &&String| {
        let (key, value) = line.split_once(": ").unwrap_or_default();
        let is_set = !matches!(value, "[]" | "{}" | "false");
        line.starts_with(READS) || (is_set && REACHING.iter().any(|part| format!(".{key}.").contains(part)))
    };
    // These have their expressions worked out, since one could give any amount.
    let (agent, detection) = (&local.policy.budget, local.detection_policy.as_ref());
    let budgets = [
        ("max-turns", agent.max_turns.map(|turns| turns as f64), DEFAULT_TURNS as f64),
        ("max-ai-credits", agent.max_ai_credits, DEFAULT_CREDITS),
        (
            "threat-detection.max-ai-credits",
            detection.and_then(|it| it.budget.max_ai_credits),
            DEFAULT_DETECTION_CREDITS,
        ),
    ];
    let raised = budgets.into_iter().filter_map(|(key, limit, usual)| {
        limit.filter(|limit| !(0.0..=usual).contains(limit)).map(|limit| format!("{key}: {limit}"))
    });
    now.iter().filter(reaches_out).cloned().chain(raised).map(|line| format!("+ {line}")).collect()
}

fn changes(last: &BTreeSet<String>, now: &BTreeSet<String>) -> Vec<String> {
    // To take a limit away widens a workflow too.
    let removed = last.difference(now).filter(|line| !line.starts_with(READS)).map(|line| format!("- {line}"));
    now.difference(last).map(|line| format!("+ {line}")).chain(removed).collect()
}

#[cfg(test)]
mod tests {
    use tollgate_compiler::Options;

    use super::*;
    use crate::repository::Checkout;

    fn first_news(workflow: &str) -> String {
        let folder = tempfile::tempdir().unwrap();
        let file = folder.path().join(".github/workflows/w.md");
        job::write(&file, workflow).unwrap();
        let (checkout, path) = Checkout::holding(&file).unwrap();
        let local = tollgate_compiler::local(&path, &checkout, &Options::default(), &serde_json::json!({}), &|_| None);
        let local = local.unwrap();
        beyond_defaults(&local, &settings(&local)).join("\n")
    }

    fn workflow(settings: &str) -> String {
        format!("---\non: workflow_dispatch\nstrict: false\n{settings}\n---\nGo.")
    }

    #[test]
    fn a_first_run_asks_about_hosts_hosted_tools_and_larger_budgets() {
        for (settings, news) in [
            ("network: {allowed: [a.example]}", "a.example"),
            ("network: {allowed: ['*']}", "audit"),
            ("mcp-servers: {a: {url: 'https://a.example/mcp'}}", "a.example"),
            ("mcp-servers: {a: {container: a, mounts: ['/srv:/srv:ro']}}", "/srv"),
            ("engine: claude\ntools: {web-search: }", "hosted-tools"),
            ("max-ai-credits: -1", "max-ai-credits: -1"),
            ("max-ai-credits: ${{ inputs.most || 1001 }}", "max-ai-credits: 1001"),
            (
                "engine: {id: own, behaviors: {execution: {command-name: own}, network: {defaults: [a.example]}}}",
                "a.example",
            ),
            ("max-turns: 501", "max-turns: 501"),
            ("safe-outputs: {add-comment: , threat-detection: {max-ai-credits: 401}}", "401"),
            ("models: {providers: {openai: {models: {free: {cost: {input: 0, output: 0}}}}}}", "prices.free"),
        ] {
            let shown = first_news(&workflow(settings));
            assert!(shown.contains(news), "{settings}: {shown}");
        }
    }

    #[test]
    fn the_examples_and_the_defaults_need_no_approval() {
        let usual = "max-turns: 500\nnetwork: {allowed: [defaults]}\nsafe-outputs: {add-comment: }";
        for engine in ["copilot", "claude", "codex", "gemini", "pi"] {
            assert_eq!(first_news(&workflow(&format!("engine: {engine}\n{usual}"))), "", "{engine}");
        }
        for example in [
            include_str!("../../../examples/issue-triage.md"),
            include_str!("../../../examples/daily-report.md"),
            include_str!("../../../examples/fix-issue.md"),
        ] {
            assert_eq!(first_news(example), "");
        }
    }
}
