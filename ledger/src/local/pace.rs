//! How much to store ahead for a run that is too busy to wait for a commit on each call.

use std::ops::{Add, Sub};

use tollgate_policy::money::Nanos;
use tollgate_policy::reservation::Hold;

/// A run is busy from this many calls in a second.
const BUSY_CALLS: u64 = 200;
/// A block is this fraction of a second's use, and at most this fraction of what is left.
const BLOCK_FRACTION: u64 = 16;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) struct Amount {
    pub(super) turns: u64,
    pub(super) credits: Nanos,
}

impl Amount {
    pub(super) const ZERO: Self = Self { turns: 0, credits: Nanos::ZERO };

    pub(super) fn covers(self, other: Self) -> bool {
        self.turns >= other.turns && self.credits >= other.credits
    }

    pub(super) fn least(self, other: Self) -> Self {
        Self { turns: self.turns.min(other.turns), credits: self.credits.min(other.credits) }
    }

    fn most(self, other: Self) -> Self {
        Self { turns: self.turns.max(other.turns), credits: self.credits.max(other.credits) }
    }

    fn fraction(self) -> Self {
        Self { turns: self.turns / BLOCK_FRACTION, credits: Nanos(self.credits.0 / BLOCK_FRACTION) }
    }
}

impl From<Hold> for Amount {
    fn from(hold: Hold) -> Self {
        Self { turns: hold.turn.into(), credits: hold.credits }
    }
}

impl Add for Amount {
    type Output = Self;
    fn add(self, other: Self) -> Self {
        Self { turns: self.turns.saturating_add(other.turns), credits: self.credits + other.credits }
    }
}

impl Sub for Amount {
    type Output = Self;
    fn sub(self, other: Self) -> Self {
        Self { turns: self.turns.saturating_sub(other.turns), credits: self.credits - other.credits }
    }
}

/// A run's traffic in this second and the one before.
#[derive(Default)]
pub(super) struct Pace {
    second: i64,
    current: Second,
    previous: Second,
}

#[derive(Clone, Copy, Default)]
struct Second {
    calls: u64,
    charged: Amount,
    most_held: Amount,
}

impl Pace {
    pub(super) fn advance_to(&mut self, second: i64) {
        if second != self.second {
            let last = std::mem::take(&mut self.current);
            self.previous = if second == self.second + 1 { last } else { Second::default() };
            self.second = second;
        }
    }

    /// `held` is all that the run now holds.
    pub(super) fn note_call(&mut self, held: Amount) {
        self.current.calls += 1;
        self.current.most_held = self.current.most_held.most(held);
    }

    pub(super) fn note_charge(&mut self, charged: Amount) {
        self.current.charged = self.current.charged + charged;
    }

    pub(super) fn is_busy(&self) -> bool {
        self.current.calls.max(self.previous.calls) >= BUSY_CALLS
    }

    /// What to store on top of `held`: room for as many open calls as of late, and for a moment's charges.
    pub(super) fn block(&self, held: Amount, left: Amount) -> Amount {
        if !self.is_busy() {
            return Amount::ZERO;
        }
        let (now, before) = (self.current, self.previous);
        (now.most_held.most(before.most_held) - held + now.charged.most(before.charged).fraction())
            .least(left.fraction())
    }
}
