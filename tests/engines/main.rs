//! `tollgate agent` through the real binary: with the real CLIs, and with scripts in their place.

#![cfg(target_os = "linux")]
#![allow(clippy::unwrap_used, reason = "test code, though outside test functions")]

#[path = "../support/mod.rs"]
mod support;

mod contract;
mod definitions;
mod every_cli;
mod installing;
mod launcher;
mod options;
mod safe_outputs;
mod scene;
