//! The console over a large ledger: how long its pages take, and what they cost the calls. `docs/console.md` has the figures.
//!
//! `cargo bench --bench console`

#![allow(clippy::unwrap_used, clippy::print_stdout, clippy::print_stderr)]

#[allow(dead_code, reason = "the benchmark uses a part")]
#[path = "../../tests/serve/client.rs"]
mod client;
#[cfg(target_os = "linux")]
#[path = "../common/mod.rs"]
mod common;
#[cfg(target_os = "linux")]
mod linux;
#[allow(dead_code, reason = "the benchmark uses a part")]
#[path = "../../tests/serve/scene.rs"]
mod scene;
#[allow(dead_code, unused_imports, reason = "the benchmark uses a part")]
#[path = "../../tests/support/mod.rs"]
mod support;

fn main() {
    #[cfg(target_os = "linux")]
    linux::main();
    #[cfg(not(target_os = "linux"))]
    panic!("the benchmark needs Linux");
}
