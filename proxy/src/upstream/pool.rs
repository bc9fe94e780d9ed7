//! Reusable HTTP connections to one permitted destination.

use std::collections::VecDeque;
use std::error::Error;
use std::net::SocketAddr;
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use futures_util::FutureExt;
use http::header::{HOST, PROXY_AUTHORIZATION};
use http::{Request, Response, Uri, Version};
use hyper::client::conn::http2;
use hyper_util::rt::{TokioExecutor, TokioIo};
use parking_lot::Mutex;
use tokio::sync::Semaphore;
use tollgate_net::body::Body;
use tollgate_policy::{Code, Destination, Permit, Scheme};

use super::link::{self, Exchange};
use super::{Dialed, Dialer, ResponseBody};
use crate::refusal::Refusal;
use crate::secret::scrub::Needles;

/// Below the idle limit of common load balancers: a call that races with their close would be billed.
const MAX_IDLE_TIME: Duration = Duration::from_secs(50);
const MAX_IDLE_LINKS: usize = 256;
/// No server closes a connection for being idle this long.
const SURELY_OPEN: Duration = Duration::from_secs(1);
/// Wide enough not to slow a download, and a bound on what one stream buffers.
const WIDE_WINDOW: u32 = 2 << 20;
/// What a connection is expected to take of memory.
pub(crate) const NARROW_WINDOW: u32 = 128 << 10;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Protocol {
    Http1,
    /// Offered to the server, which may still choose HTTP/1.1.
    Http2,
    /// HTTP/1.1 on a connection that the request takes over.
    Upgrade,
}

pub(crate) struct Pool {
    dialer: Arc<Dialer>,
    permit: Permit,
    tls: bool,
    /// The host, and the port unless it is the usual one.
    authority: String,
    max_idle_time: Duration,
    idle: Mutex<Idle>,
    shared: Mutex<Option<(http2::SendRequest<Body>, SocketAddr)>>,
    /// Set once a try has given no connection that streams can share. Until then they wait for the first one's.
    dials_apart: tokio::sync::Mutex<bool>,
    /// An HTTP/2 connection that gets none of these has a narrow window.
    wide_windows: Option<Arc<Semaphore>>,
}

#[derive(Default)]
struct Idle {
    /// The newest is last.
    links: VecDeque<(Instant, Dialed)>,
    /// A task is waiting to close the oldest.
    is_watched: bool,
}

/// A connection that is ready for one request. Nothing has been sent yet.
pub(crate) struct Leased {
    pool: Arc<Pool>,
    sender: Sender,
    /// The request goes to the parent proxy as it is, not through a tunnel.
    proxied: bool,
    /// Not after a refused upgrade: that link may be a tunnel, where the next request expects the parent proxy.
    is_reusable: bool,
    pub(crate) peer: SocketAddr,
    /// Set if it was kept from an earlier request, so the server may be closing it just now.
    pub(crate) idle_since: Option<Instant>,
}

/// A connection that was leased before its request had arrived. Unless it is taken, it goes back to its pool.
pub(crate) struct EarlyLease {
    leased: Option<Leased>,
    at: Instant,
}

type Open = (Sender, SocketAddr);

enum Sender {
    Http1(Dialed),
    Http2(http2::SendRequest<Body>),
}

impl Pool {
    pub(crate) fn new(dialer: Arc<Dialer>, permit: Permit, tls: bool) -> Arc<Self> {
        Self::with_windows(dialer, permit, tls, None)
    }

    pub(crate) fn with_windows(
        dialer: Arc<Dialer>,
        permit: Permit,
        tls: bool,
        wide_windows: Option<Arc<Semaphore>>,
    ) -> Arc<Self> {
        let authority = permit.destination().authority(Scheme::of(tls).default_port());
        Arc::new(Self {
            dialer,
            permit,
            tls,
            authority,
            max_idle_time: MAX_IDLE_TIME,
            idle: Mutex::default(),
            shared: Mutex::default(),
            dials_apart: Default::default(),
            wide_windows,
        })
    }

    pub(crate) fn leads_to(&self, destination: &Destination, tls: bool, dialer: &Arc<Dialer>) -> bool {
        self.tls == tls && self.destination() == destination && Arc::ptr_eq(&self.dialer, dialer)
    }

    pub(crate) fn destination(&self) -> &Destination {
        self.permit.destination()
    }

    /// A connection of the caller's own, with no HTTP on it yet.
    pub(crate) async fn dial(&self) -> Result<Dialed, Refusal> {
        if self.tls {
            return Ok(self.dialer.connect_tls(&self.permit, Protocol::Http1).await?.0);
        }
        self.dialer.connect(&self.permit).await
    }

    pub(crate) async fn lease(self: &Arc<Self>, protocol: Protocol) -> Result<Leased, Refusal> {
        let first = if protocol == Protocol::Http2 { Some(self.dials_apart.lock().boxed().await) } else { None };
        let first = first.filter(|dials_apart| !**dials_apart);
        let leased = self.lease_from(self.reuse(protocol), protocol).await;
        if let Some(mut dials_apart) = first {
            *dials_apart = !matches!(leased, Ok(Leased { sender: Sender::Http2(_), .. }));
        }
        leased
    }

    /// For a second try, after a kept connection has closed. The others may have closed with it.
    pub(crate) async fn lease_new(self: &Arc<Self>, protocol: Protocol) -> Result<Leased, Refusal> {
        self.lease_from(None, protocol).await
    }

    pub(crate) async fn lease_early(self: &Arc<Self>) -> Result<EarlyLease, Refusal> {
        Ok(EarlyLease { leased: Some(self.lease(Protocol::Http1).await?), at: Instant::now() })
    }

    async fn lease_from(
        self: &Arc<Self>,
        idle: Option<(Instant, Open)>,
        protocol: Protocol,
    ) -> Result<Leased, Refusal> {
        let (idle_since, idle) = idle.unzip();
        let proxied =
            !self.tls && protocol != Protocol::Upgrade && self.dialer.parent_for(self.destination()).is_some();
        let (sender, peer) = match idle {
            Some(open) => open,
            // Boxed, since handshakes would make every request's future several times larger.
            None => self.open(protocol, proxied).boxed().await?,
        };
        Ok(Leased { pool: self.clone(), sender, proxied, is_reusable: protocol != Protocol::Upgrade, peer, idle_since })
    }

    fn reuse(&self, protocol: Protocol) -> Option<(Instant, Open)> {
        if protocol == Protocol::Upgrade {
            return None;
        }
        if protocol == Protocol::Http2
            && let Some((sender, peer)) = self.shared.lock().clone().filter(|(sender, _)| !sender.is_closed())
        {
            return Some((Instant::now(), (Sender::Http2(sender), peer)));
        }
        loop {
            let (since, mut link) = self.idle.lock().links.pop_back()?;
            if since.elapsed() < self.max_idle_time && link::is_usable(&mut link) {
                let peer = link.peer;
                return Some((since, (Sender::Http1(link), peer)));
            }
        }
    }

    async fn open(&self, protocol: Protocol, proxied: bool) -> Result<Open, Refusal> {
        let (dialed, agreed) = match (self.tls, proxied) {
            (true, _) => self.dialer.connect_tls(&self.permit, protocol).await?,
            (false, true) => (self.dialer.first_hop(&self.permit).await?, Protocol::Http1),
            (false, false) => (self.dialer.connect(&self.permit).await?, Protocol::Http1),
        };
        let peer = dialed.peer;
        if agreed != Protocol::Http2 {
            return Ok((Sender::Http1(dialed), peer));
        }
        let mut builder = http2::Builder::new(TokioExecutor::new());
        let wide = self.wide_windows.clone().and_then(|windows| windows.try_acquire_owned().ok());
        let window = if wide.is_some() { WIDE_WINDOW } else { NARROW_WINDOW };
        builder.initial_stream_window_size(window).initial_connection_window_size(4 * WIDE_WINDOW);
        let (sender, connection) =
            builder.handshake(TokioIo::new(dialed.wire)).await.map_err(|error| self.broken(&error))?;
        tokio::spawn(connection.map(move |_| drop(wide)));
        *self.shared.lock() = Some((sender.clone(), peer));
        Ok((Sender::Http2(sender), peer))
    }

    pub(super) fn put_back(self: &Arc<Self>, link: Dialed, idle_since: Instant) {
        let mut idle = self.idle.lock();
        if idle.links.len() >= MAX_IDLE_LINKS {
            idle.links.pop_front();
        }
        idle.links.push_back((idle_since, link));
        if !std::mem::replace(&mut idle.is_watched, true) {
            tokio::spawn(Self::close_idle(Arc::downgrade(self)));
        }
    }

    /// Closes each link when its time is up, until none is left. A pool may never be used again.
    async fn close_idle(pool: Weak<Self>) {
        let sweep = |pool: Arc<Self>| {
            let mut idle = pool.idle.lock();
            idle.links.retain(|(since, _)| since.elapsed() < pool.max_idle_time);
            idle.is_watched = !idle.links.is_empty();
            idle.links.front().map(|(since, _)| *since + pool.max_idle_time)
        };
        while let Some(next) = pool.upgrade().and_then(sweep) {
            tokio::time::sleep_until(next.into()).await;
        }
    }

    fn absolute(&self, target: &Uri) -> Result<Uri, Refusal> {
        let scheme = if self.tls { "https" } else { "http" };
        // `OPTIONS *` asks about the server as a whole.
        let target =
            target.path_and_query().map(|target| target.as_str()).filter(|target| *target != "*").unwrap_or("/");
        let uri = Uri::builder().scheme(scheme).authority(self.authority.as_str()).path_and_query(target).build();
        uri.map_err(|error| Refusal::new(Code::BadRequest, format_args!("the request's target is not valid: {error}.")))
    }

    fn broken(&self, error: &dyn Error) -> Refusal {
        let cause = error.source().map(|cause| format!(" ({cause})")).unwrap_or_default();
        Refusal::new(
            Code::UpstreamReset,
            format_args!("the connection to {} broke: {error}{cause}.", self.destination()),
        )
    }
}

impl EarlyLease {
    /// `None` if it has waited for so long that it must be checked like any idle one.
    pub(crate) fn take(mut self) -> Option<Leased> {
        self.leased.take_if(|_| self.at.elapsed() < SURELY_OPEN)
    }
}

impl Drop for EarlyLease {
    fn drop(&mut self) {
        if let Some(Leased { pool, sender: Sender::Http1(link), idle_since, .. }) = self.leased.take() {
            pool.put_back(link, idle_since.unwrap_or(self.at));
        }
    }
}

impl Leased {
    /// The login that a plain request shows to the parent proxy, whose error pages may quote it.
    pub(crate) fn parent_login(&self) -> Option<Arc<Needles>> {
        let login = self.pool.dialer.parent.as_ref().filter(|_| self.proxied)?.login().ok()??;
        Some(login.needles.clone())
    }

    /// Sends a request whose target is a path. The host is always the permitted one, whatever the request said.
    pub(crate) async fn send(self, mut request: Request<Body>) -> Result<Response<ResponseBody>, Refusal> {
        let Self { pool, sender, proxied, is_reusable, .. } = self;
        if proxied || matches!(sender, Sender::Http2(_)) {
            *request.uri_mut() = pool.absolute(request.uri())?;
        }
        if let Some(parent) = pool.dialer.parent.as_ref().filter(|_| proxied) {
            request.headers_mut().extend(parent.authorization()?.map(|value| (PROXY_AUTHORIZATION, value)));
        }
        match sender {
            Sender::Http1(link) => {
                let mut exchange = Exchange::new(link, is_reusable.then(|| pool.clone()), request, &pool.authority);
                let head = exchange.head().await.map_err(|error| {
                    let mut refusal = pool.broken(&error);
                    refusal.was_cut_off_in_sending = !exchange.is_sent;
                    refusal
                })?;
                Ok(head.map(|()| ResponseBody::Http1(exchange)))
            }
            Sender::Http2(mut sender) => {
                *request.version_mut() = Version::HTTP_2;
                request.headers_mut().remove(HOST);
                let response = sender.send_request(request).await.map_err(|error| pool.broken(&error))?;
                Ok(response.map(|body| ResponseBody::Http2(Box::new((body, None)))))
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use tokio::io::AsyncReadExt;

    use super::*;

    #[tokio::test]
    async fn an_idle_connection_is_closed_though_its_pool_is_never_used_again() {
        let server = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
        let destination = Destination::parse(&server.local_addr().unwrap().to_string(), None).unwrap();
        let dialer = Arc::new(Dialer::new(Arc::default(), &|_| None).unwrap());
        let mut pool = Pool::new(dialer, tollgate_policy::Operator::of(&|_| None).permit(&destination), false);
        Arc::get_mut(&mut pool).unwrap().max_idle_time = Duration::from_millis(10);
        for _ in 0..2 {
            pool.put_back(pool.dial().await.unwrap(), Instant::now());
            assert_eq!(server.accept().await.unwrap().0.read(&mut [0]).await.unwrap(), 0);
        }
    }
}
