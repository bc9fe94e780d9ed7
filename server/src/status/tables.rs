//! The page's lists. Each shows its first rows, and says how many it leaves out.

use jiff::Timestamp;
use maud::{Markup, html};
use tollgate_ledger::{OVERALL, RunRecord, ScopeRecord};
use tollgate_policy::money::Nanos;
use tollgate_policy::reservation::Allowance;

use super::figures::{ago, allowance_bar, bar, credits, percent, whole};
use crate::metrics::{RefusedRow, run_share, share};

const MAX_ROWS: usize = 50;
const MAX_MODELS: usize = 5;

/// The nearest to a cap come first.
pub(super) fn runs(runs: &[RunRecord], now: Timestamp) -> Markup {
    let mut runs = Vec::from_iter(runs);
    runs.sort_by(|a, b| run_share(&b.balance).total_cmp(&run_share(&a.balance)));
    let columns = ["Repository", "Workflow", "Run", "Started", "Turns", "AI credits"];
    table("Live runs", "runs", &columns, &runs, |run| {
        let (balance, label) = (&run.balance, |name| run.labels.get(name).map_or("–", String::as_str));
        html! {
            (name(label("repository"), run.frozen))
            td title=(label("workflow")) { (label("workflow")) }
            td { code { (run.id) } }
            td.dim { (ago(run.started_at, now)) }
            (gauge(
                bar(balance.turns, balance.reserved_turns, balance.max_turns),
                &whole(balance.turns),
                balance.max_turns.map(whole),
            ))
            (spend(Allowance { cap: balance.max_credits, spent: balance.spent, reserved: balance.reserved }))
        }
    })
}

pub(super) fn scopes(scopes: &[ScopeRecord]) -> Markup {
    let scopes = scopes.iter().filter(|scope| scope.id != OVERALL);
    let rows =
        Vec::from_iter(scopes.flat_map(|scope| scope.allowances().map(move |(rule, periods)| (scope, rule, periods))));
    table(
        "Repositories and namespaces",
        "scopes",
        &["Name", "Today", "This month"],
        &rows,
        |(scope, rule, [today, month])| {
            let title = if rule.is_empty() { scope.name.clone() } else { format!("{} ({rule})", scope.name) };
            html! { (name(&title, scope.frozen)) (spend(*today)) (spend(*month)) }
        },
    )
}

pub(super) fn refused_hosts(rows: &[RefusedRow], now: Timestamp) -> Markup {
    refused("Refused hosts", "Host", rows, now, |row| &row.code)
}

pub(super) fn refused_calls(rows: &[RefusedRow], now: Timestamp) -> Markup {
    refused("Refused model calls", "Code", rows, now, |row| &row.reason)
}

fn refused(title: &str, subject: &str, rows: &[RefusedRow], now: Timestamp, why: fn(&RefusedRow) -> &str) -> Markup {
    table(title, "refused", &[subject, "Times", "Last"], rows, |row| {
        html! {
            td title={ (row.name) ": " (row.reason) } { code.strong { (row.name) } p.dim { (why(row)) } }
            td { (whole(row.count)) }
            td title=(row.repository) { (row.repository) p.dim { (ago(row.at, now)) } }
        }
    })
}

pub(super) fn models(models: &[(String, Nanos)]) -> Markup {
    let dearest = models.first().map_or(0, |(_, spent)| spent.0).max(1);
    html! {
        section.models {
            h2 { "Models" small { "since this replica started" } }
            @for (model, spent) in models.iter().take(MAX_MODELS) {
                p { span title=(model) { (model) } span.dim { (credits(*spent)) } }
                div.bar { span.used style={ "width:" (percent(share(spent.0, dearest))) } {} }
            }
            (remainder(models.len(), MAX_MODELS))
        }
    }
}

fn table<Row>(title: &str, class: &str, columns: &[&str], rows: &[Row], cells: impl Fn(&Row) -> Markup) -> Markup {
    html! {
        section.(class) {
            h2 { (title) }
            @if !rows.is_empty() {
                table {
                    thead { tr { @for column in columns { th { (column) } } } }
                    tbody { @for row in rows.iter().take(MAX_ROWS) { tr { (cells(row)) } } }
                }
            }
            (remainder(rows.len(), MAX_ROWS))
        }
    }
}

fn remainder(count: usize, shown: usize) -> Markup {
    html! {
        @if count == 0 { p.dim { "None." } }
        @if count > shown { p.dim { "And " (whole((count - shown) as u64)) " more." } }
    }
}

fn name(text: &str, is_frozen: bool) -> Markup {
    html! { td.strong title=(text) { @if is_frozen { span.pill.warn { "Frozen" } " " } (text) } }
}

fn spend(allowance: Allowance) -> Markup {
    gauge(allowance_bar(allowance), &credits(allowance.spent), allowance.cap.map(credits))
}

fn gauge(bar: Markup, used: &str, cap: Option<String>) -> Markup {
    html! {
        @match cap {
            Some(cap) => td { div.gauge { (bar) span { (used) span.dim { " / " (cap) } } } },
            None => td { (used) span.dim { " with no cap" } },
        }
    }
}
