//! A home that lasts from one run in a project to the next.
//!
//! An agent could plant code for its next run in almost any settings file. So of the names that begin with a dot, only
//! conversations and caches are kept, and the rest are removed at each start.

use std::ffi::OsString;
use std::fs::{self, File};
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{DirBuilderExt, PermissionsExt};
use std::path::{Path, PathBuf};

use tollgate_engines::interactive;
use tollgate_sandbox::Spec;

use crate::Failure;

const CACHES: [&str; 8] = [
    ".cache",
    ".npm",
    ".cargo/registry",
    ".cargo/git",
    ".m2/repository",
    ".gradle/caches",
    ".local/share/pnpm/store",
    ".bun/install/cache",
];
/// What `npx` has unpacked, it runs with no further check.
const RUN_FROM_CACHE: &str = ".npm/_npx";

pub(super) struct Home {
    pub(super) path: PathBuf,
    _lock: File,
}

impl Home {
    /// `None` if another run is using it, since its settings cannot be rebuilt under that run.
    pub(super) fn of(project: &Path) -> Result<Option<Self>, Failure> {
        let state = crate::state_folder()
            .ok_or_else(|| Failure::usage("HOME is not set, so no home can be kept. Pass --home empty."))?;
        let digest = ring::digest::digest(&ring::digest::SHA256, project.as_os_str().as_bytes());
        let mark: String = digest.as_ref()[..8].iter().map(|byte| format!("{byte:02x}")).collect();
        let name: String = project.file_name().unwrap_or_default().to_string_lossy().chars().take(40).collect();
        let folder = state.join(format!("homes/{name}-{mark}"));
        Self::open(&folder).map_err(|error| {
            Failure::usage(format!(
                "the project's home {} cannot be used: {error}. Remove it, or pass --home empty.",
                folder.display()
            ))
        })
    }

    fn open(folder: &Path) -> io::Result<Option<Self>> {
        // The lock is on a folder that no sandbox can see, and whose mode no sandbox can change.
        let path = folder.join("home");
        fs::DirBuilder::new().recursive(true).mode(0o700).create(&path)?;
        let lock = File::open(folder)?;
        match lock.try_lock() {
            Err(fs::TryLockError::WouldBlock) => return Ok(None),
            locked => locked?,
        }
        // The definitions take milliseconds to read, and nothing lasts in `.config`.
        let is_agents =
            |name: OsString| name.as_bytes().starts_with(b".") && name != ".config" && path.join(name).is_dir();
        unlock(&path)?;
        let has_agents = fs::read_dir(&path)?.flatten().map(|entry| entry.file_name()).any(is_agents);
        let agents = if has_agents { interactive::all().collect() } else { Vec::new() };
        let kept = agents.iter().flat_map(|it| &it.lasting).map(String::as_str).chain(CACHES).collect();
        let programs = agents.iter().flat_map(|it| &it.rebuilt).map(String::as_str).chain([RUN_FROM_CACHE]);
        Tidying { kept, programs: programs.collect() }.folder(&path, "", false)?;
        Ok(Some(Self { path, _lock: lock }))
    }
}

struct Tidying<'a> {
    kept: Vec<&'a str>,
    /// These go although they lie in what is kept.
    programs: Vec<&'a str>,
}

impl Tidying<'_> {
    /// `above` is the path of `folder` in the home, with a slash at its end.
    fn folder(&self, folder: &Path, above: &str, is_kept: bool) -> io::Result<()> {
        unlock(folder)?;
        for entry in fs::read_dir(folder)? {
            let entry = entry?;
            let (path, kind) = (format!("{above}{}", entry.file_name().to_string_lossy()), entry.file_type()?);
            let is_listed = |it: &&str| it.strip_suffix('*').map_or(path == *it, |start| path.starts_with(start));
            let leads_to = |it: &&str| it.strip_prefix(&path).is_some_and(|rest| rest.starts_with('/'));
            let is_kept = (is_kept || self.kept.iter().any(is_listed)) && !self.programs.iter().any(is_listed);
            if kind.is_dir() && self.kept.iter().chain(&self.programs).any(leads_to) {
                self.folder(&entry.path(), &format!("{path}/"), is_kept)?;
            } else if path.starts_with('.') && (!is_kept || kind.is_symlink()) {
                if kind.is_dir() { remove_folder(&entry.path()) } else { fs::remove_file(entry.path()) }?;
            }
        }
        Ok(())
    }
}

/// Tools such as Go leave folders that not even their owner may write.
fn unlock(folder: &Path) -> io::Result<()> {
    let mode = folder.metadata()?.permissions().mode();
    if mode & 0o700 == 0o700 { Ok(()) } else { fs::set_permissions(folder, fs::Permissions::from_mode(mode | 0o700)) }
}

fn remove_folder(folder: &Path) -> io::Result<()> {
    fs::remove_dir_all(folder).or_else(|_| {
        let mut locked = vec![folder.to_owned()];
        while let Some(next) = locked.pop() {
            unlock(&next)?;
            let entries = fs::read_dir(next)?.flatten();
            locked.extend(entries.filter(|it| it.file_type().is_ok_and(|kind| kind.is_dir())).map(|it| it.path()));
        }
        fs::remove_dir_all(folder)
    })
}

/// Tollgate's state holds sign-ins and the homes of other projects, so it looks empty in any folder that is shown.
pub(super) fn hide_state(spec: &mut Spec) -> Result<(), Failure> {
    let Some(state) = crate::state_folder() else { return Ok(()) };
    // The folder may not exist yet, and one that is made during the run must not show either.
    let existing =
        state.ancestors().find_map(|above| Some(above.canonicalize().ok()?.join(state.strip_prefix(above).ok()?)));
    let state = existing.unwrap_or(state);
    let refuse = |why: String| Failure::usage(format!("{} is Tollgate's own folder, {why}", state.display()));
    for shown in spec.read.iter().chain(&spec.write).chain([&spec.workdir]).flat_map(|path| path.canonicalize()) {
        if shown.starts_with(&state) {
            return Err(refuse("which no sandbox may see. Copy what you need out of it.".into()));
        } else if state.starts_with(&shown) {
            let made = fs::DirBuilder::new().recursive(true).mode(0o700).create(&state);
            made.map_err(|error| refuse(format!("and must exist in order to be hidden: {error}")))?;
        }
    }
    spec.masked.push(state);
    Ok(())
}
