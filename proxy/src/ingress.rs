//! Takes the agent's connections and hands each request to the part that answers it.

use std::convert::Infallible;
use std::net::TcpListener;
use std::sync::Arc;
use std::time::Duration;

use http::{Method, Request, Response};
use hyper::body::Incoming;
use hyper::server::conn::{http1, http2};
use hyper::service::service_fn;
use hyper_util::rt::{TokioIo, TokioTimer};
use tollgate_policy::{Destination, Scheme};

use crate::body::Body;
use crate::egress::{self, Forwarder, Site};
use crate::head::{self, Opening};
use crate::journal::Access;
use crate::provider;
use crate::refusal::Refusal;
use crate::run::{MAX_CONNECTIONS, Run, Visitor};
use crate::slot::{AWF_NAME, Slot};
use crate::wire::Wire;

/// Longer than clients keep a connection, so that it is they who close it.
const IDLE_TIME: Duration = Duration::from_secs(300);
const MAX_READ_AHEAD: usize = 256 * 1024;
const MAX_STREAMS: u32 = 256;

/// What a listener is for.
#[derive(Clone)]
pub(crate) enum Door {
    /// The forward proxy.
    Proxy,
    Provider(Slot),
    /// The address that the DNS stub gave out for this name.
    Captured(Destination),
    HostPort(u16),
}

/// Who answers the requests on one connection.
pub(crate) enum Handler {
    Proxy(Forwarder),
    Provider(Slot),
    Site(Site, Forwarder),
}

pub(crate) fn listen(run: &Arc<Run>, listener: TcpListener, door: Door) -> std::io::Result<()> {
    listener.set_nonblocking(true)?;
    let (listener, owner) = (tokio::net::TcpListener::from_std(listener)?, run.clone());
    run.spawn(async move {
        loop {
            match listener.accept().await {
                Ok((stream, peer)) => {
                    admit(Visitor { run: owner.clone(), client: peer.ip() }, Wire::tcp(stream), &door)
                }
                // Out of descriptors, most likely. Others will close.
                Err(_) => tokio::time::sleep(Duration::from_millis(50)).await,
            }
        }
    });
    Ok(())
}

fn admit(visitor: Visitor, wire: Wire, door: &Door) {
    let (run, door) = (visitor.run.clone(), door.clone());
    let Ok(room) = run.connections.clone().try_acquire_owned() else {
        let message = format_args!("this run has {MAX_CONNECTIONS} connections open. Close some.");
        return run.spawn(turn_away(visitor, wire, Refusal::unavailable("too_many_connections", message)));
    };
    run.spawn(async move {
        let _room = room;
        match door {
            Door::Proxy => serve_proxy(visitor, wire).await,
            Door::Provider(slot) => serve_http1(visitor, wire, Handler::Provider(slot)).await,
            Door::Captured(destination) => Box::pin(egress::open_captured(visitor, wire, destination)).await,
            Door::HostPort(port) => Box::pin(egress::open_host_port(visitor, wire, port)).await,
        }
    });
}

async fn turn_away(visitor: Visitor, wire: Wire, refusal: Refusal) {
    visitor.run.journal.access(&Access::new(visitor.client, Method::GET, None, Scheme::Http), Some(&refusal));
    Box::pin(head::refuse(wire, &refusal)).await;
}

async fn serve_proxy(visitor: Visitor, mut wire: Wire) {
    match head::read(&mut wire).await {
        Ok(Opening::Connect { authority }) => Box::pin(egress::open_connect(visitor, wire, &authority)).await,
        Ok(Opening::Request) => http1_server(visitor, wire, Handler::Proxy(Forwarder::default())).await,
        Ok(Opening::Nothing) => {}
        Err(refusal) => turn_away(visitor, wire, refusal).await,
    }
}

pub(crate) async fn serve_http1(visitor: Visitor, mut wire: Wire, handler: Handler) {
    match head::read(&mut wire).await {
        Ok(Opening::Request) => http1_server(visitor, wire, handler).await,
        Ok(Opening::Connect { .. }) => turn_away(visitor, wire, egress::misplaced_connect()).await,
        Ok(Opening::Nothing) => {}
        Err(refusal) => turn_away(visitor, wire, refusal).await,
    }
}

async fn http1_server(visitor: Visitor, wire: Wire, handler: Handler) {
    let context = Arc::new((visitor, handler));
    let mut builder = http1::Builder::new();
    builder
        .timer(TokioTimer::new())
        .header_read_timeout(IDLE_TIME)
        .max_header_size(head::MAX_HEAD)
        .max_buf_size(MAX_READ_AHEAD);
    let service = service_fn(|request| respond(context.clone(), request));
    // An error here is the client's own doing, and there is nobody left to tell.
    let _ = builder.serve_connection(TokioIo::new(wire), service).with_upgrades().await;
}

pub(crate) async fn serve_http2(visitor: Visitor, wire: Wire, handler: Handler) {
    let mut builder = http2::Builder::new(visitor.clone());
    builder.timer(TokioTimer::new()).max_concurrent_streams(MAX_STREAMS).max_header_list_size(head::MAX_HEAD as u32);
    let context = Arc::new((visitor, handler));
    let _ = builder
        .serve_connection(TokioIo::new(wire), service_fn(move |request| respond(context.clone(), request)))
        .await;
}

async fn respond(context: Arc<(Visitor, Handler)>, request: Request<Incoming>) -> Result<Response<Body>, Infallible> {
    let (visitor, handler) = &*context;
    Ok(match handler {
        Handler::Provider(slot) => answer_slot(visitor, slot, request).await,
        Handler::Proxy(forwarder) => Box::pin(forwarder.answer(visitor, None, request)).await,
        Handler::Site(site, forwarder) => Box::pin(forwarder.answer(visitor, Some(site), request)).await,
    })
}

pub(crate) async fn answer_slot(visitor: &Visitor, slot: &Slot, request: Request<Incoming>) -> Response<Body> {
    let (run, uri) = (&visitor.run, request.uri().clone());
    match (request.method(), uri.path(), &slot.upstream) {
        (&Method::GET, "/reflect", _) => {
            Box::pin(provider::reflect(run, |slot| format!("http://{AWF_NAME}:{}", slot.port))).await
        }
        (&Method::GET, "/health", _) => provider::health(run, slot),
        (_, _, Some(upstream)) => provider::answer(visitor, upstream, target(&uri), request).await,
        (method, path, None) => {
            let access = Access::new(visitor.client, method.clone(), None, Scheme::Http).at_path(path);
            run.journal.access(&Access { provider: Some(slot.name.clone()), ..access }, Some(&slot.missing()));
            slot.missing().provider_response(slot.api, path)
        }
    }
}

/// The path and query.
pub(crate) fn target(uri: &http::Uri) -> &str {
    uri.path_and_query().map_or("/", |target| target.as_str())
}
