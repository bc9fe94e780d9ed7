//! HTTP/1, as a client and as a server (RFC 9112). httparse reads the heads.
//!
//! hyper passes each piece of a body through a channel and its own buffer, and keeps that buffer while a reply streams.
//! Here a body goes straight between the socket and whoever wants it, and a waiting connection holds no buffer.

mod head;
mod inbound;
mod link;
mod outbound;
mod server;
#[cfg(test)]
mod tests;

pub use self::head::{Fault as HeadFault, Head};
pub use self::inbound::{Fault, Inbound, parse_head};
pub(crate) use self::link::Content;
pub use self::outbound::Outbound;
pub use self::server::{refuse, serve, take_over};
