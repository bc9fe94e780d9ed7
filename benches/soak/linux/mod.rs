//! Runs each part in a network of its own. A check that fails panics.

mod caller;
mod mix;
mod replica;
mod rounds;
mod streams;

use tollgate_standin::valkey::Replicated;

use crate::common::{self, machine};

/// Fewer would not meet every kind of failure.
const FEWEST_CALLS: i64 = 10_000;

/// Puts Tollgate through many calls while things fail. TOLLGATE_BINARY names another build to try.
#[derive(clap::Parser)]
struct Options {
    #[arg(default_value_t = 1_000_000, value_parser = clap::value_parser!(u32).range(FEWEST_CALLS..))]
    calls: u32,
    /// Run one part
    #[arg(long)]
    only: Option<Part>,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Part {
    Sqlite,
    Valkey,
    Streams,
}

pub(crate) fn main() {
    let options: Options = common::isolate();
    let (is_wanted, calls) = (|part| options.only.is_none_or(|only| only == part), options.calls as usize / 2);
    let folder = tempfile::tempdir().unwrap();
    let valkey = is_wanted(Part::Valkey).then(|| Replicated::start(folder.path()).unwrap());
    println!("{}", machine::description());
    if is_wanted(Part::Sqlite) {
        println!("\nOne server on SQLite");
        rounds::soak(&format!("sqlite:{}", folder.path().join("ledger.db").display()), None, calls);
    }
    if let Some(valkey) = valkey {
        println!("\nTwo replicas on Valkey, with Sentinel");
        rounds::soak(&valkey.url(), Some(valkey), calls);
    }
    if is_wanted(Part::Streams) {
        println!("\nOpen streams");
        streams::on_serve();
        streams::on_run();
    }
}
