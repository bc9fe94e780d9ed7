//! `tollgate status`, `logs`, `dispatch`, `add` and `update`.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use tollgate_compiler::Host;
use tollgate_runner::manage::logs::Run;
use tollgate_runner::manage::sources::{self, Update};
use tollgate_runner::manage::{self, Hosted, bare_name};
use tollgate_runner::report::Report;
use tollgate_runner::report::terminal::{self, columns};
use tollgate_runner::repository::{Checkout, WORKFLOWS};
use tollgate_runner::{Failure, print};

use crate::compile;

#[derive(clap::Subcommand)]
pub(crate) enum Action {
    /// List the workflows, with the state of each lock and its last run
    Status {
        #[command(flatten)]
        repository: Repository,
        /// Print JSON
        #[arg(long, short)]
        json: bool,
    },
    /// Download the logs of runs on GitHub, and show what they spent
    Logs {
        /// Only this workflow's runs
        workflow: Option<String>,
        /// Report on this one run
        #[arg(long, value_name = "ID", conflicts_with_all = ["workflow", "count"])]
        run: Option<u64>,
        /// How many of the newest runs
        #[arg(long, short, value_name = "N", default_value = "10")]
        count: usize,
        /// Where the logs go [default: .github/aw/logs]
        #[arg(long, short, value_name = "DIR")]
        output: Option<PathBuf>,
        #[command(flatten)]
        repository: Repository,
        /// Print JSON
        #[arg(long, short)]
        json: bool,
    },
    /// Start a workflow on GitHub
    Dispatch {
        /// The workflow's name
        workflow: String,
        /// One of its inputs
        #[arg(long, value_name = "NAME=VALUE")]
        input: Vec<String>,
        /// The branch or tag to run [default: the default branch]
        #[arg(long = "ref", value_name = "REF")]
        reference: Option<String>,
        #[command(flatten)]
        repository: Repository,
    },
    /// Copy a workflow from another repository, pinned to its commit, and compile it
    Add {
        /// Such as githubnext/agentics/ci-doctor
        #[arg(value_name = "OWNER/REPOSITORY/NAME[@REF]")]
        source: String,
        /// Its name here
        #[arg(long, short)]
        name: Option<String>,
    },
    /// Bring added workflows up to date, keeping your edits, and compile them
    Update {
        /// Their names [default: all that have a `source`]
        workflows: Vec<String>,
        /// The branch, tag or commit to move to
        #[arg(long = "ref", value_name = "REF", default_value = "HEAD")]
        reference: String,
    },
}

#[derive(clap::Args)]
#[command(about = None, long_about = None)]
pub(crate) struct Repository {
    /// The repository on GitHub [default: the git remote's]
    #[arg(long, short, value_name = "OWNER/NAME")]
    repo: Option<String>,
}

impl Repository {
    fn open(&self) -> Result<Hosted, Failure> {
        Hosted::open(self.repo.as_deref())
    }
}

pub(crate) fn run(action: Action) -> Result<u8, Failure> {
    let checkout = Checkout::around(Path::new("."))?;
    let text = match action {
        Action::Status { repository, json } => status(&checkout, &repository, json),
        Action::Logs { workflow, run, count, output, repository, json } => {
            let (hosted, into) = (repository.open()?, output.unwrap_or_else(|| checkout.root.join(".github/aw/logs")));
            let runs = match run {
                Some(id) => vec![hosted.download_one(id, &into)?],
                None => hosted.download_newest(workflow.as_deref(), count, &into)?,
            };
            eprintln!("tollgate: the logs are in {}", into.display());
            if json { format!("{:#}\n", serde_json::json!(runs)) } else { spending(&runs, run.is_some())? }
        }
        Action::Dispatch { workflow, input, reference, repository } => {
            let page = repository.open()?.dispatch(&workflow, reference.as_deref(), manage::inputs(&input)?)?;
            format!("Started {}. Its runs are at {page}\n", bare_name(&workflow))
        }
        Action::Add { source, name } => {
            return compile(&checkout, &[sources::add(&checkout, &source, name.as_deref())?]);
        }
        Action::Update { workflows, reference } => return update(&checkout, &workflows, &reference),
    };
    print(&text).map(|()| 0)
}

fn status(checkout: &Checkout, repository: &Repository, json: bool) -> String {
    let mut statuses = manage::statuses(checkout);
    if let Err(why) = repository.open().and_then(|hosted| hosted.complete(&mut statuses)) {
        eprintln!("note: runs are left out: {why}");
    }
    if json {
        return format!("{:#}\n", serde_json::json!(statuses));
    }
    let shown = |value: Option<String>| value.unwrap_or("-".into());
    let rows = statuses.into_iter().map(|it| [it.workflow, it.lock.into(), shown(it.state), shown(it.last_run)]);
    columns(&["Workflow", "Lock", "On GitHub", "Last run"], rows, 4)
}

fn spending(runs: &[Run], in_full: bool) -> Result<String, Failure> {
    let row = |run: &Run| {
        let known = |figure: String| if run.logs.is_empty() { "-".into() } else { figure };
        let (turns, credits) = (known(run.turns.to_string()), known(format!("{:.2}", run.ai_credits)));
        [run.id.to_string(), run.workflow.clone(), run.created_at.clone(), run.outcome.clone(), turns, credits]
    };
    let mut parts =
        vec![columns(&["Run", "Workflow", "Started", "Result", "Turns", "AI credits"], runs.iter().map(row), 4)];
    if in_full {
        for folder in runs.iter().flat_map(|run| &run.logs) {
            parts.push(terminal::full(&Report::read(folder, false)?));
        }
    } else {
        let mut totals = BTreeMap::<&str, (u64, f64)>::new();
        for run in runs {
            let (count, credits) = totals.entry(&run.workflow).or_default();
            (*count, *credits) = (*count + 1, *credits + run.ai_credits);
        }
        let rows = totals
            .iter()
            .map(|(name, (count, credits))| [name.to_string(), count.to_string(), format!("{credits:.2}")]);
        parts.push(columns(&["Workflow", "Runs", "AI credits"], rows, 1));
    }
    Ok(parts.join("\n"))
}

fn update(checkout: &Checkout, named: &[String], reference: &str) -> Result<u8, Failure> {
    let mut paths = Vec::from_iter(named.iter().map(|name| format!("{WORKFLOWS}/{}.md", bare_name(name))));
    if named.is_empty() {
        paths.extend(checkout.list(WORKFLOWS).into_iter().filter(|path| path.ends_with(".md")));
    }
    let (mut moved, mut has_failed) = (Vec::new(), false);
    for path in paths {
        let fault = match sources::update(checkout, &path, reference) {
            Ok(Update::Local) if named.is_empty() => continue,
            Ok(Update::Local) => "it has no `source` to update from".into(),
            Ok(Update::Current) => {
                eprintln!("{path} is up to date");
                continue;
            }
            Ok(Update::Moved(commit, conflicts)) if conflicts.is_empty() => {
                eprintln!("{path} is now at {commit}");
                moved.push(path);
                continue;
            }
            Ok(Update::Moved(_, conflicts)) => {
                format!(
                    "your edits conflict with its source's. Resolve the markers in {}, then compile.",
                    conflicts.join(", ")
                )
            }
            Err(failure) => failure.to_string(),
        };
        eprintln!("error: {path}: {fault}");
        has_failed = true;
    }
    Ok(if moved.is_empty() { 0 } else { compile(checkout, &moved)? }.max(has_failed.into()))
}

fn compile(checkout: &Checkout, paths: &[String]) -> Result<u8, Failure> {
    let workflows = paths.iter().map(|path| checkout.root.join(path)).collect();
    compile::run(&compile::Args { workflows, ..compile::Args::default() })
}
