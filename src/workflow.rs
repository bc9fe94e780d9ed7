//! `tollgate workflow`: the steps of a lock file.

use tollgate_compiler::Step;
use tollgate_runner::Failure;
use tollgate_runner::steps::{Job, activate, agent, apply, call, conclude, detect, prepare};

#[derive(clap::Args)]
pub(crate) struct Args {
    #[command(subcommand)]
    command: Command,
}

#[derive(clap::Subcommand)]
enum Command {
    /// Decide whether the run goes ahead
    Gate,
    /// Check the daily budget and the lock, acknowledge the event, and assemble the prompt
    Activate {
        /// Check the gates first
        #[arg(long)]
        gate: bool,
    },
    /// Make the runner and the workspace ready, and install the engine
    Prepare {
        /// For threat detection
        #[arg(long)]
        detection: bool,
    },
    /// Check out the pull request's branch, unless it is a fork's
    Switch,
    /// Run the agent, and record what it asks for
    Agent,
    /// Have a second model look for threats in what the agent asks for
    Detect,
    /// Check the agent's artifacts again, and lay them out for the steps that upload them
    Artifacts,
    /// Check the agent's requests again, and write them to GitHub
    Apply,
    /// Check what the agent left in its memory, and keep it
    SaveMemory { kind: apply::MemoryKind },
    /// Update the status comment, unlock the issue, and report a failure
    Conclude,
    /// Close the issues, pull requests and discussions that have expired
    Expire,
    /// Call an MCP server from inside the sandbox
    #[command(hide = true, disable_help_flag = true)]
    Call {
        url: String,
        #[arg(trailing_var_arg = true, allow_hyphen_values = true)]
        words: Vec<String>,
    },
}

pub(crate) fn run(args: Args) -> Result<u8, Failure> {
    match args.command {
        Command::Gate => activate::gate(&Job::load(Step::Gate)?).map(|_| 0),
        Command::Activate { gate } => activate::run(gate),
        Command::Prepare { detection: false } => prepare::for_agent(&Job::load(Step::Prepare)?),
        Command::Prepare { detection: true } => prepare::for_detection(&Job::load(Step::PrepareDetection)?),
        Command::Switch => prepare::switch(&Job::load(Step::Switch)?),
        Command::Agent => agent::step(),
        Command::Detect => detect::step(Job::load(Step::Detect)?),
        Command::Artifacts => apply::artifacts(&Job::load(Step::Apply)?),
        Command::Apply => apply::step(Job::load(Step::Apply)?),
        Command::SaveMemory { kind } => apply::save_memory(&Job::load(Step::SaveMemory)?, kind),
        Command::Conclude => conclude::run(&Job::load(Step::Conclude)?),
        Command::Expire => apply::expire(),
        Command::Call { url, words } => call::run(&url, &words),
    }
}
