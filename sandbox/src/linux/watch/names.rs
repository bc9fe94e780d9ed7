//! Lays a guard again when its path has been replaced.

use std::{
    io,
    os::unix::fs::FileTypeExt,
    path::{Path, PathBuf},
};

use super::{Breach, State};
use crate::linux::{
    files::Folder,
    guards::Role,
    message::{Mount, Source},
};

impl State {
    /// Something new is at `path`, which is a guarded path or a folder on the way to one.
    pub(super) fn guard_again(&mut self, path: &Path) -> Result<(), Breach> {
        let below = self.roles.range(path.to_owned()..).take_while(|(guarded, _)| guarded.starts_with(path));
        let below: Vec<(PathBuf, Role)> = below.map(|(guarded, role)| (guarded.clone(), *role)).collect();
        if below.iter().any(|(_, role)| *role == Role::Fixed) {
            return Err(Breach::Replaced(path.into()));
        }
        for (guarded, role) in below {
            self.watch_way_to(&guarded)?;
            if guarded.symlink_metadata().is_ok() && !self.inside()?.is_guarded(&guarded) {
                self.lay(&guarded, role)?;
            }
        }
        Ok(())
    }

    /// After a breach, the command may have replaced more before it was killed.
    pub(super) fn guard_all_again(&mut self) {
        let Ok(inside) = self.inside() else { return };
        let is_lost = |path: &Path| path.symlink_metadata().is_ok() && !inside.is_guarded(path);
        // A git folder that was replaced as a whole is left to the sweep.
        let replaced: Vec<_> =
            self.settings.iter().filter(|it| !it.is_in_place()).map(|it| it.git_dir.clone()).collect();
        for (path, role) in self.roles.clone() {
            if role != Role::Fixed && is_lost(&path) && !replaced.iter().any(|folder| path.starts_with(folder)) {
                let _ = self.lay(&path, role);
            }
        }
    }

    fn lay(&mut self, path: &Path, role: Role) -> Result<(), Breach> {
        let name = path.file_name().unwrap_or_default();
        let is_link = self.link_again(path)?;
        if role == Role::Git && self.is_nested && !is_link {
            let new_name = Folder::holding(path).and_then(|(folder, name)| folder.set_aside(name))?;
            self.notices.insert(format!(
                "The command may have written the new {path:?}, which git would run. It is kept as {new_name:?}."
            ));
            return Err(Breach::Replaced(path.into()));
        }
        let only = |source| vec![Mount { path: path.into(), source }];
        let mounts = match self.view.cover_of(path) {
            _ if role == Role::Socket && !path.symlink_metadata()?.file_type().is_socket() => return Ok(()),
            _ if role == Role::Socket => only(Source::text(Vec::new())),
            Some(Source::Private { .. }) if path.is_dir() && !path.is_symlink() => self.view.covers_from(path),
            _ => only(Source::Frozen),
        };
        match self.inside()?.mount(mounts) {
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
        let is_users = !self.has_started || !(self.is_nested || was_written_twice);
        self.notices.extend(settings.link_again(name, is_users)?);
        if self.has_started && settings.has_token && !activity.is_some_and(|activity| activity.is_explained()) {
            return Err(Breach::Exposed { path: path.into(), keys: Vec::new() });
        }
        Ok(true)
    }
}
