//! A local run's page, as one file.

use std::collections::{BTreeMap, HashMap};

use jiff::Timestamp;
use maud::html;
use tollgate_policy::money::Nanos;
use tollgate_policy::reservation::Balance;
use tollgate_proxy::journal::Summary;

use super::summary;
use crate::console::address::Address;
use crate::console::parts::chart::{self, Chart, dearest, series_of};
use crate::console::parts::figures::{Tone, moment, name, pill};
use crate::console::parts::page::Page;
use crate::console::parts::table::{Column, Table, text};

const MOST_COLUMNS: i64 = 60;
/// What a column may stand for, and its seconds.
const UNITS: [(&str, i64); 7] = [
    ("second", 1),
    ("10 seconds", 10),
    ("minute", 60),
    ("10 minutes", 600),
    ("hour", 3600),
    ("day", 86_400),
    ("30 days", 2_592_000),
];

/// What `tollgate report` has read from a log folder.
pub struct LocalRun<'a> {
    /// With no id, it covers all the runs in the folder.
    pub summary: &'a Summary,
    /// By the second in which calls ended, and their model.
    pub spend: &'a BTreeMap<(i64, String), Nanos>,
    pub remarks: Vec<String>,
    pub tables: Vec<LocalTable>,
}

/// A table that only a local run has.
pub struct LocalTable {
    pub title: &'static str,
    pub heading: &'static [&'static str],
    pub rows: Vec<Vec<String>>,
    /// The others hold figures.
    pub text_columns: usize,
}

impl LocalRun<'_> {
    pub fn html(&self) -> String {
        let (summary, is_one_run) = (self.summary, !self.summary.id.is_empty());
        let amount = |credits| Nanos::from_credits(credits).unwrap_or_default();
        let balance = Balance {
            turns: summary.turns,
            max_turns: summary.max_turns,
            spent: amount(summary.ai_credits),
            max_credits: summary.max_ai_credits.map(amount),
            ..Balance::default()
        };
        let state = match (summary.budget_exhausted, summary.exit_code) {
            (Some(_), _) => pill(Tone::Bad, "Stopped"),
            (_, Some(0)) => pill(Tone::Good, "Finished"),
            (_, Some(_)) => pill(Tone::Warn, "Failed"),
            _ => html! {},
        };
        let times = self.spend.keys().next().zip(self.spend.keys().next_back()).map(|(first, last)| (first.0, last.0));
        let seconds = if is_one_run {
            (summary.duration_ms / 1000) as i64
        } else {
            times.map_or(0, |(first, last)| last - first)
        };
        let mut facts = vec![("Started", html! { (moment(summary.started_at)) })];
        facts.extend(summary.exit_code.map(|code| ("Exit status", html! { (code) })));
        let mock = summary.mock_provider.then_some("The mock provider answered, so nothing was billed.");
        let tone = if summary.budget_exhausted.is_some() { Tone::Bad } else { Tone::Plain };
        let remarks = Vec::from_iter(self.remarks.iter().map(String::as_str).chain(mock));
        let mut page = Page {
            title: if is_one_run { format!("Run {}", summary.id) } else { "All runs".into() },
            top: html! {
                div.title { h1 {
                    @if is_one_run { "Run " code { (name(&summary.id)) } " " (state) } @else { "All runs in the logs" }
                } }
                @if !remarks.is_empty() { div.notice.(tone) #ending { @for remark in remarks { p { (remark) } } } }
                (summary::tiles(summary, &balance, summary.budget_exhausted, seconds))
                @if is_one_run { (summary::facts(facts)) }
            },
            ..Page::default()
        };
        times.into_iter().for_each(|(first, last)| page.add(self.chart(first, last)));
        summary::add_tables(&mut page, summary, |_, _| None);
        self.tables.iter().filter(|table| !table.rows.is_empty()).for_each(|table| page.add(table.shown()));
        page.render(&Address::of_file(), &html! { (env!("CARGO_PKG_VERSION")) })
    }

    fn chart(&self, first: i64, last: i64) -> Chart<'_> {
        let mut models = HashMap::<_, Nanos>::new();
        self.spend.iter().for_each(|((_, model), spent)| *models.entry(model.as_str()).or_default() += *spent);
        let series = dearest(models);
        let (unit, width) =
            UNITS.into_iter().find(|(_, width)| (last - first) / width < MOST_COLUMNS).unwrap_or(UNITS[6]);
        let start = first.div_euclid(width);
        let column = |place: i64| {
            let time = Timestamp::from_second(place * width).unwrap_or_default();
            let format = match width {
                ..60 => "%H:%M:%S",
                60..86_400 => "%H:%M",
                _ => "%-d %b",
            };
            chart::Column::new(time.to_string(), time.strftime(format).to_string(), None)
        };
        // A short run must not be one column as wide as the page.
        let mut columns = Vec::from_iter((start..=last.div_euclid(width).max(start + 11)).map(column));
        for ((second, model), spent) in self.spend {
            columns[(second.div_euclid(width) - start) as usize].parts[series_of(&series, model)] += *spent;
        }
        let series = series.into_iter().map(|model| (model, None)).collect();
        Chart { unit, split: "model", series, columns, aside: html! {}, note: html! {} }
    }
}

impl LocalTable {
    fn shown(&self) -> Table<'_, &Vec<String>> {
        let key = |title: &str| title.to_lowercase().replace(' ', "_");
        let columns = self.heading.iter().enumerate().map(|(place, title)| {
            let column = Column::new(key(title), title, move |row: &&Vec<String>| {
                text(row.get(place).map_or("", String::as_str))
            });
            match place.checked_sub(self.text_columns) {
                None => column,
                Some(0) => column.main(),
                Some(_) => column.figure(),
            }
        });
        Table::new(key(self.title), self.title, self.rows.iter().collect(), columns.collect())
    }
}
