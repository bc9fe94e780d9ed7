//! Fills a ledger, and measures a server on each store.

mod calls;

use std::path::Path;
use std::time::{Duration, Instant};

use tollgate_standin::provider::{Config, Provider};
use tollgate_standin::valkey::Valkey;

use crate::common::{self, machine};
use crate::scene::{Server, project};
use crate::support::Tollgate;

const REPEATS: usize = 5;
/// A server reads its ledger in the background from 5 seconds after its start.
const READING_STARTS: Duration = Duration::from_secs(6);
/// A page shares its reading of today with those that follow for 5 seconds, and none that is timed may gain from that.
const READING_AGES: Duration = Duration::from_millis(5100);
const PAGES: [(&str, &str); 9] = [
    ("Today", "/"),
    ("30 days", "/?days=30"),
    ("A year", "/?days=365"),
    ("A year by model", "/?days=365&by=model"),
    ("A team's year", "/?days=365&team=team-7"),
    ("A repository's year", "/?days=365&repository=acme/service-7"),
    ("All runs by credits, page 3,000", "/?days=365&runs-sort=-ai_credits&runs-page=3000"),
    ("A search of all runs", "/?q=9000000777"),
    ("A run", "/runs/000000009e3779b1"),
];

/// Times the console over a large ledger. TOLLGATE_BINARY names another build to try.
#[derive(clap::Parser)]
struct Options {
    #[arg(long, default_value_t = 365)]
    days: u32,
    #[arg(long, default_value_t = 2000)]
    repositories: u32,
    #[arg(long, default_value_t = 100_000)]
    runs: u32,
    /// Rounds of calls with and without a page open. Each takes 45 seconds
    #[arg(long, default_value_t = 3)]
    rounds: usize,
    /// Measure one store
    #[arg(long, value_parser = ["sqlite", "valkey"])]
    only: Option<String>,
}

pub(crate) fn main() {
    let options: Options = common::isolate();
    println!("{}", machine::description());
    let provider = Provider::start(Config { record: false, ..Config::default() }).unwrap();
    let project = project(&provider).policy("budget = { max-turns = -1, max-ai-credits = -1 }");
    let (project, folder) = (project.time_limit(Duration::from_secs(900)), tempfile::tempdir().unwrap());
    let file = folder.path().join("ledger.db");
    let sqlite = format!("sqlite:{}", file.display());
    let on = |ledger: &str| project.clone().policy(&format!("server.ledger = {ledger:?}"));
    Server::start(on(&sqlite)).stop();
    fill(&file, &options);
    // Valkey's copy is made first, since measuring adds runs.
    if options.only.as_deref() != Some("sqlite") {
        let valkey = Valkey::start(folder.path(), &[]).unwrap();
        project.cli(["ledger", "copy", "--ledger", &sqlite, "--to", &valkey.url()]).succeeded();
        measure("Valkey", on(&valkey.url()), &options);
    }
    if options.only.as_deref() != Some("valkey") {
        measure("SQLite", on(&sqlite), &options);
    }
}

fn fill(file: &Path, Options { days, repositories, runs, .. }: &Options) {
    let size =
        format!("CREATE TEMP TABLE size AS SELECT {days} AS days, {repositories} AS repositories, {runs} AS runs");
    let script = format!("PRAGMA journal_mode = OFF; BEGIN; {size}; {} COMMIT", include_str!("ledger.sql"));
    rusqlite::Connection::open(file).unwrap().execute_batch(&script).unwrap();
    println!("{days} days, {repositories} repositories, {} rows of history, {runs} runs.", days * repositories * 2);
}

/// Milliseconds, from connecting to the page's last byte.
fn load(server: &Server, path: &str) -> f64 {
    let started = Instant::now();
    let page = server.probe(path).with_status(200).body;
    assert!(page.contains("acme/service-"), "{path} lacks the ledger: {page}");
    started.elapsed().as_secs_f64() * 1e3
}

fn median(mut figures: Vec<f64>) -> f64 {
    figures.sort_by(f64::total_cmp);
    figures[figures.len() / 2]
}

fn measure(store: &str, project: Tollgate, options: &Options) {
    let (server, started) = (Server::start(project), Instant::now());
    let pid = server.process.pid();
    println!("\n{store}. The first page after the start takes {:.0} ms.", load(&server, "/"));
    std::thread::sleep(READING_STARTS);
    let mut used = Duration::ZERO;
    while std::mem::replace(&mut used, machine::cpu_time(pid)) + Duration::from_millis(20) < used {
        std::thread::sleep(Duration::from_secs(1));
    }
    let (seconds, memory) = (started.elapsed().as_secs_f64(), machine::resident_mib(pid, "VmRSS"));
    println!("The server has read its ledger {seconds:.0} s after the start, and then has {memory:.0} MiB.");
    assert!(server.probe("/?days=365").body.contains(&format!("All {}<", grouped(options.runs))), "runs are missing");

    println!("\n| Page | With today read again, ms | With a shared reading, median ms |\n|---|--:|--:|");
    for (title, path) in PAGES {
        std::thread::sleep(READING_AGES);
        let fresh = load(&server, path);
        println!("| {title} | {fresh:.0} | {:.0} |", median((0..REPEATS).map(|_| load(&server, path)).collect()));
    }
    calls::measure(&server, options.rounds);
    server.stop();
}

fn grouped(number: u32) -> String {
    if number < 1000 { number.to_string() } else { format!("{},{:03}", grouped(number / 1000), number % 1000) }
}
