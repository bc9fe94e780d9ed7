//! GitHub, as far as Tollgate uses it: REST, GraphQL and git over HTTP, on one server that keeps state.
//!
//! It has the layout of an Enterprise host (`/api/v3`, `/api/graphql`), and also answers at the root, as
//! `api.github.com` does. Each repository is a real bare git repository.
//!
//! ```text
//! let github = GitHub::start()?;
//! let number = github.repository().add_issue("author", "It crashes", "On start.");
//! … run something with github.environment() and TOKEN …
//! assert_eq!(github.repository().items[&number].comments.len(), 1);
//! ```

mod actions;
mod git;
mod graphql;
mod issues;
mod permissions;
mod pulls;
mod repositories;
mod service;
mod state;

use std::{io, sync::Arc};

use parking_lot::{MappedMutexGuard, Mutex, MutexGuard};
pub use service::{Failure, Fault};
pub use state::{Item, Kind, Repository, State};
use tempfile::TempDir;

use crate::origin::{self, Origin, Received, Response};

/// The repository that is there from the start, with one commit on `main`.
pub const REPOSITORY: &str = "acme/widgets";
/// The job's token, which writes as [`BOT`].
pub const TOKEN: &str = "ghs_standin0github0token0000000000000000";
pub const BOT: &str = "github-actions[bot]";

pub struct GitHub {
    origin: Origin,
    state: Arc<Mutex<State>>,
    _folder: TempDir,
}

impl GitHub {
    pub fn start() -> io::Result<Self> {
        Self::start_with(origin::Config::plain())
    }

    /// With TLS, the server's address is its first name, which must be pinned to [`origin`](Self::origin).
    pub fn start_with(config: origin::Config) -> io::Result<Self> {
        let folder = tempfile::tempdir()?;
        let state = Arc::new(Mutex::new(State::new(folder.path())));
        let shared = state.clone();
        let origin = Origin::start(config, move |request| service::answer(&mut shared.lock(), request))?;
        let url = origin
            .names()
            .first()
            .map_or_else(|| format!("http://{}", origin.address()), |name| format!("https://{name}"));
        state.lock().server_url = url;
        state.lock().add_repository(REPOSITORY)?;
        Ok(Self { origin, state, _folder: folder })
    }

    pub fn origin(&self) -> &Origin {
        &self.origin
    }

    pub fn server_url(&self) -> String {
        self.state().server_url.clone()
    }

    /// The variables by which Actions points a job at its GitHub.
    pub fn environment(&self) -> Vec<(&'static str, String)> {
        let url = self.server_url();
        vec![
            ("GITHUB_API_URL", format!("{url}/api/v3")),
            ("GITHUB_GRAPHQL_URL", format!("{url}/api/graphql")),
            ("GITHUB_REPOSITORY", REPOSITORY.into()),
            ("GITHUB_SERVER_URL", url),
        ]
    }

    /// The server waits while this is held.
    pub fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock()
    }

    /// [`REPOSITORY`]. The server waits while this is held, and so does a second call in the same statement.
    pub fn repository(&self) -> MappedMutexGuard<'_, Repository> {
        MutexGuard::map(self.state(), |state| &mut state.repositories[0])
    }

    /// Answers requests that the built-in routes lack, or answers them otherwise. `None` passes a request on.
    pub fn extend(&self, handler: impl Fn(&mut State, &Received) -> Option<Response> + Send + Sync + 'static) {
        self.state().extensions.push(Arc::new(handler));
    }

    pub fn fail(&self, failure: Failure) {
        self.state().failures.push(failure);
    }

    /// Every request so far, oldest first.
    pub fn seen(&self) -> Vec<Received> {
        self.origin.seen()
    }

    /// The requests that would change something, whether or not they succeeded.
    pub fn writes(&self) -> Vec<Received> {
        self.seen().into_iter().filter(service::is_write).collect()
    }
}
