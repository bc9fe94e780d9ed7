//! URLs that the operator chose.

use std::fmt;
use std::str::FromStr;

use tollgate_diagnostics::Diagnostic;
use url::Url;

use crate::host::{Destination, Host};
use crate::network::Scheme;

/// An `https` URL, or an `http` one to loopback.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Endpoint {
    pub tls: bool,
    pub destination: Destination,
    /// Path and query.
    pub target: String,
}

impl FromStr for Endpoint {
    type Err = Diagnostic;

    fn from_str(text: &str) -> Result<Self, Diagnostic> {
        let (url, scheme, destination) = parse_url(text, Scheme::Https)?;
        if !url.username().is_empty() || url.password().is_some() {
            return Err(Diagnostic::new("the URL holds a user name or password").hint("give secrets with `key`"));
        }
        if scheme == Scheme::Http && !destination.host.is_loopback() {
            return Err(Diagnostic::new("plain http would send secrets over the network unencrypted")
                .hint("use https://; http:// works only to localhost, 127.0.0.1 and [::1]"));
        }
        let target = url[url::Position::BeforePath..url::Position::AfterQuery].to_owned();
        Ok(Self { tls: scheme == Scheme::Https, destination, target })
    }
}

impl fmt::Display for Endpoint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let scheme = Scheme::of(self.tls);
        write!(f, "{scheme}://{}{}", self.destination.authority(scheme.default_port()), self.target)
    }
}

/// Where a provider's routes start.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct BaseUrl {
    pub tls: bool,
    pub destination: Destination,
    /// As the user wrote it, less any trailing slash; empty for the built-in providers.
    pub path: String,
}

impl BaseUrl {
    /// The value of the `Host` header.
    pub fn authority(&self) -> String {
        self.destination.authority(Scheme::of(self.tls).default_port())
    }
}

impl FromStr for BaseUrl {
    type Err = Diagnostic;

    fn from_str(text: &str) -> Result<Self, Diagnostic> {
        let Endpoint { tls, destination, target } = text.parse()?;
        if target.contains('?') {
            return Err(Diagnostic::new("a base URL cannot have a query").hint("remove the `?` and what follows it"));
        }
        Ok(Self { tls, destination, path: target.trim_end_matches('/').to_owned() })
    }
}

impl fmt::Display for BaseUrl {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}://{}{}", Scheme::of(self.tls), self.authority(), self.path)
    }
}

/// Reads a URL as people type it, taking `assumed` when it has no scheme. Errors never repeat the text.
pub(crate) fn parse_url(text: &str, assumed: Scheme) -> Result<(Url, Scheme, Destination), Diagnostic> {
    let text = text.trim();
    let url = if text.contains("://") { Url::parse(text) } else { Url::parse(&format!("{assumed}://{text}")) };
    let url = url.map_err(|error| Diagnostic::new(format!("this is not a URL: {error}")))?;
    let scheme: Scheme = url.scheme().parse()?;
    let host = Host::parse(url.host_str().unwrap_or_default())?;
    let port = url.port().unwrap_or(scheme.default_port());
    if port == 0 {
        return Err(crate::host::BadAuthority::Port.into());
    }
    Ok((url, scheme, Destination { host, port }))
}
