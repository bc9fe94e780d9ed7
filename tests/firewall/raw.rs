//! Bytes written by hand: other protocols, and requests that no proper client sends.

use std::io::{BufRead, BufReader, Write};
use std::net::{SocketAddr, TcpListener};
use std::thread;

use tollgate_standin::origin::{Origin, Response};

use crate::support::{Outcome, Tollgate};

/// Speaks first, as a mail or database server does, then echoes one line.
pub(crate) fn line_server() -> SocketAddr {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap();
    thread::spawn(move || {
        for mut stream in listener.incoming().take(8).flatten() {
            let mut line = String::new();
            stream.write_all(b"ready\n").unwrap();
            BufReader::new(&stream).read_line(&mut line).unwrap();
            stream.write_all(line.as_bytes()).unwrap();
        }
    });
    address
}

/// Waits for the server's greeting before it says anything.
pub(crate) fn converse(tollgate: &Tollgate, host: &str, port: u16) -> Outcome {
    tollgate.run([
        "bash",
        "-c",
        &format!("exec 3<>/dev/tcp/{host}/{port} && read -r line <&3 && echo \"$line, then\" >&3 && cat <&3"),
    ])
}

#[test]
fn raw_tcp_reaches_a_listed_port_and_a_declared_host_port_and_no_other() {
    let server = line_server();
    let tollgate = Tollgate::new().pin("db.example.com:5432", server).pin("db.example.com:5433", server);
    let tollgate = tollgate.flags(["--allow=db.example.com:5432", "--host-port", &server.port().to_string()]);
    assert_eq!(converse(&tollgate, "db.example.com", 5432).succeeded().stdout, "ready, then\n");
    assert_eq!(converse(&tollgate, "localhost", server.port()).succeeded().stdout, "ready, then\n");
    converse(&tollgate, "db.example.com", 5433).exited(1);
}

fn send(tollgate: &Tollgate, request: &str) -> String {
    std::fs::write(tollgate.workspace().join("request"), request.replace('\n', "\r\n")).unwrap();
    tollgate.run(["bash", "-c", "exec 3<>/dev/tcp/127.0.0.1/3128 && cat request >&3; cat <&3"]).stdout
}

#[test]
fn ambiguous_requests_are_refused_with_a_code() {
    let origin = Origin::plain(|_| Response::text("reached")).unwrap();
    let tollgate = Tollgate::new().pin("example.com:80", origin.address()).flags(["--allow=example.com"]);
    let post = |headers: &str| {
        format!("POST http://example.com/ HTTP/1.1\nHost: example.com\nConnection: close\n{headers}\n\n0\n\n")
    };
    let connect = |authority: &str| format!("CONNECT {authority} HTTP/1.1\n\n");
    let port = origin.port();
    let cases = [
        (post("Content-Length: 1\nContent-Length: 2"), "ambiguous_request"),
        (post("Content-Length: 1\nTransfer-Encoding: chunked"), "ambiguous_request"),
        (post("Host: other.example"), "host_mismatch"),
        (post(&format!("X-Long: {}", "a".repeat(70_000))), "head_too_large"),
        (connect("example.com"), "bad_authority"),
        (connect("user@example.com:443"), "bad_authority"),
        (connect("example.com:99999"), "bad_authority"),
        (connect(&format!("2130706433:{port}")), "bad_authority"),
        (connect(&format!("0x7f.1:{port}")), "bad_authority"),
        (connect(&format!("[::ffff:127.0.0.1]:{port}")), "bad_authority"),
        ("GET / HTTP/1.1\nHost: example.com\nConnection: close\n\n".to_owned(), "bad_request"),
        ("\u{16}\u{3}\u{1} not HTTP\n\n".to_owned(), "bad_request"),
    ];
    for (request, code) in cases {
        let answer = send(&tollgate, &request);
        assert!(answer.contains(&format!("x-tollgate-refusal: {code}\r\n")), "{request:.80}\n{answer}");
    }
    assert_eq!(origin.connections(), 0);
}

#[test]
fn a_head_or_handshake_that_never_ends_times_out() {
    let origin = super::greeter(&["example.com"]);
    let tollgate = Tollgate::new().origin(&origin).flags(["--allow=example.com"]);
    let stall = |bytes: &str| format!("(exec 3<>/dev/tcp/127.0.0.1/3128; printf '{bytes}' >&3; cat <&3) &");
    let (head, handshake) = (
        stall("GET http://example.com/ HTTP/1.1\\r\\nX"),
        stall("CONNECT example.com:443 HTTP/1.1\\r\\n\\r\\n\\x16\\x03"),
    );
    let run = tollgate.run(["bash", "-c", &format!("{head} {handshake} wait")]);
    assert_eq!(super::codes(&run), ["request_timeout"; 2], "{run}");
}
