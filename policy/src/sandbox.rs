//! `[sandbox]`: what the command of `run` and `agent` may use of this machine.

use std::num::{NonZeroU16, NonZeroU64};
use std::path::PathBuf;
use std::str::FromStr;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use tollgate_diagnostics::Diagnostic;

use crate::resolve::{Context, values};
use crate::source::Source;

/// What the command may use of this machine. Each key is also a flag of `run` and `agent`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, expecting = "a table")]
pub struct SandboxTable {
    /// More paths that the command may read.
    pub read: Vec<String>,
    /// More paths that it may write.
    pub write: Vec<String>,
    /// Large folders that hold no key, whose search a run need not wait for.
    #[serde(rename = "skip-search")]
    pub skip_search: Vec<String>,
    /// Variables to pass in, as `NAME` or `NAME=VALUE`.
    pub env: Vec<String>,
    pub home: Option<HomeKind>,
    /// Ports of servers inside to show on this machine's loopback.
    pub publish: Vec<NonZeroU16>,
    /// Most memory for the whole sandbox, such as `8G`. The run is refused where this cannot be enforced.
    pub memory: Option<String>,
    /// Most processes and threads at once. The default is 4096.
    pub processes: Option<NonZeroU64>,
}

/// The home of `run`'s command. The default is `project` on a terminal, and otherwise `empty`.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum HomeKind {
    /// Conversations and caches last until the next run in the same folder.
    Project,
    Empty,
}

impl FromStr for HomeKind {
    type Err = serde::de::value::Error;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        Self::deserialize(serde::de::value::StrDeserializer::new(text))
    }
}

#[derive(Clone, Debug, Default)]
pub struct SandboxSettings {
    pub read: Vec<PathBuf>,
    pub write: Vec<PathBuf>,
    pub skip_search: Vec<PathBuf>,
    pub env: Vec<String>,
    /// Read-only files to make inside, with the settings of the user's package managers.
    pub files: Vec<(PathBuf, Vec<u8>)>,
    pub home: Option<HomeKind>,
    pub publish: Vec<NonZeroU16>,
    pub memory: Option<ByteSize>,
    pub processes: Option<NonZeroU64>,
}

impl SandboxSettings {
    pub(crate) fn apply(&mut self, source: &Source, context: Context<'_>) -> Result<(), Diagnostic> {
        let (table, at) = (&source.document.sandbox, source.at("sandbox"));
        if let Some(text) = &table.memory {
            self.memory = Some(
                at.child("memory").check(text.parse().map_err(|error: BadSize| Diagnostic::new(error.to_string())))?,
            );
        }
        for (key, named, paths) in [
            ("read", &table.read, &mut self.read),
            ("write", &table.write, &mut self.write),
            ("skip-search", &table.skip_search, &mut self.skip_search),
        ] {
            for (text, at) in at.items(key, named) {
                paths.push(at.check(values::path(text, source, context))?);
            }
        }
        self.env.extend_from_slice(&table.env);
        self.publish.extend_from_slice(&table.publish);
        self.home = table.home.or(self.home);
        self.processes = table.processes.or(self.processes);
        Ok(())
    }
}

/// An amount of memory. Its units are powers of 1,024, however they are spelled.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct ByteSize(u64);

#[derive(Debug, thiserror::Error)]
#[error("this is not a size of 16M or more; write it like 512M or 8G")]
pub struct BadSize;

impl ByteSize {
    pub fn bytes(self) -> u64 {
        self.0
    }
}

impl FromStr for ByteSize {
    type Err = BadSize;

    fn from_str(text: &str) -> Result<Self, BadSize> {
        let text = text.trim().to_ascii_lowercase();
        let text = text.trim_end_matches('b').trim_end_matches('i');
        let mut units = [('k', 10), ('m', 20), ('g', 30), ('t', 40)].into_iter();
        let (number, shift) =
            units.find_map(|(unit, shift)| Some((text.strip_suffix(unit)?, shift))).unwrap_or((text, 0));
        let bytes = number.trim().parse::<f64>().map_err(|_| BadSize)? * (1u64 << shift) as f64;
        (f64::from(16 << 20)..1e18).contains(&bytes).then_some(Self(bytes as u64)).ok_or(BadSize)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_size_is_taken_as_people_write_it() {
        for text in ["1.5G", "1536m", " 1.5 GiB", "1536MB", "1610612736"] {
            assert_eq!(text.parse::<ByteSize>().unwrap().bytes(), 1536 << 20, "{text}");
        }
        assert!(["8", "-1G", "", "G", "NaN", "8 gigs"].iter().all(|text| text.parse::<ByteSize>().is_err()));
    }
}
