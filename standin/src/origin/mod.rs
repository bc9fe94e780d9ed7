//! A web server on loopback that answers with a closure, and two protocols that it can serve.

pub mod git;
pub mod websocket;

pub use tollgate_mock::origin::*;
