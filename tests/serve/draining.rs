//! SIGTERM.

use std::net::{TcpListener, TcpStream};
use std::time::Duration;

use rustix::process::Signal;
use serde_json::json;
use tollgate_standin::Gate;
use tollgate_standin::provider::{Provider, Reply};

use super::client::{Client, MESSAGES, SONNET, bearer, question};
use super::scene::{ADMIN, Run, Server, project, provider};
use crate::support::{Tollgate, wait_until};

/// A server with one streamed call that waits for the gate.
fn in_mid_stream(policy: &str) -> (Provider, Gate, Server, Run, Client) {
    let (gate, mut body) = (Gate::closed(), question(SONNET));
    let held = gate.clone();
    let provider = Provider::replying(move |_| Reply::default().held_after(2, &held)).unwrap();
    let server = Server::start(project(&provider).policy(policy));
    let (run, mut client) = (server.run(), server.connect());
    body["stream"] = json!(true);
    client.send(MESSAGES, &[&bearer(&run.token)], &body);
    client.head().with_status(200);
    (provider, gate, server, run, client)
}

#[test]
fn a_call_whose_client_has_left_keeps_its_place_until_it_settles() {
    for limits in ["server.max-run-connections = 1", "server = { max-connections = 1, max-run-connections = 9 }"] {
        let (provider, gate, server, run, client) = in_mid_stream(limits);
        drop(client);
        let is_full = || server.connect().ask("GET /health", &[&bearer(&run.token)], &json!(null)).status == 503;
        let has_no_client = || server.probe("/metrics").body.contains("tollgate_connections 0");
        wait_until("the call has the place", || has_no_client() && is_full());
        gate.open();
        wait_until("there is room again", || !is_full());
        assert_eq!(server.status_of(&run.id)["ai_credits"], json!(provider.bill().credits()));
    }
}

#[test]
fn a_call_in_flight_ends_and_is_stored_before_the_server_does() {
    let (provider, gate, server, run, client) = in_mid_stream("");
    server.probe("/readyz").with_status(200);
    server.process.signal(Signal::TERM);
    wait_until("it stops accepting", || TcpStream::connect(server.address).is_err());
    server.probe("/readyz").with_status(503);
    server.probe("/healthz").with_status(200);
    gate.open();
    assert!(client.until_closed().contains("message_stop"));
    let (project, outcome) = server.ended();
    assert_eq!(outcome.credits(), provider.bill().credits());
    let server = Server::start(project);
    assert_eq!(server.status_of(&run.id)["ai_credits"], provider.bill().credits());
    server.call(&run.token).with_status(200);
}

#[test]
fn readiness_fails_first_while_calls_are_still_taken() {
    let provider = provider();
    let server = Server::start(project(&provider).policy("server.drain-delay = '10m'"));
    let (token, admin) = (server.run().token, server.admin_address.to_string());
    server.project.cli(["health", "--admin-listen", &admin]).succeeded();
    server.process.signal(Signal::TERM);
    wait_until("it is not ready", || server.probe("/readyz").status == 503);
    assert!(server.project.cli(["health", "--admin-listen", &admin]).exited(1).stderr.contains("draining"));
    server.call(&token).with_status(200);
    let (project, outcome) = server.stop();
    assert_eq!(outcome.usage().len(), 1);
    assert!(project.cli(["health", "--admin-listen", &admin]).exited(1).stderr.contains("not ready"));
}

#[test]
fn a_call_that_outlasts_the_drain_is_charged_an_estimate() {
    let (provider, _gate, server, run, _client) = in_mid_stream("server.drain-timeout = '0s'");
    let (project, outcome) = server.stop();
    assert!(outcome.usage()[0]["estimated"] == true && outcome.credits() >= provider.bill().credits());
    assert_eq!(Server::start(project).status_of(&run.id)["ai_credits"], outcome.credits());
}

#[test]
fn a_call_cut_by_revocation_is_still_settled_on_its_real_usage() {
    let (provider, gate, server, run, client) = in_mid_stream("");
    server.operate(&["revoke", &run.id]).succeeded();
    assert!(!client.until_closed().contains("message_stop"));
    gate.open();
    assert_eq!(server.stop().1.credits(), provider.bill().credits());
}

#[test]
fn a_call_that_outlives_its_client_is_free_if_the_provider_never_took_all_of_it() {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let policy =
        format!("providers.anthropic = {{ base-url = 'http://{}', key = 'none' }}", listener.local_addr().unwrap());
    let server = Server::start(Tollgate::new().env("TOLLGATE_ADMIN_TOKEN", ADMIN).policy(&policy));
    let (run, mut client, mut large) = (server.run(), server.connect(), question(SONNET));
    large["messages"][0]["content"] = "word ".repeat(4_000_000).into();
    client.send(MESSAGES, &[&bearer(&run.token)], &large);
    let (link, _) = listener.accept().unwrap();
    link.peek(&mut [0]).unwrap();
    drop(client);
    std::thread::sleep(Duration::from_millis(300));
    drop((link, listener));
    let (project, _) = server.stop();
    let status = Server::start(project).status_of(&run.id);
    assert_eq!((&status["turns"], &status["ai_credits"]), (&json!(0), &json!(0.0)));
}
