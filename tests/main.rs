//! The tests that drive the real binary. `cargo test --test main firewall::` runs one folder's.

#![allow(clippy::unwrap_used, clippy::print_stdout, clippy::print_stderr, reason = "test code, outside test functions")]

mod cli;
#[cfg(target_os = "linux")]
mod clients;
mod compile;
#[cfg(target_os = "linux")]
mod console;
#[cfg(target_os = "linux")]
mod deploy;
#[cfg(target_os = "linux")]
mod engines;
#[cfg(target_os = "linux")]
mod firewall;
mod ledger;
#[cfg(target_os = "linux")]
mod run;
#[cfg(target_os = "linux")]
mod sandbox;
mod serve;
mod support;
#[cfg(target_os = "linux")]
mod workflows;
