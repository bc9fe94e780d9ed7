//! `tollgate runs`.

use serde_json::{Value, json};

use super::login::log_in;
use super::scene::{ADMIN, Server, issuer, login_rule, project, provider};

#[test]
fn runs_are_listed_shown_and_revoked() {
    let (provider, issuer) = (provider(), issuer());
    let server = Server::start(project(&provider).policy(&login_rule(&issuer)));
    let job = log_in(&server, &issuer, Value::Null);
    let token = server.operate(&["start", "--max-turns", "3", "--label", "repository=acme/other"]).succeeded().stdout;
    [&job.token, token.trim()].into_iter().for_each(|token| drop(server.call(token).with_status(200)));

    let table = server.operate(&["list"]).succeeded().stdout;
    let rows = Vec::from_iter(table.lines().skip(1));
    assert!(rows[0].contains("acme/other") && rows[0].contains("1 / 3"), "{table}");
    assert!([&job.id, "live", "acme/widgets", "triage.lock.yml"].iter().all(|cell| rows[1].contains(cell)), "{table}");
    let listed = |more: &[&str]| {
        server.operate(&[&["list", "--json"], more].concat()).succeeded().stdout_json()["runs"]
            .as_array()
            .unwrap()
            .len()
    };
    assert_eq!([listed(&["--repository", "Acme/Widgets"]), listed(&["--limit", "1"]), listed(&["--live"])], [1, 1, 2]);

    server.operate(&["revoke", &job.id]).succeeded();
    server.call(&job.token).with_status(401);
    assert_eq!(server.operate(&["show", &job.id]).succeeded().stdout_json()["state"], "revoked");
    assert_eq!(listed(&["--live"]), 1);
    assert!(server.operate(&["revoke", "none"]).exited(1).stderr.contains("no run has that id"));
}

#[test]
fn a_frozen_repository_gets_no_call_even_from_a_new_login() {
    let (provider, issuer) = (provider(), issuer());
    let server = Server::start(project(&provider).policy(&login_rule(&issuer)));
    let job = log_in(&server, &issuer, Value::Null);
    server.call(&job.token).with_status(200);
    server.operate(&["freeze", "acme/widgets"]).succeeded();
    server.call(&job.token).refused("frozen");
    server.call(&log_in(&server, &issuer, json!({ "run_id": "2" })).token).refused("frozen");
    server
        .call(&log_in(&server, &issuer, json!({ "repository_id": "5", "repository": "acme/other" })).token)
        .with_status(200);
    assert!(
        server
            .operate(&["scopes"])
            .succeeded()
            .stdout
            .lines()
            .any(|row| row.contains("acme/widgets") && row.contains("frozen"))
    );
    server.operate(&["unfreeze", "acme/widgets"]).succeeded();
    server.call(&job.token).with_status(200);
    server.operate(&["freeze", "acme/wigdets"]).exited(1);
}

#[test]
fn a_top_up_lets_a_run_or_a_repository_go_on() {
    let (provider, issuer) = (provider(), issuer());
    let server = Server::start(project(&provider).policy(&(login_rule(&issuer) + "budget.monthly-ai-credits = 0")));
    let (run, job) = (server.run_as(ADMIN, &json!({ "max_ai_credits": 0 })), log_in(&server, &issuer, Value::Null));
    for (token, code, target) in
        [(&run.token, "out_of_credits", &*run.id), (&job.token, "out_of_monthly_credits", "acme/widgets")]
    {
        server.call(token).refused(code);
        server.operate(&["top-up", target, "5"]).succeeded();
        server.call(token).with_status(200);
    }
    server.operate(&["top-up", &run.id, "NaN"]).exited(2);
    server.operate(&["top-up", &run.id, "0"]).exited(1);
    assert_eq!(server.status_of(&run.id)["max_ai_credits"], 5.0);
}

#[test]
fn a_months_spend_is_exported_as_csv_in_which_names_stay_text() {
    let provider = provider();
    let server = Server::start(project(&provider));
    let run = server.run_as(ADMIN, &json!({ "labels": { "repository": "acme/widgets", "workflow": "=SUM(1,\"2\")" } }));
    server.call(&run.token).with_status(200);
    let (csv, bill) = (server.operate(&["export"]).succeeded().stdout, provider.bill());
    let month = &run.reply["started_at"].as_str().unwrap()[..7];
    let row =
        format!(r#"{month},acme/widgets,label:acme/widgets,"'=SUM(1,""2"")",1,{},0.{:09}"#, bill.credits(), bill.nanos);
    assert_eq!(Vec::from_iter(csv.lines()), ["month,repository,scope,workflow,turns,ai_credits,usd", &row]);
    assert_eq!(server.operate(&["export", "--month", "2020-01"]).succeeded().stdout.lines().count(), 1);
    assert!(server.operate(&["export", "--month", "January"]).exited(1).stderr.contains("2027-01"));
}

#[test]
fn a_wrong_token_or_address_is_named() {
    let provider = provider();
    let server = Server::start(project(&provider).file("wrong", "not-the-admin-token\n"));
    assert!(
        server
            .operate(&["list", "--token-file", "wrong"])
            .exited(1)
            .stderr
            .contains("does not accept this admin token")
    );
    let at = |url: &str| server.project.cli(["runs", "list", "--url", url]);
    assert!(at(&format!("http://{}", server.admin_address)).exited(1).stderr.contains("the address that agents use"));
    assert!(server.operate(&["show", ""]).exited(2).stderr.contains("<ID>"));
    let health = server.project.cli(["health", "--admin-listen", &server.address.to_string()]).exited(1);
    assert!(health.stderr.contains("check --admin-listen"), "{health}");
    assert!(at(&server.address.to_string()).exited(1).stderr.contains("does not speak TLS"));
    assert!(at("http://gate.example").exited(2).stderr.contains("https://"));
}
