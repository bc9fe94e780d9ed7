//! What Tollgate and the init process tell each other. No key is ever part of it.

use std::{ffi::OsString, io, iter, net::Ipv4Addr};

use serde::{Deserialize, Serialize};

use super::sweep::Sweep;
use crate::Misses;

/// The first message. Attached are the binder's socket, the command's three streams, the terminal if there is one,
/// one mount for each [`Source::Attached`], and the watch's queue if there is one.
#[derive(Serialize, Deserialize)]
pub(super) struct Plan {
    pub command: Vec<OsString>,
    pub env: Vec<(OsString, OsString)>,
    pub workdir: OsString,
    pub mounts: Vec<Mount>,
    pub addresses: Vec<Ipv4Addr>,
    pub uid: u32,
    pub gid: u32,
    /// Tollgate has mapped every id, and init changes to the user with these groups. Otherwise init maps its own.
    pub switch_user: Option<Vec<u32>>,
    /// What the command writes belongs to root.
    pub writes_as_root: bool,
    pub has_terminal: bool,
    /// Tollgate watches the guarded paths, and may ask for more mounts during the run.
    pub is_watched: bool,
    /// A secret may lie bare for a moment, so Tollgate must hear of each hard link that the command makes.
    pub reports_links: bool,
    /// What the folders in memory may hold together.
    pub memory_folder_bytes: u64,
    pub max_processes: u64,
    /// For init to do if Tollgate dies first.
    pub sweep: Sweep,
}

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Mount {
    pub path: OsString,
    pub source: Source,
}

#[derive(Clone, Serialize, Deserialize)]
pub(super) enum Source {
    /// The host's file or folder of the same name.
    Host {
        writable: bool,
    },
    /// The host's folder of another name, writable.
    Moved(OsString),
    Attached,
    Device(OsString),
    /// An empty, writable folder in memory.
    Private {
        mode: u32,
    },
    /// A folder in memory that is read-only once the mounts below it are made.
    Frame,
    /// The folder that is already there, with the names that it has now but for these. Nobody can add or replace one.
    Sealed {
        without: Vec<OsString>,
    },
    Proc,
    Sys,
    Pts,
    Link(OsString),
    /// If there is one at that path already, it gets the new content.
    ReadOnlyFile {
        #[serde(with = "serde_bytes")]
        content: Vec<u8>,
        mode: u32,
    },
    WritableFile {
        #[serde(with = "serde_bytes")]
        content: Vec<u8>,
        mode: u32,
    },
    /// What is already there, mounted read-only on itself. A mount point cannot be renamed, replaced or removed.
    Frozen,
    /// A folder that stays writable, but cannot be renamed or removed.
    Anchored,
}

impl Source {
    pub(super) fn text(content: Vec<u8>) -> Self {
        Self::ReadOnlyFile { content, mode: 0o644 }
    }
}

#[derive(Serialize, Deserialize)]
pub(super) enum Request {
    Start {
        foreground: bool,
    },
    /// Stops every process until the next `Resume`.
    Freeze,
    Resume {
        foreground: bool,
    },
    Signal(i32),
}

#[derive(Serialize, Deserialize)]
pub(super) enum Event {
    /// The network exists. Attached are the sockets of [`SocketKind::in_advance`].
    Network,
    /// Attached are the top of the sandbox's file system, and the filter's listener if there is one.
    Ready,
    Failed(Failure),
    Stopped(i32),
    Frozen,
    /// Says what init has set aside.
    Disarmed(String),
    Ended(Outcome, Misses),
}

#[derive(Serialize, Deserialize)]
pub(super) struct Outcome {
    pub status: u8,
    pub notice: Option<String>,
}

/// What only init can do. It answers with `Result<(), errno>`, and the socket if one was asked for.
#[derive(Serialize, Deserialize)]
pub(super) enum Service {
    Socket(SocketKind),
    Mount(Vec<Mount>),
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub(super) struct SocketKind {
    pub ipv6: bool,
    pub stream: bool,
}

impl SocketKind {
    /// Enough for a usual run's listeners, so that those can be set up while init is busy with the mounts.
    pub(super) fn in_advance() -> impl Iterator<Item = Self> {
        iter::repeat_n(true, 14).chain([false]).map(|stream| Self { ipv6: false, stream })
    }
}

/// The steps of setting up.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub(super) enum Step {
    Namespaces,
    Network,
    IdMap,
    Watch,
    Limits,
    Mounts,
    Proc,
    Privileges,
    Seccomp,
    Command,
}

#[derive(Serialize, Deserialize)]
pub(super) struct Failure {
    pub step: Step,
    pub errno: Option<i32>,
    pub detail: String,
}

impl Step {
    pub(super) fn failed(self, error: impl Into<io::Error>) -> Failure {
        let error = error.into();
        Failure { step: self, errno: error.raw_os_error(), detail: error.to_string() }
    }
}
