//! The host list, by CONNECT, plain HTTP and capture.

use std::net::TcpListener;

use serde_json::json;
use tollgate_standin::origin::{Config, Origin, Response};

use super::{BOTH_WAYS, codes, greeter};
use crate::support::{Tollgate, isolated};

#[test]
fn a_listed_host_is_reached_and_others_are_not_however_the_program_treats_proxy_variables() {
    let origin = greeter(&["docs.example.com", "gist.example.com", "other.example"]);
    let tollgate = Tollgate::new().origin(&origin).flags(["--allow=example.com", "--block=gist.example.com"]);
    for way in BOTH_WAYS {
        let run = tollgate.sh(&format!(
            "for host in docs.example.com gist.example.com other.example; do curl -s {way} https://$host/; done; true"
        ));
        assert_eq!(run.stdout, "hello from docs.example.com\n", "{run}");
        assert_eq!(codes(&run), ["host_blocked", "host_not_allowed"]);
        assert!(run.stderr.contains("other.example ×1: to allow it: --allow other.example"), "{run}");
    }
    assert_eq!(origin.connections(), 2);
}

#[test]
fn a_lookup_of_any_type_is_logged_and_a_listed_home_name_resolves() {
    let origin = greeter(&["nas.home.arpa"]);
    let tollgate = Tollgate::new().origin(&origin).flags(["--allow=nas.home.arpa"]);
    let run = tollgate.sh("getent hosts six.example; curl -s --noproxy '*' https://nas.home.arpa/");
    assert_eq!(run.stdout, "hello from nas.home.arpa\n", "{run}");
    assert_eq!(codes(&run), ["host_not_allowed"], "its IPv6 and IPv4 questions make one line");
    let question = r"\0\7\1\0\0\1\0\0\0\0\0\0\4text\7example\0\0\20\0\1";
    let resolver = "$(sed -n 's/^nameserver //p' /etc/resolv.conf)";
    let run =
        tollgate.sh(&format!("bash -c \"exec 3<>/dev/udp/{resolver}/53; printf '{question}' >&3; head -c1 <&3\""));
    assert_eq!(run.audit()[0]["host"], "text.example", "{run}");
}

#[test]
fn the_audit_log_has_the_fields_that_awf_tools_read() {
    let origin = greeter(&["example.com"]);
    let run = Tollgate::new()
        .origin(&origin)
        .flags(["--allow=example.com"])
        .sh("curl -s https://example.com/ 'http://other.example/a?secret=1'");
    let fields = |decision: &str| {
        let record = run.audit().into_iter().find(|record| record["decision"] == decision).unwrap();
        assert!(
            record["_schema"].as_str().unwrap().starts_with("audit/v")
                && record["timestamp"].as_str().unwrap().ends_with('Z')
        );
        json!(["event", "client", "host", "dest", "method", "status", "url"].map(|field| record[field].clone()))
    };
    let dest = origin.address().to_string();
    assert_eq!(
        fields("TCP_TUNNEL"),
        json!(["http_access", "127.0.0.1", "example.com:443", dest, "CONNECT", 200, "example.com:443"])
    );
    assert_eq!(
        fields("TCP_DENIED"),
        json!(["http_access", "127.0.0.1", "other.example:80", "-:-", "GET", 403, "http://other.example/a"])
    );
}

#[test]
fn plain_http_is_forwarded_and_its_host_header_must_agree() {
    let origin = Origin::plain(|request| Response::text(format!("{} {}\n", request.host, request.text()))).unwrap();
    let tollgate = Tollgate::new().pin("example.com:80", origin.address()).flags(["--allow=example.com"]);
    for way in ["", "--noproxy '*'", "--proxytunnel"] {
        let run = tollgate.sh(&format!("curl -s {way} -d sent http://example.com/; curl -s {way} -o /dev/null -H 'Host: other.example' http://example.com/"));
        assert_eq!(
            (run.stdout.as_str(), codes(&run)),
            ("example.com sent\n", vec!["host_mismatch".to_owned()]),
            "{way}"
        );
    }
    assert!(origin.seen().iter().all(|request| request.header("proxy-connection").is_none()));
}

#[test]
fn a_mismatched_or_missing_server_name_reaches_nobody() {
    let origin = greeter(&["example.com", "other.example"]);
    let tollgate = Tollgate::new().origin(&origin).flags(["--allow=example.com"]);
    for way in BOTH_WAYS {
        let attempt = |url: &str| format!("curl -sk {way} --connect-to ::example.com:443 --proxytunnel {url}");
        let run = tollgate
            .sh(&["https://other.example/", "https://192.0.2.1/", "http://example.com/"].map(attempt).join("; "));
        assert_eq!(codes(&run), ["server_name_mismatch", "server_name_mismatch", "not_tls"], "{run}");
    }
    assert!(origin.seen().is_empty());
}

#[test]
fn a_listener_on_the_hosts_loopback_is_out_of_reach_unless_its_port_is_declared() {
    let (declared, hidden) = (
        Origin::plain(|_| Response::text("declared\n")).unwrap(),
        Origin::plain(|_| Response::text("hidden\n")).unwrap(),
    );
    let tollgate = Tollgate::new().flags(["--allow=local", "--host-port", &declared.port().to_string()]);
    let (declared_port, port) = (declared.port(), hidden.port());
    let run = tollgate.sh(&format!(
        "curl -s http://localhost:{declared_port}/ http://127.0.0.1:{declared_port}/
         for host in localhost 127.0.0.1 '[::1]' 0.0.0.0; do
           for way in '' '--noproxy x' '--noproxy x --proxytunnel'; do curl -sf $way http://$host:{port}/; done
         done; true"
    ));
    assert_eq!((run.stdout.as_str(), hidden.connections()), ("declared\ndeclared\n", 0), "{run}");
}

#[test]
fn a_listed_address_and_ipv6_work() {
    let config = Config { listen: "[::1]:0".parse().unwrap(), ..Config::tls(&["example.com", "203.0.113.7"]) };
    let origin = Origin::start(config, |request| Response::text(format!("{}\n", request.host))).unwrap();
    let tollgate = Tollgate::new()
        .origin(&origin)
        .pin("203.0.113.7:443", origin.address())
        .flags(["--allow=example.com,203.0.113.7"]);
    for way in BOTH_WAYS {
        assert_eq!(
            tollgate.sh(&format!("curl -sS {way} https://example.com/ https://203.0.113.7/")).succeeded().stdout,
            "example.com\n203.0.113.7\n"
        );
    }
}

#[test]
fn audit_mode_lets_unlisted_hosts_through_and_suggests_the_policy_that_would() {
    let origin = greeter(&["docs.example.com", "github.com", "codeload.github.com", "bad.example"]);
    let script = "for host in docs.example.com github.com codeload.github.com bad.example; do curl -s https://$host/; done; true";
    let watching = Tollgate::new().origin(&origin).policy("network = { mode = 'audit', block = ['bad.example'] }");
    let watched = watching.sh(script);
    assert_eq!((watched.stdout.lines().count(), codes(&watched)), (3, vec!["host_blocked".to_owned()]), "{watched}");
    assert_eq!(watched.summary()["hosts_unlisted"]["docs.example.com"], 1);

    let suggested = watching.cli(["report", "--suggest", watched.log_dir.to_str().unwrap()]).succeeded().stdout;
    assert_eq!(Tollgate::new().origin(&origin).policy(&suggested).sh(script).stdout, watched.stdout, "{suggested}");
}

#[test]
#[ignore = "needs ip"]
fn a_dead_name_on_the_list_leaves_the_firewall_on_and_each_failure_has_its_own_cause() {
    isolated(|| {
        let closed = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap();
        // It accepts, and never answers a handshake.
        let silent = TcpListener::bind("127.0.0.1:0").unwrap();
        let untrusted = greeter(&["untrusted.example"]);
        let tollgate = Tollgate::new().flags(["--allow=dead.example,closed.example"]).pin("closed.example:443", closed);
        let tollgate =
            super::intercepting(tollgate, "silent.example").pin("silent.example:443", silent.local_addr().unwrap());
        let tollgate =
            super::intercepting(tollgate, "untrusted.example").pin("untrusted.example:443", untrusted.address());
        let run =
            tollgate.sh("for name in dead closed silent untrusted unlisted; do curl -s https://$name.example/; done");
        assert_eq!(
            codes(&run),
            ["dns_failed", "connection_refused", "connect_timeout", "bad_certificate", "host_not_allowed"],
            "{run}"
        );
    });
}
