//! After the run: finds what the command left for git, or for the user's other tools, to run later.

use std::{
    collections::BTreeMap,
    ffi::OsString,
    fs::Metadata,
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
};

use rustix::time::{ClockId, clock_gettime};
use serde::{Deserialize, Serialize};

use super::{
    files::{self, Folder, SET_ASIDE},
    git::{self, Disarm, Index},
    survey, tool_settings,
    view::View,
};

const MAX_NOTICES: usize = 20;
/// On ext4, XFS, tmpfs and ZFS, a folder that holds no other has two links.
const COUNT_SUBFOLDERS: [u64; 4] = [0xef53, 0x5846_5342, 0x0102_1994, 0x2fc1_2fc1];

/// A file's inode and change time.
type Version = (u64, i64, i64);

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Sweep {
    /// All that the command can write.
    roots: Vec<OsString>,
    /// By the clock that stamps files. A change time cannot be set back.
    start: (i64, i64),
    tool_settings: BTreeMap<OsString, Version>,
    /// Paths that the user or the launcher means to be written.
    exempt: Vec<OsString>,
    ignore_rules: Vec<u8>,
}

#[derive(Default)]
struct Found {
    folders: Vec<PathBuf>,
    git_folders: Vec<PathBuf>,
    /// Files and links named `.git`.
    git_pointers: Vec<PathBuf>,
    tool_settings: Vec<PathBuf>,
}

fn version_of(path: &Path) -> Option<Version> {
    path.symlink_metadata().ok().map(|found| (found.ino(), found.ctime(), found.ctime_nsec()))
}

impl Sweep {
    pub(super) fn new(view: &View, tool_settings: Vec<PathBuf>, exempt: &[PathBuf], ignore_rules: Vec<u8>) -> Self {
        let now = clock_gettime(ClockId::RealtimeCoarse);
        let with_version =
            |path: PathBuf| Some((version_of(&path)?, path)).map(|(version, path)| (path.into(), version));
        Self {
            roots: view.shown().filter(|(_, writable)| *writable).map(|(path, _)| path.into()).collect(),
            start: (now.tv_sec, now.tv_nsec),
            tool_settings: tool_settings.into_iter().filter_map(with_version).collect(),
            exempt: exempt.iter().map(Into::into).collect(),
            ignore_rules,
        }
    }

    /// Returns what the user should be told.
    pub(super) fn run(&self, is_guarded: &dyn Fn(&Path) -> bool) -> Vec<String> {
        let found = self.search();
        let mut git = Disarm { sweep: self, is_guarded, notices: Vec::new() };
        found.git_folders.iter().for_each(|folder| git.git_folder(folder));
        found.git_pointers.iter().for_each(|pointer| git.dot_git_pointer(pointer));
        let mut notices = git.notices;
        notices.extend(found.git_folders.iter().filter_map(|folder| git::vanished_work_tree(folder, self)));
        notices.extend(self.judge_tool_settings(found.tool_settings));
        if notices.len() > MAX_NOTICES {
            let more = notices.split_off(MAX_NOTICES).len();
            notices.push(format!("There are {more} more like these. Look for names that end in {SET_ASIDE}."));
        }
        notices
    }

    pub(super) fn changed(&self, path: &Path) -> bool {
        path.symlink_metadata().is_ok_and(|found| self.is_since_start(&found))
    }

    fn is_since_start(&self, found: &Metadata) -> bool {
        match (found.ctime(), found.ctime_nsec()) {
            // Some file systems keep whole seconds only.
            (seconds, 0) => seconds >= self.start.0 - 1,
            time => time >= self.start,
        }
    }

    pub(super) fn covers(&self, path: &Path) -> bool {
        self.roots.iter().any(|root| path.starts_with(root))
    }

    fn search(&self) -> Found {
        let mut all = Found { folders: self.roots.iter().map(Into::into).collect(), ..Found::default() };
        let counts_subfolders = |root: &&PathBuf| {
            rustix::fs::statfs(*root).is_ok_and(|system| COUNT_SUBFOLDERS.contains(&(system.f_type as u64)))
        };
        let devices: Vec<_> = all
            .folders
            .iter()
            .filter(counts_subfolders)
            .flat_map(|root| root.metadata())
            .map(|root| root.dev())
            .collect();
        while !all.folders.is_empty() {
            let level = std::mem::take(&mut all.folders);
            for found in files::in_parallel(&level, |folder| self.visit(folder, &devices)).into_iter().flatten() {
                all.folders.extend(found.folders);
                all.git_folders.extend(found.git_folders);
                all.git_pointers.extend(found.git_pointers);
                all.tool_settings.extend(found.tool_settings);
            }
        }
        all.git_folders.sort();
        all
    }

    /// On these `devices`, a folder's links count the folders in it.
    fn visit(&self, folder: &Path, devices: &[u64]) -> Option<Box<Found>> {
        let metadata = folder.symlink_metadata().ok().filter(Metadata::is_dir)?;
        let has_new_names = self.is_since_start(&metadata) || tool_settings::is_in_tool_folder(folder);
        // Most files of a large tree lie in such folders, which have nothing new and lead nowhere.
        if !has_new_names
            && metadata.nlink() == 2
            && devices.contains(&metadata.dev())
            && !folder.iter().any(|name| name == "worktrees")
        {
            return None;
        }
        // Git can pass through a folder that cannot be listed, and a closed one can be opened again.
        if metadata.mode() & 0o500 != 0o500 && self.is_since_start(&metadata) {
            let _ = Folder::open(folder).and_then(|folder| folder.unlock());
        }
        let (mut found, mut has_head) = (Box::<Found>::default(), false);
        let may_hold_settings = has_new_names && !self.is_generated(folder);
        let _ = files::list(folder, |name, kind| {
            has_head |= name.eq_ignore_ascii_case("HEAD");
            if kind.is_dir() {
                found.folders.push(folder.join(name));
            } else if name.eq_ignore_ascii_case(".git") {
                found.git_pointers.push(folder.join(name));
            } else if may_hold_settings {
                found.tool_settings.extend(Some(folder.join(name)).filter(|path| tool_settings::is_one(path)));
            }
            true
        });
        if folder.ends_with(".git") || (has_head && git::is_git_folder(folder)) {
            found.git_folders.push(folder.into());
        }
        Some(found)
    }

    fn is_generated(&self, folder: &Path) -> bool {
        let below_root = self.roots.iter().rev().find_map(|root| folder.strip_prefix(root).ok());
        below_root.is_some_and(|path| path.iter().any(survey::is_generated))
    }

    /// A new file that git ignores shows in no diff, and is set aside. Any other change is named, since the user may
    /// have made it.
    fn judge_tool_settings(&self, mut files: Vec<PathBuf>) -> Vec<String> {
        files.extend(self.tool_settings.keys().map(PathBuf::from));
        files.sort();
        files.dedup();
        files.retain(|file| !self.exempt.iter().any(|exempt| file.starts_with(exempt)));
        let (mut notices, mut changed) = (Vec::new(), Vec::new());
        for file in files {
            let (before, now) = (self.tool_settings.get(file.as_os_str()).copied(), version_of(&file));
            if now.is_none() || now == before || file.as_os_str().as_encoded_bytes().ends_with(SET_ASIDE.as_bytes()) {
                continue;
            }
            let is_tracked = || file.ancestors().skip(1).find_map(Index::of).is_some_and(|index| index.tracks(&file));
            let is_unseen =
                before.is_none() && self.changed(&file) && git::is_ignored(&file, &self.ignore_rules) && !is_tracked();
            match is_unseen.then(|| Folder::holding(&file).and_then(|(folder, name)| folder.set_aside(name))) {
                Some(Ok(new_name)) => notices.push(format!(
                    "{file:?} is new, your tools would run what it says, and git ignores it. It is kept as {new_name:?}: \
                     rename it back once you have read it."
                )),
                _ => changed.push(file),
            }
        }
        if !changed.is_empty() {
            let names = files::names_of(&changed, Path::new(""));
            notices.insert(0, format!("Your own tools run what these say, and they changed during the run: {names}."));
        }
        notices
    }
}
