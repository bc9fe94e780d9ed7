//! What a run used and was refused, from its summary. A server's run and a local one show the same.

use std::collections::BTreeMap;

use maud::{Markup, html};
use tollgate_policy::money::Nanos;
use tollgate_policy::reservation::{Balance, Exhausted};
use tollgate_proxy::journal::{ModelSpend, Rejection, Summary};

use super::refusals::Remedy;
use crate::console::parts::figures::{bar, bytes, credits, dollars, name, percent, rounded, span, tile, whole};
use crate::console::parts::page::Page;
use crate::console::parts::table::{Column, Table, Value, text};

pub(super) fn tiles(summary: &Summary, balance: &Balance, stopped_by: Option<Exhausted>, seconds: i64) -> Markup {
    let Balance { spent, reserved, max_credits, turns, reserved_turns, max_turns, .. } = *balance;
    let tokens = |part: fn(&ModelSpend) -> u64| summary.models.values().map(|spend| part(spend) as f64).sum::<f64>();
    let cached = tokens(|spend| spend.cache_read_tokens);
    let input = cached + tokens(|spend| spend.input_tokens) + tokens(|spend| spend.cache_write_tokens);
    let refused = summary.hosts_refused.values().chain(summary.calls_refused.values()).map(|row| row.count).sum();
    html! {
        div.tiles {
            (tile("AI credits", html! {
                (credits(spent)) @if let Some(cap) = max_credits { small { " of " (rounded(cap)) } }
            }, html! {
                p.dim { (dollars(spent)) @if reserved > Nanos::ZERO { " · " (rounded(reserved)) " reserved" } }
                @if let Some(cap) = max_credits {
                    (bar(spent.0, reserved.0, cap.0, stopped_by.is_some_and(|limit| limit != Exhausted::Turns)))
                }
            }))
            (tile("Turns", html! { (whole(turns)) @if let Some(cap) = max_turns { small { " of " (whole(cap)) } } }, html! {
                p.dim { "in " (span(seconds)) }
                @if let Some(cap) = max_turns { (bar(turns, reserved_turns, cap, stopped_by == Some(Exhausted::Turns))) }
            }))
            (tile("Cache hits",
                html! { @if input > 0.0 { (percent(cached / input)) } @else { "–" } },
                html! { p.dim { "of " (whole(input as u64)) " input tokens" } }))
            (tile("Refusals", html! { (whole(refused)) }, html! { p.dim { "of hosts and model calls" } }))
        }
    }
}

pub(super) fn facts<'a>(facts: impl IntoIterator<Item = (&'a str, Markup)>) -> Markup {
    html! { section #facts { dl { @for (title, value) in facts { div { dt { (name(title)) } dd { (value) } } } } } }
}

type Refused<'a> = (&'a str, &'a Rejection, Option<Remedy>);

/// `remedy` is given a refused host or model, and the refusal's code.
pub(super) fn add_tables<'a>(page: &mut Page<'a>, summary: &'a Summary, remedy: impl Fn(&str, &str) -> Option<Remedy>) {
    let rows = |table: &'a BTreeMap<String, Rejection>| table.iter().map(|(name, row)| (name.as_str(), row));
    let is_other = |(code, _): &(&str, _)| summary.models_refused.values().all(|row| row.code != *code);
    let calls = rows(&summary.calls_refused).filter(is_other).map(|(_, row)| ("", row));
    let refused = rows(&summary.hosts_refused).chain(rows(&summary.models_refused)).chain(calls);
    page.add(models(summary));
    page.add(rejections(
        "refusals",
        "Refusals",
        refused.map(|(name, row)| (name, row, remedy(name, &row.code))).collect(),
    ));
    page.add(hosts(summary));
    if !summary.hosts_failed.is_empty() {
        page.add(rejections(
            "failures",
            "Hosts not reached",
            rows(&summary.hosts_failed).map(|(name, row)| (name, row, None)).collect(),
        ));
    }
}

fn models(summary: &Summary) -> Table<'_, (&String, &ModelSpend)> {
    type Row<'a> = (&'a String, &'a ModelSpend);
    let count = |key, title, part: fn(&ModelSpend) -> u64| {
        Column::new(key, title, move |row: &Row<'_>| Value::Count(part(row.1))).figure().totalled()
    };
    let columns = vec![
        Column::new("model", "Model", |row: &Row<'_>| text(row.0)),
        count("calls", "Calls", |spend| spend.calls),
        count("input_tokens", "Input", |spend| spend.input_tokens),
        count("cache_read_tokens", "Cache read", |spend| spend.cache_read_tokens),
        count("cache_write_tokens", "Cache write", |spend| spend.cache_write_tokens),
        count("output_tokens", "Output", |spend| spend.output_tokens),
        Column::new("estimated_ai_credits", "Estimated", |row: &Row<'_>| {
            Value::Credits(Nanos::from_credits(row.1.estimated_ai_credits).unwrap_or_default())
        })
        .figure()
        .totalled(),
        Column::new("ai_credits", "Credits", |row: &Row<'_>| Value::Credits(row.1.nano_dollars)).main().totalled(),
    ];
    Table { sort: "-ai_credits", ..Table::new("models", "Models", summary.models.iter().collect(), columns) }
}

/// The hosts that took the most come first, so that an odd upload stands out.
fn hosts(summary: &Summary) -> Table<'_, (&String, &u64)> {
    type Row<'a> = (&'a String, &'a u64);
    let sent = |row: &Row<'_>| summary.bytes_sent.get(row.0).copied().unwrap_or_default();
    let columns = vec![
        Column::new("host", "Host", |row: &Row<'_>| text(row.0)),
        Column::new("allowed_by", "Allowed by", |row: &Row<'_>| {
            text(if summary.hosts_unlisted.contains_key(row.0) { "audit mode" } else { "the policy" })
        }),
        Column::new("bytes_sent", "Sent", move |row: &Row<'_>| Value::Count(sent(row)))
            .shown(move |row| html! { (bytes(sent(row))) })
            .figure(),
        Column::new("count", "Times", |row: &Row<'_>| Value::Count(*row.1)).main(),
    ];
    Table {
        sort: "-bytes_sent",
        page_size: 25,
        ..Table::new("hosts", "Hosts", summary.hosts_allowed.iter().collect(), columns)
    }
}

fn rejections<'a>(id: &'static str, title: &'a str, rows: Vec<Refused<'a>>) -> Table<'a, Refused<'a>> {
    let columns = vec![
        Column::new("refused", "Host or model", |row: &Refused<'_>| text(row.0)).shown(|(subject, row, _)| {
            html! {
                @if subject.is_empty() { "A model call" } @else { (name(subject)) }
                p.dim { (row.code) }
            }
        }),
        Column::exported("code", |row: &Refused<'_>| text(&row.1.code)),
        Column::new("reason", "Why", |row: &Refused<'_>| text(&row.1.message)).shown(|(_, row, remedy)| {
            html! {
                (name(&row.message))
                @for route in &row.routes { p { code { (name(route)) } } }
                @if let Some(remedy) = remedy { p { (remedy.html()) } }
            }
        }),
        Column::new("count", "Times", |row: &Refused<'_>| Value::Count(row.1.count)).main(),
    ];
    Table { sort: "-count", page_size: 25, ..Table::new(id, title, rows, columns) }
}
