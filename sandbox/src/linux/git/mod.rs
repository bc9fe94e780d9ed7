//! Lets the command use a repository without leaving anything that git would later run outside.
//!
//! The command gets its own copy of each repository's settings and hooks. Whatever else tells git to run a program is
//! made read-only. What does not exist yet, such as a new repository, is disarmed after the run.

mod changes;
mod concealed;
mod config;
mod disarm;
mod held;
mod history;
mod ignore;
mod index;
mod objects;
pub(super) mod parsers;
mod private;
mod reftable;
mod replacements;
mod repository;
mod ssh;
mod unstaged;
mod user;

use std::{
    collections::BTreeSet,
    ffi::OsStr,
    os::unix::ffi::OsStrExt,
    path::{Path, PathBuf},
};

pub(super) use self::{
    concealed::Baseline,
    config::{is_repositorys_settings, without_credentials},
    disarm::{Disarm, vanished_work_tree},
    history::key_stored_around,
    ignore::{ignores_itself, is_ignored},
    index::Index,
    objects::key_in_objects,
    private::PrivateSettings,
    repository::{Repository, git_dir_of, is_git_folder, linked_to},
    ssh::ssh_hint,
    unstaged::rules_for,
    user::furnish_home,
};
use self::{
    config::{Config, Setting},
    held::Held,
    repository::{has_head, has_head_or_settings, pointer},
};
use super::{
    backlog::Backlog,
    files,
    filler::Filler,
    guards::{Guards, Role},
    message::Source,
    secrets::Kind,
};
use crate::Error;

/// Git takes its settings and hooks from the folder that `commondir` names. This one names the folder that it is in.
const OWN_COMMONDIR: &[u8] = b"./\n";
/// Git's own limit.
const MAX_INCLUDE_DEPTH: usize = 10;
/// In all, so that files which include each other are not read without end.
const MAX_INCLUDES: usize = 4096;
/// Settings whose value is a command, which may name a script in the work tree.
const COMMAND_NAMES: &str =
    "fsmonitor sshcommand editor pager askpass helper clean smudge process textconv command driver external program";

/// Guards the repositories of one sandbox.
pub(super) struct Repositories<'a> {
    guards: &'a mut Guards,
    backlog: &'a Backlog,
    home: Option<&'a Path>,
    /// The system's and the user's settings.
    global: Vec<Setting>,
    includes: usize,
    seen: BTreeSet<PathBuf>,
}

impl<'a> Repositories<'a> {
    pub(super) fn new(guards: &'a mut Guards, backlog: &'a Backlog, home: Option<&'a Path>) -> Result<Self, Error> {
        let mut this = Self { guards, backlog, home, global: Vec::new(), includes: 0, seen: BTreeSet::new() };
        for file in [PathBuf::from("/etc/gitconfig")].into_iter().chain(user::files_of(home)) {
            let settings = if file.is_file() { this.shared_settings(&file, 0)? } else { continue };
            this.global.extend(settings);
        }
        Ok(this)
    }

    pub(super) fn work_tree(&mut self, work_tree: &Path) -> Result<(), Error> {
        let Some(Repository { git_dir, .. }) = Repository::at(work_tree) else { return Ok(()) };
        let dot_git = work_tree.join(".git");
        if dot_git.is_file() {
            self.guards.protect(&dot_git, Role::Git)?;
        } else if dot_git.is_symlink() {
            self.guards.pin(&dot_git, Role::Git);
        }
        match linked_to(&git_dir) {
            Some(common) => self.git_folder(&common, common.parent().filter(|_| common.ends_with(".git"))),
            None => self.git_folder(&git_dir, Some(work_tree)),
        }
    }

    pub(super) fn git_folder(&mut self, git_dir: &Path, work_tree: Option<&Path>) -> Result<(), Error> {
        if !self.guards.view.is_visible(git_dir) || !self.seen.insert(git_dir.into()) {
            return Ok(());
        }
        history::refuse_keys_in(git_dir, &self.guards.secrets, self.backlog)?;
        let mut settings = self.own_settings(git_dir, &held::FILES)?;
        self.guards.protect_or_fill(&git_dir.join("commondir"), Filler::File(OWN_COMMONDIR), Role::Git)?;
        self.hooks(&git_dir.join("hooks"), true)?;
        // Its rules could keep a new file out of `git status`, or a change out of `git diff`.
        self.guards.copy_folder(&git_dir.join("info"))?;
        for key in files::entries(&git_dir.join("git-crypt/keys")) {
            self.guards.blank(&key.path(), false);
        }
        self.submodules(&git_dir.join("modules"))?;

        let named = settings.iter().rfind(|setting| setting.key == "core.worktree");
        let named = named.and_then(|setting| git_dir.join(setting.path()).canonicalize().ok());
        let mut work_trees: Vec<_> = work_tree.map(Path::to_owned).or(named).into_iter().collect();
        for folder in subfolders(&git_dir.join("worktrees")).filter(|folder| has_head(folder)) {
            settings.extend(self.own_settings(&folder, &held::FILES[1..])?);
            work_trees.extend(self.linked_work_tree(&folder)?);
        }
        settings.extend(self.global.clone());
        for work_tree in &work_trees {
            if work_tree.join(".git").is_file() {
                self.guards.protect(&work_tree.join(".git"), Role::Git)?;
            }
            settings.iter().try_for_each(|setting| self.programs_named_by(setting, work_tree))?;
        }
        Ok(())
    }

    /// Guards the git folder of a linked work tree, and returns that work tree if the command can see it.
    fn linked_work_tree(&mut self, folder: &Path) -> Result<Option<PathBuf>, Error> {
        self.guards.protect(&folder.join("commondir"), Role::Git)?;
        self.guards.protect(&folder.join("gitdir"), Role::Git)?;
        self.submodules(&folder.join("modules"))?;
        let points_back = |dot_git: &PathBuf| pointer(dot_git, "gitdir: ").is_some_and(|back| back == folder);
        let Some(dot_git) = pointer(&folder.join("gitdir"), "").filter(points_back) else { return Ok(None) };
        if self.guards.view.is_visible(&dot_git) {
            return Ok(dot_git.parent().map(Path::to_owned));
        }
        // Without this file, git inside would take the work tree for deleted, and prune its records.
        self.guards.view.add_file(&dot_git, [b"gitdir: ", folder.as_os_str().as_bytes(), b"\n"].concat());
        Ok(None)
    }

    /// A submodule's name may have slashes, so its git folder may lie at any depth.
    fn submodules(&mut self, modules: &Path) -> Result<(), Error> {
        subfolders(modules).try_for_each(|folder| {
            if has_head_or_settings(&folder) { self.git_folder(&folder, None) } else { self.submodules(&folder) }
        })
    }

    /// Tools write into a `generated` folder of hooks, so the command gets a copy. Any other is read-only.
    fn hooks(&mut self, folder: &Path, generated: bool) -> Result<(), Error> {
        if !(generated && self.guards.copy_folder(folder)?) {
            self.guards.protect_or_fill(folder, Filler::Folder, Role::Git)?;
        }
        let links = files::entries(folder).filter(|hook| hook.file_type().is_ok_and(|kind| kind.is_symlink()));
        let mut scripts = links.filter_map(|link| Some(folder.join(link.path().read_link().ok()?)));
        scripts.try_for_each(|script| self.guards.protect(&script, Role::Git))
    }

    fn programs_named_by(&mut self, setting: &Setting, work_tree: &Path) -> Result<(), Error> {
        if setting.key == "core.hookspath" && !setting.value.is_empty() {
            let folder = work_tree.join(expand(setting.path(), self.home));
            // Husky's hooks, in `.husky/_`, only start the scripts one level up.
            let scripts = folder.parent().filter(|_| folder.ends_with(".husky/_"));
            self.hooks(&folder, scripts.is_some() || folder.ends_with(".git/hooks"))?;
            return scripts.map_or(Ok(()), |scripts| self.hooks(scripts, false));
        }
        if setting.key.split_once('.').is_some_and(|(_, name)| COMMAND_NAMES.split(' ').any(|known| known == name)) {
            for word in setting.value.split(|byte| b" \t\"'!;".contains(byte)).filter(|word| !word.is_empty()) {
                let script = work_tree.join(expand(Path::new(OsStr::from_bytes(word)), self.home));
                if script.is_file() {
                    self.guards.protect(&script, Role::Git)?;
                }
            }
        }
        if let Some(file) = credential_store(setting) {
            self.guards.blank(&work_tree.join(expand(&file, self.home)), false);
        }
        Ok(())
    }

    /// Gives the command its own copy of a git folder's settings, and returns them with all that they include.
    fn own_settings(&mut self, git_dir: &Path, names: &[&'static str]) -> Result<Vec<Setting>, Error> {
        let is_writable = self.guards.view.is_writable(git_dir);
        let held = is_writable.then(|| Held::open(git_dir).ok()).flatten();
        let Some(held) = held.filter(|held| names.iter().all(|name| held.take(name).is_ok())) else {
            // The folder is read-only, or its file system cannot swap two names.
            let present = names.iter().map(|name| git_dir.join(name)).filter(|file| is_writable || file.exists());
            return present
                .map(|file| self.shared_settings(&file, 0))
                .collect::<Result<Vec<_>, _>>()
                .map(|all| all.concat());
        };
        let folder = git_dir.join(held::FOLDER);
        let mut private = PrivateSettings { git_dir: git_dir.into(), held, files: Vec::new(), has_token: false };
        let mut settings = Vec::new();
        for name in names {
            let real =
                files::read_exact(&folder.join(name)).map_err(|error| Guards::failure(&git_dir.join(name), &error))?.0;
            settings.extend(self.with_includes(&git_dir.join(name), Config::parse(&real), 0)?);
            let redacted = self.guards.secrets.redact(Kind::GitSettings, &real);
            private.has_token |= redacted.as_ref().is_some_and(|it| !(it.tokens.is_empty() && it.keys.is_empty()));
            let content = redacted.map_or(real, |redacted| redacted.content);
            self.guards.view.cover(folder.join(name), Source::WritableFile { content: content.clone(), mode: 0o644 });
            self.guards.pin(&git_dir.join(name), Role::Git);
            private.files.push((name, content));
        }
        self.guards.view.pin(&folder);
        self.guards.view.cover(&folder, Source::Private { mode: 0o755 });
        self.guards.record(&folder, Role::GitFolder);
        self.guards.settings.push(private);
        Ok(settings)
    }

    /// Makes a settings file read-only, hides its tokens, and returns its settings with all that they include.
    fn shared_settings(&mut self, file: &Path, depth: usize) -> Result<Vec<Setting>, Error> {
        self.guards.protect(file, Role::Git)?;
        if let Ok(end) = file.canonicalize()
            && self.guards.view.is_visible(&end)
            && let Ok((text, found)) = files::read_exact(&end)
            && let Some(redacted) = self.guards.secrets.redact(Kind::GitSettings, &text)
        {
            self.guards.hide(file, Kind::GitSettings, redacted, &found);
        }
        self.with_includes(file, Config::read(file), depth)
    }

    /// An included file is guarded whatever its condition says.
    fn with_includes(&mut self, file: &Path, config: Config, depth: usize) -> Result<Vec<Setting>, Error> {
        let mut settings = Vec::new();
        for setting in config.settings {
            if setting.is_include() && depth < MAX_INCLUDE_DEPTH && self.includes < MAX_INCLUDES {
                self.includes += 1;
                let included = file.with_file_name("").join(expand(setting.path(), self.home));
                settings.extend(self.shared_settings(&included, depth + 1)?);
            }
            settings.push(setting);
        }
        Ok(settings)
    }
}

fn expand(path: &Path, home: Option<&Path>) -> PathBuf {
    let mut names = path.iter();
    let user = names.next().and_then(|first| first.to_str()?.strip_prefix('~'));
    let home =
        user.and_then(|user| if user.is_empty() { home.map(Into::into) } else { super::identity::home_of(user) });
    home.map_or_else(|| path.into(), |home| home.join(names))
}

fn credential_store(setting: &Setting) -> Option<PathBuf> {
    let command = str::from_utf8(&setting.value).ok().filter(|_| setting.key == "credential.helper")?;
    let (_, file) = command.split_once("--file").filter(|_| command.contains("store"))?;
    Some(file.trim_matches(['=', ' ', '"', '\'']).into())
}

fn subfolders(folder: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    let entries = files::entries(folder).filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_dir()));
    entries.map(|entry| entry.path())
}

#[test]
fn a_path_may_begin_at_anybodys_home() {
    let expanded = ["~/hooks", "~root/hooks", "hooks/~", "~no such user/a"]
        .map(|path| expand(path.as_ref(), Some("/own".as_ref())));
    assert_eq!(expanded, ["/own/hooks", "/root/hooks", "hooks/~", "~no such user/a"].map(PathBuf::from));
}
