//! The watched folders, and the sorting of their events.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap},
    fs::{self, File},
    io,
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
    sync::Arc,
    time::{Duration, Instant, SystemTime},
};

use rustix::{
    fs::inotify::ReadFlags,
    time::{ClockId, clock_gettime},
};

use super::{
    breach::Breach,
    folder::{Cover, Entry, Folder},
    queue::{EVERYTHING, Excuse, Excuses, NAMES, Queue},
};
use crate::linux::{
    files,
    filler::Fillers,
    git::{self, PrivateSettings},
    guards::{Guards, Role},
    inside::Inside,
    message::Source,
    seccomp,
    secrets::{Kind, Secrets},
    view::View,
};

/// Far longer than a call that has been let through takes to make its link.
const LINK_TIME: Duration = Duration::from_millis(50);
const PULSE_TIME: Duration = Duration::from_millis(250);

/// Git removes a file just before it writes the new one, and fails if something is in the way.
const REMOVAL_TIME: Duration = Duration::from_millis(50);
/// Git stores a file well within this time of reading it.
const STORING_TIME: Duration = Duration::from_secs(2);

type Identity = (u64, Option<SystemTime>);

pub(super) fn identity_of(folder: &Path) -> Option<Identity> {
    folder.symlink_metadata().ok().filter(fs::Metadata::is_dir).map(|found| (found.ino(), found.created().ok()))
}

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
    /// The guarded paths that are folders, each with its inode and time of birth.
    pub folders: BTreeMap<PathBuf, Identity>,
    pub fillers: Fillers,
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
    /// Those that have been removed, and when to fill their places.
    pub removed: BTreeMap<PathBuf, Instant>,
    /// Hidden files that something outside has just read, as git does before it stores one.
    pub just_read: BTreeMap<PathBuf, Instant>,
    /// The files that git inside has been told to leave out.
    pub kept_out: BTreeSet<PathBuf>,
    /// Until then, nothing that happens can be the command's doing.
    pub has_started: bool,
    /// The command has made a mount namespace, which new mounts do not reach.
    pub has_nested: bool,
    /// Since when it may be in one, from where it can rename guarded paths.
    pub nested_since: Option<Instant>,
    /// The filter's listener tells us of mount namespaces and links.
    pub hears_calls: bool,
    /// Until then, the command may be making a hard link, and we cannot tell to which file.
    pub linking_until: Option<Instant>,
    pub notices: BTreeSet<String>,
}

impl State {
    /// `env` is the text of the command's variables.
    pub(super) fn new(guards: Guards, env: &[u8]) -> io::Result<Self> {
        let Guards { view, secrets, roles, hidden, settings, fillers, .. } = guards;
        let queue = Queue::new()?;
        let mut state = Self {
            excuses: (!hidden.is_empty()).then(|| Excuses::open(&queue)).transpose()?,
            queue,
            watched: HashMap::new(),
            view,
            folders: roles.keys().filter_map(|path| Some((path.clone(), identity_of(path)?))).collect(),
            roles,
            fillers,
            secrets,
            settings,
            inside: None,
            spare_excuses: Vec::new(),
            pulse: None,
            replaced: BTreeSet::new(),
            kept_out: hidden.keys().cloned().collect(),
            has_started: false,
            has_nested: false,
            nested_since: None,
            hears_calls: false,
            removed: BTreeMap::new(),
            just_read: BTreeMap::new(),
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
            let (_, watched) = state.follow_files_in(folder)?;
            if !std::mem::replace(&mut watched.is_searched, true) {
                // What these hold now is left to the search at the start.
                let lengths = files::entries(folder).filter_map(|it| Some((it.file_name(), it.metadata().ok()?.len())));
                watched.folder.searched_bytes.extend(lengths.filter(|(_, bytes)| *bytes > files::MAX_TEXT_BYTES));
            }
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
            match self.queue.watch(folder, NAMES) {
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

    pub(super) fn follow_files_in(&mut self, path: &Path) -> io::Result<(i32, &mut Watched)> {
        let watch = self.queue.watch(path, EVERYTHING)?;
        let fresh = || Watched { path: path.into(), handle: None, is_searched: false, folder: Folder::default() };
        let watched = self.watched.entry(watch).or_insert_with(fresh);
        watched.handle = Some(files::open_exact(path)?.into());
        Ok((watch, watched))
    }

    pub(super) fn read_events(&mut self) -> io::Result<()> {
        let has_linking_ended = self.linking_until.is_some_and(|end| end <= Instant::now());
        if has_linking_ended {
            self.mark_linked_files();
        }
        for event in self.queue.take()? {
            if event.kind.contains(ReadFlags::QUEUE_OVERFLOW) {
                self.start_afresh()?;
            } else if self.excuses.as_ref().is_some_and(|excuses| excuses.watch == event.watch) {
                Excuse::announced_as(&event.name).into_iter().for_each(|excuse| self.excuse(excuse));
            } else if let Some(watched) = self.watched.get_mut(&event.watch) {
                // A build writes many objects, and they are not searched at the start either.
                let matters = || {
                    event.cookie != 0
                        || Kind::of(event.name.as_ref()).is_some()
                        || watched.folder.entries.contains_key(&event.name)
                };
                if watched.handle.is_some()
                    && !event.kind.contains(ReadFlags::ISDIR)
                    && !event.name.is_empty()
                    && matters()
                {
                    watched.folder.note(&event, self.linking_until.is_some(), self.pulse);
                }
                let path = watched.path.join(&event.name);
                let is_secret = watched.folder.entries.get(&event.name).is_some_and(|entry| entry.cover != Cover::Bare);
                let is_guarded =
                    || self.roles.range(path.clone()..).next().is_some_and(|(it, _)| it.starts_with(&path));
                if is_secret && event.kind.contains(ReadFlags::ACCESS) {
                    self.just_read.insert(path, Instant::now());
                } else if event.kind.intersects(ReadFlags::CREATE | ReadFlags::MOVED_TO) && is_guarded() {
                    self.replaced.insert(path);
                } else if event.kind.intersects(ReadFlags::DELETE | ReadFlags::MOVED_FROM) && is_guarded() {
                    self.removed.insert(path, Instant::now() + REMOVAL_TIME);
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
        let now = Instant::now();
        for (path, _) in self.removed.extract_if(.., |_, due| *due <= now).collect::<Vec<_>>() {
            self.fill_again(&path)?;
        }
        for (file, read) in std::mem::take(&mut self.just_read) {
            let since = clock_gettime(ClockId::RealtimeCoarse).tv_sec - read.elapsed().as_secs() as i64 - 2;
            if let Some(key) = git::key_stored_around(&file, &self.secrets, since) {
                return Err(Breach::Stored(key));
            }
            self.just_read.extend((now < read + STORING_TIME).then_some((file, read)));
        }
        Ok(())
    }

    /// Events were lost. That does no harm if the command has slept since before the queue was last emptied.
    fn start_afresh(&mut self) -> io::Result<()> {
        if !self.inside()?.has_slept_since(self.pulse) {
            return Err(io::Error::other("more happened there than the kernel could queue"));
        }
        self.replaced.extend(self.roles.keys().cloned());
        for watch in self.watched.keys().copied().collect::<Vec<_>>() {
            self.search_all_in(watch, self.pulse)?;
        }
        Ok(())
    }

    /// Has every file of a folder of secrets searched, since their events were missed.
    pub(super) fn search_all_in(&mut self, watch: i32, pulse: Option<u64>) -> io::Result<()> {
        let inside = self.inside()?;
        let Some(watched) = self.watched.get_mut(&watch).filter(|watched| watched.is_searched) else { return Ok(()) };
        watched.folder.entries.clear();
        watched.folder.searched_bytes.clear();
        for file in files::entries(&watched.path_now()?) {
            let is_masked =
                inside.is_guarded(&file.path()) && !matches!(self.view.cover_of(&file.path()), Some(Source::Frozen));
            let cover = if self.has_nested { Cover::Leaky } else { Cover::Masked };
            if file.file_type().is_ok_and(|kind| kind.is_file()) {
                watched.folder.add_unheard(file.file_name(), if is_masked { cover } else { Cover::Bare }, pulse);
            }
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
        let is_idle = self.excuses.is_none() && self.nested_since.is_none();
        let idle = Instant::now() + if is_idle { Duration::from_secs(3600) } else { PULSE_TIME };
        let due = self.removed.values().copied().chain(self.linking_until).fold(idle, Instant::min);
        due.saturating_duration_since(Instant::now())
    }

    /// While nothing happens, notes what the command cannot be doing, so that later changes count as the user's.
    pub(super) fn rest(&mut self) -> Result<(), Breach> {
        let has_left =
            self.nested_since.is_some_and(|since| since.elapsed() > LINK_TIME) && self.inside()?.is_in_one_namespace();
        self.catch_up()?;
        self.nested_since.take_if(|_| has_left && self.hears_calls);
        if !self.has_files_to_search() {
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
            (self.has_nested, self.nested_since) = (true, Some(Instant::now()));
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
