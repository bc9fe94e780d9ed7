//! Sends a paid call and meters its reply to the end, whether or not the client stays.

use std::future::poll_fn;
use std::io;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, Waker, ready};

use http::header::CONTENT_LENGTH;
use http::{Response, StatusCode};
use http_body_util::BodyExt;
use serde_json::json;
use tollgate_dialects::usage_chunk::UsageChunkFilter;
use tollgate_net::body::Body;
use tollgate_net::scheduler::give_way;
use tollgate_policy::Code;

use super::billing::{Bill, Ending};
use crate::provider::Ready;
use crate::refusal::Refusal;
use crate::run::Run;
use crate::upstream::relay::{Relay, Tap};
use crate::upstream::{Batch, Reply};

pub(super) enum Sent {
    Answered(Result<Response<Body>, Refusal>),
    /// The call is not settled until its bill is dropped.
    Unanswered(Refusal, Box<Bill>),
}

/// `hide_usage` is for a client that did not ask for the usage event that we turned on.
pub(super) fn send(ready: Box<Ready>, mut bill: Box<Bill>, hide_usage: bool) -> impl Future<Output = Sent> {
    let run = bill.run.clone();
    let exchange = async move {
        match ready.send().await {
            Ok((status, response)) => {
                give_way().await;
                let answered = answer(status, response, bill, hide_usage);
                give_way().await;
                Sent::Answered(answered)
            }
            Err(refusal) => {
                if refusal.was_cut_off_in_sending {
                    bill.reservation = None;
                } else if refusal.code == Code::UpstreamReset {
                    bill.ending = Ending::Broken(bill.sent_at.elapsed());
                }
                Sent::Unanswered(refusal, bill)
            }
        }
    };
    Outliving { run, work: Some(Box::pin(exchange)) }
}

fn answer(
    status: StatusCode,
    response: Result<Response<Reply>, Refusal>,
    mut bill: Box<Bill>,
    hide_usage: bool,
) -> Result<Response<Body>, Refusal> {
    bill.access.status = status.as_u16();
    if let Ok(response) = &response {
        bill.access.note_request_id(response.headers());
    }
    let journal = &bill.run.journal;
    match response {
        Ok(_) if status.is_success() => journal.accepted(&bill.access),
        Ok(_) => journal.access(&bill.access, None),
        Err(_) => {}
    }
    if !status.is_success() {
        // A shared proxy's refusal is not the provider's error.
        if !response.as_ref().is_err_and(|refusal| refusal.side.is_some()) {
            journal.event(
                "provider_error",
                json!({ "provider": bill.access.provider, "model": bill.model, "status": status.as_u16() }),
            );
        }
        bill.reservation = None;
        return Ok(response?.map(Reply::relayed));
    }
    if let Some(notice) = bill.terms.notice.take() {
        journal.event("soft_landing", json!({ "percent": notice.percent }));
        bill.run.soft_landing.delivered(notice, &bill.run.account);
    }
    let mut response = response?;
    bill.feed(&[], response.body().is_empty());
    if hide_usage {
        response.headers_mut().remove(CONTENT_LENGTH);
    }
    let filter = hide_usage.then(UsageChunkFilter::default);
    Ok(response.map(|reply| {
        let mut relay = Relay::new(reply, Metering { bill, filter });
        // What came with the head is metered in this step, so that the next only writes. That one asks to be woken.
        let _ = relay.poll_tap(&mut Context::from_waker(Waker::noop()));
        relay.boxed_unsync()
    }))
}

struct Metering {
    bill: Box<Bill>,
    filter: Option<UsageChunkFilter>,
}

impl Tap for Metering {
    fn poll_next(&mut self, cx: &mut Context<'_>, reply: &mut Reply) -> Poll<io::Result<Batch>> {
        let bill = &mut self.bill;
        if !ready!(bill.poll_paid_for(cx)) {
            bill.ending = Ending::CutOff(bill.sent_at.elapsed());
            bill.run.journal.event("reply_cut_off", json!({ "model": bill.meter.model().unwrap_or(&bill.model) }));
            return Poll::Ready(Err(io::Error::other("the budget cannot pay for more of this reply")));
        }
        let mut batch = ready!(reply.poll_batch(cx)).inspect_err(|failure| {
            // A provider that is silent may still be at work.
            if failure.kind() != io::ErrorKind::TimedOut {
                bill.ending = Ending::Broken(bill.sent_at.elapsed());
            }
        })?;
        bill.feed(&batch.bytes, batch.last);
        if let Some(filter) = &mut self.filter {
            let mut shown = Vec::with_capacity(batch.bytes.len());
            filter.push(&batch.bytes, &mut shown);
            if batch.last {
                std::mem::take(filter).finish(&mut shown);
            }
            batch.bytes = shown;
        }
        Poll::Ready(Ok(batch))
    }

    /// The provider goes on and bills, so the usage at the end is still needed.
    fn abandoned(mut self, mut rest: Reply) {
        self.filter = None;
        self.bill.run.clone().spawn_orphan(async move {
            while poll_fn(|cx| self.poll_next(cx, &mut rest)).await.is_ok_and(|batch| !batch.last) {}
        });
    }
}

/// A future that goes on in a task of its own if it is dropped. Until then it costs no task.
struct Outliving<F: Future<Output: Send> + Send + 'static> {
    run: Arc<Run>,
    work: Option<Pin<Box<F>>>,
}

impl<F: Future<Output: Send> + Send + 'static> Future for Outliving<F> {
    type Output = F::Output;

    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<F::Output> {
        let Some(work) = &mut self.work else { return Poll::Pending };
        let output = ready!(work.as_mut().poll(cx));
        self.work = None;
        Poll::Ready(output)
    }
}

impl<F: Future<Output: Send> + Send + 'static> Drop for Outliving<F> {
    fn drop(&mut self) {
        if let Some(work) = self.work.take() {
            self.run.spawn_orphan(work);
        }
    }
}
