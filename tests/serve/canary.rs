//! Secrets are planted, every server behind the proxy quotes them while it fails, and none may turn up anywhere.

use std::fs;
use std::net::TcpListener;
use std::path::Path;
use std::time::Duration;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde_json::{Value, json};
use tollgate_standin::origin::{Origin, Response};
use tollgate_standin::provider::{Config, Provider, Reply};
use tollgate_standin::{Encoding, Gate};

use super::scene::{ADMIN, Server, project, provider, site};
use crate::support::Tollgate;

const SCRIPT: &str = include_str!("canary.sh");
const KEY: &str = "canary-key-5d1e8f0b7a3c9246";
const CREDENTIAL: &str = "canary-credential-84b2c7e19f60";
const CODES: [&str; 18] = [
    "bad_certificate",
    "bad_encoding",
    "body_too_large",
    "catalog_unavailable",
    "connection_refused",
    "host_mismatch",
    "invalid_json",
    "model_blocked",
    "model_unpriced",
    "out_of_turns",
    "route_not_allowed",
    "tls_failed",
    "unknown_encoding",
    "unreadable_reply",
    "upstream_reset",
    "upstream_timeout",
    "url_not_allowed",
    "websocket_not_metered",
];

fn quoting(secret: &str, fault: &str) -> Response {
    let (start, end) = secret.split_at(secret.len() / 2);
    let in_pieces = || Response::chunks([start.to_owned(), end.to_owned(), "\n".to_owned()]);
    let response = match fault {
        "redirect" => Response::text(secret).status(307).header("location", &format!("https://a.example/{secret}")),
        "model" => Response::json(&json!({ "model": secret, "usage": { "input_tokens": 1, "output_tokens": 1 } })),
        "gzip" => Response::text(secret).encoded(Encoding::Gzip),
        "split" => in_pieces().pace(Duration::from_millis(20)).trailer("x-trailer", secret),
        "cut" => in_pieces().cut_after(2),
        "reset" => Response::text(secret).reset_before_head(),
        "stall" => Response::text(secret).held(&Gate::closed()),
        "encoding" => Response::text(secret).header("content-encoding", secret),
        status => Response::json(&json!({ "error": { "message": secret } })).status(status.parse().unwrap_or(200)),
    };
    response.header("x-echo", secret)
}

/// Sets the scene, and hands `test` a project that holds the secrets.
fn with_canaries(test: impl FnOnce(Tollgate)) {
    let config = Config { key: KEY.into(), ..Config::default() }
        .replying(|seen| Reply::raw(quoting(KEY, seen.json["messages"][0]["content"].as_str().unwrap_or_default())))
        .replying_to_free_calls(|_| Reply::raw(quoting(KEY, "403")));
    let (leaky, untrusted, plain) = (Provider::start(config).unwrap(), provider(), site());
    let host = Origin::tls(&["api.example.com"], |request| {
        quoting(request.header("authorization").unwrap_or_default(), &request.path()[1..])
    });
    let (host, closed) = (host.unwrap(), TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap());
    let policy = "network.allow = ['api.example.com']
        models.block = ['*opus*']
        budget.max-turns = 12
        providers = { anthropic.timeout = '3s', openai = {}, gemini = {}, copilot = {} }
        credentials = [{ name = 'GH_TOKEN', hosts = ['api.example.com'] }]";
    test(
        project(&leaky)
            .origin(&host)
            .pin("api.openai.com:443", closed)
            .pin("generativelanguage.googleapis.com:443", untrusted.address())
            .pin("api.githubcopilot.com:443", plain.address())
            .env("GH_TOKEN", CREDENTIAL)
            .policy(policy),
    );
    assert!(leaky.calls().len() >= 11 && leaky.calls().iter().all(|seen| seen.rejected.is_none()));
    assert!(host.seen().iter().any(|request| request.bearer() == Some(CREDENTIAL)));
}

fn assert_every_path_was_taken(output: &str) {
    for code in CODES {
        assert!(output.contains(&format!("x-tollgate-refusal: {code}")), "{code}\n{output}");
    }
}

/// Searches every file under `path`: what was printed, the logs and the ledger.
fn assert_none_in(path: &Path, secrets: &[&str]) {
    if path.is_dir() {
        return fs::read_dir(path).unwrap().for_each(|entry| assert_none_in(&entry.unwrap().path(), secrets));
    }
    let text = String::from_utf8_lossy(&fs::read(path).unwrap()).into_owned();
    for secret in secrets {
        let in_a_login = STANDARD.encode(format!("git:{secret}"));
        for telling in [&secret[4..16], &secret[secret.len() - 12..], &in_a_login[8..28]] {
            assert!(!text.contains(telling), "a part of {secret} is in {}\n{text}", path.display());
        }
    }
}

#[test]
#[cfg(target_os = "linux")]
fn no_error_path_of_run_gives_a_secret_away() {
    with_canaries(|tollgate| {
        let run = tollgate.sh(SCRIPT).succeeded();
        assert_every_path_was_taken(&run.stdout);
        for format in ["markdown", "json"] {
            tollgate.cli(["report", run.log_dir.to_str().unwrap(), "--format", format]).succeeded();
        }
        assert_none_in(tollgate.root(), &[KEY, CREDENTIAL, ADMIN]);
    });
}

#[test]
fn no_error_path_of_serve_gives_a_secret_away() {
    with_canaries(|tollgate| {
        let server = Server::start(tollgate);
        let (run, root) = (server.run(), server.project.root().to_owned());
        fs::write(root.join("ca.pem"), server.api("GET /v1/ca.pem", ADMIN, &Value::Null).body).unwrap();
        let mut agent = server.project.outside("sh");
        let variables =
            run.reply["env"].as_object().unwrap().iter().map(|(name, value)| (name, value.as_str().unwrap()));
        agent.args(["-c", SCRIPT]).envs(variables).env("CURL_CA_BUNDLE", root.join("ca.pem"));
        assert_every_path_was_taken(&server.project.start(agent).wait().stdout);

        // Real secrets, offered where they do not belong.
        let misplaced = [KEY, CREDENTIAL, &run.token].map(|secret| server.api("POST /v1/runs", secret, &Value::Null));
        let pages = [server.probe("/metrics"), server.probe("/status"), server.call(ADMIN)];
        fs::write(root.join("pages"), format!("{misplaced:?}{pages:?}{}", server.status_of(&run.id))).unwrap();
        let secrets = [KEY, CREDENTIAL, ADMIN, &run.token];
        // Before it stops as well, while the ledger has its write-ahead log.
        assert_none_in(&root, &secrets);
        let (_project, logs) = server.stop();
        assert!(root.join("tollgate.db").exists() && logs.usage().len() == 12);
        assert_none_in(&root, &secrets);
    });
}
