//! The status page: one document with no script and no outside asset. The template escapes every value.

mod chart;
mod figures;
mod tables;

use maud::{DOCTYPE, Markup, PreEscaped, html};
use tollgate_ledger::OVERALL;
use tollgate_policy::reservation::Allowance;

use self::figures::{allowance_bar, credits, dollars, whole};
use crate::metrics::{LedgerReading, Metrics, NEAR_CAP, Snapshot, run_share};

pub(crate) const CONTENT_SECURITY_POLICY: &str =
    "default-src 'none'; style-src 'unsafe-inline'; img-src data:; frame-ancestors 'none'";

pub(crate) fn page(metrics: &Metrics, snapshot: &Snapshot) -> String {
    let now = snapshot.now;
    let page = html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta name="viewport" content="width=device-width, initial-scale=1";
                meta http-equiv="refresh" content="15";
                link rel="icon" href="data:,";
                title { "Tollgate" }
                style { (PreEscaped(include_str!("style.css"))) }
            }
            body {
                (header(snapshot))
                main {
                    (notices(snapshot))
                    @if let Ok(reading) = &snapshot.reading { (totals(reading)) }
                    div.split {
                        (chart::spend_over_time(metrics, now))
                        (tables::models(&metrics.spend.by_model()))
                    }
                    @if let Ok(reading) = &snapshot.reading {
                        (tables::runs(&reading.live_runs, now))
                        (tables::scopes(&reading.scopes))
                    }
                    div.halves {
                        (tables::refused_hosts(&metrics.refused_hosts.rows(), now))
                        (tables::refused_calls(&metrics.refused_calls.rows(), now))
                    }
                }
                footer {
                    "One AI credit is USD 0.01. Days and months turn over at midnight UTC. "
                    a href="metrics" { "Metrics" }
                }
            }
        }
    };
    page.into_string()
}

fn header(snapshot: &Snapshot) -> Markup {
    let (tone, state) = match snapshot {
        Snapshot { reading: Err(_), .. } => ("bad", "Refusing calls"),
        Snapshot { is_draining: true, .. } => ("warn", "Draining"),
        _ => ("good", "Ready"),
    };
    html! {
        header {
            span.logo {}
            h1 { "Tollgate" }
            span.pill.(tone) { (state) }
            span.facts {
                (env!("CARGO_PKG_VERSION")) " · " (snapshot.store) " ledger · "
                (snapshot.now.strftime("%Y-%m-%d %H:%M:%S UTC"))
            }
        }
    }
}

fn notices(snapshot: &Snapshot) -> Markup {
    html! {
        @match &snapshot.reading {
            Ok(reading) if reading.scopes.iter().any(|scope| scope.id == OVERALL && scope.frozen) => {
                p.notice.warn { "An operator has frozen all model calls." }
            }
            Ok(_) => {}
            Err(error) if error.needs_operator() => p.notice.bad { "Calls are refused: " (error) },
            // The cause names files and addresses, and this page asks for no token.
            Err(_) => p.notice.bad { "The ledger is unavailable, so spend is unknown. The server's log has the cause." },
        }
        @if snapshot.reload_failed {
            p.notice.warn { "The policy could not be reloaded, so the last good one holds. The log has the cause." }
        }
    }
}

fn totals(reading: &LedgerReading) -> Markup {
    let overall = reading.scopes.iter().find(|scope| scope.id == OVERALL);
    let (today, month) = overall.map(|scope| (scope.today, scope.this_month)).unwrap_or_default();
    let near_cap = reading.live_runs.iter().filter(|run| run_share(&run.balance) >= NEAR_CAP).count();
    html! {
        div.tiles {
            (period_tile("Spent today", today))
            (period_tile("Spent this month", month))
            section {
                h2 { "Live runs" }
                p.figure { (whole(reading.live_runs.len() as u64)) }
                p.dim { (whole(near_cap as u64)) " near a cap" }
            }
            section {
                h2 { "Reserved" }
                p.figure { (credits(month.reserved)) small { " credits" } }
                p.dim { "for calls in flight" }
            }
        }
    }
}

fn period_tile(title: &str, allowance: Allowance) -> Markup {
    html! {
        section {
            h2 { (title) }
            p.figure { (credits(allowance.spent)) small { " credits" } }
            p.dim {
                (dollars(allowance.spent))
                @if let Some(cap) = allowance.cap { " of " (dollars(cap)) } @else { ", no overall cap" }
            }
            @if allowance.cap.is_some() { (allowance_bar(allowance)) }
        }
    }
}
