//! The real CLIs' own terminal interfaces under `tollgate run`, driven through tmux.

use std::{fs, os::unix::fs::symlink};

use tollgate_standin::provider::{Provider, Reply};

use crate::support::{Terminal, Tollgate, binary, isolated, tool};

const ANSWER: &str = "Plum-coloured";

/// `installed` is the program's path in the cache of engines, whose first name lacks its version.
fn answers_and_resumes(name: &str, installed: &str, prompt: &str, resume: &str) {
    isolated(|| {
        let provider = Provider::replying(|_| Reply::text(ANSWER)).unwrap();
        let project = Tollgate::new().provider(&provider).env("LANG", "C.UTF-8");
        let (package, program) = installed.split_once('/').unwrap();
        let definition =
            fs::read_to_string(format!("{}/engines/definitions/{name}.md", env!("CARGO_MANIFEST_DIR"))).unwrap();
        let version = definition.split('"').nth(1).unwrap();
        let program = program.replace("ARCH", if cfg!(target_arch = "x86_64") { "x64" } else { "arm64" });
        let bin = project.root().join("bin");
        fs::create_dir(&bin).unwrap();
        symlink(tool(&format!("engines/{package}@{version}/node_modules/{program}")), bin.join(name)).unwrap();
        let terminal = Terminal(project.on_path(bin).on_path(tool("engine-node/bin")));

        let run = format!("{} run --timeout 4m --policy {} {name}", binary(), terminal.0.policy_file().display());
        let script = format!(
            "trap : INT; {run}; clear; echo ended; read go; clear; {run} {resume}; clear; echo finished; read go"
        );
        terminal.tmux(&["new", "-d", "-x", "140", "-y", "40", &script]);
        terminal.see(prompt, &[]);
        terminal.see("What colour", &["What colour"]);
        terminal.see(ANSWER, &["Enter"]);
        terminal.see("ended", &["C-c", "C-c"]);
        terminal.tmux(&["clear-history"]);
        let calls = provider.calls().len();
        terminal.tmux(&["send-keys", "Enter"]);
        terminal.see("What colour", &[]);
        terminal.see(ANSWER, &[]);
        // Pi spins for ever if its terminal goes first.
        terminal.see("finished", &["C-c", "C-c"]);
        assert!(calls > 0 && !terminal.0.root().join(format!("home/.{name}")).exists());
    });
}

macro_rules! cli {
    ($($name:ident: $installed:literal, $prompt:literal, $resume:literal;)*) => {$(
        #[test]
        #[ignore = "needs tmux and the engines"]
        fn $name() {
            answers_and_resumes(stringify!($name), $installed, $prompt, $resume);
        }
    )*};
}

cli! {
    claude: "@anthropic-ai+claude-code/@anthropic-ai/claude-code-linux-ARCH/claude", "shift+tab to cycle", "--continue";
    codex: "@openai+codex/.bin/codex", "for shortcuts", "resume --last";
    gemini: "@google+gemini-cli/.bin/gemini", "Type your message", "--resume latest";
    copilot: "@github+copilot/.bin/copilot", "commands", "--continue";
    pi: "@earendil-works+pi-coding-agent/.bin/pi", "(auto)", "--continue";
    opencode: "opencode-ai/opencode-linux-ARCH/bin/opencode", "Ask anything", "--continue";
}
