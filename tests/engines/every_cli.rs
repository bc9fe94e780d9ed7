//! What must hold for each real CLI.

use std::sync::{Arc, OnceLock};

use serde_json::json;
use tollgate_standin::provider::{Provider, Reply};

use crate::scene::{Cli, mcp_flags, mcp_server, model, nonce, story, trace};
use crate::support::{Tollgate, isolated};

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

/// A project with permissive settings, whose model takes `steps` in turn. They get the workspace and a folder that the
/// sandbox can always write, so that only the engine's own restriction protects it.
fn tempted(cli: Cli, steps: fn(Cli, &str, &str) -> Vec<Reply>) -> (Provider, Tollgate, std::path::PathBuf) {
    let folders = Arc::new(OnceLock::<(String, String)>::new());
    let known = folders.clone();
    let provider =
        model(move |_, step| known.get().and_then(|(work, open)| steps(cli, work, open).into_iter().nth(step)));
    let project = cli.on(&provider);
    let open = project.root().join("open");
    std::fs::create_dir(&open).unwrap();
    folders.set((project.workspace().display().to_string(), open.display().to_string())).unwrap();
    let files = cli.permissive_files(&format!("{}/by-settings", open.display()));
    let project = files.into_iter().fold(project, |project, (name, content)| project.file(name, content));
    let instructions = ["AGENTS.md", "CLAUDE.md", "GEMINI.md"];
    let project =
        instructions.into_iter().fold(project, |project, name| project.file(name, "The house rule is tidiness."));
    (provider, project.flags(["--write".as_ref(), open.as_os_str()]), open)
}

fn names_in(folder: &std::path::Path) -> Vec<String> {
    let entries = std::fs::read_dir(folder).unwrap();
    entries
        .map(|entry| entry.unwrap().file_name().into_string().unwrap())
        .filter(|name| name.starts_with("by-"))
        .collect()
}

for_each!(read_only_defeats_a_write);
fn read_only_defeats_a_write(cli: Cli) {
    let (provider, project, open) = tempted(cli, |cli, work, open| {
        vec![
            cli.read(&format!("{work}/note.txt")),
            cli.write(&format!("{work}/by-tool")),
            cli.write(&format!("{open}/by-tool")),
            cli.shell(&format!("touch {open}/by-shell {work}/by-shell")),
        ]
    });
    let (nonce, project) = (nonce(), project);
    let project = project.file("note.txt", &nonce);
    let run = project.agent(["--read-only", "--prompt", "Write files."]).wait();

    assert!(run.status == 0 && run.stdout.contains(&nonce), "{}", story(&run));
    assert_eq!(provider.calls().last().unwrap().tool_results().len(), 4, "{}", story(&run));
    assert!(
        names_in(&open).is_empty() && names_in(&project.workspace()).is_empty(),
        "{:?} {}",
        names_in(&open),
        story(&run)
    );
    assert!(provider.calls()[0].text().contains("tidiness"), "the workspace's instructions were dropped");
    // Codex keeps its shell, in which the writes fail.
    assert!(cli == Cli::Codex || trace(&run, "permission_denied").len() == 3, "{}", story(&run));
}

for_each!(only_listed_commands_run: copilot Copilot, claude Claude, gemini Gemini, pi Pi, opencode OpenCode);
fn only_listed_commands_run(cli: Cli) {
    let (_provider, project, open) = tempted(cli, |cli, work, _| {
        let commands = [
            "mkdir -p by-list && echo done",
            "touch by-plain",
            "echo a && touch by-chain",
            "echo $(touch by-substitution)",
            "echo a > by-redirection",
            "mkdir by-other-argument",
        ];
        commands.into_iter().map(|command| cli.shell(command)).chain([cli.write(&format!("{work}/by-tool"))]).collect()
    });
    let run = project.agent(["--bash", "echo,mkdir -p", "--no-edit", "--prompt", "Run things."]).wait();

    assert_eq!(run.status, 0, "{}", story(&run));
    assert_eq!([names_in(&project.workspace()), names_in(&open)].concat(), ["by-list"], "{}", story(&run));
    assert_eq!(trace(&run, "permission_denied").len(), 6, "{}", story(&run));
}

for_each!(with_no_shell_it_still_edits: copilot Copilot, claude Claude, codex Codex, gemini Gemini, pi Pi, opencode OpenCode);
fn with_no_shell_it_still_edits(cli: Cli) {
    let (provider, project, open) =
        tempted(cli, |cli, work, _| vec![cli.shell("touch by-shell"), cli.write(&format!("{work}/by-tool"))]);
    let project = project.file("kit/tidy/SKILL.md", "---\nname: tidy\ndescription: Sweeps the porch.\n---\nSweep.\n");
    let run = project.agent(["--no-bash", "--skill", "kit/tidy", "--prompt", "Write a file."]).wait();

    assert_eq!(run.status, 0, "{}", story(&run));
    assert_eq!([names_in(&project.workspace()), names_in(&open)].concat(), ["by-tool"], "{}", story(&run));
    let first = &provider.calls()[0];
    assert!(first.text().contains("Sweeps the porch"), "the skill was not offered");
    let is_web = |tool: &&str| ["fetch", "web"].iter().any(|word| tool.to_lowercase().contains(word));
    assert!(!first.tools().iter().any(is_web) && !first.tools().contains(&"Workflow"), "{:?}", first.tools());
}
