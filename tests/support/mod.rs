//! Runs the real `tollgate` binary as a user would.
//!
//! ```text
//! let provider = Provider::replying(|_| Reply::text("hello")).unwrap();
//! let run = Tollgate::new().provider(&provider).flags(["--max-turns", "1"]).sh("curl …").succeeded();
//! assert_eq!(run.usage().len(), 1);
//! ```

pub(crate) mod isolation;
mod outcome;
mod process;
mod terminal;
mod tollgate;
pub(crate) mod tools;

use std::time::{Duration, Instant};

pub(crate) use isolation::isolated;
pub(crate) use outcome::Outcome;
pub(crate) use process::Running;
pub(crate) use terminal::Terminal;
pub(crate) use tollgate::{Tollgate, binary};
pub(crate) use tools::tool;

/// Long enough for a busy machine. No test should come near it.
pub(crate) const PATIENCE: Duration = Duration::from_secs(120);

/// Polls until `condition` holds. Fails the test, naming `what`, if it never does.
#[track_caller]
pub(crate) fn wait_until(what: &str, mut condition: impl FnMut() -> bool) {
    let started = Instant::now();
    while !condition() {
        assert!(started.elapsed() < PATIENCE, "gave up waiting until {what}");
        std::thread::sleep(Duration::from_millis(2));
    }
}

/// Puts workflows through `@actions/workflow-parser`.
#[track_caller]
pub(crate) fn assert_github_parses(project: &Tollgate, files: &[std::path::PathBuf]) {
    let mut node = project.outside(tool("engine-node/bin/node"));
    node.arg(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/workflows/actions/parse.mjs")).args(files);
    node.env("STANDIN_LIBRARIES", tool("actions"));
    project.start(node).wait().succeeded();
}
