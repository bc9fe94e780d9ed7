//! What a run takes from earlier runs, from a pull request, and from its own steps.

use serde_json::json;

use crate::scene::{MAINTAINER, Scene, WORKFLOW, assert_holds, model, output, shell};
use crate::support::isolated;

const OUTPUTS: &str = "safe-outputs:\n  add-comment:\n  threat-detection: false";

#[test]
#[ignore = "needs act and the agent CLIs"]
fn memory_reaches_the_next_run_and_a_link_in_it_does_not() {
    isolated(|| {
        let workflow =
            "---\non: workflow_dispatch\nengine: claude\ntools:\n  cache-memory:\n  repo-memory:\n---\nKeep notes.";
        let note = "cd /tmp/gh-aw; for d in cache-memory repo-memory/default; do cat $d/n.md; echo \"seen $d\" >>$d/n.md; ln -s n.md $d/link.md; done";
        let scene =
            Scene::new(workflow, model(vec![shell(note), output("noop", json!({"message": "Noted."}))])).publish();
        for _ in 0..2 {
            scene.act("workflow_dispatch", json!({"sender": {"login": MAINTAINER}})).succeeded();
        }
        assert_holds(&scene.results()[0], &["seen cache-memory", "seen repo-memory/default"]);
        let repository = scene.github.repository();
        assert_eq!(repository.file("memory/task", "n.md").unwrap().lines().count(), 2);
        assert!(
            repository.file("memory/task", "link.md").is_none()
                && !scene.scratch().join("cache-memory/link.md").exists()
        );
    });
}

#[test]
#[ignore = "needs act and the agent CLIs"]
fn a_pull_request_brings_its_code_but_not_its_instructions() {
    isolated(|| {
        let workflow = format!(
            "---\non:\n  slash_command: review\nengine: claude\nsteps:\n  - run: echo Added by a step. >>\"$GH_AW_PROMPT\"\npermissions:\n  contents: read\n{OUTPUTS}\n---\nReview it."
        );
        let model = model(vec![
            shell("cat code.txt CLAUDE.md; git branch --show-current"),
            output("add_comment", json!({"body": "Fine."})),
        ]);
        let scene = Scene::new(&workflow, model).file("CLAUDE.md", "The base's rule.\n").publish();
        let number = {
            let mut repository = scene.github.repository();
            let tip = repository
                .commit("feature", &[("code.txt", "new code\n"), ("CLAUDE.md", "The branch's rule.\n")])
                .unwrap();
            repository.git(&["update-ref", "refs/pull/1/head", &tip]).unwrap();
            repository.add_pull_request(MAINTAINER, "A change", "feature")
        };
        scene.act("issue_comment", scene.comment(number, MAINTAINER, "/review")).succeeded();
        assert_holds(&scene.results()[0], &["new code", "The base's rule.", "feature"]);
        assert_holds(&scene.provider.calls()[0].text(), &["Review it.\\nAdded by a step."]);
        assert!(scene.provider.calls().iter().all(|seen| !seen.text().contains("The branch's rule.")));
    });
}

#[test]
#[ignore = "needs act and the agent CLIs"]
fn a_step_s_noop_spares_the_model_and_a_stale_lock_is_refused() {
    isolated(|| {
        let step = r#"echo '{"type":"noop","message":"Nothing is new."}' >>"$GH_AW_SAFE_OUTPUTS""#;
        let workflow = format!(
            "---\non: workflow_dispatch\nengine: claude\nsteps:\n  - run: |\n      {step}\nsafe-outputs:\n  create-issue:\n---\nReport."
        );
        let scene = Scene::new(&workflow, model(Vec::new())).publish();
        let event = || json!({"sender": {"login": MAINTAINER}});
        scene.act("workflow_dispatch", event()).succeeded();
        assert_eq!(scene.artifact("agent/agent_output.json")["items"][0]["message"], "Nothing is new.");

        scene.github.repository().commit("main", &[(WORKFLOW, &workflow.replace("claude", "codex"))]).unwrap();
        assert_holds(&scene.act("workflow_dispatch", event()).exited(1).stdout, &["the lock is stale"]);
        assert!(scene.provider.calls().is_empty());
    });
}
