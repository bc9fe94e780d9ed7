//! The saved logins of Claude Code and Codex.

use std::{fs, os::unix::fs::symlink};

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use serde_json::json;
use tollgate_standin::provider::{Config, GREETING, KEY, Provider};

use crate::support::{Tollgate, isolated, tool};

const CLAUDE: &str = ".claude/.credentials.json";
const TOKEN: &str = "sk-ant-oat01-first7f3a9c1e5b2d4086";
const REFRESH: &str = "refresh-0b8d2f6a4c1e9375";
/// In seconds.
const LATER: i64 = 4_000_000_000;
const ASK: &str = r#"curl -sS $ANTHROPIC_BASE_URL/v1/messages -H "x-api-key: $ANTHROPIC_API_KEY" \
    -d '{"model":"claude-sonnet-4-6","max_tokens":50,"messages":[{"role":"user","content":"Hi"}]}'"#;

fn claudes(token: &str, expires: i64) -> String {
    json!({ "claudeAiOauth": { "accessToken": token, "refreshToken": REFRESH, "expiresAt": expires * 1000 } })
        .to_string()
}

/// Codex's file, and the token in it.
fn codexs(expires: i64) -> (String, String) {
    let token = format!("e30.{}.c2lnbmF0dXJl", URL_SAFE_NO_PAD.encode(json!({ "exp": expires }).to_string()));
    let tokens = json!({ "access_token": token, "refresh_token": REFRESH, "account_id": "account-1" });
    (json!({ "auth_mode": "chatgpt", "OPENAI_API_KEY": null, "tokens": tokens }).to_string(), token)
}

fn demanding(key: &str) -> Provider {
    let names = ["api.anthropic.com", "api.openai.com", "chatgpt.com"].map(String::from).into();
    Provider::start(Config { key: key.into(), names, ..Config::default() }).unwrap()
}

#[test]
fn a_login_is_read_again_when_it_changes_and_never_renewed() {
    let (provider, second) = (demanding(TOKEN), "sk-ant-oat01-second5b2d40867f3a9c1e");
    let script = format!(
        "for step in 1 2 3; do {ASK}; echo; echo step $step; until [ -e go$step ]; do sleep 0.05; done; done; env"
    );
    let tollgate = Tollgate::new().origin(provider.origin()).home_file(CLAUDE, claudes(TOKEN, LATER));
    let tollgate = tollgate.program("claude", &script);
    let mut running = tollgate.spawn(["claude"]);
    for (step, login) in [(1, claudes(TOKEN, 1)), (2, claudes(second, LATER)), (3, claudes(second, LATER))] {
        running.wait_for_output(&format!("step {step}"));
        provider.rotate_key(second);
        drop(tollgate.clone().home_file(CLAUDE, login).file(&format!("go{step}"), ""));
    }
    let run = running.wait().succeeded();
    assert!(run.stdout.lines().nth(2).unwrap().contains("expired. Run `claude` once outside"), "{run}");
    assert_eq!((run.stdout.matches(GREETING).count(), provider.seen().len()), (2, 2), "{run}");
    [TOKEN, second, REFRESH].iter().for_each(|secret| run.assert_hides(secret));
}

#[test]
fn an_expired_login_says_what_to_run() {
    for (program, file, login) in [("claude", CLAUDE, claudes(TOKEN, 1)), ("codex", ".codex/auth.json", codexs(1).0)] {
        let run = Tollgate::new().home_file(file, login).program(program, "").run([program]).exited(2);
        assert!(run.stderr.contains(&format!("Run `{program}` once outside")), "{run}");
    }
}

#[test]
fn a_login_serves_only_its_own_program_at_its_own_host_and_a_key_comes_first() {
    let provider = demanding(KEY);
    let tollgate = Tollgate::new().origin(provider.origin()).home_file(CLAUDE, claudes(TOKEN, LATER));
    let tollgate = tollgate.program("claude", ASK).program("other", ASK);
    assert!(tollgate.clone().env("ANTHROPIC_API_KEY", KEY).run(["claude"]).stdout.contains(GREETING));
    tollgate.run(["other"]);
    tollgate.clone().env("GITHUB_ACTIONS", "true").run(["claude"]);
    tollgate.clone().env("ANTHROPIC_BASE_URL", "https://api.openai.com").run(["claude"]);
    tollgate.clone().policy("providers.anthropic.base-url = 'https://api.openai.com'").run(["claude"]);
    tollgate.policy("providers.ollama = {}").run(["claude"]);
    assert_eq!(provider.seen().len(), 1);
}

/// `installed` is the program's path in its package's folder.
fn answers(name: &str, installed: &str, arguments: &[&str], file: &str, login: &str, token: &str) -> Provider {
    let provider = demanding(token);
    let tollgate = Tollgate::new().origin(provider.origin()).home_file(file, login).on_path(tool("engine-node/bin"));
    let bin = tollgate.root().join("bin");
    fs::create_dir(&bin).unwrap();
    symlink(crate::engines::installed(name, installed), bin.join(name)).unwrap();
    let tollgate = tollgate.on_path(bin).env("TOLLGATE_ENGINE_CACHE", tool("engines"));
    for run in
        [tollgate.run([&[name], arguments].concat()), tollgate.agent(["--engine", name, "--prompt", "Hi"]).wait()]
    {
        assert!(run.status == 0 && run.stdout.contains(GREETING) && run.credits() > 0.0, "{run}");
        [token, REFRESH].iter().for_each(|secret| run.assert_hides(secret));
    }
    assert_eq!(fs::read_to_string(tollgate.root().join("home").join(file)).unwrap(), login);
    assert!(provider.calls().iter().all(|call| call.rejected.is_none()));
    provider
}

#[test]
#[ignore = "needs ip and the engines"]
fn claude_code_answers_on_its_subscription() {
    let program = "@anthropic-ai+claude-code/@anthropic-ai/claude-code-linux-ARCH/claude";
    isolated(|| drop(answers("claude", program, &["-p", "Hi"], CLAUDE, &claudes(TOKEN, LATER), TOKEN)));
}

#[test]
#[ignore = "needs ip and the engines"]
fn codex_answers_on_its_subscription_or_its_saved_key() {
    isolated(|| {
        let (login, token) = codexs(LATER);
        let key = json!({ "OPENAI_API_KEY": KEY }).to_string();
        for (login, token, host, account) in
            [(&login, &*token, "chatgpt.com", Some("account-1")), (&key, KEY, "api.openai.com", None)]
        {
            let arguments = ["exec", "--skip-git-repo-check", "Hi"];
            let provider = answers("codex", "@openai+codex/.bin/codex", &arguments, ".codex/auth.json", login, token);
            assert!(provider.calls().iter().all(|it| it.host == host && it.header("chatgpt-account-id") == account));
        }
    });
}
