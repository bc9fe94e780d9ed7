//! One entry of a host list, as people write it.

use std::fmt;
use std::net::IpAddr;
use std::str::FromStr;

use ipnet::IpNet;
use tollgate_diagnostics::Diagnostic;

use super::Scheme;
use crate::host::{BadAuthority, Destination, Host, HostName, split_port};

/// The hosts that an entry covers.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Hosts {
    /// `example.com` and `*.example.com`: the name and all below it.
    Domain(HostName),
    /// `=example.com`.
    Exact(HostName),
    /// `api-*.example.com`. The last label has no star.
    Glob(String),
    /// An address or a range.
    Addresses(IpNet),
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Pattern {
    pub hosts: Hosts,
    pub scheme: Option<Scheme>,
    pub port: Option<u16>,
}

impl Pattern {
    /// The ports that this entry opens when it is on the allow list.
    pub(super) fn ports(&self) -> impl Iterator<Item = u16> {
        let named = self.port.or(self.scheme.map(Scheme::default_port));
        [named.or(Some(80)), named.is_none().then_some(443)].into_iter().flatten()
    }

    pub(super) fn allows(&self, port: u16, scheme: Scheme) -> bool {
        self.scheme.is_none_or(|own| own == scheme) && self.ports().any(|own| own == port)
    }

    /// A tunnel can carry plain HTTP, so a blocked scheme takes its usual port with it.
    pub(super) fn blocks(&self, port: u16, scheme: Scheme) -> bool {
        match (self.port, self.scheme) {
            (Some(own), _) => own == port,
            (None, Some(own)) => own == scheme || own.default_port() == port,
            (None, None) => true,
        }
    }

    /// The one host that the entry names, on port 443 unless it says otherwise. `None` for a glob or a range.
    pub fn single_destination(&self) -> Option<Destination> {
        let host = match &self.hosts {
            Hosts::Domain(name) | Hosts::Exact(name) => Host::Name(name.clone()),
            Hosts::Addresses(range) if range.prefix_len() == range.max_prefix_len() => Host::Ip(range.addr()),
            Hosts::Addresses(_) | Hosts::Glob(_) => return None,
        };
        Some(Destination { host, port: self.port.unwrap_or(self.scheme.unwrap_or(Scheme::Https).default_port()) })
    }

    /// `localhost`, or a loopback address with no port: the sandbox's own loopback, which needs no entry.
    pub fn is_sandbox_loopback(&self) -> bool {
        match &self.hosts {
            Hosts::Domain(name) | Hosts::Exact(name) => name.is_within("localhost"),
            Hosts::Addresses(range) => range.addr().is_loopback() && self.port.is_none(),
            Hosts::Glob(_) => false,
        }
    }
}

impl FromStr for Pattern {
    type Err = Diagnostic;

    fn from_str(text: &str) -> Result<Self, Diagnostic> {
        let (exact_first, text) = strip_equals(text.trim());
        let (scheme, text) = match text.split_once("://") {
            Some((scheme, rest)) => (Some(scheme.parse()?), rest),
            None => (None, text),
        };
        let (exact, text) = strip_equals(text.trim_end_matches('/'));
        if let Some(range) = parse_range(text) {
            return Ok(Self { hosts: Hosts::Addresses(range), scheme, port: None });
        }
        let (authority, rest) = text.split_at(text.find(['/', '?', '#']).unwrap_or(text.len()));
        let (host, port) = split_port(authority)?;
        let pattern = Self { hosts: parse_hosts(host.trim(), exact_first || exact)?, scheme, port };
        match (&pattern.hosts, rest) {
            (_, "") => Ok(pattern),
            (Hosts::Addresses(_), _) if scheme.is_none() => {
                Err(Diagnostic::new("this is not an address range").hint("write it like `10.20.0.0/16`, with no port"))
            }
            // Dropping the path would open far more than was asked for.
            _ => Err(Diagnostic::new("a host entry cannot have a path")
                .hint(format!("write `{pattern}` for the whole host; `[[network.rules]]` narrows a host to paths"))),
        }
    }
}

fn strip_equals(text: &str) -> (bool, &str) {
    text.strip_prefix('=').map_or((false, text), |rest| (true, rest.trim_start()))
}

/// An address, or a range in CIDR form. An IPv4-mapped one is left to be refused as a host.
pub(crate) fn parse_range(text: &str) -> Option<IpNet> {
    let range = text.parse().or_else(|_| text.parse::<IpAddr>().map(IpNet::from)).ok()?;
    Host::parse(&range.addr().to_string()).is_ok().then(|| range.trunc())
}

fn parse_hosts(text: &str, exact: bool) -> Result<Hosts, Diagnostic> {
    if !text.is_empty() && text.chars().all(|c| c == '*' || c == '.') {
        return Err(matches_everything("a bare `*`"));
    }
    let below = text.strip_prefix("*.").filter(|rest| !rest.contains('*')).or(text.strip_prefix('.'));
    if exact && (below.is_some() || text.contains('*')) {
        return Err(
            Diagnostic::new("`=` means one exact name, so it cannot have a wildcard").hint("remove one of them")
        );
    }
    if text.contains('*') && below.is_none() {
        return parse_glob(text);
    }
    Ok(match parse_typed_host(below.unwrap_or(text))? {
        Host::Name(name) if exact => Hosts::Exact(name),
        Host::Name(name) => Hosts::Domain(name),
        Host::Ip(address) => Hosts::Addresses(address.into()),
    })
}

fn parse_glob(text: &str) -> Result<Hosts, Diagnostic> {
    let glob = text.strip_suffix('.').unwrap_or(text).to_ascii_lowercase();
    if glob.rsplit('.').next().is_some_and(|last| last.contains('*')) {
        return Err(Diagnostic::new("a `*` in the last part matches names that anybody can register")
            .hint("end the entry with a domain, as in `api-*.example.com`; write addresses like `10.20.0.0/16`"));
    }
    HostName::parse(&text.replace('*', "x"))?;
    Ok(Hosts::Glob(glob))
}

/// Like [`Host::parse`], but a Unicode name becomes the ASCII one that clients send.
pub(crate) fn parse_typed_host(text: &str) -> Result<Host, Diagnostic> {
    if text.contains(['"', '\'', '`', '“', '”', '‘', '’']) {
        return Err(Diagnostic::new("the host has a quotation mark in it").hint("remove the extra quotes"));
    }
    if text.contains(|c: char| c.is_whitespace() || c == ',' || c == ';') {
        return Err(Diagnostic::new("this looks like several hosts in one entry").hint("give each host its own entry"));
    }
    if text.is_ascii() {
        return Ok(Host::parse(text)?);
    }
    match url::Host::parse(text) {
        Ok(url::Host::Domain(name)) => Ok(Host::parse(&name)?),
        _ => Err(BadAuthority::Character.into()),
    }
}

/// The clean spelling, which parses back to the same entry.
impl fmt::Display for Pattern {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if matches!(self.hosts, Hosts::Exact(_)) {
            f.write_str("=")?;
        }
        self.scheme.iter().try_for_each(|scheme| write!(f, "{scheme}://"))?;
        match &self.hosts {
            // A word alone would be an ecosystem.
            Hosts::Domain(name) if !name.as_str().contains('.') && self.port.is_none() => write!(f, "*.{name}"),
            Hosts::Domain(name) | Hosts::Exact(name) => name.fmt(f),
            Hosts::Glob(glob) => glob.fmt(f),
            Hosts::Addresses(range) if range.prefix_len() < range.max_prefix_len() => range.fmt(f),
            Hosts::Addresses(range) => Host::Ip(range.addr()).in_url().fmt(f),
        }?;
        self.port.iter().try_for_each(|port| write!(f, ":{port}"))
    }
}

pub(crate) fn matches_everything(entry: &str) -> Diagnostic {
    Diagnostic::new(format!("{entry} would match every host"))
        .hint("to let unlisted hosts through and record them, set `mode = \"audit\"` under [network]")
}
