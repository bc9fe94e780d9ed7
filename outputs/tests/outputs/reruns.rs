//! A re-run of all jobs, in which the agent asks for other things.

use serde_json::{Value, json};
use tollgate_outputs::Status::{Already, Applied};

use crate::scene::{LONG, Scene, assert_statuses};

#[test]
fn each_item_is_posted_once_whatever_the_order() {
    let mut scene = Scene::new("{add-comment: {max: 4}, create-issue: {max: 4}}");
    let items = |names: &str| -> Value {
        let both = |name| {
            [json!({"type": "add_comment", "body": name}), json!({"type": "create_issue", "title": name, "body": LONG})]
        };
        names.split(' ').flat_map(both).collect()
    };
    scene.run(items("A B"));
    scene.context.run_attempt = 2;
    assert_statuses(
        &scene.run(items("C B A A")),
        &[Applied, Applied, Already, Already, Already, Already, Applied, Applied],
    );
    assert_eq!(String::from_iter(scene.comments(1).iter().map(|it| &it[..1])), "ABCA");
    assert_eq!(String::from_iter((2..=5).map(|n| scene.item(n).data["title"].as_str().unwrap().to_owned())), "ABCA");
    scene.assert_rerun_changes_nothing();
}

#[test]
fn new_words_for_an_issue_or_discussion_become_a_comment_on_it() {
    for tool in ["create_issue", "create_discussion"] {
        let mut scene = Scene::new(&format!("{}: {{max: 2}}", tool.replace('_', "-")));
        scene.run(json!([{"type": tool, "title": "Slow start", "body": LONG}]));
        scene.context.run_attempt = 2;
        let again = json!([{"type": tool, "title": "Slow start", "body": "It takes nine seconds to start."}]);
        assert_statuses(&scene.run(again), &[Applied]);
        assert!(scene.open_numbers() == [1, 2] && scene.comments(2)[0].contains("nine seconds"));
        scene.assert_rerun_changes_nothing();
    }
}

#[test]
fn the_one_comment_on_a_discussion_is_rewritten() {
    let mut scene = Scene::new("add-comment: {discussions: true}");
    scene.trigger(json!({"discussion": {"number": scene.add_discussion("author", "Why?")}}));
    for body in ["First", "Second"] {
        assert_statuses(&scene.run(json!([{"type": "add_comment", "body": body}])), &[Applied]);
        scene.context.run_attempt += 1;
    }
    assert!(matches!(&scene.comments(2)[..], [only] if only.starts_with("Second")));
}

#[test]
fn a_review_repeats_no_line_comment() {
    let mut scene = Scene::on_pull_request("create-pull-request-review-comment:");
    let on = |line: u64| json!({"type": "create_pull_request_review_comment", "path": "src/app.txt", "line": line, "body": "Odd"});
    scene.run(json!([on(1), on(2)]));
    scene.context.run_attempt = 2;
    scene.run(json!([on(3), on(1)]));
    assert_eq!(Value::from_iter(scene.item(2).review_comments.iter().map(|it| it["line"].clone())), json!([1, 2, 3]));
}

#[test]
fn another_change_gets_a_pull_request_and_the_same_one_does_not() {
    let mut scene = Scene::new("create-pull-request:");
    for (line, title, status) in [("a", "Add a", Applied), ("a", "Put a in", Already), ("b", "Add a", Applied)] {
        let agent = scene.check_out("main");
        scene.shell(&format!("echo {line} >new.txt"));
        agent.call("create_pull_request", json!({"title": title, "body": LONG})).unwrap();
        agent.finish();
        assert_statuses(&scene.apply(), &[status]);
        scene.context.run_attempt += 1;
    }
    assert_eq!(scene.open_numbers(), [1, 2, 3]);
}

#[test]
fn a_dispatch_is_known_by_its_inputs_and_not_by_how_many_there_were() {
    let mut scene = Scene::new("dispatch-workflow: {workflows: [worker], max: 3}");
    scene.github.repository().workflows = vec!["worker.lock.yml".into()];
    let about =
        |issues: &[u64]| issues.iter().map(|n| json!({"type": "dispatch_workflow", "inputs": {"issue": n}})).collect();
    scene.run(about(&[1, 2]));
    scene.context.run_attempt = 2;
    assert_statuses(&scene.run(about(&[3, 2, 4])), &[Applied, Already, Applied]);
    scene.assert_rerun_changes_nothing();
    scene.next_run();
    assert_statuses(&scene.run(about(&[1])), &[Applied]);
    let issues = Value::from_iter(scene.github.repository().dispatches.iter().map(|it| it["inputs"]["issue"].clone()));
    assert_eq!(issues, json!(["1", "2", "3", "4", "1"]));
}

#[test]
fn a_dispatch_that_may_have_happened_is_not_repeated() {
    // What is left of the job if it is killed after the result's line, before it, and if its runner is lost.
    for (lines, step, outcome) in [
        (2, "completed", "an earlier attempt dispatched worker"),
        (1, "completed", "attempt 1 sent this request and logged no answer. It is not sent again. Check the runs of"),
        (0, "in_progress", "attempt 1 stopped within a step"),
    ] {
        let mut scene = Scene::new("dispatch-workflow: [worker]");
        scene.github.repository().workflows = vec!["worker.lock.yml".into()];
        scene.run(json!([{"type": "dispatch_workflow"}]));
        {
            let job = &mut scene.github.repository().jobs[0];
            job["log"] = String::from_iter(job["log"].as_str().unwrap().split_inclusive('\n').take(lines)).into();
            job["steps"] = json!([{"name": "apply", "number": 1, "status": step, "conclusion": null}]);
        }
        for attempt in [2, 3] {
            scene.context.run_attempt = attempt;
            crate::scene::assert_says(&scene.apply(), outcome);
        }
        assert_eq!(scene.github.repository().dispatches.len(), 1);
    }
}

#[test]
fn a_dispatch_that_github_refused_is_made_by_a_rerun() {
    let mut scene = Scene::new("dispatch-workflow: {workflows: [worker], target-ref: next}");
    scene.github.repository().workflows = vec!["worker.lock.yml".into()];
    assert!(scene.run(json!([{"type": "dispatch_workflow"}])).failed());
    scene.github.repository().commit("next", &[("next.txt", "next")]).unwrap();
    scene.context.run_attempt = 2;
    assert_statuses(&scene.apply(), &[Applied]);
    scene.assert_rerun_changes_nothing();
}

#[test]
fn among_several_comments_a_reworded_one_is_rewritten_and_a_new_one_is_added() {
    let mut scene = Scene::new("add-comment: {max: 5}");
    let comments = |bodies: &[&str]| bodies.iter().map(|body| json!({"type": "add_comment", "body": body})).collect();
    let crash = "The parser crashes on empty input, because it reads the first token before checking the length.";
    let docs = "The installation guide still names the removed flag, which will confuse every new user.";
    let reworded = "Empty input crashes the parser: the first token is read without checking the length.";
    let other = "Benchmarks show that the cache makes startup slower on every machine that was measured.";
    scene.run(comments(&[crash, docs]));
    scene.context.run_attempt = 2;
    assert_statuses(&scene.run(comments(&[other, reworded])), &[Applied, Applied]);
    assert_eq!(Vec::from_iter(scene.comments(1).iter().filter_map(|it| it.lines().next())), [reworded, docs, other]);
    scene.assert_rerun_changes_nothing();

    // A comment that the attempt repeats is not given up to another that is like it.
    assert_statuses(&scene.run(comments(&[crash, reworded])), &[Applied, Already]);
    assert_eq!(scene.comments(1).len(), 4);
}
