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

type Lookup = Result<Arc<[IpAddr]>, Refusal>;

#[derive(Default)]
pub(super) struct Resolver {
    recent: Mutex<HashMap<Host, (Instant, Lookup)>>,
}

impl Resolver {
    pub(super) async fn resolve(&self, host: &Host, patience: Duration) -> Lookup {
        if let Host::Ip(address) = host {
            return Ok([*address].into());
        }
        if let Some((_, answer)) = self.recent.lock().get(host).filter(|(expiry, _)| Instant::now() < *expiry) {
            return answer.clone();
        }
        let failed = |cause: &dyn std::fmt::Display| {
            Refusal::new(Code::DnsFailed, format_args!("the name {host} could not be resolved: {cause}."))
        };
        let (answer, keep) = match tokio::time::timeout(patience, tokio::net::lookup_host((host.to_string(), 0))).await
        {
            Ok(Ok(found)) => (Ok(found.map(|address| address.ip()).collect()), KEEP_ANSWER),
            Ok(Err(error)) => (Err(failed(&error)), KEEP_FAILURE),
            Err(_) => (Err(failed(&"the resolver did not answer")), KEEP_ANSWER),
        };
        let mut recent = self.recent.lock();
        if recent.len() >= MAX_KEPT {
            recent.clear();
        }
        recent.insert(host.clone(), (Instant::now() + keep, answer.clone()));
        answer
    }
}
