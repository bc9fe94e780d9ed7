//! Serves HTTP/1 on one connection. Every listener uses this, so hyper's server is compiled once.

use std::convert::Infallible;
use std::pin::Pin;
use std::time::Duration;

use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use http::{Request, Response};
use hyper::body::Incoming;
use hyper::server::conn::http1::Builder;
use hyper::service::service_fn;
use hyper_util::rt::{TokioIo, TokioTimer};
use tokio::io::AsyncReadExt;
use tokio::time::timeout;
use tokio_util::sync::CancellationToken;

use crate::body::Body;
use crate::eager::eagerly;
use crate::headers::MAX_HEAD;
use crate::wire::Wire;

/// Longer than clients keep a connection, so that it is they who close it.
const IDLE_TIME: Duration = Duration::from_secs(300);
/// How long a client that has been answered may go on sending, and how long it may pause in that.
const LINGER_TIME: Duration = Duration::from_secs(30);
const LINGER_PAUSE: Duration = Duration::from_secs(1);

type Service = Box<dyn Fn(Request<Incoming>) -> BoxFuture<'static, Response<Body>> + Send + Sync>;

/// Once `draining` is cancelled, the request under way is the last. `service` is dropped after the last reply.
pub fn serve(wire: Wire, draining: CancellationToken, service: Service) -> BoxFuture<'static, ()> {
    Box::pin(async move {
        let mut builder = Builder::new();
        builder
            .timer(TokioTimer::new())
            .header_read_timeout(IDLE_TIME)
            .max_header_size(MAX_HEAD)
            .max_buf_size(MAX_HEAD);
        let service = service_fn(move |request| service(request).map(Ok::<_, Infallible>));
        let mut serving = builder.serve_connection(TokioIo::new(wire.with_capped_reads()), service).with_upgrades();
        // An error here is the client's own doing, and there is nobody left to tell.
        let ended_well = tokio::select! {
            biased;
            ending = eagerly(&mut serving) => Some(ending.is_ok()),
            () = draining.cancelled() => None,
        };
        let Some(ended_well) = ended_well else {
            Pin::new(&mut serving).graceful_shutdown();
            return drop((&mut serving).await);
        };
        let wire = serving.into_parts().map(|parts| parts.io.into_inner());
        if let Some(wire) = wire.filter(|_| ended_well) {
            Box::pin(linger(wire)).await;
        }
    })
}

/// Discards what the client still sends after our last word. Closing with bytes unread would reset the connection, and
/// a client that was refused in mid-upload would see that in place of the reason.
pub async fn linger(mut wire: Wire) {
    let mut unwanted = Vec::with_capacity(16 * 1024);
    let discarding = async {
        while matches!(timeout(LINGER_PAUSE, wire.read_buf(&mut unwanted)).await, Ok(Ok(1..))) {
            unwanted.clear();
        }
    };
    let _ = timeout(LINGER_TIME, discarding).await;
}
