//! The system calls that have no safe wrapper. All of the project's unsafe code is here.
#![allow(unsafe_code)]

use std::{
    ffi::{CStr, c_int, c_void},
    io, mem,
    net::Ipv4Addr,
    os::{
        fd::{AsRawFd, BorrowedFd, FromRawFd, OwnedFd, RawFd},
        unix::process::CommandExt,
    },
    process::Command,
    ptr,
    sync::atomic::{AtomicI32, Ordering},
};

use rustix::{
    mount::MountAttrFlags,
    process::{self, Pid},
    thread::{self, CapabilitySet},
};

/// The whole command line of the sandbox's first process.
pub(super) const INIT_NAME: &CStr = c"tollgate-sandbox-init";
const CONTROL_FD: RawFd = 3;

fn checked<T: Into<i64> + Copy>(result: T) -> io::Result<T> {
    if result.into() < 0 { Err(io::Error::last_os_error()) } else { Ok(result) }
}

fn signal_set(signals: &[c_int]) -> libc::sigset_t {
    // SAFETY: all zeroes is the empty set, and `sigaddset` checks the number.
    unsafe {
        let mut set = mem::zeroed();
        for &signal in signals {
            libc::sigaddset(&mut set, signal);
        }
        set
    }
}

/// Runs `action` with every signal blocked on this thread.
pub(super) fn with_signals_blocked<T>(action: impl FnOnce() -> T) -> T {
    let (mut all, mut before) = (signal_set(&[]), signal_set(&[]));
    // SAFETY: both sets are initialised.
    unsafe {
        libc::sigfillset(&mut all);
        libc::pthread_sigmask(libc::SIG_SETMASK, &all, &mut before);
    }
    let result = action();
    // SAFETY: as above.
    unsafe { libc::pthread_sigmask(libc::SIG_SETMASK, &before, ptr::null_mut()) };
    result
}

/// Runs `child` in a new process that borrows our memory, as `vfork` does, until it executes a program or returns.
///
/// # Safety
/// `child` must only make system calls: it may not allocate, lock or panic.
unsafe fn vfork_into<F: Fn() -> c_int>(namespaces: c_int, child: &F) -> io::Result<Pid> {
    extern "C" fn enter<F: Fn() -> c_int>(child: *mut c_void) -> c_int {
        // SAFETY: this is the `&F` below, whose owner is suspended.
        unsafe { (*child.cast::<F>())() }
    }
    let mut stack = Vec::<u128>::with_capacity(4096);
    let top = stack.spare_capacity_mut().as_mut_ptr_range().end;
    let flags = namespaces | libc::CLONE_VM | libc::CLONE_VFORK | libc::SIGCHLD;
    // SAFETY: the stack outlives the child's use of it, and no signal handler can run on it.
    let pid = with_signals_blocked(|| unsafe {
        checked(libc::clone(enter::<F>, top.cast(), flags, ptr::from_ref(child).cast_mut().cast()))
    })?;
    Pid::from_raw(pid).ok_or_else(|| io::ErrorKind::InvalidData.into())
}

/// Starts this program again as the first process of new namespaces: with an empty environment, every signal
/// blocked, and no descriptors but the standard three and `control`.
pub(super) fn spawn_init(control: BorrowedFd<'_>) -> io::Result<Pid> {
    let failure = AtomicI32::new(0);
    let execute = || -> io::Result<()> {
        // Only ambient capabilities survive `execve` for a user who is not root in the new namespace.
        let mut sets = thread::capabilities(None)?;
        sets.inheritable = sets.permitted;
        thread::set_capabilities(None, sets)?;
        for capability in [
            CapabilitySet::CHOWN,
            CapabilitySet::DAC_OVERRIDE,
            CapabilitySet::FOWNER,
            CapabilitySet::NET_ADMIN,
            CapabilitySet::NET_RAW,
            CapabilitySet::SETFCAP,
            CapabilitySet::SETGID,
            CapabilitySet::SETPCAP,
            CapabilitySet::SETUID,
            CapabilitySet::SYS_ADMIN,
        ] {
            thread::configure_capability_in_ambient_set(capability, true)?;
        }
        let (arguments, environment) = ([INIT_NAME.as_ptr(), ptr::null()], [ptr::null()]);
        // SAFETY: the descriptor table is the child's own copy, and both lists end in a null pointer.
        unsafe {
            checked(libc::dup2(control.as_raw_fd(), CONTROL_FD))?;
            checked(libc::fcntl(CONTROL_FD, libc::F_SETFD, 0))?;
            checked(libc::syscall(libc::SYS_close_range, CONTROL_FD + 1, c_int::MAX, 0))?;
            checked(libc::execve(c"/proc/self/exe".as_ptr(), arguments.as_ptr(), environment.as_ptr())).map(drop)
        }
    };
    let child = || {
        failure.store(execute().err().and_then(|error| error.raw_os_error()).unwrap_or(libc::EIO), Ordering::SeqCst);
        1
    };
    let namespaces =
        libc::CLONE_NEWUSER | libc::CLONE_NEWNS | libc::CLONE_NEWPID | libc::CLONE_NEWIPC | libc::CLONE_NEWUTS;
    // SAFETY: the child only makes system calls.
    let pid = unsafe { vfork_into(namespaces, &child) }?;
    match failure.load(Ordering::SeqCst) {
        0 => Ok(pid),
        code => {
            reap(pid);
            Err(io::Error::from_raw_os_error(code))
        }
    }
}

/// Makes a user namespace, kept alive by a child that has already exited. The caller reaps it.
pub(super) fn spawn_empty_user_namespace() -> io::Result<Pid> {
    // SAFETY: the child does nothing.
    unsafe { vfork_into(libc::CLONE_NEWUSER, &|| 0) }
}

pub(super) fn reap(child: Pid) {
    let _ = rustix::io::retry_on_intr(|| process::waitpid(Some(child), process::WaitOptions::empty()));
}

/// The descriptor that [`spawn_init`] left for the init process. Call it once, before anything is opened.
pub(super) fn take_control_socket() -> io::Result<OwnedFd> {
    // SAFETY: `fcntl` shows that the descriptor is open, and nothing else in this process knows of it.
    unsafe {
        checked(libc::fcntl(CONTROL_FD, libc::F_SETFD, libc::FD_CLOEXEC))?;
        Ok(OwnedFd::from_raw_fd(CONTROL_FD))
    }
}

pub(super) fn unshare_network() -> io::Result<()> {
    // SAFETY: a new network namespace invalidates nothing in this process.
    checked(unsafe { libc::unshare(libc::CLONE_NEWNET) }).map(drop)
}

/// Raises the interface `name`, first giving it `address` if it is an alias.
pub(super) fn raise_interface(socket: BorrowedFd<'_>, name: &str, address: Option<Ipv4Addr>) -> io::Result<()> {
    // SAFETY: `ifreq` is plain data, each request reads the member set just before it, and the name ends in a zero.
    unsafe {
        let mut request: libc::ifreq = mem::zeroed();
        for (slot, byte) in request.ifr_name[..libc::IFNAMSIZ - 1].iter_mut().zip(name.bytes()) {
            *slot = byte as _;
        }
        if let Some(address) = address {
            for (call, value) in [(libc::SIOCSIFADDR, address), (libc::SIOCSIFNETMASK, Ipv4Addr::BROADCAST)] {
                request.ifr_ifru.ifru_addr.sa_family = libc::AF_INET as _;
                request.ifr_ifru.ifru_addr.sa_data[2..6].copy_from_slice(&value.octets().map(|byte| byte as _));
                checked(libc::ioctl(socket.as_raw_fd(), call as _, &request))?;
            }
        }
        request.ifr_ifru.ifru_flags = libc::IFF_UP as _;
        checked(libc::ioctl(socket.as_raw_fd(), libc::SIOCSIFFLAGS as _, &request)).map(drop)
    }
}

/// Sets `attributes` on a mount, and with `recursive` on all below it, and cuts it off from the host's mount events.
pub(super) fn restrict_mount(
    mount: BorrowedFd<'_>,
    attributes: MountAttrFlags,
    recursive: bool,
    id_map: Option<BorrowedFd<'_>>,
) -> io::Result<()> {
    let request = libc::mount_attr {
        attr_set: u64::from(attributes.bits()) | id_map.map_or(0, |_| libc::MOUNT_ATTR_IDMAP),
        attr_clr: 0,
        propagation: libc::MS_PRIVATE as _,
        userns_fd: id_map.map_or(0, |namespace| namespace.as_raw_fd() as u64),
    };
    let flags = libc::AT_EMPTY_PATH | if recursive { libc::AT_RECURSIVE } else { 0 };
    // SAFETY: the kernel only reads the string and the structure, whose size it is told.
    checked(unsafe {
        libc::syscall(libc::SYS_mount_setattr, mount.as_raw_fd(), c"".as_ptr(), flags, &request, size_of_val(&request))
    })
    .map(drop)
}

pub(super) fn join_new_session_keyring() -> io::Result<()> {
    // SAFETY: a null name asks for an anonymous keyring.
    checked(unsafe { libc::syscall(libc::SYS_keyctl, libc::KEYCTL_JOIN_SESSION_KEYRING, ptr::null::<u8>()) }).map(drop)
}

pub(super) fn install_seccomp(program: &[libc::sock_filter], with_listener: bool) -> io::Result<Option<OwnedFd>> {
    let program = libc::sock_fprog { len: program.len() as u16, filter: program.as_ptr().cast_mut() };
    let flags = if with_listener { libc::SECCOMP_FILTER_FLAG_NEW_LISTENER } else { 0 };
    // SAFETY: the kernel copies `len` instructions and writes nothing. With that flag it returns a new descriptor.
    unsafe {
        let result = checked(libc::syscall(libc::SYS_seccomp, libc::SECCOMP_SET_MODE_FILTER, flags, &program))?;
        Ok(with_listener.then(|| OwnedFd::from_raw_fd(result as RawFd)))
    }
}

/// From now on, `socket` gets only the packets that `program` accepts.
pub(super) fn attach_filter(socket: BorrowedFd<'_>, program: &[libc::sock_filter]) -> io::Result<()> {
    let program = libc::sock_fprog { len: program.len() as u16, filter: program.as_ptr().cast_mut() };
    let (value, size) = (ptr::from_ref(&program).cast(), size_of_val(&program) as libc::socklen_t);
    // SAFETY: the kernel copies `len` instructions and writes nothing.
    checked(unsafe { libc::setsockopt(socket.as_raw_fd(), libc::SOL_SOCKET, libc::SO_ATTACH_FILTER, value, size) })
        .map(drop)
}

/// Lets one system call that waits at a filter's `listener` go on, once `before` has been told its number.
pub(super) fn let_call_go_on(listener: BorrowedFd<'_>, before: impl FnOnce(libc::c_long)) -> io::Result<()> {
    // SAFETY: both structures are plain data, of the sizes that these requests name.
    unsafe {
        let mut call: libc::seccomp_notif = mem::zeroed();
        checked(libc::ioctl(listener.as_raw_fd(), libc::SECCOMP_IOCTL_NOTIF_RECV, &mut call))?;
        before(call.data.nr.into());
        let flags = libc::SECCOMP_USER_NOTIF_FLAG_CONTINUE as u32;
        let answer = libc::seccomp_notif_resp { id: call.id, val: 0, error: 0, flags };
        checked(libc::ioctl(listener.as_raw_fd(), libc::SECCOMP_IOCTL_NOTIF_SEND, &answer)).map(drop)
    }
}

/// A descriptor from which these signals, which must be blocked, are read.
pub(super) fn signal_reader(signals: &[c_int]) -> io::Result<OwnedFd> {
    // SAFETY: the default action needs no handler, and the new descriptor is ours alone.
    unsafe {
        // If whoever started Tollgate ignores SIGCHLD, exit statuses would be thrown away.
        libc::signal(libc::SIGCHLD, libc::SIG_DFL);
        Ok(OwnedFd::from_raw_fd(checked(libc::signalfd(-1, &signal_set(signals), libc::SFD_CLOEXEC))?))
    }
}

/// Sends any signal, real-time ones too. `target` means what it does to kill(2).
pub(super) fn kill(target: i32, signal: c_int) -> io::Result<()> {
    // SAFETY: no memory is involved.
    checked(unsafe { libc::kill(target, signal) }).map(drop)
}

/// Has `command` run `setup` and unblock all signals between fork and exec. Only for the init process.
pub(super) fn before_exec(command: &mut Command, setup: impl Fn() -> io::Result<()> + Send + Sync + 'static) {
    // SAFETY: the init process has one thread, so its forked copy holds no lock.
    unsafe {
        command.pre_exec(move || {
            setup()?;
            checked(libc::sigprocmask(libc::SIG_SETMASK, &signal_set(&[]), ptr::null_mut())).map(drop)
        });
    }
}

/// Stops our process group, and returns once it runs again.
pub(super) fn suspend_job(signal: process::Signal) {
    // A signal to the group may be taken by another thread a moment later. The one raised on this thread stops it as
    // soon as it is unblocked, unless a SIGCONT has cancelled it by then.
    with_signals_blocked(|| {
        // SAFETY: no memory is involved.
        unsafe { libc::raise(signal.as_raw()) };
        let _ = process::kill_current_process_group(signal);
    });
}
