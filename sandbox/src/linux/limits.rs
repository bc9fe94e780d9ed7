//! How much of the machine a sandbox may take.

use std::{
    fs, io,
    path::{Path, PathBuf},
};

use rustix::process::Pid;

use crate::Error;

pub(super) const DEFAULT_PROCESSES: u64 = 4096;

/// What the folders in memory may hold together: the sandbox's whole `memory`, or else just under a fifth of the
/// machine's.
pub(super) fn memory_folder_bytes(memory: Option<u64>) -> u64 {
    let system = rustix::system::sysinfo();
    memory.unwrap_or(system.totalram as u64 * u64::from(system.mem_unit) / 100 * 19)
}

/// A control group that caps the memory of all the sandbox's processes. It is removed when it is dropped.
pub(super) struct MemoryGroup {
    folder: PathBuf,
}

/// The limit lies on the group above, out of reach of a command that mounts its own group.
const MEMBERS: &str = "members";

impl MemoryGroup {
    pub(super) fn around(init: Pid, bytes: u64) -> Result<Self, Error> {
        let mut failure = io::Error::other("there is no memory controller");
        for (parent, files) in parents() {
            let group = Self { folder: parent.join(format!("tollgate-{}", init.as_raw_pid())) };
            match group.make(init, bytes, files) {
                Ok(()) => return Ok(group),
                Err(error) => failure = error,
            }
        }
        Err(Error::usage(
            format!("the limit on memory cannot be enforced, since this user may not make a control group: {failure}"),
            "Leave the limit out, or start Tollgate with `systemd-run --user --scope tollgate …`.",
        ))
    }

    fn make(&self, init: Pid, bytes: u64, [limit, swap]: [&str; 2]) -> io::Result<()> {
        let set = |name: &str, value: u64| fs::write(self.folder.join(name), value.to_string());
        fs::create_dir(&self.folder)?;
        // The kernel makes this file only where it will enforce it.
        self.folder.join(limit).metadata()?;
        set(limit, bytes)?;
        // Where swap is not counted there is no such file. Version 1 counts it together with memory.
        let _ = set(swap, if limit == "memory.max" { 0 } else { bytes });
        fs::create_dir(self.folder.join(MEMBERS))?;
        set(&format!("{MEMBERS}/cgroup.procs"), init.as_raw_pid() as u64)
    }

    pub(super) fn has_killed(&self) -> bool {
        let counts =
            ["memory.events", "members/memory.oom_control"].map(|name| fs::read_to_string(self.folder.join(name)));
        let mut lines = counts.iter().flatten().flat_map(|text| text.lines());
        lines.any(|line| line.strip_prefix("oom_kill ").is_some_and(|count| count != "0"))
    }
}

impl Drop for MemoryGroup {
    fn drop(&mut self) {
        let _ = fs::remove_dir(self.folder.join(MEMBERS));
        let _ = fs::remove_dir(&self.folder);
    }
}

/// Where a group might be made, with the files that limit memory and swap there.
fn parents() -> Vec<(PathBuf, [&'static str; 2])> {
    let (top, own) = (Path::new("/sys/fs/cgroup"), fs::read_to_string("/proc/self/cgroup").unwrap_or_default());
    if let Some((_, group)) = own.lines().find_map(|line| line.split_once(":memory:/")) {
        return vec![(top.join("memory").join(group), ["memory.limit_in_bytes", "memory.memsw.limit_in_bytes"])];
    }
    // In version 2, a group that holds processes, as ours does, cannot hand the controller down. The one above can.
    let groups =
        own.lines().filter_map(|line| line.strip_prefix("0::/")).flat_map(|own| Path::new(own).ancestors().take(2));
    let groups = groups.map(|group| top.join(group)).filter(|group| group.join("cgroup.procs").exists());
    groups.map(|group| (group, ["memory.max", "memory.swap.max"])).collect()
}
