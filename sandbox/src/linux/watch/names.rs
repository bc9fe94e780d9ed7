//! Lays a guard again when its path has been replaced.

use std::{
    io,
    os::unix::fs::FileTypeExt,
    path::{Path, PathBuf},
};

use super::{Breach, State, state::identity_of};
use crate::linux::{
    files::Folder,
    filler::Filler,
    guards::Role,
    message::{Mount, Source},
};

impl State {
    /// Something new is at `path`, which is a guarded path or a folder on the way to one.
    pub(super) fn guard_again(&mut self, path: &Path) -> Result<(), Breach> {
        for (guarded, role) in self.roles_from(path) {
            if !self.roles.contains_key(&guarded) {
                continue;
            }
            self.watch_way_to(&guarded)?;
            let identity = identity_of(&guarded);
            let is_same_folder = identity.is_some() && identity.as_ref() == self.folders.get(&guarded);
            if role < Role::GitFolder {
                let is_in_new_repository =
                    self.settings.iter().any(|it| guarded.starts_with(&it.git_dir) && !it.is_in_place());
                if !is_in_new_repository && guarded.symlink_metadata().is_ok() && !self.inside()?.is_guarded(&guarded) {
                    self.lay(&guarded, role)?;
                }
            } else if is_same_folder {
                continue;
            } else if role == Role::SecretFolder {
                self.folders.extend(identity.map(|identity| (guarded.clone(), identity)));
                identity.map_or(Ok(()), |_| self.follow_new_folder(&guarded))?;
            } else if role == Role::Fixed || self.nested_since.is_some() {
                return Err(Breach::Replaced(path.into()));
            } else if let Some(git_dir) = guarded.parent() {
                self.roles.retain(|other, _| !other.starts_with(git_dir));
            }
        }
        Ok(())
    }

    fn roles_from(&self, path: &Path) -> Vec<(PathBuf, Role)> {
        let below = self.roles.range(path.to_owned()..).take_while(|(guarded, _)| guarded.starts_with(path));
        below.map(|(guarded, role)| (guarded.clone(), *role)).collect()
    }

    /// A secret that is in the new folder already has lain bare with nobody watching.
    fn follow_new_folder(&mut self, path: &Path) -> Result<(), Breach> {
        let old = self.watched.values().filter(|old| old.path == path).flat_map(|old| old.folder.secret_names.clone());
        let secret_names = old.collect();
        let (watch, new) = self.follow_files_in(path)?;
        (new.is_searched, new.folder.secret_names) = (true, secret_names);
        self.search_all_in(watch, None)?;
        self.hide_saved_secrets()
    }

    /// `path` was removed a moment ago. If git would run what the command puts there, a filler takes its place.
    pub(super) fn fill_again(&mut self, path: &Path) -> Result<(), Breach> {
        let below = self.roles_from(path);
        // Nothing is put into a repository that is being taken apart.
        let is_of_repository = below.iter().any(|(guarded, role)| {
            *role == Role::GitFolder || (guarded.iter().any(|name| name == ".git") && !guarded.ends_with("hooks"))
        });
        if is_of_repository || !below.iter().any(|(_, role)| *role == Role::Git) || path.symlink_metadata().is_ok() {
            return Ok(());
        }
        let is_folder = !self.roles.contains_key(path) || self.folders.contains_key(path);
        let filled = self.fillers.fill(path, if is_folder { Filler::Folder } else { Filler::File(b"") });
        match filled.and_then(|_| self.inside()?.init.mount(self.mounts_for(path))) {
            // The folder around it is gone too, and has an event of its own.
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(()),
            done => Ok(done?),
        }
    }

    fn mounts_for(&self, path: &Path) -> Vec<Mount> {
        match self.view.cover_of(path) {
            Some(Source::Private { .. }) if identity_of(path).is_some() => self.view.covers_from(path),
            _ => vec![Mount { path: path.into(), source: Source::Frozen }],
        }
    }

    /// After a breach, the command may have replaced more before it was killed.
    pub(super) fn guard_all_again(&mut self) {
        let Some(inside) = self.inside.clone().filter(|inside| inside.has_mounts()) else { return };
        let is_lost = |path: &Path| path.symlink_metadata().is_ok() && !inside.is_guarded(path);
        // A git folder that was replaced as a whole is left to the sweep.
        let replaced: Vec<_> =
            self.settings.iter().filter(|it| !it.is_in_place()).map(|it| it.git_dir.clone()).collect();
        for (path, role) in self.roles.clone() {
            if role < Role::GitFolder && is_lost(&path) && !replaced.iter().any(|folder| path.starts_with(folder)) {
                let _ = self.lay(&path, role);
            }
        }
    }

    fn lay(&mut self, path: &Path, role: Role) -> Result<(), Breach> {
        let name = path.file_name().unwrap_or_default();
        let is_link = self.link_again(path)?;
        if role == Role::Git && self.nested_since.is_some() && !is_link {
            let new_name = Folder::holding(path).and_then(|(folder, name)| folder.set_aside(name))?;
            self.notices.insert(format!(
                "The command may have written the new {path:?}, which git would run. It is kept as {new_name:?}."
            ));
            return Err(Breach::Replaced(path.into()));
        }
        let mounts = match role {
            Role::Socket
                if !path
                    .symlink_metadata()
                    .is_ok_and(|found| found.file_type().is_socket() || found.file_type().is_fifo()) =>
            {
                return Ok(());
            }
            Role::Socket => vec![Mount { path: path.into(), source: Source::text(Vec::new()) }],
            _ => self.mounts_for(path),
        };
        match self.inside()?.init.mount(mounts) {
            // It is gone again, and its successor has an event of its own.
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(()),
            mounted => mounted?,
        }
        if role == Role::Socket && self.inside()?.is_connected_to(name) {
            return Err(Breach::Connected(path.into()));
        }
        if role >= Role::Protected && !is_link {
            self.notices.insert(format!(
                "{path:?} was replaced during the run, and was left as it is. Unless you did that, check it before you \
                 use it."
            ));
        }
        Ok(())
    }

    /// Says whether `path` is the link to a git folder's real settings, which is now back in place.
    fn link_again(&mut self, path: &Path) -> Result<bool, Breach> {
        let Some((settings, name)) = self.settings.iter().find_map(|it| Some((it, it.link_at(path)?))) else {
            return Ok(false);
        };
        let folder = self.watched.values().find(|watched| watched.path == settings.git_dir).map(|it| &it.folder);
        let activity = folder.and_then(|folder| folder.entries.get(path.file_name()?)).map(|it| it.activity);
        let was_written_twice = activity.is_none_or(|activity| activity.has_other_writer());
        let is_users = !self.has_started || !(self.nested_since.is_some() || was_written_twice);
        self.notices.extend(settings.link_again(name, is_users)?);
        if self.has_started && settings.has_token && !activity.is_some_and(|activity| activity.is_explained()) {
            return Err(Breach::Exposed { path: path.into(), keys: Vec::new() });
        }
        Ok(true)
    }
}
