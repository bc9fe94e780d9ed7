//! Other people's definitions.

use std::fs;

use serde_json::json;
use tollgate_engines::{Definition, Settings, check};
use tollgate_standin::provider::{Provider, Reply};

use super::scene::{Cli, mcp_server, model, nonce, story, with_engines};
use crate::support::{Tollgate, isolated, tool};

const WORKFLOWS: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../shared/data/workflows");

#[test]
#[ignore = "needs ../shared"]
fn the_published_definitions_load() {
    let files = fs::read_dir(format!("{WORKFLOWS}/engine-definitions")).unwrap().map(|entry| entry.unwrap().path());
    let files: Vec<_> = files.filter(|file| file.extension().is_some_and(|extension| extension == "md")).collect();
    assert_eq!(files.len(), 7);
    for file in files {
        let definition = Definition::parse(&fs::read_to_string(&file).unwrap()).unwrap();
        let errors: Vec<_> = check(&definition, &Settings::default()).into_iter().filter(|it| it.is_error()).collect();
        assert_eq!(errors, [], "{file:?}");
        assert_eq!(serde_json::from_value::<Definition>(json!(definition)).unwrap(), definition);
        let listed = Tollgate::new().cli(["check".as_ref(), "--engine".as_ref(), file.as_os_str()]).exited(1);
        assert!(listed.stdout.contains("  - github.com\n"), "{listed}");
    }
}

#[test]
#[ignore = "needs ../shared and the agent CLIs"]
fn a_published_definition_of_opencode_is_held_to_our_restrictions() {
    isolated(|| {
        let provider = model(|_, step| (step == 0).then(|| Cli::OpenCode.shell("touch made")));
        let ours = Definition::parse(&fs::read_to_string(Cli::OpenCode.engine()).unwrap()).unwrap();
        let engine = format!("{WORKFLOWS}/engine-definitions/opencode.md");
        let project =
            with_engines(&provider).flags(["--engine", &engine, "--engine-version", ours.pinned_version().unwrap()]);
        let run = project.agent(["--no-bash", "--prompt", "Hi."]).wait();
        assert!(run.status == 0 && run.stdout.starts_with("Results: "), "{}", story(&run));
        assert_eq!(fs::read_dir(project.workspace()).unwrap().count(), 0);
    });
}

#[test]
#[ignore = "needs Pydantic AI"]
fn pydantic_ai_echoes_an_mcp_tool() {
    isolated(|| {
        let nonce = nonce();
        let server = mcp_server(&nonce);
        let provider = model(|seen, step| Reply::mcp_call(seen, "web", "ping", json!({})).filter(|_| step == 0));
        let servers = json!({ "mcpServers": { "web": { "url": format!("http://127.0.0.1:{}/mcp", server.port()) } } });
        let project = with_engines(&provider).flags(["--engine", "pydantic-ai", "--prompt", "Call the tool."]).flags([
            "--mcp-config",
            &servers.to_string(),
            "--host-port",
            &server.port().to_string(),
        ]);
        let run = project.agent(["--read-only"]).wait();
        assert_eq!(run.stdout, format!("Results: {nonce}\n"), "{}", story(&run));
        let spent = project.agent(["--max-turns", "1"]).wait().exited(3);
        assert!(spent.stderr.contains("out of budget"), "{spent}");
    });
}

/// `shell` makes the model ask for a command in the way that the engine expects.
fn answers_and_stops_at_its_budget(flags: &[&str], shell: fn(&str) -> Reply) {
    for model_name in ["copilot/gpt-4.1", "anthropic/claude-sonnet-4-6"] {
        let provider = model(|_, _| Some(Reply::text("The answer.")));
        let project =
            |provider| with_engines(provider).flags(flags).flags(["--model", model_name, "--prompt", "A task."]);
        let answering = project(&provider).file("rules.md", "A standing rule.");
        let run = answering.agent(["--rules", "rules.md"]).wait();
        assert!(run.status == 0 && run.stdout.trim() == "The answer.", "{}", story(&run));
        assert!(provider.calls().iter().any(|seen| seen.text().contains("A standing rule.\\n\\nA task.")));
        assert_eq!(fs::read_dir(answering.workspace()).unwrap().count(), 1, "{}", story(&run));

        let endless = model(move |_, step| Some(shell(&format!("echo {step} >>ran"))));
        let stopped = project(&endless);
        let run = stopped.agent(["--max-turns", "3"]).wait();
        assert!(run.status == 3 && endless.bill().calls == 3, "{}", story(&run));
    }
}

#[test]
#[ignore = "needs the agent CLIs"]
fn aider_answers_and_stops_at_its_budget() {
    // It asks again when an edit does not apply.
    let edit = |_: &str| Reply::text("a.txt\n```\n<<<<<<< SEARCH\nabsent\n=======\nb\n```\n");
    isolated(|| answers_and_stops_at_its_budget(&["--engine", "aider"], edit));
}

fn bash(command: &str) -> Reply {
    Reply::tool_call("bash", json!({ "command": command, "description": "a command" }))
}

#[test]
#[ignore = "needs the agent CLIs"]
fn crush_answers_and_stops_at_its_budget() {
    let program = tool("crush/bin/crush");
    isolated(|| answers_and_stops_at_its_budget(&["--engine", "crush", "--command", program.to_str().unwrap()], bash));
}

#[test]
#[ignore = "needs the agent CLIs"]
fn deepseek_harness_answers_and_stops_at_its_budget() {
    isolated(|| answers_and_stops_at_its_budget(&["--engine", "deepseek-harness"], bash));
}

#[test]
#[ignore = "needs Node.js"]
fn a_harness_script_finds_its_provider_through_the_helper_module() {
    let provider = Provider::replying(|_| Reply::text("hello")).unwrap();
    let project = project(
        r#"
    execution: { command-name: echo }
    harness-script: |
      const helper = require("./awf_reflect.cjs");
      helper.fetchAWFReflect().then(async ({ reflectData }) => {
        const asked = { provider: process.env.GH_AW_LLM_PROVIDER, reflectData };
        const { host, basePath } = helper.resolveOpenAICompatibleEndpointFromReflect(asked);
        const body = JSON.stringify({ model: "gpt-4.1", messages: [{ role: "user", content: "Hi." }] });
        const reply = await (await fetch(`${host}/${basePath}`, { method: "POST", body })).json();
        console.log(helper.resolveProviderEndpointFromReflect(asked).baseUrl, reply.choices[0].message.content);
      });"#,
    );
    let run = project.provider(&provider).on_path(tool("engine-node/bin")).agent(["--prompt", "Hi."]).wait();
    assert_eq!(run.succeeded().stdout, "http://api-proxy:10002 hello\n");
}

fn project(behaviors: &str) -> Tollgate {
    let definition = format!("---\nengine:\n  id: mine\n  behaviors:\n{behaviors}\n---\n");
    Tollgate::new().file("mine.md", definition).flags(["--engine", "mine.md"])
}

#[test]
fn a_definitions_files_are_there_for_the_run_and_gone_after_it() {
    let provider = Provider::replying(|_| Reply::default()).unwrap();
    let project = project(
        r#"
    config-file: { path: mine.json, content: '{"a": {"ours": 1}}', merge-strategy: json-merge }
    mcp: { config-path: .mine/deep/mcp.json }
    plugins: { directory: ~/.mine/plugins }
    execution:
      command-name: sh
      args: [-c, 'cat mine.json $SERVERS ~/.mine/plugins/kit/a; echo; echo $M $OPENAI_BASE_URL "$@"', sh]
      model-env-var: M
      model-env-provider-prefix: proxy
      mcp-config-env-var: SERVERS"#,
    );
    let original = "{\"a\": {\"theirs\": 2}}\r\n";
    let project = project.provider(&provider).file("mine.json", original).file("kit/a", "plugged");
    let servers = r#"{"mcpServers": {"s": {"url": "http://127.0.0.1:1/"}}}"#;
    let run = project
        .agent(["--mcp-config", servers, "--plugin", "kit", "--prompt", "it's $HOME `x`", "--", "-x"])
        .wait()
        .succeeded();

    let files = r#"{"a":{"ours":1,"theirs":2}}{"mcpServers":{"s":{"type":"http","url":"http://127.0.0.1:1/"}}}plugged"#;
    let (shown, line) = run.stdout.split_once('\n').unwrap();
    let values = |text| {
        serde_json::Deserializer::from_str(text).into_iter().map_while(Result::ok).collect::<Vec<serde_json::Value>>()
    };
    assert!(values(shown) == values(files) && shown.ends_with("plugged"), "{run}");
    assert_eq!(line, "proxy/claude-sonnet-5.5 http://127.0.0.1:10002/v1 -x it's $HOME `x`\n");
    assert_eq!(fs::read_to_string(project.workspace().join("mine.json")).unwrap(), original);
    assert!(!project.workspace().join(".mine").exists());
}

#[test]
fn a_prompt_too_large_for_an_argument_is_passed_as_a_file() {
    let project = project(r#"    execution: { command-name: sh, args: [-c, 'echo "$0"; wc -c <$GH_AW_PROMPT'] }"#);
    let run = project
        .file("task", "a".repeat(4 << 20))
        .agent(["--mock-provider", "--prompt-file", "task"])
        .wait()
        .succeeded();
    assert!(run.stdout.starts_with("Your task is in the file") && run.stdout.ends_with("\n4194304\n"), "{run}");
}

#[test]
fn a_broken_definition_points_at_its_line() {
    let run = project("    execution:\n      command-name: x\n      model-flg: y")
        .agent(["--prompt", "Hi."])
        .wait()
        .exited(2);
    assert!(
        run.stderr.contains("mine.md") && run.stderr.contains("line 7") && run.stderr.contains("model-flg"),
        "{run}"
    );
}

#[test]
fn a_restriction_that_a_definition_does_not_claim_is_refused() {
    let run = project("    execution: { command-name: x }").agent(["--read-only", "--prompt", "Hi."]).wait().exited(2);
    assert!(run.stderr.contains("cannot be held to its reading tools"), "{run}");
}

#[test]
fn an_engine_that_cannot_be_metered_runs_only_without_a_budget_and_on_a_placeholder() {
    let project = project(
        "    execution: { command-name: sh, args: [-c, 'echo $OWN_KEY'] }\n  auth: [{ role: api-key, secret: OWN_KEY }]",
    );
    let project = project.env("OWN_KEY", "a-real-key-of-its-own").flags(["--prompt", "Hi."]);
    assert!(project.agent([""; 0]).wait().exited(2).stderr.contains("no budget can hold"));
    let project = project.flags(["--max-turns", "-1", "--max-ai-credits", "-1"]);
    assert!(project.agent([""; 0]).wait().exited(2).stderr.contains("[[credentials]]"));
    let project =
        project.policy("network.allow = ['api.example.com']\n[[credentials]]\nname = 'OWN_KEY'\nvalue = { env = 'OWN_KEY' }\nhosts = ['api.example.com']");
    let run = project.agent([""; 0]).wait().succeeded();
    assert!(run.stdout.len() > 8);
    run.assert_hides("a-real-key-of-its-own");
}

#[test]
fn check_lists_the_hosts_that_a_runners_firewall_lacks() {
    let check = |allow: &str| {
        let project = Tollgate::new().file("egress-firewall.yaml", format!("mode: enforce\nallow: [{allow}]\n"));
        project.cli(["check", "--policy", "egress-firewall.yaml", "--engine", "claude"])
    };
    assert!(check("example.com").exited(1).stdout.contains("\n  - api.anthropic.com\n"));
    assert!(check("api.anthropic.com").succeeded().stdout.contains("lacks no host"));
}

#[test]
#[ignore = "needs Node.js"]
fn an_mcp_adapter_and_the_users_harness_run_in_the_sandbox() {
    let project = project(
        r#"
    execution: { command-name: cat, args: [servers.txt] }
    mcp:
      config-path: servers.txt
      config-adapter: |
        const { mcpServers } = require(process.env.MCP_GATEWAY_OUTPUT);
        require("fs").writeFileSync("servers.txt", Object.keys(mcpServers).join());"#,
    );
    let harness = "const [program, ...args] = process.argv.slice(2);\n\
                   console.log(`${process.env.HOME} ${require('child_process').execFileSync(program, args)}`);";
    let project = project.on_path(tool("engine-node/bin")).file("harness.cjs", harness);
    let servers = r#"{"mcpServers": {"a": {"command": "x"}, "b": {"command": "y"}}}"#;
    let run =
        project.agent(["--mock-provider", "--harness", "harness.cjs", "--mcp-config", servers, "--prompt", "Hi."]);
    assert_eq!(run.wait().succeeded().stdout, "/home/sandbox a,b\n");
    assert!(!project.workspace().join("servers.txt").exists());
}
