//! `tollgate run`: a sandbox, its proxy, a command, and a summary.

use std::ffi::OsString;
use std::path::Path;

use tollgate_engines::BUILT_IN;
use tollgate_runner::Failure;
use tollgate_runner::options::RunOptions;
use tollgate_runner::session::Session;

#[derive(clap::Args)]
pub(crate) struct Args {
    #[command(flatten)]
    options: RunOptions,
    /// The command and its arguments
    #[arg(trailing_var_arg = true, required = true, value_name = "COMMAND")]
    command: Vec<OsString>,
}

pub(crate) fn run(args: Args) -> Result<u8, Failure> {
    let mut policy = args.options.load_policy()?;
    let program = args.command.first().and_then(|program| Path::new(program).file_name()?.to_str());
    args.options.adopt_login(&mut policy, program.unwrap_or_default());
    if let Some(agent) = program.filter(|program| BUILT_IN.contains(program))
        && policy.providers.is_empty()
        && !args.options.needs_no_keys()
    {
        eprintln!(
            "note: no provider has a key for {agent}, and a sign-in inside the sandbox would not work. Set \
             ANTHROPIC_API_KEY, OPENAI_API_KEY or their kin, or sign in to claude or codex outside."
        );
    }
    let session = Session::open(&args.options, policy)?;
    let status = session.run_command(args.command);
    session.close(status).map(|summary| summary.exit_code.unwrap_or_default())
}
