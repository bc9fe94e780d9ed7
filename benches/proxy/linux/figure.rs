//! One thing that was measured for Tollgate and its peers, as a row of Markdown.

use std::fmt;

use super::{
    proxies::Proxy,
    timing::{Samples, number},
};

pub(super) const HEADING: &str = "\
| Workload | Unit | Target | `run` | `serve`, SQLite | `serve`, Valkey | Yardstick | Other peers | Spread |
|---|---|--:|--:|--:|--:|---|---|--:|";

pub(super) struct Figure {
    pub(super) name: &'static str,
    pub(super) unit: &'static str,
    /// The worst ratio to the yardstick that will do.
    pub(super) target: Option<f64>,
    pub(super) more_is_better: bool,
    pub(super) samples: Vec<(Proxy, Samples)>,
}

impl Figure {
    /// Of those that serve as one, the best in this row.
    pub(super) fn yardstick(&self) -> &(Proxy, Samples) {
        let yardsticks = self.samples.iter().filter(|(proxy, _)| proxy.is_yardstick());
        yardsticks.min_by(|a, b| self.badness(a.1.median()).total_cmp(&self.badness(b.1.median()))).unwrap()
    }

    fn badness(&self, value: f64) -> f64 {
        if self.more_is_better { -value } else { value }
    }
}

impl fmt::Display for Figure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (yardstick, target) = (self.yardstick(), self.target.map(|target| target.to_string()));
        write!(f, "| {} | {} | {} |", self.name, self.unit, target.unwrap_or_default())?;
        for column in [Proxy::Run, Proxy::Sqlite, Proxy::Valkey] {
            if let Some((_, samples)) = self.samples.iter().find(|(proxy, _)| *proxy == column) {
                let ratio = samples.median() / yardstick.1.median();
                let is_missed = self.target.is_some_and(|target| self.badness(ratio) > self.badness(target));
                let stress = if is_missed { "**" } else { "" };
                write!(f, " {} ({stress}{ratio:.2}{stress})", number(samples.median()))?;
            }
            write!(f, " |")?;
        }
        let named = |(proxy, samples): &(Proxy, Samples)| format!("{} {}", proxy.name(), number(samples.median()));
        let others = self.samples.iter().filter(|(proxy, _)| !proxy.is_tollgate() && *proxy != yardstick.0);
        let spread = self.samples.iter().map(|(_, samples)| samples.spread()).fold(0.0, f64::max);
        write!(f, " {} | {} | {:.0}% |", named(yardstick), Vec::from_iter(others.map(named)).join("; "), spread * 100.0)
    }
}
