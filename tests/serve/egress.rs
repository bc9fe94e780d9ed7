//! The forward proxy of a server.

use serde_json::Value;
use tollgate_standin::origin::{Origin, Response};
use tollgate_standin::valkey::Valkey;

use super::client::{SONNET, bearer, proxy_login, question};
use super::scene::{ADMIN, Server, project, provider, site};

#[test]
fn only_listed_hosts_are_reached_and_they_never_see_the_token() {
    let (provider, site) = (provider(), site());
    let project = project(&provider).pin("site.example:80", site.address()).pin("other.example:80", site.address());
    let server = Server::start(project.policy("network.allow = ['site.example']"));
    let run = server.run();
    let token = &run.token;
    let headers = [&*proxy_login(token), &bearer(token), &proxy_login(token).replace("proxy-authorization", "x-login")];
    let answer = server.connect().ask(&format!("GET http://site.example/{token}?key={token}"), &headers, &Value::Null);
    assert_eq!(answer.with_status(200).body, "the page");
    let refusal = server.fetch("http://other.example/", token).with_status(403).refused("host_not_allowed");
    assert!(refusal.body.contains("operator") && !refusal.body.contains("--allow"), "{refusal:?}");

    let [seen] = &site.seen()[..] else { panic!("one request arrives") };
    assert_eq!(seen.target, "/redacted?key=redacted");
    assert!(["authorization", "proxy-authorization", "x-login"].iter().all(|name| seen.header(name).is_none()));
    let outcome = server.stop().1;
    outcome.assert_hides(token);
    assert_eq!(Vec::from_iter(outcome.audit().iter().map(|record| record["run"].clone())), [&*run.id; 2]);
}

#[test]
fn the_token_leaves_in_no_body_plain_or_compressed() {
    let (provider, site) = (provider(), site());
    let project = project(&provider).pin("site.example:80", site.address());
    let server = Server::start(project.policy("network.allow = ['site.example']"));
    let run = server.run();
    let (filler, workspace) = ("a".repeat(200_000), server.project.workspace());
    std::fs::write(workspace.join("secret"), format!("{filler}<{}>", run.token)).unwrap();
    std::fs::write(workspace.join("clean"), &filler).unwrap();
    assert!(server.project.outside("gzip").args(["-k", "secret", "clean"]).status().unwrap().success());
    let send = |file: &str, header: &str| {
        let (proxy, file) = (run.reply["env"]["HTTP_PROXY"].as_str().unwrap(), format!("@{file}"));
        server.curl(&["-f", "--proxy", proxy, "-H", header, "--data-binary", &file, "http://site.example/"]).status
    };
    let (chunked, compressed) = ("transfer-encoding: chunked", "content-encoding: gzip");
    let sent = [("secret", "a: b"), ("secret", chunked), ("clean.gz", compressed), ("clean", compressed)];
    assert_eq!(sent.map(|(file, header)| send(file, header)), [0; 4]);
    let masked = format!("{filler}<{}>", "*".repeat(run.token.len())).into_bytes();
    let expected = [masked.clone(), masked, std::fs::read(workspace.join("clean.gz")).unwrap(), filler.into_bytes()];
    assert!(site.seen().iter().map(|request| request.body.to_vec()).eq(expected));

    assert_ne!(send("secret.gz", compressed), 0);
    assert!(site.seen()[4..].iter().all(|request| request.body.is_empty()));
}

#[test]
fn a_url_for_the_provider_to_fetch_is_refused_with_advice_that_fits_a_server() {
    let provider = provider();
    let server = Server::start(project(&provider));
    let mut body = question(SONNET);
    let image =
        serde_json::json!([{ "type": "image", "source": { "type": "url", "url": "https://other.example/a.png" } }]);
    body["messages"][0]["content"] = image;
    let answer = server.connect().ask("POST /anthropic/v1/messages", &[&bearer(&server.run().token)], &body);
    let refusal = answer.refused("url_not_allowed");
    assert!(refusal.body.contains("operator") && !refusal.body.contains("--allow"), "{refusal:?}");
}

#[test]
fn the_loopback_shortcuts_of_a_sandbox_open_nothing() {
    let (provider, site) = (provider(), site());
    let server = Server::start(
        project(&provider).policy(&format!("network = {{ host-ports = [{}], allow = ['local'] }}", site.port())),
    );
    let token = server.run().token;
    for authority in [
        site.address().to_string(),
        format!("localhost:{}", site.port()),
        server.admin_address.to_string(),
        server.address.to_string(),
    ] {
        let refusal = server.fetch(&format!("http://{authority}/"), &token).with_status(403);
        assert!(!refusal.body.contains("--host-port") && !refusal.body.contains("sandbox"), "{refusal:?}");
        server.tunnel(&authority, &token).1.with_status(403);
    }
    server
        .connect()
        .ask("POST http://api-proxy:10001/v1/messages", &[&proxy_login(&token)], &question(SONNET))
        .with_status(403);
    assert_eq!((site.connections(), provider.seen().len()), (0, 0));
    assert!(server.process.stderr().contains("host ports are ignored"));
}

#[test]
fn advice_names_the_servers_own_url() {
    let provider = provider();
    let policy = "network.allow = ['api.anthropic.com']\nserver.public-url = 'https://gate.example/'";
    let server = Server::start(project(&provider).policy(policy).without_env("OPENAI_API_KEY"));
    let token = server.run().token;
    let refusal = server.fetch("http://api.anthropic.com/v1/models", &token).refused("provider_host");
    assert!(refusal.body.contains("https://gate.example/anthropic"), "{refusal:?}");
    assert!(
        server.api("GET /nothing", &token, &Value::Null).with_status(404).body.contains("https://gate.example/reflect")
    );
    server.api("GET /openai/v1/models", &token, &Value::Null).refused("provider_not_configured");
}

#[test]
fn intercepted_hosts_verify_with_the_fetched_authority_and_take_the_token_as_placeholder() {
    let (provider, site) = (provider(), Origin::tls(&["api.site.example"], |_| Response::text("the page")).unwrap());
    let policy = "network.allow = ['site.example']\n[[credentials]]\nname = 'SITE_TOKEN'\nhosts = ['api.site.example']";
    let server =
        Server::start(project(&provider).origin(&site).policy(policy).env("SITE_TOKEN", "the-real-site-token"));
    let run = server.run();
    let ca = server.api("GET /v1/ca.pem", &run.token, &Value::Null).with_status(200).body;
    std::fs::write(server.project.workspace().join("ca.pem"), ca).unwrap();
    let through = ["--cacert", "ca.pem", "--proxy", run.reply["env"]["HTTPS_PROXY"].as_str().unwrap()];
    let placeholder = bearer(run.reply["env"]["SITE_TOKEN"].as_str().unwrap());
    let page = server.curl(&[&through[..], &["-H", &placeholder, "https://api.site.example/"]].concat()).succeeded();
    assert_eq!((&*page.stdout, site.seen()[0].bearer()), ("the page", Some("the-real-site-token")));

    let body = question(SONNET).to_string();
    server.curl(&[&through[..], &["-f", "-d", &body, "https://api.anthropic.com/v1/messages"]].concat()).succeeded();
    assert_eq!(server.status_of(&run.id)["ai_credits"], provider.bill().credits());
}

#[test]
fn revoking_a_run_closes_its_connections_and_no_others() {
    let (provider, site) = (provider(), site());
    let server = Server::start(
        project(&provider).pin("site.example:8000", site.address()).policy("network.allow = ['site.example:8000']"),
    );
    let (run, other) = (server.run(), server.run());
    let [mut tunnel, mut others] = [&run, &other].map(|run| server.tunnel("site.example:8000", &run.token).0);
    tunnel.ask("GET /", &[], &Value::Null).with_status(200);
    let mut idle = server.connect();
    idle.ask("GET /health", &[&bearer(&run.token)], &Value::Null).with_status(200);
    server.api(&format!("DELETE /v1/runs/{}", run.id), ADMIN, &Value::Null).with_status(200);
    assert_eq!([tunnel.until_closed(), idle.until_closed()], ["", ""]);
    server.tunnel("site.example:8000", &run.token).1.with_status(407);
    others.ask("GET /", &[], &Value::Null).with_status(200);
}

#[test]
#[ignore = "needs valkey-server"]
fn once_a_revocation_is_answered_no_replica_takes_the_token() {
    let (provider, site, data) = (provider(), site(), tempfile::tempdir().unwrap());
    let store = Valkey::start(data.path(), &[]).unwrap();
    let policy = format!("server.ledger = '{}'\nnetwork.allow = ['site.example:8000']", store.url());
    let [one, other] =
        [(); 2].map(|()| Server::start(project(&provider).pin("site.example:8000", site.address()).policy(&policy)));
    let run = one.run();
    let (tunnel, answer) = other.tunnel("site.example:8000", &run.token);
    answer.with_status(200);
    one.operate(&["revoke", &run.id]).succeeded();
    other.fetch("http://site.example:8000/", &run.token).with_status(407);
    tunnel.until_closed();
}
