//! Ends a task with its run, at no cost to the many wake-ups before that.

use std::future::poll_fn;
use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::task::{Context, Poll, Wake, Waker};

use tokio_util::sync::CancellationToken;

/// Asking a token takes two locks, so it is asked only when it has rung.
struct Bell {
    rung: AtomicBool,
    task: Waker,
}

impl Wake for Bell {
    fn wake(self: Arc<Self>) {
        self.rung.store(true, Ordering::Release);
        self.task.wake_by_ref();
    }
}

/// Must stay in the task that first polls it. Under a token that is already cancelled, `work` never starts.
pub(crate) async fn until_cancelled(token: CancellationToken, work: impl Future) {
    let task = poll_fn(|cx| Poll::Ready(cx.waker().clone())).await;
    let bell = Arc::new(Bell { rung: AtomicBool::new(true), task });
    let (mut cancelled, mut work) = (pin!(token.cancelled()), pin!(work));
    poll_fn(|cx| {
        if bell.rung.load(Ordering::Acquire)
            && bell.rung.swap(false, Ordering::AcqRel)
            && cancelled.as_mut().poll(&mut Context::from_waker(&bell.clone().into())).is_ready()
        {
            return Poll::Ready(());
        }
        work.as_mut().poll(cx).map(drop)
    })
    .await;
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn waiting_work_is_dropped_when_its_token_is_cancelled() {
        let (token, (started, has_started)) = (CancellationToken::new(), tokio::sync::oneshot::channel());
        let held = Arc::new(());
        let holder = held.clone();
        let task = tokio::spawn(until_cancelled(token.clone(), async move {
            started.send(()).unwrap();
            std::future::pending::<()>().await;
            drop(holder);
        }));
        has_started.await.unwrap();
        token.cancel();
        task.await.unwrap();
        assert_eq!(Arc::strong_count(&held), 1);
    }
}
