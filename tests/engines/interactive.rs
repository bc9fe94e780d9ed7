//! The real CLIs' own terminal interfaces under `tollgate run`, driven through tmux.

use std::{fs, os::unix::fs::symlink};

use tollgate_standin::provider::{Provider, Reply, Seen};

use crate::support::{Terminal, Tollgate, binary, isolated, tool, wait_until};

const ANSWER: &str = "Plum-coloured";
const SKILL: &str = "---\nname: oolong\ndescription: Brews tea\n---\nBoil water.\n";

/// `rules` is where the CLI finds the user's instructions, and `skills` their skills.
fn answers_and_resumes(name: &str, installed: &str, prompt: &str, resume: &str, rules: &str, skills: &str) {
    isolated(|| {
        let has_users_things = |call: &Seen| ["Answer in haiku.", "oolong"].iter().all(|it| call.text().contains(it));
        let provider =
            Provider::replying(move |call| Reply::text(if has_users_things(call) { ANSWER } else { "Grey" }));
        let provider = provider.unwrap();
        let project = Tollgate::new().provider(&provider).env("LANG", "C.UTF-8");
        let project =
            project.home_file(rules, "Answer in haiku.").home_file(&format!("{skills}/oolong/SKILL.md"), SKILL);
        let bin = project.root().join("bin");
        fs::create_dir(&bin).unwrap();
        symlink(super::installed(name, installed), bin.join(name)).unwrap();
        let terminal = Terminal(project.on_path(bin).on_path(tool("engine-node/bin")));

        let run = format!("{} run --timeout 4m --policy {} {name}", binary(), terminal.0.policy_file().display());
        let script = format!("trap : INT; {run}; clear; echo ended; read go; clear; {run} {resume}");
        terminal.tmux(&["new", "-d", "-x", "140", "-y", "40", &script]);
        terminal.see(prompt, &[]);
        terminal.see("What colour", &["What colour"]);
        terminal.see(ANSWER, &["Enter"]);
        terminal.see("ended", &["C-c", "C-c"]);
        terminal.tmux(&["clear-history"]);
        terminal.tmux(&["send-keys", "Enter"]);
        terminal.see("What colour", &[]);
        terminal.see(ANSWER, &[]);
        terminal.tmux(&["kill-server"]);
        let runs = || terminal.0.cli(["runs", "list", "--json"]).succeeded().stdout_json();
        wait_until("the run has gone with its terminal", || runs()["runs"][0].is_null());
    });
}

/// `tollgate agent FLAGS`, with no key but the one in `variable`.
fn opens_and_answers(variable: &str, flags: &str, prompt: &str, host: &str) {
    isolated(|| {
        let provider = Provider::replying(|_| Reply::text(ANSWER)).unwrap();
        let project = Tollgate::new().origin(provider.origin()).env(variable, provider.key()).env("LANG", "C.UTF-8");
        let terminal = Terminal(project.env("TOLLGATE_ENGINE_CACHE", tool("engines")).on_path(tool("engine-node/bin")));
        let policy = terminal.0.policy_file();
        let script = format!("{} agent --timeout 4m --policy {} {flags}; read go", binary(), policy.display());
        terminal.tmux(&["new", "-d", "-x", "140", "-y", "40", &script]);
        terminal.see(prompt, &[]);
        terminal.see("What colour", &["What colour"]);
        terminal.see(ANSWER, &["Enter"]);
        assert!(provider.calls().iter().all(|call| call.header("host").is_none_or(|named| named.contains(host))));
    });
}

macro_rules! opened {
    ($($name:ident: $variable:literal, $flags:literal, $prompt:literal, $host:literal;)*) => {$(
        #[test]
        #[ignore = "needs tmux and the engines"]
        fn $name() {
            opens_and_answers($variable, $flags, $prompt, $host);
        }
    )*};
}

opened! {
    agent_opens_copilot: "COPILOT_GITHUB_TOKEN", "", "commands", "copilot";
    agent_opens_the_engine_that_has_a_key: "ANTHROPIC_API_KEY", "", "shift+tab to cycle", "anthropic";
    agent_opens_claude_on_copilot: "COPILOT_GITHUB_TOKEN", "--engine claude -m copilot/auto", "shift+tab to cycle", "copilot";
    agent_opens_codex_on_copilot: "COPILOT_GITHUB_TOKEN", "--engine codex -m copilot/auto", "for shortcuts", "copilot";
    agent_opens_gemini_with_a_model: "GEMINI_API_KEY", "--engine gemini -m gemini-2.5-pro", "Type your message", "google";
    agent_opens_pi_on_the_provider_that_has_a_key: "ANTHROPIC_API_KEY", "--engine pi", "(auto)", "anthropic";
    agent_opens_opencode: "COPILOT_GITHUB_TOKEN", "--engine opencode", "Ask anything", "copilot";
}

#[test]
#[ignore = "needs tmux"]
fn agent_refuses_a_limit_that_its_interface_would_not_keep() {
    let terminal = Terminal(Tollgate::new());
    terminal.tmux(&["new", "-d", "-x", "240", &format!("{} agent --engine claude --read-only; read go", binary())]);
    terminal.see("error: there is no prompt, and of the engine's flags only", &[]);
}

macro_rules! cli {
    ($($name:ident: $installed:literal, $prompt:literal, $resume:literal, $rules:literal, $skills:literal;)*) => {$(
        #[test]
        #[ignore = "needs tmux and the engines"]
        fn $name() {
            answers_and_resumes(stringify!($name), $installed, $prompt, $resume, $rules, $skills);
        }
    )*};
}

cli! {
    claude: "@anthropic-ai+claude-code/@anthropic-ai/claude-code-linux-ARCH/claude", "shift+tab to cycle", "--continue",
        ".claude/CLAUDE.md", ".claude/skills";
    codex: "@openai+codex/.bin/codex", "for shortcuts", "resume --last",
        ".codex/AGENTS.md", ".codex/skills";
    gemini: "@google+gemini-cli/.bin/gemini", "Type your message", "--resume latest",
        ".gemini/GEMINI.md", ".gemini/skills";
    copilot: "@github+copilot/.bin/copilot", "commands", "--continue",
        ".copilot/copilot-instructions.md", ".copilot/skills";
    pi: "@earendil-works+pi-coding-agent/.bin/pi", "(auto)", "--continue",
        ".pi/agent/AGENTS.md", ".agents/skills";
    opencode: "opencode-ai/opencode-linux-ARCH/bin/opencode", "Ask anything", "--continue",
        ".config/opencode/AGENTS.md", ".config/opencode/skills";
}
