//! `tollgate serve` and its clients, through the real binary.

mod canary;
pub(crate) mod client;
mod draining;
mod egress;
mod limits;
mod login;
mod operating;
mod organisation;
mod reloading;
#[cfg(target_os = "linux")]
mod remote;
#[cfg(target_os = "linux")]
mod scarcity;
pub(crate) mod scene;
mod starting;
mod tls;
mod tokens;
