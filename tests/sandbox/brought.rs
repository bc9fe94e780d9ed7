//! The user's own instructions, skills, preferences and registries come along, without their secrets.

use std::os::unix::fs::symlink;

use serde_json::json;
use tollgate_engines::interactive;

use super::scene::each_user;
use crate::support::Tollgate;

/// Has no known shape, and is in no variable.
const PLANTED: &str = "planted7Qx2Lm9Vb4Rt8Kz3";
/// Prints every variable, and every file outside the system's folders.
const SEARCH: &str =
    "env; find $HOME /run /tmp /.cargo . -type f -exec tail -vn+1 {} + 2>&1; cat /proc/*/environ; true";

#[test]
fn a_key_in_each_of_the_users_settings_files_is_nowhere_inside() {
    let url = format!("https://me:{PLANTED}@packages.example.com/simple");
    let servers =
        json!({ "a": { "command": "a", "args": [PLANTED], "env": { "A": PLANTED }, "headers": { "B": PLANTED } } });
    let settings = json!({
        "model": "my-model", "theme": "my-theme", "ui": { "theme": "my-theme" }, "env": { "A": PLANTED }, "new": PLANTED,
        "mcpServers": servers, "mcp_servers": servers, "provider": servers, "hooks": servers, "primaryApiKey": PLANTED,
        "permissions": { "allow": ["Bash(my-tool)", format!("Bash(deploy {PLANTED})"), "Bash(curl -u me:planted a)"] },
        "permission": { "bash": { format!("deploy {PLANTED}"): "allow" } },
    });
    let mut tollgate = (Tollgate::new().flags(["--home=project"]))
        .home_file(".npmrc", format!("registry={url}\n//other.example.com/:_authToken={PLANTED}\nkey={PLANTED}"))
        .home_file(".config/pip/pip.conf", format!("[global]\nindex-url = {url}\nproxy = {url}"))
        .home_file(
            ".config/uv/uv.toml",
            format!("publish-url = '{url}'\n[[index]]\nurl = 'https://a.example.com/{PLANTED}/'"),
        )
        .home_file(".cargo/config.toml", format!("env.A = '{PLANTED}'\nregistries.a.index = 'sparse+{url}/'"))
        .home_file(".cargo/credentials.toml", format!("registry.token = '{PLANTED}'\nregistries.a.token = '{PLANTED}'"))
        .home_file(".netrc", format!("machine packages.example.com login me password {PLANTED}"))
        .home_file(".gitconfig", format!("[url \"{url}\"]\ninsteadOf = a:\n[http]\nextraHeader = {PLANTED}"))
        .home_file(".ssh/config", format!("Host a\nSetEnv A={PLANTED}"))
        .env("UV_INDEX", format!("a=https://a.example.com/?key={PLANTED} https://me:{PLANTED}/x@a.example.com/"));
    for agent in interactive::all() {
        for path in agent.preferences.keys() {
            let text = if path.ends_with(".toml") { toml::to_string(&settings).unwrap() } else { settings.to_string() };
            tollgate = tollgate.home_file(path, text);
        }
        for path in &agent.brought {
            let text = format!("My own words. Use api_key={PLANTED} here.");
            tollgate = match path.rsplit('/').next().unwrap().contains('.') {
                true => tollgate.home_file(path, text),
                false => {
                    tollgate.home_file(&format!("{path}/a/SKILL.md"), &text).home_file(&format!("{path}/a/.env"), text)
                }
            };
        }
    }
    for program in ["claude", "codex", "gemini", "copilot", "pi", "opencode"] {
        // The second time, no registry's login tells what the key is.
        let unknown = tollgate.clone().env("HOME", tollgate.root().join("other-home")).without_env("UV_INDEX");
        let unknown = ["CLAUDE_CONFIG_DIR .claude", "CODEX_HOME .codex", "GEMINI_CLI_HOME ", "COPILOT_HOME .copilot"]
            .into_iter()
            .chain(["PI_CODING_AGENT_DIR .pi/agent", "XDG_CONFIG_HOME .config"].into_iter().filter(|_| program == "pi"))
            .filter_map(|pair| pair.split_once(' '))
            .fold(unknown, |it, (name, folder)| it.env(name, tollgate.root().join("home").join(folder)));
        for tollgate in [Some(tollgate.clone()), (program != "opencode").then_some(unknown)].into_iter().flatten() {
            let run = tollgate.program(program, SEARCH).run([program]).succeeded();
            run.assert_hides("planted");
            assert!(run.stdout.contains("My own words") && run.stdout.contains("\"my-"), "{program}: {run}");
        }
    }
}

#[test]
fn skills_are_copies_that_follow_no_link_of_their_authors() {
    let tollgate = Tollgate::new().home_file("source/brew/SKILL.md", "mine").home_file("diary", "private");
    let tollgate = tollgate.home_file(".claude/settings.json", "{ broken").home_file(".claude/skills/.keep", "");
    let home = tollgate.root().join("home");
    symlink(home.join("source/brew"), home.join(".claude/skills/brew")).unwrap();
    symlink(home.join("diary"), home.join("source/brew/notes.md")).unwrap();
    symlink(&home, home.join(".claude/skills/everything")).unwrap();
    symlink(home.join("diary"), tollgate.workspace().join("rules.md")).unwrap();
    symlink(tollgate.workspace().join("rules.md"), home.join(".claude/CLAUDE.md")).unwrap();
    let tollgate =
        tollgate.program("claude", "cd; grep -Rhs '^mine\\|private' .; echo more >>.claude/skills/brew/SKILL.md");

    let run = tollgate.clone().flags(["--home=project"]).run(["claude"]);
    assert!(run.stdout == "mine\n" && run.status != 0, "{run}");
    assert!(["settings.json", "skills/everything", "CLAUDE.md"].iter().all(|name| run.stderr.contains(name)), "{run}");
    for flags in [&["--home=project", "--no-config"][..], &[]] {
        assert_eq!(tollgate.clone().flags(flags).run(["claude"]).stdout, "");
    }
}

#[test]
fn nothing_that_an_agent_would_run_lasts_in_the_home() {
    let planted = ".claude.json .claude/settings.json .claude/hooks/a .claude/plugins/a .claude/shell-snapshots/a .claude/skills/a \
        .codex/config.toml .codex/hooks.json .codex/rules/a .codex/shell_snapshots/a .codex/.env .agents/skills/a \
        .gemini/settings.json .gemini/extensions/a .gemini/tmp/bin/rg .gemini/.env .copilot/config.json .copilot/mcp-config.json \
        .copilot/hooks/a .cache/copilot/pkg/a .pi/agent/extensions/a .pi/agent/bin/rg .config/opencode/plugins/a \
        .cache/opencode/bin/rg .local/share/opencode/bin/rg .npm/_npx/a .npmrc .cargo/config.toml .local/bin/a .profile .zshenv";
    each_user(|scene| {
        let plant = format!("cd; for file in {planted} .gemini/tmp/chat .cache/pip/a; do script $file planted; done");
        scene.run("sandbox --home project", &format!("{plant}; chmod 0 .pi/agent/bin .codex .gemini/tmp"));
        let kept = r#"cd; same "$(grep -Rl planted . | sort | xargs)" "./.cache/pip/a ./.gemini/tmp/chat""#;
        scene.run("sandbox --home project", kept);
    });
}

#[test]
fn tollgates_own_state_is_in_no_folder_that_is_shown() {
    let look =
        r#"same "$(grep -rls private $ROOT/home || true)" ""; refused touch $ROOT/home/.local/state/tollgate/new"#;
    each_user(|scene| {
        let make = "mkdir -p ~/.local/state/tollgate/logins; echo private > ~/.local/state/tollgate/logins/a";
        let later = super::scene::meanwhile(make);
        scene.run(&format!("{later} sandbox --read ~"), &format!("{}; {look}", super::scene::MEANWHILE));
        scene.run("sandbox --write ~/.local; cd ~/.local/state; sandbox --home project", look);
        assert!(scene.refusal("sandbox --read ~/.local/state/tollgate/logins", 2).contains("no sandbox may see"));
        scene.refusal("cd ~/.local/state/tollgate/homes; sandbox", 2);
    });
}
