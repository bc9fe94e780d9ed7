//! What the API says about a run.

use std::collections::BTreeMap;
use std::sync::Arc;

use jiff::Timestamp;
use serde_json::{Value, json};
use tollgate_ledger::{RunRecord, ScopeRecord};
use tollgate_policy::money::Nanos;
use tollgate_policy::reservation::Allowance;
use tollgate_proxy::Gate;
use tollgate_proxy::host::{Offer, OfferedProvider, ProviderPort, Refusal, Upstream, pem, wire_provider};

use super::REVOKED_BY;
use crate::Server;
use crate::rules::Rules;
use crate::tenants::Session;

pub(super) fn whole_seconds(time: Timestamp) -> Timestamp {
    Timestamp::from_second(time.as_second()).unwrap_or(time)
}

pub(super) fn run(server: &Server, record: &RunRecord) -> Value {
    let state = match record {
        RunRecord { revoked: true, .. } => "revoked",
        RunRecord { expires_at, .. } if *expires_at <= server.ledger.now() => "expired",
        RunRecord { frozen: true, .. } => "frozen",
        _ => "live",
    };
    let balance = &record.balance;
    json!({
        "id": record.id,
        "state": state,
        "scope": record.scope,
        "login": record.login,
        "team": record.team,
        "started_by": record.actor,
        "labels": record.labels,
        "started_at": whole_seconds(record.started_at),
        "expires_at": whole_seconds(record.expires_at),
        "turns": balance.turns,
        "max_turns": balance.max_turns,
        "ai_credits": balance.spent.credits(),
        "reserved_ai_credits": balance.reserved.credits(),
        "max_ai_credits": balance.max_credits.map(Nanos::credits),
    })
}

pub(super) fn scope(scope: &ScopeRecord) -> Value {
    let period = |allowance: &Allowance| json!({ "ai_credits": allowance.spent.credits(), "reserved_ai_credits": allowance.reserved.credits(), "max_ai_credits": allowance.cap.map(Nanos::credits) });
    let (today, this_month) = (period(&scope.today), period(&scope.this_month));
    let mut view =
        json!({ "id": scope.id, "name": scope.name, "frozen": scope.frozen, "today": today, "this_month": this_month });
    if !scope.rules.is_empty() {
        view["rules"] = scope.rules.iter().map(|rule| json!({ "login": rule.login, "today": period(&rule.today), "this_month": period(&rule.this_month) })).collect();
    }
    view
}

pub(super) async fn with_summary(server: &Server, record: &RunRecord) -> Result<Value, Refusal> {
    if let Some(tenant) = server.tenants.get(record) {
        server.store_details(&tenant).await;
    }
    let (mut summary, details) = server.stored_summary(&record.id).await?;
    let end = record.expires_at.min(server.ledger.now());
    summary.duration_ms = end.duration_since(record.started_at).as_millis().max(0) as u64;
    let (mut all, totals) = (json!(summary), run(server, record));
    if let (Some(all), Value::Object(totals)) = (all.as_object_mut(), totals) {
        all.retain(|name, _| !matches!(name.as_str(), "version" | "mock_provider"));
        all.extend(totals);
    }
    let ended = all["state"].as_str().filter(|state| *state != "live");
    all["stop_reason"] = json!(summary.budget_exhausted.map(|limit| limit.code()).or(ended));
    all[REVOKED_BY] = json!(details.texts.get(REVOKED_BY).filter(|_| record.revoked));
    Ok(all)
}

/// The variables that lead an agent to the server at `url`.
pub(super) fn environment(gate: &Gate, url: &str, token: &str) -> BTreeMap<String, String> {
    let mut variables = BTreeMap::new();
    let mut set =
        |names: &[&str], value: &str| variables.extend(names.iter().map(|name| ((*name).to_owned(), value.to_owned())));
    if let Ok(parsed) = url::Url::parse(url) {
        let (host, port) = (parsed.host_str().unwrap_or_default(), parsed.port_or_known_default().unwrap_or_default());
        set(
            &["HTTP_PROXY", "HTTPS_PROXY", "http_proxy", "https_proxy"],
            &format!("{}://run:{token}@{host}:{port}", parsed.scheme()),
        );
        set(&["NO_PROXY", "no_proxy"], &format!("localhost,127.0.0.1,::1,{}", host.trim_matches(['[', ']'])));
    }
    for slot in ProviderPort::all(gate).iter().filter(|slot| slot.upstream.is_some()) {
        wire_provider(slot, &format!("{url}/{}", slot.name), token, &mut set);
    }
    gate.policy.credentials.iter().for_each(|credential| set(&[&credential.name], token));
    variables
}

pub(super) fn offer(rules: &Rules, session: &Session) -> Option<Offer> {
    let run_policy = rules.run_policy(session.tenant.login().as_deref())?;
    let policy = &run_policy.gate.policy;
    let providers = policy.providers.iter().filter_map(|provider| {
        let is_in = |list: &[Arc<Upstream>]| list.iter().any(|known| known.config.name == provider.name);
        let (has_key, takes_caller_key) = (is_in(&run_policy.gate.providers), is_in(&run_policy.own_keys));
        (has_key || takes_caller_key).then(|| OfferedProvider {
            name: provider.name.clone(),
            api: provider.api,
            base_path: provider.base_url.path.clone(),
            region: provider.region.clone(),
            has_key,
            takes_caller_key,
        })
    });
    Some(Offer {
        providers: providers.collect(),
        prices: policy.models.prices.clone(),
        unpriced: policy.models.unpriced.clone(),
        aliases: policy.models.rules.aliases().clone(),
        catalog: rules.catalog.clone(),
        ca: pem(rules.authority.certificate()),
    })
}
