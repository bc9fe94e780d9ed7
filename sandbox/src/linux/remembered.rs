//! The files that earlier runs have hidden. What the search reads depends on the index and on the files around, which
//! an agent can write, so one run could otherwise uncover a file for the next.

use std::{
    collections::BTreeSet,
    ffi::OsStr,
    fs::{self, File},
    io,
    os::unix::ffi::OsStrExt,
    path::{Path, PathBuf},
};

use super::files;

const LIST: &str = "hidden";

pub(super) fn read(cache: &Path) -> BTreeSet<PathBuf> {
    let list = files::read_small(&cache.join(LIST)).unwrap_or_default();
    list.split(|byte| *byte == 0).filter(|path| !path.is_empty()).map(|path| OsStr::from_bytes(path).into()).collect()
}

/// Takes out the files that were `searched` or are gone, and adds those that were `found` to hold a secret.
pub(super) fn update(cache: &Path, searched: &BTreeSet<PathBuf>, found: BTreeSet<PathBuf>) -> io::Result<()> {
    if *searched == found {
        return Ok(());
    }
    fs::create_dir_all(cache)?;
    let turn = File::open(cache)?;
    turn.lock()?;
    let others = read(cache).into_iter().filter(|path| !searched.contains(path) && path.exists());
    let list: Vec<_> = others.chain(found).flat_map(|path| [path.as_os_str().as_bytes(), b"\0"].concat()).collect();
    files::replace(&cache.join(LIST), &list, None)
}
