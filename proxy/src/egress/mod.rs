//! Traffic that is not a call on a provider's port: tunnels, plain HTTP, intercepted TLS and name lookups.

mod authority;
pub(crate) mod dns;
mod forward;
pub(crate) mod hello;
mod intercept;
mod pump;
mod signer;
mod site;
mod stream;
mod swap;
mod websocket;

pub use authority::Authority;
pub(crate) use dns::serve_dns;
pub use forward::Forwarder;
pub(crate) use site::{Site, misplaced_connect};
pub use stream::open_connect;
pub(crate) use stream::{open_captured, open_host_port};
pub(crate) use swap::placeholder_for;
