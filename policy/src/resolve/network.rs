//! The host lists, ranges, ports and pins of `[network]`.

use std::net::{IpAddr, Ipv4Addr, SocketAddr};

use ipnet::IpNet;
use tollgate_diagnostics::Diagnostic;

use super::{Context, values};
use crate::api::Api;
use crate::ecosystem::{self, Catalogue};
use crate::host::{Destination, Host};
use crate::network::pattern::parse_range;
use crate::network::{HostList, Hosts, Origin, Pattern};
use crate::policy::Policy;
use crate::source::{At, Source};

const MAX_PRIVATE_RANGES: usize = 256;
const MAX_HOST_PORTS: usize = 256;

pub(super) fn apply(policy: &mut Policy, source: &Source, context: Context<'_>) -> Result<(), Diagnostic> {
    let (table, at) = (&source.document.network, source.at("network"));
    let network = &mut policy.network;
    network.mode = table.mode.unwrap_or(network.mode);
    let known = network.allow.rules().len();
    add_allowed(&mut network.allow, at, &table.allow, &table.download, context.catalogue)?;
    for rule in &network.allow.rules()[known..] {
        if let Some(port) = rule.pattern.port.filter(|_| rule.pattern.is_sandbox_loopback()) {
            let fix = format!("to reach this machine's port, pass `--host-port {port}`");
            policy.notices.push(format!("{rule} is the sandbox's own loopback; {fix}"));
        }
    }
    for (entry, at) in at.items("block", &table.block) {
        at.check_entry(entry, add_entry(&mut network.block, entry, at.origin(), context.catalogue))?;
    }
    for (range, at) in at.items("private", &table.private) {
        at.check(add_private(&mut network.private, range))?;
    }
    for (&port, at) in at.items("host-ports", &table.host_ports) {
        at.check(add_host_port(&mut network.host_ports, port))?;
    }
    for (file, at) in at.items("ca-files", &table.ca_files) {
        network.ca_files.push(at.check(values::path(file, source, context))?);
    }
    for (name, address) in &table.resolve {
        let (destination, address) = at.child("resolve").child(name).check(pin(name, address))?;
        network.pins.insert(destination, address);
    }
    Ok(())
}

/// `at` is the table that has the keys `allow` and `download`.
pub(super) fn add_allowed(
    list: &mut HostList,
    at: At<'_>,
    allow: &[String],
    download: &[String],
    catalogue: &Catalogue,
) -> Result<(), Diagnostic> {
    for (key, entries, download_only) in [("allow", allow, false), ("download", download, true)] {
        for (entry, at) in at.items(key, entries) {
            let known = list.rules().len();
            at.check_entry(entry, add_entry(list, entry, Origin { download_only, ..at.origin() }, catalogue))?;
            list.rules()[known..].iter().try_for_each(|rule| at.check_entry(entry, check_breadth(&rule.pattern)))?;
        }
    }
    Ok(())
}

pub(super) fn add_entry(
    list: &mut HostList,
    entry: &str,
    origin: Origin,
    catalogue: &Catalogue,
) -> Result<(), Diagnostic> {
    let Some(name) = ecosystem::name_in(entry) else { return list.add(entry.parse()?, origin) };
    let origin = Origin { ecosystem: Some(name.as_str().into()), download_only: true, ..origin };
    for host in catalogue.hosts(&name)? {
        let pattern = host.parse().map_err(|fault: Diagnostic| Diagnostic {
            message: format!("the catalogue has a bad entry under `{name}`: {}", fault.message),
            ..fault
        })?;
        list.add(pattern, origin.clone())?;
    }
    Ok(())
}

fn check_breadth(allowed: &Pattern) -> Result<(), Diagnostic> {
    match allowed.hosts {
        Hosts::Addresses(range) if range.prefix_len() == 0 => Err(crate::network::matches_everything("this range")),
        _ => Ok(()),
    }
}

fn add_private(ranges: &mut Vec<IpNet>, text: &str) -> Result<(), Diagnostic> {
    if ranges.len() == MAX_PRIVATE_RANGES {
        return Err(Diagnostic::new(format!("there are more than {MAX_PRIVATE_RANGES} ranges")).hint("use wider ones"));
    }
    let hint = "write it like `10.20.0.0/16`; names go in `allow`";
    ranges.push(parse_range(text.trim()).ok_or(Diagnostic::new("this is not an address or a range").hint(hint))?);
    Ok(())
}

fn add_host_port(ports: &mut Vec<u16>, port: u16) -> Result<(), Diagnostic> {
    let owner = match port {
        0 => return Err(crate::host::BadAuthority::Port.into()),
        53 => Some("DNS"),
        3128 => Some("the proxy"),
        _ => Api::ALL.into_iter().find(|api| api.port == port).map(|api| api.name),
    };
    if let Some(owner) = owner {
        return Err(Diagnostic::new(format!("inside the sandbox, Tollgate uses port {port} for {owner}"))
            .hint("move the service to another port"));
    }
    if !ports.contains(&port) {
        ports.push(port);
    }
    if ports.len() > MAX_HOST_PORTS {
        return Err(Diagnostic::new(format!("there are more than {MAX_HOST_PORTS} host ports")).hint("list fewer"));
    }
    Ok(())
}

fn pin(name: &str, address: &str) -> Result<(Destination, SocketAddr), Diagnostic> {
    let destination = name.parse::<Pattern>()?.single_destination().filter(|_| !is_wildcard(name));
    let destination = destination.ok_or(Diagnostic::new("a pin is for one host").hint("write it as \"host:port\""))?;
    let target = Destination::parse(address.trim(), Some(destination.port)).ok();
    let address = target.and_then(|Destination { host, port }| match host {
        Host::Ip(address) => Some(SocketAddr::new(address, port)),
        name => name.is_loopback().then_some(SocketAddr::new(IpAddr::V4(Ipv4Addr::LOCALHOST), port)),
    });
    let problem = Diagnostic::new("a pin must lead to an address").hint("write it like \"127.0.0.1:8443\"");
    Ok((destination, address.ok_or(problem)?))
}

/// For keys where a plain name means that name alone, unlike in a host list.
pub(super) fn is_wildcard(entry: &str) -> bool {
    entry.contains('*') || entry.trim().starts_with('.') || entry.contains("/.")
}
