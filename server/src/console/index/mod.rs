//! A compact copy in memory of what the ledger holds. Pages search, sort and add up here, the same on every store, and
//! ask the store only for what has changed.

mod runs;
mod spend;

use std::collections::HashMap;
use std::time::{Duration, Instant};

use jiff::civil::Date;
use jiff::{SignedDuration, ToSpan};
use tollgate_ledger::{Error, HISTORY_DAYS, Ledger, ScopeRecord, TALLY_DAYS, Tally, utc_date};

pub(super) use self::runs::{Owner, Run, Runs};
pub(super) use self::spend::Spend;
use super::address::{Address, days};
use crate::activity::{HOURS, PROVIDERS, REFUSALS, TOP_UPS};

/// With this many scopes, reading today again is real work, and pages share a reading for a while.
const MANY_SCOPES: usize = 500;
const KEEP_LONG_READING: Duration = Duration::from_secs(5);
/// Until this long after midnight, a replica whose clock is behind may add to the tallies of the day before.
const CLOCK_SLACK: SignedDuration = SignedDuration::from_mins(5);
/// The batches of older runs that a page reads, while the index does not have them all.
const BATCHES_PER_PAGE: usize = 5;

#[derive(Default)]
pub(super) struct Index {
    epoch: u64,
    /// Until when the scopes and today's figures are not read again.
    good_until: Option<Instant>,
    /// By id.
    pub(super) scopes: HashMap<String, ScopeRecord>,
    pub(super) spend: Spend,
    pub(super) runs: Runs,
    tallies: HashMap<(&'static str, Date), Tallies>,
}

struct Tallies {
    is_final: bool,
    rows: Vec<(Vec<String>, Tally)>,
}

impl Index {
    /// The rows of a topic that have `N` names.
    pub(super) fn tallies<const N: usize>(
        &self,
        topic: &'static str,
        days: impl IntoIterator<Item = Date>,
    ) -> impl Iterator<Item = ([&str; N], Tally)> {
        let rows = days.into_iter().filter_map(move |day| self.tallies.get(&(topic, day))).flat_map(|day| &day.rows);
        rows.filter_map(|(names, tally)| Some((names.as_array::<N>()?.each_ref().map(String::as_str), *tally)))
    }

    /// Reads what the page at `address` needs.
    pub(super) async fn prepare(&mut self, ledger: &Ledger, address: &Address) -> Result<(), Error> {
        self.follow_epoch(ledger)?;
        let (today, is_export) = (utc_date(ledger.now()), address.get("csv").is_some());
        let is_due = is_export || self.good_until.is_none_or(|until| until <= Instant::now());
        if is_due {
            self.scopes = ledger.scopes().await?.into_iter().map(|scope| (scope.id.clone(), scope)).collect();
        }
        while self.runs.read_changes(ledger).await? {}
        for _ in 0..if is_export { usize::MAX } else { BATCHES_PER_PAGE } {
            if !self.runs.read_older(ledger).await? {
                break;
            }
        }
        let this_month = days(today.first_of_month(), today).filter(|day| !(address.from..=address.to).contains(day));
        let needed = Vec::from_iter(address.days().chain(this_month));
        for (day, total) in needed.iter().zip(ledger.day_totals(&needed).await?) {
            // Calls to a free model change a day but not its total, so that is trusted only for a day that was over.
            if self.spend.known(*day).is_none_or(|known| if known.was_over { known.total != total } else { is_due }) {
                self.spend.read_day(ledger, *day).await?;
            }
        }
        let in_range = address.days().flat_map(|day| [(REFUSALS, day), (PROVIDERS, day)]);
        let mut wanted =
            Vec::from_iter(in_range.chain([HOURS, REFUSALS, PROVIDERS, TOP_UPS].map(|topic| (topic, today))));
        wanted.push((PROVIDERS, oldest(today, 1)));
        wanted.extend((address.from == address.to).then_some((HOURS, address.to)));
        wanted.sort_unstable();
        wanted.dedup();
        for (topic, day) in wanted.into_iter().filter(|(_, day)| *day >= oldest(today, TALLY_DAYS)) {
            if self.tallies.get(&(topic, day)).is_none_or(|known| is_due && !known.is_final) {
                self.read_tallies(ledger, topic, day).await?;
            }
        }
        if is_due {
            self.good_until = (self.scopes.len() >= MANY_SCOPES).then(|| Instant::now() + KEEP_LONG_READING);
        }
        Ok(())
    }

    /// Reads one batch of what a later page may need, and says whether there may be more.
    pub(super) async fn read_ahead(&mut self, ledger: &Ledger) -> Result<bool, Error> {
        self.follow_epoch(ledger)?;
        let today = utc_date(ledger.now());
        let back = |most: u32| (0..=most).map(move |days| oldest(today, days));
        let is_stale = |day: &Date| self.spend.known(*day).is_none_or(|known| known.was_over != is_over(*day, ledger));
        if let Some(day) = back(HISTORY_DAYS).find(is_stale) {
            return self.spend.read_day(ledger, day).await.map(|()| true);
        }
        let mut tallies = back(TALLY_DAYS).flat_map(|day| [(REFUSALS, day), (PROVIDERS, day)]);
        if let Some((topic, day)) = tallies.find(|wanted| !self.tallies.contains_key(wanted)) {
            return self.read_tallies(ledger, topic, day).await.map(|()| true);
        }
        if self.runs.read_changes(ledger).await? || self.runs.read_older(ledger).await? {
            return Ok(true);
        }
        self.runs.drop_ended_before(ledger.oldest_kept());
        self.spend.keep_only(oldest(today, HISTORY_DAYS)..=today);
        self.tallies.retain(|(topic, day), _| *topic != HOURS && (oldest(today, TALLY_DAYS)..=today).contains(day));
        Ok(false)
    }

    /// Starts afresh whenever the store may have lost something.
    fn follow_epoch(&mut self, ledger: &Ledger) -> Result<(), Error> {
        if self.epoch != ledger.epoch() {
            *self = Self { epoch: ledger.epoch(), ..Self::default() };
        }
        ledger.health()
    }

    async fn read_tallies(&mut self, ledger: &Ledger, topic: &'static str, day: Date) -> Result<(), Error> {
        let is_final = is_over(day, ledger);
        self.tallies.insert((topic, day), Tallies { is_final, rows: ledger.tallies(topic, day).await? });
        Ok(())
    }
}

fn is_over(day: Date, ledger: &Ledger) -> bool {
    day < utc_date(ledger.now() - CLOCK_SLACK)
}

pub(super) fn oldest(today: Date, days: u32) -> Date {
    today.saturating_sub(i64::from(days).days())
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use jiff::Timestamp;
    use parking_lot::Mutex;
    use tollgate_ledger::{NewRun, Options, Outcome};
    use tollgate_policy::money::{Nanos, Rate};
    use tollgate_policy::prices::Quote;
    use tollgate_policy::reservation::{Demand, Output};

    use super::*;

    #[tokio::test]
    async fn turns_that_cost_nothing_are_found_after_their_day() {
        let now = Arc::new(Mutex::new(Timestamp::now()));
        let (day, clock) = (utc_date(*now.lock()), now.clone());
        let options = Options { clock: Arc::new(move || *clock.lock()), ..Options::default() };
        let (ledger, mut index) = (Ledger::open_with("memory", None, options).await.unwrap(), Index::default());
        while index.read_ahead(&ledger).await.unwrap() {}

        let run = ledger.start_run(NewRun { expires_at: Timestamp::MAX, ..NewRun::default() }).await.unwrap();
        let quote = Quote { input: Nanos::ZERO, output: Rate(0) };
        let demand =
            Demand { turn: true, unbounded: false, quote, output: Output::Fixed(0), choices: 1, refined: true };
        let Outcome::Reserved(call) = ledger.account(&run).reserve(&demand).await else { panic!() };
        call.settle(Nanos::ZERO);
        *now.lock() += SignedDuration::from_hours(48);
        while index.read_ahead(&ledger).await.unwrap() {}
        assert_eq!(index.spend.days(day..=day).flat_map(|(_, rows)| rows).map(|row| row.turns).sum::<u32>(), 1);
    }
}
