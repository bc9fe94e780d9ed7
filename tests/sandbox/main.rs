//! The sandbox's guards, tried from inside through the real binary.

#![cfg(target_os = "linux")]
#![allow(clippy::unwrap_used)]

mod files;
mod git;
mod processes;
mod restricted;
mod scene;
#[path = "../support/mod.rs"]
mod support;
mod terminal;
mod toolchains;
mod users;
