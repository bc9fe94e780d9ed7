//! `/reflect` and `/health`, in the shapes that tools built for AWF read.

use std::time::Duration;

use futures_util::future::join_all;
use http::{Response, StatusCode};
use serde_json::{Map, Value, json};
use tollgate_net::body::{self, Body};
use tollgate_policy::KeySource;
use tollgate_policy::api::Api;
use tollgate_policy::money::Nanos;

use crate::provider::Upstream;
use crate::run::Run;
use crate::run::ports::ProviderPort;

/// How long `/reflect` waits for model lists, within the three seconds that gh-aw gives it.
const LIST_PATIENCE: Duration = Duration::from_secs(2);

/// `base_url` says where the client finds each port.
pub async fn reflect(run: &Run, base_url: impl Fn(&ProviderPort) -> String) -> Response<Body> {
    let providers = &run.gate.providers;
    let _ = tokio::time::timeout(LIST_PATIENCE, join_all(providers.iter().map(|provider| provider.offer()))).await;
    let endpoints: Vec<Value> =
        ProviderPort::all(&run.gate).iter().map(|port| endpoint(port, &base_url(port))).collect();
    let no_fallback = json!({ "enabled": false, "strategy": "none", "excludeEngines": [] });
    let effective: Map<_, _> = Api::CORE.iter().map(|api| (api.name.to_owned(), no_fallback.clone())).collect();

    let (balance, summary) = (run.account.balance(), run.summary());
    let by_model: Map<_, _> =
        summary.models.into_iter().map(|(model, spend)| (model, json!({ "total": spend.ai_credits }))).collect();
    let body = json!({
        "endpoints": endpoints,
        "models_fetch_complete": lists_are_complete(run),
        "model_aliases": run.gate.policy.models.rules.aliases(),
        "model_fallback": no_fallback,
        "model_fallback_effective": effective,
        "ai_credits": {
            "total": balance.spent.credits(),
            "reserved": balance.reserved.credits(),
            "remaining": balance.max_credits.map(|cap| (cap - balance.spent - balance.reserved).credits()),
            "max_ai_credits": balance.max_credits.map(Nanos::credits),
            "percent_used": balance.max_credits.map(|cap| 100.0 * balance.spent.credits() / cap.max(Nanos(1)).credits()),
            "by_model": by_model,
        },
        "runs": {
            "enabled": balance.max_turns.is_some(),
            "max_runs": balance.max_turns,
            "invocation_count": balance.turns,
            "remaining_runs": balance.max_turns.map(|cap| cap.saturating_sub(balance.turns + balance.reserved_turns)),
        },
        "cache_misses": { "enabled": false, "max_cache_misses": null, "consecutive_cache_misses": 0, "remaining_cache_misses": null },
        "permission_denied": { "enabled": false, "max_permission_denied": null, "denied_count": 0 },
    });
    body::response(StatusCode::OK, "application/json", body.to_string())
}

fn endpoint(port: &ProviderPort, base_url: &str) -> Value {
    let offer = port.upstream.as_ref().and_then(|upstream| upstream.discovered()?.ok());
    let metadata = offer.as_ref().map(|offer| {
        let described = offer.models.iter().map(|model| {
            let mut metadata = model.metadata.as_object().cloned().unwrap_or_default();
            let common =
                [("id", json!(model.id)), ("source", json!("provider")), ("observed_at", json!(offer.observed_at))];
            metadata.extend(common.map(|(name, value)| (name.to_owned(), value)));
            metadata
        });
        described.collect::<Vec<_>>()
    });
    let models_path = port.api.model_list.map(crate::provider::path_of);
    let auth_type = port.upstream.as_ref().map(|upstream| match &upstream.config.key {
        KeySource::Oidc(tollgate_policy::Oidc::Anthropic { .. }) => "github-oidc/anthropic",
        KeySource::Oidc(tollgate_policy::Oidc::Azure { .. }) => "github-oidc/azure",
        KeySource::Oidc(tollgate_policy::Oidc::Google { .. }) => "github-oidc/gcp",
        KeySource::Oidc(tollgate_policy::Oidc::Aws { .. }) => "github-oidc/aws",
        KeySource::Secret(_) | KeySource::Aws(_) | KeySource::None => "static-key",
    });
    json!({
        "provider": port.name,
        "port": port.number,
        "base_url": base_url,
        "configured": port.upstream.is_some(),
        "auth_type": auth_type,
        "models": offer.as_ref().map(|offer| &offer.ids),
        "models_url": models_path.map(|path| format!("{base_url}{path}")),
        "model_metadata": metadata,
    })
}

fn lists_are_complete(run: &Run) -> bool {
    run.gate.providers.iter().all(|provider| provider.discovered().is_some())
}

/// The first port answers for the whole proxy. Each other port says whether its own provider is on.
pub fn health(run: &Run, port: &ProviderPort) -> Response<Body> {
    if port.upstream.is_none() && port.number != Api::OpenAi.port {
        let body =
            json!({ "status": "not_configured", "service": "tollgate", "error": port.missing(&run.gate).to_string() });
        return body::response(StatusCode::SERVICE_UNAVAILABLE, "application/json", body.to_string());
    }
    run.gate.providers.iter().for_each(Upstream::discover);
    let providers: Map<_, _> =
        ProviderPort::all(&run.gate).into_iter().map(|port| (port.name, port.upstream.is_some().into())).collect();
    let body = json!({
        "status": "healthy",
        "service": "tollgate",
        "providers": providers,
        "key_validation": { "complete": true, "results": {} },
        "models_fetch_complete": lists_are_complete(run),
        "rate_limits": {},
    });
    body::response(StatusCode::OK, "application/json", body.to_string())
}
