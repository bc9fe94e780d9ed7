//! Why the files of a run could not be read, kept or checked out.

use std::io;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Io(#[from] io::Error),
    #[error(transparent)]
    Git(#[from] tollgate_github::GitError),
    #[error(transparent)]
    Outputs(#[from] tollgate_outputs::FileError),
    #[error("the agent's job did not hand it over whole")]
    NotCollected,
    #[error("{0} holds one of the job's secrets, or what looks like a token or a private key; keep those out of it")]
    Secret(String),
    #[error("it cannot be merged with what another run has saved since; give the runs one `concurrency` group ({0})")]
    Conflict(tollgate_github::GitError),
    /// The text says which of the memory's rules the file breaks.
    #[error("{0:?} {1}")]
    NotAllowed(String, String),
    #[error("it has {found} {what}, and {limit} is {most}")]
    OverLimit { what: &'static str, found: u64, limit: &'static str, most: u64 },
}
