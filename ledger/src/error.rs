//! Why the ledger could not answer.

use std::fmt::Display;

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    /// The store does not answer, or cannot write. This passes by itself.
    #[error("the ledger is unavailable: {0}")]
    Down(String),
    /// The store lost its data while in use, so budgets would start afresh.
    #[error(
        "the ledger has lost data, so budgets would start afresh. An operator must accept that with \
         `tollgate runs acknowledge-reset`."
    )]
    Emptied,
    /// The setting is wrong, or the store is not one that this server may use.
    #[error("{0}")]
    Unusable(String),
    /// No run or scope has this name.
    #[error("{0}")]
    NotFound(String),
    /// The request cannot be carried out as it stands.
    #[error("{0}")]
    Invalid(String),
}

impl Error {
    pub(crate) fn closed() -> Self {
        Self::Down("it has been closed".into())
    }

    pub(crate) fn newer_format(version: impl Display) -> Self {
        Self::Unusable(format!(
            "the ledger has format version {version}, which a newer Tollgate wrote; this one reads up to version {}. \
             Upgrade Tollgate.",
            super::FORMAT_VERSION
        ))
    }
}
