use serde_json::json;
use tollgate_policy::api::Api;

use crate::package::Package;
use crate::trace::{Outcome, Transcript};
use crate::{Bash, Definition, Harness, Settings, Tools, check, engine_names, route, shipped};

fn settings(json: serde_json::Value) -> Settings {
    serde_json::from_value(json).unwrap()
}

#[test]
fn each_shipped_engine_has_a_lock_file_for_its_version_that_names_no_registry() {
    for id in engine_names() {
        let definition = shipped::find(id).unwrap();
        let package = Package::of(definition, None).unwrap().unwrap();
        let text = package.lock().unwrap();
        assert_eq!(check(definition, &Settings::default()), []);
        if package.python_extras.is_some() {
            assert!(
                text.contains(&format!("{}=={}\n", package.name, package.version)) && !text.contains("://"),
                "{id}"
            );
            continue;
        }
        let lock: serde_json::Value = serde_json::from_str(text).unwrap();
        assert_eq!(lock["packages"][""]["dependencies"][&package.name], package.version);
        let unverified = lock["packages"].as_object().unwrap().values().filter(|entry| entry["integrity"].is_null());
        assert!(!text.contains("\"resolved\"") && unverified.count() == 1, "{id}");
    }
}

#[test]
fn a_prefix_picks_the_provider_and_is_removed() {
    let cases = [
        (json!({}), Api::Copilot, Some("auto")),
        (json!({"engine": "claude"}), Api::Anthropic, None),
        (json!({"engine": "claude", "model-provider": "github"}), Api::Copilot, Some("auto")),
        (json!({"engine": "claude", "model": " GitHub-Copilot/haiku "}), Api::Copilot, Some("haiku")),
        (
            json!({"engine": "claude", "model": "copilot/opus", "model-provider": "anthropic"}),
            Api::Anthropic,
            Some("opus"),
        ),
        (json!({"engine": "codex"}), Api::OpenAi, Some("gpt-6.2-sol")),
        (json!({"engine": "codex", "model": "meta/llama"}), Api::OpenAi, Some("meta/llama")),
        (
            json!({"engine": "codex", "model": "anthropic/x", "env": {"OPENAI_BASE_URL": "u"}}),
            Api::OpenAi,
            Some("anthropic/x"),
        ),
        (json!({"engine": "pi", "model": "codex/gpt-5?effort=high"}), Api::OpenAi, Some("gpt-5")),
        (json!({"engine": "gemini", "env": {"GOOGLE_GENAI_USE_VERTEXAI": "true"}}), Api::Vertex, None),
    ];
    for (written, api, model) in cases {
        let settings = settings(written);
        let route = route(&settings.definition().unwrap(), &settings);
        assert_eq!((route.api, route.model.as_deref()), (Some(api), model), "{settings:?}");
    }
}

#[test]
fn settings_are_written_without_their_defaults() {
    assert_eq!(json!(Settings::default()), json!({}));
    let written = json!({
        "engine": "pi",
        "tools": {"bash": ["ls"], "edit": false},
        "mcp": [{"name": "a", "url": "u", "allowed": ["x"]}, {"name": "b", "command": "c", "args": ["d"]}],
    });
    assert_eq!(json!(settings(written.clone())), written);
}

#[test]
fn each_spelling_of_a_bash_list_means_the_same() {
    let shell = |entries: &[&str]| {
        Tools { bash: Bash::List(entries.iter().map(|entry| (*entry).into()).collect()), ..Tools::default() }.shell()
    };
    assert_eq!(shell(&["git:*", " git *", "git", "", "git  log"]), Bash::List(vec!["git".into(), "git log".into()]));
    assert_eq!(
        [shell(&["ls", "*"]), shell(&[":*"]), shell(&[]), shell(&[" "])],
        [Bash::All, Bash::All, Bash::None, Bash::None]
    );
}

#[test]
fn a_log_parser_is_said_not_to_run() {
    let definition =
        "---\nengine: { id: mine, behaviors: { execution: { command-name: mine }, log-parser: x } }\n---\n";
    let findings = check(&Definition::parse(definition).unwrap(), &Settings::default());
    assert!(matches!(&findings[..], [only] if !only.is_error() && only.message.contains("log-parser is not run")));
}

#[test]
fn a_permission_mode_cannot_undo_a_list() {
    let loose = |more: serde_json::Value| {
        let mut written = json!({"engine": "claude", "permission-mode": "bypassPermissions"});
        crate::tree::merge(&mut written, more);
        check(&Definition::built_in("claude").unwrap(), &settings(written)).len()
    };
    assert_eq!(loose(json!({})), 0);
    assert_eq!(loose(json!({"tools": {"bash": ["ls"]}})), 1);
    assert_eq!(loose(json!({"mcp": [{"name": "a", "url": "u", "allowed": ["x"]}]})), 1);
}

#[test]
fn a_definition_reads_the_same_with_a_bom_and_crlf() {
    let text = include_str!("../definitions/pydantic-ai.md");
    let saved = format!("\u{feff}{}", text.replace('\n', "\r\n"));
    assert_eq!(Definition::parse(&saved).unwrap(), Definition::parse(text).unwrap());
}

#[test]
fn the_wait_before_resuming_grows_to_a_limit() {
    let harness = Harness { max_retries: Some(5), ..Harness::default() };
    let waits: Vec<_> = (0..).map_while(|retry| harness.delay(retry)).map(|wait| wait.as_secs()).collect();
    assert_eq!(waits, [5, 10, 20, 40, 60]);
}

#[test]
fn an_error_that_the_engine_got_past_is_no_failure() {
    let message = |fields: serde_json::Value| json!({"type": "message_end", "message": fields}).to_string();
    let error = |text: &str| message(json!({"role": "assistant", "stopReason": "error", "errorMessage": text}));
    let answer = message(json!({"role": "assistant", "content": [{"type": "text", "text": "Hi."}]}));
    let ending = |lines: &[&String]| {
        let mut transcript = Transcript::new(&Definition::built_in("pi").unwrap());
        lines.iter().for_each(|line| drop(transcript.read(line)));
        let (_, ending) = transcript.finish(Some(0));
        (ending.outcome, ending.transient)
    };
    assert_eq!(ending(&[&error("529 overloaded"), &answer]), (Outcome::Ok, false));
    assert_eq!(ending(&[&answer, &error("529 overloaded")]), (Outcome::Error, true));
    assert_eq!(ending(&[&error("401 bad key for the connection")]), (Outcome::Error, false));
}
