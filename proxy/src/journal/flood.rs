//! Being refused costs an agent nothing, so a loop of refusals could fill the log disk within minutes.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

/// Of one refusal code or event type, in one run.
const MAX_LINES: u64 = 1000;
const WINDOW: Duration = Duration::from_secs(60);

#[derive(Default)]
pub(super) struct Flood(BTreeMap<&'static str, (Instant, u64)>);

#[derive(Debug, PartialEq)]
pub(super) enum Verdict {
    Write,
    FirstLeftOut,
    LeftOut,
}

impl Flood {
    pub(super) fn count(&mut self, kind: &'static str, now: Instant) -> Verdict {
        let (since, lines) = self.0.entry(kind).or_insert((now, 0));
        if now - *since >= WINDOW {
            (*since, *lines) = (now, 0);
        }
        *lines += 1;
        match lines.saturating_sub(MAX_LINES) {
            0 => Verdict::Write,
            1 => Verdict::FirstLeftOut,
            _ => Verdict::LeftOut,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_flood_hides_neither_other_kinds_nor_the_next_minute() {
        let (mut flood, now) = (Flood::default(), Instant::now());
        assert!((0..MAX_LINES).all(|_| flood.count("a", now) == Verdict::Write));
        let later = [("a", now), ("a", now), ("b", now), ("a", now + WINDOW)].map(|(kind, at)| flood.count(kind, at));
        assert_eq!(later, [Verdict::FirstLeftOut, Verdict::LeftOut, Verdict::Write, Verdict::Write]);
    }
}
