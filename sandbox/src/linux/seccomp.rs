//! The system call filter. It closes doors that namespaces leave open, and lets nested sandboxes work.

use std::{io, os::fd::OwnedFd};

use libc::{
    BPF_ABS, BPF_JEQ, BPF_JGE, BPF_JMP, BPF_JSET, BPF_LD, BPF_RET, BPF_W, SECCOMP_RET_ALLOW, SECCOMP_RET_ERRNO,
    SECCOMP_RET_KILL_PROCESS, SECCOMP_RET_USER_NOTIF, c_long, sock_filter,
};

use super::{message::Plan, sys};

#[cfg(target_arch = "x86_64")]
const NATIVE_ARCH: u32 = 0xc000_003e;
#[cfg(target_arch = "aarch64")]
const NATIVE_ARCH: u32 = 0xc000_00b7;
#[cfg(target_arch = "riscv64")]
const NATIVE_ARCH: u32 = 0xc000_00f3;

const X32_CALLS: u32 = 0x4000_0000;
const SYS_FCHMODAT2: c_long = 452;
const SYS_SETXATTRAT: c_long = 463;

/// These look as if the kernel were built without them, which programs know how to handle.
const ABSENT: &[c_long] = &[
    // io_uring opens sockets without passing this filter.
    libc::SYS_io_uring_setup,
    libc::SYS_io_uring_enter,
    libc::SYS_io_uring_register,
    // The user's keyrings can be reached by number from any namespace.
    libc::SYS_keyctl,
    libc::SYS_add_key,
    libc::SYS_request_key,
    libc::SYS_bpf,
    libc::SYS_perf_event_open,
    libc::SYS_userfaultfd,
    libc::SYS_open_by_handle_at,
    libc::SYS_syslog,
];

/// Other families, vsock above all, are not all confined by a network namespace.
const SOCKET_FAMILIES: [i32; 4] = [libc::AF_UNIX, libc::AF_INET, libc::AF_INET6, libc::AF_NETLINK];

/// Each call that changes a file's mode, and which argument that is. A mode given at creation does no harm, since the
/// kernel clears the set-id bits when the file is filled.
const MODE_SETTERS: &[(c_long, u32)] = &[
    (libc::SYS_fchmod, 1),
    (libc::SYS_fchmodat, 2),
    (SYS_FCHMODAT2, 2),
    #[cfg(target_arch = "x86_64")]
    (libc::SYS_chmod, 1),
];

const LINKERS: &[c_long] = &[
    libc::SYS_linkat,
    #[cfg(target_arch = "x86_64")]
    libc::SYS_link,
];

const REPORT: sock_filter = instruction(BPF_RET, SECCOMP_RET_USER_NOTIF, 0, 0);
const ALLOW: sock_filter = instruction(BPF_RET, SECCOMP_RET_ALLOW, 0, 0);

pub(super) const fn instruction(code: u32, k: u32, jt: u8, jf: u8) -> sock_filter {
    sock_filter { code: code as u16, jt, jf, k }
}

fn load(offset: u32) -> sock_filter {
    instruction(BPF_LD | BPF_W | BPF_ABS, offset, 0, 0)
}

/// Loads the low half only. The kernel ignores the high half of these arguments, so it must not sway us.
fn load_argument(index: u32) -> sock_filter {
    load(16 + 8 * index)
}

fn refuse(errno: i32) -> sock_filter {
    instruction(BPF_RET, SECCOMP_RET_ERRNO | errno as u32, 0, 0)
}

fn when(test: u32, value: u32, body: &[sock_filter]) -> Vec<sock_filter> {
    [&[instruction(BPF_JMP | test, value, 0, body.len() as u8)], body].concat()
}

fn on_call(call: c_long, body: &[sock_filter]) -> Vec<sock_filter> {
    when(BPF_JEQ, call as u32, body)
}

fn by_argument(index: u32, values: &[u32], listed: sock_filter, otherwise: sock_filter) -> Vec<sock_filter> {
    let tests = values.iter().flat_map(|&value| when(BPF_JEQ, value, &[listed]));
    [load_argument(index)].into_iter().chain(tests).chain([otherwise]).collect()
}

pub(super) fn is_link(call: c_long) -> bool {
    LINKERS.contains(&call)
}

/// For a watched sandbox, returns a listener that hears before the command makes or enters a namespace, or makes a hard link. A
/// process can have only one, so there is none where an outer sandbox has taken it.
pub(super) fn install(plan: &Plan) -> io::Result<Option<OwnedFd>> {
    match sys::install_seccomp(&program(plan, plan.is_watched), plan.is_watched) {
        Err(error) if error.raw_os_error() == Some(libc::EBUSY) => sys::install_seccomp(&program(plan, false), false),
        installed => installed,
    }
}

fn program(plan: &Plan, has_listener: bool) -> Vec<sock_filter> {
    // The 32-bit entry points number their calls differently, so they are closed altogether.
    let mut program = vec![
        load(4),
        instruction(BPF_JMP | BPF_JEQ, NATIVE_ARCH, 1, 0),
        instruction(BPF_RET, SECCOMP_RET_KILL_PROCESS, 0, 0),
        load(0),
    ];
    program.extend(when(BPF_JGE, X32_CALLS, &[refuse(libc::ENOSYS)]));
    program.extend(ABSENT.iter().flat_map(|&call| on_call(call, &[refuse(libc::ENOSYS)])));
    let families = by_argument(0, &SOCKET_FAMILIES.map(|family| family as u32), ALLOW, refuse(libc::EAFNOSUPPORT));
    program.extend([libc::SYS_socket, libc::SYS_socketpair].into_iter().flat_map(|call| on_call(call, &families)));
    // These would type into the user's terminal, or change what it is.
    let requests = [libc::TIOCSTI, libc::TIOCLINUX, libc::TIOCSETD].map(|request| request as u32);
    program.extend(on_call(libc::SYS_ioctl, &by_argument(1, &requests, refuse(libc::EPERM), ALLOW)));
    if plan.writes_as_root {
        program.extend(no_privileged_files());
    }
    if plan.reports_links {
        // Programs copy a file that they cannot link.
        let action = if has_listener { REPORT } else { refuse(libc::EXDEV) };
        program.extend(LINKERS.iter().flat_map(|&call| on_call(call, &[action])));
    }
    if has_listener {
        let report = when(BPF_JSET, libc::CLONE_NEWNS as u32, &[REPORT]);
        let by_flags = [&[load_argument(0)], &report[..], &[ALLOW]].concat();
        program.extend([libc::SYS_clone, libc::SYS_unshare].into_iter().flat_map(|call| on_call(call, &by_flags)));
        program.extend(on_call(libc::SYS_setns, &[REPORT]));
        // A filter cannot see this call's flags. Programs then use `clone`.
        program.extend(on_call(libc::SYS_clone3, &[refuse(libc::ENOSYS)]));
    }
    program.push(ALLOW);
    program
}

/// A root-owned file with a set-id bit or file capabilities would hand root to whoever runs it outside.
fn no_privileged_files() -> Vec<sock_filter> {
    let plain_mode = |index| {
        let set_id = when(BPF_JSET, libc::S_ISUID | libc::S_ISGID, &[refuse(libc::EPERM)]);
        [&[load_argument(index)], &set_id[..], &[ALLOW]].concat()
    };
    let mut rules: Vec<_> = MODE_SETTERS.iter().flat_map(|&(call, mode)| on_call(call, &plain_mode(mode))).collect();
    for call in [libc::SYS_setxattr, libc::SYS_lsetxattr, libc::SYS_fsetxattr, SYS_SETXATTRAT] {
        rules.extend(on_call(call, &[refuse(libc::EOPNOTSUPP)]));
    }
    rules
}
