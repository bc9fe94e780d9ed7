//! What a platform team deploys and watches, with the real programs that they would use.

mod action;
mod chart;
mod cluster;
mod dashboards;
mod image;
mod metrics;
mod release;
mod visits;

use std::ffi::OsStr;
use std::path::{Path, PathBuf};

use crate::support::{Outcome, Running, Tollgate};

fn in_repository(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(path)
}

impl Tollgate {
    /// Starts any program in the scratch project.
    fn launch(&self, program: impl AsRef<OsStr>, arguments: &[&str]) -> Running {
        let mut command = self.outside(program);
        command.args(arguments);
        self.start(command)
    }

    #[track_caller]
    pub(crate) fn finish(&self, program: impl AsRef<OsStr>, arguments: &[&str]) -> Outcome {
        self.launch(program, arguments).wait()
    }
}

fn words(line: &str) -> Vec<&str> {
    line.split_whitespace().collect()
}
