//! Real agents and SDKs under `tollgate run`, against the provider stand-in. `.ci/install` fetches them.

#![cfg(target_os = "linux")]
#![allow(clippy::unwrap_used)]

#[path = "../support/mod.rs"]
mod support;
