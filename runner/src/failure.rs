//! Why a command could not do its job, and whose fault that is.

use std::fmt::Display;

use tollgate_engines::exit;
use tollgate_policy::Diagnostic;

#[derive(Clone, Debug, thiserror::Error)]
#[error("{message}")]
pub struct Failure {
    message: String,
    pub status: u8,
}

impl Failure {
    /// A bad flag or policy.
    pub fn usage(message: impl Display) -> Self {
        Self { message: message.to_string(), status: exit::USAGE }
    }

    /// Tollgate itself failed.
    pub fn internal(message: impl Display) -> Self {
        Self { message: message.to_string(), status: exit::INTERNAL }
    }
}

impl From<Diagnostic> for Failure {
    fn from(error: Diagnostic) -> Self {
        Self::usage(error)
    }
}
