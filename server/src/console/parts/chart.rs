//! Spend over time, as stacked columns.

use maud::{Markup, html};
use tollgate_policy::money::Nanos;

use super::figures::{credits, name_or_none, percent, rounded};
use super::page::{Section, card};
use crate::console::address::Address;
use crate::csv;
use crate::metrics::share;

/// The style sheet has this many colours, and a grey for the rest.
pub(crate) const COLOURS: usize = 6;
const MOST_TICKS: usize = 6;

pub(crate) struct Chart<'a> {
    /// What a column stands for, and what its parts do.
    pub(crate) unit: &'static str,
    pub(crate) split: &'static str,
    /// The dearest first, each with a link. One past the colours is all the others.
    pub(crate) series: Vec<(&'a str, Option<String>)>,
    pub(crate) columns: Vec<Column>,
    pub(crate) aside: Markup,
    pub(crate) note: Markup,
}

pub(crate) struct Column {
    /// When it starts, for CSV.
    pub(crate) start: String,
    pub(crate) label: String,
    pub(crate) link: Option<String>,
    /// By series.
    pub(crate) parts: [Nanos; COLOURS + 1],
}

impl Column {
    pub(crate) fn new(start: String, label: String, link: Option<String>) -> Self {
        Self { start, label, link, parts: Default::default() }
    }

    pub(crate) fn total(&self) -> Nanos {
        self.parts.iter().copied().sum()
    }
}

/// The names that get a colour, the dearest first, and then `(others)` if any are left.
pub(crate) fn dearest<'a>(amounts: impl IntoIterator<Item = (&'a str, Nanos)>) -> Vec<&'a str> {
    let mut amounts = Vec::from_iter(amounts);
    amounts.sort_unstable_by_key(|(name, spent)| (std::cmp::Reverse(*spent), *name));
    amounts.iter().take(COLOURS).map(|(name, _)| *name).chain((amounts.len() > COLOURS).then_some("(others)")).collect()
}

pub(crate) fn series_of(series: &[&str], name: &str) -> usize {
    series.iter().take(COLOURS).position(|known| *known == name).unwrap_or(COLOURS)
}

/// A round number at or above `peak`, whose half is round too.
fn axis_top(peak: Nanos) -> u64 {
    let magnitude = 10_u64.pow(peak.0.max(10).ilog10() - 1);
    [10, 12, 16, 20, 24, 30, 40, 50, 60, 80]
        .map(|step| magnitude.saturating_mul(step))
        .into_iter()
        .find(|top| *top >= peak.0)
        .unwrap_or(magnitude.saturating_mul(100))
}

impl Section for Chart<'_> {
    fn id(&self) -> &str {
        "chart"
    }

    fn html(&self, address: &Address) -> Markup {
        let peak = self.columns.iter().map(Column::total).max().unwrap_or_default();
        let (top, tick_every) = (axis_top(peak), self.columns.len().div_ceil(MOST_TICKS).max(1));
        let body = html! {
            @if peak == Nanos::ZERO { p.dim { "Nothing to show for this time." } } @else {
                div.chart {
                    div.scale { @for amount in [top, top / 2, 0] { span { (rounded(Nanos(amount))) } } }
                    div.columns {
                        @for (place, column) in self.columns.iter().enumerate() {
                            @let title = format!("{}: {} credits", column.label, rounded(column.total()));
                            a href=[&column.link] title=(title) data-start=(column.start) {
                                @for (series, part) in column.parts.iter().enumerate().filter(|(_, part)| part.0 > 0) {
                                    span.part.{ "c" (series) } style={ "height:" (percent(share(part.0, top))) } {}
                                }
                                @if place % tick_every == 0 && self.columns.len() - place > tick_every / 2 {
                                    span.tick aria-hidden="true" { (column.label) }
                                }
                            }
                        }
                    }
                }
                ul.legend {
                    @for (place, (name, link)) in self.series.iter().enumerate() {
                        li {
                            span.swatch.{ "c" (place) } {}
                            span {
                                a href=[link] { (name_or_none(self.split, name)) } " "
                                span.dim { (credits(self.columns.iter().map(|column| column.parts[place]).sum())) }
                            }
                        }
                    }
                }
            }
            (self.note)
        };
        card(self, &format!("AI credits per {}", self.unit), &self.aside, body, address)
    }

    fn csv(&self, _: &Address) -> String {
        let mut text = format!("start,{},ai_credits\r\n", self.split);
        for column in &self.columns {
            for ((name, _), part) in self.series.iter().zip(column.parts).filter(|(_, part)| part.0 > 0) {
                text += &format!("{},{},{}\r\n", column.start, csv::cell(name), part.credits());
            }
        }
        text
    }
}
