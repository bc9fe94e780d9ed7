//! Paging, rate limits and failures.

use std::time::Duration;

use serde_json::json;
use tollgate_github::Error;
use tollgate_outputs::Status::{Applied, Failed};
use tollgate_standin::github::{Failure, Fault, TOKEN};
use tollgate_standin::origin::{Origin, Response};

use crate::scene::{LONG, Scene, assert_says, assert_statuses, block_on};

const ISSUE: &str = "/repos/acme/widgets/issues/1";

#[test]
fn it_follows_pages_up_to_the_limit() {
    let scene = Scene::new("create-issue:");
    scene.github.state().page_size = 2;
    for _ in 0..6 {
        scene.github.repository().add_issue("builder", "More", "");
    }
    let list = |limit| block_on(scene.client().list("/repos/acme/widgets/issues?state=open", limit)).unwrap().len();
    assert_eq!((list(100), list(3), scene.github.seen().len()), (7, 3, 6));
}

#[test]
fn it_waits_as_long_as_a_rate_limit_asks() {
    let scene = Scene::new("create-issue:");
    for fault in [Fault::SecondaryLimit(Some(7)), Fault::SecondaryLimit(None), Fault::RateLimit(200)] {
        scene.github.fail(Failure::new("GET", 1, fault));
    }
    scene.github.fail(Failure::new("graphql", 1, Fault::RateLimit(200)));
    block_on(scene.client().get(ISSUE)).unwrap();
    block_on(scene.client().viewer()).unwrap();
    let pauses: Vec<u64> = scene.pauses.lock().iter().map(Duration::as_secs).collect();
    assert!(matches!(pauses[..], [7, 120, 150..=201, 150..=201]), "{pauses:?}");

    scene.github.fail(Failure::new("GET", 1, Fault::RateLimit(3000)));
    assert!(matches!(block_on(scene.client().get(ISSUE)), Err(Error::RateLimited(_))));
}

#[test]
fn a_secondary_limit_that_graphql_reports_as_a_success_is_waited_out() {
    let scene = Scene::new("noop:");
    scene.github.fail(Failure::new("graphql", 1, Fault::SecondaryLimit(Some(9))));
    block_on(scene.client().viewer()).unwrap();
    assert_eq!(*scene.pauses.lock(), [Duration::from_secs(9)]);
}

#[test]
fn a_graphql_time_out_is_worth_another_try() {
    let scene = Scene::new("noop:");
    let reply = json!({"errors": [{"message": "Something went wrong while executing your query."}]});
    scene.github.extend(move |_, _| Some(Response::json(&reply)));
    assert!(block_on(scene.client().viewer()).unwrap_err().is_transient());
}

#[test]
fn many_writes_come_a_second_apart() {
    let scene = Scene::new("add-comment: {max: 25}");
    assert!(!scene.run((0..25).map(|n| json!({"type": "add_comment", "body": n})).collect()).failed());
    assert_eq!(*scene.pauses.lock(), [Duration::from_secs(1); 5]);
}

#[test]
fn a_write_to_a_renamed_repository_says_what_to_change() {
    let scene = Scene::new("create-issue:");
    scene.github.fail(Failure::new("POST /issues", 1, Fault::Status(307)));
    assert_says(&scene.run(json!([{"type": "create_issue", "title": "T", "body": LONG}])), "has a new name");
}

#[test]
fn the_token_stays_with_the_api() {
    let scene = Scene::new("noop:");
    let elsewhere = Origin::plain(|_| Response::json(&json!([2]))).unwrap();
    let url = format!("http://{}/blob", elsewhere.address());
    scene.github.extend(move |_, request| match request.path().rsplit('/').next() {
        Some("moved") => Some(Response::text("").status(302).header("location", &url)),
        Some("paged") => Some(Response::json(&json!([1])).header("link", &format!("<{url}>; rel=\"next\""))),
        _ => None,
    });
    assert_eq!(block_on(scene.client().download("/moved")).unwrap(), b"[2]");
    assert!(block_on(scene.client().list("/paged", 10)).unwrap_err().to_string().contains("next page"));
    assert_eq!(block_on(scene.client().post("/moved", json!({}))).unwrap_err().status(), Some(302));
    assert_eq!(elsewhere.seen().iter().map(|request| request.bearer()).collect::<Vec<_>>(), [None]);
}

#[test]
fn a_write_whose_reply_is_lost_is_not_made_twice() {
    let scene = Scene::new("{add-comment: {}, create-issue: {}}");
    scene.github.fail(Failure::new("POST /comments", 1, Fault::LostReply));
    scene.github.fail(Failure::new("POST /issues title", 1, Fault::LostReply));
    let report = scene
        .run(json!([{"type": "add_comment", "body": "Once"}, {"type": "create_issue", "title": "T", "body": LONG}]));
    assert_statuses(&report, &[Applied, Applied]);
    assert_eq!((scene.comments(1).len(), scene.open_numbers()), (1, vec![1, 2]));
}

#[test]
fn a_failure_midway_is_reported_and_a_rerun_does_only_the_rest() {
    let mut scene = Scene::new("{add-comment: {max: 3}, create-issue: {assignees: [builder]}}");
    scene.github.repository().collaborators.insert("builder".into(), "write".into());
    scene.github.fail(Failure::new("POST Second", 3, Fault::Status(500)));
    scene.github.fail(Failure::new("POST /assignees", 3, Fault::Status(503)));
    let comment = |body| json!({"type": "add_comment", "body": body});
    let report = scene.run(json!([comment("First"), comment("Second"), comment("Third"), {"type": "create_issue", "title": "T", "body": LONG}]));
    assert_statuses(&report, &[Applied, Failed, Applied, Failed]);
    assert_says(&report, "GitHub answered 500 to POST /repos/acme/widgets/issues/1/comments");
    assert_says(&report, "opened issue #2; GitHub answered 503");
    assert!(!report.markdown().contains(TOKEN));

    scene.context.run_attempt = 2;
    assert!(!scene.apply().failed());
    assert_eq!(
        (scene.comments(1).len(), scene.open_numbers(), scene.item(2).assignees()),
        (3, vec![1, 2], vec!["builder".into()])
    );
}

#[test]
fn a_type_writes_with_its_own_token_or_not_at_all() {
    let mut scene = Scene::new("add-comment: {github-token: '${{ secrets.PAT }}'}");
    assert_says(
        &scene.run(json!([{"type": "add_comment", "body": "Hi"}])),
        "there is no token in TOLLGATE_OUTPUTS_TOKEN_ADD_COMMENT",
    );
    scene.github.state().tokens.insert("pat".into(), "checker".into());
    scene.tokens.insert("TOLLGATE_OUTPUTS_TOKEN_ADD_COMMENT".into(), "pat".into());
    assert_statuses(&scene.apply(), &[Applied]);
    assert_eq!(scene.item(1).comments[0]["user"]["login"], "checker");
}
