//! A run's account: reservations are made and settled here, and calls wait here for each other.

use std::fmt;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::Notify;
use tokio_util::sync::CancellationToken;
use tollgate_policy::Budget;
use tollgate_policy::money::Nanos;
use tollgate_policy::reservation::{self, Balance, Demand, Exhausted, Grant, MAX_CHARGE, Plan};

use super::period::Period;
use super::{Error, local, valkey};

/// How often a waiting call looks whether another run or replica has made room.
const LOOK_AGAIN: Duration = Duration::from_millis(50);

pub struct Account {
    book: Book,
    pub(crate) generation: u64,
    pub(crate) revoked: CancellationToken,
    open: AtomicUsize,
    settled: Notify,
    /// Waiting calls take turns, so that a settlement wakes one of them. Those with hosted tools queue apart.
    queues: [tokio::sync::Mutex<()>; 2],
}

/// Where the balance is kept.
pub(crate) enum Book {
    Alone(Mutex<Balance>),
    Local(local::Handle),
    Valkey(valkey::Handle),
}

/// Finds a hold again in its store.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Ticket {
    /// A hold is settled in the day that it was made in.
    pub(crate) day: Period,
    pub(crate) number: u64,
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
        Self::in_book(Book::Alone(Mutex::new(balance)), 0)
    }

    pub(crate) fn in_book(book: Book, generation: u64) -> Arc<Self> {
        Arc::new(Self {
            book,
            generation,
            revoked: CancellationToken::new(),
            open: AtomicUsize::new(0),
            settled: Notify::new(),
            queues: Default::default(),
        })
    }

    /// As this replica last saw it. [`super::Ledger::run`] asks the store.
    pub fn balance(&self) -> Balance {
        match &self.book {
            Book::Alone(balance) => *balance.lock(),
            Book::Local(handle) => handle.balance(),
            Book::Valkey(handle) => handle.balance(),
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
            match self.book {
                Book::Alone(_) => settled.await,
                _ => drop(tokio::time::timeout(LOOK_AGAIN, settled).await),
            }
        }
    }

    /// `None` if the call must wait.
    pub(crate) async fn try_reserve(self: &Arc<Self>, demand: &Demand) -> Option<Outcome> {
        let attempt = match &self.book {
            Book::Alone(balance) => return self.reserve_alone(&mut balance.lock(), demand),
            Book::Local(handle) => handle.try_reserve(self, demand).await,
            Book::Valkey(handle) => Box::pin(handle.try_reserve(self, demand)).await,
        };
        if let Ok(Some(Outcome::Revoked)) = attempt {
            self.revoked.cancel();
        }
        attempt.unwrap_or_else(|error| Some(Outcome::Unavailable(error)))
    }

    fn reserve_alone(self: &Arc<Self>, balance: &mut Balance, demand: &Demand) -> Option<Outcome> {
        let plan = reservation::plan(balance, demand);
        let Plan::Send(grant) = plan else { return Outcome::without_hold(plan) };
        balance.hold(grant.hold);
        Some(Outcome::Reserved(self.reservation(grant, Ticket::default())))
    }

    pub(crate) fn reservation(self: &Arc<Self>, grant: Grant, ticket: Ticket) -> Reservation {
        self.open.fetch_add(1, Ordering::SeqCst);
        Reservation { account: Some(self.clone()), grant, ticket }
    }

    fn settle(&self, grant: Grant, ticket: Ticket, charge: Option<Nanos>) -> Balance {
        let charge = charge.map(|charge| charge.min(MAX_CHARGE));
        let balance = match &self.book {
            Book::Alone(balance) => {
                let mut balance = balance.lock();
                balance.settle(grant.hold, charge);
                *balance
            }
            Book::Local(handle) => handle.settle(grant.hold, ticket, charge),
            Book::Valkey(handle) => handle.settle(grant.hold, ticket, charge),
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
    ticket: Ticket,
}

impl Reservation {
    /// Returns the balance after the charge. It never waits: the store is told in the background.
    pub fn settle(mut self, charge: Nanos) -> Balance {
        self.account.take().map(|account| account.settle(self.grant, self.ticket, Some(charge))).unwrap_or_default()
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
            account.settle(self.grant, self.ticket, None);
        }
    }
}
