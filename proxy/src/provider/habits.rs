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
    /// The dearest tier that it has served a request which named none.
    default_tier: AtomicU8,
}

impl Habits {
    pub(crate) fn note_input(&self, size: u64, counted: u64) {
        self.added_input.fetch_max(counted.saturating_sub(size) + 1, Relaxed);
    }

    pub(crate) fn note_default_tier(&self, tier: Option<Tier>) {
        let is_standard = matches!(tier, None | Some(Tier::Standard | Tier::Flex));
        self.default_tier.fetch_max(if is_standard { STANDARD } else { DEARER }, Relaxed);
    }

    /// The most tokens that its own prompt adds to one token a byte.
    pub(crate) fn added_input(&self) -> Option<u64> {
        self.added_input.load(Relaxed).checked_sub(1)
    }

    pub(crate) fn serves_standard_tier(&self) -> bool {
        self.default_tier.load(Relaxed) == STANDARD
    }
}
