//! A run's stay in this replica's memory, from its first call until it is revoked, expired or idle.

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use jiff::Timestamp;
use parking_lot::Mutex;
use tollgate_ledger::RunRecord;
use tollgate_proxy::Run;
use tollgate_proxy::host::RunLimits;

use super::{Origin, Tenant};
use crate::Server;
use crate::activity::Owner;

/// A run leaves memory after this many client time-outs without a connection.
const IDLE_TIMEOUTS: u32 = 5;
/// For the calls of a run that has ended to report their usage.
const SETTLING_TIME: Duration = Duration::from_secs(900);

impl Server {
    /// Called with the tables locked, so that a reload cannot pass between reading the rules and listing the run.
    pub(super) fn admit(self: &Arc<Self>, record: &RunRecord, origin: &Origin) -> Option<Arc<Tenant>> {
        let gate = self.rules().admission(origin)?.policy.gate.clone();
        let room = RunLimits {
            connections: self.limits.run_connections,
            buffered: self.limits.run_buffered,
            overall_connections: Some(self.limits.connections.clone()),
            overall_buffered: Some(self.limits.buffered.clone()),
        };
        let metrics = self.metrics.for_run(record, self.rules().settings.max_metric_repositories as usize);
        let has_news = metrics.has_news.clone();
        let journal = self.journal_of(record).with_metrics(metrics);
        let run = Run::open(gate, self.ledger.account(record), journal, room);
        // Other replicas number this run's calls too, and an id must not come twice.
        run.calls.store(self.ledger.now().as_microsecond().unsigned_abs(), Ordering::Relaxed);
        let tenant = Arc::new(Tenant {
            id: record.id.clone(),
            attribution: super::attribution(record),
            owner: Mutex::new(Owner {
                scope: record.scope.clone().unwrap_or_default(),
                workflow: record.labels.get("workflow").cloned().unwrap_or_default(),
                ..Owner::default()
            }),
            origin: Mutex::new(origin.clone()),
            has_news,
            stored_details: Default::default(),
            details_stored_at: Mutex::default(),
            run: Mutex::new(run),
            connections: Arc::default(),
            own_keys: Mutex::default(),
            tokens: Mutex::default(),
            was_used: true.into(),
        });
        tokio::spawn(self.clone().host(tenant.clone(), record.generation, record.expires_at));
        Some(tenant)
    }

    /// Keeps a run until it is revoked, expired or idle.
    async fn host(self: Arc<Self>, tenant: Arc<Tenant>, generation: u64, expires_at: Timestamp) {
        let (account, closed) = {
            let run = tenant.run();
            (run.account.clone(), run.closed.clone())
        };
        tokio::select! {
            () = account.revoked() => {}
            () = closed.cancelled() => {}
            () = self.expiry(&tenant.id, expires_at) => {}
            () = self.idleness(&tenant) => {}
        }
        tenant.close();
        tenant.run().finish(SETTLING_TIME).await;
        self.store_details(&tenant).await;
        let (mut tables, key) = (self.tenants.tables.lock(), (tenant.id.clone(), generation));
        for hash in tenant.tokens.lock().iter() {
            if tables.by_token.get(hash).is_some_and(|session| Arc::ptr_eq(&session.tenant, &tenant)) {
                tables.by_token.remove(hash);
            }
        }
        if tables.by_run.get(&key).is_some_and(|listed| Arc::ptr_eq(listed, &tenant)) {
            tables.by_run.remove(&key);
        }
    }

    /// Ends when the last of the run's tokens has. It may have logged in again, on any replica.
    async fn expiry(&self, id: &str, mut expires_at: Timestamp) {
        while let Ok(left) = Duration::try_from(expires_at.duration_since(self.ledger.now())) {
            tokio::time::sleep(left).await;
            if let Ok(Some(record)) = self.ledger.run(id).await {
                expires_at = record.expires_at;
            }
        }
    }

    async fn idleness(&self, tenant: &Tenant) {
        loop {
            // Read apart, so that the sleep does not keep replaced rules and their connections alive.
            let timeout = self.rules().settings.client_timeout * IDLE_TIMEOUTS;
            tokio::time::sleep(timeout).await;
            let _tables = self.tenants.tables.lock();
            if !tenant.was_used.swap(false, Ordering::Relaxed) && tenant.connections.is_empty() {
                return tenant.close();
            }
        }
    }
}
