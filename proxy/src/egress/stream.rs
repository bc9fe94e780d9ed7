//! A byte stream towards a destination, from CONNECT or from capture: tunnelled, inspected or refused.

use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr};

use http::Method;
use tokio::io::AsyncWriteExt;
use tollgate_policy::{Destination, Host, Permit, Scheme};

use super::site::unconfigured_provider;
use super::{hello, intercept, pump};
use crate::gate::Gate;
use crate::head;
use crate::journal::{Access, Entry};
use crate::refusal::Refusal;
use crate::run::Visitor;
use crate::slot::Slot;
use crate::upstream::connect_any;
use crate::wire::Wire;

const ESTABLISHED: &[u8] = b"HTTP/1.1 200 Connection established\r\n\r\n";

enum Handling {
    /// Passed on blind, once any TLS server name has been checked. `tls_only` refuses other protocols.
    Tunnel { permit: Permit, tls_only: bool },
    /// Each request in it is read and decided.
    Inspect,
}

fn handling(gate: &Gate, destination: &Destination) -> Result<Handling, Refusal> {
    let (policy, network) = (&gate.policy, &gate.policy.network);
    if policy.provider_at(destination).is_some() || Slot::at(gate, destination).is_some() {
        return Ok(Handling::Inspect);
    }
    let (secure, plain) = (network.decide(destination, Scheme::Https), network.decide(destination, Scheme::Http));
    if policy.is_provider_host(&destination.host) && (secure.is_ok() || plain.is_ok()) {
        return Err(unconfigured_provider(gate, destination));
    }
    let is_watched = network.has_rules(&destination.host) || gate.credentials_for(destination).next().is_some();
    match (secure, plain) {
        (Ok(permit), plain) if !is_watched && destination.port != 80 => {
            Ok(Handling::Tunnel { permit, tls_only: destination.port == 443 || plain.is_err() })
        }
        // Some clients send even plain HTTP through CONNECT.
        (Ok(_), _) | (_, Ok(_)) => Ok(Handling::Inspect),
        (Err(denial), Err(_)) => Err(denial.into()),
    }
}

pub async fn open_connect(visitor: Visitor, wire: Wire, authority: &str) {
    match Destination::parse(authority, None) {
        Ok(destination) => open(visitor, wire, destination, true).await,
        Err(fault) => refuse(entry(&visitor, None), wire, fault.into(), true).await,
    }
}

pub(crate) async fn open_captured(visitor: Visitor, wire: Wire, destination: Destination) {
    open(visitor, wire, destination, false).await;
}

/// `asked` means that the client sent CONNECT and waits for the answer.
async fn open(visitor: Visitor, mut client: Wire, destination: Destination, asked: bool) {
    let gate = &visitor.run.gate;
    let greeting = if asked { ESTABLISHED } else { b"" };
    let (permit, tls_only) = match handling(gate, &destination) {
        Ok(Handling::Tunnel { permit, tls_only }) => (permit, tls_only),
        Ok(Handling::Inspect) => {
            if client.write_all(greeting).await.is_ok() {
                Box::pin(intercept::serve(visitor, client, destination)).await;
            }
            return;
        }
        Err(refusal) => return refuse(entry(&visitor, Some(destination)), client, gate.explain(refusal), asked).await,
    };
    let mut tunnel = entry(&visitor, Some(destination));
    tunnel.access.unlisted = permit.unlisted();
    let mut server = match Box::pin(gate.dialer.connect(&permit)).await {
        Ok(dialed) => dialed,
        Err(refusal) => return refuse(tunnel, client, gate.explain(refusal), asked).await,
    };
    tunnel.access.peer = Some(server.peer);
    let destination = permit.destination();
    let passing = async {
        if client.write_all(greeting).await.is_ok() {
            hello::check(&mut client, &mut server.wire, destination, tls_only).await?;
            pump::join(client, server.wire).await;
        }
        Ok(())
    };
    tokio::select! {
        passed = passing => tunnel.refusal = passed.err(),
        () = visitor.run.withdrawn(|gate| matches!(handling(gate, destination), Ok(Handling::Tunnel { .. }))) => {}
    }
}

/// Raw TCP to a port of the host's loopback that the operator declared.
pub(crate) async fn open_host_port(visitor: Visitor, client: Wire, port: u16) {
    let destination = Destination { host: Host::Ip(Ipv4Addr::LOCALHOST.into()), port };
    let addresses = vec![SocketAddr::from((Ipv4Addr::LOCALHOST, port)), SocketAddr::from((Ipv6Addr::LOCALHOST, port))];
    let dialed = connect_any(&destination, addresses).await;
    let mut tunnel = entry(&visitor, Some(destination));
    match dialed {
        Ok(server) => {
            tunnel.access.peer = Some(server.peer);
            pump::join(client, server.wire).await;
        }
        Err(refusal) => tunnel.refusal = Some(refusal),
    }
}

/// A tunnel is logged when it ends.
fn entry(visitor: &Visitor, destination: Option<Destination>) -> Entry<'_> {
    visitor.run.journal.entry(Access::new(visitor.client, Method::CONNECT, destination, Scheme::Https))
}

async fn refuse(mut entry: Entry<'_>, client: Wire, refusal: Refusal, asked: bool) {
    entry.refusal = Some(refusal.clone());
    drop(entry);
    if asked {
        head::refuse(client, &refusal).await;
    }
}
