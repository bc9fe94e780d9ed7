//! Reads the count, and runs each part in a network of its own. A check that fails panics.

mod caller;
mod mix;
mod replica;
mod rounds;
mod streams;

use std::{env, process::ExitCode};

use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use tollgate_standin::valkey::Valkey;

use crate::support;

const USUAL_CALLS: usize = 1_000_000;
/// Fewer would not meet every kind of failure.
const FEWEST_CALLS: usize = 10_000;

pub(crate) fn main() -> ExitCode {
    // Cargo adds `--bench`.
    let arguments: Vec<_> = env::args().skip(1).filter(|argument| argument != "--bench").collect();
    let calls = match &arguments[..] {
        [] => Some(USUAL_CALLS),
        [calls] => calls.parse().ok().filter(|calls| *calls >= FEWEST_CALLS),
        _ => None,
    };
    let Some(calls) = calls else {
        eprintln!("The one argument is the number of calls, at least {FEWEST_CALLS}.");
        return ExitCode::from(2);
    };
    if !support::is_isolated() {
        let status = support::in_own_network().args(&arguments).status().expect("unshare is missing");
        return if status.success() { ExitCode::SUCCESS } else { ExitCode::FAILURE };
    }
    let open_files = getrlimit(Resource::Nofile).maximum;
    setrlimit(Resource::Nofile, Rlimit { current: open_files, maximum: open_files }).unwrap();

    let folder = tempfile::tempdir().unwrap();
    let valkey = Valkey::start(folder.path(), &[]).unwrap();
    println!("One server on SQLite");
    rounds::soak(&format!("sqlite:{}", folder.path().join("ledger.db").display()), 1, calls / 2);
    println!("\nTwo replicas on Valkey");
    rounds::soak(&valkey.url(), 2, calls / 2);
    println!("\nOpen streams");
    streams::hold_open(open_files.map_or(usize::MAX, |most| most as usize));
    ExitCode::SUCCESS
}
