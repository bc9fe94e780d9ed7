//! Runs a command in Linux namespaces, with only loopback for a network and a file system built from an allowlist.
//!
//! [`prepare`] starts this same program again as the sandbox's first process, so `main` must begin with
//! [`enter_if_init`]. Listening sockets are made inside and handed out by a [`Binder`].

mod error;
#[cfg(target_os = "linux")]
mod linux;
#[cfg(not(target_os = "linux"))]
mod unsupported;

use std::{collections::BTreeSet, ffi::OsString, net::Ipv4Addr, os::fd::OwnedFd, path::PathBuf, sync::Arc};

use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use secrecy::SecretString;

pub use error::Error;
#[cfg(target_os = "linux")]
use linux as platform;
#[cfg(target_os = "linux")]
#[doc(hidden)]
pub use linux::parsers;
pub use platform::{
    Binder, Handle, Sandbox, diagnose, enter_if_init, guard_own_memory, invoking_user, prepare, warm_up,
};
#[cfg(not(target_os = "linux"))]
use unsupported as platform;

/// The command's home folder. Unless [`Spec::home`] is set, it is empty, private and gone after the run.
pub const HOME: &str = "/home/sandbox";
/// The status of a run that Tollgate ended to keep a promise.
pub const ENDED_BY_GUARD: u8 = 125;

/// What to run, and what it may see. Relative host paths start at this process's current folder.
#[derive(Default)]
pub struct Spec {
    pub command: Vec<OsString>,
    /// The whole environment. The sandbox sets `HOME`, `USER`, `LOGNAME`, `TMPDIR` and `PWD`, and adds what the
    /// toolchains on this `PATH` need.
    pub env: Vec<(OsString, OsString)>,
    pub workdir: PathBuf,
    pub workdir_read_only: bool,
    /// Programs that the command will start. Each is shown with what it needs, as the command itself is.
    pub programs: Vec<PathBuf>,
    pub read: Vec<PathBuf>,
    pub write: Vec<PathBuf>,
    /// As `masked`, but these may rotate, so their folders show only the names that they have at the start.
    pub key_files: Vec<PathBuf>,
    /// Files and folders that look empty, if they are visible at all.
    pub masked: Vec<PathBuf>,
    /// Paths that cannot be written, replaced or moved. Listing one does not make it visible.
    pub protected: Vec<PathBuf>,
    /// A file that holds one of these shows its placeholder instead. They never leave this process.
    pub secrets: Vec<Secret>,
    /// Files and folders in which only `secrets` are hidden, and which are not guarded as the settings of a tool.
    pub revealed: Vec<PathBuf>,
    /// Files and folders that are known to hold none of the `secrets`. Only their settings files are searched.
    pub unsearched: Vec<PathBuf>,
    /// The command may start before everything has been searched for the `secrets`. Whatever can reach it from outside
    /// must then wait for [`Sandbox::outbound_hold`].
    pub hurries: bool,
    /// Settings of a tool that the caller has the command write, and puts back itself.
    pub rewritten: Vec<PathBuf>,
    /// In bytes, for all processes and the folders in memory together.
    pub memory: Option<u64>,
    /// Threads count too. There is a limit without this as well.
    pub processes: Option<u64>,
    /// Read-only files, made or overlaid inside. A new name in a large host folder such as `/etc` slows the start.
    pub files: Vec<(PathBuf, Vec<u8>)>,
    /// A host folder to use as [`HOME`]. Nothing in it is searched or guarded.
    pub home: Option<PathBuf>,
    /// Takes the place of the host's system folders and toolchains.
    pub image: Option<Image>,
    /// Writable files, relative to [`HOME`].
    pub home_files: Vec<(PathBuf, Vec<u8>)>,
    /// Files and folders of the host, each with the path under [`HOME`] of a read-only copy that has no secrets.
    pub brought: Vec<(PathBuf, PathBuf)>,
    /// Hosts whose git remotes are reached over HTTPS, although they are written for SSH.
    pub git_hosts: Vec<String>,
    /// Added to the loopback interface.
    pub addresses: Vec<Ipv4Addr>,
    /// `None` inherits ours.
    pub stdin: Option<OwnedFd>,
    pub stdout: Option<OwnedFd>,
    pub stderr: Option<OwnedFd>,
}

/// A key that must stay outside.
#[derive(Clone)]
pub struct Secret {
    /// What the user knows it by, such as its variable.
    pub name: String,
    pub value: SecretString,
    /// What the proxy takes in its place, if anything.
    pub placeholder: Option<String>,
}

/// Says whether the bytes that have been read from the sandbox up to now may leave it. Once it says no, it always will.
pub type OutboundCheck = Arc<dyn Fn() -> bool + Send + Sync>;

/// Names what is being searched, for as long as no byte may leave the sandbox. Once it names nothing, it never will.
pub type OutboundHold = Arc<dyn Fn() -> Option<PathBuf> + Send + Sync>;

/// An unpacked container image.
#[derive(Clone)]
pub struct Image {
    /// A host folder, free of links, which the command may change.
    pub root: PathBuf,
    /// Where the command starts.
    pub workdir: PathBuf,
}

/// How a run ended. By now every process in the sandbox is gone.
#[derive(Debug)]
pub struct Ending {
    /// As a shell reports it: 128 plus the number of a fatal signal, 126 or 127 if the command could not start.
    /// 125 if it was ended since a guard could not be kept.
    pub status: u8,
    /// What the user should be told, safe to print.
    pub notices: Vec<String>,
    pub misses: Misses,
}

/// What the command looked for in vain, and may have expected of the host.
#[derive(Debug, Default)]
#[cfg_attr(target_os = "linux", derive(serde::Serialize, serde::Deserialize))]
pub struct Misses {
    /// Ports to which it connected over IPv4 while nothing inside listened.
    pub ports: BTreeSet<u16>,
    pub docker: bool,
}

/// One step of setting up a sandbox, as [`diagnose`] found it.
#[derive(Debug)]
pub struct Check {
    pub name: &'static str,
    /// A remark, which may be empty, or the cause and its fix.
    pub outcome: Result<String, Error>,
}

/// An AppArmor profile that lets the program at `binary` use user namespaces, and confines nothing.
pub fn apparmor_profile(binary: &std::path::Path) -> String {
    let mut pattern = String::new();
    for character in binary.to_string_lossy().chars() {
        if "\\\"*?[]{}^@".contains(character) {
            pattern.push('\\');
        }
        pattern.push(character);
    }
    format!(
        "abi <abi/4.0>,\ninclude <tunables/global>\n\nprofile tollgate \"{pattern}\" flags=(unconfined) {{\n  userns,\n}}\n"
    )
}

/// Each open stream takes two descriptors and each guarded repository a few, while the usual soft limit is 1,024.
pub fn raise_descriptor_limit() {
    let limit = getrlimit(Resource::Nofile);
    // Only macOS has no maximum. It starts at 256, and may refuse more than its OPEN_MAX.
    let wanted = [limit.maximum, limit.maximum.or(Some(10_240))];
    // Where both are refused, the present limit still serves.
    let _ = wanted.into_iter().find(|&current| setrlimit(Resource::Nofile, Rlimit { current, ..limit }).is_ok());
}
