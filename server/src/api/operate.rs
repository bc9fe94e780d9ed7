//! The routes that need the admin token.

use std::collections::HashMap;

use http::{Method, Request, Response, StatusCode};
use hyper::body::Incoming;
use jiff::civil::Date;
use serde::Deserialize;
use serde_json::{Value, json};
use tollgate_ledger::{Page, RunFilter, SpendRow, TopUp, utc_date};
use tollgate_policy::money::Nanos;
use tollgate_policy::reservation::Allowance;
use tollgate_proxy::host::{self, Body, Refusal};

use super::{Caller, invalid, no_route, read_json, view, visible_run};
use crate::Server;

type Query = HashMap<String, String>;

#[derive(Deserialize)]
#[serde(deny_unknown_fields, expecting = "an object")]
struct Change {
    /// A repository or namespace, by name or id.
    name: Option<String>,
    ai_credits: Option<f64>,
}

pub(super) async fn answer(
    server: &Server,
    path: &[&str],
    request: Request<Incoming>,
) -> Result<Response<Body>, Refusal> {
    let (head, body) = request.into_parts();
    let query: Query =
        url::form_urlencoded::parse(head.uri.query().unwrap_or_default().as_bytes()).into_owned().collect();
    let reply = match (head.method, path) {
        (Method::GET, ["runs"]) => list(server, &query).await?,
        (Method::GET, ["scopes"]) => scopes(server).await?,
        (Method::GET, ["spend"]) => return spend(server, &query).await,
        (Method::POST, ["runs", id, "top-up"]) => {
            let credits = read_json::<Change>(body).await?.credits()?;
            server.ledger.top_up(TopUp::Run(id), credits).await?;
            tracing::info!("run {id} is topped up by {credits} AI credits");
            view::run(server, &visible_run(server, &Caller::Admin, id).await?)
        }
        (Method::POST, ["scopes", "top-up"]) => {
            let change: Change = read_json(body).await?;
            let (name, credits) = (change.name()?, change.credits()?);
            server.ledger.top_up(TopUp::Scope(name), credits).await?;
            tracing::info!("{name:?} is topped up by {credits} AI credits");
            json!({ "name": name, "ai_credits": credits.credits() })
        }
        (Method::POST, ["scopes", verb @ ("freeze" | "unfreeze")]) => {
            let (change, frozen): (Change, _) = (read_json(body).await?, *verb == "freeze");
            let name = change.name()?;
            server.ledger.freeze(name, frozen).await?;
            tracing::info!("{name:?} is {}", if frozen { "frozen" } else { "no longer frozen" });
            json!({ "name": name, "frozen": frozen })
        }
        (Method::POST, ["ledger", "acknowledge-reset"]) => {
            json!({ "was_reset": server.ledger.acknowledge_reset().await? })
        }
        _ => return Err(no_route()),
    };
    Ok(host::json_response(StatusCode::OK, &reply))
}

impl Change {
    fn name(&self) -> Result<&str, Refusal> {
        self.name.as_deref().ok_or_else(|| invalid("give the repository or namespace as `name`."))
    }

    fn credits(&self) -> Result<Nanos, Refusal> {
        let credits = self.ai_credits.and_then(Nanos::from_credits).filter(|credits| *credits > Nanos::ZERO);
        credits.ok_or_else(|| invalid("`ai_credits` must be a number above zero."))
    }
}

async fn list(server: &Server, query: &Query) -> Result<Value, Refusal> {
    let number = |name: &str| {
        query
            .get(name)
            .map(|text| text.parse::<u64>())
            .transpose()
            .map_err(|_| invalid(format_args!("`{name}` must be a whole number.")))
    };
    let filter = RunFilter {
        scope: query.get("repository").cloned(),
        live: query.get("live").is_some_and(|live| live != "false"),
    };
    let page = Page {
        before: number("before")?,
        limit: number("limit")?.map_or(Page::default().limit, |limit| limit as usize),
    };
    let found = server.ledger.list_runs(&filter, page).await?;
    Ok(json!({ "runs": Vec::from_iter(found.runs.iter().map(|run| view::run(server, run))), "next": found.next }))
}

async fn scopes(server: &Server) -> Result<Value, Refusal> {
    let period = |allowance: &Allowance| {
        json!({
            "ai_credits": allowance.spent.credits(),
            "reserved_ai_credits": allowance.reserved.credits(),
            "max_ai_credits": allowance.cap.map(Nanos::credits),
        })
    };
    let scopes = server.ledger.scopes().await?.into_iter().map(|scope| {
        let (today, this_month) = (period(&scope.today), period(&scope.this_month));
        json!({ "id": scope.id, "name": scope.name, "frozen": scope.frozen, "today": today, "this_month": this_month })
    });
    Ok(json!({ "scopes": Vec::from_iter(scopes) }))
}

async fn spend(server: &Server, query: &Query) -> Result<Response<Body>, Refusal> {
    let date = match query.get("month") {
        Some(month) => format!("{month}-01").parse::<Date>().map_err(|_| invalid("write the month like 2027-01."))?,
        None => utc_date(server.ledger.now()),
    };
    let month = date.strftime("%Y-%m");
    let line = |row: &SpendRow| {
        let [scope, name, workflow] = [&row.scope, &row.name, &row.workflow].map(|text| cell(text));
        let (nanos, dollar) = (row.spent.0, 1_000_000_000);
        format!(
            "{month},{name},{scope},{workflow},{},{},{}.{:09}\r\n",
            row.turns,
            row.spent.credits(),
            nanos / dollar,
            nanos % dollar
        )
    };
    let lines: String = server.ledger.spend_in(date).await?.iter().map(line).collect();
    Ok(host::response(
        StatusCode::OK,
        "text/csv; charset=utf-8",
        format!("month,repository,scope,workflow,turns,ai_credits,usd\r\n{lines}"),
    ))
}

/// Users name repositories and workflows, and a spreadsheet must not take a name for a formula.
fn cell(text: &str) -> String {
    let guard = if text.trim_start().starts_with(['=', '+', '-', '@']) { "'" } else { "" };
    if text.contains([',', ';', '"', '\r', '\n', '\t']) {
        return format!("\"{guard}{}\"", text.replace('"', "\"\""));
    }
    format!("{guard}{text}")
}
