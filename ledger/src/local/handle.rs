//! One run's reservations on a local store. A call is decided in memory, and written to the call log.

use std::sync::Arc;

use tollgate_net::scheduler::give_way;
use tollgate_policy::reservation::{Balance, Demand, Hold, Plan};

use super::tables;
use super::writer::{Shared, State};
use crate::account::HoldId;
use crate::period::Period;
use crate::store::Holds;
use crate::{Account, Charge, Error, Outcome};

/// Keeps one run's balance in memory for as long as it exists.
pub(crate) struct Handle {
    pub(super) shared: Arc<Shared>,
    pub(super) id: String,
    pub(super) number: u64,
}

enum Attempt {
    /// The run must be read from the database first.
    NotLoaded,
    /// `None` if the call must wait.
    Decided(Option<Outcome>),
}

impl Handle {
    fn hold(&self, account: &Arc<Account>, demand: &Demand) -> Result<Attempt, Error> {
        let day = Period::day_of((self.shared.clock)());
        let mut state = self.shared.state.lock();
        state.health()?;
        let Some(generation) = state.balances.run(self.number).generation else { return Ok(Attempt::NotLoaded) };
        if generation != account.generation || account.is_revoked() {
            return Ok(Attempt::Decided(Some(Outcome::Revoked)));
        }
        let (plan, entry) = state.balances.reserve(self.number, demand, day);
        if let Some((log, entry)) = state.call_log.as_mut().zip(entry) {
            log.append(&entry, None);
        }
        let Plan::Send(grant) = plan else { return Ok(Attempt::Decided(Outcome::without_hold(plan))) };
        Ok(Attempt::Decided(Some(Outcome::Reserved(account.reservation(grant, HoldId { day, number: 0 })))))
    }
}

impl Holds for Handle {
    fn balance(&self) -> Balance {
        self.shared.state.lock().balances.run(self.number).balance
    }

    async fn try_reserve(&self, account: &Arc<Account>, demand: &Demand) -> Result<Option<Outcome>, Error> {
        let mut attempt = self.hold(account, demand)?;
        if let Attempt::NotLoaded = attempt {
            let id = self.id.clone();
            Box::pin(self.shared.records(move |db| tables::run(db, &id))).await?;
            attempt = self.hold(account, demand)?;
        }
        match attempt {
            // The database no longer has the run.
            Attempt::NotLoaded => Ok(Some(Outcome::Revoked)),
            Attempt::Decided(outcome @ Some(Outcome::Reserved(_))) => {
                // Other calls that are ready make their holds meanwhile, and one write serves them all.
                give_way().await;
                let flushed = self.shared.state.lock().flush();
                flushed.map(|()| outcome)
            }
            Attempt::Decided(outcome) => Ok(outcome),
        }
    }

    fn settle(&self, hold: Hold, id: HoldId, charge: Option<&Charge<'_>>) -> Balance {
        let mut state = self.shared.state.lock();
        let State { balances, call_log, .. } = &mut *state;
        let (balance, entry, used) = balances.settle(self.number, hold, id.day, charge);
        call_log.iter_mut().for_each(|log| log.append(&entry, used));
        if !std::mem::replace(&mut state.is_flush_due, true) {
            drop(state);
            let shared = self.shared.clone();
            self.shared.runtime.spawn(async move {
                give_way().await;
                let mut state = shared.state.lock();
                state.is_flush_due = false;
                // A failure is kept in the state, and refuses later calls.
                let _ = state.flush();
            });
        }
        balance
    }
}

impl Drop for Handle {
    fn drop(&mut self) {
        self.shared.state.lock().balances.run(self.number).handles -= 1;
    }
}
