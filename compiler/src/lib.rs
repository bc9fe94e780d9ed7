//! Agentic workflows, from Markdown to a lock file, and the parts of a run that share their syntax. No I/O.
//!
//! A compile has four stages: `source` and `yaml` parse, `resolve` merges the imports, `check` makes a typed workflow,
//! and `emit` writes the lock.

mod check;
mod differences;
mod emit;
mod expression;
mod host;
mod local;
pub mod plan;
pub mod prompt;
mod report;
mod resolve;
mod review;
mod setup;
mod source;
mod yaml;

use std::collections::BTreeMap;

pub use emit::{MAINTENANCE_FILE, Maker};
pub use host::{Files, Host, PINS_FILE};
pub use local::{Local, local};
pub use plan::{Loaded, Plan, Step};
pub use review::APPROVALS_FILE;
pub use setup::SETUP_FILE;
pub use source::MAX_FILE_BYTES;
pub use tollgate_diagnostics::{Diagnostic, Location, Severity};

use crate::check::Workflow;
use crate::host::Workspace;
use crate::report::Report;
use crate::setup::Setup;
use crate::source::Source;
use crate::yaml::Node;

/// Looks up a variable of the environment. One that is set and empty is `Some`.
pub type Env<'a> = &'a dyn Fn(&str) -> Option<String>;

#[derive(Clone, Debug, Default)]
pub struct Options {
    /// Overrides `strict: false`.
    pub strict: bool,
    /// Read the lock and its plan back, and compare them with what was meant.
    pub validate: bool,
    /// Accept new secrets and actions.
    pub approve: bool,
    /// Replaces the workflow's engine.
    pub engine: Option<String>,
    /// Turn safe outputs into previews.
    pub staged: bool,
    /// What schedules are scattered by, in place of [`Host::slug`].
    pub schedule_seed: Option<String>,
    /// What a relative `stop-after` counts from.
    pub now: jiff::Timestamp,
    pub refresh_stop_time: bool,
    /// Look up the author's actions again, even those that are pinned on record.
    pub refresh_pins: bool,
    /// `GH_AW_DEFAULT_MAX_TURNS`
    pub default_max_turns: Option<String>,
}

#[derive(Debug)]
pub struct Compiled {
    pub outcome: CompileResult,
    /// Errors come last.
    pub diagnostics: Vec<Diagnostic>,
}

#[derive(Debug)]
pub enum CompileResult {
    Lock(Box<Lock>),
    /// The file has no trigger, so it is only for importing.
    Component,
    /// The file has no frontmatter. A diagnostic says so.
    Prose,
    Failed,
}

#[derive(Debug)]
pub struct Lock {
    pub path: String,
    pub text: String,
    /// To be written with it: cached imports, pins, approvals and the maintenance workflow.
    pub side_files: BTreeMap<String, Vec<u8>>,
    pub labels: Vec<String>,
    /// It takes Tollgate's source from a repository variable.
    pub needs_source_variable: bool,
    /// If it replaces a lock of gh-aw's: what will behave differently.
    pub differences: Vec<&'static str>,
}

/// `path` starts at the repository's root.
pub fn compile(path: &str, host: &dyn Host, options: &Options) -> Compiled {
    let (report, workspace) = (Report::default(), Workspace::new(host));
    let outcome = read(path, &workspace, options, &report).and_then(|(workflow, setup)| {
        let (node, text) = emit::lock(&workflow, &setup, &workspace, options, &report).ok_or(CompileResult::Failed)?;
        let differences = review::review(&workflow, &node, &workspace, options.approve, &report);
        let (path, needs_source_variable) = (workflow.plan.workflow.lock_file(), setup.source.is_none());
        let (labels, side_files) = (workflow.labels, workspace.into_added());
        Ok(Lock { path, text, side_files, labels, needs_source_variable, differences })
    });
    let outcome = match outcome {
        Err(CompileResult::Prose) => CompileResult::Prose,
        _ if report.failed() => CompileResult::Failed,
        Ok(lock) => CompileResult::Lock(lock.into()),
        Err(other) => other,
    };
    Compiled { outcome, diagnostics: report.finish() }
}

/// Every stage but the last.
fn read(
    path: &str,
    workspace: &Workspace<'_>,
    options: &Options,
    report: &Report,
) -> Result<(Workflow, Setup), CompileResult> {
    let source = Source::open(path, workspace, report).ok_or(CompileResult::Failed)?;
    if !source.has_frontmatter() || source.has_blank_frontmatter() {
        let hint = "start the file with its settings, between two lines of `---`";
        report.error(source.span(0..source.text.len()), "the workflow has no frontmatter", hint);
        let looks_like_one = source.text.lines().any(|line| line.starts_with("on:"));
        return Err(if looks_like_one { CompileResult::Failed } else { CompileResult::Prose });
    }
    let frontmatter = Node::clone(&*source.frontmatter(report).ok_or(CompileResult::Failed)?);
    if !resolve::has_trigger(&frontmatter) {
        resolve::check_component(frontmatter, report);
        return Err(CompileResult::Component);
    }
    let setup = Setup::read(workspace, report);
    let resolved = resolve::resolve(path, frontmatter, options.strict, workspace, report);
    let workflow = check::check(path, resolved, (options, &setup), workspace, report);
    if report.failed() { Err(CompileResult::Failed) } else { Ok((workflow, setup)) }
}
