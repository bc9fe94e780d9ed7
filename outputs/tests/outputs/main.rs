//! Safe outputs, from the agent's call to the GitHub stand-in.

#![allow(clippy::unwrap_used)]

mod artifacts;
mod checks;
mod client;
mod code;
mod comments;
mod configuration;
mod contract;
mod discussions;
mod edits;
mod fidelity;
mod issues;
mod others;
mod patches;
mod permissions;
mod pulls;
mod renderer;
mod reruns;
mod reviews;
mod sanitising;
mod scene;
mod server;
#[path = "../../../tests/support/tools.rs"]
mod tools;
