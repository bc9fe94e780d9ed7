//! After the run: finds what the command left for git, or for the user's other tools, to run later.

use std::{
    collections::BTreeMap,
    ffi::OsString,
    fs::{self, Metadata},
    io::ErrorKind,
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
};

use rustix::time::{ClockId, clock_gettime};
use serde::{Deserialize, Serialize};

use super::{
    files::{self, Folder, SET_ASIDE},
    git::{self, Baseline, Disarm, Index},
    survey, tool_settings,
    view::View,
};

pub(super) const MAX_NOTICES: usize = 20;
/// The kernel takes no path over 4,095 bytes, but git reaches further by relative ones. This leaves room for two names.
const MAX_FOLDER_BYTES: usize = 3500;
/// On ext4, XFS, tmpfs and ZFS, a folder that holds no other has two links.
const COUNT_SUBFOLDERS: [u64; 4] = [0xef53, 0x5846_5342, 0x0102_1994, 0x2fc1_2fc1];

/// A file's inode and change time.
pub(super) type Version = (u64, i64, i64);

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Sweep {
    /// All that the command can write.
    pub roots: Vec<OsString>,
    /// By the clock that stamps files. A change time cannot be set back.
    pub start: (i64, i64),
    tool_settings: BTreeMap<OsString, Version>,
    /// Paths that the user or the launcher means to be written.
    exempt: Vec<OsString>,
    pub ignore_rules: Vec<u8>,
    pub indexes: Vec<Baseline>,
    pub home_lasts: bool,
}

#[derive(Default)]
pub(super) struct Found {
    folders: Vec<PathBuf>,
    pub git_folders: Vec<PathBuf>,
    /// Files and links named `.git`.
    pub git_pointers: Vec<PathBuf>,
    tool_settings: Vec<PathBuf>,
    ignore_files: Vec<PathBuf>,
    pub notices: Vec<String>,
}

pub(super) fn version_of(path: &Path) -> Option<Version> {
    path.symlink_metadata().ok().map(|found| (found.ino(), found.ctime(), found.ctime_nsec()))
}

impl Sweep {
    pub(super) fn new(
        view: &View,
        tool_settings: Vec<PathBuf>,
        exempt: &[PathBuf],
        ignore_rules: Vec<u8>,
        indexes: Vec<Baseline>,
    ) -> Self {
        let now = clock_gettime(ClockId::RealtimeCoarse);
        let with_version =
            |path: PathBuf| Some((version_of(&path)?, path)).map(|(version, path)| (path.into(), version));
        Self {
            roots: view.shown().filter(|(_, writable)| *writable).map(|(path, _)| path.into()).collect(),
            start: (now.tv_sec, now.tv_nsec),
            tool_settings: tool_settings.into_iter().filter_map(with_version).collect(),
            exempt: exempt.iter().map(Into::into).collect(),
            ignore_rules,
            indexes,
            home_lasts: false,
        }
    }

    /// Returns what the user should be told, beginning with what was set aside `earlier`.
    pub(super) fn run(&self, earlier: Vec<String>, is_guarded: &dyn Fn(&Path) -> bool) -> Vec<String> {
        let mut found = self.search(false, |_| true);
        let mut git = Disarm { sweep: self, is_guarded, is_running: false, notices: [earlier, found.notices].concat() };
        found.git_folders.iter().for_each(|folder| git.git_folder(folder));
        found.git_pointers.iter().for_each(|pointer| git.dot_git_pointer(pointer));
        let mut notices = git.notices;
        notices.extend(found.git_folders.iter().filter_map(|folder| git::vanished_work_tree(folder, self)));
        let changed = self.judge_tool_settings(found.tool_settings, &mut notices);
        shorten(&mut notices);
        // These are given in full, since decoys could push out the one that matters.
        let names =
            |paths: &[PathBuf]| (!paths.is_empty()).then(|| files::first_names_of(paths, Path::new(""), usize::MAX));
        notices.extend(
            names(&changed)
                .map(|names| format!("Your own tools run what these say, and they changed during the run: {names}.")),
        );
        found.ignore_files.retain(|file| git::ignores_itself(file, &self.ignore_rules) && !is_tracked(file));
        notices.extend(names(&found.ignore_files).map(|names| {
            format!(
                "These are new and ignore themselves, so `git status` shows neither them nor what they name: {names}."
            )
        }));
        notices.extend(self.indexes.iter().flat_map(|index| index.review(self)));
        notices
    }

    /// What cannot be looked at counts as changed.
    pub(super) fn changed(&self, path: &Path) -> bool {
        match path.symlink_metadata() {
            Ok(found) => self.is_since_start(&found),
            Err(error) => !matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory),
        }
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

    /// Goes only into the folders that are `wanted`. While the command `is_running`, those that it has closed stay so.
    pub(super) fn search(&self, is_running: bool, wanted: impl Fn(&Path) -> bool) -> Found {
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
            for found in
                files::in_parallel(&level, 64, |folder| self.visit(folder, &devices, is_running)).into_iter().flatten()
            {
                all.folders.extend(found.folders.into_iter().filter(|folder| wanted(folder)));
                all.git_folders.extend(found.git_folders);
                all.git_pointers.extend(found.git_pointers);
                all.tool_settings.extend(found.tool_settings);
                all.ignore_files.extend(found.ignore_files);
                all.notices.extend(found.notices);
            }
        }
        all.git_folders.sort();
        all
    }

    /// On these `devices`, a folder's links count the folders in it.
    fn visit(&self, folder: &Path, devices: &[u64], is_running: bool) -> Option<Box<Found>> {
        let metadata = folder.symlink_metadata().ok().filter(Metadata::is_dir)?;
        if folder.as_os_str().len() > MAX_FOLDER_BYTES {
            return self.bring_up(folder);
        }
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
        let must_list = !is_running && self.is_since_start(&metadata);
        if must_list && metadata.mode() & 0o500 != 0o500 {
            let _ = Folder::open(folder).and_then(|folder| folder.unlock());
        }
        let (mut found, mut has_head) = (Box::<Found>::default(), false);
        let may_hold_settings = has_new_names && !is_running && !self.is_generated(folder);
        let listed = files::list(folder, |name, kind| {
            has_head |= name.eq_ignore_ascii_case("HEAD");
            if kind.is_dir() {
                found.folders.push(folder.join(name));
            } else if name.eq_ignore_ascii_case(".git") {
                found.git_pointers.push(folder.join(name));
            } else if may_hold_settings && name == ".gitignore" {
                found.ignore_files.extend(Some(folder.join(name)).filter(|file| self.changed(file)));
            } else if may_hold_settings {
                found.tool_settings.extend(Some(folder.join(name)).filter(|path| tool_settings::is_one(path)));
            }
            true
        });
        if let Some(error) = listed.err().filter(|error| error.kind() != ErrorKind::NotFound && must_list) {
            found.notices.push(format!(
                "Do not run git in {folder:?} before you check it, since it could not be searched: {error}."
            ));
        }
        if folder.ends_with(".git") || (has_head && git::is_git_folder(folder)) {
            found.git_folders.push(folder.into());
        }
        Some(found)
    }

    /// Moves a folder that lies too deep to the top, where the search goes on. No index can name it there.
    fn bring_up(&self, folder: &Path) -> Option<Box<Found>> {
        let root = self.roots.iter().rev().map(Path::new).find(|root| folder.starts_with(root))?;
        let new_place = root.join(format!("deep-{:x}{SET_ASIDE}", fastrand::u64(..)));
        let moved = Folder::holding(folder).and_then(|(above, name)| {
            above.unlock().and(Folder::open(folder)?.unlock())?;
            fs::rename(above.join(name), &new_place)
        });
        let mut found = Box::<Found>::default();
        found.notices.push(match &moved {
            Ok(()) => format!("A folder lay too deep to be searched, and was moved to {new_place:?}."),
            Err(error) => {
                format!("Do not run git here before you check {folder:?}, which lies too deep to be searched: {error}.")
            }
        });
        found.folders.extend(moved.is_ok().then_some(new_place));
        Some(found)
    }

    fn is_generated(&self, folder: &Path) -> bool {
        let below_root = self.roots.iter().rev().find_map(|root| folder.strip_prefix(root).ok());
        below_root.is_some_and(|path| path.iter().any(survey::is_generated))
    }

    /// A new file that git ignores shows in no diff, and is set aside. Any other change is named, since the user may
    /// have made it: those files are returned.
    fn judge_tool_settings(&self, mut files: Vec<PathBuf>, notices: &mut Vec<String>) -> Vec<PathBuf> {
        files.extend(self.tool_settings.keys().map(PathBuf::from));
        files.sort();
        files.dedup();
        files.retain(|file| !self.exempt.iter().any(|exempt| file.starts_with(exempt)));
        let mut changed = Vec::new();
        for file in files {
            let (before, now) = (self.tool_settings.get(file.as_os_str()).copied(), version_of(&file));
            if now.is_none() || now == before || file.as_os_str().as_encoded_bytes().ends_with(SET_ASIDE.as_bytes()) {
                continue;
            }
            // Renaming a folder into place does not change the files in it.
            let mut way = file.ancestors().take_while(|path| path.parent().is_some_and(|above| self.covers(above)));
            let is_new = before.is_none() && way.any(|path| self.changed(path));
            let is_unseen = is_new && git::is_ignored(&file, &self.ignore_rules) && !is_tracked(&file);
            match is_unseen.then(|| Folder::holding(&file).and_then(|(folder, name)| folder.set_aside(name))) {
                Some(Ok(new_name)) => notices.push(format!(
                    "{file:?} is new, your tools would run what it says, and git ignores it. It is kept as {new_name:?}: \
                     rename it back once you have read it."
                )),
                _ => changed.push(file),
            }
        }
        changed
    }
}

fn is_tracked(file: &Path) -> bool {
    file.ancestors().skip(1).find_map(Index::of).is_some_and(|index| index.tracks(file))
}

/// For notices of what was set aside. Those of what could not be come first.
fn shorten(notices: &mut Vec<String>) {
    if notices.len() > MAX_NOTICES {
        notices.sort_by_key(|notice| !notice.starts_with("Do not"));
        let more = notices.split_off(MAX_NOTICES).len();
        notices.push(format!("There are {more} more like these. Look for names that end in {SET_ASIDE}."));
    }
}
