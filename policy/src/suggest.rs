//! The smallest policy that would have allowed what a run did.

use std::collections::{BTreeMap, BTreeSet};

use crate::api::Api;
use crate::document::Document;
use crate::ecosystem::{self, Catalogue};
use crate::host::{Destination, Host};
use crate::network::{AddressKind, HostList, Hosts, Network, Pattern, Scheme};

type Visit = (Destination, Scheme);

/// What a run did on a host. The later ones need more leave.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Use {
    Read,
    /// It was refused, or tunnelled, before any request could be seen.
    Unseen,
    /// It wrote there, or its client does not work when intercepted.
    Open,
}

/// The text of a policy file. Providers' hosts need no entry, and a non-public address is only mentioned in a
/// comment: that an agent tried one is no reason to open it.
pub fn suggest(observed: &BTreeMap<Visit, Use>, catalogue: &Catalogue) -> String {
    let is_provider = |(destination, _): &Visit| destination.host.name().and_then(Api::at_host).is_some();
    let (mut uncovered, withheld): (BTreeSet<Visit>, BTreeSet<Visit>) =
        observed.keys().filter(|visit| !is_provider(visit)).cloned().partition(|(to, _)| is_public(&to.host));

    let use_of = |to: &Destination| {
        [Scheme::Http, Scheme::Https]
            .into_iter()
            .filter_map(|scheme| observed.get(&(to.clone(), scheme)).copied())
            .max()
    };
    // An ecosystem would make these download-only.
    let open: Vec<Visit> = uncovered.extract_if(.., |(to, _)| use_of(to) == Some(Use::Open)).collect();

    let candidates: Vec<Candidate<'_>> = catalogue.names().map(|name| Candidate::new(name, catalogue)).collect();
    let mut document = Document::default();
    while let Some(best) = best_fit(&candidates, &uncovered) {
        uncovered.retain(|visit| !best.covers(visit));
        document.network.allow.push(best.name.to_owned());
    }
    document.network.allow.sort();
    let (read, named): (Vec<_>, Vec<_>) =
        uncovered.iter().chain(&open).partition(|(to, _)| use_of(to) == Some(Use::Read));
    let [read, named] = [read, named].map(|visits| BTreeSet::from_iter(visits.iter().map(|(to, _)| exact_entry(to))));
    document.network.download.extend(read.difference(&named).cloned());
    document.network.allow.extend(named);

    let text = if document == Document::default() { "[network]\nallow = []\n".into() } else { document.to_toml() };
    let withheld: BTreeSet<_> =
        withheld.iter().map(|(to, _)| format!("# Left out, as it is not public: {to}\n")).collect();
    text + &String::from_iter(withheld)
}

fn is_public(host: &Host) -> bool {
    match host {
        Host::Ip(address) => AddressKind::of(*address).is_none(),
        Host::Name(_) => !host.is_loopback(),
    }
}

fn exact_entry(destination: &Destination) -> String {
    let hosts = match &destination.host {
        Host::Name(name) => Hosts::Exact(name.clone()),
        Host::Ip(address) => Hosts::Addresses((*address).into()),
    };
    Pattern { hosts, scheme: None, port: Some(destination.port).filter(|port| !matches!(port, 80 | 443)) }.to_string()
}

/// An ecosystem fits when it lists a visited host by name, and either covers a second one or is alone in listing it.
/// So one visit to a CDN that many languages share does not bring in a whole language.
fn best_fit<'a>(candidates: &'a [Candidate<'a>], uncovered: &BTreeSet<Visit>) -> Option<&'a Candidate<'a>> {
    let listers = |host: &Host| candidates.iter().filter(|candidate| candidate.listed.contains(host)).count();
    let scored = candidates.iter().filter_map(|candidate| {
        let hosts: BTreeSet<&Host> =
            uncovered.iter().filter(|visit| candidate.covers(visit)).map(|(to, _)| &to.host).collect();
        let fits = |host: &&Host| candidate.listed.contains(host) && (hosts.len() > 1 || listers(host) == 1);
        let narrowness = std::cmp::Reverse(candidate.network.allow.rules().len());
        hosts.iter().any(fits).then_some(((hosts.len(), ecosystem::is_built_in(candidate.name), narrowness), candidate))
    });
    scored.max_by_key(|(score, _)| *score).map(|(_, candidate)| candidate)
}

struct Candidate<'a> {
    name: &'a str,
    network: Network,
    listed: BTreeSet<Host>,
}

impl<'a> Candidate<'a> {
    fn new(name: &'a str, catalogue: &Catalogue) -> Self {
        let entries = catalogue.hosts(name).unwrap_or_default();
        let mut network = Network::default();
        let mut add = |entry: &&str| network.allow.add(entry.parse()?, name.into());
        // A policy that named a broken ecosystem would not load.
        if entries.iter().try_for_each(&mut add).is_err() {
            network.allow = HostList::default();
        }
        Self { name, network, listed: entries.iter().filter_map(|entry| Host::parse(entry).ok()).collect() }
    }

    fn covers(&self, (destination, scheme): &Visit) -> bool {
        self.network.allowing_rule(destination, *scheme).is_some()
    }
}
