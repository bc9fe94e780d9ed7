//! A person signs in at a real OpenID provider.

use serde_json::Value;

use super::client::{SONNET, question};
use super::scene::{ADMIN, Server, project, provider};
use crate::support::{Outcome, Tollgate, tool, wait_until};

const NODE: &str = "engine-node/bin/node";
const SCRIPTS: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/serve/oidc");

fn sign_in(laptop: &Tollgate, server: &Server, name: &str) -> Outcome {
    let mut command = laptop.command();
    command.args(["login", &server.url()]);
    let login = laptop.start(command);
    wait_until("the link is shown", || login.stderr().contains("confirm the code"));
    let link = login.stderr().split_whitespace().nth(1).unwrap().to_owned();
    laptop.finish(tool(NODE), &[&format!("{SCRIPTS}/browser.mjs"), &link, name]).succeeded();
    login.wait()
}

#[test]
#[ignore = "needs oidc-provider"]
fn after_a_sign_in_by_device_code_a_remote_run_needs_nothing_else() {
    let (provider, laptop) = (provider(), Tollgate::new());
    let mut command = laptop.outside(tool(NODE));
    command.arg(format!("{SCRIPTS}/issuer.mjs")).arg(tool("oidc/node_modules/oidc-provider/lib/index.js"));
    let mut issuer = laptop.start(command);
    issuer.wait_for_output("issuer http");
    let url = issuer.stdout().lines().find_map(|line| line.strip_prefix("issuer ")).unwrap().to_owned();
    let who = format!("issuer = '{url}'\nclaims.groups = 'payments'\nsubject = 'email'");
    let policy = format!(
        "teams.payments = {{}}\n[[login]]\n{who}\nteam = 'payments'\nbudget.max-turns = 1\n[[admins]]\nname = 'leads'\n{who}"
    );
    let server = Server::start(project(&provider).policy(&policy));
    let remote = laptop.clone().flags(["--remote", &server.url()]);
    let call = format!(
        "curl -fsS $ANTHROPIC_BASE_URL/v1/messages -H 'anthropic-version: 2023-06-01' -d '{}'",
        question(SONNET)
    );

    assert!(sign_in(&laptop, &server, "bob").exited(1).stderr.contains("no rule"));
    assert!(remote.sh(&call).exited(2).stderr.contains("tollgate login"));
    assert!(sign_in(&laptop, &server, "ann").succeeded().stdout.contains("Signed in as ann@example.com"));
    // Each renews the token, and so has a run and a budget of its own.
    for _ in 0..2 {
        remote.sh(&call).succeeded();
    }
    let runs = server.api("GET /v1/runs", ADMIN, &Value::Null).json();
    assert_eq!([&runs["runs"][1]["started_by"], &runs["runs"][0]["team"]], ["ann@example.com", "payments"]);
    assert!(laptop.cli(["runs", "--url", &server.url(), "scopes"]).succeeded().stdout.contains("ann@example.com"));

    laptop.cli(["login", "--forget", &server.url()]).succeeded();
    remote.sh(&call).exited(2);
}
