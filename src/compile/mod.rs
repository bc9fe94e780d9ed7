//! `tollgate compile`: workflows to lock files.

mod results;
mod watch;

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use tollgate_compiler::{CompileResult, Compiled, Diagnostic, Location, Lock, Maker, Options};
use tollgate_runner::Failure;
use tollgate_runner::options::variable;
use tollgate_runner::repository::{Checkout, WORKFLOWS};

use self::results::Results;

const NEWER_THAN_ACTIONLINT: &[&str] = &[
    "-ignore",
    r#"scope "(copilot-requests|vulnerability-alerts|code-quality)"|key "queue" for "concurrency"|key "cache-mode""#,
];

#[derive(Default, clap::Args)]
pub(crate) struct Args {
    /// Names or files [default: every workflow in the folder]
    #[arg(value_name = "WORKFLOW")]
    pub workflows: Vec<PathBuf>,
    /// The folder of workflows [default: .github/workflows]
    #[arg(long, short, value_name = "DIR")]
    pub dir: Option<PathBuf>,
    /// Apply every strict rule, even to a workflow with `strict: false`
    #[arg(long)]
    pub strict: bool,
    /// Also read each lock back, and compare it with what was meant
    #[arg(long)]
    pub validate: bool,
    /// Write nothing
    #[arg(long)]
    pub no_emit: bool,
    /// Write nothing, and fail if a lock is missing or stale
    #[arg(long, conflicts_with_all = ["approve", "purge", "watch"])]
    pub check: bool,
    /// Accept the new secrets and actions
    #[arg(long)]
    pub approve: bool,
    /// Print the results as JSON
    #[arg(long, short)]
    pub json: bool,
    /// Compile again whenever a file changes
    #[arg(long, short)]
    pub watch: bool,
    /// Delete the locks whose workflow is gone
    #[arg(long, conflicts_with_all = ["workflows", "no_emit"])]
    pub purge: bool,
    /// Use this engine in place of each workflow's own
    #[arg(long, short, value_name = "ID")]
    pub engine: Option<String>,
    /// Make safe outputs previews
    #[arg(long)]
    pub staged: bool,
    /// Stop at the first workflow that fails
    #[arg(long)]
    pub fail_fast: bool,
    /// What schedules are scattered by [default: owner/name of the git remote]
    #[arg(long, value_name = "TEXT")]
    pub schedule_seed: Option<String>,
    /// Count a relative `stop-after` from now again
    #[arg(long)]
    pub refresh_stop_time: bool,
    /// Look up the commits of actions again
    #[arg(long)]
    pub force_refresh_action_pins: bool,
    /// Do not ask GitHub for imports or the commits of actions
    #[arg(long, env = "TOLLGATE_OFFLINE", value_parser = clap::builder::FalseyValueParser::new())]
    pub offline: bool,
    /// Ecosystem catalogue to use instead of downloading gh-aw's [env: TOLLGATE_ECOSYSTEMS]
    #[arg(long, value_name = "FILE")]
    pub ecosystems: Option<PathBuf>,
    /// Run actionlint on the locks
    #[arg(long, conflicts_with = "no_emit")]
    pub actionlint: bool,
    /// Run zizmor on the locks
    #[arg(long, conflicts_with = "no_emit")]
    pub zizmor: bool,
    #[command(flatten)]
    pub usual: AlwaysSo,
}

/// gh-aw's flags for what Tollgate does anyway, so that existing scripts keep working.
#[derive(Default, clap::Args)]
#[command(about = None, long_about = None)]
pub(crate) struct AlwaysSo {
    #[arg(long, hide = true)]
    no_check_update: bool,
    #[arg(long, hide = true)]
    allow_action_refs: bool,
    #[arg(long, hide = true)]
    stats: bool,
    #[arg(long, short, hide = true)]
    verbose: bool,
}

pub(crate) fn run(args: &Args) -> Result<u8, Failure> {
    if args.watch { watch::watch(args) } else { compile_all(args) }
}

impl Args {
    fn folder(&self) -> Result<PathBuf, Failure> {
        let root = || Checkout::around(Path::new(".")).map(|checkout| checkout.root);
        match &self.dir {
            Some(dir) if dir.is_dir() => Ok(dir.clone()),
            other => Ok(root()?.join(other.as_deref().unwrap_or(Path::new(WORKFLOWS)))),
        }
    }

    fn files(&self) -> Result<Vec<PathBuf>, Failure> {
        let folder = self.folder()?;
        if self.workflows.is_empty() {
            return listed(&folder, ".md");
        }
        let find = |name: &PathBuf| {
            let with_extension = PathBuf::from(format!("{}.md", name.to_string_lossy().trim_end_matches(".lock.yml")));
            let places = [with_extension.clone(), folder.join(with_extension), name.clone(), folder.join(name)];
            match places.into_iter().find(|file| file.is_file()) {
                None if name.is_dir() => listed(name, ".md"),
                found => Ok(vec![found.unwrap_or_else(|| name.clone())]),
            }
        };
        Ok(self.workflows.iter().map(find).collect::<Result<Vec<_>, _>>()?.concat())
    }

    /// The settings for the workflows of one repository.
    fn open(&self, checkout: Checkout) -> (Checkout, Options) {
        let checkout = checkout.with_ecosystems(self.ecosystems.as_deref());
        if self.offline {
            checkout.go_offline();
        }
        let options = Options {
            strict: self.strict,
            validate: self.validate || self.check,
            approve: self.approve,
            engine: self.engine.clone(),
            staged: self.staged,
            schedule_seed: self.schedule_seed.clone(),
            now: jiff::Timestamp::now(),
            refresh_stop_time: self.refresh_stop_time,
            refresh_pins: self.force_refresh_action_pins,
            default_max_turns: variable("GH_AW_DEFAULT_MAX_TURNS"),
        };
        (checkout, options)
    }
}

fn listed(folder: &Path, ending: &str) -> Result<Vec<PathBuf>, Failure> {
    let entries = fs::read_dir(folder).map_err(|error| {
        Failure::usage(format!("cannot list {}: {error}. `tollgate init` sets up a repository.", folder.display()))
    })?;
    let is_wanted = |name: &str| name.ends_with(ending) && !name.starts_with('.');
    let entries = entries.flatten().filter(|entry| is_wanted(&entry.file_name().to_string_lossy()));
    let mut files = Vec::from_iter(entries.map(|entry| entry.path()));
    files.sort();
    Ok(files)
}

fn compile_all(args: &Args) -> Result<u8, Failure> {
    let mut results = Results::new(args.json);
    let mut repository: Option<(Checkout, Options)> = None;
    let mut locks = Vec::new();
    for file in args.files()? {
        let (found, path) = Checkout::holding(&file)?;
        let same = repository.take().filter(|(known, _)| known.root == found.root);
        let (checkout, options) = repository.insert(same.unwrap_or_else(|| args.open(found)));
        let mut compiled = tollgate_compiler::compile(&path, checkout, options);
        match &compiled.outcome {
            // Such as a README beside the workflows.
            CompileResult::Prose if args.workflows.is_empty() && !file.with_extension("lock.yml").exists() => continue,
            CompileResult::Component if file.with_extension("lock.yml").exists() => {
                let (message, hint) = ("this has no `on`, yet its old lock still runs", "add `on`, or delete the lock");
                compiled.diagnostics.push(Diagnostic::new(message).hint(hint).at(Location::Named(path.clone())));
            }
            CompileResult::Lock(lock) => {
                locks.push(checkout.root.join(&lock.path));
                let stale = deliver(lock, checkout, args)?;
                compiled.diagnostics.extend(stale);
            }
            _ => {}
        }
        results.add(&path, &compiled, !args.no_emit && !args.check);
        if args.fail_fast && has_failed(&compiled) {
            break;
        }
    }
    if args.purge {
        purge(&args.folder()?)?;
    }
    let mut passed = results.finish()?;
    for (program, _) in
        [("actionlint", args.actionlint), ("zizmor", args.zizmor)].iter().filter(|(_, on)| *on && !locks.is_empty())
    {
        let allowance = if *program == "actionlint" { NEWER_THAN_ACTIONLINT } else { &[] };
        let status = Command::new(program).args(allowance).args(&locks).stdout(std::io::stderr()).status();
        passed &= status.map_err(|error| Failure::usage(format!("cannot run {program}: {error}")))?.success();
    }
    Ok(u8::from(!passed))
}

fn has_failed(compiled: &Compiled) -> bool {
    compiled.diagnostics.iter().any(Diagnostic::is_error)
}

/// Writes what has changed, the lock last. With `--check`, returns that as errors.
fn deliver(lock: &Lock, checkout: &Checkout, args: &Args) -> Result<Vec<Diagnostic>, Failure> {
    let side_files = lock.side_files.iter().map(|(path, content)| (path, content.as_slice()));
    let mut stale = Vec::new();
    for (path, content) in side_files.chain([(&lock.path, lock.text.as_bytes())]) {
        if checkout.holds(path, content) {
            continue;
        }
        if args.check {
            let state = if checkout.root.join(path).exists() { "stale" } else { "missing" };
            let fault = Diagnostic::new(format!("{path} is {state}")).hint("run `tollgate compile`, and commit it");
            stale.push(fault.at(Location::Named(path.to_string())));
        } else if !args.no_emit {
            checkout.write(path, content)?;
        }
    }
    Ok(stale)
}

/// A lock that no compiler wrote is left alone.
fn purge(folder: &Path) -> Result<(), Failure> {
    for lock in listed(folder, ".lock.yml")? {
        let is_generated = fs::read_to_string(&lock).is_ok_and(|text| Maker::of(&text) != Maker::Unknown);
        if is_generated && !lock.with_extension("").with_extension("md").exists() {
            fs::remove_file(&lock)
                .map_err(|error| Failure::internal(format!("cannot delete {}: {error}", lock.display())))?;
            eprintln!("deleted {}", lock.display());
        }
    }
    Ok(())
}
