//! One run's reservations on a shared store. A call is planned on the standing last seen, so it usually takes one
//! round trip; the store refuses a hold that no longer fits, and the call is planned again on its answer.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use parking_lot::Mutex;
use redis::Value;
use tokio::sync::oneshot;
use tollgate_policy::money::Nanos;
use tollgate_policy::reservation::{Allowance, Balance, Demand, Grant, Hold, Plan, Standing};

use super::link::{Args, Kind, Link, Op, args, garbled, parse};
use super::{optional, spend_row};
use crate::account::HoldId;
use crate::period::Period;
use crate::store::Holds;
use crate::{Account, Charge, Clock, Error, Outcome, Reservation, RunRecord};

/// After losing the race this often, a call joins the queue.
const ATTEMPTS: usize = 4;

static HOLDS: AtomicU64 = AtomicU64::new(0);

pub(crate) struct Handle(Arc<Run>);

struct Run {
    link: Link,
    clock: Clock,
    id: String,
    scope: String,
    spend_row: String,
    view: Mutex<View>,
}

/// The store's last arg, and what is on its way there.
#[derive(Default)]
struct View {
    stored: Standing,
    /// The holds that have been asked for.
    asked: Balance,
    /// The settlements: `reserved` is what they release, and `spent` what they charge.
    settled: Balance,
}

impl View {
    fn expected(&self) -> Standing {
        let (run, asked, settled) = (self.stored.run, self.asked, self.settled);
        let run = Balance {
            turns: run.turns + settled.turns,
            spent: run.spent + settled.spent,
            reserved_turns: (run.reserved_turns + asked.reserved_turns).saturating_sub(settled.reserved_turns),
            reserved: run.reserved + asked.reserved - settled.reserved,
            ..run
        };
        Standing { run, ..self.stored }
    }
}

/// The store's answer to a question or to a hold.
struct Answer {
    reservation: Option<Reservation>,
    /// `None` if the run is gone.
    generation: Option<u64>,
    standing: Standing,
}

impl Handle {
    pub(super) fn new(link: Link, clock: Clock, record: &RunRecord) -> Self {
        let scope = record.scope.clone().unwrap_or_default();
        let view = View { stored: Standing { run: record.balance, ..Standing::default() }, ..View::default() };
        let (id, spend_row) = (record.id.clone(), spend_row(&scope, &record.labels));
        Self(Arc::new(Run { link, clock, id, scope, spend_row, view: Mutex::new(view) }))
    }
}

impl Holds for Handle {
    fn balance(&self) -> Balance {
        self.0.view.lock().expected().run
    }

    async fn try_reserve(&self, account: &Arc<Account>, demand: &Demand) -> Result<Option<Outcome>, Error> {
        // An old standing must not shorten a reply or refuse a call, and only a refined demand can be shortened.
        let guess = (!demand.refined).then(|| self.0.view.lock().expected().plan(demand));
        let mut grant = if let Some(Plan::Send(grant)) = guess { Some(grant) } else { None };
        for _ in 0..ATTEMPTS {
            self.0.link.health()?;
            let answer = self.0.ask(account, grant).await.map_err(|_| Error::closed())??;
            if answer.generation != Some(account.generation) {
                return Ok(Some(Outcome::Revoked));
            }
            if let Some(reservation) = answer.reservation {
                return Ok(Some(Outcome::Reserved(reservation)));
            }
            match answer.standing.plan(demand) {
                Plan::Send(planned) => grant = Some(planned),
                plan => return Ok(Outcome::without_hold(plan)),
            }
        }
        Ok(None)
    }

    fn settle(&self, hold: Hold, hold_id: HoldId, charge: Option<&Charge<'_>>) -> Balance {
        let charge = charge.map(|charge| charge.credits);
        let (run, turns, spent) =
            (self.0.clone(), u64::from(hold.turn && charge.is_some()), charge.unwrap_or_default());
        let balance = {
            let mut view = self.0.view.lock();
            view.settled.hold(hold);
            view.settled.turns += turns;
            view.settled.spent += spent;
            view.expected().run
        };
        let done = Box::new(move |_| {
            let mut view = run.view.lock();
            view.settled.settle(hold, None);
            view.settled.turns -= turns;
            view.settled.spent -= spent;
            view.stored.run.settle(hold, charge);
        });
        self.0.link.send(Op { args: settlement(hold_id, charge), kind: Kind::Retried, done });
        balance
    }
}

impl Run {
    /// Asks for the standing, and to hold `grant` if there is one. If nobody takes the answer, its reservation is
    /// dropped and so released.
    fn ask(self: &Arc<Self>, account: &Arc<Account>, grant: Option<Grant>) -> oneshot::Receiver<Result<Answer, Error>> {
        let hold_id = HoldId { day: Period::day_of((self.clock)()), number: HOLDS.fetch_add(1, Ordering::Relaxed) };
        let Self { id, scope, spend_row, .. } = &**self;
        let args = match grant {
            None => args!["standing", id, scope, hold_id.day.0],
            Some(Grant { hold, .. }) => {
                self.view.lock().asked.hold(hold);
                let (turn, credits, unbounded) = (u8::from(hold.turn), hold.credits.0, u8::from(hold.unbounded));
                let (number, generation, day) = (hold_id.number, account.generation, hold_id.day.0);
                args!["hold", number, generation, id, scope, day, spend_row, turn, credits, unbounded]
            }
        };
        let (run, account, (sender, answer)) = (self.clone(), account.clone(), oneshot::channel());
        let done = Box::new(move |result| drop(sender.send(run.answered(&account, grant, hold_id, result))));
        self.link.send(Op { args, kind: Kind::Once, done });
        answer
    }

    fn answered(
        &self,
        account: &Arc<Account>,
        grant: Option<Grant>,
        hold_id: HoldId,
        result: Result<Value, Error>,
    ) -> Result<Answer, Error> {
        let mut view = self.view.lock();
        view.asked.settle(grant.map(|grant| grant.hold).unwrap_or_default(), None);
        let (held, generation, standing) = result.and_then(read_answer).inspect_err(|_| {
            // The store may have taken the hold, though its answer was lost.
            if grant.is_some() {
                self.link.send(Op { args: settlement(hold_id, None), kind: Kind::Retried, done: Box::new(drop) });
            }
        })?;
        let granted = grant.filter(|_| held);
        view.stored = standing;
        view.stored.run.hold(granted.map(|grant| grant.hold).unwrap_or_default());
        Ok(Answer { reservation: granted.map(|grant| account.reservation(grant, hold_id)), generation, standing })
    }
}

fn settlement(hold_id: HoldId, charge: Option<Nanos>) -> Args {
    args!["settle", hold_id.number, optional(charge.map(|charge| charge.0))]
}

/// The layout is that of `standing` in `holds.lua`.
fn read_answer(value: Value) -> Result<(bool, Option<u64>, Standing), Error> {
    let (held, numbers): (bool, Vec<i64>) = parse(value)?;
    let numbers = <[i64; 21]>::try_from(numbers).map_err(|_| garbled())?.map(|number| u64::try_from(number).ok());
    let count = |index: usize| numbers[index].unwrap_or_default();
    let [run, scope_day, scope_month, overall_day, overall_month] = [6, 9, 12, 15, 18].map(|at| Allowance {
        cap: numbers[at].map(Nanos),
        spent: Nanos(count(at + 1)),
        reserved: Nanos(count(at + 2)),
    });
    let run = Balance {
        max_turns: numbers[2],
        turns: count(3),
        reserved_turns: count(4),
        unbounded_call_open: count(5) > 0,
        max_credits: run.cap,
        spent: run.spent,
        reserved: run.reserved,
    };
    let (scope, overall) = ([scope_day, scope_month], [overall_day, overall_month]);
    Ok((held, numbers[0], Standing { run, scope, overall, frozen: count(1) > 0 }))
}
