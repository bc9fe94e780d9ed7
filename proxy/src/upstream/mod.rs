//! Connections to the outside.

mod dial;
mod fetch;
pub(crate) mod identity;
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

pub use dial::keep_alive;
pub(crate) use dial::{Dialed, Dialer, connect_host_port};
pub use fetch::{FetchError, HttpClient};
pub(crate) use pool::{EarlyLease, Leased, NARROW_WINDOW, Pool, Protocol};
pub(crate) use remote::Remote;
pub(crate) use reply::{Batch, Reply};
pub(crate) use response_body::ResponseBody;
pub(crate) use tls::Roots;
pub use tls::crypto;
