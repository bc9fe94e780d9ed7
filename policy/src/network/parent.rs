//! A company's own proxy, through which traffic leaves.

use secrecy::SecretString;

use super::Permit;
use super::list::HostList;
use crate::host::Destination;
use crate::provider::SecretSource;

#[derive(Clone, Debug)]
pub struct ParentProxy {
    pub destination: Destination,
    pub credentials: Option<ParentCredentials>,
    /// Hosts that are dialled directly.
    pub no_proxy: HostList,
}

impl ParentProxy {
    pub fn permit(&self) -> Permit {
        Permit::for_operator(self.destination.clone())
    }
}

/// Either way the secret is `user:password`, for Basic authentication.
#[derive(Clone, Debug)]
pub enum ParentCredentials {
    /// From the proxy's URL, with its escapes decoded.
    Inline(SecretString),
    Source(SecretSource),
}
