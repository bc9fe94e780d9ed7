//! This process's spend over the last day.

use std::collections::VecDeque;

use jiff::Timestamp;
use parking_lot::Mutex;
use tollgate_policy::money::Nanos;

const GRAIN_SECONDS: i64 = 5;
const KEPT_SECONDS: i64 = 24 * 3600;

#[derive(Default)]
pub(crate) struct History(Mutex<Samples>);

#[derive(Default)]
struct Samples {
    total: Nanos,
    /// What was spent from each second on, oldest first. Quiet times take no room.
    spent: VecDeque<(i64, Nanos)>,
}

impl History {
    /// `total` is all that has been spent so far.
    pub(super) fn note(&self, now: Timestamp, total: Nanos) {
        let (mut samples, second) = (self.0.lock(), now.as_second() / GRAIN_SECONDS * GRAIN_SECONDS);
        let added = total - samples.total;
        samples.total += added;
        match samples.spent.back_mut() {
            _ if added == Nanos::ZERO => {}
            Some((latest, spent)) if *latest >= second => *spent += added,
            _ => samples.spent.push_back((second, added)),
        }
        while samples.spent.pop_front_if(|(oldest, _)| *oldest < second - KEPT_SECONDS).is_some() {}
    }

    /// The spend of `count` stretches of `seconds` each, of which the last holds `now`.
    pub(crate) fn stretches(&self, now: Timestamp, seconds: i64, count: usize) -> Vec<Nanos> {
        let (mut sums, first) = (vec![Nanos::ZERO; count], now.as_second() / seconds + 1 - count as i64);
        for (second, spent) in &self.0.lock().spent {
            if let Some(sum) = usize::try_from(second / seconds - first).ok().and_then(|place| sums.get_mut(place)) {
                *sum += *spent;
            }
        }
        sums
    }
}
