//! Accepts the agent's connections and reads the requests on them.

mod connect;
mod dispatch;
pub(crate) mod dns;
pub(crate) mod head;
pub(crate) mod hello;
mod intercept;

use std::convert::Infallible;
use std::io;
use std::net::{SocketAddr, TcpListener};
use std::sync::Arc;
use std::time::Duration;

use futures_util::FutureExt;
use http::{Method, Request, Response};
use http_body_util::BodyExt;
use hyper::server::conn::http2;
use hyper::service::service_fn;
use hyper_util::rt::{TokioIo, TokioTimer};
use tokio::net::TcpStream;
use tollgate_net::body::Body;
use tollgate_net::headers::MAX_HEAD;
use tollgate_net::hold::Hold;
use tollgate_net::http1;
use tollgate_net::incoming::Incoming;
use tollgate_net::wire::Wire;
use tollgate_policy::{Code, Destination, Permit, Scheme};

pub use self::connect::open_connect;
pub(crate) use self::dispatch::proxy_request;
use self::dispatch::{Handler, respond};
use self::head::Opening;
use crate::egress::Forwarder;
use crate::egress::decide::misplaced_connect;
use crate::journal::Access;
use crate::refusal::Refusal;
use crate::run::ports::ProviderPort;
use crate::run::{Caller, Run};
use crate::upstream::NARROW_WINDOW;

const MAX_STREAMS: u32 = 256;

/// What a listener is for.
#[derive(Clone)]
pub(crate) enum Listener {
    /// The forward proxy.
    Proxy,
    Provider(ProviderPort),
    /// The address that the DNS stub gave out for this name.
    Captured(Destination),
    HostPort(Permit),
}

pub(crate) fn listen(run: &Arc<Run>, listener: TcpListener, kind: Listener, hold: Option<Hold>) -> io::Result<()> {
    let owner = run.clone();
    run.spawn(accept_each(listener, move |stream, peer| {
        if owner.passes_check() {
            admit(Caller { run: owner.latest().clone(), client: peer.ip(), token: None }, stream, &kind, hold.clone());
        }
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

fn admit(caller: Caller, stream: TcpStream, kind: &Listener, hold: Option<Hold>) {
    let wire = Wire::tcp(stream);
    let (run, kind) = (caller.run.clone(), kind.clone());
    let Ok(permit) = run.connections.clone().try_acquire_owned() else {
        return run.spawn(turn_away(caller, wire, too_many_connections()));
    };
    // The wire holds the permit too, since a WebSocket takes it out of this task.
    let permit = Arc::new(permit);
    let wire = wire.holding(permit.clone()).with_check(run.check.get().cloned());
    run.spawn(async move {
        let _permit = permit;
        // A hold must not use up the time that a client has for its first request.
        if let Some(hold) = hold {
            Box::pin(hold.wait()).await;
        }
        match kind {
            Listener::Proxy => serve_http1(caller, wire, Handler::Proxy(Forwarder::default())).await,
            Listener::Provider(port) => serve_http1(caller, wire, Handler::Provider(port)).await,
            Listener::Captured(destination) => Box::pin(connect::open(caller, wire, destination, false)).await,
            Listener::HostPort(permit) => Box::pin(connect::open_host_port(caller, wire, permit)).await,
        }
    });
}

pub fn too_many_connections() -> Refusal {
    Refusal::new(Code::TooManyConnections, "this run has all the connections open that it may have. Close some.")
}

async fn turn_away(caller: Caller, wire: Wire, refusal: Refusal) {
    caller.run.journal.access(&Access::new(caller.client, Method::GET, None, Scheme::Http), Some(&refusal));
    Box::pin(head::refuse(wire, &refusal)).await;
}

async fn serve_http1(caller: Caller, mut wire: Wire, handler: Handler) {
    match head::read(&mut wire).await {
        Ok(Opening::Request) => {
            let context = Arc::new((caller, handler));
            let service = Box::new(move |request| respond(context.clone(), request).boxed());
            http1::serve(wire, Default::default(), service).await;
        }
        Ok(Opening::Connect { authority, .. }) if matches!(handler, Handler::Proxy(_)) => {
            open_connect(caller, wire, &authority).await
        }
        Ok(Opening::Connect { .. }) => turn_away(caller, wire, misplaced_connect()).await,
        Ok(Opening::Nothing) => {}
        Err(refusal) => turn_away(caller, wire, refusal).await,
    }
}

async fn serve_http2(caller: Caller, wire: Wire, handler: Handler) {
    let mut builder = http2::Builder::new(caller.clone());
    builder.timer(TokioTimer::new()).max_concurrent_streams(MAX_STREAMS).max_header_list_size(MAX_HEAD as u32);
    // An upload that waits for memory must not fill the window of the one that would free it.
    builder.initial_stream_window_size(NARROW_WINDOW).initial_connection_window_size(MAX_STREAMS * NARROW_WINDOW);
    let context = Arc::new((caller, handler));
    let _ = builder
        .serve_connection(TokioIo::new(wire), service_fn(move |request| respond_to_stream(context.clone(), request)))
        .await;
}

/// Each HTTP/2 stream can take a connection upstream, so it counts as one.
async fn respond_to_stream(
    context: Arc<(Caller, Handler)>,
    request: Request<hyper::body::Incoming>,
) -> Result<Response<Body>, Infallible> {
    let request = request.map(Incoming::http2);
    let (permit, is_head) = (context.0.run.connections.clone().try_acquire_owned(), request.method() == Method::HEAD);
    let response =
        if permit.is_ok() { respond(context, request).await } else { too_many_connections().plain_response() };
    let holding_permit = move |error| {
        let _ = &permit;
        error
    };
    // hyper would send a body after HEAD, on which clients reset the stream.
    Ok(response.map(|body| if is_head { Body::default() } else { body.map_err(holding_permit).boxed_unsync() }))
}
