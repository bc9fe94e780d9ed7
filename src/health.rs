//! `tollgate health`: a container's health check, for an image that has no shell and no curl.

use std::io::{self, Read, Write};
use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr, TcpStream};
use std::path::PathBuf;
use std::time::Duration;

use tollgate_policy::{Context, Document, Policy, Source};
use tollgate_runner::Failure;
use tollgate_runner::inert;
use tollgate_runner::options::main_source;

const PATIENCE: Duration = Duration::from_secs(3);

#[derive(clap::Args)]
#[command(after_help = "Exit status: 0 ready, 1 not ready, 2 a bad policy or flag.")]
pub(crate) struct Args {
    /// The proxy's admin listener [default: the policy's, or 127.0.0.1:9090]
    #[arg(long, value_name = "ADDRESS", env = "TOLLGATE_ADMIN_LISTEN")]
    admin_listen: Option<String>,
    /// The proxy's policy file, to find that address in
    #[arg(long, value_name = "FILE")]
    policy: Option<PathBuf>,
}

pub(crate) fn run(args: &Args) -> Result<u8, Failure> {
    let address = reachable(admin_address(args)?);
    let cause = match ask(address) {
        Ok(reply) if reply.starts_with("HTTP/1.1 200 ") => return tollgate_runner::print("ready\n").map(|()| 0),
        Ok(reply) if reply.starts_with("HTTP/1.1 503 ") => inert(reply.trim_end().lines().last().unwrap_or_default()),
        Ok(_) => format!("{address} does not answer as Tollgate's admin listener does; check --admin-listen"),
        Err(error) => format!("{address} does not answer: {error}"),
    };
    eprintln!("not ready: {cause}");
    Ok(1)
}

/// Only this one key is resolved, since the rest of a policy could need a download.
fn admin_address(args: &Args) -> Result<SocketAddr, Failure> {
    let mut document = Document::default();
    document.server.admin_listen = match args.admin_listen.clone().filter(|address| !address.trim().is_empty()) {
        Some(address) => Some(address),
        None => main_source(args.policy.as_deref())?.and_then(|source| source.document.server.admin_listen),
    };
    let context = Context { env: &|_| None, catalogue: &Default::default(), all_providers: false };
    Ok(Policy::resolve(&[Source::from_flags(document)], context)?.server.admin_listen)
}

/// The loopback address, for a listener on all of them.
pub(crate) fn reachable(mut address: SocketAddr) -> SocketAddr {
    if address.ip().is_unspecified() {
        address.set_ip(if address.is_ipv4() { Ipv4Addr::LOCALHOST.into() } else { Ipv6Addr::LOCALHOST.into() });
    }
    address
}

fn ask(address: SocketAddr) -> io::Result<String> {
    let mut stream = TcpStream::connect_timeout(&address, PATIENCE)?;
    stream.set_read_timeout(Some(PATIENCE))?;
    stream.write_all(format!("GET /readyz HTTP/1.1\r\nhost: {address}\r\nconnection: close\r\n\r\n").as_bytes())?;
    let mut reply = String::new();
    stream.take(4096).read_to_string(&mut reply)?;
    Ok(reply)
}
