//! One run from start to end: its sandbox, its proxy and its engine.
//!
//! | Module | Job |
//! |---|---|
//! | [`options`] | What a run is asked for, and the policy that results |
//! | [`session`] | Starts the proxy, runs sandboxes on it, and closes the logs |
//! | [`control`] | Watching and steering a run from another terminal |
//! | [`engine`] | Installs an agent CLI, and runs it in a session |
//! | [`steps`] | The steps of a compiled workflow, on a runner or on a laptop |
//! | [`repository`] | A repository on disk, as the compiler reads and writes it |
//! | [`manage`] | A repository's workflows on GitHub: adding, updating, starting and reviewing them |
//! | [`report`] | Adds up a run's logs |

#![cfg_attr(
    not(target_os = "linux"),
    allow(unused, reason = "no sandbox can exist there, so what follows one is dead")
)]

#[macro_use]
mod console;

pub mod control;
pub mod ecosystems;
pub mod engine;
mod failure;
pub mod fetch;
pub mod manage;
pub mod mock;
pub mod options;
pub mod prices;
mod registries;
pub mod report;
pub mod repository;
pub mod runtime;
pub mod session;
pub mod sign_in;
pub mod steps;
mod writable;

pub use console::{inert, print};
pub use failure::Failure;

pub(crate) fn is_in_actions() -> bool {
    options::variable("GITHUB_ACTIONS").is_some()
}

pub(crate) fn workspace() -> Result<std::path::PathBuf, Failure> {
    std::env::current_dir().map_err(|error| Failure::usage(format!("the working directory is gone: {error}")))
}

/// A file name that stands for `path`.
pub(crate) fn name_for(path: &std::path::Path) -> String {
    hex::encode(&ring::digest::digest(&ring::digest::SHA256, path.as_os_str().as_encoded_bytes()).as_ref()[..16])
}

/// Holds sign-ins and the projects' homes, so no sandbox may see it.
pub(crate) fn state_folder() -> Option<std::path::PathBuf> {
    user_folder("XDG_STATE_HOME", ".local/state")
}

/// Tollgate's folder in the XDG base folder that `variable` names, or that lies at `usual` in the home.
pub(crate) fn user_folder(variable: &str, usual: &str) -> Option<std::path::PathBuf> {
    let named = std::env::var_os(variable).map(std::path::PathBuf::from).filter(|folder| folder.is_absolute());
    Some(named.or_else(|| Some(std::env::home_dir()?.join(usual)))?.join("tollgate"))
}
