//! The real CLIs' own terminal interfaces under `tollgate run`, driven through tmux.

use std::{fs, os::unix::fs::symlink, time::Instant};

use tollgate_standin::provider::{Provider, Reply};

use crate::support::{PATIENCE, Tollgate, binary, isolated, tool};

const ANSWER: &str = "Plum-coloured";

struct Terminal(Tollgate);

impl Terminal {
    fn tmux(&self, arguments: &[&str]) -> String {
        let mut tmux = self.0.outside("tmux");
        let output = tmux.arg("-S").arg(self.0.root().join("tmux")).args(arguments).output().expect("tmux is missing");
        String::from_utf8_lossy(&output.stdout).into_owned()
    }

    /// Waits for `text`, pressing `keys` now and then, since an interface may drop what comes too early.
    #[track_caller]
    fn see(&self, text: &str, keys: &[&str]) {
        let started = Instant::now();
        loop {
            let screen = self.tmux(&["capture-pane", "-p", "-S", "-"]);
            if screen.contains(text) {
                return;
            }
            assert!(started.elapsed() < PATIENCE, "{text:?} never showed:\n{screen}");
            if !keys.is_empty() {
                self.tmux(&[&["send-keys"], keys].concat());
            }
            std::thread::sleep(std::time::Duration::from_millis(if keys.is_empty() { 200 } else { 1000 }));
        }
    }
}

impl Drop for Terminal {
    fn drop(&mut self) {
        self.tmux(&["kill-server"]);
    }
}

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
