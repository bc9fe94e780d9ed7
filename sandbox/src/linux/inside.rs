//! A running sandbox's files and processes, as Tollgate sees them from outside.

use std::{
    ffi::OsStr,
    fs::{self, File},
    hash::{DefaultHasher, Hash, Hasher},
    io::{self, Write},
    os::unix::{
        ffi::OsStrExt,
        fs::{MetadataExt, OpenOptionsExt},
    },
    path::Path,
};

use super::{binder::Binder, files};

pub(super) struct Inside {
    /// The top of the sandbox's file system.
    pub top: File,
    pub init: Binder,
}

/// Whether a process inside has a file open.
#[derive(PartialEq, PartialOrd, Eq, Ord)]
pub(super) enum Holding {
    No,
    /// A process keeps its descriptors to itself.
    Unknown,
    Yes,
}

impl Inside {
    /// A handle on `path`, reached through no link.
    pub(super) fn open(&self, path: &Path) -> io::Result<File> {
        files::open_in_root(&self.top, path)
    }

    pub(super) fn is_guarded(&self, path: &Path) -> bool {
        files::is_mount_point(&self.top, path)
    }

    /// The mounts go when init is killed.
    pub(super) fn has_mounts(&self) -> bool {
        self.is_guarded(Path::new("/proc"))
    }

    pub(super) fn append(&self, path: &Path, text: &[u8]) -> io::Result<()> {
        let handle = self.open(path)?;
        File::options().append(true).custom_flags(libc::O_NONBLOCK).open(files::handle_of(&handle))?.write_all(text)
    }

    /// Looks for the file with this `device` and `inode` among the descriptors and mappings of every process but init.
    pub(super) fn holding(&self, device: u64, inode: u64, name: &OsStr) -> Holding {
        let number = format!(" {inode} ");
        let is_mapping =
            |line: &[u8]| line.ends_with(name.as_bytes()) && memchr::memmem::find(line, number.as_bytes()).is_some();
        let look = |process: &Path| -> io::Result<bool> {
            let mut open =
                fs::read_dir(process.join("fd"))?.flatten().flat_map(|descriptor| descriptor.path().metadata());
            Ok(open.any(|file| (file.dev(), file.ino()) == (device, inode))
                || fs::read(process.join("maps"))?.split(|byte| *byte == b'\n').any(is_mapping))
        };
        let verdicts = self.processes().map(|process| match look(&process.path()) {
            Ok(true) => Holding::Yes,
            // One that is on its way out has given up its memory, and has no command line.
            Err(error)
                if error.kind() == io::ErrorKind::PermissionDenied
                    && fs::read(process.path().join("cmdline")).is_ok_and(|line| !line.is_empty()) =>
            {
                Holding::Unknown
            }
            _ => Holding::No,
        });
        verdicts.max().unwrap_or(Holding::No)
    }

    /// A number that changes whenever any thread of the command gets the processor. `None` if one has it or wants it.
    pub(super) fn pulse(&self) -> Option<u64> {
        let mut pulse = DefaultHasher::new();
        for thread in self.threads() {
            let status = fs::read_to_string(thread.path().join("status")).ok()?;
            let is_asleep = status.lines().any(|line| line.starts_with("State:\tS") || line.starts_with("State:\tT"));
            let switches: Vec<_> = status.lines().filter(|line| line.contains("voluntary_ctxt_switches:")).collect();
            (thread.file_name(), (is_asleep && !switches.is_empty()).then_some(switches)?).hash(&mut pulse);
        }
        Some(pulse.finish())
    }

    pub(super) fn has_slept_since(&self, pulse: Option<u64>) -> bool {
        pulse.is_some() && self.pulse() == pulse
    }

    /// Whether every thread of the command is surely in the sandbox's own mount namespace.
    pub(super) fn is_in_one_namespace(&self) -> bool {
        let mounts = |thread: fs::DirEntry| fs::read_link(thread.path().join("ns/mnt")).ok();
        let own = fs::read_link(files::handle_of(&self.top).join("proc/1/ns/mnt")).ok();
        own.is_some() && self.threads().map(mounts).all(|theirs| theirs == own)
    }

    fn threads(&self) -> impl Iterator<Item = fs::DirEntry> {
        self.processes().flat_map(|process| files::entries(&process.path().join("task")))
    }

    fn processes(&self) -> impl Iterator<Item = fs::DirEntry> {
        let is_command =
            |entry: &fs::DirEntry| entry.file_name().to_str().and_then(|name| name.parse().ok()) > Some(1u32);
        files::entries(&files::handle_of(&self.top).join("proc")).filter(is_command)
    }

    /// Whether a process inside is connected to a socket of this name. The server's end belongs to the client's network.
    pub(super) fn is_connected_to(&self, socket: &OsStr) -> bool {
        let table = fs::read(files::handle_of(&self.top).join("proc/1/net/unix")).unwrap_or_default();
        table.split(|byte| *byte == b'\n').any(|line| line.ends_with(socket.as_bytes()))
    }
}
