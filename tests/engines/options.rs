//! What is particular to one real CLI.

use std::fs;

use serde_json::json;
use tollgate_engines::Definition;
use tollgate_engines::package::Package;
use tollgate_standin::origin::{Origin, Response};
use tollgate_standin::provider::{Dialect, Provider, Reply, Vendor};

use super::scene::{Cli, model, nonce, story, trace, with_engines};
use crate::support::{Tollgate, isolated, tool};

const SCHEMA: &str =
    r#"{"type":"object","properties":{"ok":{"type":"boolean"}},"required":["ok"],"additionalProperties":false}"#;

fn with_plugin(project: Tollgate) -> Tollgate {
    let manifest = r#"{"name": "kit", "version": "1.0.0", "description": "A kit."}"#;
    let project = project.file("kit/.claude-plugin/plugin.json", manifest).flags(["--plugin", "kit"]);
    project.file(
        "kit/skills/sweep-porch/SKILL.md",
        "---\nname: sweep-porch\ndescription: Sweeps the porch.\n---\nSweep.\n",
    )
}

#[test]
#[ignore = "needs the agent CLIs"]
fn claude_and_its_subagents_ask_copilot_for_its_own_models() {
    isolated(|| {
        let provider = model(|seen, step| {
            let task = json!({ "description": "look", "prompt": "Say hello.", "subagent_type": "general-purpose", "model": "haiku" });
            (step == 0 && seen.model.contains("sonnet")).then(|| Reply::tool_call("Agent", task))
        });
        let run = Cli::ClaudeOnCopilot.on(&provider).agent(["--effort", "low", "--prompt", "Hi."]).wait().succeeded();
        let call = &provider.calls()[0];
        assert_eq!(
            (call.vendor, call.dialect, &*call.model),
            (Vendor::Copilot, Dialect::Messages, "claude-sonnet-5.5")
        );
        assert_eq!(call.json["output_config"]["effort"], "low");
        assert!(provider.calls().iter().any(|call| call.model == "claude-haiku-4.5"), "{}", story(&run));
        let states: Vec<_> = trace(&run, "background_task").iter().map(|task| task["state"].clone()).collect();
        assert_eq!(states, ["started", "completed"], "{}", story(&run));
    });
}

#[test]
#[ignore = "needs the agent CLIs"]
fn claude_enforces_a_schema_and_loads_plugins_and_workflows_when_asked() {
    isolated(|| {
        let provider =
            model(|_, step| (step == 0).then(|| Reply::tool_call("StructuredOutput", json!({ "ok": true }))));
        let project = with_plugin(Cli::Claude.on(&provider)).file("schema.json", SCHEMA);
        let run = project.agent(["--schema", "schema.json", "--dynamic-workflows", "--prompt", "Hi."]).wait();
        assert_eq!(run.stdout, "{\"ok\":true}\n", "{}", story(&run));
        let call = &provider.calls()[0];
        assert!(call.tools().contains(&"Workflow") && call.text().contains("sweep-porch"), "{:?}", call.tools());

        let run = project.agent(["--schema", "schema.json", "--read-only", "--bare", "--prompt", "Hi."]).wait();
        assert_eq!(run.stdout, "{\"ok\":true}\n", "{}", story(&run));
    });
}

#[test]
#[ignore = "needs the agent CLIs"]
fn an_older_claude_runs_but_is_refused_a_flag_that_it_lacks() {
    isolated(|| {
        let provider = model(|_, step| (step == 0).then(|| Cli::Claude.shell("echo $((6 * 7))")));
        let project = Cli::Claude.on(&provider).flags(["--engine-version", "2.1.70", "--prompt", "Hi."]);
        let refused = project.agent(["--bare"]).wait().exited(2);
        assert!(refused.stderr.contains("lacks --bare") && provider.calls().is_empty(), "{refused}");
        let run = project.agent(["--bash", "echo"]).wait();
        assert!(run.status == 0 && run.stdout.starts_with("Results: "), "{}", story(&run));
    });
}

#[test]
#[ignore = "needs the agent CLIs"]
fn codex_enforces_a_schema_and_loads_plugins_through_copilot() {
    isolated(|| {
        let provider = model(|_, _| Some(Reply::text(r#"{"ok": true}"#)));
        let project = with_plugin(with_engines(&provider)).file("schema.json", SCHEMA);
        let flags =
            ["--engine", "codex", "--model", "copilot/auto?effort=high", "--schema", "schema.json", "--prompt", "Hi."];
        let run = project.agent(flags).wait();
        assert_eq!(run.stdout, "{\"ok\":true}\n", "{}", story(&run));
        let call = &provider.calls()[0];
        assert_eq!(
            (call.vendor, &call.json["text"]["format"]["schema"]["required"]),
            (Vendor::Copilot, &json!(["ok"]))
        );
        assert_eq!(call.json["reasoning"]["effort"], "high");
        assert!(call.text().contains("sweep-porch"));
    });
}

#[test]
#[ignore = "needs the agent CLIs"]
fn copilot_takes_an_agent_file_and_plugins_and_continues_by_itself() {
    isolated(|| {
        let provider = model(|seen, _| {
            (seen.index == 1).then(|| Reply::tool_call("task_complete", json!({ "summary": "Done." })))
        });
        let project = with_plugin(with_engines(&provider))
            .file(".github/agents/porter.agent.md", "---\nname: porter\ndescription: Carries.\n---\nYou carry bags.\n")
            .file("AGENTS.md", "The house rule is tidiness.");
        let flags =
            ["--model", "gpt-5.4", "--agent", "porter", "--max-continuations", "2", "--bare", "--effort", "low"];
        let run = project.flags(flags).agent(["--prompt", "Hi."]).wait();
        assert!(run.status == 0 && provider.calls().len() >= 2, "{}", story(&run));
        let call = &provider.calls()[0];
        let has = |text| call.text().contains(text);
        assert_eq!([has("You carry bags."), has("sweep-porch"), has("tidiness")], [true, true, false]);
        assert_eq!((call.dialect, &call.json["reasoning"]["effort"]), (Dialect::Responses, &json!("low")));
    });
}

#[test]
#[ignore = "needs the agent CLIs"]
fn the_models_prefix_picks_the_route() {
    isolated(|| {
        let routes = [
            (Cli::Pi, "auto", Vendor::Copilot, Dialect::Messages, "claude-sonnet-5.5"),
            (Cli::Pi, "copilot/gemini-2.5-pro", Vendor::Copilot, Dialect::Chat, "gemini-2.5-pro"),
            (Cli::Pi, "copilot/gpt-4.1", Vendor::Copilot, Dialect::Chat, "gpt-4.1"),
            (Cli::Pi, "openai/gpt-5.4", Vendor::OpenAi, Dialect::Responses, "gpt-5.4"),
            (Cli::Pi, "google/gemini-pro", Vendor::Gemini, Dialect::Gemini, "gemini-2.5-pro"),
            (Cli::OpenCode, "auto", Vendor::Copilot, Dialect::Messages, "claude-sonnet-5.5"),
            (Cli::OpenCode, "copilot/gpt-4.1", Vendor::Copilot, Dialect::Chat, "gpt-4.1"),
            (Cli::OpenCode, "openai/gpt-5.4", Vendor::OpenAi, Dialect::Responses, "gpt-5.4"),
            (Cli::OpenCode, "google/gemini-pro", Vendor::Gemini, Dialect::Gemini, "gemini-2.5-pro"),
            (Cli::Copilot, "anthropic/haiku", Vendor::Anthropic, Dialect::Messages, "claude-haiku-4-5"),
            (Cli::Copilot, "openai/gpt-4.1", Vendor::OpenAi, Dialect::Chat, "gpt-4.1"),
            (Cli::Gemini, "vertex/gemini-2.5-pro", Vendor::Vertex, Dialect::Gemini, "gemini-2.5-pro"),
        ];
        for (cli, name, vendor, dialect, id) in routes {
            let provider = Provider::replying(|_| Reply::text("Hello.")).unwrap();
            let run =
                with_engines(&provider).agent(["--engine", &cli.engine(), "--model", name, "--prompt", "Hi."]).wait();
            assert_eq!(run.stdout, "Hello.\n", "{cli:?} {name}: {}", story(&run));
            let calls: Vec<_> =
                provider.calls().into_iter().map(|call| (call.vendor, call.dialect, call.model)).collect();
            assert_eq!(calls, [(vendor, dialect, id.to_owned())], "{cli:?} {name}");
        }
    });
}

#[test]
#[ignore = "needs the agent CLIs"]
fn web_tools_appear_when_asked_for() {
    isolated(|| {
        let tools = [
            (Cli::Claude, &["WebFetch", "WebSearch"][..]),
            (Cli::Gemini, &["web_fetch", "google_web_search"]),
            (Cli::Copilot, &["web_fetch"]),
            (Cli::Codex, &["web_search"]),
            (Cli::OpenCode, &["webfetch"]),
        ];
        for (cli, wanted) in tools {
            let page = nonce();
            let site = Origin::tls(&["docs.example.com"], {
                let page = page.clone();
                move |_| Response::text(&page)
            })
            .unwrap();
            let provider = model(move |seen, step| {
                let input = json!({ "url": "https://docs.example.com/", "prompt": "Quote it." });
                (cli == Cli::Claude && step == 0 && !seen.tools().is_empty())
                    .then(|| Reply::tool_call("WebFetch", input))
            });
            let project = cli.on(&provider).origin(&site).flags(["--allow", "docs.example.com"]);
            let run = project.agent(["--web-fetch", "--web-search", "--prompt", "Hi."]).wait().succeeded();
            let calls = provider.calls();
            assert!(wanted.iter().all(|tool| calls[0].tools().contains(tool)), "{cli:?}: {:?}", calls[0].tools());
            assert!(cli != Cli::Claude || calls.iter().any(|call| call.text().contains(&page)), "{}", story(&run));
        }
    });
}

#[test]
#[ignore = "needs the agent CLIs"]
fn pi_loads_an_extension_from_the_cache() {
    isolated(|| {
        let provider = model(|_, _| None);
        let project = Cli::Pi.on(&provider);
        let cache = project.root().join("cache");
        let package = cache.join("extra@1.0.0/node_modules/extra");
        fs::create_dir_all(&package).unwrap();
        let tool_of_its_own =
            "{ name: 'extra_tool', description: 'x', parameters: { type: 'object', properties: {} }, execute() {} }";
        fs::write(package.join("index.js"), format!("export default (pi) => pi.registerTool({tool_of_its_own});"))
            .unwrap();
        let pi =
            Package::of(&Definition::built_in("pi").unwrap(), None).unwrap().unwrap().to_string().replace('/', "+");
        let pi = tool(&format!("engines/{pi}/node_modules/.bin/pi"));

        let project = project.env("TOLLGATE_ENGINE_CACHE", cache).flags(["--command".as_ref(), pi.as_os_str()]);
        project.agent(["--extension", "extra@1.0.0", "--prompt", "Hi."]).wait().succeeded();
        assert!(provider.calls()[0].tools().contains(&"extra_tool"));
    });
}
