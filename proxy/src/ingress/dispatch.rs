//! Hands each request to the part that answers it: a model call, or forwarding.

use std::sync::Arc;

use http::{Method, Request, Response};
use parking_lot::Mutex;
use tollgate_net::body::Body;
use tollgate_net::headers::target;
use tollgate_net::incoming::Incoming;
use tollgate_policy::Scheme;

use crate::call;
use crate::egress::Forwarder;
use crate::egress::decide::{Site, provider_for, site_of};
use crate::journal::Access;
use crate::run::Caller;
use crate::run::ports::{AWF_NAME, ProviderPort};

/// Who answers the requests on one connection.
pub(crate) enum Handler {
    Proxy(Forwarder),
    Provider(ProviderPort),
    Site(Site, Forwarder),
}

pub(super) async fn respond(context: Arc<(Caller, Handler)>, mut request: Request<Incoming>) -> Response<Body> {
    let (caller, handler) = (&*context.0.after_reloads(), &context.1);
    caller.conceal_target(&mut request);
    match handler {
        Handler::Provider(port) => answer_port(caller, port, request).await,
        Handler::Proxy(forwarder) => Box::pin(proxy_request(caller, forwarder, None, request)).await,
        Handler::Site(site, forwarder) => Box::pin(proxy_request(caller, forwarder, Some(site), request)).await,
    }
}

async fn answer_port(caller: &Caller, port: &ProviderPort, request: Request<Incoming>) -> Response<Body> {
    let (run, uri) = (&caller.run, request.uri().clone());
    match (request.method(), uri.path(), &port.upstream) {
        (&Method::GET, "/reflect", _) => {
            Box::pin(call::reflect(run, |port| format!("http://{AWF_NAME}:{}", port.number))).await
        }
        (&Method::GET, "/health", _) => call::health(run, port),
        (_, _, Some(upstream)) => call::answer(caller, upstream, target(&uri), request).await,
        (method, path, None) => {
            let access = Access::new(caller.client, method.clone(), None, Scheme::Http).at_path(path);
            run.journal.access(&Access { provider: Some(port.name.clone()), ..access }, Some(&port.missing(&run.gate)));
            port.missing(&run.gate).provider_response(port.api, path)
        }
    }
}

/// Answers a request to the forward proxy, or one inside a connection that was opened to the site `tunnel`.
pub(crate) async fn proxy_request(
    caller: &Caller,
    forwarder: &Forwarder,
    tunnel: Option<&Site>,
    request: Request<Incoming>,
) -> Response<Body> {
    let (gate, uri) = (&caller.run.gate, request.uri().clone());
    let access = |site: Option<&Site>, method: &Method| {
        let (destination, scheme) =
            site.map_or((None, Scheme::Http), |site| (Some(site.destination.clone()), site.scheme));
        Access::new(caller.client, method.clone(), destination, scheme).at_path(uri.path())
    };
    let site = match site_of(&request, tunnel) {
        Ok(site) => site,
        Err(refusal) => {
            caller.run.journal.access(&access(tunnel, request.method()), Some(&refusal));
            return refusal.plain_response();
        }
    };
    if let Some(upstream) = provider_for(gate, &site.destination, uri.path()) {
        return call::answer(caller, upstream, target(&uri), request).await;
    }
    if let Some(port) = ProviderPort::at(gate, &site.destination) {
        return Box::pin(answer_port(caller, &port, request)).await;
    }
    // Logged once the answer has begun and nothing more is being sent, and also if the client leaves first.
    let entry =
        Arc::new(Mutex::new(caller.run.journal.entry(Access { status: 0, ..access(Some(&site), request.method()) })));
    forwarder
        .forward(caller, &site, request, &entry)
        .await
        .unwrap_or_else(|refusal| entry.lock().refusal.insert(gate.advise(refusal)).plain_response())
}
