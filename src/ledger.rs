//! `tollgate ledger`: backs a shared proxy's ledger up, restores it, or copies it to another store.

use std::path::PathBuf;

use tollgate_policy::Document;
use tollgate_runner::options::{PolicyArgs, variable};
use tollgate_runner::{Failure, print, runtime};
use tollgate_server::LedgerAddress;

use crate::serve::{default_ledger_file, failure};

#[derive(clap::Args)]
#[command(after_help = "A store's password is read from TOLLGATE_LEDGER_PASSWORD, or where the policy says.\n\
                        Exit status: 0 done, 2 refused with nothing changed, 125 a store is out of reach.")]
pub(crate) struct Args {
    #[command(subcommand)]
    action: Action,
    /// The server's policy file, to find its ledger in
    #[arg(long, global = true, value_name = "FILE")]
    policy: Option<PathBuf>,
    /// The server's ledger [default: the policy's, or sqlite:tollgate.db]
    #[arg(long, global = true, value_name = "URL", env = "TOLLGATE_LEDGER", hide_env_values = true)]
    ledger: Option<String>,
}

#[derive(clap::Subcommand)]
enum Action {
    /// Write the ledger to a file, or to stdout with '-'. Servers may go on using it
    Backup { file: PathBuf },
    /// Fill the ledger from a backup, with its tokens and keys revoked. It must be empty, and no server may be using it
    Restore {
        file: PathBuf,
        /// Let the backup's tokens and keys work, even those that were revoked after it
        #[arg(long)]
        keep_tokens: bool,
    },
    /// Copy the ledger into an empty store that no server uses
    Copy {
        #[arg(long, value_name = "URL")]
        to: String,
    },
}

pub(crate) fn run(args: &Args) -> Result<u8, Failure> {
    let mut flags = Document::default();
    flags.server.ledger = args.ledger.clone().filter(|url| !url.trim().is_empty());
    let settings = PolicyArgs::of_file(args.policy.clone()).server_settings(flags)?;
    let ledger =
        LedgerAddress::new(&settings, &default_ledger_file(args.policy.as_deref()), &variable).map_err(failure)?;
    let done = runtime::wait_for(async {
        match &args.action {
            Action::Backup { file } => ledger.back_up(file).await,
            Action::Restore { file, keep_tokens } => ledger.restore(file, *keep_tokens).await,
            Action::Copy { to } => ledger.copy_to(to).await,
        }
    });
    let moved = done.map_err(Failure::internal)?.map_err(failure)?;
    match &args.action {
        Action::Backup { file } if file.as_os_str() == "-" => return Ok(0),
        Action::Copy { .. } if moved.was_in_use => {
            eprintln!("warning: a server is using the ledger, and what it spends from now on is not in the copy");
        }
        _ => {}
    }
    let runs = if moved.runs == 1 { "run" } else { "runs" };
    print(&format!("Copied the totals, the history and {} {runs}.\n", moved.runs))?;
    if moved.revoked > 0 {
        print(&format!(
            "Revoked the runs and keys that were live ({}), since the backup cannot tell which were revoked after it. \
             Make new keys, or restore into another empty ledger with --keep-tokens.\n",
            moved.revoked
        ))?;
    }
    Ok(0)
}
