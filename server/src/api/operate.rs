//! The routes that need an admin.

use std::time::Duration;

use http::Method;
use serde::Deserialize;
use serde_json::{Value, json};
use tollgate_ledger::{Page, Raise, RunFilter, TopUp};
use tollgate_policy::money::Nanos;
use tollgate_proxy::host::Refusal;

use super::{Call, Reply, authority, find_run, invalid, keys, no_route, ok, revoke, spend, start, view};
use crate::Server;
use crate::activity::TOP_UPS;
use crate::admins::Admin;

#[derive(Deserialize)]
#[serde(deny_unknown_fields, expecting = "an object")]
struct Change {
    /// A scope, by name or id.
    name: Option<String>,
    ai_credits: Option<f64>,
    turns: Option<i64>,
}

pub(super) async fn read(call: &Call<'_>) -> Reply {
    let server = call.server;
    Ok(ok(&match call.path {
        ["runs"] => list(call).await?,
        ["runs", id] => view::with_summary(server, &find_run(server, id).await?).await?,
        ["scopes"] => json!({ "scopes": Vec::from_iter(server.ledger.scopes().await?.iter().map(view::scope)) }),
        ["keys"] => keys::list(server).await?,
        ["spend"] => return spend::answer(call).await,
        ["ca.pem"] => return Ok(authority(server)),
        _ => return Err(no_route()),
    }))
}

pub(super) async fn change(call: &Call<'_>, admin: &Admin) -> Reply {
    let server = call.server;
    Ok(ok(&match (call.method, call.path) {
        (&Method::POST, ["runs"]) => return start::by_admin(call, admin).await,
        (&Method::DELETE, ["runs", id]) => {
            view::run(server, &revoke(server, &find_run(server, id).await?, &admin.name).await?)
        }
        (&Method::POST, ["keys"]) => return keys::create(call, admin).await,
        (&Method::DELETE, ["keys", name]) => keys::revoke(server, name, admin).await?,
        (&Method::POST, ["runs", id, "top-up"]) => {
            top_up(server, TopUp::Run(id), call.parse::<Change>()?.raise()?).await?;
            view::run(server, &find_run(server, id).await?)
        }
        (&Method::POST, ["scopes", "top-up"]) => {
            let change: Change = call.parse()?;
            let (target, raise) = (TopUp::Scope(change.name()?), change.raise()?);
            let scope = top_up(server, target, raise).await?;
            if raise.nanos > 0 {
                server.recorder.add(TOP_UPS, vec![scope], 1);
            }
            json!({ "name": change.name, "ai_credits": change.ai_credits })
        }
        (&Method::POST, ["scopes", verb @ ("freeze" | "unfreeze")]) => {
            let (change, frozen): (Change, _) = (call.parse()?, *verb == "freeze");
            server.ledger.freeze(change.name()?, frozen).await?;
            json!({ "name": change.name, "frozen": frozen })
        }
        (&Method::POST, ["ledger", "acknowledge-reset"]) => acknowledge(server).await?,
        _ => return Err(no_route()),
    }))
}

async fn top_up(server: &Server, target: TopUp<'_>, raise: Raise) -> Result<String, tollgate_ledger::Error> {
    // A refusal that was stored later would look as if the top-up had not helped.
    server.store_all_details(Duration::ZERO).await;
    server.ledger.top_up(target, raise).await
}

impl Change {
    fn name(&self) -> Result<&str, Refusal> {
        self.name.as_deref().ok_or_else(|| invalid("give the repository, namespace or team as `name`."))
    }

    fn raise(&self) -> Result<Raise, Refusal> {
        let credits = self.ai_credits.unwrap_or_default();
        let nanos = Raise::from(Nanos::from_credits(credits.abs()).unwrap_or(Nanos::MAX)).nanos;
        let raise = Raise { nanos: if credits < 0.0 { -nanos } else { nanos }, turns: self.turns.unwrap_or_default() };
        let advice = "give `ai_credits` or `turns`: a number above zero, or one below to take a top-up back.";
        if raise == Raise::default() { Err(invalid(advice)) } else { Ok(raise) }
    }
}

async fn list(call: &Call<'_>) -> Result<Value, Refusal> {
    let number = |name: &str| {
        let number = call.parameter(name).map(|text| text.parse::<u64>()).transpose();
        number.map_err(|_| invalid(format_args!("`{name}` must be a whole number.")))
    };
    let filter = RunFilter {
        scope: call.parameter("repository"),
        live: call.parameter("live").is_some_and(|live| live != "false"),
    };
    let page = Page {
        before: number("before")?,
        limit: number("limit")?.map_or(Page::default().limit, |limit| limit as usize),
    };
    let found = call.server.ledger.list_runs(&filter, page).await?;
    Ok(json!({ "runs": Vec::from_iter(found.runs.iter().map(|run| view::run(call.server, run))), "next": found.next }))
}

async fn acknowledge(server: &Server) -> Result<Value, Refusal> {
    let lost = match server.ledger.health() {
        Err(tollgate_ledger::Error::Lost { replicas, since }) => format!(
            "What {replicas} of the replicas wrote after {since} may be lost: charges, logins, top-ups, freezes and \
             revocations. Repeat any freeze or revocation made since then. All else is kept."
        ),
        _ => "The store was emptied or replaced, so runs, keys, spend and freezes are only those that it holds now. If it is \
              empty, budgets start afresh."
            .into(),
    };
    let lost = server.ledger.acknowledge_reset().await?.then_some(lost);
    if let Some(lost) = &lost {
        tracing::warn!("a loss of data is acknowledged. {lost}");
    }
    Ok(json!({ "was_reset": lost.is_some(), "lost": lost }))
}
