//! What the policy would do with one request, and which rule says so.

use tollgate_diagnostics::Diagnostic;

use crate::host::{Destination, Host, split_port};
use crate::network::pattern::parse_typed_host;
use crate::network::{Denial, Scheme};
use crate::policy::Policy;
use crate::refusal::Advice;
use crate::upload::{Head, Sample, UploadDenial};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Explanation {
    pub allowed: bool,
    /// The deciding reason comes first.
    pub reasons: Vec<String>,
}

impl Explanation {
    fn refused(reason: String) -> Self {
        Self { allowed: false, reasons: vec![reason] }
    }
}

impl Policy {
    /// `url` may also be `host` or `host:port`, which count as TLS. No name is resolved.
    pub fn explain(&self, method: &str, url: &str) -> Result<Explanation, Diagnostic> {
        let (scheme, rest) = url.trim().split_once("://").unwrap_or(("https", url.trim()));
        let scheme: Scheme = scheme.parse()?;
        // A client keeps the fragment to itself. The rest of the path stays as typed, since that is what rules see.
        let rest = rest.split('#').next().unwrap_or_default();
        let (authority, target) = rest.split_at(rest.find(['/', '?']).unwrap_or(rest.len()));
        let destination = split_port(authority).map_err(Diagnostic::from).and_then(|(host, port)| {
            Ok(Destination { host: parse_typed_host(host)?, port: port.unwrap_or(scheme.default_port()) })
        });
        let path = if target.starts_with('/') { target } else { "/" };
        Ok(match destination {
            Ok(destination) => self.explain_request(&destination, scheme, &method.to_ascii_uppercase(), path),
            Err(problem) => Explanation::refused(problem.message),
        })
    }

    fn explain_request(&self, destination: &Destination, scheme: Scheme, method: &str, path: &str) -> Explanation {
        let (network, host) = (&self.network, &destination.host);
        if let Some(provider) = self.provider_at(destination) {
            let reason = format!(
                "the provider `{}` is here: model calls are metered, and other routes get no key",
                provider.name
            );
            return Explanation { allowed: true, reasons: vec![reason] };
        }
        let permit = match network.decide(destination, scheme) {
            Err(Denial::Blocked { rule, .. }) => return Explanation::refused(format!("blocked by {rule}")),
            _ if self.is_provider_host(host) => {
                return Explanation::refused(format!(
                    "{host} is a model provider's host, which only the meter may reach, and no provider is on there; \
                     set its key variable, or add it under [providers]"
                ));
            }
            Err(denial) => return Explanation::refused(denial.to_string()),
            Ok(permit) => permit,
        };
        let mut reasons = vec![match network.allowing_rule(destination, scheme) {
            Some(rule) => format!("allowed by {rule}"),
            None if permit.unlisted() => "not listed, but audit mode lets it through and records it".to_owned(),
            None => format!("port {} is among the host ports", destination.port),
        }];
        match network.rules.decide(host, method, path) {
            Ok(rule) => reasons.extend(rule.map(|rule| format!("matches the rule `{rule}` ({})", rule.origin))),
            Err(denial) => return self.refused_by_rules(host, &denial),
        }
        let head = Head { method, target: path, ..Head::default() };
        let is_bound = self.credentials.iter().any(|credential| credential.hosts.contains(destination));
        if permit.download_only() || is_bound {
            let is_write = head.write(Sample::<&[u8]>::Unreadable).is_some() && !head.may_be_read();
            if is_write && !is_bound {
                let denial = UploadDenial::DownloadOnly(destination.clone());
                return Explanation::refused(format!("{denial}; {}", Advice::to_open(destination)));
            }
            reasons.push("only reads pass, and requests with a credential that the user gave".to_owned());
        }
        let credentials = self.credentials.iter().filter(|credential| credential.hosts.contains(destination));
        let credentials = credentials.filter(|_| scheme == Scheme::Https);
        reasons.extend(credentials.map(|own| format!("{} is swapped in the `{}` header", own.name, own.header)));
        reasons.extend(network.pin(destination).map(|address| format!("pinned to {address}")));
        Explanation { allowed: true, reasons }
    }

    fn refused_by_rules(&self, host: &Host, denial: &Denial) -> Explanation {
        let tried = self.network.rules.for_host(host).iter().map(|rule| format!("tried `{rule}` ({})", rule.origin));
        Explanation { allowed: false, reasons: std::iter::once(denial.to_string()).chain(tried).collect() }
    }
}
