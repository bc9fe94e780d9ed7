//! A byte stream towards a destination, from CONNECT or from capture: tunnelled, inspected or refused.

use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use http::Method;
use tokio::io::AsyncWriteExt;
use tollgate_net::pump;
use tollgate_net::wire::Wire;
use tollgate_policy::{Destination, Permit, Scheme};

use super::{head, hello, intercept};
use crate::egress::decide::{Handling, handling};
use crate::journal::{Access, Entry};
use crate::refusal::Refusal;
use crate::run::{Caller, Gate};
use crate::upstream::connect_host_port;

const ESTABLISHED: &[u8] = b"HTTP/1.1 200 Connection established\r\n\r\n";

/// Boxed, since an intercepted connection leads back to the code that calls this.
pub fn open_connect(caller: Caller, wire: Wire, authority: &str) -> BoxFuture<'_, ()> {
    match Destination::parse(authority, None) {
        Ok(destination) => open(caller, wire, destination, true).boxed(),
        Err(fault) => refuse(entry(&caller, None), wire, fault.into(), true).boxed(),
    }
}

/// `asked` means that the client sent CONNECT and waits for the answer.
pub(super) async fn open(caller: Caller, mut client: Wire, destination: Destination, asked: bool) {
    let gate = &caller.run.gate;
    let greeting = if asked { ESTABLISHED } else { b"" };
    let (permit, tls_only) = match handling(gate, &destination) {
        Ok(Handling::Tunnel { permit, tls_only }) => (permit, tls_only),
        Ok(Handling::Inspect) => {
            if client.write_all(greeting).await.is_ok() {
                intercept::serve(caller, client, destination).boxed().await;
            }
            return;
        }
        Err(refusal) => {
            return refuse(entry(&caller, Some(destination)), client, gate.advise(refusal), asked).await;
        }
    };
    let mut tunnel = entry(&caller, Some(destination));
    tunnel.access.unlisted = permit.unlisted();
    let mut server = match Box::pin(gate.dialer.connect(&permit)).await {
        Ok(dialed) => dialed,
        Err(refusal) => return refuse(tunnel, client, gate.advise(refusal), asked).await,
    };
    tunnel.access.peer = Some(server.peer);
    let (destination, peer) = (permit.destination(), server.peer);
    let stays = |gate: &Gate| match handling(gate, destination) {
        Ok(Handling::Tunnel { permit, .. }) => gate.dialer.would_reach(&permit, peer),
        _ => false,
    };
    let passing = async {
        if client.write_all(greeting).await.is_ok() {
            hello::check(&mut client, &mut server.wire, destination, tls_only).await?;
            pump::join(client, server.wire, |bytes| tunnel.access.bytes_sent += bytes as u64).await;
        }
        Ok(())
    };
    tokio::select! {
        passed = passing => tunnel.refusal = passed.err(),
        () = caller.run.withdrawn(stays) => {}
    }
}

/// Raw TCP to a port of the host's loopback that the operator declared.
pub(crate) async fn open_host_port(caller: Caller, client: Wire, permit: Permit) {
    let dialed = connect_host_port(&permit).await;
    let mut tunnel = entry(&caller, Some(permit.destination().clone()));
    match dialed {
        Ok(server) => {
            tunnel.access.peer = Some(server.peer);
            pump::join(client, server.wire, |bytes| tunnel.access.bytes_sent += bytes as u64).await;
        }
        Err(refusal) => tunnel.refusal = Some(refusal),
    }
}

/// A tunnel is logged when it ends.
fn entry(caller: &Caller, destination: Option<Destination>) -> Entry {
    caller.run.journal.entry(Access::new(caller.client, Method::CONNECT, destination, Scheme::Https))
}

async fn refuse(mut entry: Entry, client: Wire, refusal: Refusal, asked: bool) {
    entry.refusal = Some(refusal.clone());
    drop(entry);
    if asked {
        head::refuse(client, &refusal).await;
    }
}
