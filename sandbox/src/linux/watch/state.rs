//! The watched folders, and the sorting of their events.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap},
    fs::{self, File},
    io,
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
    sync::Arc,
    time::{Duration, Instant},
};

use rustix::fs::inotify::ReadFlags;

use super::{
    breach::Breach,
    folder::{Entry, Folder},
    queue::{EVERYTHING, Excuse, Excuses, NEW_NAMES, Queue},
};
use crate::linux::{
    files,
    git::PrivateSettings,
    guards::{Guards, Role},
    inside::Inside,
    seccomp,
    secrets::Secrets,
    view::View,
};

/// Far longer than a call that has been let through takes to make its link.
const LINK_TIME: Duration = Duration::from_millis(50);
const PULSE_TIME: Duration = Duration::from_millis(250);

pub(super) struct Watched {
    /// Where it was at the start.
    pub path: PathBuf,
    /// Only for a folder whose files are followed.
    pub handle: Option<File>,
    /// It held a secret, so every file that changes in it is searched.
    pub is_searched: bool,
    pub folder: Folder,
}

impl Watched {
    pub(super) fn path_now(&self) -> io::Result<PathBuf> {
        self.handle.as_ref().map_or_else(|| Ok(self.path.clone()), |handle| fs::read_link(files::handle_of(handle)))
    }
}

pub(super) struct State {
    pub queue: Queue,
    pub watched: HashMap<i32, Watched>,
    pub view: View,
    pub roles: BTreeMap<PathBuf, Role>,
    pub secrets: Secrets,
    pub settings: Vec<PrivateSettings>,
    pub inside: Option<Arc<Inside>>,
    pub excuses: Option<Excuses>,
    /// Tollgate's reads of files whose entries do not know their inode yet.
    pub spare_excuses: Vec<Excuse>,
    /// What [`Inside::pulse`] said before the queue was last emptied.
    pub pulse: Option<u64>,
    /// The guarded paths, and folders above them, at which something new has appeared.
    pub replaced: BTreeSet<PathBuf>,
    /// The files that git inside has been told to leave out.
    pub kept_out: BTreeSet<PathBuf>,
    /// Until then, nothing that happens can be the command's doing.
    pub has_started: bool,
    /// The command has made a mount namespace. From there it can rename guarded paths, and new mounts do not reach it.
    pub is_nested: bool,
    /// Until then, the command may be making a hard link, and we cannot tell to which file.
    pub linking_until: Option<Instant>,
    pub notices: BTreeSet<String>,
}

impl State {
    /// `env` is the text of the command's variables.
    pub(super) fn new(guards: Guards, env: &[u8]) -> io::Result<Self> {
        let Guards { view, secrets, roles, hidden, settings, .. } = guards;
        let queue = Queue::new()?;
        let mut state = Self {
            excuses: (!hidden.is_empty()).then(|| Excuses::open(&queue)).transpose()?,
            queue,
            watched: HashMap::new(),
            view,
            roles,
            secrets,
            settings,
            inside: None,
            spare_excuses: Vec::new(),
            pulse: None,
            replaced: BTreeSet::new(),
            kept_out: hidden.keys().cloned().collect(),
            has_started: false,
            is_nested: false,
            linking_until: None,
            notices: BTreeSet::new(),
        };
        for path in state.roles.keys().cloned().collect::<Vec<_>>() {
            state.watch_way_to(&path)?;
        }
        for git_dir in state.settings.iter().map(|it| it.git_dir.clone()).collect::<Vec<_>>() {
            state.follow_files_in(&git_dir)?;
        }
        for (path, kind) in &hidden {
            let (folder, name) = path.parent().zip(path.file_name()).ok_or(io::ErrorKind::InvalidInput)?;
            // A token that the command can read beside it, as in an example file, may turn up in its own files.
            if state.secrets.follows_any() && !state.watched.values().any(|it| it.is_searched && it.path == folder) {
                let beside =
                    files::entries(folder).map(|entry| entry.path()).filter(|it| state.view.cover_of(it).is_none());
                for text in beside.take(1000).flat_map(|it| files::read_up_to(&it, 64 << 10)).collect::<Vec<_>>() {
                    state.secrets.unfollow_those_in(&text);
                }
            }
            let watched = state.follow_files_in(folder)?;
            watched.is_searched = true;
            watched.folder.add_masked(name, *kind);
        }
        state.secrets.unfollow_those_in(env);
        state.mark_linked_files();
        Ok(state)
    }

    pub(super) fn inside(&self) -> io::Result<Arc<Inside>> {
        self.inside.clone().ok_or(io::ErrorKind::NotConnected.into())
    }

    pub(super) fn watch_way_to(&mut self, path: &Path) -> io::Result<()> {
        for folder in path.ancestors().skip(1).filter(|folder| self.view.is_visible(folder)) {
            match self.queue.watch(folder, NEW_NAMES) {
                Ok(watch) => {
                    let fresh =
                        || Watched { path: folder.into(), handle: None, is_searched: false, folder: Folder::default() };
                    self.watched.entry(watch).or_insert_with(fresh);
                }
                // The command cannot list such a folder either, and a missing one is watched when it comes.
                Err(error) if matches!(error.kind(), io::ErrorKind::NotFound | io::ErrorKind::PermissionDenied) => {}
                Err(error) => return Err(error),
            }
        }
        Ok(())
    }

    fn follow_files_in(&mut self, path: &Path) -> io::Result<&mut Watched> {
        let watch = self.queue.watch(path, EVERYTHING)?;
        let fresh = || Watched { path: path.into(), handle: None, is_searched: false, folder: Folder::default() };
        let watched = self.watched.entry(watch).or_insert_with(fresh);
        watched.handle = Some(files::open_exact(path)?.into());
        Ok(watched)
    }

    pub(super) fn read_events(&mut self) -> io::Result<()> {
        let has_linking_ended = self.linking_until.is_some_and(|end| end <= Instant::now());
        if has_linking_ended {
            self.mark_linked_files();
        }
        for event in self.queue.take()? {
            if self.excuses.as_ref().is_some_and(|excuses| excuses.watch == event.watch) {
                Excuse::announced_as(&event.name).into_iter().for_each(|excuse| self.excuse(excuse));
            } else if let Some(watched) = self.watched.get_mut(&event.watch) {
                if watched.handle.is_some() && !event.kind.contains(ReadFlags::ISDIR) && !event.name.is_empty() {
                    watched.folder.note(&event, self.linking_until.is_some(), self.pulse);
                }
                if event.kind.intersects(ReadFlags::CREATE | ReadFlags::MOVED_TO) {
                    let path = watched.path.join(&event.name);
                    if self.roles.range(path.clone()..).next().is_some_and(|(guarded, _)| guarded.starts_with(&path)) {
                        self.replaced.insert(path);
                    }
                }
            }
        }
        self.linking_until.take_if(|_| has_linking_ended);
        Ok(())
    }

    fn excuse(&mut self, excuse: Excuse) {
        let mut entries = self.watched.values_mut().flat_map(|watched| watched.folder.entries.values_mut());
        match entries.find(|entry| entry.inode == Some(excuse.inode)) {
            Some(entry) => entry.activity.excuse(excuse.reads),
            None => self.spare_excuses.push(excuse),
        }
    }

    /// Deals with all that has happened up to now.
    pub(super) fn catch_up(&mut self) -> Result<(), Breach> {
        self.read_events()?;
        self.hide_saved_secrets()?;
        while let Some(path) = self.replaced.pop_first() {
            self.guard_again(&path)?;
        }
        Ok(())
    }

    pub(super) fn has_files_to_search(&self) -> bool {
        let mut searched = self.watched.values().filter(|watched| watched.is_searched);
        searched.any(|watched| watched.folder.entries.values().any(Entry::needs_search))
    }

    /// How long the watch may sleep if nothing happens.
    pub(super) fn patience(&self) -> Duration {
        if self.has_files_to_search() {
            return Duration::ZERO;
        }
        let idle = if self.excuses.is_some() { PULSE_TIME } else { Duration::from_secs(3600) };
        self.linking_until.map_or(idle, |end| end.saturating_duration_since(Instant::now()))
    }

    /// While nothing happens, notes whether the command is asleep, so that it can be shown to sleep through a save.
    pub(super) fn rest(&mut self) -> Result<(), Breach> {
        if self.excuses.is_some() && !self.has_files_to_search() {
            self.take_pulse()?;
        }
        Ok(())
    }

    /// Whatever the queue brings after this has happened after the pulse was taken.
    pub(super) fn take_pulse(&mut self) -> io::Result<()> {
        let pulse = self.inside()?.pulse();
        self.read_events()?;
        self.pulse = pulse;
        Ok(())
    }

    /// The command is about to make a hard link or a mount namespace.
    pub(super) fn note_call(&mut self, call: libc::c_long) {
        if seccomp::is_link(call) {
            self.linking_until = Some(Instant::now() + LINK_TIME);
        } else {
            self.is_nested = true;
        }
    }

    /// A file with a second name can be read through that, and no event in its folder tells of it.
    fn mark_linked_files(&mut self) {
        for watched in self.watched.values_mut().filter(|watched| watched.is_searched) {
            let files = watched.handle.iter().flat_map(|handle| files::entries(&files::handle_of(handle)));
            for file in files.filter(|file| file.metadata().is_ok_and(|found| found.is_file() && found.nlink() > 1)) {
                watched.folder.mark_linked(&file.file_name());
            }
        }
    }
}
