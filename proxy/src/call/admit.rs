//! What a request must satisfy before it is priced: its model, the URLs in it, and the rate limit.

use std::sync::Arc;

use governor::clock::Clock;
use http::{Method, Uri};
use jiff::civil::Date;
use tollgate_dialects::Dialect;
use tollgate_dialects::request::is_hosted_model;
use tollgate_policy::api::Api;
use tollgate_policy::models::respell;
use tollgate_policy::prices::ModelPrice;
use tollgate_policy::{Code, Destination, Scheme};

use crate::journal::Access;
use crate::provider::Upstream;
use crate::refusal::Refusal;
use crate::run::{Caller, Gate, Run};

const MAX_MODEL_NAME: usize = 256;

/// Counts the request against the run's rate limit, and learns what other replicas know of the run where a limit needs it.
pub(super) async fn check_rate(run: &Run) -> Result<(), Refusal> {
    let budget = &run.gate.policy.budget;
    let is_needed =
        budget.requests_per_minute.is_some() || budget.max_cache_misses.is_some() || budget.soft_landing == Some(true);
    let shared = if is_needed { run.account.catch_up(budget.requests_per_minute).await? } else { None };
    let wait = match shared {
        Some(shared) => {
            run.soft_landing.adopt(&shared.notices);
            shared.retry_after
        }
        None => {
            run.limiter.as_ref().and_then(|limiter| Some(limiter.check().err()?.wait_time_from(limiter.clock().now())))
        }
    };
    let message = "this run has reached its rate limit. Wait, or raise budget.requests-per-minute.";
    wait.map_or(Ok(()), |wait| Err(Refusal::new(Code::RateLimited, message).with_retry_after(wait)))
}

pub(super) fn check_model(gate: &Gate, upstream: &Upstream, model: &str) -> Result<(), Refusal> {
    gate.policy
        .models
        .rules
        .check(&upstream.config.name, model)
        .map_err(|denial| Refusal::new(denial.code(), denial).about_model(model))
}

/// The model that `name` stands for. Only an alias, or a spelling that this provider does not use, waits for its list.
pub(super) async fn choose_model(
    gate: &Gate,
    upstream: &Arc<Upstream>,
    dialect: Dialect,
    name: &str,
) -> Result<String, Refusal> {
    if name.is_empty() || name.len() > MAX_MODEL_NAME {
        return Err(Refusal::new(Code::ModelMissing, "the request must name its model, in at most 256 bytes."));
    }
    let (rules, provider) = (&gate.policy.models.rules, &upstream.config);
    let model = if rules.is_alias(name) && !is_exact(gate, provider.api, name) {
        let offer = Box::pin(upstream.offer()).await.map_err(|cause| {
            let cause = cause.to_string();
            let message = format_args!(
                "`{name}` is an alias, and the model list of {} is out of reach: {}. Name an exact model.",
                provider.name,
                cause.trim_end_matches('.')
            );
            Refusal::new(Code::CatalogUnavailable, message)
        })?;
        let resolved = match dialect {
            Dialect::Messages => rules.resolve_for_messages(&provider.name, provider.api, name, &offer.ids),
            _ => rules.resolve(&provider.name, provider.api, name, &offer.ids),
        };
        // The request was checked for hosted features under its alias, so the model must bring none.
        resolved.filter(|model| !is_hosted_model(model)).ok_or_else(|| {
            let message = format_args!(
                "{} offers no allowed model for the alias `{name}`. /reflect lists what it offers.",
                provider.name
            );
            Refusal::new(Code::ModelUnavailable, message)
        })?
    } else if has_foreign_spelling(provider.api, name) {
        let offer = Box::pin(upstream.offer()).await.ok();
        offer.as_ref().and_then(|offer| respell(name, &offer.ids)).unwrap_or(name).to_owned()
    } else {
        name.to_owned()
    };
    check_model(gate, upstream, &model)?;
    Ok(model)
}

/// Some aliases, such as `gpt-5`, are also models. The model wins, or it could be swapped for another.
fn is_exact(gate: &Gate, api: Api, name: &str) -> bool {
    name.contains(|c: char| c.is_ascii_digit()) && gate.catalog.find(api, name, today()).is_some()
}

/// Copilot writes Claude's versions with a dot, and Anthropic with a hyphen.
fn has_foreign_spelling(api: Api, name: &str) -> bool {
    let Some(foreign) = api.quirks.foreign_version_mark else { return false };
    let is_version = |part: &[u8]| part[0].is_ascii_digit() && part[1] == foreign && part[2].is_ascii_digit();
    name.starts_with("claude") && name.as_bytes().windows(3).any(is_version)
}

pub(super) fn today() -> Date {
    tollgate_ledger::utc_date(jiff::Timestamp::now())
}

pub(super) struct Priced {
    pub(super) price: Arc<ModelPrice>,
    /// The provider publishes prices, and they have not arrived yet.
    pub(super) provisional: bool,
}

/// The operator's price, else the provider's live one, else the catalogue's.
pub(super) async fn price(gate: &Gate, upstream: &Arc<Upstream>, model: &str, wait: bool) -> Result<Priced, Refusal> {
    let api = upstream.vendor;
    let listed = gate.catalog.find(api, model, today());
    let (mut live, mut provisional) = (None, false);
    if api.quirks.lists_prices && !gate.catalog.is_custom(model) {
        upstream.discover();
        let discovery =
            if wait || listed.is_none() { Some(Box::pin(upstream.offer()).await) } else { upstream.discovered() };
        provisional = discovery.is_none();
        live = discovery.and_then(|discovery| discovery.ok()?.price(model));
    }
    let unlisted = || ModelPrice::for_unlisted(api, model, gate.policy.models.unpriced.as_ref()?).map(Arc::new);
    let price = live.or(listed).or_else(unlisted).ok_or_else(|| unpriced(upstream, model))?;
    Ok(Priced { price, provisional })
}

fn unpriced(upstream: &Upstream, model: &str) -> Refusal {
    let name = serde_json::Value::from(model);
    let advice = if upstream.config.base_url.destination.host.is_loopback() {
        format!(
            "If this server is free, say so under [models] in the policy: prices.{name} = {{ input = 0, output = 0 }}. \
             If it is a gateway, give its price there, in USD per million tokens."
        )
    } else {
        format!(
            "Run `tollgate prices update`, or add its price, in USD per million tokens, under [models] in the policy: \
             prices.{name} = {{ input = 3, output = 15 }}"
        )
    };
    let message = format_args!("the model {name} has no known price, so it cannot be held to a budget. {advice}");
    Refusal::new(Code::ModelUnpriced, message).about_model(model)
}

/// Holds a URL that the provider would fetch to the host list, since its path and query can carry data out.
pub(super) fn check_fetched_url(caller: &Caller, url: &str) -> Result<(), Refusal> {
    const CONTEXT: &str = "the request has a URL for the provider to fetch, and";
    let refused = |cause: &dyn std::fmt::Display| Refusal::new(Code::UrlNotAllowed, cause).within(CONTEXT);
    let uri = url.parse::<Uri>().ok().filter(|_| !url.contains('\\'));
    let parts = uri.as_ref().and_then(|uri| Some((uri, uri.scheme_str()?.parse::<Scheme>().ok()?, uri.authority()?)));
    let (uri, scheme, authority) =
        parts.ok_or_else(|| refused(&"it is not a plain http or https URL. Send the content inline."))?;
    let destination =
        Destination::parse(authority.as_str(), Some(scheme.default_port())).map_err(|fault| refused(&fault))?;

    let network = &caller.run.gate.policy.network;
    let decision = network.decide(&destination, scheme).and_then(|permit| {
        network.decide_request(&destination.host, "GET", uri.path())?;
        Ok(permit.unlisted())
    });
    let decision = decision.map_err(|denial| caller.run.gate.advise(denial.into()));
    let mut access = Access::new(caller.client, Method::GET, Some(destination), scheme).at_path(uri.path());
    access.unlisted = matches!(decision, Ok(true));
    caller.run.journal.access(&access, decision.as_ref().err());
    decision.map(drop).map_err(|mut refusal| {
        refusal.code = Code::UrlNotAllowed;
        refusal.within(CONTEXT)
    })
}
