//! The steps of a lock file. `tollgate agent WORKFLOW.md` runs the same code on a laptop.

mod actions;
pub mod activate;
pub mod agent;
mod allowance;
pub mod apply;
mod approval;
pub mod call;
pub mod conclude;
pub mod detect;
mod handover;
mod image;
mod job;
pub mod local;
mod local_variables;
mod mcp_http;
mod policy;
pub mod prepare;
mod sibling;
mod tools;
mod trusted;

pub use job::Job;
use tollgate_engines::exit::FAILED;
