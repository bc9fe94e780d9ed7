//! Who may see the console, and what is shown to anybody.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde_json::{Value, json};

use super::site::{HAIKU, Site, Store};
use crate::serve::client::{Answer, Client, bearer};
use crate::serve::scene::{ADMIN, Run};

const VIEWER: &str = "viewer-0f4c9a7d13e85b26";
/// Each is a person, somewhere in the scene below.
const PEOPLE: [&str; 5] = ["ann-lee", "bo.chen", "carla", "dev.patel", "erin"];

/// A job, a person, a key and a labelled run, which have all spent and been refused.
fn used_site(policy: &str) -> (Site, Vec<Run>) {
    let mut site = Site::new(Store::Sqlite, policy, "");
    let people = format!(
        "[[login]]\nissuer = '{0}'\nsubject = 'email'\nclaims.groups = 'staff'\nbudget.daily-ai-credits = 9\n\
         [[admins]]\nname = 'finance'\ntoken.env = 'VIEWER'\n\
         [[admins]]\nname = 'platform'\nissuer = '{0}'\nclaims.groups = 'platform'\nsubject = 'email'\nrole = 'operator'",
        site.issuer()
    );
    site.start(&site.project.clone().policy(&people).env("VIEWER", VIEWER));
    let token = |group, email| site.id_token(json!({ "repository_owner_id": null, "groups": group, "email": email }));
    let (server, operator) = (site.server(0), token("platform", "erin@example.com"));
    let key = server.api("POST /v1/keys", &operator, &json!({ "name": "carla" })).json();
    let runs = vec![
        site.job("acme/web", 0),
        server.run_as(&token("staff", "bo.chen@example.com"), &json!({ "max_turns": 1 })),
        Run { id: key["id"].as_str().unwrap().into(), token: key["key"].as_str().unwrap().into(), reply: key },
        server.run_as(ADMIN, &json!({ "labels": { "repository": "dev.patel@example.com", "owner": "carla" } })),
    ];
    for run in &runs {
        site.spend(0, run, HAIKU, 2.0);
        site.ask(0, run, super::site::OPUS, 1.0, "a private prompt").with_status(402);
        server.fetch("http://unlisted.example/", &run.token).with_status(403);
    }
    server.api("POST /v1/scopes/freeze", &operator, &json!({ "name": "key:carla" })).with_status(200);
    server.api(&format!("DELETE /v1/runs/{}", runs[0].id), &operator, &Value::Null).with_status(200);
    (site, runs)
}

fn get(site: &Site, path: &str, headers: &[&str]) -> Answer {
    Client::connect(site.server(0).admin_address).ask(&format!("GET {path}"), headers, &Value::Null)
}

fn every_page(site: &Site, runs: &[Run], headers: &[&str]) -> String {
    let tables = ["chart", "repositories", "caps", "runs", "refusals"].map(|table| format!("/?csv={table}"));
    let views =
        ["/", "/?days=7", "/?repository=(people)", "/?repository=(keys)", "/?q=e", "/metrics"].map(String::from);
    let of_runs = runs.iter().flat_map(|run| ["", "?csv=refusals"].map(|query| format!("/runs/{}{query}", run.id)));
    tables.into_iter().chain(views).chain(of_runs).map(|path| get(site, &path, headers).with_status(200).body).collect()
}

#[test]
fn with_admins_the_console_asks_for_a_token_and_metrics_and_probes_do_not() {
    let (site, runs) = used_site("");
    let (basic, run_page) = (BASE64_STANDARD.encode(format!("anybody:{VIEWER}")), format!("/runs/{}", runs[0].id));
    let by_oidc = |group| bearer(&site.id_token(json!({ "groups": group, "email": "erin@example.com" })));
    for path in ["/", "/status", "/?csv=runs", &run_page] {
        for wrong in ["x-none: 1".into(), bearer("wrong"), bearer(&runs[1].token), by_oidc("staff")] {
            assert!(get(&site, path, &[&wrong]).with_status(401).headers["www-authenticate"].starts_with("Basic"));
        }
        for right in [bearer(VIEWER), bearer(ADMIN), format!("authorization: Basic {basic}"), by_oidc("platform")] {
            get(&site, path, &[&right]).with_status(200);
        }
    }
    assert_eq!(["/metrics", "/healthz", "/readyz"].map(|path| get(&site, path, &[]).status), [200; 3]);
    site.server(0).wait_for_log("an admin request is refused", 1);
    let pages = every_page(&site, &runs, &[&bearer(VIEWER)]);
    assert!(PEOPLE.iter().all(|person| pages.contains(person)));
    let secrets = runs.iter().map(|run| run.token.clone()).chain([site.provider.key(), "a private prompt".into()]);
    assert!(secrets.into_iter().all(|secret| !pages.contains(&secret)));
}

#[test]
fn nothing_that_is_open_names_a_person_or_lets_one_be_guessed() {
    let (site, runs) = used_site("server.open-console = true");
    let pages = every_page(&site, &runs, &[]);
    for person in PEOPLE {
        assert!(!pages.contains(person), "{person}: {:?}", pages.lines().find(|line| line.contains(person)));
        assert_eq!(get(&site, &format!("/?csv=runs&q={person}"), &[]).body.lines().count(), 1, "{person}");
    }
    assert_eq!(get(&site, "/?csv=runs&repository=bo.chen@example.com", &[]).body.lines().count(), 1);
    let spend = get(&site, "/?csv=repositories", &[]).body;
    assert_eq!(spend, "repository,turns,ai_credits\r\n(people),2,4\r\n(keys),1,2\r\nacme/web,1,2\r\n");
    assert_eq!(site.server(0).metric(r#"tollgate_month_ai_credits{repository="(people)""#), [4.0]);
}

#[test]
fn a_wrong_address_says_what_is_wrong_and_nothing_can_be_changed() {
    let (site, _) = used_site("server.open-console = true");
    for (path, status, text) in [
        ("/?from=yesterday", 400, "Write `from` as a day"),
        ("/?from=2027-02-02&to=2027-02-01", 400, "`from` is not after `to`"),
        ("/runs/none", 404, "No run has this id"),
        ("/?csv=none", 404, "no table of that name"),
        ("/?runs-page=99999999999999999999&runs-sort=none&by=none&state=none&team=%ff", 200, "Runs"),
    ] {
        assert!(get(&site, path, &[]).with_status(status).body.contains(text), "{path}");
    }
    Client::connect(site.server(0).admin_address).ask("POST /", &[], &Value::Null).with_status(405);
}
