//! The list of runs.

use jiff::tz::Offset;
use jiff::{SignedDuration, Timestamp};
use maud::{Markup, html};
use tollgate_ledger::{OVERALL, TALLY_DAYS, TEAM_PREFIX};
use tollgate_policy::reservation::{Allowance, Exhausted};

use super::controls::tabs;
use crate::console::index::{Owner, Run, oldest};
use crate::console::parts::figures::{Tone, ago, gauge, name, pill, whole};
use crate::console::parts::table::{Column, Table, Value, text};
use crate::console::reading::Reading;

/// A run that has been quiet for longer is no longer listed before the others.
const BUSY_WITHIN: SignedDuration = SignedDuration::from_mins(10);

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum State {
    Live,
    Stopped,
    Frozen,
    Revoked,
    Expired,
    Finished,
}

impl State {
    pub(super) fn of(run: &Run, is_frozen: bool, now: Timestamp) -> Self {
        match run.stopped_by {
            _ if run.finished => Self::Finished,
            _ if run.revoked => Self::Revoked,
            _ if run.expires_at <= now => Self::Expired,
            _ if is_frozen => Self::Frozen,
            Some(limit) if limit != Exhausted::Frozen => Self::Stopped,
            _ => Self::Live,
        }
    }

    pub(super) fn has_ended(self) -> bool {
        matches!(self, Self::Revoked | Self::Expired | Self::Finished)
    }

    fn name(self) -> &'static str {
        ["live", "stopped", "frozen", "revoked", "expired", "finished"][self as usize]
    }

    pub(super) fn pill(self) -> Markup {
        let pills = [
            (Tone::Good, "Live"),
            (Tone::Bad, "Stopped"),
            (Tone::Bad, "Frozen"),
            (Tone::Warn, "Revoked"),
            (Tone::Plain, "Expired"),
            (Tone::Plain, "Finished"),
        ];
        let (tone, title) = pills[self as usize];
        pill(tone, title)
    }
}

/// Why a run was stopped, as the end of a sentence.
pub(super) fn cause(limit: Exhausted) -> &'static str {
    match limit {
        Exhausted::Turns => "out of turns",
        Exhausted::Credits => "out of credits",
        Exhausted::CacheMisses => "out of cache misses",
        Exhausted::Daily => "at its repository's daily cap",
        Exhausted::Monthly => "at its repository's monthly cap",
        Exhausted::TeamDaily => "at its team's daily cap",
        Exhausted::TeamMonthly => "at its team's monthly cap",
        Exhausted::OverallDaily => "at the overall daily cap",
        Exhausted::OverallMonthly => "at the overall monthly cap",
        Exhausted::Frozen => "refused by a freeze",
    }
}

/// The command that lets a live run go on.
pub(super) fn remedy(reading: &Reading<'_>, run: &Run, owner: &Owner) -> Option<String> {
    let scopes = reading.scopes_over(&owner.team, &owner.scope);
    if let Some(frozen) = scopes.into_iter().flatten().find(|scope| scope.frozen) {
        return Some(reading.command("unfreeze", &reading.target(frozen), ""));
    }
    match run.stopped_by? {
        Exhausted::Turns => Some(reading.command("top-up", &run.id, &format!("--turns {}", run.max_turns?.max(1)))),
        Exhausted::Credits => {
            Some(reading.command("top-up", &run.id, &run.max_credits?.credits().ceil().max(1.0).to_string()))
        }
        limit => super::caps::place_of(limit)
            .and_then(|(owner, period)| Some(super::caps::top_up(reading, scopes[owner]?, period))),
    }
}

pub(super) struct Row<'a> {
    run: &'a Run,
    owner: &'a Owner,
    repository: &'a str,
    state: State,
}

#[derive(Default)]
pub(super) struct Counts {
    /// These two count whatever the dates are.
    pub(super) live: u64,
    pub(super) live_stopped: u64,
    /// For each of [`TABS`].
    tabs: [u64; 4],
}

const TABS: [(&str, &str); 4] = [("all", "All"), ("live", "Live"), ("stopped", "Stopped"), ("ended", "Ended")];

/// The runs that were at work in the range, and the live ones if it includes today. A search looks at all.
fn rows<'a>(reading: &'a Reading<'a>, tab: usize) -> (Vec<Row<'a>>, Counts) {
    let (address, runs, scopes) = (reading.address, &reading.index.runs, &reading.index.scopes);
    let frozen = Vec::from_iter(scopes.values().filter(|scope| scope.frozen).map(|scope| scope.id.as_str()));
    let owners = Vec::from_iter(runs.owners.iter().map(|owner| {
        let names = [owner.team.as_str(), reading.repository(&owner.scope), &owner.workflow];
        let is_frozen = frozen
            .iter()
            .any(|id| [OVERALL, &owner.scope].contains(id) || id.strip_prefix(TEAM_PREFIX) == Some(&owner.team));
        reading.wants(&names).then(|| (owner, names[1], is_frozen, address.finds(names)))
    }));
    let midnight = |day: jiff::civil::Date| Offset::UTC.to_timestamp(day.into()).unwrap_or(Timestamp::MAX);
    let (start, end) = (midnight(address.from), address.to.tomorrow().map_or(Timestamp::MAX, midnight));
    let (mut rows, mut counts) = (Vec::new(), Counts::default());
    for run in runs.newest_first() {
        let Some((owner, repository, is_frozen, is_found)) = owners[run.owner as usize] else { continue };
        let state = State::of(run, is_frozen, reading.now);
        let is_stopped = state == State::Frozen || (run.stopped_by.is_some() && state != State::Live);
        counts.live += u64::from(!state.has_ended());
        counts.live_stopped += u64::from(is_stopped && !state.has_ended());
        let is_listed = match address.is_search() {
            true => is_found || address.finds([&*run.id, &run.job, if reading.shows_people { &run.actor } else { "" }]),
            false => {
                (run.started_at < end && run.active_at >= start)
                    || (!state.has_ended() && (start..end).contains(&reading.now))
            }
        };
        let is_in = [true, !state.has_ended(), is_stopped, state.has_ended()].map(|is_in| is_in && is_listed);
        counts.tabs.iter_mut().zip(is_in).for_each(|(count, is_in)| *count += u64::from(is_in));
        if is_in[tab] {
            rows.push(Row { run, owner, repository, state });
        }
    }
    (rows, counts)
}

pub(super) fn table<'a>(reading: &'a Reading<'a>) -> (Table<'a, Row<'a>>, Counts) {
    let address = reading.address;
    let tab = TABS.iter().position(|(name, _)| address.get("state") == Some(name)).unwrap_or_default();
    let ((rows, counts), busy_since) = (rows(reading, tab), reading.now - BUSY_WITHIN);
    // Those that are spending come first, and then the latest.
    let urgency = move |Row { run, state, .. }: &Row<'_>| {
        let has_room =
            run.max_turns.is_none_or(|most| run.turns < most) && run.max_credits.is_none_or(|most| run.spent < most);
        let is_spending = *state == State::Live && has_room && run.turns > 0 && run.active_at > busy_since;
        u64::from(is_spending) << 63 | run.active_at.as_millisecond().unsigned_abs()
    };
    let mut columns = vec![
        Column::new("id", "Run", |row: &Row<'_>| text(&row.run.id)).shown(|row| {
            html! {
                a href=(address.of_run(&row.run.id)) { code { (row.run.id) } }
                @if reading.shows_people { p.dim { (name(&row.run.actor)) } }
            }
        }),
        Column::exported("team", |row: &Row<'_>| text(&row.owner.team)),
        Column::new("repository", "Repository", |row: &Row<'_>| text(row.repository))
            .shown(|row| html! { (reading.link("repository", row.repository)) p.dim { (name(&row.owner.workflow)) } }),
        Column::exported("workflow", |row: &Row<'_>| text(&row.owner.workflow)),
        Column::new("state", "State", |row: &Row<'_>| text(row.state.name()))
            .shown(|Row { run, state, .. }| {
                html! {
                    (state.pill())
                    @if let Some(limit) = run.stopped_by.filter(|_| *state != State::Live) {
                        " " a.dim href=(address.of_run(&run.id)) { (cause(limit)) }
                    }
                }
            })
            .ordered(move |row| Value::Count(urgency(row))),
        Column::exported("stop_reason", |row: &Row<'_>| text(row.run.stopped_by.map_or("", Exhausted::code))),
        Column::exported("started_at", |row: &Row<'_>| Value::Time(row.run.started_at)),
        Column::new("active_at", "Last active", |row: &Row<'_>| Value::Time(row.run.active_at))
            .shown(|row| ago(row.run.active_at, reading.now))
            .figure(),
        Column::new("turns", "Turns", |row: &Row<'_>| Value::Count(row.run.turns))
            .shown(|Row { run, .. }| {
                html! {
                    (whole(run.turns)) @if let Some(most) = run.max_turns { span.dim { " of " (whole(most)) } }
                }
            })
            .figure(),
        Column::exported("max_turns", |row: &Row<'_>| row.run.max_turns.map_or(Value::None, Value::Count)),
        Column::new("ai_credits", "Credits", |row: &Row<'_>| Value::Credits(row.run.spent))
            .shown(|Row { run, state, .. }| {
                let is_stopped = run.stopped_by.is_some() && *state != State::Live;
                gauge(Allowance { cap: run.max_credits, spent: run.spent, ..Allowance::default() }, is_stopped)
            })
            .main(),
        Column::exported("max_ai_credits", |row: &Row<'_>| row.run.max_credits.map_or(Value::None, Value::Credits)),
    ];
    columns.extend(reading.shows_people.then(|| Column::exported("started_by", |row: &Row<'_>| text(&row.run.actor))));
    let link = |(place, (name, title)): (usize, (&str, &str))| {
        (
            format!("{title} {}", whole(counts.tabs[place])),
            address.changed(&[], &[("state", name)]) + "#runs",
            place == tab,
        )
    };
    let aside = html! {
        @if !reading.index.runs.is_whole { small { "Older runs are still being read." } }
        @else if address.from < oldest(reading.today, TALLY_DAYS) { small { "Kept for 35 days after they end" } }
        (tabs("State", TABS.into_iter().enumerate().map(link)))
    };
    let empty = "None in this time. A run is kept for 35 days after it ends.";
    (Table { sort: "-state", page_size: 15, aside, empty, ..Table::new("runs", "Runs", rows, columns) }, counts)
}
