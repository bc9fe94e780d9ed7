//! The same interface for systems without namespaces, where no sandbox can exist.

use std::{
    convert::Infallible,
    io,
    net::{SocketAddr, TcpListener, TcpStream, UdpSocket},
};

use crate::{Check, Ending, Error, OutboundCheck, OutboundHold, Spec};

// The fields are private, or the compiler would call the code that uses these types unreachable.
pub struct Sandbox(Infallible);

#[derive(Clone)]
pub struct Binder(Infallible);

#[derive(Clone)]
pub struct Handle(Infallible);

fn needs_linux() -> Error {
    Error::new(
        format!("the sandbox needs Linux, and this is {}", std::env::consts::OS),
        "Run this command in a Linux virtual machine. Only `run` and `agent` need one.",
    )
}

pub fn prepare(_: Spec) -> Result<Sandbox, Error> {
    Err(needs_linux())
}

pub fn diagnose() -> Vec<Check> {
    vec![Check { name: "Linux", outcome: Err(needs_linux()) }]
}

pub fn enter_if_init() {}

pub fn guard_own_memory() {}

pub fn warm_up() {}

pub fn invoking_user() -> Option<(u32, u32)> {
    None
}

impl Sandbox {
    pub fn binder(&self) -> Binder {
        match self.0 {}
    }

    pub fn handle(&self) -> Handle {
        match self.0 {}
    }

    pub fn hidden_files(&self) -> Option<&str> {
        match self.0 {}
    }

    pub fn outbound_check(&self) -> Option<OutboundCheck> {
        match self.0 {}
    }

    pub fn outbound_hold(&self) -> Option<OutboundHold> {
        match self.0 {}
    }

    pub fn await_ready(&mut self) -> Result<(), Error> {
        match self.0 {}
    }

    pub fn start(&mut self) -> Result<(), Error> {
        match self.0 {}
    }

    pub fn wait(self) -> Result<Ending, Error> {
        match self.0 {}
    }
}

impl Binder {
    pub fn tcp(&self, _: SocketAddr) -> io::Result<TcpListener> {
        match self.0 {}
    }

    pub fn unconnected_tcp(&self, _: bool) -> io::Result<TcpStream> {
        match self.0 {}
    }

    pub fn udp(&self, _: SocketAddr) -> io::Result<UdpSocket> {
        match self.0 {}
    }
}

impl Handle {
    pub fn signal(&self, _: i32) {
        match self.0 {}
    }

    pub fn kill(&self) {
        match self.0 {}
    }
}
