/// Why there is no sandbox, and what to do about it.
#[derive(Debug, thiserror::Error)]
#[error("{cause}\n{fix}")]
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
