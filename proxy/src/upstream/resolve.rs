//! Names to addresses, by the system's resolver.

use std::collections::HashMap;
use std::net::IpAddr;
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use tollgate_policy::Code;
use tollgate_policy::host::Host;

use crate::refusal::Refusal;

/// The system's resolver gives no lifetime, so answers are kept only briefly.
const KEEP_ANSWER: Duration = Duration::from_secs(10);
const KEEP_FAILURE: Duration = Duration::from_secs(1);
const MAX_KEPT: usize = 1024;

/// A lookup that only warns of a private address, for a name that the next proxy resolves.
pub(super) const ADVISORY_PATIENCE: Duration = Duration::from_secs(1);

#[derive(Clone)]
struct Lookup {
    ended: Instant,
    timed_out: bool,
    addresses: Result<Arc<[IpAddr]>, Refusal>,
}

impl Lookup {
    /// Behind a parent proxy outside names often get no answer at all, so an advisory lookup does not wait again at once.
    fn serves(&self, patience: Duration, now: Instant) -> bool {
        let lasts = self.addresses.is_ok() || (self.timed_out && patience <= ADVISORY_PATIENCE);
        now - self.ended < if lasts { KEEP_ANSWER } else { KEEP_FAILURE }
    }
}

#[derive(Default)]
pub(super) struct Resolver {
    recent: Mutex<HashMap<Host, Lookup>>,
}

impl Resolver {
    pub(super) async fn resolve(&self, host: &Host, patience: Duration) -> Result<Arc<[IpAddr]>, Refusal> {
        if let Host::Ip(address) = host {
            return Ok([*address].into());
        }
        if let Some(lookup) = self.recent.lock().get(host).filter(|lookup| lookup.serves(patience, Instant::now())) {
            return lookup.addresses.clone();
        }
        let found = tokio::time::timeout(patience, tokio::net::lookup_host((host.to_string(), 0))).await;
        let timed_out = found.is_err();
        let addresses = found.unwrap_or_else(|_| Err(std::io::Error::other("the resolver did not answer")));
        let addresses = addresses.map(|found| found.map(|address| address.ip()).collect()).map_err(|cause| {
            Refusal::new(Code::DnsFailed, format_args!("the name {host} could not be resolved: {cause}."))
        });
        let mut recent = self.recent.lock();
        if recent.len() >= MAX_KEPT {
            recent.clear();
        }
        recent.insert(host.clone(), Lookup { ended: Instant::now(), timed_out, addresses: addresses.clone() });
        addresses
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_lookup_that_timed_out_fails_connections_no_longer_than_other_failures_do() {
        let lookup =
            Lookup { ended: Instant::now(), timed_out: true, addresses: Err(Refusal::new(Code::DnsFailed, "")) };
        let serves = |patience, later| lookup.serves(patience, lookup.ended + later);
        assert!(serves(10 * ADVISORY_PATIENCE, KEEP_FAILURE / 2) && !serves(10 * ADVISORY_PATIENCE, KEEP_FAILURE));
        assert!(serves(ADVISORY_PATIENCE, KEEP_FAILURE));
    }
}
