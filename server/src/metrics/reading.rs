//! What the ledger says now. All replicas that share one report the same.

use std::cmp::Reverse;

use tollgate_ledger::{Error, Ledger, OVERALL, Page, RunFilter, RunRecord, ScopeRecord, SpendRow, utc_date};
use tollgate_policy::reservation::Balance;

use super::families::{Families, OTHERS, label, repository_and_workflow};
use super::spend::MAX_OWNERS;

/// The share of a cap from which a run counts as near it.
pub(crate) const NEAR_CAP: f64 = 0.8;
/// The newest are read.
const MAX_LIVE_RUNS: usize = 10_000;
/// Calls wait while the store reads a page.
const PAGE: usize = 200;

pub(crate) struct LedgerReading {
    /// The overall one, and then by this month's spend.
    pub(crate) scopes: Vec<ScopeRecord>,
    /// The dearest first.
    pub(crate) month: Vec<SpendRow>,
    /// The newest first.
    pub(crate) live_runs: Vec<RunRecord>,
}

impl LedgerReading {
    pub(super) async fn read(ledger: &Ledger) -> Result<Self, Error> {
        let today = utc_date(ledger.now());
        let (mut scopes, mut month, live_runs) =
            tokio::try_join!(ledger.scopes(), ledger.spend_in(today), live_runs(ledger))?;
        scopes.sort_by_key(|scope| (scope.id != OVERALL, Reverse(scope.this_month.spent)));
        month.sort_by_key(|row| Reverse(row.spent));
        Ok(Self { scopes, month, live_runs })
    }

    pub(super) fn export(&self, families: &Families) {
        self.export_budgets(families);
        let names = ["repository", "workflow"];
        let month = families.gauge("month_ai_credits", "AI credits spent in this month, UTC.", names);
        for (rank, row) in self.month.iter().enumerate() {
            month.add(or_others(rank, [label(&row.name), label(&row.workflow)]), row.spent.credits());
        }
        families.gauge("runs_live", "Runs with a token that works.", []).set([], self.live_runs.len() as f64);
        let near_cap =
            families.gauge("runs_near_cap", "Live runs that have used 80% of their turns or credits.", names);
        for (rank, run) in self.live_runs.iter().filter(|run| run_share(&run.balance) >= NEAR_CAP).enumerate() {
            near_cap.add(or_others(rank, repository_and_workflow(&run.labels)), 1.0);
        }
    }

    fn export_budgets(&self, families: &Families) {
        let gauge = |name, help| families.gauge(name, help, ["scope", "repository", "login", "period"]);
        let gauges = [
            gauge("budget_spent_ai_credits", "AI credits spent in this day or month, UTC."),
            gauge("budget_reserved_ai_credits", "AI credits set aside for calls in flight."),
            gauge("budget_cap_ai_credits", "The cap of this day or month, with top-ups."),
            gauge("budget_left_ai_credits", "What is neither spent nor reserved under a cap."),
        ];
        let frozen = families.gauge("budget_frozen", "1 for what an operator has frozen.", ["scope", "repository"]);
        for scope in self.scopes.iter().take(MAX_OWNERS) {
            let (id, name) = (label(&scope.id), label(&scope.name));
            for (login, period, allowance) in
                scope.allowances().flat_map(|(login, [day, month])| [(login, "day", day), (login, "month", month)])
            {
                let amounts = [Some(allowance.spent), Some(allowance.reserved), allowance.cap, allowance.left()];
                for (gauge, amount) in gauges.iter().zip(amounts).filter_map(|(gauge, amount)| Some((gauge, amount?))) {
                    gauge.set([id, name, login, period], amount.credits());
                }
            }
            if scope.frozen {
                frozen.set([id, name], 1.0);
            }
        }
    }
}

async fn live_runs(ledger: &Ledger) -> Result<Vec<RunRecord>, Error> {
    let (filter, mut runs, mut before) = (RunFilter { live: true, ..RunFilter::default() }, Vec::new(), None);
    loop {
        let page = ledger.list_runs(&filter, Page { before, limit: PAGE }).await?;
        runs.extend(page.runs);
        before = page.next;
        if before.is_none() || runs.len() >= MAX_LIVE_RUNS {
            return Ok(runs);
        }
    }
}

fn or_others(rank: usize, names: [&str; 2]) -> [&str; 2] {
    if rank < MAX_OWNERS { names } else { [OTHERS; 2] }
}

/// From 0 to 1. A cap of nothing is used up.
pub(crate) fn share(used: u64, cap: u64) -> f64 {
    if used >= cap { 1.0 } else { used as f64 / cap as f64 }
}

/// Of the limit that is nearest.
pub(crate) fn run_share(balance: &Balance) -> f64 {
    let turns = balance.max_turns.map(|cap| share(balance.turns, cap));
    let credits = balance.max_credits.map(|cap| share(balance.spent.0, cap.0));
    turns.into_iter().chain(credits).fold(0.0, f64::max)
}
