//! Teams, keys, admins, any issuer, and the history of spend.

use std::fs;

use serde_json::{Value, json};

use super::login::log_in;
use super::scene::{ADMIN, Server, issuer, login_rule, project, provider};
use crate::support::{Outcome, wait_until};

fn keys(server: &Server, arguments: &[&str]) -> Outcome {
    server.project.cli(["keys", "--url", &server.url()].iter().chain(arguments))
}

fn edit_policy(server: &Server, old: &str, new: &str, reloads: usize) {
    let text = fs::read_to_string(&server.policy_file).unwrap();
    assert!(text.contains(old), "{text}");
    fs::write(&server.policy_file, text.replace(old, new)).unwrap();
    server.wait_for_log("the policy is reloaded", reloads);
}

#[test]
fn a_key_works_as_an_api_key_under_its_own_caps_and_its_teams_until_it_is_revoked() {
    let provider = provider();
    let policy =
        "server.ledger = 'sqlite:ledger.db'\nbudget.max-turns = 1\nteams.payments.budget.monthly-ai-credits = 500";
    let server = Server::start(project(&provider).policy(policy));
    let create = |name, more: &[&str]| keys(&server, &[&["create", "--name", name, "--expires", "90d"], more].concat());
    let key = create("nightly", &["--team", "payments"]).succeeded().stdout.trim().to_owned();
    for _ in 0..3 {
        server.call(&key).with_status(200);
    }
    server
        .call(create("broke", &["--daily-ai-credits", "0"]).succeeded().stdout.trim())
        .refused("out_of_daily_credits");
    assert!(create("loose", &[]).succeeded().stderr.contains("1000 AI credits a day"));
    assert!(create("nightly", &[]).exited(1).stderr.contains("is in use"));
    assert!(create("x", &["--team", "payment"]).exited(1).stderr.contains("teams are: payments"));
    assert!(create("a/b", &[]).exited(1).stderr.contains("letters"));
    server.api("GET /v1/keys", &key, &Value::Null).refused("admin_only");

    let listed = keys(&server, &["list"]).succeeded().stdout;
    assert!(listed.lines().any(|line| line.split_whitespace().take(3).eq(["nightly", "live", "payments"])), "{listed}");
    let stored =
        ["ledger.db", "ledger.db-wal"].map(|name| fs::read(server.policy_file.with_file_name(name)).unwrap()).concat();
    assert!(!listed.contains(&key) && !String::from_utf8_lossy(&stored).contains(&key));
    server.operate(&["freeze", &key]).exited(1);
    server.wait_for_log("scopes/freeze", 1);
    assert!(!server.process.stderr().contains(&key));
    server.operate(&["freeze", "payments"]).succeeded();
    server.call(&key).refused("frozen");
    keys(&server, &["revoke", "nightly"]).succeeded();
    server.call(&key).with_status(401);
    assert!(keys(&server, &["revoke", "nightly"]).exited(1).stderr.contains("no key in use"));
}

#[test]
fn each_admin_has_a_role_and_all_that_they_change_or_try_is_recorded_under_their_name() {
    let (provider, issuer) = (provider(), issuer());
    let policy = format!(
        "server.log-dir = 'logs'\n[[admins]]\nname = 'on-call'\ntoken.env = 'ON_CALL'\nrole = 'operator'\n\
         [[admins]]\nname = 'finance'\ntoken.env = 'FINANCE'\n\
         [[admins]]\nname = 'platform'\nissuer = '{}'\nclaims.groups = 'platform'\nsubject = 'email'\nrole = 'operator'",
        issuer.issuer()
    );
    let (on_call, finance) = ("on-call-0f4c9a7d13e85b26", "finance-0f4c9a7d13e85b26");
    let server = Server::start(project(&provider).policy(&policy).env("ON_CALL", on_call).env("FINANCE", finance));
    let person =
        |group: &str| issuer.id_token("tollgate", &json!({ "groups": ["staff", group], "email": "ann@example.com" }));
    let run = server.run_as(on_call, &json!({}));
    assert_eq!(run.reply["started_by"], "on-call");
    let freeze = |token: &str| server.api("POST /v1/scopes/freeze", token, &json!({ "name": "*" })).status;
    server.api("GET /v1/runs", finance, &Value::Null).with_status(200);
    assert_eq!(
        [finance, &run.token, "wrong", &person("sales"), &person("platform")].map(freeze),
        [403, 403, 401, 401, 200]
    );

    let log = server.policy_file.with_file_name("logs/api-proxy-logs/event-logs.jsonl");
    let _stopped = server.stop();
    let events =
        Vec::from_iter(fs::read_to_string(log).unwrap_or_default().lines().map(|line| line.parse::<Value>().unwrap()));
    let told = events
        .iter()
        .filter(|event| event["outcome"].is_string())
        .map(|event| json!([event["admin"], event["by_run"], event["outcome"]]));
    let expected = json!([
        ["on-call", null, "done"],
        ["finance", null, "admin_only"],
        [null, run.id, "admin_only"],
        [null, null, "unauthenticated"],
        [null, null, "unauthenticated"],
        ["platform:ann@example.com", null, "done"]
    ]);
    assert_eq!(Value::from_iter(told), expected);
}

#[test]
fn live_runs_are_matched_again_at_each_reload() {
    let (provider, issuer) = (provider(), issuer());
    let rule = format!(
        "[[login]]\nname = 'acme'\nissuer = '{}'\nclaims = {{ repository_owner_id = '4711', ref = 'refs/*' }}",
        issuer.issuer()
    );
    let server = Server::start(project(&provider).policy(&rule));
    let job = |id: &str, branch: &str| log_in(&server, &issuer, json!({ "run_id": id, "ref": branch }));
    let (main, pull, unused_pull) = (job("1", "refs/heads/main"), job("2", "refs/pull/7"), job("3", "refs/pull/8"));
    let statuses = || [&main, &pull].map(|run| server.call(&run.token).status);
    assert_eq!(statuses(), [200, 200]);
    edit_policy(&server, "\"acme\"", "\"renamed\"", 1);
    assert_eq!(statuses(), [200, 200]);
    wait_until("the ledger has the new name", || server.status_of(&main.id)["login"] == "renamed");
    edit_policy(&server, "refs/*", "refs/heads/*", 2);
    assert_eq!((statuses(), server.call(&unused_pull.token).status), ([200, 401], 401));
}

#[test]
fn a_person_of_any_issuer_spends_under_their_own_name_and_their_teams_cap() {
    let (provider, issuer) = (provider(), issuer());
    let rule = |claims| {
        format!(
            "teams.payments = {{}}\n[[login]]\nissuer = '{}'\nsubject = 'email'\nteam = 'payments'\nclaims = {{ {claims} }}",
            issuer.issuer()
        )
    };
    for claims in ["", "email_verified = true", "email = '*'"] {
        let project = project(&provider).policy(&rule(claims));
        assert!(
            project
                .cli(["check", "--policy", project.policy_file().to_str().unwrap()])
                .exited(2)
                .stderr
                .contains("anybody")
        );
    }
    let by_address = Server::start(project(&provider).policy(&rule("email = '*@example.com'")));
    let start = |verified: Value| {
        by_address
            .api(
                "POST /v1/runs",
                &issuer.id_token("tollgate", &json!({ "email": "a@example.com", "email_verified": verified })),
                &json!({}),
            )
            .status
    };
    assert_eq!([json!(null), json!(0), json!(true)].map(start), [401, 401, 201]);
    let server = Server::start(project(&provider).policy(&rule("groups = 'payments'")));
    let token = |claims: Value| issuer.id_token("tollgate", &claims);
    let run = server.run_as(&token(json!({ "groups": "payments", "email": "ann@example.com" })), &json!({}));
    assert_eq!(
        [&run.reply["team"], &run.reply["started_by"], &run.reply["labels"]["repository"]],
        ["payments", "ann@example.com", "ann@example.com"]
    );
    server.call(&run.token).with_status(200);
    for claims in [
        json!({ "email": "bob@example.com" }),
        json!({ "groups": "payments" }),
        json!({ "groups": "payments", "email": "ann@example.com", "email_verified": false }),
    ] {
        server.api("POST /v1/runs", &token(claims), &json!({})).with_status(401);
    }
    let asks_for_more = server.api(
        "POST /v1/runs",
        &token(json!({ "groups": "payments", "email": "a@b.c" })),
        &json!({ "team": "other" }),
    );
    asks_for_more.refused("admin_only");
}

#[test]
fn two_rules_for_one_repository_each_show_their_own_cap_and_the_overall_one_shows_from_the_start() {
    let (provider, issuer) = (provider(), issuer());
    let main = format!(
        "[[login]]\nname = 'main'\nissuer = '{}'\nclaims = {{ repository_owner_id = '4711', ref = 'main' }}\nbudget.daily-ai-credits = 90\n",
        issuer.issuer()
    );
    let policy = format!(
        "server.budget.daily-ai-credits = 700\n{main}{}name = 'pulls'\nbudget.daily-ai-credits = 5",
        login_rule(&issuer)
    );
    let server = Server::start(project(&provider).policy(&policy));
    let caps = || {
        Vec::from_iter(server.probe("/metrics").body.lines().filter_map(|line| {
            Some(line.strip_prefix("tollgate_budget_cap_ai_credits")?.rsplit_once(' ')?.1.to_owned())
        }))
    };
    assert_eq!(caps(), ["700"]);
    for (id, branch) in [("1", "main"), ("2", "pull"), ("3", "main")] {
        log_in(&server, &issuer, json!({ "run_id": id, "ref": branch }));
    }
    let mut shown = caps();
    shown.sort();
    assert_eq!(shown, ["5", "700", "90"]);
    assert!(server.operate(&["scopes"]).succeeded().stdout.contains("rule pulls"));
}

#[test]
fn spend_is_divided_and_filtered_by_day_team_repository_workflow_provider_and_model() {
    let provider = provider();
    let server = Server::start(project(&provider).policy("teams = { payments = {}, search = {} }"));
    for (team, repository, calls) in
        [("payments", "acme/web", 2), ("payments", "=acme/api", 1), ("search", "acme/index", 4)]
    {
        let run = server
            .run_as(ADMIN, &json!({ "team": team, "labels": { "repository": repository, "workflow": "triage" } }));
        (0..calls).for_each(|_| drop(server.call(&run.token).with_status(200)));
    }
    let ask = |query: &str| server.api(&format!("GET /v1/spend?{query}"), ADMIN, &Value::Null);
    let rows = |query: &str| {
        ask(&format!("from=2026-01-01&to=2999-01-01&format=json&{query}")).with_status(200).json()["rows"].clone()
    };
    wait_until("all are settled", || rows("by=")[0]["turns"] == 7);
    let total = &rows("by=provider,model")[0];
    assert_eq!([&total["provider"], &total["model"]], ["anthropic", super::client::SONNET]);
    assert_eq!(
        (total["ai_credits"].as_f64(), total["estimated_ai_credits"].as_f64()),
        (Some(provider.bill().credits()), Some(0.0))
    );
    assert!(total["input_tokens"].as_u64() > Some(0) && total["output_tokens"].as_u64() > Some(0));
    assert_eq!([&rows("by=team")[0]["turns"], &rows("by=team&repository=ACME/web")[0]["turns"]], [3, 2]);
    let csv = server
        .operate(&["export", "--from", "2026-01-01", "--by", "repository", "--team", "payments"])
        .succeeded()
        .stdout;
    assert!(
        csv.starts_with("repository,turns,") && csv.contains("\n'=acme/api,1,") && csv.lines().count() == 3,
        "{csv}"
    );
    for query in ["by=colour", "from=yesterday", "from=2027-02-02&to=2027-02-01", "teams=a", "by=day,day", "format=xml"]
    {
        ask(query).refused("bad_request");
    }
}
