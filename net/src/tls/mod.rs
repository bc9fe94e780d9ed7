//! TLS towards a server. rustls shakes hands, derives every key, and seals and opens each record.
//!
//! Only the buffering of records is done here. rustls's own moves all waiting bytes and allocates once for each record,
//! and a provider sends one record for each event.

mod records;
mod stream;
#[cfg(test)]
mod tests;

use std::io;
use std::sync::Arc;

use rustls::client::UnbufferedClientConnection;
use rustls::pki_types::ServerName;
use rustls::unbuffered::{ConnectionState, EncodeError, UnbufferedStatus};
use rustls::{ClientConfig, InvalidMessage};
use tokio::io::{AsyncReadExt, AsyncWriteExt};

use self::records::{HEADER, Records};
use self::stream::Stream;
use crate::wire::Wire;

/// For the records of one handshake message. rustls limits the message, but not its padding.
const MAX_UNFINISHED: usize = 128 * 1024;

#[derive(Clone)]
pub struct Connector(Arc<ClientConfig>);

impl Connector {
    pub fn new(mut config: ClientConfig) -> Self {
        config.enable_secret_extraction = true;
        Self(Arc::new(config))
    }

    /// Returns the connection and the protocol that the server agreed to. An error may hold a [`rustls::Error`].
    pub async fn connect(&self, name: ServerName<'static>, mut wire: Wire) -> io::Result<(Wire, Option<Vec<u8>>)> {
        let mut handshake = UnbufferedClientConnection::new(self.0.clone(), name).map_err(invalid)?;
        let (mut incoming, mut outgoing, mut record_length) = (Vec::new(), Vec::new(), None);
        loop {
            let UnbufferedStatus { discard, state } = handshake.process_tls_records(&mut incoming);
            match state.map_err(invalid)? {
                ConnectionState::EncodeTlsData(mut message) => {
                    let start = outgoing.len();
                    if let Err(EncodeError::InsufficientSize(room)) = message.encode(&mut []) {
                        outgoing.resize(start + room.required_size, 0);
                        message.encode(&mut outgoing[start..]).map_err(io::Error::other)?;
                    }
                }
                ConnectionState::TransmitTlsData(flight) => {
                    wire.write_all(&std::mem::take(&mut outgoing)).await?;
                    wire.flush().await?;
                    flight.done();
                }
                // A header, then its record, and never more: what follows the handshake must stay unread.
                ConnectionState::BlockedHandshake => {
                    let start = incoming.len();
                    incoming.resize(start + record_length.unwrap_or(HEADER), 0);
                    wire.read_exact(&mut incoming[start..]).await?;
                    let header = incoming.last_chunk().filter(|_| record_length.is_none());
                    record_length = header.map(records::length);
                }
                ConnectionState::WriteTraffic(_) => break,
                _ => return Err(io::ErrorKind::UnexpectedEof.into()),
            }
            incoming.drain(..discard);
            if incoming.len() > MAX_UNFINISHED {
                return Err(invalid(InvalidMessage::HandshakePayloadTooLarge.into()));
            }
        }
        let protocol = handshake.alpn_protocol().map(<[u8]>::to_vec);
        let (secrets, keys) = handshake.dangerous_into_kernel_connection().map_err(invalid)?;
        Ok((Wire::layered(Stream::new(wire, Records::new(secrets, keys).map_err(invalid)?)), protocol))
    }
}

fn invalid(error: rustls::Error) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, error)
}
