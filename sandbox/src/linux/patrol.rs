//! Disarms new repositories while the command runs, since the user's prompt and editor run git all the while.
//!
//! A mount would close the moment in between, but the command could then no longer remove a clone of its own.

use std::{
    collections::{BTreeMap, BTreeSet},
    io,
    path::{Path, PathBuf},
    sync::{Arc, mpsc},
    thread::{self, JoinHandle},
    time::{Duration, Instant},
};

use super::{
    Handle,
    git::{self, Disarm, Index},
    inside::Inside,
    survey,
    sweep::{self, Sweep, Version},
};

const INTERVAL: Duration = Duration::from_millis(100);
/// The search of the whole workspace takes one part in this many of the time.
const SEARCH_SHARE: u32 = 100;
/// A command that plants again each time would have something in place nearly always.
const MAX_FINDS_A_MINUTE: usize = 20;

#[derive(Default)]
pub(super) struct Patrol {
    /// For each work tree: its index, the version of that which was read, and the submodules in it.
    indexes: BTreeMap<PathBuf, (PathBuf, Option<Version>, Vec<PathBuf>)>,
    /// The git folders and `.git` files of the last search.
    found: BTreeSet<PathBuf>,
    next_search: Option<Instant>,
    pub notices: Vec<String>,
}

impl Patrol {
    /// Says whether there was anything new to disarm.
    pub(super) fn round(&mut self, sweep: &Sweep, is_guarded: &dyn Fn(&Path) -> bool) -> bool {
        let submodules = self.submodules(sweep);
        let mut git = Disarm { sweep, is_guarded, is_running: true, notices: Vec::new() };
        if self.next_search.is_none_or(|due| due <= Instant::now()) {
            git.notices = self.search(sweep, &submodules);
        }
        for path in submodules.iter().map(|tree| tree.join(".git")).chain(self.found.iter().cloned()) {
            if path.symlink_metadata().is_ok_and(|found| !found.is_dir()) {
                git.dot_git_pointer(&path);
            }
            let Some(git_dir) = git::git_dir_of(&path) else { continue };
            for folder in git::linked_to(&git_dir).into_iter().chain([git_dir]) {
                // The repositories that were there at the start are the watch's.
                if sweep.covers(&folder) && git::is_git_folder(&folder) && !is_guarded(&folder.join("commondir")) {
                    git.git_folder(&folder);
                }
            }
        }
        git.notices.retain(|notice| !self.notices.contains(notice));
        let has_found = !git.notices.is_empty();
        self.notices.extend(git.notices);
        has_found
    }

    /// The work trees that `git status` at the top goes into, at any depth.
    fn submodules(&mut self, sweep: &Sweep) -> BTreeSet<PathBuf> {
        let mut pending: Vec<PathBuf> =
            sweep.indexes.iter().map(|it| &it.work_tree).chain(&sweep.roots).map(Into::into).collect();
        let mut all = BTreeSet::new();
        while let Some(tree) = pending.pop() {
            if !all.insert(tree.clone()) {
                continue;
            }
            let is_current = self
                .indexes
                .get(&tree)
                .is_some_and(|(file, read, _)| read.is_some() && sweep::version_of(file) == *read);
            if !is_current && let Some(git_dir) = git::git_dir_of(&tree.join(".git")) {
                let file = git_dir.join("index");
                let version = sweep::version_of(&file);
                let submodules = Index::of(&tree).map(|index| index.submodules()).unwrap_or_default();
                self.indexes.insert(tree.clone(), (file, version, submodules));
            }
            let below = self.indexes.get(&tree).into_iter().flat_map(|(.., submodules)| submodules);
            pending.extend(below.flat_map(|path| path.canonicalize()).filter(|path| sweep.covers(path)));
        }
        all
    }

    /// Leaves out what git ignores and what tools fill, where tests make repositories and need their hooks.
    fn search(&mut self, sweep: &Sweep, submodules: &BTreeSet<PathBuf>) -> Vec<String> {
        let started = Instant::now();
        let is_wanted = |folder: &Path| {
            let is_generated = folder.file_name().is_some_and(survey::is_generated) || folder.ends_with(".git/objects");
            !is_generated || submodules.iter().any(|tree| tree.starts_with(folder))
        };
        let found = sweep.search(true, is_wanted);
        let is_ignored = |path: &PathBuf| {
            git::is_ignored(path.parent().filter(|_| path.ends_with(".git")).unwrap_or(path), &sweep.ignore_rules)
        };
        self.found = found.git_folders.into_iter().chain(found.git_pointers).filter(|path| !is_ignored(path)).collect();
        self.next_search = Some(started + started.elapsed() * SEARCH_SHARE);
        found.notices
    }
}

/// A thread that patrols. The first round comes late enough not to slow a brief command.
pub(super) struct Patrolling {
    /// Dropping it stops the thread.
    stopper: mpsc::Sender<()>,
    thread: JoinHandle<(Option<String>, Vec<String>)>,
}

impl Patrolling {
    pub(super) fn start(sweep: Arc<Sweep>, inside: Arc<Inside>, sandbox: Handle) -> io::Result<Self> {
        let (stopper, stop) = mpsc::channel();
        let thread = thread::Builder::new().spawn(move || {
            let (mut patrol, mut finds) = (Patrol::default(), Vec::new());
            // Without the mounts, nothing tells the user's own settings from the command's.
            let is_guarded = |path: &Path| inside.is_guarded(path) || !inside.has_mounts();
            while stop.recv_timeout(INTERVAL) == Err(mpsc::RecvTimeoutError::Timeout) {
                finds.extend(patrol.round(&sweep, &is_guarded).then(Instant::now));
                finds.retain(|find| find.elapsed() < Duration::from_secs(60));
                if finds.len() > MAX_FINDS_A_MINUTE {
                    sandbox.kill();
                    let why = "The run was ended: new repositories kept getting hooks or settings that your own git \
                               would run. Make such repositories in /tmp, or in a folder that git ignores.";
                    return (Some(why.into()), patrol.notices);
                }
            }
            (None, patrol.notices)
        })?;
        Ok(Self { stopper, thread })
    }

    /// Gives the reason if the patrol ended the run, and what it has set aside.
    pub(super) fn finish(self) -> (Option<String>, Vec<String>) {
        drop(self.stopper);
        self.thread.join().unwrap_or_default()
    }
}
