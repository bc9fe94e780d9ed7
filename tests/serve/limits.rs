//! No client can starve the others.

use serde_json::{Value, json};
use tollgate_standin::provider::{Provider, Reply};

use super::client::{Client, MESSAGES, SONNET, bearer, proxy_login, question};
use super::login::log_in;
use super::scene::{Server, issuer, login_rule, project, provider};
use crate::support::wait_until;

fn seated(server: &Server, token: &str) -> Client {
    let mut client = server.connect();
    client.ask("GET /health", &[&bearer(token)], &Value::Null).with_status(200);
    client
}

#[test]
fn connections_are_limited_for_each_run_and_overall() {
    let provider = provider();
    let server = Server::start(project(&provider).policy("server = { max-connections = 5, max-run-connections = 3 }"));
    let (greedy, other) = (server.run(), server.run());
    let held = [(); 3].map(|()| seated(&server, &greedy.token));
    server.call(&greedy.token).with_status(503).refused("too_many_connections");
    server.tunnel("site.example:443", &greedy.token).1.refused("too_many_connections");
    let _others = [(); 2].map(|()| seated(&server, &other.token));
    server.call(&other.token).with_status(503).refused("server_busy");
    assert_eq!(server.status_of(&greedy.id)["turns"], 0, "the operator still gets in");
    drop(held);
    wait_until("there is room again", || server.call(&greedy.token).status == 200);
}

#[test]
fn connections_without_a_token_take_no_runs_room_and_time_out() {
    let provider = provider();
    let server = Server::start(
        project(&provider).policy("server = { max-connections = 2, max-run-connections = 2, client-timeout = '2s' }"),
    );
    let token = server.run().token;
    let mut own = seated(&server, &token);
    let mut strangers = [(); 60].map(|()| server.connect());
    strangers[0].write("GET / HTT");
    strangers[1].ask("GET /", &[], &Value::Null).with_status(401);
    server.call(&token).with_status(200);
    strangers.into_iter().for_each(|stranger| drop(stranger.until_closed()));
    own.ask(MESSAGES, &[&bearer(&token)], &question(SONNET)).with_status(200);
}

#[test]
fn stalled_uploads_hold_only_what_they_have_sent() {
    let provider = provider();
    let server = Server::start(project(&provider).policy("server.max-buffered-mib = 128"));
    let (greedy, other) = (server.run(), server.run());
    let head =
        format!("{MESSAGES} HTTP/1.1\r\nhost: x\r\n{}\r\ncontent-length: {}\r\n", bearer(&greedy.token), 64 << 20);
    let mut uploads = [(); 4].map(|()| server.connect());
    uploads[0].write(&format!("{head}expect: 100-continue\r\n\r\n"));
    uploads[0].head().with_status(100);
    uploads[1..].iter_mut().for_each(|upload| upload.write(&format!("{head}\r\n")));
    let _chunked = [(); 8].map(|()| {
        let (mut upload, token) = (server.connect(), bearer(&server.run().token));
        upload.write(&format!(
            "{MESSAGES} HTTP/1.1\r\nhost: x\r\n{token}\r\ntransfer-encoding: chunked\r\n\r\n1\r\n{{\r\n"
        ));
        upload
    });
    (0..5).for_each(|_| drop(server.call(&other.token).with_status(200)));
    assert_eq!(provider.calls().len(), 5);
    server.call(&greedy.token).with_status(200);
}

#[test]
fn a_client_that_stops_reading_loses_its_connection_and_its_call_is_settled() {
    let provider =
        Provider::replying(|_| Reply::text(format!("{} ", "x".repeat(256 << 10)).repeat(50)).output_tokens(50))
            .unwrap();
    let server = Server::start(project(&provider).policy("server.client-timeout = '1s'"));
    let run = server.run();
    let mut body = question(SONNET);
    body["stream"] = json!(true);
    let mut client = server.connect();
    client.send(MESSAGES, &[&bearer(&run.token)], &body);
    wait_until("the call is settled", || server.status_of(&run.id)["turns"] == 1);
    let status = server.status_of(&run.id);
    assert_eq!(
        (&status["ai_credits"], &status["reserved_ai_credits"]),
        (&json!(provider.bill().credits()), &json!(0.0))
    );
    assert!(!client.until_closed().contains("message_stop"));
}

#[test]
fn an_idle_run_leaves_memory_and_comes_back_with_its_spend() {
    let provider = provider();
    let server = Server::start(project(&provider).policy("server.client-timeout = '1s'\nbudget.max-turns = 2"));
    let run = server.run();
    server.call(&run.token).with_status(200);

    wait_until("the run has left memory", || {
        std::thread::sleep(std::time::Duration::from_millis(200));
        server.probe("/metrics").body.contains("\ntollgate_tenants 0\n")
    });
    server.call(&run.token).with_status(200);
    server.call(&run.token).refused("out_of_turns");
    let ids = Vec::from_iter(server.stop().1.usage().iter().map(|record| record["request_id"].clone()));
    assert_ne!(ids[0], ids[1]);
}

#[test]
fn a_loop_of_refusals_is_counted_in_full_and_logged_in_part() {
    let provider = provider();
    let server = Server::start(project(&provider));
    let (run, mut client) = (server.run(), server.connect());
    for _ in 0..2500 {
        client.ask("GET http://unlisted.example/", &[&proxy_login(&run.token)], &Value::Null).with_status(403);
    }
    server.call(&run.token).with_status(200);
    assert_eq!(server.status_of(&run.id)["hosts_refused"]["unlisted.example"]["count"], 2500);
    let logs = server.stop().1;
    assert_eq!((logs.audit().len(), logs.usage().len()), (1000, 1));
    assert_eq!(logs.events().iter().filter(|event| event["type"] == "log_lines_left_out").count(), 1);
}

#[test]
fn a_job_that_logs_in_without_end_is_slowed_and_others_are_not() {
    let (provider, issuer) = (provider(), issuer());
    let server = Server::start(project(&provider).policy(&login_rule(&issuer)));
    let (proof, mut client) = (bearer(&issuer.id_token("tollgate", &Value::Null)), server.connect());
    let answers = (0..2000).map(|_| client.ask("POST /v1/runs", &[&proof], &Value::Null));
    let (granted, answer) = answers.enumerate().find(|(_, answer)| answer.status != 201).unwrap();
    assert!(granted >= 300 && answer.with_status(429).refused("too_many_logins").headers["retry-after"] == "1");
    log_in(&server, &issuer, json!({ "run_id": "1" }));
}
