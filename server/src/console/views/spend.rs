//! Spend over time, and by team, repository, workflow and model.

use std::collections::HashMap;

use jiff::ToSpan;
use jiff::civil::Date;
use maud::html;
use tollgate_ledger::{OVERALL, TALLY_DAYS, TEAM_PREFIX};
use tollgate_policy::money::Nanos;

use super::controls::{is_today, range, tabs};
use crate::activity::HOURS;
use crate::console::address::DATES;
use crate::console::index::oldest;
use crate::console::parts::chart::{self, Chart, dearest, series_of};
use crate::console::parts::figures::{credits, name_or_none, percent};
use crate::console::parts::table::{Column, Table, Value, text};
use crate::console::reading::Reading;
use crate::metrics::share;

/// A longer range is drawn by weeks.
const MOST_DAYS: usize = 93;

/// One way to divide spend.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct By {
    /// Its place among a line's names.
    place: usize,
    pub(super) filter: &'static str,
    one: &'static str,
    many: &'static str,
}

pub(super) const TEAM: By = By { place: 0, filter: "team", one: "Team", many: "Teams" };
pub(super) const REPOSITORY: By = By { place: 1, filter: "repository", one: "Repository", many: "Repositories" };
pub(super) const WORKFLOW: By = By { place: 2, filter: "workflow", one: "Workflow", many: "Workflows" };
pub(super) const MODEL: By = By { place: 3, filter: "model", one: "Model", many: "Models" };

#[derive(Clone, Copy, Default, PartialEq)]
pub(super) struct Sum {
    turns: u64,
    in_range: Nanos,
    today: Nanos,
    this_month: Nanos,
}

/// Each line of the history that the filters let through and that has anything to show.
pub(super) struct Sums<'a> {
    reading: &'a Reading<'a>,
    lines: Vec<(usize, [&'a str; 4], Sum)>,
}

impl<'a> Sums<'a> {
    pub(super) fn of(reading: &'a Reading<'a>) -> Self {
        let (spend, address, today) = (&reading.index.spend, reading.address, reading.today);
        let mut sums = vec![Sum::default(); spend.lines.len()];
        for row in spend.days(address.from..=address.to).flat_map(|(_, rows)| rows) {
            let sum = &mut sums[row.line as usize];
            (sum.turns, sum.in_range) = (sum.turns + u64::from(row.turns), sum.in_range + row.spent);
        }
        for (day, rows) in spend.days(today.first_of_month()..=today) {
            for row in rows {
                let sum = &mut sums[row.line as usize];
                sum.this_month += row.spent;
                sum.today += if day == today { row.spent } else { Nanos::ZERO };
            }
        }
        let used = sums.into_iter().enumerate().filter(|(_, sum)| *sum != Sum::default());
        let named = used.map(|(line, sum)| {
            let key = &spend.lines[line];
            (line, [&key.team, reading.repository(&key.scope), &key.workflow, &key.model], sum)
        });
        Self { reading, lines: named.filter(|(_, names, _)| reading.wants(names)).collect() }
    }

    pub(super) fn is_empty(&self) -> bool {
        self.lines.is_empty()
    }

    pub(super) fn has_teams(&self) -> bool {
        !self.reading.rules.settings.teams.is_empty() || self.lines.iter().any(|(_, [team, ..], _)| !team.is_empty())
    }

    /// Of the range, of today and of this month.
    pub(super) fn totals(&self) -> [Nanos; 3] {
        let total = |part: fn(&Sum) -> Nanos| self.lines.iter().map(|(.., sum)| part(sum)).sum();
        [total(|sum| sum.in_range), total(|sum| sum.today), total(|sum| sum.this_month)]
    }

    fn grouped(&self, by: By) -> HashMap<&'a str, Sum> {
        let mut groups = HashMap::<_, Sum>::new();
        for (_, names, sum) in self.lines.iter().filter(|(.., sum)| sum.turns > 0 || sum.in_range.0 > 0) {
            let group = groups.entry(names[by.place]).or_default();
            (group.turns, group.in_range) = (group.turns + sum.turns, group.in_range + sum.in_range);
        }
        for (_, names, sum) in &self.lines {
            groups.entry(names[by.place]).and_modify(|group| group.today += sum.today);
        }
        groups
    }

    pub(super) fn table(&self, by: By) -> Table<'a, (&'a str, Sum)> {
        let (reading, address, mut groups) = (self.reading, self.reading.address, self.grouped(by));
        // What has spent nothing in these days can still be searched for.
        if address.is_search() && address.filters().is_empty() && by == REPOSITORY {
            let own = reading.index.scopes.keys().filter(|id| *id != OVERALL && !id.starts_with(TEAM_PREFIX));
            own.for_each(|id| _ = groups.entry(reading.repository(id)).or_default());
        }
        let mut rows = Vec::from_iter(groups.into_iter().filter(|(name, _)| address.finds([*name])));
        rows.sort_unstable_by_key(|(name, _)| *name);
        let most = rows.iter().map(|(_, sum)| sum.in_range.0).max().unwrap_or_default().max(1);
        type Row<'a> = (&'a str, Sum);
        let mut columns = vec![
            Column::new(by.filter, by.one, |row: &Row<'_>| text(row.0)).shown(move |(name, sum)| {
                html! {
                    a href=(address.narrowed(by.filter, name)) { (name_or_none(by.filter, name)) }
                    span.share style={ "width:" (percent(share(sum.in_range.0, most))) } {}
                }
            }),
            Column::new("turns", "Turns", |row: &Row<'_>| Value::Count(row.1.turns)).figure().totalled(),
        ];
        if address.to == reading.today && !is_today(reading) {
            columns
                .push(Column::new("today", "Today", |row: &Row<'_>| Value::Credits(row.1.today)).figure().totalled());
        }
        columns.push(
            Column::new("ai_credits", "Credits", |row: &Row<'_>| Value::Credits(row.1.in_range)).main().totalled(),
        );
        Table {
            sort: "-ai_credits",
            page_size: if matches!(by, TEAM | MODEL) { 5 } else { 15 },
            aside: html! { small { (range(reading)) } },
            empty: "Nothing was spent in this time.",
            ..Table::new(by.many.to_lowercase(), by.many, rows, columns)
        }
    }

    pub(super) fn chart(&self) -> Chart<'a> {
        let (reading, address) = (self.reading, self.reading.address);
        let is_open = |by: &By| address.get(by.filter).is_none() && (*by != TEAM || self.has_teams());
        let splits = Vec::from_iter([TEAM, REPOSITORY, WORKFLOW, MODEL].into_iter().filter(is_open));
        let usual = if address.get("repository").is_some() { "model" } else { "repository" };
        let named = |name| splits.iter().copied().find(|by| by.filter == name);
        let by = address.get("by").and_then(named).or(named(usual)).unwrap_or(MODEL);
        let series = dearest(self.grouped(by).into_iter().map(|(name, sum)| (name, sum.in_range)));
        let has_hours = address.from == address.to && address.to >= oldest(reading.today, TALLY_DAYS);
        let (unit, columns) = if has_hours { ("hour", self.by_hour(by, &series)) } else { self.by_day(by, &series) };
        let missing = self.totals()[0] - columns.iter().map(chart::Column::total).sum();
        let link = |(place, name): (usize, &&'a str)| {
            (*name, (place < chart::COLOURS).then(|| address.narrowed(by.filter, name)))
        };
        let tab =
            |split: &By| (split.one.to_owned(), address.changed(&[], &[("by", split.filter)]) + "#chart", *split == by);
        Chart {
            unit,
            split: by.filter,
            series: series.iter().enumerate().map(link).collect(),
            columns,
            aside: tabs("Split by", splits.iter().map(tab)),
            note: html! {
                @if missing > Nanos::ZERO { p.dim {
                    (credits(missing)) " more credits have no hour on record. "
                    "They are seconds old, or from before a crash or an upgrade."
                } }
            },
        }
    }

    fn by_hour(&self, by: By, series: &[&str]) -> Vec<chart::Column> {
        let (reading, day) = (self.reading, self.reading.address.to);
        let column = |hour| chart::Column::new(format!("{day}T{hour:02}:00:00Z"), format!("{hour:02}:00"), None);
        let mut columns = Vec::from_iter((0..24).map(column));
        for ([team, scope, workflow, model, hour], tally) in reading.index.tallies(HOURS, [day]) {
            let names = [team, reading.repository(scope), workflow, model];
            if let Some(column) =
                hour.parse().ok().and_then(|hour: usize| columns.get_mut(hour)).filter(|_| reading.wants(&names))
            {
                column.parts[series_of(series, names[by.place])] += Nanos(tally.count);
            }
        }
        columns
    }

    fn by_day(&self, by: By, series: &[&str]) -> (&'static str, Vec<chart::Column>) {
        let (spend, address) = (&self.reading.index.spend, self.reading.address);
        let (unit, width) = if address.days().count() > MOST_DAYS { ("week", 7) } else { ("day", 1) };
        let mut places = vec![usize::MAX; spend.lines.len()];
        self.lines.iter().for_each(|(line, names, _)| places[*line] = series_of(series, names[by.place]));
        let column = |first: Date| {
            let last = first.saturating_add((width as i32 - 1).days()).min(address.to);
            let link = address.changed(&DATES, &[("from", &first.to_string()), ("to", &last.to_string())]);
            let mut column = chart::Column::new(first.to_string(), first.strftime("%-d %b").to_string(), Some(link));
            for row in spend.days(first..=last).flat_map(|(_, rows)| rows) {
                if let Some(part) = column.parts.get_mut(places[row.line as usize]) {
                    *part += row.spent;
                }
            }
            column
        };
        (unit, address.days().step_by(width).map(column).collect())
    }
}
