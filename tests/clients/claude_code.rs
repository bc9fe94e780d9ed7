use std::{fs, time::Duration};

use serde_json::json;
use tollgate_standin::{
    Gate,
    provider::{Provider, Reply, Seen},
};

use super::assert_clean_and_metered;
use crate::support::{Outcome, Tollgate, isolated, tool};

fn project(provider: &Provider) -> Tollgate {
    Tollgate::new().provider(provider).on_path(tool("agents/node_modules/.bin"))
}

/// With no set-up beyond what `tollgate run` gives any command.
fn claude(project: &Tollgate, prompt: &str) -> Outcome {
    project.run(["claude", "-p", prompt, "--output-format", "json", "--allowedTools", "Bash,Agent"])
}

fn run_a_command_then_answer(seen: &Seen) -> Reply {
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
