//! One run's reservations on a shared store. A call is planned on the standing last seen, so it usually takes one
//! round trip; the store refuses a hold that no longer fits, and the call is planned again on its answer.

use std::num::NonZeroU32;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::time::Duration;

use parking_lot::Mutex;
use redis::Value;
use tokio::sync::oneshot;
use tollgate_policy::reservation::{Balance, Demand, Grant, Hold, Plan, Standing};

use super::layout::spend_row;
use super::link::{Kind, Link, Op};
use super::protocol::{Args, args, from_json, optional, parse};
use super::standing::StoredStanding;
use crate::account::HoldId;
use crate::period::Period;
use crate::store::Holds;
use crate::{Account, Charge, Clock, Error, Outcome, Reservation, RunRecord, SharedState, Usage};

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
    /// Cache misses cost the store a write, so they are counted there only once somebody has asked.
    shares_cache_misses: AtomicBool,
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
        Self(Arc::new(Run {
            link,
            clock,
            id,
            scope,
            spend_row,
            view: Mutex::new(view),
            shares_cache_misses: false.into(),
        }))
    }

    pub(crate) async fn catch_up(
        &self,
        account: &Account,
        per_minute: Option<NonZeroU32>,
    ) -> Result<SharedState, Error> {
        let (run, (sender, answer)) = (self.0.clone(), oneshot::channel());
        run.link.health()?;
        run.shares_cache_misses.store(true, Ordering::Relaxed);
        let rate = optional(per_minute.map(|rate| rate.get().into()));
        let args = args!["catch_up", run.id, run.scope, Period::day_of((run.clock)()).0, rate];
        // The view must take in answers in their order, which only this callback keeps.
        let done = Box::new(move |result: Result<Value, Error>| {
            let _ = sender.send(result.and_then(parse).and_then(
                |(standing, wait, misses, notices): (Value, u64, u64, String)| {
                    run.view.lock().stored = read_standing(standing)?.standing();
                    Ok((wait, misses, notices))
                },
            ));
        });
        self.0.link.send(Op { args, kind: Kind::Once, done });
        let (wait, cache_misses, notices) = answer.await.map_err(|_| Error::closed())??;
        account.cache_misses.store(cache_misses, Ordering::Relaxed);
        let retry_after = (wait > 0).then(|| Duration::from_millis(wait));
        Ok(SharedState { retry_after, notices: notices.lines().map(str::to_owned).collect() })
    }

    pub(crate) fn share_notice(&self, notice: &str) {
        self.0.link.send(Op {
            args: args!["share_notice", self.0.id, notice],
            kind: Kind::Retried,
            done: Box::new(drop),
        });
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
        let args = charge.map_or_else(|| release(hold_id), |charge| self.0.settlement(hold, hold_id, charge));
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
        self.0.link.send(Op { args, kind: Kind::Retried, done });
        balance
    }
}

impl Run {
    fn settlement(&self, hold: Hold, hold_id: HoldId, charge: &Charge<'_>) -> Args {
        let Usage {
            input_tokens: input,
            cache_read_tokens: read,
            cache_write_tokens: written,
            output_tokens: output,
            spent,
            estimated,
            ..
        } = charge.usage(hold.turn);
        let (number, provider, model) = (hold_id.number, charge.provider, charge.short_model());
        let mut args = args!["settle", number, spent.0, provider, model, input, read, written, output, estimated.0];
        let is_counted = hold.turn && self.shares_cache_misses.load(Ordering::Relaxed);
        args.extend(charge.missed_cache().filter(|_| is_counted).map(|missed| missed.to_string()));
        args
    }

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
        let stored = result.and_then(read_standing).inspect_err(|_| {
            // The store may have taken the hold, though its answer was lost.
            if grant.is_some() {
                self.link.send(Op { args: release(hold_id), kind: Kind::Retried, done: Box::new(drop) });
            }
        })?;
        let (granted, generation, standing) = (grant.filter(|_| stored.held), stored.generation(), stored.standing());
        view.stored = standing;
        view.stored.run.hold(granted.map(|grant| grant.hold).unwrap_or_default());
        Ok(Answer { reservation: granted.map(|grant| account.reservation(grant, hold_id)), generation, standing })
    }
}

/// The settlement of a call that was free.
fn release(hold_id: HoldId) -> Args {
    args!["settle", hold_id.number]
}

fn read_standing(value: Value) -> Result<StoredStanding, Error> {
    from_json(&parse::<String>(value)?)
}
