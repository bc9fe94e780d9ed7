//! One configured provider: its key, its model list, and the only way to send it a request.

mod aws;
mod federation;
mod habits;
mod key;
mod listing;
mod upstream;

pub use key::CALLER_KEY;
pub use upstream::Upstream;
pub(crate) use upstream::{Connection, Outgoing, Ready, path_of};
