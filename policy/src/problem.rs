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

    pub(crate) fn everything(entry: &str) -> Self {
        Self::new(format!("{entry} would match every host"))
            .hint("to let unlisted hosts through and record them, set `mode = \"audit\"` under [network]")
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

/// The word that `typed` is most likely a slip for. Case and the choice of `-`, `_` or camel case do not count.
pub fn nearest<'a>(typed: &str, known: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let letters = |word: &str| word.chars().filter(char::is_ascii_alphanumeric).take(64).collect::<String>();
    let typed = letters(typed).to_ascii_lowercase();
    let distance = |word: &'a str| {
        let plain = letters(word).to_ascii_lowercase();
        let distance = strsim::damerau_levenshtein(&typed, &plain);
        let overlaps = typed.len().min(plain.len()) >= 4 && (plain.contains(&typed) || typed.contains(&plain));
        (distance <= plain.len() / 3 || overlaps).then_some((distance, word))
    };
    known.into_iter().filter_map(distance).min().map(|(_, word)| word)
}
