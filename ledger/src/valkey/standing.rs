//! The script's answer to a hold, as `encode_standing` in `holds.lua` writes it. A number of -1 stands for none.

use serde::Deserialize;
use tollgate_policy::money::Nanos;
use tollgate_policy::reservation::{Allowance, Balance, Standing};

/// An allowance is left out if it has no cap.
#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct StoredStanding {
    pub(super) held: bool,
    generation: i64,
    frozen: bool,
    max_turns: i64,
    turns: i64,
    reserved_turns: i64,
    unbounded: bool,
    run: Option<StoredAllowance>,
    scope_daily: Option<StoredAllowance>,
    scope_monthly: Option<StoredAllowance>,
    team_daily: Option<StoredAllowance>,
    team_monthly: Option<StoredAllowance>,
    overall_daily: Option<StoredAllowance>,
    overall_monthly: Option<StoredAllowance>,
}

#[derive(Clone, Copy, Deserialize)]
struct StoredAllowance {
    cap: i64,
    spent: i64,
    reserved: i64,
}

impl StoredStanding {
    /// `None` if the run is gone.
    pub(super) fn generation(&self) -> Option<u64> {
        self.generation.try_into().ok()
    }

    pub(super) fn standing(&self) -> Standing {
        let run = allowance(self.run);
        Standing {
            run: Balance {
                max_turns: self.max_turns.try_into().ok(),
                turns: count(self.turns),
                reserved_turns: count(self.reserved_turns),
                unbounded_call_open: self.unbounded,
                max_credits: run.cap,
                spent: run.spent,
                reserved: run.reserved,
            },
            scope: [self.scope_daily, self.scope_monthly].map(allowance),
            team: [self.team_daily, self.team_monthly].map(allowance),
            overall: [self.overall_daily, self.overall_monthly].map(allowance),
            frozen: self.frozen,
        }
    }
}

fn allowance(stored: Option<StoredAllowance>) -> Allowance {
    stored.map_or_else(Allowance::default, |StoredAllowance { cap, spent, reserved }| Allowance {
        cap: cap.try_into().ok().map(Nanos),
        spent: Nanos(count(spent)),
        reserved: Nanos(count(reserved)),
    })
}

fn count(number: i64) -> u64 {
    number.try_into().unwrap_or_default()
}
