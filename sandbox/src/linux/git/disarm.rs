//! After the run: disarms what the command left for git to run. Things are renamed, never deleted.

use std::{
    ffi::{OsStr, OsString},
    fs::File,
    io::{self, Write},
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
};

use super::{
    config::{self, Config, Setting},
    held,
    repository::{git_dir_of, is_git_folder, linked_to, named_by, pointer},
};
use crate::linux::{
    files::{self, Folder},
    sweep::Sweep,
};

/// Any other name makes git run `git-merge-NAME`.
const MERGE_STRATEGIES: [&str; 6] = ["ort", "recursive", "resolve", "octopus", "ours", "subtree"];

pub(in crate::linux) struct Disarm<'a> {
    pub sweep: &'a Sweep,
    /// Whether the command could not have written a path, since a mount still lies on it.
    pub is_guarded: &'a dyn Fn(&Path) -> bool,
    /// The command may be in the middle of making a work tree, or of a rebase that it is to finish.
    pub is_running: bool,
    pub notices: Vec<String>,
}

impl Disarm<'_> {
    /// A `.git` file or link is fine if it leads to a git folder that this sweep looks at.
    pub(in crate::linux) fn dot_git_pointer(&mut self, dot_git: &Path) {
        let is_checked = |git_dir: PathBuf| self.sweep.covers(&git_dir) && is_git_folder(&git_dir);
        let is_unfinished = || self.is_running && git_dir_of(dot_git).is_none_or(|git_dir| self.sweep.covers(&git_dir));
        if self.is_suspect(dot_git, false) && !git_dir_of(dot_git).is_some_and(is_checked) && !is_unfinished() {
            self.disarm(dot_git, None);
        }
    }

    fn is_suspect(&self, path: &Path, folder_is_new: bool) -> bool {
        (self.sweep.changed(path) || (folder_is_new && path.symlink_metadata().is_ok())) && !(self.is_guarded)(path)
    }

    pub(in crate::linux) fn git_folder(&mut self, git_dir: &Path) {
        // Renaming a folder into place changes it and its parent, but not the files in it.
        let is_new = !(self.is_guarded)(&git_dir.join("commondir"))
            && self.sweep.changed(git_dir)
            && (!git_dir.ends_with(".git") || git_dir.parent().is_some_and(|parent| self.sweep.changed(parent)));
        for file in ["config", "config.worktree"].map(|name| git_dir.join(name)) {
            // Another run may have moved the settings behind its link.
            let held = git_dir.join(held::FOLDER).join(file.file_name().unwrap_or_default());
            let is_held = file.canonicalize().is_ok_and(|end| end == held);
            if !(self.is_guarded)(&file) && (self.is_suspect(&file, is_new) || (is_held && self.sweep.changed(&held))) {
                self.config(if is_held { &held } else { &file }, git_dir);
            }
        }
        let commondir = git_dir.join("commondir");
        let is_unfinished = self.is_running && commondir.symlink_metadata().is_ok_and(|found| found.len() == 0);
        if self.is_suspect(&commondir, is_new) && !is_unfinished {
            let is_usual =
                files::read_small(&commondir).is_ok_and(|text| text == b"../..\n" || text == super::OWN_COMMONDIR);
            let is_checked = linked_to(git_dir)
                .is_some_and(|common| self.sweep.covers(&common) && is_git_folder(&common))
                || pointer(&commondir, "").is_some_and(|common| common == git_dir);
            if commondir.is_symlink() || !is_usual || !is_checked {
                self.disarm(&commondir, None);
            }
        }
        let names: &[&str] = if self.is_running { &["hooks"] } else { &["hooks", "rebase-merge", "sequencer"] };
        for &name in names {
            let folder = git_dir.join(name);
            let is_new = self.is_suspect(&folder, is_new);
            if is_new && folder.is_symlink() {
                self.disarm(&folder, None);
            } else if !(self.is_guarded)(&folder) {
                if is_new {
                    let _ = Folder::open(&folder).and_then(|folder| folder.unlock());
                }
                let suspects: Vec<_> = files::entries(&folder)
                    .map(|entry| entry.path())
                    .filter(|file| self.is_suspect(file, is_new))
                    .collect();
                suspects
                    .iter()
                    .for_each(|file| if name == "hooks" { self.hook(file) } else { self.pending_step(file) });
            }
        }
    }

    fn config(&mut self, file: &Path, git_dir: &Path) {
        let config = Config::read(file);
        // A submodule's git folder names its work tree, which must not be a place that the command could not write.
        let is_harmless = |setting: &&Setting| {
            let work_tree = || git_dir.join(setting.path()).canonicalize();
            setting.is_harmless()
                || (setting.key == "core.worktree"
                    && !setting.is_cut_short()
                    && work_tree().map_or(self.is_running, |tree| self.sweep.covers(&tree)))
        };
        let harmless: Vec<_> = config.settings.iter().filter(is_harmless).collect();
        if config.malformed || file.is_symlink() || harmless.len() < config.settings.len() {
            self.disarm(file, Some(&config::render(harmless)));
        }
    }

    fn hook(&mut self, file: &Path) {
        // No hook has a dot in its name, which leaves the samples and what was set aside.
        let Some(name) = file.file_name().and_then(OsStr::to_str).filter(|name| !name.contains('.')) else { return };
        // An installer writes the file first, and then makes it executable.
        let is_unfinished = self.is_running && file.symlink_metadata().is_ok_and(|found| found.mode() & 0o111 == 0);
        if !is_unfinished && !files::read_exact(file).is_ok_and(|(text, _)| is_git_lfs_hook(name, &text)) {
            self.disarm(file, None);
        }
    }

    /// The state of an unfinished rebase or cherry-pick, which `--continue` acts on.
    fn pending_step(&mut self, file: &Path) {
        let text = files::read_small(file).ok().filter(|_| !file.is_symlink());
        let is_known =
            |strategy: &[u8]| MERGE_STRATEGIES.iter().any(|known| known.as_bytes() == strategy.trim_ascii_end());
        match file.file_name().and_then(OsStr::to_str) {
            Some("git-rebase-todo" | "todo") => {
                let is_exec = |line: &[u8]| matches!(line.trim_ascii_start(), [b'x', ..] | [b'e', b'x', ..]);
                let lines = text.iter().flat_map(|text| text.split_inclusive(|&byte| byte == b'\n'));
                if text.is_none() || lines.clone().any(is_exec) {
                    self.disarm(file, Some(&lines.filter(|line| !is_exec(line)).collect::<Vec<_>>().concat()));
                }
            }
            Some("strategy") if !text.as_deref().is_some_and(is_known) => self.disarm(file, None),
            Some("opts") => {
                let is_plain = |options: Config| {
                    !options.malformed
                        && options
                            .settings
                            .iter()
                            .all(|option| option.key != "options.strategy" || is_known(&option.value))
                };
                if !text.is_some_and(|text| is_plain(Config::parse(&text))) {
                    self.disarm(file, None);
                }
            }
            _ => {}
        }
    }

    /// Sets `path` aside, and writes its `harmless` part in its place.
    fn disarm(&mut self, path: &Path, harmless: Option<&[u8]>) {
        let attempt = || -> io::Result<OsString> {
            let (folder, name) = Folder::holding(path)?;
            let new_name = folder.set_aside(name)?;
            if let Some(content) = harmless {
                File::create_new(folder.join(name))?.write_all(content)?;
                folder.give_to_owner(name);
            }
            Ok(new_name)
        };
        self.notices.push(match attempt() {
            Ok(new_name) => {
                format!("{path:?} could have made git run a program outside the sandbox. It is kept as {new_name:?}.")
            }
            Err(error) if error.kind() == io::ErrorKind::NotFound => return,
            Err(error) => {
                format!("Do not run git here before you check {path:?}, which could not be set aside: {error}.")
            }
        });
    }
}

/// Git LFS writes its hooks again whenever it runs. Only the words of their message differ between its versions.
fn is_git_lfs_hook(name: &str, text: &[u8]) -> bool {
    let message = || {
        let text = str::from_utf8(text).ok()?.strip_prefix("#!/bin/sh\ncommand -v git-lfs >/dev/null 2>&1 || { ")?;
        let text = text.trim_end().strip_suffix(&format!("\"; exit 2; }}\ngit lfs {name} \"$@\""))?;
        ["echo >&2 \"", r#"printf >&2 "\n%s\n\n" ""#].iter().find_map(|start| text.strip_prefix(start))
    };
    name.bytes().all(|byte| byte.is_ascii_lowercase() || byte == b'-')
        && message().is_some_and(|message| !message.replace("\\n", "").contains(['"', '$', '`', '\\']))
}

/// What to say if `git_dir` is that of a new work tree which lay in one of the sandbox's private folders.
pub(in crate::linux) fn vanished_work_tree(git_dir: &Path, sweep: &Sweep) -> Option<String> {
    let record = Some(git_dir.join("gitdir")).filter(|record| sweep.changed(record))?;
    let dot_git = named_by(&record, "").filter(|dot_git| !dot_git.exists() && !sweep.covers(dot_git))?;
    if sweep.home_lasts && dot_git.starts_with(crate::HOME) {
        return Some(format!(
            "The work tree {:?} is in the project's home, where only a later run sees it. Your own git takes it for \
             deleted, so have that run commit what is in it before you run `git worktree prune`.",
            dot_git.parent()?
        ));
    }
    Some(format!(
        "The work tree {:?} was in the sandbox's own memory, and is gone with what was not committed in it. Its \
         branch is kept. Run `git worktree prune`, and next time make work trees inside the working directory.",
        dot_git.parent()?
    ))
}
