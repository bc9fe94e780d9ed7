//! Sends a paid call and meters its reply to the end, whether or not the client stays.

use std::future::poll_fn;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};

use http::Response;
use http::header::CONTENT_LENGTH;
use http_body_util::BodyExt;
use serde_json::json;
use tollgate_dialects::usage_chunk::UsageChunkFilter;

use super::billing::Bill;
use crate::net::body::Body;
use crate::provider::Ready;
use crate::refusal::Refusal;
use crate::run::Run;
use crate::upstream::relay::{Relay, Tap};
use crate::upstream::{Batch, Reply};

/// `hide_usage` is for a client that did not ask for the usage event that we turned on.
pub(super) fn send(
    ready: Box<Ready>,
    bill: Box<Bill>,
    hide_usage: bool,
) -> impl Future<Output = Result<Response<Body>, Refusal>> {
    Outliving { run: bill.run.clone(), work: Some(Box::pin(exchange(ready, bill, hide_usage))) }
}

async fn exchange(ready: Box<Ready>, mut bill: Box<Bill>, hide_usage: bool) -> Result<Response<Body>, Refusal> {
    let (status, response) = ready.send().await?;
    bill.access.status = status.as_u16();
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
        bill.waive();
        return Ok(response?.map(|reply| Relay::new(reply, ()).boxed_unsync()));
    }
    if let Some(notice) = bill.terms.notice.take() {
        journal.event("soft_landing", json!({ "percent": notice.percent }));
        bill.run.soft_landing.delivered(notice);
    }
    let mut response = response?;
    if hide_usage {
        response.headers_mut().remove(CONTENT_LENGTH);
    }
    let filter = hide_usage.then(UsageChunkFilter::default);
    Ok(response.map(|reply| Relay::new(reply, Metering { bill, filter }).boxed_unsync()))
}

struct Metering {
    bill: Box<Bill>,
    filter: Option<UsageChunkFilter>,
}

impl Tap for Metering {
    fn pass(&mut self, batch: &mut Batch) {
        self.bill.feed(&batch.bytes);
        if let Some(filter) = &mut self.filter {
            let mut shown = Vec::with_capacity(batch.bytes.len());
            filter.push(&batch.bytes, &mut shown);
            if batch.last {
                std::mem::take(filter).finish(&mut shown);
            }
            batch.bytes = shown;
        }
    }

    /// The provider goes on and bills, so the usage at the end is still needed.
    fn abandoned(self, mut rest: Reply) {
        let Self { mut bill, .. } = self;
        let run = bill.run.clone();
        run.spawn_orphan(async move {
            while let Ok(batch) = poll_fn(|cx| rest.poll_batch(cx)).await {
                bill.feed(&batch.bytes);
                if batch.last {
                    break;
                }
            }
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
