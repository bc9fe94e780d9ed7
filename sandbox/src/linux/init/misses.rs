//! Notices when the command looks for a service of the host, so that the user can be told why it found none.
//!
//! Both attempts fail in the kernel, as they would without this module, and never reach the proxy.

use std::{
    collections::BTreeSet,
    io,
    os::fd::{AsFd, OwnedFd},
};

use libc::{BPF_B, BPF_IND, BPF_JEQ, BPF_JMP, BPF_LD, BPF_LDX, BPF_MSH, BPF_RET, BPF_W};
use rustix::{
    fs::{self, AtFlags, Timespec, Timestamps},
    net::{self, AddressFamily, RecvFlags, SocketFlags, SocketType, ipproto},
};

use crate::{
    Misses,
    linux::{seccomp::instruction, sys, view::DOCKER_SOCKET},
};

const MAX_PORTS: usize = 256;
const RESET_AND_ACK: u32 = 0x14;
/// The longest IPv4 header, and the port after it.
const WANTED_BYTES: usize = 62;

pub(super) struct Lookout {
    /// Gets a copy of each packet with which the kernel refuses a connection.
    pub(super) resets: Option<OwnedFd>,
    ports: BTreeSet<u16>,
}

impl Lookout {
    /// Needs the capabilities that init has at first. A hint is not worth a failed run.
    pub(super) fn new() -> Self {
        // Following a link sets its time of access.
        let long_ago = Timespec { tv_sec: 0, tv_nsec: 0 };
        if fs::readlink(DOCKER_SOCKET.0, Vec::new()).is_ok_and(|text| text.as_bytes() == DOCKER_SOCKET.1.as_bytes()) {
            let times = Timestamps { last_access: long_ago, last_modification: long_ago };
            let _ = fs::utimensat(fs::CWD, DOCKER_SOCKET.0, &times, AtFlags::SYMLINK_NOFOLLOW);
        }
        Self { resets: reset_reader().ok(), ports: BTreeSet::new() }
    }

    /// Reads a bounded number, so that a flood cannot keep init from its other work.
    pub(super) fn read(&mut self) {
        let (Some(resets), mut packet) = (&self.resets, [0; WANTED_BYTES]) else { return };
        for _ in 0..1024 {
            if net::recv(resets, &mut packet, RecvFlags::DONTWAIT).is_err() || self.ports.len() == MAX_PORTS {
                return;
            }
            let tcp = usize::from(packet[0] & 0xf) * 4;
            self.ports.insert(u16::from_be_bytes([packet[tcp], packet[tcp + 1]]));
        }
    }

    pub(super) fn misses(&mut self) -> Misses {
        self.read();
        let docker = fs::lstat(DOCKER_SOCKET.0).is_ok_and(|link| link.st_mtime == 0 && link.st_atime != 0);
        Misses { ports: std::mem::take(&mut self.ports), docker }
    }
}

fn reset_reader() -> io::Result<OwnedFd> {
    let socket = net::socket_with(AddressFamily::INET, SocketType::RAW, SocketFlags::CLOEXEC, Some(ipproto::TCP))?;
    // A reset that answers a first packet has the sequence number 0. One that ends a connection does not.
    let filter = [
        instruction(BPF_LDX | BPF_B | BPF_MSH, 0, 0, 0),
        instruction(BPF_LD | BPF_B | BPF_IND, 13, 0, 0),
        instruction(BPF_JMP | BPF_JEQ, RESET_AND_ACK, 0, 3),
        instruction(BPF_LD | BPF_W | BPF_IND, 4, 0, 0),
        instruction(BPF_JMP | BPF_JEQ, 0, 0, 1),
        instruction(BPF_RET, WANTED_BYTES as u32, 0, 0),
        instruction(BPF_RET, 0, 0, 0),
    ];
    sys::attach_filter(socket.as_fd(), &filter).map(|()| socket)
}
