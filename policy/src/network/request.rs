//! `[[network.rules]]`: the methods and paths that a host accepts.

use std::collections::BTreeMap;
use std::fmt;

use tollgate_diagnostics::Diagnostic;

use super::denial::Denial;
use super::list::Origin;
use super::path::Readings;
use crate::glob;
use crate::host::Host;

/// A path in which `*` stands for anything, slashes included.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct PathPattern {
    written: String,
    readings: Readings,
}

impl PathPattern {
    pub fn parse(text: &str) -> Result<Self, Diagnostic> {
        let written = if text.trim() == "*" { "/*" } else { text.trim() };
        if !written.starts_with('/') {
            return Err(Diagnostic::new("a path must start with `/`").hint("write it like `/repos/acme/*`"));
        }
        if written.contains(['?', '#']) {
            return Err(
                Diagnostic::new("rules match the path alone, not the query").hint("end the path before the `?`")
            );
        }
        let readings = Readings::of(written).ok_or(Diagnostic::new("servers read this path in different ways"))?;
        Ok(Self { written: written.to_owned(), readings })
    }
}

/// An empty list of methods or paths stands for all of them.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct RequestRule {
    pub host: Host,
    /// The host was written as `*.example.com`.
    pub subdomains: bool,
    /// In capitals.
    pub methods: Vec<String>,
    pub paths: Vec<PathPattern>,
    pub origin: Origin,
}

impl RequestRule {
    fn matches(&self, method: &str, path: &Readings) -> bool {
        let under = |reading: fn(&Readings) -> &str| {
            self.paths.iter().any(|pattern| glob::matches(reading(&pattern.readings), reading(path)))
        };
        (self.methods.is_empty() || self.methods.iter().any(|own| own == method))
            && (self.paths.is_empty() || (under(|path| &path.strict) && under(|path| &path.loose)))
    }
}

impl fmt::Display for RequestRule {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let methods = if self.methods.is_empty() { "any method".into() } else { self.methods.join(", ") };
        let paths: Vec<&str> = self.paths.iter().map(|path| path.written.as_str()).collect();
        let paths = if paths.is_empty() { "any path".into() } else { paths.join(", ") };
        write!(f, "{}{}: {methods} on {paths}", if self.subdomains { "*." } else { "" }, self.host)
    }
}

#[derive(Clone, Debug, Default)]
pub struct RequestRules {
    exact: BTreeMap<Host, Vec<RequestRule>>,
    domains: BTreeMap<String, Vec<RequestRule>>,
}

impl RequestRules {
    pub fn add(&mut self, rule: RequestRule) {
        match rule.subdomains {
            true => self.domains.entry(rule.host.to_string()).or_default().push(rule),
            false => self.exact.entry(rule.host.clone()).or_default().push(rule),
        }
    }

    pub fn iter(&self) -> impl Iterator<Item = &RequestRule> {
        self.exact.values().chain(self.domains.values()).flatten()
    }

    /// The rules of the most specific entry only, so that a broad rule cannot loosen a narrow one.
    pub fn for_host(&self, host: &Host) -> &[RequestRule] {
        let inherited = || host.name()?.suffixes().find_map(|suffix| self.domains.get(suffix));
        self.exact.get(host).or_else(inherited).map_or(&[], Vec::as_slice)
    }

    /// The rule that lets the request pass, or `None` when the host has no rules.
    pub fn decide(&self, host: &Host, method: &str, raw_path: &str) -> Result<Option<&RequestRule>, Denial> {
        let rules = self.for_host(host);
        if rules.is_empty() {
            return Ok(None);
        }
        let path = Readings::of(raw_path).ok_or_else(|| Denial::AmbiguousPath(host.clone()))?;
        let rule = rules.iter().find(|rule| rule.matches(method, &path));
        rule.map(Some).ok_or_else(|| Denial::NoRequestRule(host.clone()))
    }
}
