//! The store of a single server: balances in memory, with SQLite behind them, in a file or in memory too.

pub(crate) mod activity;
mod balances;
mod call_log;
pub(crate) mod file;
mod handle;
pub(crate) mod history;
mod journal;
mod models;
pub(crate) mod scopes;
pub(crate) mod tables;
mod writer;

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use jiff::{SignedDuration, Timestamp};
use parking_lot::{Condvar, Mutex};
use rusqlite::Connection;
use tokio::sync::oneshot;
use tollgate_policy::money::Nanos;

pub(crate) use self::handle::Handle;
use self::writer::{Shared, Writer};
use super::account::Backend;
use super::history::{HISTORY_DAYS, StoredDay};
use super::period::Period;
use super::store::{Revocation, Store};
use super::{
    Activity, Clock, Details, Error, NewRun, Page, Placement, PolicyCaps, Raise, RunChanges, RunLimits, RunRecord,
    ScopeRecord, SpendRow, TALLY_DAYS, Tally, TokenHash,
};

/// A disk that takes longer than this counts as down.
const TIMEOUT: Duration = Duration::from_secs(10);

pub(crate) struct Local {
    shared: Arc<Shared>,
    on_disk: bool,
}

impl Local {
    pub(crate) fn open(path: Option<&Path>, clock: Clock) -> Result<Self, Error> {
        let (db, lock) = match path {
            Some(path) => file::open(path).map(|(db, lock)| (db, Some(lock)))?,
            None => (file::in_memory()?, None),
        };
        let runtime = tokio::runtime::Handle::current();
        let shared = Arc::new(Shared { state: Mutex::default(), wake: Condvar::new(), clock, runtime });
        let writer = Writer::new(db, shared.clone(), path, lock)?;
        // Yesterday is kept in memory too, in case the clock is set back.
        scopes::load(&writer.db, &mut shared.state.lock().balances, days_ago(&shared.clock, 1))?;
        let thread = std::thread::Builder::new().name("ledger".into()).spawn(|| writer.work());
        thread.map_err(|error| Error::Down(error.to_string()))?;
        Ok(Self { shared, on_disk: path.is_some() })
    }

    fn begin_closing(&self, waiter: Option<oneshot::Sender<Result<(), Error>>>) {
        let mut state = self.shared.state.lock();
        if !std::mem::replace(&mut state.closing, true) {
            state.closed = waiter;
            self.shared.wake.notify_one();
        }
    }
}

#[async_trait]
impl Store for Local {
    fn is_shared(&self) -> bool {
        false
    }

    fn kind(&self) -> &'static str {
        if self.on_disk { "sqlite" } else { "memory" }
    }

    fn health(&self) -> Result<(), Error> {
        self.shared.state.lock().health()
    }

    fn holds(&self, record: &RunRecord) -> Backend {
        let mut state = self.shared.state.lock();
        let run = state.balances.run(record.number);
        run.handles += 1;
        if run.generation.is_none() {
            // The record may be old, so it is only shown. The first call reads the run again.
            run.balance = record.balance;
        }
        Backend::Local(Handle { shared: self.shared.clone(), id: record.id.clone(), number: record.number })
    }

    async fn start_run(&self, id: String, run: NewRun, now: Timestamp) -> Result<RunRecord, Error> {
        let job = move |writer: &mut Writer| {
            // Charges so far belong to the rule and the team that the run had then.
            if tables::would_move(&writer.db, run.key.as_deref(), &run.placement())? {
                writer.post()?;
            }
            let mut started = tables::start_run(&writer.db, &id, &run, now)?;
            writer.placed(&mut started)?;
            Ok(started)
        };
        self.shared.ask(job).await
    }

    async fn find_token(&self, hash: TokenHash) -> Result<Option<RunRecord>, Error> {
        self.shared.records(move |db| tables::find_token(db, hash)).await
    }

    async fn run(&self, id: String) -> Result<Option<RunRecord>, Error> {
        self.shared.records(move |db| tables::run(db, &id)).await
    }

    async fn generations(&self, ids: Vec<String>) -> Result<Vec<Option<u64>>, Error> {
        self.shared.ask(move |writer| ids.iter().map(|id| Ok(tables::generation(&writer.db, id)?)).collect()).await
    }

    async fn list_runs(
        &self,
        scope: Option<String>,
        live_at: Option<Timestamp>,
        page: Page,
    ) -> Result<Vec<RunRecord>, Error> {
        self.shared.records(move |db| tables::list_runs(db, scope.as_deref(), live_at, page)).await
    }

    async fn place(&self, run: RunRecord, placement: Placement, limits: RunLimits) -> Result<(), Error> {
        let job = move |writer: &mut Writer| {
            if (&run.login, &run.team) != (&placement.login, &placement.team) {
                writer.post()?;
            }
            let transaction = writer.db.unchecked_transaction()?;
            let mut placed = tables::place(&writer.db, &run.id, &run.labels, &placement, limits)?;
            transaction.commit()?;
            placed.iter_mut().try_for_each(|run| writer.placed(run))
        };
        self.shared.ask(job).await
    }

    async fn apply_policy(&self, policy: PolicyCaps) -> Result<(), Error> {
        let job = move |writer: &mut Writer| {
            scopes::apply_policy(&writer.db, &policy)?;
            let rules = scopes::rules(&writer.db)?;
            writer.shared.state.lock().balances.set_rules(&rules);
            Ok(())
        };
        self.shared.ask(job).await
    }

    async fn revoke(&self, id: String, by: Revocation, now: Timestamp) -> Result<Option<RunRecord>, Error> {
        self.shared.records(move |db| tables::revoke(db, &id, by, now)).await
    }

    async fn top_up_run(&self, id: String, raise: Raise) -> Result<(), Error> {
        self.shared.records(move |db| tables::top_up_run(db, &id, raise)).await.map(drop)
    }

    async fn top_up_scope(&self, scope: String, day: Period, nanos: i64) -> Result<(), Error> {
        let job = move |writer: &mut Writer| {
            scopes::top_up(&writer.db, &scope, day, nanos)?;
            let balances = &mut writer.shared.state.lock().balances;
            for period in day.and_month() {
                let totals = balances.scope(&scope).periods.entry(period).or_default();
                totals.topped_up = Nanos(totals.topped_up.0.saturating_add_signed(nanos));
            }
            Ok(())
        };
        self.shared.ask(job).await
    }

    async fn freeze(&self, scope: String, frozen: bool) -> Result<(), Error> {
        let job = move |writer: &mut Writer| {
            scopes::freeze(&writer.db, &scope, frozen)?;
            writer.shared.state.lock().balances.scope(&scope).frozen = frozen;
            Ok(())
        };
        self.shared.ask(job).await
    }

    async fn scopes(&self, day: Period) -> Result<Vec<ScopeRecord>, Error> {
        let (scopes, mut rules) =
            self.shared.ask(|writer| Ok((scopes::all(&writer.db)?, scopes::rules(&writer.db)?))).await?;
        let balances = &mut self.shared.state.lock().balances;
        let records = scopes.into_iter().map(|scope| {
            let (frozen, rules) = (balances.scope(&scope.id).frozen, rules.remove(&scope.id).unwrap_or_default());
            scope.record(frozen, rules, |counter| balances.totals(counter, day))
        });
        Ok(records.collect())
    }

    async fn spend_in(&self, month: Period) -> Result<Vec<SpendRow>, Error> {
        self.shared.ask(move |writer| writer.post().and_then(|()| Ok(scopes::spend_in(&writer.db, month)?))).await
    }

    async fn history(&self, day: Period) -> Result<StoredDay, Error> {
        self.shared.ask(move |writer| writer.post_day(day).and_then(|()| Ok(history::day(&writer.db, day)?))).await
    }

    async fn add_details(&self, id: String, mut details: Details) {
        models::remove_from(&mut details);
        self.shared.state.lock().details.push((id, details));
    }

    async fn details(&self, id: String) -> Result<Details, Error> {
        self.shared.ask(move |writer| writer.post().and_then(|()| Ok(history::details(&writer.db, &id)?))).await
    }

    async fn add_activity(&self, activity: Activity, now: Timestamp) -> Result<(), Error> {
        let shared = self.shared.clone();
        let adding = async move { shared.ask(move |writer| Ok(activity::add(&writer.db, &activity, now)?)).await };
        tokio::spawn(adding).await.map_err(|_| Error::closed())?
    }

    async fn tallies(&self, topic: &'static str, day: Period) -> Result<Vec<(String, Tally)>, Error> {
        self.shared.ask(move |writer| Ok(activity::tallies(&writer.db, topic, day)?)).await
    }

    async fn changed_runs(&self, after: u64, most: usize) -> Result<RunChanges, Error> {
        self.shared.records(move |db| activity::changed_runs(db, after, most)).await
    }

    async fn day_totals(&self, days: Vec<Period>) -> Result<Vec<Nanos>, Error> {
        self.shared.ask(move |writer| writer.post().and_then(|()| Ok(activity::day_totals(&writer.db, &days)?))).await
    }

    async fn prune(&self, before: Timestamp, most: usize) -> Result<usize, Error> {
        let job = move |writer: &mut Writer| {
            writer.post()?;
            let shared = &writer.shared;
            shared.state.lock().balances.drop_periods_before(days_ago(&shared.clock, 1));
            history::prune(&writer.db, days_ago(&shared.clock, HISTORY_DAYS))?;
            activity::prune(&writer.db, days_ago(&shared.clock, TALLY_DAYS))?;
            Ok(tables::prune(&writer.db, before, most, |number| shared.state.lock().balances.is_in_use(number))?)
        };
        self.shared.ask(job).await
    }

    async fn close(&self) -> Result<(), Error> {
        let (waiter, done) = oneshot::channel();
        self.begin_closing(Some(waiter));
        within_timeout(done).await?.unwrap_or(Ok(()))
    }
}

impl Drop for Local {
    fn drop(&mut self) {
        self.begin_closing(None);
    }
}

fn days_ago(clock: &Clock, days: u32) -> Period {
    Period::day_of(clock().checked_sub(SignedDuration::from_hours(24 * i64::from(days))).unwrap_or_default())
}

async fn within_timeout<T>(work: impl Future<Output = T>) -> Result<T, Error> {
    tokio::time::timeout(TIMEOUT, work).await.map_err(|_| Error::Down("its disk does not answer".into()))
}

impl Writer {
    /// Reconciles a run that has just been given its login rule.
    fn placed(&self, run: &mut RunRecord) -> Result<(), Error> {
        let rules = run.scope.as_deref().map(|scope| scopes::rules_of(&self.db, scope)).transpose()?;
        let balances = &mut self.shared.state.lock().balances;
        balances.reconcile(run);
        if let Some((scope, rules)) = run.scope.as_ref().zip(rules) {
            balances.set_rules_of(scope, &rules);
        }
        Ok(())
    }
}

impl Shared {
    async fn ask<T: Send + 'static>(
        &self,
        job: impl FnOnce(&mut Writer) -> Result<T, Error> + Send + 'static,
    ) -> Result<T, Error> {
        let (sender, answer) = oneshot::channel();
        {
            let mut state = self.state.lock();
            if state.closing {
                return Err(Error::closed());
            }
            state.jobs.push(Box::new(move |writer| {
                if !sender.is_closed() {
                    let _ = sender.send(job(writer));
                }
            }));
        }
        self.wake.notify_one();
        within_timeout(answer).await?.map_err(|_| Error::closed())?
    }

    /// Runs a query for runs, and reconciles each with the balances before anything else can change it.
    async fn records<T>(
        &self,
        query: impl FnOnce(&Connection) -> rusqlite::Result<T> + Send + 'static,
    ) -> Result<T, Error>
    where
        T: Send + 'static,
        for<'a> &'a mut T: IntoIterator<Item = &'a mut RunRecord>,
    {
        let job = |writer: &mut Writer| {
            let mut found = query(&writer.db)?;
            let balances = &mut writer.shared.state.lock().balances;
            (&mut found).into_iter().for_each(|record| balances.reconcile(record));
            Ok(found)
        };
        self.ask(job).await
    }
}
