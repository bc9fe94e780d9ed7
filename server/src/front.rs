//! Sorts the requests on the agents' listener: the forward proxy, a provider's route, or the runs API.

use http::header::{HOST, PROXY_AUTHORIZATION};
use http::{Method, Request, Response, StatusCode};
use tollgate_net::scheduler::give_way;
use tollgate_policy::api::Api;
use tollgate_policy::{Code, Destination, Scheme};
use tollgate_proxy::host::{self, Access, Body, CALLER_KEY, Caller, Incoming, ProviderPort, Refusal, Upstream, target};

use super::connection::Connection;
use super::tenants::Session;
use super::{api, token};

/// The same words for a token that is missing, forged, expired or revoked.
pub(crate) fn no_token() -> Refusal {
    let message = "this proxy needs a token that it knows and that has not ended. Start a run with POST /v1/runs, and \
                   use its token as the API key.";
    Refusal::new(Code::Unauthenticated, message)
}

pub(crate) fn no_proxy_login() -> Refusal {
    let message = "this proxy needs a live run's token as the password, with any user name.";
    Refusal::new(Code::Unauthenticated, message).with_status(StatusCode::PROXY_AUTHENTICATION_REQUIRED)
}

pub(crate) fn not_found(message: impl std::fmt::Display) -> Refusal {
    Refusal::new(Code::NotFound, message)
}

pub(crate) async fn answer(connection: &Connection, mut request: Request<Incoming>) -> Response<Body> {
    if request.uri().authority().is_some() {
        return Box::pin(forward(connection, request)).await;
    }
    if request.uri().path().starts_with("/v1/") {
        return Box::pin(api::answer(connection, request)).await.unwrap_or_else(|refusal| refusal.json_response());
    }
    give_way().await;
    let session = connection.server.identify(&token::presented(&request)).await;
    let session = session.and_then(|session| session.ok_or_else(|| connection.refuse_anonymous(no_token())));
    let (caller, session) = match session.and_then(|session| Ok((connection.attach(&session)?, session))) {
        Ok(attached) => attached,
        Err(refusal) => return in_dialect(&refusal, request.uri().path()),
    };
    caller.conceal_target(&mut request);
    let uri = request.uri().clone();
    let (name, rest) = split_name(target(&uri));
    let providers = &caller.run.gate.providers;
    let named = providers.iter().find(|provider| provider.config.name == name);
    match named.or_else(|| providers.iter().find(|provider| provider.config.api.name == name)) {
        Some(upstream) if !request.headers().contains_key(CALLER_KEY) => {
            host::call_provider(&caller, upstream, rest, request).await
        }
        offered => Box::pin(answer_uncommon(connection, &session, &caller, offered, request)).await,
    }
}

async fn forward(connection: &Connection, mut request: Request<Incoming>) -> Response<Body> {
    match connection.for_proxy(request.headers().get(PROXY_AUTHORIZATION)).await {
        Ok(caller) => {
            caller.conceal_target(&mut request);
            host::proxy_request(&caller, &connection.forwarder(), request).await
        }
        Err(refusal) => refusal.plain_response(),
    }
}

/// All but a plain call to a provider that is on.
async fn answer_uncommon(
    connection: &Connection,
    session: &Session,
    caller: &Caller,
    offered: Option<&std::sync::Arc<Upstream>>,
    request: Request<Incoming>,
) -> Response<Body> {
    let (run, uri, rules) = (&caller.run, request.uri().clone(), connection.server.rules());
    let (name, rest) = split_name(target(&uri));
    let run_policy = rules.run_policy(session.tenant.login().as_deref());
    let own_keys =
        run_policy.and_then(|run_policy| run_policy.own_keys.iter().find(|provider| provider.config.name == name));
    let own_key = request.headers().get(CALLER_KEY).map(|key| key.to_str().unwrap_or_default());
    let refusal = match (request.method(), uri.path(), own_keys.zip(own_key), offered) {
        (&Method::GET, "/reflect", ..) => {
            let url = base_url(connection, &request);
            return host::reflect(run, |slot| format!("{url}/{}", slot.name)).await;
        }
        (&Method::GET, "/health", ..) => return host::health(run, &ProviderPort::all(&run.gate)[0]),
        (_, _, Some((own_keys, key)), _) => match session.tenant.with_own_key(own_keys, key) {
            Ok(upstream) => return host::call_provider(caller, &upstream, rest, request).await,
            Err(fault) => Refusal::new(Code::KeyUnusable, format_args!("the header {CALLER_KEY} {fault}."))
                .with_status(StatusCode::BAD_REQUEST),
        },
        (_, _, None, Some(upstream)) => return host::call_provider(caller, upstream, rest, request).await,
        _ if own_keys.is_some() => Refusal::new(
            Code::CallerKeyMissing,
            format_args!("this proxy has no key for {name}. Send the job's own in the header {CALLER_KEY}."),
        ),
        _ if Api::named(name).is_some() || run.gate.policy.providers.iter().any(|provider| provider.name == name) => {
            let message = format_args!("this proxy does not offer {name} to this run. Its operator can add it.");
            Refusal::new(Code::ProviderNotConfigured, message)
        }
        _ => {
            let url = base_url(connection, &request);
            not_found(format_args!("nothing is served at this path. {url}/reflect lists each provider's base URL."))
        }
    };
    let access = Access::new(caller.client, request.method().clone(), None, Scheme::Http).at_path(uri.path());
    let provider = Some(Api::named(name).map_or("-", |api| api.name).to_owned());
    run.journal.access(&Access { provider, ..access }, Some(&refusal));
    in_dialect(&refusal, uri.path())
}

/// `anthropic` and `/v1/messages` of `/anthropic/v1/messages`.
fn split_name(target: &str) -> (&str, &str) {
    let target = target.trim_start_matches('/');
    target.split_at(target.find(['/', '?']).unwrap_or(target.len()))
}

fn in_dialect(refusal: &Refusal, path: &str) -> Response<Body> {
    let (name, rest) = split_name(path);
    Api::named(name).map_or_else(|| refusal.json_response(), |api| refusal.provider_response(api, rest))
}

/// Where this client finds the server.
pub(crate) fn base_url<B>(connection: &Connection, request: &Request<B>) -> String {
    let settings = &connection.server.rules().settings;
    settings.public_url.clone().unwrap_or_else(|| {
        let header = |name: &str| request.headers().get(name)?.to_str().ok();
        let scheme = Scheme::of(settings.tls.is_some() || header("x-forwarded-proto") == Some("https"));
        let port = scheme.default_port();
        let host = header(HOST.as_str()).and_then(|host| Destination::parse(host, Some(port)).ok());
        format!("{scheme}://{}", host.map_or_else(|| settings.listen.to_string(), |host| host.authority(port)))
    })
}
