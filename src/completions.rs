//! `tollgate completions`: a script that teaches a shell the commands and flags.

use clap::CommandFactory;
use clap_complete::Shell;
use tollgate_runner::Failure;

#[derive(clap::Args)]
#[command(after_help = "For bash, add this to ~/.bashrc:\n  source <(tollgate completions bash)")]
pub(crate) struct Args {
    shell: Shell,
}

pub(crate) fn run(args: &Args) -> Result<u8, Failure> {
    let mut script = Vec::new();
    clap_complete::generate(args.shell, &mut crate::Cli::command(), "tollgate", &mut script);
    tollgate_runner::print(&String::from_utf8_lossy(&script)).map(|()| 0)
}
