//! Who the command is, to the host.

use std::{
    collections::{BTreeMap, HashMap, hash_map::Entry},
    env, fs, io,
    os::{
        fd::{AsFd, OwnedFd},
        unix::fs::MetadataExt,
    },
    path::{Path, PathBuf},
};

use rustix::{
    process::{self, Pid},
    thread::{self, CapabilitySet},
};

use super::{files, init::mounts, sys};
use crate::HOME;

/// The user and group of a command that root starts. Distributions leave this id unassigned.
const STAND_IN: u32 = 65533;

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

/// The user and group that called sudo, if that is how we became root.
pub fn invoking_user() -> Option<(u32, u32)> {
    let id = |name| env::var(name).ok()?.parse().ok();
    let (uid, gid) = (id("SUDO_UID")?, id("SUDO_GID")?);
    (uid != 0 && can_become(uid, gid)).then_some((uid, gid))
}

/// The ids that exist in our own user namespace, as first and count.
fn id_ranges(map: &str) -> Vec<(u32, u32)> {
    let range = |line: &str| {
        let mut numbers = line.split_whitespace().map(str::parse);
        Some((numbers.next()?.ok()?, numbers.nth(1)?.ok()?))
    };
    fs::read_to_string(format!("/proc/self/{map}")).unwrap_or_default().lines().filter_map(range).collect()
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

/// Maps every id to itself, so that `init` can reach what root can, and then become somebody else.
pub(super) fn map_all_ids(init: Pid) -> io::Result<()> {
    ["uid_map", "gid_map"].into_iter().try_for_each(|map| {
        let lines: String = id_ranges(map).iter().map(|(first, count)| format!("{first} {first} {count}\n")).collect();
        fs::write(format!("/proc/{}/{map}", init.as_raw_pid()), lines)
    })
}

/// Makes mounts on which the files of a path's owner belong to the stand-in user, and the other way round.
#[derive(Default)]
pub(super) struct IdMapper(HashMap<(u32, u32), OwnedFd>);

impl IdMapper {
    pub(super) fn mount(&mut self, path: &Path, writable: bool) -> io::Result<OwnedFd> {
        let source = files::open_exact(path)?;
        let owner = rustix::fs::fstat(&source)?;
        let namespace = match self.0.entry((owner.st_uid, owner.st_gid)) {
            Entry::Occupied(known) => known.into_mut(),
            Entry::Vacant(slot) => slot.insert(namespace_mapping(owner.st_uid, owner.st_gid)?),
        };
        let tree = mounts::copy_tree(source.as_fd())?;
        sys::restrict_mount(tree.as_fd(), mounts::attributes(writable), true, Some(OwnedFd::as_fd(namespace)))?;
        Ok(tree)
    }
}

fn namespace_mapping(uid: u32, gid: u32) -> io::Result<OwnedFd> {
    let holder = sys::spawn_empty_user_namespace()?;
    let entry = |name| format!("/proc/{}/{name}", holder.as_raw_pid());
    let namespace = fs::write(entry("uid_map"), swapping(uid, &id_ranges("uid_map")))
        .and_then(|()| fs::write(entry("gid_map"), swapping(gid, &id_ranges("gid_map"))))
        .and_then(|()| fs::File::open(entry("ns/user")));
    sys::reap(holder);
    namespace.map(Into::into)
}

/// An id map in which `owner` and the stand-in trade places, and every other id is itself.
fn swapping(owner: u32, ranges: &[(u32, u32)]) -> String {
    let swapped = BTreeMap::from([(owner, STAND_IN), (STAND_IN, owner)]);
    let mut lines: Vec<_> = swapped.iter().map(|(&from, &to)| (from, to, 1)).collect();
    for &(first, count) in ranges {
        let (mut next, end) = (first, first.saturating_add(count));
        for &gap in swapped.keys().filter(|id| (first..end).contains(id)).chain([&end]) {
            lines.extend((gap > next).then(|| (next, next, gap - next)));
            next = gap.saturating_add(1);
        }
    }
    lines.iter().map(|(from, to, count)| format!("{from} {to} {count}\n")).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_swap_leaves_every_other_id_as_it_is() {
        assert_eq!(swapping(0, &[(0, u32::MAX)]), "0 65533 1\n65533 0 1\n1 1 65532\n65534 65534 4294901761\n");
        assert_eq!(swapping(STAND_IN, &[(0, 1), (1, 65533)]), "65533 65533 1\n0 0 1\n1 1 65532\n");
    }
}
