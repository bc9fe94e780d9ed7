//! An HTTP/1 connection that runs inside the task that uses it.
//!
//! Giving the connection a task of its own would cost a wake-up and a write for every streamed event.

use std::cell::Cell;
use std::future::poll_fn;
use std::net::SocketAddr;
use std::pin::{Pin, pin};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::task::{Context, Poll, Wake, Waker};

use bytes::Bytes;
use futures_util::task::AtomicWaker;
use http::{Request, Response};
use http_body::{Body as _, Frame};
use hyper::body::Incoming;
use hyper::client::conn::http1::{self, SendRequest};
use hyper_util::rt::TokioIo;

use super::{Dialed, Pool};
use crate::body::Body;

/// Bounds both the size of a reply's head and how far a connection reads ahead.
const MAX_BUFFER: usize = 64 * 1024;

pub(super) struct Link {
    sender: SendRequest<Body>,
    /// `None` once it has closed or been upgraded.
    connection: Option<Pin<Box<dyn Future<Output = hyper::Result<()>> + Send>>>,
    relay: Arc<Relay>,
    waker: Waker,
    pub(super) peer: SocketAddr,
}

impl Link {
    pub(super) async fn open(dialed: Dialed) -> hyper::Result<Self> {
        let (sender, connection) =
            http1::Builder::new().max_buf_size(MAX_BUFFER).handshake(TokioIo::new(dialed.wire)).await?;
        let relay = Arc::new(Relay::default());
        Ok(Self {
            sender,
            connection: Some(Box::pin(connection.with_upgrades())),
            waker: relay.clone().into(),
            relay,
            peer: dialed.peer,
        })
    }

    /// Whether a request can be sent now. Notices a close that came while the link was idle.
    pub(super) fn is_usable(&mut self) -> bool {
        self.relay.task.take();
        self.drive();
        self.connection.is_some() && self.sender.is_ready()
    }

    pub(super) async fn send(&mut self, request: Request<Body>) -> hyper::Result<Response<Incoming>> {
        let mut response = pin!(self.sender.send_request(request));
        poll_fn(|cx| {
            self.relay.task.register(cx.waker());
            self.drive();
            // Only `drive` can complete it, so it needs no wake-up of its own.
            response.as_mut().poll(&mut Context::from_waker(Waker::noop()))
        })
        .await
    }

    fn drive(&mut self) {
        self.relay.is_due.store(false, Ordering::SeqCst);
        // An error also reaches whoever waits for the response or its body.
        let cx = &mut Context::from_waker(&self.waker);
        if self.connection.as_mut().is_some_and(|connection| connection.as_mut().poll(cx).is_ready()) {
            self.connection = None;
        }
    }
}

thread_local! {
    static TAKING_FRAME: Cell<bool> = const { Cell::new(false) };
}

/// Passes the connection's wake-ups on to the task, except the one that taking a frame causes: the task is running
/// then, and drives the connection again before it sleeps.
#[derive(Default)]
struct Relay {
    task: AtomicWaker,
    /// The connection has been woken since it was last driven.
    is_due: AtomicBool,
}

impl Wake for Relay {
    fn wake(self: Arc<Self>) {
        self.wake_by_ref();
    }

    fn wake_by_ref(self: &Arc<Self>) {
        self.is_due.store(true, Ordering::SeqCst);
        if !TAKING_FRAME.get() {
            self.task.wake();
        }
    }
}

/// The body of an upstream response. Its link goes back to the pool when it has been read to the end.
pub(crate) struct Answer {
    body: Incoming,
    /// `None` over HTTP/2, where the connection has a task of its own.
    lease: Option<(Link, Arc<Pool>)>,
}

impl Answer {
    pub(super) fn new(body: Incoming, lease: Option<(Link, Arc<Pool>)>) -> Self {
        Self { body, lease }
    }

    /// Hands each frame that has arrived to `take`, until that returns `false`. Ready means that the body has ended.
    pub(super) fn poll_frames(
        &mut self,
        cx: &mut Context<'_>,
        mut take: impl FnMut(Frame<Bytes>) -> bool,
    ) -> Poll<hyper::Result<()>> {
        if let Some((link, _)) = &self.lease {
            link.relay.task.register(cx.waker());
        }
        loop {
            let polled = match &mut self.lease {
                None => Pin::new(&mut self.body).poll_frame(cx),
                Some((link, _)) => {
                    // The client's connection asks for more several times in each of its turns.
                    if link.relay.is_due.load(Ordering::SeqCst) {
                        link.drive();
                    }
                    TAKING_FRAME.set(true);
                    let polled = Pin::new(&mut self.body).poll_frame(&mut Context::from_waker(Waker::noop()));
                    TAKING_FRAME.set(false);
                    polled
                }
            };
            match std::task::ready!(polled).transpose()? {
                Some(frame) => {
                    if !take(frame) {
                        return Poll::Pending;
                    }
                }
                None => {
                    if let Some((link, pool)) = self.lease.take() {
                        pool.put_back(link);
                    }
                    return Poll::Ready(Ok(()));
                }
            }
        }
    }

    pub(super) fn is_empty(&self) -> bool {
        self.body.is_end_stream()
    }
}

impl Drop for Answer {
    /// A body that is empty, or whose last byte is known, need not be polled again.
    fn drop(&mut self) {
        if let Some((link, pool)) = self.lease.take().filter(|_| self.body.is_end_stream()) {
            pool.put_back(link);
        }
    }
}

impl futures_util::Stream for Answer {
    type Item = std::io::Result<Bytes>;

    fn poll_next(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<Self::Item>> {
        let mut data = None;
        let ended = self.poll_frames(cx, |frame| {
            data = frame.into_data().ok();
            data.is_none()
        });
        match data {
            Some(data) => Poll::Ready(Some(Ok(data))),
            None => ended.map(|result| result.err().map(|error| Err(std::io::Error::other(error)))),
        }
    }
}
