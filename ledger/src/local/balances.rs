//! The balances of the runs in use and of current periods. Calls are decided here, in memory.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use tollgate_policy::reservation::{Balance, Demand, Hold, Plan, Standing};

use super::journal::{Amount, Batch, Entry};
use super::models::RunUsage;
use crate::period::{Period, Totals};
use crate::scopes::{allowances, share_id, team_scope};
use crate::{Charge, OVERALL, PeriodCaps, RunRecord};

#[derive(Default)]
pub(super) struct Balances {
    /// By number.
    runs: BTreeMap<u64, OpenRun>,
    scopes: Vec<Scope>,
    scope_index: HashMap<String, usize>,
    /// Runs that have changed since they were last posted.
    changed: Vec<u64>,
    /// The days of the settlements since then.
    settled_days: BTreeSet<Period>,
}

#[derive(Default)]
pub(super) struct Scope {
    pub(super) frozen: bool,
    pub(super) periods: BTreeMap<Period, Totals>,
    /// The shares of the policy's login rules in this scope, as indexes.
    shares: Vec<usize>,
}

impl Scope {
    /// The day's and the month's.
    fn totals(&self, day: Period) -> [Totals; 2] {
        day.and_month().map(|period| self.periods.get(&period).copied().unwrap_or_default())
    }
}

/// The counters that a run's calls go to, as indexes of scopes, with their caps.
#[derive(Clone, Copy, Default)]
struct Counters {
    own: Option<(usize, PeriodCaps)>,
    /// Its login rule's share of its own scope.
    share: Option<usize>,
    team: Option<(usize, PeriodCaps)>,
    overall: Option<(usize, PeriodCaps)>,
}

impl Counters {
    fn indexes(self) -> impl Iterator<Item = usize> {
        [self.own, self.team, self.overall].into_iter().flatten().map(|(index, _)| index).chain(self.share)
    }

    fn change(self, scopes: &mut [Scope], day: Period, change: impl Fn(&mut Totals)) {
        for index in self.indexes() {
            for period in day.and_month() {
                change(scopes[index].periods.entry(period).or_default());
            }
        }
    }
}

#[derive(Default)]
pub(super) struct OpenRun {
    pub(super) balance: Balance,
    /// `None` until the run has been read from the database, and once it has been pruned.
    pub(super) generation: Option<u64>,
    pub(super) handles: usize,
    counters: Counters,
    /// Its charges by model, since they were last posted.
    usage: Vec<RunUsage>,
    /// One for each day with something held or not yet posted. Only around midnight are there two.
    days: Vec<Entry>,
    changed: bool,
}

impl OpenRun {
    fn standing(&self, scopes: &[Scope], day: Period) -> Standing {
        let periods = |counter: Option<(usize, PeriodCaps)>| {
            let (index, caps) = counter.filter(|(_, caps)| *caps != PeriodCaps::default())?;
            // A rule that the policy lacks may be another's old or new name.
            let own = self.counters.share.filter(|own| scopes[index].shares.contains(own));
            let other_rules = scopes[index].shares.iter().filter(|share| own.is_some_and(|own| own != **share));
            Some(allowances(scopes[index].totals(day), other_rules.map(|share| scopes[*share].totals(day)), caps))
        };
        Standing {
            run: self.balance,
            scope: periods(self.counters.own).unwrap_or_default(),
            team: periods(self.counters.team).unwrap_or_default(),
            overall: periods(self.counters.overall).unwrap_or_default(),
            frozen: self.counters.indexes().any(|index| scopes[index].frozen),
        }
    }

    fn note_usage(&mut self, run: u64, day: Period, hold: Hold, charge: &Charge<'_>) -> &RunUsage {
        let (provider, model) = (charge.provider, charge.short_model());
        let found =
            self.usage.iter().position(|used| used.day == day && used.model == model && used.provider == provider);
        let index = found.unwrap_or_else(|| {
            self.usage.push(RunUsage {
                run,
                day,
                provider: provider.into(),
                model: model.into(),
                ..RunUsage::default()
            });
            self.usage.len() - 1
        });
        let used = &mut self.usage[index];
        used.calls += 1;
        used.estimated_calls += u64::from(charge.estimated);
        used.usage += charge.usage(hold.turn);
        used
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
        let counters = self.counters_of(record);
        record.frozen = counters.indexes().any(|index| self.scopes[index].frozen);
        let Some(run) = self.runs.get_mut(&record.number) else { return };
        if run.generation.is_some() {
            let Balance { max_turns, max_credits, .. } = record.balance;
            record.balance = Balance { max_turns, max_credits, ..run.balance };
        }
        // A run that has changed its rule or team takes along its open holds, and the charges that are yet to be posted.
        for &Entry { day, held, charged, .. } in &run.days {
            run.counters.change(&mut self.scopes, day, |totals| {
                totals.reserved -= held.credits;
                totals.spent -= charged.credits;
            });
            counters.change(&mut self.scopes, day, |totals| {
                totals.reserved += held.credits;
                totals.spent += charged.credits;
            });
        }
        (run.balance, run.generation, run.counters) = (record.balance, Some(record.generation), counters);
    }

    fn counters_of(&mut self, record: &RunRecord) -> Counters {
        Counters {
            own: record.scope.as_deref().map(|id| (self.index_of(id), record.scope_caps)),
            share: record
                .scope
                .as_ref()
                .zip(record.login.as_ref())
                .map(|(id, login)| self.index_of(&share_id(id, login))),
            team: record.team.as_deref().map(|team| (self.index_of(&team_scope(team)), record.team_caps)),
            overall: Some((self.index_of(OVERALL), record.overall_caps)),
        }
    }

    /// `rules` has, for each scope, the policy's login rules that have let in its runs.
    pub(super) fn set_rules(&mut self, rules: &HashMap<String, Vec<(String, PeriodCaps)>>) {
        self.scopes.iter_mut().for_each(|scope| scope.shares.clear());
        rules.iter().for_each(|(scope, rules)| self.set_rules_of(scope, rules.iter().map(|(rule, _)| rule)));
    }

    pub(super) fn set_rules_of<'a>(&mut self, scope: &str, rules: impl IntoIterator<Item = &'a String>) {
        self.scope(scope).shares = rules.into_iter().map(|rule| self.index_of(&share_id(scope, rule))).collect();
    }

    pub(super) fn totals(&self, counter: &str, day: Period) -> [Totals; 2] {
        self.scope_index.get(counter).map(|index| self.scopes[*index].totals(day)).unwrap_or_default()
    }

    /// Plans a call, and holds what the plan grants. The entry is for the call log.
    pub(super) fn reserve(&mut self, number: u64, demand: &Demand, day: Period) -> (Plan, Option<Entry>) {
        let run = self.runs.entry(number).or_default();
        let plan = run.standing(&self.scopes, day).plan(demand);
        let Plan::Send(grant) = plan else { return (plan, None) };
        run.balance.hold(grant.hold);
        run.counters.change(&mut self.scopes, day, |totals| totals.reserved += grant.hold.credits);
        run.mark_changed(number, &mut self.changed);
        let entry = run.entry(number, day);
        entry.held = entry.held + grant.hold.into();
        (plan, Some(*entry))
    }

    /// The entry and the usage are for the call log.
    pub(super) fn settle(
        &mut self,
        number: u64,
        hold: Hold,
        day: Period,
        charge: Option<&Charge<'_>>,
    ) -> (Balance, Entry, Option<&RunUsage>) {
        let run = self.runs.entry(number).or_default();
        self.settled_days.insert(day);
        let credits = charge.map(|charge| charge.credits);
        let charged = credits.map_or(Amount::ZERO, |credits| Amount { credits, ..hold.into() });
        run.balance.settle(hold, credits);
        run.counters.change(&mut self.scopes, day, |totals| {
            totals.reserved -= hold.credits;
            totals.spent += charged.credits;
        });
        run.mark_changed(number, &mut self.changed);
        let (balance, entry) = (run.balance, run.entry(number, day));
        (entry.held, entry.charged) = (entry.held - hold.into(), entry.charged + charged);
        (balance, *entry, charge.map(|charge| run.note_usage(number, day, hold, charge)))
    }

    pub(super) fn has_changes(&self) -> bool {
        !self.changed.is_empty()
    }

    pub(super) fn has_settled_on(&self, day: Period) -> bool {
        self.settled_days.contains(&day)
    }

    pub(super) fn take_batch(&mut self) -> Batch {
        self.settled_days.clear();
        let mut batch = Batch::default();
        for number in self.changed.drain(..) {
            let Some(run) = self.runs.get_mut(&number) else { continue };
            run.changed = false;
            batch.entries.extend(&run.days);
            batch.usage.append(&mut run.usage);
            run.days.retain_mut(|entry| {
                entry.charged = Amount::ZERO;
                entry.held != Amount::ZERO
            });
        }
        batch
    }

    /// Call only when every batch has been posted, so that the tables have all that is dropped here.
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
