/// Why there is no sandbox, and what to do about it.
#[derive(Debug, thiserror::Error)]
#[error("{cause}\n{fix}")]
pub struct Error {
    cause: String,
    fix: String,
    /// Whether the fault lies in what was asked for, such as a bad path, and not in the machine.
    pub is_usage: bool,
}

impl Error {
    pub(crate) fn new(cause: impl Into<String>, fix: impl Into<String>) -> Self {
        Self { cause: cause.into(), fix: fix.into(), is_usage: false }
    }

    #[cfg(target_os = "linux")]
    pub(crate) fn usage(cause: impl Into<String>, fix: impl Into<String>) -> Self {
        Self { is_usage: true, ..Self::new(cause, fix) }
    }
}
