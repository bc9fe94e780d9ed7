//! A home that lasts from one run in a project to the next.
//!
//! An agent could plant code for its next run in almost any settings file. So of the names that begin with a dot, only
//! conversations and caches are kept, and the rest are removed at each start.

use std::fs::{self, File};
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};

use crate::Failure;

const CACHES: [&str; 8] = [
    ".cache",
    ".npm",
    ".cargo/registry",
    ".cargo/git",
    ".m2/repository",
    ".gradle/caches",
    ".local/share/pnpm/store",
    ".bun/install/cache",
];

pub(super) struct Home {
    pub(super) path: PathBuf,
    _lock: File,
}

impl Home {
    /// `None` if another run is using it, since its settings cannot be rebuilt under that run.
    pub(super) fn of(project: &Path) -> Result<Option<Self>, Failure> {
        let state = crate::state_folder()
            .ok_or_else(|| Failure::usage("HOME is not set, so no home can be kept. Pass --home empty."))?;
        let digest = ring::digest::digest(&ring::digest::SHA256, project.as_os_str().as_bytes());
        let mark: String = digest.as_ref()[..8].iter().map(|byte| format!("{byte:02x}")).collect();
        let name: String = project.file_name().unwrap_or_default().to_string_lossy().chars().take(40).collect();
        let folder = state.join(format!("homes/{name}-{mark}"));
        Self::open(&folder).map_err(|error| {
            Failure::usage(format!(
                "the project's home {} cannot be used: {error}. Remove it, or pass --home empty.",
                folder.display()
            ))
        })
    }

    fn open(folder: &Path) -> io::Result<Option<Self>> {
        // The lock is on a folder that no sandbox can see, and whose mode no sandbox can change.
        let path = folder.join("home");
        fs::DirBuilder::new().recursive(true).mode(0o700).create(&path)?;
        let lock = File::open(folder)?;
        match lock.try_lock() {
            Err(fs::TryLockError::WouldBlock) => return Ok(None),
            locked => locked?,
        }
        let kept: Vec<_> = CACHES.into_iter().chain(tollgate_engines::interactive::lasting()).collect();
        remove_settings(&path, "", &kept)?;
        Ok(Some(Self { path, _lock: lock }))
    }
}

/// `above` is the path of `folder` in the home, with a slash at its end.
fn remove_settings(folder: &Path, above: &str, kept: &[&str]) -> io::Result<()> {
    for entry in fs::read_dir(folder)? {
        let entry = entry?;
        let (path, kind) = (format!("{above}{}", entry.file_name().to_string_lossy()), entry.file_type()?);
        let is_listed = |kept: &&str| kept.strip_suffix('*').map_or(path == *kept, |start| path.starts_with(start));
        if !path.starts_with('.') || (kept.iter().any(is_listed) && !kind.is_symlink()) {
            continue;
        } else if !kind.is_dir() {
            fs::remove_file(entry.path())?;
        } else if kept.iter().any(|kept| kept.starts_with(&format!("{path}/"))) {
            remove_settings(&entry.path(), &format!("{path}/"), kept)?;
        } else {
            fs::remove_dir_all(entry.path())?;
        }
    }
    Ok(())
}
