//! Whether a connection is tunnelled or inspected, which site a request in it is for, and whether it may go there.

use std::sync::Arc;

use http::header::HOST;
use http::{Method, Request, StatusCode};
use parking_lot::Mutex;
use tollgate_net::incoming::Incoming;
use tollgate_policy::upload::OVERRIDE_HEADERS;
use tollgate_policy::{Advice, Code, Destination, Permit, Scheme};

use crate::journal::Entry;
use crate::provider::Upstream;
use crate::refusal::Refusal;
use crate::run::ports::ProviderPort;
use crate::run::{Gate, Run};

/// Where a request goes.
#[derive(Clone, PartialEq)]
pub(crate) struct Site {
    pub(crate) destination: Destination,
    pub(crate) scheme: Scheme,
}

/// What becomes of a byte stream towards a destination.
pub(crate) enum Handling {
    /// Passed on blind, once any TLS server name has been checked. `tls_only` refuses other protocols.
    Tunnel { permit: Permit, tls_only: bool },
    /// Each request in it is read and decided.
    Inspect,
}

pub(crate) fn handling(gate: &Gate, destination: &Destination) -> Result<Handling, Refusal> {
    let (policy, network) = (&gate.policy, &gate.policy.network);
    if policy.provider_at(destination).is_some() || ProviderPort::at(gate, destination).is_some() {
        return Ok(Handling::Inspect);
    }
    let (secure, plain) = (network.decide(destination, Scheme::Https), network.decide(destination, Scheme::Http));
    if policy.is_provider_host(&destination.host) && (secure.is_ok() || plain.is_ok()) {
        return Err(unconfigured_provider(gate, destination));
    }
    let is_watched = is_watched(gate, destination);
    match (secure, plain) {
        (Ok(permit), plain) if !is_watched && !is_judged(gate, &permit) && destination.port != 80 => {
            Ok(Handling::Tunnel { permit, tls_only: destination.port == 443 || plain.is_err() })
        }
        // Some clients send even plain HTTP through CONNECT.
        (Ok(_), _) | (_, Ok(_)) => Ok(Handling::Inspect),
        (Err(denial), Err(_)) => Err(denial.into()),
    }
}

/// Whether the entry that allows a connection needs its requests told apart into reads and writes. Audit mode does so to
/// suggest `download`, but not on a shared proxy, whose clients need not trust its root.
pub(crate) fn is_judged(gate: &Gate, permit: &Permit) -> bool {
    let is_audited = permit.unlisted() && matches!(permit.destination().port, 80 | 443) && !gate.deployment.is_shared();
    permit.download_only() || is_audited
}

/// The entry that would make an intercepted destination a tunnel, unless rules or a secret need it intercepted.
pub(crate) fn way_to_tunnel(gate: &Gate, destination: &Destination) -> Option<Advice> {
    (!is_watched(gate, destination) && gate.policy.provider_at(destination).is_none())
        .then(|| Advice::to_open(destination))
}

fn is_watched(gate: &Gate, destination: &Destination) -> bool {
    let network = &gate.policy.network;
    network.has_rules(&destination.host)
        || network.has_registry_login(destination)
        || gate.credentials_for(destination).next().is_some()
}

/// The one site that the tunnel, the request's URL and its `Host` header all name.
pub(crate) fn site_of<B>(request: &Request<B>, tunnel: Option<&Site>) -> Result<Site, Refusal> {
    if request.method() == Method::CONNECT {
        return Err(misplaced_connect());
    }
    let uri = request.uri();
    let no_url = || {
        Refusal::new(
            Code::BadRequest,
            "this port is an HTTP proxy. Ask it for a whole http or https URL, or use CONNECT.",
        )
    };
    let scheme = tunnel.map(|site| site.scheme).or_else(|| uri.scheme_str()?.parse().ok()).ok_or_else(no_url)?;
    let hosts = request.headers().get_all(HOST).iter().map(|value| value.to_str().unwrap_or_default());
    let mut destination = tunnel.map(|site| site.destination.clone());
    for authority in uri.authority().map(|authority| authority.as_str()).into_iter().chain(hosts) {
        let usual_port = destination.as_ref().map_or(scheme.default_port(), |known| known.port);
        let named = Destination::parse(authority, Some(usual_port))?;
        let expected = destination.get_or_insert_with(|| named.clone());
        if *expected != named {
            let message =
                format_args!("the connection is to {expected}, but the request names {named}. The two must agree.");
            return Err(Refusal::new(Code::HostMismatch, message));
        }
    }
    Ok(Site { destination: destination.ok_or_else(no_url)?, scheme })
}

pub(crate) fn misplaced_connect() -> Refusal {
    Refusal::new(Code::BadRequest, "CONNECT must be the first request on a connection to the proxy's own port.")
}

/// Several providers can share a gateway's host, so the longest base path wins.
pub(crate) fn provider_for<'a>(gate: &'a Gate, destination: &Destination, path: &str) -> Option<&'a Arc<Upstream>> {
    gate.policy.provider_at(destination)?;
    let at_host = gate.providers.iter().filter(|upstream| upstream.config.base_url.destination == *destination);
    at_host.max_by_key(|upstream| {
        let (api, base_path) = (upstream.config.api, &upstream.config.base_url.path);
        let is_served = |method| tollgate_dialects::route::classify(api, base_path, method, path).is_ok();
        (path.starts_with(base_path.as_str()).then_some(base_path.len()), is_served("POST") || is_served("GET"))
    })
}

pub(crate) fn decide<B>(gate: &Gate, site: &Site, request: &Request<B>) -> Result<Permit, Refusal> {
    let (network, host) = (&gate.policy.network, &site.destination.host);
    let permit = network.decide(&site.destination, site.scheme)?;
    if gate.policy.is_provider_host(host) {
        return Err(unconfigured_provider(gate, &site.destination));
    }
    if network.has_rules(host)
        && let Some(name) = OVERRIDE_HEADERS.iter().find(|name| request.headers().contains_key(**name))
    {
        let message = format_args!("{host} has request rules, so {name} cannot be sent to it.");
        return Err(Refusal::new(Code::AmbiguousRequest, message).with_status(StatusCode::FORBIDDEN));
    }
    network.decide_request(host, request.method().as_str(), request.uri().path())?;
    Ok(permit)
}

/// Ends when a reloaded policy would refuse `request`, which opens a WebSocket.
pub(crate) fn withdrawal(
    run: &Arc<Run>,
    site: &Site,
    request: &Request<Incoming>,
    entry: &Arc<Mutex<Entry>>,
) -> impl Future<Output = ()> + use<> {
    let (run, site, entry, mut asked) = (run.clone(), site.clone(), entry.clone(), Request::new(()));
    (*asked.method_mut(), *asked.uri_mut()) = (request.method().clone(), request.uri().clone());
    // Whether it may only read there, and the credential that it may have logged in with.
    let terms = move |gate: &Gate| {
        let credential = gate.policy.credential_on(&site.destination.host).map(|credential| credential.scope.clone());
        let is_open =
            |permit: &Permit| entry.lock().access.peer.is_none_or(|peer| gate.dialer.would_reach(permit, peer));
        decide(gate, &site, &asked).ok().filter(is_open).map(|permit| (permit.download_only(), credential))
    };
    Box::pin(async move {
        let Some((was_limited, had)) = terms(&run.gate) else { return };
        run.withdrawn(|gate| terms(gate).is_some_and(|(is_limited, has)| has == had && (was_limited || !is_limited)))
            .await;
    })
}

fn unconfigured_provider(gate: &Gate, destination: &Destination) -> Refusal {
    let host = &destination.host;
    let api = host.name().and_then(tollgate_policy::api::Api::at_host);
    let is_meant = |port: &ProviderPort| {
        port.upstream
            .as_ref()
            .is_some_and(|upstream| Some(port.api) == api || upstream.config.base_url.destination.host == *host)
    };
    let advice = match ProviderPort::all(gate).into_iter().find(is_meant) {
        Some(port) => format!("Use the base URL {}", gate.deployment.url_of(&port)),
        None => "Give Tollgate its key, under [providers] or in the usual variable".to_owned(),
    };
    Refusal::new(
        Code::ProviderHost,
        format_args!("{host} is a model provider, so calls to it must be metered. {advice}."),
    )
}
