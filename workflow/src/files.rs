//! Folders that an agent has written. No function here follows a link, and all assume that the agent has ended.

use std::ffi::{OsStr, OsString};
use std::fs::{self, Metadata};
use std::io;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use percent_encoding::percent_decode;

/// Half of the longest path that the kernel takes.
const MAX_FOLDER_BYTES: usize = 2048;

/// Puts the path in an error.
pub(crate) fn failed(path: &Path) -> impl Fn(io::Error) -> io::Error {
    move |error| io::Error::new(error.kind(), format!("{:?}: {error}", path.as_os_str()))
}

/// Everything but folders below `root`, by relative path. A `root` that is not a real folder is empty.
/// A folder that lies too deep for its files to be named is first moved to the top.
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
        if relative.as_os_str().len() > MAX_FOLDER_BYTES {
            let top = tempfile::Builder::new().prefix("too-deep-").tempdir_in(root).map_err(failed(root))?.keep();
            fs::rename(&folder, &top).map_err(failed(&top))?;
            pending.push((top.file_name().unwrap_or_default().into(), about));
            continue;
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

/// An artifact refuses some characters in names, and agents often name a file by the time.
pub(crate) fn escape(path: &Path) -> PathBuf {
    let is_refused = |byte: u8| b"%\":<>|*?\r\n\\".contains(&byte);
    let spell = |byte: &u8| if is_refused(*byte) { format!("%{byte:02X}").into_bytes() } else { vec![*byte] };
    OsString::from_vec(path.as_os_str().as_bytes().iter().flat_map(spell).collect()).into()
}

/// A part that [`escape`] did not write stays as it is, so that none can become `..` or gain a `/`.
pub(crate) fn unescape(path: &Path) -> PathBuf {
    let read = |part: &OsStr| PathBuf::from(OsString::from_vec(percent_decode(part.as_bytes()).collect()));
    path.iter().map(|part| Some(read(part)).filter(|name| escape(name) == part).unwrap_or(part.into())).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_is_escaped_for_the_artifact_and_cannot_lead_out_of_it() {
        for name in ["run-2027-01-02T10:00:00Z.json", "a?/100%/%3A \"b\"\n", "é.md"].map(Path::new) {
            assert!(!escape(name).to_str().unwrap().contains([':', '?', '"', '\n']) && unescape(&escape(name)) == name);
        }
        for name in ["%2E%2E/x", "a%2Fb", "%2Egit/config"].map(Path::new) {
            assert_eq!(unescape(name), name);
        }
    }
}
