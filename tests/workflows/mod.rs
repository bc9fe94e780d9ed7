//! Compiled workflows from event to comment, under `act`, and the same workflows run locally.
//!
//! The agent CLIs and `gh` are real. The provider, GitHub and the `actions/*` steps are stand-ins.

mod containers;
mod examples;
mod expiry;
mod gh;
mod github;
mod handover;
mod local;
mod manage;
mod moving;
mod required;
mod scene;
mod secrets;
mod state;
