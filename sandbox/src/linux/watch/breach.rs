//! Why a run must end at once, and what its user should do then.

use std::{io, path::PathBuf};

#[derive(Debug, thiserror::Error)]
pub(super) enum Breach {
    #[error(
        "{path:?} was saved, and something opened it before it was hidden again. The network was closed in time, but \
         the command may have printed or stored what it read. Replace {}. A secret that is kept outside the working \
         directory can be saved at any time.",
        if keys.is_empty() { "the secrets in that file".into() } else { keys.join(", ") + ", and any other secret in that file" }
    )]
    Exposed { path: PathBuf, keys: Vec<String> },
    /// Has the name of the key.
    #[error(
        "git has just stored the real value of {0}, where the command could read it. Replace the key, and add the file \
         that holds it to .gitignore."
    )]
    Stored(String),
    #[error(
        "{0:?} was replaced, and the new one cannot be guarded in time. If a secret is in it, replace that. Then start \
         again."
    )]
    Replaced(PathBuf),
    #[error("the command connected to the host's socket {0:?} as that was made anew.")]
    Connected(PathBuf),
    #[error(
        "Tollgate lost track of the folders that it guards ({0}). If you saved a secret there just now, replace it."
    )]
    Blind(#[from] io::Error),
}
