//! Why a server cannot start, reload or stop.

use std::io;
use std::net::SocketAddr;
use std::path::PathBuf;

/// An error of another crate, which is only ever shown.
pub type Cause = Box<dyn std::error::Error + Send + Sync>;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// What the named setting refers to is missing or invalid.
    #[error("{0} cannot be used: {1}")]
    Setting(String, Cause),
    /// The policy cannot be read or enforced. The cause says why.
    #[error("{0}")]
    Policy(#[from] Cause),
    #[error(
        "nobody could start a run, and Tollgate is never an open proxy. Set TOLLGATE_ADMIN_TOKEN, or \
         TOLLGATE_RUN_TOKEN for one ready-made run, or add a [[login]] rule. For a tour, pass --mock-provider."
    )]
    NoWayIn,
    #[error("cannot listen on {address}: {cause}; choose another with {flag}")]
    Listen { address: SocketAddr, flag: &'static str, cause: io::Error },
    #[error(
        "the ledger's store is empty, but {0} holds spend or freezes, which would be forgotten. Carry them over with \
     `tollgate ledger copy --ledger sqlite:{0} --to URL`, or move that file away to start afresh."
    )]
    LedgerLeftBehind(PathBuf),
    #[error("the log folder {0} cannot be written: {1}")]
    LogFolder(PathBuf, io::Error),
    #[error("the logs are incomplete: {0}")]
    LogsIncomplete(Cause),
    #[error(transparent)]
    Ledger(#[from] tollgate_ledger::Error),
    #[error(transparent)]
    System(#[from] io::Error),
}

impl Error {
    /// Whether the operator must change a setting, as opposed to something having failed.
    pub fn is_usage(&self) -> bool {
        match self {
            Self::Ledger(error) => matches!(error, tollgate_ledger::Error::Unusable(_)),
            Self::LogsIncomplete(_) | Self::System(_) => false,
            _ => true,
        }
    }

    pub(crate) fn in_setting<E: Into<Cause>>(name: impl Into<String>) -> impl FnOnce(E) -> Self {
        |cause| Self::Setting(name.into(), cause.into())
    }

    pub(crate) fn policy(cause: impl Into<Cause>) -> Self {
        Self::Policy(cause.into())
    }
}
