//! Byte streams, TLS and HTTP/1. Nothing here knows of a policy, a key or a run.

pub mod body;
pub mod buffer;
pub mod headers;
pub mod hold;
pub mod http1;
pub mod incoming;
pub mod mask;
pub mod memory;
pub mod pump;
pub mod scheduler;
pub mod scratch;
#[cfg(target_os = "linux")]
mod splice;
pub mod tls;
pub mod verbatim;
pub mod wire;
