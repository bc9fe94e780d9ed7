//! `tollgate report`: the spend and traffic of a run, from its log folder.

use std::path::PathBuf;

use tollgate_runner::Failure;
use tollgate_runner::ecosystems::catalogue_at_hand;
use tollgate_runner::report::{Report, Table, markdown, terminal};
use tollgate_server::{LocalRun, LocalTable};

#[derive(clap::Args)]
pub(crate) struct Args {
    /// The folder that was given as --log-dir
    #[arg(value_name = "DIR")]
    folder: PathBuf,
    #[arg(long, value_enum, default_value = "terminal")]
    format: Format,
    /// Print the smallest policy that would have allowed the run's traffic
    #[arg(long, conflicts_with = "format")]
    suggest: bool,
    /// Cover every run in the folder, not only the last
    #[arg(long)]
    all: bool,
    /// An ecosystem catalogue, for --suggest to take names from [env: TOLLGATE_ECOSYSTEMS]
    #[arg(long, value_name = "FILE")]
    ecosystems: Option<PathBuf>,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Format {
    Terminal,
    /// For a job summary
    Markdown,
    Json,
    /// The console's view of a run, as one file
    Html,
}

pub(crate) fn run(args: &Args) -> Result<u8, Failure> {
    let report = Report::read(&args.folder, args.all)?;
    if report.unreadable_lines > 0 {
        eprintln!("tollgate: {} damaged log lines were left out", report.unreadable_lines);
    }
    let text = match args.format {
        _ if args.suggest => tollgate_policy::suggest(&report.wanted, &catalogue_at_hand(args.ecosystems.as_deref())?),
        Format::Terminal => terminal::full(&report),
        Format::Markdown => markdown::full(&report),
        Format::Html => html(&report),
        Format::Json => serde_json::to_string_pretty(&report).map_err(Failure::internal)? + "\n",
    };
    tollgate_runner::print(&text)?;
    Ok(0)
}

fn html(report: &Report) -> String {
    let table = |(title, Table { heading, rows, text_columns })| LocalTable { title, heading, rows, text_columns };
    let tables = report.agent_tables().map(table).collect();
    LocalRun { summary: &report.summary, spend: &report.spend_by_second, remarks: report.remarks(), tables }.html()
}
