//! What a run may do and what it costs. Nothing here does I/O.

pub mod api;
pub mod models;
pub mod money;
pub mod prices;
pub mod usage;
