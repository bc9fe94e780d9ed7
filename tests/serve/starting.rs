//! Starting a server: as a sidecar, for a tour, and with bad settings.

use std::net::TcpListener;
use std::path::Path;

use serde_json::Value;

use super::scene::{ADMIN, FREE_PORTS, Server, project, provider};
use crate::support::{Tollgate, binary};

const RUN_TOKEN: &str = "sidecar-token-6e1d0b9c47a2";

#[test]
fn a_servers_key_may_come_from_a_command() {
    let provider = provider();
    let project = project(&provider).without_env("ANTHROPIC_API_KEY").env("TOLLGATE_RUN_TOKEN", RUN_TOKEN);
    let server =
        Server::start(project.policy(&format!("providers.anthropic.key.command = ['echo', '{}']", provider.key())));
    server.call(RUN_TOKEN).with_status(200);
}

#[test]
fn a_sidecar_is_configured_wholly_by_variables_and_keeps_its_spend_over_a_restart() {
    let provider = provider();
    let project = Tollgate::new().provider(&provider).policy("budget.max-turns = 2");
    let policy = std::fs::read_to_string(project.policy_file()).unwrap();
    let variables = [
        ("TOLLGATE_POLICY_TOML", &*policy),
        ("TOLLGATE_RUN_TOKEN", &format!("{RUN_TOKEN}\n")),
        ("TOLLGATE_LISTEN", "localhost:0"),
        ("TOLLGATE_ADMIN_LISTEN", "127.0.0.1:0"),
        ("TOLLGATE_LEDGER", "sqlite:side.db"),
        ("TOLLGATE_LOG_DIR", "../logs"),
        ("TOLLGATE_ADMIN_TOKEN", ""),
        ("TOLLGATE_PUBLIC_URL", ""),
    ];
    let server =
        Server::with_arguments(variables.iter().fold(project, |project, (name, value)| project.env(name, value)), &[]);
    server.call(RUN_TOKEN).with_status(200);
    for token in ["", RUN_TOKEN, ADMIN] {
        server.api("POST /v1/runs", token, &Value::Null).with_status(401);
    }
    let (project, outcome) = server.stop();
    assert!(outcome.usage().len() == 1 && project.workspace().join("side.db").exists());
    outcome.assert_hides(RUN_TOKEN);

    let server = Server::with_arguments(project, &[]);
    server.call(RUN_TOKEN).with_status(200);
    server.call(RUN_TOKEN).refused("out_of_turns");
    let policy = format!("server.admin-listen = '{}'", server.admin_address);
    Tollgate::new().env("TOLLGATE_POLICY_TOML", policy).cli(["health"]).succeeded();
}

#[test]
fn the_printed_tour_works_when_pasted() {
    let project = Tollgate::new().on_path(Path::new(binary()).parent().unwrap().into());
    let mut server = Server::with_arguments(project, &[&["--mock-provider"], &FREE_PORTS[..]].concat());
    server.process.wait_for_output("runs list");
    let tour = server.process.stdout();
    let mut shell = server.project.outside("sh");
    shell.args(["-ec", &Vec::from_iter(tour.lines().filter(|line| line.starts_with("  "))).join("\n")]);
    let said = server.project.start(shell).wait().succeeded().stdout;
    assert_eq!(said.matches("stand-in provider").count(), 2, "{said}");
    assert!(["out of budget", "not on the allow list", "2 / 2"].iter().all(|part| said.contains(part)), "{said}");
    assert_eq!(std::fs::read_dir(server.project.workspace()).unwrap().count(), 0, "a tour leaves no ledger");
}

#[test]
fn a_server_that_could_not_work_does_not_start() {
    let (provider, taken) = (provider(), TcpListener::bind("127.0.0.1:0").unwrap());
    let with = |policy: &str| project(&provider).policy(policy);
    for (project, named) in [
        (with("").without_env("TOLLGATE_ADMIN_TOKEN"), "never an open proxy"),
        (with("server.admin-token.env = 'UNSET'"), "UNSET is not set"),
        (with("").env("TOLLGATE_RUN_TOKEN", ADMIN), "also the admin token"),
        (with("").env("TOLLGATE_LISTEN", taken.local_addr().unwrap().to_string()), "cannot listen"),
        (with("").env("TOLLGATE_LISTEN", "3128"), "--listen"),
        (with("server.ledger = 'postgres://x'"), "sqlite:FILE"),
        (with("server.token-lifetime = 'soon'"), "20m"),
        (with("server.tls = { cert = 'none.pem', key = 'none.pem' }"), "none.pem cannot be read"),
        (with("server.ca = { cert = 'work/a', key = 'work/a' }").file("a", "text"), "no PEM certificate"),
    ] {
        let project = project.policy("server = { listen = '127.0.0.1:0', admin-listen = '127.0.0.1:0' }");
        let outcome = project.cli(["serve", "--policy", project.policy_file().to_str().unwrap()]).exited(2);
        assert!(outcome.stderr.contains(named), "{outcome}");
    }
    assert!(
        Tollgate::new()
            .env("TOLLGATE_POLICY_TOML", "[sever]")
            .cli(["serve"])
            .exited(2)
            .stderr
            .contains("TOLLGATE_POLICY_TOML:1")
    );
}
