//! What the benchmarks of a running proxy and the soak share. Linux only.

#![allow(dead_code, reason = "each uses a part")]

pub(crate) mod api;
pub(crate) mod http;
pub(crate) mod machine;

use std::{env, os::unix::process::CommandExt};

use crate::support;

/// Reads the arguments, then starts the program again in a network that has only loopback. Returns there.
pub(crate) fn isolate<Options: clap::Parser>() -> Options {
    // Cargo adds `--bench`.
    let options = Options::parse_from(env::args().filter(|argument| argument != "--bench"));
    if !support::isolation::is_isolated() {
        panic!("cannot start unshare: {}", support::isolation::in_own_network().args(env::args().skip(1)).exec());
    }
    machine::raise_file_limit();
    options
}
