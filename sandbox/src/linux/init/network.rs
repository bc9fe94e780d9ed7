//! A network that has only loopback.

use std::{
    fs, io,
    net::{Ipv4Addr, TcpListener, UdpSocket},
    os::fd::{AsFd, OwnedFd},
};

use rustix::net::{self, AddressFamily, SocketType};

use crate::linux::{channel::Channel, message::Bind, sys};

/// A name that resolves whatever `/etc/hosts` is supplied. Programs such as the JVM look their own name up.
pub(super) const HOST_NAME: &str = "localhost";

pub(super) fn create() -> io::Result<()> {
    sys::unshare_network()?;
    sys::raise_interface(any_socket()?.as_fd(), "lo", None)
}

fn any_socket() -> io::Result<OwnedFd> {
    Ok(net::socket(AddressFamily::INET, SocketType::DGRAM, None)?)
}

pub(super) fn add_addresses(addresses: &[Ipv4Addr]) -> io::Result<()> {
    let socket = any_socket()?;
    let mut added = addresses.iter().filter(|address| !address.is_loopback()).enumerate();
    added.try_for_each(|(index, &address)| sys::raise_interface(socket.as_fd(), &format!("lo:{index}"), Some(address)))
}

/// Needs the sandbox's own `/proc`, before any of it is made read-only.
pub(super) fn open_low_ports() -> io::Result<()> {
    fs::write("proc/sys/net/ipv4/ip_unprivileged_port_start", "0")
}

/// Answers one request for a socket.
pub(super) fn serve(binder: &Channel) -> io::Result<()> {
    let socket = match binder.receive()?.0 {
        Bind::Tcp(address) => TcpListener::bind(address).map(OwnedFd::from).and_then(|listener| {
            // The kernel lowers this to its limit. The standard library's queue is short for a burst of clients.
            net::listen(&listener, i32::MAX)?;
            Ok(listener)
        }),
        Bind::Udp(address) => UdpSocket::bind(address).map(OwnedFd::from),
    };
    match socket {
        Ok(socket) => binder.send(&Ok::<(), i32>(()), &[socket.as_fd()]),
        Err(error) => binder.send(&Err::<(), i32>(error.raw_os_error().unwrap_or(libc::EIO)), &[]),
    }
}
