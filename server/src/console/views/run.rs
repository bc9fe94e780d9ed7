//! One run of a shared proxy: who started it, its budget, what it did, and why it ended.

use maud::{Markup, html};
use tollgate_ledger::{self as ledger, RunRecord};
use tollgate_policy::money::Nanos;
use tollgate_policy::reservation::Exhausted;
use tollgate_proxy::journal::Summary;

use super::caps::{self, Refusing};
use super::refusals::Remedy;
use super::runs::{self, State};
use super::{notices, summary};
use crate::Server;
use crate::api::REVOKED_BY;
use crate::console::index::{Owner, Run};
use crate::console::parts::figures::{Tone, moment, name, paste, rounded};
use crate::console::parts::page::Page;
use crate::console::reading::Reading;

/// The labels that name nobody. A client chooses the others freely.
const PUBLIC_LABELS: [(&str, &str); 4] =
    [("run_id", "Job"), ("run_attempt", "Attempt"), ("pod", "Pod"), ("purpose", "Purpose")];

pub(crate) struct Stored {
    record: RunRecord,
    owner: Owner,
    summary: Summary,
    revoked_by: Option<String>,
}

pub(crate) async fn read(server: &Server, id: &str) -> Result<Option<Stored>, ledger::Error> {
    let Some(record) = server.ledger.run(id).await? else { return Ok(None) };
    let (summary, mut details) = server.stored_summary(id).await?;
    Ok(Some(Stored { owner: Owner::of(&record), record, summary, revoked_by: details.texts.remove(REVOKED_BY) }))
}

pub(crate) fn page<'a>(reading: &'a Reading<'a>, stored: &'a Stored) -> Page<'a> {
    let Stored { record, owner, summary, .. } = stored;
    let (run, refusing) = (Run::of(record), Refusing::of(reading));
    let state = State::of(&run, record.frozen, reading.now);
    let stopped_by = run.stopped_by.filter(|_| state != State::Live);
    let mut page = Page {
        title: format!("Run {}", record.id),
        notices: notices::all(reading, &refusing),
        offers_sign_in: !reading.shows_people,
        top: html! {
            div.title {
                nav.crumbs aria-label="Wider views" {
                    a href=(reading.address.of_view(&[])) { "Overview" } " / "
                    (reading.link("repository", reading.repository(&owner.scope))) " / run"
                }
                h1 { code { (record.id) } " " (state.pill()) }
            }
            (ending(reading, stored, &run, state))
            (summary::tiles(summary, &record.balance, stopped_by, run.active_at.duration_since(run.started_at).as_secs()))
            (summary::facts(facts(reading, stored, state)))
        },
        ..Page::default()
    };
    let names = [&owner.team, &owner.scope, record.login.as_deref().unwrap_or_default()];
    summary::add_tables(&mut page, summary, |subject, code| Remedy::of(reading, names, subject, code));
    let caps =
        caps::table(reading, &refusing, reading.scopes_over(&owner.team, &owner.scope).into_iter().flatten().collect());
    if !caps.rows.is_empty() {
        page.add(caps);
    }
    page
}

fn ending(reading: &Reading<'_>, stored: &Stored, run: &Run, state: State) -> Markup {
    let ended = moment(run.expires_at);
    let tone = if state.has_ended() && run.stopped_by.is_none() { Tone::Plain } else { Tone::Bad };
    html! {
        @if state != State::Live {
            div.notice.(tone) #ending {
                @match run.stopped_by.filter(|_| state != State::Frozen) {
                    Some(limit @ Exhausted::Credits) => {
                        strong { "This run was stopped: " (runs::cause(limit)) "." }
                        " With " (rounded(run.spent)) " of " (rounded(run.max_credits.unwrap_or(Nanos::MAX)))
                        " spent, its next call did not fit. "
                    }
                    Some(limit) => { strong { "This run was stopped: " (runs::cause(limit)) "." } " " }
                    None => {}
                }
                @match (state, stored.revoked_by.as_deref()) {
                    (State::Frozen, _) => { strong { "An operator has frozen this run's model calls." } " " }
                    (State::Expired, _) => { "Its token expired at " (ended) "." }
                    (State::Finished, _) => { "It finished and gave up its token at " (ended) "." }
                    (State::Revoked, Some(admin)) if reading.shows_people => {
                        "It was revoked by " (name(admin)) " at " (ended) "."
                    }
                    (State::Revoked, _) => { "It was revoked by an operator at " (ended) "." }
                    _ => {}
                }
                @if let Some(command) = runs::remedy(reading, run, &stored.owner).filter(|_| !state.has_ended()) {
                    "To let it go on: " (paste(&command))
                } @else if run.stopped_by == Some(Exhausted::CacheMisses) {
                    " To allow more, raise " code { "budget.max-turn-cache-misses" } " in the policy."
                }
            }
        }
    }
}

fn facts<'a>(reading: &Reading<'a>, Stored { record, owner, .. }: &'a Stored, state: State) -> Vec<(&'a str, Markup)> {
    let sign_in = html! { a href={ (reading.address.root()) "sign-in" } { "Sign in to see" } };
    let mut facts = vec![("Repository", reading.link("repository", reading.repository(&owner.scope)))];
    facts.extend(record.labels.get("workflow").map(|workflow| ("Workflow", name(workflow))));
    facts.extend(record.team.as_ref().map(|team| ("Team", reading.link("team", team))));
    facts.extend(
        record.actor.as_ref().map(|actor| ("Started by", if reading.shows_people { name(actor) } else { sign_in })),
    );
    facts.extend(record.login.as_ref().map(|rule| ("Login rule", name(rule))));
    facts.push(("Started", html! { (moment(record.started_at)) }));
    facts.extend(record.active_at.map(|time| ("Last active", html! { (moment(time)) })));
    facts.push((if state.has_ended() { "Ended" } else { "Token expires" }, html! { (moment(record.expires_at)) }));
    for (label, value) in record.labels.iter().filter(|(label, _)| !matches!(label.as_str(), "repository" | "workflow"))
    {
        let public = PUBLIC_LABELS.iter().find(|(known, _)| known == label).map(|(_, title)| *title);
        facts.extend(public.or(reading.shows_people.then_some(label)).map(|title| (title, name(value))));
    }
    facts
}
