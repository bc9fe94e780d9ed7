//! Stand-ins for outside services, for `--mock-provider`, tests and benchmarks.
//!
//! Each one listens on loopback, runs on a thread of its own and stops when dropped. The crate uses none of
//! Tollgate's parsers or prices, so that it cannot agree with them by sharing a mistake.

mod ca;
mod delivery;
mod gate;
pub mod github;
mod journal;
mod listener;
pub mod oidc;
pub mod origin;
pub mod parent_proxy;
pub mod provider;
pub mod valkey;

pub use ca::Ca;
pub use delivery::{Delivered, Encoding};
pub use gate::Gate;
