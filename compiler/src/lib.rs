//! Agentic workflows, from Markdown to a lock file, and the parts of a run that share their syntax. No I/O.

pub mod plan;

pub use plan::{Loaded, Plan, Step};

/// Looks up a variable of the environment.
pub type Env<'a> = &'a dyn Fn(&str) -> Option<String>;
