//! What is wrong with one value, before we know where it was written.

/// A cause, and what to do about it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Problem {
    pub cause: String,
    pub hint: Option<String>,
}

impl Problem {
    pub fn new(cause: impl ToString) -> Self {
        Self { cause: cause.to_string(), hint: None }
    }

    pub fn hint(self, hint: impl Into<String>) -> Self {
        Self { hint: Some(hint.into()), ..self }
    }
}

impl std::error::Error for Problem {}

impl std::fmt::Display for Problem {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&self.cause)?;
        self.hint.iter().try_for_each(|hint| write!(f, "; {hint}"))
    }
}

impl From<crate::host::BadAuthority> for Problem {
    fn from(bad: crate::host::BadAuthority) -> Self {
        Self::new(bad)
    }
}
