//! Puts on record which of this machine's services a command looked for in vain.

use std::fs;
use std::net::Ipv4Addr;

use http::Method;
use serde_json::json;
use tollgate_policy::{Denial, Destination, Host, Scheme};
use tollgate_proxy::Run;
use tollgate_proxy::journal::Access;
use tollgate_sandbox::Misses;

/// A port counts only if this machine has a service on it. Any other was a server inside that was not up.
pub(super) fn record(run: &Run, published: &[u16], mut misses: Misses) {
    if misses.docker {
        run.journal.event("docker_socket_sought", json!({}));
    }
    misses.ports.retain(|port| !published.contains(port) && !run.listens_on(*port));
    if misses.ports.is_empty() {
        return;
    }
    let sockets =
        ["/proc/net/tcp", "/proc/net/tcp6"].map(|table| fs::read_to_string(table).unwrap_or_default()).concat();
    for port in sockets.lines().filter_map(listening_port).filter(|port| misses.ports.remove(port)) {
        let loopback = Ipv4Addr::LOCALHOST.into();
        let destination = Destination { host: Host::Ip(loopback), port };
        let access = Access::new(loopback, Method::CONNECT, Some(destination), Scheme::Https);
        run.journal.access(&access, Some(&Denial::Loopback { port: Some(port) }.into()));
    }
}

fn listening_port(line: &str) -> Option<u16> {
    const LISTENING: &str = "0A";
    let mut fields = line.split_whitespace();
    let (_, port) = fields.nth(1)?.split_once(':')?;
    u16::from_str_radix(port, 16).ok().filter(|_| fields.nth(1) == Some(LISTENING))
}
