//! Chooses the workloads and prints the table.

mod client;
mod conversation;
mod load;
mod machine;
mod peers;
mod scene;
#[path = "../../../tests/support/mod.rs"]
mod support;
mod workloads;

use std::{env, process::ExitCode};

use workloads::{Figure, WORKLOADS};

pub(crate) fn main() -> ExitCode {
    // Cargo adds `--bench`.
    let names: Vec<_> = env::args().skip(1).filter(|argument| argument != "--bench").collect();
    if names == [load::ARGUMENT] {
        load::main();
        return ExitCode::SUCCESS;
    }
    let known = WORKLOADS.map(|(name, _)| name);
    if let Some(unknown) = names.iter().find(|name| !known.contains(&name.as_str())) {
        eprintln!("There is no workload {unknown:?}. Choose from: {}", known.join(", "));
        return ExitCode::from(2);
    }
    if !support::is_isolated() {
        let status = support::in_own_network().args(&names).status().expect("unshare is missing");
        return if status.success() { ExitCode::SUCCESS } else { ExitCode::FAILURE };
    }

    machine::raise_file_limit();
    let cores = machine::Cores::choose();
    println!("{}\n", machine::description());
    println!("| Workload | Unit | Proxy | Median | Range | Peer | Median | Range | Ratio |");
    println!("|---|---|---|--:|--:|---|--:|--:|--:|");
    for (name, workload) in WORKLOADS {
        if names.is_empty() || names.iter().any(|chosen| chosen == name) {
            workload(cores).iter().for_each(print_rows);
        }
    }
    ExitCode::SUCCESS
}

/// One row for each proxy, set against the last one.
fn print_rows(figure: &Figure) {
    let cells = |(name, samples): &(&str, Vec<f64>)| {
        let mut sorted = samples.clone();
        sorted.sort_by(f64::total_cmp);
        let (low, median, high) = (sorted[0], sorted[sorted.len() / 2], sorted[sorted.len() - 1]);
        let digits = if median < 100.0 { 1 } else { 0 };
        (format!("{name} | {median:.digits$} | {low:.digits$}–{high:.digits$}"), median)
    };
    let (peer, ours) = figure.samples.split_last().unwrap();
    let (peer_cells, peer_median) = cells(peer);
    for (cells, median) in ours.iter().map(cells) {
        println!("| {} | {} | {cells} | {peer_cells} | {:.2} |", figure.name, figure.unit, median / peer_median);
    }
}
