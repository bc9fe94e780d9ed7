//! The launcher, with a script in Claude Code's place.

use std::fs;

use rustix::process::Signal;
use serde_json::{Value, json};
use tollgate_standin::provider::{Provider, Reply};

use super::scene::{script, trace};
use crate::support::{Tollgate, binary, wait_until};

const CALL: &str = r#"curl -s "$ANTHROPIC_BASE_URL/v1/messages" -H 'anthropic-version: 2023-06-01' -H 'content-type: application/json' \
    -d '{"model": "claude-haiku-4-5", "max_tokens": 100, "messages": [{"role": "user", "content": "Hi."}]}' >&2"#;
const OVERLOADED: &str = r#"echo '{"type":"result","is_error":true,"api_error_status":529,"result":"Overloaded"}'"#;

fn claude(body: &str) -> (Provider, Tollgate) {
    let provider = Provider::replying(|_| Reply::default()).unwrap();
    let project = Tollgate::new().provider(&provider);
    let program = script(&project, "claude", body);
    (provider, project.flags(["--engine", "claude", "--command"]).flags([program]))
}

fn says(text: &str) -> String {
    format!("cat <<'END'\n{}\nEND", json!({ "type": "result", "result": text }))
}

#[test]
fn skipping_without_a_key_never_spends_another_engines_key() {
    let project = Tollgate::new().env("ANTHROPIC_API_KEY", "sk-ant-0123456789");
    let run = project.agent(["--skip-if-no-key", "--prompt", "Hi."]).wait().succeeded();
    assert!(run.stderr.contains("skipped: Copilot CLI has no key"), "{run}");
}

#[test]
fn the_prompt_comes_from_a_flag_a_file_or_standard_input() {
    let (_provider, project) = claude("cat");
    let project = project.file("task.md", "\u{feff}From a file.");
    assert_eq!(project.agent(["--prompt", "- From a flag."]).wait().succeeded().stdout, "- From a flag.\n");
    assert_eq!(project.agent(["--prompt-file", "task.md"]).wait().succeeded().stdout, "From a file.\n");
    assert!(project.agent([""; 0]).wait().exited(2).stderr.contains("there is no prompt"));

    let piped_script = r#"echo Piped. | "$0" agent --mock-provider --engine claude --command "$1""#;
    let mut piped = project.outside("sh");
    piped.args(["-c", piped_script, binary()]).arg(project.root().join("bin/claude"));
    assert_eq!(project.start(piped).wait().succeeded().stdout, "Piped.\n");
}

#[test]
fn a_real_key_is_not_passed_in() {
    let (provider, project) = claude("env; cat");
    project.agent(["--prompt", "Hi."]).wait().succeeded().assert_hides(&provider.key());
    project.agent(["--prompt", &format!("Use {}.", provider.key())]).wait().exited(2).assert_hides(&provider.key());
}

#[test]
fn on_copilot_claude_gets_the_map_of_names_unless_the_user_has_settings() {
    let (_provider, project) = claude(r#"printf '%s\n' "$@""#);
    let project = project.flags(["--model", "copilot/haiku", "--prompt", "Hi."]);
    let run = project.agent([""; 0]).wait().succeeded();
    let after = |text: &str, flag| text.lines().skip_while(|line| *line != flag).nth(1).unwrap().to_owned();
    let settings: Value = serde_json::from_str(&after(&run.stdout, "--settings")).unwrap();
    assert_eq!(settings["modelOverrides"]["claude-opus-5-6"], "claude-opus-5.6");
    assert_eq!(
        [after(&run.stdout, "--model"), after(&run.stdout, "--permission-mode")],
        ["claude-haiku-4-5", "dontAsk"]
    );

    let run = project.agent(["--", "--settings", "mine.json"]).wait().succeeded();
    assert!(!run.stdout.contains("modelOverrides") && run.stderr.contains("no modelOverrides"), "{run}");
    assert_eq!(after(&run.stdout, "--model"), "claude-haiku-4.5");
}

#[test]
fn a_prefix_can_name_a_provider_of_the_policys_own() {
    let (_provider, project) = claude(r#"echo "$ANTHROPIC_BASE_URL $*""#);
    let project = project
        .policy("[providers.anthropic]\n[providers.gateway]\napi = 'anthropic'\nbase-url = 'http://127.0.0.1:1'");
    let run = project.agent(["--model", "gateway/anthropic/big", "--prompt", "Hi."]).wait().succeeded();
    assert!(
        run.stdout.starts_with("http://127.0.0.1:10005 ") && run.stdout.contains("--model anthropic/big "),
        "{run}"
    );
}

#[test]
fn a_program_that_lacks_a_restriction_is_not_started() {
    let (_provider, project) = claude(r#"[ "$1" = --help ] && echo --print --verbose || touch started"#);
    let run = project.agent(["--no-bash", "--prompt", "Hi."]).wait().exited(2);
    assert!(run.stderr.contains("--tools") && !project.workspace().join("started").exists(), "{run}");
}

#[test]
fn an_answer_is_always_validated() {
    let run = |answer: &str| {
        let (_provider, project) = claude(&says(answer));
        let project = project.file("schema.json", r#"{"type": "array", "items": {"type": "integer"}}"#);
        project.agent(["--schema", "schema.json", "--prompt", "Hi."]).wait()
    };
    assert_eq!(run("They are:\n```json\n[1, 2]\n```").succeeded().stdout, "[1,2]\n");
    let wrong = run("[\"one\"]").exited(1);
    assert!(wrong.stdout.is_empty() && wrong.stderr.contains("does not fit the schema"), "{wrong}");
}

#[test]
fn in_actions_the_agents_text_is_no_command() {
    let answer = "::add-mask::x\nEOF\nother<<EOF\n ::error::y ##[error]z";
    let message = json!({ "type": "assistant", "message": { "content": [{ "type": "text", "text": answer }] } });
    let (_provider, project) = claude(&format!("echo ::warning::w >&2\ncat <<'END'\n{message}\nEND\nexit $STATUS"));
    let outputs = project.root().join("outputs");
    let project = project.env("GITHUB_ACTIONS", "true").env("GITHUB_OUTPUT", &outputs).flags(["--prompt", "Hi."]);
    for status in [0, 7] {
        let run = project.agent(["--env", &format!("STATUS={status}")]).wait().exited(status);
        let shown = format!("{}{}", run.stdout, run.stderr);
        assert!(shown.contains("add-mask") && !shown.contains("##["), "{run}");
        assert!(!shown.lines().any(|line| line.trim_start().starts_with("::")), "{run}");
    }
    let written = fs::read_to_string(outputs).unwrap();
    let end = written.lines().next().unwrap().strip_prefix("answer<<").unwrap();
    assert!(end.len() > 32 && written == format!("answer<<{end}\n{answer}\n{end}\n"), "{written}");
}

#[test]
fn a_hung_engine_is_stopped_at_the_time_limit_with_its_logs_kept() {
    let call =
        json!({ "type": "assistant", "message": { "content": [{ "type": "tool_use", "id": "1", "name": "Bash" }] } });
    let (_provider, project) = claude(&format!("echo '{call}'; echo thinking >&2; sleep 600"));
    let run = project.agent(["--timeout", "2s", "--prompt", "Hi."]).wait().exited(124);
    assert!(fs::read_to_string(run.log_dir.join("agent-stdio.log")).unwrap().contains("thinking"));
    assert_eq!([&trace(&run, "tool_result")[0]["outcome"], &trace(&run, "result")[0]["outcome"]], ["unknown"; 2]);

    let report = project.cli(["report".as_ref(), "--format=json".as_ref(), run.log_dir.as_os_str()]).stdout_json();
    assert_eq!(report["agent"]["tools"], json!({ "Bash": { "calls": 1, "ok": 0, "failed": 0, "denied": 0 } }));
    let report = project.cli(["report".as_ref(), run.log_dir.as_os_str()]).stdout;
    assert!(report.lines().any(|line| line.split_whitespace().eq(["Bash", "1", "0", "0", "0", "1"])), "{report}");
}

fn is_ignoring_interrupts() -> bool {
    let status = fs::read_to_string("/proc/self/status").unwrap();
    let mask = status.lines().find_map(|line| line.strip_prefix("SigIgn:")).unwrap();
    u64::from_str_radix(mask.trim(), 16).unwrap() >> (Signal::INT.as_raw() - 1) & 1 == 1
}

#[test]
fn an_interrupt_reaches_the_engine() {
    // Short sleeps, since a shell runs its trap only between commands, and one that is just starting misses the signal.
    let (_provider, project) = claude("trap 'touch tidied; exit 0' INT; touch started; while :; do sleep 0.05; done");
    // A script's background job ignores the signal, and passes that on. Catching it here gives a child the default.
    if is_ignoring_interrupts() {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_io().build().unwrap();
        drop(runtime.block_on(async { tokio::signal::unix::signal(tokio::signal::unix::SignalKind::interrupt()) }));
    }
    let running = project.agent(["--prompt", "Hi."]);
    wait_until("the engine starts", || project.workspace().join("started").exists());
    running.signal(Signal::INT);
    running.wait().exited(130);
    assert!(project.workspace().join("tidied").exists());
}

#[test]
fn a_spent_budget_exits_3_whatever_the_engine_does() {
    for ending in [says("All is well."), format!("{OVERLOADED}; exit 1"), "sleep 600".into()] {
        let (provider, project) = claude(&format!("{CALL}\n{CALL}\n{ending}"));
        let run = project.agent(["--max-turns", "1", "--prompt", "Hi."]).wait().exited(3);
        assert!(
            run.stdout.is_empty() && run.stderr.contains("out of budget") && trace(&run, "resume").is_empty(),
            "{run}"
        );
        assert_eq!(provider.bill().calls, 1);
    }
    claude("exit 3").1.agent(["--prompt", "Hi."]).wait().exited(1);
}

#[test]
fn the_soft_landing_is_on_unless_the_policy_turns_it_off() {
    for (policy, is_on) in [("", true), ("budget.soft-landing = false", false)] {
        let (provider, project) = claude(&format!("for _ in 1 2 3 4 5 6 7 8 9 10; do {CALL}; done"));
        project.policy(policy).agent(["--max-turns", "10", "--prompt", "Hi."]).wait().succeeded();
        assert_eq!(provider.calls().iter().any(|call| call.text().contains("budget")), is_on);
    }
}

#[test]
fn a_session_is_resumed_in_the_same_home_and_only_so_often() {
    let (_provider, project) =
        claude(&format!(r#"echo x >>~/starts; cp ~/starts .; echo "$*" >arguments; {OVERLOADED}"#));
    let run = project.agent(["--max-retries", "1", "--prompt", "Hi."]).wait().exited(1);
    let read = |name| fs::read_to_string(project.workspace().join(name)).unwrap();
    assert!(read("starts") == "x\nx\n" && read("arguments").ends_with("--continue\n"));
    assert!(run.stderr.contains("Claude Code failed: Overloaded"), "{run}");
}

#[test]
fn an_engine_that_finishes_with_cheaper_calls_after_a_refusal_succeeds() {
    let dear = CALL.replace("haiku-4-5", "opus-4-5").replace("Hi.", &"Hi. ".repeat(10_000));
    for (calls, status) in [(format!("{dear}\n{CALL}"), 0), (format!("{CALL}\n{dear}"), 3)] {
        let (provider, project) = claude(&format!("{calls}\n{}", says("All is well.")));
        let run = project.agent(["--max-ai-credits", "2", "--prompt", "Hi."]).wait().exited(status);
        assert_eq!((provider.bill().calls, &run.summary()["budget_exhausted"]), (1, &json!("credits")), "{run}");
    }
}
