//! Traffic that is not a model call: deciding where it may go, and forwarding or tunnelling it there.

pub(crate) mod decide;
mod forward;
mod login;
mod peek;
mod swap;
mod upload_urls;
mod uploads;
mod websocket;

pub use forward::Forwarder;
