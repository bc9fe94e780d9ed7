//! Which variant of an experiment a run gets.

use jiff::civil::Date;

use crate::scatter::scatter;

section! {
    pub struct Experiment {
        /// The first is the control.
        pub variants: Vec<String>,
        /// One for each variant. Empty: all are as likely.
        pub weights: Vec<u64>,
        pub start: Option<Date>,
        pub end: Option<Date>,
    }
}

impl Experiment {
    /// The same `seed` gives the same variant, so a re-run keeps its own. Outside the dates it is the control.
    pub fn draw(&self, seed: &str, today: Date) -> &str {
        let is_running = self.start.is_none_or(|start| start <= today) && self.end.is_none_or(|end| today <= end);
        let weights = || (0..self.variants.len()).map(|index| self.weights.get(index).copied().unwrap_or(1));
        let mut ticket = scatter(seed, 0, weights().sum());
        let drawn = weights().position(|weight| ticket.checked_sub(weight).map(|left| ticket = left).is_none());
        self.variants.get(drawn.filter(|_| is_running).unwrap_or(0)).map_or("", String::as_str)
    }
}
