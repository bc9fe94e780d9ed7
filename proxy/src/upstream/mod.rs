//! Connections to the outside.

mod dial;
mod fetch;
pub(crate) mod identity;
pub(crate) mod inbound;
mod link;
mod parent;
mod pool;
pub(crate) mod relay;
mod remote;
pub(crate) mod remote_refusal;
mod reply;
mod resolve;
mod response_body;
mod tls;
mod upload;

pub(crate) use dial::{Dialed, connect_any};
pub use dial::{Dialer, keep_alive};
pub use fetch::HttpClient;
pub use fetch::{Client, describe_status};
pub(crate) use pool::{Leased, Pool, Protocol};
pub(crate) use remote::Remote;
pub(crate) use reply::{Batch, Reply};
pub(crate) use response_body::ResponseBody;
pub(crate) use tls::Roots;
pub use tls::crypto;
