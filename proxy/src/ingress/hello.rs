//! Holds a tunnel's TLS server name to the name that was allowed, so that one site behind a shared address cannot
//! stand in for another.

use rustls::server::Acceptor;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tollgate_net::wire::Wire;
use tollgate_policy::{Code, Destination, Host};

use super::head::OPENING_TIME;
use crate::refusal::Refusal;

/// The first byte of a TLS handshake record.
pub(super) const HANDSHAKE: u8 = 0x16;
/// A fatal `access_denied` alert, which clients report better than a bare close.
pub(super) const DENIED_ALERT: [u8; 7] = [0x15, 3, 3, 0, 2, 2, 49];
const MAX_HELLO: usize = 64 * 1024;

/// Reads the client's first bytes, and puts them back if they may be sent. Nothing has reached the server until then.
pub(crate) async fn check(
    client: &mut Wire,
    server: &mut Wire,
    destination: &Destination,
    tls_only: bool,
) -> Result<(), Refusal> {
    let mut first = Vec::with_capacity(2048);
    if !tls_only {
        until_client_speaks(client, server, &mut first).await;
        if first.first() != Some(&HANDSHAKE) {
            client.unread(&first);
            return Ok(());
        }
    }
    let hello = tokio::time::timeout(OPENING_TIME, read_hello(client, &mut first, destination)).await;
    let verdict = hello.unwrap_or_else(|_| Err(Refusal::too_slow("TLS handshake", OPENING_TIME)));
    match verdict {
        // A client that never spoke, such as a browser's spare connection, is closed and not counted as refused.
        Err(_) if first.is_empty() => *client = Wire::layered(tokio::io::empty()),
        Err(_) => drop(client.write_all(&DENIED_ALERT).await),
        Ok(()) => client.unread(&first),
    }
    verdict.or_else(|refusal| if first.is_empty() { Ok(()) } else { Err(refusal) })
}

/// In some protocols the server speaks first, so its bytes pass meanwhile.
async fn until_client_speaks(client: &mut Wire, server: &mut Wire, first: &mut Vec<u8>) {
    let mut greeting = Vec::with_capacity(1024);
    let mut server_is_open = true;
    loop {
        greeting.clear();
        tokio::select! {
            _ = client.read_buf(first) => return,
            read = server.read_buf(&mut greeting), if server_is_open => {
                server_is_open = matches!(read, Ok(1..));
                let _ = if server_is_open { client.write_all(&greeting).await } else { client.shutdown().await };
            }
        }
    }
}

async fn read_hello(client: &mut Wire, bytes: &mut Vec<u8>, destination: &Destination) -> Result<(), Refusal> {
    let not_tls = || {
        let message =
            format_args!("only TLS may be sent to {destination}. For another protocol, allow the host with its port.");
        Refusal::new(Code::NotTls, message)
    };
    let (mut acceptor, mut fed) = (Acceptor::default(), 0);
    while fed < MAX_HELLO {
        if fed == bytes.len() && !matches!(client.read_buf(bytes).await, Ok(1..)) {
            break;
        }
        fed += acceptor.read_tls(&mut &bytes[fed..]).map_err(|_| not_tls())?;
        if let Some(accepted) = acceptor.accept().map_err(|_| not_tls())? {
            return check_name(accepted.client_hello().server_name(), destination);
        }
    }
    Err(not_tls())
}

/// An address has no server name, and a name must be given.
pub(super) fn check_name(server_name: Option<&str>, destination: &Destination) -> Result<(), Refusal> {
    let matches = match server_name {
        Some(name) => Host::parse(name).is_ok_and(|host| host == destination.host),
        None => matches!(destination.host, Host::Ip(_)),
    };
    if matches {
        return Ok(());
    }
    let named = server_name.unwrap_or("no server");
    let message =
        format_args!("the connection is to {destination}, but its TLS handshake names {named}. The two must agree.");
    Err(Refusal::new(Code::ServerNameMismatch, message))
}
