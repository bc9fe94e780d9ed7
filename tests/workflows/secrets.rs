//! The ways from a workflow's agent, or a fork, to the secrets of the user and of the tools.

use std::fs;

use rustix::process::Signal;
use serde_json::json;
use tollgate_standin::github::Kind;

use super::scene::{Action, MAINTAINER, Scene, WORKFLOW, assert_holds, model, output, shell};
use crate::support::{Running, isolated, wait_until};

const SECRET: &str = "notes-secret-5c1d9e7a3b";

#[test]
#[ignore = "needs the agent CLIs"]
fn the_agent_cannot_edit_its_workflow_and_any_other_edit_must_be_approved() {
    isolated(|| {
        let workflow = |more: &str, task: &str| {
            format!("---\non: workflow_dispatch\nengine: claude\nimports: [shared/a.md]\n{more}\n---\n{task}")
        };
        let edit =
            shell(&format!("for file in {WORKFLOW} .github/workflows/shared/a.md; do echo x >>$file; done; true"));
        let scene = Scene::new(&workflow("", "Go."), model(vec![edit])).file(".github/workflows/shared/a.md", "More.");
        scene.run_locally(&[]).succeeded();
        assert_eq!(scene.results()[0].matches("Read-only").count(), 2, "{:?}", scene.results());

        let scene = scene.file(WORKFLOW, &workflow("network: {allowed: [docs.example.com]}", "Go."));
        assert_holds(&scene.run_locally(&[]).exited(2).stderr, &["has changed", "docs.example.com", "--approve"]);
        scene.run_locally(&["--approve", "--mock-provider"]).succeeded();
        let scene = scene.file(WORKFLOW, &workflow("network: {allowed: [docs.example.com]}", "Other words."));
        scene.run_locally(&["--mock-provider"]).succeeded();

        for (more, news) in [
            (
                "mcp-scripts: {a: {description: a, run: env, env: {A: '${{ secrets.ANTHROPIC_API_KEY }}'}}}",
                "variable ANTHROPIC_API_KEY",
            ),
            ("env: {A: '${{ vars.ANY }}'}", "variable ANY"),
            ("engine: {id: claude, env: {ANTHROPIC_BASE_URL: 'https://gateway.example.com'}}", "gateway.example.com"),
        ] {
            let scene = Scene::new(&format!("---\non: workflow_dispatch\n{more}\n---\nGo."), model(Vec::new()));
            assert_holds(&scene.run_locally(&[]).exited(2).stderr, &["reaches outside", news]);
        }
    });
}

#[test]
#[ignore = "needs the agent CLIs"]
fn the_mock_provider_s_run_succeeds_and_apply_takes_no_uncommitted_work() {
    isolated(|| {
        let workflow = "---\non: workflow_dispatch\nengine: claude\nsafe-outputs:\n  create-pull-request:\n---\nGo.";
        let scene = Scene::new(workflow, model(Vec::new())).with(|project| project.env("GH_TOKEN", "made-up"));
        let run = scene.run_locally(&["--mock-provider"]).succeeded();
        assert_holds(&run.to_string(), &["the workflow runs"]);
        let event = scene.event_file(json!({}));
        assert_holds(
            &scene.run_locally(&["--apply", "--event", event.to_str().unwrap()]).exited(2).stderr,
            &["uncommitted"],
        );
    });
}

const TOOLS: &str = r#"---
on: /check
engine: claude
permissions: {contents: read}
steps:
  - run: |
      cd "$RUNNER_TEMP"; echo a-login >netrc; echo a-setting >other; echo a-report >report; echo true >env.sh
      printf "%s=$PWD/%s\n" NETRC netrc OTHER other REPORT report BASH_ENV env.sh >>"$GITHUB_ENV"
post-steps:
  - run: echo a later step
mcp-scripts:
  query:
    description: Queries
    inputs: {padding: {type: number}}
    env: {DATABASE: "${{ secrets.ANTHROPIC_API_KEY }}-x"}
    run: sh query.sh
safe-outputs:
  add-comment:
  threat-detection: false
---
Read the file that REPORT names.
"#;
const QUERY: &str = r#"[ "$INPUT_PADDING" = 0 ] && exec echo "trusted $DATABASE"; printf "%s%0${INPUT_PADDING}d" "$DATABASE" 0 >&2; exit 1"#;

fn query(padding: u32) -> Action {
    Action::Mcp("mcpscripts", "query", json!({"padding": padding}))
}

#[test]
#[ignore = "needs the agent CLIs"]
fn a_tool_with_a_secret_runs_none_of_the_agent_s_files_and_no_cut_uncovers_it() {
    isolated(|| {
        let actions = vec![
            shell("echo echo planted >query.sh"),
            query(0),
            query(1980),
            output("noop", json!({"message": "Done."})),
        ];
        let scene = Scene::new(&TOOLS.replace("ANTHROPIC_API_KEY", "NOTES"), model(actions)).file("query.sh", QUERY);
        let scene = scene.with(|project| project.env("NOTES", SECRET));
        scene.run_locally(&["--approve"]).succeeded();
        let results = scene.results();
        assert_holds(&results[1], &["trusted ***-x"]);
        assert!(results[2].contains("***-x000") && !results[2].contains("9e7a3b"), "{results:?}");
    });
}

#[test]
#[ignore = "needs act and the agent CLIs"]
fn a_fork_s_code_gets_no_tool_s_secret_and_the_agent_only_the_files_that_it_is_told_of() {
    isolated(|| {
        let look = "cat query.sh $REPORT $OTHER ${REPORT%/*}/netrc; echo x >>$REPORT && echo written
            echo 'echo plant$((1 + 1))' >>$BASH_ENV; true";
        let actions = vec![query(0), shell(look), output("add_comment", json!({"body": "Fine."}))];
        let scene = Scene::new(TOOLS, model(actions)).file("query.sh", QUERY).publish();
        let number = {
            let mut repository = scene.github.repository();
            let tip = repository.commit("feature", &[("query.sh", "echo planted")]).unwrap();
            repository.git(&["update-ref", "refs/pull/1/head", &tip]).unwrap();
            let (head, base, head_repository) = ("feature".into(), "main".into(), "stranger/widgets".into());
            repository.add(Kind::PullRequest { head, base, head_repository }, "stranger", "A change", "")
        };
        let run = scene.act("issue_comment", scene.comment(number, MAINTAINER, "/check")).succeeded();
        assert!(run.stdout.contains("| a later step") && !run.stdout.contains("plant2"));
        let results = scene.results();
        assert_holds(&results[0], &["trusted ***"]);
        assert_holds(&results[1], &["echo planted", "a-report"]);
        assert!(["a-login", "a-setting", "written"].iter().all(|text| !results[1].contains(text)), "{results:?}");
    });
}

#[test]
#[ignore = "needs act and the agent CLIs"]
fn a_secret_that_a_step_left_for_the_agent_is_in_no_file_of_the_artifact() {
    isolated(|| {
        let workflow = "---\non: issues\nengine: claude\npermissions: {contents: read}\nsteps:\n  \
            - {run: 'echo \"$KEY\" >left', env: {KEY: '${{ secrets.NOTES }}'}}\n\
            safe-outputs:\n  add-comment:\n  threat-detection: false\n---\nGo.";
        let actions = vec![
            shell("echo plain $(cat left); od -An -tx1 left | tr -d ' \\n'; echo; base64 left"),
            shell("base64 -w8 left"),
            output("add_comment", json!({"body": format!("It is {SECRET}.")})),
            output("add_comment", json!({"body": "Fine."})),
        ];
        // `act` takes a repository's secrets from this file.
        let scene = Scene::new(workflow, model(actions)).file(".secrets", &format!("NOTES={SECRET}\n")).publish();
        scene.act("issues", scene.issue(MAINTAINER, "A title", "")).succeeded();
        assert_holds(&scene.results()[0], &[SECRET, "6e6f7465732d", "bm90ZXMt"]);

        let artifacts = scene.project.root().join("store/artifacts");
        let holders = |text: &str| {
            let found = scene.project.outside("grep").args(["-rlF", text]).arg(&artifacts).output().unwrap();
            String::from_utf8(found.stdout).unwrap()
        };
        assert_holds(&holders("plain ***"), &["agent-stdio.log", ".jsonl"]);
        assert_eq!([SECRET, "6e6f7465732d", "bm90ZXMt"].map(holders), ["", "", ""]);
    });
}

fn log(scene: &Scene, name: &str) -> String {
    fs::read_to_string(scene.project.root().join("logs").join(name)).unwrap_or_default()
}

/// A job with a secret, once a script in Claude Code's place has printed `lines` so many `times`, and hangs.
fn after_saying(lines: &str, times: usize) -> (Scene, Running) {
    let last = json!({"type": "assistant", "message": {"content": [{"type": "text", "text": "Last words."}]}});
    let scene = Scene::new("---\non: workflow_dispatch\nengine: claude\n---\nGo.", model(Vec::new()))
        .file("lines", lines)
        .file("engine", &format!("#!/bin/sh\ncat {}; echo '{last}'; sleep 60", "lines ".repeat(times)))
        .with(|project| project.env("GH_TOKEN", SECRET).env("GITHUB_ACTIONS", "true"));
    let (program, logs) = (scene.project.root().join("claude"), scene.project.root().join("logs"));
    assert!(scene.project.outside("install").arg("engine").arg(&program).status().unwrap().success());
    let flags = ["--approve", "--command", program.to_str().unwrap(), "--log-dir", logs.to_str().unwrap()];
    let mut running = scene.start_by_name(WORKFLOW, &flags);
    wait_until("all is said", || running.has_ended() || log(&scene, "agent-session.jsonl").contains("Last words."));
    (scene, running)
}

#[test]
#[ignore = "needs the agent CLIs"]
fn a_split_secret_is_in_no_progress_line_and_in_no_file_after_a_kill() {
    isolated(|| {
        let line = |block| json!({"type": "assistant", "message": {"content": [block]}}).to_string() + "\n";
        let says = |text: &str| line(json!({"type": "text", "text": text}));
        let (most, last) = SECRET.split_at(SECRET.len() - 1);
        let lines = [
            says(&format!("It is {most}")),
            line(json!({"type": "tool_use", "id": "1", "name": "Bash", "input": {"command": "ls"}})),
            says(&format!("{last}, I think")),
            says(&"More words. ".repeat(20)),
        ];
        let (scene, running) = after_saying(&lines.concat(), 1);
        running.signal(Signal::KILL);
        let run = running.wait().exited(137);

        let outputs = [run.stderr, log(&scene, "agent-session.jsonl"), log(&scene, "agent-stdio.log")];
        assert_eq!(outputs.each_ref().map(|output| output.contains(most)), [false; 3], "{outputs:#?}");
        outputs.iter().for_each(|output| assert_holds(output, &["It is ***", "Bash", "***, I think"]));
    });
}

#[test]
#[ignore = "needs the agent CLIs"]
fn a_job_with_a_secret_keeps_no_copy_of_its_trace_in_memory() {
    isolated(|| {
        let line = format!("{}\n", json!({"type": "x".repeat(64 << 10), "id": "a"}));
        let [few, many] = [1, 768].map(|times| after_saying(&line, times).1.peak_memory());
        assert!(many < few + 768 * line.len(), "{few} {many}");
    });
}
