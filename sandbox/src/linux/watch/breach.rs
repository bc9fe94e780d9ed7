//! Why a run must end at once, and what its user should do then.

use std::{fmt, io, path::PathBuf};

pub(super) enum Breach {
    Exposed {
        path: PathBuf,
        keys: Vec<String>,
    },
    /// Has the name of the key.
    Stored(String),
    Replaced(PathBuf),
    Connected(PathBuf),
    Blind(io::Error),
}

impl From<io::Error> for Breach {
    fn from(error: io::Error) -> Self {
        Self::Blind(error)
    }
}

impl fmt::Display for Breach {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("The run was ended: ")?;
        match self {
            Self::Exposed { path, keys } => write!(
                f,
                "{path:?} was saved, and something opened it before it was hidden again. The network was closed in \
                 time, but the command may have printed or stored what it read. Replace {}. A secret that is kept \
                 outside the working directory can be saved at any time.",
                if keys.is_empty() {
                    "the secrets in that file".into()
                } else {
                    keys.join(", ") + ", and any other secret in that file"
                }
            ),
            Self::Stored(key) => write!(
                f,
                "git has just stored the real value of {key}, where the command could read it. Replace the key, and \
                 add the file that holds it to .gitignore."
            ),
            Self::Replaced(path) => write!(
                f,
                "{path:?} was replaced, and the new one cannot be guarded in time. If a secret is in it, replace that. \
                 Then start again."
            ),
            Self::Connected(path) => {
                write!(f, "the command connected to the host's socket {path:?} as that was made anew.")
            }
            Self::Blind(error) => write!(
                f,
                "Tollgate lost track of the folders that it guards ({error}). If you saved a secret there just now, \
                 replace it."
            ),
        }
    }
}
