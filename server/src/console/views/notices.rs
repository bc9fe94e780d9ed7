//! What an operator must see first: whatever keeps calls from going through, and modes that are easy to forget.

use std::sync::atomic::Ordering;

use maud::{Markup, html};
use tollgate_ledger::{self as ledger, OVERALL, ScopeRecord, TEAM_PREFIX};
use tollgate_policy::Mode;

use super::caps::{self, PERIODS, Refusing};
use super::providers;
use crate::Server;
use crate::console::parts::figures::{Tone, moment, paste, rounded};
use crate::console::parts::page::{Notice, Page};
use crate::console::reading::Reading;

/// The table of caps has them all.
const MOST_CAPS: usize = 4;

pub(crate) fn facts(server: &Server) -> Markup {
    html! { (env!("CARGO_PKG_VERSION")) " · " (server.ledger.kind()) " ledger · " (moment(server.ledger.now())) }
}

pub(crate) fn without_ledger(error: &ledger::Error) -> Page<'static> {
    // The cause names files and addresses, and the reader may have shown no token.
    let body = match error.needs_operator() {
        true => html! { "Calls are refused: " (error) },
        false => html! { "The ledger is unavailable, so spend is unknown. The server's log has the cause." },
    };
    Page { notices: vec![Notice { tone: Tone::Bad, state: Some("Refusing calls"), body }], ..Page::default() }
}

pub(super) fn all<'a>(reading: &Reading<'a>, refusing: &Refusing) -> Vec<Notice> {
    let (server, subject) = (reading.server, reading.subject());
    let is_shown = |scope: &&ScopeRecord| {
        scope.id == OVERALL
            || subject.is_some_and(|subject| {
                subject.id == scope.id
                    || (scope.id.starts_with(TEAM_PREFIX) && (subject.id == OVERALL || subject.team == scope.team))
            })
    };
    let mut scopes = Vec::from_iter(reading.index.scopes.values().filter(is_shown));
    scopes.sort_by_key(|scope| &scope.id);
    let mut notices =
        Vec::from_iter(scopes.into_iter().filter_map(|scope| of_scope(reading, scope, refusing)).take(MOST_CAPS));
    notices.extend(providers::notices(reading));
    let modes = [
        (!server.is_ready.load(Ordering::Relaxed), Some("Draining"), "This replica is draining, and will stop soon."),
        (
            server.reload_failed.load(Ordering::Relaxed),
            Some("Old policy"),
            "The policy could not be reloaded, so the last good one holds. The log has the cause.",
        ),
        (
            reading.rules.general.gate.policy.network.mode == Mode::Audit,
            None,
            "Audit mode is on: hosts that the policy does not list are let through, and logged.",
        ),
        (
            server.has_mock_provider,
            None,
            "The mock provider is on: a stand-in answers every model call, and nothing is billed.",
        ),
    ];
    notices.extend(modes.into_iter().filter(|(is_on, ..)| *is_on).map(|(_, state, text)| Notice {
        tone: Tone::Warn,
        state,
        body: html! { (text) },
    }));
    notices
}

fn of_scope<'a>(reading: &Reading<'a>, scope: &'a ScopeRecord, refusing: &Refusing) -> Option<Notice> {
    let (whose, state) = (caps::scope_link(reading, scope), (scope.id == OVERALL).then_some("Refusing calls"));
    if scope.frozen {
        let command = paste(&reading.command("unfreeze", &reading.target(scope), ""));
        let body = html! { strong { (whose) ": an operator has frozen all model calls." } " To undo that: " (command) };
        return Some(Notice { tone: Tone::Bad, state, body });
    }
    let periods = scope.allowances().flat_map(|(_, allowances)| allowances.into_iter().enumerate());
    let mut capped = periods.filter_map(|(period, allowance)| Some((period, allowance.spent, allowance.cap?)));
    let (period, spent, cap) = capped.find(|(period, spent, cap)| spent >= cap || refusing.has(&scope.id, *period))?;
    let body = html! {
        strong { (whose) ": the " (PERIODS[period]) " cap is used up, and calls are refused." }
        " " (rounded(spent)) " of " (rounded(cap)) " credits are spent"
        @if spent < cap { ", and the last call did not fit in the rest" }
        ". To raise it: " (paste(&caps::top_up(reading, scope, period)))
    };
    Some(Notice { tone: Tone::Bad, state, body })
}
