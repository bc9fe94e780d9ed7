//! Why a request of the agent's is turned down, or a file of the record cannot be used.

use std::io;
use std::path::PathBuf;

/// Its text is the reply that the model reads, so it says how to correct the call.
#[derive(Debug, thiserror::Error)]
pub enum Refusal {
    #[error("{0}: {1}")]
    InTool(String, Box<Self>),
    #[error("this run's limit of {0} is reached; do not call it again")]
    LimitReached(u64),
    #[error("`{0}` is required")]
    Required(String),
    #[error("`{0}` {1}")]
    Argument(String, ValueError),
    #[error("it holds a secret of this workflow, or what looks like a token; name the credential, and leave it out")]
    Secret,
    /// The call breaks one of the workflow's settings, or a rule of its type.
    #[error("{0}")]
    Rule(String),
    #[error(transparent)]
    File(#[from] FileError),
}

/// What is wrong with one value. The text follows the value's name.
#[derive(Debug, thiserror::Error)]
pub enum ValueError {
    #[error("must be {0}")]
    Expected(std::borrow::Cow<'static, str>),
    #[error("has {length} characters, and may have {limit}; shorten it")]
    TooLong { length: usize, limit: usize },
    #[error("needs at least {0} characters")]
    TooShort(usize),
    #[error(
        "has code that cannot be posted as it is, at {0}. Code must have no invisible characters, and no links to \
         hosts that this workflow does not allow; take them out"
    )]
    AlteredCode(String),
    #[error("{0}")]
    Unusable(&'static str),
}

#[derive(Debug, thiserror::Error)]
pub enum FileError {
    #[error("cannot read {}: {}", .0.display(), .1)]
    Read(PathBuf, io::Error),
    #[error("cannot write {}: {}", .0.display(), .1)]
    Write(PathBuf, io::Error),
    #[error("{name} is larger than the limit of {} KB", limit / 1024)]
    TooLarge { name: String, limit: usize },
    /// The file is not as the agent's job would have left it.
    #[error("{0} {1}")]
    Tampered(String, &'static str),
    #[error("{file} is not valid: {0}", file = crate::OUTPUT_FILE)]
    Invalid(#[from] serde_json::Error),
}

impl From<&str> for Refusal {
    fn from(rule: &str) -> Self {
        Self::Rule(rule.into())
    }
}

impl From<Refusal> for tollgate_github::Error {
    fn from(refusal: Refusal) -> Self {
        Self::Refused(refusal.to_string())
    }
}

/// An `Err` that holds a [`Refusal::Rule`] with a formatted text, as whichever error the function has.
macro_rules! refuse {
    ($($text:tt)*) => {
        Err($crate::Refusal::Rule(format!($($text)*)).into())
    };
}
pub(crate) use refuse;
