//! Tollgate beside nginx, Squid and bubblewrap, in one run. `docs/benchmarks.md` has the method.
//!
//! `cargo bench --bench proxy -- [WORKLOAD…]`

#![allow(clippy::unwrap_used, clippy::print_stdout, clippy::print_stderr)]

#[cfg(target_os = "linux")]
mod linux;

fn main() -> std::process::ExitCode {
    #[cfg(target_os = "linux")]
    return linux::main();
    #[cfg(not(target_os = "linux"))]
    panic!("the benchmark needs Linux");
}
