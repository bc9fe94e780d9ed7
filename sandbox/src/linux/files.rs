//! Looking at paths that an agent may have prepared: links are followed knowingly, and nothing blocks or is endless.

use std::{
    ffi::{OsStr, OsString},
    fs::{self, File, Metadata},
    hash::{BuildHasher, RandomState},
    io::{self, Read, Write},
    iter,
    mem::MaybeUninit,
    os::{
        fd::{AsFd, AsRawFd, OwnedFd},
        unix::{
            ffi::OsStrExt,
            fs::{MetadataExt, OpenOptionsExt, PermissionsExt, lchown},
        },
    },
    panic::resume_unwind,
    path::{self, Component, Path, PathBuf},
    sync::atomic::{AtomicUsize, Ordering},
    thread,
    time::SystemTime,
};

use rustix::fs::{AtFlags, CWD, FileType, Mode, OFlags, RawDir, ResolveFlags, StatxAttributes, StatxFlags};

/// Ends the name of whatever was renamed to make it harmless.
pub(super) const SET_ASIDE: &str = ".tollgate-disabled";
const MAX_LINKS: usize = 40;
pub(super) const MAX_FILE_BYTES: u64 = 16 << 20;
/// Past this size, an ordinary file is searched only for configured keys.
pub(super) const MAX_TEXT_BYTES: u64 = 1 << 20;

/// Where a path leads, and how.
pub(super) struct Trail {
    /// Free of links. If the path does not exist, this ends at its first missing name.
    pub end: PathBuf,
    /// The names after the first missing one, or `None` if the path exists.
    pub missing: Option<PathBuf>,
    /// Each link on the way, with its text.
    pub links: Vec<(PathBuf, PathBuf)>,
}

impl Trail {
    pub(super) fn follow(path: &Path) -> io::Result<Self> {
        let mut trail = Self { end: PathBuf::new(), missing: None, links: Vec::new() };
        let mut rest = path::absolute(path)?;
        loop {
            let mut components = rest.components();
            let Some(next) = components.next() else { return Ok(trail) };
            let mut after = components.as_path().to_owned();
            match next {
                Component::ParentDir => drop(trail.end.pop()),
                Component::Normal(name) => {
                    trail.end.push(name);
                    match fs::read_link(&trail.end) {
                        Ok(_) if trail.links.len() == MAX_LINKS => return Err(rustix::io::Errno::LOOP.into()),
                        Ok(text) => {
                            after = text.join(after);
                            trail.links.push((trail.end.clone(), text));
                            trail.end.pop();
                        }
                        Err(error) if error.kind() == io::ErrorKind::InvalidInput => {}
                        Err(error) if error.kind() == io::ErrorKind::NotFound => {
                            return Ok(Self { missing: Some(after), ..trail });
                        }
                        Err(error) => return Err(error),
                    }
                }
                Component::RootDir => trail.end = "/".into(),
                Component::CurDir | Component::Prefix(_) => {}
            }
            rest = after;
        }
    }

    pub(super) fn existing(path: &Path) -> io::Result<Self> {
        let trail = Self::follow(path)?;
        if trail.missing.is_some() { Err(rustix::io::Errno::NOENT.into()) } else { Ok(trail) }
    }
}

/// A handle on exactly this path. It fails if a folder on the way is a link, and a final link is not followed.
pub(super) fn open_exact(path: &Path) -> io::Result<OwnedFd> {
    open_exact_in(CWD, path)
}

pub(super) fn open_exact_in(folder: impl AsFd, path: &Path) -> io::Result<OwnedFd> {
    let flags = OFlags::PATH | OFlags::NOFOLLOW | OFlags::CLOEXEC;
    Ok(rustix::fs::openat2(folder, path, flags, Mode::empty(), ResolveFlags::NO_SYMLINKS)?)
}

/// The content of a regular file of a size that settings have.
pub(super) fn read_small(path: &Path) -> io::Result<Vec<u8>> {
    read_up_to(path, MAX_FILE_BYTES)
}

pub(super) fn read_up_to(path: &Path, limit: u64) -> io::Result<Vec<u8>> {
    let (file, found) = open_regular(path)?;
    content_of(&file, &found, limit)
}

pub(super) fn open_regular(path: &Path) -> io::Result<(File, Metadata)> {
    // Opening a device may do something.
    if !fs::metadata(path)?.is_file() {
        return Err(io::ErrorKind::InvalidData.into());
    }
    let file = File::options().read(true).custom_flags(libc::O_NONBLOCK).open(path)?;
    file.metadata().map(|found| (file, found))
}

/// Writes a file of the cache, so that another run sees all of it or none.
pub(super) fn replace(path: &Path, content: &[u8], modified: Option<SystemTime>) -> io::Result<()> {
    let folder = path.parent().ok_or(io::ErrorKind::InvalidInput)?;
    fs::create_dir_all(folder)?;
    let mut draft = tempfile::NamedTempFile::new_in(folder)?;
    draft.write_all(content)?;
    modified.map_or(Ok(()), |time| draft.as_file().set_modified(time))?;
    Ok(draft.persist(path).map(drop)?)
}

/// As [`read_small`], but through no link. What is copied into a sandbox is read this way, since a link that an agent
/// made could lead to any file of the user's.
pub(super) fn read_exact(path: &Path) -> io::Result<(Vec<u8>, Metadata)> {
    let file = open_to_read(path)?;
    let found = file.metadata()?;
    Ok((content_of(&file, &found, MAX_FILE_BYTES)?, found))
}

pub(super) fn open_to_read(path: &Path) -> io::Result<File> {
    let flags = OFlags::RDONLY | OFlags::NONBLOCK | OFlags::NOCTTY | OFlags::CLOEXEC;
    Ok(rustix::fs::openat2(CWD, path, flags, Mode::empty(), ResolveFlags::NO_SYMLINKS)?.into())
}

/// It takes one read, which those who count reads of a file rely on.
pub(super) fn content_of(mut file: &File, found: &Metadata, limit: u64) -> io::Result<Vec<u8>> {
    if !found.is_file() || found.len() > limit {
        return Err(io::ErrorKind::InvalidData.into());
    }
    let mut content = vec![0; found.len() as usize];
    let length = file.read(&mut content)?;
    content.truncate(length);
    Ok(content)
}

/// Whether something is mounted on `path`, in the file system whose top is `root`.
pub(super) fn is_mount_point(root: &File, path: &Path) -> bool {
    let look = || {
        let folder = open_in_root(root, path.parent()?).ok()?;
        rustix::fs::statx(folder, path.file_name()?, AtFlags::SYMLINK_NOFOLLOW, StatxFlags::empty()).ok()
    };
    look().is_some_and(|found| found.stx_attributes.contains(StatxAttributes::MOUNT_ROOT))
}

pub(super) fn open_in_root(root: &File, path: &Path) -> io::Result<File> {
    open_exact_in(root, &Path::new(".").join(path.strip_prefix("/").map_err(io::Error::other)?)).map(File::from)
}

/// Does `work` for each item, on several threads if there is enough of it. A thread takes a `batch` at a time.
pub(super) fn in_parallel<T: Sync, R: Send>(items: &[T], batch: usize, work: impl Fn(&T) -> R + Sync) -> Vec<R> {
    let next = AtomicUsize::new(0);
    let take_turns = || {
        let batches = iter::from_fn(|| items.chunks(batch).nth(next.fetch_add(1, Ordering::Relaxed)));
        batches.flatten().map(&work).collect::<Vec<_>>()
    };
    let threads =
        if items.len() > 2 * batch { thread::available_parallelism().map_or(1, usize::from).min(8) } else { 1 };
    thread::scope(|scope| {
        let others: Vec<_> =
            (1..threads).flat_map(|_| thread::Builder::new().spawn_scoped(scope, take_turns)).collect();
        let mut results = take_turns();
        results.extend(others.into_iter().flat_map(|other| other.join().unwrap_or_else(|panic| resume_unwind(panic))));
        results
    })
}

/// What a folder holds, or nothing if it cannot be listed.
pub(super) fn entries(folder: &Path) -> impl Iterator<Item = fs::DirEntry> + use<> {
    fs::read_dir(folder).into_iter().flatten().map_while(Result::ok)
}

/// Visits each name in a folder while `visit` says yes. For searches of whole trees: unlike [`entries`], it allocates nothing.
pub(super) fn list(folder: &Path, mut visit: impl FnMut(&OsStr, FileType) -> bool) -> io::Result<()> {
    let flags = OFlags::RDONLY | OFlags::DIRECTORY | OFlags::NOFOLLOW | OFlags::CLOEXEC;
    let handle = rustix::fs::open(folder, flags, Mode::empty())?;
    let mut buffer = [MaybeUninit::uninit(); 16 << 10];
    let mut listing = RawDir::new(&handle, &mut buffer);
    while let Some(entry) = listing.next().transpose()? {
        let name = OsStr::from_bytes(entry.file_name().to_bytes());
        let kind = match entry.file_type() {
            _ if name == "." || name == ".." => continue,
            FileType::Unknown => rustix::fs::statat(&handle, name, AtFlags::SYMLINK_NOFOLLOW)
                .map_or(FileType::Unknown, |stat| FileType::from_raw_mode(stat.st_mode)),
            known => known,
        };
        if !visit(name, kind) {
            break;
        }
    }
    Ok(())
}

/// Where Tollgate keeps what it has learnt about the user's files. Root writes nothing into another user's home.
pub(super) fn cache_folder(homes: &[PathBuf]) -> Option<PathBuf> {
    let is_ours =
        |home: &&PathBuf| home.metadata().is_ok_and(|found| found.uid() == rustix::process::geteuid().as_raw());
    let named = std::env::var_os("XDG_CACHE_HOME").map(PathBuf::from).filter(|folder| folder.is_absolute());
    Some(named.or(homes.iter().find(is_ours).map(|home| home.join(".cache")))?.join("tollgate"))
}

/// A path that leads to `file` wherever it has been moved.
pub(super) fn handle_of(file: &File) -> PathBuf {
    format!("/proc/self/fd/{}", file.as_raw_fd()).into()
}

pub(super) fn leads_to(path: &Path, file: &File) -> bool {
    let id = |metadata: Metadata| (metadata.dev(), metadata.ino());
    path.symlink_metadata().map(id).is_ok_and(|found| file.metadata().map(id).is_ok_and(|held| held == found))
}

/// An open folder, reached without following a link. Changes made through it cannot be led elsewhere.
pub(super) struct Folder(File);

impl Folder {
    pub(super) fn open(path: &Path) -> io::Result<Self> {
        Ok(Self(open_exact(&path.join("."))?.into()))
    }

    /// The folder that `path` is in, and its name there.
    pub(super) fn holding(path: &Path) -> io::Result<(Self, &OsStr)> {
        let (parent, name) = path.parent().zip(path.file_name()).ok_or(io::ErrorKind::InvalidInput)?;
        Ok((Self::open(parent)?, name))
    }

    pub(super) fn join(&self, name: impl AsRef<Path>) -> PathBuf {
        handle_of(&self.0).join(name)
    }

    /// Gives the owner full access, which a command may have taken away to protect what it left.
    pub(super) fn unlock(&self) -> io::Result<()> {
        match self.0.metadata()?.mode() {
            mode if mode & 0o700 == 0o700 => Ok(()),
            mode => fs::set_permissions(self.join(""), fs::Permissions::from_mode(mode | 0o700)),
        }
    }

    /// Renames an entry so that nothing looks for it, and returns the new name.
    pub(super) fn set_aside(&self, name: &OsStr) -> io::Result<OsString> {
        self.unlock()?;
        let mut new_name = name.to_owned();
        new_name.push(SET_ASIDE);
        if self.join(&new_name).symlink_metadata().is_ok() {
            new_name = name.to_owned();
            new_name.push(format!(".{:x}{SET_ASIDE}", RandomState::new().hash_one(name)));
        }
        fs::rename(self.join(name), self.join(&new_name))?;
        Ok(new_name)
    }

    /// What root makes in a user's folder should be that user's.
    pub(super) fn give_to_owner(&self, name: &OsStr) {
        if let Ok(folder) = self.0.metadata() {
            let _ = lchown(self.join(name), Some(folder.uid()), Some(folder.gid()));
        }
    }
}

/// The first few of `paths` for a message, from `base` where they are in it, with nothing that a terminal would act on.
pub(super) fn names_of(paths: &[PathBuf], base: &Path) -> String {
    first_names_of(paths, base, 12)
}

pub(super) fn first_names_of(paths: &[PathBuf], base: &Path, count: usize) -> String {
    let name = |path: &PathBuf| path.strip_prefix(base).unwrap_or(path).to_string_lossy().escape_debug().to_string();
    let more = (paths.len() > count).then(|| format!("and {} more", paths.len() - count));
    paths.iter().take(count).map(name).chain(more).collect::<Vec<_>>().join(", ")
}
