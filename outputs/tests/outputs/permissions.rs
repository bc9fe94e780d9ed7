//! Each type on its own, in a private repository, so that no other type's permissions can hide what it lacks.

use std::collections::BTreeSet;

use serde_json::{Value, json};
use tollgate_outputs::Status::Applied;
use tollgate_standin::github::{BOT, Kind, TOKEN};

use crate::scene::{LONG, Scene, assert_statuses, yaml};

/// The type and its settings, the target (1 is an issue, 2 a pull request and 3 a discussion), and the call.
const CASES: [(&str, &str, u64, &str); 44] = [
    ("add-comment", "hide-older-comments: true", 1, "body: LONG"),
    ("add-comment", "issues: false", 2, "body: LONG"),
    ("add-comment", "issues: false, pull-requests: false, discussions: true", 3, "body: LONG"),
    ("create-issue", "group: true, close-older-issues: true, expires: 1", 1, "title: T, body: LONG, labels: [bug]"),
    ("add-labels", "issues: false", 2, "labels: [question]"),
    ("remove-labels", "issues: false", 2, "labels: [bug]"),
    ("replace-label", "issues: false", 2, "label_to_remove: bug, label_to_add: question"),
    ("update-issue", "", 1, "body: LONG, labels: [question]"),
    ("close-issue", "", 1, "body: LONG"),
    ("hide-comment", "issues: false", 2, "comment_id: COMMENT_NODE"),
    ("set-issue-type", "", 1, "issue_type: Bug"),
    ("set-issue-field", "", 1, "field_name: Text, value: a"),
    ("create-agent-session", "", 1, "body: LONG"),
    ("assign-to-user", "issues: false", 2, "assignees: [builder]"),
    ("unassign-from-user", "issues: false", 2, "assignees: [author]"),
    ("assign-to-agent", "", 1, ""),
    ("assign-milestone", "allowed: [v1], auto_create: true", 1, "milestone_title: v1"),
    ("link-sub-issue", "", 1, "parent_issue_number: 1, sub_issue_number: 4"),
    (
        "create-pull-request",
        "fallback-as-issue: false, reviewers: [builder], expires: 1",
        1,
        "title: T, body: LONG, labels: [bug]",
    ),
    ("push-to-pull-request-branch", "", 2, "message: M"),
    ("update-pull-request", "", 2, "body: LONG"),
    ("close-pull-request", "", 2, "body: LONG"),
    ("merge-pull-request", "", 2, ""),
    ("mark-pull-request-as-ready-for-review", "", 2, "reason: LONG"),
    ("add-reviewer", "", 2, "reviewers: [builder]"),
    ("create-pull-request-review-comment", "", 2, "path: src/app.txt, line: 2, body: LONG"),
    ("submit-pull-request-review", "supersede-older-reviews: true", 2, "event: APPROVE"),
    ("dismiss-pull-request-review", "", 2, "justification: LONG"),
    ("reply-to-pull-request-review-comment", "", 2, "comment_id: COMMENT_ID, body: LONG"),
    ("resolve-pull-request-review-thread", "", 2, "thread_id: PRRT_COMMENT_ID"),
    (
        "create-discussion",
        "fallback-to-issue: false, close-older-discussions: true",
        1,
        "title: T, body: LONG, labels: [bug]",
    ),
    ("update-discussion", "body: true, labels: true", 3, "body: LONG, labels: [bug]"),
    ("close-discussion", "", 3, "body: LONG"),
    ("create-check-run", "", 2, "conclusion: success, title: T, summary: WIDE, text: WIDE"),
    ("create-code-scanning-alert", "", 1, "file: a, line: 1, severity: note, message: M"),
    ("update-release", "", 1, "tag: v1, operation: append, body: LONG"),
    ("upload-asset", "", 1, "path: new.png"),
    ("upload-artifact", "", 1, "path: new.png"),
    ("dispatch-workflow", "workflows: [ci]", 1, ""),
    ("call-workflow", "workflows: [ci]", 1, ""),
    ("noop", "report-as-issue: true", 1, "message: M"),
    ("missing-tool", "report-as-issue: true", 1, "reason: M"),
    ("missing-data", "report-as-issue: true", 1, "reason: M"),
    ("report-incomplete", "report-as-issue: true", 1, "reason: M"),
];

/// Gives a review comment.
fn furnish(scene: &mut Scene, name: &str) -> Value {
    scene.add_discussion("author", "Why?");
    scene.github.state().tokens.insert("pat".into(), "person".into());
    scene.tokens.insert("TOLLGATE_OUTPUTS_AGENT_TOKEN".into(), "pat".into());
    scene.context.artifact_urls = vec!["https://github.com/acme/widgets/actions/runs/900/artifacts/1".into()];
    let mut repository = scene.github.repository();
    repository.add_issue("author", "A part", "");
    repository.add_labels(2, &["bug"]);
    repository.add_release("v1", "");
    repository.workflows.push("ci.yml".into());
    repository.collaborators.insert("builder".into(), "write".into());
    repository.commit("next", &[("next.txt", "x")]).unwrap();
    let home = repository.name.clone();
    let pull = repository.items.get_mut(&2).unwrap();
    pull.data["assignees"] = json!([{"login": "author"}]);
    if name == "merge-pull-request" {
        pull.kind = Kind::PullRequest { head: "topic".into(), base: "next".into(), head_repository: home };
        return Value::Null;
    }
    pull.data["draft"] = true.into();
    pull.reviews.push(json!({"id": 9, "state": "CHANGES_REQUESTED", "user": {"login": BOT}}));
    repository.add_review_comment(2, "author", &json!({"body": "Why?"}))
}

#[test]
fn every_type_is_applied_with_only_its_own_permissions() {
    let page = include_str!("../../../docs/safe-outputs.md");
    let reference = &page[page.find("| Type | `max` |").unwrap()..];
    let types = reference.lines().skip(2).map_while(|row| row.split('`').nth(1));
    assert_eq!(BTreeSet::from_iter(types), BTreeSet::from_iter(CASES.map(|(name, ..)| name)));
    for (name, settings, target, call) in CASES {
        let mut scene = Scene::on_pull_request(&format!("{name}: {{{settings}}}"));
        let comment = furnish(&mut scene, name);
        if target != 2 {
            scene.trigger(json!({if target == 1 { "issue" } else { "discussion" }: {"number": target}}));
        }
        let agent = scene.check_out(if target == 2 { "topic" } else { "main" });
        scene.shell("echo new >new.png");
        let call = call.replace("LONG", LONG).replace("WIDE", &"語".repeat(30_000));
        let call = call
            .replace("COMMENT_ID", &comment["id"].to_string())
            .replace("COMMENT_NODE", &comment["node_id"].to_string());
        agent.call(name, yaml(&format!("{{{call}}}"))).unwrap();
        agent.finish();
        let report = scene.apply();
        assert_statuses(&report, &[Applied]);
        let is_denied = |exchange: &&Value| exchange["reply"].to_string().contains("not accessible");
        assert_eq!(scene.github.state().exchanges.iter().find(is_denied), None, "{name}");
    }
}

#[test]
fn the_stand_in_refuses_what_github_would() {
    let scene = Scene::on_pull_request("add-comment:");
    let comment = || scene.run(json!([{"type": "add_comment", "body": "Hi"}])).markdown();
    scene.github.repository().items.get_mut(&2).unwrap().data["locked"] = true.into();
    assert!(comment().contains("issue is locked"));
    scene.github.state().add_job_token(TOKEN, [("pull-requests", "write")]);
    assert!(comment().contains("403 to GET /repos/acme/widgets/issues/2"));
    scene.github.state().requests_left = 0;
    assert!(comment().contains("rate limit is used up"));
}
