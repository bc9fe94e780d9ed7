//! The command's own copy of a git folder's settings, and what is kept of it at the end.

use std::{
    io,
    path::{Path, PathBuf},
};

use super::{
    changes,
    config::Config,
    held::{FOLDER, Held},
};
use crate::linux::{files, inside::Inside};

const MAX_COMMANDS: usize = 30;

pub(in crate::linux) struct PrivateSettings {
    pub git_dir: PathBuf,
    pub(super) held: Held,
    /// Each file's name, and the text that the command's copy began with.
    pub(super) files: Vec<(&'static str, Vec<u8>)>,
    /// The real files hold a token that the copies lack.
    pub has_token: bool,
}

impl PrivateSettings {
    pub(in crate::linux) fn is_in_place(&self) -> bool {
        self.held.is_at(&self.git_dir)
    }

    /// The name of the link at `path`, if it is one of these.
    pub(in crate::linux) fn link_at(&self, path: &Path) -> Option<&'static str> {
        self.files.iter().map(|(name, _)| *name).find(|name| path == self.git_dir.join(name))
    }

    /// An editor may save over the link. That file becomes the real one if only the user can have written it.
    pub(in crate::linux) fn link_again(&self, name: &str, is_users: bool) -> io::Result<Option<String>> {
        if is_users || self.held.is_linked(name) {
            return self.held.take(name).map(|()| None);
        }
        let (path, new_name) = (self.git_dir.join(name), self.held.reject_replacement(name)?);
        Ok(Some(format!(
            "{path:?} was replaced, and the command may have written the new file, so that is kept as {new_name:?}. \
             If the edit is yours, check the file and rename it back."
        )))
    }

    /// Names the hooks that the command has written for itself, which go with the sandbox.
    pub(in crate::linux) fn dropped_hooks(&self, inside: &Inside) -> Option<String> {
        let real = self.git_dir.join("hooks");
        let own = inside.open(&real).ok()?;
        let names = files::entries(&files::handle_of(&own)).map(|hook| hook.file_name());
        let is_new = |hook: &PathBuf| hook.extension().is_none() && hook.symlink_metadata().is_err();
        let new: Vec<_> = names.map(|name| real.join(name)).filter(is_new).collect();
        let names = files::names_of(&new, &real);
        (!new.is_empty())
            .then(|| format!("The command installed hooks for itself alone, which {real:?} does not get: {names}."))
    }

    /// Passes upstreams on to the real settings, and says what else the command changed.
    pub(in crate::linux) fn conclude(self, inside: &Inside) -> Option<String> {
        let mut commands = Vec::new();
        for (name, text) in &self.files {
            let now = inside.open(&self.git_dir.join(FOLDER).join(name));
            let Ok(now) = now.and_then(|file| files::read_small(&files::handle_of(&file))) else { continue };
            let (before, after) = (Config::parse(text), Config::parse(&now));
            let mut left = changes::between(&before, &after);
            if left.is_empty() || after.malformed {
                continue;
            }
            if self.held.edit(name, |real| changes::merge(&mut left, &after, real)).is_err() {
                left = changes::between(&before, &after);
            }
            commands.extend(left.iter().flat_map(|change| change.commands(&self.git_dir.join(name))));
        }
        if commands.len() > MAX_COMMANDS {
            let more = commands.split_off(MAX_COMMANDS).len();
            commands.push(format!("# and {more} more"));
        }
        let heading = "The command changed git's settings for itself alone. To make the same changes, run:";
        (!commands.is_empty()).then(|| format!("{heading}\n    {}", commands.join("\n    ")))
    }
}
