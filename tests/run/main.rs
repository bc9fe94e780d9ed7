//! `tollgate run` and `report` through the real binary, with curl as the agent and stand-ins outside.

#![cfg(target_os = "linux")]
#![allow(clippy::unwrap_used, clippy::print_stdout, reason = "test code, though outside test functions")]

#[path = "../support/mod.rs"]
mod support;

mod agent;
mod budget;
mod command;
mod identity;
mod keys;
mod metering;
mod models;
mod report;
mod requests;
