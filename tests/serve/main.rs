//! `tollgate serve` and its clients, through the real binary.

#![allow(clippy::unwrap_used, reason = "test code, though outside test functions")]

mod canary;
mod client;
mod draining;
mod egress;
mod limits;
mod login;
mod operating;
mod reloading;
#[cfg(target_os = "linux")]
mod remote;
#[cfg(target_os = "linux")]
mod scarcity;
mod scene;
mod starting;
#[path = "../support/mod.rs"]
mod support;
mod tls;
mod tokens;
