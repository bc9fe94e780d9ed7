//! Byte streams and HTTP/1. Nothing here knows of a policy, a key or a run.

pub mod body;
pub mod buffer;
mod eager;
pub mod headers;
pub mod hold;
pub mod http1;
pub mod inbound;
pub mod mask;
pub mod memory;
pub mod pump;
pub mod scheduler;
pub mod upload;
pub mod verbatim;
pub mod wire;
