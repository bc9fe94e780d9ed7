//! Folders that an agent has written. No function here follows a link, and all assume that the agent has ended.

use std::fs::{self, Metadata};
use std::io;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

/// Puts the path in an error.
pub(crate) fn failed(path: &Path) -> impl Fn(io::Error) -> io::Error {
    move |error| io::Error::new(error.kind(), format!("{:?}: {error}", path.as_os_str()))
}

/// Everything but folders below `root`, by relative path. A `root` that is not a real folder is empty.
pub(crate) fn walk(root: &Path) -> io::Result<Vec<(PathBuf, Metadata)>> {
    let (mut found, mut pending) = (Vec::new(), Vec::new());
    pending.extend(root.symlink_metadata().ok().filter(Metadata::is_dir).map(|about| (PathBuf::new(), about)));
    while let Some((relative, about)) = pending.pop() {
        let folder = root.join(&relative);
        // Nothing may hide in a folder that its owner has closed.
        if about.permissions().mode() & 0o700 != 0o700 {
            fs::set_permissions(&folder, fs::Permissions::from_mode(about.permissions().mode() | 0o700))
                .map_err(failed(&folder))?;
        }
        for entry in fs::read_dir(&folder).map_err(failed(&folder))? {
            let entry = entry
                .and_then(|entry| Ok((relative.join(entry.file_name()), entry.metadata()?)))
                .map_err(failed(&folder))?;
            if entry.1.is_dir() { pending.push(entry) } else { found.push(entry) }
        }
    }
    found.sort_by(|a, b| a.0.cmp(&b.0));
    Ok(found)
}

pub(crate) fn read(path: &Path) -> io::Result<Vec<u8>> {
    if !path.symlink_metadata().map_err(failed(path))?.is_file() {
        return Err(io::Error::other(format!("{:?} is not a plain file", path.as_os_str())));
    }
    fs::read(path).map_err(failed(path))
}

/// Makes the folders above it. The file is never executable.
pub(crate) fn write(path: &Path, bytes: &[u8]) -> io::Result<()> {
    path.parent().map_or(Ok(()), fs::create_dir_all).and_then(|()| fs::write(path, bytes)).map_err(failed(path))
}

/// Leaves an empty folder at `path`, whatever was there.
pub(crate) fn renew(path: &Path) -> io::Result<()> {
    let removed = match path.symlink_metadata() {
        Ok(about) if about.is_dir() => fs::remove_dir_all(path),
        Ok(_) => fs::remove_file(path),
        Err(_) => Ok(()),
    };
    removed.and_then(|()| fs::create_dir_all(path)).map_err(failed(path))
}
