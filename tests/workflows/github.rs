//! Locks against GitHub's own rules: permissions, locked issues and the hourly limit.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use serde_json::json;

use super::scene::{MAINTAINER, Scene, assert_holds, model, output, shell};
use crate::support::isolated;

#[test]
#[ignore = "needs act and the agent CLIs"]
fn a_locked_issue_gets_its_comment_after_a_busy_day_and_no_secret_does() {
    isolated(|| {
        let workflow =
            "---\non: {issues: {types: [opened], lock-for-agent: true}, reaction: eyes}\nengine: claude\nstrict: false
steps: [{run: 'echo \"$FEED\" | rev >/tmp/gh-aw/feed', env: {FEED: '${{ secrets.FEED }}'}}]
safe-outputs: {add-comment: }\n---\nAnswer.";
        let model = model(vec![
            shell("env"),
            output("add_comment", json!({"body": "The feed is at orange-tree-42."})),
            output("add_comment", json!({"body": "Here you are."})),
        ]);
        let scene = Scene::new(workflow, model).file(".secrets", "FEED=orange-tree-42\n").publish();
        let now = jiff::Timestamp::now().to_string();
        // A hundred runs have ended, and ten are going.
        for run in 1..=110 {
            let (mut repository, status) =
                (scene.github.repository(), if run > 100 { "in_progress" } else { "completed" });
            repository.runs.push(
                json!({"id": run, "path": ".github/workflows/task.lock.yml", "status": status, "created_at": now}),
            );
            let names = ["activation", "agent", "spend-9.000-1-agent", "detection", "spend-1.000-1-detection"];
            for name in names.into_iter().filter(|_| run <= 100) {
                let id = repository.artifacts.len();
                repository
                    .artifacts
                    .push(json!({"id": id, "name": name, "workflow_run": {"id": run}, "created_at": now}));
            }
        }
        let run = scene.act("issues", scene.issue(MAINTAINER, "How?", "")).succeeded();

        assert!(!scene.results()[0].contains("orange-tree"));
        assert_holds(&scene.results()[1], &["holds a secret"]);
        assert!(matches!(&scene.comments(1)[..], [only] if only.starts_with("Here you are.")), "{run}");
        assert_eq!(scene.github.repository().items[&1].data["locked"], false);
        assert_eq!(scene.github.seen().iter().filter(|seen| seen.path().contains("/actions/")).count(), 8);
        assert!(scene.github.state().exchanges.iter().all(|exchange| exchange["status"] != 403));
        // It is the eleventh of a burst, and ends well within its share.
        assert_holds(&run.stdout, &["this run may spend 113.6 AI credits"]);
        let spent = scene.artifact("agent/logs/summary.json")["ai_credits"].as_f64().unwrap();
        assert!(scene.project.root().join(format!("store/artifacts/spend-{spent:.3}-1-agent")).exists());
    });
}

#[test]
#[ignore = "needs act and the agent CLIs"]
fn a_review_is_posted_with_only_the_permissions_of_its_lock() {
    isolated(|| {
        let workflow = "---\non: {slash_command: review}\nengine: claude
safe-outputs: {submit-pull-request-review: , threat-detection: false}\n---\nReview.";
        let scene =
            Scene::new(workflow, model(vec![output("submit_pull_request_review", json!({"body": "Fine."}))])).publish();
        let number = {
            let mut repository = scene.github.repository();
            let tip = repository.commit("feature", &[("code.txt", "new\n")]).unwrap();
            repository.git(&["update-ref", "refs/pull/1/head", &tip]).unwrap();
            repository.add_pull_request(MAINTAINER, "A change", "feature")
        };
        let run = scene.act("issue_comment", scene.comment(number, MAINTAINER, "/review")).succeeded();
        assert_eq!(scene.github.repository().items[&1].reviews.len(), 1, "{run}");
    });
}

#[test]
#[ignore = "needs act and the agent CLIs"]
fn a_run_spends_no_more_than_the_day_has_left() {
    isolated(|| {
        let workflow = "---\non: issues\nengine: claude\nmax-daily-ai-credits: 100\n---\nAnswer.";
        let scene = Scene::new(workflow, model(Vec::new())).publish();
        let (now, path) = (jiff::Timestamp::now().to_string(), ".github/workflows/task.lock.yml");
        let record = json!({"id": 1, "name": "spend-99.900-1-agent", "workflow_run": {"id": 1}, "created_at": now});
        scene.github.repository().artifacts.push(record);
        scene.github.repository().runs.push(json!({"id": 1, "path": path, "status": "completed", "created_at": now}));

        let run = scene.act("issues", scene.issue(MAINTAINER, "How?", "")).exited(1);
        assert_holds(&run.stdout, &["this run may spend 0.1 AI credits", "ran out of budget"]);
        assert!(scene.artifact("agent/logs/summary.json")["ai_credits"].as_f64().unwrap() <= 0.1);
    });
}

#[test]
#[ignore = "needs act and the agent CLIs"]
fn a_commit_in_the_variable_is_built_once() {
    isolated(|| {
        let workflow =
            "---\non: issues\nengine: claude\nsafe-outputs: {add-comment: , threat-detection: false}\n---\nGo.";
        let scene = Scene::new(workflow, model(vec![output("add_comment", json!({"body": "Hello."}))]));
        let root = scene.project.root().to_owned();
        // A real build takes minutes. This `cargo` notes the commit, and installs the release.
        let cargo = format!("#!/bin/sh\necho \"$9\" >>{0}/builds; install {0}/release bin/tollgate\n", root.display());
        fs::create_dir(root.join("programs")).unwrap();
        fs::write(root.join("programs/cargo"), cargo).unwrap();
        fs::set_permissions(root.join("programs/cargo"), fs::Permissions::from_mode(0o755)).unwrap();
        let scene = scene.with(|project| project.on_path(root.join("programs")));
        let mut scene = scene.file(".github/tollgate.toml", "[install]\ncache = true").publish();
        let [old, new] = ["a", "b"].map(|digit| digit.repeat(40));
        for commit in [&old, &old, &new] {
            scene.source = format!("https://git.example/tollgate#{commit}");
            scene.act("issues", scene.issue(MAINTAINER, "Hi", "")).succeeded();
        }
        assert_eq!(fs::read_to_string(root.join("builds")).unwrap(), format!("{old}\n{new}\n"));
        assert_eq!([1, 2, 3].map(|issue| scene.comments(issue).len()), [1, 1, 1]);
    });
}
