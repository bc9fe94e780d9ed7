//! Turns what runs have done into the ledger's tallies, which the console reads.
//!
//! All of it is worked out in batches, from counts that are kept anyway, so a call pays nothing for it.

use std::collections::{HashMap, HashSet};
use std::hash::BuildHasher;

use jiff::Timestamp;
use jiff::civil::Date;
use parking_lot::Mutex;
use tollgate_ledger::{Activity, Details, Ledger, Stop, utc_date};
use tollgate_policy::reservation::Exhausted;
use tollgate_proxy::journal::{Rejection, Summary};

/// Nano-dollars, by team, scope, workflow, model and the hour in which a call ended.
pub(crate) const HOURS: &str = "hours";
/// Refusals, by team, scope, workflow, host or model, code and login rule.
pub(crate) const REFUSALS: &str = "refusals";
/// By provider, one of the kinds in [`health`], and a detail.
pub(crate) const PROVIDERS: &str = "providers";
/// Top-ups, by scope. After one, an earlier refusal says nothing about that scope's caps.
pub(crate) const TOP_UPS: &str = "top-ups";

pub(crate) mod health {
    /// Answers, by their status.
    pub(crate) const STATUS: &str = "status";
    /// Calls with no usable answer, by their code.
    pub(crate) const FAILURE: &str = "failure";
    /// Calls whose first byte came within this many seconds.
    pub(crate) const WITHIN: &str = "within";
    /// Calls whose first byte was timed.
    pub(crate) const TIMED: &str = "timed";
    /// Noted while a replica's latest calls have all failed.
    pub(crate) const STREAK: &str = "streak";
}

const OTHERS: &str = "(others)";
/// The rows that one replica adds to a topic in a day, for one scope and for all. Agents choose the hosts and models, so
/// further rows have [`OTHERS`] for those and for the workflow.
const MAX_ROWS: [(&str, [usize; 2]); 2] = [(REFUSALS, [300, 10_000]), (HOURS, [2000, 50_000])];

/// Whose run it is. A name that is unknown is empty.
#[derive(Clone, Default)]
pub(crate) struct Owner {
    pub(crate) team: String,
    pub(crate) scope: String,
    pub(crate) workflow: String,
    pub(crate) login: String,
}

#[derive(Default)]
pub(crate) struct Recorder(Mutex<State>);

#[derive(Default)]
struct State {
    unstored: Activity,
    day: Date,
    /// Hashes of the day's rows.
    rows: HashSet<u64>,
    /// How many there are, by topic and scope. `None` stands for all scopes.
    counts: HashMap<(&'static str, Option<String>), usize>,
}

impl Recorder {
    /// `news` is what `summary` has gained, as `tenants/details.rs` names it.
    pub(crate) fn note_run(&self, owner: &Owner, summary: &Summary, news: &Details, now: Timestamp) {
        let (mut state, mut stop) = (self.0.lock(), None);
        if std::mem::replace(&mut state.day, utc_date(now)) != state.day {
            (state.rows, state.counts) = Default::default();
        }
        let hour = (now.as_second().rem_euclid(86_400) / 3600).to_string();
        for (cell, count) in &news.counts {
            let mut refused = |subject, row: Option<&Rejection>| {
                state.add(REFUSALS, owner, subject, &[row.map_or("", |row| &row.code), &owner.login], *count);
            };
            match cell.splitn(3, '/').collect::<Vec<_>>()[..] {
                ["models", "nano_dollars", model] => state.add(HOURS, owner, model, &[&hour], *count),
                ["hosts_refused", "count", host] => refused(host, summary.hosts_refused.get(host)),
                ["models_refused", "count", model] => refused(model, summary.models_refused.get(model)),
                ["calls_refused", "count", code] if !summary.models_refused.values().any(|row| row.code == code) => {
                    refused("", summary.calls_refused.get(code));
                    let limit = Exhausted::from_code(code).and(summary.budget_exhausted);
                    stop = limit.map(|limit| Stop { limit, turns: summary.turns_at_last_refusal }).or(stop);
                }
                _ => {}
            }
        }
        let unstored = state.unstored.runs.entry(summary.id.clone()).or_default();
        *unstored = stop.or(*unstored);
    }

    pub(crate) fn add(&self, topic: &'static str, names: Vec<String>, count: u64) {
        *self.0.lock().unstored.tallies.entry((topic, names)).or_default() += count;
    }

    /// A failure shows in the ledger's health, and the next round tries again.
    pub(crate) async fn store(&self, ledger: &Ledger) {
        if ledger.health().is_err() {
            return;
        }
        let activity = std::mem::take(&mut self.0.lock().unstored);
        if activity == Activity::default() || ledger.add_activity(activity.clone()).await.is_ok() {
            return;
        }
        for (id, stop) in activity.runs {
            let mut state = self.0.lock();
            let later = state.unstored.runs.entry(id).or_default();
            *later = later.or(stop);
        }
        activity.tallies.into_iter().for_each(|((topic, names), count)| self.add(topic, names, count));
    }
}

impl State {
    fn add(&mut self, topic: &'static str, owner: &Owner, subject: &str, rest: &[&str], count: u64) {
        let mut names = [&[&owner.team, &owner.scope, &owner.workflow, subject], rest].concat();
        let hash = self.rows.hasher().hash_one((topic, &names));
        if !self.rows.contains(&hash) {
            let counters = [(topic, Some(owner.scope.clone())), (topic, None)];
            let limits = MAX_ROWS.iter().filter(|(limited, _)| *limited == topic).flat_map(|(_, limits)| limits);
            if counters
                .iter()
                .zip(limits)
                .all(|(counter, most)| self.counts.get(counter).is_none_or(|rows| rows < most))
            {
                self.rows.insert(hash);
                counters.into_iter().for_each(|counter| *self.counts.entry(counter).or_default() += 1);
            } else {
                names[2..4].fill(OTHERS);
            }
        }
        *self.unstored.tallies.entry((topic, names.into_iter().map(String::from).collect())).or_default() += count;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn endless_hosts_are_counted_and_push_out_neither_earlier_ones_nor_those_of_another_scope() {
        let mut state = State::default();
        let mut refuse = |scope: &str, host: &str| {
            state.add(REFUSALS, &Owner { scope: scope.into(), ..Owner::default() }, host, &["code", ""], 1);
        };
        (0..1000).for_each(|number| [&number.to_string(), "often"].into_iter().for_each(|host| refuse("noisy", host)));
        refuse("quiet", "once");
        let tallies = &state.unstored.tallies;
        let count = |host| tallies.iter().find(|((_, names), _)| names[3] == host).map(|(_, count)| *count);
        assert_eq!((tallies.len(), ["often", "once", OTHERS].map(count)), (302, [1000, 1, 701].map(Some)));
    }
}
