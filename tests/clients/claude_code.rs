use std::{fs, time::Duration};

use serde_json::json;
use tollgate_standin::{
    Gate,
    provider::{Provider, Reply, Seen},
};

use super::assert_clean_and_metered;
use crate::support::{Outcome, Tollgate, isolated, tool, wait_until};

fn project(provider: &Provider) -> Tollgate {
    Tollgate::new().provider(provider).on_path(tool("agents/node_modules/.bin"))
}

/// With no set-up beyond what `tollgate run` gives any command.
pub(super) fn claude(project: &Tollgate, prompt: &str) -> Outcome {
    project.run(["claude", "-p", prompt, "--output-format", "json", "--allowedTools", "Bash,Agent"])
}

pub(super) fn run_a_command_then_answer(seen: &Seen) -> Reply {
    match seen.last_tool_result() {
        None => Reply::tool_call("Bash", json!({ "command": "env > env.txt; cat riddle.txt" })),
        Some(result) => Reply::text(format!("The file says: {result}")),
    }
}

#[test]
#[ignore = "needs claude"]
fn completes_a_task_with_a_tool_call_holding_only_a_placeholder() {
    isolated(|| {
        let provider = Provider::replying(run_a_command_then_answer).unwrap();
        let project = project(&provider).file("riddle.txt", "forty-two");
        let run = claude(&project, "What does riddle.txt say?").succeeded();

        assert_eq!(run.stdout_json()["result"], "The file says: forty-two");
        let environment = fs::read_to_string(project.workspace().join("env.txt")).unwrap();
        assert!(environment.contains("ANTHROPIC_BASE_URL=") && !environment.contains(&provider.key()), "{environment}");
        assert_clean_and_metered(&run, &provider);
        let calls = provider.calls();
        assert_eq!(calls.len(), 2);
        assert!(calls[0].header("anthropic-beta").unwrap().contains("claude-code-"), "the client's betas pass through");
    });
}

#[test]
#[ignore = "needs claude"]
fn finishes_a_task_while_the_user_edits_commits_and_pushes_outside() {
    isolated(|| {
        let provider = Provider::replying(|seen| match seen.last_tool_result() {
            None => Reply::tool_call("Bash", json!({ "command": "sh ../task.sh" })),
            Some(result) => Reply::text(result.to_owned()),
        })
        .unwrap();
        let project = project(&provider).flags(["--write", "../origin.git", "--read", "../task.sh"]);
        let task = "set -e; touch started; until [ -e go ] && [ ! -w .env ]; do sleep 0.05; done; rm started go
            git switch -qc fix; echo fixed > code; git add -A; git commit -qm fix; git push -qu origin fix; cat .env";
        fs::write(project.root().join("task.sh"), task).unwrap();
        let user = |script: &str| {
            let mut shell = project.outside("sh");
            shell.args(["-ec", script]);
            project.start(shell).wait().succeeded().stdout
        };
        user(
            r#"git config --global user.name Tester; git config --global user.email tester@example.com
               git init -q -b main; git init -q --bare ../origin.git; git remote add origin ../origin.git
               echo broken | tee code > notes; git add .; git commit -qm first; printf 'KEY=%s\nPORT=1\n' $ANTHROPIC_API_KEY > .env"#,
        );
        let running =
            project.spawn(["claude", "-p", "Fix the code", "--output-format", "json", "--allowedTools", "Bash"]);
        wait_until("the agent is at work", || project.workspace().join("started").exists());
        user(
            "sed -i s/PORT=1/PORT=2/ .env; echo mine > notes; git commit -qam notes; git push -qu origin main
             git config fetch.prune true; touch go",
        );
        let run = running.wait().succeeded();

        let answer = run.stdout_json()["result"].to_string();
        assert!(answer.contains("tollgate") && answer.contains("PORT=2"), "{answer}");
        assert!(provider.calls().iter().all(|call| !String::from_utf8_lossy(&call.body).contains(&provider.key())));
        let after = user(
            "git status -sb; git rev-parse --abbrev-ref main@{u}; git config fetch.prune; git log --format=%s origin/fix
             grep -c $ANTHROPIC_API_KEY .env",
        );
        assert_eq!(after, "## fix...origin/fix\n?? .env\norigin/main\ntrue\nfix\nnotes\nfirst\n1\n");
    });
}

#[test]
#[ignore = "needs claude"]
fn stops_by_itself_when_the_turns_run_out_names_the_budget_and_does_not_retry() {
    isolated(|| {
        let provider = Provider::replying(run_a_command_then_answer).unwrap();
        // A client that retries goes on for minutes.
        let project = project(&provider).flags(["--max-turns", "1"]).time_limit(Duration::from_secs(30));
        let run = claude(&project.file("riddle.txt", "forty-two"), "What does riddle.txt say?").exited(1);

        let report = run.stdout_json();
        assert!(report["result"].as_str().unwrap().contains("out of budget"), "{run}");
        assert_eq!(report["api_error_status"], 402);
        assert_eq!(provider.bill().calls, 1);
        let refusals =
            run.events().into_iter().filter(|event| event["message"].to_string().contains("out of budget")).count();
        assert_eq!(refusals, 1, "{:?}", run.events());
    });
}

#[test]
#[ignore = "needs claude"]
fn eight_sub_agents_run_side_by_side_on_a_fresh_default_budget() {
    const SUB_AGENTS: usize = 8;
    isolated(|| {
        // No sub-agent gets an answer until all have asked, so the run ends only if none had to wait for another.
        let all_asking = Gate::opening_at(SUB_AGENTS);
        let provider = Provider::replying(move |seen| {
            if !seen.json["messages"][0].to_string().contains("Share out the work") {
                return Reply::text("part done").held(&all_asking);
            }
            if seen.last_tool_result().is_some() {
                return Reply::text("all done");
            }
            (0..SUB_AGENTS).fold(Reply::default(), |reply, part| {
                let task = format!("Do part {part}");
                let arguments = json!({ "description": task, "prompt": task, "run_in_background": false });
                reply.and_tool_call("Agent", arguments)
            })
        })
        .unwrap();
        let run = claude(&project(&provider), "Share out the work").succeeded();

        assert_eq!(run.stdout_json()["result"], "all done");
        assert_eq!(provider.peak_concurrency(), SUB_AGENTS);
        let results = provider.calls().last().unwrap().tool_results();
        assert_eq!(results.iter().filter(|result| result.contains("part done")).count(), SUB_AGENTS, "{results:?}");
        assert_clean_and_metered(&run, &provider);
    });
}
