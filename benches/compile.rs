//! `tollgate compile` beside actionlint on the lock that it wrote. `docs/benchmarks.md` has the method.
//!
//! `cargo bench --bench compile`

#![allow(clippy::unwrap_used, clippy::print_stdout)]

#[path = "../tests/support/tools.rs"]
mod tools;

use std::fs;
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::Instant;

const ROUNDS: usize = 21;
const LOCK: &str = ".github/workflows/bench.lock.yml";

fn main() {
    println!("| Size | Source KB | Lock lines | Compile ms | actionlint ms | Ratio |\n|--:|--:|--:|--:|--:|--:|");
    for size in [1, 10, 100] {
        let folder = tempfile::tempdir().unwrap();
        let source = workflow(size);
        fs::create_dir_all(folder.path().join(".github/workflows")).unwrap();
        fs::write(folder.path().join(".github/workflows/bench.md"), &source).unwrap();
        let (mut ours, mut peers) = (Vec::new(), Vec::new());
        for _ in 0..ROUNDS {
            // Otherwise an unchanged lock would not be written.
            let _ = fs::remove_file(folder.path().join(LOCK));
            ours.push(time(Path::new(env!("CARGO_BIN_EXE_tollgate")), &["compile", "--offline"], folder.path()));
            peers.push(time(
                &tools::tool("actionlint/bin/actionlint"),
                &["-shellcheck=", "-pyflakes=", LOCK],
                folder.path(),
            ));
        }
        let lines = fs::read_to_string(folder.path().join(LOCK)).unwrap().lines().count();
        let (ours, peers) = (median(ours), median(peers));
        println!("| {size} | {} | {lines} | {ours:.1} | {peers:.1} | {:.2} |", source.len() / 1000, ours / peers);
    }
}

/// At size 1, about as long as the median public workflow.
fn workflow(size: usize) -> String {
    let repeat = |count: usize, line: &dyn Fn(usize) -> String| String::from_iter((0..count * size).map(line));
    format!(
        "---\non:\n  issues:\n    types: [opened]\npermissions:\n  contents: read\nnetwork:\n  allowed:\n    - defaults\n{}\
         safe-outputs:\n  add-comment:\n  add-labels:\n    allowed:\n{}steps:\n{}---\n{}",
        repeat(3, &|index| format!("    - host{index}.example.com\n")),
        repeat(5, &|index| format!("      - label-{index}\n")),
        repeat(3, &|index| format!(
            "  - name: Step {index}\n    env:\n      N: ${{{{ github.run_id }}}}\n    run: echo \"$N\" > {index}.txt\n"
        )),
        repeat(70, &|index| format!(
            "{index}. Read issue ${{{{ github.event.issue.number }}}}, and say `what` it needs from the team.\n"
        )),
    )
}

/// Wall time in milliseconds, from the start of the process to its end.
fn time(program: &Path, arguments: &[&str], folder: &Path) -> f64 {
    let started = Instant::now();
    let status = Command::new(program).args(arguments).current_dir(folder).stderr(Stdio::null()).status().unwrap();
    assert!(status.success(), "{} failed", program.display());
    started.elapsed().as_secs_f64() * 1000.0
}

fn median(mut times: Vec<f64>) -> f64 {
    times.sort_by(f64::total_cmp);
    times[times.len() / 2]
}
