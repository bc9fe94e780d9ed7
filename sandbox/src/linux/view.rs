//! The file system that the command will see, as a map of paths.

use std::{
    collections::{BTreeMap, BTreeSet},
    fs,
    path::{Path, PathBuf},
};

use super::{
    files::Trail,
    message::{Mount, Source},
};
use crate::HOME;

pub(super) const SYSTEM_FOLDERS: [&str; 10] =
    ["/usr", "/etc", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/libx32", "/nix/store", "/gnu/store"];
pub(super) const KERNEL_FOLDERS: [&str; 3] = ["/proc", "/sys", "/dev"];
pub(super) const PRIVATE_FOLDERS: [(&str, u32); 5] =
    [("/tmp", 0o1777), ("/var/tmp", 0o1777), ("/dev/shm", 0o1777), ("/run", 0o755), (HOME, 0o700)];

/// A link that leads nowhere, and its text. Programs find no socket, and init can tell that they looked.
pub(super) const DOCKER_SOCKET: (&str, &str) = ("/run/docker.sock", "no-docker-in-this-sandbox");

/// Each entry of a sealed folder costs a mount.
const MAX_SEALED: usize = 512;

#[derive(Default)]
pub(super) struct View {
    areas: BTreeMap<PathBuf, Source>,
    /// Laid over what the areas show.
    covers: BTreeMap<PathBuf, Source>,
    /// Folders that show only the names that they have at the start.
    sealed: BTreeSet<PathBuf>,
}

impl View {
    /// The system folders, the kernel's file systems and the private folders.
    pub(super) fn base(terminal: Option<PathBuf>, homes: &[PathBuf], system: &[&str]) -> Self {
        let mut view = Self::default();
        for trail in system.iter().filter_map(|folder| Trail::existing(Path::new(folder)).ok()) {
            view.show(&trail, false);
        }
        // Some sites keep homes under /usr. A service account's may be a system folder itself, such as /usr/sbin.
        for home in homes.iter().filter(|home| home.iter().count() > 3) {
            if view.is_visible(home) {
                view.set(home, Source::Frame);
            }
        }
        for (folder, mode) in PRIVATE_FOLDERS {
            view.set(folder, Source::Private { mode });
        }
        view.set("/proc", Source::Proc);
        view.set("/sys", Source::Sys);
        view.set("/dev/pts", Source::Pts);
        // Runtimes size their heaps and thread pools by the limits in here.
        if Path::new("/sys/fs/cgroup").is_dir() {
            view.set("/sys/fs/cgroup", Source::Host { writable: false });
        }
        for device in ["/dev/null", "/dev/zero", "/dev/full", "/dev/random", "/dev/urandom", "/dev/tty"] {
            if Path::new(device).exists() {
                view.set(device, Source::Device(device.into()));
            }
        }
        // `ttyname` searches /dev for the terminal, and the host's /dev/pts is not there.
        if let Some(terminal) = terminal {
            view.set("/dev/console", Source::Device(terminal.into()));
        }
        for (link, text) in [
            ("/dev/fd", "/proc/self/fd"),
            ("/dev/stdin", "/proc/self/fd/0"),
            ("/dev/stdout", "/proc/self/fd/1"),
            ("/dev/stderr", "/proc/self/fd/2"),
            ("/dev/ptmx", "pts/ptmx"),
            ("/var/run", "../run"),
            DOCKER_SOCKET,
        ] {
            view.set(link, Source::Link(text.into()));
        }
        view
    }

    pub(super) fn set(&mut self, path: impl Into<PathBuf>, source: Source) {
        self.areas.insert(path.into(), source);
    }

    /// Whether the host's `path`, which is free of links, is writable inside. `None` if it cannot be seen.
    fn access(&self, path: &Path) -> Option<bool> {
        match path.ancestors().find_map(|folder| self.areas.get(folder))? {
            Source::Host { writable } => Some(*writable),
            _ => None,
        }
    }

    pub(super) fn is_visible(&self, path: &Path) -> bool {
        self.access(path).is_some()
    }

    pub(super) fn is_writable(&self, path: &Path) -> bool {
        self.access(path) == Some(true)
    }

    /// Shows where `trail` ends, and recreates the links that lead there. It never takes write access away.
    pub(super) fn show(&mut self, trail: &Trail, writable: bool) {
        self.show_links(trail);
        if self.access(&trail.end) < Some(writable) {
            self.set(&trail.end, Source::Host { writable });
        }
    }

    pub(super) fn show_links(&mut self, trail: &Trail) {
        for (link, text) in &trail.links {
            if !self.is_visible(link) && !link.starts_with("/proc") {
                self.areas.entry(link.clone()).or_insert_with(|| Source::Link(text.into()));
            }
        }
    }

    /// The host paths that are shown, each with whether it is writable.
    pub(super) fn shown(&self) -> impl Iterator<Item = (&Path, bool)> {
        self.areas.iter().filter_map(|(path, source)| match source {
            Source::Host { writable } if !self.is_redundant(path, source) => Some((path.as_path(), *writable)),
            _ => None,
        })
    }

    fn is_redundant(&self, path: &Path, source: &Source) -> bool {
        let around = path.parent().and_then(|parent| self.access(parent));
        match source {
            Source::Host { writable } => around == Some(*writable),
            Source::Link(_) => around.is_some(),
            _ => false,
        }
    }

    /// Makes `path` read-only and keeps it where it is, with the folders above it. Says whether the command could
    /// otherwise have changed it.
    pub(super) fn pin(&mut self, path: &Path) -> bool {
        for folder in path.ancestors().skip(1) {
            if folder.parent().is_some_and(|parent| self.is_writable(parent)) {
                self.covers.entry(folder.into()).or_insert(Source::Anchored);
            }
        }
        if self.is_writable(path) {
            let cover = self.covers.entry(path.into()).or_insert(Source::Frozen);
            if matches!(cover, Source::Anchored) {
                *cover = Source::Frozen;
            }
        }
        self.is_writable(path)
    }

    pub(super) fn cover(&mut self, path: impl Into<PathBuf>, source: Source) {
        self.covers.insert(path.into(), source);
    }

    /// Adds to a file of the command's own.
    pub(super) fn append(&mut self, path: &Path, more: &[u8]) {
        let empty = Source::WritableFile { content: Vec::new(), mode: 0o644 };
        if let Source::WritableFile { content, .. } = self.covers.entry(path.into()).or_insert(empty) {
            content.extend(more);
        }
    }

    pub(super) fn cover_of(&self, path: &Path) -> Option<&Source> {
        self.covers.get(path)
    }

    /// The host's paths that show something else inside.
    pub(super) fn replaced(&self) -> impl Iterator<Item = PathBuf> {
        let covers = self.covers.iter().filter(|(_, cover)| !matches!(cover, Source::Frozen | Source::Anchored));
        covers.map(|(path, _)| path.clone())
    }

    /// The covers of `path` and of what is in it.
    pub(super) fn covers_from(&self, path: &Path) -> Vec<Mount> {
        let below = self.covers.range(path.to_owned()..).take_while(|(covered, _)| covered.starts_with(path));
        below.map(|(path, source)| Mount { path: path.into(), source: source.clone() }).collect()
    }

    /// Makes the host's `path`, which is free of links, look empty.
    pub(super) fn mask(&mut self, path: &Path) {
        self.mask_with(path, if path.is_dir() { Source::Frame } else { Source::text(Vec::new()) });
    }

    pub(super) fn mask_with(&mut self, path: &Path, source: Source) {
        if self.is_visible(path) {
            self.cover(path, source);
            // If it is shown by its own name, the mask would rest on the host's file, and go when that is replaced.
            self.areas.remove(path);
        }
    }

    /// Keeps new names in `folder` out of sight, and so the successors of what is masked in it. The command cannot
    /// add names there either, so the top of a writable path and a git folder are left as they are.
    pub(super) fn seal(&mut self, folder: &Path) {
        let is_needed = self.areas.contains_key(folder) || folder.iter().any(|name| name == ".git");
        if self.access(folder).is_some_and(|writable| !(writable && is_needed))
            && fs::read_dir(folder).is_ok_and(|mut entries| entries.nth(MAX_SEALED).is_none())
        {
            self.sealed.insert(folder.into());
        }
    }

    pub(super) fn is_sealed(&self, folder: &Path) -> bool {
        self.sealed.contains(folder)
    }

    /// Puts a read-only file at `path`, in place of any file or link of the host's.
    pub(super) fn add_file(&mut self, path: &Path, content: Vec<u8>) {
        let mut path = path.to_owned();
        if let (Some(folder), Some(name)) = (path.parent(), path.file_name())
            && self.is_visible(folder)
            && let Ok(trail) = Trail::existing(folder)
        {
            path = trail.end.join(name);
        }
        if self.access(&path) == Some(false)
            && let Some(folder) = path.ancestors().find(|above| above.symlink_metadata().is_ok())
            && folder != path
        {
            self.sealed.insert(folder.into());
        }
        self.cover(path, Source::text(content));
    }

    /// Shows each entry of an image's `folder` whose place is free. One that lies above a mount is shown entry by entry.
    pub(super) fn fill_from(&mut self, image: &Path, folder: &Path) {
        let entries =
            fs::read_dir(image.join(folder.strip_prefix("/").unwrap_or(folder))).into_iter().flatten().flatten();
        for (entry, kind) in entries.filter_map(|entry| entry.file_type().ok().map(|kind| (entry, kind))) {
            let path = folder.join(entry.file_name());
            let nearest = self.areas.keys().chain(self.covers.keys()).filter(|used| used.starts_with(&path)).min();
            match nearest {
                Some(used) if *used != path && kind.is_dir() => self.fill_from(image, &path),
                Some(_) => {}
                // The sandbox keeps a hidden folder of its own at the top.
                None if path.to_string_lossy().starts_with("/.") => {}
                None if kind.is_dir() || kind.is_file() => self.set(path, Source::Moved(entry.path().into())),
                None => self.areas.extend(fs::read_link(entry.path()).map(|text| (path, Source::Link(text.into())))),
            }
        }
    }

    /// The mounts, each after those above it.
    pub(super) fn mounts(&self) -> Vec<Mount> {
        let is_masked = |path: &Path| matches!(self.covers.get(path), Some(Source::Frame));
        let seal = |folder: &Path| {
            let hiding =
                self.covers.iter().filter(|(_, cover)| matches!(cover, Source::Frame | Source::ReadOnlyFile { .. }));
            let here = hiding.filter(|(path, _)| path.parent() == Some(folder));
            Source::Sealed { without: here.filter_map(|(path, _)| path.file_name()).map(Into::into).collect() }
        };
        let areas = self.areas.iter().filter(|(path, source)| !self.is_redundant(path, source));
        let mut mounts: Vec<_> = areas.map(|(path, source)| (path.clone(), source.clone())).collect();
        let seals: Vec<_> = self.sealed.iter().map(|folder| (folder.clone(), seal(folder))).collect();
        let masked: Vec<_> = self.covers.keys().filter(|path| is_masked(path)).cloned().collect();
        mounts.extend(self.covers.clone().into_iter().chain(seals));
        mounts.retain(|(path, _)| !masked.iter().any(|above| path != above && path.starts_with(above)));
        mounts.sort_by(|(one, _), (other, _)| one.cmp(other));
        mounts.into_iter().map(|(path, source)| Mount { path: path.into(), source }).collect()
    }
}
