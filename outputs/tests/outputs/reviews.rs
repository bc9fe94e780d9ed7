use serde_json::{Value, json};
use tollgate_outputs::Status::{Applied, Failed};
use tollgate_standin::github::{BOT, Kind, REPOSITORY};
use tollgate_workflow::github::{Filter, Reader};

use crate::scene::{LONG, Scene, assert_says, assert_statuses, block_on};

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

/// A scheduled run that may judge any pull request, and number 2, which can be merged.
fn on_schedule(more: &str) -> Scene {
    let types = ["submit-pull-request-review", "merge-pull-request", "create-check-run"];
    let mut scene = Scene::on_pull_request(&(types.map(|name| format!("{name}: {{target: '*'}}\n")).concat() + more));
    scene.trigger(json!({}));
    scene.github.repository().commit("next", &[("next.txt", "next")]).unwrap();
    scene.github.repository().items.get_mut(&2).unwrap().kind =
        Kind::PullRequest { head: "topic".into(), base: "next".into(), head_repository: REPOSITORY.into() };
    scene
}

#[test]
fn no_verdict_on_another_pull_request_covers_what_was_pushed_after_the_proposal() {
    let scene = on_schedule("");
    for (tool, mut arguments) in [
        ("submit_pull_request_review", json!({"event": "APPROVE", "body": "Fine."})),
        ("create_check_run", json!({"conclusion": "success", "title": "Fine", "summary": "Fine."})),
        ("merge_pull_request", json!({})),
    ] {
        arguments["pull_request_number"] = 2.into();
        let agent = scene.agent();
        agent.call(tool, arguments.clone()).unwrap();
        scene.github.repository().commit("topic", &[("later.txt", tool)]).unwrap();
        agent.finish();
        assert_says(&scene.apply(), "#2 has moved since the agent saw it");
        arguments["type"] = tool.into();
        assert_says(&scene.forge(json!([arguments])), "the commit that the agent saw is not known");
        assert_statuses(&scene.run(json!([arguments])), &[Applied]);
    }
    assert_eq!(states(&scene), ["APPROVED"]);
}

#[test]
fn nor_what_was_pushed_after_the_agent_read_it_or_was_started_for_it() {
    for is_trigger in [false, true] {
        let mut scene = on_schedule("");
        if is_trigger {
            scene.trigger(json!({"issue": {"number": 2, "pull_request": {}}}));
        }
        let (agent, settings) = (scene.agent(), Default::default());
        if !is_trigger {
            let filter = Filter::new(&settings, true);
            let reader = Reader::new(scene.client(), REPOSITORY, &settings, filter, agent.recorder.heads());
            let arguments = serde_json::from_value(json!({"method": "get_diff", "pullNumber": 2})).unwrap();
            block_on(reader.relay().call("pull_request_read", arguments));
        }
        scene.github.repository().commit("topic", &[("later.txt", "unseen")]).unwrap();
        agent.call("submit_pull_request_review", json!({"event": "APPROVE", "pull_request_number": 2})).unwrap();
        agent.finish();
        assert_says(&scene.apply(), "#2 has moved");
    }
}

#[test]
fn the_run_s_own_push_does_not_fail_its_review() {
    let scene = on_schedule("push-to-pull-request-branch: {target: '*'}");
    let (agent, seen) = (scene.check_out("topic"), scene.github.repository().tip("topic"));
    scene.shell("echo more >>src/app.txt");
    agent.call("push_to_pull_request_branch", json!({"message": "Add more", "pull_request_number": 2})).unwrap();
    agent.call("submit_pull_request_review", json!({"body": "I added more.", "pull_request_number": 2})).unwrap();
    agent.finish();
    assert_statuses(&scene.apply(), &[Applied, Applied]);
    assert_eq!(scene.item(2).reviews[0]["commit_id"].as_str(), seen.as_deref());
}

#[test]
fn nor_does_its_update_of_the_branch() {
    let scene = on_schedule("update-pull-request: {target: '*', update-branch: true}");
    scene.github.repository().commit("main", &[("base.txt", "newer")]).unwrap();
    let (agent, seen) = (scene.agent(), scene.github.repository().tip("topic"));
    agent.call("update_pull_request", json!({"update_branch": true, "pull_request_number": 2})).unwrap();
    agent.call("submit_pull_request_review", json!({"body": "Up to date.", "pull_request_number": 2})).unwrap();
    agent.finish();
    assert_statuses(&scene.apply(), &[Applied, Applied]);
    assert_ne!(scene.github.repository().tip("topic"), seen);
}
