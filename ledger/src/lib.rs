//! Runs, their tokens and their spend, behind one interface: in memory, in SQLite, or in Valkey or Redis.
//!
//! Every store decides with [`tollgate_policy::reservation`], and has a hold on record before its call goes out.

mod account;
mod activity;
mod backup;
mod error;
mod history;
mod local;
mod location;
mod period;
mod records;
mod scopes;
mod store;
#[cfg(test)]
mod tests;
mod top_up;
mod valkey;

use std::collections::HashMap;

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use jiff::Timestamp;
use jiff::civil::Date;
use parking_lot::Mutex;
use tollgate_policy::money::Nanos;

pub use self::account::{Account, Outcome, Reservation, SharedState};
pub use self::activity::{Activity, RunChanges, Stop, TALLY_DAYS, Tally};
pub use self::backup::Snapshot;
pub use self::error::Error;
pub use self::history::{Charge, Details, HISTORY_DAYS, HistoryKey, Usage};
use self::location::Location;
pub use self::period::Clock;
use self::period::Period;
pub use self::period::utc_date;
pub use self::records::*;
pub use self::scopes::{OVERALL, PeriodCaps, Placement, PolicyCaps, RuleAllowance, ScopeRecord, TEAM_PREFIX};
use self::store::{Revocation, Store};
pub use self::top_up::{Raise, TopUp};

/// The version of the layout in SQLite and in Valkey, which change together.
const FORMAT_VERSION: u32 = 2;
/// The start of the year 9999, which stands for never.
const LATEST_EXPIRY: Timestamp = Timestamp::constant(253_370_764_800, 0);
const UPKEEP_EVERY: Duration = Duration::from_millis(500);
const PRUNE_EVERY: Duration = Duration::from_secs(3600);
/// Runs pruned in one step, so that calls get through in between.
const PRUNE_STEP: usize = 200;

#[derive(Clone)]
pub struct Options {
    pub clock: Clock,
    /// How long a run is kept after its last token has ended. Its spend stays in the totals for good.
    pub keep_runs: Duration,
    /// How long a replica may be silent before its open reservations count as spent.
    pub lease: Duration,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            clock: Arc::new(Timestamp::now),
            keep_runs: Duration::from_hours(35 * 24),
            lease: Duration::from_secs(5),
        }
    }
}

#[derive(Clone)]
pub struct Ledger(Arc<Inner>);

struct Inner {
    store: Box<dyn Store>,
    options: Options,
    accounts: Mutex<HashMap<String, Weak<Account>>>,
    /// Set when an account is opened, since its run may have been revoked after its record was read.
    unchecked_accounts: AtomicBool,
}

impl Ledger {
    /// `url` is `memory`, `sqlite:PATH`, `redis://…`, `rediss://…` or `redis+sentinel://…`.
    pub async fn open(url: &str, password: Option<&str>) -> Result<Self, Error> {
        Self::open_with(url, password, Options::default()).await
    }

    pub async fn open_with(url: &str, password: Option<&str>, options: Options) -> Result<Self, Error> {
        let clock = options.clock.clone();
        let store: Box<dyn Store> = match Location::parse(url)? {
            Location::Memory => Box::new(local::Local::open(None, clock)?),
            Location::Sqlite(path) => Box::new(local::Local::open(Some(path), clock)?),
            Location::Valkey(url) => Box::new(valkey::Valkey::open(url, password, options.clone()).await?),
        };
        let inner = Arc::new(Inner { store, options, accounts: Mutex::default(), unchecked_accounts: false.into() });
        tokio::spawn(upkeep(Arc::downgrade(&inner)));
        Ok(Self(inner))
    }

    /// `memory`, `sqlite` or `valkey`.
    pub fn kind(&self) -> &'static str {
        self.0.store.kind()
    }

    /// Whether other replicas may be using the store.
    pub fn is_shared(&self) -> bool {
        self.0.store.is_shared()
    }

    pub fn now(&self) -> Timestamp {
        (self.0.options.clock)()
    }

    /// Whether calls can be paid for, as of the last half second. It costs no look-up.
    pub fn health(&self) -> Result<(), Error> {
        self.0.store.health()
    }

    /// Changes whenever the store may have lost something.
    pub fn epoch(&self) -> u64 {
        self.0.store.revision().epoch
    }

    /// Changes whenever the store may no longer have the caps that this replica gave it.
    pub fn caps_revision(&self) -> (u64, u64) {
        let revision = self.0.store.revision();
        (revision.epoch, revision.placements)
    }

    /// Starts a run, or gives the run that has its key one more token.
    pub async fn start_run(&self, run: NewRun) -> Result<RunRecord, Error> {
        if run.scope.as_deref().is_some_and(|id| !scopes::is_own_scope(id)) {
            return Err(Error::Invalid("a scope's id can be neither empty, nor that of a team or of all runs".into()));
        }
        let run =
            NewRun { expires_at: run.expires_at.min(LATEST_EXPIRY), key: run.key.filter(|key| !key.is_empty()), ..run };
        self.0.store.start_run(random_text(16), run, self.now()).await.inspect(|run| self.end_older_account(run))
    }

    /// The run of a token that has neither expired nor been revoked. This asks the store, so keep the answer until its
    /// `expires_at`, and watch [`Account::is_revoked`].
    pub async fn find_token(&self, hash: &TokenHash) -> Result<Option<RunRecord>, Error> {
        let found = self.0.store.find_token(*hash).await?;
        Ok(found.filter(|run| run.expires_at > self.now()))
    }

    pub async fn run(&self, id: &str) -> Result<Option<RunRecord>, Error> {
        self.0.store.run(id.to_owned()).await
    }

    pub async fn list_runs(&self, filter: &RunFilter, page: Page) -> Result<RunPage, Error> {
        let scopes = match filter.scope.as_deref().filter(|name| *name != OVERALL) {
            Some(name) => self.scopes_named(name).await?.into_iter().map(|scope| Some(scope.id)).collect(),
            None => vec![None],
        };
        let limit = page.limit.clamp(1, MAX_PAGE);
        // One more than was asked for tells whether there is a next page.
        let (page, live_at) = (Page { limit: limit + 1, ..page }, filter.live.then(|| self.now()));
        let mut runs = Vec::new();
        for scope in scopes {
            runs.extend(self.0.store.list_runs(scope, live_at, page).await?);
        }
        runs.sort_by_key(|run| std::cmp::Reverse(run.number));
        let next = (runs.len() > limit).then(|| runs[limit - 1].number);
        runs.truncate(limit);
        Ok(RunPage { runs, next })
    }

    /// The newest runs of the scope that has this id. Unlike a look-up by name, it reads no other scope.
    pub async fn newest_runs_of(&self, scope: &str, live: bool, limit: usize) -> Result<Vec<RunRecord>, Error> {
        self.0.store.list_runs(Some(scope.to_owned()), live.then(|| self.now()), Page { before: None, limit }).await
    }

    /// Puts a run under another rule, team or caps, as after a change of policy. Its own caps are lowered to `limits`.
    pub async fn place(&self, run: &RunRecord, placement: Placement, limits: RunLimits) -> Result<(), Error> {
        self.0.store.place(run.clone(), placement, limits).await
    }

    /// Tells the ledger which teams and login rules there are, and their caps, before any of their runs calls.
    pub async fn apply_policy(&self, policy: PolicyCaps) -> Result<(), Error> {
        self.0.store.apply_policy(policy).await
    }

    /// Ends every token of a run. Calls in flight are still settled.
    pub async fn revoke(&self, id: &str) -> Result<RunRecord, Error> {
        self.end(id, Revocation::ByOperator).await
    }

    /// Revokes a run at its own wish.
    pub async fn finish(&self, id: &str) -> Result<RunRecord, Error> {
        self.end(id, Revocation::ByItself).await
    }

    async fn end(&self, id: &str, by: Revocation) -> Result<RunRecord, Error> {
        let run = self.0.store.revoke(id.to_owned(), by, self.now()).await?.ok_or_else(no_such_run)?;
        self.end_older_account(&run);
        Ok(run)
    }

    fn end_older_account(&self, run: &RunRecord) {
        let account = self.0.accounts.lock().get(&run.id).and_then(Weak::upgrade);
        if let Some(account) = account.filter(|account| account.generation < run.generation) {
            account.revoked.cancel();
        }
    }

    /// Stops or resumes the model calls of every scope with this id or name.
    pub async fn freeze(&self, name: &str, frozen: bool) -> Result<(), Error> {
        let scopes = self.scopes_named(name).await?;
        if scopes.is_empty() {
            return Err(no_such_scope());
        }
        for scope in scopes {
            self.0.store.freeze(scope.id, frozen).await?;
        }
        Ok(())
    }

    /// The spend of the month that `date` lies in, by scope and workflow.
    pub async fn spend_in(&self, date: Date) -> Result<Vec<SpendRow>, Error> {
        let mut rows = self.0.store.spend_in(Period::day(date).month()).await?;
        rows.retain(|row| row.turns > 0 || row.spent > Nanos::ZERO);
        rows.sort();
        Ok(rows)
    }

    /// Every scope that has had a run, [`OVERALL`] first.
    pub async fn scopes(&self) -> Result<Vec<ScopeRecord>, Error> {
        let mut scopes = self.0.store.scopes(self.today()).await?;
        scopes.sort_by(|a, b| (a.id != OVERALL, &a.name, &a.id).cmp(&(b.id != OVERALL, &b.name, &b.id)));
        Ok(scopes)
    }

    /// Accepts that the store has lost data, for all replicas. Returns whether it had.
    pub async fn acknowledge_reset(&self) -> Result<bool, Error> {
        self.0.store.acknowledge_reset().await
    }

    /// Removes the runs that are older than [`Options::keep_runs`], and counts them. This also happens once an hour.
    pub async fn prune(&self) -> Result<usize, Error> {
        let (before, mut total) = (self.oldest_kept(), 0);
        loop {
            let pruned = self.0.store.prune(before, PRUNE_STEP).await?;
            total += pruned;
            if pruned == 0 {
                return Ok(total);
            }
        }
    }

    /// Stores every settlement so far and lets go of the store. Reservations still open will count as spent.
    pub async fn close(&self) -> Result<(), Error> {
        self.0.store.close().await
    }

    /// The same account for as long as anyone holds it. A run that logs in again after revocation gets a new one.
    pub fn account(&self, run: &RunRecord) -> Arc<Account> {
        let mut accounts = self.0.accounts.lock();
        let known = accounts.get(&run.id).and_then(Weak::upgrade).filter(|account| !account.is_revoked());
        if let Some(account) = known.as_ref().filter(|account| account.generation == run.generation) {
            return account.clone();
        }
        let account = Account::with_backend(self.0.store.holds(run), run.generation);
        if run.revoked || known.as_ref().is_some_and(|newer| newer.generation > run.generation) {
            account.revoked.cancel();
            return account;
        }
        if let Some(older) = known {
            older.revoked.cancel();
        }
        accounts.insert(run.id.clone(), Arc::downgrade(&account));
        self.0.unchecked_accounts.store(true, Ordering::SeqCst);
        account
    }

    fn today(&self) -> Period {
        Period::day_of(self.now())
    }

    /// An id names one scope. Otherwise names are compared as GitHub does, without regard to case. A team answers to
    /// its bare name if nothing else does.
    async fn scopes_named(&self, name: &str) -> Result<Vec<ScopeRecord>, Error> {
        let (mut scopes, name) = (self.scopes().await?, name.trim());
        let team = scopes::team_scope(name);
        let tests: [&dyn Fn(&ScopeRecord) -> bool; 3] =
            [&|scope| scope.id == name, &|scope| scope.name.eq_ignore_ascii_case(name), &|scope| scope.id == team];
        let test = tests.into_iter().find(|test| scopes.iter().any(test));
        scopes.retain(|scope| test.is_some_and(|test| test(scope)));
        Ok(scopes)
    }

    async fn check_revocations(&self) -> Result<(), Error> {
        let mut open = Vec::new();
        self.0.accounts.lock().retain(|id, account| {
            let account = account.upgrade().filter(|account| !account.is_revoked());
            account.map(|account| open.push((id.clone(), account))).is_some()
        });
        let ids = open.iter().map(|(id, _)| id.clone()).collect();
        let generations = self.0.store.generations(ids).await?;
        for ((_, account), generation) in open.iter().zip(generations) {
            if generation != Some(account.generation) {
                account.revoked.cancel();
            }
        }
        Ok(())
    }
}

/// Passes revocations on to open accounts, and prunes. Failures show in `health`, and the next round tries again.
async fn upkeep(inner: Weak<Inner>) {
    let (mut seen, mut next_prune) = (None, Instant::now() + Duration::from_secs(60));
    loop {
        tokio::time::sleep(UPKEEP_EVERY).await;
        let Some(ledger) = inner.upgrade().map(Ledger) else { return };
        let stamp = Some(ledger.0.store.revision());
        if ledger.0.unchecked_accounts.swap(false, Ordering::SeqCst) || stamp != seen {
            seen = ledger.check_revocations().await.ok().and(stamp);
        }
        if Instant::now() >= next_prune {
            next_prune = Instant::now() + PRUNE_EVERY;
            tokio::spawn(async move { ledger.prune().await });
        }
    }
}

fn no_such_run() -> Error {
    Error::NotFound("no run has that id".into())
}

fn no_such_scope() -> Error {
    Error::NotFound("no team has that name, and no repository or namespace with that name or id has had a run".into())
}

/// Letters and digits from the system's random source.
pub fn random_text(length: usize) -> String {
    // Thirty-two symbols, so that each byte maps without bias.
    const SYMBOLS: &[u8; 32] = b"abcdefghijkmnpqrstuvwxyz23456789";
    let mut bytes = vec![0; length];
    getrandom::fill(&mut bytes).expect("the system has a random source");
    bytes.iter().map(|byte| char::from(SYMBOLS[usize::from(byte % 32)])).collect()
}
