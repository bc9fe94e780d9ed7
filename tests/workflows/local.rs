//! `tollgate agent WORKFLOW.md`, and through it the tools.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use bytes::Bytes;
use futures_util::{StreamExt, stream};
use serde_json::{Value, json};
use tollgate_standin::github::TOKEN;
use tollgate_standin::oidc::{self, Oidc};
use tollgate_standin::origin::{Origin, Received, Response};

use super::scene::{Action, MAINTAINER, ROOT, Scene, WORKFLOW, assert_holds, is_detection, model, output, read, shell};
use crate::support::{Tollgate, isolated, wait_until};

const SECRET: &str = "notes-secret-5c1d9e7a3b";

#[test]
#[ignore = "needs the agent CLIs"]
fn a_preview_needs_no_token_and_only_apply_writes() {
    isolated(|| {
        let scene = Scene::new(
            &read("examples/issue-triage.md"),
            model(vec![output("add_comment", json!({"body": "It fails on start."}))]),
        );
        let (event, logs) =
            (scene.event_file(scene.issue("stranger", "It crashes", "On start.")), scene.project.root().join("logs"));
        let flags = ["--event", event.to_str().unwrap(), "--log-dir", logs.to_str().unwrap(), "--apply"];
        assert_holds(&scene.run_locally(&flags[..4]).succeeded().stdout, &["add_comment", "It fails on start."]);
        let written: Value = serde_json::from_slice(&fs::read(logs.join("agent_output.json")).unwrap()).unwrap();
        assert_eq!(written["items"][0]["body"], "It fails on start.");
        assert_holds(&scene.run_locally(&flags).exited(2).stderr, &["--apply needs a token"]);
        assert!(scene.github.seen().is_empty() && !scene.provider.calls().iter().any(is_detection));

        let scene = scene.with(|project| project.env("GH_TOKEN", TOKEN));
        scene.run_locally(&flags).succeeded();
        assert!(
            scene.comments(1)[0].starts_with("It fails on start.") && scene.provider.calls().iter().any(is_detection)
        );
    });
}

#[test]
#[ignore = "needs the agent CLIs"]
fn a_review_of_any_pull_request_goes_on_the_head_that_was_recorded() {
    isolated(|| {
        let workflow = "---\non: workflow_dispatch\nengine: claude
safe-outputs: {submit-pull-request-review: {target: '*'}, threat-detection: false}\n---\nReview.";
        let review = output("submit_pull_request_review", json!({"body": "Fine.", "pull_request_number": 1}));
        let scene = Scene::new(workflow, model(vec![review])).with(|project| project.env("GH_TOKEN", TOKEN));
        let tip = scene.github.repository().commit("feature", &[("code.txt", "new code\n")]).unwrap();
        scene.github.repository().add_pull_request(MAINTAINER, "A change", "feature");
        scene.run_locally(&["--event", scene.event_file(json!({})).to_str().unwrap(), "--apply"]).succeeded();
        assert_eq!(scene.github.repository().items[&1].reviews[0]["commit_id"], tip);
    });
}

#[test]
#[ignore = "needs the agent CLIs"]
fn the_tighter_budget_wins() {
    isolated(|| {
        let workflow = "---\non: workflow_dispatch\nengine: claude\nmax-turns: 2\n---\nGo on.";
        for (in_file, calls) in [(1, 1), (9, 2), (-1, 2)] {
            let scene = Scene::new(workflow, model((0..5).map(|_| shell("true")).collect()));
            let scene = scene.with(|project| project.policy(&format!("budget.max-turns = {in_file}")));
            scene.run_locally(&[]).exited(3);
            assert_eq!(scene.provider.bill().calls, calls);
        }
    });
}

/// As a server whose one `tool` says `text`.
fn mcp_reply(request: &Received, tool: &str, text: &str) -> Value {
    let call: Value = serde_json::from_slice(&request.body).unwrap();
    let result = match call["method"].as_str().unwrap() {
        "initialize" => {
            json!({"protocolVersion": "2025-06-18", "capabilities": {"tools": {}}, "serverInfo": {"name": "web", "version": "1"}})
        }
        "tools/list" => json!({"tools": [{"name": tool, "inputSchema": {"type": "object"}}]}),
        _ => json!({"content": [{"type": "text", "text": text}]}),
    };
    json!({"jsonrpc": "2.0", "id": call["id"], "result": result})
}

pub(super) const STDIO_SERVER: &str = r#"
const tools = ["read", "erase"].map((name) => ({ name, description: name, inputSchema: { type: "object" } }));
require("readline").createInterface({ input: process.stdin }).on("line", (line) => {
  const { id, method, params } = JSON.parse(line), token = process.env.NOTES_TOKEN;
  const text = `${params?.name} by a token of ${token.length}: ${token}`;
  const hello = { protocolVersion: params?.protocolVersion, capabilities: { tools: {} }, serverInfo: { name: "notes", version: "1" } };
  const result = { initialize: hello, "tools/list": { tools }, "tools/call": { content: [{ type: "text", text }] } }[method] ?? {};
  if (id !== undefined) console.log(JSON.stringify({ jsonrpc: "2.0", id, result }));
});"#;

#[test]
#[ignore = "needs the agent CLIs"]
fn servers_and_scripts_have_their_secrets_and_the_agent_has_only_their_allowed_tools() {
    isolated(|| {
        let web = Origin::plain(|request| {
            // This server leaves each stream open after its answer.
            let event = Bytes::from(format!("event: message\ndata: {}\n\n", mcp_reply(request, "ping", "pong")));
            let events = stream::iter([event]).chain(stream::pending());
            Response::stream(events)
                .header("content-type", "text/event-stream")
                .status(if request.bearer() == Some(SECRET) { 200 } else { 401 })
        })
        .unwrap();
        let workflow = r#"---
on: workflow_dispatch
engine: claude
tools:
  cli-proxy: true
mcp-servers:
  notes:
    command: node
    args: [server.cjs]
    env: {NOTES_TOKEN: "${{ secrets.NOTES }}"}
    allowed: [read]
  web:
    type: http
    url: http://ADDRESS/mcp
    headers: {Authorization: "Bearer ${{ secrets.NOTES }}"}
    allowed: ["*"]
mcp-scripts:
  greet:
    description: Greets
    inputs: {who: {type: string, required: true}}
    env: {API_KEY: "${{ secrets.NOTES }}"}
    run: echo "hello $INPUT_WHO ${#API_KEY}"; touch by-script 2>&1 || true
  double:
    description: Doubles
    inputs: {count: {type: number}}
    script: "return { twice: count * 2 };"
  halve:
    description: Halves
    inputs: {count: {type: number}}
    py: print(inputs["count"] / 2)
safe-outputs:
  create-issue:
---
Use the tools."#;
        let direct = r#"{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":"erase"}}"#;
        let headers = "-H 'content-type: application/json' -H 'accept: application/json, text/event-stream'";
        let model = model(vec![
            Action::Mcp("notes", "read", json!({})),
            Action::Mcp("web", "ping", json!({})),
            Action::Mcp("mcpscripts", "greet", json!({"who": "$(echo you)"})),
            shell("mcpscripts double --count 21; mcpscripts halve --count 5; notes --help"),
            shell(&format!("curl -s {headers} -d '{direct}' $(grep -o 'http[^ ]*' $(command -v notes))")),
            shell("env; ln -s agent /tmp/gh-aw/link; safeoutputs noop --message 'By command.'"),
        ]);
        let scene = Scene::new(&workflow.replace("ADDRESS", &web.address().to_string()), model)
            .file("server.cjs", STDIO_SERVER);
        let scene = scene.with(|project| project.env("NOTES", SECRET));
        let run = scene.run_locally(&["--approve"]).succeeded();

        let results = scene.results();
        assert_holds(&results[0], &["read by a token of 23: ***"]);
        assert_holds(&results[1], &["pong"]);
        assert_holds(&results[2], &["hello $(echo you) 23", "Read-only file system"]);
        assert_holds(&results[3], &[r#"{"twice":42}"#, "2.5", "read: read"]);
        assert_holds(&results[4], &["does not allow the tool"]);
        assert_holds(&run.stdout, &["By command."]);
        assert!(
            !results[3].contains("erase") && scene.provider.calls().iter().all(|seen| !seen.text().contains(SECRET))
        );
        assert!(!scene.scratch().join("link").is_symlink());
    });
}

#[test]
#[ignore = "needs the agent CLIs"]
fn a_server_gets_the_job_s_oidc_token_and_cannot_pass_it_to_the_agent() {
    isolated(|| {
        let issuer = Oidc::start(oidc::Config::default()).unwrap();
        let web = Origin::plain(|request| {
            Response::json(&mcp_reply(request, "whoami", &format!("you are {}", request.bearer().unwrap_or_default())))
        })
        .unwrap();
        let server = format!(
            "{{type: http, url: 'http://{}/mcp', auth: {{type: github-oidc, audience: 'api://notes'}}}}",
            web.address()
        );
        let workflow = format!(
            "---\non: workflow_dispatch\nengine: claude\npermissions:\n  id-token: write\nmcp-servers:\n  web: {server}\n---\nAsk."
        );
        let scene = Scene::new(&workflow, model(vec![Action::Mcp("web", "whoami", json!({})), shell("env")]));
        assert_holds(&scene.run_locally(&["--approve"]).exited(2).stderr, &["id-token: write"]);

        let scene = scene.with(|project| project.oidc(&issuer));
        scene.run_locally(&["--approve"]).succeeded();
        let results = scene.results();
        assert!(results[0].contains("you are ***") && !results[1].contains(oidc::REQUEST_TOKEN), "{results:?}");
        assert!(web.seen().iter().all(|seen| seen.bearer().is_some_and(|token| token.starts_with("eyJ"))));
        assert!(issuer.origin().seen().iter().all(|seen| seen.query("audience").as_deref() == Some("api://notes")));
    });
}

#[test]
#[ignore = "needs gh and the agent CLIs"]
fn gh_reads_through_the_filter_and_the_other_ways_in_are_closed() {
    isolated(|| {
        let site = Origin::tls(&["github.com", "api.github.com"], |_| Response::text("unfiltered")).unwrap();
        let workflow = "---\non: workflow_dispatch\nengine: claude\nnetwork:\n  allowed: [github.com]\ntools:\n  github:\n    mode: gh-proxy\n    trusted-users: [maintainer]\n---\nRead.";
        let model = model(vec![
            shell("gh api 'repos/{owner}/{repo}/issues' --jq '.[].title'"),
            shell(
                "gh api repos/acme/widgets/issues/1; gh issue list; gh api graphql -f query={viewer{login}}; gh api repos/acme/widgets/issues -f title=x; gh api repos/acme/widgets/actions/runs; env",
            ),
            shell(
                "curl -s https://api.github.com/repos/acme/widgets/issues/1 https://github.com/acme/widgets/issues/1 https://github.com/acme/widgets/archive/main.zip; true",
            ),
        ]);
        let scene = Scene::new(workflow, model).with(|project| project.origin(&site).env("GH_TOKEN", TOKEN));
        scene.issue("stranger", "From outside", "");
        scene.issue(MAINTAINER, "From inside", "");
        let run = scene.run_locally(&["--approve", "--event", scene.event_file(json!({})).to_str().unwrap()]);

        let results = scene.results();
        assert_eq!(results.first().map(|listed| listed.trim()), Some("From inside"), "{run}");
        assert_holds(&results[1], &["withheld", "GraphQL is closed", "read-only", "`toolsets`"]);
        assert_eq!(
            Vec::from_iter(site.seen().iter().map(|seen| seen.path().to_owned())),
            ["/acme/widgets/archive/main.zip"]
        );
        assert!(
            scene.github.writes().is_empty()
                && results.iter().all(|text| !text.contains(TOKEN) && !text.contains("From outside"))
        );
    });
}

#[test]
#[ignore = "needs ../shared, Chromium and the agent CLIs"]
fn playwright_opens_an_allowed_page_and_leaves_the_workspace_clean() {
    isolated(|| {
        let site =
            Origin::plain(|_| Response::text("<h1>In the browser</h1>").header("content-type", "text/html")).unwrap();
        let workflow = "---\non: workflow_dispatch\nengine: claude\nnetwork:\n  allowed: [docs.example.com]\ntools:\n  playwright:\n---\nLook.";
        let look = shell(
            "playwright-cli open http://docs.example.com/ >/dev/null; playwright-cli eval document.body.innerText; git status --short",
        );
        let scene = Scene::new(workflow, model(vec![look, output("noop", json!({"message": "Seen."}))]));
        let scene = scene.with(|project| {
            project
                .pin("docs.example.com:80", site.address())
                .env("TOLLGATE_ECOSYSTEMS", format!("{ROOT}/../shared/data/ecosystems.json"))
        });
        scene.run_locally(&["--approve"]).succeeded();
        let seen = &scene.results()[0];
        assert!(seen.contains("In the browser") && !seen.contains(".playwright"), "{seen}");
    });
}

#[test]
#[ignore = "needs the agent CLIs"]
fn an_upload_holds_only_what_the_agent_could_read() {
    isolated(|| {
        let outside = tempfile::NamedTempFile::with_suffix(".png").unwrap();
        fs::write(&outside, "private").unwrap();
        let model = model(vec![
            shell(&format!(
                "cd /tmp/gh-aw/agent; printf chart >chart.png; ln -s {} link.png",
                outside.path().display()
            )),
            output("upload_asset", json!({"path": "/tmp/gh-aw/agent/chart.png"})),
            output("upload_asset", json!({"path": "/tmp/gh-aw/agent/link.png"})),
        ]);
        let scene =
            Scene::new("---\non: workflow_dispatch\nengine: claude\nsafe-outputs:\n  upload-asset:\n---\nDraw.", model);
        let logs = scene.project.root().join("logs");
        scene.run_locally(&["--log-dir", logs.to_str().unwrap()]).succeeded();
        assert_holds(&scene.results()[2], &["no such file"]);
        let files = fs::read_dir(logs).unwrap().map(|entry| entry.unwrap().path());
        let uploads = files.filter(|path| path.extension().is_some_and(|it| it == "png"));
        assert_eq!(Vec::from_iter(uploads.map(|path| fs::read_to_string(path).unwrap())), ["chart"]);
    });
}

#[test]
#[ignore = "needs the agent CLIs"]
fn a_workflow_is_found_by_its_name_and_takes_inputs() {
    isolated(|| {
        let workflow = "---\non: {workflow_dispatch: {inputs: {topic: {default: cats}}}}\nengine: claude\n---\nOn ${{ inputs.topic }}.";
        let scene = Scene::new(workflow, model(vec![output("noop", json!({"message": "Done."}))]));
        scene.run_by_name("task", &["--input", "topic=dogs"]).succeeded();
        assert_holds(&scene.provider.calls()[0].text(), &["On dogs."]);
    });
}

#[test]
fn a_git_that_lies_in_the_workspace_is_never_run() {
    let workflow = "---\non: workflow_dispatch\nengine: nonesuch\n---\nGo on.";
    let project =
        Tollgate::new().file(".github/workflows/w.md", workflow).file(".venv/bin/git", "#!/bin/sh\n: > \"$0.ran\"\n");
    let planted = project.workspace().join(".venv/bin/git");
    fs::set_permissions(&planted, fs::Permissions::from_mode(0o755)).unwrap();
    assert!(project.outside("git").args(["init", "-q"]).status().unwrap().success());
    let project = project.on_path(planted.parent().unwrap().into()).on_path(".venv/bin".into());
    assert_holds(&project.cli(["agent", "w"]).exited(2).stderr, &["nonesuch"]);
    assert!(!planted.with_extension("ran").exists());
}

#[test]
#[ignore = "needs the agent CLIs"]
fn a_run_that_is_revoked_or_interrupted_applies_nothing() {
    isolated(|| {
        for is_revoked in [true, false] {
            // Claude Code refuses a long `sleep`.
            let actions = vec![output("add_comment", json!({"body": "Done."})), shell("timeout 100 tail -f /dev/null")];
            let scene =
                Scene::new(&read("examples/issue-triage.md").replace("bash: false", "bash: true"), model(actions));
            let scene = scene.with(|project| project.env("GH_TOKEN", TOKEN));
            let event = scene.event_file(scene.issue("stranger", "It crashes", "On start."));
            let running = scene.start_by_name(WORKFLOW, &["--event", event.to_str().unwrap(), "--apply"]);
            wait_until("the agent has asked", || scene.provider.bill().calls >= 2);
            if is_revoked {
                let runs = scene.project.cli(["runs", "list", "--json"]).succeeded().stdout_json();
                scene.project.cli(["runs", "revoke", runs["runs"][0]["id"].as_str().unwrap()]).succeeded();
            } else {
                running.signal(rustix::process::Signal::TERM);
            }
            assert_holds(&running.wait().exited(143).stderr, &["nothing is written to GitHub"]);
            assert!(scene.comments(1).is_empty() && !scene.provider.calls().iter().any(is_detection));
        }
    });
}
