//! `[[network.rules]]`, and what a host must be for Tollgate to look inside its traffic.

use std::collections::HashSet;

use tollgate_diagnostics::{Diagnostic, nearest};

use super::network::is_wildcard;
use crate::document::RuleTable;
use crate::host::Host;
use crate::network::{Denial, Hosts, Mode, Network, PathPattern, Pattern, RequestRule};
use crate::policy::Policy;
use crate::refusal::Advice;
use crate::source::{At, Source};

const METHODS: [&str; 9] = ["GET", "HEAD", "POST", "PUT", "PATCH", "DELETE", "OPTIONS", "TRACE", "QUERY"];

/// FTP, SSH, mail, git, and the usual databases and queues.
const NOT_HTTP_PORTS: [u16; 16] =
    [21, 22, 23, 25, 465, 587, 993, 1433, 1521, 3306, 5432, 5672, 6379, 9092, 9418, 27017];

pub(super) fn apply_rules(policy: &mut Policy, source: &Source) -> Result<(), Diagnostic> {
    let tables = &source.document.network.rules;
    if tables.is_empty() {
        return Ok(());
    }
    let parents = parents_of_allowed(&policy.network);
    let rules = source.at("network").items("rules", tables).map(|(table, at)| rule(table, at, policy, &parents));
    for rule in rules.collect::<Result<Vec<_>, _>>()? {
        policy.network.rules.add(rule);
    }
    Ok(())
}

fn rule(table: &RuleTable, at: At<'_>, policy: &Policy, parents: &HashSet<&str>) -> Result<RequestRule, Diagnostic> {
    let subdomains = is_wildcard(&table.host);
    let host = at.child("host").check(rule_host(&table.host, policy, subdomains.then_some(parents)))?;
    let mut methods = list(at, "methods", &table.methods, method)?;
    if methods.iter().any(|method| method == "*") {
        methods.clear();
    }
    let paths = list(at, "paths", &table.paths, PathPattern::parse)?;
    Ok(RequestRule { host, subdomains, methods, paths, origin: at.origin() })
}

fn list<T>(
    at: At<'_>,
    key: &str,
    texts: &Option<Vec<String>>,
    parse: fn(&str) -> Result<T, Diagnostic>,
) -> Result<Vec<T>, Diagnostic> {
    if texts.as_ref().is_some_and(Vec::is_empty) {
        let problem = Diagnostic::new(format!("no request matches an empty list of {key}"));
        return Err(at.child(key).error(problem.hint(format!("list some, or remove the key to match all {key}"))));
    }
    at.items(key, texts.as_deref().unwrap_or_default()).map(|(text, at)| at.check(parse(text))).collect()
}

fn method(text: &str) -> Result<String, Diagnostic> {
    let method = text.trim().to_ascii_uppercase();
    let is_word = !method.is_empty() && method.chars().all(|c| c.is_ascii_uppercase() || c == '-');
    if !is_word && method != "*" {
        return Err(Diagnostic::new("this is not an HTTP method").hint("give each its own entry: [\"GET\", \"HEAD\"]"));
    }
    // Other methods exist, such as WebDAV's; one that is nearly a usual one is a slip.
    match nearest(&method, METHODS).filter(|usual| *usual != method && usual.len().abs_diff(method.len()) <= 1) {
        Some(usual) => {
            Err(Diagnostic::new(format!("unknown method `{method}`")).hint(format!("did you mean `{usual}`?")))
        }
        None => Ok(method),
    }
}

/// A rule for subdomains too comes with `parents`.
fn rule_host(text: &str, policy: &Policy, parents: Option<&HashSet<&str>>) -> Result<Host, Diagnostic> {
    let pattern: Pattern = text.parse()?;
    if pattern.port.is_some() {
        return Err(Diagnostic::new("a host's rules hold on all of its ports").hint("remove the port"));
    }
    let hint = "write one name, or `*.example.com` for a name and its subdomains";
    let host = pattern.single_destination().ok_or(Diagnostic::new("a rule cannot have this pattern").hint(hint))?.host;
    if parents.zip(host.name()).is_some_and(|(parents, name)| parents.contains(name.as_str())) {
        return Ok(host);
    }
    let ports = open_ports(&policy.network, &host).map_err(|denial| unreachable_host(&denial))?;
    // The host can be intercepted if one of its ports can.
    ports.iter().map(|&port| check_interceptable(policy, &host, port)).reduce(Result::or).unwrap_or(Ok(()))?;
    Ok(host)
}

/// Every domain that has an allowed subdomain.
fn parents_of_allowed(network: &Network) -> HashSet<&str> {
    let names = network.allow.rules().iter().filter_map(|rule| match &rule.pattern.hosts {
        Hosts::Domain(name) | Hosts::Exact(name) => Some(name.as_str()),
        Hosts::Glob(glob) => Some(glob.as_str()),
        Hosts::Addresses(_) => None,
    });
    names.flat_map(|name| name.match_indices('.').map(|(dot, _)| &name[dot + 1..])).collect()
}

fn open_ports(network: &Network, host: &Host) -> Result<Vec<u16>, Denial> {
    match host {
        Host::Name(name) => network.ports_for(name),
        Host::Ip(_) if network.mode == Mode::Audit || network.allow.covering(host).next().is_some() => Ok(vec![443]),
        Host::Ip(_) => Err(Denial::Unlisted { host: host.clone(), port: None }),
    }
}

pub(super) fn unreachable_host(denial: &Denial) -> Diagnostic {
    let problem = Diagnostic::new("the host lists do not let this host through");
    match (denial, denial.advice()) {
        (_, Some(Advice::Allow(entry))) => problem.hint(format!("add \"{entry}\" to `allow` under [network]")),
        (Denial::Blocked { rule, .. }, _) => problem.hint(format!("it is blocked by {rule}")),
        _ => problem.hint(denial.to_string()),
    }
}

pub(super) fn check_interceptable(policy: &Policy, host: &Host, port: u16) -> Result<(), Diagnostic> {
    if policy.is_provider_host(host) {
        return Err(Diagnostic::new(format!("{host} is a model provider's host, which only the meter may reach"))
            .hint("its key and routes are set under [providers]"));
    }
    if NOT_HTTP_PORTS.contains(&port) {
        return Err(Diagnostic::new(format!("port {port} does not carry HTTP, so Tollgate can only tunnel it"))
            .hint("rules and credentials work on HTTP requests alone"));
    }
    Ok(())
}
