//! A parent proxy, and a company's own resolver.

use std::net::UdpSocket;
use std::sync::mpsc::{self, Receiver};
use std::{fs, thread};

use tollgate_standin::origin::{Config, Origin, Response, websocket};
use tollgate_standin::parent_proxy::{self, ParentProxy};
use tollgate_standin::provider::{self, KEY, Provider};

use super::programs::{WEBSOCKET_CLIENT, with_node};
use super::raw::{converse, line_server};
use super::{codes, greeter, intercepting};
use crate::serve::scene::{Server, project};
use crate::support::{Outcome, Tollgate, isolated};

#[test]
#[ignore = "needs ip and node"]
fn everything_leaves_through_a_loopback_parent_which_is_itself_no_destination() {
    isolated(|| {
        let (secure, provider) =
            (greeter(&["example.com", "api.example.com"]), Provider::start(provider::Config::default()).unwrap());
        let plain = Origin::plain(
            |request| if request.path() == "/ws" { websocket::echo() } else { Response::text("plain\n") },
        )
        .unwrap();
        let routes = [
            ("example.com:443", secure.address()),
            ("api.example.com:443", secure.address()),
            ("example.com:80", plain.address()),
            ("db.example.com:5432", line_server()),
            ("api.anthropic.com:443", provider.address()),
        ];
        let config =
            routes.iter().fold(parent_proxy::Config::default(), |config, (name, address)| config.route(name, *address));
        let parent = ParentProxy::start(config.login("corp", "parent-password")).unwrap();
        let tollgate = with_node(Tollgate::new())
            .trust(secure.ca_pem())
            .trust(provider.ca_pem())
            .env("ANTHROPIC_API_KEY", KEY)
            .env("LOGIN", "corp:parent-password");
        let tollgate = tollgate
            .policy(&format!("network = {{ parent-proxy = '{}', parent-proxy-auth.env = 'LOGIN' }}", parent.url()));
        let tollgate =
            intercepting(tollgate, "api.example.com").flags(["--allow=example.com,db.example.com:5432", "--env-all"]);

        let run = tollgate.file("ws.js", WEBSOCKET_CLIENT);
        let outcome = run.sh(&format!(
            "curl -sS https://example.com/ https://api.example.com/ http://example.com/; node ws.js http://example.com/ws
             curl -sS -o /dev/null -w '%{{http_code}}\n' $ANTHROPIC_BASE_URL/v1/models
             curl -s --noproxy x --proxytunnel {}; env >&2",
            parent.url()
        ));
        assert_eq!(
            outcome.stdout, "hello from example.com\nhello from api.example.com\nplain\nping\n200\n",
            "{outcome}"
        );
        assert_eq!(codes(&outcome), ["private_address"]);
        outcome.assert_hides("parent-password");
        assert_eq!(converse(&run, "db.example.com", 5432).stdout, "ready, then\n");
        let seen: Vec<String> =
            parent.seen().iter().map(|seen| format!("{} {}", seen.method, seen.destination)).collect();
        let expected = [
            "CONNECT example.com:443",
            "CONNECT api.example.com:443",
            "GET example.com:80",
            "CONNECT example.com:80",
            "CONNECT api.anthropic.com:443",
            "CONNECT db.example.com:5432",
        ];
        assert_eq!(seen, expected);

        let refused = run.env("LOGIN", "corp:wrong-password").sh("curl -s https://example.com/");
        assert_eq!(codes(&refused), ["parent_proxy_refused"]);
    });
}

#[test]
fn the_parents_login_does_not_follow_a_refused_websocket_to_the_server() {
    let origin = Origin::plain(|_| Response::text("plain\n")).unwrap();
    let config = parent_proxy::Config::default().route("example.com:80", origin.address());
    let parent = ParentProxy::start(config.login("corp", "parent-password")).unwrap();
    let policy = format!("network = {{ parent-proxy = '{}', parent-proxy-auth.env = 'LOGIN' }}", parent.url());
    let tollgate = Tollgate::new().env("LOGIN", "corp:parent-password").policy(&policy).flags(["--allow=example.com"]);
    let run = tollgate.sh("curl -sS -H 'upgrade: websocket' http://example.com/ --next -sS http://example.com/");
    assert_eq!(run.stdout, "plain\nplain\n", "{run}");
    assert_eq!(Vec::from_iter(parent.seen().iter().map(|seen| seen.method.to_string())), ["CONNECT", "GET"]);
    assert!(origin.seen().iter().all(|seen| seen.header("proxy-authorization").is_none()));
}

/// Answers every address question with 127.0.0.9, and reports each question's bytes.
fn company_resolver() -> Receiver<Vec<u8>> {
    let (socket, (asked, questions)) = (UdpSocket::bind("127.0.0.8:53").unwrap(), mpsc::channel());
    thread::spawn(move || {
        let mut packet = [0; 512];
        while let Ok((length, client)) = socket.recv_from(&mut packet) {
            let mut reply = packet[..length].to_vec();
            asked.send(reply.clone()).unwrap();
            reply[2..4].copy_from_slice(&[0x81, 0x80]);
            if reply.ends_with(&[0, 1, 0, 1]) {
                reply[7] = 1;
                reply.extend([0xc0, 12, 0, 1, 0, 1, 0, 0, 0, 60, 0, 4, 127, 0, 0, 9]);
            }
            socket.send_to(&reply, client).unwrap();
        }
    });
    questions
}

/// Runs Tollgate where the system's resolver is the company's.
fn with_resolver(tollgate: &Tollgate, script: &str) -> Outcome {
    fs::write(tollgate.root().join("resolv.conf"), "nameserver 127.0.0.8\n").unwrap();
    let mut command = tollgate.outside("unshare");
    let inner = r#"mount --bind ../resolv.conf /etc/resolv.conf && exec "$0" run --policy "$1" -- sh -c "$2""#;
    command
        .args(["--mount", "sh", "-c", inner])
        .arg(tollgate.command().get_program())
        .arg(tollgate.policy_file())
        .arg(script);
    tollgate.start(command).wait()
}

#[test]
#[ignore = "needs ip and root"]
fn only_allowed_names_are_asked_of_the_systems_resolver_and_a_private_answer_must_be_listed() {
    isolated(|| {
        let questions = company_resolver();
        let config = Config { listen: "127.0.0.9:443".parse().unwrap(), ..Config::tls(&["wiki.corp.example"]) };
        let origin = Origin::start(config, |_| Response::text("wiki\n")).unwrap();
        let script = "curl -s https://wiki.corp.example/ https://leak.other.example/; getent hosts leak.other.example; curl -s --noproxy '*' https://leak.other.example/";
        let tollgate = Tollgate::new().trust(origin.ca_pem()).policy("network.allow = ['corp.example']");

        let run = with_resolver(&tollgate, script);
        assert!(run.stderr.contains("127.0.0.9") && origin.connections() == 0, "{run}");
        assert_eq!(with_resolver(&tollgate.policy("network.private = ['127.0.0.9/32']"), script).stdout, "wiki\n");
        let questions: Vec<String> =
            questions.try_iter().map(|bytes| String::from_utf8_lossy(&bytes).into_owned()).collect();
        assert!(!questions.is_empty() && questions.iter().all(|question| question.contains("wiki")), "{questions:?}");
    });
}

#[test]
#[ignore = "needs ip and root"]
fn a_reload_closes_a_tunnel_to_a_name_whose_address_is_no_longer_listed() {
    isolated(|| {
        let (_questions, _site) = (company_resolver(), std::net::TcpListener::bind("127.0.0.9:443").unwrap());
        let project = project(&crate::serve::scene::provider())
            .policy("network = { allow = ['corp.example'], private = ['127.0.0.9/32'] }");
        fs::write(project.root().join("resolv.conf"), "nameserver 127.0.0.8\n").unwrap();
        let (file, mut command) = (project.policy_file(), project.outside("unshare"));
        let inner = r#"mount --bind ../resolv.conf /etc/resolv.conf && exec "$0" serve --policy "$1""#;
        command.args(["--mount", "sh", "-c", inner, crate::support::binary()]).arg(&file);
        let server = Server::of(project, command);
        let (tunnel, answer) = server.tunnel("wiki.corp.example:443", &server.run().token);
        answer.with_status(200);
        fs::write(&file, fs::read_to_string(&file).unwrap().replace("127.0.0.9/32", "10.0.0.0/8")).unwrap();
        assert_eq!(tunnel.until_closed(), "");
    });
}
