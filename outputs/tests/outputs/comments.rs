use serde_json::json;
use tollgate_outputs::Status::{Already, Applied, Failed, Staged};
use tollgate_standin::github::BOT;

use crate::scene::{Scene, assert_says, assert_statuses};

#[test]
fn triage_posts_one_comment_and_one_label() {
    let mut scene = Scene::new("{add-comment: {}, add-labels: {allowed: [bug]}}");
    let report = scene
        .run(json!([{"type": "add_comment", "body": "Thanks, @author."}, {"type": "add_labels", "labels": ["bug"]}]));
    assert_statuses(&report, &[Applied, Applied]);
    let run_url = scene.context.run_url();
    let start = format!(
        "Thanks, @author.\n\n> Written by an AI agent in [Triage]({run_url})\n\n<!-- gh-aw-workflow-id: triage -->\n"
    );
    assert!(scene.comments(1)[0].starts_with(&start), "{:?}", scene.comments(1));
    assert_eq!(scene.item(1).labels(), ["bug"]);
    assert_eq!(scene.item(1).comments[0]["html_url"], report.outputs["comment_url"]);
    scene.assert_rerun_changes_nothing();
}

#[test]
fn nothing_from_the_agents_job_is_trusted() {
    let scene = Scene::new("{add-comment: {}, add-labels: {allowed: [bug]}}");
    scene.github.repository().add_issue("builder", "Another", "");
    let report = scene.forge(json!([
        {"type": "add_comment", "body": "Elsewhere", "item_number": 2},
        {"type": "add_comment", "body": "See https://evil.test/k, @entrant <!-- gh-aw-close-key: x -->"},
        {"type": "add_comment", "body": "Surplus"},
        {"type": "add_labels", "labels": ["question", "bug"]},
        {"type": "close_issue"},
    ]));
    assert_statuses(&report, &[Applied, Applied]);
    assert_eq!(report.refused.len(), 4, "{:?}", report.refused);
    let sent: String = scene.github.writes().iter().map(|request| request.text().into_owned()).collect();
    assert!(sent.contains("See (evil.test/redacted), `@entrant`") && scene.github.writes().len() == 2, "{sent}");
    assert!(["Elsewhere", "Surplus", "question", "close-key"].iter().all(|word| !sent.contains(word)), "{sent}");
}

#[test]
fn a_rerun_with_new_words_rewrites_the_one_comment_but_a_matrix_twin_adds_its_own() {
    let mut scene = Scene::new("add-comment:");
    let say = |scene: &Scene, body: &str| scene.run(json!([{"type": "add_comment", "body": body}]));
    say(&scene, "Linux is fine");
    scene.context.call_id = "macos".into();
    assert_statuses(&say(&scene, "macOS is fine"), &[Applied]);
    (scene.context.run_attempt, scene.context.call_id) = (2, String::new());
    assert_statuses(&say(&scene, "Linux looks fine"), &[Applied]);
    assert_statuses(&say(&scene, "Linux looks fine"), &[Already]);
    let comments = scene.comments(1);
    assert_eq!(
        Vec::from_iter(comments.iter().filter_map(|it| it.lines().next())),
        ["Linux looks fine", "macOS is fine"]
    );
}

#[test]
fn only_its_own_older_comments_are_hidden() {
    let mut scene = Scene::new("add-comment: {hide-older-comments: true, max: 2}");
    scene.github.state().page_size = 2;
    scene.run(json!([{"type": "add_comment", "body": "Old"}]));
    let copied = scene.comments(1).remove(0);
    scene.github.repository().add_comment(1, "meddler", &copied);
    scene.github.repository().add_comment(1, BOT, "<!-- gh-aw-workflow-id: other -->");
    scene.next_run();
    scene.run(json!([{"type": "add_comment", "body": "New"}, {"type": "add_comment", "body": "Also new"}]));
    let hidden: Vec<bool> =
        scene.item(1).comments.iter().map(|comment| comment["minimized"]["reason"] == "outdated").collect();
    assert_eq!(hidden, [true, false, false, false, false]);
}

#[test]
fn collaborators_are_notified_unless_the_agent_used_backticks() {
    let scene = Scene::new("{add-comment: {}, footer: false, mentions: {allowed-teams: [docs]}}");
    scene
        .github
        .repository()
        .collaborators
        .extend([("builder".into(), "maintain".into()), ("checker".into(), "write".into())]);
    scene.github.state().teams.insert("acme/docs".into(), vec!["dan".into()]);
    scene.run(json!([{"type": "add_comment", "body": "@builder `@checker` @dan @entrant"}]));
    assert!(scene.comments(1)[0].starts_with("@builder `@checker` @dan `@entrant`\n\n<!--"), "{:?}", scene.comments(1));
}

#[test]
fn a_full_comment_still_has_room_for_its_frame() {
    let footer = "f".repeat(2000);
    let scene = Scene::new(&format!("{{add-comment: {{}}, messages: {{footer: {footer}, body-header: Head}}}}"));
    assert_statuses(&scene.run(json!([{"type": "add_comment", "body": "é".repeat(65_000)}])), &[Applied]);
    assert!(scene.comments(1)[0].starts_with("Head\n\né") && scene.comments(1)[0].contains(&footer));
}

#[test]
fn a_free_target_must_meet_the_conditions() {
    let scene =
        Scene::new("add-comment: {target: '*', max: 4, required-labels: [bug], required-title-prefix: '[bot] '}");
    for (title, label) in [("[bot] a", "bug"), ("[bot] b", "question"), ("c", "bug")] {
        let number = scene.github.repository().add_issue("builder", title, "");
        scene.github.repository().add_labels(number, &[label]);
    }
    let report = scene
        .run([2, 3, 4, 9].map(|number| json!({"type": "add_comment", "body": "Hi", "item_number": number})).into());
    assert_statuses(&report, &[Applied, Failed, Failed, Failed]);
    assert_says(&report, "#3 lacks the label");
    assert_says(&report, "has no issue or pull request #9");
}

#[test]
fn a_listed_comment_can_be_rewritten() {
    let scene = Scene::new("add-comment: {allows-comment-ids: [100002]}");
    let id = scene.github.repository().add_comment(1, BOT, "Working on it")["id"].take();
    assert_statuses(&scene.run(json!([{"type": "add_comment", "body": "Done", "comment_id": id}])), &[Applied]);
    assert!(matches!(&scene.comments(1)[..], [only] if only.starts_with("Done")));
}

#[test]
fn a_comment_is_hidden_only_in_the_allowed_repository() {
    let scene = Scene::new("hide-comment: {allowed-reasons: [spam]}");
    let here = scene.github.repository().add_comment(1, "meddler", "Buy now");
    scene.github.state().add_repository("acme/other").unwrap().add_issue("builder", "T", "");
    let there = scene.github.state().find("acme/other").unwrap().add_comment(1, "builder", "Fine");
    let report = scene
        .run([here, there].map(|comment| json!({"type": "hide_comment", "comment_id": comment["node_id"]})).into());
    assert_statuses(&report, &[Applied, Failed]);
    assert_eq!(scene.item(1).comments[0]["minimized"]["reason"], "spam");
}

#[test]
fn a_staged_run_shows_a_preview_and_needs_no_token() {
    let mut scene = Scene::new("{staged: true, add-comment: {}, create-issue: {expires: 1}}");
    scene.tokens.clear();
    let report = scene.run(json!([{"type": "add_comment", "body": "Hello"}]));
    assert_statuses(&report, &[Staged]);
    assert_says(&report, "> Hello");
    assert!(scene.github.seen().is_empty());
}

#[test]
fn a_request_that_only_the_last_check_refuses_fails_the_job() {
    let report = Scene::new("add-comment:").forge(json!([{"type": "add_comment", "body": ""}]));
    assert!(report.failed() && report.entries.is_empty());
}

#[test]
fn a_failed_run_s_post_says_so() {
    let mut scene = Scene::new("add-comment:");
    scene.context.agent_failed = true;
    scene.run(json!([{"type": "add_comment", "body": "The first half."}]));
    assert!(scene.comments(1)[0].contains("may be incomplete"));
}

#[test]
fn nothing_is_posted_where_an_earlier_post_could_be_missed() {
    let scene = Scene::new("add-comment:");
    (0..3001).for_each(|_| drop(scene.github.repository().add_comment(1, "author", "More")));
    assert_says(&scene.run(json!([{"type": "add_comment", "body": "Again?"}])), "might be posted twice");
}
