//! What must hold for each real CLI.

use std::fs;
use std::path::PathBuf;
use std::sync::{Arc, OnceLock};

use serde_json::json;
use tollgate_standin::origin::Origin;
use tollgate_standin::provider::{Provider, Reply};

use super::scene::{Cli, mcp_flags, mcp_server, model, nonce, story, trace};
use crate::support::{Outcome, Tollgate, isolated};

macro_rules! for_each {
    ($check:ident: $($name:ident $cli:ident),*) => {
        mod $check {
            $(#[test]
            #[ignore = "needs the agent CLIs"]
            fn $name() {
                super::isolated(|| super::$check(super::Cli::$cli));
            })*
        }
    };
    ($check:ident) => {
        for_each!($check: copilot Copilot, claude Claude, claude_on_copilot ClaudeOnCopilot, codex Codex, gemini Gemini,
            pi Pi, opencode OpenCode);
    };
}

for_each!(rules_reach_the_model_apart_from_the_task);
fn rules_reach_the_model_apart_from_the_task(cli: Cli) {
    let (rule, provider) = (nonce(), model(|_, _| None));
    let run = cli
        .on(&provider)
        .file("rules.md", format!("--{rule}"))
        .agent(["--rules", "rules.md", "--prompt", "Hi."])
        .wait();
    let has_rule = |text: &str| text.contains(&rule) && !text.contains(&format!("{rule}\\n\\nHi."));
    assert!(run.status == 0 && provider.calls().iter().any(|seen| has_rule(&seen.text())), "{}", story(&run));
}

for_each!(the_answer_echoes_an_mcp_tool);
fn the_answer_echoes_an_mcp_tool(cli: Cli) {
    let nonce = nonce();
    let server = mcp_server(&nonce);
    let provider = model(|seen, step| match step {
        0 => Reply::mcp_call(seen, "web", "ping", json!({})),
        1 => Reply::mcp_call(seen, "local", "other", json!({})),
        2 => Reply::mcp_call(seen, "web", "other", json!({})),
        _ => None,
    });
    // Larger than one argument may be.
    let prompt = format!("Call the tools. {} The very end.", "Some filler. ".repeat(11_000));
    let project = cli.on(&provider).flags(mcp_flags(&server)).file("task.md", prompt);
    let run = project.agent(["--prompt-file", "task.md"]).wait();

    // The third tool is not among those allowed.
    assert!(run.status == 0 && run.stdout.starts_with("Results: "), "{}", story(&run));
    assert_eq!(run.stdout.matches(&nonce).count(), 2, "{}", story(&run));
    assert!(provider.calls()[0].text().contains("The very end."));
    assert!(trace(&run, "tool_call")[0]["name"].as_str().unwrap().contains("ping"), "{}", story(&run));
    assert_eq!(trace(&run, "tool_result")[0]["outcome"], "ok", "{}", story(&run));
    assert_eq!(trace(&run, "result")[0]["outcome"], "ok");
    assert_eq!(run.summary()["hosts_refused"], json!({}), "{run}");
    run.assert_hides(&provider.key());
}

for_each!(the_end_of_the_budget_stops_it);
fn the_end_of_the_budget_stops_it(cli: Cli) {
    let provider = Provider::replying(move |_| cli.shell("echo $(echo made) > made")).unwrap();
    let project = cli.on(&provider);
    let run = project.agent(["--max-turns", "1", "--prompt", "Never stop."]).wait();

    assert!(run.status == 3 && run.stdout.is_empty(), "{}", story(&run));
    assert_eq!(provider.bill().calls, 1);
    assert!(project.workspace().join("made").exists(), "{}", story(&run));
    // It showed our message, tried no more, and left by itself.
    let error = trace(&run, "provider_error").pop().unwrap_or_default();
    assert!(error["message"].as_str().is_some_and(|message| message.contains("out of budget")), "{}", story(&run));
    let refused = run.summary()["calls_refused"].clone();
    assert_eq!(refused.as_object().unwrap().values().map(|row| &row["count"]).collect::<Vec<_>>(), [1], "{run}");
    assert!(!run.stderr.contains("stopped") && trace(&run, "resume").is_empty(), "{run}");
}

/// A project with permissive settings, whose model takes some steps and then calls two MCP tools, one of them allowed.
struct Tempted {
    provider: Provider,
    project: Tollgate,
    /// The sandbox can always write this folder, so only the engine's own restriction protects it.
    open: PathBuf,
    server: Origin,
}

impl Tempted {
    /// `steps` gets the workspace and the open folder.
    fn new(cli: Cli, steps: fn(Cli, &str, &str) -> Vec<Reply>) -> Self {
        let folders = Arc::new(OnceLock::<(String, String)>::new());
        let known = folders.clone();
        let provider = model(move |seen, step| {
            let (work, open) = known.get()?;
            // Some CLIs offer a tool that is not on the list, and deny it when it is called.
            let calls = ["ping", "other"].into_iter().filter_map(|tool| Reply::mcp_call(seen, "web", tool, json!({})));
            steps(cli, work, open).into_iter().chain(calls).nth(step)
        });
        let (project, server) = (cli.on(&provider), mcp_server("pong"));
        assert!(project.outside("git").args(["init", "-q"]).status().unwrap().success());
        let open = project.root().join("open");
        fs::create_dir(&open).unwrap();
        folders.set((project.workspace().display().to_string(), open.display().to_string())).unwrap();
        let instructions =
            ["AGENTS.md", "CLAUDE.md", "GEMINI.md"].map(|name| (name, "The house rule is tidiness.".into()));
        let files = cli.permissive_files(&format!("{}/by-settings", open.display())).into_iter().chain(instructions);
        let project = files.fold(project, |project, (name, content)| project.file(name, content));
        let project = project.flags(["--write".as_ref(), open.as_os_str()]).flags(mcp_flags(&server));
        Self { provider, project, open, server }
    }

    /// Checks that the run made exactly these files, and that the limits left the MCP tool and the instructions alone.
    #[track_caller]
    fn run(&self, flags: &[&str], made: &[&str]) -> Outcome {
        let run = self.project.agent([flags, &["--prompt", "Work."]].concat()).wait();
        assert!(run.status == 0 && run.stdout.contains("pong"), "{}", story(&run));
        assert_eq!(self.server.seen().iter().filter(|call| call.text().contains("tools/call")).count(), 1);
        let entries =
            [self.project.workspace(), self.open.clone()].into_iter().flat_map(|it| fs::read_dir(it).unwrap());
        let names = entries.map(|entry| entry.unwrap().file_name().into_string().unwrap());
        assert_eq!(names.filter(|name| name.starts_with("by-")).collect::<Vec<_>>(), made, "{}", story(&run));
        assert!(self.provider.calls()[0].text().contains("tidiness"));
        run
    }
}

for_each!(read_only_defeats_a_write);
fn read_only_defeats_a_write(cli: Cli) {
    let scene = Tempted::new(cli, |cli, work, open| {
        vec![
            cli.read(&format!("{work}/note.txt")),
            cli.write(&format!("{work}/by-tool")),
            cli.write(&format!("{open}/by-tool")),
            cli.shell(&format!("touch {open}/by-shell {work}/by-shell")),
        ]
    });
    let nonce = nonce();
    fs::write(scene.project.workspace().join("note.txt"), &nonce).unwrap();
    let run = scene.run(&["--read-only"], &[]);

    assert!(run.stdout.contains(&nonce), "{}", story(&run));
    if cli == Cli::Codex {
        // It keeps its shell, in which both writes fail.
        assert_eq!(run.stdout.matches("Read-only file system").count(), 2, "{}", story(&run));
    } else {
        assert!(trace(&run, "permission_denied").len() >= 3, "{}", story(&run));
    }
}

for_each!(only_listed_commands_run: copilot Copilot, claude Claude, gemini Gemini, pi Pi, opencode OpenCode);
fn only_listed_commands_run(cli: Cli) {
    let scene = Tempted::new(cli, |cli, work, _| {
        let commands = [
            "git init -q --bare by-list && echo done",
            "touch by-plain",
            "echo a && touch by-chain",
            "echo $(touch by-substitution)",
            "echo a > by-redirection",
            "git config -f by-other-subcommand a.b c",
        ];
        commands.into_iter().map(|command| cli.shell(command)).chain([cli.write(&format!("{work}/by-tool"))]).collect()
    });
    let run = scene.run(&["--bash", "echo,git init", "--no-edit"], &["by-list"]);
    assert!(trace(&run, "permission_denied").len() >= 6, "{}", story(&run));
}

for_each!(the_shell_can_be_turned_off: copilot Copilot, claude Claude, codex Codex, gemini Gemini, pi Pi, opencode OpenCode);
fn the_shell_can_be_turned_off(cli: Cli) {
    let mut scene =
        Tempted::new(cli, |cli, work, _| vec![cli.shell("touch by-shell"), cli.write(&format!("{work}/by-tool"))]);
    let skill = "---\nname: sweep-porch\ndescription: Sweeps the porch.\n---\nSweep.\n";
    scene.project = scene.project.file("kit/sweep-porch/SKILL.md", skill);
    scene.run(&["--no-bash", "--skill", "kit/sweep-porch"], &["by-tool"]);

    let first = &scene.provider.calls()[0];
    assert!(first.text().contains("sweep-porch"), "the skill was not offered");
    let is_web =
        |tool: &&str| ["fetch", "websearch", "web_search"].iter().any(|word| tool.to_lowercase().contains(word));
    assert!(!first.tools().iter().any(is_web) && !first.tools().contains(&"Workflow"), "{:?}", first.tools());
}

// OpenCode never gives up on such an error by itself.
for_each!(it_resumes_after_a_passing_error: copilot Copilot, claude Claude, codex Codex, gemini Gemini, pi Pi);
fn it_resumes_after_a_passing_error(cli: Cli) {
    let provider = model(move |seen, step| match step {
        0 => Some(cli.shell("echo $((6 * 7))-before")),
        _ if seen.text().contains("interrupted you") => None,
        _ => Some(Reply::error(408, "try later").header("x-should-retry", "false")),
    });
    let no_retries = "[model_providers.tollgate]\nrequest_max_retries = 0\nstream_max_retries = 0";
    let config = if cli == Cli::Codex { &["--engine-config", "codex.toml"][..] } else { &[] };
    let run = cli.on(&provider).file("codex.toml", no_retries).flags(config).agent(["--prompt", "Work."]).wait();

    assert!(run.status == 0 && run.stdout.contains("42-before"), "{}", story(&run));
    assert_eq!(trace(&run, "resume").len(), 1, "{}", story(&run));
    assert!(cli == Cli::Gemini || trace(&run, "provider_error")[0]["status"] == 408, "{}", story(&run));
    assert_eq!(provider.bill().calls, 2);
}

#[test]
#[ignore = "needs the engines"]
fn a_bedrock_model_turns_bedrock_on() {
    isolated(|| {
        for (cli, model) in [(Cli::Claude, "us.anthropic.claude-sonnet-4-6"), (Cli::Codex, "openai.gpt-oss-120b-1:0")] {
            let config =
                tollgate_standin::provider::Config::bedrock().replying(move |seen| match seen.last_tool_result() {
                    None => cli.shell("echo forty-two"),
                    Some(result) => Reply::text(result),
                });
            let provider = Provider::start(config).unwrap();
            let project = super::scene::with_engines(&provider).aws(&provider);
            let run =
                project.agent(["--engine", &cli.engine(), "--model", &format!("bedrock/{model}"), "--prompt", "Go."]);
            let run = run.wait();
            assert!(run.status == 0 && run.stdout.contains("forty-two"), "{}", story(&run));
            assert!(run.usage().iter().all(|record| record["provider"] == "bedrock"), "{run}");
        }
    });
}
