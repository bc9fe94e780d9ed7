//! Serves the requests on one connection, one after the other.

use std::future::poll_fn;
use std::pin::pin;
use std::sync::Arc;
use std::task::{Context, Poll, Waker};
use std::time::Duration;

use futures_util::future::BoxFuture;
use http::header::{CONNECTION, TE};
use http::{Method, Request, Response, StatusCode, Version};
use parking_lot::Mutex;
use tokio::io::{AsyncReadExt, AsyncWriteExt, ReadBuf};
use tokio::sync::oneshot;
use tokio::time::{Instant, sleep, timeout};
use tokio_util::sync::CancellationToken;

use super::head::{Fault, Head};
use super::link::{Content, Link};
use super::outbound::{Asked, Outbound};
use crate::body::{self, Body};
use crate::incoming::Incoming;
use crate::scheduler::noting_way;
use crate::wire::Wire;
use crate::{headers, scratch};

/// Longer than clients keep a connection, so that it is they who close it.
const IDLE_TIME: Duration = Duration::from_secs(300);
const FAREWELL_TIME: Duration = Duration::from_secs(1);
/// How long a client that has been answered may go on sending, and how long it may pause in that.
const LINGER_TIME: Duration = Duration::from_secs(30);
const LINGER_PAUSE: Duration = Duration::from_secs(1);
/// Of a body that nobody wants, so many reads are skipped to keep the connection.
const MAX_SKIPPED_READS: usize = 4;

type Service = Box<dyn Fn(Request<Incoming>) -> BoxFuture<'static, Response<Body>> + Send + Sync>;

/// What becomes of the connection after an exchange.
enum Next {
    Request,
    Close,
    Refusal(Fault),
    Switch(oneshot::Sender<Wire>),
}

#[derive(Clone)]
struct Successor(Arc<Mutex<Option<oneshot::Sender<Wire>>>>);

/// The client's connection, once `response` has switched it to another protocol.
pub fn take_over(response: &mut Response<Body>) -> oneshot::Receiver<Wire> {
    let (sender, receiver) = oneshot::channel();
    response.extensions_mut().insert(Successor(Arc::new(Mutex::new(Some(sender)))));
    receiver
}

/// Once `draining` is cancelled, the request under way is the last. `service` is dropped after the last reply.
pub fn serve(wire: Wire, draining: CancellationToken, service: Service) -> BoxFuture<'static, ()> {
    Box::pin(async move {
        let link = Arc::new(Mutex::new(Link::new(wire)));
        let (mut idle, mut drained) = (pin!(sleep(IDLE_TIME)), pin!(draining.cancelled()));
        // A client that has left or failed cannot be told anything.
        let next = loop {
            let mut begun = Vec::new();
            let head = poll_fn(|cx| match Head::poll(cx, &mut link.lock().wire, &mut begun) {
                Poll::Pending if idle.as_mut().poll(cx).is_ready() || drained.as_mut().poll(cx).is_ready() => {
                    Poll::Ready(Ok(None))
                }
                head => head,
            });
            let head = match head.await {
                Ok(Some(head)) => head,
                Ok(None) => break None,
                Err(fault) => break Some(Next::Refusal(fault)),
            };
            match exchange(&link, head, &service, &draining).await {
                Some(Next::Request) => idle.as_mut().reset(Instant::now() + IDLE_TIME),
                last => break last,
            }
        };
        drop(service);
        let Some((next, link)) = next.zip(Arc::into_inner(link)) else { return };
        let wire = link.into_inner().wire;
        match next {
            Next::Switch(successor) => drop(successor.send(wire)),
            Next::Refusal(fault) => {
                let is_large = fault == Fault::TooLarge;
                let status =
                    if is_large { StatusCode::REQUEST_HEADER_FIELDS_TOO_LARGE } else { StatusCode::BAD_REQUEST };
                Box::pin(refuse(wire, body::response(status, "text/plain", format!("Tollgate: {fault}\n")))).await;
            }
            Next::Request | Next::Close => Box::pin(linger(wire)).await,
        }
    })
}

/// `None` if the client has left, or the response has broken off.
async fn exchange(
    link: &Arc<Mutex<Link>>,
    head: Head,
    service: &Service,
    draining: &CancellationToken,
) -> Option<Next> {
    let mut asked = Asked {
        is_head: head.request.method() == Method::HEAD,
        is_current: head.request.version() == Version::HTTP_11,
        takes_trailers: headers::has_token(head.request.headers(), &TE, "trailers"),
        keeps_alive: head.keeps_alive(),
    };
    let mut answering = service(with_body(link, head));
    let mut response = while_present(link, |cx| answering.as_mut().poll(cx)).await?;
    drop(answering);

    let successor = response.extensions_mut().remove::<Successor>().and_then(|successor| successor.0.lock().take());
    let rest_of_invitation = link.lock().end_invitation();
    asked.keeps_alive &= !draining.is_cancelled()
        && !headers::has_token(response.headers(), &CONNECTION, "close")
        // A server may answer while the request is still on its way to it.
        && (Arc::weak_count(link) > 0 || skip_body(&mut link.lock()));
    let (mut outbound, keeps_alive) = Outbound::response(response, asked, rest_of_invitation);
    let write = |outbound: &mut Outbound, cx: &mut Context<'_>| outbound.poll_write(cx, &mut link.lock().wire);
    let written = while_present(link, |cx| outbound.poll_through(cx, write)).await?;
    written.ok().filter(|was_taken| *was_taken)?;
    drop(outbound);

    let goes_on = keeps_alive && Arc::weak_count(link) == 0 && skip_body(&mut link.lock());
    Some(successor.map_or(if goes_on { Next::Request } else { Next::Close }, Next::Switch))
}

fn with_body(link: &Arc<Mutex<Link>>, head: Head) -> Request<Incoming> {
    let whole = head.length.and_then(|length| link.lock().wire.take_exactly(length));
    let content = || Incoming::http1(Content::begin(link, head.length, head.expects_continue()));
    let body = whole.map_or_else(content, Incoming::whole);
    head.request.map(|()| body)
}

fn while_present<T>(
    link: &Mutex<Link>,
    mut work: impl FnMut(&mut Context<'_>) -> Poll<T>,
) -> impl Future<Output = Option<T>> {
    let mut has_looked = false;
    poll_fn(move |cx| match noting_way(|| work(cx)) {
        (Poll::Ready(done), _) => Poll::Ready(Some(done)),
        // Between two steps nothing has been heard from the kernel.
        (Poll::Pending, true) if std::mem::replace(&mut has_looked, true) => Poll::Pending,
        (Poll::Pending, _) => link.lock().poll_gone(cx).map(|()| None),
    })
}

/// Discards what has arrived of the request's body, and says whether that was all of it.
fn skip_body(link: &mut Link) -> bool {
    let cx = &mut Context::from_waker(Waker::noop());
    for _ in 0..MAX_SKIPPED_READS {
        if link.has_whole_body() {
            break;
        }
        let _ = scratch::with(|scratch| link.poll_content(cx, &mut ReadBuf::new(scratch)));
    }
    link.has_whole_body()
}

/// Answers a request that is not read any further, and closes its connection.
pub async fn refuse(mut wire: Wire, response: Response<Body>) {
    let asked = Asked { is_head: false, is_current: true, takes_trailers: false, keeps_alive: false };
    let (mut outbound, _) = Outbound::response(response, asked, b"");
    if matches!(timeout(FAREWELL_TIME, poll_fn(|cx| outbound.poll(cx, &mut wire))).await, Ok(Ok(true))) {
        linger(wire).await;
    }
}

/// Ends our side, and discards what the client still sends. Closing with bytes unread would reset the connection, and a
/// client that was refused in mid-upload would see that in place of the reason.
async fn linger(mut wire: Wire) {
    let mut unwanted = Vec::with_capacity(16 * 1024);
    let discarding = async {
        let _ = wire.shutdown().await;
        while matches!(timeout(LINGER_PAUSE, wire.read_buf(&mut unwanted)).await, Ok(Ok(1..))) {
            unwanted.clear();
        }
    };
    let _ = timeout(LINGER_TIME, discarding).await;
}
