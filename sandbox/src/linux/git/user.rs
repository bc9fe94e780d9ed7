//! The user's own git settings, as far as they come along into the sandbox's home.

use std::{
    env,
    os::unix::ffi::OsStrExt,
    path::{Path, PathBuf},
};

use super::{
    MAX_INCLUDE_DEPTH, MAX_INCLUDES,
    config::{self, Config, Setting},
    expand,
    ssh::OverHttps,
    unstaged,
};
use crate::{
    Error, HOME,
    linux::{files, guards::Guards, message::Source, secrets::Kind},
};

/// What decides the content of a commit and where it goes. A name that ends in a dot is a whole section.
const CARRIED: &str = "user.name user.email author. committer. init.defaultbranch core.autocrlf core.eol core.safecrlf \
    core.whitespace core.commentchar core.quotepath url. alias. pull. push. fetch. merge. rebase. branch. checkout. \
    remote.pushdefault submodule.recurse protocol. filter. lfs. commit.cleanup apply. i18n. rerere. diff.renames diff.algorithm";
/// These name a file, which comes along too.
const FILES: [&str; 3] = ["core.excludesfile", "core.attributesfile", "commit.template"];
/// The keys that these need stay outside.
const LEFT_OUT: [&str; 2] = ["push.gpgsign", "merge.verifysignatures"];
const FALLBACK: &[u8] = b"[user]\n\tname = Tollgate sandbox\n\temail = sandbox@tollgate.invalid\n";

/// Puts the user's settings into the sandbox's home, with those that keep the `hidden` files out of commits. Returns
/// the user's rules for what git ignores.
pub(in crate::linux) fn furnish_home(
    guards: &mut Guards,
    home: Option<&Path>,
    workdir: &Path,
    hidden: &[PathBuf],
    work_trees: &[PathBuf],
    https_hosts: &[String],
) -> Result<Vec<u8>, Error> {
    let mut user = UserSettings::read(home, OverHttps::new(https_hosts, home));
    user.gitconfig.extend(user.over_https.settings(work_trees.iter().map(PathBuf::as_path)));
    unstaged::keep_out(hidden, workdir, guards, &mut user)?;
    for (path, text) in user.others.into_iter().chain([(".gitconfig".into(), user.gitconfig)]) {
        let content = guards.secrets.redact(Kind::Text, &text).map_or(text, |redacted| redacted.content);
        guards.view.cover(Path::new(HOME).join(path), Source::WritableFile { content, mode: 0o600 });
    }
    Ok(user.ignore_rules)
}

/// Files for the sandbox's home.
pub(super) struct UserSettings<'a> {
    home: Option<&'a Path>,
    over_https: OverHttps,
    pub gitconfig: Vec<u8>,
    others: Vec<(PathBuf, Vec<u8>)>,
    /// The user's own rules for what git ignores, those that hold only under a condition included.
    pub ignore_rules: Vec<u8>,
}

fn xdg_folder(home: Option<&Path>) -> Option<PathBuf> {
    let named = env::var_os("XDG_CONFIG_HOME").filter(|folder| !folder.is_empty()).map(PathBuf::from);
    Some(named.or(home.map(|home| home.join(".config")))?.join("git"))
}

/// The user's settings files, in the order in which git reads them.
pub(super) fn files_of(home: Option<&Path>) -> Vec<PathBuf> {
    let usual = [xdg_folder(home).map(|folder| folder.join("config")), home.map(|home| home.join(".gitconfig"))];
    env::var_os("GIT_CONFIG_GLOBAL").map_or_else(|| usual.into_iter().flatten().collect(), |file| vec![file.into()])
}

impl<'a> UserSettings<'a> {
    fn read(home: Option<&'a Path>, over_https: OverHttps) -> Self {
        let mut user =
            Self { home, over_https, gitconfig: FALLBACK.into(), others: Vec::new(), ignore_rules: Vec::new() };
        for (name, key) in [("ignore", FILES[0]), ("attributes", FILES[1])] {
            if let Some(content) = xdg_folder(home).and_then(|folder| user.content_of(key, &folder.join(name))) {
                user.others.push((Path::new(".config/git").join(name), content));
            }
        }
        for file in files_of(home) {
            let text = user.carry(&file, 0);
            user.gitconfig.extend(text);
        }
        user
    }

    fn content_of(&mut self, key: &str, file: &Path) -> Option<Vec<u8>> {
        let content = files::read_small(file).ok()?;
        if key == FILES[0] {
            self.ignore_rules.extend(content.iter().chain(b"\n"));
        }
        Some(content)
    }

    /// Adds a file to the home, and returns the path by which a setting names it.
    pub(super) fn add(&mut self, content: Vec<u8>) -> Vec<u8> {
        let path = format!(".config/git/file-{}", self.others.len());
        self.others.push((path.clone().into(), content));
        format!("{HOME}/{path}").into()
    }

    /// An include stays one, so that git itself decides its condition for each repository.
    fn carry(&mut self, file: &Path, depth: usize) -> Vec<u8> {
        let mut carried = Vec::new();
        for mut setting in Config::read(file).settings.iter().filter_map(Setting::without_credentials) {
            let (key, named) = (setting.key.as_str(), expand(setting.path(), self.home));
            let is_listed = |listed: &str| key == listed || (listed.ends_with('.') && key.starts_with(listed));
            if setting.is_include() && depth < MAX_INCLUDE_DEPTH && self.others.len() < MAX_INCLUDES {
                let included = self.carry(&file.with_file_name("").join(named), depth + 1);
                setting.value = self.add(included);
                setting.subsection = setting.subsection.map(|condition| self.spelled_out(&condition, file));
            } else if FILES.contains(&key) && named.is_absolute() {
                let Some(content) = self.content_of(key, &named) else { continue };
                setting.value = self.add(content);
            } else if !(CARRIED.split(' ').any(is_listed) || FILES.contains(&key)) || LEFT_OUT.contains(&key) {
                continue;
            }
            self.over_https.redirect(&mut setting);
            carried.push(setting);
        }
        config::render(&carried)
    }

    /// In `gitdir:~/work/`, the home is the real one. `./` is the folder of the `file` that says it.
    fn spelled_out(&self, condition: &[u8], file: &Path) -> Vec<u8> {
        let (kind, pattern) = condition.split_at(memchr::memchr(b':', condition).map_or(0, |colon| colon + 1));
        let start = match pattern {
            [b'~', b'/', ..] => self.home,
            [b'.', b'/', ..] => file.parent(),
            _ => None,
        };
        start.map_or_else(|| condition.into(), |start| [kind, start.as_os_str().as_bytes(), &pattern[1..]].concat())
    }
}
