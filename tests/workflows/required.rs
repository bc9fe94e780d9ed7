//! Workflows that were written for gh-aw, and the proxy's three placements.

use std::fs;

use serde_json::{Value, json};
use tollgate_engines::Definition;
use tollgate_standin::github::{REPOSITORY, TOKEN};
use tollgate_standin::oidc::{self, Oidc};
use tollgate_standin::origin::{Origin, Response};

use super::scene::{Action, MAINTAINER, ROOT, Scene, assert_holds, model, output, read, shell};
use crate::support::{Running, Tollgate, isolated, wait_until};

fn required(name: &str) -> String {
    read(&format!("../shared/data/workflows/required/.github/workflows/{name}.md"))
}

fn scene(workflow: &str, actions: Vec<Action>) -> Scene {
    Scene::new(workflow, model(actions))
        .with(|project| project.env("TOLLGATE_ECOSYSTEMS", format!("{ROOT}/../shared/data/ecosystems.json")))
}

#[test]
#[ignore = "needs ../shared, act and the agent CLIs"]
fn an_older_claude_comments_and_labels() {
    isolated(|| {
        let actions = vec![
            output("add_comment", json!({"body": "Thank you."})),
            output("add_labels", json!({"labels": ["question"]})),
        ];
        let scene = scene(&required("repo-assistant-claude"), actions).publish();
        let run = scene.act("issues", scene.issue(MAINTAINER, "How?", "How do I start it?")).succeeded();
        assert_eq!(
            (scene.comments(1).len(), scene.github.repository().items[&1].labels()),
            (1, vec!["question".to_owned()]),
            "{run}"
        );
    });
}

#[test]
#[ignore = "needs ../shared, act and the agent CLIs"]
fn the_daily_status_reads_only_what_trusted_people_wrote() {
    isolated(|| {
        let report = output("create_issue", json!({"title": "Today", "body": "There is one issue that is open."}));
        let scene =
            scene(&required("daily-status"), vec![Action::Mcp("github", "list_issues", json!({})), report]).publish();
        scene.issue("stranger", "From outside", "");
        scene.issue(MAINTAINER, "From inside", "");
        scene.github.repository().items.get_mut(&2).unwrap().data["author_association"] = "MEMBER".into();
        scene.act("schedule", json!({})).succeeded();
        let listed = &scene.results()[0];
        assert!(listed.contains("From inside") && !listed.contains("From outside"), "{listed}");
        assert_eq!(scene.github.repository().items[&3].data["title"], "[status] Today");
    });
}

#[test]
#[ignore = "needs ../shared, act and the agent CLIs"]
fn an_imported_engine_runs() {
    isolated(|| {
        let installable = Definition::parse(&read("engines/definitions/opencode.md")).unwrap();
        let definition = required("shared/opencode").replace("1.2.14", installable.pinned_version().unwrap());
        let scene = scene(&required("opencode-triage"), Vec::new())
            .file(".github/workflows/shared/opencode.md", &definition)
            .publish();
        let run = scene.act("issues", scene.issue(MAINTAINER, "It crashes", "On start.")).succeeded();
        assert_holds(&run.stdout, &["All done."]);
        assert!(scene.provider.calls().iter().any(|seen| seen.text().contains("Suggest a label for this issue.")));
    });
}

#[test]
#[ignore = "needs ../shared, act, gh and the agent CLIs"]
fn a_public_workflow_s_steps_leave_data_for_the_agent() {
    isolated(|| {
        let search = Origin::tls(&["localhost"], |request| {
            if !request.text().contains("search(") {
                return Response::json(&json!({"data": {}}));
            }
            let found = json!({"issueCount": 1, "nodes": [{"number": 1, "title": "Fetched by a step"}], "pageInfo": {"hasNextPage": false}});
            Response::json(&json!({"data": {"repository": {"hasIssuesEnabled": true}, "search": found}}))
        })
        .unwrap();
        let link = output("link_sub_issue", json!({"parent_issue_number": 1, "sub_issue_number": 2}));
        let workflow = read("../shared/data/workflows/githubnext__agentics/workflows/issue-arborist.md");
        let scene = scene(&workflow, vec![shell("cat /tmp/gh-aw/issues-data/issues.json"), link]).publish();
        let roots = scene.project.root().join("search.pem");
        fs::write(&roots, search.ca_pem()).unwrap();
        let host = format!("localhost:{}", search.port());
        let scene = scene
            .with(|project| project.env("GH_HOST", host).env("GH_ENTERPRISE_TOKEN", TOKEN).env("SSL_CERT_FILE", roots));
        for title in ["Parent", "Child"] {
            scene.issue(MAINTAINER, title, "");
        }
        let run = scene.act("schedule", json!({})).succeeded();
        assert_holds(&scene.results()[0], &["Fetched by a step"]);
        assert_eq!(scene.github.repository().items[&1].sub_issues.len(), 1, "{run}");
    });
}

/// Claude on Copilot, with a model that tries two hosts and then never stops. `start` may start a proxy for the lock.
fn holds_to_its_own_hosts_and_budget(setup: &str, start: impl FnOnce(Scene) -> (Scene, Option<Running>)) {
    let site = Origin::plain(|_| Response::text("the page")).unwrap();
    let fetch = shell("curl -s http://json-schema.org/; curl -si http://unlisted.example/");
    let scene =
        scene(&required("claude-on-copilot"), [fetch].into_iter().chain((0..30).map(|_| shell("true"))).collect());
    let scene = scene
        .with(|project| project.pin("json-schema.org:80", site.address()).pin("unlisted.example:80", site.address()));
    // With `copilot-requests: write` the key is the job's own token.
    scene.provider.rotate_key(TOKEN);
    let (scene, _proxy) = start(scene.file(".github/tollgate.toml", setup).publish());

    let run = scene.act("workflow_dispatch", json!({"sender": {"login": MAINTAINER}})).exited(1);
    assert_holds(&run.stdout, &["the agent ran out of budget"]);
    assert_holds(&scene.results()[0], &["the page", "403"]);
    assert_eq!((site.seen().len(), scene.provider.bill().calls), (1, 20), "{run}");
    assert!(
        scene.provider.calls().iter().all(|seen| seen.header("host").is_none_or(|host| host.contains("githubcopilot")))
    );
    assert_eq!(scene.artifact("agent/logs/summary.json")["max_ai_credits"], 100.0);
}

fn serve(server: &Tollgate, flags: &[&str]) -> Option<Running> {
    let mut command = server.command();
    command.arg("serve").args(flags);
    let mut process = server.start(command);
    wait_until("the proxy listens", || process.has_ended() || process.stderr().contains("listening on"));
    assert!(!process.has_ended(), "{}", process.stderr());
    Some(process)
}

#[test]
#[ignore = "needs ../shared, act and the agent CLIs"]
fn claude_on_copilot_is_held_by_the_embedded_proxy() {
    isolated(|| holds_to_its_own_hosts_and_budget("", |scene| (scene, None)));
}

/// `act` starts no container here, so the service's variables go to the binary itself.
#[test]
#[ignore = "needs ../shared, act and the agent CLIs"]
fn claude_on_copilot_is_held_beside_a_sidecar() {
    isolated(|| {
        holds_to_its_own_hosts_and_budget(
            "[proxy]\nplacement = 'sidecar'\nimage = 'example.com/tollgate:1'",
            |scene| {
                let lock: Value = serde_saphyr::from_str(&scene.lock()).unwrap();
                let variables = lock["jobs"]["agent"]["services"]["tollgate"]["env"].as_object().unwrap();
                let variables = variables
                    .iter()
                    .map(|(name, value)| (name, value.as_str().unwrap().replace("${{ github.token }}", TOKEN)));
                let server =
                    variables.fold(Tollgate::new().origin(scene.provider.origin()), |server, (name, value)| match name
                        .as_str()
                    {
                        "TOLLGATE_POLICY_TOML" => server.policy(&value),
                        "GITHUB_SERVER_URL" => server.env(name, "https://github.com"),
                        _ => server.env(name, value),
                    });
                let proxy = serve(&server, &["--policy", server.policy_file().to_str().unwrap()]);
                (scene, proxy)
            },
        );
    });
}

#[test]
#[ignore = "needs ../shared, act and the agent CLIs"]
fn claude_on_copilot_is_held_behind_a_shared_proxy() {
    isolated(|| {
        let issuer = Oidc::start(oidc::Config { tls: false, ..oidc::Config::default() }).unwrap();
        holds_to_its_own_hosts_and_budget("[proxy]\nplacement = 'shared'\nurl = 'http://127.0.0.1:3128'", |scene| {
            // The operator allows more than the workflow does.
            let policy = format!(
                "network.allow = ['unlisted.example']\nserver.ledger = 'memory'\n[[login]]\nissuer = {:?}\naudience = 'tollgate'\n\
                 claims = {{ repository_owner_id = '4711', repository = {REPOSITORY:?} }}\ncaller-keys = ['copilot']",
                issuer.issuer()
            );
            let server = Tollgate::new().origin(scene.provider.origin()).policy(&policy);
            let proxy = serve(&server, &["--policy", server.policy_file().to_str().unwrap()]);
            (scene.with(|project| project.oidc(&issuer)), proxy)
        });
        assert!(!issuer.issued_tokens().is_empty());
    });
}
