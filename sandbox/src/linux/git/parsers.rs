//! The part of [`crate::parsers`] that needs what is private to this folder.

use std::path::{Path, PathBuf};

use ring::digest;

use super::{
    config::{self, Config, Setting},
    ignore,
    index::Index,
    reftable,
};

/// A name as `git config` takes it, and a value.
pub type Pair = (Vec<u8>, Vec<u8>);

pub fn refs(table: &[u8]) -> Option<Vec<reftable::Record>> {
    let mut records = Vec::new();
    let take = |record| {
        records.push(record);
        Some(())
    };
    reftable::read(table, take).map(|()| records)
}

/// Each path in an index, and whether a search for it finds it.
pub fn tracked(bytes: &[u8], is_sha256: bool) -> Vec<(PathBuf, bool)> {
    let hash = if is_sha256 { &digest::SHA256 } else { &digest::SHA1_FOR_LEGACY_USE_ONLY };
    let index = Index::parse(Path::new(""), PathBuf::new(), hash, false, bytes.into());
    let is_found = |path: &Path| {
        let mut file = PathBuf::from("/").into_os_string();
        file.push(path);
        index.has_stored(file.as_ref(), b"") || index.tracks(file.as_ref())
    };
    index.entries().map(|entry| (entry.path.into(), is_found(entry.path))).collect()
}

/// The settings in `text`, and whether that is all of it.
pub fn settings(text: &[u8]) -> (Vec<Pair>, bool) {
    let config = Config::parse(text);
    (config.settings.iter().map(|setting| (setting.name(), setting.value.clone())).collect(), !config.malformed)
}

pub fn rendered(text: &[u8]) -> Vec<u8> {
    config::render(&Config::parse(text).settings)
}

pub fn harmless_part(text: &[u8]) -> Vec<u8> {
    config::render(Config::parse(text).settings.iter().filter(|setting| setting.is_harmless()))
}

pub fn without_credentials(text: &[u8]) -> Option<Vec<u8>> {
    config::without_credentials(text).map(|(clean, _)| clean)
}

pub fn without_setting(text: &[u8], name: &[u8]) -> Vec<u8> {
    config::without(text, |setting: &Setting| setting.name() == name)
}

/// `Some(true)` if the rule ignores the path, and `Some(false)` if it brings it back.
pub fn ignores(rule: &[u8], names: &[&[u8]], is_folder: bool) -> Option<bool> {
    ignore::verdict(rule, names, is_folder)
}
