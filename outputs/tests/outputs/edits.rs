use serde_json::json;
use tollgate_outputs::Status::{Applied, Failed, Skipped};

use crate::scene::{LONG, Scene, assert_says, assert_statuses};

#[test]
fn labels_come_and_go_but_are_not_invented() {
    let mut scene = Scene::new("{add-labels: {}, remove-labels: {}}");
    scene.github.repository().add_labels(1, &["needs triage/?"]);
    let report = scene.run(json!([
        {"type": "add_labels", "labels": ["Bug", "invented"]},
        {"type": "remove_labels", "labels": ["Needs triage/?"]},
        {"type": "remove_labels", "labels": ["question"]},
    ]));
    assert_statuses(&report, &[Applied, Applied, Skipped]);
    assert_eq!(scene.item(1).labels(), ["bug"]);
    scene.assert_rerun_changes_nothing();
}

#[test]
fn each_operation_puts_the_text_in_its_place() {
    let mut scene = Scene::new("update-issue: {footer: false, title: true, status: true}");
    let mut edit = |operation: &str, body: &str| {
        scene.next_run();
        assert_statuses(
            &scene.run(json!([{"type": "update_issue", "operation": operation, "body": body}])),
            &[Applied],
        );
        scene.assert_rerun_changes_nothing();
        scene
            .item(1)
            .body()
            .lines()
            .filter(|line| !line.is_empty() && !line.starts_with("<!--"))
            .collect::<Vec<_>>()
            .join(" ")
    };
    assert_eq!(edit("append", "A"), "On start. --- A");
    assert_eq!(edit("replace-island", "B"), "On start. --- A B");
    assert_eq!(edit("prepend", "C"), "C --- On start. --- A B");
    assert_eq!(edit("replace-island", "D"), "C --- On start. --- A D");
    assert_eq!(edit("replace", "E"), "E");
    assert!(!scene.item(1).body().contains("gh-aw-workflow-id"));

    scene.next_run();
    scene.run(json!([{"type": "update_issue", "title": "New", "status": "closed"}]));
    assert!(scene.item(1).data["title"] == "New" && !scene.item(1).is_open());
}

#[test]
fn an_issue_is_closed_as_a_duplicate_and_a_pull_request_is_not() {
    let mut scene = Scene::on_pull_request("close-issue: {target: '*', max: 2}");
    let original = scene.github.repository().add_issue("builder", "The original", "");
    scene.run(json!([{"type": "close_issue", "issue_number": 1, "body": "Same as that.", "duplicate_of": original}]));
    assert!(scene.item(1).data["state_reason"] == "duplicate" && scene.comments(1).len() == 1);
    scene.assert_rerun_changes_nothing();

    scene.trigger(json!({}));
    assert_says(&scene.run(json!([{"type": "close_issue", "issue_number": 2}])), "cannot be used on pull request #2");
}

#[test]
fn what_github_drops_in_silence_is_reported() {
    let scene = Scene::new("{set-issue-type: {}, assign-to-user: {max: 2, unassign-first: true}}");
    scene.github.repository().collaborators.extend(["builder", "checker"].map(|login| (login.into(), "write".into())));
    scene.github.repository().items.get_mut(&1).unwrap().data["assignees"] = json!([{"login": "checker"}]);
    let report = scene.run(json!([
        {"type": "set_issue_type", "issue_type": "Epic"},
        {"type": "set_issue_type", "issue_type": ""},
        {"type": "set_issue_type", "issue_type": "Bug"},
        {"type": "assign_to_user", "assignees": ["builder"]},
        {"type": "assign_to_user", "assignees": ["stranger"]},
    ]));
    assert_statuses(&report, &[Failed, Applied, Applied, Applied, Failed]);
    assert_eq!(
        (&scene.item(1).data["type"]["name"], scene.item(1).assignees()),
        (&json!("Bug"), vec!["builder".into()])
    );
}

#[test]
fn a_milestone_is_checked_by_title_even_when_given_by_number() {
    let scene = Scene::new("assign-milestone: {allowed: [v2], auto_create: true, max: 2}");
    scene.github.repository().milestones.push("v1".into());
    let report = scene.run(json!([{"type": "assign_milestone", "milestone_number": 1}, {"type": "assign_milestone", "milestone_title": "v2"}]));
    assert_statuses(&report, &[Failed, Applied]);
    assert_eq!(scene.item(1).data["milestone"]["title"], "v2");
}

#[test]
fn the_coding_agent_is_assigned_with_a_persons_token() {
    let mut scene =
        Scene::new("assign-to-agent: {ignore-if-error: true, base-branch: main, pull-request-repo: acme/widgets}");
    let report = scene.run(json!([{"type": "assign_to_agent"}]));
    assert_statuses(&report, &[Skipped]);
    assert_says(&report, "GH_AW_AGENT_TOKEN");
    scene.github.state().tokens.insert("pat".into(), "checker".into());
    scene.tokens.insert("TOLLGATE_OUTPUTS_AGENT_TOKEN".into(), "pat".into());
    // With no permission, the job's own token could not even read a private repository's issue.
    scene.github.state().tokens.remove(tollgate_standin::github::TOKEN);
    assert_statuses(&scene.apply(), &[Applied]);
    assert_eq!(scene.item(1).assignees(), ["Copilot"]);
    scene.assert_rerun_changes_nothing();
}

#[test]
fn a_session_of_the_coding_agent_is_started_with_a_persons_token() {
    let mut scene = Scene::new("create-agent-task: {base: next}");
    let report = scene.run(json!([{"type": "create_agent_session", "body": "Fix the crash."}]));
    assert_statuses(&report, &[Failed]);
    assert_says(&report, "GH_AW_AGENT_TOKEN");
    scene.github.state().tokens.insert("pat".into(), "checker".into());
    scene.tokens.insert("TOLLGATE_OUTPUTS_AGENT_TOKEN".into(), "pat".into());
    assert!(scene.apply().outputs["session_url"].ends_with("/tasks/task-1"));
    let task = json!({"prompt": "Fix the crash.", "base_ref": "next", "create_pull_request": true});
    scene.assert_rerun_changes_nothing();
    assert_eq!(scene.github.repository().agent_tasks, [task]);
}

#[test]
fn an_issue_field_takes_a_value_of_its_own_kind() {
    let scene = Scene::new("set-issue-field: {max: 20, allowed-fields: [text, number, date, '*select', absent]}");
    scene.agent().refused("set_issue_field", json!({"field_name": "Owner", "value": "me"}), "not allowed");
    let set = |(name, value)| json!({"type": "set_issue_field", "field_name": name, "value": value});
    let wrong = [("absent", "a"), ("number", "many"), ("date", "2030-02-30"), ("singleselect", "Middle")];
    assert_statuses(&scene.run(wrong.map(set).into()), &[Failed; 4]);
    let right = [
        ("text", "a"),
        ("number", "2.5"),
        ("date", "2030-02-03"),
        ("singleselect", "low"),
        ("multiselect", "low, high"),
    ];
    assert_statuses(&scene.run(right.map(set).into()), &[Applied; 5]);
    let sent = [
        json!({"fieldId": "IF_Text", "textValue": "a"}),
        json!({"fieldId": "IF_Number", "numberValue": 2.5}),
        json!({"fieldId": "IF_Date", "dateValue": "2030-02-03"}),
        json!({"fieldId": "IF_SingleSelect", "singleSelectOptionId": "IFO_Low"}),
        json!({"fieldId": "IF_MultiSelect", "multiSelectOptionIds": ["IFO_Low", "IFO_High"]}),
    ];
    assert_eq!(scene.github.repository().field_values, sent.map(|setting| (1, setting)));
}

#[test]
fn sub_issues_are_linked_within_their_conditions() {
    let scene = Scene::new("link-sub-issue: {parent-title-prefix: '[Epic]'}");
    scene.github.repository().add_issue("builder", "[Epic] Stability", "");
    let link =
        |parent, child| json!({"type": "link_sub_issue", "parent_issue_number": parent, "sub_issue_number": child});
    assert_statuses(&scene.run(json!([link(1, 2), link(2, 1)])), &[Failed, Applied]);
    assert_eq!(scene.item(2).sub_issues, [1]);
}

#[test]
fn release_notes_are_added_to_once() {
    let mut scene = Scene::new("update-release: {max: 2}");
    scene.github.repository().add_release("v1", "Old notes");
    let release = scene.github.repository().add_release("v2", "");
    scene.trigger(json!({"release": release}));
    let notes = |tag: &str| json!({"type": "update_release", "operation": "append", "body": LONG, "tag": tag});
    assert_statuses(&scene.run(json!([notes("v1"), notes("")])), &[Applied, Applied]);
    let bodies: Vec<String> =
        scene.github.repository().releases.iter().map(|release| release["body"].as_str().unwrap().into()).collect();
    assert!(bodies[0].starts_with(&format!("Old notes\n\n---\n\n{LONG}")) && bodies[1].starts_with(LONG), "{bodies:?}");
    scene.assert_rerun_changes_nothing();
}

#[test]
fn a_label_is_replaced_only_within_both_lists() {
    let mut scene = Scene::new("replace-label: {allowed-remove: [bug], allowed-add: [done]}");
    scene.github.repository().add_labels(1, &["bug", "question"]);
    let swap = |old, new| json!({"type": "replace_label", "label_to_remove": old, "label_to_add": new});
    let report = scene.forge(json!([swap("question", "done"), swap("bug", "enhancement")]));
    assert_eq!((report.refused.len(), report.failed()), (2, true));
    scene.forge(json!([swap("Bug", "done")]));
    assert_eq!(scene.item(1).labels(), ["question", "done"]);
    scene.assert_rerun_changes_nothing();
}

#[test]
fn people_are_assigned_to_a_pull_request_and_taken_off_it() {
    let mut scene =
        Scene::on_pull_request("{assign-to-user: {max: 2}, unassign-from-user: {allowed: [builder], max: 2}}");
    scene.github.repository().collaborators.extend(["builder", "checker"].map(|it| (it.into(), "write".into())));
    let both = |tool| json!([{"type": tool, "assignees": ["@builder", "checker"]}]);
    assert_statuses(&scene.run(both("assign_to_user")), &[Applied]);
    assert_statuses(&scene.run(both("unassign_from_user")), &[Applied]);
    assert_eq!(scene.item(2).assignees(), ["checker"]);
    scene.assert_rerun_changes_nothing();
}

#[test]
fn release_notes_may_be_longer_than_an_issue() {
    let scene = Scene::new("update-release:");
    scene.github.repository().add_release("v1", &"x".repeat(100_000));
    let added = json!([{"type": "update_release", "tag": "v1", "operation": "append", "body": LONG}]);
    assert_statuses(&scene.run(added), &[Applied]);
}

#[test]
fn update_issue_replaces_the_labels_that_it_may() {
    for (settings, expected) in [("{}", &["bug"][..]), ("{allowed-labels: [bug, question]}", &["bug", "enhancement"])] {
        let scene = Scene::new(&format!("update-issue: {settings}"));
        scene.github.repository().add_labels(1, &["question", "enhancement"]);
        assert_statuses(&scene.run(json!([{"type": "update_issue", "labels": ["bug"]}])), &[Applied]);
        assert_eq!(scene.item(1).labels(), expected);
    }
    let agent = Scene::new("update-issue: {labels: false}").agent();
    agent.refused("update_issue", json!({"body": "B", "labels": ["bug"]}), "may not change `labels`");
}
