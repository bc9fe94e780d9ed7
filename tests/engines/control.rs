//! One conversation with the real Claude Code, steered from outside.

use serde_json::json;
use tollgate_standin::origin::{Origin, Response};
use tollgate_standin::provider::{Provider, Reply};

use crate::support::{Terminal, Tollgate, binary, isolated, tool, wait_until};

/// The stand-in does not judge commands, as the default mode asks the provider to.
const ALLOW_COMMANDS: &str = "--permission-mode dontAsk --allowedTools Bash";

#[test]
#[ignore = "needs tmux and claude"]
fn a_conversation_goes_on_after_a_host_is_allowed_and_its_budget_is_topped_up() {
    isolated(|| {
        let provider = Provider::replying(|seen| {
            let conversation = String::from_utf8_lossy(&seen.body);
            match ["Say-1", "response 403", "Say-2", "plums", "Say-3"].iter().rposition(|it| conversation.contains(it))
            {
                Some(0 | 2) => Reply::tool_call("Bash", json!({ "command": "curl -sS https://docs.example.com/" })),
                Some(1) => Reply::text("It is closed"),
                Some(3) => Reply::text("It says plums"),
                _ => Reply::text("Still here"),
            }
        })
        .unwrap();
        let origin = Origin::tls(&["docs.example.com"], |_| Response::text("plums")).unwrap();
        let project = Tollgate::new().provider(&provider).origin(&origin).env("LANG", "C.UTF-8");
        let project = project.on_path(tool("agents/node_modules/.bin"));
        let policy = project.policy_file();
        let run = format!("{} run --timeout 4m --policy {} claude {ALLOW_COMMANDS}", binary(), policy.display());
        let (agent, watcher) = (Terminal(project.clone()), Terminal(Tollgate::new().env("LANG", "C.UTF-8")));
        agent.tmux(&["new", "-d", "-x", "240", "-y", "60", &run]);
        watcher.tmux(&["new", "-d", "-x", "100", "-y", "20", &format!("{} runs watch", binary())]);
        let say = |words: &str, answer: &str| {
            agent.see(words, &[words]);
            agent.see(answer, &["Enter"]);
        };
        agent.see("shift+tab to cycle", &[]);

        say("Say-1", "It is closed");
        watcher.see(">   docs.example.com ×1: refused", &[]);
        watcher.see("now allowed", &["a"]);
        say("Say-2", "It says plums");
        assert_eq!(origin.seen().len(), 1);

        // The cap is brought down to what is spent, as a long conversation would bring the spend up.
        let status = || project.cli(["runs", "list", "--json"]).succeeded().stdout_json()["runs"][0].clone();
        wait_until("all is settled", || status()["reserved_ai_credits"] == 0.0);
        let id = status()["id"].as_str().unwrap()[..6].to_owned();
        let lower = (status()["ai_credits"].as_f64().unwrap() - 999.99).to_string();
        project.cli(["runs", "top-up", &id, &lower]).succeeded();
        say("Say-3", &format!("`tollgate runs top-up {id} 100`"));
        watcher.see("AI credits: out of budget", &[]);
        watcher.see("has 100 more AI credits", &["+"]);
        say("Say-4", "Still here");
        let is_whole =
            |body: &[u8]| ["Say-1", "plums", "Say-4"].iter().all(|it| String::from_utf8_lossy(body).contains(it));
        assert!(provider.calls().iter().any(|call| is_whole(&call.body)));
    });
}
