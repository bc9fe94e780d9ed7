//! Keeps a git folder's real settings where the sandbox cannot see them.
//!
//! A mount on `config` would be lost when the user's git saves a setting, since git renames a new file over it. So for
//! the length of a run `config` is a link into a folder, and the sandbox gets a private folder in that one's place.
//! Git follows the link before it saves, so the user and the command each work on a file of their own.

use std::{
    fs::{self, File},
    io::{self, Write},
    os::unix::fs::{MetadataExt, OpenOptionsExt, fchown, symlink},
    path::{Path, PathBuf},
    thread,
    time::Duration,
};

use rustix::fs::{CWD, RenameFlags, renameat_with};

use crate::linux::files::{Folder, leads_to};

pub(super) const FOLDER: &str = "tollgate";
/// The second counts only with `extensions.worktreeConfig`, which the user's `git sparse-checkout` may turn on.
pub(super) const FILES: [&str; 2] = ["config", "config.worktree"];
/// Runs take turns at this file when they put a link in place.
const TURN: &str = "turn";

/// A share in the folder. The last run to drop its share puts the files back.
pub(super) struct Held {
    git_dir: Folder,
    folder: Folder,
    share: File,
}

impl Held {
    pub(super) fn open(path: &Path) -> io::Result<Self> {
        let git_dir = Folder::open(path)?;
        loop {
            match fs::create_dir(git_dir.join(FOLDER)) {
                Err(error) if error.kind() != io::ErrorKind::AlreadyExists => return Err(error),
                _ => git_dir.give_to_owner(FOLDER.as_ref()),
            }
            let opened = Folder::open(&path.join(FOLDER)).and_then(|folder| Ok((File::open(folder.join(""))?, folder)));
            let (share, folder) = match opened {
                Err(error) if error.kind() == io::ErrorKind::NotFound => continue,
                opened => opened?,
            };
            share.lock_shared()?;
            // The last run may have removed it while we waited.
            if leads_to(&git_dir.join(FOLDER), &share) {
                return Ok(Self { git_dir, folder, share });
            }
        }
    }

    pub(super) fn is_at(&self, git_dir: &Path) -> bool {
        leads_to(&git_dir.join(FOLDER), &self.share)
    }

    pub(super) fn is_linked(&self, name: &str) -> bool {
        fs::read_link(self.git_dir.join(name)).is_ok_and(|text| text == Path::new(FOLDER).join(name))
    }

    /// Moves the file `name` into the folder and leaves a link to it, in one step.
    pub(super) fn take(&self, name: &str) -> io::Result<()> {
        let turn = File::options()
            .append(true)
            .create(true)
            .custom_flags(libc::O_NOFOLLOW | libc::O_NONBLOCK)
            .open(self.folder.join(TURN))?;
        turn.lock()?;
        if self.is_linked(name) {
            return Ok(());
        }
        let (usual, held) = (self.git_dir.join(name), self.folder.join(name));
        if File::create_new(&usual).is_ok() {
            self.git_dir.give_to_owner(name.as_ref());
        } else if !usual.symlink_metadata()?.is_file() {
            return Err(io::ErrorKind::InvalidInput.into());
        }
        // What lies there is older than the file that has replaced its link.
        let _ = fs::remove_file(&held);
        symlink(Path::new(FOLDER).join(name), &held)?;
        self.folder.give_to_owner(name.as_ref());
        renameat_with(CWD, &usual, CWD, &held, RenameFlags::EXCHANGE).map_err(|error| {
            let _ = fs::remove_file(&held);
            error.into()
        })
    }

    /// Sets aside what has replaced the link `name`, which is made again.
    pub(super) fn reject_replacement(&self, name: &str) -> io::Result<PathBuf> {
        let new_name = self.git_dir.set_aside(name.as_ref())?;
        symlink(Path::new(FOLDER).join(name), self.git_dir.join(name))?;
        Ok(new_name.into())
    }

    /// Replaces the real file `name` as git does. `change` gets its text, and gives `None` to leave it as it is.
    pub(super) fn edit(&self, name: &str, change: impl FnOnce(&[u8]) -> Option<Vec<u8>>) -> io::Result<()> {
        let (path, mut lock) = (self.folder.join(name), Lock::on(&self.folder, name)?);
        let Some(text) = change(&fs::read(&path)?) else { return Ok(()) };
        let old = path.metadata()?;
        lock.file.set_permissions(old.permissions())?;
        // Only root may, and only root needs to.
        let _ = fchown(&lock.file, Some(old.uid()), Some(old.gid()));
        lock.file.write_all(&text)?;
        fs::rename(&lock.path, path)
    }

    fn put_back(&self, name: &str) -> io::Result<()> {
        let (usual, held, _lock) = (self.git_dir.join(name), self.folder.join(name), Lock::on(&self.folder, name)?);
        let found = held.symlink_metadata()?;
        if !found.is_file() || (!self.is_linked(name) && usual.symlink_metadata().is_ok()) {
            fs::remove_file(held)
        } else if found.len() == 0 {
            fs::remove_file(usual).and(fs::remove_file(held))
        } else {
            fs::rename(held, usual)
        }
    }
}

impl Drop for Held {
    /// If this fails or never happens, git goes on working through the link, and the next run tries again.
    fn drop(&mut self) {
        if self.share.try_lock().is_err() {
            return;
        }
        for name in FILES {
            let _ = self.put_back(name);
        }
        let _ = fs::remove_file(self.folder.join(TURN));
        if fs::remove_dir(self.git_dir.join(FOLDER)).is_err() {
            // A git that followed the link just before it went may be saving into the folder.
            for name in FILES {
                let _ = Lock::on(&self.folder, name)
                    .and_then(|_lock| fs::rename(self.folder.join(name), self.git_dir.join(name)));
            }
            let _ = fs::remove_dir(self.git_dir.join(FOLDER));
        }
    }
}

/// Git's own lock on a file: the draft of its next version.
struct Lock {
    path: PathBuf,
    file: File,
}

impl Lock {
    fn on(folder: &Folder, name: &str) -> io::Result<Self> {
        let path = folder.join(format!("{name}.lock"));
        for _ in 0..500 {
            match File::create_new(&path) {
                Err(error) if error.kind() == io::ErrorKind::AlreadyExists => thread::sleep(Duration::from_millis(2)),
                created => return Ok(Self { file: created?, path }),
            }
        }
        Err(io::ErrorKind::ResourceBusy.into())
    }
}

impl Drop for Lock {
    fn drop(&mut self) {
        if leads_to(&self.path, &self.file) {
            let _ = fs::remove_file(&self.path);
        }
    }
}
