//! A host list, indexed so that a look-up costs the same however long the list is.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::fmt;
use std::net::IpAddr;
use std::ops::RangeInclusive;
use std::sync::Arc;

use ipnet::IpNet;
use tollgate_diagnostics::Diagnostic;

use super::pattern::{Hosts, Pattern};
use crate::glob;
use crate::host::{Host, HostName};

/// The wildcards under one domain are tried in turn, so their number is what bounds a look-up.
const MAX_GLOBS_PER_DOMAIN: usize = 256;

/// Where a rule was written.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Origin {
    /// `FILE:LINE`, a flag or a variable.
    pub place: Arc<str>,
    pub ecosystem: Option<Arc<str>>,
    /// Under `download`, or by an ecosystem's name.
    pub download_only: bool,
}

impl From<&str> for Origin {
    fn from(place: &str) -> Self {
        Self { place: place.into(), ecosystem: None, download_only: false }
    }
}

impl fmt::Display for Origin {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.ecosystem.iter().try_for_each(|name| write!(f, "ecosystem `{name}`, "))?;
        self.place.fmt(f)
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct HostRule {
    pub pattern: Pattern,
    pub origin: Origin,
}

impl HostRule {
    /// Of the entries that allow a host, the highest decides: the user's own before an ecosystem's, then the most
    /// specific, then the open one.
    pub(super) fn rank(&self) -> (bool, usize, bool) {
        let specificity = match &self.pattern.hosts {
            Hosts::Domain(name) | Hosts::Exact(name) => name.as_str().len(),
            Hosts::Glob(glob) => glob.bytes().filter(|byte| *byte != b'*').count(),
            Hosts::Addresses(range) => range.prefix_len().into(),
        };
        (self.origin.ecosystem.is_none(), specificity, !self.origin.download_only)
    }
}

impl fmt::Display for HostRule {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "`{}` ({})", self.pattern, self.origin)
    }
}

#[derive(Clone, Debug, Default)]
pub struct HostList {
    rules: Vec<HostRule>,
    /// The index of each pattern's rule.
    seen: HashMap<Pattern, usize>,
    /// Under the longest run of whole labels that every matching name ends with.
    by_suffix: HashMap<Box<str>, Bucket>,
    by_range: HashMap<IpNet, Bucket>,
    prefix_lengths: BTreeSet<u8>,
}

/// The places in the list of the rules for one domain or range.
#[derive(Clone, Debug, Default)]
struct Bucket {
    by_port: BTreeMap<u16, Vec<usize>>,
    portless: Vec<usize>,
    globs: usize,
}

impl Bucket {
    fn on(&self, ports: RangeInclusive<u16>) -> impl Iterator<Item = usize> {
        self.by_port.range(ports).flat_map(|(_, places)| places).chain(&self.portless).copied()
    }
}

impl HostList {
    /// An entry that is there already keeps its first origin, unless the new one outranks that.
    pub fn add(&mut self, pattern: Pattern, origin: Origin) -> Result<(), Diagnostic> {
        if let Some(&index) = self.seen.get(&pattern) {
            let rule = HostRule { pattern, origin };
            if rule.rank() > self.rules[index].rank() {
                self.rules[index] = rule;
            }
            return Ok(());
        }
        let bucket = match &pattern.hosts {
            Hosts::Domain(name) | Hosts::Exact(name) => self.by_suffix.entry(name.as_str().into()).or_default(),
            Hosts::Glob(glob) => {
                let (_, domain) = glob.rsplit_once('*').and_then(|(_, tail)| tail.split_once('.')).unwrap_or_default();
                let bucket = self.by_suffix.entry(domain.into()).or_default();
                if bucket.globs >= MAX_GLOBS_PER_DOMAIN {
                    let cause = format!("there are more than {MAX_GLOBS_PER_DOMAIN} wildcard entries under {domain}");
                    return Err(Diagnostic::new(cause).hint("use wider wildcards, or plain names, which have no limit"));
                }
                bucket.globs += 1;
                bucket
            }
            Hosts::Addresses(range) => {
                self.prefix_lengths.insert(range.prefix_len());
                self.by_range.entry(*range).or_default()
            }
        };
        let places = pattern.port.map_or(&mut bucket.portless, |port| bucket.by_port.entry(port).or_default());
        places.push(self.rules.len());
        self.seen.insert(pattern.clone(), self.rules.len());
        self.rules.push(HostRule { pattern, origin });
        Ok(())
    }

    /// In the order of writing.
    pub fn rules(&self) -> &[HostRule] {
        &self.rules
    }

    /// The rules that cover `host` on some port, the most specific first.
    pub fn covering<'a>(&'a self, host: &Host) -> impl Iterator<Item = &'a HostRule> {
        self.covering_on(host, 0..=u16::MAX)
    }

    /// Like `covering`, less the rules that name a port outside `ports`.
    pub(super) fn covering_on<'a>(
        &'a self,
        host: &Host,
        ports: RangeInclusive<u16>,
    ) -> impl Iterator<Item = &'a HostRule> {
        let name = host.name();
        let by_name = name.into_iter().flat_map(HostName::suffixes).filter_map(|suffix| self.by_suffix.get(suffix));
        let address = if let Host::Ip(address) = host { Some(*address) } else { None };
        let buckets = by_name.chain(address.into_iter().flat_map(|address| self.ranges_around(address)));
        let candidates = buckets.flat_map(move |bucket| bucket.on(ports.clone())).map(|place| &self.rules[place]);
        candidates.filter(move |rule| match &rule.pattern.hosts {
            Hosts::Exact(exact) => name == Some(exact),
            Hosts::Glob(pattern) => name.is_some_and(|name| glob::matches(pattern, name.as_str())),
            Hosts::Domain(_) | Hosts::Addresses(_) => true,
        })
    }

    fn ranges_around(&self, address: IpAddr) -> impl Iterator<Item = &Bucket> {
        let ranges = self.prefix_lengths.iter().rev().filter_map(move |&length| IpNet::new(address, length).ok());
        ranges.filter_map(|range| self.by_range.get(&range.trunc()))
    }
}
