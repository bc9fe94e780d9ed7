//! Hosts with rules: each request is read and decided.

use tollgate_standin::origin::{Config, Origin, Response};

use super::{BOTH_WAYS, codes, greeter, intercepting};
use crate::support::Tollgate;

#[test]
fn only_requests_that_match_a_rule_pass_and_their_bytes_are_kept() {
    let origin = greeter(&["api.example.com"]);
    let rules = "network.allow = ['example.com']\n[[network.rules]]\nhost = 'api.example.com'\nmethods = ['GET']\npaths = ['/repos/acme/*', '/@scope*']";
    let tollgate = Tollgate::new().origin(&origin).policy(rules);
    for way in ["--http1.1", "--http2", "--noproxy '*'"] {
        let requests = [
            "$u/repos/acme/./a?q=%2F",
            "$u/@scope%2fname",
            "-X DELETE $u/repos/acme/a",
            "$u/repos/acme/../other/a",
            "$u/repos/acme/%2e%2e/other/a",
            "-H 'X-HTTP-Method-Override: DELETE' $u/repos/acme/a",
            "-H 'Host: www.example.com' $u/repos/acme/a",
        ];
        let script = requests
            .map(|request| format!("curl -s --path-as-is -o /dev/null -w '%{{http_code}} ' {way} {request}"))
            .join("; ");
        let run = tollgate.sh(&format!("u=https://api.example.com; {script}"));
        assert_eq!(run.stdout, "200 200 403 403 403 403 403 ", "{way}\n{run}");
    }
    let targets: Vec<String> = origin.seen().into_iter().map(|request| request.target).collect();
    assert_eq!(targets, ["/repos/acme/./a?q=%2F", "/@scope%2fname"].repeat(3));
}

#[test]
fn only_a_host_that_needs_it_is_intercepted() {
    let origin = greeter(&["api.example.com", "www.example.com"]);
    let tollgate = intercepting(Tollgate::new().origin(&origin), "api.example.com")
        .flags(["--allow=example.com"])
        .file("own.pem", origin.ca_pem());
    let run =
        tollgate.sh("curl -s --cacert own.pem --capath /none https://www.example.com/ https://api.example.com/; true");
    assert_eq!(
        (run.stdout.as_str(), codes(&run)),
        ("hello from www.example.com\n", vec!["interception_failed".to_owned()])
    );
}

#[test]
fn a_server_name_for_another_host_gets_no_certificate() {
    let origin = greeter(&["api.example.com"]);
    let tollgate = intercepting(Tollgate::new().origin(&origin), "api.example.com");
    for way in BOTH_WAYS {
        let run = tollgate.sh(&format!("curl -sk {way} --connect-to ::api.example.com:443 https://other.example/"));
        assert_eq!((codes(&run), origin.connections()), (vec!["server_name_mismatch".to_owned()], 0));
    }
}

#[test]
fn http2_keeps_its_trailers_and_reaches_servers_of_either_version() {
    for http2 in [true, false] {
        let config = Config { http2, ..Config::tls(&["grpc.example.com"]) };
        let origin = Origin::start(config, |request| {
            Response::chunks([format!("{:?}\n", request.version)]).trailer("grpc-status", "0")
        })
        .unwrap();
        let tollgate = intercepting(Tollgate::new().origin(&origin), "grpc.example.com");
        let run = tollgate
            .sh("curl -sS --http2 -D - -H 'te: trailers' -d hi https://grpc.example.com/a https://grpc.example.com/b")
            .succeeded();
        let version = if http2 { "HTTP/2.0\n" } else { "HTTP/1.1\n" };
        assert_eq!(
            ["HTTP/2 200", version, "grpc-status: 0"].map(|text| run.stdout.matches(text).count()),
            [2; 3],
            "{run}"
        );
        assert_eq!(origin.connections(), 1);
    }
}

#[test]
fn streams_that_start_together_share_one_connection_to_the_server() {
    let origin = Origin::tls(&["example.com"], |_| Response::text("hi\n")).unwrap();
    let run = intercepting(Tollgate::new().origin(&origin), "example.com")
        .sh("curl -sS --http2 --parallel 'https://example.com/[1-40]'")
        .succeeded();
    assert_eq!((run.stdout.matches("hi").count(), origin.connections()), (40, 1));
}

#[test]
fn a_read_is_asked_again_when_a_kept_connection_closes_and_a_write_is_not() {
    for version in ["--http1.1", "--http2"] {
        let asked = std::sync::atomic::AtomicUsize::new(0);
        let origin =
            Origin::tls(&["example.com"], move |_| match asked.fetch_add(1, std::sync::atomic::Ordering::SeqCst) {
                1 | 4 => Response::text("").reset_before_head(),
                _ => Response::text(""),
            });
        let run = intercepting(Tollgate::new().origin(origin.as_ref().unwrap()), "example.com")
            .sh(&format!("for data in '' -dx; do curl -sS {version} $data -o /dev/null -w '%{{http_code}} ' 'https://example.com/[1-2]'; done"))
            .succeeded();
        assert_eq!(run.stdout, "200 200 200 502 ");
    }
}

#[test]
fn head_requests_and_empty_replies_keep_their_framing() {
    let origin = Origin::tls(&["example.com"], |request| {
        if request.path() == "/none" { Response::text("").status(204) } else { Response::text("12345") }
    });
    let tollgate = intercepting(Tollgate::new().origin(origin.as_ref().unwrap()), "example.com");
    for version in ["--http1.1", "--http2"] {
        let run = tollgate
            .sh(&format!("curl -sSI {version} https://example.com/ https://example.com/none https://example.com/"))
            .succeeded();
        assert_eq!(["content-length: 5", " 204"].map(|text| run.stdout.matches(text).count()), [2, 1], "{run}");
        let refused = tollgate.sh(&format!("curl -sSI {version} -H 'host: other.example' https://example.com/"));
        assert!(refused.succeeded().stdout.contains("x-tollgate-refusal: host_mismatch"));
    }
}
