//! One run: a budget, its record, and every task that works for it.

mod authority;
mod caller;
mod deployment;
mod gate;
mod grants;
pub(crate) mod ports;
mod remote_gate;
mod signer;
mod soft_landing;
mod token_history;

use std::sync::atomic::AtomicU64;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use futures_util::future::join_all;
use governor::{DefaultDirectRateLimiter, Quota, RateLimiter};
use tokio::runtime::Handle;
use tokio::sync::{Semaphore, SetOnce};
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;
use tollgate_ledger::{Account, Error as LedgerError, Raise};
use tollgate_net::memory::{BodyMemory, MemoryLimit};
use tollgate_net::wire::Check;

pub use self::authority::Authority;
pub use self::caller::Caller;
use self::deployment::Deployment;
pub use self::gate::{Gate, read_catalog};
use self::grants::Grants;
pub(crate) use self::soft_landing::Notice;
use self::soft_landing::SoftLanding;
use self::token_history::TokenHistory;
use crate::journal::{Journal, Logs, Summary};
use crate::random_text;
use crate::secret::placeholder_for;

/// How long the end of a run waits for a collector.
const SPANS_WITHIN: Duration = Duration::from_secs(2);
/// More connections than this are refused.
const MAX_CONNECTIONS: usize = 16_384;
/// So many of a run's HTTP/2 connections upstream may buffer megabytes of downloads.
const WIDE_WINDOWS: usize = 8;
/// The provider requests of one run that may be in memory at once, in bytes. Further ones wait.
const MAX_BUFFERED: usize = 96 << 20;

/// When its policy changes, by a reload or by `tollgate runs allow`, a run goes on as a new `Run` that shares all but the gate.
#[derive(Clone)]
pub struct Run {
    pub gate: Arc<Gate>,
    pub account: Arc<Account>,
    pub journal: Arc<Journal>,
    pub(crate) limiter: Option<Arc<DefaultDirectRateLimiter>>,
    pub(crate) token_history: Arc<TokenHistory>,
    pub(crate) soft_landing: Arc<SoftLanding>,
    /// For the policy's credentials, in their order.
    pub(crate) placeholders: Vec<String>,
    pub calls: Arc<AtomicU64>,
    pub connections: Arc<Semaphore>,
    overall_connections: Option<Arc<Semaphore>>,
    pub(crate) wide_windows: Arc<Semaphore>,
    buffered: Arc<MemoryLimit>,
    overall_buffered: Option<Arc<MemoryLimit>>,
    pub(crate) grants: Arc<Grants>,
    pub(crate) check: Arc<OnceLock<Check>>,
    pub(crate) successor: SetOnce<Arc<Run>>,
    /// Its clients are shut out, though calls may still be settling.
    pub closed: CancellationToken,
    runtime: Handle,
    tasks: TaskTracker,
    ended: CancellationToken,
}

/// How much of the machine one run may take.
#[derive(Default)]
pub struct RunLimits {
    pub connections: usize,
    pub buffered: usize,
    /// What all runs may take together.
    pub overall_connections: Option<Arc<Semaphore>>,
    pub overall_buffered: Option<Arc<MemoryLimit>>,
}

impl Run {
    /// Must be called inside a Tokio runtime.
    pub fn start(gate: Arc<Gate>, logs: Option<Arc<Logs>>) -> Arc<Self> {
        // Refusals quote it, and agents search those for numbers such as 429.
        let id: String = random_text(64).chars().filter(char::is_ascii_alphabetic).take(16).collect();
        let (account, journal) = (Account::new(&gate.policy.budget), Journal::new(&id, logs));
        let limits = RunLimits { connections: MAX_CONNECTIONS, buffered: MAX_BUFFERED, ..RunLimits::default() };
        Self::open(gate, account, journal, limits)
    }

    pub fn open(gate: Arc<Gate>, account: Arc<Account>, mut journal: Journal, limits: RunLimits) -> Arc<Self> {
        journal.collector = gate.collector.clone();
        Arc::new(Self {
            account,
            journal: Arc::new(journal),
            limiter: limiter_for(&gate),
            token_history: Arc::default(),
            soft_landing: Arc::new(SoftLanding::new(gate.policy.budget.soft_landing == Some(true))),
            placeholders: placeholders_for(&gate),
            calls: Arc::default(),
            connections: Arc::new(Semaphore::new(limits.connections)),
            overall_connections: limits.overall_connections,
            wide_windows: Arc::new(Semaphore::new(WIDE_WINDOWS)),
            buffered: MemoryLimit::new(limits.buffered),
            overall_buffered: limits.overall_buffered,
            grants: Arc::default(),
            check: Arc::default(),
            successor: SetOnce::new(),
            closed: CancellationToken::new(),
            runtime: Handle::current(),
            tasks: TaskTracker::new(),
            ended: CancellationToken::new(),
            gate,
        })
    }

    /// The same run under a reloaded policy.
    pub fn under(&self, gate: Arc<Gate>) -> Arc<Self> {
        let same_rate = gate.policy.budget.requests_per_minute == self.gate.policy.budget.requests_per_minute;
        let same_credentials = gate.policy.credentials == self.gate.policy.credentials;
        let next = Arc::new(Self {
            limiter: if same_rate { self.limiter.clone() } else { limiter_for(&gate) },
            placeholders: if same_credentials { self.placeholders.clone() } else { placeholders_for(&gate) },
            successor: SetOnce::new(),
            gate,
            ..self.clone()
        });
        // Only the latest is ever succeeded.
        let _ = self.successor.set(next.clone());
        next
    }

    pub fn latest(self: &Arc<Self>) -> &Arc<Self> {
        std::iter::successors(Some(self), |run| run.successor.get()).last().unwrap_or(self)
    }

    /// Moves the caps of a run that is in no ledger.
    pub fn top_up(&self, raise: Raise) -> Result<(), LedgerError> {
        self.account.top_up(raise)?;
        self.journal.topped_up(raise);
        self.soft_landing.start_over();
        Ok(())
    }

    /// Ends when a reload brings a gate that `allows` does not hold for.
    pub(crate) async fn withdrawn(&self, allows: impl Fn(&Gate) -> bool) {
        let mut run = self.successor.wait().await;
        while allows(&run.gate) {
            run = run.successor.wait().await;
        }
    }

    /// Has `check` called after each read from a sandbox, and before any of those bytes is acted on. While it says no,
    /// DNS questions get no answer and connections are closed. Set it once, before [`Run::attach`].
    pub fn set_check(&self, check: Check) {
        assert!(self.check.set(check).is_ok(), "a run has only one check");
    }

    /// Tells the run of a variable that the user passed into a sandbox by name. If it is a token, it may upload.
    pub fn note_passed(&self, name: &str, value: &str) {
        self.grants.note_variable(name, value);
    }

    pub fn passes_check(&self) -> bool {
        self.check.get().is_none_or(|check| check())
    }

    pub(crate) fn body_memory(&self) -> BodyMemory {
        BodyMemory::new(&self.buffered, self.overall_buffered.as_ref())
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
        if let Some(collector) = self.journal.collector.clone() {
            // It goes on in its own task, since other runs' spans may be among these.
            let _ =
                tokio::time::timeout(SPANS_WITHIN, self.runtime.spawn(async move { collector.flush().await })).await;
        }
        self.summary()
    }

    /// Runs `work` until it or the run ends.
    pub(crate) fn spawn(&self, work: impl Future<Output: Send> + Send + 'static) {
        self.tasks.spawn_on(self.ended.clone().run_until_cancelled_owned(work), &self.runtime);
    }

    /// Runs the rest of a call whose client has left. It still has a connection upstream, so it takes over the place
    /// that the client's gives up, or the next to come free.
    pub(crate) fn spawn_orphan(&self, work: impl Future<Output: Send> + Send + 'static) {
        let limits = Vec::from_iter([&self.connections].into_iter().chain(&self.overall_connections).cloned());
        self.spawn(async move {
            let counted = async {
                let _permits = join_all(limits.iter().map(|limit| limit.acquire())).await;
                std::future::pending::<()>().await;
            };
            tokio::select! {
                biased;
                () = counted => {}
                _ = work => {}
            }
        });
    }

    /// Runs `work` until it ends or the run's clients are shut out.
    pub(crate) fn spawn_for_client(&self, work: impl Future<Output: Send> + Send + 'static) {
        self.spawn(self.closed.clone().run_until_cancelled_owned(work));
    }
}

fn limiter_for(gate: &Gate) -> Option<Arc<DefaultDirectRateLimiter>> {
    gate.policy.budget.requests_per_minute.map(|rate| Arc::new(RateLimiter::direct(Quota::per_minute(rate))))
}

fn placeholders_for(gate: &Gate) -> Vec<String> {
    gate.credential_values().map(|secret| placeholder_for(&secret)).collect()
}
