//! Connections to the outside.

mod answer;
mod dial;
mod fetch;
pub(crate) mod inbound;
mod link;
mod parent;
mod pool;
mod reply;
mod resolve;
mod tls;
mod upload;

pub(crate) use answer::Answer;
pub(crate) use dial::{Dialed, connect_any};
pub use dial::{Dialer, keep_alive};
pub use fetch::HttpClient;
pub use fetch::{Client, describe_status};
pub(crate) use parent::request_tunnel;
pub(crate) use pool::{Leased, Pool, Protocol};
pub(crate) use reply::{Batch, Reply};
pub(crate) use tls::Roots;
pub use tls::crypto;
