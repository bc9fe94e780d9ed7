//! Who the command is, to the host.

use std::{env, fs, os::unix::fs::MetadataExt, path::PathBuf};

use rustix::{
    process,
    thread::{self, CapabilitySet},
};

use super::id_map::id_ranges;
use crate::HOME;

/// The user and group of a command that root starts. Distributions leave this id unassigned.
pub(super) const STAND_IN: u32 = 65533;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Mode {
    /// The command has our own user id.
    Same,
    /// The command is the user who called sudo.
    Sudo,
    /// We are root. The command is a user who owns nothing, and id-mapped mounts make the workspace its own.
    StandIn,
}

pub(super) struct Identity {
    pub mode: Mode,
    pub uid: u32,
    pub gid: u32,
    pub name: String,
    /// The real home folders of whoever started us, most likely first.
    pub homes: Vec<PathBuf>,
    passwd: String,
}

pub(super) fn home_of(user: &str) -> Option<PathBuf> {
    let passwd = fs::read_to_string("/etc/passwd").ok()?;
    passwd.lines().find(|line| field(line, 0) == user).map(|line| field(line, 5).into())
}

/// The user and group that called sudo, if that is how we became root.
pub fn invoking_user() -> Option<(u32, u32)> {
    let id = |name| env::var(name).ok()?.parse().ok();
    let (uid, gid) = (id("SUDO_UID")?, id("SUDO_GID")?);
    (uid != 0 && can_become(uid, gid)).then_some((uid, gid))
}

fn can_become(uid: u32, gid: u32) -> bool {
    let exists = |map, id: u32| id_ranges(map).iter().any(|&(first, count)| id >= first && id - first < count);
    process::geteuid().is_root()
        && thread::capabilities(None)
            .is_ok_and(|sets| sets.effective.contains(CapabilitySet::SETUID | CapabilitySet::SETGID))
        && exists("uid_map", uid)
        && exists("gid_map", gid)
}

fn field(line: &str, index: usize) -> &str {
    line.split(':').nth(index).unwrap_or_default()
}

impl Identity {
    pub(super) fn choose() -> Self {
        let sudo = invoking_user();
        let (uid, gid) = sudo.unwrap_or((process::geteuid().as_raw(), process::getegid().as_raw()));
        let passwd = fs::read_to_string("/etc/passwd").unwrap_or_default();
        let account = passwd.lines().find(|line| field(line, 2).parse() == Ok(uid));
        let name = account.map_or("sandbox", |line| field(line, 0)).to_owned();
        let mut homes = vec![env::var_os("HOME").map(PathBuf::from), account.map(|line| field(line, 5).into())];
        if sudo.is_some() {
            homes.reverse();
        }
        let mut homes: Vec<_> = homes.into_iter().flatten().filter_map(|home| home.canonicalize().ok()).collect();
        homes.retain(|home| home.parent().is_some());
        homes.dedup();
        let identity = Self { mode: Mode::Same, uid, gid, name, homes, passwd };
        if sudo.is_some() {
            Self { mode: Mode::Sudo, ..identity }
        } else if can_become(STAND_IN, STAND_IN) {
            Self { mode: Mode::StandIn, uid: STAND_IN, gid: STAND_IN, name: "sandbox".into(), ..identity }
        } else {
            identity
        }
    }

    /// Gives up the stand-in user, for file systems that cannot map ids.
    pub(super) fn stay_root(&mut self) {
        (self.mode, self.uid, self.gid, self.name) = (Mode::Same, 0, process::getegid().as_raw(), "root".into());
    }

    /// Whether the kernel takes the command for the owner of the system's files. Inside an ordinary user's
    /// `unshare -r` it does not, although the user id is 0.
    pub(super) fn owns_system(&self) -> bool {
        self.mode == Mode::Same && self.uid == 0 && fs::metadata("/etc").is_ok_and(|etc| etc.uid() == 0)
    }

    /// `/etc/passwd` with the sandbox's home in the user's line. Java and ssh look there, not at `HOME`.
    pub(super) fn passwd(&self) -> Vec<u8> {
        let Self { name, uid, gid, .. } = self;
        let others = self.passwd.lines().filter(|line| field(line, 2).parse() != Ok(*uid) && field(line, 0) != name);
        let own = format!("{name}:x:{uid}:{gid}:{name}:{HOME}:/bin/sh\n");
        others.fold(own, |text, line| text + line + "\n").into_bytes()
    }

    /// `/etc/group` with a line for the stand-in's group.
    pub(super) fn group_file(&self) -> Option<Vec<u8>> {
        let groups = (self.mode == Mode::StandIn).then(|| fs::read_to_string("/etc/group").ok())??;
        Some(format!("sandbox:x:{STAND_IN}:\n{groups}").into_bytes())
    }

    /// The supplementary groups to change to, if the command is not to keep our own identity.
    pub(super) fn groups(&self) -> Option<Vec<u32>> {
        match self.mode {
            Mode::Same => None,
            Mode::StandIn => Some(Vec::new()),
            Mode::Sudo => {
                let groups = fs::read_to_string("/etc/group").unwrap_or_default();
                let own = groups.lines().filter(|line| field(line, 3).split(',').any(|member| member == self.name));
                Some(own.filter_map(|line| field(line, 2).parse().ok()).collect())
            }
        }
    }
}
