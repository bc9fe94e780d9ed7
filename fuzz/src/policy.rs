//! Policy files, and the hosts that they list.

use std::path::Path;

use tollgate_policy::network::{Hosts, Pattern};
use tollgate_policy::{Catalogue, Context, Destination, Diagnostic, Host, Network, Policy, Scheme, Source};
use url::Url;

use crate::{assert_fit_for_a_terminal, first_line};

/// The first line is the file's name.
pub(crate) fn file(input: &[u8]) {
    let Some((name @ ("policy.toml" | "awf.yaml" | "egress-firewall.yaml"), text)) = first_line(input) else { return };
    let loaded = Source::read(name, text, Path::new("")).and_then(|source| {
        let written = source.document.to_toml();
        let policy = resolve(source)?;
        // A lock file carries a policy as this text.
        let again = Source::read("policy.toml", written.as_bytes(), Path::new("")).unwrap();
        assert_eq!(again.document.to_toml(), written);
        Ok(policy)
    });
    match loaded {
        Ok(policy) => {
            policy.notices.iter().for_each(|notice| assert_fit_for_a_terminal(notice));
            assert!(policy.providers.iter().all(|it| it.base_url.tls || it.base_url.destination.host.is_loopback()));
        }
        Err(error) => {
            assert!(error.to_string().contains(name), "{error}");
            assert_fit_for_a_terminal(&error.to_string());
        }
    }
}

fn resolve(source: Source) -> Result<Policy, Diagnostic> {
    thread_local!(static CATALOGUE: Catalogue = Catalogue::default());
    CATALOGUE.with(|catalogue| Policy::resolve(&[source], Context { env: &|_| None, catalogue, all_providers: false }))
}

/// The first line is a destination. Each other line is an entry: of the block list if it starts with `!`.
pub(crate) fn hosts(input: &[u8]) {
    let Some((authority, entries)) = first_line(input) else { return };
    let mut network = Network::default();
    for line in String::from_utf8_lossy(entries).lines() {
        let (list, entry) = line.strip_prefix('!').map_or((&mut network.allow, line), |it| (&mut network.block, it));
        let Ok(pattern) = entry.parse::<Pattern>() else { continue };
        assert_eq!(pattern.to_string().parse(), Ok(pattern.clone()));
        // A list that is full takes no more.
        let _ = list.add(pattern, "fuzz".into());
    }
    let Ok(destination) = Destination::parse(authority, Some(443)) else { return };
    // A URL parser also checks Punycode, and refuses some names for that.
    if let Ok(url) = Url::parse(&format!("https://{authority}/")) {
        assert_eq!(url.host_str().unwrap().trim_end_matches('.'), destination.host.in_url());
        assert_eq!(url.port_or_known_default(), Some(destination.port));
    }
    for list in [&network.allow, &network.block] {
        let one_by_one = list.rules().iter().filter(|rule| covers(&rule.pattern.hosts, &destination.host));
        assert_eq!(list.covering(&destination.host).count(), one_by_one.count());
    }
    if network.decide(&destination, Scheme::Https).is_ok() {
        let fits = |Pattern { hosts, scheme, port }: &Pattern| {
            covers(hosts, &destination.host)
                && *scheme != Some(Scheme::Http)
                && port.is_none_or(|port| port == destination.port)
        };
        assert!(network.allow.rules().iter().any(|rule| fits(&rule.pattern)));
        assert!(!network.block.rules().iter().any(|rule| fits(&rule.pattern)));
        if let Host::Name(name) = &destination.host {
            assert!(network.ports_for(name).unwrap().contains(&destination.port));
        }
    }
}

fn covers(hosts: &Hosts, host: &Host) -> bool {
    match (hosts, host) {
        (Hosts::Exact(own), Host::Name(name)) => own == name,
        (Hosts::Domain(own), Host::Name(name)) => format!(".{name}").ends_with(&format!(".{own}")),
        (Hosts::Glob(glob), Host::Name(name)) => tollgate_outputs::glob::any_name(&[glob], name.as_str()),
        (Hosts::Addresses(range), Host::Ip(address)) => range.contains(address),
        _ => false,
    }
}
