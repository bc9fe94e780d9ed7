//! What the ledger says now. All replicas that share one report the same.

use std::cmp::Reverse;

use tollgate_ledger::{
    Error, Ledger, OVERALL, Page, RunFilter, RunRecord, ScopeRecord, SpendRow, TEAM_PREFIX, utc_date,
};
use tollgate_policy::reservation::Balance;

use super::Snapshot;
use super::families::{Families, OTHERS, label, owner_labels};
use super::spend::USUAL_WORKFLOWS;
use crate::forecast::Forecast;
use crate::people;

/// The share of a cap from which a run counts as near it.
pub(crate) const NEAR_CAP: f64 = 0.8;
/// The newest are read.
const MAX_LIVE_RUNS: usize = 10_000;
/// Calls wait while the store reads a page.
const PAGE: usize = 200;

pub(crate) struct LedgerReading {
    /// The overall one and the teams, and then by this month's spend.
    scopes: Vec<ScopeRecord>,
    /// The dearest first.
    month: Vec<SpendRow>,
    /// The newest first.
    pub(super) live_runs: Vec<RunRecord>,
}

impl LedgerReading {
    pub(super) async fn read(ledger: &Ledger) -> Result<Self, Error> {
        let today = utc_date(ledger.now());
        let (mut scopes, mut month, live_runs) =
            tokio::try_join!(ledger.scopes(), ledger.spend_in(today), live_runs(ledger))?;
        scopes.sort_by_key(|scope| (is_repository(scope), Reverse(scope.this_month.spent)));
        month.sort_by_key(|row| Reverse(row.spent));
        Ok(Self { scopes, month, live_runs })
    }

    pub(super) fn export(&self, families: &Families, snapshot: &Snapshot) {
        self.export_budgets(families, snapshot);
        let has_room = |rank| rank < snapshot.max_repositories * USUAL_WORKFLOWS;
        let month =
            families.gauge("month_ai_credits", "AI credits spent in this month, UTC.", ["repository", "workflow"]);
        for (rank, row) in self.month.iter().enumerate() {
            let names = [people::group_of(&row.scope).unwrap_or(label(&row.name)), label(&row.workflow)];
            month.with(if has_room(rank) { names } else { [OTHERS; 2] }).add(row.spent.credits());
        }
        families.gauge("runs_live", "Runs with a token that works.", []).with([]).set(self.live_runs.len() as f64);
        let names = ["team", "repository", "workflow"];
        let near_cap =
            families.gauge("runs_near_cap", "Live runs that have used 80% of their turns or credits.", names);
        for (rank, run) in self.live_runs.iter().filter(|run| run_share(&run.balance) >= NEAR_CAP).enumerate() {
            let names = owner_labels(run);
            near_cap.with(if has_room(rank) { names } else { [names[0], OTHERS, OTHERS] }).add(1.0);
        }
    }

    fn export_budgets(&self, families: &Families, snapshot: &Snapshot) {
        let gauge = |name, help| families.gauge(name, help, ["scope", "team", "repository", "login", "period"]);
        let gauges = [
            gauge("budget_spent_ai_credits", "AI credits spent in this day or month, UTC."),
            gauge("budget_reserved_ai_credits", "AI credits set aside for calls in flight."),
            gauge("budget_cap_ai_credits", "The cap of this day or month, with top-ups."),
            gauge("budget_left_ai_credits", "What is neither spent nor reserved under a cap."),
            gauge("budget_forecast_ai_credits", "What the day or month would end at under a cap, at the pace so far."),
        ];
        let names = ["scope", "team", "repository"];
        let frozen = families.gauge("budget_frozen", "1 for what an operator has frozen.", names);
        let room = self.scopes.partition_point(|scope| !is_repository(scope)) + snapshot.max_repositories;
        for scope in self.scopes.iter().take(room) {
            // People are added up, and a sum has no cap.
            let group = people::group_of(&scope.id);
            let [id, name] = [&scope.id, &scope.name].map(|name| group.unwrap_or(label(name)));
            let team = scope.team.as_deref().unwrap_or_default();
            for (login, allowances) in scope.allowances() {
                let forecasts = Forecast::of(allowances, snapshot.now);
                let team = snapshot.teams_by_login.get(login).map_or(team, String::as_str);
                for ((period, allowance), forecast) in ["day", "month"].into_iter().zip(allowances).zip(forecasts) {
                    let cap = allowance.cap.filter(|_| group.is_none());
                    let amounts = [
                        Some(allowance.spent),
                        Some(allowance.reserved),
                        cap,
                        cap.and(allowance.left()),
                        cap.map(|_| forecast.at_end),
                    ];
                    for (gauge, amount) in
                        gauges.iter().zip(amounts).filter_map(|(gauge, amount)| Some((gauge, amount?)))
                    {
                        gauge.with([id, team, name, login, period]).add(amount.credits());
                    }
                }
            }
            if scope.frozen {
                frozen.with([id, team, name]).set(1.0);
            }
        }
    }
}

fn is_repository(scope: &ScopeRecord) -> bool {
    scope.id != OVERALL && !scope.id.starts_with(TEAM_PREFIX)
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

/// From 0 to 1. A cap of nothing is used up.
pub(crate) fn share(used: u64, cap: u64) -> f64 {
    if used >= cap { 1.0 } else { used as f64 / cap as f64 }
}

/// Of the limit that is nearest.
fn run_share(balance: &Balance) -> f64 {
    let turns = balance.max_turns.map(|cap| share(balance.turns, cap));
    let credits = balance.max_credits.map(|cap| share(balance.spent.0, cap.0));
    turns.into_iter().chain(credits).fold(0.0, f64::max)
}
