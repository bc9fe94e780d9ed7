//! `status`, `logs`, `dispatch`, `add` and `update`, against the stand-in for GitHub.

use std::fs;

use serde_json::json;
use tollgate_standin::github::{GitHub, TOKEN};
use tollgate_standin::origin::Response;

use super::scene::assert_holds;
use crate::support::Tollgate;

const TRIAGE: &str = ".github/workflows/triage.md";

fn project(github: &GitHub) -> Tollgate {
    let project = Tollgate::new().env("GH_TOKEN", TOKEN).file(".github/tollgate.toml", "");
    github.environment().into_iter().fold(project, |project, (name, value)| project.env(name, value))
}

#[test]
fn status_tells_a_stale_lock_and_dispatch_starts_a_run() {
    let github = GitHub::start().unwrap();
    let project = project(&github).file(TRIAGE, "---\non: workflow_dispatch\n---\nGo.");
    let status = |project: &Tollgate| project.cli(["status", "--json"]).succeeded().stdout_json()[0].take();
    assert_eq!(
        status(&project),
        json!({"workflow": "triage", "lock": "missing", "state": "not pushed", "last_run": null})
    );
    assert_holds(&project.cli(["dispatch", "triage"]).exited(2).stderr, &["push it to the default branch"]);

    project.cli(["compile"]).succeeded();
    github.repository().workflows.push("triage.lock.yml".into());
    let run =
        json!({"id": 7, "path": ".github/workflows/triage.lock.yml", "conclusion": "success", "created_at": "today"});
    github.repository().runs.push(run);
    assert_holds(&project.cli(["status"]).succeeded().stdout, &["triage", "current", "active", "success today"]);
    let project = project.file(TRIAGE, "---\non: push\n---\nGo.");
    assert_eq!(status(&project)["lock"], "stale");

    project.cli(["dispatch", "triage", "--input", "topic"]).exited(2);
    project.cli(["dispatch", TRIAGE, "--input", "topic=a=b"]).succeeded();
    let dispatch = github.repository().dispatches[0].clone();
    assert_eq!(json!([dispatch["ref"], dispatch["inputs"]]), json!(["main", {"topic": "a=b"}]));
}

#[test]
#[cfg(target_os = "linux")]
fn logs_adds_up_runs_and_reports_on_one() {
    let github = GitHub::start().unwrap();
    let project = project(&github);
    let ask =
        r#"curl -s "$ANTHROPIC_BASE_URL/v1/messages" -d '{"model":"claude-sonnet-4-6","max_tokens":99,"messages":[]}'"#;
    project.cli(["run", "--mock-provider", "--log-dir", "logs", "--", "sh", "-c", ask]).succeeded();
    let mut zip = project.outside("python3");
    zip.args(["-m", "zipfile", "-c", "agent.zip", "logs"]);
    project.start(zip).wait().succeeded();
    let archive = fs::read(project.workspace().join("agent.zip")).unwrap();
    github.extend(move |_, request| request.path().ends_with("/zip").then(|| Response::bytes(archive.clone())));
    github.repository().workflows.push("triage.lock.yml".into());
    for id in 1..=3 {
        let mut repository = github.repository();
        repository.runs.push(json!({"id": id, "path": ".github/workflows/triage.lock.yml", "status": "completed"}));
        repository.artifacts.push(json!({"id": id, "name": "agent", "expired": id == 1, "workflow_run": {"id": id}}));
    }
    let runs = project.cli(["logs", "--json"]).succeeded().stdout_json();
    assert_eq!(json!([runs[0]["id"], runs[0]["turns"], runs[2]["logs"]]), json!([3, 1, []]));
    let total = format!("{:.2}", 2.0 * runs[0]["ai_credits"].as_f64().unwrap());
    let table = project.cli(["logs", "triage"]).succeeded().stdout;
    assert_eq!(Vec::from_iter(table.lines().last().unwrap().split_whitespace()), ["triage", "3", &total]);
    assert_holds(&project.cli(["logs", "--run", "2"]).succeeded().stdout, &["claude-sonnet-4-6"]);
    assert_eq!(github.seen().iter().filter(|seen| seen.path().ends_with("/zip")).count(), 2);
}

#[test]
fn an_added_workflow_is_pinned_and_an_update_keeps_local_edits() {
    let github = GitHub::start().unwrap();
    // Version N is the commit NNN…, and the tag vN.
    github.extend(|_, request| {
        let path = request.path().split_once("/repos/up/stream/")?.1;
        if let Some(reference) = path.strip_prefix("commits/") {
            return Some(Response::text(reference.strip_prefix('v').unwrap_or("2").repeat(40)));
        }
        let version = request.query("ref")?[..1].to_owned();
        let last = if version == "3" { "Theirs." } else { "Last." };
        Some(match path {
            "contents/workflows/triage.md" => Response::text(format!(
                "---\non: issues\nimports:\n  - shared/tone.md\n---\nVersion {version}.\n\nBetween.\n\n{last}\n"
            )),
            "contents/workflows/shared/tone.md" => Response::text(format!("Tone {version}.\n")),
            _ => Response::not_found(),
        })
    });
    let project = project(&github);
    let read = |project: &Tollgate, path: &str| fs::read_to_string(project.workspace().join(path)).unwrap();
    project.cli(["add", "up/stream/absent"]).exited(2);
    project.cli(["add", "up/stream/triage@v1"]).succeeded();
    project.cli(["add", "up/stream/triage"]).exited(2);
    let added = read(&project, TRIAGE);
    assert_holds(&added, &[&format!("source: up/stream/workflows/triage.md@{}\n---", "1".repeat(40))]);

    let project = project.file(TRIAGE, added.replace("Last.", "Mine."));
    project.cli(["update"]).succeeded();
    assert_holds(&read(&project, TRIAGE), &["Version 2.", "Mine.", "@2222"]);
    assert_eq!(read(&project, ".github/workflows/shared/tone.md"), "Tone 2.\n");
    project.cli(["compile", "--check"]).succeeded();
    assert_holds(&project.cli(["update", "triage"]).succeeded().stderr, &["is up to date"]);
    assert_holds(&project.cli(["update", "--ref", "v3"]).exited(1).stderr, &["conflict"]);
    assert_holds(&read(&project, TRIAGE), &["<<<<<<< yours\nMine.\n=======\nTheirs."]);
}
