//! The balances of the runs in use and of current periods. Calls are decided here, in memory, and stored behind.

use std::collections::{BTreeMap, HashMap};

use jiff::Timestamp;
use tollgate_policy::money::Nanos;
use tollgate_policy::reservation::{Allowance, Balance, Demand, Hold, Plan, Standing};

use super::journal::Entry;
use super::pace::{Amount, Pace};
use crate::period::{Period, Totals};
use crate::{OVERALL, PeriodCaps, RunRecord};

#[derive(Default)]
pub(super) struct Balances {
    /// By number.
    runs: BTreeMap<u64, OpenRun>,
    scopes: Vec<Scope>,
    scope_index: HashMap<String, usize>,
    /// Runs that have changed since they were last stored.
    changed: Vec<u64>,
}

#[derive(Default)]
pub(super) struct Scope {
    pub(super) frozen: bool,
    pub(super) periods: BTreeMap<Period, Totals>,
}

impl Scope {
    /// The day's and the month's.
    pub(super) fn allowances(&self, day: Period, caps: PeriodCaps) -> [Allowance; 2] {
        let totals = |period| self.periods.get(&period).copied().unwrap_or_default();
        [totals(day).under(caps.daily), totals(day.month()).under(caps.monthly)]
    }
}

#[derive(Default)]
pub(super) struct OpenRun {
    pub(super) balance: Balance,
    /// `None` until the run has been read from the database, and once it has been pruned.
    pub(super) generation: Option<u64>,
    pub(super) handles: usize,
    /// Its own scope and the overall one, as indexes.
    scopes: [Option<(usize, PeriodCaps)>; 2],
    /// One for each day with something held or not yet stored. Only around midnight are there two.
    days: Vec<Entry>,
    /// How much the run can have spent and reserved, with calls of this day, that a crash would not forget.
    stored: (Period, Amount),
    pace: Pace,
    changed: bool,
}

impl OpenRun {
    fn held(&self) -> Amount {
        Amount { turns: self.balance.reserved_turns, credits: self.balance.reserved }
    }

    fn used(&self) -> Amount {
        Amount { turns: self.balance.turns, credits: self.balance.spent } + self.held()
    }

    /// Whether the database already covers all that the run has spent and reserved.
    pub(super) fn is_covered(&self, day: Period) -> bool {
        self.stored.0 == day && self.stored.1.covers(self.used())
    }

    pub(super) fn is_busy(&self) -> bool {
        self.pace.is_busy()
    }

    fn standing(&self, scopes: &[Scope], day: Period) -> Standing {
        let periods = |of: usize| self.scopes[of].map(|(index, caps)| scopes[index].allowances(day, caps));
        Standing {
            run: self.balance,
            scope: periods(0).unwrap_or_default(),
            overall: periods(1).unwrap_or_default(),
            frozen: self.scopes.iter().flatten().any(|(index, _)| scopes[*index].frozen),
        }
    }

    fn each_total(&self, scopes: &mut [Scope], day: Period, change: impl Fn(&mut Totals)) {
        for (index, _) in self.scopes.iter().flatten() {
            for period in day.and_month() {
                change(scopes[*index].periods.entry(period).or_default());
            }
        }
    }

    fn entry(&mut self, run: u64, day: Period) -> &mut Entry {
        let index = self.days.iter().position(|entry| entry.day == day).unwrap_or_else(|| {
            self.days.push(Entry { run, day, ..Entry::default() });
            self.days.len() - 1
        });
        &mut self.days[index]
    }

    fn mark_changed(&mut self, number: u64, changed: &mut Vec<u64>) {
        if !std::mem::replace(&mut self.changed, true) {
            changed.push(number);
        }
    }
}

/// One group commit.
#[derive(Default)]
pub(super) struct Batch {
    pub(super) entries: Vec<Entry>,
    /// What each run's `stored` becomes once it is written.
    covers: Vec<(u64, (Period, Amount))>,
}

impl Balances {
    pub(super) fn run(&mut self, number: u64) -> &mut OpenRun {
        self.runs.entry(number).or_default()
    }

    pub(super) fn scope(&mut self, id: &str) -> &mut Scope {
        let index = self.index_of(id);
        &mut self.scopes[index]
    }

    fn index_of(&mut self, id: &str) -> usize {
        *self.scope_index.entry(id.to_owned()).or_insert_with(|| {
            self.scopes.push(Scope::default());
            self.scopes.len() - 1
        })
    }

    /// Brings a record fresh from the database and the balances into agreement. Limits are the database's, and the spend
    /// of a run in use is ours.
    pub(super) fn reconcile(&mut self, record: &mut RunRecord) {
        let own = record.scope.as_deref().map(|id| (self.index_of(id), record.scope_caps));
        let scopes = [own, Some((self.index_of(OVERALL), record.overall_caps))];
        record.frozen = scopes.iter().flatten().any(|(index, _)| self.scopes[*index].frozen);
        let Some(run) = self.runs.get_mut(&record.number) else { return };
        if run.generation.is_some() {
            let Balance { max_turns, max_credits, .. } = record.balance;
            record.balance = Balance { max_turns, max_credits, ..run.balance };
        }
        (run.balance, run.generation, run.scopes) = (record.balance, Some(record.generation), scopes);
    }

    /// Plans a call, and holds what the plan grants.
    pub(super) fn reserve(&mut self, number: u64, demand: &Demand, day: Period, now: Timestamp) -> Plan {
        let run = self.runs.entry(number).or_default();
        let plan = run.standing(&self.scopes, day).plan(demand);
        if let Plan::Send(grant) = plan {
            run.balance.hold(grant.hold);
            run.each_total(&mut self.scopes, day, |totals| totals.reserved += grant.hold.credits);
            let entry = run.entry(number, day);
            entry.held = entry.held + grant.hold.into();
            run.pace.advance_to(now.as_second());
            run.pace.note_call(run.held());
            run.mark_changed(number, &mut self.changed);
        }
        plan
    }

    pub(super) fn settle(&mut self, number: u64, hold: Hold, day: Period, charge: Option<Nanos>) -> &OpenRun {
        let run = self.runs.entry(number).or_default();
        let charged = charge.map_or(Amount::ZERO, |credits| Amount { credits, ..hold.into() });
        run.balance.settle(hold, charge);
        run.each_total(&mut self.scopes, day, |totals| {
            totals.reserved -= hold.credits;
            totals.spent += charged.credits;
        });
        let entry = run.entry(number, day);
        (entry.held, entry.charged) = (entry.held - hold.into(), entry.charged + charged);
        run.pace.note_charge(charged);
        run.mark_changed(number, &mut self.changed);
        run
    }

    pub(super) fn has_changes(&self) -> bool {
        !self.changed.is_empty()
    }

    /// All that has changed. `ahead` allows blocks for busy runs.
    pub(super) fn take_batch(&mut self, now: Timestamp, ahead: bool) -> Batch {
        let (mut batch, today) = (Batch::default(), Period::day_of(now));
        for number in std::mem::take(&mut self.changed) {
            let Some(run) = self.runs.get_mut(&number) else { continue };
            run.changed = false;
            run.pace.advance_to(now.as_second());
            let mut cover = (Period::default(), Amount::ZERO);
            if let [entry] = run.days[..]
                && entry.day == today
            {
                let (turns, credits) = run.standing(&self.scopes, today).unreserved();
                let block = if ahead { run.pace.block(run.held(), Amount { turns, credits }) } else { Amount::ZERO };
                batch.entries.push(Entry { held: entry.held + block, ..entry });
                cover = (today, run.used() + block);
                if block != Amount::ZERO {
                    // It is looked at again until it has calmed down and the block is given back.
                    run.mark_changed(number, &mut self.changed);
                }
            } else {
                batch.entries.extend(&run.days);
            }
            // While the batch is being written, a crash may leave either state.
            run.stored.1 = if run.stored.0 == cover.0 { run.stored.1.least(cover.1) } else { Amount::ZERO };
            batch.covers.push((number, cover));
        }
        batch
    }

    pub(super) fn batch_written(&mut self, batch: &Batch) {
        for written in &batch.entries {
            let run = self.run(written.run);
            let entry = run.entry(written.run, written.day);
            entry.charged = entry.charged - written.charged;
            if [entry.charged, entry.held, written.held] == [Amount::ZERO; 3] {
                run.days.retain(|entry| entry.day != written.day);
            }
        }
        for (number, cover) in &batch.covers {
            self.run(*number).stored = *cover;
        }
    }

    pub(super) fn batch_failed(&mut self, batch: &Batch) {
        for (number, _) in &batch.covers {
            self.runs.entry(*number).or_default().mark_changed(*number, &mut self.changed);
        }
    }

    /// Call only when the journal has just been posted, so that the tables have all that is dropped here.
    pub(super) fn drop_idle_runs(&mut self) {
        self.runs.retain(|_, run| run.handles > 0 || run.changed || !run.days.is_empty());
    }

    pub(super) fn is_in_use(&self, number: u64) -> bool {
        self.runs.contains_key(&number)
    }

    pub(super) fn drop_periods_before(&mut self, day: Period) {
        for scope in &mut self.scopes {
            scope.periods.retain(|period, totals| *period >= day || *period == day.month() || totals.reserved.0 > 0);
        }
    }
}
