//! Uploads, alerts, other workflows and reports.

use std::io::Read;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde_json::{Value, json};
use tollgate_outputs::Status::{Applied, Skipped};

use crate::scene::{Scene, assert_says, assert_statuses, block_on};

#[test]
fn an_upload_is_where_the_agent_was_told_it_would_be() {
    let mut scene = Scene::new("{upload-asset: {max-size: 1}, add-comment: {}}");
    let agent = scene.check_out("main");
    scene.shell("printf one > a.png; printf two > b.PNG; head -c 1025 /dev/zero > big.png");
    agent.refused("upload_asset", json!({"path": "big.png"}), "larger than `max-size`");
    agent.refused("upload_asset", json!({"path": "none.png"}), "no such file");
    let urls = ["a.png", "b.PNG"].map(|path| {
        let reply: Value = serde_json::from_str(&agent.call("upload_asset", json!({"path": path})).unwrap()).unwrap();
        reply["url"].as_str().unwrap().to_owned()
    });
    agent.finish();
    assert_statuses(&scene.apply(), &[Applied, Applied]);
    for (url, content) in urls.iter().zip(["one", "two"]) {
        let name = url.split_once("/acme/widgets/blob/assets/triage/").unwrap().1.strip_suffix("?raw=true").unwrap();
        assert_eq!(scene.github.repository().file("assets/triage", name).unwrap(), content);
    }
    assert_eq!(scene.github.repository().file("assets/triage", "README.md"), None);
    scene.assert_rerun_changes_nothing();
}

#[test]
fn an_upload_cannot_name_a_file_of_the_applying_job() {
    let scene = Scene::new("upload-asset:");
    let linked = format!("{}.png", "a".repeat(64));
    scene.agent().finish();
    std::fs::write(scene.folder().join("../secret.png"), "secret").unwrap();
    std::os::unix::fs::symlink("../secret.png", scene.folder().join(&linked)).unwrap();
    let report = scene.forge(
        ["../secret.png", &linked].map(|asset| json!({"type": "upload_asset", "path": "a.png", "asset": asset})).into(),
    );
    assert_says(&report, "does not name a recorded file");
    assert_says(&report, "is not a plain file");
    assert!(scene.github.writes().is_empty());
}

#[test]
fn alerts_go_in_one_sarif_file() {
    let scene = Scene::new("create-code-scanning-alert: {driver: Scanner}");
    let alert = |severity| json!({"type": "create_code_scanning_alert", "file": "src/a b.rs", "line": 3, "severity": severity, "message": "Odd"});
    assert_statuses(&scene.run(json!([alert("error"), alert("info")])), &[Applied, Applied]);
    let [upload] = &scene.github.repository().sarif_uploads.clone()[..] else { panic!("expected one upload") };
    let mut text = String::new();
    flate2::read::GzDecoder::new(&BASE64_STANDARD.decode(upload["sarif"].as_str().unwrap()).unwrap()[..])
        .read_to_string(&mut text)
        .unwrap();
    let run = &serde_json::from_str::<Value>(&text).unwrap()["runs"][0];
    assert_eq!(
        [&run["tool"]["driver"]["name"], &run["results"][0]["level"], &run["results"][1]["level"]],
        ["Scanner", "error", "note"]
    );
    assert_eq!(run["results"][0]["locations"][0]["physicalLocation"]["artifactLocation"]["uri"], "src/a%20b.rs");
}

#[test]
fn a_workflow_is_dispatched_once() {
    let mut scene = Scene::new("dispatch-workflow: [worker]");
    scene.github.repository().workflows = vec!["ci.yml".into(), "worker.lock.yml".into()];
    assert_statuses(&scene.run(json!([{"type": "dispatch_workflow", "inputs": {"count": 2}}])), &[Applied]);
    let dispatch = scene.github.repository().dispatches[0].clone();
    assert_eq!(
        [&dispatch["workflow"], &dispatch["ref"], &dispatch["inputs"]["count"]],
        ["worker.lock.yml", "refs/heads/main", "2"]
    );
    scene.assert_rerun_changes_nothing();
}

#[test]
fn a_called_workflow_and_reports_need_no_token() {
    let mut scene = Scene::new("{call-workflow: [a, b], jobs: {notify: {}}}");
    scene.tokens.clear();
    let call = json!({"type": "call_workflow", "workflow_name": "b", "inputs": {"x": "1\n2"}});
    let report = scene.run(json!([call, {"type": "noop", "message": "All is well"}, {"type": "notify"}]));
    assert_statuses(&report, &[Applied, Skipped, Skipped]);
    assert_eq!(
        [&report.outputs["call_workflow_name"], &report.outputs["call_workflow_payload"]],
        ["b", r#"{"x":"1\n2"}"#]
    );
    assert_says(&report, "All is well");
}

#[test]
fn reports_that_the_author_wants_as_issues_share_one() {
    let mut scene = Scene::new("{missing-tool: {create-issue: true}, report-failure-as-issue: true}");
    for _ in 0..2 {
        scene.next_run();
        scene.run(
            json!([{"type": "missing_tool", "reason": "To build"}, {"type": "missing_tool", "reason": "To test"}]),
        );
        scene.assert_rerun_changes_nothing();
        block_on(tollgate_outputs::report_failure(
            &scene.config,
            &scene.context,
            &scene.clients(),
            "Timed out, @entrant",
        ))
        .unwrap();
    }
    assert_eq!((scene.open_numbers(), scene.comments(2).len(), scene.comments(3).len()), (vec![1, 2, 3], 1, 1));
    assert!(
        scene.item(2).body().starts_with("To build\n\nTo test")
            && scene.item(3).body().contains("Timed out, `@entrant`")
    );
}
