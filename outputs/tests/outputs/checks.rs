//! What the agent is told when it calls, and what is collected.

use serde_json::json;
use tollgate_outputs::{arguments_from_flags, preview};

use crate::scene::{Agent, LONG, config, context};

fn agent(settings: &str) -> Agent {
    Agent::new(settings, &context(&[]))
}

#[test]
fn a_refused_call_can_be_corrected_and_a_surplus_one_cannot() {
    let agent = agent("add-comment:");
    agent.refused("add_comment", json!({}), "`body` is required");
    agent.refused("add_comment", json!({"body": "<!-- only this -->"}), "`body` is empty");
    agent.refused("add_comment", json!({"body": "x".repeat(65_001)}), "may have 65000");
    agent.refused("add_comment", json!({"body": "Hi", "item_number": 2}), "the target can only be #1");
    agent.refused("add_comment", json!({"body": "Hi", "repo": "acme/other"}), "`acme/other` is not allowed");
    agent.refused("add_comment", json!({"body": "Hi", "comment_id": 5}), "may not be rewritten");
    agent.refused("create_issue", json!({"title": "T", "body": LONG}), "not an output of this workflow");
    assert_eq!(
        agent.call("add_comment", json!({"body": "Hi", "issue_number": "#1", "repo": ""})).unwrap(),
        r#"{"result":"success"}"#
    );
    agent.refused("add_comment", json!({"body": "Again"}), "limit of 1 is reached");

    let outputs = agent.finish();
    assert_eq!(json!(outputs.items), json!([{"type": "add_comment", "body": "Hi", "item_number": 1}]));
    assert_eq!(outputs.errors.len(), 8);
}

#[test]
fn a_forbidden_label_is_left_out_and_the_others_stay() {
    let agent = agent("add-labels: {allowed: [bug, 'area/*'], blocked: [area/secret], max: 2}");
    agent.refused("add_labels", json!({"labels": ["wontfix"]}), "`wontfix` is not allowed; allowed: bug, area/*");
    agent.refused("add_labels", json!({"labels": ["Area/Secret", "area/sec\u{200d}ret"]}), "is not allowed");
    let reply = agent.call("add_labels", json!({"labels": ["bug", "wontfix", "BUG", "area/a", "area/b"]})).unwrap();
    assert!(reply.contains("`wontfix` is not allowed") && reply.contains("`area/b` is past the limit"), "{reply}");
    agent.refused("add_labels", json!({"labels": ["area/c"]}), "past the limit");
    assert_eq!(json!(agent.finish().items), json!([{"type": "add_labels", "labels": ["bug", "area/a"]}]));
}

#[test]
fn labels_and_links_can_have_limits_of_their_own() {
    let agent = agent("{add-labels: {allowed: [a, b, c], max: 1, max-labels: 2}, add-comment: {max-links: 1}}");
    agent.call("add_labels", json!({"labels": ["a", "b", "c"]})).unwrap();
    agent.refused("add_comment", json!({"body": "https://github.com/a https://github.com/b"}), "has 2 links");
    assert_eq!(json!(agent.finish().items), json!([{"type": "add_labels", "labels": ["a", "b"]}]));
}

#[test]
fn each_type_holds_the_agent_to_its_settings() {
    for (settings, tool, arguments, reason) in [
        ("update-issue:", "update_issue", json!({"status": "closed"}), "may not change `status`"),
        ("update-issue:", "update_issue", json!({}), "give something to change"),
        (
            "close-issue: {state-reason: not_planned}",
            "close_issue",
            json!({"state_reason": "completed"}),
            "not allowed",
        ),
        ("close-discussion:", "close_discussion", json!({}), "cannot be used on issue #1"),
        ("add-comment: {issues: false}", "add_comment", json!({"body": "x"}), "needs `issues: true`"),
        ("add-comment: {target: 7}", "add_comment", json!({"body": "x", "item_number": "aw_abc"}), "can only be #7"),
        ("add-comment: {target-repo: a/b}", "add_comment", json!({"body": "x"}), "nothing in a/b started this run"),
        (
            "create-issue: {allowed-repos: ['acme/*']}",
            "create_issue",
            json!({"title": "T", "body": LONG, "repo": "acme/a/../../b"}),
            "not allowed",
        ),
        (
            "create-issue: {require-temporary-id: true}",
            "create_issue",
            json!({"title": "T", "body": LONG}),
            "is required",
        ),
        (
            "create-discussion: {min-body-length: 99}",
            "create_discussion",
            json!({"title": "T", "body": LONG}),
            "at least 99",
        ),
        (
            "submit-pull-request-review: {target: 5, allowed-events: [COMMENT]}",
            "submit_pull_request_review",
            json!({"event": "approve"}),
            "`APPROVE` is not allowed",
        ),
        (
            "hide-comment: {allowed-reasons: [spam]}",
            "hide_comment",
            json!({"comment_id": "IC_1", "reason": "ABUSE"}),
            "not allowed",
        ),
        ("assign-to-user: {blocked: ['*[bot]']}", "assign_to_user", json!({"assignee": "@x[bot]"}), "not allowed"),
        (
            "link-sub-issue:",
            "link_sub_issue",
            json!({"parent_issue_number": 1, "sub_issue_number": "1"}),
            "its own parent",
        ),
        ("dispatch-workflow: [a, b]", "dispatch_workflow", json!({"workflow_name": "deploy"}), "must be one of a, b"),
        ("dispatch-workflow: [a]", "dispatch_workflow", json!({"ref": "other"}), "leave `ref` out"),
        ("upload-asset:", "upload_asset", json!({"path": "notes.txt"}), "must end in .png"),
        (
            "create-pull-request:",
            "create_pull_request",
            json!({"title": "T", "body": "B", "base": "release"}),
            "not allowed as the base",
        ),
        (
            "create-pull-request: {allowed-branches: ['fix/*']}",
            "create_pull_request",
            json!({"title": "T", "body": "B", "branch": "x"}),
            "fix/*",
        ),
        (
            "create-code-scanning-alert:",
            "create_code_scanning_alert",
            json!({"file": "../x", "line": 1, "severity": "note", "message": "m"}),
            "plain path",
        ),
    ] {
        agent(settings).refused(tool, arguments, reason);
    }
}

#[test]
fn a_local_run_without_an_event_can_still_be_previewed() {
    let context = tollgate_outputs::Context::new("triage", json!({}), &|_| None);
    let agent = Agent::new("add-comment:", &context);
    agent.call("add_comment", json!({"body": "Hi", "item_number": 3})).unwrap();
    assert!(
        preview(&config("add-comment:"), &context, &agent.finish()).contains("`add_comment` on the triggering item")
    );
}

#[test]
fn appended_lines_pass_the_same_checks_and_a_bad_one_spoils_no_other() {
    let agent = agent("{add-comment: {}, add-labels: {}}");
    agent.call("add_comment", json!({"body": "From the agent"})).unwrap();
    let lines = "\u{feff}not json\r\n\r\n{\"type\":\"add-labels\",\"labels\":\"bug\"}\r\n{\"type\":\"add_comment\",\"body\":\"More\"}\n[1]";
    let outputs = agent.recorder.collect(lines.as_bytes()).unwrap();
    assert_eq!(Vec::from_iter(outputs.types()), ["add_comment", "add_labels"]);
    assert_eq!(outputs.errors.iter().map(|error| &error[..7]).collect::<Vec<_>>(), ["Line 1:", "Line 4:", "Line 5:"]);
}

#[test]
fn a_custom_job_gets_typed_inputs_and_json_stays_json() {
    let inputs = "{files: {required: true}, count: {type: number, default: 2}, mode: {type: choice, options: [a, b]}}";
    let agent = agent(&format!("jobs: {{push-wiki: {{output: Done, steps: [], inputs: {inputs}}}}}"));
    agent.refused("push_wiki", json!({}), "`files` is required");
    agent.refused("push_wiki", json!({"files": "x", "mode": "c"}), "must be one of `a`, `b`");
    let pages = json!({"Home.md": "```\n{{x}}\n```\nBy @entrant"});
    assert!(agent.call("push_wiki", json!({"files": pages.to_string()})).unwrap().contains("Done"));
    let outputs = agent.finish();
    assert_eq!(
        outputs.items[0].text("files").unwrap(),
        json!({"Home.md": "```\n{{x}}\n```\nBy `@entrant`"}).to_string()
    );
    assert_eq!(outputs.items[0].arguments["count"], 2);
}

#[test]
fn a_shell_command_gives_its_arguments_as_flags() {
    let agent = agent("add-labels:");
    let parse = |words: &[&str]| arguments_from_flags(&words.iter().map(ToString::to_string).collect::<Vec<_>>());
    agent
        .recorder
        .call("add_labels", parse(&["--labels", "a", "--item-number=1", "--labels", "--b"]).unwrap())
        .unwrap();
    assert_eq!(json!(agent.finish().items), json!([{"type": "add_labels", "labels": ["a", "--b"], "item_number": 1}]));
    assert_eq!(parse(&[r#"{"body": "x"}"#]).unwrap()["body"], "x");
    assert!(parse(&["--body"]).unwrap_err().to_string().contains("needs a value"));
}

#[test]
fn a_preview_cannot_steer_a_log_or_a_page() {
    let settings = "create-issue: {title-prefix: '[bot] ', labels: [auto]}";
    let agent = agent(settings);
    agent.refused("x\n::error::a\x1b[2J", json!({}), "not an output");
    agent
        .call("create_issue", json!({"title": "[bot] Hi", "body": "::add-mask::x\n##[error]y\n````\n<b>\n````"}))
        .unwrap();
    let shown = preview(&config(settings), &context(&[]), &agent.finish());
    assert!(
        shown.contains("- title: `[bot] Hi`") && shown.contains("- labels: `auto`") && shown.contains("> `````\n"),
        "{shown}"
    );
    assert!(
        !shown.lines().any(|line| line.trim_start().starts_with("::"))
            && !shown.contains("##[")
            && !shown.contains('\x1b'),
        "{shown}"
    );
}

#[test]
fn a_title_cannot_tell_github_to_skip_the_checks() {
    let agent = agent("update-pull-request: {target: '*'}");
    agent.call("update_pull_request", json!({"pr": 2, "title": "Täst [Skip CI] [no ci] [docs]"})).unwrap();
    assert_eq!(agent.finish().items[0].text("title"), Some("Täst (Skip CI) (no ci) [docs]"));
}

#[test]
fn inputs_that_github_would_refuse_are_refused_while_the_agent_can_shorten_them() {
    let inputs = json!({"a": "x".repeat(40_000), "b": "y".repeat(40_000)});
    agent("dispatch-workflow: [build]").refused(
        "dispatch_workflow",
        json!({"inputs": inputs}),
        "65535 characters in all",
    );
}
