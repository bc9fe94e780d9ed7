//! Hosts and ports as an agent names them. Parsing is strict: text that two programs could read as two different
//! hosts is refused, so that the host we decide on is the host we dial.

use std::fmt;
use std::net::{IpAddr, Ipv6Addr, SocketAddr};
use std::sync::Arc;

const MAX_NAME_BYTES: usize = 253;
const MAX_LABEL_BYTES: usize = 63;

/// Why text is not a host or `host:port`. It never repeats the text, which may hold a password.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum BadAuthority {
    #[error("the host is empty")]
    Empty,
    #[error("the host comes with a user name or password")]
    UserInfo,
    #[error("the host holds a percent sign or a zone id")]
    Percent,
    #[error("the host is not ASCII; send its xn-- form")]
    NotAscii,
    #[error("the host holds a character other than letters, digits, `-`, `_` and `.`")]
    Character,
    #[error("the host has two dots in a row, or starts with one")]
    EmptyLabel,
    #[error("the host is longer than 253 characters, or has a part longer than 63")]
    TooLong,
    #[error("an IPv4 address must be written as four decimal numbers with no leading zeros")]
    AmbiguousAddress,
    #[error("the IPv6 address is malformed, or is not in brackets")]
    Ipv6,
    #[error("the port is missing")]
    NoPort,
    #[error("the port is not a number from 1 to 65535")]
    Port,
}

impl From<BadAuthority> for crate::Diagnostic {
    fn from(bad: BadAuthority) -> Self {
        Self::new(bad)
    }
}

/// A DNS name in lower-case ASCII, with no trailing dot. It never reads as an address.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct HostName(Arc<str>);

impl HostName {
    pub fn parse(text: &str) -> Result<Self, BadAuthority> {
        if text.is_empty() {
            return Err(BadAuthority::Empty);
        }
        let name = text.strip_suffix('.').unwrap_or(text);
        if name.len() > MAX_NAME_BYTES {
            return Err(BadAuthority::TooLong);
        }
        for byte in name.bytes() {
            match byte {
                b'a'..=b'z' | b'A'..=b'Z' | b'0'..=b'9' | b'-' | b'_' | b'.' => {}
                b'@' => return Err(BadAuthority::UserInfo),
                b'%' => return Err(BadAuthority::Percent),
                0x80.. => return Err(BadAuthority::NotAscii),
                _ => return Err(BadAuthority::Character),
            }
        }
        for label in name.split('.') {
            match label.len() {
                0 => return Err(BadAuthority::EmptyLabel),
                1..=MAX_LABEL_BYTES => {}
                _ => return Err(BadAuthority::TooLong),
            }
        }
        let name = name.to_ascii_lowercase();
        if name.rsplit('.').next().is_some_and(is_number) {
            return Err(BadAuthority::AmbiguousAddress);
        }
        Ok(Self(name.into()))
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }

    /// The name itself, then each parent: `a.b.c`, `b.c`, `c`.
    pub fn suffixes(&self) -> impl Iterator<Item = &str> {
        std::iter::successors(Some(self.as_str()), |name| Some(name.split_once('.')?.1))
    }

    /// Whether this is `domain` or one of its subdomains.
    pub fn is_within(&self, domain: &str) -> bool {
        self.suffixes().any(|suffix| suffix == domain)
    }
}

/// Resolvers read a name that ends in a number as an address: `2130706433`, `0x7f.1`, `0177.0.0.1`.
fn is_number(label: &str) -> bool {
    match label.strip_prefix("0x") {
        Some(digits) => digits.bytes().all(|byte| byte.is_ascii_hexdigit()),
        None => label.bytes().all(|byte| byte.is_ascii_digit()),
    }
}

impl fmt::Display for HostName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Host {
    Name(HostName),
    Ip(IpAddr),
}

impl Host {
    /// A name, a dotted IPv4 address, or an IPv6 address with or without brackets.
    pub fn parse(text: &str) -> Result<Self, BadAuthority> {
        match text.strip_prefix('[') {
            Some(rest) => parse_ipv6(rest.strip_suffix(']').ok_or(BadAuthority::Ipv6)?),
            None if text.contains(':') => parse_ipv6(text),
            None => match text.parse() {
                Ok(address) => Ok(Self::Ip(IpAddr::V4(address))),
                Err(_) => HostName::parse(text).map(Self::Name),
            },
        }
    }

    pub fn name(&self) -> Option<&HostName> {
        match self {
            Self::Name(name) => Some(name),
            Self::Ip(_) => None,
        }
    }

    pub fn is_loopback(&self) -> bool {
        match self {
            Self::Name(name) => name.is_within("localhost"),
            Self::Ip(address) => address.is_loopback(),
        }
    }

    /// As a URL or a `Host` header spells it: an IPv6 address is in brackets.
    pub fn in_url(&self) -> String {
        match self {
            Self::Ip(IpAddr::V6(address)) => format!("[{address}]"),
            _ => self.to_string(),
        }
    }
}

fn parse_ipv6(text: &str) -> Result<Host, BadAuthority> {
    if text.contains('%') {
        return Err(BadAuthority::Percent);
    }
    let address: Ipv6Addr = text.parse().map_err(|_| BadAuthority::Ipv6)?;
    if address.to_ipv4().is_some() && !address.is_loopback() && !address.is_unspecified() {
        return Err(BadAuthority::AmbiguousAddress);
    }
    Ok(Host::Ip(address.into()))
}

/// An IPv6 address has no brackets here; see [`Host::in_url`].
impl fmt::Display for Host {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Name(name) => name.fmt(f),
            Self::Ip(address) => address.fmt(f),
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Destination {
    pub host: Host,
    pub port: u16,
}

impl Destination {
    /// Reads `host:port`, or `host` alone when there is a default port.
    pub fn parse(authority: &str, default_port: Option<u16>) -> Result<Self, BadAuthority> {
        let (host, port) = split_port(authority)?;
        Ok(Self { host: Host::parse(host)?, port: port.or(default_port).ok_or(BadAuthority::NoPort)? })
    }

    /// The authority of a URL or a `Host` header, which leaves out the scheme's usual port.
    pub fn authority(&self, default_port: u16) -> String {
        if self.port == default_port { self.host.in_url() } else { self.to_string() }
    }
}

pub(crate) fn split_port(authority: &str) -> Result<(&str, Option<u16>), BadAuthority> {
    if authority.contains('@') {
        return Err(BadAuthority::UserInfo);
    }
    let Some((host, port)) = authority.rsplit_once(':').filter(|_| !authority.ends_with(']')) else {
        return Ok((authority, None));
    };
    if host.contains(':') && !host.ends_with(']') {
        return Err(BadAuthority::Ipv6);
    }
    // `parse` alone would take `+443` and `0443`.
    let plain = port.starts_with(|digit| matches!(digit, '1'..='9'));
    Ok((host, Some(port.parse().ok().filter(|_| plain).ok_or(BadAuthority::Port)?)))
}

impl From<SocketAddr> for Destination {
    fn from(address: SocketAddr) -> Self {
        Self { host: Host::Ip(address.ip().to_canonical()), port: address.port() }
    }
}

impl fmt::Display for Destination {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.host {
            Host::Ip(IpAddr::V6(address)) => write!(f, "[{address}]:{}", self.port),
            host => write!(f, "{host}:{}", self.port),
        }
    }
}
