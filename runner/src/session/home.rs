//! A home that lasts from one run in a project to the next.
//!
//! An agent could plant code for its next run in almost any settings file. So of the names that begin with a dot, only
//! conversations and caches are kept, and the rest are moved out at each start.
//!
//! Nothing disarms what lies there, so the way to it has a random name, which changes after each run. A link that the
//! agent leaves in the workspace then leads nowhere.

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
    /// Holds `home` and `previous`.
    place: PathBuf,
    _lock: File,
}

impl Home {
    /// `None` if another run is using it, since its settings cannot be rebuilt under that run.
    pub(super) fn of(project: &Path) -> Result<Option<Self>, Failure> {
        let state = crate::state_folder()
            .ok_or_else(|| Failure::usage("HOME is not set, so no home can be kept. Pass --home empty."))?;
        let mark = &crate::name_for(project)[..16];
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
        make_folder(folder)?;
        let lock = File::open(folder)?;
        match lock.try_lock() {
            Err(fs::TryLockError::WouldBlock) => return Ok(None),
            locked => locked?,
        }
        let place = fs::read_dir(folder)?.flatten().map(|entry| entry.path()).find(|place| place.join("home").is_dir());
        let home = Self { place: renamed(&place.map_or_else(|| make_folder(&folder.join("new")), Ok)?)?, _lock: lock };
        let (path, previous) = (make_folder(&home.path())?, make_folder(&home.place.join("previous"))?);
        // The definitions take milliseconds to read, and nothing lasts in `.config`.
        let is_agents =
            |name: OsString| name.as_bytes().starts_with(b".") && name != ".config" && path.join(name).is_dir();
        unlock(&path)?;
        let has_agents = fs::read_dir(&path)?.flatten().map(|entry| entry.file_name()).any(is_agents);
        let agents = if has_agents { interactive::all().collect() } else { Vec::new() };
        let kept = agents.iter().flat_map(|it| &it.lasting).map(String::as_str).chain(CACHES).collect();
        let programs = agents.iter().flat_map(|it| &it.rebuilt).map(String::as_str).chain([RUN_FROM_CACHE]);
        Tidying { kept, programs: programs.collect(), previous }.folder(&path, "", false)?;
        Ok(Some(home))
    }

    pub(super) fn path(&self) -> PathBuf {
        self.place.join("home")
    }
}

impl Drop for Home {
    fn drop(&mut self) {
        // The next start tries again.
        let _ = renamed(&self.place);
    }
}

fn make_folder(path: &Path) -> io::Result<PathBuf> {
    fs::DirBuilder::new().recursive(true).mode(0o700).create(path).map(|()| path.into())
}

fn renamed(place: &Path) -> io::Result<PathBuf> {
    let random = ring::rand::generate(&ring::rand::SystemRandom::new()).map_err(|_| io::ErrorKind::Other)?;
    let new_place = place.with_file_name(format!("{:016x}", u64::from_ne_bytes(random.expose())));
    fs::rename(place, &new_place).map(|()| new_place)
}

struct Tidying<'a> {
    kept: Vec<&'a str>,
    /// These go although they lie in what is kept.
    programs: Vec<&'a str>,
    /// Keeps the last version of what was taken out, since the user may have written it.
    previous: PathBuf,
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
                // Each file that Tollgate lays into the home leaves an empty one behind.
                let is_worth_keeping =
                    !(kind.is_symlink() || self.programs.iter().any(is_listed)) && holds_text(&entry.path(), 8);
                if !(is_worth_keeping && self.move_out(&entry.path(), &path).is_ok()) {
                    remove(&entry.path())?;
                }
            }
        }
        Ok(())
    }

    /// The new name has no slash, so that no link of the agent's can lead the move elsewhere.
    fn move_out(&self, from: &Path, path: &str) -> io::Result<()> {
        let to = self.previous.join(path.replace('/', "%"));
        let _ = remove(&to);
        if from.is_dir() {
            unlock(from)?;
        }
        fs::rename(from, &to)?;
        if path.ends_with(".md") {
            eprintln!(
                "note: ~/{} was written inside, and does not last. Look for it in {}.",
                path.escape_debug(),
                self.hint()
            );
        }
        Ok(())
    }

    fn hint(&self) -> String {
        self.previous.ancestors().nth(2).unwrap_or(&self.previous).join("*/previous").display().to_string()
    }
}

/// What lies deeper than `depth`, or cannot be listed, may.
fn holds_text(path: &Path, depth: u8) -> bool {
    let is_filled = |entry: fs::DirEntry| depth == 0 || holds_text(&entry.path(), depth - 1);
    match path.symlink_metadata() {
        Ok(found) if !found.is_dir() => found.len() > 0,
        _ => fs::read_dir(path).map_or(true, |entries| entries.flatten().any(is_filled)),
    }
}

fn remove(path: &Path) -> io::Result<()> {
    if path.symlink_metadata()?.is_dir() { remove_folder(path) } else { fs::remove_file(path) }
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
