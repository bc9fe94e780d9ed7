//! Agent CLIs as data: what an engine is, what a user asks of it, and how it is started. Nothing here does I/O.

// `section!` names this crate by its outside name.
extern crate self as tollgate_engines;

#[macro_use]
mod section;

mod adapter;
pub mod answer;
mod check;
pub mod definition;
pub mod exit;
pub mod interactive;
pub mod launch;
pub mod package;
mod route;
mod settings;
mod shipped;
#[cfg(test)]
mod tests;
pub mod trace;
pub mod tree;

pub use check::check;
pub use definition::{Capabilities, Definition};
pub use route::{Hosts, Route, hosts, provider_named, route};
pub use settings::{Bash, Engine, Harness, McpServer, PermissionMode, Settings, Tools, Transport};
pub use shipped::{BUILT_IN, DEFAULT_ENGINE, engine_names};

pub fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}
