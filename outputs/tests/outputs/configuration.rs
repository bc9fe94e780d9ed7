use std::fs;
use std::path::{Path, PathBuf};

use serde_json::{Value, json};
use tollgate_diagnostics::{Diagnostic, Severity};
use tollgate_outputs::{Access, Config, DEFAULT_TOKEN};

use crate::scene::{config, context, yaml};

fn findings(text: &str) -> Vec<String> {
    let show = |finding: Diagnostic| {
        format!(
            "{:?} {}: {} ({})",
            finding.severity,
            finding.key(),
            finding.message,
            finding.hint.as_deref().unwrap_or_default()
        )
    };
    Config::from_frontmatter(&yaml(text)).1.into_iter().map(show).collect()
}

/// Those that may be written.
fn scopes(settings: &str) -> Vec<&'static str> {
    config(settings).permissions().into_iter().filter(|(_, it)| *it == Access::Write).map(|(scope, _)| scope).collect()
}

#[test]
fn no_key_is_ignored_in_silence() {
    for (text, expected) in [
        ("add-coment:", "Error add-coment: unknown key `add-coment` (did you mean `add-comment`?)"),
        ("add-labels: {alowed: [a]}", "Error add-labels.alowed: unknown key `alowed` (did you mean `allowed`?)"),
        ("create-project:", "Error create-project: Tollgate does not have the safe output"),
        ("create-pull-request: {head-repo: a/b}", "Error create-pull-request.head-repo: Tollgate does not support"),
        ("messages: {footer-install: x}", "Warning messages.footer-install: `footer-install` has no effect"),
        ("mentions: true", "Warning mentions: `mentions: true` does not let the agent notify everyone"),
        ("create-issue: {max: many}", "Error create-issue.max: `max` must be a whole number"),
        ("create-issue: {expires: 7x}", "Error create-issue.expires: `expires` must be a number of days"),
        ("create-issue: {target-repo: ../x}", "Error create-issue.target-repo: `target-repo` must be `owner/name`"),
        ("create-issue: [a]", "Error create-issue: expected a map"),
        ("push-to-pull-request-branch: {labels: [a], required-labels: [b]}", "`required-labels` is given twice"),
        ("create-pull-request: {protected-files: maybe}", "must be one of `blocked`"),
        ("dispatch-workflow: {max: 2}", "`dispatch-workflow` needs `workflows`"),
        ("{jobs: {add-comment: {}}, add-comment: {}}", "Error jobs.add-comment: there is already a tool named"),
        ("{missing-tool: {}, report-missing-tool: {}}", "`missing-tool` is given twice"),
        ("assign-to-agent: {model: o3}", "Warning assign-to-agent.model: `model` has no effect"),
        ("jobs: {a: {inputs: {b: {tipe: string}}}}", "Error jobs.a.inputs.b.tipe: unknown key"),
    ] {
        let found = findings(text);
        assert!(found.len() == 1 && found[0].contains(expected), "{text}: {found:?}");
    }
}

#[test]
fn permissions_are_the_least_that_will_do() {
    assert_eq!(scopes("noop:"), [""; 0]);
    assert_eq!(scopes("add-comment:"), ["issues", "pull-requests"]);
    assert_eq!(scopes("add-comment: {pull-requests: false, discussions: true}"), ["discussions", "issues"]);
    assert_eq!(scopes("create-pull-request: {fallback-as-issue: false}"), ["contents", "pull-requests"]);
    assert_eq!(
        scopes("push-to-pull-request-branch: {protected-files: fallback-to-issue}"),
        ["contents", "issues", "pull-requests"]
    );
    assert_eq!(scopes("report-missing-tool: {create-issue: true}"), ["issues"]);
    assert_eq!(scopes("update-pull-request:"), ["pull-requests"]);
    assert_eq!(scopes("update-pull-request: {update-branch: true}"), ["contents", "pull-requests"]);
    assert_eq!(config("submit-pull-request-review:").permissions()["issues"], Access::Read);
    assert_eq!(scopes("jobs: {add-reviewer: {}}"), [""; 0]);
    let labelling = config("update-discussion: {labels: true}").permissions();
    assert_eq!(Vec::from_iter(labelling), [("discussions", Access::Write), ("issues", Access::Read)]);
    assert_eq!(scopes("{staged: true, create-issue: {staged: false}}"), [""; 0]);
    assert_eq!(scopes("{staged: '${{ inputs.dry }}', create-issue: {}}"), ["issues"]);
}

#[test]
fn tokens_are_named_and_never_stored() {
    let (config, _) = Config::from_frontmatter(&yaml(
        "{github-token: '${{ secrets.ALL }}', create-issue: {github-token: '${{ secrets.ONE }}'}}",
    ));
    let named: Vec<_> = config.secrets().into_iter().map(|token| (token.variable, token.expression)).collect();
    let own = format!("{DEFAULT_TOKEN}_CREATE_ISSUE");
    assert_eq!(named, [(DEFAULT_TOKEN.into(), "${{ secrets.ALL }}".into()), (own, "${{ secrets.ONE }}".into())]);
    assert!(!json!(config).to_string().contains("secrets"));

    let literal = findings("github-token: ghp_abc123");
    assert!(literal[0].starts_with("Error") && !literal[0].contains("ghp_"), "{literal:?}");
}

#[test]
fn an_expression_is_checked_once_it_has_its_value() {
    let stored = json!(config("add-labels: {max: '${{ inputs.n }}', allowed: '${{ inputs.labels }}'}")).to_string();
    let with = |n: &str| {
        serde_json::from_str::<Config>(&stored.replace("${{ inputs.n }}", n).replace("${{ inputs.labels }}", "a, b"))
    };
    assert_eq!(with("3").unwrap(), config("add-labels: {max: 3, allowed: [a, b]}"));
    assert_eq!(with("").unwrap(), config("add-labels: {allowed: [a, b]}"));
    assert!(
        with("lots").unwrap_err().to_string().contains("safe-outputs.add-labels.max: `max` must be a whole number")
    );
}

#[test]
fn the_model_is_told_its_tools_and_their_limits() {
    let config = config(
        "{add-labels: {allowed: [bug], max: 2}, update-issue: {status: null, body: false}, missing-data: false}",
    );
    let tools = config.tools();
    let names: Vec<&str> = tools.iter().map(|tool| tool.name.as_str()).collect();
    assert_eq!(names, ["add_labels", "update_issue", "noop", "missing_tool", "report_incomplete"]);
    let mut offered: Vec<&String> = tools[1].input_schema["properties"].as_object().unwrap().keys().collect();
    offered.sort();
    assert_eq!(offered, ["issue_number", "labels", "status"]);
    assert!(
        config
            .instructions()
            .contains("At most 2 in this run. The target is the item that started this run. Allowed: `bug`.")
    );
}

#[test]
fn failures_open_an_issue_only_when_asked() {
    assert!(!config("noop:").reports_failure("timed_out"));
    assert!(config("report-failure-as-issue: true").reports_failure("timed_out"));
    let all_but = config("report-failure-as-issue: ['!timed_out']");
    assert!(all_but.reports_failure("agent_failure") && !all_but.reports_failure("timed_out"));
    assert!(!config("report-failure-as-issue: [timed_out]").reports_failure("agent_failure"));
}

#[test]
fn a_value_in_a_message_is_not_read_as_a_template() {
    let config = config(
        "messages: {run-failure: '{workflow_name} {status} on {event_type} {triggering_number}{ai_credits_suffix} {other}'}",
    );
    assert_eq!(
        config.message("run-failure", &context(&[]), &[("status", "{run_url}")]).unwrap(),
        "Triage {run_url} on issue 1 {other}"
    );
}

#[test]
fn enterprise_hosts_have_their_own_api_addresses() {
    for (server, api, graphql) in [
        ("https://github.com", "https://api.github.com", "https://api.github.com/graphql"),
        ("https://acme.ghe.com", "https://api.acme.ghe.com", "https://api.acme.ghe.com/graphql"),
        ("https://git.example.com/", "https://git.example.com/api/v3", "https://git.example.com/api/graphql"),
    ] {
        let context = context(&[("GITHUB_SERVER_URL", server.into())]);
        assert_eq!((context.urls.api.as_str(), context.urls.graphql.as_str()), (api, graphql));
    }
}

pub(crate) fn public_workflows() -> Vec<(PathBuf, String)> {
    let mut folders = vec![Path::new(env!("CARGO_MANIFEST_DIR")).join("../../shared/data/workflows")];
    let mut files = Vec::new();
    while let Some(folder) = folders.pop() {
        for path in fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()) {
            if path.is_dir() {
                folders.push(path);
            } else if path.extension().is_some_and(|extension| extension == "md") {
                files.push((path.clone(), fs::read_to_string(path).unwrap()));
            }
        }
    }
    files
}

#[test]
#[ignore = "needs ../shared"]
fn public_workflows_are_read_without_error() {
    let mut read = 0;
    for (path, text) in public_workflows() {
        let Some((frontmatter, _)) = text.strip_prefix("---\n").and_then(|rest| rest.split_once("\n---")) else {
            continue;
        };
        let frontmatter: Value = serde_saphyr::from_str(frontmatter).unwrap_or_default();
        let Some(settings) = frontmatter.get("safe-outputs") else { continue };
        let (config, findings) = Config::from_frontmatter(settings);
        assert!(
            findings.iter().all(|finding| finding.severity == Severity::Warning),
            "{}: {findings:?}",
            path.display()
        );
        assert_eq!(serde_json::from_value::<Config>(json!(config)).unwrap(), config);
        read += 1;
    }
    assert!(read > 60, "{read}");
}
