//! One client connection. It counts against the run that last used it, and is closed when that run ends.

use std::convert::Infallible;
use std::net::IpAddr;
use std::pin::Pin;
use std::sync::Arc;

use futures_util::future::{AbortHandle, Abortable};
use http::HeaderValue;
use hyper::service::service_fn;
use hyper_util::rt::TokioIo;
use parking_lot::Mutex;
use tokio::net::TcpStream;
use tokio::sync::OwnedSemaphorePermit;
use tollgate_proxy::host::{self, Caller, Forwarder, Opening, Refusal, Wire, http1_builder, too_many_connections};

use super::roster::Membership;
use super::tenants::{Pass, Tenant};
use super::{Server, front, token};

pub(crate) struct Connection {
    pub(crate) server: Arc<Server>,
    pub(crate) client: IpAddr,
    abort: AbortHandle,
    place: Mutex<Place>,
}

struct Place {
    _member: Membership,
    /// `None` for a stranger, who is closed after the client time-out.
    seat: Option<Seat>,
}

struct Seat {
    tenant: Arc<Tenant>,
    /// Never shared between runs, since it keeps a connection upstream.
    forwarder: Arc<Forwarder>,
    _room: [OwnedSemaphorePermit; 2],
}

pub(crate) fn open(server: &Arc<Server>, stream: TcpStream, client: IpAddr) {
    let (abort, registration) = AbortHandle::new_pair();
    let place = Mutex::new(Place::for_stranger(server, &abort));
    let connection = Arc::new(Connection { server: server.clone(), client, abort, place });
    server.connections.spawn(Abortable::new(connection.serve(stream), registration));
}

impl Place {
    fn for_stranger(server: &Server, abort: &AbortHandle) -> Self {
        Self { _member: server.strangers.join(abort, server.limits.strangers), seat: None }
    }
}

impl Connection {
    async fn serve(self: Arc<Self>, stream: TcpStream) {
        let (patience, tls) = {
            let rules = self.server.rules();
            (rules.settings.client_timeout, rules.tls.clone())
        };
        // The wire holds the seat, since a WebSocket takes it out of this task.
        let mut wire = Wire::tcp(stream).watched(patience, self.clone());
        if let Some(tls) = tls {
            let Ok(stream) = Box::pin(tls.accept(wire)).await else { return };
            wire = Wire::layered(stream);
        }
        match host::read_head(&mut wire).await {
            Ok(Opening::Request) => self.serve_requests(wire).await,
            Ok(Opening::Connect { authority, authorization }) => {
                Box::pin(self.serve_tunnel(wire, authority, authorization)).await
            }
            Ok(Opening::Nothing) => {}
            Err(refusal) => Box::pin(host::refuse(wire, &refusal)).await,
        }
    }

    async fn serve_requests(self: Arc<Self>, wire: Wire) {
        let (counted, draining) = (self.server.exchanges.token(), self.server.draining.child_token());
        let service = service_fn(move |request| {
            let connection = self.clone();
            async move { Ok::<_, Infallible>(front::answer(&connection, request).await) }
        });
        let mut serving =
            http1_builder().serve_connection(TokioIo::new(wire.with_capped_reads()), service).with_upgrades();
        // An error here is the client's own doing, and there is nobody left to tell.
        let ended_well = tokio::select! {
            biased;
            ending = &mut serving => Some(ending.is_ok()),
            () = draining.cancelled() => None,
        };
        let Some(ended_well) = ended_well else {
            Pin::new(&mut serving).graceful_shutdown();
            return drop((&mut serving).await);
        };
        drop(counted);
        if ended_well && let Some(wire) = serving.into_parts().map(|parts| parts.io.into_inner()) {
            Box::pin(host::linger(wire)).await;
        }
    }

    async fn serve_tunnel(&self, wire: Wire, authority: String, authorization: Option<HeaderValue>) {
        match self.for_proxy(authorization.as_ref()).await {
            Ok(caller) => {
                let authority = caller.conceal(&authority);
                host::open_connect(caller, wire, &authority).await;
            }
            Err(refusal) => host::refuse(wire, &refusal).await,
        }
    }

    /// The run that a `Proxy-Authorization` header names.
    pub(crate) async fn for_proxy(&self, authorization: Option<&HeaderValue>) -> Result<Caller, Refusal> {
        let token = authorization.and_then(token::in_authorization);
        let pass = self.server.identify(token.as_slice()).await?;
        self.seat(&pass.ok_or_else(|| self.turn_away(front::no_proxy_login()))?)
    }

    pub(crate) fn seat(&self, pass: &Pass) -> Result<Caller, Refusal> {
        let (tenant, run) = (&pass.tenant, pass.tenant.run());
        let mut place = self.place.lock();
        if !place.seat.as_ref().is_some_and(|seat| Arc::ptr_eq(&seat.tenant, tenant)) {
            if place.seat.is_some() {
                *place = Place::for_stranger(&self.server, &self.abort);
            }
            let take = |room: &Arc<tokio::sync::Semaphore>| room.clone().try_acquire_owned().ok();
            let full =
                || Refusal::unavailable("server_busy", "this proxy has no connection to spare. Try again shortly.");
            let own = take(&run.connections).ok_or_else(too_many_connections);
            let room = own.and_then(|own| Ok([own, take(&self.server.limits.connections).ok_or_else(full)?]));
            let room = room.inspect_err(|refusal| {
                self.server.metrics.count_refusal(refusal);
                self.server.complain(format_args!("run {}: {refusal}", tenant.id));
            })?;
            let seat = Some(Seat { tenant: tenant.clone(), forwarder: Arc::default(), _room: room });
            *place = Place { _member: tenant.connections.join(&self.abort, usize::MAX), seat };
            // It may have ended just before it could know of this connection.
            if !tenant.is_open() {
                *place = Place::for_stranger(&self.server, &self.abort);
                return Err(front::no_token());
            }
        }
        Ok(Caller { run, client: self.client, token: Some(pass.token.clone()) })
    }

    pub(crate) fn forwarder(&self) -> Arc<Forwarder> {
        self.place.lock().seat.as_ref().map(|seat| seat.forwarder.clone()).unwrap_or_default()
    }

    /// Makes the connection nobody's, with a new time-out.
    pub(crate) fn release(&self) {
        *self.place.lock() = Place::for_stranger(&self.server, &self.abort);
    }

    /// Every request that belongs to no run is refused through here. It never extends a stranger's time.
    pub(crate) fn turn_away(&self, refusal: Refusal) -> Refusal {
        self.server.metrics.count_refusal(&refusal);
        if self.place.lock().seat.is_some() {
            self.release();
        }
        refusal
    }
}
