//! The ready-made run, whose token the operator chose. Its job has no other way to log in.

use std::sync::atomic::{AtomicU64, Ordering};

use tokio::sync::Mutex;
use tollgate_ledger::{self as ledger, TokenHash};
use tollgate_proxy::host::Secret;

use super::{Cause, Server, api, rules, token};

pub(crate) struct ReadyRun {
    hash: TokenHash,
    /// The ledger's epoch in which it was last known to be stored.
    epoch: AtomicU64,
    id: Mutex<Option<String>>,
}

impl Server {
    /// Starts the ready-made run under the general policy. A restart finds its spend again.
    pub(crate) async fn add_ready_run(&self, token: &str) -> Result<(), Cause> {
        let token = Secret::new(token, None).map_err(|fault| format!("it {fault}"))?;
        let hash = token::hash(token.expose());
        if self.rules().admins.with_token(&hash).is_some() {
            return Err("it is also the admin token, and an agent gets to hold it; use another".into());
        }
        rules::warn_if_short("the run token", token.expose());
        self.ready_run.get_or_init(|| ReadyRun { hash, epoch: u64::MAX.into(), id: Mutex::default() });
        match self.restore_ready_run().await {
            // The server must come up, since the loss is acknowledged through it.
            Err(error) if !error.needs_operator() => Err(error.into()),
            _ => Ok(()),
        }
    }

    /// The operator chose this token, so it is the only one that need not look like a generated one.
    pub(crate) fn is_ready_token(&self, hash: &TokenHash) -> bool {
        self.ready_run.get().is_some_and(|ready| ready.hash == *hash)
    }

    /// Starts the ready-made run again if the ledger has lost it. One that was revoked is not lost.
    pub(crate) async fn restore_ready_run(&self) -> Result<(), ledger::Error> {
        match self.ready_run.get() {
            Some(ready) if ready.epoch.load(Ordering::Acquire) != self.ledger.epoch() => {
                Box::pin(self.store_if_missing(ready)).await
            }
            _ => Ok(()),
        }
    }

    async fn store_if_missing(&self, ready: &ReadyRun) -> Result<(), ledger::Error> {
        let (mut id, epoch) = (ready.id.lock().await, self.ledger.epoch());
        let is_stored = match &*id {
            Some(id) => self.ledger.run(id).await?.is_some(),
            None => false,
        };
        if !is_stored {
            *id = Some(self.ledger.start_run(api::ready_run(self, ready.hash)).await?.id);
            self.tenants.forget(&ready.hash);
        }
        ready.epoch.store(epoch, Ordering::Release);
        Ok(())
    }
}
