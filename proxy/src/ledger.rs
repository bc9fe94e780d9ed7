//! A run's account: reservations are made and settled here, and calls wait here for each other.

use std::sync::Arc;

use parking_lot::Mutex;
use tokio::sync::Notify;
use tollgate_policy::Budget;
use tollgate_policy::money::Nanos;
use tollgate_policy::reservation::{self, Balance, Demand, Exhausted, Grant, Plan};

pub(crate) struct Account {
    state: Mutex<State>,
    settled: Notify,
}

struct State {
    balance: Balance,
    open: usize,
}

pub(crate) enum Outcome {
    Reserved(Reservation),
    /// The demand may fit once its quote is tighter.
    Refine,
    Refused(Exhausted),
}

impl Account {
    pub(crate) fn new(budget: &Budget) -> Arc<Self> {
        let balance = Balance { max_turns: budget.max_turns, max_credits: budget.max_credits, ..Balance::default() };
        Arc::new(Self { state: Mutex::new(State { balance, open: 0 }), settled: Notify::new() })
    }

    pub(crate) fn balance(&self) -> Balance {
        self.state.lock().balance
    }

    /// Waits for as long as only other calls' reservations are in the way.
    pub(crate) async fn reserve(self: &Arc<Self>, demand: &Demand) -> Outcome {
        loop {
            let settled = self.settled.notified();
            match self.try_hold(demand) {
                Plan::Send(grant) => return Outcome::Reserved(Reservation { account: Some(self.clone()), grant }),
                Plan::Refine => return Outcome::Refine,
                Plan::Refuse(exhausted) => return Outcome::Refused(exhausted),
                Plan::Wait => settled.await,
            }
        }
    }

    pub(crate) async fn all_settled(&self) {
        loop {
            let settled = self.settled.notified();
            if self.state.lock().open == 0 {
                return;
            }
            settled.await;
        }
    }

    fn try_hold(&self, demand: &Demand) -> Plan {
        let mut state = self.state.lock();
        let plan = reservation::plan(&state.balance, demand);
        if let Plan::Send(grant) = plan {
            state.balance.hold(grant.hold);
            state.open += 1;
        }
        plan
    }

    fn settle(&self, grant: Grant, charge: Option<Nanos>) -> Balance {
        let mut state = self.state.lock();
        state.balance.settle(grant.hold, charge);
        state.open -= 1;
        let balance = state.balance;
        drop(state);
        self.settled.notify_waiters();
        balance
    }
}

/// Proof that a call is paid for. Dropping it unsettled means that the call was free.
pub(crate) struct Reservation {
    account: Option<Arc<Account>>,
    pub(crate) grant: Grant,
}

impl Reservation {
    /// Returns the balance after the charge.
    pub(crate) fn settle(mut self, charge: Nanos) -> Balance {
        self.account.take().map(|account| account.settle(self.grant, Some(charge))).unwrap_or_default()
    }
}

impl Drop for Reservation {
    fn drop(&mut self) {
        if let Some(account) = self.account.take() {
            account.settle(self.grant, None);
        }
    }
}
