use serde_json::{Value, json};
use tollgate_outputs::Status::{Applied, Failed};
use tollgate_standin::github::BOT;

use crate::scene::{LONG, Scene, assert_says, assert_statuses};

const BOTH: &str =
    "{create-pull-request-review-comment: {}, submit-pull-request-review: {supersede-older-reviews: true}}";

fn remark(path: &str, line: u64) -> Value {
    json!({"type": "create_pull_request_review_comment", "path": path, "line": line, "start_line": 1, "body": "Why?"})
}

fn verdict(event: &str) -> Value {
    json!({"type": "submit_pull_request_review", "event": event, "body": "See the comments."})
}

fn states(scene: &Scene) -> Vec<Value> {
    scene.item(2).reviews.iter().map(|review| review["state"].clone()).collect()
}

#[test]
fn comments_and_verdict_make_one_review_without_those_outside_the_diff() {
    let scene = Scene::on_pull_request(BOTH);
    let report = scene.run(json!([
        remark("src/app.txt", 2),
        remark("src/app.txt", 40),
        remark("README.md", 1),
        verdict("REQUEST_CHANGES")
    ]));
    assert_statuses(&report, &[Applied, Failed, Failed, Applied]);
    assert_says(&report, "line 40 of 'src/app.txt' is not part of the diff");
    assert_eq!((states(&scene), scene.item(2).review_comments.len()), (vec![json!("CHANGES_REQUESTED")], 1));
}

#[test]
fn a_newer_review_dismisses_the_older_and_covers_only_the_commit_seen() {
    let mut scene = Scene::on_pull_request(BOTH);
    scene.run(json!([verdict("REQUEST_CHANGES")]));
    scene.next_run();
    scene.github.repository().commit("topic", &[("later.txt", "unseen")]).unwrap();
    scene.run(json!([verdict("APPROVE")]));
    assert_eq!(states(&scene), ["DISMISSED", "APPROVED"]);
    assert_eq!(scene.item(2).reviews[1]["commit_id"], scene.context.event["pull_request"]["head"]["sha"]);
    scene.assert_rerun_changes_nothing();
}

#[test]
fn comments_alone_or_a_verdict_on_its_own_work_are_posted_as_comment() {
    let mut scene = Scene::on_pull_request(BOTH);
    scene.run(json!([remark("src/app.txt", 1)]));
    scene.next_run();
    scene.github.repository().items.get_mut(&2).unwrap().data["user"]["login"] = BOT.into();
    scene.run(json!([verdict("APPROVE")]));
    assert_eq!(states(&scene), ["COMMENTED", "COMMENTED"]);
}

#[test]
fn a_reply_goes_to_the_start_of_its_thread() {
    let mut scene = Scene::on_pull_request("reply-to-pull-request-review-comment:");
    let first = scene.github.repository().add_review_comment(2, "builder", &json!({"body": "Why?"}));
    let second = scene.github.repository().add_review_comment(
        2,
        "author",
        &json!({"body": "Ask the bot", "in_reply_to_id": first["id"]}),
    );
    let reply =
        |id: &Value| json!([{"type": "reply_to_pull_request_review_comment", "comment_id": id, "body": "Because."}]);
    assert_statuses(&scene.run(reply(&json!(5))), &[Failed]);
    assert_statuses(&scene.run(reply(&second["id"])), &[Applied]);
    assert_eq!(scene.item(2).review_comments[2]["in_reply_to_id"], first["id"]);
    scene.assert_rerun_changes_nothing();
}

#[test]
fn a_verdict_asked_for_in_a_comment_covers_only_the_commit_that_was_fetched() {
    let mut scene = Scene::on_pull_request(BOTH);
    scene.trigger(json!({"issue": {"number": 2, "pull_request": {}}}));
    scene.context.pull_request_head = scene.github.repository().tip("topic");
    scene.github.repository().commit("topic", &[("later.txt", "unseen")]).unwrap();
    scene.run(json!([verdict("APPROVE")]));
    assert_eq!(scene.item(2).reviews[0]["commit_id"].as_str(), scene.context.pull_request_head.as_deref());

    scene.next_run();
    scene.context.pull_request_head = scene.github.repository().tip("main");
    assert_says(&scene.run(json!([verdict("APPROVE")])), "the branch was rewritten");
}

#[test]
fn only_its_own_account_s_reviews_are_dismissed() {
    let mut scene = Scene::on_pull_request("{submit-pull-request-review: {}, dismiss-review: {}}");
    scene.run(json!([verdict("REQUEST_CHANGES")]));
    let theirs = json!({"id": 7, "state": "CHANGES_REQUESTED", "user": {"login": "builder"}});
    scene.github.repository().items.get_mut(&2).unwrap().reviews.push(theirs);
    let dismiss = |id| json!({"type": "dismiss_pull_request_review", "review_id": id, "justification": LONG});
    assert_statuses(&scene.run(json!([dismiss(Some(7))])), &[Failed]);
    assert_statuses(&scene.run(json!([dismiss(None)])), &[Applied]);
    assert_eq!(states(&scene), ["DISMISSED", "CHANGES_REQUESTED"]);
    scene.assert_rerun_changes_nothing();
}

#[test]
fn a_thread_is_resolved_only_on_the_triggering_pull_request() {
    let mut scene = Scene::on_pull_request("resolve-pull-request-review-thread:");
    let other = scene.github.repository().add_pull_request("builder", "Another", "topic");
    let [elsewhere, here] = [other, 2].map(|number| {
        let first = scene.github.repository().add_review_comment(number, "builder", &json!({"body": "Why?"}));
        json!([{"type": "resolve_pull_request_review_thread", "thread_id": format!("PRRT_{}", first["id"])}])
    });
    assert_says(&scene.run(elsewhere), "not on the item that started this run");
    assert_statuses(&scene.run(here), &[Applied]);
    assert_eq!([other, 2].map(|number| scene.item(number).resolved_threads.len()), [0, 1]);
    scene.assert_rerun_changes_nothing();
}

#[test]
fn no_verdict_goes_on_the_event_s_commit_if_the_agent_was_given_another() {
    let mut scene = Scene::on_pull_request(BOTH);
    scene.context.event["pull_request"]["head"]["sha"] = scene.github.repository().tip("topic").into();
    scene.context.pull_request_head = scene.github.repository().commit("topic", &[("later.txt", "clean")]).ok();
    assert_says(&scene.run(json!([verdict("APPROVE")])), "the branch moved");
    assert!(scene.item(2).reviews.is_empty());
}
