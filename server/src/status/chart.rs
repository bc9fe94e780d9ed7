//! Spend over time, as columns.

use jiff::Timestamp;
use maud::{Markup, html};
use tollgate_policy::money::Nanos;

use super::figures::{credits, percent, span};
use crate::metrics::{Metrics, share};

const COLUMNS: i64 = 60;
/// A column's seconds. The chart widens as the process ages: five minutes, an hour, six hours, a day.
const WIDTHS: [i64; 4] = [5, 60, 360, 1440];

pub(super) fn spend_over_time(metrics: &Metrics, now: Timestamp) -> Markup {
    let age = now.duration_since(metrics.started_at).as_secs();
    let width = WIDTHS.into_iter().find(|width| age <= width * COLUMNS * 2).unwrap_or(WIDTHS[3]);
    let columns = metrics.history.stretches(now, width, COLUMNS as usize);
    let (peak, sum) = (columns.iter().copied().max().unwrap_or_default(), columns.iter().copied().sum::<Nanos>());
    html! {
        section {
            h2 {
                "Spend over time"
                small { (credits(sum)) " credits in " (span(width * COLUMNS)) " on this replica" }
            }
            p.axis { span { (credits(peak)) " credits per " (span(width)) } }
            div.chart role="img" aria-label="Spend over time" {
                @for spent in &columns {
                    span title={ (credits(*spent)) " credits" }
                        style={ "height:" (percent(share(spent.0, peak.0.max(1)))) } {}
                }
            }
            p.axis { span { (span(width * COLUMNS)) " ago" } span { "now" } }
        }
    }
}
