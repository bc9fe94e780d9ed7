//! The admin listener: probes, metrics and the console. All of it is read-only.

use std::io;
use std::net::{IpAddr, TcpListener};
use std::sync::Arc;
use std::sync::atomic::Ordering;

use futures_util::FutureExt;
use futures_util::future::{AbortHandle, Abortable};
use http::{Method, Request, Response, StatusCode};
use tollgate_proxy::host::{self, Body, Incoming, Wire, accept_each};

use super::Server;
use super::connection_set::ConnectionSet;
use crate::console;
use crate::metrics::{self, Snapshot};

/// Past this the oldest is closed, so that a probe always gets through.
const MAX_CONNECTIONS: usize = 64;

pub(crate) fn listen(server: Arc<Server>, listener: TcpListener) -> io::Result<impl Future<Output = ()> + Send> {
    let open = Arc::<ConnectionSet>::default();
    accept_each(listener, move |stream, peer| {
        let (server, (abort, registration)) = (server.clone(), AbortHandle::new_pair());
        let member = open.join(&abort, MAX_CONNECTIONS);
        let wire = Wire::tcp(stream).with_write_timeout(server.rules().settings.client_timeout);
        let service = Box::new(move |request| {
            let server = server.clone();
            async move { answer(&server, request, peer.ip()).await }.boxed()
        });
        tokio::spawn(async move {
            let _member = member;
            let _ = Abortable::new(host::serve_http1(wire, Default::default(), service), registration).await;
        });
    })
}

async fn answer(server: &Arc<Server>, request: Request<Incoming>, client: IpAddr) -> Response<Body> {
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
        _ => console::answer(server, &request.into_parts().0, client).await,
    }
}

async fn snapshot(server: &Server) -> Snapshot {
    let rules = server.rules();
    let teams = rules.logins.rules().map(|rule| (rule.name.clone(), rule.team.clone().unwrap_or_default()));
    Snapshot {
        teams_by_login: teams.collect(),
        reading: server.metrics.read_ledger(&server.ledger).await,
        now: server.ledger.now(),
        store: server.ledger.kind(),
        connections: server.connections.len(),
        runs_in_memory: server.tenants.runs().len(),
        max_repositories: rules.settings.max_metric_repositories as usize,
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
