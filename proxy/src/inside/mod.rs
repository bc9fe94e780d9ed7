//! What a sandbox needs in order to use a run: listeners, variables and files.

pub(crate) mod environment;
pub(crate) mod trust;

use std::collections::BTreeSet;
use std::io;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::path::PathBuf;
use std::sync::Arc;

use tollgate_policy::network::Hosts;
use tollgate_policy::{Destination, Host};

pub use self::trust::SYSTEM_BUNDLES;
pub use crate::ingress::dns::Binder;
use crate::ingress::dns::serve_dns;
use crate::ingress::{Listener, listen};
use crate::run::Run;
use crate::run::ports::{AWF_ADDRESS, AWF_NAME, ProviderPort};

const PROXY_PORT: u16 = 3128;
const RESOLVER: Ipv4Addr = Ipv4Addr::new(127, 0, 0, 53);

/// What to put in a sandbox before its command starts.
#[derive(Default)]
pub struct Fittings {
    pub variables: Vec<(String, String)>,
    pub files: Vec<(PathBuf, Vec<u8>)>,
    /// For the loopback interface.
    pub addresses: Vec<Ipv4Addr>,
}

impl Run {
    /// `java_homes` are the Java installations that the sandbox can see, whose trust stores need the run's authority.
    pub fn fittings(&self, java_homes: impl FnOnce() -> Vec<PathBuf>) -> Fittings {
        let hosts = format!("127.0.0.1 localhost\n::1 localhost ip6-localhost\n{AWF_ADDRESS} {AWF_NAME}\n");
        let listed = self.listed_addresses().into_iter().map(|(address, _)| address);
        let mut fittings = Fittings {
            variables: environment::variables(self),
            files: vec![
                ("/etc/hosts".into(), hosts.into()),
                ("/etc/resolv.conf".into(), format!("nameserver {RESOLVER}\n").into()),
            ],
            addresses: Vec::from_iter(BTreeSet::from_iter(listed.chain([AWF_ADDRESS]))),
        };
        trust::add(&self.gate, &mut fittings, java_homes);
        fittings
    }

    /// Starts serving a sandbox. A run can serve several.
    pub fn attach(self: &Arc<Self>, binder: Arc<dyn Binder>) -> io::Result<()> {
        let open = |address: SocketAddr, kind: Listener| {
            let listener =
                binder.tcp(address).map_err(|error| io::Error::new(error.kind(), format!("{address}: {error}")))?;
            listen(self, listener, kind, binder.hold())
        };
        open((Ipv4Addr::LOCALHOST, PROXY_PORT).into(), Listener::Proxy)?;
        for port in ProviderPort::all(&self.gate) {
            for address in [Ipv4Addr::LOCALHOST, AWF_ADDRESS] {
                open((address, port.number).into(), Listener::Provider(port.clone()))?;
            }
        }
        for permit in self.gate.policy.network.host_port_permits() {
            let port = permit.destination().port;
            open((Ipv4Addr::LOCALHOST, port).into(), Listener::HostPort(permit.clone()))?;
            // Not every kernel has IPv6.
            let _ = open((Ipv6Addr::LOCALHOST, port).into(), Listener::HostPort(permit));
        }
        for (address, port) in self.listed_addresses() {
            open((address, port).into(), Listener::Captured(Destination { host: Host::Ip(address.into()), port }))?;
        }
        let resolver = binder.udp((RESOLVER, 53).into())?;
        resolver.set_nonblocking(true)?;
        self.spawn(serve_dns(self.clone(), tokio::net::UdpSocket::from_std(resolver)?, binder));
        Ok(())
    }

    /// Whether [`Run::attach`] takes this port of a sandbox's loopback.
    pub fn listens_on(&self, port: u16) -> bool {
        port == PROXY_PORT
            || self.gate.policy.network.host_ports.contains(&port)
            || ProviderPort::all(&self.gate).iter().any(|provider| provider.number == port)
    }

    /// Addresses on the allow list need no lookup, so they are captured from the start.
    fn listed_addresses(&self) -> BTreeSet<(Ipv4Addr, u16)> {
        let mut listed = BTreeSet::new();
        for rule in self.gate.policy.network.allow.rules() {
            if let Hosts::Addresses(range) = &rule.pattern.hosts
                && let (IpAddr::V4(address), 32) = (range.addr(), range.prefix_len())
                && !address.is_loopback()
                && address != AWF_ADDRESS
            {
                listed.extend(
                    rule.pattern.port.map_or(vec![80, 443], |port| vec![port]).into_iter().map(|port| (address, port)),
                );
            }
        }
        listed
    }
}
