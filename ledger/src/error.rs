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
    /// After a fail-over, replicas are putting back what the store lacks. This passes by itself.
    #[error("the ledger's store has restarted or failed over, and the replicas are putting back their latest writes")]
    Recovering,
    /// After a fail-over, some replicas have not put back what they wrote. All that the others wrote is safe.
    #[error(
        "the ledger's store went back to {since}, and {replicas} of the replicas cannot put back what they wrote after \
     that. Their charges, logins, top-ups, freezes and revocations since then may be lost; those of all other replicas are \
     safe. Unless they return, an operator must make sure that they have stopped, and accept the loss with \
         `tollgate runs acknowledge-reset`."
    )]
    Lost { replicas: u32, since: jiff::Timestamp },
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
    /// Whether it lasts until somebody acknowledges a loss of data.
    pub fn needs_operator(&self) -> bool {
        matches!(self, Self::Emptied | Self::Lost { .. })
    }

    pub(crate) fn not_empty() -> Self {
        Self::Unusable(
            "that store already holds runs or spend, and nothing is ever overwritten. Name an empty one.".into(),
        )
    }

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
