//! The stand-in for model providers that `--mock-provider` runs, and the web server under it.
//!
//! It listens on loopback, runs on a thread of its own and stops when dropped. The crate uses none of Tollgate's
//! parsers or prices, so that a test cannot agree with them by sharing a mistake.

mod ca;
mod delivery;
mod gate;
pub mod journal;
pub mod listener;
pub mod origin;
pub mod provider;

pub use ca::Ca;
pub use delivery::{Delivered, Encoding};
pub use gate::Gate;
