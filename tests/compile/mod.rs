//! `tollgate compile` and `tollgate init`, as a user runs them.

mod command;
mod corpus;
mod install;

use crate::support::{Outcome, Tollgate};

const WORKFLOW: &str = ".github/workflows/w.md";
const LOCK: &str = ".github/workflows/w.lock.yml";

fn source(frontmatter: &str) -> String {
    format!("---\non: issues\n{frontmatter}\n---\nDo it.\n")
}

fn project(frontmatter: &str) -> Tollgate {
    Tollgate::new().env("TOLLGATE_OFFLINE", "1").file(WORKFLOW, source(frontmatter))
}

#[track_caller]
fn compile(project: &Tollgate, flags: &str) -> Outcome {
    project.cli(["compile"].into_iter().chain(flags.split_whitespace()))
}

#[track_caller]
fn read(project: &Tollgate, path: &str) -> String {
    std::fs::read_to_string(project.workspace().join(path)).unwrap()
}

fn yaml(text: &str) -> serde_json::Value {
    serde_saphyr::from_str(text).unwrap()
}
