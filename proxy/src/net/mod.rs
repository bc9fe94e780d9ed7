//! Byte streams, bodies and headers, as both the client's side and the server's use them.

pub(crate) mod body;
pub(crate) mod headers;
pub(crate) mod wire;
