//! The steps of a lock file. `tollgate agent WORKFLOW.md` runs the same code on a laptop.

mod actions;
pub mod activate;
pub mod agent;
pub mod apply;
pub mod call;
pub mod conclude;
pub mod detect;
mod job;
pub mod local;
mod policy;
pub mod prepare;
mod runner;
mod sibling;
mod tools;

pub use job::Job;

/// A step ran, and its answer is no.
const FAILED: u8 = 1;
