//! The policy and the keys change under live runs.

use std::fs;
use std::os::unix::fs::symlink;

use rustix::process::Signal;
use serde_json::{Value, json};
use tollgate_standin::origin::{Origin, websocket};

use super::client::{MESSAGES, SONNET, bearer, proxy_login, question};
use super::login::log_in;
use super::scene::{Server, issuer, login_rule, project, provider, site};

const RELOADED: &str = "the policy is reloaded";
const KEPT: &str = "the last good policy stays in force";

fn edit(server: &Server, old: &str, new: &str) {
    let text = fs::read_to_string(&server.policy_file).unwrap();
    assert!(text.contains(old), "{text}");
    fs::write(&server.policy_file, text.replace(old, new)).unwrap();
}

#[test]
fn a_reload_reaches_open_connections_and_keeps_the_spend() {
    let (provider, site) = (provider(), site());
    let project = ["gone.example:8000", "gone.example:80", "kept.example:8000"]
        .iter()
        .fold(project(&provider), |project, name| project.pin(name, site.address()));
    let server = Server::start(project.policy("network = { allow = ['gone.example', 'gone.example:8000', 'kept.example:8000'], block = ['a.example'] }\nmodels.block = ['none']"));
    let run = server.run();
    let [mut gone, mut inspected, mut kept] =
        ["gone.example:8000", "gone.example:80", "kept.example:8000"].map(|name| server.tunnel(name, &run.token).0);
    for client in [&mut gone, &mut inspected, &mut kept] {
        client.ask("GET /", &["host: gone.example"], &Value::Null).with_status(200);
    }
    let mut calls = server.connect();
    calls.ask(MESSAGES, &[&bearer(&run.token)], &question(SONNET)).with_status(200);

    let text = fs::read_to_string(&server.policy_file).unwrap();
    fs::write(
        &server.policy_file,
        text.replace("\"a.example\"", "\"gone.example\"").replace("\"none\"", "\"*sonnet*\""),
    )
    .unwrap();
    server.process.signal(Signal::HUP);
    server.wait_for_log(RELOADED, 1);
    gone.until_closed();
    inspected.ask("GET /", &["host: gone.example"], &Value::Null).refused("host_blocked");
    kept.ask("GET /", &[], &Value::Null).with_status(200);
    calls.ask(MESSAGES, &[&bearer(&run.token)], &question(SONNET)).refused("model_blocked");
    let status = server.status_of(&run.id);
    assert_eq!((&status["turns"], &status["models"][SONNET]["calls"]), (&json!(1), &json!(1)));
}

#[test]
fn a_reload_closes_a_websocket_and_a_silent_tunnel_that_it_forbids() {
    let (provider, site) = (provider(), Origin::plain(|_| websocket::echo()).unwrap());
    let project = project(&provider).pin("gone.example:8000", site.address());
    let server = Server::start(project.policy("network = { allow = ['gone.example:8000'], block = ['a.example'] }"));
    let token = server.run().token;
    let (silent, mut websocket) = (server.tunnel("gone.example:8000", &token).0, server.connect());
    let upgrade = [
        &proxy_login(&token),
        "connection: upgrade",
        "upgrade: websocket",
        "sec-websocket-version: 13",
        "sec-websocket-key: AAAAAAAAAAAAAAAAAAAAAA==",
    ];
    websocket.ask("GET http://gone.example:8000/", &upgrade, &Value::Null).with_status(101);
    edit(&server, "\"a.example\"", "\"gone.example\"");
    assert_eq!([silent.until_closed(), websocket.until_closed()], ["", ""]);
}

#[test]
fn a_config_map_is_followed_and_a_bad_file_keeps_the_last_good_policy() {
    let provider = provider();
    let project = project(&provider);
    let (root, good) = (project.root().to_owned(), fs::read_to_string(project.policy_file()).unwrap());
    let publish = |version: &str, text: &str| {
        fs::create_dir(root.join(version)).unwrap();
        fs::write(root.join(version).join("policy.toml"), text).unwrap();
        symlink(version, root.join("..next")).unwrap();
        fs::rename(root.join("..next"), root.join("..data")).unwrap();
    };
    publish("..1", &good);
    symlink("..data/policy.toml", root.join("policy.toml")).unwrap();
    let server = Server::with_file(project, root.join("policy.toml"));
    let token = server.run().token;
    let bad = ["[models\n".to_owned(), String::new(), good.clone() + "[providers.anthropic]\nkey.file = 'missing'\n"];
    for (text, number) in bad.iter().zip(1..) {
        publish(&format!("..bad-{number}"), text);
        server.wait_for_log(KEPT, number);
        server.call(&token).with_status(200);
    }
    publish("..2", &(good + "[models]\nblock = ['*']\n"));
    server.wait_for_log(RELOADED, 1);
    server.call(&token).refused("model_blocked");
    assert_eq!(server.process.stderr().matches(KEPT).count(), 3);
}

#[test]
fn rotated_key_files_are_used_and_a_bad_one_keeps_the_last_good_key() {
    let provider = provider();
    let policy = "providers.anthropic.key.file = 'work/key'\nserver.admin-token.file = 'work/admin'";
    let server = Server::start(
        project(&provider).file("key", provider.key()).file("admin", "the-first-admin-token").policy(policy),
    );
    let token = server.run_as("the-first-admin-token", &Value::Null).token;
    let write = |name: &str, text: &str| fs::write(server.project.workspace().join(name), text).unwrap();
    provider.rotate_key("the-second-provider-key");
    write("key", "the-second-provider-key\n");
    server.call(&token).with_status(200);
    write("key", "");
    server.call(&token).with_status(200);
    server.wait_for_log("the last good key stays in use", 1);
    write("admin", "the-second-admin-token");
    server.api("GET /v1/runs", "the-first-admin-token", &Value::Null).with_status(401);
    server.api("GET /v1/runs", "the-second-admin-token", &Value::Null).with_status(200);
}

#[test]
fn a_run_ends_with_the_rule_that_let_it_in() {
    let (provider, issuer) = (provider(), issuer());
    let server =
        Server::start(project(&provider).policy(&(login_rule(&issuer) + &login_rule(&issuer).replace("4711", "42"))));
    let (dropped, kept) = (
        log_in(&server, &issuer, Value::Null),
        log_in(&server, &issuer, json!({ "repository_owner_id": "42", "run_id": "1" })),
    );
    let mut open = server.connect();
    open.ask(MESSAGES, &[&bearer(&dropped.token)], &question(SONNET)).with_status(200);
    edit(&server, "\"4711\"", "\"4712\"");
    server.wait_for_log(RELOADED, 1);
    open.until_closed();
    server.call(&dropped.token).with_status(401);
    server.call(&kept.token).with_status(200);
}
