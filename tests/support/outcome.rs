//! What a finished run left behind.

use std::{
    fmt, fs,
    path::{Path, PathBuf},
    sync::Arc,
};

use serde_json::Value;
use tempfile::TempDir;

use super::process::read_text;

/// Displays as the status and all the output, for the message of an assertion.
pub(crate) struct Outcome {
    /// 128 plus the signal, if one ended it.
    pub(crate) status: i32,
    pub(crate) stdout: String,
    pub(crate) stderr: String,
    pub(crate) log_dir: PathBuf,
    /// Keeps the logs on disk.
    pub(super) _root: Arc<TempDir>,
}

impl Outcome {
    #[track_caller]
    pub(crate) fn succeeded(self) -> Self {
        self.exited(0)
    }

    #[track_caller]
    pub(crate) fn exited(self, status: i32) -> Self {
        assert_eq!(self.status, status, "{self}");
        self
    }

    #[track_caller]
    pub(crate) fn stdout_json(&self) -> Value {
        serde_json::from_str(&self.stdout).unwrap_or_else(|error| panic!("stdout is not JSON: {error}\n{self}"))
    }

    /// `summary.json`.
    pub(crate) fn summary(&self) -> Value {
        serde_json::from_str(&read_text(&self.log_dir.join("summary.json"))).unwrap()
    }

    pub(crate) fn audit(&self) -> Vec<Value> {
        self.records("audit.jsonl")
    }

    pub(crate) fn usage(&self) -> Vec<Value> {
        self.records("api-proxy-logs/token-usage.jsonl")
    }

    pub(crate) fn events(&self) -> Vec<Value> {
        self.records("api-proxy-logs/event-logs.jsonl")
    }

    /// The sum of the usage records.
    pub(crate) fn credits(&self) -> f64 {
        self.usage().iter().map(|record| record["ai_credits_this_response"].as_f64().unwrap()).sum()
    }

    /// Fails the test if `secret` is in the output or in any log.
    #[track_caller]
    pub(crate) fn assert_hides(&self, secret: &str) {
        assert!(!self.stdout.contains(secret) && !self.stderr.contains(secret), "the secret was printed\n{self}");
        for file in files_under(&self.log_dir) {
            assert!(!read_text(&file).contains(secret), "the secret is in {}", file.display());
        }
    }

    pub(crate) fn records(&self, file: &str) -> Vec<Value> {
        read_text(&self.log_dir.join(file)).lines().map(|line| serde_json::from_str(line).unwrap()).collect()
    }
}

impl fmt::Display for Outcome {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "status {}\n--- stdout\n{}\n--- stderr\n{}", self.status, self.stdout, self.stderr)
    }
}

fn files_under(folder: &Path) -> Vec<PathBuf> {
    let entries = fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    entries.flat_map(|path| if path.is_dir() { files_under(&path) } else { vec![path] }).collect()
}
