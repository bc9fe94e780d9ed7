//! The data plane: everything between an agent's connection and the outside.
//!
//! A [`Gate`] is a policy with its secrets. A [`Run`] is one budget under a gate, and serves a sandbox's listeners.
//! A request only goes down: each group of modules below imports only from the groups after it.

pub mod host;
pub mod inside;
#[doc(hidden)]
pub mod parsers;

mod ingress;

mod call;
mod egress;

mod run;

mod provider;
mod remote;

pub mod journal;

mod upstream;

mod error;

mod secret;

mod refusal;

pub use error::SetupError;
pub use refusal::Refusal;
pub use remote::{RemoteError, RemoteOptions};
pub use run::{Gate, Run};
pub use secret::scrub::SHORTEST_SECRET;
pub use secret::{Environment, bare_secret};
pub use tollgate_ledger::{Raise, random_text};
pub use upstream::identity::JobIdentity;
pub use upstream::{FetchError, HttpClient};

#[cfg(test)]
mod tests {
    use std::path::{Path, PathBuf};

    fn files(path: &Path) -> Vec<PathBuf> {
        let Ok(entries) = path.read_dir() else { return vec![path.with_extension("rs")] };
        entries.flat_map(|entry| files(&entry.unwrap().path())).collect()
    }

    #[test]
    fn imports_only_go_down() {
        let module = |line: &'static str| line.trim_start_matches("pub ").strip_prefix("mod ")?.strip_suffix(';');
        let mut not_below = Vec::new();
        for group in include_str!("lib.rs").split("\n\n").map(|group| group.lines().filter_map(module)) {
            not_below.extend(group.clone());
            for name in group.filter(|name| *name != "host") {
                for file in files(&Path::new(env!("CARGO_MANIFEST_DIR")).join("src").join(name)) {
                    let text = std::fs::read_to_string(&file).unwrap();
                    let upward =
                        not_below.iter().find(|other| **other != name && text.contains(&format!("crate::{other}")));
                    assert_eq!(upward, None, "{}", file.display());
                    // What an agent sends must never become a permit, except through the policy.
                    let makes_permits = text.contains("Operator::of") || text.contains("HttpClient");
                    assert!(!(["ingress", "call", "egress"].contains(&name) && makes_permits), "{}", file.display());
                }
            }
        }
        assert!(not_below.contains(&"refusal"));
    }
}
