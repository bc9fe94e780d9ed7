//! The ledger under the real `tollgate serve`: replicas, crashes and outages.

#![allow(clippy::unwrap_used, reason = "test code, though outside test functions")]

mod agreement;
mod caps;
mod failures;
mod site;
#[path = "../support/mod.rs"]
mod support;
