//! What each repository was refused, and the line that would let it through.

use std::collections::BTreeMap;

use maud::{Markup, html};
use tollgate_ledger::Tally;
use tollgate_policy::{Advice, Code, Destination};

use super::caps;
use super::controls::tallied_range;
use crate::activity::REFUSALS;
use crate::console::parts::figures::{ago, name, paste};
use crate::console::parts::table::{Column, Table, Value, text};
use crate::console::reading::Reading;

/// What would let a refused request through.
pub(super) struct Remedy {
    /// Where the line goes, or what it does.
    place: String,
    pub(super) line: String,
}

impl Remedy {
    /// `subject` is the host or the model, if the refusal was about one.
    pub(super) fn of(
        reading: &Reading<'_>,
        [team, scope, login]: [&str; 3],
        subject: &str,
        code: &str,
    ) -> Option<Self> {
        let rule = reading.rules.logins.rules().find(|rule| rule.name == login && rule.has_own_allow);
        let list = rule.map_or("[network]".into(), |rule| format!("network of the login rule {}", rule.name));
        let (place, line) = match Code::named(code) {
            _ if subject == "(others)" => return None,
            code @ (Code::HostNotAllowed | Code::PortNotAllowed | Code::UploadNotAllowed) => {
                let Advice::Allow(entry) = Advice::to_open(&Destination::parse(subject, Some(443)).ok()?) else {
                    return None;
                };
                let lead = if code == Code::UploadNotAllowed { "Only if it should take uploads, add" } else { "Add" };
                (format!("{lead} to {list}"), format!("allow = [{}]", serde_json::json!(entry)))
            }
            Code::ModelUnpriced if !subject.is_empty() => (
                "Add to [models], in USD per million tokens".into(),
                format!("prices.{} = {{ input = 3, output = 15 }}", serde_json::json!(subject)),
            ),
            Code::OutOfBudget(limit) => {
                let (owner, period) = caps::place_of(limit)?;
                ("Raise the cap".into(), caps::top_up(reading, reading.scopes_over(team, scope)[owner]?, period))
            }
            _ => return None,
        };
        Some(Self { place, line })
    }

    pub(super) fn html(&self) -> Markup {
        html! { span.dim { (self.place) ": " } (paste(&self.line)) }
    }
}

pub(super) struct Refused<'a> {
    repository: &'a str,
    subject: &'a str,
    code: &'a str,
    /// The team, scope and login rule of the latest.
    owner: [&'a str; 3],
    pub(super) tally: Tally,
}

pub(super) fn table<'a>(reading: &'a Reading<'a>) -> Table<'a, Refused<'a>> {
    let (address, mut rows) = (reading.address, BTreeMap::new());
    for ([team, scope, workflow, subject, code, login], tally) in reading.index.tallies(REFUSALS, address.days()) {
        let (repository, owner) = (reading.repository(scope), [team, scope, login]);
        if reading.wants(&[team, repository, workflow]) && address.finds([repository, subject, code]) {
            let row = rows.entry((repository, subject, code)).or_insert(Refused {
                repository,
                subject,
                code,
                owner,
                tally: Tally::default(),
            });
            row.owner = if tally.last > row.tally.last { owner } else { row.owner };
            row.tally += tally;
        }
    }
    let remedy = |row: &Refused<'_>| Remedy::of(reading, row.owner, row.subject, row.code);
    let line = move |row: &Refused<'_>| remedy(row).map(|remedy| remedy.line).unwrap_or_default();
    let columns = vec![
        Column::new("refused", "Host or model", |row: &Refused<'_>| text(row.subject)).shown(|row| {
            html! {
                @if row.subject.is_empty() { "A model call" } @else { (name(row.subject)) }
                p.dim { (row.code) }
            }
        }),
        Column::exported("code", |row: &Refused<'_>| text(row.code)),
        Column::new("repository", "Repository", |row: &Refused<'_>| text(row.repository))
            .shown(|row| reading.link("repository", row.repository)),
        Column::new("count", "Times", |row: &Refused<'_>| Value::Count(row.tally.count)).main(),
        Column::new("last", "Last", |row: &Refused<'_>| Value::Time(row.tally.last))
            .shown(|row| ago(row.tally.last, reading.now))
            .figure(),
        Column::new("remedy", "What helps", move |row: &Refused<'_>| Value::Text(line(row).into())).shown(move |row| {
            match remedy(row) {
                Some(remedy) => remedy.html(),
                None if matches!(Code::named(row.code), Code::OutOfBudget(_)) => html! {
                    a href={ (address.of_view(&[("repository", row.repository), ("state", "stopped")])) "#runs" } {
                        "See the stopped runs"
                    }
                },
                None => html! {},
            }
        }),
    ];
    let (aside, empty) = (
        html! { small { (tallied_range(reading)) } },
        "None are on record for this time. Refusals are kept for 35 days.",
    );
    Table { sort: "-count", aside, empty, ..Table::new("refusals", "Refusals", rows.into_values().collect(), columns) }
}
