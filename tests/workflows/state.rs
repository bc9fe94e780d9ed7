//! What a run takes from earlier runs, from a pull request, and from its own steps.

use serde_json::json;
use tollgate_standin::github::Kind;

use super::scene::{MAINTAINER, Scene, WORKFLOW, assert_holds, model, output, shell};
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
        let tip = scene.github.repository().tip("feature").unwrap();
        assert_eq!(scene.artifact("agent/agent_output.json")["pull_request_head"], tip);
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
        // The session was closed, which is also what ends a run on a shared proxy.
        assert_eq!(scene.artifact("agent/logs/summary.json")["exit_code"], 0);

        scene.github.repository().commit("main", &[(WORKFLOW, &workflow.replace("claude", "codex"))]).unwrap();
        assert_holds(&scene.act("workflow_dispatch", event()).exited(1).stdout, &["the lock is stale"]);
        assert!(scene.provider.calls().is_empty());
    });
}

#[test]
#[ignore = "needs act and the agent CLIs"]
fn a_failed_run_unlocks_its_issue_and_is_reported_when_the_author_asks() {
    isolated(|| {
        let on = "on:\n  issues:\n    types: [opened]\n    lock-for-agent: true\n  status-comment: true";
        let workflow = format!("---\n{on}\nengine: claude\n{OUTPUTS}\n  report-failure-as-issue: true\n---\nAnswer.");
        let scene =
            Scene::new(&workflow, model(vec![output("report_incomplete", json!({"reason": "No access."}))])).publish();
        let run = scene.act("issues", scene.issue(MAINTAINER, "How?", "")).exited(1);

        let locking = scene.github.writes().into_iter().filter(|request| request.path().ends_with("/lock"));
        assert_eq!(Vec::from_iter(locking.map(|request| request.method.to_string())), ["PUT", "DELETE"], "{run}");
        assert_holds(&scene.comments(1)[0], &["did not finish"]);
        assert_holds(scene.github.repository().items[&2].body(), &["reported that it could not finish"]);
    });
}

#[test]
#[ignore = "needs act and the agent CLIs"]
fn a_fork_s_code_arrives_only_after_the_workflow_s_steps() {
    isolated(|| {
        let steps = "steps:\n  - run: cp code.txt /tmp/gh-aw/for-step.txt";
        let workflow = format!(
            "---\non:\n  slash_command: review\nengine: claude\n{steps}\npermissions:\n  contents: read\n{OUTPUTS}\n---\nReview it."
        );
        let look = shell("cat /tmp/gh-aw/for-step.txt code.txt; git branch --show-current");
        let scene = Scene::new(&workflow, model(vec![look, output("noop", json!({"message": "Fine."}))]))
            .file("code.txt", "base\n")
            .publish();
        let number = {
            let mut repository = scene.github.repository();
            let tip = repository.commit("theirs", &[("code.txt", "fork\n")]).unwrap();
            repository.git(&["update-ref", "refs/pull/1/head", &tip]).unwrap();
            let kind = Kind::PullRequest {
                head: "theirs".into(),
                base: "main".into(),
                head_repository: "stranger/widgets".into(),
            };
            repository.add(kind, "stranger", "A change", "")
        };
        scene.act("issue_comment", scene.comment(number, MAINTAINER, "/review")).succeeded();
        assert_holds(&scene.results()[0], &["base\nfork\npr-1"]);
    });
}

#[test]
#[ignore = "needs act and the agent CLIs"]
fn further_refs_are_fetched_and_a_custom_job_reads_only_what_passes_the_second_check() {
    isolated(|| {
        let workflow = r#"---
on: workflow_dispatch
engine: claude
checkout:
  fetch: ["release/*", "refs/pulls/open/*", "refs/tags/*"]
post-steps:
  - run: |
      jq '.items[0].text += " https://unlisted.example/x"' "$GH_AW_AGENT_OUTPUT" >edited
      mv edited "$GH_AW_AGENT_OUTPUT"
safe-outputs:
  threat-detection: false
  jobs:
    notify:
      max: 1
      inputs: {text: {required: true}}
      steps:
        - run: jq -r '"Got " + ([.items[].text] | join(";")) + "."' "$GH_AW_AGENT_OUTPUT"
---
Look."#;
        let model =
            model(vec![shell("git for-each-ref --format='%(refname)'"), output("notify", json!({"text": "Hi"}))]);
        let scene = Scene::new(workflow, model).publish();
        {
            let mut repository = scene.github.repository();
            let tip = ["release/1", "other"].map(|branch| repository.commit(branch, &[("code.txt", branch)]).unwrap());
            repository.git(&["update-ref", "refs/pull/1/head", &tip[1]]).unwrap();
            repository.git(&["tag", "v1", &tip[0]]).unwrap();
            repository.add_pull_request(MAINTAINER, "A change", "other");
        }
        let run = scene.act("workflow_dispatch", json!({"sender": {"login": MAINTAINER}})).succeeded();
        let refs = &scene.results()[0];
        assert_holds(refs, &["origin/release/1", "origin/pull/1/head", "refs/tags/v1"]);
        assert!(!refs.contains("origin/other"));
        assert_holds(&run.stdout, &["Got Hi (unlisted.example/redacted)."]);
    });
}

#[test]
#[ignore = "needs act and the agent CLIs"]
fn an_artifact_is_uploaded_before_the_comment_that_links_to_it() {
    isolated(|| {
        let upload = "upload-artifact: {max-uploads: 2, allowed-paths: ['**/*.json']}";
        let workflow = format!("---\non: issues\nengine: claude\n{OUTPUTS}\n  {upload}\n---\nMeasure.");
        let model = model(vec![
            shell("d=/tmp/gh-aw/safeoutputs/upload-artifacts/data; mkdir -p $d; cd $d; echo 7 >a.json; echo >b.txt"),
            output("add_comment", json!({"body": "See [the data](#aw_data)."})),
            output("upload_artifact", json!({"path": "data", "name": "figures", "temporary_id": "aw_data"})),
        ]);
        let scene = Scene::new(&workflow, model).publish();
        scene.act("issues", scene.issue(MAINTAINER, "Figures", "Please.")).succeeded();
        assert_eq!(scene.artifact("figures/data/a.json"), 7);
        assert!(!scene.project.root().join("store/artifacts/figures/data/b.txt").exists());
        assert_holds(&scene.comments(1)[0], &["[the data](http", "/actions/runs/1/artifacts/figures)"]);
    });
}

#[test]
#[ignore = "needs act and the agent CLIs"]
fn a_field_is_set_and_a_task_is_given_to_the_coding_agent_with_its_own_token() {
    isolated(|| {
        let session = "create-agent-session: {github-token: '${{ secrets.COPILOT_GITHUB_TOKEN }}'}";
        let workflow =
            format!("---\non: issues\nengine: claude\n{OUTPUTS}\n  set-issue-field:\n  {session}\n---\nPlan.");
        let model = model(vec![
            output("set_issue_field", json!({"field_name": "Number", "value": "3"})),
            output("create_agent_session", json!({"body": "Fix the crash."})),
        ]);
        let scene = Scene::new(&workflow, model).publish();
        scene.github.state().tokens.insert(scene.provider.key(), MAINTAINER.into());
        scene.act("issues", scene.issue(MAINTAINER, "A crash", "Please.")).succeeded();
        let repository = scene.github.repository();
        assert_eq!(repository.field_values, [(1, json!({"fieldId": "IF_Number", "numberValue": 3}))]);
        assert_eq!(repository.agent_tasks[0]["prompt"], "Fix the crash.");
    });
}

/// `act` cannot re-run one job. So a step makes the claim an earlier attempt's, and leaves the day nothing.
#[test]
#[ignore = "needs act and the agent CLIs"]
fn a_job_that_is_re_run_by_itself_checks_the_daily_budget_again() {
    isolated(|| {
        let age = r#"cd "$RUNNER_TEMP/tollgate/activation"; jq '.attempt = 0 | .limits.day = 0' allowance.json >new; mv new allowance.json"#;
        let workflow = format!("---\non: workflow_dispatch\nengine: claude\nsteps:\n  - run: |\n      {age}\n---\nGo.");
        let scene = Scene::new(&workflow, model(Vec::new())).publish();
        let run = scene.act("workflow_dispatch", json!({"sender": {"login": MAINTAINER}})).exited(1);
        assert_holds(&run.stdout, &["`max-daily-ai-credits` is 0"]);
        assert!(scene.provider.calls().is_empty());
    });
}
