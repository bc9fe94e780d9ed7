//! The store of a single server: balances in memory, with SQLite behind them, in a file or in memory too.

mod books;
mod journal;
mod pace;
mod tables;
mod writer;

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use jiff::{SignedDuration, Timestamp};
use parking_lot::{Condvar, Mutex};
use rusqlite::Connection;
use tokio::sync::{oneshot, watch};
use tollgate_policy::money::Nanos;
use tollgate_policy::reservation::{Balance, Demand, Hold, Plan};

use self::writer::{Desk, Shared, Writer};
use super::account::Ticket;
use super::period::Period;
use super::{Account, Clock, Error, NewRun, Outcome, Page, RunRecord, ScopeRecord, SpendRow, TokenHash};

/// A disk that takes longer than this counts as down.
const PATIENCE: Duration = Duration::from_secs(10);

pub(crate) struct Store {
    shared: Arc<Shared>,
    on_disk: bool,
}

impl Store {
    pub(crate) fn open(path: Option<&Path>, clock: Clock) -> Result<Self, Error> {
        if let Some(folder) = path.and_then(Path::parent) {
            // If this fails, so does opening, with the better message.
            let _ = std::fs::create_dir_all(folder);
        }
        let db = tables::open(path)?;
        journal::post(&db, journal::Holds::Charge)?;
        let mut desk = Desk::default();
        tables::load_scopes(&db, &mut desk.books, yesterday(&clock))?;
        let shared = Arc::new(Shared {
            desk: Mutex::new(desk),
            wake: Condvar::new(),
            progress: watch::Sender::default(),
            clock,
        });
        let writer = Writer::new(db, shared.clone(), path);
        let thread = std::thread::Builder::new().name("ledger".into()).spawn(|| writer.work());
        thread.map_err(|error| Error::Down(error.to_string()))?;
        Ok(Self { shared, on_disk: path.is_some() })
    }

    pub(crate) fn kind(&self) -> &'static str {
        if self.on_disk { "sqlite" } else { "memory" }
    }

    pub(crate) fn health(&self) -> Result<(), Error> {
        self.shared.progress.borrow().fault.clone().map_or(Ok(()), Err)
    }

    /// Nobody else can revoke a run here.
    pub(crate) fn revocation_stamp(&self) -> (u64, u64) {
        (0, 0)
    }

    pub(crate) fn handle(&self, record: &RunRecord) -> Handle {
        let mut desk = self.shared.desk.lock();
        let run = desk.books.run(record.number);
        run.handles += 1;
        if run.generation.is_none() {
            // The record may be old, so it is only shown. The first call reads the run again.
            run.balance = record.balance;
        }
        Handle { shared: self.shared.clone(), id: record.id.clone(), number: record.number }
    }

    pub(crate) async fn start_run(&self, id: String, run: NewRun, now: Timestamp) -> Result<RunRecord, Error> {
        let [run] = self.shared.records(move |db| Ok([tables::start_run(db, &id, &run, now)?])).await?;
        Ok(run)
    }

    pub(crate) async fn find_token(&self, hash: TokenHash) -> Result<Option<RunRecord>, Error> {
        self.shared.records(move |db| tables::find_token(db, hash)).await
    }

    pub(crate) async fn run(&self, id: String) -> Result<Option<RunRecord>, Error> {
        self.shared.records(move |db| tables::run(db, &id)).await
    }

    pub(crate) async fn generations(&self, ids: Vec<String>) -> Result<Vec<Option<u64>>, Error> {
        self.shared.ask(move |writer| ids.iter().map(|id| Ok(tables::generation(&writer.db, id)?)).collect()).await
    }

    pub(crate) async fn list_runs(
        &self,
        scope: Option<String>,
        live_at: Option<Timestamp>,
        page: Page,
    ) -> Result<Vec<RunRecord>, Error> {
        self.shared.records(move |db| tables::list_runs(db, scope.as_deref(), live_at, page)).await
    }

    pub(crate) async fn store_caps(&self, run: RunRecord) -> Result<(), Error> {
        self.shared.records(move |db| tables::store_caps(db, &run)).await.map(drop)
    }

    pub(crate) async fn revoke(&self, id: String, now: Timestamp) -> Result<Option<RunRecord>, Error> {
        self.shared.records(move |db| tables::revoke(db, &id, now)).await
    }

    pub(crate) async fn top_up_run(&self, id: String, credits: Nanos) -> Result<Option<RunRecord>, Error> {
        self.shared.records(move |db| tables::top_up_run(db, &id, credits)).await
    }

    pub(crate) async fn top_up_scope(&self, scope: String, day: Period, credits: Nanos) -> Result<(), Error> {
        let job = move |writer: &mut Writer| {
            tables::top_up_scope(&writer.db, &scope, day, credits)?;
            let books = &mut writer.shared.desk.lock().books;
            for period in day.and_month() {
                books.scope(&scope).periods.entry(period).or_default().topped_up += credits;
            }
            Ok(())
        };
        self.shared.ask(job).await
    }

    pub(crate) async fn freeze(&self, scope: String, frozen: bool) -> Result<(), Error> {
        let job = move |writer: &mut Writer| {
            tables::freeze(&writer.db, &scope, frozen)?;
            writer.shared.desk.lock().books.scope(&scope).frozen = frozen;
            Ok(())
        };
        self.shared.ask(job).await
    }

    pub(crate) async fn scopes(&self, day: Period) -> Result<Vec<ScopeRecord>, Error> {
        let scopes = self.shared.ask(|writer| Ok(tables::scopes(&writer.db)?)).await?;
        let books = &mut self.shared.desk.lock().books;
        let records = scopes.into_iter().map(|(id, name, caps)| {
            let scope = books.scope(&id);
            let [today, this_month] = scope.allowances(day, caps);
            ScopeRecord { id, name, frozen: scope.frozen, today, this_month }
        });
        Ok(records.collect())
    }

    pub(crate) async fn spend_in(&self, month: Period) -> Result<Vec<SpendRow>, Error> {
        self.shared.ask(move |writer| writer.post().and_then(|()| Ok(tables::spend_in(&writer.db, month)?))).await
    }

    pub(crate) async fn prune(&self, before: Timestamp, most: usize) -> Result<usize, Error> {
        let job = move |writer: &mut Writer| {
            writer.post()?;
            let shared = &writer.shared;
            shared.desk.lock().books.drop_periods_before(yesterday(&shared.clock));
            Ok(tables::prune(&writer.db, before, most, |number| shared.desk.lock().books.is_in_use(number))?)
        };
        self.shared.ask(job).await
    }

    /// A file cannot be emptied under its lock.
    pub(crate) async fn acknowledge_reset(&self) -> Result<bool, Error> {
        self.health().map(|()| false)
    }

    pub(crate) async fn close(&self) -> Result<(), Error> {
        let (waiter, done) = oneshot::channel();
        self.begin_closing(Some(waiter));
        patiently(done).await?.unwrap_or(Ok(()))
    }

    fn begin_closing(&self, waiter: Option<oneshot::Sender<Result<(), Error>>>) {
        let mut desk = self.shared.desk.lock();
        if !std::mem::replace(&mut desk.closing, true) {
            desk.closed = waiter;
            self.shared.wake.notify_one();
        }
    }
}

impl Drop for Store {
    fn drop(&mut self) {
        self.begin_closing(None);
    }
}

/// Periods are kept in memory from here on, in case the clock is set back.
fn yesterday(clock: &Clock) -> Period {
    Period::day_of(clock().checked_sub(SignedDuration::from_hours(24)).unwrap_or_default())
}

async fn patiently<T>(work: impl Future<Output = T>) -> Result<T, Error> {
    tokio::time::timeout(PATIENCE, work).await.map_err(|_| Error::Down("its disk does not answer".into()))
}

impl Shared {
    async fn ask<T: Send + 'static>(
        &self,
        job: impl FnOnce(&mut Writer) -> Result<T, Error> + Send + 'static,
    ) -> Result<T, Error> {
        let (sender, answer) = oneshot::channel();
        {
            let mut desk = self.desk.lock();
            if desk.closing {
                return Err(Error::closed());
            }
            desk.jobs.push(Box::new(move |writer| {
                if !sender.is_closed() {
                    let _ = sender.send(job(writer));
                }
            }));
        }
        self.wake.notify_one();
        patiently(answer).await?.map_err(|_| Error::closed())?
    }

    /// Runs a query for runs, and reconciles each with the books before anything else can change it.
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
            let books = &mut writer.shared.desk.lock().books;
            (&mut found).into_iter().for_each(|record| books.reconcile(record));
            Ok(found)
        };
        self.ask(job).await
    }

    async fn written(&self, batch: u64) -> Result<(), Error> {
        let mut progress = self.progress.subscribe();
        let tried = patiently(progress.wait_for(|progress| progress.batch >= batch)).await?;
        tried.map_err(|_| Error::closed())?.fault.clone().map_or(Ok(()), Err)
    }
}

/// Keeps one run in the books.
pub(crate) struct Handle {
    shared: Arc<Shared>,
    id: String,
    number: u64,
}

impl Handle {
    pub(crate) fn balance(&self) -> Balance {
        self.shared.desk.lock().books.run(self.number).balance
    }

    pub(crate) async fn try_reserve(&self, account: &Arc<Account>, demand: &Demand) -> Result<Option<Outcome>, Error> {
        let (outcome, batch) = match self.hold(account, demand)? {
            Some(held) => held,
            None => {
                let id = self.id.clone();
                Box::pin(self.shared.records(move |db| tables::run(db, &id))).await?;
                self.hold(account, demand)?.unwrap_or((Some(Outcome::Revoked), None))
            }
        };
        if let Some(batch) = batch {
            Box::pin(self.shared.written(batch)).await?;
        }
        Ok(outcome)
    }

    /// The outcome, and the batch that must be written before it stands. `None` if the run has not been read yet.
    fn hold(&self, account: &Arc<Account>, demand: &Demand) -> Result<Option<Held>, Error> {
        let now = (self.shared.clock)();
        let day = Period::day_of(now);
        let mut desk = self.shared.desk.lock();
        if desk.closing {
            return Err(Error::closed());
        }
        let Some(generation) = desk.books.run(self.number).generation else { return Ok(None) };
        if generation != account.generation || account.is_revoked() {
            return Ok(Some((Some(Outcome::Revoked), None)));
        }
        let plan = desk.books.reserve(self.number, demand, day, now);
        let Plan::Send(grant) = plan else { return Ok(Some((Outcome::without_hold(plan), None))) };
        let batch = (!desk.books.run(self.number).is_covered(day)).then(|| {
            self.shared.hurry(&mut desk);
            desk.batches + 1
        });
        Ok(Some((Some(Outcome::Reserved(account.reservation(grant, Ticket { day, number: 0 }))), batch)))
    }

    pub(crate) fn settle(&self, hold: Hold, ticket: Ticket, charge: Option<Nanos>) -> Balance {
        let mut desk = self.shared.desk.lock();
        let was_idle = !desk.books.has_changes();
        let run = desk.books.settle(self.number, hold, ticket.day, charge);
        let balance = run.balance;
        if !run.is_busy() || was_idle {
            self.shared.hurry(&mut desk);
        }
        balance
    }
}

type Held = (Option<Outcome>, Option<u64>);

impl Drop for Handle {
    fn drop(&mut self) {
        self.shared.desk.lock().books.run(self.number).handles -= 1;
    }
}
