//! Where a run may connect to.

mod address;
mod denial;
mod list;
mod parent;
mod path;
pub(crate) mod pattern;
mod request;

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use std::path::PathBuf;
use std::str::FromStr;

use ipnet::IpNet;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use tollgate_diagnostics::Diagnostic;

pub use self::address::AddressKind;
pub use self::denial::Denial;
pub(crate) use self::denial::entry_for;
pub use self::list::{HostList, HostRule, Origin};
pub use self::parent::{ParentCredentials, ParentProxy};
pub(crate) use self::pattern::matches_everything;
pub use self::pattern::{Hosts, Pattern};
pub use self::request::{PathPattern, RequestRule, RequestRules};
use crate::host::{Destination, Host, HostName};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Scheme {
    /// A plain request.
    Http,
    /// CONNECT, captured TLS or raw TCP.
    Https,
}

impl Scheme {
    pub fn of(tls: bool) -> Self {
        if tls { Self::Https } else { Self::Http }
    }

    pub fn default_port(self) -> u16 {
        match self {
            Self::Http => 80,
            Self::Https => 443,
        }
    }
}

impl FromStr for Scheme {
    type Err = Diagnostic;

    fn from_str(text: &str) -> Result<Self, Diagnostic> {
        match text.to_ascii_lowercase().as_str() {
            "http" => Ok(Self::Http),
            "https" => Ok(Self::Https),
            _ => Err(Diagnostic::new("the scheme is neither https:// nor http://")
                .hint("for another protocol, give the host and port alone, as in `db.example.com:5432`")),
        }
    }
}

impl fmt::Display for Scheme {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(if *self == Self::Https { "https" } else { "http" })
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Mode {
    /// Unlisted hosts are refused.
    #[default]
    Enforce,
    /// Unlisted public hosts are let through and recorded.
    Audit,
}

/// Proof that the policy lets a connection leave. Only this crate can make one.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Permit {
    destination: Destination,
    scheme: Scheme,
    ground: Ground,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Ground {
    Listed,
    DownloadOnly,
    HostPort,
    Audit,
    Operator,
}

impl Permit {
    pub(crate) fn for_operator(destination: Destination) -> Self {
        Self { destination, scheme: Scheme::Https, ground: Ground::Operator }
    }

    pub fn destination(&self) -> &Destination {
        &self.destination
    }

    /// Only audit mode let this through.
    pub fn unlisted(&self) -> bool {
        self.ground == Ground::Audit
    }

    /// Only requests that read may use it, and those that carry the user's own credential.
    pub fn download_only(&self) -> bool {
        self.ground == Ground::DownloadOnly
    }
}

/// The right to reach the URLs in the operator's own settings. It is made from Tollgate's environment, which only
/// start-up code holds, so the code that serves an agent cannot turn a URL into a permit.
pub struct Operator(());

impl Operator {
    pub fn of(_environment: &dyn Fn(&str) -> Option<String>) -> Self {
        Self(())
    }

    pub fn permit(&self, destination: &Destination) -> Permit {
        Permit::for_operator(destination.clone())
    }
}

/// The default allows nothing.
#[derive(Clone, Debug, Default)]
pub struct Network {
    pub mode: Mode,
    /// The entries of both `allow` and `download`.
    pub allow: HostList,
    pub block: HostList,
    /// Non-public ranges that allowed names may resolve to.
    pub private: Vec<IpNet>,
    pub rules: RequestRules,
    pub host_ports: Vec<u16>,
    pub ca_files: Vec<PathBuf>,
    pub parent_proxy: Option<ParentProxy>,
    /// From the settings of the user's package managers. They allow no host.
    pub registry_logins: Vec<crate::upload::RegistryLogin>,
    pub pins: BTreeMap<Destination, SocketAddr>,
}

impl Network {
    /// Decides on the name, before anything resolves it. A literal address also gets the address check.
    pub fn decide(&self, destination: &Destination, scheme: Scheme) -> Result<Permit, Denial> {
        let Destination { host, port } = destination;
        self.check_block(host, host, *port, scheme)?;
        let ground = if host.is_loopback() && self.host_ports.contains(port) {
            Ground::HostPort
        } else if let Some(rule) = self.allowing_rule(destination, scheme) {
            if rule.origin.download_only { Ground::DownloadOnly } else { Ground::Listed }
        } else if host.is_loopback() {
            return Err(Denial::Loopback { port: Some(*port) });
        } else if self.mode == Mode::Audit {
            Ground::Audit
        } else {
            return Err(match self.allow.covering(host).next() {
                Some(rule) => Denial::OtherPort { destination: destination.clone(), nearest: rule.clone().into() },
                None => Denial::Unlisted { host: host.clone(), port: Some(*port) },
            });
        };
        let permit = Permit { destination: destination.clone(), scheme, ground };
        match host {
            Host::Ip(address) if self.pin(destination).is_none() => self.check_address(&permit, *address)?,
            _ => {}
        }
        Ok(permit)
    }

    /// A permit for each declared port of the loopback outside the sandbox.
    pub fn host_port_permits(&self) -> impl Iterator<Item = Permit> {
        let destination = |port| Destination { host: Host::Ip(Ipv4Addr::LOCALHOST.into()), port };
        self.host_ports.iter().map(move |port| Permit {
            destination: destination(*port),
            scheme: Scheme::Https,
            ground: Ground::HostPort,
        })
    }

    /// The entry of `allow` or `download` that decides on `destination`, whatever the block list says.
    pub fn allowing_rule(&self, destination: &Destination, scheme: Scheme) -> Option<&HostRule> {
        let Destination { host, port } = destination;
        let allows = |pattern: &Pattern| pattern.allows(*port, scheme) && !pattern.is_sandbox_loopback();
        self.allow
            .covering_on(host, *port..=*port)
            .filter(|rule| allows(&rule.pattern))
            .min_by_key(|rule| Reverse(rule.rank()))
    }

    /// The ports on which `name` may be reached, in order. Never empty.
    pub fn ports_for(&self, name: &HostName) -> Result<Vec<u16>, Denial> {
        let host = Host::Name(name.clone());
        if host.is_loopback() {
            return Err(Denial::Loopback { port: None });
        }
        let mut listed: BTreeSet<u16> = self.allow.covering(&host).flat_map(|rule| rule.pattern.ports()).collect();
        if self.mode == Mode::Audit {
            listed.extend([80, 443]);
        }
        let decide = |port, scheme| self.decide(&Destination { host: host.clone(), port }, scheme);
        let is_open = |&port: &u16| decide(port, Scheme::Https).is_ok() || decide(port, Scheme::Http).is_ok();
        let open: Vec<u16> = listed.iter().copied().filter(is_open).collect();
        if open.is_empty() {
            self.check_block(&host, &host, listed.first().copied().unwrap_or(443), Scheme::Https)?;
            return Err(Denial::Unlisted { host, port: None });
        }
        Ok(open)
    }

    /// Whether `address`, which the permit's name resolved to, may be dialled.
    pub fn check_address(&self, permit: &Permit, address: IpAddr) -> Result<(), Denial> {
        let Destination { host, port } = &permit.destination;
        let effective = address::effective(address);
        // The block list binds the agent. It does not cut off the operator's own proxy or provider.
        if permit.ground != Ground::Operator {
            for form in [address, effective] {
                self.check_block(host, &Host::Ip(form), *port, permit.scheme)?;
            }
        }
        let Some(kind) = AddressKind::of(address) else { return Ok(()) };
        let open = match permit.ground {
            Ground::Operator => kind != AddressKind::Platform,
            Ground::HostPort => address.is_loopback(),
            Ground::Listed | Ground::DownloadOnly => self.opens(permit, effective, kind),
            Ground::Audit => false,
        };
        if open { Ok(()) } else { Err(Denial::NotPublic { host: host.clone(), address: effective, kind }) }
    }

    /// A broad range is not taken to mean the metadata service or this machine.
    fn opens(&self, permit: &Permit, address: IpAddr, kind: AddressKind) -> bool {
        let means_it = |range: &IpNet| match kind {
            AddressKind::Platform => *range == IpNet::from(address),
            AddressKind::Loopback => range.network().is_loopback() && range.broadcast().is_loopback(),
            AddressKind::Private | AddressKind::Reserved => true,
        };
        let literal = Destination { host: Host::Ip(address), port: permit.destination.port };
        let listed = self.allowing_rule(&literal, permit.scheme).map(|rule| &rule.pattern.hosts);
        matches!(listed, Some(Hosts::Addresses(range)) if means_it(range))
            || self.private.iter().any(|range| range.contains(&address) && means_it(range))
    }

    fn check_block(&self, asked: &Host, reached: &Host, port: u16, scheme: Scheme) -> Result<(), Denial> {
        match self.block.covering_on(reached, port..=port).find(|rule| rule.pattern.blocks(port, scheme)) {
            Some(rule) => Err(Denial::Blocked { host: asked.clone(), rule: rule.clone().into() }),
            None => Ok(()),
        }
    }

    /// The address that the operator fixed for `destination`. It needs neither DNS nor the address check.
    pub fn pin(&self, destination: &Destination) -> Option<SocketAddr> {
        self.pins.get(destination).copied()
    }

    pub fn has_rules(&self, host: &Host) -> bool {
        !self.rules.for_host(host).is_empty()
    }

    /// Applies `[[network.rules]]` to a request target, whose query is ignored. A host with no rules passes.
    pub fn decide_request(&self, host: &Host, method: &str, raw_path: &str) -> Result<(), Denial> {
        self.rules.decide(host, method, raw_path).map(drop)
    }

    pub fn via_parent(&self, destination: &Destination) -> bool {
        let Destination { host, port } = destination;
        let Some(parent) = &self.parent_proxy else { return false };
        let exempt = parent.no_proxy.covering_on(host, *port..=*port).next().is_some();
        !exempt && !host.is_loopback() && self.pin(destination).is_none()
    }
}
