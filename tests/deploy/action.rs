//! The GitHub action.

use std::env::consts::ARCH;
use std::fs;

use serde_json::json;
use tollgate_standin::origin::{Origin, Response};
use tollgate_standin::provider::{Provider, Reply};

use super::visits::{MODEL, message};
use super::{in_repository, words};
use crate::serve::scene::Server;
use crate::support::{Outcome, Tollgate, binary, isolated, tool};

/// A job with the runner's files, and a server that has `program` as this version's release.
fn job_with_release(program: &str) -> (Tollgate, Origin) {
    let project = Tollgate::new().file("program", program);
    let sum = project.finish("sha256sum", &["program"]).stdout.replace("program", &format!("tollgate-linux-{ARCH}"));
    let (folder, program) = (concat!("/acme/fork/releases/download/v", env!("CARGO_PKG_VERSION")), program.to_owned());
    let server = Origin::plain(move |request| match request.target.strip_prefix(folder) {
        Some("/SHA256SUMS") => Response::text(format!("{}  tollgate-macos-{ARCH}\n{sum}", "0".repeat(64))),
        Some(name) if name == format!("/tollgate-linux-{ARCH}") => Response::text(program.clone()),
        _ => Response::not_found(),
    });
    let (server, root) = (server.unwrap(), project.root().to_owned());
    let files = ["GITHUB_PATH", "GITHUB_OUTPUT", "GITHUB_STEP_SUMMARY"].into_iter();
    let project = files.fold(project, |project, name| project.env(name, root.join(name))).env("RUNNER_TEMP", root);
    let project = project.env("GITHUB_SERVER_URL", format!("http://{}", server.address()));
    (project.env("ACTION_REPOSITORY", "acme/fork"), server)
}

fn real_program() -> String {
    format!("#!/bin/sh\nexec '{}' \"$@\"\n", binary())
}

fn step(project: &Tollgate, name: &str) -> Outcome {
    project.finish(in_repository("scripts/action.sh"), &[name])
}

fn written(project: &Tollgate, file: &str) -> String {
    fs::read_to_string(project.root().join(file)).unwrap_or_default()
}

fn call() -> String {
    let body = message(MODEL, "hi");
    format!(
        r#"curl -fsS -o /dev/null "$ANTHROPIC_BASE_URL/v1/messages" -H "x-api-key: $ANTHROPIC_API_KEY" -d '{body}'"#
    )
}

#[test]
#[ignore = "needs bash"]
fn the_action_installs_its_own_release_runs_the_script_and_writes_the_summary() {
    let (project, _server) = job_with_release(&real_program());
    step(&project, "install").succeeded();
    let (provider, folder) = (Provider::replying(|_| Reply::text("hello")).unwrap(), written(&project, "GITHUB_PATH"));
    let project = project.on_path(folder.trim().into()).provider(&provider);
    let policy = project.policy_file();
    let project = project
        .env("INPUT_POLICY", policy)
        .env("INPUT_MAX_TURNS", "7")
        .env("INPUT_ALLOW", "a.example,\nb.example\n")
        .env("INPUT_ENV", "ONE=two words\n\n")
        .env("INPUT_FLAGS", "--env TWO=$(id) *\n--env=THREE=x y\n")
        .env("INPUT_RUN", format!("{}\nprintf \"::error::$ONE $TWO $THREE\"\nexit 3", call()));

    let run = step(&project, "run").exited(3);
    let pause = run.stdout.lines().next().unwrap().strip_prefix("::stop-commands::").unwrap();
    assert!(run.stdout.contains("::error::two words $(id) * x y") && run.stdout.ends_with(&format!("\n::{pause}::\n")));
    assert!(written(&project, "GITHUB_STEP_SUMMARY").contains(MODEL));
    let logs = written(&project, "GITHUB_OUTPUT").replace("log-dir=", "");
    assert_eq!(project.cli(["report", logs.trim()]).succeeded().stdout.matches("1 of 7").count(), 1);
}

#[test]
#[ignore = "needs bash"]
fn a_download_with_another_checksum_is_never_run() {
    let (project, _server) = job_with_release("#!/bin/sh\ntouch ran\n");
    let project = project.env("INPUT_SHA256", "0".repeat(64));
    assert!(step(&project, "install").exited(1).stdout.contains("expected checksum"));
    assert!(!project.workspace().join("ran").exists() && written(&project, "GITHUB_PATH").is_empty());
}

#[test]
#[ignore = "needs bash"]
fn only_a_hosted_runner_is_changed_when_the_sandbox_cannot_start() {
    for (kind, changes) in [("self-hosted", vec![]), ("github-hosted", vec!["apparmor_parser", "install", "sysctl"])] {
        let (project, _server) = job_with_release("#!/bin/sh\nexit 1\n");
        let project = project.file("bin/sudo", "#!/bin/sh\necho $1 >>../sudo\n").env("RUNNER_ENVIRONMENT", kind);
        project.finish("chmod", &words("+x bin/sudo")).succeeded();
        let folder = project.workspace().join("bin");
        let project = project.on_path(folder);
        assert!(step(&project, "install").exited(1).stdout.contains("cannot run the sandbox"));
        let log = written(&project, "sudo");
        let mut asked = words(&log);
        asked.sort_unstable();
        assert_eq!(asked, changes);
    }
}

#[test]
#[ignore = "needs act"]
fn a_workflow_reaches_a_sidecar_through_the_action() {
    isolated(|| {
        let (provider, token) = (Provider::replying(|_| Reply::text("hello")).unwrap(), "the-token-of-the-sidecar-run");
        let sidecar = Server::beside(&Tollgate::new().provider(&provider).env("TOLLGATE_RUN_TOKEN", token));
        let (project, server) = job_with_release(&real_program());
        let version = env!("CARGO_PKG_VERSION");
        let url = format!("http://{}/acme/fork/releases/download/v{version}/tollgate-linux-{ARCH}", server.address());
        let steps = json!([
            { "uses": "actions/checkout@v7" },
            {
                "id": "agent",
                "uses": "./action",
                "env": { "TOLLGATE_RUN_TOKEN": token },
                "with": { "url": url, "remote": sidecar.url(), "max-turns": 1, "run": format!("{0}\n! {0}", call()) },
            },
            { "run": "test -s '${{ steps.agent.outputs.log-dir }}/summary.json'" },
        ]);
        let workflow = json!({ "on": "push", "jobs": { "agent": { "runs-on": "here", "steps": steps } } });
        let project = project.file(".github/workflows/agent.yml", workflow.to_string());
        let copy =
            r#"mkdir -p action/scripts && cp "$0/action.yml" action && cp "$0/scripts/action.sh" action/scripts"#;
        project.finish("sh", &["-c", copy, env!("CARGO_MANIFEST_DIR")]).succeeded();
        // No container engine is involved, so act is given a socket that does not exist.
        let socket = format!("unix://{}/no-engine", project.root().display());
        let flags =
            words("--platform here=-self-hosted --action-offline-mode --no-cache-server --container-daemon-socket -");
        project.env("DOCKER_HOST", socket).finish(tool("clients/bin/act"), &flags).succeeded();
        assert_eq!(provider.bill().calls, 1);
    });
}

#[test]
fn the_manual_shows_the_job_that_is_linted() {
    let [manual, job] = ["docs/github-actions.md", "examples/sidecar-job.yml"]
        .map(|file| fs::read_to_string(in_repository(file)).unwrap());
    assert!(manual.contains(&job) && job.contains(concat!("/tollgate@v", env!("CARGO_PKG_VERSION"))));
}
