//! Tollgate's own exit statuses. Any other comes from the command that it ran.

/// The engine failed, or a step ran and its answer is no.
pub const FAILED: u8 = 1;
/// A bad flag, policy or workflow.
pub const USAGE: u8 = 2;
pub const OUT_OF_BUDGET: u8 = 3;
pub const TIMED_OUT: u8 = 124;
/// Tollgate itself failed.
pub const INTERNAL: u8 = 125;
