//! A network that has only loopback.

use std::{
    fs, io,
    net::Ipv4Addr,
    os::fd::{AsFd, OwnedFd},
};

use rustix::net::{self, AddressFamily, SocketFlags, SocketType};

use crate::linux::{
    channel::Channel,
    message::{Event, SocketKind},
    sys,
};

/// A name that resolves whatever `/etc/hosts` is supplied. Programs such as the JVM look their own name up.
pub(super) const HOST_NAME: &str = "localhost";

const ANY_KIND: SocketKind = SocketKind { ipv6: false, stream: false };

pub(super) fn create(control: &Channel) -> io::Result<()> {
    sys::unshare_network()?;
    sys::raise_interface(socket(ANY_KIND)?.as_fd(), "lo", None)?;
    let spare = SocketKind::in_advance().map(socket).collect::<Result<Vec<_>, _>>()?;
    control.send(&Event::Network, &spare.iter().map(AsFd::as_fd).collect::<Vec<_>>())
}

pub(super) fn socket(SocketKind { ipv6, stream }: SocketKind) -> rustix::io::Result<OwnedFd> {
    let family = if ipv6 { AddressFamily::INET6 } else { AddressFamily::INET };
    net::socket_with(family, if stream { SocketType::STREAM } else { SocketType::DGRAM }, SocketFlags::CLOEXEC, None)
}

pub(super) fn add_addresses(addresses: &[Ipv4Addr]) -> io::Result<()> {
    let socket = socket(ANY_KIND)?;
    let mut added = addresses.iter().filter(|address| !address.is_loopback()).enumerate();
    added.try_for_each(|(index, &address)| sys::raise_interface(socket.as_fd(), &format!("lo:{index}"), Some(address)))
}

/// Needs the sandbox's own `/proc`, before any of it is made read-only.
pub(super) fn open_low_ports() -> io::Result<()> {
    fs::write("proc/sys/net/ipv4/ip_unprivileged_port_start", "0")
}
