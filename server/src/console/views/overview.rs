//! The overview, which a filter turns into the view of a team, a repository, a workflow or a model.

use maud::{Markup, html};
use tollgate_policy::money::Nanos;

use super::caps::{self, Refusing};
use super::spend::{MODEL, REPOSITORY, Sums, TEAM, WORKFLOW};
use super::{controls, notices, providers, refusals, runs};
use crate::console::parts::figures::{bar, credits, dollars, paste, rounded, tile, whole};
use crate::console::parts::page::{Page, Stack};
use crate::console::reading::Reading;
use crate::forecast::Forecast;

pub(crate) fn page<'a>(reading: &'a Reading<'a>) -> Page<'a> {
    let (address, refusing) = (reading.address, Refusing::of(reading));
    let filters = address.filters();
    let mut page = Page {
        title: Vec::from_iter(filters.iter().rev().map(|(_, name)| *name).filter(|name| !name.is_empty())).join(" · "),
        notices: notices::all(reading, &refusing),
        offers_sign_in: !reading.shows_people,
        ..Page::default()
    };
    let (sums, (runs, counts), refusals) = (Sums::of(reading), runs::table(reading), refusals::table(reading));
    // Runs and refusals are not kept by model.
    let has_runs = address.get("model").is_none();
    let is_new = reading.index.runs.newest_first().len() == 0 && sums.is_empty() && filters.is_empty();
    let refused = refusals.rows.iter().map(|row| row.tally.count).sum();
    page.top = html! {
        (controls::heading(reading))
        @if is_new { (welcome(reading)) }
        @if address.is_search() {
            @if runs.rows.is_empty() {
                p.dim { "No run matches. Search for a run's id, repository, workflow, team or job." }
            }
        } @else {
            div.tiles {
                (spend_tiles(reading, &sums, &refusing))
                @if has_runs {
                    (tile("Live runs",
                        html! { a href={ (address.changed(&[], &[("state", "live")])) "#runs" } { (whole(counts.live)) } },
                        html! { p.dim { (whole(counts.live_stopped)) " stopped by a limit" } }))
                    (tile("Refusals",
                        html! { a href="#refusals" { (whole(refused)) } },
                        html! { p.dim { (controls::tallied_range(reading)) } }))
                }
            }
        }
    };
    if !address.is_search() {
        page.add(sums.chart());
    }
    let has_teams = sums.has_teams();
    let open = [REPOSITORY, WORKFLOW, TEAM, MODEL].into_iter().filter(|by| match *by {
        WORKFLOW if address.get("repository").is_none() => false,
        TEAM if !has_teams || address.get("repository").is_some() => false,
        _ => address.get(by.filter).is_none(),
    });
    let mut left: Stack<'a> = open.map(|by| Box::new(sums.table(by)) as _).collect();
    let right = left.split_off(left.len().min(1));
    page.rows.push(vec![left, right]);
    if has_runs {
        let caps = caps::table(reading, &refusing, caps::in_view(reading));
        if !caps.rows.is_empty() {
            page.add(caps);
        }
        page.add(runs);
        page.add(refusals);
    }
    if filters.is_empty() {
        page.add(providers::table(reading));
    }
    page.has_contents = !address.is_search();
    page
}

fn spend_tiles(reading: &Reading<'_>, sums: &Sums<'_>, refusing: &Refusing) -> Markup {
    let figure = |spent: Nanos| html! { (credits(spent)) small { " credits" } };
    let period = |title, period: usize, spent: Nanos| {
        let capped = reading.subject().and_then(|scope| {
            let allowances = [scope.today, scope.this_month];
            Some((scope, allowances[period], allowances[period].cap?, Forecast::of(allowances, reading.now)[period]))
        });
        let below = html! {
            p.dim { (dollars(spent)) @if let Some((_, _, cap, _)) = capped { " · cap " (rounded(cap)) } }
            @if let Some((scope, allowance, cap, forecast)) = capped {
                @let is_refusing = refusing.has(&scope.id, period);
                (bar(allowance.spent.0, allowance.reserved.0, cap.0, is_refusing))
                p.dim { (caps::outlook(reading, scope.frozen, is_refusing, period, forecast)) }
            }
        };
        tile(title, figure(spent), below)
    };
    let [range, today, month] = sums.totals();
    html! {
        @if !controls::is_today(reading) {
            (tile(&controls::range(reading), figure(range), html! { p.dim { (dollars(range)) } }))
        }
        (period("Spent today", 0, today))
        (period("Spent this month", 1, month))
    }
}

fn welcome(reading: &Reading<'_>) -> Markup {
    let url = &reading.rules.url;
    html! {
        section #welcome {
            h2 { "No run has started yet" }
            ol {
                li { "Agents connect at " (paste(url)) ", with a run's token in place of a provider's key." }
                li {
                    "Start a run, with an operator's token in " code { "TOLLGATE_ADMIN_TOKEN" } ": "
                    (paste(&reading.command("start", "", "--label repository=acme/app")))
                }
                @if reading.rules.logins.rules().next().is_some() {
                    li {
                        "Or let a job or a pod log in by itself: "
                        (paste(&format!("tollgate run --remote {url} -- COMMAND")))
                    }
                }
            }
        }
    }
}
