//! Finds the ecosystem catalogue: a given file, or gh-aw's, which is downloaded once.

use std::collections::BTreeSet;
use std::fs;
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use tollgate_policy::Catalogue;
use tollgate_policy::ecosystem::{CATALOGUE_COMMIT, catalogue_url, is_published};
use tollgate_proxy::HttpClient;

use crate::Failure;
use crate::fetch::fetch;
use crate::options::{read_bounded, variable};

/// A catalogue for the `wanted` ecosystems. Nothing is read when the built-in ones are enough.
pub fn catalogue_for(
    wanted: &BTreeSet<String>,
    file: Option<&Path>,
    client: impl FnOnce() -> io::Result<HttpClient>,
) -> Result<Catalogue, Failure> {
    match file {
        Some(file) if !wanted.is_empty() => read(file),
        // An unknown name gets its error from the policy, without waiting for a download that cannot help.
        None if wanted.iter().any(|name| is_published(name)) => {
            published(|url| fetch(&client()?, url), cache_file().as_deref()).map_err(|why| {
                let names = Vec::from_iter(wanted.iter().map(String::as_str)).join(", ");
                Failure::usage(format!(
                    "the ecosystem catalogue is needed for {names}, and could not be downloaded: {why}\n\
                     Save {} and pass it with `--ecosystems FILE` or TOLLGATE_ECOSYSTEMS.",
                    catalogue_url()
                ))
            })
        }
        _ => Ok(Catalogue::default()),
    }
}

/// The given catalogue, else one that was downloaded earlier, else the built-in names alone.
pub fn catalogue_at_hand(flag: Option<&Path>) -> Result<Catalogue, Failure> {
    let cached = || Ok(cache_file().and_then(|file| read(&file).ok()).unwrap_or_default());
    given_file(flag).as_deref().map_or_else(cached, read)
}

/// The file that `--ecosystems` names, or else the variable.
pub fn given_file(flag: Option<&Path>) -> Option<PathBuf> {
    flag.map(PathBuf::from).or_else(|| variable("TOLLGATE_ECOSYSTEMS").map(PathBuf::from))
}

fn read(file: &Path) -> Result<Catalogue, Failure> {
    let bytes = read_bounded(file, "ecosystem catalogue")?;
    Catalogue::parse(&bytes).map_err(|problem| Failure::usage(format!("{}: {problem}", file.display())))
}

fn published(fetch: impl FnOnce(&str) -> io::Result<Vec<u8>>, cache: Option<&Path>) -> io::Result<Catalogue> {
    if let Some(cached) = cache.and_then(|file| read(file).ok()) {
        return Ok(cached);
    }
    let bytes = fetch(&catalogue_url())?;
    let catalogue = Catalogue::parse(&bytes).map_err(|problem| io::Error::other(problem.message))?;
    // Without a cache, the next run only downloads again.
    let _ = cache.map(|file| store(file, &bytes));
    Ok(catalogue)
}

pub(crate) fn store(file: &Path, bytes: &[u8]) -> io::Result<()> {
    let folder = file.parent().unwrap_or(file);
    fs::create_dir_all(folder)?;
    let mut draft = tempfile::NamedTempFile::new_in(folder)?;
    draft.write_all(bytes)?;
    draft.persist(file)?;
    Ok(())
}

fn cache_file() -> Option<PathBuf> {
    Some(cache_folder()?.join(format!("ecosystems-{CATALOGUE_COMMIT}.json")))
}

pub fn cache_folder() -> Option<PathBuf> {
    let in_home = if cfg!(target_os = "macos") { "Library/Caches" } else { ".cache" };
    crate::user_folder("XDG_CACHE_HOME", in_home)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn answers(body: &str) -> impl FnOnce(&str) -> io::Result<Vec<u8>> {
        move |_| Ok(body.into())
    }

    #[test]
    fn the_catalogue_is_downloaded_once() {
        let folder = tempfile::tempdir().unwrap();
        let cache = folder.path().join("new/ecosystems.json");
        published(answers(r#"{"zig": ["zig.example"]}"#), Some(&cache)).unwrap();
        let offline = published(|_| Err(io::Error::other("offline")), Some(&cache)).unwrap();
        assert_eq!(offline.hosts("zig").unwrap(), ["zig.example"]);
    }

    #[test]
    fn a_bad_download_is_not_kept_and_a_damaged_cache_is_replaced() {
        let folder = tempfile::tempdir().unwrap();
        let cache = folder.path().join("ecosystems.json");
        assert!(published(answers("<html>Sign in</html>"), Some(&cache)).is_err());
        assert!(!cache.exists());
        fs::write(&cache, "{\"zig\": [").unwrap();
        published(answers(r#"{"zig": ["zig.example"]}"#), Some(&cache)).unwrap();
        assert_eq!(read(&cache).unwrap().hosts("zig").unwrap(), ["zig.example"]);
    }
}
