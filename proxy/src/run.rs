//! One run: a budget, its record, and every task that works for it.

use std::net::IpAddr;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::time::Duration;

use governor::{DefaultDirectRateLimiter, Quota, RateLimiter};
use tokio::runtime::Handle;
use tokio::sync::Semaphore;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use crate::egress::placeholder_for;
use crate::gate::Gate;
use crate::journal::{Journal, Logs, Summary};
use crate::ledger::Account;
use crate::provider::{Anchors, Landing};
use crate::secret::random_text;

/// More connections than this are refused.
pub(crate) const MAX_CONNECTIONS: usize = 16_384;
/// The provider requests of one run that may be in memory at once, in bytes. Further ones wait.
pub(crate) const MAX_BUFFERED: usize = 512 << 20;

pub struct Run {
    pub(crate) gate: Arc<Gate>,
    pub(crate) account: Arc<Account>,
    pub(crate) journal: Journal,
    pub(crate) limiter: Option<DefaultDirectRateLimiter>,
    pub(crate) anchors: Anchors,
    pub(crate) landing: Landing,
    /// For the policy's credentials, in their order.
    pub(crate) placeholders: Vec<String>,
    pub(crate) calls: AtomicU64,
    pub(crate) connections: Arc<Semaphore>,
    pub(crate) buffered: Arc<Semaphore>,
    runtime: Handle,
    tasks: TaskTracker,
    ended: CancellationToken,
}

/// A run, as seen from one of its connections.
#[derive(Clone)]
pub(crate) struct Visitor {
    pub(crate) run: Arc<Run>,
    pub(crate) client: IpAddr,
}

impl Run {
    /// Must be called inside a Tokio runtime.
    pub fn start(gate: Arc<Gate>, logs: Option<Arc<Logs>>) -> Arc<Self> {
        let id = random_text(16);
        let budget = gate.policy.budget;
        Arc::new(Self {
            account: Account::new(&budget),
            journal: Journal::new(&id, logs),
            limiter: budget.requests_per_minute.map(|rate| RateLimiter::direct(Quota::per_minute(rate))),
            anchors: Anchors::default(),
            landing: Landing::new(budget.soft_landing == Some(true)),
            placeholders: gate.credential_values().map(|secret| placeholder_for(&secret)).collect(),
            calls: AtomicU64::new(0),
            connections: Arc::new(Semaphore::new(MAX_CONNECTIONS)),
            buffered: Arc::new(Semaphore::new(MAX_BUFFERED)),
            runtime: Handle::current(),
            tasks: TaskTracker::new(),
            ended: CancellationToken::new(),
            gate,
        })
    }

    pub fn gate(&self) -> &Arc<Gate> {
        &self.gate
    }

    pub fn summary(&self) -> Summary {
        self.journal.summary(&self.account.balance())
    }

    /// Gives calls in flight up to `grace` to report their usage, then closes every connection. A call that is cut
    /// off is charged an estimate.
    pub async fn finish(&self, grace: Duration) -> Summary {
        let _ = tokio::time::timeout(grace, self.account.all_settled()).await;
        self.ended.cancel();
        self.tasks.close();
        self.tasks.wait().await;
        self.summary()
    }

    /// Runs `work` until it or the run ends.
    pub(crate) fn spawn(&self, work: impl Future<Output: Send> + Send + 'static) {
        self.tasks
            .spawn_on(self.ended.clone().run_until_cancelled_owned(async move { drop(work.await) }), &self.runtime);
    }
}

impl<F: Future<Output: Send> + Send + 'static> hyper::rt::Executor<F> for Visitor {
    fn execute(&self, work: F) {
        self.run.spawn(work);
    }
}
