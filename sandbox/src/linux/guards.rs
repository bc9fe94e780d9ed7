//! Paths that the command must leave as they are.
//!
//! Mounts prevent every change but one: the kernel lets a process rename or remove a mount point from a nested mount
//! namespace that lacks the mount. Agents' own sandboxes need such namespaces, so we hold each guarded file open and
//! check at the end that its path still leads to it.

use std::{
    collections::{BTreeMap, BTreeSet},
    ffi::OsString,
    fs::{self, File},
    io::{self, Write},
    os::unix::fs::{DirBuilderExt, MetadataExt, PermissionsExt, lchown},
    path::{Path, PathBuf},
};

use super::{
    files::{self, Folder, SET_ASIDE, Trail, handle_of},
    git,
    view::View,
};
use crate::Error;

/// What stands in for a path that does not exist, since only something that exists can be mounted on.
#[derive(Clone, Copy)]
pub(super) enum Filler {
    File(&'static [u8]),
    Folder,
}

#[derive(Default)]
pub(super) struct Guards {
    held: BTreeMap<PathBuf, File>,
    /// These may be replaced from outside, as when a key is rotated, so they are not put back.
    masked: BTreeSet<PathBuf>,
    /// Git replaces these whenever it saves a setting, so a harmless change is taken to be the user's.
    git_settings: BTreeSet<PathBuf>,
    /// Removed at the end, unless another sandbox still holds its lock.
    fillers: Vec<(PathBuf, File)>,
}

fn cannot_guard(path: &Path, error: &io::Error) -> Error {
    Error::usage(format!("{path:?} cannot be kept from the command: {error}"), "Repair or remove that path.")
}

impl Guards {
    pub(super) fn protect(&mut self, view: &mut View, path: &Path) -> Result<(), Error> {
        self.protect_or_fill(view, path, Filler::File(b""))
    }

    pub(super) fn protect_or_fill(&mut self, view: &mut View, path: &Path, filler: Filler) -> Result<(), Error> {
        self.try_protect(view, path, filler).map_err(|error| cannot_guard(path, &error))
    }

    fn try_protect(&mut self, view: &mut View, path: &Path, filler: Filler) -> io::Result<()> {
        let trail = match Trail::follow(path) {
            Err(_) if !view.is_writable(&std::path::absolute(path)?) => return Ok(()),
            trail => trail?,
        };
        for (link, _) in &trail.links {
            self.pin(view, link)?;
        }
        if trail.missing.is_some() && !view.is_writable(&trail.end) {
            return Ok(());
        }
        let filler = if trail.missing.as_ref().is_some_and(|rest| !rest.as_os_str().is_empty()) {
            Filler::Folder
        } else {
            filler
        };
        if view.is_writable(&trail.end) && !self.held.contains_key(&trail.end) && !self.fill(&trail.end, filler)? {
            return Ok(());
        }
        self.pin(view, &trail.end)
    }

    /// Makes a filler if `path` is missing, or takes a share in another sandbox's. Says whether there is now a path.
    fn fill(&mut self, path: &Path, filler: Filler) -> io::Result<bool> {
        loop {
            match path.symlink_metadata() {
                Ok(found) if !is_filler(&found) => return Ok(true),
                Ok(_) => {}
                Err(_) => match create(path, filler) {
                    Err(error) if error.kind() == io::ErrorKind::AlreadyExists => continue,
                    // The command cannot create the path either.
                    Err(error) if error.kind() == io::ErrorKind::ReadOnlyFilesystem => return Ok(false),
                    Err(error) if error.kind() == io::ErrorKind::PermissionDenied && !parent_is_ours(path) => {
                        return Ok(false);
                    }
                    created => created?,
                },
            }
            let file = match File::open(path) {
                Err(error) if error.kind() == io::ErrorKind::NotFound => continue,
                opened => opened?,
            };
            // Without locks, as on some network file systems, a filler is never removed.
            let _ = file.lock_shared();
            // Its last user may have removed it while we waited.
            if leads_to(path, &file) {
                self.fillers.push((path.into(), file));
                return Ok(true);
            }
        }
    }

    /// Keeps the link `path` in place, and leaves what it leads to writable.
    pub(super) fn hold(&mut self, view: &mut View, path: &Path) -> Result<(), Error> {
        self.pin(view, path).map_err(|error| cannot_guard(path, &error))
    }

    /// Hides the content of `path`, and keeps it in place so that the next run finds it too.
    pub(super) fn mask(&mut self, view: &mut View, path: &Path) -> Result<(), Error> {
        if let Ok(trail) = Trail::existing(path) {
            self.protect(view, path)?;
            view.mask_for_good(&trail);
            self.masked.extend(trail.links.into_iter().map(|(link, _)| link).chain([trail.end]));
        }
        Ok(())
    }

    pub(super) fn protect_git_settings(&mut self, view: &mut View, path: &Path) -> Result<(), Error> {
        self.git_settings.insert(path.into());
        self.protect(view, path)
    }

    fn pin(&mut self, view: &mut View, path: &Path) -> io::Result<()> {
        if view.pin(path) {
            let in_reach =
                path.ancestors().take_while(|above| above.parent().is_some_and(|parent| view.is_writable(parent)));
            for path in in_reach {
                if !self.held.contains_key(path) {
                    self.held.insert(path.into(), files::open_exact(path)?.into());
                }
            }
        }
        Ok(())
    }

    /// The guarded paths, with the inode of each.
    pub(super) fn inodes(&self) -> BTreeMap<OsString, u64> {
        self.held.iter().filter_map(|(path, file)| Some((path.into(), file.metadata().ok()?.ino()))).collect()
    }

    /// Puts back what was moved or replaced, folders before what they hold.
    pub(super) fn restore(&mut self) -> Vec<String> {
        let mut notices = Vec::new();
        for (path, original) in self.held.iter_mut().filter(|(path, original)| !leads_to(path, original)) {
            if self.masked.contains(path) {
                notices.push(format!(
                    "{path:?} was replaced during the run, and the command could read it from then on. \
                     Keep a secret that changes outside the workspace."
                ));
                continue;
            }
            if !(self.git_settings.contains(path) && git::differs_harmlessly(&handle_of(original), path)) {
                let outcome = put_back(path, original);
                notices.push(match &outcome {
                    Ok(()) => format!(
                        "{path:?} is protected, but was moved or replaced during the run. It was put back, \
                         and whatever took its place now ends in {SET_ASIDE}."
                    ),
                    Err(error) => format!("Check {path:?}: it was moved or replaced, and cannot be put back: {error}."),
                });
                if outcome.is_err() {
                    continue;
                }
            }
            if let Ok(current) = files::open_exact(path) {
                *original = current.into();
            }
        }
        notices
    }
}

impl Drop for Guards {
    fn drop(&mut self) {
        for (path, filler) in &self.fillers {
            if filler.try_lock().is_ok()
                && leads_to(path, filler)
                && filler.metadata().is_ok_and(|found| is_filler(&found))
                && let Ok((folder, name)) = Folder::holding(path)
            {
                let _ = fs::remove_dir(folder.join(name)).or_else(|_| fs::remove_file(folder.join(name)));
            }
        }
    }
}

fn parent_is_ours(path: &Path) -> bool {
    let parent = path.parent().and_then(|parent| parent.metadata().ok());
    parent.is_none_or(|parent| parent.uid() == rustix::process::geteuid().as_raw())
}

/// Fillers are told from the user's own files by the sticky bit, even when a killed run has left one behind.
fn is_filler(metadata: &fs::Metadata) -> bool {
    metadata.mode() & 0o1222 == 0o1200 && (metadata.is_dir() || (metadata.is_file() && metadata.len() < 4))
}

fn create(path: &Path, filler: Filler) -> io::Result<()> {
    let (folder, name) = Folder::holding(path)?;
    match filler {
        Filler::Folder => fs::DirBuilder::new().mode(0o1755).create(folder.join(name))?,
        Filler::File(content) => {
            // Git gives up on an empty `commondir`, so the file appears with its content or not at all.
            let mut draft = tempfile::NamedTempFile::new_in(folder.join(""))?;
            draft.write_all(content)?;
            draft.as_file().set_permissions(fs::Permissions::from_mode(0o1644))?;
            draft.persist_noclobber(folder.join(name))?;
        }
    }
    folder.give_to_owner(name);
    Ok(())
}

fn leads_to(path: &Path, file: &File) -> bool {
    let id = |metadata: fs::Metadata| (metadata.dev(), metadata.ino());
    path.symlink_metadata().map(id).is_ok_and(|found| file.metadata().map(id).is_ok_and(|held| held == found))
}

fn put_back(path: &Path, original: &File) -> io::Result<()> {
    let (folder, name) = Folder::holding(path)?;
    let (target, handle) = (folder.join(name), handle_of(original));
    if target.symlink_metadata().is_ok() {
        folder.set_aside(name)?;
    }
    let metadata = original.metadata()?;
    if metadata.nlink() > 0 {
        let now_at = fs::read_link(&handle)?;
        if leads_to(&now_at, original) {
            let (other_folder, other_name) = Folder::holding(&now_at)?;
            return fs::rename(other_folder.join(other_name), target);
        }
    }
    // It was removed, but our handle still has a file's content.
    let mut content = File::open(&handle).ok().filter(|_| metadata.is_file()).ok_or(io::ErrorKind::NotFound)?;
    let mut copy = File::create_new(&target)?;
    copy.set_permissions(metadata.permissions())?;
    io::copy(&mut content, &mut copy)?;
    lchown(target, Some(metadata.uid()), Some(metadata.gid()))
}
