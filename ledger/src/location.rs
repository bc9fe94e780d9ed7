//! Which store a URL names.

use std::path::Path;

use crate::Error;

#[derive(Clone, Copy)]
pub(crate) enum Location<'a> {
    Memory,
    Sqlite(&'a Path),
    Valkey(&'a str),
}

impl<'a> Location<'a> {
    pub(crate) fn parse(url: &'a str) -> Result<Self, Error> {
        let url = url.trim();
        let (scheme, rest) = url.split_once(':').unwrap_or((url, ""));
        match (scheme, scheme.strip_suffix("+sentinel").unwrap_or(scheme), rest) {
            ("memory", _, "") | ("sqlite", _, ":memory:") => Ok(Self::Memory),
            ("sqlite", _, path) if !path.is_empty() => Ok(Self::Sqlite(Path::new(path.strip_prefix("//").unwrap_or(path)))),
            (_, "redis" | "rediss" | "valkey" | "valkeys", _) => Ok(Self::Valkey(url)),
            // The text is not repeated, since it may hold a password.
            _ => Err(Error::Unusable(
                "the ledger must be `sqlite:PATH`, `redis://HOST`, `rediss://HOST`, `redis+sentinel://HOSTS/NAME` or `memory`".into(),
            )),
        }
    }
}
