use std::fmt;

/// Why there is no sandbox, and what to do about it.
#[derive(Debug)]
pub struct Error {
    cause: String,
    fix: String,
    usage: bool,
}

impl Error {
    pub(crate) fn new(cause: impl Into<String>, fix: impl Into<String>) -> Self {
        Self { cause: cause.into(), fix: fix.into(), usage: false }
    }

    #[cfg(target_os = "linux")]
    pub(crate) fn usage(cause: impl Into<String>, fix: impl Into<String>) -> Self {
        Self { usage: true, ..Self::new(cause, fix) }
    }

    /// Whether the fault lies in what was asked for, such as a bad path, and not in the machine.
    pub fn is_usage(&self) -> bool {
        self.usage
    }
}

impl fmt::Display for Error {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{}\n{}", self.cause, self.fix)
    }
}

impl std::error::Error for Error {}
