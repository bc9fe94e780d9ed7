//! How runs that overlap divide a day's credits, with no store to agree through.
//!
//! A run's share follows from what GitHub listed when the run was created, so every run works out the same share for
//! it, whenever it looks. A run starts only with what is left beside the shares of earlier runs, and its proxy holds it
//! to that. So the newest run's sum covers all that can still be spent.

use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};

/// Short enough that a later run still sees the same records.
const HISTORY: SignedDuration = SignedDuration::from_hours(12);

/// Whether later runs may have stopped making room for a run that `began` then. It must ask again, as a repeat does.
pub fn is_late(began: Timestamp, now: Timestamp) -> bool {
    now.duration_since(began) >= HISTORY
}

/// In AI credits, like every amount here.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Limits {
    pub day: f64,
    pub agent: f64,
    pub detection: f64,
    /// Nobody chose the day's limit, so a burst gets smaller shares and need not wait.
    pub is_default: bool,
}

pub(super) struct Run {
    pub(super) id: u64,
    pub(super) began: Timestamp,
    pub(super) ended: Option<Timestamp>,
    /// It is a re-run, or late.
    pub(super) is_repeat: bool,
    pub(super) spent: f64,
}

#[derive(Debug, PartialEq)]
pub struct Spend {
    /// Adding stops at the day's limit.
    pub spent: f64,
    /// What the runs that are still going may add to it.
    pub held: f64,
    /// The most that this run may take.
    pub share: f64,
    /// When this run was created.
    pub began: Timestamp,
}

/// What a run may spend. Detection may use all that the agent leaves.
#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub struct Allowance {
    pub total: f64,
    pub agent: f64,
}

impl Limits {
    pub fn run(&self) -> f64 {
        self.agent + self.detection
    }

    /// `others` are the workflow's other runs. A run makes room only for those before it, so that two never wait for
    /// each other. A repeat comes last.
    pub(super) fn spend(&self, own: &Run, others: &[Run], spent: f64) -> Spend {
        let ahead = others.iter().filter(|run| run.ended.is_none() && (own.is_repeat || run.id < own.id));
        Spend {
            spent,
            held: ahead.map(|run| self.share(run, others)).sum(),
            share: self.share(own, others),
            began: own.began,
        }
    }

    /// The nth run of a burst gets an nth of a quarter of the day, and at least twice what recent runs cost.
    fn share(&self, run: &Run, all: &[Run]) -> f64 {
        let earlier = all.iter().filter(|other| other.id < run.id);
        let (ended, mut going): (Vec<_>, Vec<_>) =
            earlier.partition(|other| other.ended.is_some_and(|at| at < run.began));
        // A repeat may have come back since `run` took its share, which must not seem smaller for that.
        going.retain(|other| !other.is_repeat);
        if !self.is_default || run.is_repeat || going.is_empty() {
            return self.run();
        }
        let recent = ended.iter().filter(|other| other.spent > 0.0 && run.began.duration_since(other.began) < HISTORY);
        let costs = Vec::from_iter(recent.map(|other| other.spent));
        let average = costs.iter().sum::<f64>() / costs.len().max(1) as f64;
        (self.day / 4.0 / (going.len() + 1) as f64).max(2.0 * average).min(self.run())
    }

    /// Whether an earlier run's end could give this one more.
    pub(super) fn is_worth_waiting(&self, spend: &Spend) -> bool {
        spend.held > 0.0 && spend.spent < self.day && spend.spent + spend.held + spend.share > self.day
    }

    /// `None`: nothing is left.
    pub fn allowance(&self, spend: &Spend) -> Option<Allowance> {
        let total = spend.share.min(self.day - spend.spent - spend.held);
        let agent = self.agent.min(total - self.detection.min(total / 5.0));
        (total > 0.0).then_some(Allowance { total, agent })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const DEFAULTS: Limits = Limits { day: 5000.0, agent: 1000.0, detection: 400.0, is_default: true };

    fn run(id: u64, second: i64) -> Run {
        Run { id, began: Timestamp::from_second(second).unwrap(), ended: None, is_repeat: false, spent: 0.0 }
    }

    #[test]
    fn a_run_alone_has_its_whole_budget_and_26_start_at_once() {
        let runs = Vec::from_iter((1..=27).map(|id| run(id, 0)));
        let spend = |place: usize| DEFAULTS.spend(&runs[place - 1], &runs, 0.0);
        assert_eq!(DEFAULTS.allowance(&spend(1)), Some(Allowance { total: 1400.0, agent: 1000.0 }));
        assert_eq!(DEFAULTS.allowance(&spend(5)), Some(Allowance { total: 250.0, agent: 200.0 }));
        assert!(!DEFAULTS.is_worth_waiting(&spend(26)) && DEFAULTS.is_worth_waiting(&spend(27)));
    }

    #[test]
    fn an_older_run_that_comes_back_does_not_shrink_what_another_holds() {
        let others = [Run { is_repeat: true, ..run(1, 0) }, run(2, 100)];
        assert_eq!(DEFAULTS.spend(&run(3, 200), &others, 0.0).held, 2800.0);
    }

    /// Runs are created, reach their gate and end in any order, and half of them spend all that they may.
    #[test]
    fn no_order_of_runs_passes_the_day_s_limit() {
        for seed in 0..300 {
            let (mut random, limits) =
                (fastrand::Rng::with_seed(seed), Limits { is_default: seed % 3 > 0, ..DEFAULTS });
            let (mut runs, mut allowed) = (Vec::<Run>::new(), Vec::<Option<f64>>::new());
            for second in 0..200 {
                let (index, spent) = (random.usize(..=runs.len()), runs.iter().map(|run| run.spent).sum());
                if index == runs.len() || random.u8(..5) == 0 {
                    runs.push(run(runs.len() as u64, second));
                    allowed.push(None);
                } else if let Some(most) = allowed[index].take() {
                    runs[index].spent = if random.bool() { most } else { most * random.f64() / 10.0 };
                    runs[index].ended = Timestamp::from_second(second).ok();
                } else if runs[index].ended.is_none() {
                    allowed[index] = limits.allowance(&limits.spend(&runs[index], &runs, spent)).map(|it| it.total);
                }
                let exposed: f64 = runs.iter().map(|run| run.spent).chain(allowed.iter().flatten().copied()).sum();
                assert!(exposed <= limits.day + 1e-6, "seed {seed}: {exposed}");
            }
        }
    }
}
