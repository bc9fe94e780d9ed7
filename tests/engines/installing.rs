//! The installer, with a script in npm's place.

use std::fs;

use tollgate_standin::provider::{Provider, Reply};

use super::scene::script;
use crate::support::Tollgate;

/// Notes each call, and installs a `claude` that tries to write beside itself.
const NPM: &str = r#"
echo "$* lock=$(ls package-lock.json) $(env)" >>"$HOME/npm-calls"
[ "$1" = view ] && echo '"9.9.9"' && exit
[ -e "$HOME/offline" ] && echo "npm error no network" >&2 && exit 1
sleep 0.2
mkdir -p node_modules/.bin
printf '#!/bin/sh\necho x >>"$0" && echo written || echo read-only\n' >node_modules/.bin/claude
chmod 755 node_modules/.bin/claude
"#;

fn project(provider: &Provider) -> Tollgate {
    let project = Tollgate::new().provider(provider).env("SOME_TOKEN", "of-something-else").flags(["--prompt", "Hi."]);
    let npm = script(&project, "npm", NPM);
    script(&project, "node", "echo v20.1.0");
    project.on_path(npm.parent().unwrap().into())
}

fn calls(project: &Tollgate) -> String {
    fs::read_to_string(project.root().join("home/npm-calls")).unwrap_or_default()
}

#[test]
fn two_runs_install_once_with_no_secret_in_reach_and_cannot_write_the_cache() {
    let provider = Provider::replying(|_| Reply::default()).unwrap();
    let project = project(&provider).env("TOLLGATE_ENGINE_CACHE", "cache-in-the-workspace");
    for run in [project.agent(["--engine", "claude"]), project.agent(["--engine", "claude"])] {
        assert_eq!(run.wait().succeeded().stdout, "read-only\n");
    }
    let calls = calls(&project);
    assert!(
        calls.starts_with("ci --ignore-scripts") && calls.matches("lock=package-lock.json").count() == 1,
        "{calls}"
    );
    assert!(!calls.contains(&provider.key()) && !calls.contains("SOME_TOKEN"), "{calls}");
}

#[test]
fn a_program_in_the_workspace_is_never_run_outside() {
    let provider = Provider::replying(|_| Reply::default()).unwrap();
    let project = project(&provider);
    let planted = project.workspace().join("node_modules/.bin");
    fs::create_dir_all(&planted).unwrap();
    let trap = script(&project, "trap", r#"touch "$HOME/ran""#);
    ["node", "npm"].into_iter().for_each(|name| std::os::unix::fs::symlink(&trap, planted.join(name)).unwrap());
    let project = project.on_path(planted);
    project.agent(["--engine", "claude", "--install-only"]).wait().succeeded();
    assert!(!project.root().join("home/ran").exists() && calls(&project).starts_with("ci "));
}

#[test]
fn a_failed_install_leaves_nothing_and_a_tag_is_cached_under_its_release() {
    let provider = Provider::replying(|_| Reply::default()).unwrap();
    let project = project(&provider).flags(["--engine", "claude", "--engine-version", "latest", "--install-only"]);
    let (offline, installed) =
        (project.root().join("home/offline"), "home/.cache/tollgate/engines/@anthropic-ai+claude-code@9.9.9");
    fs::write(&offline, "").unwrap();
    let failed = project.agent([""; 0]).wait().exited(2);
    assert!(failed.stderr.contains("no network") && !project.root().join(installed).exists(), "{failed}");
    fs::remove_file(offline).unwrap();
    project.agent([""; 0]).wait().succeeded();
    assert!(project.root().join(installed).exists());
}

#[test]
fn a_packages_install_scripts_run_in_the_sandbox() {
    let provider = Provider::replying(|_| Reply::default()).unwrap();
    let definition = "---\nengine:\n  id: mine\n  version: 1.0.0\n  behaviors:\n    execution: { command-name: mine }\n    \
                      installation: { package-manager: npm, package-name: mine, post-install-scripts: true }\n---\n";
    let project = project(&provider).file("mine.md", definition);
    let rebuild =
        r#"mkdir -p node_modules/.bin; printf '#!/bin/sh\necho built in %s\n' "$HOME" >node_modules/.bin/mine"#;
    script(&project, "npm", &format!("[ $1 = rebuild ] || exit 0\n{rebuild}\nchmod 755 node_modules/.bin/mine"));
    assert_eq!(project.agent(["--engine", "mine.md"]).wait().succeeded().stdout, "built in /home/sandbox\n");
}

#[test]
fn what_is_wrong_is_said_before_anything_is_installed() {
    let provider = Provider::replying(|_| Reply::default()).unwrap();
    let project = project(&provider).without_env("ANTHROPIC_API_KEY").policy("models.block = ['claude-*']");
    let refusals: [(&[&str], &str); 11] = [
        (&["--engine", "claude"], "Set ANTHROPIC_API_KEY"),
        (&["--engine", "custom"], "copilot, claude, codex, gemini, pi"),
        (&["--engine", "pi", "--model", "gpt-4.1"], "Pi needs Node.js 22.19 or later, and this is v20.1.0"),
        (&["--engine", "codex", "--bash", "ls"], "Codex cannot be held to a list of commands"),
        (&["--engine", "gemini", "--model", "copilot/auto"], "name a model of gemini or vertex"),
        (&["--engine", "claude", "--model", "copilot/auto"], "offers no allowed model"),
        (&["--engine", "codex", "--engine-version", "file:../x"], "is not a version"),
        (&["--engine", "codex", "--effort", "heroic"], "use minimal, low"),
        (&["--engine", "codex", "--permission-mode", "plan"], "cannot take a permission mode"),
        (&["--engine", "codex", "--cwd", ".."], "name a folder of the workspace"),
        (&["--engine", "codex", "--mcp-config", r#"{"mcpServers": {"a": {}}}"#], "needs a \"url\" or a \"command\""),
    ];
    for (flags, message) in refusals {
        let run = project.agent(flags).wait().exited(2);
        assert!(run.stderr.contains(message), "{run}");
    }
    let skipped = project.agent(["--engine", "claude", "--skip-if-no-key"]).wait().succeeded();
    assert!(skipped.stdout.is_empty() && skipped.stderr.contains("ANTHROPIC_API_KEY"), "{skipped}");
    assert!(calls(&project).is_empty() && provider.calls().is_empty());
}
