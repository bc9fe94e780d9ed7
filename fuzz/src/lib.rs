//! What must hold of each parser, whatever its input. `fuzz/run` searches for inputs on which a check panics, and
//! `cargo test` runs each check on the files in `inputs/`.

#![allow(clippy::unwrap_used, reason = "a panic is how a check fails")]

#[cfg(target_os = "linux")]
mod git;
mod model;
mod policy;
#[cfg(target_os = "linux")]
mod reftable;
mod reply;
mod request;
mod secrets;
mod text;
mod tls;
mod upload;
mod verbatim;
mod wire;
mod workflow;

use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};

pub type Check = fn(&[u8]);

pub const TARGETS: &[(&str, Check)] = &[
    ("dns", wire::dns),
    ("frontmatter", workflow::frontmatter),
    #[cfg(target_os = "linux")]
    ("git", git::file),
    ("graphql", upload::graphql),
    ("head", wire::head),
    ("hello", wire::hello),
    ("hosts", policy::hosts),
    ("model", model::priced),
    ("policy", policy::file),
    ("push", upload::push),
    ("query", workflow::query),
    ("records", tls::records),
    #[cfg(target_os = "linux")]
    ("reftable", reftable::table),
    ("request", request::body),
    ("response", wire::response),
    ("route", request::route),
    ("sanitiser", text::sanitiser),
    ("scrubber", wire::scrubber),
    ("secrets", secrets::hidden),
    ("server", wire::server),
    ("template", workflow::template),
    ("usage", reply::usage),
    ("verbatim", verbatim::stream),
];

const KEY: &str = "fuzz-Zq7Lm2Xc9Vb4Nn8Kj3Hg6";

/// The input with the key in place of each `$`, since no mutation would spell it.
fn with_key(input: &[u8]) -> Vec<u8> {
    Vec::from_iter(input.split(|&byte| byte == b'$')).join(KEY.as_bytes())
}

fn holds(whole: &[u8], part: &[u8]) -> bool {
    memchr::memmem::find(whole, part).is_some()
}

/// The same input gives the same choices, so that a find can be replayed.
fn random_for(input: &[u8]) -> fastrand::Rng {
    fastrand::Rng::with_seed(BuildHasherDefault::<DefaultHasher>::default().hash_one(input))
}

/// The input as a network might deliver it.
fn split(mut input: &[u8]) -> Vec<&[u8]> {
    let mut random = random_for(input);
    let longest = [2, 16, 200][random.usize(..3)];
    std::iter::from_fn(|| input.split_off(..random.usize(1..=longest).min(input.len().max(1)))).collect()
}

/// The first line, which sets a check up, and the rest.
fn first_line(input: &[u8]) -> Option<(&str, &[u8])> {
    let end = input.iter().position(|&byte| byte == b'\n')?;
    Some((str::from_utf8(&input[..end]).ok()?, &input[end + 1..]))
}

/// Whether leaving bytes out of `whole` can give `part`.
fn is_taken_from(part: &[u8], whole: &[u8]) -> bool {
    let mut rest = whole.iter();
    part.iter().all(|byte| rest.any(|other| other == byte))
}

#[track_caller]
fn assert_fit_for_a_terminal(message: &str) {
    assert!(!message.contains(|c: char| c.is_control() && !matches!(c, '\n' | '\t')), "{message:?}");
}

#[test]
fn every_kept_input_passes_its_check() {
    for (target, check) in TARGETS {
        let folder = std::path::Path::new(env!("CARGO_MANIFEST_DIR")).join("inputs").join(target);
        for file in folder.read_dir().unwrap().map(|entry| entry.unwrap().path()) {
            let input = std::fs::read(&file).unwrap();
            assert!(std::panic::catch_unwind(|| check(&input)).is_ok(), "{}", file.display());
        }
    }
}
