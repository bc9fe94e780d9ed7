//! Ports that cross the sandbox's wall, and the hints for those that do not. Each test has its own network.

use std::io::{Read, Write};
use std::net::{TcpListener, TcpStream};

use crate::support::{Tollgate, isolated};

#[test]
#[ignore = "needs python3"]
fn a_published_server_is_reached_on_loopback_alone_whichever_address_it_binds() {
    isolated(|| {
        let page = "x".repeat(3 << 20);
        let project = Tollgate::new().file("page", &page).policy("sandbox.publish = [5173]");
        let serve = "python3 -u -m http.server";
        let script = format!("{serve} -b 127.0.0.1 5173 & {serve} -b ::1 8000 & wait");
        let mut running = project.flags(["--publish", "8000,5173"]).spawn(["sh", "-c", &script]);
        for port in [5173, 8000] {
            running.wait_for_output(&format!("port {port}"));
            let (mut client, mut reply) = (TcpStream::connect(("127.0.0.1", port)).unwrap(), String::new());
            client.write_all(b"GET /page HTTP/1.0\r\n\r\n").and_then(|()| client.read_to_string(&mut reply)).unwrap();
            assert!(reply.ends_with(&page), "{port}");
            assert!(TcpStream::connect(("127.0.0.2", port)).is_err());
        }
    });
}

#[test]
#[ignore = "needs python3"]
fn a_published_server_waits_for_the_search_for_keys() {
    isolated(|| {
        let project = Tollgate::new().env("ANTHROPIC_API_KEY", "sk-ant-real-0123456789abcdefghij");
        std::fs::File::create(project.workspace().join("data.csv")).unwrap().set_len(500 << 30).unwrap();
        let mut running = project.flags(["--publish", "8000"]).spawn(["python3", "-u", "-m", "http.server"]);
        running.wait_for_output("port 8000");
        let mut client = TcpStream::connect("127.0.0.1:8000").unwrap();
        client.set_read_timeout(Some(std::time::Duration::from_secs(1))).unwrap();
        client.write_all(b"GET / HTTP/1.0\r\n\r\n").unwrap();
        assert_eq!(client.read(&mut [0]).unwrap_err().kind(), std::io::ErrorKind::WouldBlock);
    });
}

#[test]
fn a_port_that_is_taken_on_either_side_is_not_published() {
    isolated(|| {
        let _taken = TcpListener::bind("127.0.0.1:8000").unwrap();
        for (port, reason) in [
            ("8000", "in use"),
            ("3128", "Tollgate's own"),
            ("10001", "Tollgate's own"),
            ("5432", "a host port"),
            ("0", "from 1 to 65535"),
            ("80:8080", "the same inside and outside"),
        ] {
            let run = Tollgate::new().flags(["--host-port", "5432", "--publish", port]).sh("true").exited(2);
            assert!(run.stderr.contains(reason), "{run}");
        }
    });
}

#[test]
fn the_summary_names_the_flag_for_a_service_of_the_host_and_for_no_other_port() {
    isolated(|| {
        let _services = ["127.0.0.1:5432", "[::]:6379", "127.0.0.1:7000"].map(|at| TcpListener::bind(at).unwrap());
        let script = "for port in 5432 6379 9999 5173; do curl -s localhost:$port; echo $?; done";
        let run = Tollgate::new().flags(["--publish", "5173"]).sh(script).succeeded();
        assert_eq!(run.stdout, "7\n7\n7\n7\n");
        let hinted = Vec::from_iter(run.stderr.lines().filter_map(|line| Some(line.split_once("--host-port ")?.1)));
        assert_eq!(hinted, ["5432", "6379"], "{run}");
    });
}

#[test]
fn the_summary_says_what_to_do_about_docker_only_if_its_socket_was_looked_for() {
    let run = Tollgate::new().sh("test ! -e /var/run/docker.sock").succeeded();
    assert!(run.stderr.contains("looked for Docker's socket"), "{run}");
    let run = Tollgate::new().sh("ls /run").succeeded();
    assert!(!run.stderr.contains("Docker"), "{run}");
}
