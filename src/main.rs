//! The `tollgate` command: arguments, wiring and printing.

#![expect(clippy::print_stderr, reason = "this is the one crate that talks to the user")]

mod check;
mod ecosystems;
mod failure;
mod fetch;
mod policy_args;

use std::process::ExitCode;

use clap::{Parser, Subcommand};

/// Run an AI agent that cannot see a real key, reach an unlisted host or spend past its budget.
#[derive(Parser)]
#[command(version)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Validate a policy, and say which rule decides a URL
    Check(check::Args),
}

fn main() -> ExitCode {
    let outcome = match Cli::parse().command {
        Command::Check(args) => check::run(&args),
    };
    outcome.unwrap_or_else(|failure| {
        eprintln!("error: {failure}");
        failure.exit_code()
    })
}
