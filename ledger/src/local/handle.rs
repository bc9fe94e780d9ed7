//! One run's reservations on a local store. A call is decided in memory, and then waits for the group commit.

use std::sync::Arc;

use tollgate_policy::reservation::{Balance, Demand, Hold, Plan};

use super::tables;
use super::writer::Shared;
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
    /// The outcome stands once the batch with this number is written.
    AfterBatch(u64, Outcome),
}

impl Handle {
    fn hold(&self, account: &Arc<Account>, demand: &Demand) -> Result<Attempt, Error> {
        let now = (self.shared.clock)();
        let day = Period::day_of(now);
        let mut state = self.shared.state.lock();
        if state.closing {
            return Err(Error::closed());
        }
        let Some(generation) = state.balances.run(self.number).generation else { return Ok(Attempt::NotLoaded) };
        if generation != account.generation || account.is_revoked() {
            return Ok(Attempt::Decided(Some(Outcome::Revoked)));
        }
        let plan = state.balances.reserve(self.number, demand, day, now);
        let Plan::Send(grant) = plan else { return Ok(Attempt::Decided(Outcome::without_hold(plan))) };
        let reserved = Outcome::Reserved(account.reservation(grant, HoldId { day, number: 0 }));
        if state.balances.run(self.number).is_covered(day) {
            return Ok(Attempt::Decided(Some(reserved)));
        }
        self.shared.commit_soon(&mut state);
        Ok(Attempt::AfterBatch(state.batches + 1, reserved))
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
            Attempt::Decided(outcome) => Ok(outcome),
            Attempt::AfterBatch(batch, outcome) => Box::pin(self.shared.written(batch)).await.map(|()| Some(outcome)),
        }
    }

    fn settle(&self, hold: Hold, id: HoldId, charge: Option<&Charge<'_>>) -> Balance {
        let mut state = self.shared.state.lock();
        let was_idle = !state.balances.has_changes();
        let run = state.balances.settle(self.number, hold, id.day, charge);
        let balance = run.balance;
        if !run.is_busy() || was_idle {
            self.shared.commit_soon(&mut state);
        }
        balance
    }
}

impl Drop for Handle {
    fn drop(&mut self) {
        self.shared.state.lock().balances.run(self.number).handles -= 1;
    }
}
