//! Why a connection or request may not leave.

use std::fmt;
use std::net::IpAddr;

use ipnet::IpNet;

use super::address::AddressKind;
use super::list::HostRule;
use crate::host::{Destination, Host};
use crate::refusal::{Advice, Code};

/// Its text says what to change, and holds nothing of the agent's but a valid host.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Denial {
    /// No entry covers the host. A DNS question has no port.
    Unlisted {
        host: Host,
        port: Option<u16>,
    },
    /// An entry covers the host, but on another port or scheme.
    OtherPort {
        destination: Destination,
        nearest: Box<HostRule>,
    },
    Blocked {
        host: Host,
        rule: Box<HostRule>,
    },
    /// The loopback of the machine outside the sandbox.
    Loopback {
        port: Option<u16>,
    },
    NotPublic {
        host: Host,
        address: IpAddr,
        kind: AddressKind,
    },
    NoRequestRule(Host),
    AmbiguousPath(Host),
}

impl Denial {
    pub fn code(&self) -> Code {
        match self {
            Self::Unlisted { .. } => Code::HostNotAllowed,
            Self::OtherPort { .. } => Code::PortNotAllowed,
            Self::Blocked { .. } => Code::HostBlocked,
            Self::NotPublic { kind: AddressKind::Platform, .. } => Code::MetadataAddress,
            Self::Loopback { .. } | Self::NotPublic { .. } => Code::PrivateAddress,
            Self::NoRequestRule(_) => Code::RequestNotAllowed,
            Self::AmbiguousPath(_) => Code::AmbiguousPath,
        }
    }

    pub fn advice(&self) -> Option<Advice> {
        match self {
            Self::Loopback { port } => port.map(Advice::HostPort),
            Self::Unlisted { host, port } => Some(Advice::Allow(entry_for(host, *port))),
            Self::OtherPort { destination, .. } => Some(Advice::to_open(destination)),
            _ => None,
        }
    }

    /// The text without the advice, for a caller that shows the two apart.
    pub fn reason(&self) -> impl fmt::Display {
        fmt::from_fn(move |f| match self {
            Self::Unlisted { host, .. } => write!(f, "{host} is not on the allow list"),
            Self::OtherPort { destination, nearest } => {
                write!(f, "{destination} is not allowed: `{}` covers another port or scheme", nearest.pattern)
            }
            Self::Blocked { host, rule } => {
                write!(f, "{host} is blocked by `{}`; to reach it, take that off the block list", rule.pattern)
            }
            Self::Loopback { .. } => f.write_str("the loopback of the machine outside the sandbox is closed"),
            Self::NotPublic { host, address, kind } => {
                let range = IpNet::from(*address);
                write!(f, "{host} leads to {address}, a {kind} address; if that is meant, list the host and ")?;
                write!(f, "add \"{range}\" to `private` under [network]")
            }
            Self::NoRequestRule(host) => {
                write!(f, "no rule for {host} matches this method and path; add one under [[network.rules]]")
            }
            Self::AmbiguousPath(host) => {
                write!(f, "{host} has path rules, and servers read this path in different ways; ")?;
                f.write_str("send it without `..`, `#` or control characters")
            }
        })
    }
}

pub(crate) fn entry_for(host: &Host, port: Option<u16>) -> String {
    // A word alone would be read as an ecosystem.
    let is_word = host.name().is_some_and(|name| !name.as_str().contains('.'));
    match port {
        Some(port) if is_word || !matches!(port, 80 | 443) => format!("{}:{port}", host.in_url()),
        _ if is_word => format!("={host}"),
        _ => host.to_string(),
    }
}

impl std::error::Error for Denial {}

impl fmt::Display for Denial {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.reason().fmt(f)?;
        self.advice().iter().try_for_each(|advice| write!(f, "; {advice}"))
    }
}
