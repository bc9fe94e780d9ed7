//! The data plane through its library interface, against sockets that the tests make.

#![allow(clippy::unwrap_used, reason = "test code, though outside test functions")]

mod http1;
mod sandbox;
