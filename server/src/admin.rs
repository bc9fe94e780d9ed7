//! The admin listener: probes and read-only pages, with no token.

use std::io;
use std::net::TcpListener;
use std::sync::Arc;
use std::sync::atomic::Ordering;

use futures_util::FutureExt;
use futures_util::future::{AbortHandle, Abortable};
use http::header::{CACHE_CONTROL, CONTENT_SECURITY_POLICY};
use http::{HeaderValue, Method, Request, Response, StatusCode};
use hyper::body::Incoming;
use tollgate_proxy::host::{self, Body, Wire, accept_each};

use super::Server;
use super::connection_set::ConnectionSet;
use crate::metrics::{self, Snapshot};
use crate::status;

/// Past this the oldest is closed, so that a probe always gets through.
const MAX_CONNECTIONS: usize = 64;

pub(crate) fn listen(server: Arc<Server>, listener: TcpListener) -> io::Result<impl Future<Output = ()> + Send> {
    let open = Arc::<ConnectionSet>::default();
    accept_each(listener, move |stream, _| {
        let (server, (abort, registration)) = (server.clone(), AbortHandle::new_pair());
        let member = open.join(&abort, MAX_CONNECTIONS);
        let service = Box::new(move |request| {
            let server = server.clone();
            async move { answer(&server, request).await }.boxed()
        });
        tokio::spawn(async move {
            let _member = member;
            let _ =
                Abortable::new(host::serve_http1(Wire::tcp(stream), Default::default(), service), registration).await;
        });
    })
}

async fn answer(server: &Server, request: Request<Incoming>) -> Response<Body> {
    let text = |status, text: String| host::response(status, "text/plain; charset=utf-8", text + "\n");
    if !matches!(*request.method(), Method::GET | Method::HEAD) {
        return text(StatusCode::METHOD_NOT_ALLOWED, "this listener is read-only".into());
    }
    match request.uri().path() {
        "/healthz" => text(StatusCode::OK, "ok".into()),
        "/readyz" => match readiness(server) {
            Ok(()) => text(StatusCode::OK, "ready".into()),
            Err(cause) => text(StatusCode::SERVICE_UNAVAILABLE, cause.into()),
        },
        "/metrics" => match server.metrics.text(&snapshot(server).await) {
            Ok(lines) => host::response(StatusCode::OK, metrics::CONTENT_TYPE, lines),
            Err(error) => text(StatusCode::INTERNAL_SERVER_ERROR, error.to_string()),
        },
        "/" | "/status" => status_page(server).await,
        _ => text(StatusCode::NOT_FOUND, "nothing is served at this path".into()),
    }
}

async fn status_page(server: &Server) -> Response<Body> {
    let snapshot = snapshot(server).await;
    server.metrics.sample(snapshot.now);
    let page = status::page(&server.metrics, &snapshot);
    let mut response = host::response(StatusCode::OK, "text/html; charset=utf-8", page);
    let headers = response.headers_mut();
    headers.insert(CONTENT_SECURITY_POLICY, HeaderValue::from_static(status::CONTENT_SECURITY_POLICY));
    headers.insert(CACHE_CONTROL, HeaderValue::from_static("no-store"));
    response
}

async fn snapshot(server: &Server) -> Snapshot {
    Snapshot {
        reading: server.metrics.read_ledger(&server.ledger).await,
        now: server.ledger.now(),
        store: server.ledger.kind(),
        connections: server.connections.len(),
        runs_in_memory: server.tenants.runs().len(),
        is_draining: !server.is_ready.load(Ordering::Relaxed),
        reload_failed: server.reload_failed.load(Ordering::Relaxed),
    }
}

fn readiness(server: &Server) -> Result<(), &'static str> {
    if !server.is_ready.load(Ordering::Relaxed) {
        return Err("draining");
    }
    match server.ledger.health() {
        // A replica that is taken out of service could not be reached to acknowledge the loss.
        Ok(()) => Ok(()),
        Err(error) if error.needs_operator() => Ok(()),
        Err(_) => Err("the ledger is unavailable"),
    }
}
