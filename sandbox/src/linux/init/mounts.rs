//! Builds the planned file system and moves into it. No link is followed, on the host or inside, so a path that was
//! swapped after planning fails the start and cannot steer a mount.

use std::{
    collections::HashMap,
    ffi::{OsStr, OsString},
    fs::File,
    io,
    os::{
        fd::{AsFd, BorrowedFd, OwnedFd},
        unix::{ffi::OsStrExt, fs::FileExt},
    },
    path::{Path, PathBuf},
};

use rustix::{
    fs::{self, AtFlags, Dir, FileType, Gid, Mode, OFlags, Uid},
    io::Errno,
    mount::{
        self, FsMountFlags, FsOpenFlags, MountAttrFlags, MountPropagationFlags, MoveMountFlags, OpenTreeFlags,
        UnmountFlags,
    },
    process,
};

use crate::linux::{
    files::{open_exact, open_exact_in},
    message::{Failure, Mount, Plan, Source, Step},
    sys,
};

/// Holds the anchors and the store, each under a lid.
const STORE: &str = ".tollgate";
/// Where the whole file system in memory is mounted while the root is built.
const MEMORY: &str = ".tollgate/memory";

pub(in crate::linux) fn attributes(writable: bool) -> MountAttrFlags {
    let always = MountAttrFlags::MOUNT_ATTR_NOSUID | MountAttrFlags::MOUNT_ATTR_NODEV;
    if writable { always } else { always | MountAttrFlags::MOUNT_ATTR_RDONLY }
}

pub(in crate::linux) fn copy_tree(source: BorrowedFd<'_>) -> io::Result<OwnedFd> {
    let flags = OpenTreeFlags::OPEN_TREE_CLONE | OpenTreeFlags::OPEN_TREE_CLOEXEC | OpenTreeFlags::AT_RECURSIVE;
    Ok(mount::open_tree(source, "", flags | OpenTreeFlags::AT_EMPTY_PATH)?)
}

fn restricted_copy(source: OwnedFd, attributes: MountAttrFlags) -> io::Result<OwnedFd> {
    let tree = copy_tree(source.as_fd())?;
    sys::restrict_mount(tree.as_fd(), attributes, true, None)?;
    Ok(tree)
}

fn new_file_system(kind: &str, options: &[(&str, &str)], attributes: MountAttrFlags) -> io::Result<OwnedFd> {
    let context = mount::fsopen(kind, FsOpenFlags::FSOPEN_CLOEXEC)?;
    for &(key, value) in [("source", kind)].iter().chain(options) {
        mount::fsconfig_set_string(&context, key, value)?;
    }
    mount::fsconfig_create(&context)?;
    Ok(mount::fsmount(&context, FsMountFlags::FSMOUNT_CLOEXEC, attributes)?)
}

fn attach(tree: &OwnedFd, target: OwnedFd) -> io::Result<()> {
    let flags = MoveMountFlags::MOVE_MOUNT_F_EMPTY_PATH | MoveMountFlags::MOVE_MOUNT_T_EMPTY_PATH;
    Ok(mount::move_mount(tree, "", target, "", flags)?)
}

/// The new root. It is the current folder, and until it is entered, absolute paths still mean the host's.
pub(super) struct Root {
    owner: (Uid, Gid),
    /// Every private folder and added file lies in this one file system, so that they share its cap.
    memory: OwnedFd,
    /// A folder of it that stays mounted, out of sight, for the files and for what is added during the run.
    store: OwnedFd,
    /// The name in `store` of each read-only file, by device and inode.
    files: HashMap<(u64, u64), PathBuf>,
    frames: Vec<OwnedFd>,
    names_given: usize,
    is_entered: bool,
}

impl Root {
    pub(super) fn build(plan: &Plan, attached: &mut impl Iterator<Item = OwnedFd>) -> Result<Self, Failure> {
        let umask = process::umask(Mode::empty());
        let mut root = Self::new(plan).map_err(|error| Step::Mounts.failed(error))?;
        for mount in &plan.mounts {
            root.add(mount, attached).map_err(|error| {
                let step = if matches!(mount.source, Source::Proc) { Step::Proc } else { Step::Mounts };
                let failure = step.failed(error);
                Failure { detail: format!("{:?}: {}", mount.path, failure.detail), ..failure }
            })?;
        }
        process::umask(umask);
        root.enter().map_err(|error| Step::Mounts.failed(error))?;
        Ok(root)
    }

    /// Adds mounts during the run. They reach no mount namespace that the command has made by then.
    pub(super) fn extend(&mut self, mounts: &[Mount]) -> io::Result<()> {
        mounts.iter().try_for_each(|mount| self.add(mount, &mut std::iter::empty()))
    }

    fn new(plan: &Plan) -> io::Result<Self> {
        mount::mount_change("/", MountPropagationFlags::PRIVATE | MountPropagationFlags::REC)?;
        let top = new_file_system("tmpfs", &[("mode", "755")], attributes(true))?;
        attach(&top, open_exact(Path::new("/"))?)?;
        process::fchdir(&top)?;
        fs::mkdir(STORE, Mode::from(0o755))?;
        // An empty file takes about a kilobyte of the kernel's memory.
        let (size, inodes) = (plan.memory_folder_bytes.to_string(), (plan.memory_folder_bytes >> 12).to_string());
        let memory =
            new_file_system("tmpfs", &[("mode", "700"), ("size", &size), ("nr_inodes", &inodes)], attributes(true))?;
        fs::mkdir(MEMORY, Mode::empty())?;
        attach(&memory, open_exact(Path::new(MEMORY))?)?;
        fs::mkdirat(&memory, "store", Mode::from(0o700))?;
        let store = copy_tree(open_exact_in(&memory, Path::new("store"))?.as_fd())?;
        let mut root = Self {
            owner: (Uid::from_raw(plan.uid), Gid::from_raw(plan.gid)),
            memory,
            store: store.try_clone()?,
            files: HashMap::new(),
            frames: vec![top],
            names_given: 0,
            is_entered: false,
        };
        root.hand_over(&store)?;
        root.put_out_of_sight(&store)?;
        Ok(root)
    }

    fn add(&mut self, mount: &Mount, attached: &mut impl Iterator<Item = OwnedFd>) -> io::Result<()> {
        let host = Path::new(&mount.path);
        let inside = host.strip_prefix("/").map_err(io::Error::other)?;
        let no_exec = MountAttrFlags::MOUNT_ATTR_NOSUID | MountAttrFlags::MOUNT_ATTR_NOEXEC;
        let tree = match &mount.source {
            Source::Host { writable } => restricted_copy(open_exact(host)?, attributes(*writable))?,
            Source::Moved(folder) => restricted_copy(open_exact(folder.as_ref())?, attributes(true))?,
            Source::Attached => attached.next().ok_or(Errno::MFILE)?,
            // A read-only mount leaves a device writable, but not its mode and owner.
            Source::Device(device) => {
                restricted_copy(open_exact(Path::new(device))?, no_exec | MountAttrFlags::MOUNT_ATTR_RDONLY)?
            }
            Source::Private { mode } => {
                let name = self.new_name();
                let parent = if self.is_entered { &self.store } else { &self.memory };
                fs::mkdirat(parent, &name, Mode::from(*mode))?;
                let folder = open_exact_in(parent, &name)?;
                self.hand_over(&folder)?;
                copy_tree(folder.as_fd())?
            }
            Source::Frame => self.frame()?,
            Source::Sealed { without } => return self.seal(inside, without),
            Source::Proc => {
                self.place(&new_file_system("proc", &[], no_exec | attributes(true))?, inside)?;
                return super::network::open_low_ports();
            }
            Source::Pts => new_file_system("devpts", &[("ptmxmode", "666"), ("mode", "620")], no_exec)?,
            // Containers refuse this, and few programs miss it.
            Source::Sys => match new_file_system("sysfs", &[], no_exec | attributes(false)) {
                Ok(tree) => tree,
                Err(_) => return Ok(()),
            },
            Source::Link(text) => {
                let (folder, name) = self.parent_of(inside)?;
                return Ok(fs::symlinkat(text, folder, name)?);
            }
            Source::WritableFile { content, mode } => {
                let (folder, name) = self.parent_of(inside)?;
                // A home that lasts has the last run's.
                let _ = fs::unlinkat(&folder, name, AtFlags::empty());
                return self.create_file(&folder, name, content, *mode).map(drop);
            }
            Source::ReadOnlyFile { content, mode } => return self.read_only_file(inside, content, *mode),
            Source::Frozen => restricted_copy(open_exact(inside)?, attributes(false))?,
            // A folder counts as a mount point wherever in the namespace it is one. Making it one out of sight keeps
            // its usual place free of a mount boundary, across which files could not be renamed or linked.
            Source::Anchored => {
                let tree = restricted_copy(open_exact(inside)?, attributes(false))?;
                return self.put_out_of_sight(&tree);
            }
        };
        self.place(&tree, inside)
    }

    fn frame(&mut self) -> io::Result<OwnedFd> {
        let tree = new_file_system("tmpfs", &[("mode", "755")], attributes(true))?;
        self.frames.push(tree.try_clone()?);
        Ok(tree)
    }

    /// Lays a frame over a folder, and shows each entry in it again with the access that it had.
    fn seal(&mut self, path: &Path, without: &[OsString]) -> io::Result<()> {
        let (folder, frame) = (open_exact(path)?, self.frame()?);
        let found = fs::fstat(&folder)?;
        // The frame must be as private as the folder. If we cannot name its owner, we are the command's user already.
        if fs::chownat(
            &frame,
            ".",
            Some(Uid::from_raw(found.st_uid)),
            Some(Gid::from_raw(found.st_gid)),
            AtFlags::empty(),
        )
        .is_ok()
        {
            fs::chmodat(&frame, ".", Mode::from(found.st_mode & 0o777), AtFlags::empty())?;
        }
        let listing = fs::openat(&folder, ".", OFlags::RDONLY | OFlags::CLOEXEC, Mode::empty())?;
        attach(&frame, folder.try_clone()?)?;
        for entry in Dir::new(listing)? {
            let entry = entry?;
            let name = OsStr::from_bytes(entry.file_name().to_bytes());
            if name == "." || name == ".." || without.iter().any(|hidden| hidden == name) {
                continue;
            }
            match fs::readlinkat(&folder, name, Vec::new()) {
                Ok(text) => fs::symlinkat(text, &frame, name)?,
                Err(Errno::NOENT) => {}
                Err(_) => self.place(&copy_tree(open_exact_in(&folder, name.as_ref())?.as_fd())?, &path.join(name))?,
            }
        }
        Ok(())
    }

    fn read_only_file(&mut self, path: &Path, content: &[u8], mode: u32) -> io::Result<()> {
        let present = fs::lstat(path).ok().and_then(|found| self.files.get(&(found.st_dev, found.st_ino)));
        if let Some(name) = present {
            let file = File::from(fs::openat(&self.store, name, OFlags::WRONLY | OFlags::CLOEXEC, Mode::empty())?);
            return file.write_all_at(content, 0).and_then(|()| file.set_len(content.len() as u64));
        }
        let name = self.new_name();
        let file = self.create_file(&self.store, &name, content, mode | 0o600)?;
        let made = fs::fstat(&file)?;
        self.files.insert((made.st_dev, made.st_ino), name);
        self.place(&restricted_copy(file, attributes(false))?, path)
    }

    fn new_name(&mut self) -> PathBuf {
        self.names_given += 1;
        self.names_given.to_string().into()
    }

    /// Mounts `tree` under an empty lid.
    fn put_out_of_sight(&mut self, tree: &OwnedFd) -> io::Result<()> {
        let spot = Path::new(STORE).join(self.new_name());
        let lid = restricted_copy(self.folder(&spot)?, attributes(false))?;
        self.place(tree, &spot)?;
        self.place(&lid, &spot)
    }

    fn place(&self, tree: &OwnedFd, path: &Path) -> io::Result<()> {
        let is_folder = FileType::from_raw_mode(fs::fstat(tree)?.st_mode).is_dir();
        if is_folder && !self.is_entered {
            return attach(tree, self.folder(path)?);
        }
        // The path is not opened, since older kernels would tell the watch of it.
        let (folder, name) = self.parent_of(path)?;
        let attach = || mount::move_mount(tree, "", &folder, name, MoveMountFlags::MOVE_MOUNT_F_EMPTY_PATH);
        match attach() {
            Err(Errno::NOENT) if !self.is_entered => {
                self.create_file(&folder, name, &[], 0o644).and_then(|_| Ok(attach()?))
            }
            attached => Ok(attached?),
        }
    }

    /// Opens a folder, making it and those above it if need be.
    fn folder(&self, path: &Path) -> io::Result<OwnedFd> {
        match open_exact(&Path::new(".").join(path)) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => {
                let (parent, name) = self.parent_of(path)?;
                fs::mkdirat(&parent, name, Mode::from(0o755))?;
                let folder = open_exact_in(parent, name)?;
                self.hand_over(&folder)?;
                Ok(folder)
            }
            opened => opened,
        }
    }

    fn parent_of<'a>(&self, path: &'a Path) -> io::Result<(OwnedFd, &'a Path)> {
        let (parent, name) = path.parent().zip(path.file_name()).ok_or(Errno::INVAL)?;
        let folder = if self.is_entered { open_exact(&Path::new(".").join(parent)) } else { self.folder(parent) };
        Ok((folder?, Path::new(name)))
    }

    fn create_file(&self, folder: &OwnedFd, name: &Path, content: &[u8], mode: u32) -> io::Result<OwnedFd> {
        let flags = OFlags::WRONLY | OFlags::CREATE | OFlags::EXCL | OFlags::CLOEXEC;
        let file = File::from(fs::openat(folder, name, flags, Mode::from(mode))?);
        file.write_all_at(content, 0)?;
        self.hand_over(&file)?;
        drop(file);
        // A descriptor that is open for writing would keep its mount from becoming read-only.
        open_exact_in(folder, name)
    }

    fn hand_over(&self, file: impl AsFd) -> io::Result<()> {
        Ok(fs::chownat(file, "", Some(self.owner.0), Some(self.owner.1), AtFlags::EMPTY_PATH)?)
    }

    fn enter(&mut self) -> io::Result<()> {
        self.is_entered = true;
        // Agents' own sandboxes look for other ways to their private folders, and fail on one that they cannot reach.
        mount::unmount(MEMORY, UnmountFlags::DETACH)?;
        fs::rmdir(MEMORY)?;
        for frame in self.frames.drain(..) {
            sys::restrict_mount(frame.as_fd(), attributes(false), false, None)?;
        }
        process::pivot_root(".", ".")?;
        mount::unmount(".", UnmountFlags::DETACH)?;
        Ok(process::chdir("/")?)
    }
}
