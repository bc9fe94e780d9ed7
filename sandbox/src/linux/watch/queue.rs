//! The kernel's queue of file events, and the way in which several runs tell each other of their own reads.

use std::{
    env,
    ffi::{OsStr, OsString},
    fs::{self, File},
    hash::{BuildHasher, BuildHasherDefault, DefaultHasher},
    io,
    mem::MaybeUninit,
    os::{
        fd::OwnedFd,
        unix::{
            ffi::OsStrExt,
            fs::{DirBuilderExt, MetadataExt},
        },
    },
    path::{Path, PathBuf},
};

use rustix::{
    fs::inotify::{self, CreateFlags, ReadFlags, WatchFlags},
    io::Errno,
};

use crate::linux::files;

pub(super) const NAMES: WatchFlags = WatchFlags::CREATE.union(WatchFlags::DELETE).union(WatchFlags::MOVE);
pub(super) const READS: WatchFlags = WatchFlags::OPEN.union(WatchFlags::ACCESS).union(WatchFlags::CLOSE_NOWRITE);
pub(super) const EVERYTHING: WatchFlags = NAMES
    .union(READS)
    .union(WatchFlags::MODIFY)
    .union(WatchFlags::CLOSE_WRITE)
    // Otherwise, a read of the old version would pass for one of the new.
    .union(WatchFlags::EXCL_UNLINK);

pub(super) struct Event {
    pub watch: i32,
    pub kind: ReadFlags,
    /// The same in both halves of a rename.
    pub cookie: u32,
    pub name: OsString,
}

pub(super) struct Queue(pub OwnedFd);

impl Queue {
    pub(super) fn new() -> io::Result<Self> {
        Ok(Self(inotify::init(CreateFlags::CLOEXEC | CreateFlags::NONBLOCK)?))
    }

    pub(super) fn watch(&self, path: &Path, kinds: WatchFlags) -> io::Result<i32> {
        Ok(inotify::add_watch(&self.0, path, kinds | WatchFlags::MASK_ADD)?)
    }

    pub(super) fn unwatch(&self, watch: i32) {
        // The kernel has done so itself if the file is gone.
        let _ = inotify::remove_watch(&self.0, watch);
    }

    /// All that has happened up to now.
    pub(super) fn take(&self) -> io::Result<Vec<Event>> {
        // A command that keeps the queue from running empty cannot keep us here.
        let mut waiting = rustix::io::ioctl_fionread(&self.0)? as usize;
        let mut buffer = [MaybeUninit::uninit(); 16 << 10];
        let (mut reader, mut events) = (inotify::Reader::new(&self.0, &mut buffer), Vec::new());
        while waiting > 0 || !reader.is_buffer_empty() {
            let event = match reader.next() {
                Err(Errno::AGAIN) => break,
                event => event?,
            };
            let name = OsStr::from_bytes(event.file_name().unwrap_or_default().to_bytes()).to_owned();
            waiting = waiting.saturating_sub(size_of::<libc::inotify_event>());
            events.push(Event { watch: event.wd(), kind: event.events(), cookie: event.cookie(), name });
        }
        Ok(events)
    }
}

/// A folder outside every sandbox, which all of one user's runs watch. A run that has read a file makes a name there,
/// so that each run's queue has the excuse for that read. Runs take turns at reading by the folder's lock.
pub(super) struct Excuses {
    folder: File,
    pub watch: i32,
}

impl Excuses {
    pub(super) fn open(queue: &Queue) -> io::Result<Self> {
        let user = rustix::process::geteuid().as_raw();
        let is_ours = |folder: &PathBuf| folder.metadata().is_ok_and(|found| found.uid() == user);
        let parent = env::var_os("XDG_RUNTIME_DIR").map(PathBuf::from).filter(is_ours).unwrap_or_else(env::temp_dir);
        let path = parent.join(format!("tollgate-{user}"));
        let _ = fs::DirBuilder::new().mode(0o700).create(&path);
        let folder = File::open(&path)?;
        let found = folder.metadata()?;
        if found.uid() != user || found.mode() & 0o077 != 0 || !files::leads_to(&path, &folder) {
            return Err(io::Error::other(format!(
                "{path:?} is not this user's private folder; remove it, or set TMPDIR"
            )));
        }
        Ok(Self { watch: queue.watch(&files::handle_of(&folder), WatchFlags::CREATE)?, folder })
    }

    /// Waits for our turn, which lasts until the result is dropped.
    pub(super) fn turn(&self) -> io::Result<File> {
        let turn = File::open(files::handle_of(&self.folder))?;
        turn.lock().map(|()| turn)
    }

    pub(super) fn announce(&self, Excuse { inode, name, reads }: Excuse) -> io::Result<()> {
        // The kernel would merge two events of the same name.
        let name = files::handle_of(&self.folder).join(format!("{inode}-{name}-{reads}-{:x}", fastrand::u64(..)));
        File::create_new(&name).and_then(|_| fs::remove_file(name))
    }
}

/// One read by a run of Tollgate.
#[derive(Clone, Copy)]
pub(super) struct Excuse {
    pub inode: u64,
    /// The [`fingerprint`] of the name by which the file was opened.
    pub name: u64,
    /// How many events of reading and closing it caused. One too many would excuse a read by the command.
    pub reads: u8,
}

impl Excuse {
    pub(super) fn announced_as(name: &OsStr) -> Option<Self> {
        let mut numbers = name.to_str()?.split('-').map(|number| number.parse().ok());
        Some(Self { inode: numbers.next()??, name: numbers.next()??, reads: numbers.next()??.try_into().ok()? })
    }
}

pub(super) fn fingerprint(name: &OsStr) -> u64 {
    BuildHasherDefault::<DefaultHasher>::default().hash_one(name)
}
