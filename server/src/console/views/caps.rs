//! Daily and monthly caps: how much of each is spent, how fast, and when it will run out.

use std::collections::HashMap;

use jiff::{SignedDuration, Timestamp};
use maud::{Markup, html};
use tollgate_ledger::{OVERALL, ScopeRecord, TEAM_PREFIX, utc_date};
use tollgate_policy::money::Nanos;
use tollgate_policy::reservation::{Allowance, Exhausted};

use crate::activity::{HOURS, REFUSALS, TOP_UPS};
use crate::console::parts::figures::{Tone, credits, gauge, name, pill};
use crate::console::parts::table::{Column, Table, Value, text};
use crate::console::reading::Reading;
use crate::forecast::Forecast;
use crate::metrics::share;

/// A busy run's spend may be stored this much later than a refusal that followed it.
const STORING_DELAY: SignedDuration = SignedDuration::from_secs(6);
pub(super) const PERIODS: [&str; 2] = ["daily", "monthly"];

/// Which of a run's own scope, its team and all runs a limit belongs to, and whether it is the day's or the month's.
pub(super) fn place_of(limit: Exhausted) -> Option<(usize, usize)> {
    use Exhausted::{Daily, Monthly, OverallDaily, OverallMonthly, TeamDaily, TeamMonthly};
    let place = [Daily, Monthly, TeamDaily, TeamMonthly, OverallDaily, OverallMonthly]
        .iter()
        .position(|known| *known == limit)?;
    Some((place / 2, place % 2))
}

/// The caps that have refused a call today, and have been neither topped up nor spent under since. A cap refuses a call
/// that might not fit, so it need not be full.
pub(super) struct Refusing(HashMap<String, [Option<Timestamp>; 2]>);

impl Refusing {
    pub(super) fn of(reading: &Reading<'_>) -> Self {
        let (index, today, mut caps) = (reading.index, [reading.today], HashMap::<_, [_; 2]>::new());
        let topped_up =
            HashMap::<_, _>::from_iter(index.tallies(TOP_UPS, today).map(|([scope], tally)| (scope, tally.last)));
        for ([team, scope, _, _, code, _], tally) in index.tallies(REFUSALS, today) {
            if let Some((owner, period)) = Exhausted::from_code(code).and_then(place_of)
                && let Some(scope) = reading.scopes_over(team, scope)[owner]
                && Some(&tally.last) > topped_up.get(&*scope.id)
            {
                let last = &mut caps.entry(scope.id.clone()).or_default()[period];
                *last = Some(tally.last).max(*last);
            }
        }
        for ([team, scope, ..], tally) in
            index.tallies::<5>(HOURS, today.into_iter().filter(|_| !caps.is_empty()).collect::<Vec<_>>())
        {
            for id in [scope, &format!("{TEAM_PREFIX}{team}"), OVERALL] {
                caps.get_mut(id)
                    .into_iter()
                    .flatten()
                    .for_each(|last| _ = last.take_if(|last| *last + STORING_DELAY < tally.last));
            }
        }
        Self(caps)
    }

    pub(super) fn has(&self, scope: &str, period: usize) -> bool {
        self.0.get(scope).is_some_and(|periods| periods[period].is_some())
    }
}

pub(super) struct Cap<'a> {
    scope: &'a ScopeRecord,
    name: &'a str,
    login: &'a str,
    period: usize,
    allowance: Allowance,
    forecast: Forecast,
    is_refusing: bool,
}

/// The scopes whose caps bind anything in this view.
pub(super) fn in_view<'a>(reading: &'a Reading<'a>) -> Vec<&'a ScopeRecord> {
    let team_of = |scope: &'a ScopeRecord| scope.team.as_deref().unwrap_or_default();
    let is_wanted = |scope: &&'a ScopeRecord| {
        scope.id != OVERALL && reading.wants(&[team_of(scope), reading.repository(&scope.id)])
    };
    let mut scopes = Vec::from_iter(reading.index.scopes.values().filter(is_wanted));
    let team = reading.address.get("repository").and(scopes.first().copied()).map_or("", team_of);
    scopes.extend(reading.scopes_over(team, "").into_iter().flatten());
    scopes.sort_unstable_by_key(|scope| &scope.id);
    scopes.dedup_by_key(|scope| &scope.id);
    scopes
}

pub(super) fn table<'a>(
    reading: &'a Reading<'a>,
    refusing: &Refusing,
    scopes: Vec<&'a ScopeRecord>,
) -> Table<'a, Cap<'a>> {
    let mut rows = Vec::new();
    for scope in scopes {
        let name = reading.repository(&scope.id);
        for (login, allowances) in scope.allowances().filter(|_| reading.address.finds([name])) {
            for (period, (allowance, forecast)) in
                allowances.into_iter().zip(Forecast::of(allowances, reading.now)).enumerate()
            {
                if allowance.cap.is_some() || (scope.frozen && period == 0) {
                    let is_refusing = allowance.cap.is_some() && refusing.has(&scope.id, period);
                    rows.push(Cap { scope, name, login, period, allowance, forecast, is_refusing });
                }
            }
        }
    }
    let used = |cap: &Cap<'_>| cap.allowance.cap.map_or(0, |most| (share(cap.allowance.spent.0, most.0) * 1e6) as u64);
    let urgency = move |cap: &Cap<'_>| match cap.forecast.runs_out {
        _ if cap.is_refusing || cap.scope.frozen => u64::MAX,
        Some(time) => u64::MAX - time.as_second().unsigned_abs(),
        None => used(cap),
    };
    let columns = vec![
        Column::new("name", "Cap on", |cap: &Cap<'_>| text(cap.name)).shown(|cap| {
            html! {
                (scope_link(reading, cap.scope))
                @if !cap.login.is_empty() { span.dim { " by the rule " (name(cap.login)) } }
            }
        }),
        Column::exported("login", |cap: &Cap<'_>| text(cap.login)),
        Column::new("period", "Period", |cap: &Cap<'_>| text(["day", "month"][cap.period])),
        Column::new("ai_credits", "Spent", |cap: &Cap<'_>| Value::Credits(cap.allowance.spent))
            .shown(|cap| gauge(cap.allowance, cap.is_refusing))
            .ordered(move |cap| Value::Count(used(cap)))
            .main(),
        Column::exported("max_ai_credits", |cap: &Cap<'_>| cap.allowance.cap.map_or(Value::None, Value::Credits)),
        Column::new("ai_credits_per_day", "Burn rate", |cap: &Cap<'_>| Value::Credits(cap.forecast.per_day))
            .shown(|cap| {
                let (unit, parts) = [(" an hour", 24), (" a day", 1)][cap.period];
                html! { (credits(Nanos(cap.forecast.per_day.0 / parts))) span.dim { (unit) } }
            })
            .figure(),
        Column::new("runs_out", "Outlook", |cap: &Cap<'_>| cap.forecast.runs_out.map_or(Value::None, Value::Time))
            .shown(|cap| outlook(reading, cap.scope.frozen, cap.is_refusing, cap.period, cap.forecast))
            .ordered(move |cap| Value::Count(urgency(cap))),
    ];
    Table { sort: "-runs_out", page_size: 6, ..Table::new("caps", "Caps", rows, columns) }
}

pub(super) fn scope_link<'a>(reading: &Reading<'a>, scope: &'a ScopeRecord) -> Markup {
    match scope.id.strip_prefix(TEAM_PREFIX) {
        _ if scope.id == OVERALL => html! { "All runs" },
        Some(team) => html! { "Team " (reading.link("team", team)) },
        None => reading.link("repository", reading.repository(&scope.id)),
    }
}

pub(super) fn outlook(
    reading: &Reading<'_>,
    is_frozen: bool,
    is_refusing: bool,
    period: usize,
    forecast: Forecast,
) -> Markup {
    match forecast.runs_out {
        _ if is_frozen => pill(Tone::Bad, "Frozen"),
        _ if is_refusing => pill(Tone::Bad, "Refusing calls"),
        Some(time) if time <= reading.now => pill(Tone::Bad, "Used up"),
        Some(time) if utc_date(time) == reading.today => {
            pill(Tone::Warn, &time.strftime("Runs out at %H:%M").to_string())
        }
        Some(time) => pill(Tone::Warn, &time.strftime("Runs out on %-d %b").to_string()),
        None => html! { span.dim { (["Lasts the day", "Lasts the month"][period]) } },
    }
}

/// Raises the cap by a quarter.
pub(super) fn top_up(reading: &Reading<'_>, scope: &ScopeRecord, period: usize) -> String {
    let cap = scope.allowances().filter_map(|(_, allowances)| allowances[period].cap).max().unwrap_or_default();
    reading.command("top-up", &reading.target(scope), &(cap.credits() / 4.0).ceil().max(10.0).to_string())
}
