//! The contract that every store keeps. `tests/conformance.rs` holds each of them to it.
//!
//! [`crate::Ledger`] checks arguments, sorts results and resolves names, so a store only has to keep these promises:
//!
//! - Each method is one atomic step, as every replica sees it.
//! - A hold is on record before it is granted, and spent plus reserved never passes a cap.
//! - Any question sees all the settlements that this process made before it asked.
//! - The holds of a process that has died count as spent.

use std::sync::Arc;

use async_trait::async_trait;
use jiff::Timestamp;

use tollgate_policy::money::Nanos;
use tollgate_policy::reservation::{Balance, Demand, Hold};

use crate::account::{Backend, HoldId};
use crate::history::StoredDay;
use crate::period::Period;
use crate::{
    Account, Activity, Charge, Details, Error, NewRun, Outcome, Page, Placement, PolicyCaps, Raise, RunChanges,
    RunLimits, RunRecord, ScopeRecord, SpendRow, Tally, TokenHash,
};

/// Runs, tokens and totals. A method that is given the id of a run answers `None` if there is no such run.
#[async_trait]
pub(crate) trait Store: Send + Sync {
    /// The name that metrics and the console show.
    fn kind(&self) -> &'static str;

    /// Whether other replicas may be using the store.
    fn is_shared(&self) -> bool;

    /// Whether calls can be paid for. Every request asks, so the answer must come from memory.
    fn health(&self) -> Result<(), Error>;

    /// It must come from memory too. A store that no other process writes to keeps the default.
    fn revision(&self) -> Revision {
        Revision::default()
    }

    /// The object through which the run's calls are reserved and settled.
    fn holds(&self, run: &RunRecord) -> Backend;

    /// Stores the run under `id`, unless its key finds an earlier one. Either way the run gains the token. If
    /// the earlier one is under another login rule, its tokens so far are revoked.
    async fn start_run(&self, id: String, run: NewRun, now: Timestamp) -> Result<RunRecord, Error>;

    /// The run of a token that has not been revoked, with its claims, and with the token's own expiry in place of the run's.
    async fn find_token(&self, hash: TokenHash) -> Result<Option<RunRecord>, Error>;

    async fn run(&self, id: String) -> Result<Option<RunRecord>, Error>;

    /// How often each of the runs has been revoked.
    async fn generations(&self, ids: Vec<String>) -> Result<Vec<Option<u64>>, Error>;

    /// The newest first. With `live_at`, only those that have a working token at that time.
    async fn list_runs(
        &self,
        scope: Option<String>,
        live_at: Option<Timestamp>,
        page: Page,
    ) -> Result<Vec<RunRecord>, Error>;

    /// Moves the run's later calls to `placement`, and lowers its own caps to `limits` where those are lower.
    async fn place(&self, run: RunRecord, placement: Placement, limits: RunLimits) -> Result<(), Error>;

    /// Stores the overall caps and the teams', and replaces the list of login rules.
    async fn apply_policy(&self, policy: PolicyCaps) -> Result<(), Error>;

    /// Ends the run's tokens, and starts its next generation.
    async fn revoke(&self, id: String, by: Revocation, now: Timestamp) -> Result<Option<RunRecord>, Error>;

    /// The sum of a run's top-ups never goes below zero.
    async fn top_up_run(&self, id: String, raise: Raise) -> Result<(), Error>;

    /// Raises the caps of `day` and of its month. Neither sum of top-ups goes below zero.
    async fn top_up_scope(&self, scope: String, day: Period, nanos: i64) -> Result<(), Error>;

    async fn freeze(&self, scope: String, frozen: bool) -> Result<(), Error>;

    /// Every scope, with its totals for `day` and for its month.
    async fn scopes(&self, day: Period) -> Result<Vec<ScopeRecord>, Error>;

    async fn spend_in(&self, month: Period) -> Result<Vec<SpendRow>, Error>;

    async fn history(&self, day: Period) -> Result<StoredDay, Error>;

    /// From its first poll they are stored exactly once, even if the future is dropped or the store is down for a while.
    /// A store may count the cells `models/…` from its settlements instead.
    async fn add_details(&self, id: String, details: Details);

    async fn details(&self, id: String) -> Result<Details, Error>;

    /// Marks the runs as active `now`, and adds to that day's tallies. Dropping the future does not stop that, and after
    /// an error it may be tried again.
    async fn add_activity(&self, activity: Activity, now: Timestamp) -> Result<(), Error>;

    /// Each with the JSON of its names.
    async fn tallies(&self, topic: &'static str, day: Period) -> Result<Vec<(String, Tally)>, Error>;

    /// Changes are numbered, and a run has the number of its latest. With no run to give, the cursor is the highest so far.
    async fn changed_runs(&self, after: u64, most: usize) -> Result<RunChanges, Error>;

    async fn day_totals(&self, days: Vec<Period>) -> Result<Vec<Nanos>, Error>;

    /// Removes up to `most` runs that ended before `before` and hold nothing, and counts them. Totals stay.
    async fn prune(&self, before: Timestamp, most: usize) -> Result<usize, Error>;

    /// Serves again after a loss of data, and says whether there was one. The default suits a store that cannot lose any.
    async fn acknowledge_reset(&self) -> Result<bool, Error> {
        self.health().map(|()| false)
    }

    /// Stores every settlement so far, and refuses whatever comes later.
    async fn close(&self) -> Result<(), Error>;
}

/// One run's reservations. Every model call passes through here, so [`Backend`] picks the store without boxing a future.
pub(crate) trait Holds {
    /// The run's balance as this process last saw it.
    fn balance(&self) -> Balance;

    /// Plans the call and holds what the plan grants. `None` means that only other calls' holds are in the way.
    async fn try_reserve(&self, account: &Arc<Account>, demand: &Demand) -> Result<Option<Outcome>, Error>;

    /// Closes a hold without waiting, and returns the balance. A call with no charge was free.
    fn settle(&self, hold: Hold, id: HoldId, charge: Option<&Charge<'_>>) -> Balance;
}

/// Stored as a run's `revoked`, which is 0 otherwise.
#[derive(Clone, Copy)]
pub(crate) enum Revocation {
    ByOperator = 1,
    ByItself = 2,
}

/// Changes whenever another replica may have revoked a run, or the store may have lost one.
#[derive(Clone, Copy, Default, PartialEq)]
pub(crate) struct Revision {
    /// Counts the fail-overs and acknowledged losses that this process has come through.
    pub(crate) epoch: u64,
    pub(crate) revocations: u64,
    /// Counts the times that any replica has changed a run's rule, team or caps.
    pub(crate) placements: u64,
}
