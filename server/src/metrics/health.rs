//! Reads providers' health out of the counters, for the ledger's tallies.

use std::collections::HashMap;

use super::Metrics;
use crate::activity::{PROVIDERS, Recorder, health};

/// What each count was when it was last passed on.
pub(super) type Passed = HashMap<[String; 3], u64>;

impl Metrics {
    /// Adds what has been counted since the last time.
    pub(crate) fn pass_on_health(&self, recorder: &Recorder) {
        let mut passed = self.passed.lock();
        let mut note = |provider: &str, kind: &str, detail: &str, count: u64| {
            let names = [provider, kind, detail].map(String::from);
            let added = count.saturating_sub(passed.insert(names.clone(), count).unwrap_or_default());
            if added > 0 {
                recorder.add(PROVIDERS, names.into(), added);
            }
        };
        for (kind, counters) in [(health::STATUS, &self.traffic.responses), (health::FAILURE, &self.traffic.failures)] {
            counters.each(|[provider, detail], series| {
                note(provider, kind, detail, series.get_counter().get_value() as u64)
            });
        }
        self.spend.first_byte.each(|[provider], series| {
            let waits = series.get_histogram();
            note(provider, health::TIMED, "", waits.get_sample_count());
            for bucket in waits.get_bucket() {
                note(provider, health::WITHIN, &bucket.upper_bound().to_string(), bucket.cumulative_count());
            }
        });
        self.traffic.each_failing(|provider, failed| note(provider, health::STREAK, "", failed));
    }
}
