//! Takes the agent's connections and hands each request to the part that answers it.

use std::convert::Infallible;
use std::io;
use std::net::{SocketAddr, TcpListener};
use std::sync::Arc;
use std::time::Duration;

use http::{Method, Request, Response};
use http_body_util::BodyExt;
use hyper::body::Incoming;
use hyper::server::conn::{http1, http2};
use hyper::service::service_fn;
use hyper_util::rt::{TokioIo, TokioTimer};
use tokio::net::TcpStream;
use tollgate_policy::{Destination, Scheme};

use crate::body::Body;
use crate::eager::eagerly;
use crate::egress::{self, Forwarder, Site};
use crate::head::{self, Opening};
use crate::journal::Access;
use crate::provider;
use crate::refusal::Refusal;
use crate::run::{Run, Visitor};
use crate::slot::{AWF_NAME, Slot};
use crate::wire::Wire;

/// Longer than clients keep a connection, so that it is they who close it.
const IDLE_TIME: Duration = Duration::from_secs(300);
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

pub(crate) fn listen(run: &Arc<Run>, listener: TcpListener, door: Door) -> io::Result<()> {
    let owner = run.clone();
    run.spawn(accept_each(listener, move |stream, peer| {
        admit(Visitor { run: owner.clone(), client: peer.ip(), pass: None }, Wire::tcp(stream), &door);
    })?);
    Ok(())
}

pub fn accept_each(
    listener: TcpListener,
    mut take: impl FnMut(TcpStream, SocketAddr) + Send,
) -> io::Result<impl Future<Output = ()> + Send> {
    listener.set_nonblocking(true)?;
    let listener = tokio::net::TcpListener::from_std(listener)?;
    Ok(async move {
        loop {
            match listener.accept().await {
                Ok((stream, peer)) => take(stream, peer),
                // Out of descriptors, most likely. Others will close.
                Err(_) => tokio::time::sleep(Duration::from_millis(50)).await,
            }
        }
    })
}

fn admit(visitor: Visitor, wire: Wire, door: &Door) {
    let (run, door) = (visitor.run.clone(), door.clone());
    let Ok(room) = run.connections.clone().try_acquire_owned() else {
        return run.spawn(turn_away(visitor, wire, too_many_connections()));
    };
    // The wire holds the place too, since a WebSocket takes it out of this task.
    let room = Arc::new(room);
    let wire = wire.watched(Duration::MAX, room.clone());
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

pub fn too_many_connections() -> Refusal {
    Refusal::unavailable("too_many_connections", "this run has all the connections open that it may have. Close some.")
}

async fn turn_away(visitor: Visitor, wire: Wire, refusal: Refusal) {
    visitor.run.journal.access(&Access::new(visitor.client, Method::GET, None, Scheme::Http), Some(&refusal));
    Box::pin(head::refuse(wire, &refusal)).await;
}

async fn serve_proxy(visitor: Visitor, mut wire: Wire) {
    match head::read(&mut wire).await {
        Ok(Opening::Connect { authority, .. }) => Box::pin(egress::open_connect(visitor, wire, &authority)).await,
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

pub fn http1_builder() -> http1::Builder {
    let mut builder = http1::Builder::new();
    builder
        .timer(TokioTimer::new())
        .header_read_timeout(IDLE_TIME)
        .max_header_size(head::MAX_HEAD)
        .max_buf_size(head::MAX_HEAD);
    builder
}

async fn http1_server(visitor: Visitor, wire: Wire, handler: Handler) {
    let (context, builder) = (Arc::new((visitor, handler)), http1_builder());
    let service = service_fn(|request| respond(context.clone(), request));
    let mut serving = builder.serve_connection(TokioIo::new(wire.reading_in_sips()), service).with_upgrades();
    // An error here is the client's own doing, and there is nobody left to tell.
    if eagerly(&mut serving).await.is_ok()
        && let Some(wire) = serving.into_parts().map(|parts| parts.io.into_inner())
    {
        Box::pin(head::linger(wire)).await;
    }
}

pub(crate) async fn serve_http2(visitor: Visitor, wire: Wire, handler: Handler) {
    let mut builder = http2::Builder::new(visitor.clone());
    builder.timer(TokioTimer::new()).max_concurrent_streams(MAX_STREAMS).max_header_list_size(head::MAX_HEAD as u32);
    let context = Arc::new((visitor, handler));
    let _ = builder
        .serve_connection(TokioIo::new(wire), service_fn(move |request| respond_to_stream(context.clone(), request)))
        .await;
}

/// Each HTTP/2 stream can take a connection upstream, so it counts as one.
async fn respond_to_stream(
    context: Arc<(Visitor, Handler)>,
    request: Request<Incoming>,
) -> Result<Response<Body>, Infallible> {
    let (room, is_head) = (context.0.run.connections.clone().try_acquire_owned(), request.method() == Method::HEAD);
    let response =
        if room.is_ok() { respond(context, request).await? } else { too_many_connections().plain_response() };
    let holding_room = move |error| {
        let _ = &room;
        error
    };
    // hyper would send a body after HEAD, on which clients reset the stream.
    Ok(response.map(|body| if is_head { Body::default() } else { body.map_err(holding_room).boxed_unsync() }))
}

async fn respond(
    context: Arc<(Visitor, Handler)>,
    mut request: Request<Incoming>,
) -> Result<Response<Body>, Infallible> {
    let (visitor, handler) = (&*context.0.after_reloads(), &context.1);
    visitor.conceal_target(&mut request);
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
            run.journal.access(&Access { provider: Some(slot.name.clone()), ..access }, Some(&slot.missing(&run.gate)));
            slot.missing(&run.gate).provider_response(slot.api, path)
        }
    }
}

/// The path and query.
pub fn target(uri: &http::Uri) -> &str {
    uri.path_and_query().map_or("/", |target| target.as_str())
}
