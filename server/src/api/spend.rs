//! `GET /v1/spend`: a month by repository and workflow, or any days by any of the history's names.

use std::collections::{BTreeMap, HashMap};

use http::StatusCode;
use jiff::ToSpan;
use jiff::civil::{Date, date};
use serde_json::{Map, Value, json};
use tollgate_ledger::{SpendRow, Usage, utc_date};
use tollgate_policy::money::Nanos;
use tollgate_proxy::host::{self, Refusal};

use super::{Call, Reply, invalid, ok};
use crate::csv::{self, cell};

const DIMENSIONS: [&str; 6] = ["day", "team", "repository", "workflow", "provider", "model"];
const MEASURES: [&str; 7] = [
    "turns",
    "input_tokens",
    "cache_read_tokens",
    "cache_write_tokens",
    "output_tokens",
    "ai_credits",
    "estimated_ai_credits",
];
const OTHER_PARAMETERS: [&str; 5] = ["from", "to", "by", "format", "month"];
/// No ledger is older, so earlier days need not be read.
pub(crate) const FIRST_DAY: Date = date(2026, 1, 1);
const MAX_ROWS: usize = 200_000;

pub(super) async fn answer(call: &Call<'_>) -> Reply {
    let names = Vec::from_iter(url::form_urlencoded::parse(call.query.as_bytes()).map(|(name, _)| name));
    if let Some(name) = names.iter().find(|name| !DIMENSIONS.iter().chain(&OTHER_PARAMETERS).any(|known| known == name))
    {
        return Err(invalid(format_args!(
            "`{name:.40}` is no parameter. Give {}, or one of {}.",
            OTHER_PARAMETERS.join(", "),
            DIMENSIONS.join(", ")
        )));
    }
    let today = utc_date(call.server.ledger.now());
    let month = call.parameter("month").map(|month| format!("{month}-01").parse::<Date>()).transpose();
    let month = month.map_err(|_| invalid("write the month like 2027-01."))?;
    if names.iter().all(|name| name == "month") {
        return by_month(call, month.unwrap_or(today)).await;
    }
    let query = Query::read(call, month, today)?;
    let rows = query.run(call).await?;
    let titles = Vec::from_iter(query.by.iter().map(|index| DIMENSIONS[*index]).chain(MEASURES));
    let rows = rows.into_iter().map(|(names, usage)| names.into_iter().map(Value::from).chain(measures(usage)));
    if query.as_json {
        let object = |cells| Map::from_iter(titles.iter().map(|title| (*title).to_owned()).zip(cells));
        return Ok(ok(&json!({ "rows": Vec::from_iter(rows.map(object)) })));
    }
    let text = |value: Value| value.as_str().map_or_else(|| value.as_f64().unwrap_or_default().to_string(), cell);
    csv(&titles.join(","), rows.map(|cells| Vec::from_iter(cells.map(text)).join(",")))
}

struct Query {
    from: Date,
    to: Date,
    /// Indexes of [`DIMENSIONS`].
    by: Vec<usize>,
    filters: [Option<String>; 6],
    as_json: bool,
}

impl Query {
    fn read(call: &Call<'_>, month: Option<Date>, today: Date) -> Result<Self, Refusal> {
        let day = |name: &str| {
            let day = call.parameter(name).map(|day| day.trim().parse::<Date>()).transpose();
            day.map_err(|_| invalid(format_args!("write `{name}` as a day, like 2027-01-31.")))
        };
        let (only, from) = (day("day")?, day("from")?);
        let to = day("to")?.or(only).or(month.map(Date::last_of_month)).unwrap_or(today.max(from.unwrap_or(today)));
        let from = from.or(only).unwrap_or(to.first_of_month());
        if from > to {
            return Err(invalid("`from` is after `to`."));
        }
        let index = |name: &str| {
            let known = DIMENSIONS.iter().position(|known| *known == name.trim());
            known
                .ok_or_else(|| invalid(format_args!("`by` takes {}, with commas between them.", DIMENSIONS.join(", "))))
        };
        let by = match call.parameter("by") {
            Some(by) => {
                by.split(',').filter(|name| !name.trim().is_empty()).map(index).collect::<Result<Vec<_>, _>>()?
            }
            None => (0..DIMENSIONS.len()).collect(),
        };
        if (1..by.len()).any(|at| by[..at].contains(&by[at])) {
            return Err(invalid("`by` has a name twice."));
        }
        let as_json = match call.parameter("format").as_deref() {
            None | Some("csv") => false,
            Some("json") => true,
            Some(_) => return Err(invalid("`format` is `csv` or `json`.")),
        };
        // Another replica's clock may have passed midnight already.
        let to = to.min(today.saturating_add(1.day()));
        Ok(Self { from: from.max(FIRST_DAY), to, by, as_json, filters: DIMENSIONS.map(|name| call.parameter(name)) })
    }

    async fn run(&self, call: &Call<'_>) -> Result<BTreeMap<Vec<String>, Usage>, Refusal> {
        let ledger = &call.server.ledger;
        let repositories: HashMap<_, _> =
            ledger.scopes().await?.into_iter().map(|scope| (scope.id, scope.name)).collect();
        let mut sums = BTreeMap::<_, Usage>::new();
        for day in self.from.series(1.day()).take_while(|day| *day <= self.to) {
            let text = day.to_string();
            for (key, usage) in ledger.history(day).await? {
                let repository = repositories.get(&key.scope).unwrap_or(&key.scope);
                let names = [&text, &key.team, repository, &key.workflow, &key.provider, &key.model];
                let is_wanted = |(name, filter): (&&String, &Option<String>)| {
                    filter.as_ref().is_none_or(|wanted| name.eq_ignore_ascii_case(wanted.trim()))
                };
                if names.iter().zip(&self.filters).all(is_wanted) {
                    *sums.entry(self.by.iter().map(|index| names[*index].clone()).collect()).or_default() += usage;
                }
            }
            if sums.len() > MAX_ROWS {
                return Err(invalid(format_args!(
                    "that makes over {MAX_ROWS} rows. Ask for fewer days, or fewer names in `by`."
                )));
            }
        }
        Ok(sums)
    }
}

/// In the order of [`MEASURES`].
fn measures(usage: Usage) -> impl Iterator<Item = Value> {
    let counts =
        [usage.turns, usage.input_tokens, usage.cache_read_tokens, usage.cache_write_tokens, usage.output_tokens];
    counts.into_iter().map(Value::from).chain([usage.spent, usage.estimated].map(Nanos::credits).map(Value::from))
}

async fn by_month(call: &Call<'_>, date: Date) -> Reply {
    let month = date.strftime("%Y-%m");
    let line = |row: &SpendRow| {
        let [scope, name, workflow] = [&row.scope, &row.name, &row.workflow].map(|text| cell(text));
        let (nanos, dollar) = (row.spent.0, 1_000_000_000);
        format!(
            "{month},{name},{scope},{workflow},{},{},{}.{:09}",
            row.turns,
            row.spent.credits(),
            nanos / dollar,
            nanos % dollar
        )
    };
    csv(
        "month,repository,scope,workflow,turns,ai_credits,usd",
        call.server.ledger.spend_in(date).await?.iter().map(line),
    )
}

fn csv(titles: &str, lines: impl Iterator<Item = String>) -> Reply {
    let text = lines.fold(format!("{titles}\r\n"), |text, line| text + &line + "\r\n");
    Ok(host::response(StatusCode::OK, csv::CONTENT_TYPE, text))
}
