//! The `tollgate` command: arguments and printing.

#![cfg_attr(
    not(target_os = "linux"),
    allow(unused, reason = "no sandbox can exist there, so what follows one is dead")
)]

#[macro_use]
extern crate tollgate_runner;

mod agent;
mod check;
mod compile;
mod completions;
mod doctor;
mod health;
mod init;
mod keys;
mod ledger;
mod login;
mod manage;
mod prices;
mod report;
mod run;
mod runs;
mod serve;
mod workflow;

use std::process::ExitCode;

use clap::{Parser, Subcommand};

/// A small call costs a sixth less with it than with glibc's.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// Run an AI agent that cannot see a real key, reach an unlisted host or spend past its budget.
#[derive(Parser)]
#[command(version)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Run a command in a sandbox, behind the proxy
    Run(run::Args),
    /// Install an agent CLI and open it in that sandbox, or give it a prompt and print its answer
    Agent(Box<agent::Args>),
    /// Run one step of a compiled workflow; lock files call this
    Workflow(workflow::Args),
    /// Run the long-lived proxy, shared or as a sidecar
    Serve(serve::Args),
    /// Watch and steer your runs, or operate a shared proxy
    Runs(runs::Args),
    /// Sign in to a shared proxy, for `run --remote`
    Login(login::Args),
    /// Make, list and revoke long-lived keys for a shared proxy
    Keys(keys::Args),
    /// Back up, restore or copy a shared proxy's ledger
    Ledger(ledger::Args),
    /// Ask a running proxy whether it is ready
    Health(health::Args),
    /// Validate a policy, and say which rule decides a URL
    Check(check::Args),
    /// Keep the prices of models up to date
    #[command(subcommand)]
    Prices(prices::Action),
    /// Show the spend and traffic of a run
    Report(report::Args),
    /// Turn agentic workflows into lock files for GitHub Actions
    Compile(compile::Args),
    /// Set up a repository for agentic workflows, with a working example
    Init(init::Args),
    #[command(flatten)]
    Manage(manage::Action),
    /// Check that this machine can run the sandbox, and say how to fix it if not
    Doctor(doctor::Args),
    /// Print a script that completes commands and flags in a shell
    Completions(completions::Args),
}

fn main() -> ExitCode {
    tollgate_sandbox::enter_if_init();
    let outcome = match Cli::parse().command {
        Command::Run(args) => run::run(args),
        Command::Agent(args) => agent::run(*args),
        Command::Workflow(args) => workflow::run(args),
        Command::Serve(args) => serve::run(args),
        Command::Runs(args) => runs::run(&args),
        Command::Login(args) => login::run(args),
        Command::Keys(args) => keys::run(&args),
        Command::Ledger(args) => ledger::run(&args),
        Command::Health(args) => health::run(&args),
        Command::Check(args) => check::run(&args),
        Command::Prices(action) => prices::run(action),
        Command::Report(args) => report::run(&args),
        Command::Compile(args) => compile::run(&args),
        Command::Init(args) => init::run(&args),
        Command::Manage(action) => manage::run(action),
        Command::Doctor(args) => doctor::run(&args),
        Command::Completions(args) => completions::run(&args),
    };
    ExitCode::from(outcome.unwrap_or_else(|failure| {
        eprintln!("error: {failure}");
        failure.status
    }))
}
