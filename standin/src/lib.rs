//! Stand-ins for outside services, for tests and benchmarks. No release contains this crate.
//!
//! Each one listens on loopback, runs on a thread of its own and stops when dropped. The providers' stand-in is
//! `tollgate-mock`, which is released, and is also offered from here.

pub mod github;
pub mod oidc;
pub mod origin;
pub mod parent_proxy;
pub mod valkey;

pub use tollgate_mock::{Ca, Delivered, Encoding, Gate, provider};
use tollgate_mock::{journal, listener};
