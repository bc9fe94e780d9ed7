//! What reads the command's files, on slices in place of files, for the fuzzer.

use std::{io::BufRead, path::Path};

pub use super::git::parsers::*;
use super::secrets::{Kind, Secrets};
use crate::Secret;

pub fn key_in_objects(file: impl BufRead, keys: &[&[u8]], hash_bytes: usize) -> Option<usize> {
    super::git::key_in_objects(file, keys, hash_bytes)
}

/// What the command sees of the file `name`, and the names of the secrets that it held. `None` if it is shown as it is.
pub fn redacted(secrets: Vec<Secret>, name: &str, text: &[u8]) -> Option<(Vec<u8>, Vec<String>)> {
    let kind = if name == ".git/config" { Kind::GitSettings } else { Kind::of(Path::new(name))? };
    Secrets::new(secrets).redact(kind, text).map(|redacted| (redacted.content, redacted.keys))
}
