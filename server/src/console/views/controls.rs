//! An overview's heading, its date range and its search.

use jiff::civil::Date;
use maud::{Markup, html};
use tollgate_ledger::TALLY_DAYS;

use crate::console::address::{Address, DATES};
use crate::console::index::oldest;
use crate::console::parts::figures::name_or_none;
use crate::console::reading::Reading;

pub(super) fn is_today(reading: &Reading<'_>) -> bool {
    [reading.address.from, reading.address.to] == [reading.today; 2]
}

/// The days that are shown, in words.
pub(super) fn range(reading: &Reading<'_>) -> String {
    words(reading.address.from, reading.address.to, reading.today)
}

/// The same, for refusals and providers' health, which are kept for a shorter time than spend.
pub(super) fn tallied_range(reading: &Reading<'_>) -> String {
    let Address { from, to, .. } = *reading.address;
    let first = from.max(oldest(reading.today, TALLY_DAYS));
    if first > to { "No longer kept".into() } else { words(first, to, reading.today) }
}

fn words(from: Date, to: Date, today: Date) -> String {
    match from {
        _ if [from, to] == [today; 2] => "Today".into(),
        _ if from == to => from.strftime("%-d %b %Y").to_string(),
        _ if from.year() == to.year() => format!("{} – {}", from.strftime("%-d %b"), to.strftime("%-d %b %Y")),
        _ => format!("{} – {}", from.strftime("%-d %b %Y"), to.strftime("%-d %b %Y")),
    }
}

/// Links of which one is chosen. Each has its title, its address, and whether it is the one.
pub(super) fn tabs(label: &str, tabs: impl IntoIterator<Item = (String, String, bool)>) -> Markup {
    html! {
        nav.tabs aria-label=(label) {
            @for (title, link, is_chosen) in tabs { a href=(link) aria-current=[is_chosen.then_some("true")] { (title) } }
        }
    }
}

pub(super) fn heading(reading: &Reading<'_>) -> Markup {
    let (address, filters) = (reading.address, reading.address.filters());
    let length = address.days().count();
    let presets = [("Today", 1), ("7 days", 7), ("30 days", 30), ("Year", 365)].map(|(title, days)| {
        let link = address.changed(&DATES, &[("days", days.to_string().as_str())][..usize::from(days > 1)]);
        (title.to_owned(), link, address.to == reading.today && length == days)
    });
    let kept = |changed| {
        html! {
            @for (name, value) in address.without(changed) { input type="hidden" name=(name) value=(value); }
        }
    };
    html! {
        div.title {
            @if let Some(((kind, name), wider)) = filters.split_last() {
                nav.crumbs aria-label="Wider views" {
                    a href=(address.of_view(&[])) { "Overview" }
                    @for (place, (kind, name)) in wider.iter().enumerate() {
                        " / " a href=(address.of_view(&filters[..=place])) { (name_or_none(kind, name)) }
                    }
                    " / " (kind)
                }
                h1 { (name_or_none(kind, name)) }
            } @else { h1 { "Overview" } }
        }
        div.controls {
            (tabs("Date range", presets))
            form {
                (kept(&DATES))
                input type="date" name="from" value=(address.from) aria-label="First day";
                input type="date" name="to" value=(address.to) aria-label="Last day";
                button { "Show" }
            }
            form.search role="search" {
                (kept(&["q", "state"]))
                input type="search" name="q" value=[address.get("q")]
                    placeholder="Run, repository, workflow or host" aria-label="Search";
                button { "Search" }
            }
        }
    }
}
