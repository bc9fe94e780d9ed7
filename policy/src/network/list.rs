//! A host list, indexed so that a look-up costs the same however long the list is.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::fmt;
use std::net::IpAddr;
use std::sync::Arc;

use ipnet::IpNet;

use super::pattern::{Hosts, Pattern};
use crate::glob;
use crate::host::{Host, HostName};
use crate::problem::Problem;

/// The wildcards under one domain are tried in turn, so their number is what bounds a look-up.
const MAX_GLOBS_PER_DOMAIN: usize = 256;

/// Where a rule was written.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Origin {
    /// `FILE:LINE`, a flag or a variable.
    pub place: Arc<str>,
    pub ecosystem: Option<Arc<str>>,
}

impl From<&str> for Origin {
    fn from(place: &str) -> Self {
        Self { place: place.into(), ecosystem: None }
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

impl fmt::Display for HostRule {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "`{}` ({})", self.pattern, self.origin)
    }
}

#[derive(Clone, Debug, Default)]
pub struct HostList {
    rules: Vec<HostRule>,
    seen: HashSet<Pattern>,
    /// Under the longest run of whole labels that every matching name ends with.
    by_suffix: HashMap<Box<str>, Vec<usize>>,
    by_range: HashMap<IpNet, Vec<usize>>,
    prefix_lengths: BTreeSet<u8>,
}

impl HostList {
    /// An entry that is there already keeps its first origin.
    pub fn add(&mut self, pattern: Pattern, origin: Origin) -> Result<(), Problem> {
        if self.seen.contains(&pattern) {
            return Ok(());
        }
        let bucket = match &pattern.hosts {
            Hosts::Domain(name) | Hosts::Exact(name) => self.by_suffix.entry(name.as_str().into()).or_default(),
            Hosts::Glob(glob) => {
                let (_, domain) = glob.rsplit_once('*').and_then(|(_, tail)| tail.split_once('.')).unwrap_or_default();
                let bucket = self.by_suffix.entry(domain.into()).or_default();
                if bucket.len() >= MAX_GLOBS_PER_DOMAIN {
                    let cause = format!("there are more than {MAX_GLOBS_PER_DOMAIN} wildcard entries under {domain}");
                    return Err(Problem::new(cause).hint("use wider wildcards, or plain names, which have no limit"));
                }
                bucket
            }
            Hosts::Addresses(range) => {
                self.prefix_lengths.insert(range.prefix_len());
                self.by_range.entry(*range).or_default()
            }
        };
        bucket.push(self.rules.len());
        self.seen.insert(pattern.clone());
        self.rules.push(HostRule { pattern, origin });
        Ok(())
    }

    /// In the order of writing.
    pub fn rules(&self) -> &[HostRule] {
        &self.rules
    }

    /// The rules that cover `host` on some port, the most specific first.
    pub fn covering<'a>(&'a self, host: &Host) -> impl Iterator<Item = &'a HostRule> {
        let (name, address) = match host {
            Host::Name(name) => (Some(name), None),
            Host::Ip(address) => (None, Some(*address)),
        };
        let by_name = name.into_iter().flat_map(|name| self.covering_name(name));
        by_name.chain(address.into_iter().flat_map(|address| self.covering_address(address)))
    }

    pub(super) fn covering_name<'a>(&'a self, name: &HostName) -> impl Iterator<Item = &'a HostRule> {
        let candidates = name.suffixes().filter_map(|suffix| self.by_suffix.get(suffix)).flatten();
        candidates.map(|&index| &self.rules[index]).filter(move |rule| match &rule.pattern.hosts {
            Hosts::Exact(exact) => exact == name,
            Hosts::Glob(pattern) => glob::matches(pattern, name.as_str()),
            Hosts::Domain(_) | Hosts::Addresses(_) => true,
        })
    }

    pub(super) fn covering_address(&self, address: IpAddr) -> impl Iterator<Item = &HostRule> {
        let ranges = self.prefix_lengths.iter().rev().filter_map(move |&length| IpNet::new(address, length).ok());
        ranges.filter_map(|range| self.by_range.get(&range.trunc())).flatten().map(|&index| &self.rules[index])
    }
}
