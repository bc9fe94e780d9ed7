//! `tollgate serve` and its clients, through the real binary.

mod audit;
mod canary;
pub(crate) mod client;
mod draining;
mod egress;
mod limits;
mod login;
mod operating;
mod organisation;
#[cfg(target_os = "linux")]
mod people;
mod reloading;
#[cfg(target_os = "linux")]
mod remote;
#[cfg(target_os = "linux")]
mod scarcity;
pub(crate) mod scene;
mod starting;
mod tls;
mod tokens;
