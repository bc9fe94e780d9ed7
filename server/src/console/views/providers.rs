//! Providers' health: their errors, and how soon they begin to answer.

use std::collections::BTreeMap;

use jiff::SignedDuration;
use jiff::civil::Date;
use maud::html;
use tollgate_ledger::Tally;

use super::controls::tallied_range;
use crate::activity::{PROVIDERS, health};
use crate::console::index::oldest;
use crate::console::parts::figures::{Tone, ago, name, percent, whole};
use crate::console::parts::page::Notice;
use crate::console::parts::table::{Column, Table, Value, text};
use crate::console::reading::Reading;
use crate::metrics::{SECONDS, share};

/// An older error says little about the provider now.
const ERRORS_MATTER_FOR: SignedDuration = SignedDuration::from_hours(1);
/// With no success for this long, one error is enough for a notice.
const NO_SUCCESS_FOR: SignedDuration = SignedDuration::from_mins(15);

#[derive(Default)]
pub(super) struct Health<'a> {
    name: &'a str,
    answered: Tally,
    failed: Tally,
    streak: Tally,
    /// By status or code.
    errors: BTreeMap<&'a str, Tally>,
    timed: u64,
    /// For each of [`SECONDS`].
    within: [u64; SECONDS.len()],
}

impl<'a> Health<'a> {
    fn of_all(reading: &Reading<'a>, days: impl IntoIterator<Item = Date>) -> Vec<Self> {
        let mut providers = BTreeMap::<_, Self>::new();
        for ([name, kind, detail], tally) in reading.index.tallies(PROVIDERS, days) {
            let provider = providers.entry(name).or_insert_with(|| Self { name, ..Self::default() });
            match kind {
                health::STATUS if detail < "400" => provider.answered += tally,
                health::STATUS | health::FAILURE => {
                    provider.failed += tally;
                    *provider.errors.entry(detail).or_default() += tally;
                }
                health::STREAK => provider.streak += tally,
                health::TIMED => provider.timed += tally.count,
                _ => SECONDS
                    .iter()
                    .position(|bound| detail.parse() == Ok(*bound))
                    .into_iter()
                    .for_each(|place| provider.within[place] += tally.count),
            }
        }
        providers.into_values().collect()
    }

    fn calls(&self) -> u64 {
        self.answered.count + self.failed.count
    }

    /// The milliseconds within which this share of the replies began, estimated as Prometheus does.
    fn first_byte(&self, share: f64) -> Value<'static> {
        let rank = self.timed as f64 * share;
        let Some(place) = self.within.iter().position(|count| *count as f64 >= rank).filter(|_| self.timed > 0) else {
            return if self.timed > 0 { Value::Count(SECONDS[SECONDS.len() - 1] as u64 * 1000) } else { Value::None };
        };
        let (from, below) =
            place.checked_sub(1).map_or((0.0, 0.0), |before| (SECONDS[before], self.within[before] as f64));
        let seconds = from + (SECONDS[place] - from) * (rank - below) / (self.within[place] as f64 - below);
        Value::Count((seconds * 1000.0).round() as u64)
    }

    fn last_error(&self) -> Value<'static> {
        if self.failed.count > 0 { Value::Time(self.failed.last) } else { Value::None }
    }

    fn errors(&self) -> String {
        Vec::from_iter(self.errors.iter().map(|(error, tally)| format!("{error} ×{}", tally.count))).join(", ")
    }
}

pub(super) fn table<'a>(reading: &'a Reading<'a>) -> Table<'a, Health<'a>> {
    let mut rows = Health::of_all(reading, reading.address.days());
    rows.retain(|provider| reading.address.finds([provider.name]));
    let wait = |key, title, share| {
        let shown = move |provider: &Health<'_>| match provider.first_byte(share) {
            Value::Count(milliseconds @ ..1000) => html! { (milliseconds) " ms" },
            Value::Count(milliseconds) => html! { (format!("{:.1} s", milliseconds as f64 / 1000.0)) },
            _ => html! {},
        };
        Column::new(key, title, move |provider: &Health<'_>| provider.first_byte(share)).shown(shown).figure()
    };
    let columns = vec![
        Column::new("provider", "Provider", |provider: &Health<'_>| text(provider.name)),
        Column::new("calls", "Calls", |provider: &Health<'_>| Value::Count(provider.calls())).figure(),
        Column::new("errors", "Errors", |provider: &Health<'_>| Value::Count(provider.failed.count))
            .shown(|provider| {
                html! {
                    (whole(provider.failed.count))
                    @if provider.failed.count > 0 {
                        span.dim { " (" (percent(share(provider.failed.count, provider.calls()))) ")" }
                    }
                }
            })
            .main(),
        Column::new("kinds", "Status or code", |provider: &Health<'_>| Value::Text(provider.errors().into())),
        Column::new("last_error", "Last error", |provider: &Health<'_>| provider.last_error())
            .shown(|provider| html! { @if provider.failed.count > 0 { (ago(provider.failed.last, reading.now)) } }),
        wait("first_byte_median_ms", "First byte, median", 0.5),
        wait("first_byte_p95_ms", "First byte, 95%", 0.95),
    ];
    let (aside, empty) = (
        html! { small { (tallied_range(reading)) } },
        "No call is on record for this time. Providers' health is kept for 35 days.",
    );
    Table { sort: "-calls", aside, empty, ..Table::new("providers", "Providers", rows, columns) }
}

pub(super) fn notices(reading: &Reading<'_>) -> Vec<Notice> {
    let is_failing = |Health { answered, failed, streak, .. }: &Health<'_>| {
        failed.last > reading.now - ERRORS_MATTER_FOR
            && ((streak.count > 0 && streak.last >= answered.last) || answered.last < failed.last - NO_SUCCESS_FOR)
    };
    let notice = |provider: Health<'_>| {
        let latest = provider.errors.iter().max_by_key(|(_, tally)| tally.last).map_or("", |(error, _)| error);
        let advice = match latest {
            "401" | "403" => "Check its key.",
            "402" | "429" => "Check the quota and the billing of its account.",
            _ => "The audit log has each call.",
        };
        let body = html! {
            strong { "The latest calls to " (name(provider.name)) " have all failed." }
            " The last ended in " (latest) ", " (ago(provider.failed.last, reading.now)) ". " (advice)
        };
        Notice { tone: Tone::Bad, state: Some("Provider failing"), body }
    };
    Health::of_all(reading, [oldest(reading.today, 1), reading.today])
        .into_iter()
        .filter(is_failing)
        .map(notice)
        .collect()
}
