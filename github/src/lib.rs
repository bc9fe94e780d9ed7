//! Every way in which Tollgate itself reaches GitHub: [`GitHub`] for the APIs, and [`Git`] for repositories.

mod client;
mod error;
mod git;
mod retry;
mod search_path;
mod urls;

pub use client::{GitHub, Pending, Transport, TransportError, encode};
pub use error::Error;
pub use git::{BOT_EMAIL, BOT_NAME, Git, GitError, Remote};
pub use search_path::Places;
pub use urls::{RepositoryUrl, Urls};
