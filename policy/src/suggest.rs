//! The smallest policy that would have allowed what a run did.

use std::collections::BTreeSet;

use crate::api::Api;
use crate::document::Document;
use crate::ecosystem::{self, Catalogue};
use crate::host::{Destination, Host};
use crate::network::{AddressKind, HostList, Hosts, Network, Pattern, Scheme};

type Visit = (Destination, Scheme);

/// The text of a policy file. Providers' hosts need no entry, and a non-public address is only mentioned in a
/// comment: that an agent tried one is no reason to open it.
pub fn suggest(observed: impl IntoIterator<Item = Visit>, catalogue: &Catalogue) -> String {
    let is_provider = |(destination, _): &Visit| destination.host.name().and_then(Api::at_host).is_some();
    let (mut uncovered, withheld): (BTreeSet<Visit>, BTreeSet<Visit>) =
        observed.into_iter().filter(|visit| !is_provider(visit)).partition(|(to, _)| is_public(&to.host));

    let candidates: Vec<Candidate<'_>> = catalogue.names().map(|name| Candidate::new(name, catalogue)).collect();
    let mut document = Document::default();
    while let Some(best) = best_fit(&candidates, &uncovered) {
        uncovered.retain(|visit| !best.covers(visit));
        document.network.allow.push(best.name.to_owned());
    }
    document.network.allow.sort();
    let entries: BTreeSet<String> = uncovered.iter().map(|(destination, _)| exact_entry(destination)).collect();
    document.network.allow.extend(entries);

    let text = if document.network.allow.is_empty() { "[network]\nallow = []\n".into() } else { document.to_toml() };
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
