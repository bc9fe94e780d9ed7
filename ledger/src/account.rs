//! A run's account: reservations are made and settled here, and calls wait here for each other.

use std::fmt;
use std::num::NonZeroU32;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering};
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::Notify;
use tokio_util::sync::CancellationToken;
use tollgate_policy::Budget;

use tollgate_policy::reservation::{self, Balance, Demand, Exhausted, Grant, MAX_CHARGE, Plan};

use super::period::Period;
use super::store::Holds;
use super::{Charge, Error, local, valkey};

/// How often a waiting call looks whether another run or replica has made room.
const POLL_EVERY: Duration = Duration::from_millis(50);

pub struct Account {
    pub(crate) backend: Backend,
    pub(crate) generation: u64,
    pub(crate) revoked: CancellationToken,
    /// Turns in a row that read nothing from the prompt cache.
    pub(crate) cache_misses: AtomicU64,
    open: AtomicUsize,
    pub(crate) settled: Notify,
    /// Waiting calls take turns, so that a settlement wakes one of them. Those with hosted tools queue apart.
    queues: [tokio::sync::Mutex<()>; 2],
}

/// Where the balance is kept.
pub(crate) enum Backend {
    Standalone(Mutex<Balance>),
    Local(local::Handle),
    Valkey(valkey::Handle),
}

/// Finds a hold again in its store.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct HoldId {
    /// A hold is settled in the day that it was made in.
    pub(crate) day: Period,
    pub(crate) number: u64,
}

/// What all replicas know of a run, besides its balance.
#[derive(Default)]
pub struct SharedState {
    /// How long until the run's rate limit allows this request, if it does not now.
    pub retry_after: Option<Duration>,
    /// All that was given to [`Account::share_notice`].
    pub notices: Vec<String>,
}

#[derive(Debug)]
pub enum Outcome {
    Reserved(Reservation),
    /// The demand may fit once its quote is tighter.
    Refine,
    Refused(Exhausted),
    Revoked,
    Unavailable(Error),
}

impl Outcome {
    /// The outcome of a plan that holds nothing, or `None` if the call must wait.
    pub(crate) fn without_hold(plan: Plan) -> Option<Self> {
        match plan {
            Plan::Refine => Some(Self::Refine),
            Plan::Refuse(limit) => Some(Self::Refused(limit)),
            Plan::Wait | Plan::Send(_) => None,
        }
    }
}

impl Account {
    /// An account outside any ledger, for a run that ends with its process.
    pub fn new(budget: &Budget) -> Arc<Self> {
        let balance = Balance { max_turns: budget.max_turns, max_credits: budget.max_credits, ..Balance::default() };
        Self::with_backend(Backend::Standalone(Mutex::new(balance)), 0)
    }

    pub(crate) fn with_backend(backend: Backend, generation: u64) -> Arc<Self> {
        Arc::new(Self {
            backend,
            generation,
            revoked: CancellationToken::new(),
            cache_misses: AtomicU64::new(0),
            open: AtomicUsize::new(0),
            settled: Notify::new(),
            queues: Default::default(),
        })
    }

    /// As this replica last saw it. [`super::Ledger::run`] asks the store.
    pub fn balance(&self) -> Balance {
        match &self.backend {
            Backend::Standalone(balance) => *balance.lock(),
            Backend::Local(handle) => handle.balance(),
            Backend::Valkey(handle) => handle.balance(),
        }
    }

    /// How many turns in a row have read nothing from the prompt cache.
    pub fn cache_misses(&self) -> u64 {
        self.cache_misses.load(Ordering::Relaxed)
    }

    /// Counts a request against `per_minute` on all replicas, and brings the balance and the cache misses up to date.
    /// It takes a round trip, and is `None` where no other replica could know better.
    pub async fn catch_up(&self, per_minute: Option<NonZeroU32>) -> Result<Option<SharedState>, Error> {
        let Backend::Valkey(handle) = &self.backend else { return Ok(None) };
        Box::pin(handle.catch_up(self, per_minute)).await.map(Some)
    }

    /// Tells the other replicas of a notice that the model was sent. It must be one line.
    pub fn share_notice(&self, notice: &str) {
        if let Backend::Valkey(handle) = &self.backend {
            handle.share_notice(notice);
        }
    }

    /// True within a second of the run being revoked on any replica. It costs no look-up.
    pub fn is_revoked(&self) -> bool {
        self.revoked.is_cancelled()
    }

    pub async fn revoked(&self) {
        self.revoked.cancelled().await;
    }

    /// Waits for as long as only other calls' reservations are in the way.
    pub async fn reserve(self: &Arc<Self>, demand: &Demand) -> Outcome {
        match self.try_reserve(demand).await {
            Some(outcome) => outcome,
            None => Box::pin(self.wait_to_reserve(demand)).await,
        }
    }

    /// Waits for the reservations that were made through this account.
    pub async fn all_settled(&self) {
        loop {
            let settled = self.settled.notified();
            if self.open.load(Ordering::SeqCst) == 0 {
                return;
            }
            settled.await;
        }
    }

    async fn wait_to_reserve(self: &Arc<Self>, demand: &Demand) -> Outcome {
        let _first = self.queues[usize::from(demand.unbounded)].lock().await;
        loop {
            let settled = self.settled.notified();
            if let Some(outcome) = self.try_reserve(demand).await {
                return outcome;
            }
            match self.backend {
                Backend::Standalone(_) => settled.await,
                _ => drop(tokio::time::timeout(POLL_EVERY, settled).await),
            }
        }
    }

    /// `None` if the call must wait.
    pub(crate) async fn try_reserve(self: &Arc<Self>, demand: &Demand) -> Option<Outcome> {
        let attempt = match &self.backend {
            Backend::Standalone(balance) => return self.reserve_standalone(&mut balance.lock(), demand),
            Backend::Local(handle) => handle.try_reserve(self, demand).await,
            Backend::Valkey(handle) => Box::pin(handle.try_reserve(self, demand)).await,
        };
        if let Ok(Some(Outcome::Revoked)) = attempt {
            self.revoked.cancel();
        }
        attempt.unwrap_or_else(|error| Some(Outcome::Unavailable(error)))
    }

    fn reserve_standalone(self: &Arc<Self>, balance: &mut Balance, demand: &Demand) -> Option<Outcome> {
        let plan = reservation::plan(balance, demand);
        let Plan::Send(grant) = plan else { return Outcome::without_hold(plan) };
        balance.hold(grant.hold);
        Some(Outcome::Reserved(self.reservation(grant, HoldId::default())))
    }

    pub(crate) fn reservation(self: &Arc<Self>, grant: Grant, hold_id: HoldId) -> Reservation {
        self.open.fetch_add(1, Ordering::SeqCst);
        Reservation { account: Some(self.clone()), grant, hold_id }
    }

    fn settle(&self, grant: Grant, hold_id: HoldId, charge: Option<&Charge<'_>>) -> Balance {
        match charge.filter(|_| grant.hold.turn).and_then(Charge::missed_cache) {
            Some(true) => drop(self.cache_misses.fetch_add(1, Ordering::Relaxed)),
            Some(false) => self.cache_misses.store(0, Ordering::Relaxed),
            None => {}
        }
        let balance = match &self.backend {
            Backend::Standalone(balance) => {
                let mut balance = balance.lock();
                balance.settle(grant.hold, charge.map(|charge| charge.credits));
                *balance
            }
            Backend::Local(handle) => handle.settle(grant.hold, hold_id, charge),
            Backend::Valkey(handle) => handle.settle(grant.hold, hold_id, charge),
        };
        self.open.fetch_sub(1, Ordering::SeqCst);
        self.settled.notify_waiters();
        balance
    }
}

/// Proof that a call is paid for. Dropping it unsettled means that the call was free.
pub struct Reservation {
    account: Option<Arc<Account>>,
    pub grant: Grant,
    hold_id: HoldId,
}

impl Reservation {
    /// Returns the balance after the charge. It never waits: the store is told in the background.
    pub fn settle<'a>(mut self, charge: impl Into<Charge<'a>>) -> Balance {
        let mut charge = charge.into();
        charge.credits = charge.credits.min(MAX_CHARGE);
        self.account.take().map(|account| account.settle(self.grant, self.hold_id, Some(&charge))).unwrap_or_default()
    }
}

impl fmt::Debug for Reservation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.grant.fmt(f)
    }
}

impl Drop for Reservation {
    fn drop(&mut self) {
        if let Some(account) = self.account.take() {
            account.settle(self.grant, self.hold_id, None);
        }
    }
}
