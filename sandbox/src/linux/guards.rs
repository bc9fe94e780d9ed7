//! Paths that the command must not read or change. Each guard is a mount in the [`View`], with a record from which the
//! [watch](super::watch) lays it again when the user replaces that path.

use std::{
    collections::BTreeMap,
    fs::Metadata,
    io,
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
};

use super::{
    files::{self, Trail},
    filler::{Filler, Fillers},
    git::PrivateSettings,
    message::Source,
    secrets::{Kind, Redacted, Secrets},
    view::View,
};
use crate::Error;

/// What it means when a guarded path is replaced during a run.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
pub(super) enum Role {
    /// The summary names it, if it has changed.
    ToolSettings,
    /// A host service that has restarted.
    Socket,
    /// The user is told.
    Protected,
    /// Git would run what it holds, so the run ends unless only the user can have replaced it.
    Git,
    /// Stands for the git folder that it is in. One that the user makes anew is a new repository like any other.
    GitFolder,
    /// It held a secret, so the new folder is searched and watched.
    SecretFolder,
    /// It is hidden as a whole or sealed, which cannot be done again in time. The run ends.
    Fixed,
}

#[derive(Default)]
pub(super) struct Guards {
    pub view: View,
    pub secrets: Secrets,
    pub roles: BTreeMap<PathBuf, Role>,
    /// The hidden files, and the links to them, that the host can still replace.
    pub hidden: BTreeMap<PathBuf, Kind>,
    /// A secret is hidden in a folder that the host can still replace.
    pub has_sealed_secret: bool,
    pub settings: Vec<PrivateSettings>,
    pub fillers: Fillers,
}

impl Guards {
    pub(super) fn failure(path: &Path, error: &io::Error) -> Error {
        Error::usage(format!("{path:?} cannot be kept from the command: {error}"), "Repair or remove that path.")
    }

    /// Makes `path` read-only, and keeps it and the way to it in place. If it is missing, it cannot be made.
    pub(super) fn protect(&mut self, path: &Path, role: Role) -> Result<(), Error> {
        self.protect_or_fill(path, Filler::File(b""), role)
    }

    pub(super) fn protect_or_fill(&mut self, path: &Path, filler: Filler, role: Role) -> Result<(), Error> {
        self.try_protect(path, filler, role).map_err(|error| Self::failure(path, &error))
    }

    fn try_protect(&mut self, path: &Path, filler: Filler, role: Role) -> io::Result<()> {
        let trail = match Trail::follow(path) {
            Err(_) if !self.view.is_writable(&std::path::absolute(path)?) => return Ok(()),
            trail => trail?,
        };
        trail.links.iter().for_each(|(link, _)| self.pin(link, role));
        let is_above = trail.missing.as_ref().is_some_and(|rest| !rest.as_os_str().is_empty());
        let can_be_pinned = if self.view.is_writable(&trail.end) {
            self.fillers.fill(&trail.end, if is_above { Filler::Folder } else { filler })?
        } else {
            trail.missing.is_none()
        };
        if can_be_pinned {
            self.pin(&trail.end, role);
        }
        Ok(())
    }

    /// Keeps exactly `path` as it is. If that is a link, what it leads to stays writable.
    pub(super) fn pin(&mut self, path: &Path, role: Role) {
        if self.view.pin(path) {
            self.record(path, role);
        }
    }

    pub(super) fn record(&mut self, path: &Path, role: Role) {
        let recorded = self.roles.entry(path.into()).or_insert(role);
        if *recorded < role {
            *recorded = role;
        }
    }

    pub(super) fn close_socket(&mut self, path: &Path) {
        if self.view.is_visible(path) {
            self.view.mask(path);
            self.record(path, Role::Socket);
        }
    }

    /// Gives the command a copy of a writable `folder`, in its place. Says whether there is now one.
    pub(super) fn copy_folder(&mut self, folder: &Path) -> Result<bool, Error> {
        if matches!(self.view.cover_of(folder), Some(Source::Private { .. })) {
            return Ok(true);
        }
        let is_plain = Trail::follow(folder).is_ok_and(|trail| trail.links.is_empty() && trail.end == folder);
        if !is_plain || !self.view.is_writable(folder) {
            return Ok(false);
        }
        self.protect_or_fill(folder, Filler::Folder, Role::Git)?;
        if folder.is_dir() {
            self.copy_content(folder);
        }
        Ok(folder.is_dir())
    }

    fn copy_content(&mut self, folder: &Path) {
        self.view.cover(folder, Source::Private { mode: 0o755 });
        for path in files::entries(folder).map(|entry| entry.path()) {
            if path.extension().is_some_and(|extension| extension == "sample") {
                continue;
            } else if let Ok(text) = path.read_link() {
                self.view.cover(path, Source::Link(text.into()));
            } else if path.is_dir() {
                self.copy_content(&path);
            } else if let Ok((text, found)) = files::read_exact(&path) {
                let content = self.secrets.redact(Kind::Text, &text).map_or(text, |redacted| redacted.content);
                self.view.cover(path, Source::WritableFile { content, mode: found.mode() & 0o777 });
            }
        }
    }

    /// Shows the `redacted` text in place of the file that `path` leads to, which was `found` there.
    pub(super) fn hide(&mut self, path: &Path, kind: Kind, redacted: Redacted, found: &Metadata) {
        let is_secret = !(redacted.keys.is_empty() && redacted.tokens.is_empty());
        self.secrets.follow(redacted.tokens);
        let source = Source::ReadOnlyFile { content: redacted.content, mode: found.mode() & 0o777 };
        self.cover(path, source, is_secret.then_some(kind), false);
    }

    /// Makes a file or folder look empty. The writable folder of a file that `rotates` is sealed, so that the command
    /// can add nothing to it.
    pub(super) fn blank(&mut self, path: &Path, rotates: bool) {
        let source = if path.is_dir() { Source::Frame } else { Source::text(Vec::new()) };
        self.cover(path, source, Some(Kind::Whole), rotates);
    }

    /// `secret` says how a later version of the file is to be searched.
    fn cover(&mut self, path: &Path, source: Source, secret: Option<Kind>, rotates: bool) {
        let Ok(trail) = Trail::existing(path) else { return };
        let is_folder = matches!(source, Source::Frame);
        self.view.mask_with(&trail.end, source);
        for path in trail.links.into_iter().map(|(link, _)| link).chain([trail.end]) {
            // It stays in place, so that the next run finds it too.
            self.view.pin(&path);
            let Some((folder, kind)) = path.parent().filter(|folder| self.view.is_visible(folder)).zip(secret) else {
                continue;
            };
            if rotates || !self.view.is_writable(folder) {
                self.view.seal(folder);
            }
            if self.view.is_sealed(folder) || is_folder {
                self.record(if self.view.is_sealed(folder) { folder } else { &path }, Role::Fixed);
                self.has_sealed_secret = true;
                self.hidden.retain(|other, _| !other.parent().is_some_and(|folder| self.view.is_sealed(folder)));
            } else {
                self.record(folder, Role::SecretFolder);
                self.hidden.insert(path, kind);
            }
        }
    }
}
