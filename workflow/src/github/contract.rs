//! The requests of this crate against GitHub's published API descriptions.

use std::process::Command;

use serde_json::{Value, json};
use tollgate_plan::{Checks, Gates, GitHubTool, Integrity, RateLimit, Search};

use super::{Filter, Reader, catalog};
use crate::daily;
use crate::gates::Occasion;
use crate::status::Subject;
use crate::testing::{Canned, context};

#[path = "../../../tests/support/tools.rs"]
#[allow(clippy::unwrap_used, reason = "test code, though outside test functions")]
mod tools;

/// `None`: no one value suits every route.
fn sample(name: &str) -> Option<&'static str> {
    Some(match name {
        "sort" | "all" => return None,
        "state" => "open",
        "exclude_pull_requests" => "true",
        "direction" | "order" => "desc",
        "severity" => "high",
        "status" => "completed",
        "filter" => "all",
        "ecosystem" => "npm",
        _ => "1",
    })
}

#[tokio::test]
#[ignore = "needs node and GitHub's API descriptions"]
async fn every_request_fits_githubs_descriptions() {
    let runs = json!({"workflow_runs": [{"id": 49, "updated_at": "2030-01-02T11:59:00Z"}]});
    let (canned, github) = Canned::json([
        ("/repos/acme/shop/actions/workflows/triage.lock.yml/runs", runs),
        ("/repos/acme/shop/commits/main/check-runs", json!([])),
        ("/repos/acme/shop/issues/7", json!({})),
        ("/repos/1/1/pulls/1", json!({"head": {"sha": "1"}})),
    ])
    .client();

    let settings =
        GitHubTool { toolsets: vec!["all".into()], min_integrity: Some(Integrity::None), ..GitHubTool::default() };
    let reader = Reader::new(github.clone(), "acme/shop", &settings, Filter::new(&settings, false), None);
    for route in catalog::ROUTES.iter().filter(|route| route.is_tool()) {
        let names = route.variables().into_iter().map(|(name, _)| name).chain(route.parameters());
        let arguments = names.filter_map(|name| Some((name, sample(name)?))).chain([("method", route.method)]);
        let before = canned.seen.lock().len();
        let result =
            reader.relay().call(route.tool, arguments.map(|(name, value)| (name.into(), value.into())).collect()).await;
        assert!(canned.seen.lock().len() > before, "{route:?} sent nothing: {result}");
    }
    drop(reader.guard_commit("acme/shop", Some("main")).await);

    let (label, comment) = (json!({"name": "go", "node_id": "L"}), json!({"id": 3, "node_id": "C"}));
    for (name, event) in [
        ("issues", json!({"issue": {"number": 7}, "label": label})),
        ("issue_comment", json!({"issue": {"number": 7}, "comment": comment})),
        ("pull_request_review_comment", json!({"pull_request": {"number": 7}, "comment": comment})),
        ("discussion", json!({"discussion": {"number": 7, "node_id": "D"}, "label": label})),
    ] {
        let subject = Subject { github: &github, context: &context(name, event) };
        drop((subject.react("+1").await, subject.comment("text").await, subject.edit_comment("3", "text").await));
        drop((subject.lock().await, subject.unlock().await));
        if subject.context.event["label"].is_object() {
            drop(subject.remove_label().await);
        }
    }

    let occasion = Occasion {
        github: &github,
        context: &context("issues", json!({})),
        actor: "asker",
        lock_name: "triage.lock.yml".into(),
    };
    for gates in [
        Gates { roles: vec!["write".into()], ..Gates::default() },
        Gates { cooldown_seconds: Some(600), ..Gates::default() },
        Gates { user_rate_limit: Some(RateLimit::default()), ..Gates::default() },
        Gates { skip_if_match: Some(Search::default()), ..Gates::default() },
        Gates {
            skip_if_check_failing: Some(Checks { branch: Some("main".into()), ..Checks::default() }),
            ..Gates::default()
        },
    ] {
        drop(occasion.decide(&gates).await);
    }
    drop(
        daily::wait_for_room(&occasion, daily::Limits { day: 1.0, agent: 1.0, detection: 0.0, is_default: true }).await,
    );

    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("requests.json"), Value::from(canned.seen.lock().clone()).to_string()).unwrap();
    let mut node = Command::new("node");
    node.arg(concat!(env!("CARGO_MANIFEST_DIR"), "/../outputs/tests/outputs/contract.cjs")).arg(folder.path());
    let checked = node.env("NODE_PATH", tools::tool("github/node_modules")).output().unwrap();
    println!("{}", String::from_utf8_lossy(&checked.stdout));
    assert!(checked.status.success(), "{}", String::from_utf8_lossy(&checked.stderr));
}
