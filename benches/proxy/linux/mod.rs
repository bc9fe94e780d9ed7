//! Chooses the workloads and runs them.

mod chart;
mod compared;
mod conversation;
mod figure;
mod load;
mod peers;
mod proxies;
mod sandbox;
mod scene;
mod session;
mod timing;
mod untuned;

use std::{env, fs, path::PathBuf, time::Duration};

use clap::builder::PossibleValuesParser;
use proxies::Proxy;
use timing::Plan;

use crate::common::{self, machine};

const CHART: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/docs/benchmarks.svg");
const UNTUNED: &str = "untuned";

/// Runs Tollgate beside other proxies, or times its other paths. TOLLGATE_BINARY names another build to measure.
#[derive(clap::Parser)]
struct Options {
    /// The default is all up to `startup`. `untuned` stands for all after it
    #[arg(value_parser = PossibleValuesParser::new(
        [&compared::WORKLOADS.map(|(name, _)| name)[..], &[UNTUNED], &untuned::WORKLOADS.map(|(name, _)| name)].concat()
    ))]
    workloads: Vec<String>,
    /// How long each load lasts [default: 5; untuned: 0.5]
    #[arg(long, value_parser = seconds)]
    seconds: Option<Duration>,
    /// How often each is repeated [default: 3; untuned and LiteLLM: 1]
    #[arg(long, value_parser = clap::value_parser!(u8).range(1..))]
    rounds: Option<u8>,
    /// Leave these out of the comparison
    #[arg(long, value_delimiter = ',', value_name = "PROXIES")]
    without: Vec<Proxy>,
    /// Where to draw the comparison [default: docs/benchmarks.svg, if no other argument is given]
    #[arg(long, value_name = "FILE")]
    chart: Option<PathBuf>,
}

fn seconds(text: &str) -> Result<Duration, &'static str> {
    let seconds = text.parse().ok().filter(|seconds| (0.0..=60.0).contains(seconds));
    seconds.map(Duration::from_secs_f64).ok_or("give a number from 0 to 60")
}

pub(crate) fn main() {
    if env::args().nth(1).as_deref() == Some(load::ARGUMENT) {
        return load::main();
    }
    let options: Options = common::isolate();
    let is_named = |name: &str| options.workloads.iter().any(|named| named == name);
    let compared = compared::WORKLOADS.iter().filter(|(name, _)| options.workloads.is_empty() || is_named(name));
    let untuned = untuned::WORKLOADS.iter().filter(|(name, _)| is_named(UNTUNED) || is_named(name));
    let plan = |seconds, rounds| {
        let duration = options.seconds.unwrap_or(Duration::from_secs_f64(seconds));
        Plan::new(duration, options.rounds.unwrap_or(rounds).into())
    };

    // All of them are looked for before anything is measured.
    let mut needed = Vec::from_iter(compared.clone().flat_map(|(_, workload)| workload.proxies(&options.without)));
    needed.extend(untuned.clone().next().map(|_| Proxy::Valkey));
    println!("{}\n{}.", machine::description(), peers::versions(&needed));

    if compared.clone().next().is_some() {
        // Five seconds take in every chore that `serve` does for a run.
        let (plan, mut figures) = (plan(5.0, 3), Vec::new());
        println!("\n{}", figure::HEADING);
        for (_, workload) in compared {
            let measured = (workload.measure)(&plan, &workload.proxies(&options.without));
            figures.extend(measured.into_iter().inspect(|figure| println!("{figure}")));
        }
        let is_plain_run = env::args().skip(1).all(|argument| argument == "--bench");
        if let Some(file) = options.chart.clone().or(is_plain_run.then(|| CHART.into())) {
            fs::write(&file, chart::draw(&figures)).unwrap_or_else(|error| panic!("{}: {error}", file.display()));
            eprintln!("\nThe chart is in {}", file.display());
        }
    }
    untuned.for_each(|(_, workload)| workload(&plan(0.5, 1)));
}
