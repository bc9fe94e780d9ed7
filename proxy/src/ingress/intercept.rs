//! Ends the client's TLS here, so that each request to a watched host can be decided.

use http::Method;
use rustls::server::Acceptor;
use tokio::io::AsyncReadExt;
use tokio_rustls::LazyConfigAcceptor;
use tollgate_net::wire::Wire;
use tollgate_policy::{Code, Destination, Scheme};

use super::dispatch::Handler;
use super::head::OPENING_TIME;
use super::hello::{HANDSHAKE, check_name};
use super::{serve_http1, serve_http2};
use crate::egress::Forwarder;
use crate::egress::decide::{Site, way_to_tunnel};
use crate::journal::Access;
use crate::refusal::Refusal;
use crate::run::Caller;

pub(super) async fn serve(caller: Caller, mut client: Wire, destination: Destination) {
    let mut first = Vec::with_capacity(2048);
    if !matches!(tokio::time::timeout(OPENING_TIME, client.read_buf(&mut first)).await, Ok(Ok(1..))) {
        return;
    }
    client.unread(&first);
    let handler = |scheme| Handler::Site(Site { destination: destination.clone(), scheme }, Forwarder::default());
    if first.first() != Some(&HANDSHAKE) {
        return serve_http1(caller, client, handler(Scheme::Http)).await;
    }
    let accepted = tokio::time::timeout(OPENING_TIME, accept(&caller, client, &destination)).await;
    match accepted.unwrap_or_else(|_| Err(Refusal::too_slow("TLS handshake", OPENING_TIME))) {
        Ok((wire, true)) => serve_http2(caller, wire, handler(Scheme::Https)).await,
        Ok((wire, false)) => serve_http1(caller, wire, handler(Scheme::Https)).await,
        Err(refusal) => {
            let access = Access::new(caller.client, Method::CONNECT, Some(destination), Scheme::Https);
            caller.run.journal.access(&access, Some(&refusal));
        }
    }
}

/// Returns the decrypted stream, and whether it speaks HTTP/2.
async fn accept(caller: &Caller, client: Wire, destination: &Destination) -> Result<(Wire, bool), Refusal> {
    let failed = |error: &dyn std::fmt::Display| {
        let message = format_args!(
            "the client broke off its TLS handshake for {destination}: {error}. This host is intercepted, so the client \
             must trust the roots in SSL_CERT_FILE"
        );
        let gate = &caller.run.gate;
        let mut refusal = Refusal::new(Code::InterceptionFailed, message);
        refusal.advice = way_to_tunnel(gate, destination);
        gate.advise(refusal)
    };
    let started = LazyConfigAcceptor::new(Acceptor::default(), client).await.map_err(|error| failed(&error))?;
    check_name(started.client_hello().server_name(), destination)?;
    let gate = &caller.run.gate;
    // Over HTTP/2 a client could stall one reply unseen, and keep its reservation open on a shared proxy.
    let offers_http2 = !gate.deployment.is_shared() || gate.policy.provider_at(destination).is_none();
    let config = gate.authority().server_config(&destination.host, offers_http2).map_err(|error| failed(&error))?;
    let stream = started.into_stream(config).await.map_err(|error| failed(&error))?;
    let is_http2 = stream.get_ref().1.alpn_protocol() == Some(b"h2");
    Ok((Wire::layered(stream), is_http2))
}
