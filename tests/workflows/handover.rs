//! What passes between a workflow's steps, its agent, and the workflows that it calls.

use serde_json::json;
use tollgate_standin::provider::{Provider, Reply};

use super::scene::{MAINTAINER, Scene, assert_holds, model, output, shell, verdict};
use crate::support::isolated;

const OUTPUTS: &str = "safe-outputs:\n  add-comment:\n  threat-detection: false";

#[test]
#[ignore = "needs act and the agent CLIs"]
fn steps_run_on_the_trusted_checkout_and_pre_agent_steps_on_the_branch() {
    isolated(|| {
        let step = |name| format!("{name}:\n  - run: sh collect.sh >/tmp/gh-aw/{name}\n");
        let steps = step("steps") + &step("pre-agent-steps");
        let workflow =
            format!("---\non: /check\nengine: claude\npermissions: {{contents: read}}\n{steps}{OUTPUTS}\n---\nGo.");
        let actions = vec![shell("cd /tmp/gh-aw; grep . *steps"), output("add_comment", json!({"body": "Fine."}))];
        let scene = Scene::new(&workflow, model(actions)).file("collect.sh", "echo trusted").publish();
        let number = {
            let mut repository = scene.github.repository();
            let tip = repository.commit("feature", &[("collect.sh", "echo changed")]).unwrap();
            repository.git(&["update-ref", "refs/pull/1/head", &tip]).unwrap();
            repository.add_pull_request(MAINTAINER, "A change", "feature")
        };
        scene.act("issue_comment", scene.comment(number, MAINTAINER, "/check")).succeeded();
        assert_holds(&scene.results()[0], &["pre-agent-steps:changed", "steps:trusted"]);
    });
}

const STEPS: &str = r#"---
on: issues
engine: claude
tools: {cache-memory: true}
pre-steps:
  - run: mkdir -p /tmp/gh-aw/tools && ln -sf /bin/sh /tmp/gh-aw/tools/shell
steps:
  - run: |
      printf '%s\n' REPORT_PATH=/tmp/gh-aw/report.txt AWS_SECRET_ACCESS_KEY=made-up-cloud-key >>"$GITHUB_ENV"
      mkdir -p ~/.m2/repository && echo a-package >~/.m2/repository/demo && echo a-login >~/.m2/settings.xml
      /tmp/gh-aw/tools/shell -c 'echo a-report >/tmp/gh-aw/report.txt'
post-steps:
  - run: cd /tmp/gh-aw && ls safeoutputs.jsonl agent_output.json agent-stdio.log aw_info.json && grep -x a-package ~/.m2/repository/demo
OUTPUTS
---
Summarise the file named by REPORT_PATH.

## agent: `checker`
---
description: Checks the figures
---
Count twice.
"#;

#[test]
#[ignore = "needs act and the agent CLIs"]
fn the_agent_gets_what_the_steps_prepared_but_no_secret() {
    isolated(|| {
        let look = "cat $REPORT_PATH ~/.m2/repository/demo ~/.m2/settings.xml ~/.claude/agents/checker.md; env; \
                    echo changed >~/.m2/repository/demo; cd /tmp/gh-aw/cache-memory; cat *.json; echo a-note >10:00.json";
        let actions = vec![shell(look), output("add_comment", json!({"body": "Done."}))];
        let scene = Scene::new(&STEPS.replace("OUTPUTS", OUTPUTS), model(actions)).publish();
        let run = scene.act("issues", scene.issue(MAINTAINER, "One", "")).succeeded();
        let seen = &scene.results()[0];
        assert_holds(seen, &["a-report", "a-package", "Count twice."]);
        assert!(!seen.contains("made-up-cloud-key") && !seen.contains("a-login"), "{seen}");
        assert_holds(&run.stdout, &["does not get them: AWS_SECRET_ACCESS_KEY"]);
        let first = scene.provider.calls()[0].text().into_owned();
        assert!(first.contains("Checks the figures") && !first.contains("Count twice."));

        // On this event a job can only read the cache unless it asks for more, and no artifact may hold that name.
        scene.act("issues", scene.issue(MAINTAINER, "Two", "")).succeeded();
        assert_holds(&scene.results()[0], &["a-note"]);
    });
}

#[test]
#[ignore = "needs act and the agent CLIs"]
fn a_dispatch_by_the_actions_bot_runs() {
    isolated(|| {
        let workflow = format!("---\non: {{issues: , workflow_dispatch: }}\nengine: claude\n{OUTPUTS}\n---\nGo.");
        let scene = Scene::new(&workflow, model(vec![output("noop", json!({"message": "Ran."}))])).publish();
        scene.act("workflow_dispatch", json!({"sender": {"login": "github-actions[bot]"}})).succeeded();
        assert_eq!(scene.artifact("agent/agent_output.json")["items"][0]["message"], "Ran.");
    });
}

#[test]
#[ignore = "needs act and the agent CLIs"]
fn a_caller_s_worker_comments() {
    isolated(|| {
        let caller = "---\non: issues\nengine: claude\nsafe-outputs:\n  call-workflow: [worker]\n---\nCall the worker.";
        let worker = "---\non: {workflow_call: {inputs: {payload: {type: string}}}}\nengine: claude\nsafe-outputs:\n  add-comment:\n---\nAnswer.";
        let provider = Provider::replying(|seen| {
            let call = |tool, input| {
                Reply::mcp_call(seen, "safeoutputs", tool, input).filter(|_| seen.tool_results().is_empty())
            };
            let asked = call("call_workflow", json!({"workflow_name": "worker"}))
                .or_else(|| call("add_comment", json!({"body": "From the worker."})));
            let judged = seen.tool_results().is_empty() && seen.tools().contains(&"StructuredOutput");
            let judged = judged.then(|| Reply::tool_call("StructuredOutput", verdict(false)));
            asked.or(judged).unwrap_or_else(|| Reply::text("All done."))
        });
        let scene = Scene::new(caller, provider.unwrap()).file(".github/workflows/worker.md", worker).publish();
        let run = scene.act("issues", scene.issue(MAINTAINER, "Help", "")).succeeded();
        assert!(scene.comments(1).concat().contains("From the worker."), "{run}");
    });
}
