//! Sockets in the sandbox's network, for use outside. Init makes them, and we bind them: whoever made a user
//! namespace has every capability in it.

use std::{
    io,
    net::{SocketAddr, TcpListener, TcpStream, UdpSocket},
    os::fd::OwnedFd,
    sync::Arc,
};

use parking_lot::Mutex;
use rustix::net::{self, sockopt};

use super::{
    channel::Channel,
    message::{Mount, Service, SocketKind},
};

/// Makes sockets inside the sandbox's network, on any port. They are blocking.
#[derive(Clone)]
pub struct Binder(Arc<Mutex<Supply>>);

struct Supply {
    init: Channel,
    spare: Vec<(SocketKind, OwnedFd)>,
}

impl Binder {
    /// `spare` are the sockets of [`SocketKind::in_advance`].
    pub(super) fn new(init: Channel, spare: Vec<OwnedFd>) -> Self {
        Self(Arc::new(Mutex::new(Supply { init, spare: SocketKind::in_advance().zip(spare).collect() })))
    }

    pub fn tcp(&self, address: SocketAddr) -> io::Result<TcpListener> {
        let socket = self.bound(address, true)?;
        // The kernel lowers this to its limit.
        net::listen(&socket, i32::MAX)?;
        Ok(socket.into())
    }

    pub fn udp(&self, address: SocketAddr) -> io::Result<UdpSocket> {
        self.bound(address, false).map(Into::into)
    }

    /// For connecting to a server inside.
    pub fn unconnected_tcp(&self, ipv6: bool) -> io::Result<TcpStream> {
        self.0.lock().take(SocketKind { ipv6, stream: true }).map(Into::into)
    }

    /// Has init lay `mounts` over paths that exist.
    pub(super) fn mount(&self, mounts: Vec<Mount>) -> io::Result<()> {
        self.0.lock().ask(&Service::Mount(mounts)).map(drop)
    }

    fn bound(&self, address: SocketAddr, stream: bool) -> io::Result<OwnedFd> {
        let socket = self.0.lock().take(SocketKind { ipv6: address.is_ipv6(), stream })?;
        sockopt::set_socket_reuseaddr(&socket, stream)?;
        if !address.ip().is_loopback() {
            // Init may not have added the address yet.
            sockopt::set_ip_freebind(&socket, true)?;
        }
        net::bind(&socket, &address)?;
        Ok(socket)
    }
}

impl Supply {
    fn take(&mut self, kind: SocketKind) -> io::Result<OwnedFd> {
        if let Some(index) = self.spare.iter().position(|(its, _)| *its == kind) {
            return Ok(self.spare.swap_remove(index).1);
        }
        // The kernel drops a descriptor that we have no room for.
        self.ask(&Service::Socket(kind))?.pop().ok_or_else(|| rustix::io::Errno::MFILE.into())
    }

    fn ask(&self, service: &Service) -> io::Result<Vec<OwnedFd>> {
        self.init.send(service, &[])?;
        let (answer, attached) = self.init.receive::<Result<(), i32>>()?;
        answer.map(|()| attached).map_err(io::Error::from_raw_os_error)
    }
}
