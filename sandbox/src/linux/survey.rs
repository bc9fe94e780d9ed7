//! The search of the workspace, and of the paths that the user named, before the start.

use std::{
    collections::{BTreeSet, VecDeque},
    ffi::OsStr,
    fs::Metadata,
    io,
    os::unix::ffi::OsStrExt,
    path::{Path, PathBuf},
    sync::Arc,
};

use rustix::fs::FileType;

use super::{
    backlog::{Form, Item, is_packed},
    files,
    git::{self, Index},
    secrets::{Kind, Redacted, Secrets, is_among},
    tool_settings,
};

/// Filled by tools with other people's files.
const PACKAGES: &str = "node_modules site-packages __pycache__ bower_components .pnpm-store";
const BUILD_OUTPUT: &str = "target build _build .build dist dist-newstyle out output obj vendor coverage .next .nuxt \
    .svelte-kit .turbo .parcel-cache .cache .gradle .tox .nox .mypy_cache .pytest_cache .ruff_cache .dart_tool \
    .stack-work .zig-cache zig-out DerivedData Pods cmake-build-debug cmake-build-release";
/// How many names near the top of a folder of build output are looked at.
const NAMES_IN_BUILD_OUTPUT: usize = 1000;
/// How many files are read in a folder of which git tracks nothing. Past that, only those named like settings are.
const FILES_IN_UNTRACKED_FOLDER: usize = 2000;

pub(super) fn is_packages(name: &OsStr) -> bool {
    is_among(PACKAGES, name.as_bytes())
}

/// Whether tools, and not people, fill a folder of this name.
pub(super) fn is_generated(name: &OsStr) -> bool {
    is_packages(name) || is_among(BUILD_OUTPUT, name.as_bytes())
}

#[derive(Default)]
pub(super) struct Survey {
    pub roots: Vec<PathBuf>,
    candidates: Vec<Candidate>,
    /// The files that are not read, and the folders that are not listed whole.
    passed_over: Vec<Item>,
    pub indexes: Vec<Arc<Index>>,
    /// What is left of each folder's allowance of names or files.
    allowances: Vec<usize>,
    /// Sockets and named pipes, at whose other end a program of the host may be.
    pub sockets: Vec<PathBuf>,
    /// Folders that cannot be listed, and so may hold anything.
    pub closed: Vec<PathBuf>,
    /// Folders that have a `.git`.
    pub work_trees: Vec<PathBuf>,
    /// Each `.git`, with the git folders of submodules and work trees in it.
    pub git_folders: Vec<PathBuf>,
    pub bare_repositories: Vec<PathBuf>,
    /// Folders that have a `pyvenv.cfg`.
    pub virtual_environments: Vec<PathBuf>,
    /// Each with whether git tracks it.
    pub tool_settings: Vec<(PathBuf, bool)>,
}

struct Candidate {
    path: PathBuf,
    kind: Kind,
    is_link: bool,
    index: Option<Arc<Index>>,
}

/// A file that holds a secret.
pub(super) struct Finding {
    pub path: PathBuf,
    pub kind: Kind,
    pub redacted: Redacted,
    pub found: Metadata,
}

impl Finding {
    /// For a file that holds a configured key. It looks empty if placeholders cannot stand in for that.
    pub(super) fn of_key_in(path: &Path, secrets: &Secrets) -> Option<Self> {
        let file = files::open_to_read(path).ok()?;
        let found = file.metadata().ok()?;
        let text = files::content_of(&file, &found, files::MAX_FILE_BYTES).ok().filter(|text| !is_packed(path, text));
        let kind = if text.is_some() { Kind::KnownValues } else { Kind::Whole };
        Some(Self { path: path.into(), kind, redacted: secrets.redact(kind, &text.unwrap_or_default())?, found })
    }
}

enum Outcome {
    Found(Box<Finding>),
    /// The file is too large, or packed.
    Unread(PathBuf),
    /// Git has stored the file as it is, so it is the least likely to hold a key.
    Untouched(PathBuf),
}

#[derive(Clone, Copy)]
enum Depth {
    Full,
    /// These have the number of their allowance.
    Untracked(usize),
    BuildOutput(usize),
}

struct Pending {
    folder: PathBuf,
    index: Option<Arc<Index>>,
    depth: Depth,
}

impl Survey {
    /// Searches breadth first, so that an allowance is spent near the top.
    pub(super) fn of(mut roots: Vec<PathBuf>, masked: &[PathBuf]) -> Self {
        let mut survey = Self::default();
        roots.sort();
        roots.dedup();
        for root in roots.iter().filter(|root| root.is_dir()) {
            let around = survey.indexes.iter().filter(|index| root.starts_with(&index.work_tree));
            let index = around.max_by_key(|index| index.work_tree.as_os_str().len()).cloned();
            let mut queue = VecDeque::from([Pending { folder: root.clone(), index, depth: Depth::Full }]);
            while let Some(next) = queue.pop_front() {
                let is_new = |below: &Pending| !roots.contains(&below.folder) && !masked.contains(&below.folder);
                queue.extend(survey.visit(next).into_iter().filter(is_new));
            }
        }
        // A file that is named by itself is meant to be read, so only the configured secrets stay hidden in it.
        // Tollgate's own program is named for its tools' sake, and is not worth a search.
        let program = std::env::current_exe().unwrap_or_default();
        let named = roots.iter().filter(|root| root.is_file() && **root != program).cloned();
        survey.candidates.extend(named.map(|path| Candidate {
            path,
            kind: Kind::KnownValues,
            is_link: false,
            index: None,
        }));
        survey.closed.retain(|folder| !roots.iter().any(|root| root.starts_with(folder)));
        survey.roots = roots;
        survey
    }

    /// Whether `file` lies in one of the folders, and was not named by itself.
    pub(super) fn reaches(&self, file: &Path) -> bool {
        self.roots.iter().any(|root| file.starts_with(root)) && !self.roots.iter().any(|root| root == file)
    }

    /// Returns the folders in this one.
    fn visit(&mut self, Pending { folder, mut index, mut depth }: Pending) -> Vec<Pending> {
        let mut names = Vec::new();
        let limit = if let Depth::BuildOutput(allowance) = depth { self.allowances[allowance] } else { usize::MAX };
        if limit == 0 {
            self.passed_over.push((folder, Form::Folder));
            return Vec::new();
        }
        // The dot makes this fail if the names could be read, but not looked up.
        let listed = files::list(&folder.join("."), |name, kind| {
            names.push((name.to_owned(), kind));
            names.len() < limit
        });
        if listed.is_err_and(|error| error.kind() == io::ErrorKind::PermissionDenied) {
            self.closed.push(folder);
            return Vec::new();
        }
        let has = |wanted: &str| names.iter().any(|(name, _)| name == wanted);
        if has("HEAD") && git::is_git_folder(&folder) {
            if !folder.ends_with(".git") && git::linked_to(&folder).is_none() {
                self.bare_repositories.push(folder.clone());
            }
            // Its tokens are the business of git's guards. An agent can make any other folder look like a repository.
            if folder.iter().any(|name| name == ".git") {
                self.sockets
                    .extend(names.iter().filter(|(_, kind)| kind.is_socket()).map(|(name, _)| folder.join(name)));
                self.git_folders.push(folder.clone());
                self.passed_over.push((folder, Form::Folder));
                return Vec::new();
            }
        }
        let holds_objects =
            folder.ends_with("objects") && self.bare_repositories.iter().any(|it| folder.parent() == Some(it));
        if let Depth::BuildOutput(allowance) = depth {
            self.allowances[allowance] -= names.len();
        }
        self.virtual_environments.extend(has("pyvenv.cfg").then(|| folder.clone()));
        if has(".git") {
            self.work_trees.push(folder.clone());
            index = Index::of(&folder).map(Arc::new).or(index);
            self.indexes.extend(index.clone());
            if matches!(depth, Depth::Untracked(_)) {
                depth = Depth::Full;
            }
        }
        let (mut below, is_cut, passed_before) = (Vec::new(), names.len() == limit, self.passed_over.len());
        for (name, kind) in names {
            let path = folder.join(&name);
            match kind {
                FileType::Socket | FileType::Fifo => self.sockets.push(path),
                FileType::Directory
                    if holds_objects && name.len() == 2 && name.as_bytes().iter().all(u8::is_ascii_hexdigit) => {}
                FileType::Directory if is_packages(&name) => self.passed_over.push((path, Form::Folder)),
                FileType::Directory => {
                    let depth = self.depth_of(&path, &name, index.as_deref(), depth);
                    below.push(Pending { folder: path, index: index.clone(), depth });
                }
                FileType::RegularFile | FileType::Symlink => self.file(path, kind.is_symlink(), index.as_ref(), depth),
                _ => {}
            }
        }
        if is_cut {
            self.passed_over.splice(passed_before.., [(folder, Form::Folder)]);
            below.clear();
        }
        below
    }

    fn depth_of(&mut self, folder: &Path, name: &OsStr, index: Option<&Index>, above: Depth) -> Depth {
        let number = self.allowances.len();
        let (depth, allowance) = match above {
            Depth::BuildOutput(_) => return above,
            Depth::Full if index.is_some_and(|index| index.tracks_any_in(folder)) => return above,
            _ if is_among(BUILD_OUTPUT, name.as_bytes()) => (Depth::BuildOutput(number), NAMES_IN_BUILD_OUTPUT),
            Depth::Full => (Depth::Untracked(number), FILES_IN_UNTRACKED_FOLDER),
            Depth::Untracked(_) => return above,
        };
        self.allowances.push(allowance);
        depth
    }

    fn file(&mut self, path: PathBuf, is_link: bool, index: Option<&Arc<Index>>, depth: Depth) {
        let is_tool_settings = !matches!(depth, Depth::BuildOutput(_)) && tool_settings::is_one(&path);
        if is_tool_settings {
            self.tool_settings.push((path.clone(), index.is_some_and(|index| index.tracks(&path))));
        }
        let kind = Kind::of(&path);
        let is_read = match depth {
            _ if kind.is_none() => false,
            _ if kind >= Some(Kind::Credentials) => true,
            // What a link leads to is searched where it lies.
            _ if is_link => false,
            Depth::Full => true,
            Depth::Untracked(allowance) if self.allowances[allowance] > 0 => {
                self.allowances[allowance] -= 1;
                true
            }
            _ => is_tool_settings || super::secrets::is_named_like_settings(&path),
        };
        if let Some(kind) = kind.filter(|_| is_read) {
            self.candidates.push(Candidate { path, kind, is_link, index: index.cloned() });
        } else if !is_link {
            self.passed_over.push((path, Form::File));
        }
    }

    /// Reads the files, and those that were `hidden_before`. In the `revealed` ones, only the configured secrets count.
    /// It also returns all that it has not read, with what is likelier to hold a key first.
    pub(super) fn findings(
        &mut self,
        secrets: &Secrets,
        revealed: &[PathBuf],
        hidden_before: &BTreeSet<PathBuf>,
    ) -> (Vec<Finding>, Vec<Item>) {
        let search = |candidate: &Candidate| {
            (!hidden_before.contains(&candidate.path)).then(|| candidate.search(secrets, revealed, false)).flatten()
        };
        let again = hidden_before.iter().filter_map(|path| {
            let around = self.indexes.iter().filter(|index| path.starts_with(&index.work_tree));
            let index = around.max_by_key(|index| index.work_tree.as_os_str().len()).cloned();
            let candidate = Candidate { path: path.clone(), kind: Kind::of(path)?, is_link: path.is_symlink(), index };
            candidate.search(secrets, revealed, true)
        });
        let (mut findings, mut unread, mut untouched) = (Vec::new(), Vec::new(), Vec::new());
        for outcome in files::in_parallel(&self.candidates, 64, search).into_iter().flatten().chain(again) {
            match outcome {
                Outcome::Found(finding) => findings.push(*finding),
                Outcome::Unread(file) => unread.push((file, Form::File)),
                Outcome::Untouched(file) => untouched.push((file, Form::File)),
            }
        }
        self.passed_over.sort_by_key(|(_, form)| matches!(form, Form::Folder));
        unread.extend(self.passed_over.drain(..).chain(untouched));
        findings.sort_by(|one, other| (&one.path, one.kind as u8).cmp(&(&other.path, other.kind as u8)));
        findings.dedup_by(|one, other| one.path == other.path);
        (findings, unread)
    }
}

impl Candidate {
    /// An agent can write the index, so a file that `was_hidden` counts as code only once git has stored its content.
    fn search(&self, secrets: &Secrets, revealed: &[PathBuf], was_hidden: bool) -> Option<Outcome> {
        let Self { path, is_link, .. } = self;
        let end = if *is_link { &path.canonicalize().ok().filter(|end| end.is_file())? } else { path };
        let tracked = self.index.as_ref().filter(|index| index.tracks(path));
        let is_revealed = revealed.iter().any(|shown| end.starts_with(shown));
        // Tokens in tracked code are examples, or in git's history anyway.
        let is_code = tracked.is_some() && self.kind < Kind::Credentials && !was_hidden;
        let mut kind = if is_revealed || is_code { Kind::KnownValues } else { self.kind };
        if kind == Kind::KnownValues && secrets.is_empty() {
            return None;
        }
        if is_code && tracked?.is_untouched(path, &path.symlink_metadata().ok()?) {
            return Some(Outcome::Untouched(end.clone()));
        }
        let Ok(file) = files::open_to_read(end) else { return Some(Outcome::Unread(end.clone())) };
        let found = file.metadata().ok()?;
        let limit = if self.kind == Kind::Text { files::MAX_TEXT_BYTES } else { files::MAX_FILE_BYTES };
        let is_credentials = kind >= Kind::Credentials && (tracked.is_none() || was_hidden);
        let outcome =
            |kind, redacted, found| Outcome::Found(Finding { path: path.clone(), kind, redacted, found }.into());
        let text = match files::content_of(&file, &found, limit) {
            Ok(text) => text,
            // A file that is too large to show with placeholders is hidden whole.
            Err(_) if is_credentials => return Some(outcome(Kind::Whole, secrets.redact(Kind::Whole, b"")?, found)),
            Err(_) => return Some(Outcome::Unread(end.clone())),
        };
        if kind != Kind::KnownValues && tracked.is_some_and(|index| index.has_stored(path, &text)) {
            kind = Kind::KnownValues;
        } else if kind == Kind::Settings && path.ends_with("config") && git::is_repositorys_settings(&text) {
            kind = Kind::GitSettings;
        }
        let finding = secrets.redact(kind, &text).map(|redacted| outcome(kind, redacted, found));
        finding.or_else(|| is_packed(end, &text).then(|| Outcome::Unread(end.clone())))
    }
}
