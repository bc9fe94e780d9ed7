//! The sandbox's first process: this program, started again with nothing of Tollgate's memory or environment.

mod freeze;
mod misses;
pub(super) mod mounts;
mod network;
mod supervisor;

use std::{
    fs, io,
    os::{fd::OwnedFd, unix::ffi::OsStrExt},
};

use rustix::{
    io::Errno,
    process::{self, Gid, Resource, Rlimit, Uid},
    thread::{self, CapabilitySet, CapabilitySets},
};

use self::{misses::Lookout, mounts::Root, supervisor::Supervisor};
use super::{
    channel::Channel,
    message::{Event, Failure, Plan, Step},
    seccomp, sys,
};

/// Must be the first thing that `main` does. In the sandbox's init process it does not return.
pub fn enter_if_init() {
    let named_init = std::env::args_os().next().is_some_and(|name| name.as_bytes() == sys::INIT_NAME.to_bytes());
    if !named_init || !process::getpid().is_init() {
        return;
    }
    if let Ok(control) = sys::take_control_socket().map(Channel::from) {
        match set_up(&control) {
            Ok(Some(supervisor)) => supervisor.run(&control),
            Ok(None) => {}
            Err(failure) => drop(control.send(&Event::Failed(failure), &[])),
        }
    }
    std::process::exit(0);
}

/// `None` if Tollgate gave up before it sent a plan.
fn set_up(control: &Channel) -> Result<Option<Supervisor>, Failure> {
    network::create(control).map_err(|error| Step::Network.failed(error))?;
    let Ok((mut plan, attached)) = control.receive::<Plan>() else { return Ok(None) };
    let mut attached = attached.into_iter();
    let mut next = || attached.next().ok_or_else(|| Step::Namespaces.failed(Errno::MFILE));
    let binder = Channel::from(next()?);
    let streams: [OwnedFd; 3] = [next()?, next()?, next()?];
    let terminal = plan.has_terminal.then(next).transpose()?;

    network::add_addresses(&plan.addresses).map_err(|error| Step::Network.failed(error))?;
    if plan.switch_user.is_none() {
        map_own_ids(&plan).map_err(|error| Step::IdMap.failed(error))?;
    }
    let root = Root::build(&plan, &mut attached)?;
    // They hold the content of every added file.
    plan.mounts = Vec::new();
    // Whoever closes the watch's queue last waits some milliseconds for the kernel, and nobody waits for init.
    std::mem::forget(attached.next());
    let lookout = Lookout::new();
    limit_processes(plan.max_processes).map_err(|error| Step::Limits.failed(error))?;
    drop_privileges(&plan).map_err(|error| Step::Privileges.failed(error))?;
    let listener = seccomp::install(&plan).map_err(|error| Step::Seccomp.failed(error))?;
    let supervisor = Supervisor::new(plan, root, binder, streams, terminal, listener, lookout);
    supervisor.map(Some).map_err(|error| Step::Command.failed(error))
}

/// The kernel counts a user's processes and threads in each user namespace apart.
fn limit_processes(wanted: u64) -> io::Result<()> {
    let limit = Some(process::getrlimit(Resource::Nproc).maximum.map_or(wanted, |ours| ours.min(wanted)));
    Ok(process::setrlimit(Resource::Nproc, Rlimit { current: limit, maximum: limit })?)
}

fn map_own_ids(Plan { uid, gid, .. }: &Plan) -> io::Result<()> {
    fs::write("/proc/self/setgroups", "deny")?;
    fs::write("/proc/self/uid_map", format!("{uid} {uid} 1"))?;
    fs::write("/proc/self/gid_map", format!("{gid} {gid} 1"))
}

fn drop_privileges(plan: &Plan) -> io::Result<()> {
    rustix::system::sethostname(network::HOST_NAME.as_bytes())?;
    // A kernel may lack keyrings or be out of them. The seccomp filter closes them in any case.
    let _ = sys::join_new_session_keyring();
    for bit in 0..u64::BITS {
        match thread::remove_capability_from_bounding_set(CapabilitySet::from_bits_retain(1 << bit)) {
            Err(Errno::INVAL) => break,
            other => other?,
        }
    }
    if let Some(groups) = &plan.switch_user {
        let (uid, gid) = (Uid::from_raw(plan.uid), Gid::from_raw(plan.gid));
        thread::set_thread_groups(&groups.iter().copied().map(Gid::from_raw).collect::<Vec<_>>())?;
        thread::set_thread_res_gid(gid, gid, gid)?;
        thread::set_keep_capabilities(true)?;
        thread::set_thread_res_uid(uid, uid, uid)?;
    }
    // Init needs this one to mount. The command loses it as it is executed, since it can neither inherit nor regain it.
    let kept = if plan.is_watched { CapabilitySet::SYS_ADMIN } else { CapabilitySet::empty() };
    thread::set_capabilities(
        None,
        CapabilitySets { effective: kept, permitted: kept, inheritable: CapabilitySet::empty() },
    )?;
    thread::set_no_new_privs(true)?;
    Ok(process::set_dumpable_behavior(process::DumpableBehavior::NotDumpable)?)
}
