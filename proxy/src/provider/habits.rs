//! What a provider's exact replies have shown, which tightens the estimate for a call that breaks.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU8, AtomicU64};

use tollgate_policy::usage::Tier;

const STANDARD: u8 = 1;
const DEARER: u8 = 2;

#[derive(Default)]
pub(crate) struct Habits {
    /// One more than the most that its input counts have exceeded a request's size by. Zero before the first.
    added_input: AtomicU64,
    /// The size of the smallest request that it has counted, with its bits flipped.
    smallest: AtomicU64,
    /// The dearest tier that it has served a request which named none.
    default_tier: AtomicU8,
}

impl Habits {
    pub(crate) fn note_input(&self, size: u64, counted: u64) {
        self.smallest.fetch_max(!size, Relaxed);
        self.added_input.fetch_max(counted.saturating_sub(size) + 1, Relaxed);
    }

    pub(crate) fn note_default_tier(&self, tier: Option<Tier>) {
        let is_standard = matches!(tier, None | Some(Tier::Standard | Tier::Flex));
        self.default_tier.fetch_max(if is_standard { STANDARD } else { DEARER }, Relaxed);
    }

    /// The most tokens that it counts for `size` bytes. In a large request, its own prompt hides among the bytes that
    /// were no tokens, so that says nothing of smaller ones.
    pub(crate) fn most_input(&self, size: u64) -> Option<u64> {
        self.added_input
            .load(Relaxed)
            .checked_sub(1)
            .map(|added| size.max(!self.smallest.load(Relaxed)).saturating_add(added))
    }

    pub(crate) fn serves_standard_tier(&self) -> bool {
        self.default_tier.load(Relaxed) == STANDARD
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_large_request_does_not_lower_the_bound_for_a_small_one() {
        let habits = Habits::default();
        habits.note_input(10_000, 3200);
        assert_eq!(habits.most_input(100), Some(10_000));
        habits.note_input(100, 730);
        assert_eq!(habits.most_input(200), Some(830));
    }
}
