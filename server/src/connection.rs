//! One client connection. It counts against the run that last used it, and is closed when that run ends.

use std::net::IpAddr;
use std::sync::{Arc, OnceLock};

use futures_util::FutureExt;
use futures_util::future::{AbortHandle, Abortable};
use http::HeaderValue;
use parking_lot::Mutex;
use tokio::net::TcpStream;
use tokio::sync::OwnedSemaphorePermit;
use tollgate_policy::Code;
use tollgate_proxy::host::{self, Caller, Forwarder, Opening, Refusal, Wire, too_many_connections};

use super::connection_set::Membership;
use super::tenants::{Session, Tenant};
use super::{Server, front, token};

pub(crate) struct Connection {
    pub(crate) server: Arc<Server>,
    pub(crate) client: IpAddr,
    abort: AbortHandle,
    attachment: Mutex<Attachment>,
}

/// Which set the connection is counted in: its run's, or that of the connections with no run.
struct Attachment {
    _member: Membership,
    /// `None` until the client shows a token. Such a connection is closed after the client time-out.
    share: Option<TenantShare>,
}

struct TenantShare {
    tenant: Arc<Tenant>,
    /// Never shared between runs, since it keeps a connection upstream.
    forwarder: OnceLock<Arc<Forwarder>>,
    _permits: [OwnedSemaphorePermit; 2],
}

pub(crate) fn open(server: &Arc<Server>, stream: TcpStream, client: IpAddr) {
    let (abort, registration) = AbortHandle::new_pair();
    let attachment = Mutex::new(Attachment::anonymous(server, &abort));
    let connection = Arc::new(Connection { server: server.clone(), client, abort, attachment });
    server.connections.spawn(Abortable::new(connection.serve(stream), registration));
}

impl Attachment {
    fn anonymous(server: &Server, abort: &AbortHandle) -> Self {
        Self { _member: server.anonymous.join(abort, server.limits.anonymous), share: None }
    }
}

impl Connection {
    async fn serve(self: Arc<Self>, stream: TcpStream) {
        let (timeout, tls) = {
            let rules = self.server.rules();
            (rules.settings.client_timeout, rules.tls.clone())
        };
        // The wire holds the share, since a WebSocket takes it out of this task.
        let mut wire = Wire::tcp(stream).with_write_timeout(timeout).holding(self.clone());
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
        let (counted, draining) = (self.server.http_connections.token(), self.server.draining.child_token());
        let service = move |request| {
            // The connection counts for as long as this closure lives.
            let (connection, _) = (self.clone(), &counted);
            async move { front::answer(&connection, request).await }.boxed()
        };
        host::serve_http1(wire, draining, Box::new(service)).await;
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
        let session = self.server.identify(token.as_slice()).await?;
        self.attach(&session.ok_or_else(|| self.refuse_anonymous(front::no_proxy_login()))?)
    }

    /// Counts the connection against the session's run, if that run has room for one more.
    pub(crate) fn attach(&self, session: &Session) -> Result<Caller, Refusal> {
        let (tenant, run) = (&session.tenant, session.tenant.run());
        let mut attachment = self.attachment.lock();
        if !attachment.share.as_ref().is_some_and(|share| Arc::ptr_eq(&share.tenant, tenant)) {
            // Its place among all connections is given up first, or a full server would refuse it.
            let was_attached = attachment.share.take().is_some();
            let take = |permits: &Arc<tokio::sync::Semaphore>| permits.clone().try_acquire_owned().ok();
            let full = || Refusal::new(Code::ServerBusy, "this proxy has no connection to spare. Try again shortly.");
            let own = take(&run.connections).ok_or_else(too_many_connections);
            let permits = own.and_then(|own| Ok([own, take(&self.server.limits.connections).ok_or_else(full)?]));
            let permits = permits.inspect_err(|refusal| {
                if was_attached {
                    *attachment = Attachment::anonymous(&self.server, &self.abort);
                }
                self.server.metrics.count_refusal(refusal);
                self.server.warn_limited(format_args!("run {}: {refusal}", tenant.id));
            })?;
            let share = Some(TenantShare { tenant: tenant.clone(), forwarder: OnceLock::new(), _permits: permits });
            *attachment = Attachment { _member: tenant.connections.join(&self.abort, usize::MAX), share };
            // The run may have closed its connections just before this one joined them.
            if !tenant.is_open() {
                *attachment = Attachment::anonymous(&self.server, &self.abort);
                return Err(front::no_token());
            }
        }
        Ok(Caller { run, client: self.client, token: Some(session.token.clone()) })
    }

    pub(crate) fn forwarder(&self) -> Arc<Forwarder> {
        self.attachment
            .lock()
            .share
            .as_ref()
            .map(|share| share.forwarder.get_or_init(Arc::default).clone())
            .unwrap_or_default()
    }

    /// Detaches the connection from its run, and starts the client time-out anew.
    pub(crate) fn release(&self) {
        *self.attachment.lock() = Attachment::anonymous(&self.server, &self.abort);
    }

    /// Every request that belongs to no run is refused through here. It never extends an anonymous client's time.
    pub(crate) fn refuse_anonymous(&self, refusal: Refusal) -> Refusal {
        self.server.metrics.count_refusal(&refusal);
        if self.attachment.lock().share.is_some() {
            self.release();
        }
        refusal
    }
}
